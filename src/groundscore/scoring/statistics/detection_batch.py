"""All detections and true objects of a batch, side by side in flat arrays, and which of them overlap."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.errors import InputError
from groundscore.core.sorting import highest_first, stable_order
from groundscore.files.cells.shapes import first_known
from groundscore.geometry import boxes, matching
from groundscore.geometry.masks import Masks
from groundscore.schemas import tables
from groundscore.scoring.pairs import Pairs
from groundscore.scoring.statistics.matched_instances import box_pairs, mask_pairs

_COCO_DETECTIONS_PER_LABEL = 100
_LVIS_DETECTIONS_PER_IMAGE = 300
_PAIRS_AT_ONCE = 2**18
# Boxes are kept by their corners, so one of 32 x 32 pixels at x = 0.1 would otherwise fall just off a size's limit.
_AREA_DECIMALS = 8


@dataclass(frozen=True)
class Instances:
    """The boxes or masks of all rows, in the order of the rows."""

    shapes: Floats | Masks
    counts: Ints  # For each row.

    @cached_property
    def rows(self) -> Ints:
        return arrays.owners(self.counts)

    @cached_property
    def places(self) -> Ints:
        """Each one's place among those of its row."""
        return arrays.positions(self.counts)

    def only_in(self, rows: Bools) -> "Instances":
        return self if arrays.is_all(rows) else Instances(self.shapes[rows[self.rows]], self.counts * rows)

    def items_of(self, lists: pa.Array) -> pa.Array:
        """For each one, the item at its place in its row's list. Null where that list is too short."""
        lengths = arrays.lengths(lists)
        if np.array_equal(lengths, self.counts):
            return lists.flatten()
        is_listed = self.places < lengths[self.rows]
        return lists.flatten().take(arrays.where(is_listed, arrays.offsets(lengths)[self.rows] + self.places))

    def one_each(self, values: Floats, counts: Ints) -> Floats:
        """`values` holds `counts[i]` for row i. They are the instances' own where there are as many, else NaN is."""
        lists = arrays.nest(values, counts, np.ones(len(counts), bool))
        return arrays.floats(self.items_of(arrays.keep(lists, counts == self.counts)))

    def box_areas(self, lists: pa.Array) -> Floats:
        return self.one_each(boxes.area(arrays.coordinates(lists)).round(_AREA_DECIMALS), arrays.lengths(lists))


def predicted_areas(pairs: Pairs, predicted: Instances) -> Floats:
    """As pycocotools has them: a detection that has a box has that box's area, even where its mask is scored."""
    areas = predicted.box_areas(pairs.predictions["boxes"])
    if np.isnan(areas).any():
        pixels = pairs.predicted_instances.measure()[0].astype(float)
        areas = first_known(areas, predicted.one_each(pixels, arrays.lengths(pairs.predictions["masks"])))
    return areas


def _picked(shapes: Floats | Masks, numbers: Ints) -> Floats | Masks:
    """For boxes, `take` is several times as fast as an index."""
    return shapes[numbers] if isinstance(shapes, Masks) else shapes.take(numbers, axis=0)


def _gathered(rows: int, each_row: Iterator[tuple[int, Any, Any]], shape: str) -> tuple[Instances, Instances]:
    """The general way, a row at a time, for where one shape stands in for the other or the canvas changes."""
    counts, parts = np.zeros((2, rows), np.int64), []
    for row, predicted, true in each_row:
        counts[:, row] = len(predicted), len(true)
        parts.append((predicted, true))

    def side(at: int) -> Instances:
        if shape == "box":
            return Instances(np.concatenate([np.zeros((0, 4)), *(part[at] for part in parts)]), counts[at])
        return Instances(Masks.of([mask for part in parts for mask in part[at].to_list()]), counts[at])

    return side(0), side(1)


def _boxes(pairs: Pairs, scored: Bools) -> tuple[Instances, Instances]:
    needs_stand_ins = (pairs.gives("masks") & ~pairs.gives("boxes")) | ~arrays.present(pairs.truth("boxes"))
    if (needs_stand_ins & scored).any():
        return _gathered(len(pairs), box_pairs(pairs), "box")
    predicted, true = (
        Instances(arrays.coordinates(lists), arrays.lengths(lists)).only_in(scored)
        for lists in (pairs.predictions["boxes"], pairs.truth("boxes"))
    )
    return predicted, true


