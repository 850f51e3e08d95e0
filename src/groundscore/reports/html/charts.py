"""The layout of tables and charts: positions and shades, which the templates turn into markup."""

import re
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from groundscore.reports.grid import Cell, Span
from groundscore.reports.html.content import THRESHOLDS, Curve
from groundscore.reports.leaderboard import Board, group_label, heading
from groundscore.schemas.names import STATUSES
from groundscore.scoring.metrics import Metric

MOST_CURVES = 8
SHADES = 8


@dataclass
class Value:
    """One figure of a cell, with its interval apart so that it can be set below."""

    spans: list[Span] = field(default_factory=list)
    interval: str = ""


def values_of(cell: Cell) -> list[Value]:
    values = [Value()]
    for span in cell:
        if span == Span(" / "):
            values.append(Value())
        elif found := re.fullmatch(r"([-+][\d.]+)? (\[[-+\d.e]+, [-+\d.e]+\])", span.text):
            values[-1].spans += [Span(found[1], span.style)] if found[1] else []
            values[-1].interval = found[2]
        else:
            values[-1].spans.append(span)
    return values


class Whisker(NamedTuple):
    """In percent of the column's scale."""

    low: float
    value: float
    high: float


def whiskers(board: Board) -> dict[tuple[int, int], Whisker]:
    """By row and column of the overall table. Shares run from 0 to 100, and other metrics over their values and 0."""
    found = {}
    for column, metric in enumerate(board.metrics, 1):
        ranges = {
            row: (one.value if one.low is None else one.low, one.value, one.value if one.high is None else one.high)
            for row, model in enumerate(board.models)
            if (one := board.figure(model, (), metric)) and one.value is not None
        }
        ends = [0.0, float(metric.is_share), *(end for three in ranges.values() for end in three)]
        least, span = min(ends), max(ends) - min(ends) or 1
        for row, three in ranges.items():
            found[row, column] = Whisker(*(round(100 * (end - least) / span, 1) for end in three))
    return found


class HeatRow(NamedTuple):
    label: str
    metric: str
    size: int | None
    cells: list[tuple[Cell, int | None]]  # Each with its shade.


def heat_rows(board: Board) -> list[tuple[str, list[HeatRow]]]:
    """Each grouping's rows. A subgroup shows the first metric that has a value in it."""

    def shade(value: float | None, metric: Metric) -> int | None:
        if value is None:
            return None
        merit = value if metric.is_share else 1 - abs(value) / (largest[metric.name] or 1)
        merit = 1 - merit if (metric.better == "higher") != metric.is_share else merit
        return max(0, min(SHADES - 1, int(merit * SHADES)))

    largest = {m.name: max(abs(f.value or 0) for f in board.figures if f.metric == m.name) for m in board.metrics}
    found = []
    for tags, groups in groupby(board.groups, lambda group: " + ".join(tag for tag, _ in group)):
        rows = []
        for group in groups:
            metric = board.metrics_of(group)[0]
            figures = [board.figure(model, group, metric) for model in board.models]
            cells = [
                (_without_rank(board.cell(model, group, [metric])), shade(figure.value if figure else None, metric))
                for model, figure in zip(board.models, figures, strict=True)
            ]
            size = next((figure.n for figure in figures if figure and figure.n), None)
            rows.append(HeatRow(group_label(group), heading(metric), size, cells))
        found.append((tags, rows))
    return found


def _without_rank(cell: Cell) -> Cell:
    return [span if span.style == "mark" else Span(span.text) for span in cell]


def relation_shade(cell: Cell) -> str:
    """The class of a correlation's cell: its sign and one of four strengths."""
    found = re.match(r"([-+])(\d\.\d+)", cell[0].text)
    return f"{'plus' if found[1] == '+' else 'minus'}{min(3, int(4 * float(found[2])))}" if found else ""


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


def stack(counts: dict[str, int]) -> list[tuple[str, float, float]]:
    """Each status with its start and width, in percent."""
    found, start, total = [], 0.0, sum(counts.values())
    for status in STATUSES:
        if width := 100 * counts.get(status, 0) / total:
            found.append((status, round(start, 2), round(width, 2)))
            start += width
    return found
