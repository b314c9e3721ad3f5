"""The named columns of a table in memory, whatever holds it."""

from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

from . import _pandas
from ._arguments import FilePath
from .errors import InvalidInputError

#: A file, a DataFrame, a dict of columns, or a dict for each record.
Records = FilePath | Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]] | Any


def named_columns(table: Any) -> list[tuple[str, Any]]:
    """Each column's name, and its cells as the table holds them."""
    if _pandas.is_frame(table):
        columns = [*_pandas.named_index(table), *table.items()]
    elif isinstance(table, Mapping):
        columns = _of_dict(table)
    elif _pandas.is_series(table):
        raise InvalidInputError("a Series is no table; make one of it with to_frame()")
    else:
        columns = _of_records(list(table))
    return [(str(name), column) for name, column in columns]


def cells(column: Any, of_series: Callable[[Any], list[Any]]) -> list[Any]:
    """A column's cells in a list. `of_series` gives those of a pandas Series."""
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        raise InvalidInputError("a dict has a list for each column; put one record in a list")
    return of_series(column) if _pandas.is_series(column) else list(column)


def _of_dict(table: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    for name, column in table.items():
        if isinstance(column, Mapping | Set):
            raise InvalidInputError(
                f"column {name!r} is a {type(column).__name__}, and must be a list; give a "
                "DataFrame as it is, or as to_dict('list')"
            )
    _pandas.check_aligned(table.values(), "the columns")
    return list(table.items())


def _of_records(records: list[Any]) -> list[tuple[Any, Any]]:
    for index, record in enumerate(records):
        if not isinstance(record, Mapping) or record.keys() != records[0].keys():
            raise InvalidInputError(
                f"record {index} is not a dict with the first one's columns; a table is a file, "
                "a DataFrame, a dict of columns or a list of dicts"
            )
    return [(name, [record[name] for record in records]) for name in (records or [[]])[0]]
