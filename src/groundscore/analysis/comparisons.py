"""Analyses of stored results that test differences: two models, two wordings, and weak slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from groundscore.analysis import wordings
from groundscore.analysis.paired_tests import Difference, changed_most, correct_all, differences
from groundscore.analysis.same_samples import on_same_samples
from groundscore.analysis.slices import Slice, find_slices
from groundscore.core.errors import InputError, unknown
from groundscore.project.sample_filters import SampleFilter
from groundscore.project.stored_results import StoredResults
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_groupings, chosen_metrics, needed_statistics
from groundscore.scoring.metrics import Metric, Sums, find_metrics
from groundscore.scoring.statistic import Statistic


@dataclass
class Comparison:
    rows: list[Difference]
    metrics: list[Metric]
    changed: pl.DataFrame  # The samples that differ most in the first metric.

    def regressions(self) -> list[str]:
        """Why a gate should fail. What cannot be tested fails too, rather than pass unseen."""
        reasons = []
        for row in self.rows:
            where = f"{row.metric} on {row.subgroup or 'all samples'}"
            is_overall = not row.group
            if row.second is None:
                continue
            if row.first is None:
                if is_overall:
                    reasons.append(f"{where} has no value")
                continue
            is_worse = row.definition.merit(row.first) < row.definition.merit(row.second)
            if is_worse and (row.is_significant or (row.p is None and is_overall)):
                reasons.append(f"{where} is worse")
        if not all(row.complete for row in self.rows):
            reasons.append("the results are incomplete")
        return reasons


def compare_models(
    stored: StoredResults,
    name: str,
    models: tuple[str, str],
    metric_names: Sequence[str],
    by: Sequence[str],
    only: SampleFilter,
    top: int = 10,
) -> Comparison:
    """The first model minus the second on the benchmark `name`, and the `top` samples that differ most."""
    benchmark = stored.benchmark(name)
    for model in models:
        if model not in stored.model_names(name):
            raise unknown("model", model, stored.scored_models(name), where=name)
        if model not in stored.scored_models(name):
            raise InputError(f"{model} has only published figures, so there are no samples to pair. See `table`.")
    metrics = chosen_metrics(benchmark, metric_names)
    groupings = chosen_groupings(benchmark, by)
    first, second = on_same_samples(stored, benchmark, models, metrics, only, tested=models, scores_of=models[0])
    rows = correct_all(differences(first, second, metrics, groupings))
    return Comparison(rows, metrics, changed_most(first, second, metrics[0], top))


def paired_wordings(
    stored: StoredResults, name: str, models: Sequence[str], metric_names: Sequence[str], by: Sequence[str]
) -> list[tuple[wordings.Pairing, list[Difference]]]:
    """What each model loses between two wordings of the same targets. Empty if no tag pairs the samples."""
    benchmark = stored.benchmark(name)
    if by:
        tags = [tag for grouping in chosen_groupings(benchmark, by) for tag in grouping]
        pairings = [pairing for tag in tags for pairing in wordings.pairings(benchmark, tag)]
    else:
        pairings = wordings.all_pairings(benchmark)
    metrics = chosen_metrics(benchmark, metric_names)
    if not pairings:
        return []
    drops = [(pairing, list[Difference]()) for pairing in pairings]
    for result in stored.results(benchmark, stored.scored_models(name, models), metrics):
        for pairing, rows in drops:
            rows += wordings.paired_drop(result, pairing, metrics)
    return [(pairing, correct_all(rows)) for pairing, rows in drops if rows]


def required_wordings(
    stored: StoredResults, name: str, models: Sequence[str], metric_names: Sequence[str], by: Sequence[str]
) -> list[tuple[wordings.Pairing, list[Difference]]]:
    """As `paired_wordings`, but it is an error if there are none."""
    found = paired_wordings(stored, name, models, metric_names, by)
    if not found:
        raise InputError(f"{name} has no scored samples that share an image and a target but differ in that tag.")
    return found


class SliceSearch(NamedTuple):
    """The weak subgroups of one benchmark by one metric."""

    benchmark: str
    slices: list[Slice]
    tests: int
    metric: Metric


def slice_searches(
    stored: StoredResults, names: Sequence[str], models: Sequence[str], metric_names: Sequence[str], only: SampleFilter
) -> list[SliceSearch]:
    """A search for each metric, on each of these benchmarks that has any of the models."""
    return [
        _weak_slices(stored, name, models, metric_name, only)
        for name in names
        if stored.scored_models(name, models)
        for metric_name in metric_names or [""]
    ]


def _weak_slices(
    stored: StoredResults, name: str, models: Sequence[str], metric_name: str, only: SampleFilter
) -> SliceSearch:
    benchmark = stored.benchmark(name)

    def is_searchable(metric: Metric) -> bool:
        """Whether it comes straight from sums over the samples, and has a worse direction."""
        formula = metric.formula(benchmark.protocol)
        return isinstance(formula, Sums) and formula.within is None and metric.better != "nearer"

    if metric_name:
        candidates = chosen_metrics(benchmark, [metric_name])
    else:
        candidates = [*chosen_metrics(benchmark), *find_metrics(["box_iou"])]
        # A correlation is 0 in any subgroup whose samples all have a target, which would make each look weak.
        candidates = [one for one in candidates if getattr(one.formula(benchmark.protocol), "of_one", None) is None]
    metric = next(filter(is_searchable, candidates), None)
    if metric is None:
        raise InputError(f"slices cannot be searched by {metric_name}. Use a metric such as giou, ciou or accuracy.")
    tested = stored.scored_models(name, models)
    only_one = tested[0] if len(tested) == 1 else None
    everyone = stored.scored_models(name)
    if only:
        results = on_same_samples(stored, benchmark, everyone, [metric], only, tested=tested, scores_of=only_one)
    else:
        results = stored.results_with(benchmark, everyone, _statistics_behind(metric, benchmark))
    slices, tests = find_slices(results, metric, set(tested))
    return SliceSearch(name, slices, tests, metric)


def _statistics_behind(metric: Metric, benchmark: Benchmark) -> list[Statistic]:
    """Those whose columns the metric reads. Every model is read for a search, so the others are worth sparing."""
    formula, needed = metric.formula(benchmark.protocol), needed_statistics([metric])
    if not isinstance(formula, Sums) or any(term.meta.has_multiple_outputs() for term in formula.terms):
        return needed
    read = {name for term in formula.terms for name in term.meta.root_names()}
    if "answered_empty" in read:
        read.add("box_iou")  # `make_result` completes the one from the other.
    return [one for one in needed if one.name == metric.needs or read & {*one.columns, one.able_column}]
