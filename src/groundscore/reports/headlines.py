"""The headline table that ends a run, from `results.duckdb`, so that it reads no model's scores again."""

from collections.abc import Mapping
from typing import Any

from groundscore.analysis.table_rows import as_member
from groundscore.core.errors import GroundscoreError
from groundscore.project.display_names import DisplayNames
from groundscore.project.project import Project
from groundscore.reports.leaderboard import Board
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.choosing import metrics_named
from groundscore.scoring.metrics import Metric
from groundscore.store.sql import database
from groundscore.store.store import Store

# The columns of the `metrics` table that are also fields of a `Figure`.
_COLUMNS = ("benchmark", "model", "metric", "value", "n", "n_ok", "complete", "signature", "n_scored")


def headline_boards(project: Project, store: Store) -> list[Board]:
    """Each benchmark's overall figures, with the models in the project's order. Empty if nothing is published."""
    if not store.blobs.exists(database.FILE):
        return []
    query = f"SELECT {', '.join(_COLUMNS)} FROM metrics WHERE subgroup = '' ORDER BY rowid"
    with database.open_read_only(store) as connection:
        rows = [dict(zip(_COLUMNS, row, strict=True)) for row in connection.execute(query).fetchall()]
    head = store.head()
    order = {model: place for place, model in enumerate(project.in_order(row["model"] for row in rows))}
    boards = []
    for name in project.benchmarks:
        records = head.units.get(name, {})
        about = {model: record.about for model, record in records.items()}
        figures = []
        for row in rows:
            if row["benchmark"] != name or row["model"] not in about:
                continue
            try:
                (metric,) = metrics_named([row["metric"]], head.benchmarks[name].info, project.root)
            except GroundscoreError:  # Its file or its plug-in is broken, which the run has reported.
                continue
            figures.append(_figure(row, metric, about[row["model"]]))
        figures.sort(key=lambda figure: order[figure.model])
        if figures:
            members = [as_member(project, model, records[model]) for model in project.in_order(records)]
            boards.append(Board(name, figures, about, names=DisplayNames(project), members=members))
    return boards


def _figure(row: dict[str, Any], metric: Metric, about: Mapping[str, Any]) -> Figure:
    is_partial = metric.statistic.covers_any(about.get("skipped_tasks", ()))
    return Figure(
        group={},
        definition=metric,
        mask_reading=about.get("mask_reading"),
        n_skipped=about.get("skipped", 0),
        is_partial=is_partial,
        **row,
    )
