"""The connection, and the calls that need no session."""

import os
import socket
from collections.abc import Iterable
from typing import SupportsIndex

from . import _frames, _lookup, _model, _native, _progress, _search
from ._arguments import File, big_endian, contents, count, identifier, optional_count
from ._catalog import Matrix, entries
from ._frames import Data, DataFrame
from ._keys import PublicKey, SecretKey
from ._lookup import LookupTable
from ._model import Model, ModelProto
from ._numbers import Values
from ._search import SearchIndex
from ._session import Session
from ._sql import LIFETIME, EncryptedTable
from ._tables import Records
from .errors import InvalidInputError

Integers = Iterable[SupportsIndex]

_USUAL_ADDRESS = ("127.0.0.1", 50051)


class Client:
    """One connection, from `connect`. Threads may share it."""

    def __init__(self, native: _native.Client, server: str) -> None:
        self._native = native
        self._server = server

    def __repr__(self) -> str:
        return f"Client({self._server})"

    def device(self) -> str:
        """What the server computes on: "cpu" or "cuda"."""
        return self._native.device()

    def session(self, key: SecretKey | None = None, *, lifetime: float = 86_400) -> Session:
        """Opens a session for `lifetime` seconds. Without a key it holds only tables."""
        if key is None:
            return Session(self._native.create_keyless_session(lifetime), None, owns=True)
        return Session(self._native.create_session(key._native, lifetime), None, owns=True)

    def join(
        self,
        session_id: str,
        key: SecretKey | PublicKey | None = None,
        *,
        secret: str | None = None,
        public_operands: bool = False,
    ) -> Session:
        """Uses a session that exists. Encrypting needs a key, and decrypting the secret one.

        The secret key, or else the session's `secret`, makes the caller its owner. Anyone else can
        upload and compute, and cannot download, issue tokens or close.

        The results of a "compute" token are concealed, so that the key's holder learns their values
        and not the plain operands. `public_operands` skips that.
        """
        number = identifier("a session's id", session_id)
        if isinstance(key, SecretKey):
            native = self._native.join_session(number, key._native)
        elif secret is None:
            native = self._native.join_session(number, None)
        else:
            native = self._native.join_session_as_owner(number, secret)
        if public_operands:
            native = native.with_public_operands()
        return Session(native, key if isinstance(key, PublicKey) else None, owns=False)

    def publish_matrix(self, name: str, values: Values) -> Matrix:
        """Puts a matrix in the tenant's catalog, as a new version if the name is taken.

        The server sees it. The exact schemes can use it if its entries are whole, and CKKS always.
        """
        return Matrix(self._native.publish_matrix(name, *entries(values)))

    def matrix(self, name: str) -> Matrix:
        """The published matrix of this name."""
        return Matrix(self._native.open_matrix(name))

    def publish_model(self, name: str, onnx: File | ModelProto, calibration: Values) -> Model:
        """Compiles an ONNX model, and puts it in the tenant's catalog. The server sees it.

        `calibration` has typical examples, one to a row. They set the range of each layer.
        """
        network = _model.network(onnx)
        examples = _model.packed(calibration, network.feature_names)
        return Model(*network.publish(self._native, name, examples))

    def model(self, name: str) -> Model:
        """The published model of this name."""
        return Model(_native.Model.open(self._native, name))

    def publish_lookup(
        self,
        name: str,
        table: Records,
        key: str,
        *,
        public: bool = False,
        padding: int | None = None,
        max_width: int | None = None,
    ) -> LookupTable:
        """Puts a table in the tenant's catalog, for lookups by the column `key`. Keys may repeat.

        `table` is a file, a DataFrame, a dict of columns or a list of dicts. Its cells become text.
        The server can read it. Unless it is `public`, a client learns only the records of keys that
        it asks for, and each record is padded to a multiple of `padding`, or else to the longest.
        An update is refused if it would take a row of the table past `max_width` bytes.
        """
        sizes = (optional_count("padding", padding), optional_count("max_width", max_width))
        records = _lookup.packed(table, key)
        native = _native.LookupTable.publish(self._native, name, records, key, public, sizes)
        return LookupTable(native)

    def lookup(self, name: str) -> LookupTable:
        """The published table of this name."""
        return LookupTable(_native.LookupTable.open(self._native, name))

    def publish_search(
        self,
        name: str,
        vectors: Values,
        payloads: Iterable[str] | None = None,
        *,
        groups: int | None = None,
    ) -> SearchIndex:
        """Clusters vectors, and puts them in the tenant's catalog for searches by cosine.

        The server sees them, and whoever may search can reconstruct them and read their `payloads`.
        A search takes `groups` clusters. More raise the recall, and the cost.
        """
        contents = (_search.packed(vectors, lambda: []), _search.texts(payloads, vectors))
        groups = optional_count("groups", groups)
        return SearchIndex(_native.SearchIndex.publish(self._native, name, *contents, groups))

    def search(self, name: str) -> SearchIndex:
        """The published index of this name."""
        return SearchIndex(_native.SearchIndex.open(self._native, name))

    def sql(
        self, data: Data, query: str, *, exact: bool = False, public_constants: bool = False
    ) -> DataFrame:
        """Encrypts what one SELECT needs of `data`, answers it, and leaves nothing on the server.

        `data` is as for `upload_table`, and the rest as for `EncryptedTable.query`.
        """
        frame = _frames.frame_for(data, query)
        return _frames.to_frame(frame.query(self._native, query, public_constants), exact)

    def upload_table(
        self, data: Data, columns: Iterable[str] | None = None, *, lifetime: float = LIFETIME
    ) -> EncryptedTable:
        """Encrypts a table's `columns` under a new key, and leaves it for `lifetime` seconds.

        `data` is a file, a `read_table` result, a DataFrame, a dict of columns or a list of dicts.
        A float counts as the decimal that it prints as, and NaN as NULL.
        """
        names = [columns] if isinstance(columns, str) else columns
        frame = _frames.frame(data, None if names is None else list(names))
        return EncryptedTable(_native.EncryptedTable.upload(self._native, frame, lifetime))

    def open_table(self, key: File) -> EncryptedTable:
        """The table whose key `EncryptedTable.save` or `hearth table upload` wrote."""
        return EncryptedTable(_native.EncryptedTable.open(self._native, contents(key)))

    def hash(
        self,
        data: bytes | bytearray | memoryview,
        *,
        bits: int = 3072,
        words: int = 512,
        seed: bytes = bytes(32),
    ) -> list[int]:
        """The homomorphic hash of each block of 32 * `words` bytes. The server sees the data."""
        if len(seed) != 32:
            raise InvalidInputError(f"the seed has 32 bytes, not {len(seed)}")
        whole = data if isinstance(data, bytes) else memoryview(data).tobytes()
        hashes = self._native.hash(whole, seed, count("bits", bits), count("words", words))
        return [int.from_bytes(value, "big") for value in hashes]

    def multi_exp(self, modulus: SupportsIndex, bases: Integers, exponents: Integers) -> int:
        """The product of each base to the power of its exponent, modulo an odd number."""
        return self.multi_exp_batch([(modulus, bases, exponents)])[0]

    def multi_exp_batch(
        self, cases: Iterable[tuple[SupportsIndex, Integers, Integers]]
    ) -> list[int]:
        """`multi_exp` for each (modulus, bases, exponents), which is far faster on a GPU."""
        encoded = [
            (
                big_endian("the modulus", modulus),
                [big_endian("a base", base) for base in bases],
                [big_endian("an exponent", exponent) for exponent in exponents],
            )
            for modulus, bases, exponents in cases
        ]
        return [int.from_bytes(value, "big") for value in self._native.multi_exp(encoded)]


