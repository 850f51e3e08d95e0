"""The options of `table`, as the command and the Python function share them, and the table that they ask for."""

from dataclasses import dataclass

from groundscore.analysis.table_rows import RowOptions
from groundscore.core.errors import InputError, unknown
from groundscore.project.project import Project
from groundscore.project.sample_filters import SampleFilter
from groundscore.project.stored_results import StoredResults
from groundscore.reports.boards import Boards, stored_tables
from groundscore.reports.paper.main_table import main_table
from groundscore.reports.paper.paper_table import PaperTable
from groundscore.schemas.settings import TableSettings
from groundscore.scoring.choosing import NO_SUBGROUPS


@dataclass(frozen=True, kw_only=True)
class TableRequest:
    benchmarks: list[str]
    metrics: list[str]
    by: list[str]
    saved: str | None
    # The rest are also keys of a saved table. None or an empty list leaves the key as it is there.
    columns: list[str]
    average: bool | None
    group_by: str | None
    models: list[str]
    where: str | None
    answered_by: str | None
    best: str | None
    on: str | None
    mean_over: str | None
    ci: bool | None

    def answer(self, project: Project) -> tuple[PaperTable | None, Boards]:
        """The table across benchmarks, if one is asked for, and each benchmark's board with the warnings."""
        if self.columns or self.saved is not None or self.average or self.group_by:
            return main_table(project, self._settings(project), self.saved, self.metrics)
        only = SampleFilter(where=self.where, answered_by=self.answered_by)
        rows = RowOptions(best=self.best, on=self.on, mean_over=self.mean_over)
        return None, stored_tables(
            project, self.benchmarks, self.models, self.metrics, self.by, only, ci=bool(self.ci), rows=rows
        )

    def _settings(self, project: Project) -> TableSettings:
        """The options that were given, over the keys of the saved table if there is one."""
        saved_tables = project.settings.tables
        if self.saved is not None and self.saved not in saved_tables:
            raise unknown("table", self.saved, saved_tables, where=f"{project.shown}: [tables]")
        if self.benchmarks and (self.saved or self.columns):
            raise InputError(
                f"the columns name this table's benchmarks. Leave out {self.benchmarks[0]}, or add it to them."
            )
        if tags := [name for name in self.by if name.lower() != NO_SUBGROUPS]:
            raise InputError(
                f"a table across benchmarks takes its subgroups in --columns, as in 'BENCHMARK[{tags[0]}]:METRIC'. "
                "Leave out --by."
            )
        if self.saved is not None:
            settings = saved_tables[self.saved]
        else:
            settings = TableSettings(columns=self.columns or self._benchmarks_with_results(project))
        options = {key: value for key, value in vars(self).items() if key in TableSettings.model_fields}
        given = {key: value for key, value in options.items() if value not in (None, [])}
        removed = {key: None for key, value in given.items() if value == ""}
        return settings.model_copy(update=given | removed)

    def _benchmarks_with_results(self, project: Project) -> list[str]:
        """Those that `table` would show one by one."""
        stored = StoredResults(project)
        names = stored.benchmark_names(self.benchmarks)
        return [name for name in names if stored.model_names(name, self.models)] or names
