"""From results to the figures that `score` and `table` show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from groundscore.pipeline import direct_score
from groundscore.reports.leaderboard import Board
from groundscore.schemas.errors import InputError
from groundscore.schemas.options import ReadingOptions, TruthOptions
from groundscore.scoring.aggregate import aggregate
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.metrics import Metric
from groundscore.scoring.results import Result, chosen_groupings, chosen_metrics, result_warnings
from groundscore.sources.readers import Data

if TYPE_CHECKING:
    from groundscore.pipeline.project import Project


@dataclass
class Boards:
    boards: list[Board] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(
        self,
        benchmark: Benchmark,
        results: Iterable[Result],
        metrics: Sequence[Metric],
        by: Sequence[str],
        where: str | None,
    ) -> None:
        groupings, figures, about = chosen_groupings(benchmark, by), [], {}
        for result in results:
            self.warnings += result_warnings(result, metrics)
            figures += aggregate(result, metrics, groupings)
            about[result.model] = result.about
        self.boards.append(Board(benchmark.name, figures, about, where))

    def rows_not_ok(self) -> int:
        overall = {(f.benchmark, f.model): f for board in self.boards for f in board.figures if not f.group}
        return sum((f.n or 0) - (f.n_ok or 0) - f.n_skipped for f in overall.values())


def score_files(truth: Data, predictions: Data, truth_options: TruthOptions, reading: ReadingOptions) -> Boards:
    boards, media = Boards(), direct_score.new_media()
    by_image = any(name.strip().lower() == "cluster" for spec in truth_options.by for name in spec.split("+"))
    benchmark = direct_score.read_truth(truth, truth_options, media, boards.warnings, clusters=by_image)
    results = direct_score.score_models(
        benchmark, direct_score.name_models(predictions), reading, media, boards.warnings
    )
    boards.add(benchmark, results, chosen_metrics(benchmark), (), None)
    return boards


def stored_tables(
    project: "Project",
    benchmarks: Sequence[str],
    models: Sequence[str],
    metrics: Sequence[str],
    by: Sequence[str],
    where: str | None,
) -> Boards:
    from groundscore.pipeline.results import StoredResults

    stored = StoredResults(project)
    boards = Boards(warnings=stored.staleness_warnings(benchmarks, models))
    names = [name for name in stored.benchmark_names(benchmarks) if stored.model_names(name, models)]
    refused = []
    for name in names:
        benchmark = stored.benchmark(name)
        chosen = chosen_metrics(benchmark, metrics)
        try:
            boards.add(
                benchmark, stored.results(benchmark, stored.model_names(name, models), chosen, where), chosen, by, where
            )
        except InputError as error:  # A tag that one benchmark lacks should not hide the others.
            refused.append(error)
    if refused and not boards.boards:
        raise refused[0]
    boards.warnings += [f"left out: {error}" for error in refused]
    if not names:
        boards.warnings.append("no model has results there yet. Add one to the project, then: groundscore run")
    return boards
