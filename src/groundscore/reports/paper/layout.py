"""A paper's table as a grid."""

from dataclasses import replace

from groundscore.reports.cells import figures_cell
from groundscore.reports.grid import Grid, plain
from groundscore.reports.labels import paper_heading
from groundscore.reports.leaderboard import Board, with_caveats
from groundscore.reports.paper import headers, notes
from groundscore.reports.paper.columns import Column
from groundscore.reports.paper.paper_table import PaperTable

_MOST_BENCHMARKS_NAMED = 4


def main_grid(table: PaperTable) -> Grid:
    labels = headers.across_benchmarks(table.columns)
    if table.average:
        labels.append(["Avg. ↓" if table.columns[0].metric.better == "lower" else "Avg."])
    return _grid(table, labels, _main_title(table))


def _main_title(table: PaperTable) -> str:
    """A filter is said whatever the caption, since the figures would otherwise pass for the benchmarks' own."""
    first = table.boards[0]
    *others, last = dict.fromkeys(first.names.benchmark_and_split(board.benchmark)[0] for board in table.boards)
    named = f"{', '.join(others)} and {last}" if others else last
    if len(others) >= _MOST_BENCHMARKS_NAMED:
        named = f"{len(others) + 1} benchmarks"
    title = (table.caption or f"Results on {named}").strip()
    if not first.only:
        return title
    extent = first.extent() if len(table.boards) == 1 and first.extent()[:1].isdigit() else "samples"
    return f"{title.removesuffix('.')}. Only the {extent} {_filter_caption(first)}"


def _filter_caption(board: Board) -> str:
    only = board.only
    return replace(only, answered_by=only.answered_by and board.names.model(only.answered_by)).caption


def board_grid(board: Board) -> Grid:
    """One benchmark with all of its subgroups."""
    columns = [Column(board, group, metric) for group in board.groups for metric in board.metrics_of(group)]
    if board.groups == [()]:  # A metric that was asked for shows, even if no model has a value.
        columns = [Column(board, (), metric) for metric in board.metrics]
    table = PaperTable(name=board.benchmark, columns=columns, models=board.models)
    title = ", ".join(filter(None, [board.names.benchmark(board.benchmark), board.extent()]))
    if board.only:
        title += f" {_filter_caption(board)}"
    if len({column.metric.name for column in columns}) == 1 and board.groups != [()]:
        title += f": {paper_heading(columns[0].metric)}"
    grid = _grid(table, headers.within_a_benchmark(columns), title)
    if board.lacks_answers:
        for level, label in ((grid.top_header, ""), (grid.upper_header, ""), (grid.header, "ok")):
            level.append(label)
        for row, model in zip(grid.rows, board.models, strict=True):
            row.append(board.coverage(model))
    return grid


def _grid(table: PaperTable, labels: list[headers.Labels], title: str) -> Grid:
    top, upper, header = headers.header_rows([["Model"], *labels])
    rows, first_rows = [], dict[str, int]()
    for number, (model, name) in enumerate(table.model_names.items()):
        cells = [figures_cell(model, [rivals]) for rivals in table.rivals]
        rows.append([plain(with_caveats(name, table.shared_caveats(model))), *cells])
        if table.row_groups:
            first_rows.setdefault(table.row_groups[model], number)
    return Grid(
        header,
        rows,
        title,
        upper_header=upper,
        top_header=top,
        row_groups={number: heading for heading, number in first_rows.items()},
        notes=notes.notes(table),
        fine_print=list(notes.fine_print(table)),
        label=table.name,
        aligns_digits=True,
    )
