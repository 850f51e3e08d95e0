"""What all plots share: a grid of panels, the legend above it and the notes below."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from groundscore.reports.figures.forms import POINTS_PER_INCH
from groundscore.reports.figures.lettering import LINE_SPACING, SMALL_PT, TEXT_PT, line_height
from groundscore.reports.figures.paper import FAINT_INK, PaperFigure

MOST_SERIES = 24
FEWER_MODELS = "Choose some with --model, or keep each model's best checkpoint with --best."
_MARGIN = 0.02
# A legend's measures, in units of its font's size.
_HANDLE, _HANDLE_GAP, _COLUMN_GAP = 1.9, 0.4, 1.1


def columns_for(count: int, room: float, narrowest: float) -> int:
    """How many panels stand side by side, such that the rows are about equally full."""
    rows = math.ceil(count / max(1, int(room / narrowest)))
    return math.ceil(count / rows)


def add_panels(figure: PaperFigure, count: int, columns: int, **grid_options: Any) -> list[Axes]:
    grid = figure.add_gridspec(math.ceil(count / columns), columns, **grid_options)
    return [figure.add_subplot(grid[divmod(number, columns)]) for number in range(count)]


def finish(figure: PaperFigure, height: float, legend: Sequence[tuple[Artist, str]], notes: Sequence[str]) -> None:
    """Give the panels `height` inches with their labels, add the legend and the notes, and fix the layout."""
    width, lettering = figure.get_figwidth(), figure.lettering
    text = lettering.wrap(_in_one_paragraph(notes), width - 4 * _MARGIN, SMALL_PT, most_lines=14)
    below = (text.count("\n") + 1) * line_height(SMALL_PT) + 2 * _MARGIN if text else 0
    above = _add_legend(figure, legend) if legend else 0
    total = above + height + below
    figure.set_size_inches(width, total)
    if text:
        place = (_MARGIN / width, _MARGIN / total)
        figure.text(*place, text, size=SMALL_PT, color=FAINT_INK, va="bottom", gid="notes")
    for label in figure.findobj(Text):
        if "\n" in label.get_text():
            label.set_linespacing(LINE_SPACING)
    # Done once, since a layout that is worked out for each file would move a little each time.
    room = (0, below / total, 1, height / total)
    ConstrainedLayoutEngine(rect=room, h_pad=_MARGIN, w_pad=_MARGIN, wspace=0.04, hspace=0.04).execute(figure)


def _in_one_paragraph(notes: Sequence[str]) -> str:
    """A note may start with a mark or a model's name, so it cannot be given a capital."""
    text = ""
    for note in notes:
        if text:
            text += ". " if note[0].isupper() else "; "
        text += note.rstrip(".")
    return f"{text}." if text else ""


def _add_legend(figure: PaperFigure, entries: Sequence[tuple[Artist, str]]) -> float:
    """Add it in as few rows as fit, to be read from left to right. Returns its height in inches."""
    em, room = TEXT_PT / POINTS_PER_INCH, figure.get_figwidth() - 2 * _MARGIN
    handle = (_HANDLE + _HANDLE_GAP) * em
    labels = [figure.lettering.wrap(label, room - handle, most_lines=2) for _, label in entries]
    widths = [handle + figure.lettering.width(label) for label in labels]

    def fits(columns: int) -> bool:
        return sum(max(widths[at::columns]) for at in range(columns)) + (columns - 1) * _COLUMN_GAP * em <= room

    most = next((columns for columns in range(len(entries), 1, -1) if fits(columns)), 1)
    balanced = math.ceil(len(entries) / math.ceil(len(entries) / most))
    columns = balanced if fits(balanced) else most
    order = [at for column in range(columns) for at in range(column, len(entries), columns)]
    legend = figure.legend(
        [entries[at][0] for at in order],
        ["entry"] * len(order),  # The labels are set below, since matplotlib drops one that starts with "_".
        loc="upper center",
        ncols=columns,
        frameon=False,
        borderpad=0.25,
        borderaxespad=0,
        labelspacing=0.25,
        handlelength=_HANDLE,
        handletextpad=_HANDLE_GAP,
        columnspacing=_COLUMN_GAP,
    )
    for text, at in zip(legend.get_texts(), order, strict=True):
        text.set_text(labels[at])
    return legend.get_window_extent().height / figure.dpi + 2 * _MARGIN
