"""A grid as a LaTeX table that is ready to `\\input`, and needs only booktabs."""

import math
import re
from dataclasses import replace
from itertools import groupby

from groundscore.reports.grid import Grid, one_line
from groundscore.reports.latex_cells import aligned_figures, as_it_comes, cell_width, small_interval, text_width
from groundscore.reports.latex_text import definitions_for, escape

# Widths are estimated in digits. One column of a two-column paper holds this many in \footnotesize.
_IN_ONE_COLUMN = 52
# Past this, a page of one column would need type smaller than \footnotesize, so long headings take two lines.
_WITH_ONE_LINE_HEADINGS = 76
# A text width of 500 pt, as across two columns, holds this many in the smallest type, and one of 345 pt this many.
_ON_A_WIDE_PAGE, _ON_A_NARROW_PAGE = 137, 95
# A table of more is not even tried in one piece.
_ON_ANY_PAGE = 200
_BETWEEN_COLUMNS = 1.2
_SHORT_HEADING = 6
_TABLE = r"\groundscoretable"
# Only LaTeX knows the page and the font, so it does the measuring.
# What is up to a tenth too wide is rather scaled than cut.
_IF_TOO_WIDE = rf"""% In parts, if the above is too wide for this page.
\sbox0{{\scriptsize\tabcolsep=2pt {_TABLE}}}
\ifdim.9\wd0>\linewidth"""
_FITTING = rf"""% The largest type in which it fits.
\sbox0{{{_TABLE}}}
\ifdim\wd0>\linewidth \sbox0{{\small\tabcolsep=4pt {_TABLE}}}\fi
\ifdim\wd0>\linewidth \sbox0{{\footnotesize\tabcolsep=3pt {_TABLE}}}\fi
\ifdim\wd0>\linewidth \def\arraystretch{{1.15}}\sbox0{{\scriptsize\tabcolsep=2pt {_TABLE}}}\fi
\ifdim\wd0>\linewidth \ifdefined\resizebox \sbox0{{\resizebox{{\linewidth}}{{!}}{{\usebox0}}}}\fi\fi
\ifdim\wd0>\linewidth \sbox0{{\tiny\tabcolsep=2pt {_TABLE}}}\fi"""


def to_latex(grid: Grid) -> str:
    """The title is its caption, the notes stand below it, and the fine print is in comments."""
    if grid.aligns_digits and _width(grid, list(range(len(grid.header)))) > _WITH_ONE_LINE_HEADINGS:
        grid = replace(grid, header=[_in_two_lines(one_line(label)) for label in grid.header])
    else:
        grid = replace(grid, header=list(map(one_line, grid.header)))
    first, *narrower = _layouts(grid)
    is_wide = max(_width(grid, columns) for columns in first) > _IN_ONE_COLUMN
    environment, placement = ("table*", "tp") if is_wide else ("table", "htp")

    body = []
    if grid.title:
        body.append(rf"\caption{{{_sentence(grid.title)}}}")
    if grid.title and grid.label:
        body.append(rf"\label{{tab:{re.sub(r'[^A-Za-z0-9_.+-]', _label_character, grid.label)}}}")
    body += _definition(grid, first)
    for parts in narrower:
        body += [_IF_TOO_WIDE, *_definition(grid, parts), r"\fi"]
    body.append(_FITTING)
    # The standard classes leave no room under a caption, since they expect it below the table.
    body.append(r"\par\smallskip\usebox0")
    if grid.notes:
        # As wide as the table, unless that is very narrow.
        body.append(
            r"\par\smallskip\parbox{\ifdim\wd0>.6\linewidth \wd0\else .6\linewidth\fi}{\footnotesize\raggedright"
        )
        body += [*map(_sentence, grid.notes), "}"]
    comments = [f"% {one_line(line)}" for line in (r"Needs \usepackage{booktabs}.", *grid.fine_print)]
    begin = [rf"\begin{{{environment}}}[{placement}]", *comments, r"\centering", *definitions_for("".join(body))]
    return "\n".join([*begin, *body, rf"\end{{{environment}}}"])


def _label_character(found: re.Match[str]) -> str:
    """Names in another script must still get labels that differ."""
    return "-" if found[0].isascii() else f"u{ord(found[0]):x}"


def _sentence(text: str) -> str:
    return escape(text) if text.endswith((".", "?", "!")) else f"{escape(text)}."


def _in_two_lines(label: str) -> str:
    """Broken at the space that leaves it narrowest, unless it is hardly wider than a figure."""
    breaks = [(label[: space.start()], label[space.end() :]) for space in re.finditer(r" (?=\w)", label)]
    if not breaks or len(label) <= _SHORT_HEADING:
        return label
    return "\n".join(min(breaks, key=lambda lines: max(map(text_width, lines))))


def _heading(label: str) -> str:
    lines = r"\\".join(map(escape, label.split("\n")))
    return rf"\shortstack{{{lines}}}" if "\n" in label else lines


