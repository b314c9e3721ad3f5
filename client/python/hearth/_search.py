"""Indexes of vectors in the server's catalog, and private searches of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from . import _features, _native, _pandas, _tables
from ._arguments import count
from ._catalog import Published
from ._numbers import Values
from .errors import InvalidInputError


@dataclass(frozen=True)
class Hit:
    """A vector that a search found. Its `score` is its cosine with the query.

    Encryption has moved the score by at most `error_bound`, and rounding the vector to bytes by at
    most `rounding_bound`. Both usually move it far less.
    """

    index: int
    score: float
    payload: str | None
    error_bound: float
    rounding_bound: float


class SearchIndex(Published[_native.SearchIndex]):
    """A published index, from `Client.search`. The server never learns what is searched for."""

    @property
    def recall(self) -> float:
        """The share of the true top ten that a search finds, as measured when it was published."""
        return self._native.recall()

    def __repr__(self) -> str:
        return f"SearchIndex({self.name!r}, version={self.version}, recall={self.recall:.3f})"

    def query(self, queries: Values, top: int = 10) -> list[list[Hit]]:
        """For each query, the `top` nearest vectors, the best first. One vector is one query."""
        coordinates = packed(queries, self._native.current_features)
        results = self._native.query(coordinates, count("top", top))
        return [[Hit(*fields) for fields in hits] for hits in results]

    def insert(self, vectors: Values, payloads: Iterable[str] | None = None) -> range:
        """Adds vectors, with their payloads if the index has those, and returns their indices."""
        coordinates = packed(vectors, self._native.current_features)
        return range(*self._native.insert(coordinates, texts(payloads, vectors)))


def packed(vectors: Values, names: _features.Names) -> tuple[bytes, int, list[str]]:
    """Vectors as the native half takes them."""
    array, columns = _features.read(vectors, names, "an index")
    if array.ndim not in (1, 2):
        raise InvalidInputError(f"give one vector to a row, and not the shape {array.shape}")
    # Only directions count, and four bytes could not hold every magnitude.
    largest = np.abs(array).max(axis=-1, keepdims=True)
    coordinates = (array / np.where(largest > 0, largest, 1)).astype("<f4").tobytes()
    return coordinates, array.shape[-1], columns


def texts(payloads: Iterable[str] | None, vectors: Values) -> list[str] | None:
    """The `payloads` of these `vectors`, in a list."""
    if payloads is None:
        return None
    if isinstance(payloads, str) or not _tables.is_a_sequence(payloads):
        raise InvalidInputError("the payloads are a list or one column, with a str for each vector")
    if _pandas.is_frame(vectors):
        _pandas.check_aligned([vectors, payloads], "the vectors and their payloads")
    listed = list(payloads)
    for index, text in enumerate(listed):
        if not isinstance(text, str):
            raise InvalidInputError(f"payload {index} is {text!r}, and not a str")
    return listed
