"""Encrypted arrays that are in this process, and can be saved."""

from __future__ import annotations

from pathlib import Path
from typing import NoReturn

from . import _native
from ._arguments import File, FilePath, contents
from ._reference import Reference


class Ciphertext:
    """An encrypted array, from `EncryptedArray.download`. It can be saved and pickled.

    `Session.upload` takes it back to a server, and `SecretKey.decrypt` reads it without one. Its
    shape and its denominator are not encrypted.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._reference = Reference.parse(_native.ciphertext_note(data))

    @staticmethod
    def load(file: File) -> Ciphertext:
        """Reads the saved form, from a path or from bytes."""
        return Ciphertext(contents(file))

    def save(self, path: FilePath) -> None:
        Path(path).write_bytes(self._data)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._reference.shape)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a Ciphertext is no operand; give it to session.upload, or to key.decrypt")

    def __bytes__(self) -> bytes:
        return self._data

    def __reduce__(self) -> tuple[type[Ciphertext], tuple[bytes]]:
        return Ciphertext, (self._data,)

    def __repr__(self) -> str:
        kind = self._reference.kind.__name__
        return f"Ciphertext(shape={self.shape}, {kind}, {len(self._data)} bytes)"
