"""COCO's average precision and recall, from the per-detection matches that each score row keeps."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from groundscore.core.arrays import Ints
from groundscore.core.sorting import highest_first, stable_order
from groundscore.geometry.matching import AP_THRESHOLDS
from groundscore.scoring.metrics import AveragePrecision, AverageRecall, Ranked

_RECALLS = np.linspace(0, 1, 101)


def _class_aps(places: Ints, matched: Ints, ignored: Ints, objects: int, bits: Sequence[int]) -> list[float]:
    """The AP at each threshold. `places` counts from 1 in the class's ranking, of which plain misses are left out."""
    masks = (1 << np.array(bits, matched.dtype))[:, None]
    is_hit = (matched & ~ignored & masks) != 0
    hits, counted_so_far = is_hit.cumsum(axis=1), places - ((ignored & masks) != 0).cumsum(axis=1)
    # Precision peaks only at hits. The last column is for the recalls that are never reached.
    precision = np.zeros((len(masks), len(places) + 1))
    np.divide(hits, counted_so_far, out=precision[:, :-1], where=is_hit)
    best_from_here = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    hits_needed = np.searchsorted(np.arange(objects + 1) / objects, _RECALLS, side="left")
    at_recalls = np.array([best[row.searchsorted(hits_needed)] for best, row in zip(best_from_here, hits, strict=True)])
    return list(at_recalls.mean(axis=1).tolist())


def mean_over_classes(scores: pl.DataFrame, formula: Ranked) -> float | None:
    """The mean over the classes that have a true object."""
    scores = scores.filter(pl.col(formula.detections).is_not_null())
    objects = dict(scores[formula.objects].explode(empty_as_null=False).drop_nulls().value_counts().iter_rows())
    if not objects:
        return None
    detections = scores[formula.detections].explode(empty_as_null=False).drop_nulls().struct.unnest()
    if isinstance(formula, AverageRecall):
        return _average_recall(detections, objects, formula)
    return _average_precision(detections, objects, formula)


def _average_recall(detections: pl.DataFrame, objects: dict[str, int], formula: AverageRecall) -> float:
    if formula.limit is not None:
        detections = detections.filter(pl.col("rank") <= formula.limit)
    hits = detections.group_by("label").agg(pl.col("matched").bitwise_count_ones().cast(pl.Int64).sum())
    recalls = (count / objects[label] for label, count in hits.sort("label").iter_rows() if label in objects)
    return float(sum(recalls)) / len(objects) / len(AP_THRESHOLDS)


def _average_precision(detections: pl.DataFrame, objects: dict[str, int], formula: AveragePrecision) -> float:
    """Equal scores rank in the samples' order."""
    # The classes that have no true object share the last number.
    classes = detections["label"].cast(pl.Enum(list(objects)), strict=False).to_physical().cast(pl.Int64)
    numbers = classes.fill_null(len(objects)).to_numpy()
    of_classes = np.split(stable_order(numbers), np.bincount(numbers, minlength=len(objects)).cumsum())
    scores, matched, ignored = (detections[name].to_numpy() for name in ("score", "matched", "ignored"))
    sums = {}
    for count, rows in zip(objects.values(), of_classes, strict=False):
        if len(rows):
            ranking = rows[highest_first(scores[rows])]
            hit_at, ignored_at = matched[ranking], ignored[ranking]
            (notable,) = (hit_at | ignored_at).nonzero()
            ranked = notable + 1, hit_at[notable], ignored_at[notable]
            sums[-scores[ranking[0]], ranking[0]] = sum(_class_aps(*ranked, count, formula.threshold_bits))
    # The classes are added in the order of their best detections, which settles the last digit.
    total = 0.0
    for best_detection in sorted(sums):
        total += sums[best_detection]
    return total / len(objects) / len(formula.threshold_bits)
