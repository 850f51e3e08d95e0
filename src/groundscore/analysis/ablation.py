"""What each answering strategy gains over asking the same model directly, and what it costs."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from groundscore.analysis.same_samples import on_same_samples
from groundscore.core.errors import InputError
from groundscore.core.ordering import natural_key
from groundscore.project.sample_filters import SampleFilter
from groundscore.project.stored_results import StoredResults
from groundscore.schemas.names import REFINING_STEPS, UNSCORED
from groundscore.scoring.aggregate import Figure, aggregate
from groundscore.scoring.choosing import chosen_metrics
from groundscore.scoring.metrics import Metric
from groundscore.scoring.results import Result
from groundscore.store.journal import Journal

_STRATEGIES = ("direct", "vote", "self-refine", "smec")


@dataclass(kw_only=True)
class Ablation:
    """One metric of one model."""

    model: str
    strategy: str
    rounds: int | None
    metric: str
    value: float | None
    gain: float | None  # Over the same model asked directly; None unless both are complete.
    n: int | None
    n_ok: int | None
    complete: bool
    calls_per_sample: float
    tokens_per_sample: float
    where: str | None = None  # The filter that chose the samples, if any.


def ablation_of(
    stored: StoredResults, name: str, models: Sequence[str], metric_names: Sequence[str], only: SampleFilter
) -> tuple[list[Ablation], list[Metric]]:
    """The rows of each model with a strategy, after those of its direct baseline, and the metrics that they show."""
    benchmark = stored.benchmark(name)
    baselines = _baselines(stored, name, models)
    about = {model: stored.head.units[name][model].about for model in baselines}

    def place_in_table(model: str) -> tuple[object, int, int]:
        strategy = _STRATEGIES.index(about[model]["strategy"])
        return natural_key(baselines[model] or model), strategy, about[model]["rounds"] or 0

    metrics = chosen_metrics(benchmark, metric_names)
    rows: dict[tuple[str | None, str], Ablation] = {}
    unscored = {}
    in_order = sorted(baselines, key=place_in_table)
    for result in on_same_samples(stored, benchmark, in_order, metrics, only, tested=in_order, scores_of=None):
        model = result.model
        calls, tokens = _calls_and_tokens(stored, result)
        unscored[model] = result.frame["status"].is_in(UNSCORED)
        for figure in aggregate(result, metrics, [()]):
            baseline = rows.get((baselines[model], figure.metric))
            gain = None
            if baseline is not None and unscored[baseline.model].equals(unscored[model]):
                gain = _gain(figure, baseline)
            rows[model, figure.metric] = Ablation(
                model=model,
                strategy=about[model]["strategy"],
                rounds=about[model]["rounds"],
                metric=figure.metric,
                value=figure.value,
                gain=gain,
                n=figure.n,
                n_ok=figure.n_ok,
                complete=figure.complete,
                calls_per_sample=calls,
                tokens_per_sample=tokens,
                where=figure.where,
            )
    with_values = {row.metric for row in rows.values() if row.value is not None}
    if not with_values:
        return list(rows.values()), metrics
    shown = [metric for metric in metrics if metric.name in with_values]
    return [row for row in rows.values() if row.metric in with_values], shown


def _gain(figure: Figure, baseline: Ablation) -> float | None:
    if figure.value is None or baseline.value is None or not (figure.complete and baseline.complete):
        return None
    return figure.value - baseline.value


def _baselines(stored: StoredResults, name: str, globs: Sequence[str]) -> dict[str, str | None]:
    """Each model of the table with its baseline, if it has one. A baseline is its own."""
    records = stored.head.units.get(name, {})
    baselines = {
        model: _baseline(stored, name, model)
        for model in stored.model_names(name, globs)
        if records[model].about.get("strategy") not in (None, "direct")
    }
    if not baselines:
        raise InputError(
            f'no model on {name} has a strategy. Add a variant with `from` and strategy = "smec", and run.'
        )
    return baselines | {baseline: baseline for baseline in baselines.values() if baseline}


def _baseline(stored: StoredResults, name: str, model: str) -> str | None:
    """The same model asked directly: its nearest such ancestor, else any entry that shares its journal."""
    records, entries = stored.head.units[name], stored.project.settings.models
    lineage = [model]
    while lineage[-1] in entries and (parent := entries[lineage[-1]].parent):
        lineage.append(parent)
    for other in (*lineage, *records):
        record = records.get(other)
        if record and record.journal == records[model].journal and record.about.get("strategy") == "direct":
            return other
    return None


def _calls_and_tokens(stored: StoredResults, result: Result) -> tuple[float, float]:
    """Calls and tokens per sample as if the model ran alone, without those of a segmenter, a judge or an extractor."""
    asked = result.frame.filter(~pl.col("status").is_in(["pending", "skipped"]))["sample_id"]
    rows = stored.unit(result.benchmark, result.model).prediction_frame(["calls"])
    rows = rows.filter(pl.col("sample_id").is_in(asked.implode()))
    calls = (
        rows["calls"]
        .explode(empty_as_null=False)
        .drop_nulls()
        .struct.unnest()
        .filter(~pl.col("step").is_in(REFINING_STEPS))
    )
    journals = {name: Journal(stored.store, name).refresh() for name in calls["journal"].unique()}
    tokens = 0
    for journal, key in calls.select("journal", "key").iter_rows():
        if reply := journals[journal].get(key):
            tokens += (reply.input_tokens or 0) + (reply.output_tokens or 0)
    samples = max(len(asked), 1)
    return len(calls) / samples, tokens / samples
