"""A seeded bootstrap over clusters, on the stored statistics.

Statistics are summed per cluster once. A resample is then one row of weights, and all resamples are one
matrix product. Every model of a benchmark gets the same weights, which is what pairs them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

from groundscore.analysis.significance import t_critical
from groundscore.core.arrays import Floats, Ints
from groundscore.core.threads import in_order
from groundscore.scoring.aggregate import GROUP, Figure, Reduction, contributes, distinct, number_groups
from groundscore.scoring.metrics import Metric, Sums
from groundscore.scoring.results import Result

RESAMPLES = 1000
_SEED = 0
_DRAW = "Draw"
_WEIGHTS_PER_BLOCK = 2**21
_MOST_WEIGHTS_CACHED = 2**27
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


class CellTerms(NamedTuple):
    """A metric's terms, a row per sample, to be summed within cells such as subgroups."""

    terms: pl.DataFrame
    cell_of_row: Ints
    cell_count: int


class _PlannedFigures(NamedTuple):
    """One metric in all groups of one grouping, before its sums are resampled."""

    grouping: int
    metric: str
    reduction: Reduction
    cells: pl.DataFrame
    clusters: Ints  # For each group.
    to_sum: CellTerms


class Resampler:
    """Resamples of one set of samples. Clusters are numbered by name, so the order of rows does not matter."""

    def __init__(self, clusters: pl.Series) -> None:
        self.cluster: Ints = clusters.rank("dense").to_numpy().astype(np.int64) - 1
        self.count = int(self.cluster.max(initial=-1)) + 1
        self._cached_weights: list[npt.NDArray[np.uint8]] = []

    def _weights(self) -> Iterator[npt.NDArray[np.uint8]]:
        """Blocks (resamples, clusters) of how often each cluster was drawn. Every call gives the same."""
        if self._cached_weights:
            yield from self._cached_weights
            return
        random = np.random.default_rng(_SEED)
        count = self.count
        step = max(1, _WEIGHTS_PER_BLOCK // count)
        blocks = []
        for start in range(0, RESAMPLES, step):
            resamples = (random.integers(count, size=count) for _ in range(min(step, RESAMPLES - start)))
            block = np.array([np.bincount(drawn, minlength=count).astype(np.uint8) for drawn in resamples])
            if count * RESAMPLES <= _MOST_WEIGHTS_CACHED:
                blocks.append(block)
            yield block
        self._cached_weights = blocks

    def sums(self, jobs: Sequence[CellTerms]) -> list[Floats]:
        """For each job, its sums (resamples, cells, terms). One pass over the weights serves all jobs."""
        if not jobs:
            return []
        per_cluster = self._sums_per_cluster(jobs)
        resampled = np.vstack(list(in_order(lambda block: block.astype(np.float64) @ per_cluster, self._weights())))
        ends = np.cumsum([job.terms.width * job.cell_count for job in jobs])
        return [
            part.reshape(RESAMPLES, job.terms.width, job.cell_count).transpose(0, 2, 1)
            for job, part in zip(jobs, np.split(resampled, ends[:-1], axis=1), strict=True)
        ]

    def _sums_per_cluster(self, jobs: Sequence[CellTerms]) -> Any:
        """A matrix with a row per cluster, and a column for each job, term and cell, in that order."""
        terms = [(job, term.cast(pl.Float64).fill_null(0).to_numpy()) for job in jobs for term in job.terms]
        if self.count * sum(job.cell_count for job, _ in terms) <= _MOST_DENSE_SUMS:
            parts = []
            for job, values in terms:
                places = self.cluster * job.cell_count + job.cell_of_row
                parts.append(np.bincount(places, values, self.count * job.cell_count).reshape(-1, job.cell_count))
            return np.hstack(parts)
        from scipy import sparse

        parts = [
            sparse.csc_array((values, (self.cluster, job.cell_of_row)), shape=(self.count, job.cell_count))
            for job, values in terms
        ]
        return sparse.hstack(parts, format="csc")

    def clusters_in(self, group: Ints, groups: int, rows: npt.NDArray[np.bool_]) -> Ints:
        """How many clusters each group has among `rows`."""
        pairs = pl.Series((self.cluster * groups + group)[rows]).unique().to_numpy()
        return np.bincount(pairs % groups, minlength=groups)

    def draws(
        self, result: Result, metrics: Sequence[Metric], groupings: Sequence[Sequence[str]]
    ) -> list[Draws | None]:
        """The draws of each figure, in the order of `aggregate`'s. None for a metric that does not add up."""
        if result.frame.is_empty():
            return [None for by in groupings if not by for _ in metrics]
        # These weights are for the samples that all models share. A model with samples of its own needs its own.
        resampler = Resampler(result.frame["cluster"]) if result.subset.on_own_samples else self
        formulas = {}
        for metric in metrics:
            if isinstance(formula := metric.formula(result.benchmark.protocol), Sums):
                formulas[metric.name] = formula
        terms = {name: formula.of_rows(result.frame) for name, formula in formulas.items()}
        counted = {name: contributes(frame) for name, frame in terms.items()}

        plans, group_counts = [], []
        for number, by in enumerate(groupings):
            frame, groups = number_groups(result.frame, by)
            group_counts.append(len(groups))
            for name, formula in formulas.items():
                reduction = Reduction.of(result, formula, by)
                cells, cell_of_row = distinct(frame, [GROUP, *reduction.levels])
                plan = _PlannedFigures(
                    grouping=number,
                    metric=name,
                    reduction=reduction,
                    cells=cells,
                    clusters=resampler.clusters_in(frame[GROUP].to_numpy(), len(groups), counted[name]),
                    to_sum=CellTerms(terms[name], cell_of_row, len(cells)),
                )
                plans.append(plan)

        by_figure: dict[tuple[int, int, str], Draws] = {}
        for plan, sums in zip(plans, resampler.sums([plan.to_sum for plan in plans]), strict=True):
            values = _resampled_values(plan.reduction, plan.cells, sums)
            for group, clusters in enumerate(plan.clusters.tolist()):
                by_figure[plan.grouping, group, plan.metric] = Draws(values[:, group], clusters)
        return [
            by_figure.get((grouping, group, metric.name))
            for grouping, group_count in enumerate(group_counts)
            for group in range(group_count)
            for metric in metrics
        ]


def _resampled_values(reduction: Reduction, cells: pl.DataFrame, sums: Floats) -> Floats:
    """The metric's values (resamples, groups), computed by the same expressions as the figure itself."""
    repeated = cells[np.tile(np.arange(len(cells)), RESAMPLES)].with_columns(
        pl.Series(_DRAW, np.repeat(np.arange(RESAMPLES), len(cells))),
        *(pl.Series(name, sums[..., at].ravel()) for at, name in enumerate(reduction.formula.names)),
    )
    values: Floats = (
        reduction.values(repeated, [_DRAW, GROUP])["value"].cast(pl.Float64).to_numpy().reshape(RESAMPLES, -1)
    )
    return values


def add_intervals(figures: Sequence[Figure], draws: Sequence[Draws | None]) -> None:
    """Set each figure's `low` and `high` from its draws."""
    for figure, drawn in zip(figures, draws, strict=True):
        if figure.value is not None and drawn is not None:
            figure.low, figure.high = drawn.interval() or (None, None)
