"""Statistics for COCO's average precision: each detection, with the thresholds at which it claims an object."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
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

_COCO_DETECTIONS_PER_LABEL = 100
_LVIS_DETECTIONS_PER_IMAGE = 300
ALL_THRESHOLDS = 2 ** len(matching.AP_THRESHOLDS) - 1


@dataclass(frozen=True, kw_only=True)
class DetectionSample:
    """One sample's detections and true objects. Methods name detections by their places in `labels`."""

    row: int
    predicted: Floats | Masks
    labels: list[str]
    scores: Floats
    true: Floats | Masks
    true_labels: list[str]
    crowd: Bools
    absent_labels: list[str] | None
    partial_labels: list[str]

    @property
    def is_federated(self) -> bool:
        """Whether the image was checked for only some classes, as in LVIS."""
        return self.absent_labels is not None

    def best_first(self) -> Ints:
        return np.argsort(-self.scores, kind="stable")

    def kept(self) -> Ints:
        """The detections that count, best first."""
        order: list[int] = self.best_first().tolist()
        if self.absent_labels is not None:
            asked = {*self.true_labels, *self.absent_labels}
            best = order[:_LVIS_DETECTIONS_PER_IMAGE]
            return np.array([number for number in best if self.labels[number] in asked], np.int64)
        seen: Counter[str] = Counter()
        kept = []
        for number in order:
            seen[self.labels[number]] += 1
            if seen[self.labels[number]] <= _COCO_DETECTIONS_PER_LABEL:
                kept.append(number)
        return np.array(kept, np.int64)

    def ious(self, numbers: Ints) -> Floats:
        """(detections, true objects), with 0 between different classes."""
        same_class = np.array(self.labels, object)[numbers][:, None] == np.array(self.true_labels, object)[None]
        ious_of: Any = matching.mask_ious if isinstance(self.true, Masks) else matching.box_ious
        ious: Floats = ious_of(self.predicted[numbers], self.true, self.crowd) * same_class
        return ious

    def may_be_unlabelled(self, numbers: Ints) -> Bools:
        """Where a class is not labelled in full, a detection that hits nothing may still be right."""
        return np.array([self.labels[number] in self.partial_labels for number in numbers.tolist()], bool)

    def detections(self, numbers: Ints, matched: Ints, ignored: Ints) -> list[dict[str, Any]]:
        """A cell of `tables.DETECTIONS`."""
        rows = zip(numbers.tolist(), self.scores[numbers].tolist(), matched.tolist(), ignored.tolist(), strict=True)
        return [
            {"label": self.labels[number], "score": score, "matched": hits, "ignored": passes}
            for number, score, hits, passes in rows
        ]

    def objects(self, counted: Bools) -> list[str]:
        """The classes of these true objects."""
        return [label for label, counts in zip(self.true_labels, counted.tolist(), strict=True) if counts]


def _class_names(labels: list[str | None] | None) -> list[str]:
    return [(label or "").strip().casefold() for label in labels or []]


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


def detection_samples(pairs: Pairs, shape: str) -> Iterator[DetectionSample]:
    """The samples whose truth supports AP on this shape, which is "box" or "mask"."""
    names = ("sample_id", "label", "labels", "crowd", "absent_labels", "partial_labels", "has_target")
    truths = pa.record_batch({name: pairs.truth(name) for name in names}).to_pylist()
    answers = pairs.predictions.select(["labels", "scores"]).to_pylist()
    for row, predicted, listed in box_pairs(pairs) if shape == "box" else mask_pairs(pairs):
        truth, answer, count = truths[row], answers[row], len(predicted)
        true = listed if truth["has_target"] or truth["labels"] else listed[:0]
        yield DetectionSample(
            row=row,
            predicted=predicted,
            labels=_given_labels(truth, answer)[:count] or _class_names([truth["label"]] * count),
            scores=np.array((answer["scores"] or [1.0] * count)[:count]),
            true=true,
            true_labels=_true_labels(truth, len(true)),
            crowd=np.array((truth["crowd"] or [False] * len(true))[: len(true)], bool),
            absent_labels=None if truth["absent_labels"] is None else _class_names(truth["absent_labels"]),
            partial_labels=_class_names(truth["partial_labels"]),
        )


def answers_with_labels(pairs: Pairs) -> Bools:
    """The rows whose prediction has shapes, and labels for them where the truth has several classes."""
    needs_labels = (arrays.lengths(pairs.truth("labels")) > 0) & ~arrays.present(pairs.truth("label"))
    return pairs.has_region & (pairs.gives("labels") | ~needs_labels)


def _detections(pairs: Pairs, shape: str) -> Computed:
    found: list[list[dict[str, Any]] | None] = [None] * len(pairs)
    objects: list[list[str] | None] = [None] * len(pairs)
    for sample in detection_samples(pairs, shape):
        kept = sample.kept()
        matched, ignored = matching.greedy_matches(sample.ious(kept), sample.crowd)
        if sample.partial_labels:
            ignored = np.where(sample.may_be_unlabelled(kept), ALL_THRESHOLDS & ~matched, ignored)
        found[sample.row], objects[sample.row] = (
            sample.detections(kept, matched, ignored),
            sample.objects(~sample.crowd),
        )
    detections, true_objects = pa.array(found, tables.DETECTIONS), pa.array(objects, tables.TEXTS)
    columns = {f"{shape}_detections": detections, f"true_{shape}_labels": true_objects}
    return Computed(answers_with_labels(pairs), columns)


def box_ap_statistics(pairs: Pairs) -> Computed:
    return _detections(pairs, "box")


def mask_ap_statistics(pairs: Pairs) -> Computed:
    return _detections(pairs, "mask")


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
