"""Sessions, and the tables that can be read privately."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from fractions import Fraction
from typing import Literal, cast

import numpy as np

from . import _native, _numbers
from ._arguments import big_endian, identifier
from ._array import EncryptedArray
from ._ciphertext import Ciphertext
from ._keys import PublicKey, SecretKey
from ._loops import Pending
from ._numbers import Plain, Values
from ._reference import Reference
from .errors import InvalidInputError, RangeError

Bound = float | tuple[float, float]


class Session:
    """One key's arrays on the server. `with` closes a session that it created, not a joined one."""

    def __init__(self, native: _native.Session, public: PublicKey | None, *, owns: bool) -> None:
        self._native, self._public, self._owns = native, public, owns
        self._is_exact = native.is_exact()
        self._pending = Pending() if native.bootstraps() else None

    @property
    def id(self) -> str:
        """The name that others join it by."""
        return f"{self._native.id():032x}"

    @property
    def secret(self) -> str:
        """What makes `Client.join` the owner of a session that has no key. Keep it to yourself."""
        return self._native.secret()

    def claim(self) -> None:
        """Becomes the owner of a session that has none. One that has a key is joined with it."""
        self._native.claim()

    def encrypt(
        self, values: Values, *, decimals: int | None = None, bound: Bound | None = None
    ) -> EncryptedArray:
        """Encrypts an array or a scalar, and uploads it.

        The exact schemes round to `decimals` places if that is given, and otherwise never. The
        server learns `decimals`, and `bound`, which no magnitude may exceed. Without them, the
        magnitude and the decimals are private, and only the secret key's holder can compute on the
        array. Whole numbers need no `decimals`.

        `bound` may also be `(low, high)`. CKKS fits functions to it, and needs it to bootstrap.
        """
        if decimals is not None and not self._is_exact:
            raise InvalidInputError("ckks is approximate, so it takes no decimals")
        plain = self._plain(values, decimals)
        limit = None if bound is None else self._declared(bound, plain)
        secret = 1
        if decimals is None and plain.denominator > 1:
            # A bound on the numerators would show their denominator.
            limit = None
            plain, secret = plain.over_coarse_decimals()
        if self._public and limit is None:
            raise InvalidInputError(
                "a public key cannot keep the values' magnitude or decimals private; declare bound="
                + (", and decimals= unless they are whole" if self._is_exact else "")
            )
        public = self._public._native if self._public else None
        native = self._native.encrypt(plain.packed(), big_endian("a factor", secret), limit, public)
        return EncryptedArray(self, native, plain.kind)

    def open(self, reference: str) -> EncryptedArray:
        """The array that `EncryptedArray.keep` gave this reference to."""
        kept = Reference.parse(reference)
        return self._array(kept.handle, kept)

    def upload(self, ciphertext: Ciphertext) -> EncryptedArray:
        """The array that was downloaded or pickled, from any session with the same key."""
        return self._array(bytes(ciphertext), ciphertext._reference)

    def _array(self, numerators: int | bytes, array: Reference) -> EncryptedArray:
        denominator = (
            big_endian("a denominator", array.denominator),
            big_endian("a factor", array.secret),
        )
        native = self._native.open(numerators, (array.shape, array.strides), denominator)
        return EncryptedArray(self, native, array.kind)

    def create_token(self, role: Literal["upload", "compute"]) -> str:
        """A token for `connect` that allows only this work, and only in this session."""
        if role not in ("upload", "compute"):
            raise InvalidInputError(f'the roles are "upload" and "compute", not {role!r}')
        return self._native.create_token(role == "upload")

    def register_table(self, records: Iterable[bytes]) -> Table:
        """Uploads records in the clear, so that they can be fetched without revealing which."""
        return Table(self, self._native.register_table(list(records)))

    def open_table(self, reference: str) -> Table:
        """The table that `Table.keep` gave this reference to."""
        return Table(self, self._native.open_table(identifier("a table's reference", reference)))

    def close(self) -> None:
        """Frees the session and all that it holds, for everyone. Only its owner can."""
        self._native.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        if self._owns:
            self.close()

    def _declared(self, bound: Bound, plain: Plain) -> Bound:
        """What the server is told of the numerators."""
        if np.ndim(bound) == 0:
            magnitude = _scaled_bound(cast(float, bound), plain, self._is_exact)
            return magnitude if self._is_exact or plain.kind is complex else (-magnitude, magnitude)
        ends = [_numbers.fraction(end) for end in cast(Iterable[float], bound)]
        if len(ends) != 2 or ends[0] > ends[1]:
            raise InvalidInputError(f"the bound is a magnitude or (low, high), not {bound}")
        low, high = ends
        if not self._is_exact:
            return float(low), float(high)
        least, most = (int(end) for end in (plain.units.min(), plain.units.max()))
        if least < low * plain.denominator or most > high * plain.denominator:
            raise RangeError(f"a value lies outside the declared range of {bound}")
        return _scaled_bound(max(-low, high), plain, is_exact=True)

    def _plain(self, values: Values, decimals: int | None = None) -> Plain:
        return _numbers.exact(values, decimals) if self._is_exact else _numbers.approximate(values)


def _scaled_bound(bound: float | Fraction, plain: Plain, is_exact: bool) -> float:
    """The bound on the numerators, never rounded down. It refuses exact values that are past it."""
    scaled = _numbers.fraction(bound) * plain.denominator
    if not 0 <= scaled < 1 << 1000:
        raise InvalidInputError(f"the bound cannot be {bound}")
    if not is_exact:
        return float(bound)
    if plain.largest() > _numbers.fraction(bound):
        raise RangeError(f"a value lies outside the declared range of ±{bound}")
    whole = math.ceil(scaled)
    return float(whole) if float(whole) >= whole else math.nextafter(whole, math.inf)


class Table:
    """Records that the server holds."""

    def __init__(self, session: Session, native: _native.Table) -> None:
        self._session, self._native = session, native

    def __len__(self) -> int:
        return self._native.records()

    def keep(self) -> str:
        """Leaves the table on the server, and returns a reference for `Session.open_table`."""
        return f"{self._native.keep():032x}"

    def lookup(self, index: int, key: SecretKey) -> bytes:
        """The record at `index`, which the server does not learn. Any Paillier key will do."""
        if not 0 <= operator.index(index) < len(self):
            raise InvalidInputError(f"the table has {len(self)} records, counted from 0")
        return self._session._native.retrieve(self._native, index, key._native)
