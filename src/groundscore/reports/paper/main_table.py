"""The main table: a project's models by the columns of several benchmarks."""

from collections.abc import Iterator, Mapping, Sequence

from groundscore.analysis.table_rows import RowOptions, TableRow, TableRows
from groundscore.core.errors import InputError, first_few, unknown
from groundscore.project.project import Project
from groundscore.project.sample_filters import SampleFilter
from groundscore.project.stored_results import StoredResults
from groundscore.reports.boards import Boards, StoredBoards
from groundscore.reports.labels import is_yes_or_no, tag_in_words
from groundscore.reports.paper.average import AVERAGE, averages, check_alike
from groundscore.reports.paper.column_specs import parse_columns
from groundscore.reports.paper.columns import (
    Column,
    all_groupings,
    all_metrics,
    benchmarks_of,
    columns_of,
    known_names,
    wanted_of,
)
from groundscore.reports.paper.paper_table import PaperTable
from groundscore.reports.paper.trusted_results import trusted_results
from groundscore.schemas.settings import TableSettings

DEFAULT_NAME = "main"
_UNGROUPED = "Other"


def main_table(
    project: Project, settings: TableSettings, name: str | None = None, metrics: Sequence[str] = ()
) -> tuple[PaperTable, Boards]:
    """The table, and the boards that it is cut from, with the warnings. `metrics` are for columns that name none."""
    rows = RowOptions(best=settings.best, on=settings.on, mean_over=settings.mean_over)
    stored = StoredResults(project)
    specs = parse_columns(settings.columns, known_names(project, stored.head))
    if metrics and all(spec.metrics for spec in specs):
        raise InputError("every column names its own metrics, so --metrics would change nothing. Leave it out.")
    asked = [(benchmark, spec) for spec in specs for benchmark in benchmarks_of(spec, stored)]
    names = list(dict.fromkeys(benchmark for benchmark, _ in asked))
    if settings.average and AVERAGE in names:
        raise InputError(f'the benchmark "{AVERAGE}" could not be told from the average of the columns. Rename it.')

    only = SampleFilter(where=settings.where, answered_by=settings.answered_by)
    source = StoredBoards(stored, names, settings.models, only, ci=settings.ci, rows=rows)
    columns_by_place: dict[int, list[Column]] = {}
    for benchmark in map(stored.benchmark, names):
        wanted = {
            at: wanted_of(spec, benchmark, metrics) for at, (of, spec) in enumerate(asked) if of == benchmark.name
        }
        board = source.add(benchmark, all_metrics(wanted.values()), all_groupings(wanted.values()))
        columns_by_place |= {at: columns_of(one, board) for at, one in wanted.items()}
    # A column that is named twice would count twice in the average.
    columns = list({column.spec: column for at in range(len(asked)) for column in columns_by_place[at]}.values())

    with_figures = {model for column in columns for model in column.rivals.figures}
    if not with_figures:
        raise InputError(f"none of the table's models has results on {first_few(names)}. Run: groundscore run")
    in_order = [row.name for row in source.plan.rows] if source.plan else project.in_order(with_figures)
    candidates = [model for model in in_order if model in with_figures]
    # Where no row has anything to show, all stay, and the warnings say why.
    models = [model for model in candidates if _has_something_to_show(model, columns)] or candidates
    row_groups = _row_groups(stored, models, names, settings.group_by, source.plan) if settings.group_by else {}
    if settings.average:
        check_alike([column.metric for column in columns])
    table = PaperTable(
        name=name or DEFAULT_NAME,
        columns=columns,
        models=list(row_groups) or models,
        average=averages(columns, models) if settings.average else None,
        row_groups=row_groups,
        caption=settings.caption,
        trusted=trusted_results(columns, source.plan, settings, stored.head),
    )
    source.boards.warnings += _warnings(table, stored, settings)
    return table, source.boards


def _has_something_to_show(model: str, columns: Sequence[Column]) -> bool:
    """A value, or a cell that is empty only until a result arrives, or since the filter left the model no sample."""
    cells = [column.rivals.figures[model] for column in columns if model in column.rivals.figures]
    return any(cell.value is not None or not cell.complete or cell.n == 0 for cell in cells)


def _row_groups(
    stored: StoredResults, models: list[str], benchmarks: list[str], tag: str, plan: TableRows | None
) -> dict[str, str]:
    """Each model's heading, with the models in their new order. Groups come as their first models do."""
    rows = {row.name: row for row in plan.rows} if plan else {}
    known: set[str] = set()
    members: dict[str | None, list[str]] = {}
    for model in models:
        tags = _tags_behind(rows[model], stored, benchmarks) if plan else _stored_tags(model, stored, benchmarks)
        known.update(*tags)
        values = sorted({own[tag] for own in tags if tag in own})
        if len(values) > 1:
            raise InputError(f"{model} has several values of {tag}, {first_few(values)}. Group by another tag.")
        members.setdefault(values[0] if values else None, []).append(model)
    if tag not in known:
        raise unknown("model tag", tag, known, where="the table's rows")
    in_order = sorted(members, key=lambda value: value is None)
    return {model: _heading(tag, value) for value in in_order for model in members[value]}


def _stored_tags(model: str, stored: StoredResults, benchmarks: list[str]) -> list[Mapping[str, str]]:
    return [record.tags for name in benchmarks if (record := stored.head.unit(name, model))]


def _tags_behind(row: TableRow, stored: StoredResults, benchmarks: list[str]) -> list[Mapping[str, str]]:
    """Those of each model that makes up the row. One with no result in the table has them from other benchmarks."""
    members = {member.model: member for member in row.family.members}
    models = [pick.model or pick.candidates[0] for pick in row.picks]
    return [tags for model in models for tags in _stored_tags(model, stored, benchmarks) or [members[model].tags]]


def _heading(tag: str, value: str | None) -> str:
    """A word speaks for itself, but "true" or "7" needs its tag."""
    if value is None:
        return _UNGROUPED
    is_a_word = any(map(str.isalpha, value)) and not is_yes_or_no(value)
    return value if is_a_word else f"{tag_in_words(tag)}: {value}"


def _warnings(table: PaperTable, stored: StoredResults, settings: TableSettings) -> Iterator[str]:
    """What must also reach those who take the figures as JSON, CSV or a frame, which have no notes."""
    for column in table.columns:
        if all(figure.value is None for figure in column.rivals.figures.values()):
            yield f"no model has a value in the column {column.spec}."
    skipped = {model: None for column in table.columns for model, one in column.rivals.figures.items() if one.n_skipped}
    if not_run := [model for model in skipped if model not in table.models]:
        yield f"{first_few(not_run)}: left out, for lack of a run on the tasks of these columns."
    if table.average and (lacking := [model for model, one in table.average.figures.items() if not one.complete]):
        yield f"{first_few(lacking)}: the average lacks a column or rests on an incomplete one, so it is not ranked."
    published = {
        model: None
        for board in table.boards
        for model in stored.model_names(board.benchmark, settings.models)
        if board.only and stored.head.units[board.benchmark][model].is_published
    }
    if published:
        yield f"{first_few(list(published))}: left out, since published figures are for all of a benchmark's samples."
