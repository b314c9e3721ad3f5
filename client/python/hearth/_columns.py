"""Reading tables as people save them."""

import os
from collections.abc import Callable, Iterable
from datetime import date
from decimal import Decimal
from typing import Any, Literal

from . import _native
from ._arguments import File, optional_count

Rows = int | str | Iterable[int]

# The native half gives these types as text.
_PARSERS: dict[str, Callable[[str], object]] = {"numbers": Decimal, "dates": date.fromisoformat}


class Columns:
    """A table's rows of data, read column by column. `None` is an empty or missing cell.

    `columns[name]` has the type that all of the column's cells show, and otherwise is text. The
    methods ask for one type, and refuse a cell of another by its row.
    """

    def __init__(self, native: _native.Columns) -> None:
        self._native = native

    @property
    def names(self) -> list[str]:
        """The columns' names, as the header has them."""
        return self._native.names()

    @property
    def notes(self) -> list[str]:
        """Which rows were left out, and why."""
        return self._native.notes()

    @property
    def row_numbers(self) -> list[int]:
        """The number in the file of each row of data, counted from 1."""
        return self._native.row_numbers()

    def __getitem__(self, name: str) -> list[Any]:
        return self._column(name, None)

    def numbers(self, name: str) -> list[Decimal | None]:
        """A column's exact numbers. A percentage is a fraction, and a boolean is 1 or 0."""
        return self._column(name, "numbers")

    def text(self, name: str) -> list[str | None]:
        """A column's text, without the spaces around it. `NA` is text here."""
        return self._column(name, "text")

    def booleans(self, name: str) -> list[bool | None]:
        """A column of true and false, yes and no, or 1 and 0."""
        return self._column(name, "booleans")

    def dates(self, name: str) -> list[date | None]:
        """A column's dates, none of which may have a time of day."""
        return self._column(name, "dates")

    def __repr__(self) -> str:
        return f"Columns(names={self.names}, notes={self.notes})"

    def _column(self, name: str, kind: str | None) -> list[Any]:
        found, cells = self._native.column(name, kind)
        parse = _PARSERS.get(found)
        if parse is None:
            return cells
        return [None if cell is None else parse(cell) for cell in cells]


def read_table(
    file: File,
    columns: str | Iterable[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header_row: int | None = None,
    skip_rows: Rows = (),
    keep_rows: Rows = (),
    decimal: Literal["point", "comma"] | None = None,
    na: str | Iterable[str] = (),
    dash: Literal["zero", "empty"] | None = None,
    round: int | None = None,
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    first_year: int | None = None,
) -> Columns:
    """Reads CSV, a workbook or Parquet, gzipped or not, from a path or from bytes.

    Titles, totals and footnotes are left out. What could be read two ways is refused, and the
    message names the argument that settles it. `columns` are names that the header must have, which
    helps to find it. Rows count from 1, as in an editor or a spreadsheet.
    """
    keywords = {
        "sheet": sheet,
        "encoding": encoding,
        "delimiter": delimiter,
        "header_row": optional_count("header_row", header_row),
        "skip_rows": _texts(skip_rows),
        "keep_rows": _texts(keep_rows),
        "decimal": decimal,
        "na": _texts(na),
        "dash": dash,
        "round": optional_count("round", round),
        "dates": dates,
        "first_year": optional_count("first_year", first_year),
    }
    source = file if isinstance(file, str | os.PathLike) else memoryview(file).tobytes()
    return Columns(_native.Columns.read(source, _texts(columns), keywords))


def _texts(items: object) -> list[str]:
    """One item or several, each as text."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        return [str(items)]
    return [str(item) for item in items]