def connect(
    url: str | None = None,
    *,
    token: str | None = None,
    ca_cert: File | None = None,
    identity: tuple[File, File] | None = None,
    timeout: float | None = None,
    retry_for: float = 30,
    allow_insecure: bool = False,
    allow_plaintext: bool = False,
) -> Client:
    """Connects to a server.

    `url` and `token` default to HEARTH_SERVER and HEARTH_TOKEN, and then to this machine's port
    50051. If nothing listens there and there is no token, a server starts in this process.

    `ca_cert` is a PEM certificate to trust, and `identity` a PEM certificate and its key for
    mutual TLS. Each call may take `timeout` seconds, and is tried again for `retry_for` seconds
    while the server is overloaded or out of reach.

    A token goes beyond loopback only under TLS, which a `url` with no scheme then gets, unless
    `allow_plaintext` is set.
    """
    tls = (
        None if ca_cert is None else contents(ca_cert),
        None if identity is None else [contents(file) for file in identity],
    )
    url = url or os.environ.get("HEARTH_SERVER")
    token = (os.environ.get("HEARTH_TOKEN") if token is None else token) or None
    if url or token or any(tls) or _is_listening(_USUAL_ADDRESS):
        url = server = url or "http://{}:{}".format(*_USUAL_ADDRESS)
    else:
        url = _native.own_server(allow_insecure)
        server = "a server in this process"
    seconds = (timeout, retry_for)
    native = _native.Client.connect(url, token, tls, seconds, allow_insecure, allow_plaintext)
    if _progress.is_in_a_notebook():
        native = native.with_progress(_progress.show)
    return Client(native, server)


def _is_listening(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
