"""Each model's failures by kind, and what they cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from groundscore.analysis.suspects import Outcomes
from groundscore.core.arrays import Ints
from groundscore.core.errors import InputError
from groundscore.project.sample_filters import SampleFilter
from groundscore.project.stored_results import StoredResults
from groundscore.schemas.names import INCOMPLETE
from groundscore.scoring.aggregate import Figure, aggregate
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_metrics
from groundscore.scoring.diagnosis import diagnose, true_pixels
from groundscore.scoring.error_costs import Costs, error_costs, perfect_frame
from groundscore.scoring.error_kinds import KINDS, NO_ERROR
from groundscore.scoring.metrics import Metric
from groundscore.scoring.results import Result
from groundscore.scoring.sample_scores import sample_scores

# The types of the fields in `Failures.records`. A filter in use adds one of text.
KIND_COLUMNS: dict[str, type] = {
    "benchmark": str, "model": str, "error_kind": str, "count": int, "share": float, "n_scored": int, "metric": str,
    "value": float, "cost": float, "cost_of_all": float, "shortfall": float, "adds_up": bool, "complete": bool,
    "signature": str,
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class ModelFailures:
    model: str
    counts: dict[str, int]  # The number of samples of each kind.
    n: int
    n_scored: int  # Of the `n` samples, those that are right or have a kind.
    complete: bool
    figures: list[Figure]  # One for each metric.
    costs: list[Costs | None]


@dataclass(frozen=True, kw_only=True)
class Failures:
    benchmark: Benchmark
    only: SampleFilter
    metrics: list[Metric]
    outcomes: Outcomes
    models: list[ModelFailures] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def records(self) -> list[dict[str, Any]]:
        """One for each model, metric and kind, even a kind that does not occur."""
        return [
            {
                "benchmark": self.benchmark.name,
                "model": one.model,
                "error_kind": kind,
                "count": count,
                "share": count / one.n_scored if one.n_scored else None,
                "n_scored": one.n_scored,
                "metric": figure.metric,
                "value": figure.value,
                "cost": costs and costs.by_kind[kind],
                "cost_of_all": costs and costs.of_all,
                "shortfall": costs and costs.shortfall,
                "adds_up": costs and costs.adds_up,
                "complete": one.complete,
                "signature": figure.signature,
                **{name: getattr(figure, name) for name in ("where", "answered_by") if getattr(figure, name)},
            }
            for one in self.models
            for figure, costs in zip(one.figures, one.costs, strict=True)
            for kind, count in one.counts.items()
        ]


def find_failures(
    stored: StoredResults,
    name: str,
    globs: Sequence[str],
    metric_names: Sequence[str],
    only: SampleFilter,
    *,
    with_costs: bool = True,
) -> Failures:
    """The failures of the models that match `globs`, on the benchmark `name`. It holds one model's rows at a time."""
    benchmark, models = stored.benchmark(name), stored.scored_models(name, globs)
    if not models:
        raise InputError(f"no such model has scored samples on {name}. `groundscore table {name}` shows which have.")
    metrics = chosen_metrics(benchmark, metric_names)
    failures = Failures(benchmark=benchmark, only=only, metrics=metrics, outcomes=Outcomes(benchmark))
    known_px = np.full(len(benchmark), -1)
    for result in stored.results(benchmark, models, metrics, only):
        whole = stored.as_published(result)
        kinds = diagnose(whole, stored.answers(benchmark, result.model))
        scores, rows = sample_scores(whole), benchmark.rows_of(result.frame["sample_id"].to_arrow())
        failures.outcomes.add(result.model, kinds, scores, rows)
        failures.warnings.extend(result.warnings)
        if with_costs:
            perfect = perfect_frame(result, _true_px(stored, result, rows, known_px))
            n_scored = scores["merit"].gather(rows).count()
            failures.models.append(_model_failures(result, perfect, kinds[rows], n_scored, metrics))
    return failures


def _true_px(stored: StoredResults, result: Result, rows: Ints, known: Ints) -> Ints:
    """They may take masks to find, and are the same for every model. So they are kept in `known`."""
    benchmark, scored_px = result.benchmark, result.frame["scored_px"]
    new = scored_px.is_not_null().to_numpy() & (known[rows] < 0)
    known[rows[new]] = true_pixels(
        benchmark, rows[new], scored_px.filter(new).to_numpy(), lambda: stored.benchmark(benchmark.name, masks=True)
    )
    return known[rows]


def _model_failures(
    result: Result, perfect: pl.DataFrame, kinds: Ints, n_scored: int, metrics: Sequence[Metric]
) -> ModelFailures:
    counts = np.bincount(kinds, minlength=NO_ERROR)[:NO_ERROR].tolist()
    return ModelFailures(
        model=result.model,
        counts=dict(zip(KINDS, counts, strict=True)),
        n=len(kinds),
        n_scored=n_scored,
        complete=not result.frame["status"].is_in(INCOMPLETE).any(),
        figures=aggregate(result, metrics, [()]),
        costs=[error_costs(result, perfect, kinds, metric) for metric in metrics],
    )
