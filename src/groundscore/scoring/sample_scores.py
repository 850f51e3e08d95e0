"""How well a model did on each sample, by the measure that suits the sample's task."""

from typing import NamedTuple

import polars as pl

from groundscore.schemas.names import MISSES, UNSCORED
from groundscore.scoring.choosing import chosen_metrics
from groundscore.scoring.metrics import Sums
from groundscore.scoring.results import Result
from groundscore.scoring.task_kinds import TaskKind


def _f1(shape: str) -> pl.Expr:
    """A sample's F1 at IoU 0.50, since AP has no value on one sample. That threshold is each flag's lowest bit."""
    detections, objects = f"{shape}_detections", f"true_{shape}_labels"
    matched, ignored = (pl.element().struct.field(name) & 1 for name in ("matched", "ignored"))
    hits = pl.col(detections).list.eval(matched * (1 - ignored)).list.sum()
    both = pl.col(detections).list.eval(1 - ignored).list.sum() + pl.col(objects).list.len()
    return pl.when(both > 0).then(2 * hits / both).when(both == 0).then(1.0)


class SampleScore(NamedTuple):
    """One way to say how a model did on a sample."""

    value: pl.Expr
    merit: pl.Expr  # Orders samples of any task: from 0 for the worst to 1 for the best.


def _share(value: pl.Expr) -> SampleScore:
    return SampleScore(value, value)


_RELATIVE_ERROR = pl.col("count_error").abs() / pl.max_horizontal("true_count", 1)
# By the names that task kinds give in `sample_scores`.
_SCORES = {
    "IoU": _share(pl.col("iou")),
    "box IoU": _share(pl.col("box_iou")),
    "point": _share(pl.col("point_hit")),
    "count error": SampleScore(pl.col("count_error"), 1 / (1 + _RELATIVE_ERROR) ** 2),
    "answer": _share(pl.col("correct")),
    "box F1 at 0.5": _share(_f1("box")),
    "mask F1 at 0.5": _share(_f1("mask")),
}
_FOR_ANY_TASK = ("IoU", "box IoU", "point", "count error")


def _scores_of(kind: TaskKind, result: Result) -> dict[str, SampleScore]:
    """The scores that a task kind names, or else each sample's own value of its first headline metric."""
    if kind.sample_scores:
        return {name: _SCORES[name] for name in kind.sample_scores if name in _SCORES}
    (metric,) = chosen_metrics(result.benchmark, kind.headline[:1])
    formula = metric.formula(result.benchmark.protocol)
    if not isinstance(formula, Sums) or metric.statistic not in result.statistics:
        return {}
    value = formula.combine(*(term.cast(pl.Float64) for term in formula.terms))
    merit = value.clip(0, 1) if metric.better == "higher" else 1 / (1 + value.abs())
    return {metric.name: SampleScore(value, merit)}


def sample_scores(result: Result, rows: list[int] | None = None) -> pl.DataFrame:
    """Each sample's `status`, its `measure` and `value`, and a `merit` from 0 to 1. A miss has the merit 0."""
    candidates = [
        (name, score, (pl.col("task") == task) & score.value.is_not_null())
        for task, kind in result.benchmark.tasks.items()
        for name, score in _scores_of(kind, result).items()
    ]
    candidates += [(name, _SCORES[name], _SCORES[name].value.is_not_null()) for name in _FOR_ANY_TASK]
    status = pl.col("status")
    merit = pl.coalesce(pl.when(applies).then(score.merit.cast(pl.Float64)) for _, score, applies in candidates)
    return (result.frame if rows is None else result.frame[rows]).select(
        status,
        measure=pl.coalesce(pl.when(applies).then(pl.lit(name)) for name, _, applies in candidates),
        value=pl.coalesce(pl.when(applies).then(score.value.cast(pl.Float64)) for _, score, applies in candidates),
        merit=pl.when(status.is_in(MISSES)).then(0.0).when(~status.is_in(UNSCORED)).then(merit),
    )
