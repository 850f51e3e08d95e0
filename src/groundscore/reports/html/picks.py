"""Which samples the gallery shows, and what it must know of the others to say what it lacks."""

from collections.abc import Iterator
from itertools import combinations, zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.reports.html.chart_data import Subgroups
from groundscore.schemas.names import OK, STATUSES
from groundscore.scoring.results import Result
from groundscore.scoring.sample_scores import sample_scores

_MOST_PAIRED_MODELS = 8
_FIRST_OF_ALL = 10  # Of the whole benchmark, so many of the worst and of the largest gaps come first.
_BEST = 3


class _Scores(NamedTuple):
    merits: Floats  # NaN where it is unscored.
    statuses: Ints  # Places in `STATUSES`.


class Picker:
    """Chooses at most `most` samples for all models."""

    def __init__(self, subgroups: Subgroups, size: int, most: int) -> None:
        self._most = most
        # Ties fall in a seeded order, so that the worst are not all of the first few images.
        self._shuffled = np.random.default_rng(0).permutation(size)
        # The rows of the whole benchmark, and then of each subgroup, in the order of the gallery's menu.
        self._groups = [self._shuffled] + [
            self._shuffled[grouping.numbers[self._shuffled] == number]
            for grouping in subgroups.groupings
            for number in grouping.shown
        ]
        self._scores: dict[str, _Scores] = {}

    def add(self, result: Result) -> None:
        scores = sample_scores(result)
        statuses = scores["status"].cast(pl.Enum(STATUSES)).to_physical().to_numpy()
        self._scores[result.model] = _Scores(scores["merit"].fill_null(np.nan).to_numpy(), statuses)

    def rows(self) -> list[int]:
        """The chosen rows, sorted. Each list below gives its first, then each its second, and so on."""
        whole, *subgroups = self._groups
        of_all = [*self._worst(whole), *self._largest_gaps(whole)]
        worst_of_subgroups = [rows for group in subgroups for rows in self._worst(group)]
        gaps_of_subgroups = [rows for group in subgroups for rows in self._largest_gaps(group)]
        best = [_lowest(-scores.merits, whole, _BEST) for scores in self._scores.values()]
        picked = [
            *_by_turns(of_all, 1),
            *_by_turns(list(self._of_each_status()), 1),
            *_by_turns(worst_of_subgroups, 1),
            *_by_turns(of_all, _FIRST_OF_ALL),
            *_by_turns([*of_all, *worst_of_subgroups, *gaps_of_subgroups, *best], _BEST),
            *_by_turns([*of_all, *worst_of_subgroups, *gaps_of_subgroups], self._most),
            *whole[: self._most].tolist(),
        ]
        return sorted(list(dict.fromkeys(picked))[: self._most])

    def _worst(self, group: Ints) -> Iterator[Ints]:
        """Each model's worst, and its worst answers too, since misses have nothing to draw."""
        for merits, statuses in self._scores.values():
            imperfect = group[merits[group] < 1]
            is_ok = statuses[imperfect] == STATUSES.index(OK)
            yield _lowest(merits, imperfect if len(imperfect) else group[:1], self._most)
            if not is_ok.all():
                yield _lowest(merits, imperfect[is_ok], self._most)

    def _gaps(self) -> Iterator[tuple[str, str, Floats]]:
        """Pairs grow with the square of the models, so only the first few models are paired."""
        for first, second in combinations(list(self._scores)[:_MOST_PAIRED_MODELS], 2):
            yield first, second, self._scores[first].merits - self._scores[second].merits

    def _largest_gaps(self, group: Ints) -> Iterator[Ints]:
        for _, _, gaps in self._gaps():
            yield _lowest(-np.abs(gaps), group[np.abs(gaps[group]) > 0], self._most)

    def _of_each_status(self) -> Iterator[Ints]:
        for _, statuses in self._scores.values():
            _, firsts = np.unique(statuses[self._shuffled], return_index=True)
            yield from self._shuffled[firsts, None]

    def left_out(self, rows: list[int]) -> dict[str, Any]:
        """For each group, how the samples outside `rows` fare, as `gallery.js` reads it.

        A sample of the gallery has its true place in an order as long as none of these could come before it.
        """
        is_absent = np.ones(len(self._shuffled), bool)
        is_absent[rows] = False
        absent = [group[is_absent[group]] for group in self._groups]
        by_model = [[_ranges_by_status(scores, group) for group in absent] for scores in self._scores.values()]
        gaps = [[first, second, [_range(gaps[group]) for group in absent]] for first, second, gaps in self._gaps()]
        return {"byModel": by_model, "gaps": gaps}


def _lowest(values: Floats, rows: Ints, most: int) -> Ints:
    """At most `most` of the rows, by rising value. Equal ones keep their order, and NaN comes last."""
    if len(rows) > most:  # Sorting them all would take far longer.
        beyond: Bools = ~(values[rows] <= np.partition(values[rows], most)[most])
        rows = rows if beyond.all() else rows[~beyond]
    return rows[np.argsort(values[rows], kind="stable")[:most]]


def _by_turns(lists: list[Ints], turns: int) -> list[int]:
    heads = (rows[:turns].tolist() for rows in lists)
    return [row for turn in zip_longest(*heads) for row in turn if row is not None]


def _range(values: Floats) -> list[float] | None:
    values = values[~np.isnan(values)]
    return [float(values.min()), float(values.max())] if len(values) else None


def _ranges_by_status(scores: _Scores, rows: Ints) -> dict[str, tuple[int, list[float] | None]]:
    """For each status, the number of these rows that have it, and the range of their merits."""
    ranges = {}
    for status in np.unique(scores.statuses[rows]).tolist():
        merits = scores.merits[rows[scores.statuses[rows] == status]]
        ranges[STATUSES[status]] = (len(merits), _range(merits))
    return ranges
