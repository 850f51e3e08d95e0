"""A board with too many models to read, cut to the best of them, with each training run summed up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from groundscore.analysis.families import find_families
from groundscore.core.errors import InputError, first_few, plural
from groundscore.reports.grid import Cell, Grid, plain
from groundscore.reports.labels import NO_VALUE, heading, show_value
from groundscore.reports.leaderboard import Board
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.metrics import Metric

MOST_ROWS = 40  # A board of up to so many models is shown whole.
_SHOWN_ROWS = 12
# The model tags that tell a run's checkpoints apart. The first that some model has counts.
_STEP_TAGS = ("step", "iteration", "iter", "epoch", "checkpoint", "ckpt")
_BARS, _MOST_BARS = "▁▂▃▄▅▆▇█", 25


class TrainingRun(NamedTuple):
    name: str
    steps: dict[str, str]  # The step of each of its checkpoints, in their order.
    best: str | None  # None if no checkpoint is ranked.

    @property
    def last(self) -> str:
        return next(reversed(self.steps))


@dataclass(frozen=True, kw_only=True)
class Shortlist:
    whole: Board
    board: Board  # The models that are shown, best first. Their marks still compare them with all models.
    metric: Metric  # What they are ranked by.
    runs: list[TrainingRun]  # Those that are shown, best first.
    run_count: int
    step_tag: str

    def ranked_figure(self, model: str, metric: Metric) -> Figure | None:
        return _ranked_figure(self.whole, model, metric)

    def notes(self, remedy: str) -> list[str]:
        """What is not shown. `remedy` says how to see it."""
        whole, shown, name = self.whole, self.board.models, self.metric.name
        which = f"the best by {name}"
        if self.runs:
            which += f", with no more of a run than its best and its last {self.step_tag}"
        if not self.ranked_figure(shown[0], self.metric):
            which = "the first, since none is ranked"
        notes = [f"These are {len(shown):,} of {plural(len(whole.models), 'model')}: {which}."]
        notes.append(f"Bold and underline go by all {len(whole.models):,}. {remedy}")
        hidden = [model for model in whole.models if model not in shown]
        if unranked := [model for model in hidden if not self.ranked_figure(model, self.metric)]:
            notes.append(f"Not ranked by {name}, and not shown: {first_few(unranked, 3)}.")
        figures = [figure for model in hidden if (figure := self.ranked_figure(model, self.metric))]
        if with_misses := [figure.model for figure in figures if figure.n_missed]:
            notes.append(f"With samples that count as misses, and not shown: {first_few(with_misses, 3)}.")
        if tied := sum(figure.ties_best for figure in figures):
            notes.append(f"Of those that are not shown, a paired test finds {tied:,} level with the best by {name}.")
        return notes

    def runs_grid(self) -> Grid:
        """A row for each run: its best checkpoint, its last, and how the metric went."""
        metric, tag = self.metric, self.step_tag
        courses = [_in_bins([self.ranked_figure(model, metric) for model in run.steps]) for run in self.runs]
        known = [value for course in courses for value in course if value is not None]
        low, high = min(known, default=0), max(known, default=0)
        rows = []
        for run, course in zip(self.runs, courses, strict=True):
            first, *_, last = run.steps.values()
            steps = [plain(run.name), plain(f"{len(run.steps):,}, from {first} to {last}")]
            rows.append([*steps, *self._cells(run, run.best), self._cells(run, run.last)[0], _bars(course, low, high)])
        count = plural(self.run_count, "training run")
        if len(self.runs) < self.run_count:
            count = f"the best {len(self.runs):,} of {count}"
        notes = [
            f"The best {tag} is chosen on these very samples, so its figure is optimistic. "
            f"To choose on others: table --best {tag} --on BENCHMARK"
        ]
        if known:
            ends = f"{_BARS[0]} is {show_value(low, metric)} and {_BARS[-1]} is {show_value(high, metric)}"
            notes.append(f"{ends}. To draw them: plot curve {self.whole.benchmark} --over {tag}")
        return Grid(
            ["run", f"{tag}s", "best", f"at {tag}", "last", "from first to last"],
            rows,
            f"{self.whole.benchmark}: {count}, by {heading(metric)}",
            notes=notes,
            left_aligned=frozenset({0, 1, 5}),
        )

    def _cells(self, run: TrainingRun, model: str | None) -> list[Cell]:
        """A checkpoint's figure and its step."""
        if model is None:
            return [plain(NO_VALUE), plain("")]
        spans = self.whole.cell(model, (), [self.metric])
        return [[span._replace(interval="") for span in spans], plain(run.steps[model])]


