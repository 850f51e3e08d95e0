"""Likely label errors: the samples on which models agree against the truth, and those that every model fails."""

from typing import Literal, get_args

import numpy as np
import numpy.typing as npt
import polars as pl

from groundscore.analysis import wrong_answers
from groundscore.analysis.agreement import Agreement, Voter, voters
from groundscore.analysis.wrong_answers import FORM_OF_MEASURE, NO_FORM, NOTHING, read_wrong_answers
from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.errors import unknown
from groundscore.geometry import boxes
from groundscore.project.stored_results import StoredResults
from groundscore.schemas.names import INCOMPLETE
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.error_kinds import FALSE_ABSENCE, KINDS, NO_ANSWER, NO_ERROR

Which = Literal["any", "agreed", "failed"]
# From the most telling to the least.
EVIDENCE = ("models agree", "all fail", "variants agree", "none answers")
_UNSCORED = NO_ERROR + 1


class Outcomes:
    """How each model did on every sample, in two bytes for each."""

    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark = benchmark
        self.kinds: dict[str, npt.NDArray[np.int8]] = {}
        self.forms: dict[str, npt.NDArray[np.int8]] = {}  # What each wrong answer is compared as.
        self.total_score = np.zeros(len(benchmark))
        self.is_kept, self.is_waiting = np.zeros((2, len(benchmark)), bool)

    def add(self, model: str, kinds: Ints, scores: pl.DataFrame, kept: Ints) -> None:
        """`scores` are the `sample_scores` of all samples, and `kept` the rows that the filter keeps."""
        forms = scores["measure"].replace_strict(FORM_OF_MEASURE, default=NO_FORM, return_dtype=pl.Int8).to_numpy()
        forms = np.select([np.isin(kinds, (NO_ERROR, NO_ANSWER)), kinds == FALSE_ABSENCE], [NO_FORM, NOTHING], forms)
        self.forms[model] = forms.astype(np.int8)
        self.kinds[model] = np.where(scores["merit"].is_null().to_numpy(), _UNSCORED, kinds).astype(np.int8)
        self.total_score += scores["merit"].fill_null(0).to_numpy()
        self.is_kept[kept] = True
        self.is_waiting |= scores["status"].is_in(INCOMPLETE).to_numpy()

    @property
    def n_models(self) -> int:
        """Those that have scored any sample."""
        return sum(bool((kinds != _UNSCORED).any()) for kinds in self.kinds.values())

    def tally(self) -> npt.NDArray[np.int32]:
        """(samples, kinds + 2): how many models have each kind, are right, and are unscored."""
        counts = np.zeros((len(self.benchmark), _UNSCORED + 1), np.int32)
        for kinds in self.kinds.values():
            counts[np.arange(len(kinds)), kinds] += 1
        return counts


def find_suspects(stored: StoredResults, outcomes: Outcomes, which: str = "any") -> pl.DataFrame:
    """One row for each suspect sample, the most telling first. `docs/errors.md` explains the columns."""
    if which not in get_args(Which):
        raise unknown("choice of samples", str(which), get_args(Which))
    benchmark, tally = outcomes.benchmark, outcomes.tally()
    models = voters(stored, benchmark.name, list(outcomes.kinds))
    right_votes = _votes(models, {model: kinds == NO_ERROR for model, kinds in outcomes.kinds.items()})
    n_failed, n_scored = tally[:, :NO_ERROR].sum(axis=1), tally[:, :_UNSCORED].sum(axis=1)
    # A sample that only one of several models has reached so far says nothing of "every model".
    fewest = 2 if outcomes.n_models > 1 else 1
    samples = pl.DataFrame(
        {
            "row": np.arange(len(benchmark)),
            "all_fail": (n_failed == n_scored) & (n_scored >= fewest),
            "n_failed": n_failed,
            "n_answered": n_failed - tally[:, NO_ANSWER],
            "n_models": n_scored,
            "right_votes": right_votes,
            "mean_score": outcomes.total_score / np.maximum(n_scored, 1),
            "error_kind": pl.Series(list(KINDS)).gather(tally[:, :NO_ERROR].argmax(axis=1)),
            "complete": ~outcomes.is_waiting,
        }
    ).filter(outcomes.is_kept)
    samples = samples.join(_agreeing(stored, outcomes, models, right_votes), "row", how="left")
    is_agreed = (pl.col("votes") >= pl.col("right_votes")).fill_null(False)
    is_independent = is_agreed & (pl.col("n_independent") > 1)
    chosen = {"any": is_agreed | pl.col("all_fail"), "agreed": is_independent, "failed": pl.col("all_fail")}[which]
    return _described(benchmark, _most_telling_first(samples.filter(chosen), is_independent))