def _masks(pairs: Pairs, scored: Bools) -> tuple[Instances, Instances]:
    protocol, needs_stand_ins = pairs.benchmark.protocol, pairs.gives("boxes") & ~pairs.gives("masks")
    if protocol.size or protocol.instance_canvas == "square" or (needs_stand_ins & scored).any():
        return _gathered(len(pairs), mask_pairs(pairs), "mask")
    predicted = Instances(pairs.predicted_instances, arrays.lengths(pairs.predictions["masks"]))
    # A lone instance is stored only as the sample's mask.
    is_listed = arrays.present(pairs.truth("instances"))
    counts = np.where(is_listed, arrays.lengths(pairs.truth("instances")), 1)
    united = pairs.benchmark.masks[pairs.rows.repeat(counts)]
    true = Instances(united.replace(is_listed.repeat(counts), pairs.masks_in(pairs.truth("instances"))), counts)
    return predicted.only_in(scored), true.only_in(scored)


def _labels(instances: Instances, lists: pa.Array, of_samples: pa.Array) -> pa.Array:
    """Without labels of their own, instances are of their sample's `label`."""
    own, has_own = instances.items_of(lists), arrays.lengths(lists) > 0
    if has_own[instances.counts > 0].all():
        return own
    return pc.if_else(pa.array(has_own[instances.rows]), own, of_samples.take(instances.rows))


def _numbered_classes(*labels: pa.Array) -> tuple[pa.Array, list[Ints]]:
    """The names of all classes, and each label's place among them. Case and outer spaces make no other class."""
    spellings = pa.concat_arrays(list(labels)).fill_null("").dictionary_encode()
    names = pa.array([name.strip().casefold() for name in spellings.dictionary.to_pylist()], tables.TEXT)
    classes = names.dictionary_encode()
    numbers = arrays.ints(classes.indices)[arrays.ints(spellings.indices)]
    return classes.dictionary, np.split(numbers, np.cumsum([len(column) for column in labels])[:-1])


