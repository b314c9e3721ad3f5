"""Keys, and their files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Literal, NoReturn

from . import _native
from ._arguments import File, FilePath, contents, optional_count
from ._ciphertext import Ciphertext


class SecretKey:
    """The key that decrypts. It never leaves this process, except by `save`."""

    def __init__(
        self,
        scheme: Literal["bfv", "bgv", "ckks", "paillier"] = "bfv",
        *,
        size: int | None = None,
        plain_bits: int | None = None,
        scale_bits: int | None = None,
        bootstrap: bool | Literal["precise"] = False,
        allow_insecure: bool = False,
    ) -> None:
        """Makes a new key.

        `size` is the ring's degree, 8192 by default, or Paillier's modulus bits, 3072 by default.
        A larger degree allows more products in a row. `plain_bits` is the room for each exact
        value, with its sign and decimals: 96 by default, or 32 for BGV. `scale_bits`, from 30 to
        58, sets the precision of CKKS: each bit halves the error, and fewer products fit.

        With `bootstrap`, a CKKS program may have any depth. The degree is then 65536, and the
        evaluation keys take gigabytes. `allow_insecure` admits weak parameters, for research.
        """
        self._native = _native.SecretKey.generate(
            scheme,
            optional_count("size", size),
            optional_count("plain_bits", plain_bits),
            optional_count("scale_bits", scale_bits),
            bootstrap if isinstance(bootstrap, str) else "standard" if bootstrap else None,
            allow_insecure,
        )

    @staticmethod
    def load(file: File) -> SecretKey:
        """Reads what `save` wrote, from a path or from bytes."""
        key = SecretKey.__new__(SecretKey)
        key._native = _native.SecretKey.from_bytes(contents(file))
        return key

    def save(self, path: FilePath) -> None:
        """Writes a new file that only its owner can read. It never replaces another."""
        data = self._native.to_bytes()
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)

    def public_key(self) -> PublicKey:
        """Makes a key that others encrypt with."""
        return PublicKey(self._native.public_key())

    def decrypt(self, ciphertext: Ciphertext, rtol: float = 1e-3, atol: float = 1e-6) -> Any:
        """What `EncryptedArray.decrypt` would give, with no server."""
        array = ciphertext._reference
        layout = (array.shape, array.strides)
        is_real = array.kind is not complex
        data = self._native.decrypt(bytes(ciphertext), layout, is_real, (rtol, atol))
        return array.values(data, is_exact=self._native.is_exact())

    def __reduce__(self) -> NoReturn:
        raise TypeError("a secret key is never pickled, lest it leak; use its save method")

    def __repr__(self) -> str:
        return repr(self._native)


class PublicKey:
    """A key that encrypts, and is safe to share. `bytes(key)` is its saved form."""

    def __init__(self, native: _native.PublicKey) -> None:
        self._native = native

    @staticmethod
    def load(file: File) -> PublicKey:
        """Reads the saved form, from a path or from bytes."""
        return PublicKey(_native.PublicKey.from_bytes(contents(file)))

    def save(self, path: FilePath) -> None:
        Path(path).write_bytes(bytes(self))

    def __bytes__(self) -> bytes:
        return self._native.to_bytes()

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        return PublicKey.load, (bytes(self),)

    def __repr__(self) -> str:
        return repr(self._native)
