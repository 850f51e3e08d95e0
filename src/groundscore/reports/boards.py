"""From results to the figures that `score` and `table` show."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from groundscore.analysis.bootstrap import Draws, Resampler, add_intervals
from groundscore.analysis.families import Member
from groundscore.analysis.paired_tests import mark_ties
from groundscore.core.errors import GroundscoreError, InputError, first_few, plural
from groundscore.project.display_names import DisplayNames
from groundscore.project.sample_filters import ALL_SAMPLES, SampleFilter
from groundscore.reports.labels import Group
from groundscore.reports.lacking_samples import LackingSamples
from groundscore.reports.leaderboard import Board
from groundscore.scoring.aggregate import GROUP, Figure, aggregate, number_groups
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_groupings, chosen_metrics
from groundscore.scoring.metrics import Metric, Sums
from groundscore.scoring.protocols import signature
from groundscore.scoring.published import are_for_other_samples, published_figures, published_warnings
from groundscore.scoring.result_warnings import result_warnings
from groundscore.scoring.results import Result
from groundscore.scoring.sample_subgroups import SampleSubgroups

if TYPE_CHECKING:
    from groundscore.analysis.table_rows import RowOptions
    from groundscore.project.project import Project
    from groundscore.project.stored_results import StoredResults

NO_RESULTS = "no model has results there yet. Add one if the project has none, then: groundscore run"
# What is recorded of each published model, with its figures.
Published = Mapping[str, Mapping[str, Any]]


@dataclass
class Boards:
    """A board for each benchmark that is added, and the warnings about them. `ci` asks for intervals."""

    boards: list[Board] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    ci: bool = False

    def add(
        self,
        benchmark: Benchmark,
        results: Iterable[Result],
        metrics: Sequence[Metric],
        by: Sequence[str],
        only: SampleFilter = ALL_SAMPLES,
        published: Published | None = None,
    ) -> None:
        """Add a benchmark's board. `by` names its groupings as `--by` does, and by default they are its own."""
        self.add_grouped(benchmark, results, metrics, chosen_groupings(benchmark, by), only, published or {})

    def add_grouped(
        self,
        benchmark: Benchmark,
        results: Iterable[Result],
        metrics: Sequence[Metric],
        groupings: Sequence[tuple[str, ...]],
        only: SampleFilter,
        published: Published,
    ) -> None:
        """Add a benchmark's board with exactly these groupings. One result is in memory at a time."""
        figures: list[Figure] = []
        about: dict[str, Mapping[str, Any]] = {}
        draws: list[Draws | None] = []
        resampler = None
        for result in results:
            self.warnings += result_warnings(result, metrics)
            figures += aggregate(result, metrics, groupings)
            about[result.model] = result.about
            if self.ci:
                resampler = resampler or Resampler(result.frame["cluster"])
                draws += resampler.draws(result, metrics, groupings)
            del result  # Before the next one is read.
        if self.ci:
            add_intervals(figures, draws)
            mark_ties(figures, draws)
            ranked = [one.name for one in metrics if not isinstance(one.formula(benchmark.protocol), Sums)]
            if ranked:
                why = "has no interval, since it does" if len(ranked) == 1 else "have no intervals, since they do"
                self.warnings.append(f"{', '.join(ranked)} {why} not add up over samples.")
            if any(drawn and drawn.clusters == 1 for drawn, one in zip(draws, figures, strict=True) if not one.group):
                self.warnings.append(
                    f"{benchmark.name}: a figure that rests on one cluster, such as one video, has no interval."
                )
        if not only:  # A paper's figures are for the whole benchmark.
            about |= published
            figures += _published_in_table(benchmark, published, metrics, groupings)
            for model, recorded in published.items():
                self.warnings += published_warnings(benchmark, model, recorded, groupings)
        places = {model: place for place, model in enumerate(about)}
        figures.sort(key=lambda figure: (places[figure.model], groupings.index(tuple(figure.group))))
        board = Board(
            benchmark.name,
            figures,
            about,
            only,
            empty_groups=_empty_groups(benchmark, figures, groupings),
            lacking_samples=LackingSamples.of(benchmark),
        )
        self.boards.append(board)
        if models := board.under_other_rules():
            self.warnings.append(
                f"{first_few(models)}: not ranked on {benchmark.name}, since the other models have another signature."
            )

    def require_ok(self, *, strict: bool) -> None:
        if strict and (count := self.rows_not_ok()):
            raise GroundscoreError(f"{plural(count, 'row')} not ok, and `strict` is set.")

    def rows_not_ok(self) -> int:
        """Over all models and benchmarks, the samples that were neither ok nor skipped."""
        overall = {
            (figure.benchmark, figure.model): figure
            for board in self.boards
            for figure in board.figures
            if not figure.group
        }
        return sum(figure.n_missed for figure in overall.values())