def _width(grid: Grid, columns: list[int]) -> float:
    """Roughly, in digits."""
    widths = {}
    for column in columns:
        cells = (cell_width(row[column], interval_below=grid.aligns_digits) for row in grid.rows)
        widths[column] = max([*map(text_width, grid.header[column].split("\n")), *cells]) + _BETWEEN_COLUMNS
    for spanning in reversed(grid.spanning_rows(columns)):
        for label, under in spanning:
            widths[under[-1]] += max(0, text_width(label) + _BETWEEN_COLUMNS - sum(widths[at] for at in under))
    return sum(widths.values())


def _layouts(grid: Grid) -> list[list[list[int]]]:
    """The ways to set the table, in ever more parts. LaTeX takes the first that fits its page."""
    columns = list(range(len(grid.header)))
    layouts = [[columns]] if _width(grid, columns) <= _ON_ANY_PAGE else []
    layouts += [_parts_that_fit(grid, page) for page in (_ON_A_WIDE_PAGE, _ON_A_NARROW_PAGE)]
    # Of two with as many parts, the narrower serves both pages.
    return list({len(parts): parts for parts in layouts}.values())


def _parts_that_fit(grid: Grid, page: float) -> list[list[int]]:
    """The columns of each part, of about equal widths. Each has the first column.

    The columns under one label, such as a benchmark's, stay together unless that would take another part.
    """
    columns = list(range(len(grid.header)))
    whole, names = _width(grid, columns), _width(grid, [0])
    if whole <= page or not grid.aligns_digits:
        return [columns]
    count = math.ceil((whole - names) / max(page - names, page / 3))
    even_share = names + (whole - names) / count

    def packed(widest_block: float) -> list[list[int]]:
        parts = [[0]]
        for block in _blocks(grid, columns[1:], widest_block, depth=1):
            without, with_it = _width(grid, parts[-1]), _width(grid, parts[-1] + block)
            is_even_enough = len(parts) < count and with_it - even_share > even_share - without
            if len(parts[-1]) > 1 and (is_even_enough or with_it > max(page, even_share)):
                parts.append([0])
            parts[-1] += block
        return parts

    return min(packed(page), packed(even_share), key=len)


def _blocks(grid: Grid, columns: list[int], most: float, *, depth: int) -> list[list[int]]:
    """The runs of columns under one label. One that is wider than `most` is divided by the labels below it."""
    if depth > len(grid.labels_above(0)):
        return [[column] for column in columns]
    blocks = []
    for _, run in groupby(columns, lambda column: grid.labels_above(column)[:depth]):
        block = list(run)
        blocks += [block] if _width(grid, [0, *block]) <= most else _blocks(grid, block, most, depth=depth + 1)
    return blocks


def _definition(grid: Grid, parts: list[list[int]]) -> list[str]:
    return [rf"\def{_TABLE}{{%", *_stacked([_tabular(grid, columns) for columns in parts]), "}"]


def _stacked(tabulars: list[list[str]]) -> list[str]:
    """One under the other in one box, so that all get the same type."""
    if len(tabulars) == 1:
        return tabulars[0]
    lines = [r"\vbox{%", *(line for tabular in tabulars for line in (r"\hbox{%", *tabular, r"}\medskip"))]
    return [*lines[:-1], "}}%"]


def _tabular(grid: Grid, columns: list[int]) -> list[str]:
    numbers = "c" if grid.aligns_digits else "r"
    alignments = "".join("l" if column in grid.left_aligned else numbers for column in columns)
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule"]
    for spanning in grid.spanning_rows(columns):
        lines += _spanning_row(spanning)
    lines.append(_row([_heading(grid.header[column]) for column in columns]))

    cells = {column: _column(grid, column) for column in columns}
    for number, row in enumerate(grid.rows):
        if number == 0 or number in grid.row_groups:
            lines.append(r"\midrule")
        if number in grid.row_groups:
            lines.append(
                _row([rf"\multicolumn{{{len(columns)}}}{{l}}{{\textit{{{escape(grid.row_groups[number])}}}}}"])
            )
        indent = r"\enspace{}" if grid.row_groups else ""
        lines.append(indent + _row([cells[column][number] for column in columns]))
        intervals = [small_interval(row[column]) for column in columns]
        if grid.aligns_digits and any(intervals):
            lines.append(_row(intervals) + "[-.6ex]")
    return [*lines, r"\bottomrule", r"\end{tabular}%"]


def _column(grid: Grid, column: int) -> list[str]:
    cells = [row[column] for row in grid.rows]
    if grid.aligns_digits and column not in grid.left_aligned:
        return aligned_figures(cells)
    return list(map(as_it_comes, cells))


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _spanning_row(spanning: list[tuple[str, list[int]]]) -> list[str]:
    """A line of labels, and a line of the rules under them."""
    labels, rules = [], []
    start = 1
    for label, under in spanning:
        if label:
            labels.append(rf"\multicolumn{{{len(under)}}}{{c}}{{{escape(label)}}}")
            rules.append(rf"\cmidrule(lr){{{start}-{start + len(under) - 1}}}")
        else:
            labels += [""] * len(under)
        start += len(under)
    return [_row(labels), " ".join(rules)]
