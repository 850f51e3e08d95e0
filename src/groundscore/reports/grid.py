"""A table as data, and its rendering as text, Markdown, LaTeX or CSV. Whatever a cell holds stays text."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

from rich.cells import cell_len


class Span(NamedTuple):
    text: str
    style: str = ""  # "", "bold", "underline" or "mark", which is set as a superscript.


Cell = list[Span]


@dataclass
class Grid:
    header: list[str]
    rows: list[list[Cell]]
    title: str = ""
    over: list[str] = field(default_factory=list)  # A second header above the first; equal neighbours merge.
    notes: list[str] = field(default_factory=list)
    left: frozenset[int] = frozenset({0})  # Columns of words rather than numbers.

    def spans_over(self) -> list[tuple[str, int]]:
        return [(label, len(list(run))) for label, run in groupby(self.over)]


def plain(text: object) -> Cell:
    return [Span(str(text))]


def one_line(text: str) -> str:
    """Without line ends, and without the control characters that could drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def _width(cell: Cell) -> int:
    return sum(cell_len(one_line(span.text)) for span in cell)


def _ruled(label: str, width: int) -> str:
    return f" {label} ".center(width, "─") if label and len(label) + 4 <= width else label.center(width)


def to_text(grid: Grid, *, styled: bool = False, width: int | None = None) -> str:
    """A table wider than `width` goes on below, with its first column repeated."""
    codes = {"bold": "1", "underline": "4", "dim": "2"} if styled else {}

    def show(text: str, style: str) -> str:
        return f"\x1b[{codes[style]}m{one_line(text)}\x1b[0m" if style in codes and text else one_line(text)

    body = [list(map(plain, grid.header)), *grid.rows]
    widths = [max(_width(row[column]) for row in body) for column in range(len(grid.header))]
    start = 0
    for label, count in grid.spans_over():
        widths[start] += max(0, _width(plain(label)) - sum(widths[start : start + count]) - 3 * (count - 1))
        start += count
    blocks: list[list[int]] = [[0]]
    for column in range(1, len(widths)):
        if width and len(blocks[-1]) > 1 and sum(widths[at] + 3 for at in blocks[-1]) + widths[column] > width:
            blocks.append([0])
        blocks[-1].append(column)

    lines = [show(grid.title, "bold")] if grid.title else []
    for block in blocks:
        if any(grid.over):
            runs = ((label, [widths[at] + 3 for at in run]) for label, run in groupby(block, grid.over.__getitem__))
            lines.append("".join(_ruled(one_line(text), sum(spans) - 3) + "   " for text, spans in runs).rstrip())
        for number, row in enumerate(body):
            cells = []
            for column in block:
                text, gap = "".join(show(*span) for span in row[column]), " " * (widths[column] - _width(row[column]))
                cells.append(text + gap if column in grid.left else gap + text)
            lines.append("   ".join(cells).rstrip())
            if number == 0:
                lines.append(show("   ".join("─" * widths[column] for column in block), "dim"))
        lines += [""] * (block is not blocks[-1])
    return "\n".join(lines + [show(note, "dim") for note in grid.notes])


def _markdown(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is no markup.
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def to_markdown(grid: Grid) -> str:
    forms = {"bold": "**{}**", "underline": "<u>{}</u>"}
    over = grid.over or [""] * len(grid.header)
    header = [
        _markdown(f"{above}: {label}" if above else label) for above, label in zip(over, grid.header, strict=True)
    ]
    rule = [":--" if column in grid.left else "--:" for column in range(len(header))]
    rows = [
        ["".join(forms.get(s.style, "{}").format(_markdown(s.text)) for s in cell) for cell in row] for row in grid.rows
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    title = [f"**{_markdown(grid.title)}**"] if grid.title else []
    return "\n\n".join([*title, table, *map(_markdown, grid.notes)])


_LATEX = {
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
    "–": "--",
    "×": r"\texttimes{}",
    "↓": r"\ensuremath{\downarrow}",
    "≥": r"\ensuremath{\geq}",
    "≤": r"\ensuremath{\leq}",
}


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in one_line(text))


def to_latex(grid: Grid) -> str:
    """Needs the booktabs package."""
    forms = {"bold": r"\textbf{%s}", "underline": r"\underline{%s}", "mark": r"\textsuperscript{%s}"}
    columns = "".join("l" if column in grid.left else "r" for column in range(len(grid.header)))
    lines = [r"\begin{table}[ht]", r"\centering"]
    if grid.title or grid.notes:
        caption = " ".join(
            _latex(text if text.endswith(".") else f"{text}.") for text in (grid.title, *grid.notes) if text
        )
        lines.append(rf"\caption{{{caption}}}")
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    if any(grid.over):
        start, labels, rules = 1, [], []
        for label, count in grid.spans_over():
            labels.append(rf"\multicolumn{{{count}}}{{c}}{{{_latex(label)}}}")
            rules += [rf"\cmidrule(lr){{{start}-{start + count - 1}}}"] * bool(label)
            start += count
        lines += [" & ".join(labels) + r" \\", " ".join(rules)]
    lines += [" & ".join(map(_latex, grid.header)) + r" \\", r"\midrule"]
    for row in grid.rows:
        cells = ("".join(forms.get(span.style, "%s") % _latex(span.text) for span in cell) for cell in row)
        lines.append(" & ".join(cells) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def _jsonable(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return value if value is None or isinstance(value, str | int) else str(value)


def to_json(records: Iterable[dict[str, Any]]) -> str:
    lines = [json.dumps(_jsonable(record)) for record in records]
    return "[\n" + ",\n".join(lines) + "\n]" if lines else "[]"


def as_cell_text(value: Any) -> str:
    value = _jsonable(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def to_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def safe(value: Any) -> str:
        text = as_cell_text(value)
        is_formula = isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", text)
        return f"'{text}" if is_formula and not re.fullmatch(r"-\d+(\.\d+)?", text) else text

    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([safe(value) for value in row] for row in (header, *rows))
    return buffer.getvalue().removesuffix("\n")
