"""A project's stored results as a table."""

from typing import TYPE_CHECKING

from groundscore.api.common import Location, Names, as_globs, figures_frame, warn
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
    average: bool = False,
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

    `columns=["refcoco:ciou", "reasonseg:giou+ciou"]`, or `saved="main"` for a table of the project file, gives the
    figures of one table across benchmarks. `average=True` adds rows whose `benchmark` is "average".

    `best="step", on="val:ciou"` keeps each model's best checkpoint, and `mean_over="seed"` averages over a model
    tag. Either adds the columns `std`, `n_models`, `models`, `chosen` and `chosen_on`.
    """
    from groundscore.analysis.checkpoints import ADDED_COLUMNS, Summary
    from groundscore.project.project import Project
    from groundscore.reports.table_request import TableRequest

    request = TableRequest(
        benchmarks=as_globs(benchmark),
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
        ci=ci,
    )
    main, boards = request.answer(Project(config))
    warn(boards.warnings)
    figures = main.figures() if main else [figure for board in boards.boards for figure in board.figures]
    has_summaries = best or mean_over or any(isinstance(figure, Summary) for figure in figures)
    return figures_frame(figures, ADDED_COLUMNS if has_summaries else None)
