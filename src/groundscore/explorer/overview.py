"""A benchmark's figures for the overview, each with what leads to its samples."""

from typing import Any

from groundscore.core.errors import InputError
from groundscore.explorer import subgroups
from groundscore.explorer.results import OpenResults
from groundscore.explorer.subgroup_table import subgroup_table
from groundscore.reports.glossary import about_metric, glossary
from groundscore.reports.labels import heading
from groundscore.reports.ranking import ranks
from groundscore.schemas.names import STATUSES
from groundscore.scoring.error_kinds import KINDS
from groundscore.store.sql.database import literal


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
        "subgroups": subgroup_table(results, board, chosen, by),
        "outcomes": _outcomes(results, benchmark),
    }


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
