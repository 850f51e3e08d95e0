"""From a project's stored results to a plot. Its numbers are those of `table`, from the same function."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from groundscore.analysis.table_rows import RowOptions
from groundscore.core.errors import InputError, first_few, unknown
from groundscore.project.display_names import benchmark_display, model_display
from groundscore.project.project import Project
from groundscore.project.sample_filters import ALL_SAMPLES, SampleFilter
from groundscore.project.stored_results import StoredResults
from groundscore.reports.boards import NO_RESULTS, stored_tables
from groundscore.reports.figures.bar_plot import draw_leaderboard
from groundscore.reports.figures.chart import Chart, told_apart
from groundscore.reports.figures.curves import Run, draw_curve, draw_precision, find_runs
from groundscore.reports.figures.dot_plot import draw_subgroups
from groundscore.reports.figures.forms import PLOT_KINDS, width_in_inches
from groundscore.reports.figures.lettering import Lettering
from groundscore.reports.figures.paper import Drawn, PaperFigure, paper_style
from groundscore.reports.leaderboard import Board
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_groupings, chosen_metrics
from groundscore.scoring.metrics import METRICS, Metric

_THRESHOLDS = [f"{step / 20:g}" for step in range(1, 20)]


@dataclass(frozen=True, kw_only=True)
class PlotOptions:
    kind: str
    benchmarks: Sequence[str] = ()  # Globs, which must match one.
    models: Sequence[str] = ()
    metrics: Sequence[str] = ()
    by: Sequence[str] = ()
    only: SampleFilter = ALL_SAMPLES
    rows: RowOptions = field(default_factory=RowOptions)
    over: str | None = None
    ci: bool = False
    width: str | float = "column"
    font: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in PLOT_KINDS:
            raise unknown("kind of plot", self.kind, PLOT_KINDS)
        if self.over and self.kind != "curve":
            raise InputError(f"--over is for curves. Leave it out, or run: groundscore plot curve --over {self.over}")
        if self.kind == "curve" and self.x_tag in self.rows.tags:
            raise InputError(f"the curve shows each {self.x_tag}, so --best and --mean-over must name another tag.")

    @property
    def x_tag(self) -> str:
        return self.over or "step"


def make_plot(project: Project, options: PlotOptions) -> Drawn:
    width, lettering = width_in_inches(options.width), Lettering(options.font)
    stored = StoredResults(project)
    name = stored.one_benchmark(options.benchmarks)
    if not stored.model_names(name, options.models):
        raise InputError(f"{name}: {NO_RESULTS}")
    metric_names = _checked_metric_names(stored.benchmark(name), options)
    by = options.by if options.by or options.kind == "subgroups" else ["none"]
    boards = stored_tables(
        project, [name], options.models, metric_names, by, options.only, ci=options.ci, rows=options.rows
    )
    board = next(board for board in boards.boards if board.benchmark == name)
    names = told_apart({model: board.names.model(model) for model in board.models})
    runs = _runs(stored, board, options) if options.kind == "curve" else []
    run_names = told_apart({run.name: _run_name(project, run) for run in runs})
    names |= {row: run_names[run.name] for run in runs for row in run.rows.values()}

    all_models = project.in_order(model for _, model, _ in stored.head.all_units())
    chart = Chart(board, names, board.metrics, all_models)
    if not options.metrics and options.kind in ("subgroups", "curve"):
        chart.metrics = _first_metrics(chart)
    if not any(chart.has_values(group, metric) for group in chart.groups for metric in chart.metrics):
        lacking = first_few(list(dict.fromkeys(metric.name.partition("@")[0] for metric in chart.metrics)))
        raise InputError(f"no model has a figure for {lacking} on {name}. Name another metric with --metrics.")

    with paper_style(lettering):
        figure = PaperFigure(width, lettering)
        if options.kind == "leaderboard":
            draw_leaderboard(figure, chart)
        elif options.kind == "subgroups":
            draw_subgroups(figure, chart)
        elif options.kind == "precision":
            draw_precision(figure, chart)
        else:
            draw_curve(figure, chart, runs, options.x_tag)
    figure.provenance = [benchmark_display(project, name), *board.notes()]
    warnings = boards.warnings
    if options.kind == "precision":  # Rather than list every threshold.
        bases = ", ".join(dict.fromkeys(f"{one.partition('@')[0]}@T" for one in metric_names))
        warnings = [warning.replace(", ".join(metric_names), bases) for warning in warnings]
    return Drawn(figure, [*warnings, *chart.warnings(), *figure.problems()])


def _checked_metric_names(benchmark: Benchmark, options: PlotOptions) -> Sequence[str]:
    """The metrics to ask the table for, once it is clear that the benchmark suits this kind of plot."""
    if options.kind == "subgroups" and len(chosen_groupings(benchmark, options.by)) == 1:
        tags = first_few([*benchmark.tag_names, "task", "label"], 30)
        raise InputError(f"{benchmark.name} has no subgroups of its own. Name a tag with --by: {tags}.")
    if options.kind != "precision":
        return options.metrics
    asked = options.metrics or [_usual_precision(benchmark)]
    names = []
    for name in asked:
        base, _, threshold = name.strip().lower().partition("@")
        if f"{base}@T" not in METRICS:
            with_threshold = [known.removesuffix("@T") for known in METRICS.names() if known.endswith("@T")]
            raise unknown("metric with a threshold", base, with_threshold, where="plot precision")
        # One threshold makes no curve, so it stands for them all.
        is_listed = threshold not in ("", "t") and sum(one.lower().startswith(f"{base}@") for one in asked) > 1
        names += [name] if is_listed else [f"{base}@{one}" for one in _THRESHOLDS]
    return names


def _usual_precision(benchmark: Benchmark) -> str:
    """That of masks or that of boxes, whichever the benchmark is judged by."""
    if all(kind.answer == "tracks" for kind in benchmark.tasks.values()):
        raise InputError(
            f"{benchmark.name} holds videos, which have no precision over IoU thresholds. "
            "Draw a leaderboard, subgroups or a curve."
        )
    for metric in chosen_metrics(benchmark):
        if metric.threshold is not None:
            return metric.name.partition("@")[0]
        if metric.needs in ("mask", "box"):
            return "prec" if metric.needs == "mask" else "box_prec"
    return "prec" if benchmark.samples["mask_px"].null_count < len(benchmark) else "box_prec"


def _first_metrics(chart: Chart) -> list[Metric]:
    """The first headline metric. Where subgroups are tasks, that is another one for each."""
    firsts = [next((one for one in chart.metrics if chart.has_values(group, one)), None) for group in chart.groups]
    return [metric for metric in chart.metrics if metric in firsts] or list(chart.metrics)


def _runs(stored: StoredResults, board: Board, options: PlotOptions) -> list[Run]:
    runs = find_runs(stored, options.models, options.x_tag, options.rows, board.models)
    if not runs:
        raise InputError(
            f"no model on {board.benchmark} has the tag {options.x_tag}. Give its checkpoints "
            f"tags = {{ {options.x_tag} = 500 }}, or name another benchmark, or another tag with --over."
        )
    return runs


def _run_name(project: Project, run: Run) -> str:
    """Its own display name, else what those of its checkpoints have in common, such as "Ours" in "Ours, step 500"."""
    if (own := model_display(project, run.name)) != run.name:
        return own
    displays = [model_display(project, row) for row in run.rows.values()]
    if any(display == row for display, row in zip(displays, run.rows.values(), strict=True)):
        return run.name
    if len(set(displays)) == 1:
        return displays[0]
    stems = {
        re.sub(rf"[\s,(/@_-]*({re.escape(run.tag)}[\s=_-]*)?{re.escape(value)}\)?$", "", display, flags=re.IGNORECASE)
        for value, display in zip(run.rows, displays, strict=True)
    }
    return stems.pop() if len(stems) == 1 and all(stems) else run.name
