"""`plot subgroups`: a row for each subgroup, with a marker for each model."""

from itertools import groupby, pairwise

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from groundscore.reports.figures import frame
from groundscore.reports.figures.chart import Chart, check_room, metric_label
from groundscore.reports.figures.lettering import SMALL_PT, TEXT_PT, line_height
from groundscore.reports.figures.palette import Look, looks_of
from groundscore.reports.figures.paper import FAINT_INK, PaperFigure
from groundscore.reports.labels import Group, group_label, grouping_label
from groundscore.scoring.metrics import Metric

_MOST_SUBGROUPS = 100
_NARROWEST_PANEL = 1.1
_LANE = 0.052  # Each model has a lane of this height in a subgroup's row, so that equal values hide nothing.
_AXIS_HEIGHT = 0.36
# A subgroup, or the name of the tag whose subgroups follow.
_Row = Group | str


def draw_subgroups(figure: PaperFigure, chart: Chart) -> None:
    models, width = list(filter(chart.has_figures, chart.board.models)), figure.get_figwidth()
    check_room(len(models), frame.MOST_SERIES, "model", frame.FEWER_MODELS)
    check_room(
        len(chart.groups) - 1, _MOST_SUBGROUPS, "subgroup", "Name another tag with --by, or narrow with --where."
    )
    looks = looks_of(models, chart.all_models)
    rows_of = {metric.name: _rows(chart, metric) for metric in chart.metrics}
    metrics = [metric for metric in chart.metrics if rows_of[metric.name]]
    # Where each task has its own metric, the panels have different rows, and each needs its own labels.
    have_same_rows = len({tuple(rows_of[metric.name]) for metric in metrics}) == 1
    columns = frame.columns_for(len(metrics), width - 0.9, _NARROWEST_PANEL) if have_same_rows else 1

    row_height = max(line_height(TEXT_PT) + 0.03, _LANE * len(models) + 0.07)
    heights = [_edges(rows_of[metric.name], row_height)[-1] for metric in metrics[::columns]]
    all_axes = frame.add_panels(figure, len(metrics), columns, height_ratios=heights)
    for number, (axes, metric) in enumerate(zip(all_axes, metrics, strict=True)):
        rows = rows_of[metric.name]
        edges = _edges(rows, row_height)
        middles = [(top + bottom) / 2 for top, bottom in pairwise(edges)]
        for place, model in enumerate(models):
            shift = (place - (len(models) - 1) / 2) * _LANE
            heights_by_group = {row: y + shift for row, y in zip(rows, middles, strict=True) if isinstance(row, tuple)}
            _draw_model(axes, chart, metric, model, looks[place], heights_by_group)
        for row, top, bottom in zip(rows, edges, edges[1:], strict=False):
            if not isinstance(row, str):
                axes.axhspan(top + 0.012, bottom - 0.012, color="#f3f3f3", linewidth=0, zorder=0)
        labels = [_label(figure, chart, metric, row) if number % columns == 0 else "" for row in rows]
        axes.set_yticks(middles, labels, size=TEXT_PT)
        for row, text in zip(rows, axes.get_yticklabels(), strict=True):
            if isinstance(row, str):
                text.set(style="italic", color=FAINT_INK)
        axes.set(ylim=(edges[-1], 0), xlabel=metric_label(metric))
        _style(axes, (width - 0.9) / columns)

    legend: list[tuple[Artist, str]] = []
    for model, (colour, marker) in zip(models, looks, strict=True):
        legend.append((Line2D([], [], color=colour, marker=marker, markersize=3.6, linestyle=""), chart.label(model)))
    frame.finish(figure, sum(heights) + len(heights) * _AXIS_HEIGHT, legend, chart.notes())


def _rows(chart: Chart, metric: Metric) -> list[_Row]:
    rows: list[_Row] = []
    for tag, groups in groupby((group for group in chart.groups if chart.has_values(group, metric)), grouping_label):
        if tag:
            rows.append(tag)
        rows += groups
    return rows


def _edges(rows: list[_Row], row_height: float) -> list[float]:
    """Where each row starts and the last one ends, in inches from the top."""
    edges = [0.0]
    for row in rows:
        edges.append(edges[-1] + (line_height(TEXT_PT) if isinstance(row, str) else row_height))
    return edges


def _label(figure: PaperFigure, chart: Chart, metric: Metric, row: _Row) -> str:
    room = 0.36 * figure.get_figwidth()
    if isinstance(row, str):
        return figure.lettering.wrap(row, room, most_lines=1)
    figures = [chart.board.figure(model, row, metric) for model in chart.board.models]
    sizes = {one.n_scored for one in figures if one and one.is_ranked and one.n_scored}
    name = figure.lettering.wrap(group_label(row), room, most_lines=2 if len(figures) > 3 else 1)
    return f"{name} (n={sizes.pop():,})" if len(sizes) == 1 else name


def _draw_model(axes: Axes, chart: Chart, metric: Metric, model: str, look: Look, heights: dict[Group, float]) -> None:
    """A figure that is not whole is a hollow marker."""
    colour, marker = look
    for group, y in heights.items():
        point = chart.point(model, group, metric)
        if point is None:
            continue
        if point.spread:
            axes.plot(point.spread, [y, y], color=colour, linewidth=0.7, solid_capstyle="butt")
        face = colour if point.is_whole else "white"
        axes.plot(point.value, y, marker=marker, color=colour, mfc=face, ms=3.6, mew=0.6, clip_on=False, gid=model)
        if marks := chart.shown(point.marks.replace("≈", "")):
            place = (max(point.value, *point.spread or [point.value]), y)
            axes.annotate(marks, place, (2.5, 0), textcoords="offset points", va="center", size=SMALL_PT)


def _style(axes: Axes, panel_width: float) -> None:
    axes.margins(x=0.06)
    axes.xaxis.set_major_locator(MaxNLocator(max(5, min(8, int(panel_width / 0.3))), steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0, pad=3)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#d9d9d9")