class DetectionBatch:
    """Detections are numbered row by row, and within a row best first. Equal scores keep the model's order."""

    def __init__(self, pairs: Pairs, shape: str) -> None:
        self.scored = pairs.has_true_region if shape == "box" else pairs.has_true_mask
        self.predicted, listed = _boxes(pairs, self.scored) if shape == "box" else _masks(pairs, self.scored)
        labels, label = pairs.truth("labels"), pairs.truth("label")
        has_target, has_labels = arrays.bools(pairs.truth("has_target")), arrays.lengths(labels) > 0
        self.true = listed.only_in(has_target | has_labels)
        if (unequal := has_labels & (self.true.counts > 0) & (arrays.lengths(labels) != self.true.counts)).any():
            raise InputError(
                f'the truth of id "{pairs.truth("sample_id")[int(unequal.argmax())]}" has unequal numbers of labels, '
                "boxes and masks. AP needs one each."
            )
        self.crowd = arrays.bools(self.true.items_of(pairs.truth("crowd")))

        self.rows = self.predicted.rows
        scores = arrays.floats(self.predicted.items_of(pairs.predictions["scores"]).fill_null(1.0))
        by_score = highest_first(scores)
        self.as_given = by_score[stable_order(self.rows[by_score])]  # Each detection's place in `predicted`.
        self.scores = scores[self.as_given]

        # A truth without instance labels asks for one class, whatever the model calls it.
        asks_for_one_class = ~arrays.present(labels) & (has_target | arrays.present(label))
        given = _labels(self.predicted, arrays.keep(pairs.predictions["labels"], ~asks_for_one_class), label)
        absent, partial = pairs.truth("absent_labels"), pairs.truth("partial_labels")
        self._names, (classes, self._true_classes, absent_classes, partial_classes) = _numbered_classes(
            given, _labels(self.true, labels, label), absent.flatten(), partial.flatten()
        )
        self._classes = classes[self.as_given]
        self._groups = self._groups_of(self.rows, self._classes)
        if pairs.benchmark.info.follows_lvis:
            # The LVIS API drops these once it has taken an image's best. A group past all others is never asked for.
            self._groups[predicted_areas(pairs, self.predicted)[self.as_given] == 0] = len(pairs) * len(self._names)
        self._true_groups = self._groups_of(self.true.rows, self._true_classes)
        self._absent_groups = self._groups_of(arrays.owners(arrays.lengths(absent)), absent_classes)
        # Where a class is not labelled in full, a detection that hits nothing may still be right.
        partial_groups = self._groups_of(arrays.owners(arrays.lengths(partial)), partial_classes)
        self.may_be_unlabelled = np.isin(self._groups, partial_groups)
        # As in LVIS, such an image was checked for only some classes.
        self._is_federated = arrays.present(absent)[self.rows]

    def _groups_of(self, rows: Ints, classes: Ints) -> Ints:
        """A number for each class in each row, since only detections and objects that share both can match."""
        return rows * len(self._names) + classes

    @cached_property
    def ranks(self) -> Ints:
        """From 1, among the detections of its class in its image. In a federated image, among all of them."""
        by_group = stable_order(self._groups)
        starts = np.flatnonzero(np.diff(self._groups[by_group], prepend=-1))
        in_class = np.empty(len(by_group), np.int64)
        in_class[by_group] = arrays.positions(np.diff(starts, append=len(by_group)))
        return 1 + np.where(self._is_federated, self.predicted.places, in_class)

    @cached_property
    def kept(self) -> Bools:
        """The detections that count towards AP."""
        if not self._is_federated.any():
            are_few = self.predicted.counts.max(initial=0) <= _COCO_DETECTIONS_PER_LABEL
            return np.ones(len(self.rows), bool) if are_few else self.ranks <= _COCO_DETECTIONS_PER_LABEL
        is_asked = np.isin(self._groups, np.concatenate([self._true_groups, self._absent_groups]))
        in_lvis = is_asked & (self.ranks <= _LVIS_DETECTIONS_PER_IMAGE)
        return np.where(self._is_federated, in_lvis, self.ranks <= _COCO_DETECTIONS_PER_LABEL)

    def _pairs_of_one_group(self) -> Iterator[tuple[Ints, Ints]]:
        """Each detection beside each true object of its group, in parts, since crowded images have very many."""
        by_group = stable_order(self._true_groups)
        groups, starts, sizes = np.unique(self._true_groups[by_group], return_index=True, return_counts=True)
        # Most detections are of a class that their image lacks.
        detections = np.flatnonzero(np.isin(self._groups, groups))
        group = np.searchsorted(groups, self._groups[detections])
        first, counts = starts[group], sizes[group]
        cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
        for part in np.split(np.arange(len(counts)), cuts):
            objects = by_group[first[part].repeat(counts[part]) + arrays.positions(counts[part])]
            yield detections[part].repeat(counts[part]), objects

    @cached_property
    def _candidates(self) -> matching.Candidates:
        predicted, true = self.predicted.shapes, self.true.shapes
        if isinstance(predicted, Masks) and isinstance(true, Masks):
            predicted, true = predicted.measured(), true.measured()
        found = []
        for detections, objects in self._pairs_of_one_group():
            shapes = _picked(predicted, self.as_given[detections]), _picked(true, objects)
            ious = matching.ious_for_ap(*shapes, self.crowd[objects])
            near = ious >= matching.AP_THRESHOLDS[0]
            found.append((detections[near], objects[near], ious[near]))
        detections, objects, ious = map(np.concatenate, zip(*found, strict=True))
        return matching.Candidates.of(detections, objects, ious, self.crowd)

    def matches(self, not_counted: Bools) -> tuple[Ints, Ints]:
        """`matching.greedy_matches` for all detections. A match depends only on better ones, so cuts change none."""
        return matching.greedy_matches(self._candidates, len(self.rows), self.crowd, not_counted)

    @cached_property
    def plain_matches(self) -> tuple[Ints, Ints]:
        """Where every object counts, but for crowd regions."""
        return self.matches(self.crowd)

    def listed(self, chosen: Bools, kind: pa.DataType, **fields: Ints | Floats) -> pa.Array:
        """A column of this type that lists each row's chosen detections, with their labels and these fields."""
        labels = self._names.take(self._classes[chosen])
        others = [pa.array(fields[field.name][chosen], field.type) for field in list(kind.value_type)[1:]]
        items = pa.StructArray.from_arrays([labels, *others], fields=list(kind.value_type))
        return arrays.nest(items, np.bincount(self.rows[chosen], minlength=len(self.scored)), self.scored)

    def true_labels(self, chosen: Bools) -> pa.Array:
        """A column that lists the classes of each row's chosen objects."""
        counts = np.bincount(self.true.rows[chosen], minlength=len(self.scored))
        return arrays.nest(self._names.take(self._true_classes[chosen]), counts, self.scored)


def detection_batch(pairs: Pairs, shape: str) -> DetectionBatch:
    """For the shape "box" or "mask". Its statistics share it."""
    batch: DetectionBatch = pairs.shared(f"{shape} detections", lambda: DetectionBatch(pairs, shape))
    return batch
