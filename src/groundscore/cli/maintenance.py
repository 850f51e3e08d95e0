"""Commands that look after a project and its store: `check`, `gc` and `serve`."""

from contextlib import suppress
from dataclasses import astuple
from typing import Annotated

import typer
from typer import Option

from groundscore.cli import flags
from groundscore.core.errors import plural, printable


def check(
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    output: flags.Output = "text",
) -> None:
    """Validate the project and its store, before anything is spent. It changes no score."""
    from groundscore.pipeline.commands.check import check_project, check_store
    from groundscore.project.project import Project
    from groundscore.project.survey import Scope, take_survey
    from groundscore.reports.render import render_rows

    survey = take_survey(Project(config), Scope(models=model or (), benchmarks=benchmark or ()))
    findings = list(dict.fromkeys([*check_project(survey), *check_store(survey.store)]))
    levels = {finding.level for finding in findings}
    errors = sum(finding.level != "warning" for finding in findings)
    if output != "text":
        print(render_rows(("level", "where", "finding"), list(map(astuple, findings)), output))
    else:
        for finding in findings:
            print(printable(f"{finding.level}: {finding.where}: {finding.finding}"))
        counts = f"{plural(errors, 'error')}, {plural(len(findings) - errors, 'warning')}."
        print(counts if findings else "Nothing to report.")
    if "error" in levels:
        raise typer.Exit(2)
    if "damaged" in levels:
        raise typer.Exit(1)


def gc(
    config: flags.Config = flags.PROJECT,
    apply: Annotated[bool, Option("--apply", help="Do it. Without this, gc only says what it would do.")] = False,
    grace: Annotated[
        float, Option(metavar="HOURS", min=0, help="Keep whatever was current within this many hours.")
    ] = 24,
    replies: Annotated[
        bool, Option("--replies", help="Also drop the replies that no model of the project can use.")
    ] = False,
    caches: Annotated[
        bool, Option("--caches", help="Also drop SAM's image embeddings and decoded input files.")
    ] = False,
    output: flags.Output = "text",
) -> None:
    """Merge small files and reclaim space. It is safe beside a running job."""
    from groundscore.project.journals import usable_journals
    from groundscore.project.project import Project
    from groundscore.reports.render import render_rows
    from groundscore.store.gc import merge, remove
    from groundscore.store.store import Store

    project = Project(config)
    store = Store(project.store_url)
    chores = []
    if store.head().number:
        wanted = usable_journals(project, store) if replies else None
        chores = [
            *merge(store, project.root, apply=apply),
            *remove(store, apply=apply, grace_s=3600 * grace, caches=caches, wanted_replies=wanted),
        ]
    if output == "text" and not chores:
        print("Nothing to do.")
        return
    print(render_rows(("action", "what", "files", "bytes"), list(map(astuple, chores)), output))
    if output == "text":
        print("\nDone." if apply else "\nNothing was changed. To do this, add --apply.")


def serve(
    config: flags.Config = flags.PROJECT,
    port: Annotated[int, Option(min=0, max=65535, help="For the Prefect server, if none is configured.")] = 4200,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where that server listens. In a container, 0.0.0.0.")
    ] = "127.0.0.1",
) -> None:
    """Run the project on its [schedule] until stopped."""
    from groundscore.project.project import Project

    project = Project(config)
    project.units()
    project.settings.require_extras()
    from groundscore.flows.serve import serve

    with suppress(KeyboardInterrupt):
        serve(project, lambda message: print(message, flush=True), host=host, port=port)
