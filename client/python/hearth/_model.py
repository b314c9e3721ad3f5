"""Models in the server's catalog, and their predictions."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from . import _native, _pandas
from ._arguments import File, contents
from ._catalog import Published
from ._numbers import Array, Values, as_array
from .errors import InvalidInputError


class ModelProto(Protocol):
    """A model as the `onnx` package holds it."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


class Prediction(dict[str, Array]):
    """A model's outputs, by their names in its file. One that has only one also acts as that array.

    `error` estimates the most by which any number differs from the clear model's.
    `close_calls` lists the examples whose two best classes are within that error of each other.
    """

    error: float
    close_calls: list[int]

    def __missing__(self, name: str) -> Array:
        raise KeyError(f"the model has no output {name!r}; choose among {list(self)}")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if len(self) > 1:
            raise TypeError(f"the model has several outputs; choose among {list(self)}")
        (only,) = self.values()
        return np.array(only, dtype=dtype, copy=copy)


class Model(Published[_native.Model]):
    """A published model, from `Client.model`. A prediction uses whichever version is current."""

    def __init__(self, native: _native.Model, agreement: str | None = None) -> None:
        super().__init__(native)
        #: From `Client.publish_model`: how the model compares with the clear one, in words.
        self.agreement = agreement

    def __repr__(self) -> str:
        agreement = f": {self.agreement}" if self.agreement else ""
        return f"Model({self.name!r}, version={self.version}{agreement})"

    def explain(self) -> str:
        """Its layers, levels, bootstraps and keys, and who learns what."""
        return self._native.explain()

    def predict(self, examples: Values) -> Prediction:
        """The outputs for an array or a table, with one example to a row. The server sees neither.

        The first call makes a key and uploads its evaluation keys, which the client then reuses. If
        any example is outside the range that the model was calibrated for, it raises `RangeError`.
        """
        rows = packed(examples, self._native.feature_names())
        outputs, error, close_calls = self._native.predict(rows)
        prediction = Prediction()
        for name, shape, values in outputs:
            flat = np.frombuffer(values, "<f8") if isinstance(values, bytes) else values
            prediction[name] = np.array(flat).reshape(shape)
        prediction.error = error
        prediction.close_calls = close_calls
        return prediction


def network(onnx: File | ModelProto) -> _native.Network:
    if isinstance(onnx, str | os.PathLike):
        return _native.Network.read(onnx)
    if isinstance(onnx, bytes | bytearray | memoryview):
        return _native.Network.from_bytes(contents(onnx))
    if not hasattr(onnx, "SerializeToString"):
        raise InvalidInputError(f"export the {type(onnx).__name__} to ONNX, and publish that")
    return _native.Network.from_bytes(onnx.SerializeToString())


def chosen(examples: Any, names: list[str] | None) -> Any:
    """A table's columns for the features of these `names`. The others need not hold numbers."""
    columns = _pandas.feature_names(examples)
    if not columns:
        return examples
    table = examples.to_frame().T if hasattr(examples, "to_frame") else examples
    return table.iloc[:, sorted(_native.find_features(columns, names))] if names else table


def packed(examples: Any, names: list[str] | None) -> tuple[bytes, tuple[int, ...], list[str]]:
    """Examples as the native half takes them. The features' `names` choose a table's columns."""
    examples = chosen(examples, names)
    array = floats(examples, "a model")
    return array.tobytes(), array.shape, _pandas.feature_names(examples)


def floats(values: Values, taker: str) -> Array:
    """Real `values`, as little-endian doubles."""
    if isinstance(values, str | os.PathLike | Mapping):
        raise InvalidInputError(f"{taker} takes an array or a DataFrame, with one example to a row")
    array = as_array(values)
    try:
        return array.astype("<f8", casting="unsafe" if array.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"{taker} takes real numbers: {error}") from None
