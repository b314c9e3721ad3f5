"""Functions of CKKS arrays that NumPy has no name for."""

from ._array import EncryptedArray
from ._numbers import Values


def _encrypted(x: object) -> EncryptedArray:
    if not isinstance(x, EncryptedArray):
        raise TypeError(f"this function takes an encrypted array, and not {type(x).__name__}")
    return x


def sigmoid(x: EncryptedArray) -> EncryptedArray:
    """1 / (1 + exp(-x)) of each value."""
    return _encrypted(x)._map("sigmoid")


def relu(x: EncryptedArray) -> EncryptedArray:
    """Each value, or zero if it is negative."""
    return _encrypted(x)._map("relu")


def gelu(x: EncryptedArray) -> EncryptedArray:
    """Each value times the chance that a standard Gaussian is below it."""
    return _encrypted(x)._map("gelu")


def sign(x: EncryptedArray, *, gap: float) -> EncryptedArray:
    """-1 or 1 for values at least `gap` from zero, and something between them for the others."""
    return _encrypted(x)._map("sign", gap)


def greater(
    x: EncryptedArray | Values, y: EncryptedArray | Values, *, gap: float
) -> EncryptedArray:
    """1 where `x` exceeds `y` by at least `gap`, and 0 where it falls that far short.

    Nearer values give something between 0 and 1. A smaller gap takes longer.
    """
    if isinstance(x, EncryptedArray):
        return x._combine(lambda other: x._functions.greater(other, gap), x._operand(y))
    if isinstance(y, EncryptedArray):
        return 1 - greater(y, x, gap=gap)
    raise TypeError("greater needs an encrypted array on one side")
