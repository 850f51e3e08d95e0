"""Commands that start or look into a project: `demo`, `init`, `export` and `list`."""

import json
import os
import sys
from contextlib import ExitStack
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from groundscore.cli import console, flags
from groundscore.core.errors import InputError, plural, unknown


def demo(
    folder: Annotated[str, Argument(metavar="[DIR]", help="Where to write the example project.")] = "groundscore-demo",
    direct: Annotated[bool, Option("--direct", help="Run without Prefect, which starts sooner.")] = False,
) -> None:
    """Write an example project on synthetic data, and run it."""
    from groundscore.demo.tour import tour
    from groundscore.flows.launch import launch
    from groundscore.flows.server_control import server_started_early
    from groundscore.project.project import Project
    from groundscore.project.survey import Scope, survey_for_a_run

    def run(config: str) -> str:
        with console.showing_progress() as progress:
            outcome = launch(survey_for_a_run(Project(config), Scope()), progress, direct=direct)
        console.report_problems(outcome)
        if outcome.failures:
            raise typer.Exit(outcome.exit_status)
        return outcome.summary()

    with ExitStack() as stack:
        if not direct:
            server = stack.enter_context(server_started_early())
            from groundscore.flows.server import prefect_api

            # One server for both runs.
            with console.showing_progress() as progress:
                stack.enter_context(prefect_api(progress, server))
        for text in tour(folder, run):
            print(text, end="\n\n", flush=True)


def init(folder: Annotated[str, Argument(metavar="[DIR]", help="Default: here.")] = ".") -> None:
    """Write a commented groundscore.toml, and its JSON Schema for editors."""
    from importlib.resources import files

    from groundscore.project.project_file import SCHEMA_FILE, json_schema

    path = os.path.normpath(os.path.join(folder, flags.PROJECT))
    if os.path.exists(path):
        raise InputError(f"{path} exists already. Edit it, or name another folder.")
    os.makedirs(folder, exist_ok=True)
    with open(path, "xb") as file:
        file.write(files("groundscore.cli").joinpath("template.toml").read_bytes())
    with open(os.path.join(folder, SCHEMA_FILE), "w", encoding="utf-8") as schema:
        schema.write(json_schema())
    print(f"Wrote {path}. Name your benchmark in it, then: groundscore run")


def export(
    name: Annotated[str, Argument(metavar="BENCHMARK")],
    config: flags.Config = flags.PROJECT,
    shard: Annotated[str | None, Option(metavar="i/n", help="Part i of n, counted from 1.")] = None,
    images_to: Annotated[
        str | None, Option(metavar="DIR", help="Where to write embedded images. Default: export/images in the project.")
    ] = None,
    submission: Annotated[
        str | None, Option(metavar="MODEL", help="Print this model's answers as a LENS challenge submission instead.")
    ] = None,
) -> None:
    """Print a benchmark's requests as JSON Lines, without their truth."""
    from groundscore.files import paths
    from groundscore.pipeline.commands.export import (
        challenge_submission,
        current_benchmark,
        export_requests,
        shard_rows,
    )
    from groundscore.project.project import Project

    project = Project(config)
    if name not in project.benchmarks:
        raise unknown("benchmark", name, project.benchmarks)
    if submission is not None:
        answers, warnings = challenge_submission(project, name, submission)
        console.warn(warnings)
        print(json.dumps(answers, indent=1))
        return
    benchmark, media = current_benchmark(project, name)
    rows = shard_rows(benchmark, shard)
    for row in export_requests(benchmark, rows, media, paths.resolve(images_to or f"{project.root}/export/images")):
        sys.stdout.write(json.dumps(row) + "\n")
    are_videos = all(kind.answer == "tracks" for kind in benchmark.tasks.values())
    fields = "tracks or label_maps" if are_videos else "mask, boxes, count or answer"
    console.say(f"Exported {plural(len(rows), 'request')}. Answer with rows of `id` and {fields}.")


def list_(
    what: Annotated[
        Literal["benchmarks", "models", "formats", "protocols", "metrics", "kinds", "tasks", "dialects"] | None,
        Argument(help="Default: all of these."),
    ] = None,
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    output: flags.Output = "text",
) -> None:
    """Show what is available, and what the project holds."""
    from groundscore.pipeline.commands import catalogue
    from groundscore.project.project import Project
    from groundscore.reports.render import render_rows

    rows: list[tuple[Any, ...]] = []
    has_project = config != flags.PROJECT or os.path.exists(config)
    if what in ("benchmarks", "models") or (what is None and has_project):
        rows += catalogue.of_project(Project(config), benchmark or [], model or [])
    rows += catalogue.available()
    if what is not None:
        rows = [row for row in rows if row[0] == what.removesuffix("s")]
    if output != "text":
        print(render_rows(("type", "name", "about"), rows, output))
        return
    kinds = dict.fromkeys(row[0] for row in rows)
    tables = []
    for kind in kinds:
        # A model's or a benchmark's line may end in an error, whose remedy comes last.
        is_whole = kind in ("model", "benchmark")
        tables.append(render_rows((kind, ""), [row[1:] for row in rows if row[0] == kind], output, whole=is_whole))
    print("\n\n".join(tables))
