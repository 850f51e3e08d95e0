"""Which samples the gallery shows."""

from itertools import chain, zip_longest

import numpy as np

from groundscore.reports.html.chart_data import Subgroups
from groundscore.schemas.names import OK, STATUSES
from groundscore.scoring.results import Result
from groundscore.scoring.sample_scores import sample_scores


class Picker:
    """Chooses at most `most` samples for all models. Of each model it keeps only a few row numbers."""

    def __init__(self, subgroups: Subgroups, size: int, most: int) -> None:
        self._subgroups, self._most = subgroups, most
        # Ties fall in a seeded order, so that the worst are not all of the first few images.
        self._shuffled = np.random.default_rng(0).permutation(size)
        self._worst: list[list[int]] = []
        self._of_status: dict[str, list[int]] = {status: [] for status in STATUSES}

    def add(self, result: Result) -> None:
        """Note a model's worst samples, and one of each status."""
        ranked = sample_scores(result).with_row_index("row")[self._shuffled]
        ranked = ranked.sort("merit", nulls_last=True, maintain_order=True)
        for status, row in ranked.unique("status", keep="first").select("status", "row").iter_rows():
            self._of_status[status].append(row)
        # Misses have nothing to draw, so past the very worst they must not crowd out wrong answers.
        answered = ranked.filter(status=OK)["row"].head(self._most)
        self._worst.append(list(dict.fromkeys([ranked["row"][0], *answered])))

    def rows(self) -> list[int]:
        """The chosen rows, sorted. Each model's worst, each status and each subgroup come before all others."""
        of_statuses = [rows for rows in self._of_status.values() if rows]
        picked = [rows[0] for rows in (*self._worst, *of_statuses)]
        for grouping in self._subgroups.groupings:
            covered = set(grouping.numbers[picked].tolist())
            shuffled_groups = grouping.numbers[self._shuffled]
            for number in grouping.shown:
                if number not in covered:
                    picked.append(int(self._shuffled[np.argmax(shuffled_groups == number)]))
        picked += chain(*of_statuses)
        picked += _by_turns(_by_turns(*self._worst), self._shuffled[: self._most].tolist())
        return sorted(list(dict.fromkeys(picked))[: self._most])


def _by_turns(*lists: list[int]) -> list[int]:
    """The first of each list, then the second of each, and so on."""
    return [row for turn in zip_longest(*lists) for row in turn if row is not None]
