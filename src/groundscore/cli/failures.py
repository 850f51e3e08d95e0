"""The `errors` command."""

from typing import Annotated, Literal

from typer import Option

from groundscore.cli import console, flags
from groundscore.cli.arguments import open_results
from groundscore.project.sample_filters import SampleFilter
from groundscore.schemas.options import as_names

_USUAL_TOP = 10
_Samples = Annotated[
    Literal["any", "agreed", "failed"] | None,
    Option(help="Give only the likely label errors: any, those that models agree on, or those that every model fails."),
]
_Ids = Annotated[bool, Option("--ids", help="Give only their ids, one a line, for an `exclude` file or --where.")]
_Top = Annotated[
    int | None,
    Option(metavar="N", min=0, help=f"How many to list. Default: {_USUAL_TOP}, or all with --samples or --ids."),
]


def errors(
    name: flags.OneBenchmark = None,
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    metrics: flags.Metrics = None,
    where: flags.Where = None,
    answered_by: flags.AnsweredBy = None,
    samples: _Samples = None,
    ids: _Ids = False,
    top: _Top = None,
    output: flags.Output = "text",
) -> None:
    """Count each model's failures by kind, and list the likely label errors."""
    from groundscore.analysis.failures import find_failures
    from groundscore.analysis.suspects import find_suspects
    from groundscore.files.id_lists import line_for
    from groundscore.reports.failure_tables import failure_grids, suspects_grid
    from groundscore.reports.render import render_grids, render_records, render_rows

    stored, chosen = open_results(config, name, benchmark)
    only, only_samples = SampleFilter(where=where, answered_by=answered_by), bool(samples or ids)
    failures = find_failures(stored, chosen, model or [], as_names(metrics), only, with_costs=not only_samples)
    console.warn(failures.warnings)
    n_models, is_data = failures.outcomes.n_models, output in ("json", "csv")

    if only_samples:
        suspects = find_suspects(stored, failures.outcomes, samples or "any")
        listed = suspects if top is None else suspects.head(top)
        if ids:
            print("".join(f"{line_for(sample_id)}\n" for sample_id in listed["sample_id"]), end="")
        elif is_data:
            print(render_rows(listed.columns, listed.rows(), output))
        else:
            print(render_grids([suspects_grid(suspects, n_models, top)], output))
    elif is_data:
        print(render_records(failures.records(), output))
    else:
        grids = failure_grids(failures)
        if top != 0:
            grids.append(suspects_grid(find_suspects(stored, failures.outcomes), n_models, top or _USUAL_TOP))
        print(render_grids(grids, output))
