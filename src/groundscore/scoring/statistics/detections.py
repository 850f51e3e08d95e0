"""Statistics for COCO's average precision: each detection, with the thresholds at which it claims an object."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.errors import InputError
from groundscore.geometry import matching
from groundscore.geometry.masks import Masks
from groundscore.schemas import tables
from groundscore.scoring.metrics import AveragePrecision, metric
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol
from groundscore.scoring.statistic import SampleScore, Statistic
from groundscore.scoring.statistics.matched_instances import box_pairs, mask_pairs

Shapes = TypeVar("Shapes", Floats, Masks)


_COCO_DETECTIONS_PER_LABEL = 100


_LVIS_DETECTIONS_PER_IMAGE = 300


_ALL_THRESHOLDS = 2 ** len(matching.AP_THRESHOLDS) - 1


def _class_names(labels: list[str | None] | None) -> list[str]:
    return [(label or "").strip().casefold() for label in labels or []]


def _kept_detections(labels: list[str], scores: Floats, asked: set[str] | None) -> Ints:
    """The detections that count, best first. `asked` holds the classes that a federated image was checked for."""
    order: list[int] = np.argsort(-scores, kind="stable").tolist()
    if asked is not None:
        return np.array([number for number in order[:_LVIS_DETECTIONS_PER_IMAGE] if labels[number] in asked], np.int64)
    seen: Counter[str] = Counter()
    kept = []
    for number in order:
        seen[labels[number]] += 1
        if seen[labels[number]] <= _COCO_DETECTIONS_PER_LABEL:
            kept.append(number)
    return np.array(kept, np.int64)


def _true_labels(truth: dict[str, Any], count: int) -> list[str]:
    """The class of each true instance. Without labels of their own, all are of the sample's `label`."""
    if not count:
        return []
    labels = _class_names(truth["labels"] or [truth["label"]] * count)
    if len(labels) != count:
        raise InputError(
            f'the truth of id "{truth["sample_id"]}" has unequal numbers of labels, boxes and masks. AP needs one each.'
        )
    return labels


def _given_labels(truth: dict[str, Any], answer: dict[str, Any]) -> list[str]:
    """The model's labels. A truth without instance labels asks for one class, whatever the model calls it."""
    asks_for_one_class = truth["labels"] is None and (truth["has_target"] or truth["label"] is not None)
    return [] if asks_for_one_class else _class_names(answer["labels"])


def _match_sample(
    truth: dict[str, Any],
    answer: dict[str, Any],
    predicted: Shapes,
    true: Shapes,
    ious_of: Callable[[Shapes, Shapes, Bools], Floats],
) -> tuple[list[dict[str, Any]], list[str]]:
    """One sample's detections with their matches, and the classes of its true objects."""
    true_labels: list[str] = _true_labels(truth, len(true))
    crowd = np.array((truth["crowd"] or [False] * len(true))[: len(true)], bool)
    labels = _given_labels(truth, answer)[: len(predicted)] or _class_names([truth["label"]] * len(predicted))
    scores = np.array((answer["scores"] or [1.0] * len(predicted))[: len(predicted)])
    is_federated = truth["absent_labels"] is not None
    checked_for = {*true_labels, *_class_names(truth["absent_labels"])} if is_federated else None

    kept = _kept_detections(labels, scores, checked_for)
    same_class = np.array(labels, object)[kept][:, None] == np.array(true_labels, object)[None]
    matched, ignored = matching.greedy_matches(ious_of(predicted[kept], true, crowd) * same_class, crowd)
    partly_labelled, detections = _class_names(truth["partial_labels"]), []
    for number, hits, passes in zip(kept, matched.tolist(), ignored.tolist(), strict=True):
        # Where a class is not labelled in full, a detection that hits nothing may still be right.
        uncounted = _ALL_THRESHOLDS & ~hits if labels[number] in partly_labelled else passes
        detections.append({"label": labels[number], "score": scores[number], "matched": hits, "ignored": uncounted})
    return detections, [label for label, is_crowd in zip(true_labels, crowd, strict=True) if not is_crowd]


