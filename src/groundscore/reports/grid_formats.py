"""A grid as text or Markdown. Whatever a cell holds is escaped, so it never becomes markup."""

import re
from dataclasses import replace

from rich.cells import cell_len

from groundscore.reports.grid import Cell, Grid, Span, one_line, plain

_GAP = "   "  # Between the columns of a text table.
_ANSI_CODES = {"bold": "1", "underline": "4", "dim": "2", "italic": "3"}
_MARKDOWN_STYLES = {"bold": "**{}**", "underline": "<u>{}</u>"}


def to_text(grid: Grid, *, styled: bool = False, width: int | None = None) -> str:
    """The grid for a terminal. A table wider than `width` goes on below, with its first column repeated."""
    grid = _with_padding(grid)
    widths = _column_widths(grid)
    lines = [_ansi(grid.title, "bold", styled)] if grid.title else []
    for number, columns in enumerate(_columns_that_fit(widths, width)):
        if number > 0:
            lines.append("")
        lines += _text_table(grid, columns, widths, styled)
    lines += [_ansi(note, "dim", styled) for note in (*grid.notes, *grid.fine_print)]
    return "\n".join(lines)


def _with_padding(grid: Grid) -> Grid:
    """Indent the rows of groups, and pad what follows each figure, so that a mark does not push its digits aside."""
    rows = [[list(cell) for cell in row] for row in grid.rows]
    for row in rows if grid.row_groups else ():
        row[0].insert(0, Span("  "))
    for column in set(range(len(grid.header))) - grid.left_aligned if grid.aligns_digits else ():
        longest = max((_width(row[column][1:]) for row in rows), default=0)
        for row in rows:
            row[column].append(Span(" " * (longest - _width(row[column][1:]))))
    return replace(grid, rows=rows)


def _ansi(text: str, style: str, styled: bool) -> str:
    if styled and text and style in _ANSI_CODES:
        return f"\x1b[{_ANSI_CODES[style]}m{one_line(text)}\x1b[0m"
    return one_line(text)


def _width(cell: Cell) -> int:
    return sum(cell_len(one_line(span.full_text)) for span in cell)


def _joined_width(widths: list[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _column_widths(grid: Grid) -> list[int]:
    """Wide enough for every cell, and for each label of the upper header over its columns."""
    rows = [list(map(plain, grid.header)), *grid.rows]
    widths = [max(_width(row[column]) for row in rows) for column in range(len(grid.header))]
    for spanning in reversed(grid.spanning_rows(list(range(len(widths))))):
        for label, columns in spanning:
            lacking = _width(plain(label)) - _joined_width([widths[column] for column in columns])
            widths[columns[0]] += max(0, lacking)
    return widths


def _columns_that_fit(widths: list[int], most: int | None) -> list[list[int]]:
    """The columns of each part of the table. Every part has the first column and at least one other."""
    parts = [[0]]
    for column in range(1, len(widths)):
        needed = _joined_width([widths[at] for at in (*parts[-1], column)])
        if most and len(parts[-1]) > 1 and needed > most:
            parts.append([0])
        parts[-1].append(column)
    return parts


def _text_table(grid: Grid, columns: list[int], widths: list[int], styled: bool) -> list[str]:
    def line(row: list[Cell]) -> str:
        cells = []
        for column in columns:
            text = "".join(_ansi(span.full_text, span.style, styled) for span in row[column])
            padding = " " * (widths[column] - _width(row[column]))
            cells.append(text + padding if column in grid.left_aligned else padding + text)
        return _GAP.join(cells).rstrip()

    lines = []
    for spanning in grid.spanning_rows(columns):
        labels = [_centred(one_line(label), _joined_width([widths[at] for at in run])) for label, run in spanning]
        lines.append(_GAP.join(labels).rstrip())
    lines.append(line(list(map(plain, grid.header))))
    lines.append(_ansi(_GAP.join("─" * widths[column] for column in columns), "dim", styled))
    for number, row in enumerate(grid.rows):
        if number in grid.row_groups:
            lines.append(_ansi(grid.row_groups[number], "italic", styled))
        lines.append(line(row))
    return lines


def _centred(label: str, width: int) -> str:
    """The label, between two rules if there is room for them."""
    if label and len(label) + 4 <= width:
        return f" {label} ".center(width, "─")
    return label.center(width)


def to_markdown(grid: Grid) -> str:
    """Markdown has one row of headings, so an upper label goes before each heading under it."""
    header = []
    for column, label in enumerate(grid.header):
        above = " ".join(filter(None, grid.labels_above(column)))
        header.append(f"{above}: {label}" if above else label)
    rule = [":--" if column in grid.left_aligned else "--:" for column in range(len(header))]
    rows = [list(map(_escape_markdown, header)), rule]
    for number, row in enumerate(grid.rows):
        if number in grid.row_groups:
            rows.append([f"*{_escape_markdown(grid.row_groups[number]).strip()}*", *[""] * (len(header) - 1)])
        rows.append(list(map(_markdown_cell, row)))
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    title = [f"**{_escape_markdown(grid.title)}**"] if grid.title else []
    return "\n\n".join([*title, table, *map(_escape_markdown, (*grid.notes, *grid.fine_print))])


def _markdown_cell(cell: Cell) -> str:
    return "".join(_MARKDOWN_STYLES.get(span.style, "{}").format(_escape_markdown(span.full_text)) for span in cell)


def _escape_markdown(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is no markup.
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
