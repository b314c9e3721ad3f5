"""Between users' numbers and the 16-byte elements that the native half takes.

The exact schemes hold integers. A fraction is its numerator there, and the denominator stays here.
"""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _pandas
from ._arguments import big_endian
from .errors import InvalidInputError, RangeError

Array = NDArray[Any]
Values = ArrayLike | Decimal | Fraction | list[Any]

# A float64 tells apart all decimals of this many digits, and all integers up to this size.
_FLOAT_DIGITS = 15
_FLOAT_INTEGERS = 2**53

_MAX_DECIMALS = 38


@dataclass(frozen=True)
class Plain:
    """`units / denominator`. `kind` is what the values were: int, float or complex."""

    units: Array
    denominator: int
    kind: type

    def packed(self) -> tuple[bytes, tuple[int, ...], bytes]:
        """The array as the native half takes it."""
        return pack(self.units), self.units.shape, big_endian("a denominator", self.denominator)

    def __neg__(self) -> "Plain":
        return replace(self, units=np.asarray(-self.units, self.units.dtype))

    def largest(self) -> Fraction:
        """The largest magnitude among exact values."""
        return Fraction(max(int(self.units.max()), -int(self.units.min())), self.denominator)

    def over_coarse_decimals(self) -> tuple["Plain", int]:
        """The same values over a coarse power of ten times the rest of their denominator, and that
        rest."""
        decimals, rest = 0, self.denominator
        while (factor := math.gcd(rest, 10)) > 1:
            decimals += 1
            rest //= factor
        coarse = 10 ** _native.coarse_decimals(decimals) * rest
        return Plain(_times(self.units, coarse // self.denominator), coarse, self.kind), rest


def wider(*kinds: type) -> type:
    return max(kinds, key=[int, float, complex].index)


def _is_masked(values: object, axes: int) -> bool:
    """Whether an array of this many `axes` has masked values, or its rows do if it is a list."""
    if isinstance(values, list | tuple):
        return axes > 1 and any(_is_masked(row, axes - 1) for row in values)
    return np.ma.is_masked(values)


def as_array(values: Values) -> Array:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InvalidInputError(f"the values do not make an array: {error}") from None
    if _is_masked(values, array.ndim):
        raise InvalidInputError("the array has masked values; fill them in or leave them out")
    if array.dtype.kind not in "biufcO":
        raise InvalidInputError(f"the values must be numbers, not {array.dtype}")
    if array.size == 0:
        raise InvalidInputError("an array needs at least one value")
    if array.dtype.kind in "fc" and not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise InvalidInputError(f"the value at {place} is not finite")
    return _without_upcast(values, array) if array.dtype.kind == "f" else array


def _without_upcast(values: Values, floats: Array) -> Array:
    """Undoes what NumPy did to large integers and narrow floats, to make `floats` of them all."""
    columns = [np.asarray(column) for column in _pandas.columns(values)]
    is_widened = any(
        column.dtype.kind == "f" and column.dtype != floats.dtype for column in columns
    )
    is_mixed = any(column.dtype != floats.dtype for column in columns)
    if is_widened or (is_mixed and (_is_large(floats) or floats.dtype != np.float64)):
        return np.array([list(column) for column in columns], dtype=object).T
    if columns or not _is_large(floats):
        return floats
    if hasattr(values, "columns"):
        raise InvalidInputError(
            "NumPy may have rounded this table's large integers; give its columns one by one"
        )
    return np.array(values, dtype=object) if isinstance(values, list | tuple) else floats


def _is_large(array: Array) -> bool:
    return float(np.abs(array).max()) >= _FLOAT_INTEGERS


def fraction(value: object) -> Fraction:
    """A float stands for the decimal that it prints as."""
    if isinstance(value, np.bool_):
        return Fraction(bool(value))
    if isinstance(value, Rational) and not isinstance(value, np.timedelta64):
        return Fraction(int(value.numerator), int(value.denominator))
    if isinstance(value, float | np.floating | Decimal) and Decimal(str(value)).is_finite():
        if abs(Decimal(str(value)).adjusted()) > 400:
            raise RangeError(f"{value} is too large or too small")
        return Fraction(str(value))
    raise InvalidInputError(f"{value!r} is not a finite real number")


def reciprocals(values: Values) -> Array:
    """One over each value, as a `Fraction`."""
    divisors = as_array(values)
    ratios = [fraction(value) for value in divisors.flat]
    if 0 in ratios:
        raise InvalidInputError("division by zero")
    return np.array([1 / ratio for ratio in ratios]).reshape(divisors.shape)


def approximate(values: Values) -> Plain:
    array = as_array(values)
    kind: type = complex if array.dtype.kind == "c" else float
    if array.dtype.kind == "O":
        if any(isinstance(value, complex) for value in array.flat):
            kind = complex
        try:
            items = [v if isinstance(v, complex) else float(fraction(v)) for v in array.flat]
        except OverflowError:
            raise RangeError("a value is too large for a float") from None
        array = np.array(items).reshape(array.shape)
    return Plain(array.astype(np.complex128), 1, kind)


def exact(values: Values, decimals: int | None = None) -> Plain:
    """Rounds only if `decimals` is given."""
    array = as_array(values)
    if decimals is not None and not 0 <= decimals <= _MAX_DECIMALS:
        raise InvalidInputError(f"decimals must be from 0 to {_MAX_DECIMALS}, not {decimals}")
    if array.dtype.kind == "c":
        raise InvalidInputError("only ckks holds complex numbers")
    if array.dtype.kind in "biu":
        denominator = 10 ** int(decimals or 0)
        return Plain(_times(array, denominator), denominator, float if decimals else int)
    if array.dtype.kind != "f" or array.dtype.itemsize > 8:
        return _from_objects(array, decimals)
    # Widening a narrow float directly would change the decimal that it prints as.
    floats = array if array.dtype.itemsize == 8 else array.astype(str).astype(np.float64)
    if _is_large(floats):
        return _from_objects(floats, decimals)
    return _from_floats(floats) if decimals is None else _rounded(floats, int(decimals))


def _is_short(units: Array) -> bool:
    return float(np.abs(units).max()) < 10.0**_FLOAT_DIGITS


def _from_floats(array: Array) -> Plain:
    for places in range(_FLOAT_DIGITS + 1):
        units = np.rint(array * 10.0**places)
        if not _is_short(units):
            break
        if (units / 10.0**places == array).all():
            return Plain(np.asarray(units).astype(np.int64), 10**places, float)
    if all(
        value.is_integer() or float(f"{value:.{_FLOAT_DIGITS}g}") == value for value in array.flat
    ):
        return _from_objects(array, None)
    raise InvalidInputError(
        f"exact arithmetic needs values of at most {_FLOAT_DIGITS} decimal digits; encrypt with "
        "decimals=N, round plain operands with numpy.round, or use a ckks key"
    )


def _rounded(array: Array, decimals: int) -> Plain:
    """Halves go to the even side."""
    scaled = array.reshape(-1) * 10.0**decimals
    if not _is_short(scaled):
        return _from_objects(array, decimals)
    units = np.rint(scaled)
    # The product's own rounding may have carried it across a half.
    for index in np.flatnonzero(0.5 - np.abs(scaled - units) <= np.abs(scaled) * 2.0**-50):
        units[index] = round(fraction(array.flat[index]) * 10**decimals)
    return Plain(units.astype(np.int64).reshape(array.shape), 10**decimals, float)


def _from_objects(array: Array, decimals: int | None) -> Plain:
    fractions = [fraction(value) for value in array.flat]
    if decimals is None:
        denominator = math.lcm(*{value.denominator for value in fractions})
    else:
        denominator = 10 ** int(decimals)
    units = np.array([round(value * denominator) for value in fractions], dtype=object)
    is_whole = denominator == 1 and all(isinstance(value, Integral) for value in array.flat)
    return Plain(units.reshape(array.shape), denominator, int if is_whole else float)


def _times(units: Array, factor: int) -> Array:
    """The product, in Python's integers where int64 would wrap around."""
    largest = max(int(units.max()), -int(units.min()), 1)
    dtype = np.int64 if largest * factor < 1 << 63 else object
    return np.asarray(units.astype(dtype) * factor, dtype)


def pack(units: Array) -> bytes:
    flat = units.reshape(-1)
    if flat.dtype.kind == "c":
        return flat.astype("<c16").tobytes()
    if flat.dtype.kind == "i":
        return np.stack([flat, flat >> 63], axis=1).astype("<i8").tobytes()
    try:
        return b"".join(int(unit).to_bytes(16, "little", signed=True) for unit in flat)
    except OverflowError:
        raise RangeError("a value, with its decimals, does not fit 128 bits") from None


def unpack_integers(data: bytes) -> Array:
    """As int64 if all fit, and otherwise as Python's integers."""
    low, high = np.frombuffer(data, "<i8").reshape(-1, 2).T
    if (high == low >> 63).all():
        return np.array(low)
    return np.asarray((high.astype(object) << 64) + low.astype(np.uint64).astype(object))
