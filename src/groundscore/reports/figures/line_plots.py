"""`plot precision` and `plot curve`: a line for each model, over thresholds or over its checkpoints."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from groundscore.reports.figures import frame
from groundscore.reports.figures.chart import Chart, Point, check_room
from groundscore.reports.figures.lettering import TEXT_PT
from groundscore.reports.figures.palette import DASHES, looks_of
from groundscore.reports.figures.paper import PaperFigure
from groundscore.reports.figures.steps import Scale

_NARROWEST_PANEL = 1.5
_MOST_MARKERS, _FEW_MARKERS = 20, 8


@dataclass(frozen=True, kw_only=True)
class Series:
    model: str
    label: str
    # In the order of x. It is None where the model has no figure, and the line then has a gap.
    points: Sequence[tuple[float, Point | None]]
    is_level: bool = False  # It has one value for every x, and is drawn as a level line.
    is_joined: bool = True  # Nothing is known between a paper's figures, so they are not joined.


@dataclass(frozen=True, kw_only=True)
class LinePanel:
    title: str
    y_label: str
    series: Sequence[Series]  # The same models in each panel.


def draw_lines(figure: PaperFigure, chart: Chart, panels: Sequence[LinePanel], scale: Scale, *, from_0: bool) -> None:
    check_room(len(panels[0].series), frame.MOST_SERIES, "line", "Choose some with --model, or use --mean-over.")
    width = figure.get_figwidth()
    columns = frame.columns_for(len(panels), width, _NARROWEST_PANEL)
    if len(panels) == 3 and columns == 2:  # Rather than leave a hole.
        columns = 3
    first_of_metric: dict[str, Axes] = {}
    all_axes = frame.add_panels(figure, len(panels), columns)
    for number, (axes, panel) in enumerate(zip(all_axes, panels, strict=True)):
        first = first_of_metric.setdefault(panel.y_label, axes)
        if first is not axes:
            axes.sharey(first)
        for place, series in enumerate(panel.series):
            _draw_series(axes, chart, series, _line_options(chart, panel.series, place))
        if number % columns == 0 or panels[number - 1].y_label != panel.y_label:
            axes.set_ylabel(panel.y_label)
        else:
            axes.tick_params(labelleft=False)
        axes.set_title(figure.lettering.wrap(panel.title, width / columns - 0.2, most_lines=2))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.grid(axis="y")
        scale.apply(axes, figure.lettering, width / columns - 0.35)
    if from_0:
        for axes in first_of_metric.values():
            axes.set_ylim(bottom=0)

    legend = [_legend_entry(chart, panels, place) for place in range(len(panels[0].series))]
    height = min(2.3, max(1.45, 0.6 * width / columns))
    frame.finish(figure, math.ceil(len(panels) / columns) * height, legend, chart.notes())


def _line_options(chart: Chart, all_series: Sequence[Series], place: int) -> dict[str, Any]:
    series = all_series[place]
    colour, marker = looks_of([one.model for one in all_series], chart.all_models)[place]
    if series.is_level:
        levels_before = sum(other.is_level for other in all_series[:place])
        return {"color": colour, "linestyle": DASHES[levels_before % len(DASHES)], "linewidth": 0.9}
    return {
        "color": colour,
        "marker": marker,
        "markersize": 2.4 if 12 < len(series.points) <= _MOST_MARKERS and series.is_joined else 3.2,
        "markeredgewidth": 0.6,
        "linestyle": "-" if series.is_joined else "",
        "linewidth": 1.1 if len(series.points) < 50 else 0.7,
    }


def _draw_series(axes: Axes, chart: Chart, series: Series, options: Mapping[str, Any]) -> None:
    """Figures that are not whole are hollow markers, which only a dotted line passes through."""
    known = [(x, point) for x, point in series.points if point]
    if not known:
        return
    if series.is_level:
        point = known[0][1]
        axes.axhline(point.value, alpha=1 if point.is_whole else 0.45, zorder=1.8, gid=series.label, **options)
        if point.spread:
            axes.axhspan(*point.spread, color=options["color"], alpha=0.08, linewidth=0)
        return
    xs = [x for x, _ in series.points]
    whole = [point if point and point.is_whole else None for _, point in series.points]
    values = [point.value if point else math.nan for point in whole]
    axes.plot(xs, values, markevery=_marked_places(whole), zorder=2.5, gid=series.label, **options)
    spreads = [point.spread if point and point.spread else (math.nan, math.nan) for point in whole]
    if any(point and point.spread for point in whole):
        lows, highs = zip(*spreads, strict=True)
        axes.fill_between(xs, lows, highs, color=options["color"], alpha=0.18, linewidth=0, gid=series.label)
        for at in _lone_places([point if point and point.spread else None for point in whole]):
            axes.vlines(xs[at], *spreads[at], color=options["color"], linewidth=0.7)
    if partial := [(x, point.value) for x, point in known if not point.is_whole]:
        hollow = {**options, "linestyle": "", "markerfacecolor": "white"}
        axes.plot(*zip(*partial, strict=True), zorder=2.6, gid=series.label, **hollow)
        if series.is_joined:  # Otherwise a seed that is still training would leave no curve at all.
            faint = {"color": options["color"], "linestyle": ":", "linewidth": 0.6, "alpha": 0.7}
            axes.plot(xs, [point.value if point else math.nan for _, point in series.points], zorder=2.4, **faint)
    # The legend has the marks of the whole line. A few that only some points have are also put beside those.
    marked = [(x, point) for x, point in known if _marks(point)]
    if len(marked) <= _FEW_MARKERS and len({_marks(point) for _, point in known}) > 1:
        for x, point in marked:
            text = chart.shown(_marks(point))
            style = {"textcoords": "offset points", "size": TEXT_PT, "color": options["color"]}
            axes.annotate(text, (x, point.value), (2, -7), **style)


def _marks(point: Point) -> str:
    """A tie with the best of all checkpoints says nothing about a line."""
    return point.marks.replace("≈", "")


def _lone_places(points: Sequence[Point | None]) -> list[int]:
    """Those between two gaps, which no line or band shows."""
    padded = [None, *points, None]
    return [at for at, point in enumerate(points) if point and not padded[at] and not padded[at + 2]]


def _marked_places(points: Sequence[Point | None]) -> list[int]:
    """A long line gets only a few markers."""
    every = 1 if len(points) <= _MOST_MARKERS else math.ceil(len(points) / _FEW_MARKERS)
    return sorted({*range(0, len(points), every), *_lone_places(points)})


def _legend_entry(chart: Chart, panels: Sequence[LinePanel], place: int) -> tuple[Artist, str]:
    points = [point for panel in panels for _, point in panel.series[place].points if point]
    options = _line_options(chart, panels[0].series, place)
    if not any(point.is_whole for point in points):
        options["markerfacecolor"] = "white"
    return Line2D([], [], **options), panels[0].series[place].label + chart.shown(map(_marks, points))
