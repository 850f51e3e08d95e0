"""From the canvas that a model drew on to the image: where the image lies in it, and bilinear interpolation."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from groundscore.core.arrays import Ints

Size = tuple[int, int]  # Height and width.
Values = npt.NDArray[np.floating[Any]]

# SAM is given a square of 1024 pixels, and returns its logits on one of 256.
_SAM_SIDE = 1024
_SAM_CANVASES = ((256, 256), (_SAM_SIDE, _SAM_SIDE))


class Window(NamedTuple):
    """The canvas is scaled to `scaled_hw`, and then the image is the part that starts at `top` and `left`."""

    scaled_hw: Size
    top: int = 0
    left: int = 0


def window(canvas_hw: Size, image_hw: Size, frame: str) -> Window:
    """A padded canvas is scaled, alike both ways, until the image just fits in it."""
    if frame == "stretch":
        return Window(image_hw)
    (canvas_height, canvas_width), (height, width) = canvas_hw, image_hw
    scale = max(height / canvas_height, width / canvas_width)
    scaled_height, scaled_width = int(canvas_height * scale + 0.5), int(canvas_width * scale + 0.5)
    if frame == "pad-end":
        return Window((scaled_height, scaled_width))
    return Window((scaled_height, scaled_width), (scaled_height - height) // 2, (scaled_width - width) // 2)


def has_other_aspect(canvas_hw: Size, image_hw: Size) -> bool:
    """Whether the shapes differ by more than rounding to whole pixels explains."""
    (canvas_height, canvas_width), (height, width) = canvas_hw, image_hw
    return abs(canvas_height * width - canvas_width * height) > max(*image_hw, *canvas_hw)


def bilinear(values: npt.NDArray[Any], image_hw: Size, frame: str) -> Values:
    """The values (height, width) at the image's pixels, as torch's `interpolate` gives them without aligned corners."""
    floats = values if values.dtype.kind == "f" else values.astype(np.float32)
    if np.isinf(floats).any():  # A weight of 0 would turn an infinite logit into NaN.
        floats = floats.clip(-1e30, 1e30)
    if frame == "pad-end" and floats.shape in _SAM_CANVASES:
        # SAM crops in its input's pixels and only then scales. One step would shift an edge by a part of a pixel.
        scale = _SAM_SIDE / max(image_hw)
        height, width = (max(1, int(side * scale + 0.5)) for side in image_hw)
        floats, frame = _interpolated(floats, Window((_SAM_SIDE, _SAM_SIDE)), (height, width)), "stretch"
    return _interpolated(floats, window((floats.shape[0], floats.shape[1]), image_hw, frame), image_hw)


def _interpolated(values: Values, place: Window, size_hw: Size) -> Values:
    """Only the window is computed, since the whole square around a panorama would not fit in memory."""
    rows, columns = place.top + np.arange(size_hw[0]), place.left + np.arange(size_hw[1])
    # Picking columns is the slower step, so it gets the fewer rows.
    if values.shape[0] <= size_hw[0]:
        return _along(0, _along(1, values, columns, place.scaled_hw[1]), rows, place.scaled_hw[0])
    return _along(1, _along(0, values, rows, place.scaled_hw[0]), columns, place.scaled_hw[1])


def _along(axis: int, values: Values, pixels: Ints, scaled_length: int) -> Values:
    """The values at these pixels of one axis, once that axis has `scaled_length` pixels."""
    length = values.shape[axis]
    centres = ((pixels + 0.5) * (length / scaled_length) - 0.5).clip(0, length - 1)
    before = centres.astype(np.int64)
    weights = np.expand_dims(centres - before, 1 - axis).astype(values.dtype)
    first, mixed = values.take(before, axis), values.take(np.minimum(before + 1, length - 1), axis)
    # In this form, equal neighbours give exactly their value, which may be the threshold itself.
    mixed -= first
    mixed *= weights
    mixed += first
    result: Values = mixed
    return result
