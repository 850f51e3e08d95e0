"""A model's answer for a video, taken apart into single masks, so that only one is held as pixels at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Callable

from groundscore.core.tensors import is_array, to_numpy

from .values import plain_key

_CHANNELS = (1, 3, 4)


def compacted(answer: Any, length: int, fields: Mapping[str, str], compact: Callable[[str, Any], Any]) -> Any:
    """The answer with its generators run to their end, and `compact(field, array)` in place of each mask.

    `length` is the number of frames, which is 0 for an image. `fields` says which keys hold "tracks" and which
    "label_maps". A model that is itself a generator yields for the first of these keys.
    """
    if length and isinstance(answer, Iterator):
        answer = {next(iter(fields)): answer}
    if not length or not isinstance(answer, Mapping):
        return answer
    found = dict(answer)
    for key, value in answer.items():
        field = fields.get(str(key).strip().lower())
        if field:
            found[key] = _each_mask(value, partial(compact, field))
        if field == "tracks" and isinstance(value, Iterator):
            found[key] = _by_track(found[key], length)
    return found


def _each_mask(value: Any, compact: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        if "counts" in value:
            return value
        return {plain_key(key): _each_mask(item, compact) for key, item in value.items()}
    if isinstance(value, (list, tuple, Iterator)):
        return [_each_mask(item, compact) for item in value]
    if not is_array(value):
        return value
    if len(getattr(value, "shape", ())) < 3:  # A larger tensor leaves its device a frame at a time.
        value = to_numpy(value)
    shape = tuple(value.shape)
    if len(shape) < 2 or getattr(value.dtype, "kind", "") == "O":
        return _each_mask(value.tolist(), compact)
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in _CHANNELS and shape[0] > max(_CHANNELS)):
        return compact(to_numpy(value))
    return [_each_mask(item, compact) for item in value]


def _by_track(frames: list[Any], length: int) -> list[Any]:
    """From what was yielded for each frame, a list of tracks. The video has `length` frames."""
    objects = list(map(_objects_in, frames))
    if not any(objects):
        return [[None] * len(frames)] if len(frames) != length else []  # The reader refuses the first.
    if all(_is_by_label(frame) for frame, masks in zip(frames, objects) if masks):
        labels = dict.fromkeys(label for masks in objects for label in masks)
        return [{"label": label, "masks": [masks.get(label) for masks in objects]} for label in labels]
    counts = {len(masks) for masks in objects if masks}
    if len(counts) > 1 or any(_is_by_label(frame) and frame for frame in frames):
        raise ValueError(
            "the frames that it yielded hold different objects, so it is unclear which mask belongs to which. "
            "Yield a dict by label for every frame"
        )
    return [[masks.get(place) for masks in objects] for place in range(counts.pop())]


def _is_by_label(frame: Any) -> bool:
    return isinstance(frame, Mapping) and "counts" not in frame


def _objects_in(frame: Any) -> dict[Any, Any]:
    """One frame's masks by their labels, or else by their places."""
    if frame is None:
        return {}
    if _is_by_label(frame):
        return {str(label): _alone(mask) for label, mask in frame.items()}
    if isinstance(frame, list) and all(_is_encoded(_alone(item)) for item in frame):
        return dict(enumerate(map(_alone, frame)))
    return {0: frame}


def _alone(mask: Any) -> Any:
    """An array (1, height, width) has become a list of one."""
    return mask[0] if isinstance(mask, list) and len(mask) == 1 and _is_encoded(mask[0]) else mask


def _is_encoded(mask: Any) -> bool:
    return mask is None or isinstance(mask, (Mapping, str))
