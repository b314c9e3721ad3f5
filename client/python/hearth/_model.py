"""Models in the server's catalog, and their predictions."""

from __future__ import annotations

import os
from typing import Any, Protocol

import numpy as np

from . import _features, _native
from ._arguments import File, contents
from ._catalog import Published
from ._numbers import Array, Values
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
        rows = packed(examples, self._native.current_features)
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


def packed(examples: Values, names: _features.Names) -> tuple[bytes, tuple[int, ...], list[str]]:
    """Examples as the native half takes them."""
    array, columns = _features.read(examples, names, "a model")
    return array.tobytes(), array.shape, columns
