"""Statistics that match predicted instances to true ones by the best assignment."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Floats
from groundscore.geometry import matching, rle
from groundscore.geometry.masks import Masks
from groundscore.schemas import tables
from groundscore.scoring.metrics import Sums, mean_of, metric, reaches, rounded
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol
from groundscore.scoring.redrawing import drawn_on_square
from groundscore.scoring.statistic import Statistic
from groundscore.scoring.statistics.boxes_and_points import perfect_overlap


def _boxes_of(lists: pa.Array, row: int) -> Floats:
    return arrays.coordinates(lists[row : row + 1])


def _masks_of(pairs: Pairs, lists: pa.Array, row: int, *, square: bool = False) -> Masks:
    items = lists[row : row + 1].flatten()
    height, width = (np.full(len(items), sides[row]) for sides in pairs.size_hw)
    return Masks.from_arrow(items, width if square else height, width)


def mask_pairs(pairs: Pairs) -> Iterator[tuple[int, Masks, Masks]]:
    """Each row's predicted and true instances. Boxes stand in for absent predicted masks."""
    instances, square = pairs.truth("instances"), pairs.benchmark.protocol.instance_canvas == "square"
    has_masks, protocol = pairs.gives("masks"), pairs.benchmark.protocol
    for row in np.flatnonzero(pairs.has_true_mask).tolist():
        height, width = (int(sides[row]) for sides in pairs.size_hw)
        if has_masks[row]:
            predicted = _masks_of(pairs, pairs.predictions["masks"], row)
        else:
            given = _boxes_of(pairs.predictions["boxes"], row)
            predicted = Masks.filled(given, np.full(len(given), height), np.full(len(given), width))
        if square:
            predicted = Masks.of([rle.resize(mask, width, width) for mask in predicted.to_list()])
        if instances[row].is_valid:
            true = _masks_of(pairs, instances, row, square=square)
        else:
            true = pairs.benchmark.masks[pairs.rows[row : row + 1]]
        if side := protocol.size:
            predicted, true = (Masks.of([rle.resize(m, side, side) for m in s.to_list()]) for s in (predicted, true))
        if (side or square) and protocol.polygons == "redrawn":
            if (outlines := pairs.predictions["outlines"][row]).is_valid:
                predicted = Masks.of(drawn_on_square(outlines, (height, width), side or width, protocol))
            if (outlines := pairs.truth("outlines")[row]).is_valid:
                true = Masks.of(drawn_on_square(outlines, (height, width), side or width, protocol))
        yield row, predicted, true


def _boxes_around(masks: Masks) -> Floats:
    area, box = masks.measure()
    return box[area > 0].astype(float) if len(masks) == 1 else box.astype(float)


def box_pairs(pairs: Pairs) -> Iterator[tuple[int, Floats, Floats]]:
    """Each row's predicted and true boxes. The boxes around masks stand in for absent ones."""
    true_boxes, instances = pairs.truth("boxes"), pairs.truth("instances")
    has_boxes, (around, has_target) = pairs.gives("boxes"), pairs.true_box
    square = pairs.benchmark.protocol.instance_canvas == "square"
    for row in np.flatnonzero(pairs.has_true_region).tolist():
        predicted = _boxes_of(pairs.predictions["boxes"], row)
        if not has_boxes[row]:
            predicted = _boxes_around(_masks_of(pairs, pairs.predictions["masks"], row))
        if true_boxes[row].is_valid:
            true = _boxes_of(true_boxes, row)
        elif instances[row].is_valid and not square:
            true = _boxes_around(_masks_of(pairs, instances, row))
        else:
            true = around[row : row + int(has_target[row])]
        yield row, predicted, true


def matched_mask_statistics(pairs: Pairs) -> Computed:
    values: list[float | None] = [None] * len(pairs)
    for row, *sets in mask_pairs(pairs):
        # One empty mask is the usual way to say "nothing there", not an instance.
        predicted, true = (masks[masks.measure()[0] > 0] if len(masks) == 1 else masks for masks in sets)
        if most := max(len(predicted), len(true)):
            values[row] = float(matching.assigned(matching.mask_ious(predicted, true)).sum()) / most
        else:
            values[row] = pairs.benchmark.protocol.empty if pairs.answers_region[row] else 0.0
    return Computed(pairs.has_region, {"matched_mask_iou": pa.array(values, pa.float64())})


