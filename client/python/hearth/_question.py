"""What a study asks and what its parties contribute, as the native half takes them."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from . import _frames, _native, _numbers, _tables
from ._arguments import count
from ._columns import Columns
from ._frames import Data
from .errors import InvalidInputError

#: Each column's decimals, and its largest magnitude.
Declared = Mapping[str, tuple[int, int | float | Decimal]]


def texts(items: str | Iterable[str]) -> list[str]:
    return [items] if isinstance(items, str) else list(items)


def _columns(columns: Declared) -> list[tuple[str, int, int]]:
    declared = []
    for name, (decimals, largest) in columns.items():
        units = int(_numbers.exact(largest, count("decimals", decimals)).units.item())
        if not 0 <= units < 1 << 127:
            raise InvalidInputError(f"column {name!r} cannot have a largest value of {largest}")
        declared.append((name, decimals, units))
    return declared


def formulas(
    expressions: list[str], columns: Declared, combine: str, rows: int | None, largest_weight: int
) -> _native.Question:
    if rows is None or not columns:
        raise InvalidInputError("expressions need rows, and columns={name: (decimals, largest)}")
    return _native.Question.formulas(
        expressions,
        _columns(columns),
        combine,
        count("rows", rows),
        count("largest_weight", largest_weight),
    )


def query(
    text: str,
    columns: Declared,
    categories: Mapping[str, Iterable[object]],
    buckets: Mapping[str, int | float | Decimal],
    like: Data | None,
) -> _native.Question:
    listed = []
    for name, values in categories.items():
        if isinstance(values, str):
            raise InvalidInputError(f"give the categories of {name!r} as a list")
        listed.append((name, [str(value) for value in values]))
    widths = [(name, str(width)) for name, width in buckets.items()]
    sample = None if like is None else _frames.frame_for(like, text)
    return _native.Question.query(text, _columns(columns), listed, widths, sample)


def _flat(values: Iterable[Any]) -> Iterator[Any]:
    for item in values:
        if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0):
            yield from _flat(item)
        elif getattr(item, "shape", ()):
            raise InvalidInputError(f"a column holds a {type(item).__name__}; give a NumPy array")
        else:
            yield item


def _shape(values: Any) -> tuple[int, ...]:
    """The shape of an array, or of nested lists as their first items have it."""
    if isinstance(values, list | tuple) and values:
        return len(values), *_shape(values[0])
    return getattr(values, "shape", ())


def _check_shapes(columns: list[Any]) -> None:
    """Refuses arrays whose cells would be paired otherwise than by their places."""
    shapes = {tuple(length for length in _shape(column) if length != 1) for column in columns}
    grids = sorted(shape for shape in shapes if len(shape) > 1)
    if len(grids) > 1:
        raise InvalidInputError(f"the columns differ in shape: {grids[0]} and {grids[1]}")


def _filled_singly(values: Iterable[Any]) -> tuple[list[Any], list[int]]:
    """What `_filled` gives, for cells that each have a type of their own."""
    filled = list(_flat(values))
    empty = [row for row, cell in enumerate(filled) if _tables.is_empty(cell)]
    for row in empty:
        # This is the only zero beside which NumPy widens no other number.
        filled[row] = False
    return filled, empty


def _filled(values: Any) -> tuple[Any, list[int]]:
    """A column's cells with zero for each that is empty, and the rows of those."""
    # NumPy would make floats of the integers beside an empty cell, in a list or a nullable Series.
    is_nullable = hasattr(getattr(values, "dtype", None), "na_value")
    if isinstance(values, list | tuple) or is_nullable:
        return _filled_singly(values)
    array = np.asarray(values).flatten()
    is_masked = np.ma.getmaskarray(values).reshape(-1) if np.ma.isMaskedArray(values) else False
    if array.dtype.kind == "O":
        return _filled_singly(np.where(is_masked, np.array(None), array))
    is_empty = is_masked | (array != array)
    array[is_empty] = 0
    return array, np.flatnonzero(is_empty).tolist()


def _packed(values: Any, decimals: int) -> tuple[bytes, list[int]]:
    """A column's cells, rounded to its `decimals`, and the rows in which it is empty."""
    filled, empty = _filled(values)
    if len(filled) == 0:
        return b"", []
    return _numbers.pack(_numbers.exact(filled, decimals).units), empty


def cells(data: Data, columns: list[tuple[str, int]]) -> list[tuple[bytes, list[int]]]:
    """The `columns` of a file or a table. In a dict, each may be an array of any shape."""
    wanted = [name for name, _ in columns]
    if file := _frames.as_file(data, wanted):
        names = file.names()
        places = _native.Frame.find_each(names, wanted)
        chosen: Iterable[Any] = (Columns(file).numbers(names[place]) for place in places)
    else:
        named = _tables.named_columns(data)
        places = _native.Frame.find_each([name for name, _ in named], wanted)
        chosen = [named[place][1] for place in places]
        _check_shapes(chosen)
    return [_packed(own, decimals) for own, (_, decimals) in zip(chosen, columns, strict=True)]
