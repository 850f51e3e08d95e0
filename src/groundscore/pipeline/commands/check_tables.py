"""What `check` can tell of the project's `[tables]` before there are results."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from groundscore.analysis.table_rows import RowOptions
from groundscore.core.errors import GroundscoreError, InputError
from groundscore.pipeline.table_files import table_files
from groundscore.project.survey import Survey
from groundscore.reports.paper.average import check_alike
from groundscore.reports.paper.column_specs import ColumnSpec, parse_columns
from groundscore.reports.paper.columns import Wanted, known_names, matching_benchmarks, wanted_of
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.metrics import Metric
from groundscore.scoring.sample_subgroups import SampleSubgroups


@dataclass(frozen=True, kw_only=True)
class _Item:
    """An item of a table's `columns`, or its `on`."""

    table: str
    spec: ColumnSpec
    benchmarks: list[str]
    is_averaged: bool


@dataclass
class TableCheck:
    """It is shown the benchmarks one at a time, as `check` reads them."""

    survey: Survey
    problems: list[tuple[str, str]] = field(default_factory=list)  # Each with the name of its table.
    _items: list[_Item] = field(default_factory=list)
    _averaged: dict[str, list[Metric]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        project = self.survey.project
        for name, table in project.settings.tables.items():
            with self._noting_problems_of(name):
                table_files(project, name)
                RowOptions(best=table.best, on=table.on, mean_over=table.mean_over)
            self._add_items(name, table.columns, is_averaged=table.average)
            if table.on:
                self._add_items(name, [table.on], is_averaged=False)

    @contextmanager
    def _noting_problems_of(self, table: str) -> Iterator[None]:
        try:
            yield
        except GroundscoreError as error:
            self.problems.append((table, str(error)))

    def _add_items(self, table: str, columns: list[str], *, is_averaged: bool) -> None:
        project, head = self.survey.project, self.survey.head
        with self._noting_problems_of(table):
            for spec in parse_columns(columns, known_names(project, head)):
                benchmarks = matching_benchmarks(spec, project, head)
                self._items.append(_Item(table=table, spec=spec, benchmarks=benchmarks, is_averaged=is_averaged))

    def look_at(self, benchmark: Benchmark) -> None:
        for item in (item for item in self._items if benchmark.name in item.benchmarks):
            with self._noting_problems_of(item.table):
                wanted = wanted_of(item.spec, benchmark, ())
                _check_values(wanted, benchmark)
                # Which of the headline metrics become columns depends on the results.
                if item.is_averaged and (wanted.names_its_metrics or len(wanted.metrics) == 1):
                    averaged = self._averaged.setdefault(item.table, [])
                    check_alike([*averaged, *wanted.metrics])
                    averaged += wanted.metrics


def _check_values(wanted: Wanted, benchmark: Benchmark) -> None:
    for tag, value in wanted.values.items():
        if value is None or value == "(none)":
            continue
        subgroups = SampleSubgroups(benchmark, [(tag,)])
        if problem := subgroups.problem(subgroups.as_samples_spell({tag: value})):
            raise InputError(f'the column "{wanted.spec.text}": {problem}')
