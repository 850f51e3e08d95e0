"""Starts a run, through Prefect or without it."""

from groundscore.flows.server_control import server_started_early
from groundscore.pipeline.evaluation import run_direct
from groundscore.pipeline.outcome import RunOutcome
from groundscore.pipeline.progress import Progress
from groundscore.project.survey import Survey


def launch(survey: Survey, watcher: Progress, *, direct: bool) -> RunOutcome:
    # Starting Prefect takes seconds, so it waits until there is work.
    if direct or not survey.has_work:
        return run_direct(survey, watcher)
    survey.project.settings.require_extras()
    with server_started_early() as server:
        from groundscore.flows.from_a_command import run_with_prefect

        return run_with_prefect(survey, watcher, server)
