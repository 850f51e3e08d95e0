"""The layout of tables and charts: positions and shades, which the templates turn into markup."""

import math
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from groundscore.reports.grid import Cell, Span
from groundscore.reports.html.content import THRESHOLDS, Curve
from groundscore.reports.labels import Group, group_label, grouping_label, heading
from groundscore.reports.leaderboard import Board
from groundscore.schemas.names import STATUSES
from groundscore.scoring.metrics import Metric

MOST_CURVES = 8
SHADES = 8
_CORRELATION_SHADES = 4  # For each sign.


@dataclass
class CellFigure:
    """One figure of a cell, with its interval apart so that it can be set below."""

    spans: list[Span] = field(default_factory=list)
    interval: str = ""


def figures_in(cell: Cell) -> list[CellFigure]:
    """The cell's spans, figure by figure."""
    figures = [CellFigure()]
    for span in cell:
        if span.style == "separator":
            figures.append(CellFigure())
        elif span.interval:
            figures[-1].interval = span.interval
            if span.text:
                figures[-1].spans.append(Span(span.text, span.style))
        else:
            figures[-1].spans.append(span)
    return figures


class Whisker(NamedTuple):
    """Where a figure and its interval are drawn, in percent of the column's scale."""

    low: float
    value: float
    high: float


def whiskers(board: Board) -> dict[tuple[int, int], Whisker]:
    """Each whisker by its row and column in the overall table. A column's scale includes 0, and for a share 1."""
    by_cell = {}
    for column, metric in enumerate(board.metrics, 1):
        ranges = {}
        for row, model in enumerate(board.models):
            figure = board.figure(model, (), metric)
            if figure is not None and figure.value is not None:
                low = figure.value if figure.low is None else figure.low
                high = figure.value if figure.high is None else figure.high
                ranges[row] = (low, figure.value, high)
        on_scale = [0.0, 1.0] if metric.is_share else [0.0]
        on_scale += [number for numbers in ranges.values() for number in numbers]
        start = min(on_scale)
        length = (max(on_scale) - start) or 1
        for row, numbers in ranges.items():
            by_cell[row, column] = Whisker(*(round(100 * (number - start) / length, 1) for number in numbers))
    return by_cell


class HeatRow(NamedTuple):
    label: str
    metric: str
    size: int | None
    cells: list[tuple[Cell, int | None]]  # Each with its shade.


def heat_rows(board: Board) -> list[tuple[str, list[HeatRow]]]:
    """The heat map: each grouping's label, and a row for each of its subgroups."""
    largest = {
        metric.name: max(abs(figure.value or 0) for figure in board.figures if figure.metric == metric.name)
        for metric in board.metrics
    }
    return [
        (label, [_heat_row(board, group, largest) for group in groups])
        for label, groups in groupby(board.groups, grouping_label)
    ]


def _heat_row(board: Board, group: Group, largest: dict[str, float]) -> HeatRow:
    """A subgroup shows the first metric that has a value in it."""
    metric = board.metrics_of(group)[0]
    figures = [board.figure(model, group, metric) for model in board.models]
    cells = []
    for model, figure in zip(board.models, figures, strict=True):
        shade = None
        if figure is not None and figure.value is not None:
            shade = heat_shade(figure.value, metric, largest[metric.name])
        cells.append((_without_rank(board.cell(model, group, [metric])), shade))
    size = next((figure.n for figure in figures if figure and figure.n), None)
    return HeatRow(label=group_label(group), metric=heading(metric), size=size, cells=cells)


def heat_shade(value: float, metric: Metric, largest: float) -> int:
    """From 0 for the worst. A share is placed between 0 and 1, and any other value between 0 and `largest`."""
    magnitude = value if metric.is_share else abs(value) / (largest or 1)
    merit = magnitude if metric.better == "higher" else 1 - magnitude
    return max(0, min(SHADES - 1, int(merit * SHADES)))


def _without_rank(cell: Cell) -> Cell:
    return [span if span.style == "mark" else span._replace(style="") for span in cell]


def correlation_shade(cell: Cell) -> str:
    """The CSS class of a correlation's cell, which gives its sign and its strength."""
    value = cell[0].value
    if value is None:
        return ""
    sign = "plus" if math.copysign(1, value) > 0 else "minus"
    strength = min(_CORRELATION_SHADES - 1, int(_CORRELATION_SHADES * abs(value)))
    return f"{sign}{strength}"


class Line(NamedTuple):
    curve: Curve
    style: int
    points: list[tuple[float, float]]


def x_of(threshold: float) -> float:
    return round(52 + 416 * threshold, 1)


def y_of(share: float) -> float:
    return round(312 - 300 * share, 1)


def lines(curves: list[Curve]) -> list[Line]:
    """The best curves by area, in the models' order. More could not be told apart."""
    best = sorted(curves, key=lambda curve: -sum(curve.values))[:MOST_CURVES]
    return [
        Line(curve, style, [(x_of(at), y_of(value)) for at, value in zip(THRESHOLDS, curve.values, strict=False)])
        for style, curve in enumerate(curve for curve in curves if curve in best)
    ]


def used_statuses(statuses: dict[str, dict[str, int]]) -> list[str]:
    return [status for status in STATUSES if any(status in counts for counts in statuses.values())]


def status_bar(counts: dict[str, int]) -> list[tuple[str, float, float]]:
    """The segments of a stacked bar: each status with its start and width, in percent."""
    segments = []
    start, total = 0.0, sum(counts.values())
    for status in STATUSES:
        if width := 100 * counts.get(status, 0) / total:
            segments.append((status, round(start, 2), round(width, 2)))
            start += width
    return segments
