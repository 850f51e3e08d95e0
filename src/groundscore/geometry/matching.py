"""Overlap between all instances of two sets, and the assignments built on it."""

from typing import NamedTuple

import numpy as np

from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.sorting import stable_order
from groundscore.geometry import boxes
from groundscore.geometry.masks import Masks

AP_THRESHOLDS = np.linspace(0.5, 0.95, 10)
ALL_THRESHOLDS: int = 2 ** len(AP_THRESHOLDS) - 1  # As a set with a bit for each.


def box_ious(predicted: Floats, true: Floats) -> Floats:
    """IoU (predicted, true)."""
    return boxes.iou(predicted[:, None], true[None])


def mask_ious(predicted: Masks, true: Masks) -> Floats:
    """As `box_ious`. Only pairs whose boxes meet are decoded."""
    (predicted_px, predicted_boxes), (true_px, true_boxes) = predicted.measure(), true.measure()
    shared = boxes.intersection(predicted_boxes[:, None].astype(float), true_boxes[None].astype(float))
    rows, columns = np.nonzero(shared)
    shared[rows, columns] = predicted[rows].intersection(true[columns])
    return boxes.share(shared, predicted_px[:, None] + true_px[None] - shared)


def assigned(ious: Floats) -> Floats:
    """The IoUs of the one-to-one assignment with the largest sum."""
    if min(ious.shape) <= 1:
        return np.array([ious.max()] if ious.size else [])
    from scipy.optimize import linear_sum_assignment

    pairs: Floats = ious[linear_sum_assignment(ious, maximize=True)]
    return pairs


def ious_for_ap(predicted: Floats | Masks, true: Floats | Masks, crowd: Bools) -> Floats:
    """The IoU of each pair, or against a crowd region the share of the prediction that lies inside.

    Masks that cannot reach the lowest threshold are not decoded, and get some value below it.
    """

    def ious(shared: Floats, predicted_area: Floats | Ints, true_area: Floats | Ints) -> Floats:
        return boxes.share(shared, np.where(crowd, predicted_area, predicted_area + true_area - shared))

    if not (isinstance(predicted, Masks) and isinstance(true, Masks)):
        predicted, true = np.asarray(predicted), np.asarray(true)
        return ious(boxes.intersection(predicted, true), boxes.area(predicted), boxes.area(true))
    (predicted_px, predicted_boxes), (true_px, true_boxes) = predicted.measure(), true.measure()
    in_both_boxes = boxes.intersection(predicted_boxes.astype(float), true_boxes.astype(float))
    shared = np.minimum(in_both_boxes, np.minimum(predicted_px, true_px))  # At most.
    may_match = ious(shared, predicted_px, true_px) >= AP_THRESHOLDS[0]
    shared[may_match] = predicted[may_match].intersection(true[may_match])
    return ious(shared, predicted_px, true_px)


class Candidates(NamedTuple):
    """Pairs of a detection and a true object that may match, by their numbers. Each detection's closest come first."""

    detections: Ints
    objects: Ints
    within_reach: Ints  # The thresholds that their IoU reaches, with a bit for each.

    @classmethod
    def of(cls, detections: Ints, objects: Ints, ious: Floats, crowd: Bools) -> "Candidates":
        """From pairs in the order of their detections."""
        reach = np.searchsorted(AP_THRESHOLDS, ious, "right")
        # A detection that overlaps only one object leaves it taken at every threshold that it reaches. Later pairs
        # that reach no further can never match, and are most of those that a detector gives.
        is_sole = (np.bincount(detections)[detections] == 1) & ~crowd[objects]
        by_object = stable_order(objects)
        base = objects[by_object] * (len(AP_THRESHOLDS) + 1)  # So that one running maximum serves all objects.
        taken_before = np.append(0, np.maximum.accumulate(base + (reach * is_sole)[by_object]))[:-1]
        kept = by_object[base + reach[by_object] > taken_before]
        # Of equal overlaps pycocotools takes the last.
        kept = kept[np.lexsort((-objects[kept], -ious[kept], detections[kept]))]
        return cls(detections[kept], objects[kept], 2 ** reach[kept] - 1)


def greedy_matches(candidates: Candidates, detections: int, crowd: Bools, not_counted: Bools) -> tuple[Ints, Ints]:
    """COCO's matching at each of `AP_THRESHOLDS`, in which detections choose in the order of their numbers.

    A detection takes the closest free object that counts, or else one that does not, and is then ignored. That uses up
    the object, unless it is a crowd region. Returns two sets of thresholds for each detection, with a bit for each:
    where it is matched, and where it is ignored.
    """
    order = np.argsort(2 * candidates.detections + not_counted[candidates.objects], kind="stable")
    choosers, objects, within_reach = (values[order] for values in candidates)
    searching, free, is_crowd = [ALL_THRESHOLDS] * detections, [ALL_THRESHOLDS] * len(crowd), crowd.tolist()
    taken = []
    for detection, object_, reached in zip(choosers.tolist(), objects.tolist(), within_reach.tolist(), strict=True):
        thresholds = reached & searching[detection] & free[object_]
        taken.append(thresholds)
        searching[detection] ^= thresholds
        if not is_crowd[object_]:
            free[object_] ^= thresholds
    # A detection takes one object at each threshold, so adding its sets unites them.
    either, ignored = (
        np.bincount(choosers, sets, detections).astype(np.int64) for sets in (taken, taken * not_counted[objects])
    )
    return either - ignored, ignored
