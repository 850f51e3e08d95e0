"""One sample's part in cgF1: its predicted instances, assigned to those of the annotator who suits them best."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.geometry import boxes, matching, rle
from groundscore.geometry.masks import Masks
from groundscore.geometry.tracks import Tracks
from groundscore.scoring.concepts import F1_EPSILON, kept_instances
from groundscore.scoring.pairs import Pairs

Shapes = TypeVar("Shapes", Floats, Masks, Tracks)

_PIXEL_DECIMALS = 9  # Past these lies only the error of scaling a normalised box to pixels.
_NO_IOUS = np.zeros(0)


class Match(NamedTuple):
    true: int
    predicted: int
    ious: Floats  # Of the assigned pairs.
    annotator: int  # From 1.

    def local_f1(self, hit: str) -> float:
        """The mean F1 over the thresholds, in the authors' order of operations, since near ties depend on it."""
        reach = np.greater_equal if hit == ">=" else np.greater
        hits = reach(self.ious[:, None], matching.AP_THRESHOLDS).sum(axis=0)
        precision, recall = hits / (self.predicted + F1_EPSILON), hits / (self.true + F1_EPSILON)
        return float(np.mean(2 * precision * recall / (precision + recall + F1_EPSILON)))


def counted(areas: Floats | Ints, scores: list[float] | None) -> Bools:
    return np.array(kept_instances(areas.tolist(), scores), bool)


def best_match(
    predicted: Shapes, annotators: Sequence[Shapes], ious_of: Callable[[Shapes, Shapes], Floats], hit: str
) -> Match:
    """For one or more predicted instances. Of equally good annotators, the first is taken."""
    matches = []
    for number, true in enumerate(annotators, 1):
        ious = matching.assigned(ious_of(predicted, true)) if len(true) else _NO_IOUS
        matches.append(Match(len(true), len(predicted), ious, number))
    if len(matches) == 1:
        return matches[0]
    return max(matches, key=lambda match: match.local_f1(hit))


def match_of_nothing(true_counts: Sequence[int], *, is_answer: bool) -> Match:
    """The answer "nothing there" is right if any annotator agrees. A miss is held against the first."""
    number = true_counts.index(0) if is_answer and 0 in true_counts else 0
    return Match(true_counts[number], 0, _NO_IOUS, number + 1)


class _Lists:
    """A column of lists of masks or of boxes, from which single rows are taken cheaply."""

    def __init__(self, masks: pa.Array, boxes_xyxy: pa.Array, heights: Ints, widths: Ints) -> None:
        self.mask_counts, self.box_counts = arrays.lengths(masks), arrays.lengths(boxes_xyxy)
        self._mask_starts, self._box_starts = arrays.offsets(self.mask_counts), arrays.offsets(self.box_counts)
        owner = arrays.owners(self.mask_counts)
        self._masks = Masks.from_arrow(masks.flatten(), heights[owner], widths[owner]).measured()
        self._boxes = arrays.coordinates(boxes_xyxy)

    def masks(self, row: int) -> Masks:
        return self._masks[self._mask_starts[row] : self._mask_starts[row + 1]]

    def boxes(self, row: int) -> Floats:
        return self._boxes[self._box_starts[row] : self._box_starts[row + 1]]


