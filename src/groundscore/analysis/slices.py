"""The search for subgroups in which a model is weak, with false discoveries controlled."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl

from groundscore.analysis.bootstrap import CellTerms, Draws, Resampler
from groundscore.analysis.significance import LEVEL, benjamini_hochberg, t_critical, t_tail
from groundscore.core.arrays import Floats
from groundscore.scoring.aggregate import GROUP, contributes, number_groups, subgroup_name
from groundscore.scoring.metrics import Metric, Sums
from groundscore.scoring.results import Result

_MOST_VALUES = 100
_MOST_VALUES_IN_A_PAIR = 12
_FEWEST_CLUSTERS = 8
_SMALLEST_ERROR = 1e-12


@dataclass(kw_only=True)
class Slice:
    """A subgroup, and how one model does in it beside how it does on all other samples."""

    benchmark: str
    model: str
    group: dict[str, str | None]
    metric: str
    against: str  # "itself": worse here than elsewhere. "others": it falls further here than the other models do.
    value: float
    elsewhere: float
    others_value: float | None = None  # Against others: their means.
    others_elsewhere: float | None = None
    gap: float  # `value` minus `elsewhere`; against others, less their mean gap.
    low: float = math.nan
    high: float = math.nan
    n: int
    p: float = 1.0  # One-sided, and adjusted by Benjamini and Hochberg's method.
    where: str | None = None  # The filter that chose the samples, if any.

    @property
    def subgroup(self) -> str:
        return subgroup_name(self.group)


@dataclass(frozen=True)
class _Candidate:
    """A slice that is yet to be tested."""

    slice: Slice
    gap_draws: Draws
    overall_draws: Floats  # The metric on all samples, in every resample.
    noise_ratio: float  # How much noisier than that the gap would be, if nothing set the slice apart.


def _with_size_and_count(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with the targets' size and number in a few classes, so that they can serve as tags."""
    share, count = pl.col("target_share"), pl.col("target_count")
    sizes = ((0.01, "under 1%"), (0.1, "1% to 10%"), (math.inf, "10% or more"))
    counts = ((1, "0"), (2, "1"), (5, "2 to 4"), (10, "5 to 9"), (math.inf, "10 or more"))
    return frame.with_columns(
        target_share=pl.coalesce(pl.when((share > 0) & (share < below)).then(pl.lit(name)) for below, name in sizes),
        target_count=pl.coalesce(pl.when(count < below).then(pl.lit(name)) for below, name in counts),
    )


def _metric_values(formula: Sums, sums: Floats) -> Floats:
    """From the sums (..., terms) to the metric's values (...)."""
    flat = pl.DataFrame(sums.reshape(-1, sums.shape[-1]), schema=formula.names, orient="row")
    values: Floats = flat.select(formula.combine(*map(pl.col, formula.names)).cast(pl.Float64)).to_numpy()
    return values.reshape(sums.shape[:-1])


def _groupings(frame: pl.DataFrame, tags: list[str]) -> list[tuple[str, ...]]:
    """Each tag that has several values but not too many, then each pair of those that have few."""
    counts = {tag: frame[tag].n_unique() for tag in tags}
    single = [tag for tag, count in counts.items() if 1 < count <= _MOST_VALUES]
    pairable = [tag for tag in single if counts[tag] <= _MOST_VALUES_IN_A_PAIR]
    return [*((tag,) for tag in single), *combinations(pairable, 2)]


def _against_itself(result: Result, metric: Metric, resampler: Resampler) -> Iterator[_Candidate]:
    """A candidate for each distinct subgroup that has enough clusters, both inside and outside."""
    formula = metric.formula(result.benchmark.protocol)
    assert isinstance(formula, Sums)
    frame = _with_size_and_count(result.frame)
    terms = formula.of_rows(result.frame)
    term_values = terms.cast(pl.Float64).fill_null(0).to_numpy()
    counted = contributes(terms)
    all_clusters = len(np.unique(resampler.cluster[counted]))
    seen_fingerprints = set()
    for by in _groupings(frame, [*result.benchmark.tag_names, "task", "label", "target_share", "target_count"]):
        numbered, groups = number_groups(frame, by)
        group_of_row = numbered[GROUP].to_numpy()
        observed = np.column_stack([np.bincount(group_of_row, term, len(groups)) for term in term_values.T])
        (resampled,) = resampler.sums([CellTerms(terms, group_of_row, len(groups))])
        # From here on, row 0 is what was observed and the other rows are the resamples.
        sums: Floats = np.concatenate([observed[None], resampled])
        total = sums.sum(axis=1, keepdims=True)
        inside, outside, overall = (_metric_values(formula, part) for part in (sums, total - sums, total))
        clusters = resampler.clusters_in(group_of_row, len(groups), counted)
        sizes = np.bincount(group_of_row, counted, len(groups))
        # A sum of irrational numbers, one for each row, is equal only for groups of the same samples.
        fingerprints = np.bincount(group_of_row, np.sqrt(np.arange(len(group_of_row)) + 2), len(groups))
        for at, group in enumerate(groups):
            fewest_clusters = int(min(clusters[at], clusters.sum() - clusters[at]))
            gap = inside[:, at] - outside[:, at]
            if fewest_clusters < _FEWEST_CLUSTERS or fingerprints[at] in seen_fingerprints or np.isnan(gap[0]):
                continue
            seen_fingerprints.add(fingerprints[at])
            untested = Slice(
                benchmark=result.benchmark.name,
                model=result.model,
                group=group,
                metric=metric.name,
                against="itself",
                value=float(inside[0, at]),
                elsewhere=float(outside[0, at]),
                gap=float(gap[0]),
                n=int(sizes[at]),
                where=result.subset.where,
            )
            yield _Candidate(
                slice=untested,
                gap_draws=Draws(gap[1:], fewest_clusters),
                overall_draws=overall[1:, 0],
                noise_ratio=_noise_ratio(sizes[at], sizes.sum(), share_of_clusters=clusters[at] / all_clusters),
            )


