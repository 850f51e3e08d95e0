"""Commands that look after a project and its store."""

from dataclasses import astuple

import typer

from groundscore import api
from groundscore.cli import console, options
from groundscore.schemas.errors import plural


def check(
    config: options.Config = options.PROJECT,
    model: options.Models = None,
    benchmark: options.Benchmarks = None,
    output: options.Output = "text",
) -> None:
    """Validate the project and its store, before anything is spent. It changes nothing."""
    from groundscore.pipeline.check import check_project
    from groundscore.reports.render import render_rows

    findings = list(dict.fromkeys(check_project(api._survey(config, model, benchmark, None, None))))
    errors = sum(finding.level == "error" for finding in findings)
    if output != "text":
        print(render_rows(("level", "where", "finding"), list(map(astuple, findings)), output))
    else:
        for finding in findings:
            print(console.printable(f"{finding.level}: {finding.where}: {finding.finding}"))
        counts = f"{plural(errors, 'error')}, {plural(len(findings) - errors, 'warning')}."
        print(counts if findings else "Nothing to report.")
    raise typer.Exit(2 if errors else 0)
