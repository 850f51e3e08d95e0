"""The Python API. Each function imports what it needs, so that importing groundscore stays quick."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from groundscore.core.errors import GroundscoreError, GroundscoreWarning, InputError
from groundscore.schemas.options import as_names, split_options

if TYPE_CHECKING:
    import duckdb
    import polars as pl

    from groundscore.pipeline.outcome import RunOutcome
    from groundscore.project.survey import Scope
    from groundscore.reports.boards import Boards

Location = str | os.PathLike[str]
Names = str | Sequence[str] | None


def _warn(messages: Iterable[str], stacklevel: int = 3) -> None:
    for message in dict.fromkeys(messages):
        warnings.warn(message, GroundscoreWarning, stacklevel=stacklevel)


def _globs(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def as_frame(boards: "Boards", *, strict: bool = False) -> "pl.DataFrame":
    import polars as pl

    _warn(boards.warnings, stacklevel=4)
    boards.require_ok(strict=strict)
    figures = [figure for board in boards.boards for figure in board.figures]
    tags = dict.fromkeys((tag for figure in figures for tag in figure.group), pl.String)
    schema = {
        "benchmark": pl.String,
        "model": pl.String,
        "subgroup": pl.String,
        "group": pl.Struct(tags),
        "metric": pl.String,
        "value": pl.Float64,
        "n": pl.Int64,
        "n_ok": pl.Int64,
        "complete": pl.Boolean,
        "low": pl.Float64,
        "high": pl.Float64,
        "signature": pl.String,
        "n_scored": pl.Int64,
        "mask_reading": pl.String,
    }
    return pl.DataFrame({name: [getattr(figure, name) for figure in figures] for name in schema}, schema)  # type: ignore[arg-type]


def score(
    truth: Any,
    predictions: Any,
    *,
    format: str | None = None,
    protocol: str | None = None,
    set: Mapping[str, Any] | None = None,
    split: str | None = None,
    images: Location | None = None,
    metrics: Names = None,
    by: Names = None,
    map: Mapping[str, str] | None = None,
    truth_map: Mapping[str, str] | None = None,
    boxes: str | None = None,
    truth_boxes: str | None = None,
    dialect: str | None = None,
    resize: str | None = None,
    frame: str | None = None,
    threshold: float | None = None,
    truth_threshold: float | None = None,
    encoding: str | None = None,
    truth_encoding: str | None = None,
    rows: str | None = None,
    truth_rows: str | None = None,
    ci: bool = False,
    strict: bool = False,
) -> "pl.DataFrame":
    """Score predictions at once, with no project or store. The options are those of `groundscore score`.

    `truth` is a path, a data frame or a list of dicts. `predictions` is one of those, a list of them, or a
    dict of them by model name. Returns one row per model, subgroup and metric; `subgroup` is "" overall.
    Raises `InputError` on bad input, and reports misses as `GroundscoreWarning`.
    """
    from groundscore.pipeline.commands.score_files import score_files

    options = split_options(
        format=format,
        protocol=protocol,
        set=set,
        split=split,
        images=images,
        metrics=metrics,
        by=by,
        map=map,
        truth_map=truth_map,
        boxes=boxes,
        truth_boxes=truth_boxes,
        dialect=dialect,
        resize=resize,
        frame=frame,
        threshold=threshold,
        truth_threshold=truth_threshold,
        encoding=encoding,
        truth_encoding=truth_encoding,
        rows=rows,
        truth_rows=truth_rows,
    )
    return as_frame(score_files(truth, predictions, *options, ci=ci), strict=strict)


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
        Project(config), _globs(benchmark), _globs(model), as_names(metrics), as_names(by), where, ci=ci, rows=rows
    )
    frame = as_frame(boards)
    if not rows.tags:
        return frame
    added = [one.to_json() for board in boards.boards for one in board.figures]
    return frame.hstack(pl.DataFrame(added, ADDED_COLUMNS))


def _scope(model: Names, benchmark: Names, limit: int | None, redo: Names) -> "Scope":
    from groundscore.project.survey import Scope

    return Scope(models=_globs(model), benchmarks=_globs(benchmark), limit=limit, redo=as_names(redo))


def _counts(outcome: "RunOutcome") -> dict[str, int]:
    _warn(outcome.warnings, stacklevel=4)
    if outcome.failures:
        kind = InputError if outcome.exit_status == 2 else GroundscoreError
        raise kind("\n".join(str(failure) for failure in outcome.failures)) from outcome.failures[0].__cause__
    return outcome.counts()


def run(
    config: Location = "groundscore.toml",
    *,
    model: Names = None,
    benchmark: Names = None,
    direct: bool = False,
    limit: int | None = None,
    redo: Names = None,
) -> dict[str, int]:
    """Bring a project's store up to date. Returns the counts `ingested`, `predicted` and `scored`.

    If some work fails, the rest is saved first and then `GroundscoreError` is raised.
    """
    from groundscore.core.stopping import sigterm_as_interrupt
    from groundscore.flows.launch import launch
    from groundscore.pipeline.progress import Progress
    from groundscore.project.project import Project
    from groundscore.project.survey import survey_for_a_run

    survey = survey_for_a_run(Project(config), _scope(model, benchmark, limit, redo))
    with sigterm_as_interrupt():
        outcome = launch(survey, Progress(), direct=direct)
    return _counts(outcome)


def plan(
    config: Location = "groundscore.toml",
    *,
    model: Names = None,
    benchmark: Names = None,
    limit: int | None = None,
    redo: Names = None,
) -> dict[str, int]:
    """The counts that `run` would return. Nothing is written and no model is called."""
    from groundscore.pipeline.plan import Planner
    from groundscore.project.project import Project
    from groundscore.project.survey import take_survey

    return _counts(Planner(take_survey(Project(config), _scope(model, benchmark, limit, redo))).outcome)


def connect(store: Location = "store") -> "duckdb.DuckDBPyConnection":
    """A read-only DuckDB connection to a store, given by its own path or URL, or by its project's file."""
    from groundscore.files import paths
    from groundscore.project.project import FILE_NAME, Project
    from groundscore.store.sql import database, queries
    from groundscore.store.store import Store

    url = paths.resolve(store).removesuffix(f"/{database.FILE}")
    if url.endswith(".toml") or os.path.exists(f"{url}/{FILE_NAME}"):
        url = Project(url).store_url
    return queries.connect(Store(url))
