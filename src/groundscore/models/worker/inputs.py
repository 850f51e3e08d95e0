"""A request as built-in types, and the pixels that a worker asks for. `inside/requests.py` is the other side."""

from collections.abc import Mapping
from dataclasses import fields
from multiprocessing.connection import Connection
from typing import Any

from groundscore.core.errors import InputUnavailable
from groundscore.files.media import Media
from groundscore.files.user_code import describe_exception
from groundscore.geometry import rle
from groundscore.geometry.masks import Mask
from groundscore.models.requests import Photo, Request

_PLAIN = [field.name for field in fields(Request) if field.name != "exemplars" and not field.name.startswith("_")]


def packed(request: Request, track_fields: Mapping[str, str]) -> dict[str, Any]:
    """Images and masks go by reference, so nothing is decoded here. `track_fields` is for `inside/tracks.py`."""
    return {
        "plain": {name: getattr(request, name) for name in _PLAIN},
        "image": _reference(request._photo) if request._photo else None,
        "images": [_reference(photo) for photo in request._further],
        "exemplars": [(_reference(one._photo), ("mask", *one._mask), one.label) for one in request.exemplars],
        "frames": [(_reference(photo), photo.local_path) for photo in request._frames],
        "track_fields": dict(track_fields),
    }


def _reference(photo: Photo) -> tuple[Any, ...]:
    return "image", photo.ref, photo.size_wh, photo.stored_frame


def send_pixels(reference: tuple[Any, ...], media: Media, connection: Connection) -> None:
    kind, *parts = reference
    size: tuple[int, int] | None
    try:
        if kind == "image":
            image = Photo(parts[0], media, *parts[1:]).load()
            size, data = image.size, image.tobytes()
        elif kind == "file":
            size, data = None, Photo(parts[0], media).read()
        else:
            mask = Mask(*parts)
            size, data = (mask.height, mask.width), rle.to_dense(mask).tobytes()
    except InputUnavailable as error:
        connection.send(("unavailable", str(error)))
    except Exception as error:
        connection.send(("failed", describe_exception(error)))
    else:
        connection.send((kind, size))
        connection.send_bytes(data)
