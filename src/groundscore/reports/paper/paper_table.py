"""A paper's table as figures, before it is laid out."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from groundscore.reports.cells import Rivals
from groundscore.reports.leaderboard import Board
from groundscore.reports.paper.columns import Column
from groundscore.scoring.aggregate import Figure


@dataclass(kw_only=True)
class PaperTable:
    name: str  # For its label.
    columns: list[Column]
    models: list[str]  # In the order of the rows.
    average: Rivals | None = None
    row_groups: dict[str, str] = field(default_factory=dict)  # The heading that each model stands under.
    caption: str | None = None
    trusted: list[tuple[str, str]] = field(default_factory=list)  # As `trusted_results` gives them.

    @cached_property
    def boards(self) -> list[Board]:
        return list({column.board.benchmark: column.board for column in self.columns}.values())

    def boards_of(self, model: str) -> list[Board]:
        return [board for board in self.boards if model in board.about]

    def shared_caveats(self, model: str) -> list[str]:
        """Those that hold on all of the model's benchmarks, and so can follow its name."""
        each = [board.caveats(model) for board in self.boards_of(model)]
        return [caveat for caveat in each[0] if all(caveat in others for others in each)] if each else []

    @cached_property
    def model_names(self) -> dict[str, str]:
        """Models whose rows would look alike also show their real names."""
        names = {model: self.boards[0].names.model(model) for model in self.models}
        looks = {model: (name, *self.shared_caveats(model)) for model, name in names.items()}
        uses = Counter(looks.values())
        for model, name in names.items():
            if uses[looks[model]] > 1 and name != model:
                names[model] = f"{name} [{model}]"
        return names

    @cached_property
    def rivals(self) -> list[Rivals]:
        """Those of each column, and last of the average."""
        return [*(column.rivals for column in self.columns), *([self.average] if self.average else [])]

    def figures(self) -> list[Figure]:
        """Benchmark by benchmark and then model by model, as `table` always lists them. The averages come last."""
        sections = [[column.rivals for column in self.columns if column.board is board] for board in self.boards]
        sections += [[self.average]] if self.average else []
        return [
            rivals.figures[model]
            for section in sections
            for model in self.models
            for rivals in section
            if model in rivals.figures
        ]

    def shown_part(self, board: Board) -> list[Figure]:
        columns = [column.rivals.figures for column in self.columns if column.board is board]
        return [figure for figures in columns for model, figure in figures.items() if model in self.models]
