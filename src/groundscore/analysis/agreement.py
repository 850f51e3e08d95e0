"""Group the models that give one wrong answer to a sample, and tell independent models from relatives."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from groundscore.analysis.families import Member, find_families
from groundscore.analysis.wrong_answers import FORMS, WrongAnswers
from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import InputError
from groundscore.project.stored_results import StoredResults

_TAGS_OF_CHECKPOINTS = ("step", "epoch", "checkpoint", "seed")
_LEADERS_PER_BATCH = 50_000  # Few batches keep hundreds of checkpoints quick, and small ones keep memory low.
_GROUPS: dict[str, Any] = {
    "row": pl.Int64, "leader": pl.Int64, "agreeing": pl.List(pl.String), "n_independent": pl.UInt32,
    "votes": pl.Float64,
}  # fmt: skip


@dataclass(frozen=True)
class Voter:
    """A model, which shares one vote with its checkpoints and variants."""

    model: str
    family: str
    vote: float


def voters(stored: StoredResults, benchmark: str, models: Sequence[str]) -> list[Voter]:
    records = stored.head.units[benchmark]
    families = {model: _origin(stored, model) for model in models}
    with suppress(InputError):  # Names that cannot be told apart are left as they are.
        for family in find_families([Member(model, records[model].tags) for model in models], _TAGS_OF_CHECKPOINTS):
            merged = {families[member.model] for member in family.members}
            families = {model: min(merged) if name in merged else name for model, name in families.items()}
    sizes = Counter(families.values())
    return [Voter(model, families[model], 1 / sizes[families[model]]) for model in models]


def _origin(stored: StoredResults, model: str) -> str:
    """The weights or the code that a model's entry names or inherits, else the entry that it descends from."""
    entries = stored.project.settings.models
    name = model if model in entries else model.partition("/")[0]
    while name in entries:
        entry = entries[name]
        if entry.model or entry.callable or entry.parent is None:
            return entry.model or entry.callable or name
        name = entry.parent
    return name


class Agreement:
    """Takes one model at a time. It joins the first earlier model whose answer is the same, or else leads a group.

    So the work grows with the number of different answers, and not with the number of pairs of models.
    """

    def __init__(self, samples: int) -> None:
        self._samples = samples
        # The first answer of every group, in batches. A group's number is its place among them all.
        self._leaders: list[WrongAnswers] = []
        self._members: list[pl.DataFrame] = []

    def add(self, voter: Voter, answers: WrongAnswers) -> None:
        group, place_of = np.full(len(answers.rows), -1), np.full(self._samples, -1)
        place_of[answers.rows] = np.arange(len(answers.rows))
        start = 0
        for leaders in self._leaders:
            theirs = np.flatnonzero(place_of[leaders.rows] >= 0)
            mine = place_of[leaders.rows[theirs]]
            same = answers[mine].same_as(leaders[theirs])
            joining, first = np.unique(mine[same], return_index=True)
            group[joining] = start + theirs[same][first]
            place_of[answers.rows[joining]] = -1
            start += len(leaders.rows)
        new = answers[group < 0]
        group[group < 0] = start + np.arange(len(new.rows))
        if self._leaders and len(self._leaders[-1].rows) < _LEADERS_PER_BATCH:
            new = self._leaders.pop().followed_by(new)
        self._leaders.append(new)
        about = {"model": pl.lit(voter.model), "family": pl.lit(voter.family), "vote": pl.lit(voter.vote)}
        self._members.append(pl.DataFrame({"row": answers.rows, "leader": group}).with_columns(**about))

    def largest_groups(self) -> pl.DataFrame:
        """For each `row` on which two or more agree, the group with the most independent models, and its answer."""
        groups = pl.DataFrame(schema=_GROUPS)
        if self._members:
            groups = (
                pl.concat(self._members)
                .filter(pl.len().over("leader") > 1)
                .group_by("row", "leader")
                .agg(agreeing="model", n_independent=pl.col("family").n_unique(), votes=pl.col("vote").sum().round(6))
                .sort("n_independent", "votes", "leader", descending=[True, True, False])
                .unique("row", keep="first", maintain_order=True)
            )
        forms, texts = self._answers_of(groups["leader"].to_numpy())
        return groups.drop("leader").with_columns(
            agreed_on=pl.Series(forms, dtype=pl.Enum(FORMS)), agreed_answer=pl.Series(texts, dtype=pl.String)
        )

    def _answers_of(self, groups: Ints) -> tuple[list[str], list[str]]:
        starts = arrays.offsets(np.array([len(leaders.rows) for leaders in self._leaders], np.int64))
        batches = np.searchsorted(starts, groups, side="right") - 1
        places = list(zip(batches.tolist(), (groups - starts[batches]).tolist(), strict=True))
        return (
            [FORMS[self._leaders[batch].form[place]] for batch, place in places],
            [self._leaders[batch].describe(place) for batch, place in places],
        )
