"""A grid as text, Markdown or LaTeX. Whatever a cell holds is escaped, so it never becomes markup."""

import re
from itertools import groupby

from rich.cells import cell_len

from groundscore.reports.grid import Cell, Grid, plain

_GAP = "   "  # Between the columns of a text table.
_ANSI_CODES = {"bold": "1", "underline": "4", "dim": "2"}
_MARKDOWN_STYLES = {"bold": "**{}**", "underline": "<u>{}</u>"}
_LATEX_STYLES = {"bold": r"\textbf{%s}", "underline": r"\underline{%s}", "mark": r"\textsuperscript{%s}"}
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    '"': "''",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "≈": r"\ensuremath{\approx}",
    "±": r"\ensuremath{\pm}",
    "–": "--",
    "×": r"\texttimes{}",
    "↓": r"\ensuremath{\downarrow}",
    "≥": r"\ensuremath{\geq}",
    "≤": r"\ensuremath{\leq}",
}


def _one_line(text: str) -> str:
    """Without line ends, and without the control characters that could drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def to_text(grid: Grid, *, styled: bool = False, width: int | None = None) -> str:
    """The grid for a terminal. A table wider than `width` goes on below, with its first column repeated."""
    widths = _column_widths(grid)
    lines = [_ansi(grid.title, "bold", styled)] if grid.title else []
    for number, columns in enumerate(_columns_that_fit(widths, width)):
        if number > 0:
            lines.append("")
        lines += _text_table(grid, columns, widths, styled)
    lines += [_ansi(note, "dim", styled) for note in grid.notes]
    return "\n".join(lines)


def _ansi(text: str, style: str, styled: bool) -> str:
    if styled and text and style in _ANSI_CODES:
        return f"\x1b[{_ANSI_CODES[style]}m{_one_line(text)}\x1b[0m"
    return _one_line(text)


def _width(cell: Cell) -> int:
    return sum(cell_len(_one_line(span.full_text)) for span in cell)


def _joined_width(widths: list[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _column_widths(grid: Grid) -> list[int]:
    """Wide enough for every cell, and for each label of the upper header over its columns."""
    rows = [list(map(plain, grid.header)), *grid.rows]
    widths = [max(_width(row[column]) for row in rows) for column in range(len(grid.header))]
    start = 0
    for label, count in grid.merged_upper_header():
        lacking = _width(plain(label)) - _joined_width(widths[start : start + count])
        widths[start] += max(0, lacking)
        start += count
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
    if any(grid.upper_header):
        labels = [
            _centred(_one_line(label), _joined_width([widths[column] for column in run]))
            for label, run in groupby(columns, lambda column: grid.upper_header[column])
        ]
        lines.append(_GAP.join(labels).rstrip())
    lines.append(line(list(map(plain, grid.header))))
    lines.append(_ansi(_GAP.join("─" * widths[column] for column in columns), "dim", styled))
    return lines + [line(row) for row in grid.rows]


def _centred(label: str, width: int) -> str:
    """The label, between two rules if there is room for them."""
    if label and len(label) + 4 <= width:
        return f" {label} ".center(width, "─")
    return label.center(width)


def to_markdown(grid: Grid) -> str:
    """Markdown has one row of headings, so an upper label goes before each heading under it."""
    upper = grid.upper_header or [""] * len(grid.header)
    header = [f"{above}: {label}" if above else label for above, label in zip(upper, grid.header, strict=True)]
    rule = [":--" if column in grid.left_aligned else "--:" for column in range(len(header))]
    rows = [list(map(_escape_markdown, header)), rule]
    rows += [list(map(_markdown_cell, row)) for row in grid.rows]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    title = [f"**{_escape_markdown(grid.title)}**"] if grid.title else []
    return "\n\n".join([*title, table, *map(_escape_markdown, grid.notes)])


def _markdown_cell(cell: Cell) -> str:
    return "".join(_MARKDOWN_STYLES.get(span.style, "{}").format(_escape_markdown(span.full_text)) for span in cell)


def _escape_markdown(text: str) -> str:
    text = _one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is no markup.
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def to_latex(grid: Grid) -> str:
    """The grid as a `table` that needs the booktabs package. The title and the notes make its caption."""
    lines = [r"\begin{table}[ht]", r"\centering"]
    if grid.title or grid.notes:
        sentences = [text.removesuffix(".") + "." for text in (grid.title, *grid.notes) if text]
        lines.append(rf"\caption{{{' '.join(map(_escape_latex, sentences))}}}")
    alignments = "".join("l" if column in grid.left_aligned else "r" for column in range(len(grid.header)))
    lines += [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule"]
    if any(grid.upper_header):
        lines += _latex_upper_header(grid)
    lines += [" & ".join(map(_escape_latex, grid.header)) + r" \\", r"\midrule"]
    lines += [" & ".join(map(_latex_cell, row)) + r" \\" for row in grid.rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def _latex_upper_header(grid: Grid) -> list[str]:
    """A line of labels, and a line of the rules under them."""
    labels, rules = [], []
    start = 1
    for label, count in grid.merged_upper_header():
        labels.append(rf"\multicolumn{{{count}}}{{c}}{{{_escape_latex(label)}}}")
        if label:
            rules.append(rf"\cmidrule(lr){{{start}-{start + count - 1}}}")
        start += count
    return [" & ".join(labels) + r" \\", " ".join(rules)]


def _latex_cell(cell: Cell) -> str:
    return "".join(_LATEX_STYLES.get(span.style, "%s") % _escape_latex(span.full_text) for span in cell)


def _escape_latex(text: str) -> str:
    return "".join(_LATEX_ESCAPES.get(character, character) for character in _one_line(text))
