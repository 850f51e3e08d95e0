"""Image files: their size, the frame that they are shown in, and masks saved as pictures."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps, UnidentifiedImageError

from groundscore.geometry import rle
from groundscore.geometry.masks import Mask
from groundscore.schemas import limits
from groundscore.schemas.errors import BadValue

# Our own pixel limit, checked before any decoding, takes the place of Pillow's warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000")
_ORIENTATION = 0x0112
_GREY_LEVELS_OF_A_PROBABILITY_MAP = 16


class MaskImage(NamedTuple):
    mask: Mask
    looks_soft: bool
    has_void_index: bool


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


def _is_turned(image: Image.Image) -> bool:
    # A PNG's getexif() would decode every pixel just to look for a trailing chunk.
    return Image.Image.getexif(image).get(_ORIENTATION) in (5, 6, 7, 8)


def sizes_wh(source: bytes | IO[bytes]) -> tuple[tuple[int, int], tuple[int, int]]:
    """The displayed size and the stored size, from the header alone."""
    with _opened(source) as image:
        width, height = image.size
        return (height, width) if _is_turned(image) else (width, height), (width, height)


def _in_frame(image: Image.Image, size_wh: tuple[int, int] | None) -> Image.Image:
    if _is_turned(image) and image.size == size_wh != image.size[::-1]:
        return image
    return ImageOps.exif_transpose(image)


def load(data: bytes, size_wh: tuple[int, int] | None = None, *, stored_frame: bool = False) -> Image.Image:
    """The RGB image as displayed, unless only its stored frame fits `size_wh`."""
    with _opened(data) as image:
        rle.check_decodable(image.height, image.width)
        framed = (image if stored_frame else _in_frame(image, size_wh)).convert("RGB")
    framed.info.clear()  # Otherwise a model's own loader would rotate it again.
    return framed


def read_mask(data: bytes, *, threshold: float | None = None, size_wh: tuple[int, int] | None = None) -> MaskImage:
    """Foreground is any value above `threshold`: by default 0, or 127 in a JPEG. A palette is read by index."""
    with _opened(data) as opened:
        rle.check_decodable(opened.height, opened.width)
        cut = threshold if threshold is not None else 127 if opened.format in ("JPEG", "MPO") else 0
        image = _in_frame(opened, size_wh)
        values, opaque = _values(image)
        levels = [level for level, pixels in enumerate(image.histogram()) if pixels] if image.mode == "P" else []
        soft = threshold is None and cut == 0 and image.mode != "P" and _looks_soft(values)
    foreground = values > cut
    if opaque is not None:
        foreground &= opaque
    return MaskImage(rle.from_dense(foreground), soft, 255 in levels and len(set(levels) - {0}) > 1)


def _values(image: Image.Image) -> tuple[npt.NDArray[Any], npt.NDArray[np.bool_] | None]:
    if image.mode in ("CMYK", "YCbCr", "LAB", "HSV"):
        image = image.convert("RGB")
    opaque = np.asarray(image.convert("RGBA").getchannel("A")) > 0 if image.has_transparency_data else None
    values = np.asarray(image.convert("L") if image.mode == "1" else image)
    if values.ndim == 3:
        values = values[..., : 3 if values.shape[2] >= 3 else 1].max(axis=2)
    return values, opaque


def _looks_soft(values: npt.NDArray[Any]) -> bool:
    """Instance numbers count up from 1; a probability map spreads over the range."""
    step = max(1, max(values.shape) // 512)
    sample = values[::step, ::step]
    levels = np.unique(sample[(sample > 0) & (sample < sample.max())])
    if values.dtype.kind == "f":
        return len(levels) > 0
    spread = len(levels) > 1 and sample.max() > 127 and len(levels) + 1 < sample.max()
    return bool(spread or (len(levels) >= _GREY_LEVELS_OF_A_PROBABILITY_MAP and sample.max() == 255))
