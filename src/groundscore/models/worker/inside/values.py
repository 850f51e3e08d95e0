"""A model's answer as built-in types, which any Python and any NumPy can read. `worker/answers.py` undoes it.

Tuples become lists, so a tuple is free to stand for an array or for an object that cannot be sent.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from groundscore.core.tensors import is_array, to_numpy

_SCALARS = (type(None), bool, int, float, str, bytes)
_MOST_CHARACTERS = 2_000


def packed(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Mapping):
        return {plain_key(name): packed(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [packed(item) for item in value]
    if isinstance(value, str):
        return str.__str__(value)  # The text itself, even of an enum.
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, numpy.generic) and type(value.item()) in _SCALARS:
        return value.item()
    if is_array(value):
        return _array(value)
    if hasattr(value, "tolist"):
        return packed(value.tolist())
    return _described(value, None)


def plain_key(name: Any) -> Any:
    key = packed(name)
    return key if type(key) in _SCALARS else str(name)


def _described(value: Any, pixels: Any) -> tuple[Any, ...]:
    return "object", type(value).__name__, repr(value)[:_MOST_CHARACTERS], str(value)[:_MOST_CHARACTERS], pixels


def _array(value: Any) -> Any:
    array = to_numpy(value)
    if array.dtype.kind not in "biuf":
        return packed(array.tolist())
    sent = ("array", array.dtype.str, array.shape, array.tobytes())
    # An image can be a mask or a density map, but it is no list of numbers.
    return sent if hasattr(value, "tolist") else _described(value, sent)
