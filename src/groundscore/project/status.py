"""What `status` tells of a project: its recent runs, what is failing or ignored, and which figures moved."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from groundscore.core.ordering import natural_key
from groundscore.project.failures import Failure
from groundscore.project.project import Project
from groundscore.project.standing_failures import standing_failures
from groundscore.project.survey import Scope, take_survey
from groundscore.schemas.benchmark_info import BenchmarkInfo
from groundscore.store.leases import SCHEDULE, Lease, unfinished_runs
from groundscore.store.manifest import DataFile
from groundscore.store.store import Store

_RUN_COLUMNS = ["run_id", "started_at", "seconds", "executor", "ingested", "predicted", "scored", "calls", "cost"]
_FIGURE_COLUMNS = ["value", "n", "n_ok", "complete", "signature"]


@dataclass(frozen=True, kw_only=True)
class Move:
    """How an overall figure differs from what it was when the period began."""

    benchmark: str
    model: str
    metric: str
    before: dict[str, Any] | None  # Of `_FIGURE_COLUMNS`. None if it is new.
    after: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Status:
    since: datetime
    runs: list[dict[str, Any]]  # Oldest first. The latest is among them even if it is older than `since`.
    running: list[datetime]  # When each run began that is under way.
    killed: list[datetime]  # When each began that ended without a record.
    last_scheduled: datetime | None
    failing: list[Failure]
    written_off: list[dict[str, Any]]  # The units that have such samples, and how many.
    ignored: list[str]
    out_of_date: list[str]
    moved: list[Move]
    benchmarks: dict[str, BenchmarkInfo]


def project_status(project: Project, period_s: float) -> Status:
    """It reads the commits rather than `results.duckdb`, which a run that was stopped leaves behind them."""
    survey = take_survey(project, Scope())
    store, head = survey.store, survey.head
    since = _utc(max(0.0, datetime.now(UTC).timestamp() - period_s))
    failing = standing_failures(survey)
    for (name, model), error in survey.absent.items():  # No run need have met them yet.
        absent = Failure(benchmark=name, model=model, messages=[str(error)], since=None, conditions="")
        failing.setdefault((name, model), absent)
    unfinished = [(_utc(began), is_alive) for began, is_alive in unfinished_runs(store)]
    scheduled = Lease(store, SCHEDULE).last_taken()
    return Status(
        since=since,
        runs=_runs(store, head.runs, since),
        running=[began for began, is_alive in unfinished if is_alive],
        killed=[began for began, is_alive in unfinished if not is_alive and began >= since],
        last_scheduled=_utc(scheduled) if scheduled else None,
        failing=sorted(failing.values(), key=lambda failure: _unit_order(failure.benchmark, failure.model)),
        ignored=survey.ignored,
        written_off=[
            {"benchmark": name, "model": model, "samples": record.written_off}
            for name, model, record in sorted(head.all_units(), key=lambda unit: _unit_order(*unit[:2]))
            if record.written_off
        ],
        out_of_date=survey.out_of_date(failing, with_unfinished=True),
        moved=[move for move in _moves(store, head.history, since) if head.unit(move.benchmark, move.model)],
        benchmarks={name: record.info for name, record in head.benchmarks.items()},
    )


def _unit_order(benchmark: str, model: str | None) -> tuple[Any, ...]:
    return natural_key(benchmark), natural_key(model or "")


def _utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _newest_first(store: Store, files: list[DataFile], columns: list[str]) -> Iterator[dict[str, Any]]:
    """A log's rows, with their times in UTC. Files are read only as far back as is asked."""
    for file in reversed(files):
        table = store.read_table(file, columns)
        for row in reversed(table.to_pylist()):
            yield {
                name: value.replace(tzinfo=UTC) if isinstance(value, datetime) else value for name, value in row.items()
            }


def _runs(store: Store, files: list[DataFile], since: datetime) -> list[dict[str, Any]]:
    runs: list[dict[str, Any]] = []
    for run in _newest_first(store, files, [*_RUN_COLUMNS, "finished_at", "failures"]):
        if runs and run["finished_at"] < since:
            break
        runs.append(run)
    return sorted(runs, key=lambda run: run["started_at"])


def _moves(store: Store, files: list[DataFile], since: datetime) -> list[Move]:
    """A figure that first appeared within the period is compared with that first value."""
    columns = ["recorded_at", "benchmark", "model", "subgroup", "metric", *_FIGURE_COLUMNS]
    newest: dict[tuple[str, str, str], dict[str, Any]] = {}
    before: dict[tuple[str, str, str], dict[str, Any]] = {}
    unsettled: set[tuple[str, str, str]] = set()  # Those of which no row from before the period has been seen.
    for row in _newest_first(store, files, columns):
        figure, is_recent = (row["benchmark"], row["model"], row["metric"]), row["recorded_at"] >= since
        if not is_recent and not unsettled:
            break
        if row["subgroup"]:
            continue
        values = {name: row[name] for name in _FIGURE_COLUMNS}
        if figure in unsettled:
            before[figure] = values
            if not is_recent:
                unsettled.remove(figure)
        elif is_recent and figure not in newest:
            newest[figure] = values
            unsettled.add(figure)
    moves = []
    for (benchmark, model, metric), after in sorted(newest.items()):
        earlier = before.get((benchmark, model, metric))
        if after["value"] != (earlier["value"] if earlier else None):
            moves.append(Move(benchmark=benchmark, model=model, metric=metric, before=earlier, after=after))
    return sorted(moves, key=lambda move: _unit_order(move.benchmark, move.model))
