"""Overlap between all instances of two sets, and the assignments built on it."""

from typing import NamedTuple

import numpy as np

from groundscore.core.arrays import Bools, Floats, Ints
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
    """The pairs of a detection and a true object that overlap enough to match, by their numbers."""

    detections: Ints
    objects: Ints
    ious: Floats


def greedy_matches(candidates: Candidates, detections: int, crowd: Bools, not_counted: Bools) -> tuple[Ints, Ints]:
    """COCO's matching at each of `AP_THRESHOLDS`, in which detections choose in the order of their numbers.

    A detection takes the closest free object that counts, or else one that does not, and is then ignored. That uses up
    the object, unless it is a crowd region. Returns two sets of thresholds for each detection, with a bit for each:
    where it is matched, and where it is ignored.
    """
    # Of equal overlaps pycocotools takes the last.
    order = np.lexsort((-candidates.objects, -candidates.ious, not_counted[candidates.objects], candidates.detections))
    choosers, objects = candidates.detections[order], candidates.objects[order]
    within_reach = 2 ** np.searchsorted(AP_THRESHOLDS, candidates.ious[order], "right") - 1
    searching, free, is_crowd = [ALL_THRESHOLDS] * detections, [ALL_THRESHOLDS] * len(crowd), crowd.tolist()
    taken = []
    for detection, object_, reached in zip(choosers.tolist(), objects.tolist(), within_reach.tolist(), strict=True):
        thresholds = reached & searching[detection] & free[object_]
        taken.append(thresholds)
        searching[detection] ^= thresholds
        if not is_crowd[object_]:
            free[object_] ^= thresholds
    # A detection takes one object at each threshold, so adding its sets unites them.
    matched, ignored = (
        np.bincount(choosers, np.array(taken) * among, detections).astype(np.int64)
        for among in (~not_counted[objects], not_counted[objects])
    )
    return matched, ignored
