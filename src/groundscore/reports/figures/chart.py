"""What a plot draws: a board's figures under their names for a paper, with the table's marks and notes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from groundscore.analysis.checkpoints import Summary
from groundscore.core.errors import InputError, first_few, plural
from groundscore.reports.labels import Group, group_label, grouping_label, paper_name
from groundscore.reports.leaderboard import Board
from groundscore.scoring.metrics import Metric

_MOST_REMARKS = 6
MOST_PANELS = 36


class Point(NamedTuple):
    """One figure in the units of its axis, where shares are in percent."""

    value: float
    spread: tuple[float, float] | None  # The ends of its interval, or one standard deviation to either side.
    marks: str  # As in the table.
    is_whole: bool  # It covers the same samples under the same rules as the others, so the table ranks it.


class Panel(NamedTuple):
    metric: Metric
    group: Group


@dataclass
class Chart:
    """It notes which figures were asked for, so as to explain just the marks that are in sight."""

    board: Board
    names: Mapping[str, str]  # Of each row of the board, as a paper shows it.
    metrics: Sequence[Metric]
    all_models: Sequence[str]  # The project's, in its order.
    cautions: list[str] = field(default_factory=list)  # Warnings that drawing has found.
    _marks: set[str] = field(default_factory=set)
    _spreads: set[str] = field(default_factory=set)

    @property
    def groups(self) -> list[Group]:
        return self.board.groups

    def has_figures(self, model: str) -> bool:
        figures = (self.board.figure(model, group, metric) for group in self.groups for metric in self.metrics)
        return any(figure is not None and figure.value is not None for figure in figures)

    def title(self, group: Group) -> str:
        """Of a panel. The only one needs none."""
        if group:
            return f"{grouping_label(group)}: {group_label(group)}"
        return "all" if len(self.groups) > 1 else ""

    def is_published(self, model: str) -> bool:
        return "citation" in self.board.about.get(model, {})

    def label(self, model: str) -> str:
        return f"{self.names[model]} (published)" if self.is_published(model) else self.names[model]

    def point(self, model: str, group: Group, metric: Metric) -> Point | None:
        figure = self.board.figure(model, group, metric)
        if figure is None or figure.value is None:
            return None
        scale, spread = 100 if metric.is_share else 1, None
        if figure.low is not None and figure.high is not None:
            spread = (scale * figure.low, scale * figure.high)
            self._spreads.add("95% intervals, by a bootstrap over clusters")
        elif isinstance(figure, Summary) and figure.std is not None:
            spread = (scale * (figure.value - figure.std), scale * (figure.value + figure.std))
        is_whole = figure.is_ranked and model not in self.board.rivals(group, metric).under_other_rules
        return Point(scale * figure.value, spread, self.marks(model, group, metric), is_whole)

    def marks(self, model: str, group: Group, metric: Metric) -> str:
        return "".join(span.text for span in self.board.cell(model, group, [metric]) if span.style == "mark")

    def shown(self, marks: Iterable[str]) -> str:
        """These marks, each once. The notes will explain them."""
        joined = "".join(dict.fromkeys("".join(marks)))
        self._marks.update(joined)
        return joined

    def has_values(self, group: Group, metric: Metric) -> bool:
        figures = (self.board.figure(model, group, metric) for model in self.board.models)
        return any(figure is not None and figure.value is not None for figure in figures)

    def panels(self) -> list[Panel]:
        """Each subgroup and metric that some model has a value for."""
        found = [Panel(one, group) for group in self.groups for one in self.metrics if self.has_values(group, one)]
        check_room(len(found), MOST_PANELS, "panel", "Name fewer with --metrics or --by.")
        return found

    def notes(self) -> list[str]:
        """What a reader must know to compare fairly. The rest of the table's notes go into the file's metadata."""
        board = self.board
        notes = [f"{board.extent()} {board.only.caption}"] if board.only else []
        notes += self._spreads
        notes += [note for note in board.notes() if note[0] in self._marks and note not in board.own_notes]
        return [*notes, *board.paper_notes, *self._remarks()]

    def warnings(self) -> list[str]:
        """A model that has nothing to draw should not pass for one that was not asked for."""
        blank = [model for model in self.board.models if not self.has_figures(model)]
        if not blank:
            return self.cautions
        return [*self.cautions, f"{first_few(blank)}: no figure to draw, since the table has none either."]

    def _remarks(self) -> list[str]:
        """What the table says after a model's name, for which a label has no room."""
        names_by_remark: dict[str, dict[str, None]] = {}
        for model in self.board.models:
            for remark in self.board.caveats(model):
                if remark != "published":
                    names_by_remark.setdefault(remark, {})[self.names[model]] = None
        notes = [f"{first_few(list(names))}: {remark}" for remark, names in names_by_remark.items()]
        if len(notes) > _MOST_REMARKS:
            notes[_MOST_REMARKS:] = [f"the table has {len(notes) - _MOST_REMARKS:,} more such remarks"]
        return notes


def told_apart(displays: Mapping[str, str]) -> dict[str, str]:
    """Models whose display names are equal go by their real names."""
    uses = Counter(displays.values())
    return {name: display if uses[display] == 1 else name for name, display in displays.items()}


def metric_label(metric: Metric) -> str:
    name = paper_name(metric)
    if metric.is_share:
        name += " (%)"
    return f"{name} ↓" if metric.better == "lower" else name


def check_room(count: int, most: int, noun: str, remedy: str) -> None:
    if count > most:
        raise InputError(f"this figure would have {plural(count, noun)}, and can show {most}. {remedy}")
