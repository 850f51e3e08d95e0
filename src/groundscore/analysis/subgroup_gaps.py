"""Each model's gap between every searched subgroup and the other samples, as observed and in the resamples."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import IO, NamedTuple

import numpy as np

from groundscore.analysis.bootstrap import RESAMPLES, Resampler
from groundscore.analysis.searched_groups import Extents, SearchedGroups
from groundscore.core.arrays import Bools, Floats
from groundscore.core.hashing import digest_bytes
from groundscore.scoring.aggregate import combined, contributes, terms_of
from groundscore.scoring.metrics import Sums
from groundscore.scoring.results import Result

# A gap can be tested if half of the resamples have it. One that each of the first so many has is taken to be such.
_TRIAL_RESAMPLES = 16
_SUMS_PER_BLOCK = 2**21


class ModelGaps(NamedTuple):
    """One model, with an entry for each subgroup."""

    model: str
    inside: Floats
    outside: Floats
    extents: Extents
    is_candidate: Bools  # It has a gap and enough clusters, and no earlier subgroup holds the same samples.
    is_testable: Bools  # Where this is false, only all resamples can tell.
    terms: list[int]  # Not by subgroup: where each of its terms lies in the spool.


class SubgroupGaps:
    """Observes every gap, and resamples those that it is asked for later, since that costs far more."""

    def __init__(self, first: Result, formula: Sums, spool: IO[bytes]) -> None:
        """All results must have the samples of `first`. Their terms wait in `spool`, so that none is read twice."""
        self._formula, self._spool = formula, spool
        self._resampler = Resampler(first.frame["cluster"])
        self.groups = SearchedGroups(first, self._resampler.cluster)
        # Row by row, its weight as observed and then in each trial.
        self._weights = np.ones((len(first.frame), 1 + _TRIAL_RESAMPLES), np.uint8)
        self._weights[:, 1:] = self._resampler.first_weights(_TRIAL_RESAMPLES).T[self._resampler.cluster]
        # Models share some terms, such as the one that counts the samples. Those are kept and summed once.
        self._places_by_digest: dict[str, int] = {}
        self._term = lru_cache(2 * len(formula.terms))(self._read_term)
        self._trial_sums = lru_cache(2 * len(formula.terms))(self._sum_trials)

    def _keep(self, term: bytes) -> int:
        if (digest := digest_bytes(term)) not in self._places_by_digest:
            self._places_by_digest[digest] = self._spool.seek(0, os.SEEK_END)
            self._spool.write(term)
        return self._places_by_digest[digest]

    def _read_term(self, place: int) -> Floats:
        self._spool.seek(place)
        return np.frombuffer(self._spool.read(8 * len(self._weights)), np.float64)

    def _sum_trials(self, place: int) -> Floats:
        """A term's sums (inside and outside, groups, as observed and in each trial)."""
        sums = self.groups.sums(self._term(place)[:, None] * self._weights)
        return np.stack([sums, self.groups.totals(sums) - sums])

    def observe(self, result: Result) -> ModelGaps:
        terms = terms_of(self._formula, result.frame)
        places = [self._keep(term.astype(np.float64).tobytes()) for term in terms]
        inside, outside = combined(self._formula, list(map(self._trial_sums, places)))
        has_gap, extents = ~np.isnan(inside - outside), self.groups.extents(contributes(terms))
        return ModelGaps(
            model=result.model,
            inside=inside[:, 0].copy(),
            outside=outside[:, 0].copy(),
            extents=extents,
            is_candidate=self.groups.without_repeats(extents.has_enough_clusters & has_gap[:, 0]),
            is_testable=has_gap.all(axis=1),
            terms=places,
        )

    def overall_draws(self, models: Sequence[ModelGaps]) -> Iterator[Floats]:
        """For each model, the metric on all samples in every resample."""
        for start in range(0, len(models), self._step):
            yield from combined(self._formula, self._sums([(one, None) for one in models[start : start + self._step]]))

    def gap_draws(self, wanted: Sequence[tuple[ModelGaps, int]]) -> Iterator[Floats]:
        """For each model and subgroup, the gap in every resample."""
        for start in range(0, len(wanted), self._step):
            some = wanted[start : start + self._step]
            sums = self._sums([*some, *((model, None) for model, _ in some)])
            inner, totals = [one[: len(some)] for one in sums], [one[len(some) :] for one in sums]
            outer = [total - part for total, part in zip(totals, inner, strict=True)]
            yield from combined(self._formula, inner) - combined(self._formula, outer)

    @property
    def _step(self) -> int:
        """How many figures are resampled in one matrix product."""
        return max(1, _SUMS_PER_BLOCK // (len(self._formula.terms) * max(self._resampler.count, 8 * RESAMPLES)))

    def _sums(self, wanted: Sequence[tuple[ModelGaps, int | None]]) -> list[Floats]:
        """For each term, its sums (wanted, resamples). A subgroup of None stands for all samples."""
        resampler, groups = self._resampler, {group for _, group in wanted}
        rows = {group: slice(None) if group is None else self.groups.rows_of(group) for group in groups}
        needed = dict.fromkeys((term, group) for one, group in wanted for term in one.terms)
        per_cluster = {}
        for term, group in sorted(needed, key=lambda key: key[0]):  # So that each term is read once.
            if (values := self._term(term)[rows[group]]).any():
                per_cluster[term, group] = np.bincount(resampler.cluster[rows[group]], values, resampler.count)
        matrix = np.array(list(per_cluster.values())).reshape(-1, resampler.count).T
        sums = dict(zip(per_cluster, np.vstack(list(resampler.resampled(matrix))).T, strict=True))
        zeros = np.zeros(RESAMPLES)
        return [
            np.array([sums.get((one.terms[number], group), zeros) for one, group in wanted])
            for number in range(len(self._formula.terms))
        ]
