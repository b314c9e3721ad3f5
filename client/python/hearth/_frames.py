"""Tables in the clear, to and from the typed columns that SQL takes."""

import datetime
import importlib
import numbers
import os
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from . import _native, _tables
from ._columns import Columns, read_table
from ._tables import Records
from .errors import InvalidInputError

#: A file, what `read_table` gives, a DataFrame, a dict of columns, or a dict for each row.
Data = Columns | Records
#: A `pandas.DataFrame`. pandas is imported only once an answer needs it.
DataFrame = Any


def _moment(iso: str) -> tuple[str, str]:
    """The type and text of a moment that is written as ISO 8601 has it. A midnight is a date."""
    day, _, time = iso.partition("T")
    return ("timestamp", iso) if time.strip("0:.") else ("date", day)


def _typed(cell: object) -> tuple[str, str]:
    """A cell's type and its text."""
    if isinstance(cell, bool | np.bool_):
        return "boolean", str(cell)
    if isinstance(cell, numbers.Real | Decimal):
        return "number", str(cell)
    if isinstance(cell, np.datetime64):
        return _moment(str(np.datetime_as_string(cell, "us")))
    if isinstance(cell, datetime.datetime) and cell.tzinfo:
        return "time with a zone", str(cell)
    if isinstance(cell, datetime.date):
        return _moment(cell.isoformat())
    return ("text" if isinstance(cell, str) else type(cell).__name__), str(cell)


def _column(name: str, cells: Iterable[object]) -> tuple[str, str, list[str | None]]:
    typed = [None if cell is None else _typed(cell) for cell in cells]
    types = {cell[0] for cell in typed if cell} or {"empty"}
    if "timestamp" in types:
        types.discard("date")
    if len(types) > 1 or not types <= {"empty", "boolean", "number", "date", "timestamp", "text"}:
        raise InvalidInputError(
            f"column {name!r} has cells of the types {sorted(types)}; a column has numbers, "
            "booleans, dates or text, and only one of those"
        )
    return name, types.pop(), [cell[1] if cell else None for cell in typed]


def _cells(series: Any) -> list[Any]:
    # A Series would widen a narrow float as it is iterated, and so give it digits it never had.
    array = series.to_numpy()
    return list(array if array.dtype in (np.float16, np.float32) else series)


def as_file(data: Data, names: list[str]) -> _native.Columns | None:
    """The file that `data` is or names, if any. Its header has these `names`."""
    if isinstance(data, str | bytes | os.PathLike):
        data = read_table(data, names)
    return data._native if isinstance(data, Columns) else None


def _chosen(table: Records, choose: Callable[[list[str]], list[str]]) -> _native.Frame:
    """The columns of a `table` whose names `choose` picks among those of all."""
    named = _tables.named_columns(table)
    known = [name for name, _ in named]
    indices = dict.fromkeys(_native.Frame.find(known, name) for name in choose(known))
    chosen = [_column(known[index], _tables.cells(*named[index], _cells)) for index in indices]
    if chosen:
        return _native.Frame.of(chosen)
    # With no column of its own, count(*) still needs the number of rows.
    rows = len(_tables.cells(*named[0], _cells)) if named else 0
    return _native.Frame.of([("", "empty", [None] * rows)])


def frame(data: Data, names: list[str] | None) -> _native.Frame:
    """The columns of these `names`, or else all of them."""
    if file := as_file(data, names or []):
        return _native.Frame.read(file, names)
    return _chosen(data, lambda known: known if names is None else names)


def frame_for(data: Data, query: str) -> _native.Frame:
    """The columns that a query reads."""
    if file := as_file(data, _native.Frame.names_in(query, [])):
        return _native.Frame.read(file, _native.Frame.names_in(query, file.names()))
    return _chosen(data, lambda known: _native.Frame.names_in(query, known))


def _numbers(cells: list[str | None], exact: bool) -> tuple[list[object], str]:
    """A column of numbers, and its dtype."""
    if exact:
        return [None if cell is None else Decimal(cell) for cell in cells], "object"
    if any(cell and "." in cell for cell in cells):
        return [None if cell is None else float(cell) for cell in cells], "float64"
    whole = [None if cell is None else int(cell) for cell in cells]
    if any(number and abs(number) >= 2**63 for number in whole):
        return list(whole), "object"
    return list(whole), "Int64" if None in whole else "int64"


def to_frame(answer: "_native.Answer", exact: bool = False) -> DataFrame:
    """An answer as a DataFrame. Its numbers are integers or floats, or if `exact` are Decimals."""
    pandas = importlib.import_module("pandas")
    series = []
    for name, kind, cells in answer:
        values: list[object] = list(cells)
        dtype: str | None = None
        if kind == "number":
            values, dtype = _numbers(cells, exact)
        elif kind == "boolean":
            values = [None if cell is None else cell == "true" for cell in cells]
            dtype = "boolean" if None in cells else "bool"
        elif kind == "date":
            values, dtype = [np.datetime64(cell, "us") for cell in cells], "datetime64[us]"
        series.append(pandas.Series(values, dtype=dtype, name=name))
    return pandas.concat(series, axis=1)
