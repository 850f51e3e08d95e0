"""One frame of a video sample, as the viewer's scripts take it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from groundscore.core.errors import InputError, plural
from groundscore.files import paths
from groundscore.files.media import STORED
from groundscore.geometry.masks import Mask
from groundscore.reports.viewer.photos import size_of
from groundscore.reports.viewer.scores import percent
from groundscore.reports.viewer.shapes import Shapes
from groundscore.reports.viewer.sizes import Sizes, clip
from groundscore.schemas.names import OK
from groundscore.scoring.protocols import Protocol, counted_frames
from groundscore.store.sample_rows import Row

_LONGEST_LABEL = 40
_NO_OBJECT = -1  # The colour of a track that answers no object.
_MOST_CHARTED_OBJECTS = 8


def telling_frame(truth: Row, protocol: Protocol, scores: Sequence[Mapping[str, Any]]) -> int:
    """Of the frames that count and show the target, the one with these models' lowest J.

    Without a target in any, all are candidates. Among equals it is the middle one.
    """
    counted = counted_frames(protocol, len(truth["frames"]))
    frames = [frame for frame in counted if any(track["masks"][frame] for track in truth["tracks"] or [])]
    frames = frames or list(counted)
    if of_objects := [values for row in scores if row["status"] == OK for values in row.get("frame_j") or []]:
        means = np.array(of_objects, float)[:, frames].mean(axis=0)
        frames = [frames[place] for place in np.flatnonzero(means == means.min())]
    return frames[len(frames) // 2]


class FrameView:
    """`truth` is a row of the store's samples, and `frame` counts from 0."""

    def __init__(self, truth: Row, protocol: Protocol, sizes: Sizes, frame: int) -> None:
        self._truth, self._sizes, self._frame = truth, sizes, frame
        self._tracks = truth["tracks"] or []
        self._counted = counted_frames(protocol, len(truth["frames"]))
        self._is_matched = protocol.track_matching != "united"
        if not 0 <= frame < len(truth["frames"]):
            raise InputError(f"this video has the frames 0 to {len(truth['frames']) - 1:,}, and no frame {frame:,}.")

    def video(self) -> dict[str, Any]:
        ref = self._truth["frames"][self._frame]
        return {
            "length": len(self._truth["frames"]),
            "counted": [self._counted[0], self._counted[-1]],
            "hasObjectColours": self._is_matched and len(self._tracks) > 1,
            "hasIgnored": bool(self._truth["ignore_frames"]),
            "frame": self._frame,
            "file": clip(paths.name(ref)) if ref and not ref.startswith(STORED) else None,
        }

    def true_shapes(self) -> dict[str, Any]:
        labels = [track["label"] for track in self._tracks]
        shapes = self._shapes(self._truth, list(range(len(labels))), labels)
        if ignored := (self._truth["ignore_frames"] or [None] * (self._frame + 1))[self._frame]:
            shapes.add_masks("ignored", [Mask(self._truth["height"], self._truth["width"], ignored)])
        if not self._truth["has_target"]:
            shapes.captions.append("no target in any frame")
        else:
            in_view = sum(1 for track in self._tracks if track["masks"][self._frame])
            whole = plural(len(labels), "object")
            shapes.captions.append(whole if in_view == len(labels) else f"{in_view or 'none'} of {whole} in view")
        return shapes.to_json()

    def predicted_shapes(self, prediction: Row, scores: Mapping[str, Any]) -> dict[str, Any]:
        """`scores` is the model's row of the table `scores`."""
        tracks = prediction["tracks"] or []
        colours, labels = list(range(len(tracks))), [track["label"] or "" for track in tracks]
        if (answering := scores.get("answering_tracks")) is not None:
            objects = {number - 1: place for place, number in enumerate(answering) if number}
            colours = [objects.get(number, _NO_OBJECT) for number in range(len(tracks))]
            labels = ["no object" if place == _NO_OBJECT else self._tracks[place]["label"] for place in colours]
        for number, confidence in enumerate((prediction["scores"] or [])[: len(labels)]):
            labels[number] = f"{labels[number]} {confidence:.2f}".strip()
        shapes = self._shapes(prediction, colours, labels)
        shapes.captions.insert(0, self._scores_in_words(scores))
        # The file of a frame that does not count may not have been read.
        if not shapes.drawn["masks"] and self._frame in self._counted:
            shapes.captions.append("nothing found")
        return shapes.to_json()

    def _shapes(self, row: Row, colours: list[int], labels: list[str]) -> Shapes:
        """Only the tracks that are in view. Each keeps its colour from frame to frame."""
        shapes, masks = Shapes(self._sizes), [track["masks"][self._frame] for track in row["tracks"] or []]
        width, height = size_of(row) or (1, 1)
        in_view = [number for number, counts in enumerate(masks) if counts]
        shapes.drawn["masks"] = []
        shapes.add_masks("masks", [Mask(height, width, masks[number]) for number in in_view])
        if len(shapes.drawn["masks"]) == len(in_view):
            shapes.drawn["colours"] = [colours[number] for number in in_view]
            if len(masks) > 1 or len(self._tracks) > 1 or row.get("scores"):
                shapes.drawn["labels"] = [clip(labels[number], _LONGEST_LABEL) for number in in_view]
        return shapes

    def _scores_in_words(self, scores: Mapping[str, Any]) -> str:
        place = f"frame {self._frame}"
        if self._frame not in self._counted:
            return f"{place} does not count"
        if not scores.get("frame_j"):
            return place
        j, f = (np.mean([values[self._frame] for values in scores[name]]) for name in ("frame_j", "frame_f"))
        return f"{place}: J\u00a0{percent(j)}, F\u00a0{percent(f)}"


def frame_chart(scores: Mapping[str, Any]) -> dict[str, Any] | None:
    """The J of each frame: its mean over the objects, and each object's own where they are few."""
    if not scores.get("frame_j"):
        return None
    values = np.array(scores["frame_j"], float)

    def rounded(row: Any) -> list[float | None]:
        return [None if np.isnan(value) else round(value, 3) for value in row.tolist()]

    is_legible = 1 < len(values) <= _MOST_CHARTED_OBJECTS
    return {"mean": rounded(values.mean(axis=0)), "objects": list(map(rounded, values)) if is_legible else []}
