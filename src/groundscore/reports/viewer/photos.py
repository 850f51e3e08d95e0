"""A sample's photos, and their bytes for a browser."""

import base64
import io
from typing import TYPE_CHECKING

from groundscore.files.media import Media
from groundscore.models.requests import Photo
from groundscore.store.sample_rows import Row

if TYPE_CHECKING:
    from PIL.Image import Image

_LARGEST_THUMBNAIL = 480


def photos_of(truth: Row, media: Media, frame: int | None = None) -> dict[str, Photo]:
    """By their places in the sample: "image", then "exemplar 1" and so on, then "image 2" and so on.

    A video's "image" is its `frame`.
    """
    photos = {}
    if frame is not None:
        if frame < len(truth["frames"] or []) and truth["frames"][frame]:
            photos["image"] = Photo(truth["frames"][frame], media, size_of(truth))
    elif truth["image_ref"]:
        photos["image"] = Photo(truth["image_ref"], media, size_of(truth), bool(truth["stored_frame"]))
    for number, exemplar in enumerate(truth["exemplars"] or [], 1):
        photos[f"exemplar {number}"] = Photo(exemplar["image"], media, size_of(exemplar))
    for number, ref in enumerate(truth["images"] or [], 2):
        photos[f"image {number}"] = Photo(ref, media)
    return photos


def size_of(row: Row) -> tuple[int, int] | None:
    """Width and height, if the row states them."""
    return (row["width"], row["height"]) if row["width"] and row["height"] else None


def as_jpeg(image: "Image", side: int, *, is_kept: bool = False) -> bytes:
    """The image is shrunk in place, to at most `side` pixels. Fewer bytes are worth more time only if it `is_kept`."""
    image.thumbnail((side, side))
    buffer = io.BytesIO()
    if side <= _LARGEST_THUMBNAIL:
        image.save(buffer, "JPEG", quality=72, optimize=is_kept)
    else:  # It will be looked at pixel by pixel.
        image.save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()


def data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode('ascii')}"
