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
from groundscore.core.arrays import Ints
from groundscore.core.errors import InputError
from groundscore.project.stored_results import StoredResults

_TAGS_OF_CHECKPOINTS = ("step", "epoch", "checkpoint", "seed")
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
        self._leaders: list[WrongAnswers] = []
        self._members: list[pl.DataFrame] = []

    def add(self, voter: Voter, answers: WrongAnswers) -> None:
        own = len(self._leaders)
        leader = np.full(len(answers.rows), own)
        place_of = np.full(self._samples, -1)
        place_of[answers.rows] = np.arange(len(answers.rows))
        for number, earlier in enumerate(self._leaders):
            theirs = np.flatnonzero(place_of[earlier.rows] >= 0)
            if len(theirs):
                mine = place_of[earlier.rows[theirs]]
                joining = mine[answers[mine].same_as(earlier[theirs])]
                leader[joining] = number
                place_of[answers.rows[joining]] = -1
        self._leaders.append(answers[leader == own])
        members = pl.DataFrame({"row": answers.rows, "leader": leader})
        self._members.append(
            members.with_columns(model=pl.lit(voter.model), family=pl.lit(voter.family), vote=voter.vote)
        )

    def largest_groups(self) -> pl.DataFrame:
        """For each `row` on which two or more agree, the group with the most independent models, and its answer."""
        groups = pl.DataFrame(schema=_GROUPS)
        if self._members:
            groups = (
                pl.concat(self._members)
                .filter(pl.len().over("row", "leader") > 1)
                .group_by("row", "leader")
                .agg(agreeing="model", n_independent=pl.col("family").n_unique(), votes=pl.col("vote").sum().round(6))
                .sort("n_independent", "votes", "leader", descending=[True, True, False])
                .unique("row", keep="first", maintain_order=True)
            )
        forms, texts = self._answers_at(groups["row"].to_numpy(), groups["leader"].to_numpy())
        return groups.drop("leader").with_columns(
            agreed_on=pl.Series(forms, dtype=pl.Enum(FORMS)), agreed_answer=pl.Series(texts, dtype=pl.String)
        )

    def _answers_at(self, rows: Ints, leaders: Ints) -> tuple[list[str], list[str]]:
        forms, texts = [""] * len(rows), [""] * len(rows)
        place_of = np.zeros(self._samples, np.int64)
        for number in np.unique(leaders).tolist():
            answers = self._leaders[number]
            place_of[answers.rows] = np.arange(len(answers.rows))
            for at in np.flatnonzero(leaders == number).tolist():
                place = int(place_of[rows[at]])
                forms[at], texts[at] = FORMS[answers.form[place]], answers.describe(place)
        return forms, texts
