"""Arrays and DataFrames of features, as models and indexes take them."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from . import _native, _pandas
from ._columns import Columns
from ._numbers import Array, as_array
from .errors import InvalidInputError

#: Gives the names of a model's or an index's features, or none if they count by position.
Names = Callable[[], list[str]]


def read(values: Any, names: Names, taker: str) -> tuple[Array, list[str]]:
    """Features as little-endian doubles, and their columns' names if they have any.

    The features' `names` choose among a table's columns. Only a table calls for them.
    """
    if not (_pandas.is_frame(values) or _pandas.is_series(values)):
        _check_unnamed(values, taker)
        return _floats(values, taker), []
    wanted = names()
    if _pandas.is_series(values):
        if not _is_a_row(values, wanted):
            return _floats(values, taker), []
        values = values.to_frame().T
    labels = [str(label) for label in values.columns]
    places = _native.find_features(labels, wanted)
    table = values.iloc[:, places]
    _check_filled(table)
    return _floats(table, taker), [labels[place] for place in places]


def _is_a_row(series: Any, wanted: list[str]) -> bool:
    """Whether the labels of a Series stand for features. Otherwise it is a plain array."""
    if wanted == [str(series.name)]:
        return False
    labels = list(series.index)
    if len(wanted) > 1 or any(isinstance(label, str) for label in labels):
        return True
    numbering = list(range(len(labels)))
    if labels == numbering:
        return False
    if wanted:
        return wanted[0] in map(str, labels)
    # Shuffled numbers are a row whose columns are out of order, which `find_features` refuses.
    return set(labels) == set(numbering)


def _check_unnamed(values: Any, taker: str) -> None:
    """Refuses what is no array, or has names that an array would lose."""
    if isinstance(values, str | os.PathLike | Mapping | Columns):
        raise InvalidInputError(f"{taker} takes an array or a DataFrame, with one example to a row")
    rows = values if isinstance(values, list | tuple) else []
    has_named_rows = any(_pandas.is_series(row) or hasattr(row, "_fields") for row in rows)
    if has_named_rows or hasattr(values, "columns") or hasattr(values, "_fields"):
        raise InvalidInputError(
            "these values have names; give a pandas DataFrame to match them by name, or a NumPy "
            "array to match them by position"
        )


def _check_filled(table: Any) -> None:
    rows, columns = table.isna().to_numpy().nonzero()
    if len(rows):
        raise InvalidInputError(
            f"column {table.columns[columns[0]]!r} is empty in the row {table.index[rows[0]]}"
        )


def _floats(values: Any, taker: str) -> Array:
    array = as_array(values)
    try:
        return array.astype("<f8", casting="unsafe" if array.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"{taker} takes real numbers: {error}") from None
