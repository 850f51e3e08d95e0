"""Overlap between all instances of two sets, and the assignments built on it."""

import numpy as np

from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.geometry import boxes
from groundscore.geometry.masks import Masks

AP_THRESHOLDS = np.linspace(0.5, 0.95, 10)


def box_ious(predicted: Floats, true: Floats, crowd: Bools | None = None) -> Floats:
    """IoU (predicted, true). Against a crowd region it is the share of the prediction that lies inside."""
    shared = boxes.intersection(predicted[:, None], true[None])
    return _ious(shared, boxes.area(predicted), boxes.area(true), crowd)


def mask_ious(predicted: Masks, true: Masks, crowd: Bools | None = None) -> Floats:
    """As `box_ious`. Only pairs whose boxes meet are decoded."""
    (predicted_px, predicted_boxes), (true_px, true_boxes) = predicted.measure(), true.measure()
    shared = boxes.intersection(predicted_boxes[:, None].astype(float), true_boxes[None].astype(float))
    rows, columns = np.nonzero(shared)
    shared[rows, columns] = predicted[rows].intersection(true[columns])
    return _ious(shared, predicted_px, true_px, crowd)


def _ious(shared: Floats, predicted: Floats | Ints, true: Floats | Ints, crowd: Bools | None) -> Floats:
    union = predicted[:, None] + true[None] - shared
    return boxes.share(shared, union if crowd is None else np.where(crowd[None], predicted[:, None], union))


def assigned(ious: Floats) -> Floats:
    """The IoUs of the one-to-one assignment with the largest sum."""
    if min(ious.shape) <= 1:
        return np.array([ious.max()] if ious.size else [])
    from scipy.optimize import linear_sum_assignment

    pairs: Floats = ious[linear_sum_assignment(ious, maximize=True)]
    return pairs


def greedy_matches(ious: Floats, crowd: Bools) -> tuple[Ints, Ints]:
    """COCO's matching of detections, best score first, at each of `AP_THRESHOLDS`.

    Returns two bit sets per detection: the thresholds at which it claims an object, and those at which
    it only falls on a crowd region and so does not count.
    """
    bits = 1 << np.arange(len(AP_THRESHOLDS))
    matched = np.zeros(len(ious), np.int64)
    free = np.tile(~crowd, (len(AP_THRESHOLDS), 1))
    for row in np.flatnonzero(ious.max(axis=1, initial=0) >= AP_THRESHOLDS[0]):
        open_ious = np.where(free, ious[row], -1)
        # Of equal overlaps pycocotools takes the last.
        best = len(crowd) - 1 - open_ious[:, ::-1].argmax(axis=1)
        hit = open_ious.max(axis=1) >= AP_THRESHOLDS
        free[hit, best[hit]] = False
        matched[row] = hit @ bits
    on_a_crowd = (ious[:, crowd].max(axis=1, initial=0)[:, None] >= AP_THRESHOLDS) @ bits
    return matched, on_a_crowd & ~matched


def greedy_matches_among(ious: Floats, crowd: Bools, not_counted: Bools) -> tuple[Ints, Ints]:
    """As `greedy_matches`, once for each row of `not_counted` (choices, true), which includes the crowd regions.

    A detection that finds no object that counts takes one that does not, and is then ignored. That uses up the
    object, unless it is a crowd region. Returns two arrays (choices, detections).
    """
    bits = 1 << np.arange(len(AP_THRESHOLDS))
    matched, ignored = np.zeros((2, len(not_counted), len(ious)), np.int64)
    free = np.ones((len(not_counted), len(AP_THRESHOLDS), len(crowd)), bool)
    for row in np.flatnonzero(ious.max(axis=1, initial=0) >= AP_THRESHOLDS[0]):
        within_reach = free & (ious[row] >= AP_THRESHOLDS[:, None])
        counted = within_reach & ~not_counted[:, None]
        hit, takes_one = counted.any(axis=2), within_reach.any(axis=2)
        open_ious = np.where(np.where(hit[..., None], counted, within_reach), ious[row], -1)
        best = (len(crowd) - 1 - open_ious[..., ::-1].argmax(axis=2))[takes_one]
        free[*np.nonzero(takes_one), best] = crowd[best]
        matched[:, row], ignored[:, row] = hit @ bits, (takes_one & ~hit) @ bits
    return matched, ignored
