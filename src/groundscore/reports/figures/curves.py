"""From a board to the lines of `plot precision` and `plot curve`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from groundscore.analysis.families import find_families
from groundscore.analysis.table_rows import RowOptions, plan_rows, stored_members
from groundscore.project.stored_results import StoredResults
from groundscore.reports.figures.chart import MOST_PANELS, Chart, Panel, Point, check_room, metric_label
from groundscore.reports.figures.line_plots import LinePanel, Series, draw_lines
from groundscore.reports.figures.paper import PaperFigure
from groundscore.reports.figures.steps import Scale, scale_of
from groundscore.reports.labels import paper_name
from groundscore.scoring.metrics import Metric

_FEWER_SEEDS = "§"


def draw_precision(figure: PaperFigure, chart: Chart) -> None:
    """A panel for each subgroup and each metric, whose thresholds are the x axis."""
    by_name: dict[str, list[Metric]] = {}
    for metric in sorted(chart.metrics, key=lambda metric: metric.threshold or 0):
        by_name.setdefault(paper_name(metric).partition("@")[0], []).append(metric)
    panels = []
    for group in chart.groups:
        for name, metrics in by_name.items():
            series = []
            for model in filter(chart.has_figures, chart.board.models):
                points = [(metric.threshold or 0, chart.point(model, group, metric)) for metric in metrics]
                is_joined = not chart.is_published(model)
                series.append(Series(model=model, label=chart.label(model), points=points, is_joined=is_joined))
            if any(chart.has_values(group, metric) for metric in metrics):
                label = f"{name}@T (%)" if metrics[0].is_share else f"{name}@T"
                panels.append(LinePanel(title=chart.title(group), y_label=label, series=series))
    check_room(len(panels), MOST_PANELS, "panel", "Name fewer with --metrics or --by.")
    draw_lines(figure, chart, panels, Scale(label="IoU threshold T"), from_0=True)


@dataclass(frozen=True)
class Run:
    """One model at several values of a tag."""

    name: str
    tag: str
    rows: Mapping[str, str]  # The table's row for each value.
    seeds: Mapping[str, int]  # How many seeds each of those rows is the mean of.


def find_runs(
    stored: StoredResults, globs: Sequence[str], over: str, options: RowOptions, rows: list[str]
) -> list[Run]:
    """Sort the table's `rows` into runs. Those whose models lack the tag `over` are in none."""
    row_of, seeds = {model: model for model in rows}, {}
    if options.tags:
        planned = [row for row in plan_rows(stored, globs, options).rows if row.name in row_of]
        row_of = {member.model: row.name for row in planned for member in row.family.members}
        seeds = {row.name: len(row.picks) for row in planned}
    tags = [*options.tags, over]
    members = [member for member in stored_members(stored, globs, tags) if member.model in row_of]
    runs = []
    for family in find_families(members, tags):
        if over in family.varying:
            found = {member.tags[over]: row_of[member.model] for member in family.members}
            runs.append(Run(family.name, over, found, {value: seeds.get(row, 1) for value, row in found.items()}))
    return runs


def draw_curve(figure: PaperFigure, chart: Chart, runs: Sequence[Run], over: str) -> None:
    """A line for each run, and a level line for each other model."""
    scale = scale_of(over, (value for run in runs for value in run.rows))
    in_runs = {row for run in runs for row in run.rows.values()}
    others = [model for model in chart.board.models if model not in in_runs and chart.has_figures(model)]
    chart.cautions += [
        f"{run.name} has fewer seeds at some values of {over}, which are drawn hollow. "
        "To leave out a seed that is still training, choose the others with --model."
        for run in runs
        if len(set(run.seeds.values())) > 1
    ]
    panels = []
    for panel in chart.panels():
        series = [_run_series(chart, run, panel, scale) for run in runs]
        for model in others:
            point = chart.point(model, panel.group, panel.metric)
            series.append(Series(model=model, label=chart.label(model), points=[(0, point)], is_level=True))
        panels.append(LinePanel(title=chart.title(panel.group), y_label=metric_label(panel.metric), series=series))
    draw_lines(figure, chart, panels, scale, from_0=False)


def _run_series(chart: Chart, run: Run, panel: Panel, scale: Scale) -> Series:
    points: list[tuple[float, Point | None]] = []
    most_seeds = max(run.seeds.values())
    for value in sorted(run.rows, key=scale.places.__getitem__):
        point = chart.point(run.rows[value], panel.group, panel.metric)
        if point and run.seeds[value] < most_seeds:
            # A mean of other seeds than its neighbours' would make a step in the line that training did not.
            point = point._replace(marks=point.marks + _FEWER_SEEDS, is_whole=False)
        points.append((scale.places[value], point))
    first_row = next(iter(run.rows.values()))
    return Series(model=first_row, label=chart.names[first_row], points=points)
