"""Image files: their size, the frame that they are shown in, and masks saved as pictures."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import IO, Any, NamedTuple

import numpy as np
import numpy.typing as npt
from PIL import Image, UnidentifiedImageError

from groundscore.geometry import rle
from groundscore.geometry.masks import Mask
from groundscore.schemas import limits
from groundscore.schemas.errors import BadValue

# Our own pixel limit, checked before any decoding, takes the place of Pillow's warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000")
_ORIENTATION = 0x0112
_GREY_LEVELS_OF_A_PROBABILITY_MAP = 16
_TIFF_WIDTH, _TIFF_HEIGHT = 256, 257
_TO_DISPLAY = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class MaskImage(NamedTuple):
    mask: Mask
    looks_soft: bool
    has_void_index: bool
    in_stored_frame: bool = False
    only_in_alpha: bool = False


@contextmanager
def _opened(source: bytes | IO[bytes]) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS) as image:
            yield image
    except BadValue:
        raise
    except Image.DecompressionBombError as error:
        raise BadValue(f"the image is past the limit of {limits.DECODED_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise BadValue("it is not an image file") from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise BadValue(f"the image is damaged ({error})") from error


def _orientation(image: Image.Image) -> int:
    # A PNG's getexif() would decode every pixel just to look for a trailing chunk.
    orientation = Image.Image.getexif(image).get(_ORIENTATION)
    return int(orientation) if orientation in _TO_DISPLAY else 1


def _sizes_wh(image: Image.Image) -> tuple[tuple[int, int], tuple[int, int]]:
    # Pillow turns a TIFF by itself, and gives the size that results.
    tags = getattr(image, "tag_v2", None)
    width, height = (tags[_TIFF_WIDTH], tags[_TIFF_HEIGHT]) if tags else image.size
    return (height, width) if _orientation(image) > 4 else (width, height), (width, height)


def sizes_wh(source: bytes | IO[bytes]) -> tuple[tuple[int, int], tuple[int, int]]:
    """The displayed size and the stored size, from the header alone."""
    with _opened(source) as image:
        return _sizes_wh(image)


def _fits_only_as_stored(image: Image.Image, size_wh: tuple[int, int] | None) -> bool:
    displayed, stored = _sizes_wh(image)
    return displayed != stored == size_wh


def _in_frame(image: Image.Image, *, stored: bool) -> Image.Image:
    orientation, turns_itself = _orientation(image), image.format == "TIFF"
    image.load()
    if orientation == 1 or stored != turns_itself:
        return image
    return image.transpose(_TO_DISPLAY[{6: 8, 8: 6}.get(orientation, orientation) if stored else orientation])


def load(data: bytes, size_wh: tuple[int, int] | None = None, *, stored_frame: bool = False) -> Image.Image:
    """The RGB image as displayed, unless only its stored frame fits `size_wh`."""
    with _opened(data) as image:
        rle.check_decodable(image.height, image.width)
        framed = _in_frame(image, stored=stored_frame or _fits_only_as_stored(image, size_wh)).convert("RGB")
    framed.info.clear()  # Otherwise a model's own loader would rotate it again.
    return framed


def read_mask(data: bytes, *, threshold: float | None = None, size_wh: tuple[int, int] | None = None) -> MaskImage:
    """Foreground is any value above `threshold`: by default 0, or 127 in a JPEG. A palette is read by index."""
    with _opened(data) as opened:
        rle.check_decodable(opened.height, opened.width)
        cut = threshold if threshold is not None else 127 if opened.format in ("JPEG", "MPO") else 0
        if opened.format != "MPO" and getattr(opened, "is_animated", False):
            raise BadValue("it holds several frames. Save each mask as a file of its own")
        stored = _fits_only_as_stored(opened, size_wh)
        image = _in_frame(opened, stored=stored)
        values, opaque = _values(image)
        levels = [level for level, pixels in enumerate(image.histogram()) if pixels] if image.mode == "P" else []
        soft = threshold is None and cut == 0 and image.mode != "P" and _looks_soft(values)
    foreground = values > cut
    only_in_alpha = False
    if opaque is not None:
        foreground &= opaque
        only_in_alpha = bool(opaque.any() and not opaque.all() and not foreground.any())
    # A checkerboard is tiny as a PNG and takes gigabytes as runs.
    if foreground.size > limits.IMAGE_MASK_RUNS < _changes(foreground):
        raise BadValue(f"the mask is past the limit of {limits.IMAGE_MASK_RUNS:,} runs")
    has_void = 255 in levels and len(set(levels) - {0}) > 1
    return MaskImage(rle.from_dense(foreground), soft, has_void, stored, only_in_alpha)


def _changes(foreground: npt.NDArray[np.bool_]) -> int:
    return int(np.count_nonzero(foreground[1:] != foreground[:-1]))


def _values(image: Image.Image) -> tuple[npt.NDArray[Any], npt.NDArray[np.bool_] | None]:
    """The brightest channel, and where the image is not fully transparent. Channels are read one by one for memory."""
    if image.mode in ("CMYK", "YCbCr", "LAB", "HSV"):
        image = image.convert("RGB")
    bands, opaque = image.getbands(), None
    if image.has_transparency_data:
        opaque = np.asarray((image if "A" in bands else image.convert("RGBA")).getchannel("A")) > 0
    if len(bands) == 1:
        return np.asarray(image.convert("L") if image.mode == "1" else image), opaque
    return reduce(np.maximum, (np.asarray(image.getchannel(at)) for at in range(3 if len(bands) > 2 else 1))), opaque


def _looks_soft(values: npt.NDArray[Any]) -> bool:
    """Instance numbers count up from 1; a probability map spreads over the range."""
    step = max(1, max(values.shape) // 512)
    sample = values[::step, ::step]
    levels = np.unique(sample[(sample > 0) & (sample < sample.max())])
    if values.dtype.kind == "f":
        return len(levels) > 0
    spread = len(levels) > 1 and sample.max() > 127 and len(levels) + 1 < sample.max()
    return bool(spread or (len(levels) >= _GREY_LEVELS_OF_A_PROBABILITY_MAP and sample.max() == 255))