def _detections(
    pairs: Pairs,
    shape: str,
    instances: Iterator[tuple[int, Shapes, Shapes]],
    ious_of: Callable[[Shapes, Shapes, Bools], Floats],
) -> Computed:
    names = ("sample_id", "label", "labels", "crowd", "absent_labels", "partial_labels", "has_target")
    truths = pa.record_batch({name: pairs.truth(name) for name in names}).to_pylist()
    answers = pairs.predictions.select(["labels", "scores"]).to_pylist()
    found: list[list[dict[str, Any]] | None] = [None] * len(pairs)
    objects: list[list[str] | None] = [None] * len(pairs)
    able = pairs.has_region.copy()
    for row, predicted, true in instances:
        truth, answer = truths[row], answers[row]
        has_objects = truth["has_target"] or truth["labels"]
        found[row], objects[row] = _match_sample(truth, answer, predicted, true if has_objects else true[:0], ious_of)
        if truth["labels"] and truth["label"] is None and not _given_labels(truth, answer):
            able[row] = False
    detections, true_objects = pa.array(found, tables.DETECTIONS), pa.array(objects, tables.TEXTS)
    return Computed(able, {f"{shape}_detections": detections, f"true_{shape}_labels": true_objects})


def box_ap_statistics(pairs: Pairs) -> Computed:
    return _detections(pairs, "box", box_pairs(pairs), matching.box_ious)


def mask_ap_statistics(pairs: Pairs) -> Computed:
    return _detections(pairs, "mask", mask_pairs(pairs), matching.mask_ious)


def detection_counts(shape: str) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """A sample's hits, detections that count, and true objects at IoU 0.50, which is each flag's lowest bit."""
    detections = pl.col(f"{shape}_detections")
    matched, ignored = (pl.element().struct.field(name) & 1 for name in ("matched", "ignored"))
    hits = detections.list.eval(matched * (1 - ignored)).list.sum()
    return hits, detections.list.eval(1 - ignored).list.sum(), pl.col(f"true_{shape}_labels").list.len()


def _f1(shape: str) -> pl.Expr:
    """A sample's F1 at IoU 0.50, since AP has no value on one sample."""
    hits, detected, objects = detection_counts(shape)
    return pl.when(detected + objects > 0).then(2 * hits / (detected + objects)).when(objects == 0).then(1.0)


def _perfect_detections(shape: str) -> dict[str, pl.Expr]:
    """One for each true object, which matches at every threshold and outranks all others."""
    found = pl.struct(label=pl.element(), score=pl.lit(math.inf), matched=pl.lit(_ALL_THRESHOLDS), ignored=pl.lit(0))
    return {f"{shape}_detections": pl.col(f"true_{shape}_labels").list.eval(found)}


BOX_AP = Statistic(
    name="box_ap",
    columns={"box_detections": tables.DETECTIONS, "true_box_labels": tables.TEXTS},
    compute=box_ap_statistics,
    wants="labelled boxes",
    home_tasks=("detection",),
    refines="box",
    sample_scores={"box F1 at 0.5": SampleScore.share(_f1("box"))},
    perfect=lambda protocol: _perfect_detections("box"),
)
MASK_AP = Statistic(
    name="mask_ap",
    columns={"mask_detections": tables.DETECTIONS, "true_mask_labels": tables.TEXTS},
    compute=mask_ap_statistics,
    wants="labelled masks",
    home_tasks=("detection",),
    refines="mask",
    sample_scores={"mask F1 at 0.5": SampleScore.share(_f1("mask"))},
    perfect=lambda protocol: _perfect_detections("mask"),
)


@metric("box_ap", needs="box_ap", paper_name="Box AP")
def box_ap(protocol: Protocol) -> AveragePrecision:
    """COCO box AP over IoU 0.50 to 0.95."""
    return AveragePrecision("box_detections", "true_box_labels", range(10))


@metric("box_ap50", needs="box_ap", paper_name="Box AP50")
def box_ap50(protocol: Protocol) -> AveragePrecision:
    """COCO box AP at IoU 0.50."""
    return AveragePrecision("box_detections", "true_box_labels", range(1))


@metric("mask_ap", needs="mask_ap", paper_name="Mask AP")
def mask_ap(protocol: Protocol) -> AveragePrecision:
    """COCO mask AP over IoU 0.50 to 0.95."""
    return AveragePrecision("mask_detections", "true_mask_labels", range(10))


@metric("mask_ap50", needs="mask_ap", paper_name="Mask AP50")
def mask_ap50(protocol: Protocol) -> AveragePrecision:
    """COCO mask AP at IoU 0.50."""
    return AveragePrecision("mask_detections", "true_mask_labels", range(1))
