"""The kinds of failure that only the shapes themselves can tell. Each function takes a batch of failed samples."""

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.geometry import boxes, rle
from groundscore.geometry.masks import Masks
from groundscore.scoring import error_kinds as kinds
from groundscore.scoring.error_kinds import FOUND_SHARE, TOUCHED_SHARE, kinds_of_instances, kinds_of_overlap
from groundscore.scoring.pairs import Pairs
from groundscore.scoring.pointing import first_points
from groundscore.scoring.statistics.boxes_and_points import predicted_box
from groundscore.scoring.statistics.mask_overlap import predicted_regions
from groundscore.scoring.statistics.matched_instances import box_pairs


def point_kinds(pairs: Pairs) -> Ints:
    counts = arrays.lengths(pairs.truth("boxes"))
    owner = np.concatenate([arrays.owners(counts), np.flatnonzero(counts == 0)])
    true = np.vstack([arrays.coordinates(pairs.truth("boxes")), pairs.true_box[0][counts == 0]])
    point, margin = first_points(pairs)[owner], kinds.NEAR_MARGIN * (true[:, 2:] - true[:, :2])
    is_near = ((true[:, :2] - margin <= point) & (point <= true[:, 2:] + margin)).all(axis=1)
    return np.where(_count(owner, is_near, len(pairs)) > 0, kinds.NEAR_MISS, kinds.WRONG_OBJECT)


def box_kinds(pairs: Pairs) -> Ints:
    predicted, true = predicted_box(pairs), pairs.true_box[0]
    return kinds_of_overlap(boxes.intersection(predicted, true), boxes.area(predicted), boxes.area(true))


def kinds_of_several_boxes(pairs: Pairs) -> Ints:
    """An instance's share is that which the best single box of the other side covers."""
    found, missed, extra = np.zeros((3, len(pairs)), np.int64)
    for row, predicted, true in box_pairs(pairs):
        shared = boxes.intersection(predicted[:, None], true[None])
        covered = boxes.share(shared.max(axis=0, initial=0), boxes.area(true), empty=np.nan)
        on_target = boxes.share(shared.max(axis=1, initial=0), boxes.area(predicted), empty=np.nan)
        crowd = pairs.truth("crowd")[row].as_py()
        if crowd and len(crowd) == len(true):
            covered = covered[~np.array(crowd, bool)]
        found[row], missed[row] = (covered >= FOUND_SHARE).sum(), (covered < TOUCHED_SHARE).sum()
        extra[row] = (on_target < TOUCHED_SHARE).sum() if len(predicted) > 1 else 0
    return kinds_of_instances(found, missed, extra, box_kinds(pairs))


def kinds_of_several_masks(pairs: Pairs, otherwise: Ints) -> Ints:
    """`otherwise` holds the kinds of the regions as wholes."""
    size, (heights, widths) = len(pairs), pairs.size_hw
    predicted, true = predicted_regions(pairs, np.ones(size, bool))[0], pairs.benchmark.masks[pairs.rows]
    has_ignore = arrays.present(pairs.truth("ignore"))
    ignored = Masks.empty(heights, widths).replace(
        has_ignore, Masks.from_arrow(pairs.truth("ignore"), heights, widths)[has_ignore]
    )
    predicted, true = predicted.union(ignored), true.union(ignored)
    either = predicted.union(true)

    def shares(parts: Masks, owner: Ints) -> tuple[Floats, Floats]:
        """Within each part, the share of the truth that is predicted, and of the prediction that is true."""
        in_ignored = parts.intersection(ignored[owner])
        in_predicted, in_true, in_either = (
            parts.intersection(m[owner]) - in_ignored for m in (predicted, true, either)
        )
        in_both = in_predicted + in_true - in_either
        return boxes.share(in_both, in_true, empty=np.nan), boxes.share(in_both, in_predicted, empty=np.nan)

    parts, owner = _true_instances(pairs, pairs.benchmark.masks[pairs.rows])
    covered = shares(parts, owner)[0]
    found, missed = _count(owner, covered >= FOUND_SHARE, size), _count(owner, covered < TOUCHED_SHARE, size)
    parts, owner = _instances(pairs, pairs.predictions["masks"], pairs.predictions["boxes"])
    extra = _count(owner, shares(parts, owner)[1] < TOUCHED_SHARE, size)
    return kinds_of_instances(found, missed, extra, otherwise)


def _count(owner: Ints, which: Bools, size: int) -> Ints:
    return np.bincount(owner[which], minlength=size)


def joined_masks(first: Masks, second: Masks) -> Masks:
    """One batch after the other, with no RLE copied."""
    if not len(first):
        return second
    places = np.arange(len(first) + len(second))
    return first[np.minimum(places, len(first) - 1)].replace(places[len(first) :], second)


def _instances(pairs: Pairs, masks: pa.Array, box_lists: pa.Array, *, square: bool = False) -> tuple[Masks, Ints]:
    """The instances of the rows that have several, and the row of each. One mask is told apart by its boxes."""
    heights, widths = pairs.size_hw
    has_masks = arrays.lengths(masks) > 1
    masks, box_lists = (
        arrays.keep(masks, has_masks),
        arrays.keep(box_lists, ~has_masks & (arrays.lengths(box_lists) > 1)),
    )
    of_masks, of_boxes = arrays.owners(arrays.lengths(masks)), arrays.owners(arrays.lengths(box_lists))
    listed = Masks.from_arrow(masks.flatten(), (widths if square else heights)[of_masks], widths[of_masks])
    if square:
        sides = heights[of_masks].tolist()
        listed = Masks.of(
            [rle.resize(mask, side, mask.width) for mask, side in zip(listed.to_list(), sides, strict=True)]
        )
    filled = Masks.filled(arrays.coordinates(box_lists), heights[of_boxes], widths[of_boxes])
    return joined_masks(listed, filled), np.append(of_masks, of_boxes)


def _true_instances(pairs: Pairs, whole: Masks) -> tuple[Masks, Ints]:
    """Without crowds, which nobody is asked to find. A truth that is not told apart is one instance."""
    square = pairs.benchmark.protocol.instance_canvas == "square"
    parts, owner = _instances(pairs, pairs.truth("instances"), pairs.truth("boxes"), square=square)
    counts, crowd = np.bincount(owner, minlength=len(pairs)), pairs.truth("crowd")
    has_flags = arrays.lengths(crowd) == counts
    is_crowd = np.zeros(len(owner), bool)
    in_row_order = np.argsort(owner, kind="stable")
    is_crowd[in_row_order[has_flags[owner[in_row_order]]]] = arrays.bools(arrays.keep(crowd, has_flags).flatten())
    alone = np.flatnonzero(counts == 0)
    return joined_masks(parts[~is_crowd], whole[alone]), np.append(owner[~is_crowd], alone)
