"""SA-Co's metrics: whether a concept is there (IL_MCC), how well its instances are found (pmF1), and their product."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools
from groundscore.geometry.matching import AP_THRESHOLDS
from groundscore.schemas import tables
from groundscore.scoring import error_kinds as kinds
from groundscore.scoring.concepts import CONCEPT_TASKS, F1_EPSILON, MCC_EPSILON
from groundscore.scoring.metrics import Sums, metric, reaches
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol
from groundscore.scoring.statistic import SampleScore, Statistic
from groundscore.scoring.statistics import concept_tracks
from groundscore.scoring.statistics.concept_matches import ImageInstances, Match

_THRESHOLDS: list[float] = AP_THRESHOLDS.tolist()


class _Columns(NamedTuple):
    """The names of a statistic's columns."""

    true: str
    predicted: str  # Null for a miss, which tells it from the answer "nothing there".
    ious: str
    annotator: str

    def types(self) -> dict[str, pa.DataType]:
        return dict(zip(self, (pa.int32(), pa.int32(), tables.NUMBERS, pa.int32()), strict=True))


_MASKS = _Columns("concept_true", "concept_predicted", "concept_ious", "concept_annotator")
_BOXES = _Columns("concept_box_true", "concept_box_predicted", "concept_box_ious", "concept_box_annotator")


def _computed(columns: _Columns, matches: dict[int, Match], is_answer: Bools) -> Computed:
    """`matches` has the rows whose truth supports the statistic."""
    applies = np.zeros(len(is_answer), bool)
    applies[list(matches)] = True
    true, predicted, annotator = np.zeros((3, len(is_answer)), np.int64)
    for row, match in matches.items():
        true[row], predicted[row], annotator[row] = match.true, match.predicted, match.annotator
    ious = np.concatenate([np.zeros(0), *(matches[row].ious for row in sorted(matches))])
    values = {
        columns.true: arrays.where(applies, true),
        columns.predicted: arrays.where(applies & is_answer, predicted),
        columns.ious: arrays.nest(ious, np.minimum(true, predicted), applies),
        columns.annotator: arrays.where(applies, annotator),
    }
    return Computed(is_answer, values)


def _rows(wanted: Bools) -> list[int]:
    return np.flatnonzero(wanted).tolist()


def concept_mask_statistics(pairs: Pairs) -> Computed:
    is_video, images = pairs.scored & arrays.present(pairs.truth("tracks")), ImageInstances(pairs)
    is_answer = np.where(is_video, arrays.present(pairs.predictions["tracks"]), pairs.answers_region)
    matches = {row: images.mask_match(row, is_answer=is_answer[row]) for row in _rows(pairs.has_true_mask)}
    matches |= {row: concept_tracks.mask_match(pairs, row, is_answer=is_answer[row]) for row in _rows(is_video)}
    return _computed(_MASKS, matches, is_answer)


def concept_box_statistics(pairs: Pairs) -> Computed:
    is_video, images = pairs.scored & arrays.present(pairs.truth("tracks")), ImageInstances(pairs)
    has_tracks = arrays.present(pairs.predictions["tracks"]) | arrays.present(pairs.predictions["own_fields"])
    is_answer = np.where(is_video, has_tracks, pairs.answers_region)
    matches = {row: images.box_match(row, is_answer=is_answer[row]) for row in _rows(pairs.has_true_region)}
    matches |= {row: concept_tracks.box_match(pairs, row, is_answer=is_answer[row]) for row in _rows(is_video)}
    return _computed(_BOXES, matches, is_answer)


def _hits(columns: _Columns, protocol: Protocol, threshold: float) -> pl.Expr:
    return pl.col(columns.ious).list.eval(reaches(pl.element(), protocol, threshold)).list.sum()


def _sample_f1(columns: _Columns) -> pl.Expr:
    """A sample's mean F1 over the thresholds, and 1 for a right "nothing there"."""
    true, predicted = pl.col(columns.true), pl.col(columns.predicted)
    hits = pl.sum_horizontal(_hits(columns, Protocol(name=""), threshold) for threshold in _THRESHOLDS)
    both = true + predicted.fill_null(0)
    return pl.when(both > 0).then(2 * hits / both / len(_THRESHOLDS)).when(true == 0).then(predicted.is_not_null())