def _noise_ratio(size: float, total: float, *, share_of_clusters: float) -> float:
    """The standard error of the gap between any `size` samples and the rest, over that of the overall figure."""
    rest = total - size
    # What a cluster's samples share adds no noise to a gap within that cluster.
    unshared = min(1.0, (1 - share_of_clusters) * total / rest)
    return math.sqrt(total * (1 / size + 1 / rest) * unshared)


def _against_others(candidates: list[_Candidate]) -> Iterator[_Candidate]:
    """For each subgroup that several models share, each model's gap less the mean gap of the others."""
    by_subgroup: dict[tuple[tuple[tuple[str, str | None], ...], int], list[_Candidate]] = {}
    for candidate in candidates:
        by_subgroup.setdefault((tuple(candidate.slice.group.items()), candidate.slice.n), []).append(candidate)
    for of_subgroup in by_subgroup.values():
        if len(of_subgroup) > 1:
            for own in of_subgroup:
                yield _less_the_others(own, [other for other in of_subgroup if other is not own])


def _less_the_others(own: _Candidate, others: list[_Candidate]) -> _Candidate:
    here, elsewhere = np.mean([(other.slice.value, other.slice.elsewhere) for other in others], axis=0).tolist()
    gap = own.slice.gap - (here - elsewhere)
    gap_draws = own.gap_draws.values - np.mean([other.gap_draws.values for other in others], axis=0)
    return _Candidate(
        slice=replace(own.slice, against="others", others_value=here, others_elsewhere=elsewhere, gap=gap),
        gap_draws=Draws(gap_draws, own.gap_draws.clusters),
        overall_draws=own.overall_draws - np.mean([other.overall_draws for other in others], axis=0),
        noise_ratio=own.noise_ratio,
    )


def _test(candidate: _Candidate, metric: Metric) -> Slice | None:
    """The slice with its interval and its uncorrected p. None if too few resamples have a gap."""
    own_error = candidate.gap_draws.standard_error()
    if own_error is None:
        return None
    # A small slice that happens to be uniform would show next to no noise of its own.
    usual_error = float(np.nanstd(candidate.overall_draws)) * candidate.noise_ratio
    error = max(own_error, usual_error, _SMALLEST_ERROR)
    freedom = candidate.gap_draws.clusters - 1
    gap, margin = candidate.slice.gap, t_critical(freedom) * error
    shortfall = -gap if metric.better == "higher" else gap
    return replace(candidate.slice, low=gap - margin, high=gap + margin, p=t_tail(shortfall / error, freedom))


def find_slices(results: Iterable[Result], metric: Metric, models: set[str]) -> tuple[list[Slice], int]:
    """The weak slices of `models`, surest first, and the number of tests. All `results` serve as the others."""
    candidates: list[_Candidate] = []
    resampler = None
    for result in results:
        resampler = resampler or Resampler(result.frame["cluster"])
        candidates += _against_itself(result, metric, resampler)
    tested = []
    for candidate in (*candidates, *_against_others(candidates)):
        if candidate.slice.model in models and (with_p := _test(candidate, metric)) is not None:
            tested.append(with_p)
    for one, p in zip(tested, benjamini_hochberg([one.p for one in tested]), strict=True):
        one.p = p
    weak = [one for one in tested if one.p < LEVEL and _is_behind(one, metric)]
    kept = [one for one in weak if not any(_explains(other, one, metric) for other in weak)]
    return sorted(kept, key=lambda one: (one.p, -abs(one.gap))), len(tested)


def _is_behind(weak: Slice, metric: Metric) -> bool:
    """Whether the model is worse here than it is elsewhere, or than the others are here.

    A gap alone does not show that, since other models that collapse elsewhere make a gap too.
    """
    rivals = (weak.elsewhere, weak.others_value)
    return any(rival is not None and metric.merit(weak.value) < metric.merit(rival) for rival in rivals)


def _explains(parent: Slice, pair: Slice, metric: Metric) -> bool:
    """Whether `pair` is `parent` with one more tag, and no weaker beyond its own margin, so that it adds nothing."""
    is_same_test = (parent.model, parent.against) == (pair.model, pair.against)
    is_within = parent.group.items() < pair.group.items()
    margin = (pair.high - pair.low) / 2
    return is_same_test and is_within and metric.merit(parent.value) - metric.merit(pair.value) < margin
