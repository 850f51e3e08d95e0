"""The numbers behind the report's charts, gathered one model at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundscore.core.arrays import Ints
from groundscore.core.errors import first_few
from groundscore.project.stored_results import StoredResults
from groundscore.reports.html.content import THRESHOLDS, Cost, Costs, Curve
from groundscore.reports.labels import group_label
from groundscore.reports.leaderboard import Board
from groundscore.scoring.aggregate import GROUP, Figure, aggregate, number_groups
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_groupings
from groundscore.scoring.metrics import Metric, find_metrics
from groundscore.scoring.results import Result
from groundscore.store.sql import queries

_MOST_GROUPINGS = 8
_LARGEST_SHOWN = 12
# For each shape, its column of IoUs and its metric of precision at a threshold.
_PRECISIONS = {"mask": ("iou", "prec"), "box": ("box_iou", "box_prec")}


@dataclass(frozen=True)
class Grouping:
    """One way to divide the samples into subgroups."""

    tags: tuple[str, ...]
    numbers: Ints  # Each sample's group.
    shown: dict[int, str]  # The labels of the groups that the report shows.
    is_whole: bool  # Whether all of its groups are shown.

    @property
    def name(self) -> str:
        return " + ".join(self.tags)


class Subgroups:
    """The benchmark's own groupings, then its other tags, cut to what a page can hold."""

    MOST_VALUES = 30

    def __init__(self, benchmark: Benchmark) -> None:
        self.groupings: list[Grouping] = []
        self.left_out: list[str] = []
        own = chosen_groupings(benchmark)[1:]  # The first is the whole benchmark.
        for tags in own:
            self._add(benchmark, tags, self.MOST_VALUES)
        dropped = []
        for tag in benchmark.tag_names:
            count = benchmark.frame[tag].n_unique()
            if (tag,) in own or count < 2:
                continue
            is_like_an_id = count == len(benchmark) or count > max(_LARGEST_SHOWN, len(benchmark) // 4)
            if is_like_an_id or len(self.groupings) >= _MOST_GROUPINGS:
                dropped.append(tag)
            else:
                self._add(benchmark, (tag,), _LARGEST_SHOWN)
        if dropped:
            self.left_out.append(
                f"Tags with a value for every few samples, or past the first {_MOST_GROUPINGS}: {first_few(dropped)}."
            )
        self.in_leaderboard = [
            grouping.tags for grouping in self.groupings if grouping.tags in own and grouping.is_whole
        ]

    def _add(self, benchmark: Benchmark, tags: tuple[str, ...], most: int) -> None:
        """Add a grouping. If it has over `most` groups, only the largest few are shown."""
        frame, groups = number_groups(benchmark.frame.select(tags), tags)
        numbers = frame[GROUP].to_numpy()
        is_whole = len(groups) <= most
        largest = np.argsort(-np.bincount(numbers), kind="stable")
        if not is_whole:
            largest = largest[:_LARGEST_SHOWN]
        shown = {number: group_label(tuple(groups[number].items())) for number in sorted(largest.tolist())}
        grouping = Grouping(tags=tags, numbers=numbers, shown=shown, is_whole=is_whole)
        self.groupings.append(grouping)
        if not is_whole:
            self.left_out.append(
                f"{grouping.name} has {len(groups):,} values. The heat map and the gallery's filter have the "
                f"{_LARGEST_SHOWN} largest. For all: groundscore table --by {'+'.join(tags)}"
            )


class ChartData:
    """Collects the heat map's figures, the precision curves and the counts of statuses."""

    def __init__(self, subgroups: Subgroups, metrics: Sequence[Metric]) -> None:
        self._subgroups, self._metrics = subgroups, metrics
        self._figures: list[Figure] = []
        self._curves: dict[str, list[Curve]] = {shape: [] for shape in _PRECISIONS}
        self.statuses: dict[str, dict[str, int]] = {}

    def add(self, result: Result) -> None:
        self.statuses[result.model] = dict(result.frame["status"].value_counts().iter_rows())
        self._figures += aggregate(result, self._metrics, [()])
        for grouping in self._subgroups.groupings:
            kept = result
            if not grouping.is_whole:
                kept = replace(result, frame=result.frame.filter(np.isin(grouping.numbers, list(grouping.shown))))
            self._figures += aggregate(kept, self._metrics, [grouping.tags])
        self._add_curves(result)

    def _add_curves(self, result: Result) -> None:
        for shape, (column, metric) in _PRECISIONS.items():
            if not result.frame[column].count():
                continue
            figures = aggregate(result, find_metrics(f"{metric}@{threshold}" for threshold in THRESHOLDS), [()])
            if values := [figure.value for figure in figures if figure.value is not None]:
                is_whole = figures[0].complete and not figures[0].is_partial
                self._curves[shape].append(Curve(result.model, values, is_whole))

    def heat(self, published: Sequence[Figure]) -> Board:
        return Board("", [*self._figures, *published])

    def curves(self) -> dict[str, list[Curve]]:
        return {shape: curves for shape, curves in self._curves.items() if curves}


def costs_of(stored: StoredResults, name: str, models: Sequence[str], shown: Sequence[str]) -> Costs | None:
    """What the models' calls cost, or None if they made none. A call that samples or models share counts once.

    Only those that are `shown` get a row, but the total is that of all.
    """
    sums = "count(*), sum(input_tokens), sum(output_tokens), sum(seconds), sum(cost)"
    distinct_calls = """SELECT DISTINCT ON ({}) model, input_tokens, output_tokens, seconds, cost FROM calls
        WHERE benchmark = ? AND list_contains(?, model)"""
    with queries.connect(stored.store, masks=False) as connection:
        query = f"SELECT model, {sums} FROM ({distinct_calls.format('model, call_id')}) GROUP BY model"
        found = {row[0]: Cost(*row) for row in connection.execute(query, [name, list(models)]).fetchall()}
        query = f"SELECT 'all', {sums} FROM ({distinct_calls.format('call_id')})"
        (total,) = connection.execute(query, [name, list(models)]).fetchall()
    rows = [found[model] for model in shown if model in found]
    return Costs(rows, Cost(*total), len(found), queries.lag_warnings(stored.store)) if found else None
