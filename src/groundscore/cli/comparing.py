"""Commands that test differences: `compare`, `paired` and `slices`."""

from dataclasses import asdict
from typing import Annotated

import typer
from typer import Argument, Option

from groundscore.cli import console, flags
from groundscore.cli.arguments import all_globs, open_results, use_one_blas_thread
from groundscore.core.errors import first_few
from groundscore.project.sample_filters import SampleFilter
from groundscore.schemas.options import as_names


def compare(
    name: Annotated[str, Argument(metavar="BENCHMARK")],
    first: Annotated[str, Argument(metavar="A", help="The model under test.")],
    second: Annotated[str, Argument(metavar="B", help="The model to hold it against.")],
    config: flags.Config = flags.PROJECT,
    metrics: flags.Metrics = None,
    by: flags.By = None,
    where: flags.Where = None,
    answered_by: flags.AnsweredBy = None,
    top: Annotated[int, Option(metavar="N", min=0, help="How many of the most changed samples to list.")] = 10,
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit with status 1 if A is reliably worse than B anywhere.")
    ] = False,
    output: flags.Output = "text",
) -> None:
    """Give A minus B on the same samples, with intervals and p-values."""
    use_one_blas_thread()
    from groundscore.analysis.comparisons import compare_models
    from groundscore.reports.differences import changed_grid, difference_grid, filtered_name
    from groundscore.reports.render import render_grids, render_records

    stored, chosen = open_results(config, name, None)
    only = SampleFilter(where=where, answered_by=answered_by)
    comparison = compare_models(stored, chosen, (first, second), as_names(metrics), as_names(by), only, top)
    console.warn(stored.filter_warnings)
    if output in ("json", "csv"):
        print(render_records([row.to_json() for row in comparison.rows], output))
    else:
        title = f"{filtered_name(chosen, only)}: {first} minus {second}"
        grids = [difference_grid(comparison.rows, title, (first, second))]
        if len(comparison.changed):
            grids.append(changed_grid(comparison.changed, comparison.metrics[0], (first, second)))
        print(render_grids(grids, output))
    if fail_if_worse and (regressions := comparison.regressions()):
        console.error(f"{first} against {second}: {first_few(regressions)}.")
        raise typer.Exit(1)


def paired(
    name: flags.OneBenchmark = None,
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    metrics: flags.Metrics = None,
    by: Annotated[list[str] | None, Option(metavar="TAG", help="The wording's tag. Default: any that pairs.")] = None,
    output: flags.Output = "text",
) -> None:
    """Show what each model loses when the same target is worded differently."""
    use_one_blas_thread()
    from groundscore.analysis.comparisons import required_wordings
    from groundscore.reports.differences import wording_grid
    from groundscore.reports.render import render_grids, render_records

    stored, chosen = open_results(config, name, benchmark)
    found = required_wordings(stored, chosen, model or [], as_names(metrics), as_names(by))
    if output in ("json", "csv"):
        print(render_records([row.to_json() for _, rows in found for row in rows], output))
    else:
        print(render_grids([wording_grid(pairing, rows) for pairing, rows in found], output))


def slices(
    name: Annotated[str | None, Argument(metavar="[BENCHMARK]", help="Default: all.")] = None,
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    metrics: Annotated[list[str] | None, Option(metavar="A,B", help="Default: the first headline metric.")] = None,
    where: flags.Where = None,
    output: flags.Output = "text",
) -> None:
    """Search tags, their pairs, and target size and count for subgroups where a model is weak."""
    use_one_blas_thread()
    from groundscore.analysis.comparisons import slice_searches
    from groundscore.project.project import Project
    from groundscore.project.stored_results import StoredResults
    from groundscore.reports.differences import slices_grid
    from groundscore.reports.render import render_grids, render_records
    from groundscore.scoring.aggregate import without_unused_filters

    stored = StoredResults(Project(config))
    names = stored.benchmark_names(all_globs(name, benchmark))
    console.warn(stored.staleness_warnings(names, []))
    only = SampleFilter(where=where)
    searches = slice_searches(stored, names, model or [], as_names(metrics), only)
    console.warn(stored.filter_warnings)
    if output in ("json", "csv"):
        records = [without_unused_filters(asdict(weak)) for search in searches for weak in search.slices]
        print(render_records(records, output))
    else:
        print(render_grids([slices_grid(search, only) for search in searches], output))
