"""Objects through a video, each with a mask for every frame. The masks stay RLE, so no frame is ever held as pixels."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Floats, Ints
from groundscore.geometry import boxes, rle
from groundscore.geometry.masks import Masks


@dataclass(frozen=True, kw_only=True, eq=False)
class Tracks:
    """The tracks of one video. Where an object is absent, its mask is empty."""

    masks: Masks  # (tracks x frames): all of the first track's frames, then the second's.
    labels: list[str | None]
    frames: int
    size_hw: tuple[int, int]

    @classmethod
    def from_arrow(cls, cell: pa.LargeListScalar, frames: int, size_hw: tuple[int, int]) -> "Tracks":
        """One cell of a column `tracks`. A null holds no track."""
        if not cell.is_valid:
            return cls(masks=Masks.of([]), labels=[], frames=frames, size_hw=size_hw)
        labels, lists = cell.values.flatten()
        if (arrays.lengths(lists) != frames).any():
            raise RuntimeError("a track that passed validation has not one mask for each frame")
        return cls(
            masks=frame_masks(lists.flatten(), size_hw), labels=labels.to_pylist(), frames=frames, size_hw=size_hw
        )

    def __len__(self) -> int:
        return len(self.labels)

    def track(self, number: int) -> Masks:
        """Its mask in each frame."""
        return self.masks[number * self.frames : (number + 1) * self.frames]

    def empty_track(self) -> Masks:
        return frame_masks(pa.nulls(self.frames), self.size_hw)

    def united(self) -> Masks:
        """The union of all tracks in each frame."""
        if len(self) < 2:
            return self.masks if len(self) else self.empty_track()
        by_frame = np.arange(len(self.masks)).reshape(len(self), self.frames).T.ravel()
        heights, widths = (np.full(self.frames, side) for side in self.size_hw)
        return self.masks[by_frame].unite(np.full(self.frames, len(self)), heights, widths)

    def areas(self) -> Ints:
        """(tracks, frames)."""
        return self.masks.measure()[0].reshape(len(self), self.frames)


def frame_masks(column: pa.Array, size_hw: tuple[int, int]) -> Masks:
    """A column of RLE of one size, in which a null is an empty mask."""
    height, width = size_hw
    masks = Masks.from_arrow(column, np.full(len(column), height), np.full(len(column), width))
    absent = np.flatnonzero(masks.text_lengths == 0)
    if not len(absent):
        return masks
    return masks.replace(absent, Masks.empty(np.array([height]), np.array([width]))[np.zeros_like(absent)])


def without(masks: Masks, cleared: Masks) -> Masks:
    """Each mask without the pixels of its counterpart in `cleared`."""
    touched = np.flatnonzero(masks.intersection(cleared) > 0)
    remainders = []
    for united, part in zip(masks[touched].union(cleared[touched]).to_list(), cleared[touched].to_list(), strict=True):
        # The part lies within the union, so the edges of both together bound the rest.
        edges = np.sort(np.concatenate([rle.to_edges(united), rle.to_edges(part)]))
        remainders.append(rle.from_edges(edges, part.height, part.width))
    return masks.replace(touched, Masks.of(remainders))


def track_ious(predicted: Tracks, true: Tracks) -> Floats:
    """(predicted, true): the sum of two tracks' intersections over the sum of their unions, or 1 if that is 0."""
    shared = np.zeros((len(predicted), len(true)), np.int64)
    if not shared.size:
        return shared.astype(np.float64)
    predicted_px, true_px = predicted.areas(), true.areas()
    for number in range(len(predicted)):
        # Most objects are in view for only part of a video.
        others, frames = np.nonzero((true_px > 0) & (predicted_px[number] > 0))
        pixels = predicted.track(number)[frames].intersection(true.masks[others * true.frames + frames])
        np.add.at(shared[number], others, pixels)
    return boxes.share(shared, predicted_px.sum(axis=1)[:, None] + true_px.sum(axis=1)[None] - shared, empty=1.0)