def _published_in_table(
    benchmark: Benchmark, published: Published, metrics: Sequence[Metric], groupings: Sequence[tuple[str, ...]]
) -> Iterator[Figure]:
    """The published figures of these metrics and groupings, with their tags in the table's order."""
    names = {metric.name for metric in metrics}
    tags_in_order = {frozenset(tags): tags for tags in groupings}
    for model, about in published.items():
        for figure in published_figures(benchmark, model, about, groupings):
            tags = tags_in_order.get(frozenset(figure.group))
            if tags is not None and figure.metric in names:
                yield replace(figure, group={tag: figure.group[tag] for tag in tags})


def _empty_groups(benchmark: Benchmark, figures: Sequence[Figure], groupings: Sequence[tuple[str, ...]]) -> set[Group]:
    """The subgroups that a paper names, and that no sample is in."""
    subgroups = SampleSubgroups(benchmark, groupings)
    return {tuple(figure.group.items()) for figure in figures if figure.n is None and subgroups.problem(figure.group)}


def published_models(stored: "StoredResults", benchmark: str, globs: Sequence[str]) -> Published:
    """Those of the chosen models whose figures come from a paper."""
    records = {model: stored.head.units[benchmark][model] for model in stored.model_names(benchmark, globs)}
    return {model: record.about for model, record in records.items() if record.is_published}


def members_on(stored: "StoredResults", benchmark: str) -> list[Member]:
    """The benchmark's models with their tags."""
    from groundscore.analysis.table_rows import as_member

    return [as_member(stored.project, one, stored.head.units[benchmark][one]) for one in stored.model_names(benchmark)]


def stored_tables(
    project: "Project",
    benchmarks: Sequence[str],
    models: Sequence[str],
    metrics: Sequence[str],
    by: Sequence[str],
    only: SampleFilter = ALL_SAMPLES,
    *,
    ci: bool = False,
    rows: "RowOptions | None" = None,
) -> Boards:
    """The boards of a project's stored results, for the benchmarks and models that match these globs."""
    from groundscore.project.stored_results import StoredResults

    stored = StoredResults(project)
    names = [name for name in stored.benchmark_names(benchmarks) if stored.model_names(name, models)]
    source = StoredBoards(stored, benchmarks, models, only, ci=ci, rows=rows if names else None)
    boards, refused = source.boards, []
    for name in names:
        benchmark = stored.benchmark(name)
        chosen = chosen_metrics(benchmark, metrics)
        try:
            source.add(benchmark, chosen, chosen_groupings(benchmark, by))
        except InputError as error:  # A tag that one benchmark lacks should not hide the others.
            refused.append(error)
    if refused and not boards.boards:
        raise refused[0]
    boards.warnings += [f"left out: {error}" for error in refused]
    if not names:
        boards.warnings.append(NO_RESULTS)
    return boards


