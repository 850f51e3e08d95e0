"""Commands that change the store, or say how they would or did: `plan`, `run`, `status` and `forget`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from groundscore.cli import console, flags
from groundscore.core.errors import InputError, plural, printable
from groundscore.files import paths
from groundscore.schemas.options import as_names

if TYPE_CHECKING:
    from groundscore.models.calling.estimates import Estimate
    from groundscore.pipeline.plan import Planner


def plan(
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    limit: flags.Limit = None,
    redo: flags.Redo = None,
    output: flags.Output = "text",
) -> None:
    """Say what `run` would do, and why. Nothing is written."""
    from groundscore.pipeline.plan import Planner
    from groundscore.project.project import Project
    from groundscore.project.survey import Scope, take_survey
    from groundscore.reports.render import render_rows

    scope = Scope(models=model or (), benchmarks=benchmark or (), limit=limit, redo=as_names(redo))
    planner = Planner(take_survey(Project(config), scope))
    outcome = planner.outcome
    console.report_problems(outcome)
    if output == "json":
        print(json.dumps(outcome.counts() | {"calls": outcome.calls} | asdict(planner.estimate)))
    elif planner.steps or output != "text":
        header = ("benchmark", "model", "why", "ingest", "predict", "calls", "score", "stages")
        print(render_rows(header, [[getattr(step, name) for name in header] for step in planner.steps], output))
    if output == "text" and planner.steps:
        is_refined = any(step.predict and "refine" in step.stages for step in planner.steps)
        print(
            f"\nA run would ingest {outcome.ingested:,}, predict {outcome.predicted:,} with at most "
            f"{plural(outcome.calls, 'model call')}, and score {outcome.scored:,}."
        )
        if outcome.calls:
            print("\n".join(_estimate_lines(planner)))
        if is_refined:
            print("Refining the new predictions may take more calls, which cannot be counted before they exist.")
    elif output == "text" and not outcome.failures:
        print("Everything is up to date.")
    raise typer.Exit(outcome.exit_status)


def _estimate_lines(planner: "Planner") -> list[str]:
    by_model: dict[str | None, Estimate] = {}
    for step in planner.steps:
        if step.calls:
            by_model[step.model] = by_model[step.model] + step.estimate if step.model in by_model else step.estimate
    lines = [f"  {printable(str(model))}: {estimate}" for model, estimate in by_model.items()]
    if len(by_model) > 1:
        lines.append(f"  in all: {planner.estimate}")
    if None in asdict(planner.estimate).values():
        lines.append("An estimate needs a few calls (try `run --limit 20`), and a cost also needs the model's `price`.")
    return ["Judged by each model's calls so far:", *lines]


def run(
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    direct: Annotated[bool, Option("--direct", help="Run the same stages without Prefect.")] = False,
    limit: flags.Limit = None,
    redo: flags.Redo = None,
    strict: flags.Strict = False,
    output: flags.Output = "text",
) -> None:
    """Bring the store up to date, doing only what changed."""
    from groundscore.flows.launch import launch
    from groundscore.project.project import Project
    from groundscore.project.survey import Scope, survey_for_a_run

    scope = Scope(models=model or (), benchmarks=benchmark or (), limit=limit, redo=as_names(redo))
    survey = survey_for_a_run(Project(config), scope)
    with console.showing_progress() as progress:
        outcome = launch(survey, progress, direct=direct)
    console.report_problems(outcome)
    if output == "json":
        print(json.dumps(outcome.counts()))
    elif outcome.saved or output != "text":
        from groundscore.reports.headlines import headline_boards
        from groundscore.reports.render import render_boards

        boards = outcome.headlines or headline_boards(survey.project, survey.store)
        print(render_boards(boards, output), end="\n\n" if output == "text" else "\n")
    if output == "text":
        for file in outcome.tables:
            print(f"Wrote {printable(paths.shown(file))}.")
        print(outcome.summary())
    if strict and not outcome.failures:
        head = survey.store.head()
        records = (head.unit(unit.benchmark, unit.model) for unit in survey.units)
        if count := sum(record.about.get("not_ok", 0) for record in records if record):
            console.error(f"{plural(count, 'row')} not ok, and --strict is set.")
            raise typer.Exit(1)
    raise typer.Exit(outcome.exit_status)


def status(
    config: flags.Config = flags.PROJECT,
    since: Annotated[str, Option(metavar="TIME", help="How far back to look, such as 30m, 12h or 7d.")] = "24h",
    output: Annotated[Literal["text", "json"], Option("--output", help="How to print it.")] = "text",
) -> None:
    """Say what ran, what failed and why, which files were ignored, and which figures moved."""
    from groundscore.project.project import Project
    from groundscore.project.status import project_status
    from groundscore.reports.status_text import status_json, status_text
    from groundscore.schemas.settings import seconds_in

    if (period_s := seconds_in(since)) <= 0:
        raise InputError(f'--since "{since}" is no length of time. Give it in s, m, h or d, as in 30m or 1d12h.')
    project = Project(config)
    found = project_status(project, period_s)
    print(status_json(found) if output == "json" else status_text(found, project.root))


def forget(
    names: Annotated[list[str] | None, Argument(metavar="MODEL...", help="Names or globs.")] = None,
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
) -> None:
    """Drop a model's results from the tables. Its replies are kept."""
    from groundscore.files.inputs import Files
    from groundscore.pipeline import housekeeping
    from groundscore.project.project import Project
    from groundscore.project.units import has_file

    if not names and not model:
        raise InputError("name the model to forget, as in: groundscore forget old-model")
    project = Project(config)
    dropped = housekeeping.forget(project, [*(names or []), *(model or [])], benchmark or [])
    for name, forgotten in dropped:
        print(f"Forgot {forgotten} on {name}.")
    warnings = []
    for unit in project.units():
        if (unit.benchmark, unit.model) in dropped and (not unit.reads_a_file or has_file(Files(project.root), unit)):
            place = "inbox" if unit.from_inbox else "project"
            warnings.append(f"{unit.model} is still in the {place}, so the next run brings it back.")
    console.warn(warnings)
