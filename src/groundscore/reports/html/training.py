"""The layout of the report's training curves: a line for each run, over its checkpoints."""

import math
from typing import NamedTuple

from groundscore.reports.figures.steps import Scale, scale_of, tick_text
from groundscore.reports.html.charts import MOST_CURVES
from groundscore.reports.labels import heading
from groundscore.reports.shortlist import Shortlist, TrainingRun
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.metrics import Metric

_MOST_PLOTS = 3
_MOST_TICKS = 6
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 456, 12, 272

Point = tuple[float, float]


class RunLine(NamedTuple):
    name: str
    style: int
    stretches: list[list[Point]]  # A checkpoint that is not ranked leaves a gap.
    bands: list[list[Point]]  # The outline of each stretch's intervals.
    best: Point | None  # Its best checkpoint by the leaderboard's metric.
    best_model: str | None


class TrainingPlot(NamedTuple):
    title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[RunLine]


def training_plots(short: Shortlist) -> list[TrainingPlot]:
    """A plot for each of the first few metrics that the best few runs have figures for."""
    runs = short.runs[:MOST_CURVES]
    scale = scale_of(short.step_tag, (step for run in runs for step in run.steps.values()))
    metrics = [
        metric
        for metric in short.whole.metrics
        if any(short.ranked_figure(model, metric) for run in runs for model in run.steps)
    ]
    return [_plot(short, runs, metric, scale) for metric in metrics[:_MOST_PLOTS]]


def _plot(short: Shortlist, runs: list[TrainingRun], metric: Metric, scale: Scale) -> TrainingPlot:
    figures = {model: figure for run in runs for model in run.steps if (figure := short.ranked_figure(model, metric))}
    unit = 100 if metric.is_share else 1
    heights = [unit * height for figure in figures.values() for height in _low_value_and_high(figure)]
    y_ticks = _round_numbers(min(heights), max(heights))
    xs = {step: math.log(place) if scale.kind == "log" else place for step, place in scale.places.items()}
    first, last = min(xs.values()), max(xs.values())

    def x_of(x: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (x - first) / (last - first), 1)

    def y_of(height: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (height - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    def points(run: TrainingRun, model: str) -> list[Point]:
        return [(x_of(xs[run.steps[model]]), y_of(unit * height)) for height in _low_value_and_high(figures[model])]

    lines = []
    for style, run in enumerate(runs):
        stretches, bands = [], []
        for models in _unbroken(list(run.steps), figures):
            lows, values, highs = zip(*(points(run, model) for model in models), strict=True)
            stretches.append(list(values))
            bands.append([*lows, *reversed(highs)])
        best = points(run, run.best)[1] if run.best is not None and run.best in figures else None
        lines.append(RunLine(run.name, style, stretches, bands, best, run.best))

    if scale.kind == "linear":
        ticks = [tick for tick in _round_numbers(first, last) if first <= tick <= last]
        x_ticks = [(x_of(tick), tick_text(tick, in_thousands=last >= 10_000)) for tick in ticks]
    else:
        x_ticks = [(x_of(xs[step]), step) for step in list(xs)[:: math.ceil(len(xs) / (_MOST_TICKS - 2))]]
    return TrainingPlot(heading(metric), x_ticks, [(y_of(tick), f"{tick:g}") for tick in y_ticks], lines)


def _low_value_and_high(figure: Figure) -> tuple[float, float, float]:
    value = figure.value or 0
    return value if figure.low is None else figure.low, value, value if figure.high is None else figure.high


def _unbroken(models: list[str], figures: dict[str, Figure]) -> list[list[str]]:
    """The stretches of neighbours that all have a figure."""
    stretches: list[list[str]] = [[]]
    for model in models:
        if model in figures:
            stretches[-1].append(model)
        else:
            stretches.append([])
    return [stretch for stretch in stretches if stretch]


def _round_numbers(low: float, high: float) -> list[float]:
    """A few evenly spaced ones, from at most `low` to at least `high`."""
    if math.isclose(low, high):
        low, high = low - 1, high + 1
    power = 10 ** math.floor(math.log10((high - low) / _MOST_TICKS))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power * _MOST_TICKS >= high - low)
    return [step * number for number in range(math.floor(low / step), math.ceil(high / step) + 1)]
