"""A seeded bootstrap over clusters, on the stored statistics.

Statistics are summed per cluster once. A resample is then one row of weights, and all resamples are one
matrix product. Every model of a benchmark gets the same weights, which is what pairs them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import NormalDist
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from groundscore.analysis.significance import t_critical
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.threads import in_order
from groundscore.scoring.aggregate import (
    GROUP,
    Figure,
    Groups,
    Reduction,
    Terms,
    combined,
    contributes,
    groups_of,
    terms_of,
)
from groundscore.scoring.metrics import Metric, Sums
from groundscore.scoring.results import Result

RESAMPLES = 1000
_SEED = 0
_WEIGHTS_PER_BLOCK = 2**21
_SUMS_PER_BLOCK = 2**18
_MOST_WEIGHTS_CACHED = 2**27
_MOST_WEIGHTS_AS_FLOATS = 2**21  # More are cached as bytes, and converted for each product.
_MOST_DENSE_SUMS = 2**23  # Past this many sums per cluster and cell, a sparse matrix holds them.


@dataclass(frozen=True)
class Draws:
    """One figure in every resample; NaN where a resample holds none of its samples."""

    values: Floats
    clusters: int  # How many clusters the figure rests on.

    def _known_values(self) -> Floats | None:
        """The values that are not NaN, or None if there are too few of them, or too few clusters, to judge by."""
        known = self.values[~np.isnan(self.values)]
        return None if self.clusters < 2 or len(known) < RESAMPLES // 2 else known

    def interval(self) -> tuple[float, float] | None:
        """A 95% percentile interval. It is widened as Student's t is, since with few clusters it is too narrow."""
        if (known := self._known_values()) is None:
            return None
        standard_errors = t_critical(self.clusters - 1) * math.sqrt(self.clusters / (self.clusters - 1))
        tail = NormalDist().cdf(-standard_errors)
        low, high = np.quantile(known, [tail, 1 - tail]).tolist()
        return low, high

    def standard_error(self) -> float | None:
        if (known := self._known_values()) is None:
            return None
        return float(known.std(ddof=1)) * math.sqrt(self.clusters / (self.clusters - 1))


class _PlannedFigures:
    """One metric in all groups of one grouping: which sums it needs, and how its values follow from them."""

    def __init__(self, result: Result, formula: Sums, terms: Terms, by: Sequence[str], groups: Groups) -> None:
        self._reduction = reduction = Reduction.of(result, formula, by)
        cells, self.cell_of_row = reduction.cells(result, groups)
        self.cell_count, self.group_count = len(cells), len(groups.names)
        self._is_used = [bool(term.any()) for term in terms]
        self.terms = [term for term, is_used in zip(terms, self._is_used, strict=True) if is_used]
        # For each level, from the last: where each run of cells starts that is averaged, and its undrawn classes.
        self._means: list[tuple[Ints, Ints | None]] = []
        for depth in reversed(range(len(reduction.levels))):
            keys = [GROUP, *reduction.levels[:depth]]
            starts = np.flatnonzero(cells.select(pl.struct(keys).is_first_distinct()).to_series().to_numpy())
            cells, undrawn = cells.select(keys)[starts], None
            if reduction.undrawn is not None and depth == 1:
                joined = cells.join(reduction.undrawn, keys, "left", maintain_order="left")
                undrawn = joined["Undrawn"].fill_null(0).to_numpy()
            self._means.append((starts, undrawn))

    def values(self, sums: Floats) -> Floats:
        """From sums (resamples, each of `terms` in each cell) to values (resamples, groups), as `Reduction` does."""
        by_term = iter(sums.reshape(len(sums), len(self.terms), self.cell_count).swapaxes(0, 1))
        zeros = np.zeros((len(sums), self.cell_count))
        values = combined(self._reduction.formula, [next(by_term) if used else zeros for used in self._is_used])
        for starts, undrawn in self._means:
            is_known = ~np.isnan(values)
            counts = np.add.reduceat(is_known, starts, axis=1, dtype=np.int64)
            totals = np.add.reduceat(np.where(is_known, values, 0), starts, axis=1)
            values = totals / np.where(counts > 0, counts if undrawn is None else counts + undrawn, np.nan)
        return values


