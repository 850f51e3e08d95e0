"""A project's stored results as a table."""

from typing import TYPE_CHECKING

from groundscore.api.common import Location, Names, as_frame, as_globs
from groundscore.project.sample_filters import SampleFilter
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
    where: str | None = None,
    best: str | None = None,
    on: str | None = None,
    mean_over: str | None = None,
    ci: bool = False,
) -> "pl.DataFrame":
    """A project's stored results, in the rows that `score` returns. `where` is SQL that filters the samples.

    `best="step", on="val:ciou"` keeps each model's best checkpoint, and `mean_over="seed"` averages over a model
    tag. Either adds the columns `std`, `n_models`, `models`, `chosen` and `chosen_on`.
    """
    import polars as pl

    from groundscore.analysis.checkpoints import ADDED_COLUMNS
    from groundscore.analysis.table_rows import RowOptions
    from groundscore.project.project import Project
    from groundscore.reports.boards import stored_tables

    rows = RowOptions(best=best, on=on, mean_over=mean_over)
    boards = stored_tables(
        Project(config),
        as_globs(benchmark),
        as_globs(model),
        as_names(metrics),
        as_names(by),
        SampleFilter(where=where),
        ci=ci,
        rows=rows,
    )
    frame = as_frame(boards)
    if not rows.tags:
        return frame
    added = [one.to_json() for board in boards.boards for one in board.figures]
    return frame.hstack(pl.DataFrame(added, ADDED_COLUMNS))