def _error_kind(columns: _Columns, protocol: Protocol) -> pl.Expr:
    true, predicted = pl.col(columns.true), pl.col(columns.predicted)
    hits, close = (_hits(columns, protocol, iou) for iou in (kinds.RIGHT_IOU, kinds.NEAR_IOU))
    cases = (
        (predicted.is_null(), kinds.NO_ANSWER),
        ((hits == true) & (hits == predicted), kinds.NO_ERROR),
        (true == 0, kinds.FALSE_PRESENCE),
        (predicted == 0, kinds.FALSE_ABSENCE),
        (close == 0, kinds.WRONG_OBJECT),
        (predicted < true, kinds.MISSED_INSTANCES),
        (predicted > true, kinds.EXTRA_INSTANCES),
        (close == true, kinds.NEAR_MISS),
    )
    return pl.coalesce(*(pl.when(condition).then(kind) for condition, kind in cases), pl.lit(kinds.WRONG_OBJECT))


def _perfect(columns: _Columns) -> dict[str, pl.Expr]:
    true = pl.col(columns.true)
    return {columns.predicted: true, columns.ious: pl.lit(1.0).repeat_by(true.fill_null(0))}


def _sql_macros() -> str:
    # As text, since DuckDB would read the thresholds as decimals and lose their last digit.
    f1s = ", ".join(
        f"concept_f1(sum(len(list_filter(ious, lambda x: x >= '{threshold!r}'::DOUBLE))), "
        "sum((actual > 0)::INTEGER * coalesce(predicted, 0)), sum(actual))"
        for threshold in _THRESHOLDS
    )
    return f"""
        CREATE MACRO concept_f1(hits, predicted, actual) AS
            2 * (hits / (predicted + {F1_EPSILON}::DOUBLE)) * (hits / (actual + {F1_EPSILON}::DOUBLE))
            / (hits / (predicted + {F1_EPSILON}::DOUBLE) + hits / (actual + {F1_EPSILON}::DOUBLE) + {F1_EPSILON});
        CREATE MACRO concept_mcc(tp, fp, fn, tn) AS
            (tp * tn - fp * fn) / (sqrt((tp + fp)::DOUBLE * (tp + fn) * (tn + fp) * (tn + fn)) + {MCC_EPSILON});
        CREATE MACRO pmf1(ious, predicted, actual) AS CASE WHEN sum(actual) > 0 THEN list_avg([{f1s}]) END;
        CREATE MACRO il_mcc(predicted, actual) AS concept_mcc(
            sum((actual > 0)::INTEGER * (coalesce(predicted, 0) > 0)::INTEGER),
            sum((actual = 0)::INTEGER * (coalesce(predicted, 1) > 0)::INTEGER),
            sum((actual > 0)::INTEGER * (coalesce(predicted, 0) = 0)::INTEGER),
            sum((actual = 0)::INTEGER * (coalesce(predicted, 1) = 0)::INTEGER));
        CREATE MACRO cgf1(ious, predicted, actual) AS
            coalesce(pmf1(ious, predicted, actual), 0) * il_mcc(predicted, actual);
    """


CONCEPT = Statistic(
    name="concept",
    columns=_MASKS.types(),
    compute=concept_mask_statistics,
    wants="masks",
    home_tasks=CONCEPT_TASKS,
    refines="mask",
    sample_scores={"concept F1": SampleScore.share(_sample_f1(_MASKS), lambda rules: _error_kind(_MASKS, rules))},
    perfect=lambda protocol: _perfect(_MASKS),
    sql_macros=_sql_macros(),
)
CONCEPT_BOX = Statistic(
    name="concept_box",
    columns=_BOXES.types(),
    compute=concept_box_statistics,
    wants="boxes",
    home_tasks=CONCEPT_TASKS,
    refines="box",
    sample_scores={"concept box F1": SampleScore.share(_sample_f1(_BOXES), lambda rules: _error_kind(_BOXES, rules))},
    perfect=lambda protocol: _perfect(_BOXES),
)


