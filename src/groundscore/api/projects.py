"""Running a project, and querying its store."""

import os
from typing import TYPE_CHECKING

from groundscore.api.common import Location, Names, as_globs, warn
from groundscore.core.errors import GroundscoreError, InputError
from groundscore.schemas.options import as_names

if TYPE_CHECKING:
    import duckdb

    from groundscore.pipeline.outcome import RunOutcome
    from groundscore.project.survey import Scope


def _scope(model: Names, benchmark: Names, limit: int | None, redo: Names) -> "Scope":
    from groundscore.project.survey import Scope

    return Scope(models=as_globs(model), benchmarks=as_globs(benchmark), limit=limit, redo=as_names(redo))


def _counts(outcome: "RunOutcome") -> dict[str, int]:
    warn(outcome.warnings, stacklevel=4)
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
