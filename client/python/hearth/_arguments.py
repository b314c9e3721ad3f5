"""Checks and conversions of arguments that are not arrays."""

import operator
import os
import re
from pathlib import Path
from typing import SupportsIndex

from .errors import InvalidInputError

FilePath = str | os.PathLike[str]
File = bytes | bytearray | memoryview | FilePath


def contents(file: File) -> bytes:
    """Bytes as they are, or what the file at a path holds."""
    return (
        Path(file).read_bytes()
        if isinstance(file, str | os.PathLike)
        else memoryview(file).tobytes()
    )


def count(name: str, value: SupportsIndex) -> int:
    """A size, which the native half takes in 32 bits."""
    number = operator.index(value)
    if not 0 <= number < 1 << 32:
        raise InvalidInputError(f"{name} cannot be {number}")
    return number


def optional_count(name: str, value: SupportsIndex | None) -> int | None:
    return None if value is None else count(name, value)


def big_endian(name: str, value: SupportsIndex) -> bytes:
    number = operator.index(value)
    if number < 0:
        raise InvalidInputError(f"{name} cannot be negative")
    return number.to_bytes((number.bit_length() + 7) // 8, "big")


def identifier(name: str, text: str) -> int:
    if not re.fullmatch("[0-9a-f]{32}", text.strip()):
        raise InvalidInputError(f"{name} has 32 hexadecimal digits, unlike {text[:40]!r}")
    return int(text, 16)
