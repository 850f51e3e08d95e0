"""Density maps, from the bytes of an array file."""

import numpy as np

from groundscore.core import limits
from groundscore.core.arrays import Floats
from groundscore.core.errors import BadValue
from groundscore.geometry.array_files import read_array

_LARGEST_DENSITY = 1e15


def decode(data: bytes) -> Floats:
    """A finite array (height, width)."""
    try:
        saved = read_array(data)
    except BadValue as error:
        raise BadValue(f"the density map is not a readable array: {error}") from error
    if not 0 < saved.size <= limits.DECODED_PIXELS:
        raise BadValue(f"a density map must have from 1 to {limits.DECODED_PIXELS:,} values")
    with np.errstate(all="ignore"):
        values = saved.astype(np.float64)
    values = values if values.ndim == 2 else values.squeeze()
    if values.ndim != 2 or not np.isfinite(values).all():
        raise BadValue("a density map must have two dimensions, and no NaN or infinity")
    if max(values.max(), -values.min()) > _LARGEST_DENSITY:
        raise BadValue(f"a density map holds a value beyond {_LARGEST_DENSITY:.0e}, which is no count of objects")
    result: Floats = values
    return result
