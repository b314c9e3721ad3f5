"""pandas objects as operands. pandas is never imported here, since it is no dependency."""

import functools
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from .errors import InvalidInputError

# Above a DataFrame's, so that pandas leaves its operators to an encrypted array.
PRIORITY = 5000


def is_frame(values: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.DataFrame)


def is_series(values: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.Series)


def columns(values: Any) -> list[Any]:
    """The columns of a DataFrame, each with its own type. Anything else has none."""
    return [column for _, column in values.items()] if is_frame(values) else []


def named_index(frame: Any) -> list[tuple[Any, Any]]:
    """The levels of a DataFrame's index as columns, if they have names and repeat no column."""
    # pandas would take a level's number for another level's name.
    levels = frame.index.set_names([None] * frame.index.nlevels).to_frame(index=False)
    return [
        (name, level)
        for name, level in zip(frame.index.names, columns(levels), strict=True)
        if name is not None
        and not (name in frame.columns and level.equals(frame[name].reset_index(drop=True)))
    ]


def check_aligned(objects: Iterable[Any], what: str) -> None:
    """Refuses pandas objects whose rows pair up otherwise by label than by position."""
    indexes = [values.index for values in objects if is_frame(values) or is_series(values)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InvalidInputError(
            f"{what} have different pandas indexes; align them with reindex(), or pair them by "
            "position with reset_index(drop=True)"
        )


def is_missing(cell: object) -> bool:
    """Whether a cell is one of pandas' own marks for no value."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and (cell is pandas.NA or cell is pandas.NaT)


def defer_operators() -> None:
    """Has pandas' `@` and its in-place operators heed `__pandas_priority__`, as its others do."""
    if pandas := sys.modules.get("pandas"):
        _wrap_operators(pandas)


@functools.cache
def _wrap_operators(pandas: ModuleType) -> None:
    for kind in (pandas.Series, pandas.DataFrame):
        for name in ("__matmul__", "__iadd__", "__isub__", "__imul__", "__itruediv__"):
            setattr(kind, name, _deferring(getattr(kind, name)))


def _deferring(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(method)
    def deferring(self: Any, other: Any) -> Any:
        if getattr(other, "__pandas_priority__", 0) >= PRIORITY:
            return NotImplemented
        return method(self, other)

    return deferring
