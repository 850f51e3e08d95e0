"""A flow run for `groundscore run`, which has taken its survey already, shows progress, and wants the outcome."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import flow

from groundscore.flows.as_tasks import flow_run_name, run_as_tasks, state_of
from groundscore.flows.evaluate import evaluate
from groundscore.flows.server import prefect_api
from groundscore.flows.server_control import ServerProcess
from groundscore.pipeline.outcome import RunOutcome
from groundscore.pipeline.progress import Progress
from groundscore.pipeline.run_state import Run
from groundscore.project.survey import Survey


def run_with_prefect(survey: Survey, watcher: Progress, started_early: ServerProcess | None) -> RunOutcome:
    run, has_ended = Run(survey, watcher), []

    # Prefect shows it as a run of `evaluate`, with the parameters that would repeat it. A cluster's workers are sent
    # this function with all that it refers to, so that must be little.
    @flow(name=evaluate.name, description=evaluate.description, flow_run_name=flow_run_name, persist_result=False)
    def surveyed(config: str, models: list[str], benchmarks: list[str], limit: int | None, redo: list[str]) -> Any:
        state = state_of(run_as_tasks(run))
        has_ended.append(True)
        return state

    scope = survey.scope
    with _console_logs_off(), prefect_api(watcher, started_early):
        parameters = (list(scope.models), list(scope.benchmarks), scope.limit, list(scope.redo))
        state = surveyed(survey.project.file, *parameters, return_state=True)
        if not has_ended:
            state.result()  # It raises what ended the flow.
    return run.outcome


@contextmanager
def _console_logs_off() -> Iterator[None]:
    """Prefect's logs still reach its API. The console has our own progress and messages instead."""
    loggers = [logging.getLogger(name) for name in ("", "prefect")]
    consoles = {
        h: h.level for logger in loggers for h in logger.handlers if type(h).__name__ == "PrefectConsoleHandler"
    }
    for handler in consoles:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for handler, level in consoles.items():
            handler.setLevel(level)
