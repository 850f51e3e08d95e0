"""Masks that come as arrays: their shapes, and which values are foreground."""

from typing import Any

import numpy as np
import numpy.typing as npt

from groundscore.core.arrays import Bools
from groundscore.core.errors import BadValue

_NARROW = 4  # Times as high as wide.


class NeedsThreshold(BadValue):
    """Pixel values that do not say which are foreground. The caller adds the name of the threshold's option."""


def is_one_mask(dense: npt.NDArray[Any]) -> bool:
    """Whether its shape is (height, width), or that with one channel last. Any other shape lists instances."""
    return dense.ndim == 2 or (dense.ndim == 3 and dense.shape[2] == 1 and dense.shape[1] > 1)


def planes(dense: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """The masks as (n, height, width)."""
    if dense.dtype.kind not in "biuf":
        raise BadValue(f"a mask array holds numbers, not values of the type {dense.dtype}")
    if is_one_mask(dense):
        return dense.reshape(1, *dense.shape[:2])
    if dense.ndim == 4 and 1 in dense.shape[:2]:
        dense = dense.reshape(dense.shape[0] * dense.shape[1], *dense.shape[2:])
    if dense.ndim != 3:
        raise BadValue(f"a mask array has the shape (height, width) or (n, height, width), not {dense.shape}")
    if dense.shape[2] in (3, 4) and dense.shape[0] > 4:
        raise BadValue(f"a mask array of the shape {dense.shape} looks like a colour image. Give (height, width)")
    return dense


def check_instances_come_first(shape: tuple[int, ...], image_hw: tuple[int, int]) -> None:
    """Refuse (height, width, n). Resizing would else take its rows for narrow masks."""
    is_narrow = _NARROW * shape[2] <= min(shape[:2]) and _NARROW * image_hw[1] > image_hw[0] > 0
    if shape[1:] != image_hw and (shape[:2] == image_hw or is_narrow):
        raise BadValue(f"a mask array of the shape {shape} seems to have its instances last. Give (n, height, width)")


def value_range(values: npt.NDArray[Any]) -> tuple[float, float]:
    lowest, highest = float(values.min()), float(values.max())
    if np.isnan(highest):
        raise BadValue("the mask array holds NaN")
    return lowest, highest


def plain_foreground(plane: npt.NDArray[Any]) -> Bools:
    """The foreground of booleans, or of zeros and one value of 1 or more. Anything else needs a threshold."""
    if plane.dtype.kind == "b":
        return plane
    foreground: Bools = plane != 0
    if count := np.count_nonzero(foreground):
        lowest, highest = value_range(plane)
        if highest < 1 or np.count_nonzero(plane == plane.max()) != count:
            span = f"{lowest:g} to {highest:g}"
            raise NeedsThreshold(f"the mask array holds values from {span}, as probabilities, logits or classes do")
    return foreground
