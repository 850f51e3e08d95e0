"""`plot leaderboard`: a bar for each model, and a panel for each metric."""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from groundscore.reports.figures import frame
from groundscore.reports.figures.chart import Chart, Panel, Point, check_room, metric_label
from groundscore.reports.figures.lettering import SMALL_PT, TEXT_PT, line_height
from groundscore.reports.figures.palette import COLOURS
from groundscore.reports.figures.paper import FAINT_INK, INK, PaperFigure
from groundscore.reports.labels import NO_VALUE, show_value

_MOST_MODELS = 100
_NARROWEST_PANEL = 0.66
_AXIS_HEIGHT = 0.34  # For a panel's ticks and the label below them.
_BLUE = COLOURS[0]


def draw_leaderboard(figure: PaperFigure, chart: Chart) -> None:
    check_room(len(chart.board.models), _MOST_MODELS, "bar", frame.FEWER_MODELS)
    panels, width, lettering = chart.panels(), figure.get_figwidth(), figure.lettering
    models = _best_first(chart, panels[0])
    labels = [lettering.wrap(chart.label(model), 0.42 * width) for model in models]
    room = width - max(map(lettering.width, labels)) - 0.1
    columns = frame.columns_for(len(panels), room, _NARROWEST_PANEL)
    panel_width = room / columns - 0.08
    titles = [lettering.wrap(chart.title(panel.group), panel_width) for panel in panels]
    captions = [lettering.wrap(metric_label(panel.metric), panel_width + 0.04) for panel in panels]

    all_axes = frame.add_panels(figure, len(panels), columns)
    for axes, panel in zip(all_axes, panels, strict=True):
        for place, model in enumerate(models):
            _draw_bar(axes, chart, panel, model, place)
    text_width = 0.04 + max(lettering.width(text.get_text(), SMALL_PT) for axes in all_axes for text in axes.texts)
    for number, (axes, panel) in enumerate(zip(all_axes, panels, strict=True)):
        axes.set_yticks(range(len(models)), labels if number % columns == 0 else [""] * len(models), size=TEXT_PT)
        axes.tick_params(axis="y", length=0, pad=3)
        axes.set(ylim=(len(models) - 0.4, -0.6), title=titles[number], xlabel=captions[number])
        _scale(axes, chart, panel, panel_width, text_width)

    line = line_height(TEXT_PT)
    row = max(0.18, line * max(label.count("\n") + 1 for label in labels) + 0.02)
    extra_lines = max(len(title.splitlines()) for title in titles) + max(one.count("\n") for one in captions)
    height = len(models) * row + _AXIS_HEIGHT + extra_lines * line
    frame.finish(figure, math.ceil(len(panels) / columns) * height, [], chart.notes())


def _best_first(chart: Chart, panel: Panel) -> list[str]:
    """As in the table, a figure that is not whole is not ranked, so it follows the others."""

    def rank(model: str) -> tuple[int, float]:
        point = chart.point(model, panel.group, panel.metric)
        if point is None:
            return 2, 0
        return (0, -panel.metric.merit(point.value)) if point.is_whole else (1, 0)

    return sorted(chart.board.models, key=rank)


def _draw_bar(axes: Axes, chart: Chart, panel: Panel, model: str, place: int) -> None:
    """A published figure is an outline, and one that is not whole is hatched."""
    point, figure = chart.point(model, panel.group, panel.metric), chart.board.figure(model, panel.group, panel.metric)
    if point is None or figure is None:
        _write(axes, NO_VALUE + chart.shown(chart.marks(model, panel.group, panel.metric)), 0, place, FAINT_INK)
        return
    is_filled = point.is_whole and not chart.is_published(model)
    axes.barh(
        place,
        point.value,
        height=0.62,
        facecolor="#5b9fcb" if is_filled else "white",
        edgecolor=_BLUE,
        linewidth=0 if is_filled else 0.6,
        hatch=None if point.is_whole else "//////",
        gid=model,
    )
    if point.spread:
        axes.plot(point.spread, [place, place], color=INK, linewidth=0.6, marker="|", markersize=3, markeredgewidth=0.6)
    text = show_value(figure.value, panel.metric) + chart.shown(point.marks)
    _write(axes, text, max(0, *_extent(point)), place, INK)


def _write(axes: Axes, text: str, x: float, y: float, colour: str) -> None:
    options = {"textcoords": "offset points", "va": "center_baseline", "size": SMALL_PT, "color": colour}
    axes.annotate(text, (x, y), (2, 0), annotation_clip=False, **options).set_in_layout(False)  # type: ignore[arg-type]


def _extent(point: Point) -> tuple[float, ...]:
    return point.value, *(point.spread or ())


def _scale(axes: Axes, chart: Chart, panel: Panel, panel_width: float, text_width: float) -> None:
    """From zero, with room for the numbers. The panels of one metric have one scale."""
    points = [chart.point(model, group, panel.metric) for model in chart.board.models for group in chart.groups]
    ends = [end for point in points if point for end in _extent(point)]
    low, high = min(0, *ends), max(0, *ends)
    if low == high:
        high = 100 if panel.metric.is_share else 1
    right = low + (high - low) / max(0.3, 1 - text_width / panel_width)
    steps = max(2, min(5, int((panel_width - text_width) / 0.2)))
    ticks = MaxNLocator(steps, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    last = min(right, max(high, 100)) if panel.metric.is_share else right
    kept = [tick for tick in ticks if low <= tick <= last]
    axes.set_xticks(kept, [f"{tick:g}" for tick in kept])
    axes.set_xlim(low, right)
    if low < 0:
        axes.axvline(0, color=INK, linewidth=0.5)
