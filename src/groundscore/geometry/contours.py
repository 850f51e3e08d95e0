"""The contour accuracy F of video benchmarks. It is not `boundary_iou`, which overlaps bands."""

import math

import numpy as np

from groundscore.core import arrays
from groundscore.core.arrays import Floats
from groundscore.geometry import boxes
from groundscore.geometry.masks import Masks

_RADIUS_SHARE_OF_DIAGONAL = 0.008


def contour_f(predicted: Masks, true: Masks) -> Floats:
    """Each pair's harmonic mean of the shares of the two contours that lie near the other. All are of one size.

    Two masks without a contour give 1. The frame's border is no contour.
    """
    if not len(true):
        return np.zeros(0)
    from groundscore.geometry.contour_kernels import match_contours

    height, width = int(true.heights[0]), int(true.widths[0])
    radius = math.ceil(_RADIUS_SHARE_OF_DIAGONAL * math.sqrt(height**2 + width**2))
    reaches = np.array([math.isqrt(radius**2 - distance**2) for distance in range(radius + 1)], np.int64)
    (a_text, a_offsets), (b_text, b_offsets) = (arrays.bytes_and_offsets(one.to_arrow()) for one in (predicted, true))
    a_edges, b_edges = (np.empty(one.text_lengths.max() + 2, np.int32) for one in (predicted, true))
    counts = np.empty((len(true), 4), np.int64)
    match_contours(a_text, a_offsets, a_edges, b_text, b_offsets, b_edges, height, width, reaches, counts)
    if (counts < 0).any():
        raise RuntimeError("a mask that passed validation could not be decoded")
    predicted_px, predicted_matched, true_px, true_matched = counts.T
    precision, recall = boxes.share(predicted_matched, predicted_px), boxes.share(true_matched, true_px)
    return np.where(predicted_px + true_px == 0, 1.0, boxes.share(2 * precision * recall, precision + recall))
