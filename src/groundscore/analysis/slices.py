"""The search for subgroups in which a model is weak, with false discoveries controlled.

A gap's standard error is never taken to be below what its subgroup's size suggests, which needs no resampling of that
subgroup. So each p has a cheap lower bound, and only the gaps that would be discoveries at their bounds are resampled.
The others can be no discoveries, and their exact p would change no discovery's corrected p.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import polars as pl

from groundscore.analysis.bootstrap import Draws
from groundscore.analysis.significance import LEVEL, benjamini_hochberg, t_critical, t_tail, t_tails
from groundscore.analysis.subgroup_gaps import ModelGaps, SubgroupGaps
from groundscore.core.arrays import Floats, Ints
from groundscore.scoring.aggregate import subgroup_name
from groundscore.scoring.metrics import Metric, Sums
from groundscore.scoring.results import Result

_SMALLEST_ERROR = 1e-12
_MOST_TERM_BYTES_IN_MEMORY = 2**27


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


def find_slices(results: Iterable[Result], metric: Metric, models: set[str]) -> tuple[list[Slice], int]:
    """The weak slices of `models`, surest first, and the number of tests. All `results` serve as the others."""
    with SpooledTemporaryFile(_MOST_TERM_BYTES_IN_MEMORY) as spool:
        gaps, observed = None, []
        for result in results:
            if gaps is None:
                formula = metric.formula(result.benchmark.protocol)
                assert isinstance(formula, Sums)
                gaps = SubgroupGaps(result, formula, spool)
                shared = {"benchmark": result.benchmark.name, "metric": metric.name, "where": result.subset.where}
            observed.append(gaps.observe(result))
        tested = {number for number, one in enumerate(observed) if one.model in models}
        if gaps is None or not tested:
            return [], 0
        peer_sets, overall = _peer_sets(observed), list(gaps.overall_draws(observed))
        against_others = _against_others(observed, overall, tested, peer_sets)
        tests = pl.concat([*_against_itself(observed, overall, tested), *against_others])
        tests = _with_p_values(tests, metric, gaps, observed, list(peer_sets))
    # Of equally sure ones, the tests against others come last, subgroup by subgroup.
    order = pl.when(pl.col("peer_set") >= 0).then("group").otherwise(-1), "model", "group"
    found = tests.filter(pl.col("p") < LEVEL).sort(order).iter_rows(named=True)
    slices = [_slice(test, observed[test["model"]], gaps.groups.names[test["group"]], shared) for test in found]
    weak = _without_explained_pairs([one for one in slices if _is_behind(one, metric)], metric)
    return sorted(weak, key=lambda one: (one.p, -abs(one.gap))), len(tests)


def _peer_sets(observed: Sequence[ModelGaps]) -> dict[tuple[int, ...], list[int]]:
    """Each set of several models that share subgroups, with as many samples there, and those subgroups."""
    sizes = np.array([np.where(one.is_candidate, one.extents.sizes, -1) for one in observed])
    groups_by_peers = defaultdict(list)
    for group, of_models in enumerate(sizes.T):
        for size in sorted(set(of_models.tolist()) - {-1}):
            if len(peers := np.flatnonzero(of_models == size)) > 1:
                groups_by_peers[tuple(peers.tolist())].append(group)
    return groups_by_peers


def _tests(observed: Sequence[ModelGaps], model: int, groups: Ints, overall_draws: Floats) -> pl.DataFrame:
    """A row for the model's gap in each of these subgroups, with the columns of a test against itself."""
    own, unknown = observed[model], np.full(len(groups), np.nan)
    # A small slice that happens to be uniform would show next to no noise of its own.
    usual_error = own.extents.noise_ratios[groups] * (np.nanstd(overall_draws) if len(groups) else 0)
    columns = {
        "model": np.full(len(groups), model),
        "group": groups,
        "peer_set": np.full(len(groups), -1),
        "gap": own.inside[groups] - own.outside[groups],
        "others_value": unknown,
        "others_elsewhere": unknown,
        "least_error": np.fmax(usual_error, _SMALLEST_ERROR),
        "clusters": own.extents.clusters[groups],
        "is_testable": own.is_testable[groups],
    }
    return pl.DataFrame(columns)


def _against_itself(
    observed: Sequence[ModelGaps], overall: Sequence[Floats], tested: set[int]
) -> Iterator[pl.DataFrame]:
    for model in sorted(tested):
        yield _tests(observed, model, np.flatnonzero(observed[model].is_candidate), overall[model])


def _against_others(
    observed: Sequence[ModelGaps],
    overall: Sequence[Floats],
    tested: set[int],
    peer_sets: dict[tuple[int, ...], list[int]],
) -> Iterator[pl.DataFrame]:
    """For each subgroup that several models share, each model's gap less the mean gap of the others."""
    for number, (peers, groups) in enumerate(peer_sets.items()):
        if tested.isdisjoint(peers):
            continue
        here = _means_of_the_others([observed[model].inside[groups] for model in peers])
        elsewhere = _means_of_the_others([observed[model].outside[groups] for model in peers])
        others_overall = _means_of_the_others([overall[model] for model in peers])
        is_testable = np.all([observed[model].is_testable[groups] for model in peers], axis=0)
        for place, model in enumerate(peers):
            if model in tested:
                own = _tests(observed, model, np.array(groups), overall[model] - others_overall[place])
                yield own.with_columns(
                    peer_set=np.full(len(groups), number),
                    gap=own["gap"].to_numpy() - (here[place] - elsewhere[place]),
                    others_value=here[place],
                    others_elsewhere=elsewhere[place],
                    is_testable=is_testable,
                )


