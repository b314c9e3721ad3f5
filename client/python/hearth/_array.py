"""Encrypted arrays, with NumPy's operators."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import _native, _numbers, _pandas
from ._caller import caller
from ._numbers import Array, Plain, Values
from .errors import InvalidInputError, LimitError, UnsupportedError, WrongKeyError

if TYPE_CHECKING:
    from ._session import Session

Shape = tuple[int, ...]

# The server's limit on a program's plaintext values.
_MAX_MATRIX_ENTRIES = 1 << 23


@dataclass(frozen=True)
class Scale:
    """What turns an array's encrypted numerators into its values."""

    denominator: int
    # What the values are: int, float or complex.
    kind: type
    # A factor of the denominator that came from the values, and that the server must not see.
    secret: int = 1

    def times(self, other: Scale) -> Scale:
        kind = _numbers.wider(self.kind, other.kind)
        return Scale(self.denominator * other.denominator, kind, self.secret * other.secret)

    def common(self, other: Scale) -> Scale:
        """The least scale that holds both."""
        kind = _numbers.wider(self.kind, other.kind)
        denominator = math.lcm(self.denominator, other.denominator)
        return Scale(denominator, kind, math.lcm(self.secret, other.secret))


class EncryptedArray:
    """An array on the server, from `Session.encrypt`, or a computation on such arrays.

    Operators only build a program. It runs, as a whole, when its result is first needed.
    """

    # Makes NumPy leave `plain + encrypted` to the methods here.
    __array_ufunc__ = None
    __pandas_priority__ = _pandas.PRIORITY

    def __init__(
        self, session: Session, vector: _native.Vector, shape: Shape, scale: Scale
    ) -> None:
        self._session = session
        self._vector = vector
        self._shape = shape
        self._scale = scale
        vector.at(caller())
        _pandas.defer_operators()

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    def __repr__(self) -> str:
        return f"EncryptedArray(shape={self._shape}, {self._scale.kind.__name__})"

    def __bool__(self) -> NoReturn:
        raise TypeError("an encrypted array has no truth value; decrypt it first")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("encrypted arrays cannot be compared; decrypt them first")

    __hash__ = object.__hash__

    # A type checker that saw this would take `plain + encrypted` for a plain array.
    if not TYPE_CHECKING:

        def __array__(self, *_: object, **__: object) -> NoReturn:
            raise TypeError("NumPy cannot read an encrypted array; use its methods, or decrypt it")

        # Without this, pandas' methods would take the array for one value, and repeat it.
        def __iter__(self) -> NoReturn:
            raise TypeError("an encrypted array's values cannot be read; use its operators")

    def evaluate(self) -> EncryptedArray:
        """Runs the program now, so that later ones start from its result. Returns this array."""
        self._vector = self._session._native.evaluate(self._vector)
        return self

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
        return self._shaped(np.array([Fraction(unit, self._scale.denominator) for unit in units]))

    def error_bound(self) -> float:
        """How far a decrypted value can be from the true one at worst: 0 except under CKKS."""
        return self._session._native.error_bound(self.evaluate()._vector) or 0.0

    def error_estimate(self) -> float:
        """The realistic figure for that error, which `decrypt` holds against its tolerance."""
        return self._session._native.error_estimate(self.evaluate()._vector) or 0.0

    def keep(self) -> str:
        """Leaves the array on the server, and returns a reference for `Session.open`."""
        handle = self._session._native.keep(self.evaluate()._vector)
        scale = self._scale
        shape = "x".join(map(str, self._shape))
        reference = f"{handle:032x}:{scale.kind.__name__}:{scale.denominator}:{shape}"
        return reference if scale.secret == 1 else f"{reference}:{scale.secret}"

    def _values(self, tolerance: tuple[float, float] | None) -> Any:
        data = self._decrypt(tolerance)
        if not self._session._is_exact:
            values = np.frombuffer(data, "<c16")
            return self._shaped(np.array(values if self._scale.kind is complex else values.real))
        units = _numbers.unpack_integers(data)
        if self._scale.kind is int:
            return self._shaped(units)
        return self._shaped((units.astype(object) / self._scale.denominator).astype(np.float64))

    def _decrypt(self, tolerance: tuple[float, float] | None) -> bytes:
        is_real = self._scale.kind is not complex
        return self._session._native.decrypt(self.evaluate()._vector, is_real, tolerance)

    def _shaped(self, values: Array) -> Any:
        return values.reshape(self._shape) if self._shape else values.item()

    def __neg__(self) -> EncryptedArray:
        return self._derive(self._vector.negate(), self._shape)

    def __add__(self, other: EncryptedArray | Values) -> EncryptedArray:
        return self._add(self._operand(other))

    def __sub__(self, other: EncryptedArray | Values) -> EncryptedArray:
        return self._add(-self._operand(other))

    def __rsub__(self, other: Values) -> EncryptedArray:
        return -self + other

    def __mul__(self, other: EncryptedArray | Values) -> EncryptedArray:
        return self._multiply(self._operand(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, divisor: Values) -> EncryptedArray:
        """Divides by plain values. The exact schemes lose nothing, and do no work for a scalar."""
        if isinstance(divisor, EncryptedArray):
            self.__rtruediv__(divisor)
        divisors = _numbers.as_array(divisor)
        ratios = [_numbers.fraction(value) for value in divisors.flat]
        if 0 in ratios:
            raise InvalidInputError("division by zero")
        quotient = self * np.array([1 / ratio for ratio in ratios]).reshape(divisors.shape)
        return quotient._rescaled(quotient._scale.common(Scale(1, float)))

    def __rtruediv__(self, _: object) -> NoReturn:
        raise UnsupportedError("only plain values can be divided by, and not an encrypted array")

    def __pow__(self, exponent: int) -> EncryptedArray:
        power = operator.index(exponent)
        if not 1 <= power <= 255:
            raise InvalidInputError(f"the power must be from 1 to 255, not {power}")
        squares = [self]
        while len(squares) < power.bit_length():
            squares.append(squares[-1] * squares[-1])
        # Multiplying from the lowest square up gives the least depth.
        factors = [square for bit, square in enumerate(squares) if power >> bit & 1]
        return functools.reduce(operator.mul, factors)

    def __matmul__(self, other: EncryptedArray | Values) -> EncryptedArray:
        operand = self._operand(other)
        shape = _product_shape(self._shape, operand.shape)
        if not shape:
            return self._combine("dot", operand, shape)
        if isinstance(operand, EncryptedArray):
            raise UnsupportedError("both sides of @ can be encrypted only if both are vectors")
        weights = operand.units.reshape(self._shape[-1], -1).T
        return self._transform(operand, weights, self.size // self._shape[-1], 1, shape)

    def __rmatmul__(self, other: Values) -> EncryptedArray:
        plain = self._session._plain(other)
        shape = _product_shape(plain.shape, self._shape)
        if not shape:
            return self._combine("dot", plain, shape)
        weights = plain.units.reshape(-1, self._shape[0])
        return self._transform(plain, weights, 1, self.size // self._shape[0], shape)

    def sum(self, axis: int | None = None) -> EncryptedArray:
        """The total of all values, or the totals along one axis."""
        if axis is None or self._shape == (self._length(axis),):
            return self._derive(self._vector.sum(), ())
        axis %= len(self._shape)
        before, after = self._shape[:axis], self._shape[axis + 1 :]
        ones = self._session._plain(np.ones((1, self._shape[axis]), np.int64))
        return self._transform(
            ones, ones.units, math.prod(before), math.prod(after), before + after
        )

    def mean(self, axis: int | None = None) -> EncryptedArray:
        """The mean of all values, or the means along one axis."""
        return self.sum(axis) / (self.size if axis is None else self._length(axis))

    def roll(self, shift: int) -> EncryptedArray:
        """Moves the values right, cyclically, as `numpy.roll` does."""
        steps = -operator.index(shift) % self.size
        return self._derive(self._vector.rotate(steps), self._shape) if steps else self

    def _length(self, axis: int) -> int:
        if not -len(self._shape) <= axis < len(self._shape):
            raise InvalidInputError(f"an array of shape {self._shape} has no axis {axis}")
        return self._shape[axis]

    def _derive(self, vector: _native.Vector, shape: Shape) -> EncryptedArray:
        return EncryptedArray(self._session, vector, shape, self._scale)

    def _rescaled(self, scale: Scale) -> EncryptedArray:
        return EncryptedArray(self._session, self._vector, self._shape, scale)

    def _product(self, vector: _native.Vector, other: Operand, shape: Shape) -> EncryptedArray:
        return EncryptedArray(self._session, vector, shape, self._scale.times(_scale(other)))

    def _operand(self, other: EncryptedArray | Values) -> Operand:
        if not isinstance(other, EncryptedArray):
            return self._session._plain(other)
        if other._session.id != self._session.id:
            raise WrongKeyError("the arrays belong to different sessions")
        return other

    def _add(self, other: Operand) -> EncryptedArray:
        shape = _common_shape(self._shape, other.shape)
        scale = self._scale.common(_scale(other))
        if isinstance(other, EncryptedArray):
            other = other._over(scale)
        else:
            other = self._hidden(other.over(scale.denominator), shape, scale.secret > 1)
        return self._over(scale)._combine("add", other, shape)._rescaled(scale)

    def _hidden(self, plain: Plain, shape: Shape, is_secret: bool) -> Operand:
        """An operand for arrays of this shape, which is encrypted if it would show a secret."""
        if not is_secret:
            return plain
        spread = replace(plain, units=np.broadcast_to(plain.units, shape))
        encrypted = self._session._encrypt(spread, None, 1)
        return encrypted if shape else encrypted.sum()

    def _multiply(self, other: Operand) -> EncryptedArray:
        shape = _common_shape(self._shape, other.shape)
        if isinstance(other, Plain) and other.units.size == 1 and other.units.item() == 1:
            return self._product(self._vector, other, shape)
        return self._combine("multiply", other, shape)

    def _over(self, scale: Scale) -> EncryptedArray:
        """The same values, over a multiple of their denominator."""
        factor = scale.denominator // self._scale.denominator
        if factor == 1:
            return self
        is_secret = math.gcd(factor, scale.secret) > 1
        if is_secret and not self._session._native.has_products():
            raise UnsupportedError(
                "paillier cannot add these fractions without showing the server a denominator; "
                "round them with decimals=, or use the default key"
            )
        one = Plain(np.array(factor, object), factor, int)
        return self._multiply(self._hidden(one, self._shape, is_secret))

    def _combine(self, operation: str, other: Operand, shape: Shape) -> EncryptedArray:
        """Applies an operation to the numerators. The denominators multiply."""
        spread = self._shape if operation == "dot" else shape
        if isinstance(other, EncryptedArray):
            vector = self._spread(spread).with_vector(operation, other._spread(spread))
        else:
            is_scalar = other.units.size == 1 and not other.units.item().imag
            units = other.units if is_scalar else np.broadcast_to(other.units, spread)
            vector = self._spread(spread).with_plain(operation, _numbers.pack(units), is_scalar)
        return self._product(vector, other, shape)

    def _spread(self, shape: Shape) -> _native.Vector:
        if self.size == math.prod(shape):
            return self._vector
        if self.size != 1:
            raise UnsupportedError(f"an encrypted {self._shape} cannot be repeated to {shape}")
        # A total combines with vectors of any length.
        return self._vector.sum()

    def _transform(
        self, plain: Plain, weights: Array, before: int, after: int, shape: Shape
    ) -> EncryptedArray:
        """Applies `weights` along one axis, which has so many positions before and after it."""
        entries = math.prod(shape) * self.size
        if entries > _MAX_MATRIX_ENTRIES:
            raise LimitError(
                f"this takes a matrix of {entries} entries, and the limit is "
                f"{_MAX_MATRIX_ENTRIES}; encrypt each row or column as an array of its own"
            )
        first, last = (np.eye(length, dtype=weights.dtype) for length in (before, after))
        matrix = _numbers.pack(np.kron(np.kron(first, weights), last))
        return self._product(self._vector.matrix_product(matrix, self.size), plain, shape)


Operand = EncryptedArray | Plain


def _scale(operand: Operand) -> Scale:
    return (
        Scale(operand.denominator, operand.kind) if isinstance(operand, Plain) else operand._scale
    )


def _common_shape(left: Shape, right: Shape) -> Shape:
    try:
        return np.broadcast_shapes(left, right)
    except ValueError:
        raise InvalidInputError(f"the shapes {left} and {right} do not go together") from None


def _product_shape(left: Shape, right: Shape) -> Shape:
    if {len(left), len(right)} <= {1, 2} and left[-1] == right[0]:
        return left[:-1] + right[1:]
    raise InvalidInputError(f"the shapes {left} and {right} do not make a matrix product")
