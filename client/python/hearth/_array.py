"""Encrypted arrays, with NumPy's operators."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from . import _native, _numbers, _pandas, _ufuncs
from ._arguments import count
from ._caller import caller
from ._numbers import Array, Plain, Values
from ._reference import Reference
from .errors import UnsupportedError

if TYPE_CHECKING:
    from ._session import Session

_ROOTS = {0.5: "sqrt", -0.5: "inverse_sqrt", -1.0: "inverse"}


class EncryptedArray:
    """An array on the server, from `Session.encrypt`, or a computation on such arrays.

    Operators only build a program. It runs, as a whole, when its result is first needed.
    """

    # These make masked arrays and pandas leave `plain + encrypted` to the methods here.
    __array_priority__ = 1000
    __pandas_priority__ = _pandas.PRIORITY

    def __init__(self, session: Session, native: _native.Array, kind: type) -> None:
        self._session = session
        self._native = native
        # What the values are: int, float or complex.
        self._kind = kind
        native.at(caller())
        _pandas.defer_operators()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"EncryptedArray(shape={self.shape}, {self._kind.__name__})"

    def __bool__(self) -> NoReturn:
        raise TypeError("an encrypted array has no truth value; decrypt it first")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("encrypted arrays cannot be compared; decrypt them first")

    __hash__ = object.__hash__

    # A type checker that saw this would take `plain + encrypted` for a plain array.
    if not TYPE_CHECKING:

        def __array__(self, *_: object, **__: object) -> NoReturn:
            raise TypeError("NumPy cannot read an encrypted array; use its methods, or decrypt it")

        def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **more: Any) -> Any:
            is_plain_call = method == "__call__" and not more
            return _ufuncs.call(self, ufunc, inputs) if is_plain_call else NotImplemented

        # Without this, pandas' methods would take the array for one value, and repeat it.
        def __iter__(self) -> NoReturn:
            raise TypeError("an encrypted array's values cannot be read; use its operators")

    def evaluate(self) -> EncryptedArray:
        """Runs the program now, so that later ones start from its result. Returns this array."""
        self._native = self._session._native.evaluate(self._native)
        return self

    def explain(self) -> str:
        """The bootstraps, the keys and the error of the steps that have not run yet."""
        return self._session._native.explain(self._native)

    def decrypt(self, rtol: float = 1e-3, atol: float = 1e-6) -> Any:
        """A NumPy array, or a Python number if the shape is `()`.

        Integers are int64, or objects where that is too small. Exact fractions are rounded once.
        CKKS values are within `atol` + `rtol` times the largest of them, or else this raises
        `PrecisionError`. They carry noise that hides the key, the same on every repeat.
        """
        return self._values((rtol, atol))

    def decrypt_raw(self) -> Any:
        """The values with no tolerance and no added noise.

        Under CKKS they and their ciphertext give the key away, so keep them as secret as the key.
        """
        return self._values(None)

    def decrypt_exact(self) -> Any:
        """The values as `Fraction` objects, with no rounding. CKKS has no exact values."""
        if not self._session._is_exact:
            raise UnsupportedError("ckks is approximate; use decrypt and error_estimate")
        units = _numbers.unpack_integers(self._decrypt(None)).tolist()
        denominator = self._denominator()
        return self._shaped(np.array([Fraction(unit, denominator) for unit in units]))

    def error_bound(self) -> float:
        """How far a decrypted value can be from the true one at worst: 0 except under CKKS."""
        return self._session._native.error_bound(self.evaluate()._native) or 0.0

    def error_estimate(self) -> float:
        """The realistic figure for that error, which `decrypt` holds against its tolerance."""
        return self._session._native.error_estimate(self.evaluate()._native) or 0.0

    def keep(self) -> str:
        """Leaves the array on the server, and returns a reference for `Session.open`."""
        handle = self._session._native.keep(self.evaluate()._native)
        denominator, secret = (int.from_bytes(x, "big") for x in self._native.denominator())
        strides = self._native.strides()
        return str(Reference(handle, self._kind, list(self.shape), strides, denominator, secret))

    def _denominator(self) -> int:
        return int.from_bytes(self._native.denominator()[0], "big")

    def _values(self, tolerance: tuple[float, float] | None) -> Any:
        data = self._decrypt(tolerance)
        if not self._session._is_exact:
            values = np.frombuffer(data, "<c16")
            return self._shaped(np.array(values if self._kind is complex else values.real))
        units = _numbers.unpack_integers(data)
        if self._kind is int:
            return self._shaped(units)
        return self._shaped((units.astype(object) / self._denominator()).astype(np.float64))

    def _decrypt(self, tolerance: tuple[float, float] | None) -> bytes:
        is_real = self._kind is not complex
        return self._session._native.decrypt(self.evaluate()._native, is_real, tolerance)

    def _shaped(self, values: Array) -> Any:
        return values.reshape(self.shape) if self.shape else values.item()

    def __neg__(self) -> EncryptedArray:
        return self._derive(self._native.negate())

    def __add__(self, other: EncryptedArray | Values) -> EncryptedArray:
        return self._combine(self._native.add, self._operand(other))

    def __sub__(self, other: EncryptedArray | Values) -> EncryptedArray:
        return self._combine(self._native.add, -self._operand(other))

    def __rsub__(self, other: Values) -> EncryptedArray:
        return -self + other

    def __mul__(self, other: EncryptedArray | Values) -> EncryptedArray:
        return self._combine(self._native.multiply, self._operand(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, divisor: EncryptedArray | Values) -> EncryptedArray:
        """The exact schemes divide only by plain values. They lose nothing, and do no work for one."""
        if isinstance(divisor, EncryptedArray):
            return divisor.__rtruediv__(self)
        return self._derive((self * _numbers.reciprocals(divisor))._native, float)

    def __rtruediv__(self, dividend: EncryptedArray | Values) -> EncryptedArray:
        if self._session._is_exact:
            raise UnsupportedError(
                "only plain values can be divided by, and not an encrypted array; ckks can do both"
            )
        return self._map("inverse") * dividend

    def __pow__(self, exponent: float) -> EncryptedArray:
        """The exact schemes take whole powers from 1 to 255, and CKKS takes any."""
        if self._session._is_exact or (isinstance(exponent, Integral) and exponent > 0):
            return self._derive(self._native.pow(count("the power", cast(int, exponent))))
        if exponent in _ROOTS:
            return self._map(_ROOTS[exponent])
        if float(exponent).is_integer() and exponent > 0:
            return self ** int(exponent)
        return self.apply(lambda x: np.power(x, float(exponent)))

    def __rpow__(self, base: float) -> EncryptedArray:
        return self.apply(lambda x: np.power(float(base), x))

    def __abs__(self) -> EncryptedArray:
        return self._map("abs")

    def __matmul__(self, other: EncryptedArray | Values) -> EncryptedArray:
        if isinstance(getattr(other, "_native", None), _native.Matrix):
            return NotImplemented
        return self._combine(self._native.matmul, self._operand(other))

    def __rmatmul__(self, other: Values) -> EncryptedArray:
        plain = self._session._plain(other)
        return self._derive(self._native.left_matmul(plain.packed()), plain.kind)

    def sum(self, axis: int | None = None) -> EncryptedArray:
        """The total of all values, or the totals along one axis."""
        return self._derive(self._native.sum(axis))

    def mean(self, axis: int | None = None) -> EncryptedArray:
        """The mean of all values, or the means along one axis."""
        return self._derive(self._native.mean(axis), float)

    def roll(self, shift: int) -> EncryptedArray:
        """Moves the values right, cyclically, as `numpy.roll` does."""
        return self._derive(self._native.rotate(-operator.index(shift) % self.size))

    def broadcast_sum(self, axis: int) -> EncryptedArray:
        """CKKS: replaces each value by the total along an axis, and so keeps the shape.

        That axis and those after it have lengths that are powers of two.
        """
        return self._derive(self._functions.broadcast_sum(axis))

    def max(self) -> EncryptedArray:
        """CKKS: the largest value."""
        return self._derive(self._functions.max())

    def min(self) -> EncryptedArray:
        """CKKS: the smallest value."""
        return self._derive(self._functions.min())

    def apply(self, function: Callable[[float], float]) -> EncryptedArray:
        """CKKS: a smooth function of each value. It is fitted here to the array's interval."""
        # A value that is not finite is refused by name.
        with np.errstate(all="ignore"):
            return self._derive(self._functions.apply(self._session._native, function))

    def within(self, low: float, high: float) -> EncryptedArray:
        """CKKS: asserts a narrower interval than the bounds of the inputs imply.

        If a value is far enough outside it to matter, decrypting any result that follows from this
        one raises `RangeError`. The server cannot tell.
        """
        return self._derive(self._functions.map("within", [low, high]), is_narrowed=True)

    def assume_error(self, error: float) -> EncryptedArray:
        """CKKS: asserts that the values are this near to the true ones. Nothing checks that.

        It is for loops that correct their own errors, as gradient descent does. The ledger cannot
        know that, and would refuse them for an error that only grows.
        """
        return self._map("assume_error", error)

    def bootstrap(self) -> EncryptedArray:
        """Restores the levels now. A key that can bootstrap does that by itself where it must."""
        return self._map("bootstrap")

    @property
    def _functions(self) -> _native.Functions:
        return _native.Functions.of(self._native)

    def _map(self, name: str, *numbers: float) -> EncryptedArray:
        return self._derive(self._functions.map(name, list(numbers)))

    def _maximum(self, other: EncryptedArray | Values) -> EncryptedArray:
        return self._combine(self._functions.maximum, self._operand(other))

    def _minimum(self, other: EncryptedArray | Values) -> EncryptedArray:
        return self._combine(self._functions.minimum, self._operand(other))

    def _derive(
        self, native: _native.Array, kind: type = int, *, is_narrowed: bool = False
    ) -> EncryptedArray:
        """A result whose values are of this array's kind, or of `kind` if that is wider."""
        result = EncryptedArray(self._session, native, _numbers.wider(self._kind, kind))
        if self._session._pending:
            self._session._pending.add(result, is_narrowed=is_narrowed)
        return result

    def _operand(self, other: EncryptedArray | Values) -> EncryptedArray | Plain:
        return other if isinstance(other, EncryptedArray) else self._session._plain(other)

    def _combine(
        self, operation: Callable[[Any], _native.Array], other: EncryptedArray | Plain
    ) -> EncryptedArray:
        if isinstance(other, Plain):
            return self._derive(operation(other.packed()), other.kind)
        return self._derive(operation(other._native), other._kind)