def _means_of_the_others(rows: list[Floats]) -> Floats:
    """For each row, the mean of all other rows: those before it plus those after it."""
    sums = np.zeros((len(rows), len(rows[0])))
    sums[1:] += np.cumsum(rows[:-1], axis=0)
    sums[:-1] += np.cumsum(rows[:0:-1], axis=0)[::-1]
    return sums / (len(rows) - 1)


def _with_p_values(
    tests: pl.DataFrame,
    metric: Metric,
    gaps: SubgroupGaps,
    observed: Sequence[ModelGaps],
    peer_sets: Sequence[tuple[int, ...]],
) -> pl.DataFrame:
    """The tests that enough resamples have a gap for, with an `error` and a corrected `p` that hold for discoveries."""
    shortfall = tests["gap"].to_numpy() * (-1 if metric.better == "higher" else 1)
    errors, freedom = tests["least_error"].to_numpy().copy(), tests["clusters"].to_numpy() - 1
    p = t_tails(shortfall.clip(min=0) / errors, freedom)
    p[~tests["is_testable"].to_numpy()] = 0  # So that they are resampled.
    is_open = np.array(benjamini_hochberg(p.tolist())) < LEVEL

    is_tested = np.ones(len(tests), bool)
    for row, draws in _resampled(tests.with_row_index("row").filter(is_open), gaps, observed, peer_sets):
        if (error := Draws(draws, int(freedom[row]) + 1).standard_error()) is None:
            is_tested[row] = False
        else:
            errors[row] = max(errors[row], error)
            p[row] = t_tail(shortfall[row] / errors[row], int(freedom[row]))
    corrected = pl.Series(benjamini_hochberg(p[is_tested].tolist()), dtype=pl.Float64)
    return tests.with_columns(error=errors).filter(is_tested).with_columns(p=corrected)


def _resampled(
    tests: pl.DataFrame, gaps: SubgroupGaps, observed: Sequence[ModelGaps], peer_sets: Sequence[tuple[int, ...]]
) -> Iterator[tuple[int, Floats]]:
    """Each test's `row`, with its gap in every resample. Each gap is resampled once, if some test needs it."""
    tests_of: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for row, model, group, peer_set in tests.select("row", "model", "group", "peer_set").iter_rows():
        tests_of[model, group].append((row, peer_set))
    needed: dict[tuple[int, int], int | None] = dict.fromkeys(tests_of)  # With the peers that the gap counts among.
    for peer_set, group in tests.filter(pl.col("peer_set") >= 0).select("peer_set", "group").unique().iter_rows():
        needed |= {(model, group): peer_set for model in peer_sets[peer_set]}

    sums_of_peers: dict[tuple[int, int], Floats] = {}
    against_others = []
    keys = sorted(needed, key=lambda key: (key[1], key[0]))  # By subgroup, so that models share the sums that they can.
    all_draws = gaps.gap_draws([(observed[model], group) for model, group in keys])
    for (model, group), draws in zip(keys, all_draws, strict=True):
        if (among := needed[model, group]) is not None:
            sums_of_peers[among, group] = sums_of_peers.get((among, group), 0) + draws
        for row, peer_set in tests_of.get((model, group), ()):
            if peer_set < 0:
                yield row, draws
            else:
                against_others.append((row, peer_set, group, draws.copy()))
    for row, peer_set, group, draws in against_others:
        yield row, draws - (sums_of_peers[peer_set, group] - draws) / (len(peer_sets[peer_set]) - 1)


def _slice(test: dict[str, Any], own: ModelGaps, group: dict[str, str | None], shared: dict[str, Any]) -> Slice:
    margin, at, has_peers = t_critical(test["clusters"] - 1) * test["error"], test["group"], test["peer_set"] >= 0
    return Slice(
        model=own.model,
        group=dict(group),
        against="others" if has_peers else "itself",
        value=float(own.inside[at]),
        elsewhere=float(own.outside[at]),
        others_value=test["others_value"] if has_peers else None,
        others_elsewhere=test["others_elsewhere"] if has_peers else None,
        gap=test["gap"],
        low=test["gap"] - margin,
        high=test["gap"] + margin,
        n=int(own.extents.sizes[at]),
        p=test["p"],
        **shared,
    )


def _is_behind(weak: Slice, metric: Metric) -> bool:
    """Whether the model is worse here than it is elsewhere, or than the others are here.

    A gap alone does not show that, since other models that collapse elsewhere make a gap too.
    """
    here = metric.merit(weak.value)
    if weak.others_value is None:
        return here < metric.merit(weak.elsewhere)
    # A model that is ahead of the others must fall by more than noise.
    margin = (weak.high - weak.low) / 2
    return here < metric.merit(weak.others_value) or here < metric.merit(weak.elsewhere) - margin


def _without_explained_pairs(weak: list[Slice], metric: Metric) -> list[Slice]:
    """A pair of tags adds nothing if it is no weaker, beyond its own margin, than one of them that is weak alone."""
    alone = {(one.model, one.against, *one.group.items()): one for one in weak if len(one.group) == 1}

    def is_explained(pair: Slice) -> bool:
        parents = (alone.get((pair.model, pair.against, item)) for item in pair.group.items())
        margin = (pair.high - pair.low) / 2
        return any(parent and metric.merit(parent.value) - metric.merit(pair.value) < margin for parent in parents)

    return [one for one in weak if len(one.group) == 1 or not is_explained(one)]
