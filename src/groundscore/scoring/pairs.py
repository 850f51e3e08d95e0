"""A batch of predictions beside their samples, with the geometry that several statistics share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.files.media import Media
from groundscore.geometry import boxes
from groundscore.geometry.masks import Masks
from groundscore.geometry.tracks import Tracks
from groundscore.schemas.names import OK, UNSCORED
from groundscore.scoring.benchmark import Benchmark


class Computed(NamedTuple):
    """One statistic of a batch. A column is null where the truth cannot support it."""

    able: Bools  # The rows whose prediction can answer this statistic. The others get the value of a miss.
    columns: dict[str, pa.Array]


@dataclass(frozen=True, eq=False)
class Pairs:
    """A prediction that is not `ok` holds no geometry, so it reads as nothing here and scores as a miss."""

    benchmark: Benchmark
    rows: Ints
    predictions: pa.RecordBatch
    media: Media
    extents: Ints | None = None  # (masks, 5): the area and box of each predicted mask, if they are known.
    _truths: dict[str, pa.Array] = field(default_factory=dict)
    _gives: dict[str, Bools] = field(default_factory=dict)
    _shared: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def truth(self, name: str) -> pa.Array:
        if name not in self._truths:
            self._truths[name] = self.benchmark.take(name, self.rows)
        return self._truths[name]

    def shared(self, name: str, compute: Callable[[], Any]) -> Any:
        """Something that several statistics need, computed for the first of them."""
        if name not in self._shared:
            self._shared[name] = compute()
        return self._shared[name]

    def has_truth(self, name: str) -> bool:
        """Whether any sample of the whole benchmark has this."""
        return bool(self.benchmark.samples[name].null_count < len(self.benchmark))

    def gives(self, name: str) -> Bools:
        """Rows whose prediction has at least one of these."""
        if name not in self._gives:
            self._gives[name] = arrays.lengths(self.predictions[name]) > 0
        return self._gives[name].copy()

    @cached_property
    def ok(self) -> Bools:
        status = self.predictions["status"]
        if status.equals(arrays.repeated(OK, len(self))):
            return np.ones(len(self), bool)
        return arrays.among(status, [OK])

    @cached_property
    def scored(self) -> Bools:
        return self.ok if arrays.is_all(self.ok) else ~arrays.among(self.predictions["status"], UNSCORED)

    @cached_property
    def says_nothing_there(self) -> Bools:
        if arrays.is_all(self.has_region):
            return ~self.has_region
        masks, boxes, points = (arrays.present(self.predictions[name]) for name in ("masks", "boxes", "points"))
        some = self.gives("masks") | self.gives("boxes") | self.gives("points")
        return self.ok & (masks | boxes | points) & ~some

    @cached_property
    def has_region(self) -> Bools:
        return self.gives("masks") | self.gives("boxes")

    @cached_property
    def answers_region(self) -> Bools:
        return self.has_region | self.says_nothing_there

    @cached_property
    def size_hw(self) -> tuple[Ints, Ints]:
        """The truth's size, else the predicted masks' own, else one pixel."""
        true_height, true_width = self.benchmark.heights[self.rows], self.benchmark.widths[self.rows]
        if arrays.is_all(true_height) and arrays.is_all(true_width):
            return true_height, true_width
        height, width = arrays.ints(self.predictions["height"], 1), arrays.ints(self.predictions["width"], 1)
        return np.where(true_height > 0, true_height, height), np.where(true_width > 0, true_width, width)

    def masks_in(self, lists: pa.Array) -> Masks:
        owner = arrays.owners(arrays.lengths(lists))
        return Masks.from_arrow(lists.flatten(), self.size_hw[0][owner], self.size_hw[1][owner])

    def true_tracks(self, row: int) -> Tracks:
        return self._tracks(self.truth("tracks"), row)

    def predicted_tracks(self, row: int) -> Tracks:
        return self._tracks(self.predictions["tracks"], row)

    def _tracks(self, column: pa.Array, row: int) -> Tracks:
        size_hw = int(self.size_hw[0][row]), int(self.size_hw[1][row])
        return Tracks.from_arrow(column[row], len(self.truth("frames")[row]), size_hw)

    @cached_property
    def predicted_instances(self) -> Masks:
        """All rows' masks, measured."""
        return replace(self.masks_in(self.predictions["masks"]), extents=self.extents).measured()

    @cached_property
    def predicted_mask_box(self) -> Floats:
        """The box around each row's masks, without uniting them; zeros where they are empty or it has none."""
        counts = arrays.lengths(self.predictions["masks"])
        if counts.max(initial=0) <= 1:
            return self.predicted_extent[1].astype(np.float64)
        area, box = self.predicted_instances.measure()
        not_empty = np.bincount(arrays.owners(counts)[area > 0], minlength=len(self))
        return boxes.enclosing(box[area > 0].astype(np.float64), not_empty)

    @cached_property
    def has_pixels(self) -> Bools:
        """Rows with a mask that is not empty."""
        return self.predicted_mask_box[:, 2] > 0

    @cached_property
    def predicted_mask(self) -> Masks:
        """The union of each row's masks; corrupt where it has none."""
        counts, given = arrays.lengths(self.predictions["masks"]), self.gives("masks")
        height, width = self.size_hw
        if arrays.is_all(counts == 1):
            return Masks.from_arrow(self.predictions["masks"].flatten(), height, width)
        united = self.masks_in(self.predictions["masks"]).unite(counts[given], height[given], width[given])
        return Masks.from_arrow(pa.nulls(len(self)), height, width).replace(given, united)

    @cached_property
    def predicted_extent(self) -> tuple[Ints, Ints]:
        """The area and the box of each row's masks; zeros where it has none."""
        counts, extents = arrays.lengths(self.predictions["masks"]), np.zeros((len(self), 5), np.int64)
        if counts.any():
            each = self.predicted_instances.extents if self.extents is None else self.extents
            extents[counts == 1] = np.compress((counts == 1).repeat(counts), np.asarray(each), axis=0)
        if (counts > 1).any():
            extents[counts > 1] = np.column_stack(self.predicted_mask[counts > 1].measure())
        return extents[:, 0], extents[:, 1:]

    @cached_property
    def has_true_mask(self) -> Bools:
        return self.scored & arrays.present(self.truth("mask_px"))

    @cached_property
    def has_true_region(self) -> Bools:
        return self.has_true_mask | (self.scored & arrays.present(self.truth("boxes")))

    @cached_property
    def true_box(self) -> tuple[Floats, Bools]:
        """The box around each truth's boxes, else around its mask, and whether there is one."""
        counts = arrays.lengths(self.truth("boxes"))
        from_mask = (counts == 0) & (arrays.ints(self.truth("mask_px")) > 0)
        box = np.where(from_mask[:, None], self.benchmark.mask_boxes[self.rows], 0.0)
        if counts.any():
            box[counts > 0] = boxes.enclosing(arrays.coordinates(self.truth("boxes")), counts[counts > 0])
        return box, (counts > 0) | from_mask
