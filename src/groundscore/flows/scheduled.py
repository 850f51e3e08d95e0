"""What a scheduled run does beyond any other: it takes turns, gives an account of itself, and runs `on_failure`."""

import json
import os
import subprocess
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from prefect.client.schemas.objects import FlowRun, State
from prefect.states import Completed

from groundscore.core.errors import GroundscoreError, printable
from groundscore.files import paths
from groundscore.flows.as_tasks import LoggedProgress, run_as_tasks, state_of
from groundscore.pipeline.outcome import RunOutcome
from groundscore.pipeline.run_state import Run
from groundscore.project.project import FILE_NAME, Project
from groundscore.project.standing_failures import leave_broken_files_alone
from groundscore.project.survey import Scope, survey_for_a_run
from groundscore.schemas.settings import ScheduleSettings
from groundscore.store.leases import SCHEDULE, Lease
from groundscore.store.store import Store

# `serve` leaves the command here for its runs, since a run that cannot read the project file needs it most.
_SERVED_COMMAND = "GROUNDSCORE_SERVED_ON_FAILURE"
_COMMAND_TIMEOUT_S = 60
_LONGEST_VARIABLE = 8_000  # Systems limit the size of a command's environment.


def run_on_schedule(config: str, scope: Scope) -> State[Any]:
    try:
        outcome = _run_alone(Project(config), scope)
    except Exception as error:
        _say(f"error: {error}")
        run_on_failure(config, str(error))
        raise
    if outcome is None:
        return Completed(name="Skipped", message="The previous scheduled run is still going.")
    if outcome.saved or outcome.failures or outcome.tables:
        _say(*(f"warning: {warning}" for warning in outcome.warnings))
    if outcome.saved or outcome.failures:
        _say(*(f"error: {failure}" for failure in outcome.failures), outcome.summary())
    _say(*(f"Wrote {paths.shown(file)}." for file in outcome.tables))
    if outcome.report:
        _say(f"Wrote {outcome.report}.")
    if outcome.failures:
        run_on_failure(config, "\n".join(map(str, outcome.failures)))
    return state_of(outcome)


def _run_alone(project: Project, scope: Scope) -> RunOutcome | None:
    """None if another scheduled run is under way."""
    if not (lease := Lease(Store(project.store_url), SCHEDULE)).try_acquire():
        return None
    try:
        schedule = project.settings.schedule or ScheduleSettings(every="1d")
        survey = survey_for_a_run(project, replace(scope, quiet_s=schedule.quiet_seconds, scheduled=True))
        leave_broken_files_alone(survey)
        return run_as_tasks(Run(survey, LoggedProgress()))
    finally:
        lease.release()


def _say(*lines: str) -> None:
    """Prefect's own logs are in its UI."""
    for line in lines:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), printable(line), flush=True)


def remember_on_failure(project: Project) -> None:
    schedule = project.settings.schedule
    os.environ[_SERVED_COMMAND] = json.dumps(schedule.on_failure if schedule else [])


def report_crash(_flow: Any, run: FlowRun, state: State[Any]) -> None:
    """For a run in a work pool whose process was killed, as for want of memory. `serve` watches its own runs."""
    if run.parameters.get("scheduled") and _SERVED_COMMAND not in os.environ:
        run_on_failure(run.parameters.get("config", FILE_NAME), f"the run crashed: {state.message}")


def run_on_failure(config: str, message: str) -> None:
    """The message may quote a model or a file, so it reaches the command as data, and no shell sees it."""
    command, location = json.loads(os.environ.get(_SERVED_COMMAND, "[]")), paths.resolve(config)
    folder = location if os.path.isdir(location) else paths.parent(location)
    with suppress(GroundscoreError):
        schedule = Project(config).settings.schedule
        command = schedule.on_failure if schedule else []
    if not command:
        return
    text = printable(message).encode(errors="replace").decode()
    try:
        subprocess.run(
            command,
            input=f"{text}\n".encode(),
            env=os.environ | {"GROUNDSCORE_MESSAGE": text[:_LONGEST_VARIABLE]},
            cwd=folder if os.path.isdir(folder) else None,
            timeout=_COMMAND_TIMEOUT_S,
            check=True,
        )
    except subprocess.CalledProcessError as error:
        _say(f"error: `on_failure` ended with status {error.returncode}.")
    except subprocess.TimeoutExpired:
        _say(f"error: `on_failure` was ended after {_COMMAND_TIMEOUT_S} s.")
    except OSError as error:
        _say(f"error: `on_failure` could not be started: {error}. Check the command.")
