"""A grid's cells as LaTeX, and how wide they will be."""

import re
from collections.abc import Sequence

from rich.cells import cell_len

from groundscore.reports.grid import Cell, Span
from groundscore.reports.latex_text import escape

_STYLES = {"bold": r"\textbf{%s}", "underline": r"\underline{%s}"}
_NUMBER = re.compile(r"(?P<sign>-?)(?P<whole>\d+)(?P<fraction>(?:\.\d+)?)")
# Widths in digits, which are half an em wide.
_NARROW, _CAPITAL, _SMALL_TYPE = 0.65, 1.45, 0.9


def text_width(text: str) -> float:
    """Roughly, in digits."""
    return sum(
        _NARROW if one in " .,:;()[]fijlrtI-" else _CAPITAL if one.isupper() or one in "@mw+" else cell_len(one)
        for one in text
    )


def cell_width(cell: Cell, *, interval_below: bool) -> float:
    if not interval_below:
        return sum(text_width(span.full_text) for span in cell)
    return max(sum(text_width(span.text) for span in cell), _SMALL_TYPE * text_width(interval_of(cell)))


def interval_of(cell: Cell) -> str:
    return "".join(span.interval for span in cell)


def _styled(span: Span, latex: str) -> str:
    return _STYLES.get(span.style, "%s") % latex


def _superscript(marks: str) -> str:
    return rf"\textsuperscript{{{escape(marks)}}}" if marks else ""


def as_it_comes(cell: Cell) -> str:
    return "".join(
        _superscript(span.text) if span.style == "mark" else _styled(span, escape(span.full_text)) for span in cell
    )


def aligned_figures(cells: Sequence[Cell]) -> list[str]:
    """One centred column, without its intervals. Its numbers are padded to one width, and marks take up none."""
    numbers = [_NUMBER.fullmatch(cell[0].text) for cell in cells]
    sign, whole, fraction = (
        max((number[part] for number in numbers if number), key=len, default="") for part in _NUMBER.groupindex
    )
    spreads = ["".join(span.text for span in cell[1:] if span.style != "mark") for cell in cells]
    spread = max(spreads, key=len, default="")
    column = []
    for cell, number, own_spread in zip(cells, numbers, spreads, strict=True):
        marks = "".join(span.text for span in cell if span.style == "mark")
        text = _styled(cell[0], _signed(cell[0].text) if number else escape(cell[0].text)) + escape(own_spread)
        if marks:
            text += rf"\rlap{{{_superscript(marks)}}}"
        if number:
            before = sign[len(number["sign"]) :] + whole[len(number["whole"]) :]
            after = fraction[len(number["fraction"]) :] + _lacking_of(spread, own_spread)
            text = _space_of(before) + text + _space_of(after)
        # One mark fits between two columns. More need room, on both sides so that the figure stays in the middle.
        room = r"\enspace{}" * (len(marks) // 2)
        column.append(room + text + room)
    return column


def _lacking_of(longest: str, spread: str) -> str:
    return "0" * (len(longest) - len(spread)) if spread else longest


def _signed(number: str) -> str:
    return escape(number.replace("-", "−"))


def _space_of(text: str) -> str:
    blank = re.sub(r"\d", "0", text)
    return rf"\phantom{{{_signed(blank)}}}" if text else ""


def small_interval(cell: Cell) -> str:
    """For a line of its own. A superscript is smaller than whichever type the table gets, and close to its figure."""
    return rf"\textsuperscript{{{_signed(interval_of(cell))}}}" if interval_of(cell) else ""