class Resampler:
    """Resamples of one set of samples. Clusters are numbered by name, so the order of rows does not matter."""

    def __init__(self, clusters: pl.Series) -> None:
        self.cluster: Ints = clusters.rank("dense").to_numpy().astype(np.int64) - 1
        self.count = int(self.cluster.max(initial=-1)) + 1
        self._cached_weights: list[npt.NDArray[Any]] = []

    def _each_resample(self) -> Iterator[npt.NDArray[np.uint8]]:
        """How often each cluster is drawn. Every call gives the same."""
        random = np.random.default_rng(_SEED)
        for _ in range(RESAMPLES):
            yield np.bincount(random.integers(self.count, size=self.count), minlength=self.count).astype(np.uint8)

    def first_weights(self, resamples: int) -> npt.NDArray[np.uint8]:
        """The weights (resamples, clusters) of the first few resamples."""
        return np.array(list(islice(self._each_resample(), resamples)))

    def _weights(self, *, keep: bool = True) -> Iterator[npt.NDArray[Any]]:
        """The weights of all resamples, in blocks (resamples, clusters). `keep` caches them, unless they are many."""
        if self._cached_weights:
            yield from self._cached_weights
            return
        resamples, blocks = self._each_resample(), []
        while len(block := np.array(list(islice(resamples, max(1, _WEIGHTS_PER_BLOCK // self.count))))):
            if self.count * RESAMPLES <= _MOST_WEIGHTS_AS_FLOATS:
                blocks.append(block.astype(np.float64))
            elif keep and self.count * RESAMPLES <= _MOST_WEIGHTS_CACHED:
                blocks.append(block)
            yield block
        self._cached_weights = blocks

    def resampled(self, per_cluster: Any) -> Iterator[Floats]:
        """From sums (clusters, columns) to each resample's, in pieces (resamples, columns) of bounded size."""
        columns = per_cluster.shape[1]
        step = max(1, _SUMS_PER_BLOCK // max(1, columns))
        # Beside more sums than clusters, drawing the weights again takes little time, and spares their memory.
        blocks = self._weights(keep=columns <= self.count)
        pieces = (block[start : start + step] for block in blocks for start in range(0, len(block), step))

        def product(piece: npt.NDArray[Any]) -> Floats:
            sums: Floats = piece.astype(np.float64, copy=False) @ per_cluster
            return sums

        is_one_piece = min(step, _WEIGHTS_PER_BLOCK // self.count) >= RESAMPLES
        return map(product, pieces) if is_one_piece else in_order(product, pieces)

    def _sums_per_cluster(self, plans: Sequence[_PlannedFigures]) -> Any:
        """A matrix with a row per cluster, and a column for each plan, term and cell, in that order."""
        terms = [(plan, term.astype(np.float64)) for plan in plans for term in plan.terms]
        if self.count * sum(plan.cell_count for plan, _ in terms) <= _MOST_DENSE_SUMS:
            parts: list[Any] = [np.zeros((self.count, 0))]
            for plan, values in terms:
                places = self.cluster * plan.cell_count + plan.cell_of_row
                parts.append(np.bincount(places, values, self.count * plan.cell_count).reshape(-1, plan.cell_count))
            return np.hstack(parts)
        from scipy import sparse

        parts = [
            sparse.csc_array((values, (self.cluster, plan.cell_of_row)), shape=(self.count, plan.cell_count))
            for plan, values in terms
        ]
        return sparse.hstack(parts, format="csc")

    def _resampled_values(self, plans: Sequence[_PlannedFigures]) -> list[Floats]:
        """For each plan, its values (groups, resamples). Only a block of sums is in memory at a time."""
        values = [np.empty((plan.group_count, RESAMPLES)) for plan in plans]
        ends, done = np.cumsum([len(plan.terms) * plan.cell_count for plan in plans]), 0
        for sums in self.resampled(self._sums_per_cluster(plans)) if plans else ():
            for plan, part, of_plan in zip(plans, np.split(sums, ends[:-1], axis=1), values, strict=True):
                of_plan[:, done : done + len(sums)] = plan.values(part).T
            done += len(sums)
        return values

    def clusters_in(self, groups: Groups, rows: Bools) -> Ints:
        """How many clusters each group has among `rows`."""
        count = len(groups.names)
        pairs = np.sort((self.cluster * count + groups.of_row)[rows])
        return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % count, minlength=count)

    def draws(
        self, result: Result, metrics: Sequence[Metric], groupings: Sequence[Sequence[str]]
    ) -> list[Draws | None]:
        """The draws of each figure, in the order of `aggregate`'s. None for a metric that does not add up."""
        if result.frame.is_empty():
            return [None for by in groupings if not by for _ in metrics]
        # These weights are for the samples that all models share. A model with samples of its own needs its own.
        resampler = Resampler(result.frame["cluster"]) if result.subset.on_own_samples else self
        all_groups = [groups_of(result, by) for by in groupings]
        plans, clusters = {}, {}
        for metric in metrics:
            if isinstance(formula := metric.formula(result.benchmark.protocol), Sums):
                terms = terms_of(formula, result.frame)
                counted = contributes(terms)
                for number, (by, groups) in enumerate(zip(groupings, all_groups, strict=True)):
                    plans[number, metric.name] = _PlannedFigures(result, formula, terms, by, groups)
                    clusters[number, metric.name] = resampler.clusters_in(groups, counted).tolist()
        values = dict(zip(plans, resampler._resampled_values(list(plans.values())), strict=True))
        return [
            Draws(values[key][group], clusters[key][group]) if (key := (number, metric.name)) in values else None
            for number, groups in enumerate(all_groups)
            for group in range(len(groups.names))
            for metric in metrics
        ]


def add_intervals(figures: Sequence[Figure], draws: Sequence[Draws | None]) -> None:
    """Set each figure's `low` and `high` from its draws."""
    for figure, drawn in zip(figures, draws, strict=True):
        if figure.value is not None and drawn is not None:
            figure.low, figure.high = drawn.interval() or (None, None)
