"""Label maps: pictures or arrays whose value at each pixel is the number of an object, or 0."""

from typing import Any

import numpy as np
import numpy.typing as npt

from groundscore.core.errors import BadValue
from groundscore.geometry import array_files, rle
from groundscore.geometry.masks import Mask

VOID = 255


def read_label_map(data: bytes) -> npt.NDArray[Any]:
    """The numbers in a palette or grey picture, or in an array file."""
    from groundscore.geometry import images

    if array_files.is_array_file(data):
        return array_files.read_array(data)
    with images.opened(data) as image:
        rle.check_decodable(image.height, image.width)
        if image.format in ("JPEG", "MPO"):
            raise BadValue("it is a JPEG, which blurs the objects' numbers. Save it as a PNG")
        values = np.asarray(image)
        if image.mode in ("RGBA", "LA") and (values[..., -1] == 255).all():
            values = values[..., :-1]
    if values.ndim == 3 and (values != values[..., :1]).any():
        raise BadValue("it holds colours, and not the objects' numbers. Save it with a palette, or in grey")
    return values[..., 0] if values.ndim == 3 else values


def masks_by_number(values: npt.NDArray[Any]) -> dict[int, Mask]:
    """The mask of each number but 0 that a label map (height, width) holds."""
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.size:
        raise BadValue(f"an array of shape {values.shape} and type {values.dtype} is no label map (height, width)")
    # Each number stands in the first row or just below a change, which is far less to search than all pixels.
    below = values[1:].ravel()[np.flatnonzero(values[1:] != values[:-1])]
    numbers = np.unique(np.concatenate([values[0], below])).astype(np.float64)
    if not ((numbers >= 0) & (numbers <= VOID) & (numbers == np.floor(numbers))).all():
        raise BadValue(f"a label map holds whole numbers from 0 to {VOID}, but this holds others")
    return {int(number): rle.from_dense(values == int(number)) for number in numbers if number}
