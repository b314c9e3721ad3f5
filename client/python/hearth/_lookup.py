"""Tables in the server's catalog, and private lookups in them."""

import numbers
import os
from collections.abc import Iterable
from typing import Any, SupportsIndex

from . import _native, _tables
from ._arguments import FilePath
from ._catalog import Published
from ._tables import Records
from .errors import InvalidInputError

Key = str | SupportsIndex
Record = dict[str, str]


class LookupTable(Published[_native.LookupTable]):
    """A published table, from `Client.lookup`. The server never learns which keys are asked for.

    `table[key]` is a list of that key's records, which is empty if the key is absent.
    """

    # Python would otherwise iterate by asking for the keys 0, 1, 2 and so on, for ever.
    __iter__ = None

    @property
    def columns(self) -> list[str]:
        return self._native.columns()

    def __repr__(self) -> str:
        return f"LookupTable({self.name!r}, version={self.version}, columns={self.columns})"

    def __getitem__(self, key: Key) -> list[Record]:
        return self.get([key])[0]

    def __contains__(self, key: Key) -> bool:
        return bool(self[key])

    def get(self, keys: Iterable[Key]) -> list[list[Record]]:
        """Each key's records, with their cells as text. An integer stands for its digits."""
        return [[dict(cells) for cells in found] for found in self._native.get(_keys(keys))]

    def update(self, put: Records = (), delete: Iterable[Key] = ()) -> int:
        """Replaces all records of each key in `put`, and deletes those of each key in `delete`.

        It makes all of the changes or none, and returns the new version once that is stored.
        """
        return self._native.update(packed(put, self._native.key_column()), _keys(delete))


def _key(key: object) -> str:
    if isinstance(key, bool) or not isinstance(key, str | numbers.Integral):
        raise InvalidInputError(f"a key is text or an integer, and {key!r} is neither")
    return str(key)


def _keys(keys: Iterable[Key]) -> list[str]:
    if isinstance(keys, str | bytes | numbers.Number):
        raise InvalidInputError(f"give a list of keys, such as [{keys!r}]")
    if _tables.has_columns(keys):
        raise InvalidInputError("give a list of keys or one column of them, and not a table")
    return [_key(key) for key in keys]


def _cell(cell: object) -> str:
    if isinstance(cell, bytes):
        raise InvalidInputError("a cell is text; decode bytes, or write them in hexadecimal")
    return "" if cell is None else str(cell)


class _Printed:
    """A float or a date as pandas prints it. It is no key."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def _series_cells(series: Any) -> list[Any]:
    # pandas turns a column of integers to floats if it has a gap.
    if series.hasnans and series.dtype.kind == "f" and (series.dropna() % 1 == 0).all():
        series = series.convert_dtypes()
    cells = map(_Printed, series.astype(str)) if series.dtype.kind in "fM" else series
    return [None if is_gap else cell for cell, is_gap in zip(cells, series.isna(), strict=True)]


def packed(table: Records, key: str) -> FilePath | tuple[list[str], list[tuple[str, ...]]]:
    """A table as the native half takes it. A key such as 7.0 is refused, since 7 would miss it."""
    if not isinstance(key, str):
        raise InvalidInputError(f"the key is one column's name, as text, and not {key!r}")
    if isinstance(table, str | os.PathLike):
        return table
    named = _tables.named_columns(table)
    names = [name for name, _ in named]
    columns = [_tables.cells(name, column, _series_cells) for name, column in named]
    if len({len(cells) for cells in columns}) > 1:
        raise InvalidInputError("the columns differ in length")
    is_key = [name.strip().casefold() == key.strip().casefold() for name in names]
    if key in names:
        is_key = [name == key for name in names]
    texts = [map(_key if x else _cell, cells) for x, cells in zip(is_key, columns, strict=True)]
    return names, list(zip(*texts, strict=True))
