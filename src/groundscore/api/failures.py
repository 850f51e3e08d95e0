"""Each model's failures by kind, and the likely label errors, as frames."""

from typing import TYPE_CHECKING, Any, Literal

from groundscore.api.common import Location, Names, as_globs, warn
from groundscore.api.opening import open_one
from groundscore.project.sample_filters import SampleFilter
from groundscore.schemas.options import as_names

if TYPE_CHECKING:
    import polars as pl


def errors(
    *names: Location,
    config: Location | None = None,
    benchmark: Names = None,
    model: Names = None,
    metrics: Names = None,
    where: str | None = None,
    answered_by: str | None = None,
    samples: Literal["any", "agreed", "failed"] | None = None,
) -> "pl.DataFrame":
    """A row for each model, metric and `error_kind`, with its `count` and its `cost`: `errors("refcoco")`.

    With `samples` it gives the likely label errors instead, the most telling first: those on which independent
    models have `"agreed"`, those that every model `"failed"`, or `"any"`. The project comes first, or as `config`,
    if it is not in the working folder.
    """
    import polars as pl

    from groundscore.analysis.failures import KIND_COLUMNS, find_failures
    from groundscore.analysis.suspects import find_suspects

    stored, name = open_one(names, config, benchmark)
    only = SampleFilter(where=where, answered_by=answered_by)
    failures = find_failures(stored, name, as_globs(model), as_names(metrics), only, with_costs=not samples)
    warn(failures.warnings)
    if samples:
        return find_suspects(stored, failures.outcomes, samples)
    records = failures.records()
    schema: dict[str, Any] = {column: KIND_COLUMNS.get(column, str) for column in records[0]}
    return pl.DataFrame(records, schema)
