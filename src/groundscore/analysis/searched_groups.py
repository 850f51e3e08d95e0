"""The subgroups that `slices` searches, and sums over all of them at once. They are the same for every model."""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.scoring.aggregate import GROUP, number_groups
from groundscore.scoring.results import Result

_MOST_VALUES = 100
_MOST_VALUES_IN_A_PAIR = 12
_FEWEST_CLUSTERS = 8
# A sample has one membership in each grouping. These two bound their memory.
_MEMBERSHIPS_PER_BLOCK = 2**20
_MOST_MEMBERSHIPS_CACHED = 2**23


class Extents(NamedTuple):
    """For each subgroup, how much of it a metric rests on."""

    sizes: Ints
    clusters: Ints  # Inside it or outside it, whichever are fewer.
    has_enough_clusters: Bools
    # The standard error of the gap between any so many samples and the rest, over that of the overall figure.
    noise_ratios: Floats


class SearchedGroups:
    """The values of each tag that has several but not too many, then the pairs of values of tags that have few."""

    def __init__(self, result: Result, cluster_of_row: Ints) -> None:
        frame, self._cluster_of_row = _with_size_and_count(result.frame), cluster_of_row
        self._value_of_row, self._values = {}, {}
        for tag in dict.fromkeys([*result.benchmark.tag_names, "task", "label", "target_share", "target_count"]):
            if 1 < frame[tag].n_unique() <= _MOST_VALUES:
                numbered, self._values[tag] = number_groups(frame.select(tag), [tag])
                self._value_of_row[tag] = numbered[GROUP].to_numpy().astype(np.uint8)
        pairable = [tag for tag, values in self._values.items() if len(values) <= _MOST_VALUES_IN_A_PAIR]
        self._groupings: list[tuple[str, ...]] = [*((tag,) for tag in self._values), *combinations(pairable, 2)]

        self.names: list[dict[str, str | None]] = []
        counts = []
        for by in self._groupings:
            combined = list(product(*(self._values[tag] for tag in by)))
            self.names += [first | (rest[0] if rest else {}) for first, *rest in combined]
            counts.append(len(combined))
        self._starts = arrays.offsets(np.array(counts, np.int64))
        self._grouping_of_group = arrays.owners(np.array(counts, np.int64))
        self._cached_blocks: list[Any] = []
        self._last_extents: tuple[Bools, Extents] | None = None
        # A sum of irrational numbers, one for each row, is equal only for groups of the same samples.
        self._fingerprints = self.sums(np.sqrt(np.arange(len(frame)) + 2)[:, None])[:, 0]

    def __len__(self) -> int:
        return len(self.names)

    def _group_of_row(self, grouping: int) -> Ints:
        """Each sample's subgroup in one grouping, as a place in `names`."""
        place = np.zeros(len(self._cluster_of_row), np.int64)
        for tag in self._groupings[grouping]:
            place = place * len(self._values[tag]) + self._value_of_row[tag]
        return place + int(self._starts[grouping])

    def _blocks(self) -> Iterator[Any]:
        """Sparse matrices (groups, rows), each with the memberships of some groupings."""
        if self._cached_blocks:
            yield from self._cached_blocks
            return
        rows, groupings = len(self._cluster_of_row), range(len(self._groupings))
        step = max(1, _MEMBERSHIPS_PER_BLOCK // rows)
        ones, blocks = np.ones(rows * min(step, len(groupings))), []
        for start in groupings[::step]:
            groups = np.array([self._group_of_row(one) for one in groupings[start : start + step]], np.int32).T
            ends = np.arange(rows + 1, dtype=np.int32) * groups.shape[1]
            block = sparse.csc_array((ones[: groups.size], groups.ravel(), ends), shape=(len(self), rows))
            if rows * len(groupings) <= _MOST_MEMBERSHIPS_CACHED:
                blocks.append(block)
            yield block
        self._cached_blocks = blocks

    def sums(self, values: Floats) -> Floats:
        """From values (rows, columns) to their sums (groups, columns), in row order."""
        sums = np.zeros((len(self), values.shape[1]))
        if values.any():
            for block in self._blocks():
                sums += block @ values
        return sums

    def totals(self, sums: Floats) -> Floats:
        """For each group, the sum over all groups of its grouping. `sums` has a row for each group."""
        totals = np.zeros((len(self._groupings), *sums.shape[1:]))
        np.add.at(totals, self._grouping_of_group, sums)
        return totals[self._grouping_of_group]

    def rows_of(self, group: int) -> Ints:
        return np.flatnonzero(self._group_of_row(int(self._grouping_of_group[group])) == group)

    def without_repeats(self, chosen: Bools) -> Bools:
        """Of the chosen groups that hold the same samples, only the first."""
        places = np.flatnonzero(chosen)
        is_first = np.zeros(len(self), bool)
        is_first[places[np.unique(self._fingerprints[places], return_index=True)[1]]] = True
        return is_first

    def extents(self, counted: Bools) -> Extents:
        """`counted` are the rows that add to the metric. Most models have the same."""
        if self._last_extents is None or not np.array_equal(self._last_extents[0], counted):
            self._last_extents = counted, self._extents(counted)
        return self._last_extents[1]

    def _extents(self, counted: Bools) -> Extents:
        rows, total = np.flatnonzero(counted), int(counted.sum())
        shape = (int(self._cluster_of_row.max()) + 1, len(counted))
        rows_by_cluster = sparse.csr_array((np.ones(total), (self._cluster_of_row[rows], rows)), shape=shape)
        clusters = np.zeros(len(self))
        for block in self._blocks():
            clusters += np.bincount((rows_by_cluster @ block.T).indices, minlength=len(self))
        fewest = np.minimum(clusters, self.totals(clusters) - clusters).astype(np.int64)

        sizes = self.sums(counted.astype(np.float64)[:, None])[:, 0]
        rest = total - sizes
        with np.errstate(divide="ignore", invalid="ignore"):  # A group that holds nothing or all is never tested.
            share_of_clusters = clusters / len(np.unique(self._cluster_of_row[rows]))
            # What a cluster's samples share adds no noise to a gap within that cluster.
            unshared = np.minimum(1.0, (1 - share_of_clusters) * total / rest)
            noise_ratios = np.sqrt(total * (1 / sizes + 1 / rest) * unshared)
        return Extents(sizes.astype(np.int64), fewest, fewest >= _FEWEST_CLUSTERS, noise_ratios)


def _with_size_and_count(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with the targets' size and number in a few classes, so that they can serve as tags."""
    share, count = pl.col("target_share"), pl.col("target_count")
    sizes = ((0.01, "under 1%"), (0.1, "1% to 10%"), (math.inf, "10% or more"))
    counts = ((1, "0"), (2, "1"), (5, "2 to 4"), (10, "5 to 9"), (math.inf, "10 or more"))
    return frame.with_columns(
        target_share=pl.coalesce(pl.when((share > 0) & (share < below)).then(pl.lit(name)) for below, name in sizes),
        target_count=pl.coalesce(pl.when(count < below).then(pl.lit(name)) for below, name in counts),
    )
