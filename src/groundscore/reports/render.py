"""Results and query rows in the output format that the user chose."""

import os
import shutil
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from groundscore.reports import grid
from groundscore.reports.grid import Grid

if TYPE_CHECKING:
    from groundscore.reports.leaderboard import Board

_LONGEST_CELL = 100


def render_grids(grids: Sequence[Grid], output: str) -> str:
    if output != "text":
        return "\n\n".join(map(grid.to_markdown if output == "markdown" else grid.to_latex, grids))
    terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if terminal else 160
    return "\n\n".join(
        grid.to_text(one, styled=terminal and "NO_COLOR" not in os.environ, width=width) for one in grids
    )


def render_records(records: Sequence[dict[str, Any]], output: str) -> str:
    """As JSON or CSV, where a figure's group is spelt as in the `metrics` table."""
    if output == "json":
        return grid.to_json(records)
    from groundscore.scoring.aggregate import subgroup_name

    header = list(dict.fromkeys(name for record in records for name in record))
    rows = ([subgroup_name(r[name]) if name == "group" else r.get(name) for name in header] for r in records)
    return grid.to_csv(["subgroup" if name == "group" else name for name in header], rows)


def render_boards(boards: Sequence["Board"], output: str) -> str:
    if output in ("json", "csv"):
        return render_records([figure.to_json() for board in boards for figure in board.figures], output)
    return render_grids(
        [one for b in boards if b.figures for one in (b.blocks() if output == "text" else [b.wide()])], output
    )


def render_rows(header: Sequence[str], rows: Sequence[Sequence[Any]], output: str, title: str = "") -> str:
    if output == "json":
        # A query may name two columns alike, and an object would keep only one.
        names = [name if name not in header[:at] else f"{name}_{at}" for at, name in enumerate(header)]
        return grid.to_json(dict(zip(names, row, strict=True)) for row in rows)
    if output == "csv":
        return grid.to_csv(header, rows)

    def show(value: Any) -> grid.Cell:
        text = grid.as_cell_text(value)
        if isinstance(value, float):
            text = f"{value:.4f}" if abs(value) >= 1e-3 or not value else f"{value:.3g}"
        return grid.plain(text[: _LONGEST_CELL - 3] + "..." if output == "text" and len(text) > _LONGEST_CELL else text)

    numeric = {at for row in rows for at, value in enumerate(row) if isinstance(value, int | float | Decimal)}
    left = frozenset(range(len(header))) - numeric
    return render_grids([Grid(list(header), [list(map(show, row)) for row in rows], title, left=left)], output)
