"""Encrypted arrays, with NumPy's operators."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, NoReturn, cast

import numpy as np

from . import _native, _numbers, _numpy, _pandas, _ufuncs
from ._arguments import FilePath, count
from ._caller import caller
from ._ciphertext import Ciphertext
from ._numbers import Plain, Values
from ._reference import Reference
from .errors import HearthError, InvalidInputError, UnsupportedError

if TYPE_CHECKING:
    from ._session import Session

Axes = int | tuple[int, ...] | None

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

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single value has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        divisor = float(min(self._reference().denominator, 1 << 1000))
        try:
            summary = self._session._native.summary(self._native, divisor)
        except HearthError as error:
            summary = f"to be refused with {type(error).__name__}"
        return f"EncryptedArray(shape={self.shape}, {self._kind.__name__}, {summary})"

    def __bool__(self) -> NoReturn:
        raise TypeError("an encrypted array has no truth value; decrypt it first")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("encrypted arrays cannot be compared; decrypt them first")

    def __lt__(self, other: object) -> NoReturn:
        raise TypeError("a comparison needs a gap; use hearth.greater(x, y, gap=...) under ckks")

    __le__ = __gt__ = __ge__ = __lt__
    __hash__ = object.__hash__

    # A type checker that saw this would take `plain + encrypted` for a plain array.
    if not TYPE_CHECKING:

        def __array__(self, *_: object, **__: object) -> NoReturn:
            raise TypeError("NumPy cannot read an encrypted array; use its methods, or decrypt it")

        def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **more: Any) -> Any:
            is_plain_call = method == "__call__" and not more
            return _ufuncs.call(self, ufunc, inputs) if is_plain_call else NotImplemented

        def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
            return _numpy.call(EncryptedArray, function, arguments, dict(options))

        # Without this, pandas' methods would take the array for one value, and repeat it.
        def __iter__(self) -> NoReturn:
            raise TypeError("an encrypted array cannot be iterated over; index it, or decrypt it")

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
        array = self._reference()
        return array.shaped(np.array([Fraction(unit, array.denominator) for unit in units]))

    def error_bound(self) -> float:
        """How far a decrypted value can be from the true one at worst: 0 except under CKKS."""
        return self._session._native.error_bound(self.evaluate()._native) or 0.0

    def error_estimate(self) -> float:
        """The realistic figure for that error, which `decrypt` holds against its tolerance."""
        return self._session._native.error_estimate(self.evaluate()._native) or 0.0

    def keep(self) -> str:
        """Leaves the array on the server, and returns a reference for `Session.open`."""
        return str(self._reference(self._session._native.keep(self.evaluate()._native)))

    def download(self) -> Ciphertext:
        """The array as a `Ciphertext`, which is also what pickling it gives."""
        note = str(self.evaluate()._reference())
        return Ciphertext(self._session._native.download(self._native, note))

    def save(self, path: FilePath) -> None:
        """Writes the array's ciphertext to a file, for `Ciphertext.load`."""
        self.download().save(path)

    def __reduce__(self) -> tuple[type[Ciphertext], tuple[bytes]]:
        return self.download().__reduce__()

    def copy(self, _memo: object = None) -> EncryptedArray:
        """The same array, since none ever changes."""
        return self

    __copy__ = __deepcopy__ = copy

    def _reference(self, handle: int = 0) -> Reference:
        denominator, secret = (int.from_bytes(x, "big") for x in self._native.denominator())
        strides = self._native.strides()
        return Reference(handle, self._kind, list(self.shape), strides, denominator, secret)

    def _values(self, tolerance: tuple[float, float] | None) -> Any:
        return self._reference().values(self._decrypt(tolerance), is_exact=self._session._is_exact)

    def _decrypt(self, tolerance: tuple[float, float] | None) -> bytes:
        is_real = self._kind is not complex
        return self._session._native.decrypt(self.evaluate()._native, is_real, tolerance)

    def __getitem__(self, index: Any) -> EncryptedArray:
        return _numpy.moved(self, lambda picks: picks[index])

    def reshape(self, *shape: Any, order: Literal["C", "F"] = "C") -> EncryptedArray:
        return _numpy.moved(self, lambda picks: picks.reshape(*shape, order=order))

    def ravel(self) -> EncryptedArray:
        return self.reshape(-1)

    flatten = ravel

    def transpose(self, *axes: Any) -> EncryptedArray:
        return _numpy.moved(self, lambda picks: picks.transpose(*axes))

    @property
    def T(self) -> EncryptedArray:  # noqa: N802
        return self.transpose()

    def squeeze(self, axis: Axes = None) -> EncryptedArray:
        return _numpy.moved(self, lambda picks: picks.squeeze(axis))

    def __pos__(self) -> EncryptedArray:
        return self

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
        """The exact schemes divide only by plain values. They lose nothing by it."""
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
        if np.ndim(exponent):
            raise UnsupportedError("all of an encrypted array's values take the same power")
        if isinstance(exponent, float) and exponent.is_integer():
            exponent = int(exponent)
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

    def dot(self, other: EncryptedArray | Values) -> EncryptedArray:
        return cast(EncryptedArray, _numpy.dot(self, other))

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> EncryptedArray:
        """The total of all values, or the totals along some axes."""
        return self._reduce(axis, keepdims, lambda x, one: x._derive(x._native.sum(one)))

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> EncryptedArray:
        """The mean of all values, or the means along some axes."""
        return self._reduce(axis, keepdims, lambda x, one: x._derive(x._native.mean(one), float))

    def cumsum(self, axis: int | None = None) -> EncryptedArray:
        """The running totals."""
        return cast(EncryptedArray, np.cumsum(cast(Any, self), axis))

    def var(self, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> EncryptedArray:
        """The variance of real values, over their number less `ddof`."""
        self._check_real("var")
        means = self.mean(axis, keepdims=keepdims)
        number = self.size // means.size
        if number <= ddof:
            raise InvalidInputError(f"a variance of {number} values cannot have ddof={ddof}")
        variances = (self * self).mean(axis, keepdims=keepdims) - means * means
        return variances * Fraction(number, number - ddof)

    def _reduce(
        self,
        axis: Axes,
        keepdims: bool,
        along: Callable[[EncryptedArray, int | None], EncryptedArray],
    ) -> EncryptedArray:
        """Reduces some axes, by a function that takes one of them, or all."""
        named = range(self.ndim) if axis is None else np.atleast_1d(axis).tolist()
        if missing := [number for number in named if not -self.ndim <= number < self.ndim]:
            raise InvalidInputError(f"an array of shape {self.shape} has no axis {missing[0]}")
        axes = sorted({number % self.ndim for number in named}, reverse=True)
        if len(axes) < len(named):
            raise InvalidInputError(f"the axes {axis} name one twice")
        result = functools.reduce(along, [None] if len(axes) == self.ndim else axes, self)
        kept = [1 if number in axes else length for number, length in enumerate(self.shape)]
        return result.reshape(kept) if keepdims else result

    def roll(self, shift: int) -> EncryptedArray:
        """Moves the values right, cyclically, as `numpy.roll` does."""
        return self._derive(self._native.rotate(-operator.index(shift) % self.size))

    def broadcast_sum(self, axis: int) -> EncryptedArray:
        """CKKS: replaces each value by the total along an axis, and so keeps the shape.

        That axis and those after it have lengths that are powers of two.
        """
        return self._derive(self._functions.broadcast_sum(axis))

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> EncryptedArray:
        """CKKS: the largest value, or the largest along some axes."""
        return self._reduce(axis, keepdims, EncryptedArray._largest)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> EncryptedArray:
        """CKKS: the smallest value, or the smallest along some axes."""
        return -(-self).max(axis, keepdims=keepdims)

    def _largest(self, axis: int | None) -> EncryptedArray:
        if axis is None:
            return self._derive(self._functions.max())
        rivals = _numpy.moved(self, lambda picks: np.moveaxis(picks, axis, 0))
        while len(rivals) > 1:
            half = (len(rivals) + 1) // 2
            rivals = rivals[:half]._maximum(rivals[-half:])
        return rivals[0]

    def clip(self, min: Values | None = None, max: Values | None = None) -> EncryptedArray:
        """CKKS: each value, brought up to `min` and down to `max`."""
        raised = self if min is None else self._maximum(min)
        return raised if max is None else raised._minimum(max)

    def apply(self, function: Callable[[float], float]) -> EncryptedArray:
        """CKKS: a smooth, real function of each value. It is fitted to the array's interval."""

        def real(x: float) -> float:
            if np.iscomplexobj(value := function(x)):
                raise InvalidInputError(f"the function must be real, and at {x:.4g} it is {value}")
            return value

        # A value that is not finite is refused by name.
        with np.errstate(all="ignore"):
            return self._derive(self._functions.apply(self._session._native, real))

    def within(self, low: float, high: float) -> EncryptedArray:
        """CKKS: asserts a narrower interval than the bounds of the inputs imply.

        If a value is far enough outside it to matter, decrypting any result that follows from this
        one raises `RangeError`. The server cannot tell.
        """
        self._check_real("within")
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

    def _check_real(self, name: str) -> None:
        if self._kind is complex:
            raise InvalidInputError(f"{name} takes only real values, and these are complex")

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
