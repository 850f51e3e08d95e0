"""Masks that were saved as pictures: which pixels are foreground, and what gives reason to doubt that."""

from enum import Enum, auto
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from PIL import Image

from groundscore.core.arrays import Bools
from groundscore.core.errors import BadValue
from groundscore.geometry import images, rle
from groundscore.geometry.mask_arrays import NeedsThreshold

_JPEG_CUT = 127
_GREY_LEVELS_OF_A_PROBABILITY_MAP = 16
_HIGHEST_CLASS = 100  # Class numbers start at 1 and stay far below the 255 that marks void.
_VISIBLY_BRIGHTER = 64


class Oddity(Enum):
    SOFT = auto()
    VOID = auto()
    BRIGHT_BACKGROUND = auto()
    ALL_ABOVE_THE_CUT = auto()
    STORED_FRAME = auto()
    ONLY_IN_ALPHA = auto()


class MaskImage(NamedTuple):
    foreground: Bools
    grey: npt.NDArray[Any] | None  # None for a palette, whose indices cannot be interpolated.
    cut: float
    highest: float
    oddities: set[Oddity]


def read_mask(data: bytes, *, threshold: float | None = None, size_wh: tuple[int, int] | None = None) -> MaskImage:
    """Foreground is any value above `threshold`: by default 0, or 127 in a JPEG. A palette is read by index.

    Raises `NeedsThreshold` where that default would plainly be wrong.
    """
    with images.opened(data) as opened:
        rle.check_decodable(opened.height, opened.width)
        is_jpeg = opened.format in ("JPEG", "MPO")
        if not is_jpeg and getattr(opened, "is_animated", False):
            raise BadValue("it holds several frames. Save each mask as a file of its own")
        stored = images.fits_only_as_stored(opened, size_wh)
        image = images.in_frame(opened, stored=stored)
        values, opaque = _values(image)
        default_cut = _JPEG_CUT if is_jpeg else 0
        cut = default_cut if threshold is None else threshold
        oddities = level_oddities(values, cut, is_palette=image.mode == "P", is_jpeg=is_jpeg)
        if threshold is None and image.mode == "P":
            oddities |= _palette_oddities(image, values)
        elif threshold is None and (opaque is None or opaque.all()):
            _check_background(image, values, is_jpeg=is_jpeg)
    if threshold == 0:
        oddities.discard(Oddity.SOFT)
    if threshold is not None and image.mode == "RGB" and values.min() > cut and image.getcolors(1) is None:
        oddities.add(Oddity.ALL_ABOVE_THE_CUT)
    if stored:
        oddities.add(Oddity.STORED_FRAME)
    foreground = values > cut
    if opaque is not None:
        foreground &= opaque
        if opaque.any() and not opaque.all() and not foreground.any():
            oddities.add(Oddity.ONLY_IN_ALPHA)
    grey = values if opaque is None else values * opaque
    return MaskImage(foreground, None if image.mode == "P" else grey, cut, float(values.max()), oddities)


def _values(image: Image.Image) -> tuple[npt.NDArray[Any], Bools | None]:
    """The brightest channel, and where the image is not fully transparent. Channels are read one by one for memory."""
    if image.mode in ("CMYK", "YCbCr", "LAB", "HSV"):
        image = image.convert("RGB")
    bands, opaque = image.getbands(), None
    if image.has_transparency_data:
        opaque = np.asarray((image if "A" in bands else image.convert("RGBA")).getchannel("A")) > 0
    if len(bands) == 1:
        return np.asarray(image.convert("L") if image.mode == "1" else image), opaque
    return reduce(np.maximum, (np.asarray(image.getchannel(at)) for at in range(3 if len(bands) > 2 else 1))), opaque


def level_oddities(values: npt.NDArray[Any], cut: float, *, is_palette: bool, is_jpeg: bool) -> set[Oddity]:
    """Whether the grey levels look like classes with a void label, or like a probability map.

    Instance numbers count up from 1, void stands far above them, and a probability map spreads over the range.
    """
    highest = values.max()
    step = max(1, max(values.shape) // 512)
    sample = values[::step, ::step]
    between = np.unique(sample[(sample > 0) & (sample < highest)])
    if not len(between):
        return set()
    are_classes = between[-1] <= _HIGHEST_CLASS and len(between) < _GREY_LEVELS_OF_A_PROBABILITY_MAP
    if highest in (255, 65535) and not is_jpeg and (is_palette or are_classes):
        return {Oddity.VOID}
    if values.dtype.kind == "f":
        is_soft = cut == 0
    else:
        is_spread = highest > 127 and len(between) + 1 < highest
        is_soft = 0 <= cut < 1 and (is_spread or (highest == 255 and len(between) >= _GREY_LEVELS_OF_A_PROBABILITY_MAP))
    return {Oddity.SOFT} if is_soft and not is_palette else set()


def _palette_oddities(image: Image.Image, indices: npt.NDArray[Any]) -> set[Oddity]:
    """Checks that index 0 is the background, by its brightness and the image's border.

    Some programs sort a palette so that the white of the object is index 0.
    """
    used = [index for index, pixels in enumerate(image.histogram()) if pixels]
    swatches = image.crop((0, 0, len(used) + 1, 1))
    swatches.putdata([0, *used])
    colours = np.asarray(swatches.convert("RGBA"), np.int64)[0]
    brightness = colours[:, :3].max(axis=1) * (colours[:, 3] > 0)
    if brightness[0] <= brightness[1:].min() + _VISIBLY_BRIGHTER:
        return {Oddity.BRIGHT_BACKGROUND} if used == [0] and colours[0].min() == 255 else set()
    border = np.concatenate([indices[0], indices[-1], indices[:, 0], indices[:, -1]])
    if (border == 0).mean() < 0.5:
        raise NeedsThreshold(
            "its palette's index 0 is brighter than another, and does not fill its border. So its indices and its "
            "colours give opposite masks. Save it in grey. If index 0 is the background, give a cut of 0"
        )
    return {Oddity.BRIGHT_BACKGROUND}


def _check_background(image: Image.Image, values: npt.NDArray[Any], *, is_jpeg: bool) -> None:
    """Refuses a picture without black, where every pixel would be foreground, unless it is of one plain colour."""
    if is_jpeg and np.count_nonzero((values > 112) & (values < 144)) > 0.5 * np.count_nonzero(values > 64):
        raise NeedsThreshold("its colours lie at a JPEG's usual cut of 127. Save it as a PNG, or give another cut")
    # In a JPEG the cut is 127, but noise carries a dark blue background across it.
    if values.min() <= (100 if is_jpeg else 0):
        is_mostly_bright = not is_jpeg and np.count_nonzero(values) > 0.9 * values.size
        if not (is_mostly_bright and len(image.getbands()) > 2 and image.getcolors(256) is None):
            return
    colours = [colour for _, colour in image.convert("RGB").getcolors(1) or []]
    if values.min() == values.max() and (len(image.getbands()) < 3 or _is_plain(colours)):
        return
    raise NeedsThreshold(
        "it has no black background, like a plot in a colour map or a mask drawn over its photo. "
        "Save the mask itself in grey. If the object is the brighter part, give a cut for its brightest channel"
    )


def _is_plain(colours: list[Any]) -> bool:
    """One grey, or one pure colour such as red."""
    return len(colours) == 1 and (len(set(colours[0])) == 1 or set(colours[0]) <= {0, 255})
