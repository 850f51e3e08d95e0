"""The answer that a worker has packed in `inside/values.py`, as the values that the model returned."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from groundscore.core.errors import BadValue


@dataclass(repr=False)
class ForeignObject:
    """What is known of an object that stayed in the worker, for messages about it."""

    type_name: str
    as_code: str
    as_text: str

    def __repr__(self) -> str:
        return self.as_code

    def __str__(self) -> str:
        return self.as_text


@dataclass(repr=False)
class _ForeignImage(ForeignObject):
    pixels: Any

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pixels, dtype) if copy else np.asarray(self.pixels, dtype)


def unpacked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: unpacked(item) for name, item in value.items()}
    if isinstance(value, list):
        return [unpacked(item) for item in value]
    if not isinstance(value, tuple):
        return value
    if value[0] == "array":
        _, dtype, shape, data = value
        return np.frombuffer(data, dtype).reshape(shape)
    _, type_name, as_code, as_text, pixels = value
    if pixels is None:
        return ForeignObject(type_name, as_code, as_text)
    return _ForeignImage(type_name, as_code, as_text, unpacked(pixels))


def as_plain(value: Any) -> Any:
    """For `json.dumps`, which calls it with each value that is not JSON as it stands."""
    if isinstance(value, bytes):
        return value.decode("ascii")
    if hasattr(value, "tolist"):
        return value.tolist()
    raise BadValue(f"a {value.type_name if isinstance(value, ForeignObject) else type(value).__name__} is not JSON")
