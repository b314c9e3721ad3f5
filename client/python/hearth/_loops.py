"""Running a long computation in parts, so that a loop of any depth takes bounded memory."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from ._native import Functions

if TYPE_CHECKING:
    from ._array import EncryptedArray

# A computation runs once it has this many steps. Bootstraps are placed well within one part.
_MOST_STEPS = 512

# It runs from this many on where its values have just been narrowed, since a bootstrap's error
# grows with their interval.
_ENOUGH_STEPS = 256


class Pending:
    """The arrays of one session that the program still holds, and that have not been evaluated."""

    def __init__(self) -> None:
        self._arrays = weakref.WeakValueDictionary[int, "EncryptedArray"]()
        self._is_futile = False

    def add(self, array: EncryptedArray, *, is_narrowed: bool) -> None:
        """Notes a new array, and evaluates it if its computation has grown long."""
        self._arrays[id(array)] = array
        most = _ENOUGH_STEPS if is_narrowed else _MOST_STEPS
        if not self._is_futile and array._native.step_count() >= most:
            self._evaluate(array)

    def _evaluate(self, last: EncryptedArray) -> None:
        """Keeps the results on the way too, or a loop's other variables would be computed twice."""
        held = [array for array in list(self._arrays.values()) if array._native.step_count()]
        on_the_way = Functions.of(last._native).computes([Functions.of(x._native) for x in held])
        arrays = [array for array, is_kept in zip(held, on_the_way, strict=True) if is_kept]
        results = Functions.evaluate_all([Functions.of(array._native) for array in arrays])
        for array, result in zip(arrays, results, strict=True):
            array._native = result
            self._arrays.pop(id(array), None)
        # A guest's results are concealed, so its later programs cannot start from them.
        self._is_futile = last._native.step_count() > 0
