"""Which points a prediction is scored by, and whether they lie on the target."""

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.geometry.masks import Masks
from groundscore.geometry.polygons import contains
from groundscore.scoring.pairs import Pairs


def scored_points(pairs: Pairs) -> tuple[Floats, Ints]:
    """All points (m, 2), and how many each row has. Where answers are clicks, boxes stand in for absent points."""
    lists = pairs.predictions["points"]
    points, counts = arrays.coordinates(lists), arrays.lengths(lists)
    if not pairs.benchmark.protocol.clicks:
        return points, counts
    box_lists = arrays.keep(pairs.predictions["boxes"], counts == 0)
    corners, box_counts = arrays.coordinates(box_lists), arrays.lengths(box_lists)
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    by_row = np.argsort(np.append(arrays.owners(counts), arrays.owners(box_counts)), kind="stable")
    return np.vstack([points, centres])[by_row], counts + box_counts


def has_points(pairs: Pairs) -> Bools:
    if pairs.benchmark.protocol.clicks:
        return pairs.gives("points") | pairs.gives("boxes")
    return pairs.gives("points")


def first_points(pairs: Pairs) -> Floats:
    """(n, 2): each prediction's first point; zeros where it has none."""
    points, counts = scored_points(pairs)
    first = np.zeros((len(pairs), 2))
    first[counts > 0] = points[arrays.offsets(counts)[:-1][counts > 0]]
    return first


def answers_empty(pairs: Pairs) -> Bools:
    """Rows that say "nothing there": by an empty list, by an empty mask, or by a click above and left of the screen."""
    empty = np.where(pairs.gives("masks"), ~pairs.has_pixels, pairs.says_nothing_there)
    if pairs.benchmark.protocol.clicks:
        return np.where(has_points(pairs), (first_points(pairs) < 0).all(axis=1), empty)
    return empty


def first_point_hits(pairs: Pairs) -> Bools:
    """Whether the first point lies on the target. Where there is no target, "nothing there" is the hit."""
    given, hit = has_points(pairs), np.zeros(len(pairs), bool)
    if given.any():
        hit[given] = on_target(pairs, first_points(pairs)[given], np.flatnonzero(given))
    if (lacks_target := ~arrays.bools(pairs.truth("has_target"))).any():
        # A point beside an empty mask still claims that something is there.
        declines = answers_empty(pairs) & (pairs.benchmark.protocol.clicks | ~given)
        hit |= lacks_target & declines
    return hit


def points_on_target(pairs: Pairs) -> tuple[Ints, Ints]:
    """For each row, how many of its points lie on the target, and how many it has."""
    points, counts = scored_points(pairs)
    owner = arrays.owners(counts)
    return np.bincount(owner[on_target(pairs, points, owner)], minlength=len(pairs)), counts


def on_target(pairs: Pairs, points: Floats, owner: Ints) -> Bools:
    """Whether each point lies in its row's true mask, else in its outline, else in one of its boxes.

    `owner` holds each point's row, in rising order.
    """
    inside = _in_boxes(pairs.truth("boxes"), points, owner)
    outlines = pairs.truth("target_polygon")
    for row in np.flatnonzero(arrays.present(outlines)).tolist():
        own = slice(*np.searchsorted(owner, [row, row + 1]))
        inside[own] = contains(np.array(outlines[row].as_py()), points[own])
    in_mask = pairs.has_true_mask[owner]
    if in_mask.any():
        masks, corner = pairs.benchmark.masks[pairs.rows[owner[in_mask]]], np.floor(points[in_mask])
        pixels = Masks.filled(np.hstack([corner, corner + 1]), masks.heights, masks.widths)
        inside[in_mask] = masks.intersection(pixels) > 0
    return inside


def _in_boxes(box_lists: pa.Array, points: Floats, owner: Ints) -> Bools:
    """Edges are included. Each pass tries one more box of every row, so memory does not grow with points x boxes."""
    corners, counts = arrays.coordinates(box_lists), arrays.lengths(box_lists)
    starts, inside = arrays.offsets(counts), np.zeros(len(points), bool)
    open_points, number = np.flatnonzero(counts[owner] > 0), 0
    while len(open_points):
        box, point = corners[starts[owner[open_points]] + number], points[open_points]
        inside[open_points] = ((box[:, :2] <= point) & (point <= box[:, 2:])).all(axis=1)
        number += 1
        open_points = open_points[~inside[open_points] & (counts[owner[open_points]] > number)]
    return inside
