"""Commands that relate tasks or strategies: `synergy` and `ablation`."""

from dataclasses import asdict
from typing import Annotated, Literal

from typer import Option

from groundscore.cli import console, flags
from groundscore.cli.arguments import open_results
from groundscore.project.sample_filters import SampleFilter
from groundscore.schemas.options import as_names


def synergy(
    name: flags.OneBenchmark = None,
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    over: Annotated[
        Literal["models", "images"] | None, Option(help="The points: models, or each model's images. Default: both.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="TAG", help="What names the tasks. Default: lens_task, else task.")
    ] = None,
    output: flags.Output = "text",
) -> None:
    """Relate tasks to each other: correlations, and regressions of reasoning on the lower levels."""
    from groundscore.analysis.synergy import UNITS, synergy_of
    from groundscore.reports.render import render_grids, render_records
    from groundscore.reports.synergy_tables import synergy_grids

    stored, chosen = open_results(config, name, benchmark, prefer="lens")
    relations = synergy_of(stored, chosen, model or [], [over] if over else UNITS, by)
    if output in ("json", "csv"):
        print(render_records(list(map(asdict, relations)), output))
    else:
        print(render_grids(list(synergy_grids(relations)), output))


def ablation(
    name: flags.OneBenchmark = None,
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    metrics: flags.Metrics = None,
    where: flags.Where = None,
    output: flags.Output = "text",
) -> None:
    """Show what each answering strategy gains over asking directly, and what it costs."""
    from groundscore.analysis.ablation import ablation_of
    from groundscore.reports.ablation_table import ablation_grid
    from groundscore.reports.differences import filtered_name
    from groundscore.reports.render import render_grids, render_records
    from groundscore.scoring.aggregate import without_unused_filters

    stored, chosen = open_results(config, name, benchmark, prefer="lens")
    only = SampleFilter(where=where)
    rows, shown = ablation_of(stored, chosen, model or [], as_names(metrics), only)
    console.warn(stored.filter_warnings)
    if output in ("json", "csv"):
        print(render_records([without_unused_filters(asdict(row)) for row in rows], output))
        return
    print(render_grids([ablation_grid(filtered_name(chosen, only), rows, shown)], output))
