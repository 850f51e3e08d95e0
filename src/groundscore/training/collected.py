"""All that an evaluator holds between two resets, and how that of several evaluators or ranks is joined."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from groundscore.core.errors import InputError
from groundscore.training.prediction_spool import PredictionSpool
from groundscore.training.ranks import Ranks
from groundscore.training.scored_samples import ScoredSamples


@dataclass
class Collected:
    predictions: PredictionSpool
    scored: ScoredSamples = field(default_factory=ScoredSamples)
    unknown_ids: dict[str, None] = field(default_factory=dict)  # Those that the truth lacks, in order.
    warnings: dict[str, None] = field(default_factory=dict)

    def take_in(self, other: "Collected") -> None:
        """Add the other's samples, but for those that are here already."""
        (taken,) = self._take_in_statistics([other])
        self.predictions.add(other.predictions.pieces_of(taken))

    def gather(self, own: "Collected", ranks: Ranks, settings: Any) -> None:
        """Add every rank's `own`. All ranks get the same statistics, and only the first gets the predictions.

        `settings` must be equal on all ranks. Each rank checks the same values, so either all of them raise or none.
        """
        summary = replace(own, predictions=PredictionSpool(own.predictions.why_lost))
        all_settings, earlier, summaries = zip(*ranks.exchange((settings, len(self.scored), summary)), strict=True)
        if any(one != all_settings[0] for one in all_settings):
            raise InputError(
                "the ranks' Evaluators differ in their truth or their options. Make them alike and call them in the "
                "same order, or give each gather=False."
            )
        if len(set(earlier)) > 1:
            raise InputError("only some ranks still hold the samples of an earlier round. Call `reset` on every rank.")
        taken = self._take_in_statistics(summaries)[ranks.own]
        if ranks.own > 0:
            self.predictions.why_lost = "they were gathered on rank 0. Save them there"
        if all(one.predictions.why_lost is None for one in summaries):
            self.predictions.add(ranks.stream(own.predictions.pieces_of(taken)))

    def _take_in_statistics(self, others: Sequence["Collected"]) -> list[set[str]]:
        taken = self.scored.take_in([other.scored for other in others])
        for other in others:
            self.unknown_ids |= other.unknown_ids
            self.warnings |= other.warnings
            self.predictions.why_lost = self.predictions.why_lost or other.predictions.why_lost
        return taken
