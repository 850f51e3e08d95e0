"""A project's stored results as a table."""

import os
from typing import TYPE_CHECKING

from groundscore.api.common import Location, Names, as_globs, figures_frame, warn
from groundscore.api.opening import open_results
from groundscore.schemas.options import as_names

if TYPE_CHECKING:
    import polars as pl


def table(
    config: Location = "groundscore.toml",
    *,
    benchmark: Names = None,
    model: Names = None,
    metrics: Names = None,
    by: Names = None,
    columns: Names = None,
    average: bool | None = None,
    group_by: str | None = None,
    saved: str | None = None,
    where: str | None = None,
    answered_by: str | None = None,
    best: str | None = None,
    on: str | None = None,
    mean_over: str | None = None,
    ci: bool = False,
) -> "pl.DataFrame":
    """A project's stored results, in the rows that `score` returns. `where` is SQL that filters the samples.

    `table("refcoco")` is one benchmark's, of the project in the working folder.

    `columns=["refcoco:ciou", "reasonseg:giou+ciou"]`, or `saved="main"` for a table of the project file, gives the
    figures of one table across benchmarks. `average=True` adds rows whose `benchmark` is "average". An option that
    is given with `saved` replaces that key, so `average=False` leaves out the average, and `where=""` the filter.

    `best="step", on="val:ciou"` keeps each model's best checkpoint, and `mean_over="seed"` averages over a model
    tag. Either adds the columns `std`, `n_models`, `models`, `chosen` and `chosen_on`.
    """
    from groundscore.analysis.checkpoints import ADDED_COLUMNS, Summary
    from groundscore.reports.table_request import TableRequest

    if benchmark or _can_only_be_a_project(config):
        stored, benchmarks = open_results((), config, benchmark)
    else:
        stored, benchmarks = open_results([config], None, None)
    request = TableRequest(
        benchmarks=benchmarks,
        models=as_globs(model),
        metrics=as_names(metrics),
        by=as_names(by),
        columns=as_globs(columns),
        average=average,
        group_by=group_by,
        saved=saved,
        where=where,
        answered_by=answered_by,
        best=best,
        on=on,
        mean_over=mean_over,
        ci=ci or None,  # A saved table keeps its intervals, which only fill `low` and `high`.
    )
    main, boards = request.answer(stored.project)
    warn(boards.warnings)
    figures = main.figures() if main else [figure for board in boards.boards for figure in board.figures]
    has_summaries = best or mean_over or any(isinstance(figure, Summary) for figure in figures)
    return figures_frame(figures, ADDED_COLUMNS if has_summaries else None)


def _can_only_be_a_project(name: Location) -> bool:
    """A project file may have any name, and a benchmark's name alone needs a project in the working folder."""
    from groundscore.project.project import FILE_NAME

    return os.path.isfile(name) or bool(os.path.dirname(name)) or not os.path.isfile(FILE_NAME)
