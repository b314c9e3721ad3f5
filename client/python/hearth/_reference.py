"""The text by which a kept array is opened again."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._numbers import Array, unpack_integers
from .errors import InvalidInputError

_KINDS = {kind.__name__: kind for kind in (int, float, complex)}
_AXES = r"(?:\d{1,12}(?:x\d{1,12}){0,63})"
_INTEGER = r"[1-9]\d{0,4000}"
_PATTERN = re.compile(
    rf"(?P<handle>[0-9a-f]{{32}}):(?P<kind>int|float|complex):(?P<denominator>{_INTEGER}):"
    rf"(?P<shape>{_AXES}?)(?:/(?P<strides>{_AXES}))?(?::(?P<secret>{_INTEGER}))?"
)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


@dataclass(frozen=True)
class Reference:
    """A vector's handle, with what the server does not know of its array."""

    handle: int
    kind: type
    shape: list[int]
    # There are none unless the vector has gaps between the values.
    strides: list[int] | None
    denominator: int
    # The factor of the denominator that the server must not see.
    secret: int

    @classmethod
    def parse(cls, text: str) -> "Reference":
        match = _PATTERN.fullmatch(text.strip())
        if not match:
            raise InvalidInputError(f"{text[:80]!r} is not a reference from keep()")
        if match["kind"] == "int" and match["denominator"] != "1":
            raise InvalidInputError("the reference does not describe the array that it names")
        return cls(
            handle=int(match["handle"], 16),
            kind=_KINDS[match["kind"]],
            shape=_numbers(match["shape"]),
            strides=_numbers(match["strides"]) if match["strides"] else None,
            denominator=int(match["denominator"]),
            secret=int(match["secret"] or 1),
        )

    def values(self, data: bytes, *, is_exact: bool) -> Any:
        """The array that its decrypted numerators stand for."""
        if not is_exact:
            values = np.frombuffer(data, "<c16")
            return self.shaped(np.array(values if self.kind is complex else values.real))
        units = unpack_integers(data)
        if self.kind is int:
            return self.shaped(units)
        return self.shaped((units.astype(object) / self.denominator).astype(np.float64))

    def shaped(self, values: Array) -> Any:
        """A NumPy array, or a Python number if the shape is `()`."""
        return values.reshape(self.shape) if self.shape else values.item()

    def __str__(self) -> str:
        axes = [self.shape, self.strides] if self.strides else [self.shape]
        layout = "/".join("x".join(map(str, numbers)) for numbers in axes)
        text = f"{self.handle:032x}:{self.kind.__name__}:{self.denominator}:{layout}"
        return text if self.secret == 1 else f"{text}:{self.secret}"
