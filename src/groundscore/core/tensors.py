"""The one definition of an array that a user or a model hands over, and of its way to NumPy.

A model's worker loads this file too. So it runs on Python 3.8, and imports nothing else of groundscore.
"""

from __future__ import annotations

from typing import Any


def is_array(value: object) -> bool:
    """Whether it is a NumPy array, a tensor of any framework, or an image."""
    return hasattr(value, "__array__") or hasattr(value, "__array_interface__")


def to_numpy(value: Any) -> Any:
    """The values in this process's memory, copied only where they must be. Floats have at least 32 bits."""
    import numpy as np

    if type(value) is not np.ndarray:
        value = np.asarray(_in_main_memory(value))
    return value.astype(np.float32) if value.itemsize < 4 and _is_narrow_float(value.dtype) else value


def _in_main_memory(value: Any) -> Any:
    if hasattr(value, "detach"):
        value = value.detach()
    if hasattr(value, "cpu"):
        value = value.cpu()
    elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):  # CuPy refuses to copy unasked.
        value = value.get()
    if getattr(value, "is_sparse", False) is True:
        value = value.to_dense()
    # torch cannot hand NumPy a bfloat16 or a float8.
    if hasattr(value, "float") and _is_narrow_float(getattr(value, "dtype", None)):
        value = value.float()
    return value


def _is_narrow_float(dtype: Any) -> bool:
    if getattr(dtype, "kind", "") in ("b", "i", "u"):  # Spelling out a NumPy type is slow.
        return False
    return "float16" in str(dtype) or "float8" in str(dtype)