class StoredBoards:
    """Makes the boards of stored results, each with the same models, filter and kind of rows."""

    def __init__(
        self,
        stored: "StoredResults",
        benchmarks: Sequence[str],
        models: Sequence[str],
        only: SampleFilter,
        *,
        ci: bool,
        rows: "RowOptions | None",
    ) -> None:
        """`benchmarks` and `models` are globs."""
        from groundscore.analysis.table_rows import plan_rows
        from groundscore.reports.summary_boards import plan_warnings

        if ci and rows and rows.mean_over:
            raise InputError(
                "--ci resamples the images of one model, so its interval would leave out the spread that --mean-over "
                "shows. Leave out one of the two."
            )
        self._stored, self._models, self._only = stored, models, only or ALL_SAMPLES
        self.plan = plan = plan_rows(stored, models, rows) if rows and rows.tags else None
        # A choice on stale results is stale too.
        used = [*benchmarks, plan.on_benchmark] if benchmarks and plan and plan.on_benchmark else benchmarks
        self.boards = Boards(warnings=stored.staleness_warnings(used, models), ci=ci)
        if plan:
            self.boards.warnings += plan_warnings(plan)
        families = {row.name: row.family.name for row in plan.rows if row.is_chosen} if plan else {}
        self._names = DisplayNames(stored.project, families)

    def add(self, benchmark: Benchmark, metrics: Sequence[Metric], groupings: Sequence[tuple[str, ...]]) -> Board:
        from groundscore.reports.summary_boards import summarise, summary_warnings

        stored, plan, boards = self._stored, self.plan, self.boards
        scored = stored.scored_models(benchmark.name, self._models)
        results = stored.results(benchmark, plan.needed(scored) if plan else scored, metrics, self._only)
        published = published_models(stored, benchmark.name, self._models)
        boards.add_grouped(benchmark, results, metrics, groupings, self._only, published)
        board = replace(boards.boards.pop(), names=self._names, members=members_on(stored, benchmark.name))
        board.lacking_samples = self._with_parents(board, benchmark)
        if plan:
            records = stored.head.units.get(benchmark.name, {})
            is_optimistic = plan.on_benchmark is not None and stored.share_samples(benchmark, plan.on_benchmark)
            blanks = self._blanks(board, benchmark, metrics, groupings)
            board = summarise(board, plan, records, blanks, is_optimistic=is_optimistic)
            boards.warnings += summary_warnings(plan, benchmark.name, records, is_optimistic=is_optimistic)
        boards.boards.append(board)
        return board

    def _with_parents(self, board: Board, benchmark: Benchmark) -> LackingSamples | None:
        """What the board lacks, with what only the project knows: whose subset it is, and who published on those."""
        project = self._stored.project
        if board.lacking_samples is None or board.benchmark not in project.benchmarks:
            return board.lacking_samples
        ancestry = [name for name in project.ancestry(board.benchmark) if name in self._stored.head.benchmarks]
        # A paper's own figures for this very benchmark count, unless samples were excluded since.
        applying = [] if are_for_other_samples(benchmark) else published_models(self._stored, benchmark.name, ())
        published = {model: None for name in ancestry for model in published_models(self._stored, name, self._models)}
        for_more = [model for model in published if model not in applying]
        return replace(board.lacking_samples, whole=ancestry[-1], published_for_more=for_more)

    def _blanks(
        self, board: Board, benchmark: Benchmark, metrics: Sequence[Metric], groupings: Sequence[tuple[str, ...]]
    ) -> list[Figure]:
        """The figures of a row that has no result here, in each subgroup."""
        sizes = _sizes_in(board) if self._only else _subgroup_sizes(benchmark, groupings)
        return [
            Figure(
                benchmark=benchmark.name,
                model="",
                group=dict(group),
                metric=metric.name,
                definition=metric,
                value=None,
                n=size,
                n_ok=0,
                n_scored=0,
                complete=False,
                signature=signature(benchmark.info, metric.signature_fields(benchmark.info)),
                where=self._only.short_where,
                answered_by=self._only.answered_by,
            )
            for group, size in sizes.items()
            for metric in metrics
        ]


def _subgroup_sizes(benchmark: Benchmark, groupings: Sequence[tuple[str, ...]]) -> dict[Group, int]:
    sizes = {}
    for by in groupings:
        frame, groups = number_groups(benchmark.frame, by)
        for group, size in zip(groups, np.bincount(frame[GROUP].to_numpy()).tolist(), strict=True):
            sizes[tuple(group.items())] = size
    return sizes


def _sizes_in(board: Board) -> dict[Group, int]:
    """Under a filter, only the other models' figures show which subgroups are left."""
    sizes: dict[Group, int] = {(): 0}
    for figure in board.figures:
        group = tuple(figure.group.items())
        sizes[group] = max(sizes.get(group, 0), figure.n or 0)
    return sizes