def _presence_terms(columns: _Columns) -> tuple[pl.Expr, ...]:
    """True positives, false positives, false negatives and true negatives. A miss is the wrong answer."""
    is_there = pl.col(columns.true) > 0
    is_found = (pl.col(columns.predicted) > 0).fill_null(~is_there)
    return is_there & is_found, ~is_there & is_found, is_there & ~is_found, ~is_there & ~is_found


def _mcc(*counts: pl.Expr) -> pl.Expr:
    tp, fp, fn, tn = (count.cast(pl.Float64) for count in counts)  # Their product would overflow as an integer.
    spread = ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)).sqrt()
    return pl.when(tp + fp + fn + tn > 0).then((tp * tn - fp * fn) / (spread + MCC_EPSILON))


def _il_mcc(columns: _Columns) -> Sums:
    terms = _presence_terms(columns)
    return Sums(terms, _mcc, of_one=terms[0] | terms[3])


def _instance_terms(columns: _Columns, protocol: Protocol) -> tuple[pl.Expr, ...]:
    """The true instances, those predicted where there is a true one, and the hits at each threshold."""
    true = pl.col(columns.true)
    hits = (_hits(columns, protocol, threshold) for threshold in _THRESHOLDS)
    return true, pl.when(true > 0).then(columns.predicted), *hits


def _mean_f1(true: pl.Expr, predicted: pl.Expr, hits: Sequence[pl.Expr]) -> pl.Expr:
    f1s = []
    for count in hits:
        precision, recall = count / (predicted + F1_EPSILON), count / (true + F1_EPSILON)
        f1s.append(2 * precision * recall / (precision + recall + F1_EPSILON))
    return pl.mean_horizontal(f1s)


def _pmf1(columns: _Columns, protocol: Protocol) -> Sums:
    def combine(true: pl.Expr, predicted: pl.Expr, *hits: pl.Expr) -> pl.Expr:
        return pl.when(true > 0).then(_mean_f1(true, predicted, hits))

    return Sums(_instance_terms(columns, protocol), combine)


def _cgf1(columns: _Columns, protocol: Protocol) -> Sums:
    def combine(*sums: pl.Expr) -> pl.Expr:
        true, predicted, *hits = sums[4:]
        return _mcc(*sums[:4]) * _mean_f1(true, predicted, hits)

    return Sums((*_presence_terms(columns), *_instance_terms(columns, protocol)), combine, of_one=_sample_f1(columns))


@metric("cgf1", needs="concept", paper_name="cgF1")
def cgf1(protocol: Protocol) -> Sums:
    """SA-Co's classification-gated F1 on masks: pmF1 times IL_MCC."""
    return _cgf1(_MASKS, protocol)


@metric("pmf1", needs="concept", paper_name="pmF1")
def pmf1(protocol: Protocol) -> Sums:
    """F1 of the masks, pooled over the samples that have a target and averaged over IoU 0.50 to 0.95."""
    return _pmf1(_MASKS, protocol)


@metric("il_mcc", needs="concept", paper_name="IL_MCC")
def il_mcc() -> Sums:
    """Matthews correlation between a sample having a target and the model finding any."""
    return _il_mcc(_MASKS)


@metric("box_cgf1", needs="concept_box", paper_name="Box cgF1")
def box_cgf1(protocol: Protocol) -> Sums:
    """SA-Co's classification-gated F1 on boxes: their pmF1 times their IL_MCC."""
    return _cgf1(_BOXES, protocol)


@metric("box_pmf1", needs="concept_box", paper_name="Box pmF1")
def box_pmf1(protocol: Protocol) -> Sums:
    """F1 of the boxes, pooled over the samples that have a target and averaged over IoU 0.50 to 0.95."""
    return _pmf1(_BOXES, protocol)


@metric("box_il_mcc", needs="concept_box", paper_name="Box IL_MCC")
def box_il_mcc() -> Sums:
    """IL_MCC where boxes choose each sample's annotator. With one annotator it equals il_mcc."""
    return _il_mcc(_BOXES)
