"""Each model's gap between every searched subgroup and the other samples, as observed and in the resamples."""

from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from groundscore.analysis.bootstrap import RESAMPLES, Resampler
from groundscore.analysis.searched_groups import Extents, SearchedGroups
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.scoring.aggregate import combined, terms_of
from groundscore.scoring.metrics import Sums
from groundscore.scoring.results import Result

# A gap can be tested if half of the resamples have it. One that each of the first so many has is taken to be such.
_TRIAL_RESAMPLES = 16
_SUMS_PER_BLOCK = 2**22


class ModelGaps(NamedTuple):
    """One model, with an entry for each subgroup."""

    model: str
    inside: Floats
    outside: Floats
    extents: Extents
    is_candidate: Bools  # It has a gap and enough clusters, and no earlier subgroup holds the same samples.
    is_testable: Bools  # Where this is false, only all resamples can tell.
    overall_draws: Floats  # Not by subgroup: the metric on all samples, in every resample.
    terms_at: int  # Where its terms lie in the spool.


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

    def observe(self, result: Result) -> ModelGaps:
        terms = np.array(terms_of(self._formula, result.frame), np.float64)
        terms_at = self._spool.seek(0, 2)
        np.save(self._spool, terms)
        sums = np.stack([self.groups.sums(term[:, None] * self._weights) for term in terms], axis=-1)
        inside, outside = self._values(np.stack([sums, self.groups.totals(sums) - sums]))
        has_gap = ~np.isnan(inside - outside)
        extents = self.groups.extents(terms.any(axis=0))
        return ModelGaps(
            model=result.model,
            inside=inside[:, 0].copy(),
            outside=outside[:, 0].copy(),
            extents=extents,
            is_candidate=self.groups.without_repeats(extents.has_enough_clusters & has_gap[:, 0]),
            is_testable=has_gap.all(axis=1),
            overall_draws=self._values(self._resampled(terms, [slice(None)]))[:, 0],
            terms_at=terms_at,
        )

    def draws(self, model: ModelGaps, groups: Ints) -> Iterator[tuple[int, Floats]]:
        """Each of these subgroups, with the model's gap there in every resample."""
        self._spool.seek(model.terms_at)
        terms = np.load(self._spool)
        step = max(1, _SUMS_PER_BLOCK // (len(terms) * max(self._resampler.count, RESAMPLES)))
        for start in range(0, len(groups), step):
            some = groups[start : start + step].tolist()
            sums = self._resampled(terms, [slice(None), *map(self.groups.rows_of, some)])
            total, inner = sums[:, :1], sums[:, 1:]
            inside, outside = self._values(np.stack([inner, total - inner]))
            yield from zip(some, (inside - outside).T, strict=True)

    def _resampled(self, terms: Floats, parts: list[Ints | slice]) -> Floats:
        """The sums (resamples, parts, terms) over each of these parts of the rows."""
        resampler, used = self._resampler, np.flatnonzero(terms.any(axis=1))
        per_cluster = np.zeros((len(parts), len(used), resampler.count))
        for part, rows in enumerate(parts):
            for place, term in enumerate(used):
                per_cluster[part, place] = np.bincount(resampler.cluster[rows], terms[term][rows], resampler.count)
        resampled = np.vstack(list(resampler.resampled(per_cluster.reshape(-1, resampler.count).T)))
        sums = np.zeros((RESAMPLES, len(parts), len(terms)))
        sums[..., used] = resampled.reshape(RESAMPLES, len(parts), len(used))
        return sums

    def _values(self, sums: Floats) -> Floats:
        """From the sums (..., terms) to the metric's values (...), which are NaN where it has none."""
        return combined(self._formula, list(np.moveaxis(sums, -1, 0)))
