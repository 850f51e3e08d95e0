"""A benchmark's figures for the overview, each with what leads to its samples."""

from typing import Any

from groundscore.core.errors import InputError
from groundscore.explorer import subgroups
from groundscore.explorer.results import OpenResults
from groundscore.reports.glossary import about_metric, glossary
from groundscore.reports.html.charts import heat_shade
from groundscore.reports.labels import heading, show_value
from groundscore.reports.leaderboard import Board
from groundscore.reports.ranking import ranks
from groundscore.schemas.names import STATUSES
from groundscore.scoring.error_kinds import KINDS
from groundscore.scoring.metrics import Metric
from groundscore.store.sample_rows import Row
from groundscore.store.sql.database import literal

_MOST_SUBGROUPS = 60


def overview(results: OpenResults, benchmark: str, *, metric: str, by: str) -> dict[str, Any]:
    """`metric` ranks the models and fills the table of subgroups, and `by` names its grouping. Both may be empty."""
    scored, board = results.models(benchmark), results.boards.get(benchmark)
    if board is None:
        raise InputError(f"no model has results on {benchmark} yet. Add one if there is none, then: groundscore run")
    chosen = next((one for one in board.metrics if one.name == metric), board.metrics[0])
    places = ranks(board, chosen)
    (table,) = board.narrow_grids()
    lines = dict(zip(board.models, table.rows, strict=True))
    rows = [
        {
            "model": model,
            "rank": rank,
            "hasSamples": model in scored,
            "cells": [[(span.text, span.style) for span in cell] for cell in lines[model]],
        }
        for model, rank in places.items()
    ]
    signatures = dict.fromkeys(figure.signature for figure in board.figures)
    has_lens_tasks = "lens_task" in subgroups.tag_names(results, benchmark)
    return {
        "metric": chosen.name,
        "metrics": [{"name": one.name, "heading": heading(one), "about": about_metric(one)} for one in board.metrics],
        "rows": rows,
        "notes": table.notes,
        "glossary": glossary(board.metrics, signatures, has_lens_tasks=has_lens_tasks),
        "subgroups": _subgroups(results, board, chosen, by),
        "outcomes": _outcomes(results, benchmark),
    }


def _subgroups(results: OpenResults, board: Board, chosen: Metric, by: str) -> dict[str, Any] | None:
    """One grouping's figures. A subgroup in which the chosen metric has no value shows the first that has."""
    benchmark = board.benchmark
    of_benchmark = f"FROM metrics WHERE benchmark = {literal(benchmark)} AND subgroup != ''"
    groupings: dict[str, dict[str, str]] = {}
    # Published figures may name subgroups that have no samples here.
    for row in results.query(f"SELECT subgroup {of_benchmark} AND n IS NOT NULL GROUP BY ALL ORDER BY min(rowid)"):
        group = subgroups.parse_subgroup(results, benchmark, row["subgroup"])
        labels = groupings.setdefault(" + ".join(group), {})
        labels[row["subgroup"]] = ", ".join(value or "(none)" for value in group.values())
    if not groupings:
        return None
    by = by if by in groupings else next(iter(groupings))
    labels = dict(list(groupings[by].items())[:_MOST_SUBGROUPS])
    figures: dict[tuple[str, str], list[Row]] = {}
    listed = ", ".join(map(literal, labels))
    for row in results.query(f"{of_benchmark} AND value IS NOT NULL AND subgroup IN ({listed})"):
        figures.setdefault((row["subgroup"], row["metric"]), []).append(row)
    largest = {metric.name: 0.0 for metric in board.metrics}
    for (_, name), rows in figures.items():
        largest[name] = max(largest.get(name, 0.0), *(abs(row["value"]) for row in rows))
    columns = []
    for subgroup, label in labels.items():
        metric = next((one for one in (chosen, *board.metrics) if (subgroup, one.name) in figures), chosen)
        rows = figures.get((subgroup, metric.name), [])
        cells = {row["model"]: _cell(row, metric, largest[metric.name]) for row in rows}
        size = max((row["n"] or 0 for row in rows), default=0)
        columns.append({"subgroup": subgroup, "label": label, "metric": metric.name, "size": size, "cells": cells})
    return {"by": by, "groupings": list(groupings), "columns": columns, "total": len(groupings[by])}


def _cell(figure: Row, metric: Metric, largest: float) -> dict[str, Any]:
    mark = ""
    if not figure["complete"]:
        mark = "†"
    elif figure["n_ok"] != figure["n"]:
        mark = "*"
    value = figure["value"]
    return {"text": show_value(value, metric), "mark": mark, "shade": heat_shade(value, metric, largest)}


def outcome_counts(results: OpenResults, benchmark: str) -> dict[str, dict[str, int]]:
    """For each outcome that occurs, its number of samples by model. A sample has a status, and may have a kind too."""
    counts: dict[str, dict[str, int]] = {outcome: {} for outcome in ("right", *KINDS, *STATUSES)}
    for row in results.remembered(
        f"""SELECT model, status, {results.kind_column} AS error_kind,
        {results.score_column} IS NOT NULL AS is_scored, count(*) AS count
        FROM scores WHERE benchmark = {literal(benchmark)} GROUP BY ALL"""
    ):
        verdict = row["error_kind"] or ("right" if row["is_scored"] else None)
        for outcome in (row["status"], verdict):
            if outcome in counts:
                counts[outcome][row["model"]] = counts[outcome].get(row["model"], 0) + row["count"]
    return {outcome: by_model for outcome, by_model in counts.items() if by_model}


def _outcomes(results: OpenResults, benchmark: str) -> list[dict[str, Any]]:
    return [
        {"name": outcome, "about": KINDS.get(outcome), "isStatus": outcome in STATUSES, "counts": counts}
        for outcome, counts in outcome_counts(results, benchmark).items()
    ]
