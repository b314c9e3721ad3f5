"""The named columns of a table in memory, whatever holds it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from . import _pandas
from ._arguments import FilePath
from .errors import InvalidInputError

#: A file, a DataFrame, a dict of columns, or a dict for each record.
Records = FilePath | Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]] | Any

_FORMS = "a table is a file, a DataFrame, a dict of columns or a list of dicts"


def named_columns(table: Any) -> list[tuple[str, Any]]:
    """Each column's name, and its cells as the table holds them."""
    if _pandas.is_frame(table):
        columns = [*_pandas.named_index(table), *table.items()]
    elif isinstance(table, Mapping):
        columns = _of_dict(table)
    elif _pandas.is_series(table):
        raise InvalidInputError("a Series is no table; make one of it with to_frame()")
    elif isinstance(table, Iterable):
        columns = _of_records(list(table))
    else:
        raise InvalidInputError(f"{_FORMS}, and not {table!r}")
    return [(str(name), column) for name, column in columns]


def cells(name: str, column: Any, of_series: Callable[[Any], list[Any]]) -> list[Any]:
    """A column's cells in a list, with None for each that is empty.

    `of_series` gives those of a pandas Series.
    """
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        raise InvalidInputError("a dict has a list for each column; put one record in a list")
    listed = of_series(column) if _pandas.is_series(column) else list(column)
    if any(getattr(cell, "shape", ()) for cell in listed):
        raise InvalidInputError(f"column {name!r} has an array in a cell; a cell is one value")
    return [None if is_empty(cell) else cell for cell in listed]


def is_empty(cell: Any) -> bool:
    """Whether a cell is None, NaN, masked, or one of pandas' marks for no value."""
    return cell is None or cell is np.ma.masked or _pandas.is_missing(cell) or bool(cell != cell)


def has_columns(values: Any) -> bool:
    """Whether the values are a dict or a DataFrame, whose iteration gives no cells."""
    return isinstance(values, Mapping) or hasattr(type(values), "columns")


def is_a_sequence(values: Any) -> bool:
    """Whether iteration could give the cells of one column, in their order."""
    return not (has_columns(values) or isinstance(values, set | frozenset))


def _of_dict(table: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    for name, column in table.items():
        if not is_a_sequence(column):
            raise InvalidInputError(
                f"column {name!r} is a {type(column).__name__}, and must be a list; give a "
                "DataFrame as the whole table, or take one column of it"
            )
    _pandas.check_aligned(table.values(), "the columns")
    return list(table.items())


def _of_records(records: list[Any]) -> list[tuple[Any, Any]]:
    for index, record in enumerate(records):
        if not isinstance(record, Mapping) or record.keys() != records[0].keys():
            raise InvalidInputError(
                f"record {index} is not a dict with the first one's columns; {_FORMS}"
            )
    return [(name, [record[name] for record in records]) for name in (records or [[]])[0]]
