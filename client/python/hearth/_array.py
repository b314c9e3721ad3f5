"""Encrypted arrays, with NumPy's operators."""

from __future__ import annotations

import functools
import math
import operator
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import _native, _numbers
from ._numbers import Array, Plain, Values
from .errors import InvalidInputError, LimitError, UnsupportedError, WrongKeyError

if TYPE_CHECKING:
    from ._session import Session

Shape = tuple[int, ...]

# The server's limit on a program's plaintext values.
_MAX_MATRIX_ENTRIES = 1 << 23


class EncryptedArray:
    """An array on the server, from `Session.encrypt`, or a computation on such arrays.

    Operators only build a program. It runs, as a whole, when its result is first needed.
    """

    # Makes NumPy leave `plain + encrypted` to the methods here.
    __array_ufunc__ = None

    def __init__(
        self, session: Session, vector: _native.Vector, shape: Shape, denominator: int, kind: type
    ) -> None:
        self._session, self._vector, self._shape = session, vector, shape
        self._denominator, self._kind = denominator, kind

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    def __repr__(self) -> str:
        return f"EncryptedArray(shape={self._shape}, {self._kind.__name__})"

    def __bool__(self) -> NoReturn:
        raise TypeError("an encrypted array has no truth value; decrypt it first")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("encrypted arrays cannot be compared; decrypt them first")

    __hash__ = object.__hash__

    # A type checker that saw this would take `plain + encrypted` for a plain array.
    if not TYPE_CHECKING:

        def __array__(self, *_: object, **__: object) -> NoReturn:
            raise TypeError("NumPy cannot read an encrypted array; use its methods, or decrypt it")

    def evaluate(self) -> EncryptedArray:
        """Runs the program now, so that later ones start from its result. Returns this array."""
        self._vector = self._session._native.evaluate(self._vector)
        return self

    def decrypt(self) -> Any:
        """A NumPy array, or a Python number if the shape is `()`.

        Integers are int64, or objects where that is too small. Exact fractions are rounded once.
        """
        if not self._session._is_exact:
            values = np.frombuffer(self._decrypt(), "<c16")
            return self._shaped(np.array(values if self._kind is complex else values.real))
        units = _numbers.unpack_integers(self._decrypt())
        if self._kind is int:
            return self._shaped(units)
        return self._shaped((units.astype(object) / self._denominator).astype(np.float64))

    def decrypt_exact(self) -> Any:
        """The same as `Fraction` objects, with no rounding. CKKS has no exact values."""
        if not self._session._is_exact:
            raise UnsupportedError("ckks is approximate; use decrypt and error_bound")
        units = _numbers.unpack_integers(self._decrypt()).tolist()
        return self._shaped(np.array([Fraction(unit, self._denominator) for unit in units]))

    def error_bound(self) -> float:
        """How far a decrypted value can be from the true one: 0 except under CKKS."""
        return self._session._native.error_bound(self.evaluate()._vector) or 0.0

    def keep(self) -> str:
        """Leaves the array on the server, and returns a reference for `Session.open`.

        A result that a "compute" token made is volatile: it goes after an hour unused.
        """
        handle = self._session._native.keep(self.evaluate()._vector)
        shape = "x".join(map(str, self._shape))
        return f"{handle:032x}:{self._kind.__name__}:{self._denominator}:{shape}"

    def _decrypt(self) -> bytes:
        return self._session._native.decrypt(self.evaluate()._vector)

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
        """Divides by a plain scalar. The exact schemes lose nothing, and do no work."""
        if isinstance(divisor, EncryptedArray) or np.ndim(_numbers.as_array(divisor)) != 0:
            raise UnsupportedError("an encrypted array can be divided only by a plain scalar")
        ratio = _numbers.fraction(_numbers.as_array(divisor)[()])
        if ratio == 0:
            raise InvalidInputError("division by zero")
        quotient = self * (1 / ratio)
        quotient._kind = _numbers.wider(self._kind, float)
        return quotient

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
        return EncryptedArray(self._session, vector, shape, self._denominator, self._kind)

    def _product(self, vector: _native.Vector, other: Operand, shape: Shape) -> EncryptedArray:
        denominator, kind = _scale(other)
        kind = _numbers.wider(self._kind, kind)
        return EncryptedArray(self._session, vector, shape, self._denominator * denominator, kind)

    def _operand(self, other: EncryptedArray | Values) -> Operand:
        if not isinstance(other, EncryptedArray):
            return self._session._plain(other)
        if other._session.id != self._session.id:
            raise WrongKeyError("the arrays belong to different sessions")
        return other

    def _add(self, other: Operand) -> EncryptedArray:
        common = math.lcm(self._denominator, _scale(other)[0])
        other = other._over(common) if isinstance(other, EncryptedArray) else other.over(common)
        total = self._over(common)._combine("add", other, _common_shape(self._shape, other.shape))
        total._denominator = common
        return total

    def _multiply(self, other: Operand) -> EncryptedArray:
        shape = _common_shape(self._shape, other.shape)
        if isinstance(other, Plain) and other.units.size == 1 and other.units.item() == 1:
            return self._product(self._vector, other, shape)
        return self._combine("multiply", other, shape)

    def _over(self, denominator: int) -> EncryptedArray:
        """The same values, over a multiple of their denominator."""
        factor = denominator // self._denominator
        return self if factor == 1 else self._multiply(Plain(np.array(factor, object), factor, int))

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


def _scale(operand: Operand) -> tuple[int, type]:
    if isinstance(operand, Plain):
        return operand.denominator, operand.kind
    return operand._denominator, operand._kind


def _common_shape(left: Shape, right: Shape) -> Shape:
    try:
        return np.broadcast_shapes(left, right)
    except ValueError:
        raise InvalidInputError(f"the shapes {left} and {right} do not go together") from None


def _product_shape(left: Shape, right: Shape) -> Shape:
    if {len(left), len(right)} <= {1, 2} and left[-1] == right[0]:
        return left[:-1] + right[1:]
    raise InvalidInputError(f"the shapes {left} and {right} do not make a matrix product")