def _votes(models: list[Voter], chosen: dict[str, Bools]) -> Floats:
    """Rounded, so that three thirds equal one."""
    return np.round(sum(voter.vote * chosen[voter.model] for voter in models), 6)


def _agreeing(stored: StoredResults, outcomes: Outcomes, models: list[Voter], right_votes: Floats) -> pl.DataFrame:
    """Predictions are read only where the wrong answers could outvote the right ones."""
    benchmark = outcomes.benchmark
    is_wrong = {model: forms != NO_FORM for model, forms in outcomes.forms.items()}
    contested = outcomes.is_kept & (sum(is_wrong.values()) > 1) & (_votes(models, is_wrong) >= right_votes)
    agreement = Agreement(len(benchmark))
    for voter in models:
        rows, forms = np.flatnonzero(contested & is_wrong[voter.model]), outcomes.forms[voter.model]
        if len(rows):
            batches = stored.answers(benchmark, voter.model).pairs(
                rows, true_masks=bool((forms[rows] == wrong_answers.DETECTION).any())
            )
            kinds = outcomes.kinds[voter.model].astype(np.int64)
            agreement.add(voter, read_wrong_answers(batches, forms.astype(np.int64), kinds))
    return agreement.largest_groups()


def _most_telling_first(samples: pl.DataFrame, is_independent: pl.Expr) -> pl.DataFrame:
    rank = pl.when(is_independent).then(0).when(pl.col("n_answered") == 0).then(3).when("all_fail").then(1).otherwise(2)
    lead = pl.when(is_independent).then((pl.col("votes") - pl.col("right_votes")).round(6))
    return samples.with_columns(evidence=rank.replace_strict(dict(enumerate(EVIDENCE)), return_dtype=pl.String)).sort(
        rank,
        -lead,
        "right_votes",
        pl.when(is_independent).then(pl.col("agreed_on").to_physical()),
        -pl.col("n_answered"),
        pl.col("mean_score").round(9),
        "row",
    )


def _described(benchmark: Benchmark, samples: pl.DataFrame) -> pl.DataFrame:
    rows = samples["row"].to_numpy()
    described = benchmark.frame.select("sample_id", "prompt", "image")[rows]
    return samples.hstack(described).select(
        pl.lit(benchmark.name).alias("benchmark"),
        "sample_id",
        "evidence",
        "all_fail",
        pl.col("n_failed", "n_models").cast(pl.Int64),
        "error_kind",
        "mean_score",
        pl.col("agreeing").fill_null([]),
        pl.col("n_independent").fill_null(0).cast(pl.Int64),
        pl.col("agreed_on").cast(pl.String),
        pl.col("agreed_answer").replace("", None),
        _truths(benchmark, rows),
        "prompt",
        "image",
        "complete",
    )


def _truths(benchmark: Benchmark, rows: Ints) -> pl.Series:
    """Each truth in a few words: its answers, its count, its tracks, or the box around it."""
    in_words, is_count = benchmark.answered_with("words", rows), benchmark.answered_with("count", rows)
    listed = benchmark.take("boxes", rows)
    counts = arrays.lengths(listed)
    around = boxes.enclosing(arrays.coordinates(listed), counts)
    box = np.where(counts[:, None] > 0, around, benchmark.mask_boxes[rows])
    frame = pl.DataFrame(
        {
            "answers": pl.Series(benchmark.take("answers", rows)),
            "count": pl.Series(benchmark.take("true_count", rows)),
            "targets": pl.Series(benchmark.take("target_count", rows)),
            "frames": arrays.lengths(benchmark.take("frames", rows)),
            "has_target": pl.Series(benchmark.take("has_target", rows)),
            "box": pl.Series(np.round(box).astype(np.int64), dtype=pl.Array(pl.Int64, 4)).arr.to_list(),
        }
    )
    has_box = pl.col("box").list.max() > 0
    corners = pl.format("[{}]", pl.col("box").cast(pl.List(pl.String)).list.join(", "))
    objects = pl.when(pl.col("targets") == 1).then(pl.lit("1 object")).otherwise(pl.format("{} objects", "targets"))
    truth = (
        pl.when(pl.Series(in_words))
        .then(pl.col("answers").list.join(" | "))
        .when(pl.Series(is_count))
        .then(pl.col("count").round(2).cast(pl.String).str.strip_suffix(".0"))
        .when(pl.col("has_target") & (pl.col("frames") > 0))
        .then(pl.format("{} in {} frames", objects, "frames"))
        .when(has_box & (pl.col("targets") > 1))
        .then(pl.format("{} in {}", "targets", corners))
        .when(has_box)
        .then(corners)
        .when(pl.Series(arrays.present(benchmark.take("has_target", rows))))
        .then(pl.lit("nothing"))
    )
    return frame.select(truth=truth).to_series()