def matched_box_statistics(pairs: Pairs) -> Computed:
    """`predicted_boxes` is null for a miss, which tells it from the answer "nothing there"."""
    ious: list[Floats | None] = [None] * len(pairs)
    predicted_count, true_count = np.zeros((2, len(pairs)), np.int64)
    for row, predicted, true in box_pairs(pairs):
        ious[row] = matching.assigned(matching.box_ious(predicted, true))
        predicted_count[row], true_count[row] = len(predicted), len(true)
    columns = {
        "matched_box_ious": pa.array(ious, tables.NUMBERS),
        "predicted_boxes": arrays.where(pairs.has_true_region & pairs.answers_region, predicted_count),
        "true_boxes": arrays.where(pairs.has_true_region, true_count),
    }
    return Computed(pairs.has_region, columns)


MATCHED_MASK = Statistic(
    name="matched_mask",
    columns={"matched_mask_iou": pa.float64()},
    compute=matched_mask_statistics,
    wants="masks",
    refines="mask",
    perfect=lambda protocol: {"matched_mask_iou": perfect_overlap(protocol)},
)
MATCHED_BOX = Statistic(
    name="matched_box",
    columns={"true_boxes": pa.int32(), "predicted_boxes": pa.int32(), "matched_box_ious": tables.NUMBERS},
    compute=matched_box_statistics,
    wants="boxes",
    refines="box",
    perfect=lambda protocol: {
        "matched_box_ious": pl.lit(1.0).repeat_by(pl.col("true_boxes").fill_null(0)),
        "predicted_boxes": pl.col("true_boxes"),
    },
    sql_macros="""
        CREATE MACRO matched_box_iou(ious, predicted, actual, empty := 1) AS
            avg(CASE WHEN greatest(predicted, actual) > 0 THEN coalesce(list_sum(ious), 0) / greatest(predicted, actual)
                WHEN actual = 0 THEN (predicted IS NOT NULL)::INTEGER * empty END);
        CREATE MACRO box_f1(ious, predicted, actual, threshold, empty := 1) AS
            avg(CASE WHEN greatest(predicted, actual) > 0
                THEN 2 * len(list_filter(ious, lambda x: x >= threshold)) / (coalesce(predicted, 0) + actual)
                WHEN actual = 0 THEN (predicted IS NOT NULL)::INTEGER * empty END);
    """,
)

_MATCHES, _PREDICTED, _TRUE = pl.col("matched_box_ious"), pl.col("predicted_boxes"), pl.col("true_boxes")


def _per_box(value: pl.Expr, protocol: Protocol) -> pl.Expr:
    """`value` where there is a box on either side; else the empty value, or 0 for a miss."""
    some = _TRUE + _PREDICTED.fill_null(0) > 0
    return pl.when(some).then(value).when(_TRUE == 0).then(_PREDICTED.is_not_null() * protocol.empty)


@metric("matched_box_iou", needs="matched_box", paper_name="Matched Box IoU")
def matched_box_iou(protocol: Protocol) -> Sums:
    """Mean of each sample's best-assignment box IoU sum, over the larger number of boxes."""
    return mean_of(rounded(_per_box(_MATCHES.list.sum() / pl.max_horizontal(_PREDICTED, _TRUE), protocol), protocol))


@metric("matched_mask_iou", needs="matched_mask", paper_name="Matched Mask IoU")
def matched_mask_iou(protocol: Protocol) -> Sums:
    """Mean of each sample's best-assignment mask IoU sum, over the larger number of masks."""
    return mean_of(rounded(pl.col("matched_mask_iou"), protocol))


@metric("box_f1@T", needs="matched_box", paper_name="Box F1")
def box_f1(protocol: Protocol, threshold: float) -> Sums:
    """Mean of each sample's F1, where an assigned pair of boxes is right if its IoU reaches T."""
    hits = _MATCHES.list.eval(reaches(pl.element(), protocol, threshold)).list.sum()
    return mean_of(_per_box(2 * hits / (_PREDICTED.fill_null(0) + _TRUE), protocol))
