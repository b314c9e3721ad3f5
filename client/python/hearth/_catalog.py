"""Items of the server's catalog, and matrices among them."""

from typing import Generic, NoReturn, TypeVar

import numpy as np

from . import _native, _numbers, _pandas
from ._array import EncryptedArray
from ._numbers import Values
from .errors import InvalidInputError, RangeError, UnsupportedError

_Native = TypeVar(
    "_Native", _native.Matrix, _native.Model, _native.LookupTable, _native.SearchIndex
)


class Published(Generic[_Native]):
    """An item of the catalog."""

    def __init__(self, native: _Native) -> None:
        self._native: _Native = native

    @property
    def name(self) -> str:
        return self._native.name()

    @property
    def version(self) -> int:
        """The latest version that it has seen."""
        return self._native.version()


class Matrix(Published[_native.Matrix]):
    """A published matrix, from `Client.matrix`. `matrix @ x` multiplies an encrypted vector by it.

    A program uses whichever version is current when it runs.
    """

    __array_ufunc__ = None
    __pandas_priority__ = _pandas.PRIORITY

    @property
    def shape(self) -> tuple[int, int]:
        return self._native.shape()

    def __repr__(self) -> str:
        return f"Matrix({self.name!r}, version={self.version}, shape={self.shape})"

    def __matmul__(self, vector: EncryptedArray) -> EncryptedArray:
        if not isinstance(vector, EncryptedArray):
            raise InvalidInputError("a published matrix multiplies only an encrypted vector")
        return vector._derive(vector._native.published_product(self._native))

    def __rmatmul__(self, _: object) -> NoReturn:
        raise UnsupportedError(
            "a published matrix goes on the left of @; publish its transpose, and write matrix @ x"
        )


def entries(values: Values) -> tuple[bytes, int, bool]:
    """A matrix's entries in eight bytes each, its columns, and whether they are integers."""
    array = _numbers.as_array(values)
    if array.ndim != 2 or array.dtype.kind == "c":
        raise InvalidInputError("a matrix has two axes, and real entries")
    columns = array.shape[1]
    if array.dtype.kind != "f":
        exact = _numbers.exact(array)
        if exact.denominator == 1 and -(2**63) <= exact.units.min() <= exact.units.max() < 2**63:
            return exact.units.astype("<i8").tobytes(), columns, True
        if exact.kind is int:
            raise RangeError("a published matrix's integers must fit 64 bits")
        array = _numbers.approximate(array).units.real
    return np.asarray(array, "<f8").tobytes(), columns, False
