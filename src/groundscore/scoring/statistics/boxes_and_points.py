"""Statistics of one target's box, of a point on it, and of whether it is there at all."""

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Floats
from groundscore.geometry import boxes
from groundscore.scoring import pointing
from groundscore.scoring.metrics import Sums, mean_of, metric, reaches, rounded
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol
from groundscore.scoring.statistic import SampleScore, Statistic


def predicted_box(pairs: Pairs) -> Floats:
    """The box around each prediction's boxes, else around its masks."""
    lists, own = pairs.predictions["boxes"], pairs.gives("boxes")
    predicted = pairs.predicted_mask_box.copy()
    if own.any():
        predicted[own] = boxes.enclosing(arrays.coordinates(lists), arrays.lengths(lists)[own])
    return predicted


def box_statistics(pairs: Pairs) -> Computed:
    (true, has_true), predicted = pairs.true_box, predicted_box(pairs)
    both_empty = pairs.answers_region & ~has_true & ~pairs.gives("boxes") & ~pairs.has_pixels
    iou = np.where(both_empty, pairs.benchmark.protocol.empty, boxes.iou(predicted, true))
    return Computed(pairs.has_region, {"box_iou": arrays.where(pairs.has_true_region, iou)})


def point_statistics(pairs: Pairs) -> Computed:
    hit = arrays.where(pairs.has_true_region, pointing.first_point_hits(pairs))
    return Computed(pointing.has_points(pairs), {"point_hit": hit})


def presence_statistics(pairs: Pairs) -> Computed:
    """`answered_empty` is null for a miss, which is right neither way."""
    able = pairs.has_region | pairs.gives("points")
    known = pairs.has_true_region & (able | pairs.says_nothing_there)
    return Computed(able, {"answered_empty": arrays.where(known, pointing.answers_empty(pairs))})


def perfect_overlap(protocol: Protocol) -> pl.Expr:
    return pl.when("has_target").then(1.0).otherwise(protocol.empty)


ONE_TARGET = ("segmentation", "grounding", "clicking")

BOX = Statistic(
    name="box",
    columns={"box_iou": pa.float64()},
    compute=box_statistics,
    wants="boxes or masks",
    home_tasks=ONE_TARGET,
    is_always_computed=True,
    is_exact=pl.col("box_iou") == 1,
    sample_scores={"box IoU": SampleScore.share(pl.col("box_iou"))},
    perfect=lambda protocol: {"box_iou": perfect_overlap(protocol)},
)
POINT = Statistic(
    name="point",
    version=2,
    # The first version scored a right "nothing there" as a miss.
    earlier_versions={"9f2bcf99fdfc": "answered_empty"},
    columns={"point_hit": pa.bool_()},
    compute=point_statistics,
    wants="points",
    home_tasks=ONE_TARGET,
    is_always_computed=True,
    sample_scores={"point": SampleScore.share(pl.col("point_hit"))},
    perfect=lambda protocol: {"point_hit": pl.lit(True)},
    sql_macros="CREATE MACRO point_acc(point_hit) AS avg(point_hit::INTEGER);",
)
PRESENCE = Statistic(
    name="presence",
    columns={"answered_empty": pa.bool_()},
    compute=presence_statistics,
    wants="geometry",
    home_tasks=ONE_TARGET,
    is_always_computed=True,
    perfect=lambda protocol: {"answered_empty": ~pl.col("has_target")},
    sql_macros="""
        CREATE MACRO n_acc(has_target, answered_empty, status) AS
            avg(CASE WHEN NOT has_target AND status NOT IN ('pending', 'unjudged', 'skipped')
                THEN answered_empty::INTEGER END);
        CREATE MACRO t_acc(has_target, answered_empty, status) AS
            n_acc(NOT has_target, NOT answered_empty, status);
    """,
)


def _answered_as(has_target: bool) -> Sums:
    return mean_of(pl.when(pl.col("has_target") == has_target).then(pl.col("answered_empty") != has_target))


@metric("n_acc", needs="presence", paper_name="N-acc")
def no_target_accuracy(protocol: Protocol) -> Sums:
    """Share of empty truths answered empty."""
    return _answered_as(has_target=False)


@metric("t_acc", needs="presence", paper_name="T-acc")
def target_accuracy(protocol: Protocol) -> Sums:
    """Share of non-empty truths answered non-empty."""
    return _answered_as(has_target=True)


@metric("box_iou", needs="box", paper_name="Box IoU")
def box_iou(protocol: Protocol) -> Sums:
    """Mean IoU of the box around the prediction and the box around the truth."""
    return mean_of(rounded(pl.col("box_iou"), protocol))


@metric("box_prec@T", needs="box", paper_name="Box Prec")
def box_precision(protocol: Protocol, threshold: float) -> Sums:
    """Share of samples whose box IoU reaches T."""
    return mean_of(reaches(pl.col("box_iou"), protocol, threshold))


@metric("point_acc", needs="point", paper_name="Point Acc")
def point_accuracy(protocol: Protocol) -> Sums:
    """Share of samples whose first point lies on the target, or that rightly say there is none."""
    return mean_of(pl.col("point_hit"))