class ImageInstances:
    """A batch's predicted and true instances. Each row's first annotator is the truth itself."""

    def __init__(self, pairs: Pairs) -> None:
        self._protocol = pairs.benchmark.protocol
        self._heights, self._widths = heights, widths = pairs.size_hw
        self._predicted = _Lists(pairs.predictions["masks"], pairs.predictions["boxes"], heights, widths)
        self._scores = pairs.predictions["scores"].to_pylist()
        is_square = self._protocol.instance_canvas == "square"
        self._first = _Lists(_true_masks(pairs), pairs.truth("boxes"), widths if is_square else heights, widths)

        counts = arrays.lengths(pairs.truth("annotators"))
        owner, self._starts = arrays.owners(counts), arrays.offsets(counts).tolist()
        masks, boxes_xyxy, _ = pairs.truth("annotators").flatten().flatten()
        self._others = _Lists(masks, boxes_xyxy, heights[owner], widths[owner])

    def _annotators(self, row: int) -> list[tuple[_Lists, int]]:
        return [(self._first, row), *((self._others, at) for at in range(self._starts[row], self._starts[row + 1]))]

    def mask_match(self, row: int, *, is_answer: bool) -> Match:
        """Boxes are filled where the prediction has no masks."""
        annotators = self._annotators(row)
        if self._predicted.mask_counts[row] or self._predicted.box_counts[row]:
            predicted = self._predicted.masks(row)
            if not len(predicted):
                given = self._predicted.boxes(row)
                predicted = Masks.filled(given, *(np.full(len(given), s[row]) for s in (self._heights, self._widths)))
            predicted = predicted[counted(predicted.measure()[0], self._scores[row])]
            if len(predicted):
                true = [self._on_canvas(lists.masks(at)) for lists, at in annotators]
                return best_match(self._on_canvas(predicted), true, matching.mask_ious, self._protocol.hit)
        return match_of_nothing([int(lists.mask_counts[at]) for lists, at in annotators], is_answer=is_answer)

    def box_match(self, row: int, *, is_answer: bool) -> Match:
        """The boxes around masks stand in for absent ones."""
        annotators = self._annotators(row)
        if self._predicted.mask_counts[row] or self._predicted.box_counts[row]:
            predicted = self._boxes_of(self._predicted, row, row)
            predicted = predicted[counted(boxes.area(predicted), self._scores[row])]
            if len(predicted):
                true = [self._boxes_of(lists, at, row) for lists, at in annotators]
                size_wh = np.array([self._widths[row], self._heights[row]])
                return best_match(predicted, true, partial(_box_ious, size_wh=size_wh), self._protocol.hit)
        counts = [int(lists.box_counts[at] or lists.mask_counts[at]) for lists, at in annotators]
        return match_of_nothing(counts, is_answer=is_answer)

    def _boxes_of(self, lists: _Lists, at: int, row: int) -> Floats:
        if lists.box_counts[at] or not lists.mask_counts[at]:
            return lists.boxes(at)
        masks = lists.masks(at)
        stretch = self._heights[row] / masks.heights[0]  # Instances may be stored on a square.
        around: Floats = masks.measure()[1] * np.array([1, stretch, 1, stretch])
        return around

    def _on_canvas(self, masks: Masks) -> Masks:
        if not len(masks) or (not self._protocol.size and self._protocol.instance_canvas == "native"):
            return masks
        side = self._protocol.size or int(masks.widths[0])
        return Masks.of([rle.resize(mask, side, side) for mask in masks.to_list()])


def _true_masks(pairs: Pairs) -> pa.Array:
    """Each row's list of instances. A lone empty mask is one only if it has a box, as an annotation does."""
    instances = pairs.truth("instances")
    is_something: Bools = (arrays.ints(pairs.truth("mask_px")) > 0) | (arrays.lengths(pairs.truth("boxes")) > 0)
    is_something &= pairs.has_true_mask
    is_lone = is_something & ~arrays.present(instances)
    lone = arrays.nest(pairs.truth("mask").filter(is_lone), np.ones(is_lone.sum(), np.int64), is_lone[is_lone])
    listed = arrays.keep(instances, is_something | (arrays.lengths(instances) > 1))
    return arrays.replace(listed, np.flatnonzero(is_lone), lone)


def _box_ious(predicted: Floats, true: Floats, size_wh: Ints) -> Floats:
    """On normalised xywh, as the authors compute it.

    Boxes of whole pixels often have an IoU of exactly a threshold. Rounding then decides, as in their scorer.
    """

    def normalised(pixels: Floats) -> tuple[Floats, Floats]:
        corner, sides = (
            part.round(_PIXEL_DECIMALS) / size_wh for part in (pixels[:, :2], pixels[:, 2:] - pixels[:, :2])
        )
        return np.hstack([corner, corner + sides]), sides.prod(axis=1)

    (first, first_areas), (second, second_areas) = normalised(predicted), normalised(true)
    shared = boxes.intersection(first[:, None], second[None])
    return boxes.share(shared, first_areas[:, None] + second_areas[None] - shared)
