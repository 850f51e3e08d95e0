"""The overview's table of models by the subgroups of one grouping, with the marks that `table` gives them."""

from typing import Any

from groundscore.explorer import subgroups
from groundscore.explorer.results import OpenResults
from groundscore.reports.cells import Rivals, mark_notes
from groundscore.reports.html.charts import heat_shade
from groundscore.reports.labels import show_value
from groundscore.reports.leaderboard import Board
from groundscore.schemas.names import view_name
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.metrics import Metric
from groundscore.store.sql.database import literal, quoted

_MOST_SUBGROUPS = 60


def subgroup_table(results: OpenResults, board: Board, chosen: Metric, by: str) -> dict[str, Any] | None:
    """A subgroup in which the chosen metric has no value shows the first that has."""
    groupings = _groupings(results, board.benchmark)
    if not groupings:
        return None
    by = by if by in groupings else next(iter(groupings))
    groups = dict(list(groupings[by].items())[:_MOST_SUBGROUPS])
    figures = _figures(results, board, groups)
    largest = {metric.name: 0.0 for metric in board.metrics}
    for (_, name), found in figures.items():
        largest[name] = max(largest[name], *(abs(figure.value or 0) for figure in found))
    columns, all_rivals = [], []
    for subgroup, group in groups.items():
        metric = next((one for one in (chosen, *board.metrics) if (subgroup, one.name) in figures), chosen)
        rivals = Rivals(figures.get((subgroup, metric.name), []))
        all_rivals.append(rivals)
        columns.append(
            {
                "subgroup": subgroup,
                "label": ", ".join(value or "(none)" for value in group.values()),
                "metric": metric.name,
                "size": max((figure.n_scored or 0 for figure in rivals.figures.values()), default=0),
                "cells": {model: _cell(rivals, one, largest[metric.name]) for model, one in rivals.figures.items()},
            }
        )
    notes = mark_notes(all_rivals, may_lack_results=False)
    return {"by": by, "groupings": list(groupings), "columns": columns, "total": len(groupings[by]), "notes": notes}


def _groupings(results: OpenResults, benchmark: str) -> dict[str, dict[str, dict[str, str]]]:
    """By the grouping's name and then the subgroup's, the value of each tag."""
    # Published figures may name subgroups that have no samples here.
    scored = f"FROM metrics WHERE benchmark = {literal(benchmark)} AND subgroup != '' AND n IS NOT NULL"
    groupings: dict[str, dict[str, dict[str, str]]] = {}
    for row in results.query(f"SELECT subgroup {scored} GROUP BY ALL ORDER BY min(rowid)"):
        group = subgroups.parse_subgroup(results, benchmark, row["subgroup"])
        groupings.setdefault(" + ".join(group), {})[row["subgroup"]] = group
    return groupings


def _figures(
    results: OpenResults, board: Board, groups: dict[str, dict[str, str]]
) -> dict[tuple[str, str], list[Figure]]:
    """Those that have a value, by subgroup and metric."""
    metrics, skipped = {metric.name: metric for metric in board.metrics}, _skipped(results, board, list(groups))
    figures: dict[tuple[str, str], list[Figure]] = {}
    for row in results.query(
        f"""FROM metrics WHERE benchmark = {literal(board.benchmark)} AND value IS NOT NULL
        AND subgroup IN ({", ".join(map(literal, groups))}) AND metric IN ({", ".join(map(literal, metrics))})"""
    ):
        subgroup, metric = row.pop("subgroup"), metrics[row["metric"]]
        by_task = skipped.get((subgroup, row["model"]), {})
        figure = Figure(
            **row,
            group=dict(groups[subgroup]),
            definition=metric,
            n_skipped=sum(by_task.values()),
            is_partial=metric.statistic.covers_any(list(by_task)),
        )
        figures.setdefault((subgroup, metric.name), []).append(figure)
    return figures


def _skipped(results: OpenResults, board: Board, names: list[str]) -> dict[tuple[str, str], dict[str, int]]:
    """By subgroup and model, how many samples of each task it skipped. The table `metrics` does not say."""
    if not any(about.get("skipped") for about in board.about.values()):
        return {}
    counts = ", ".join(f"count(*) FILTER ({subgroups.condition(results, board.benchmark, name)})" for name in names)
    skipped: dict[tuple[str, str], dict[str, int]] = {}
    for row in results.query(
        f"""SELECT model, task, [{counts}] AS counts FROM {quoted(view_name(board.benchmark))}
        WHERE status = 'skipped' GROUP BY model, task"""
    ):
        for name, count in zip(names, row["counts"], strict=True):
            if count:
                skipped.setdefault((name, row["model"]), {})[row["task"]] = count
    return skipped


def _cell(rivals: Rivals, figure: Figure, largest: float) -> dict[str, Any]:
    value, metric = figure.value or 0.0, figure.definition
    shade = heat_shade(value, metric, largest)
    return {"text": show_value(value, metric), "mark": "".join(rivals.marks(figure)), "shade": shade}
