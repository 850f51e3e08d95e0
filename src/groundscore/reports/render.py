"""Results and query rows in the output format that the user chose."""

import os
import shutil
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from groundscore.reports.data_formats import as_cell_text, to_csv, to_json
from groundscore.reports.grid import Cell, Grid, plain
from groundscore.reports.grid_formats import to_markdown, to_text
from groundscore.reports.latex import to_latex

if TYPE_CHECKING:
    from groundscore.reports.leaderboard import Board
    from groundscore.reports.paper.paper_table import PaperTable

_LONGEST_CELL = 100
_WIDTH_IN_A_FILE = 160


def render_grids(grids: Sequence[Grid], output: str, *, for_a_file: bool = False) -> str:
    """Tables as text, Markdown or LaTeX."""
    if output == "markdown":
        return "\n\n".join(map(to_markdown, grids))
    if output != "text":
        return "\n\n".join(map(to_latex, grids))
    is_terminal = sys.stdout.isatty() and not for_a_file
    width = shutil.get_terminal_size().columns if is_terminal else _WIDTH_IN_A_FILE
    styled = is_terminal and "NO_COLOR" not in os.environ
    return "\n\n".join(to_text(grid, styled=styled, width=width) for grid in grids)


def render_records(records: Sequence[dict[str, Any]], output: str) -> str:
    """Records as JSON or CSV. In CSV a figure's group is one cell, spelt as in the `metrics` table."""
    if output == "json":
        return to_json(records)
    from groundscore.scoring.aggregate import subgroup_name

    names = list(dict.fromkeys(name for record in records for name in record))
    rows = (
        [subgroup_name(record[name]) if name == "group" else record.get(name) for name in names] for record in records
    )
    return to_csv(["subgroup" if name == "group" else name for name in names], rows)


def render_boards(boards: Sequence["Board"], output: str, *, whole: bool = False) -> str:
    """Unless `whole`, text shows only the best of very many models. All other formats keep every row."""
    if output in ("json", "csv"):
        return render_records([figure.to_json() for board in boards for figure in board.figures], output)
    shown = [board for board in boards if board.figures]
    if output == "text":
        return render_grids([grid for board in shown for grid in _text_grids(board, whole=whole)], output)
    if output == "markdown":
        return render_grids([board.wide_grid() for board in shown], output)
    from groundscore.reports.paper.layout import board_grid

    return render_grids(list(map(board_grid, shown)), output)


def _text_grids(board: "Board", *, whole: bool) -> list[Grid]:
    from groundscore.reports.shortlist import shortlist

    if whole or (short := shortlist(board)) is None:
        return board.narrow_grids()
    grids = short.board.narrow_grids()
    grids[0].notes[:0] = short.notes("To see all: table --all. To choose some: table --model GLOB")
    return [short.runs_grid(), *grids] if short.runs else grids


def render_main_table(table: "PaperTable", output: str, *, for_a_file: bool = False) -> str:
    from groundscore.reports.paper.layout import main_grid

    if output in ("json", "csv"):
        return render_records([figure.to_json() for figure in table.figures()], output)
    return render_grids([main_grid(table)], output, for_a_file=for_a_file)


def render_rows(
    header: Sequence[str], rows: Sequence[Sequence[Any]], output: str, title: str = "", *, whole: bool = False
) -> str:
    """Rows of any values, such as a query's, in any output format. Unless `whole`, text shortens long cells."""
    if output == "json":
        # A query may name two columns alike, and an object would keep only one.
        names = [name if name not in header[:at] else f"{name}_{at}" for at, name in enumerate(header)]
        return to_json(dict(zip(names, row, strict=True)) for row in rows)
    if output == "csv":
        return to_csv(header, rows)
    numeric = {at for row in rows for at, value in enumerate(row) if isinstance(value, int | float | Decimal)}
    cells = [[_value_cell(value, shorten=output == "text" and not whole) for value in row] for row in rows]
    grid = Grid(list(header), cells, title, left_aligned=frozenset(range(len(header))) - numeric)
    return render_grids([grid], output)


def _value_cell(value: Any, *, shorten: bool) -> Cell:
    if isinstance(value, float):
        text = f"{value:.3g}" if 0 < abs(value) < 1e-3 else f"{value:.4f}"
    else:
        text = as_cell_text(value)
    if shorten and len(text) > _LONGEST_CELL:
        text = text[: _LONGEST_CELL - 3] + "..."
    return plain(text)
