"""The `report` command."""

from typing import Annotated

from typer import Argument, Option

from groundscore.cli import console, flags
from groundscore.cli.arguments import all_globs, use_one_blas_thread


def report(
    name: Annotated[str | None, Argument(metavar="[BENCHMARK]", help="Default: all benchmarks.")] = None,
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    to: Annotated[
        str | None, Option(metavar="FILE", help="Where to write it. Default: report.html beside the project file.")
    ] = None,
    samples: Annotated[
        int | None, Option(metavar="N", help="The most samples in each benchmark's gallery. Default: 150.")
    ] = None,
    no_images: Annotated[bool, Option("--no-images", help="Leave the photos out, and draw on a blank canvas.")] = False,
) -> None:
    """Write the results as one HTML file, with charts and a gallery, that opens without a network."""
    use_one_blas_thread()
    from groundscore.files import paths
    from groundscore.project.project import Project
    from groundscore.reports.html.writing import SAMPLES, write_report

    path = write_report(
        Project(config),
        to,
        benchmarks=all_globs(name, benchmark),
        models=model or [],
        samples=SAMPLES if samples is None else samples,
        images=not no_images,
        warn=console.warn,
    )
    print(paths.shown(path))
