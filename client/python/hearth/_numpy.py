"""NumPy's functions on encrypted arrays, apart from the universal ones.

A function that only moves values is run on their indices, so NumPy itself decides where each goes.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ._numbers import Array, as_array
from .errors import InvalidInputError, UnsupportedError

if TYPE_CHECKING:
    from ._array import EncryptedArray

# The functions that move one array's values, which is their first argument.
_MOVES = {
    *("atleast_1d", "atleast_2d", "atleast_3d", "broadcast_to", "copy", "delete", "diagonal"),
    *("expand_dims", "flip", "fliplr", "flipud", "matrix_transpose", "moveaxis", "ravel", "repeat"),
    *("reshape", "roll", "rot90", "squeeze", "swapaxes", "take", "tile", "transpose"),
    # These put zeros in, which is the index of no value.
    *("diag", "tril", "triu"),
}

_JOINS = {"column_stack", "concatenate", "dstack", "hstack", "stack", "vstack"}

_METHODS = {"amax": "max", "amin": "min"} | {
    name: name for name in ("clip", "dot", "max", "mean", "min", "sum", "var")
}

_ADVICE = {"std": "decrypt x.var(), and take its root"}


def indices(shape: tuple[int, ...], first: int = 1) -> Array:
    """An array of this shape that counts from `first`."""
    return np.arange(first, first + np.prod(shape, dtype=np.int64)).reshape(shape)


def moved(x: EncryptedArray, move: Callable[[Array], Any]) -> EncryptedArray:
    """What a function that only moves values makes of `x`."""
    return _take(x, move(indices(x.shape)))


def _take(x: EncryptedArray, picks: Array) -> EncryptedArray:
    """The values of `x` at `picks`, which count from 1, and zero wherever those name none."""
    picks = np.asarray(picks)
    if picks.size == 0:
        raise InvalidInputError("an encrypted array needs at least one value")
    own = np.where(picks <= x.size, picks - 1, -1).astype("<i8")
    return x._derive(x._native.take(own.shape, own.tobytes()))


def _joined(kind: type, join: Callable[[list[Array]], Array], parts: Iterable[Any]) -> Any:
    """What a function that joins arrays makes of `parts`: their sum, once padded with zeros."""
    parts = [part if isinstance(part, kind) else as_array(part) for part in parts]
    firsts = np.cumsum([1] + [part.size for part in parts[:-1]]).tolist()
    picks = join([indices(part.shape, first) for part, first in zip(parts, firsts, strict=True)])
    terms: list[Any] = []
    for part, first in zip(parts, firsts, strict=True):
        own = picks - first + 1
        if isinstance(part, np.ndarray):
            is_own = (own >= 1) & (own <= part.size)
            terms.append(np.where(is_own, part.flat[np.where(is_own, own - 1, 0)], 0))
        else:
            terms.insert(0, _take(part, own))
    return functools.reduce(operator.add, terms)


def _where(condition: Any, x: Any, y: Any) -> Any:
    chosen = np.asarray(condition, bool).astype(np.int64)
    return x * chosen + y * (1 - chosen)


def _outer(x: Any, y: Any) -> Any:
    return np.reshape(x, (-1, 1)) * np.reshape(y, (1, -1))


def _cumsum(x: Any, axis: int | None = None) -> Any:
    last = np.moveaxis(x, axis, -1) if axis is not None else x.ravel()
    totals = last @ np.triu(np.ones((last.shape[-1],) * 2, np.int64))
    return totals if axis is None else np.moveaxis(totals, -1, axis)


def _diff(x: EncryptedArray, n: int = 1, axis: int = -1) -> EncryptedArray:
    if n < 0:
        raise InvalidInputError(f"a difference cannot have the order {n}")
    for _ in range(n):
        later = moved(x, lambda picks: np.delete(picks, 0, axis))
        x = later - moved(x, lambda picks: np.delete(picks, -1, axis))
    return x


def _append(x: Any, values: Any, axis: int | None = None) -> Any:
    if axis is None:
        return np.concatenate([np.ravel(x), np.ravel(values)])
    return np.concatenate([x, values], axis)


_COMPOSED: dict[str, Callable[..., Any]] = {
    "append": _append,
    "cumsum": _cumsum,
    "diff": _diff,
    "ndim": lambda x: x.ndim,
    "outer": _outer,
    "shape": lambda x: x.shape,
    "size": lambda x, axis=None: x.size if axis is None else x.shape[axis],
    "trace": lambda x, *more, **options: np.diagonal(x, *more, **options).sum(-1),
    "where": _where,
}


def call(kind: type, function: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    """The result of a NumPy `function`, with encrypted arrays of this `kind` as arguments."""
    name = function.__name__
    if refused := [option for option in ("out", "dtype") if options.pop(option, None) is not None]:
        raise UnsupportedError(f"numpy.{name} takes no {refused[0]}= for an encrypted array")
    first, *others = arguments or [None]
    order = options.get("order", others[-1] if others else None)
    if isinstance(order, str) and order.upper() in ("A", "K"):
        raise UnsupportedError("an encrypted array has no order in memory; use order='C' or 'F'")
    if name.startswith("atleast_") and others:
        return tuple(map(function, arguments))
    if name in _JOINS:
        return _joined(kind, lambda parts: function(parts, *others, **options), first)
    if name in _COMPOSED:
        return _COMPOSED[name](*arguments, **options)
    if isinstance(first, kind) and name in _MOVES:
        return moved(arguments[0], lambda picks: function(picks, *others, **options))
    if isinstance(first, kind) and name in _METHODS:
        return getattr(first, _METHODS[name])(*others, **options)
    if name == "dot":
        return dot(*arguments)
    advice = _ADVICE.get(name, "use its operators and methods, or decrypt it first")
    raise TypeError(f"numpy.{name} cannot take an encrypted array; {advice}")


def dot(x: Any, y: Any) -> Any:
    if np.ndim(y) > 2:
        raise UnsupportedError("dot takes at most a matrix on the right")
    return x * y if np.ndim(x) == 0 or np.ndim(y) == 0 else x @ y
