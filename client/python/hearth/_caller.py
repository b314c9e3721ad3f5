"""Where the user's program made an operation, for refusals to point at."""

import functools
import inspect
import itertools
import linecache
import os
from collections.abc import Iterable
from types import CodeType

_PACKAGE = os.path.dirname(__file__) + os.sep
_LONGEST_SOURCE = 80


def caller() -> str:
    """The innermost place outside this package, such as "model.py:12 (x * y)"."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    if frame is None:
        return "an operation"
    code = frame.f_code
    return _describe(code.co_filename, code, frame.f_lineno, frame.f_lasti)


@functools.lru_cache(maxsize=1024)
def _describe(file: str, code: CodeType, line: int, offset: int) -> str:
    source = linecache.getline(file, line).encode()
    # Since Python 3.11 an instruction knows its columns.
    positions: Iterable[tuple[int | None, ...]] = getattr(code, "co_positions", tuple)()
    for first, last, start, end in itertools.islice(positions, offset // 2, offset // 2 + 1):
        source = source[start:end] if first == last else source
    place = f"{os.path.basename(file)}:{line}"
    text = source.decode(errors="replace").strip()[:_LONGEST_SOURCE]
    return f"{place} ({text})" if text else place
