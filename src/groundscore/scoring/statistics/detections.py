"""Statistics for COCO's average precision: each detection, with the thresholds at which it claims an object."""

import math

import numpy as np
import polars as pl

from groundscore.core import arrays
from groundscore.core.arrays import Bools
from groundscore.geometry.matching import ALL_THRESHOLDS, AP_THRESHOLDS
from groundscore.schemas import tables
from groundscore.scoring.metrics import AveragePrecision, metric
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol
from groundscore.scoring.statistic import SampleScore, Statistic
from groundscore.scoring.statistics.detection_batch import detection_batch


def answers_with_labels(pairs: Pairs) -> Bools:
    """The rows whose prediction has shapes, and labels for them where the truth has several classes."""
    needs_labels = (arrays.lengths(pairs.truth("labels")) > 0) & ~arrays.present(pairs.truth("label"))
    return pairs.has_region & (pairs.gives("labels") | ~needs_labels)


def _detections(pairs: Pairs, shape: str) -> Computed:
    batch = detection_batch(pairs, shape)
    matched, ignored = batch.plain_matches
    ignored = np.where(batch.may_be_unlabelled, ALL_THRESHOLDS & ~matched, ignored)
    detections = batch.listed(batch.kept, tables.DETECTIONS, score=batch.scores, matched=matched, ignored=ignored)
    columns = {f"{shape}_detections": detections, f"true_{shape}_labels": batch.true_labels(~batch.crowd)}
    return Computed(answers_with_labels(pairs), columns)


def box_ap_statistics(pairs: Pairs) -> Computed:
    return _detections(pairs, "box")


def mask_ap_statistics(pairs: Pairs) -> Computed:
    return _detections(pairs, "mask")


def detection_counts(shape: str, bit: int = 0) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """A sample's hits, detections that count, and true objects at one threshold. The lowest bit is IoU 0.50."""
    detections = pl.col(f"{shape}_detections")
    matched, ignored = ((pl.element().struct.field(name) // 2**bit) & 1 for name in ("matched", "ignored"))
    hits = detections.list.eval(matched * (1 - ignored)).list.sum()
    return hits, detections.list.eval(1 - ignored).list.sum(), pl.col(f"true_{shape}_labels").list.len()


def _f1(shape: str) -> pl.Expr:
    """A sample's F1 at IoU 0.50, since AP has no value on one sample."""
    hits, detected, objects = detection_counts(shape)
    return pl.when(detected + objects > 0).then(2 * hits / (detected + objects)).when(objects == 0).then(1.0)


def _finds_all_and_only(shape: str) -> pl.Expr:
    """Whether the detections and the true objects pair off at the highest threshold."""
    hits, detected, objects = detection_counts(shape, len(AP_THRESHOLDS) - 1)
    return (hits == objects) & (hits == detected)


def perfect_detections(objects: str) -> pl.Expr:
    """One for each true object of this column, which matches at every threshold and outranks all others."""
    found = pl.struct(label=pl.element(), score=pl.lit(math.inf), matched=pl.lit(ALL_THRESHOLDS), ignored=pl.lit(0))
    return pl.col(objects).list.eval(found)


BOX_AP = Statistic(
    name="box_ap",
    columns={"box_detections": tables.DETECTIONS, "true_box_labels": tables.TEXTS},
    compute=box_ap_statistics,
    wants="labelled boxes",
    home_tasks=("detection",),
    refines="box",
    sample_scores={"box F1 at 0.5": SampleScore.share(_f1("box"))},
    perfect=lambda protocol: {"box_detections": perfect_detections("true_box_labels")},
)
MASK_AP = Statistic(
    name="mask_ap",
    columns={"mask_detections": tables.DETECTIONS, "true_mask_labels": tables.TEXTS},
    compute=mask_ap_statistics,
    wants="labelled masks",
    home_tasks=("detection",),
    refines="mask",
    is_exact=_finds_all_and_only("mask"),
    sample_scores={"mask F1 at 0.5": SampleScore.share(_f1("mask"))},
    perfect=lambda protocol: {"mask_detections": perfect_detections("true_mask_labels")},
)


@metric("box_ap", needs="box_ap", paper_name="Box AP")
def box_ap(protocol: Protocol) -> AveragePrecision:
    """COCO box AP over IoU 0.50 to 0.95."""
    return AveragePrecision("box_detections", "true_box_labels", range(10))


@metric("box_ap50", needs="box_ap", paper_name="Box AP50")
def box_ap50(protocol: Protocol) -> AveragePrecision:
    """COCO box AP at IoU 0.50."""
    return AveragePrecision("box_detections", "true_box_labels", range(1))


@metric("box_ap75", needs="box_ap", paper_name="Box AP75")
def box_ap75(protocol: Protocol) -> AveragePrecision:
    """COCO box AP at IoU 0.75."""
    return AveragePrecision("box_detections", "true_box_labels", range(5, 6))


@metric("mask_ap", needs="mask_ap", paper_name="Mask AP")
def mask_ap(protocol: Protocol) -> AveragePrecision:
    """COCO mask AP over IoU 0.50 to 0.95."""
    return AveragePrecision("mask_detections", "true_mask_labels", range(10))


@metric("mask_ap50", needs="mask_ap", paper_name="Mask AP50")
def mask_ap50(protocol: Protocol) -> AveragePrecision:
    """COCO mask AP at IoU 0.50."""
    return AveragePrecision("mask_detections", "true_mask_labels", range(1))


@metric("mask_ap75", needs="mask_ap", paper_name="Mask AP75")
def mask_ap75(protocol: Protocol) -> AveragePrecision:
    """COCO mask AP at IoU 0.75."""
    return AveragePrecision("mask_detections", "true_mask_labels", range(5, 6))