def shortlist(board: Board) -> Shortlist | None:
    """None if the board is short enough as it is."""
    if len(board.models) <= MOST_ROWS:
        return None
    has_ranks = (one for one in board.metrics if any(_ranked_figure(board, model, one) for model in board.models))
    metric = next(has_ranks, board.metrics[0])
    figures = (_ranked_figure(board, model, metric) for model in board.models)
    merits = {figure.model: round(metric.merit(figure.value or 0), 12) for figure in figures if figure}

    def best_first(model: str) -> float:
        return -merits.get(model, -np.inf)

    tag = next((tag for tag in _STEP_TAGS if any(tag in member.tags for member in board.members)), "")
    runs = []
    for name, steps in _checkpoints_by_run(board, tag):
        best = min(steps, key=best_first)  # Of equals the earliest, as with --best.
        runs.append(TrainingRun(name, steps, best if best in merits else None))
    run_of = {model: run for run in runs for model in run.steps}
    contenders = [
        model for model in board.models if (run := run_of.get(model)) is None or model == (run.best or run.last)
    ]
    shown = sorted(contenders, key=best_first)[:_SHOWN_ROWS]
    shown_runs = [run_of[model] for model in shown if model in run_of]
    if len(shown) + len(shown_runs) <= _SHOWN_ROWS:
        shown = sorted(dict.fromkeys([*shown, *(run.last for run in shown_runs)]), key=best_first)

    remarks = dict(board.remarks)
    for model in shown:
        if run := run_of.get(model):
            roles = [role for role, own in (("best", run.best), ("last", run.last)) if own == model]
            remarks[model] = [f"{' and '.join(roles)} of {len(run.steps):,}", *remarks.get(model, ())]
    short = replace(board.of_models(shown), remarks=remarks)
    return Shortlist(whole=board, board=short, metric=metric, runs=shown_runs, run_count=len(runs), step_tag=tag)


def _ranked_figure(board: Board, model: str, metric: Metric) -> Figure | None:
    """The model's overall figure, if it can be compared with the others'."""
    rivals = board.rivals((), metric)
    figure = rivals.figures.get(model)
    if figure is None or figure.value is None or not figure.is_ranked or model in rivals.under_other_rules:
        return None
    return figure


def _checkpoints_by_run(board: Board, tag: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each run's name, and the step of each of its checkpoints. Models whose runs are unclear stand alone."""
    on_board = set(board.models)
    try:
        families = find_families([member for member in board.members if member.model in on_board], [tag])
    except InputError:
        return
    for family in families:
        if len(family.members) > 1:
            yield family.name, {member.model: member.tags[tag] for member in family.members}


def _in_bins(figures: Sequence[Figure | None]) -> list[float | None]:
    """The means of a few equal stretches of these figures. None for a stretch that has none."""
    means = []
    for places in np.array_split(np.arange(len(figures)), min(len(figures), _MOST_BARS)):
        values = [figure.value or 0 for place in places if (figure := figures[place])]
        means.append(fmean(values) if values else None)
    return means


def _bars(values: Sequence[float | None], low: float, high: float) -> Cell:
    step = (high - low) / (len(_BARS) - 1) or 1
    return plain("".join(" " if value is None else _BARS[round((value - low) / step)] for value in values))
