"""The mean of a row's columns."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from groundscore.analysis.checkpoints import Summary
from groundscore.core.errors import InputError
from groundscore.core.hashing import digest
from groundscore.reports.cells import Rivals
from groundscore.reports.paper.columns import Column
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.metrics import Metric

AVERAGE = "average"


def check_alike(metrics: Sequence[Metric]) -> None:
    """A mean needs one unit and one direction: shares that all point one way, or one metric throughout."""
    first, remedy = metrics[0], "Leave out the average, or give such columns a table of their own."
    for metric in metrics:
        if metric.better == "nearer":
            raise InputError(f"{metric.name} cannot be averaged, since values of opposite sign would cancel. {remedy}")
        if metric.better != first.better:
            why = f"{first.better} is better in one and {metric.better} in the other"
        elif metric.name != first.name and not (metric.is_share and first.is_share):
            why = "they are not both shares, so they may have different units"
        else:
            continue
        raise InputError(f"{first.name} and {metric.name} cannot be averaged: {why}. {remedy}")


def averages(columns: Sequence[Column], models: Sequence[str]) -> Rivals:
    """Each column counts once, whatever its number of samples. Values are averaged before they are rounded."""
    first = columns[0].metric
    metric = first if all(column.metric.name == first.name for column in columns) else replace(first, name=AVERAGE)
    figures = []
    for model in models:
        cells = [column.rivals.figures.get(model) for column in columns]
        figures.append(_average([cell for cell in cells if cell], metric, len(columns)))
    under_other_rules = {model for column in columns for model in column.rivals.under_other_rules}
    return Rivals(figures, under_other_rules)


def _average(cells: list[Figure], metric: Metric, columns: int) -> Figure:
    """It is complete only if each column has a value that covers all of its samples."""
    values = [cell.value for cell in cells if cell.value is not None]
    made_of = sorted(f"{cell.signature}|{cell.subgroup}|{cell.metric}" for cell in cells if cell.value is not None)
    is_published = all(cell.n is None for cell in cells)
    average = Figure(
        benchmark=AVERAGE,
        model=cells[0].model,
        group={},
        metric=metric.name,
        definition=metric,
        value=statistics.fmean(values) if values else None,
        n=None,
        n_ok=None,
        complete=len(values) == columns and all(cell.complete and not cell.is_partial for cell in cells),
        signature=cells[0].signature if is_published else f"{AVERAGE}|columns:{len(values)}|of:{digest(made_of)[:6]}",
        on_own_samples=any(cell.on_own_samples for cell in cells),
        where=cells[0].where,
        answered_by=cells[0].answered_by,
    )
    summaries = [cell for cell in cells if isinstance(cell, Summary) and cell.value is not None]
    if not isinstance(cells[0], Summary):
        return average
    return _with_seeds(average, summaries) if summaries else Summary.of(average, chosen_on=cells[0].chosen_on)


def _with_seeds(average: Figure, cells: list[Summary]) -> Summary:
    """The spread is that of each seed's own average, so it needs the same seeds in every column."""
    fullest = max(cells, key=lambda cell: cell.n_models)
    spread = None
    if fullest.n_models > 1 and all(cell.models == fullest.models for cell in cells):
        by_seed = zip(*(cell.values for cell in cells), strict=True)
        spread = statistics.stdev(map(statistics.fmean, by_seed))
    return Summary.of(average, models=fullest.models, std=spread, chosen=fullest.chosen, chosen_on=fullest.chosen_on)
