"""NumPy's universal functions on encrypted arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import UnsupportedError

if TYPE_CHECKING:
    from ._array import EncryptedArray

# The functions that the server knows, by the names of NumPy's and SciPy's.
_NAMED = {
    "absolute": "abs",
    "exp": "exp",
    "expit": "sigmoid",
    "fabs": "abs",
    "log": "log",
    "reciprocal": "inverse",
    "sqrt": "sqrt",
    "tanh": "tanh",
}

_ARITHMETIC: dict[str, Callable[[EncryptedArray], EncryptedArray]] = {
    "negative": lambda x: -x,
    "positive": lambda x: x,
    "square": lambda x: x * x,
}

# The methods for an encrypted left side, and for an encrypted right one.
_BINARY = {
    "add": ("__add__", "__radd__"),
    "divide": ("__truediv__", "__rtruediv__"),
    "matmul": ("__matmul__", "__rmatmul__"),
    "fmax": ("_maximum", "_maximum"),
    "fmin": ("_minimum", "_minimum"),
    "maximum": ("_maximum", "_maximum"),
    "minimum": ("_minimum", "_minimum"),
    "multiply": ("__mul__", "__rmul__"),
    "power": ("__pow__", "__rpow__"),
    "subtract": ("__sub__", "__rsub__"),
}

_JUMPS = {
    "greater": "hearth.greater(x, y, gap=...)",
    "less": "hearth.greater(y, x, gap=...)",
    "sign": "hearth.sign(x, gap=...)",
}

_STEPS = {"ceil", "floor", "rint", "trunc"}


def call(x: EncryptedArray, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    """The result of a ufunc, of whose `inputs` `x` is the first that is encrypted."""
    name = ufunc.__name__
    if name in _JUMPS:
        raise UnsupportedError(f"numpy.{name} jumps, so it needs a gap; use {_JUMPS[name]}")
    if name in _STEPS:
        raise UnsupportedError(f"numpy.{name} is not smooth, so no polynomial follows it")
    if name in _BINARY:
        left, right = inputs
        own, reflected = _BINARY[name]
        return getattr(x, own)(right) if x is left else getattr(x, reflected)(left)
    if name in _ARITHMETIC:
        return _ARITHMETIC[name](x)
    if name in _NAMED:
        return x._map(_NAMED[name])
    return x.apply(ufunc) if "d->d" in ufunc.types else NotImplemented
