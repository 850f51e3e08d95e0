"""How well a model did on each sample, by the measure that suits the sample's task."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from groundscore.core.errors import GroundscoreError
from groundscore.schemas.names import MISSES, OK
from groundscore.scoring.choosing import chosen_metrics, default_metric_names
from groundscore.scoring.metrics import METRICS, Sums, find_metrics, registered_name
from groundscore.scoring.results import Result
from groundscore.scoring.statistic import SampleScore
from groundscore.scoring.task_kinds import TaskKind

_FOR_ANY_TASK = ("IoU", "box IoU", "point", "count error")


def _named_scores(result: Result, names: Iterable[str]) -> dict[str, SampleScore]:
    """Those of these scores that a statistic of the result defines."""
    defined = {name: score for statistic in result.statistics for name, score in statistic.sample_scores.items()}
    return {name: defined[name] for name in names if name in defined}


def _scores_of(kind: TaskKind, result: Result) -> dict[str, SampleScore]:
    """The scores that a task kind names, or else each sample's own value of its first headline metric."""
    if kind.sample_scores:
        return _named_scores(result, kind.sample_scores)
    try:
        (metric,) = chosen_metrics(result.benchmark, kind.headline[:1])
        formula = metric.formula(result.benchmark.protocol)
        if not isinstance(formula, Sums) or metric.statistic not in result.statistics:
            return {}
        formula.of_rows(result.frame)
    except (GroundscoreError, pl.exceptions.PolarsError):
        return {}  # Tables say what is wrong with the metric. It must not keep the other results out of SQL.
    value = formula.combine(*(term.cast(pl.Float64) for term in formula.terms)).fill_nan(None)
    merit = value.clip(0, 1) if metric.better == "higher" else 1 / (1 + value.abs())
    return {metric.name: SampleScore(value, merit)}


def _scores_of_the_first_metric(result: Result) -> Mapping[str, SampleScore]:
    """A benchmark that is ranked by all of a sample's points must not have its samples judged by the first."""
    first = [name for name in default_metric_names(result.benchmark)[:1] if METRICS.is_built_in(registered_name(name))]
    statistics = (metric.statistic for metric in find_metrics(first))
    return next((one.sample_scores for one in statistics if one.judges_when_first and one in result.statistics), {})


class Measure(NamedTuple):
    name: str
    score: SampleScore
    applies: pl.Expr  # The samples that it judges. No sample has two measures.


def measures(result: Result) -> list[Measure]:
    """Each sample is judged by the first of its task's scores that has a value, and else by the first of any task."""
    frame, tasks = result.frame, result.benchmark.tasks
    candidates: list[tuple[str, SampleScore, str | None]] = [
        (name, score, None) for name, score in _scores_of_the_first_metric(result).items()
    ]
    candidates += [
        (name, score, task) for task, kind in tasks.items() for name, score in _scores_of(kind, result).items()
    ]
    candidates_of_any_task = [(name, score, None) for name, score in _named_scores(result, _FOR_ANY_TASK).items()]
    found: list[Measure] = []
    is_open = np.ones(len(frame), bool)
    for name, score, task in [*candidates, *candidates_of_any_task]:
        if not is_open.any():
            break
        has_value = score.value.is_not_null()
        if task is not None and len(tasks) > 1:
            has_value &= pl.col("task") == task
        applies = is_open & frame.select(has_value).to_series().to_numpy()
        if applies.any():
            found.append(Measure(name, score, pl.lit(pl.Series(applies))))
            is_open &= ~applies
    return found


def _of_each_sample(values: Iterable[tuple[Measure, pl.Expr]], kind: type[pl.DataType]) -> pl.Expr:
    chosen = [pl.when(measure.applies).then(value.cast(kind)) for measure, value in values]
    return pl.coalesce(chosen) if chosen else pl.lit(None, kind)


def _merit(found: list[Measure]) -> pl.Expr:
    merit = _of_each_sample(((measure, measure.score.merit) for measure in found), pl.Float64)
    return pl.when(pl.col("status") == OK).then(merit).when(pl.col("status").is_in(MISSES)).then(0.0)


def sample_merits(result: Result) -> pl.Series:
    """SQL's `sample_score`, which is the `merit` of `sample_scores`."""
    return result.frame.select(sample_score=_merit(measures(result))).to_series()


def sample_scores(result: Result, rows: list[int] | None = None) -> pl.DataFrame:
    """Each sample's `status`, its `measure` and `value`, and a `merit` from 0 to 1. A miss has the merit 0."""
    if rows is not None:
        result = replace(result, frame=result.frame[rows])
    found = measures(result)
    return result.frame.select(
        "status",
        measure=_of_each_sample(((measure, pl.lit(measure.name)) for measure in found), pl.String),
        value=_of_each_sample(((measure, measure.score.value) for measure in found), pl.Float64),
        merit=_merit(found),
    )
