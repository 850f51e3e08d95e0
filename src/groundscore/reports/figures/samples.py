"""One sample with its image, its truth and each model's prediction, as arrays. This needs no matplotlib."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

from groundscore.core.arrays import Bools, Floats
from groundscore.geometry import rle
from groundscore.geometry.masks import Mask
from groundscore.reports.figures.video_samples import Track, tracks_of

Pixels = npt.NDArray[np.uint8]


@dataclass(frozen=True, kw_only=True, eq=False)
class Shapes:
    """What a truth or a prediction holds, and None for the rest. Coordinates are pixels of the sample's image."""

    boxes: Floats | None = None  # (n, 4), as xyxy.
    points: Floats | None = None  # (n, 2), as xy.
    labels: list[str | None] | None = None  # Of each instance.
    tracks: list[Track] | None = None  # Of a video.
    count: float | None = None
    density: Floats | None = field(default=None, repr=False)
    fields: Mapping[str, Any] = field(default_factory=dict)  # Those that a plug-in's task adds.
    # Masks stay compressed until they are asked for, since a crowd's would take gigabytes.
    encoded: Sequence[Mask] | None = field(default=None, repr=False)
    encoded_union: Mask | None = field(default=None, repr=False)  # Where it is stored apart from the instances.
    size_hw: tuple[int, int] | None = field(default=None, repr=False)

    @cached_property
    def mask(self) -> Bools | None:
        """(height, width): the union of the instances."""
        if self.encoded_union is not None:
            return rle.to_dense(self.encoded_union)
        if self.encoded is None or self.size_hw is None:
            return None
        if not self.encoded:
            return np.zeros(self.size_hw, bool)
        return rle.to_dense(rle.unite(list(self.encoded), *self.size_hw))

    @cached_property
    def instances(self) -> Bools | None:
        """(n, height, width)."""
        if self.encoded is None or self.size_hw is None:
            return None
        return np.array([rle.to_dense(mask) for mask in self.encoded], bool).reshape(-1, *self.size_hw)


@dataclass(frozen=True, kw_only=True, eq=False)
class Truth(Shapes):
    answers: list[str] | None = None  # Any of them is right. For choices, they are letters.
    crowd: list[bool] | None = None  # Of each instance.
    has_target: bool | None = None
    target_polygon: Floats | None = None  # (n, 2): the target itself. `boxes` has the box around it.
    objects_of_others: tuple[int, ...] = ()  # How many each further annotator marks. These shapes are the first one's.
    ignore_frames: Track | None = field(default=None, repr=False)  # The pixels of each frame that are not scored.
    encoded_ignore: Mask | None = field(default=None, repr=False)

    @cached_property
    def ignore(self) -> Bools | None:
        """(height, width): the pixels that are not scored."""
        return None if self.encoded_ignore is None else rle.to_dense(self.encoded_ignore)


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction(Shapes):
    """As in scoring, one whose status is a miss has no shapes."""

    status: str
    measure: str | None = None  # What `score` is, such as "IoU". It depends on the task.
    score: float | None = None
    answer: str | None = None
    confidences: Floats | None = None  # Of each instance.
    reply: str | None = None
    detail: str | None = None  # Why it is not ok.
    is_imported: bool = False  # Only its overlap was given, and no mask.
    # (objects, frames), with NaN in a frame that does not count. Where tracks are scored as one, there is one object.
    frame_j: Floats | None = field(default=None, repr=False)
    frame_f: Floats | None = field(default=None, repr=False)
    answering: list[Track | None] | None = field(default=None, repr=False)  # For each true object, its track.


@dataclass(frozen=True, kw_only=True, eq=False)
class Exemplar:
    image: Pixels | None = field(repr=False)
    encoded: Mask = field(repr=False)

    @cached_property
    def mask(self) -> Bools:
        return rle.to_dense(self.encoded)


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    id: str
    task: str
    prompt: str | None
    label: str | None
    choices: list[str] | None
    tags: Mapping[str, Any]
    width: int | None
    height: int | None
    # (height, width, 3), RGB, in the truth's frame. None if there is none, or it cannot be read.
    image: Pixels | None = field(repr=False)
    images: list[Pixels | None] = field(repr=False)  # The further ones.
    frames: Sequence[Pixels | None] = field(default=(), repr=False)  # A video's. Each is read when it is asked for.
    exemplars: list[Exemplar] = field(repr=False)
    input_boxes: Floats | None = field(repr=False)
    input_points: Floats | None = field(repr=False)
    truth: Truth
    predictions: Mapping[str, Prediction]  # By model.


def coordinates(shapes: list[list[float]] | None, each: int) -> Floats | None:
    return None if shapes is None else np.array(shapes, float).reshape(-1, each)


def shape_fields(row: Mapping[str, Any], masks: list[bytes] | None, size_hw: tuple[int, int] | None) -> dict[str, Any]:
    """The fields of `Shapes` from a stored row, but for the count and the density."""
    return {
        "boxes": coordinates(row["boxes"], 4),
        "points": coordinates(row["points"], 2),
        "labels": row["labels"],
        "tracks": tracks_of(row, size_hw),
        "fields": json.loads(row["own_fields"] or "{}"),
        "encoded": None if masks is None or size_hw is None else [Mask(*size_hw, counts) for counts in masks],
        "size_hw": size_hw,
    }
