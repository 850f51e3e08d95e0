"""The analyses of stored results, as frames with the rows of the commands' JSON.

Each function takes by position what its command takes, after the project if that is not in the working folder. So
`slices("refcoco")`, `slices("my/groundscore.toml", "refcoco")` and `slices(config="my", benchmark="refcoco")` all work.
"""

from dataclasses import fields
from typing import TYPE_CHECKING, Any, Literal

from groundscore.api.common import Location, Names, as_globs, figures_frame, rows_frame, warn
from groundscore.api.opening import open_one, open_results
from groundscore.core.errors import InputError, unknown
from groundscore.project.sample_filters import SampleFilter
from groundscore.schemas.options import as_names

if TYPE_CHECKING:
    import polars as pl

_DIFFERENCE_COLUMNS: dict[str, type] = {"first": float, "second": float, "p": float, "p_uncorrected": float}


def compare(
    *names: Location,
    config: Location | None = None,
    benchmark: Names = None,
    model: Names = None,
    metrics: Names = None,
    by: Names = None,
    where: str | None = None,
    answered_by: str | None = None,
) -> "pl.DataFrame":
    """One model minus another on the same samples: `compare("refcoco", "mine", "lisa")`, or `model=["mine", "lisa"]`.

    It has the columns of `table`, where `value`, `low` and `high` are the difference's, and also `first`, `second`,
    `p` and `p_uncorrected`. `p` is corrected by Holm's method for all rows.
    """
    from groundscore.analysis.comparisons import compare_models

    models = as_globs(model)
    if model is None:
        names, models = names[:-2], [str(name) for name in names[-2:]]
    if len(models) != 2:
        raise InputError('compare takes two models, as in compare("refcoco", "mine", "lisa").')
    stored, name = open_one(names, config, benchmark)
    only = SampleFilter(where=where, answered_by=answered_by)
    comparison = compare_models(stored, name, (models[0], models[1]), as_names(metrics), as_names(by), only, top=0)
    warn(stored.filter_warnings)
    return figures_frame(comparison.rows, _DIFFERENCE_COLUMNS)


def paired(
    *names: Location,
    config: Location | None = None,
    benchmark: Names = None,
    model: Names = None,
    metrics: Names = None,
    by: Names = None,
) -> "pl.DataFrame":
    """What each model loses when the same target is worded differently, in the columns of `compare`.

    `by` is the wording's tag. By default it is any tag that pairs the samples.
    """
    from groundscore.analysis.comparisons import required_wordings

    stored, name = open_one(names, config, benchmark)
    found = required_wordings(stored, name, as_globs(model), as_names(metrics), as_names(by))
    return figures_frame([row for _, rows in found for row in rows], _DIFFERENCE_COLUMNS)


def slices(
    *names: Location,
    config: Location | None = None,
    benchmark: Names = None,
    model: Names = None,
    metrics: Names = None,
    where: str | None = None,
) -> "pl.DataFrame":
    """The subgroups in which a model is reliably weak, surest first. By default it searches every benchmark."""
    from groundscore.analysis.comparisons import slice_searches
    from groundscore.analysis.slices import Slice

    stored, globs = open_results(names, config, benchmark)
    chosen = stored.benchmark_names(globs)
    warn(stored.staleness_warnings(chosen, []))
    searches = slice_searches(stored, chosen, as_globs(model), as_names(metrics), SampleFilter(where=where))
    warn(stored.filter_warnings)
    columns = {"benchmark": str, "model": str, "subgroup": str} | _columns_of(Slice)
    return rows_frame([weak for search in searches for weak in search.slices], columns)


def synergy(
    *names: Location,
    config: Location | None = None,
    benchmark: Names = None,
    model: Names = None,
    over: Literal["models", "images"] | None = None,
    by: str | None = None,
) -> "pl.DataFrame":
    """Correlations between tasks, and regressions of reasoning on the lower levels. `by` is the tag that names tasks.

    The points are the models, and then each model's images, unless `over` chooses one of the two.
    """
    from groundscore.analysis.synergy import UNITS, Relation, synergy_of

    if over is not None and over not in UNITS:
        raise unknown("`over`", str(over), UNITS)
    stored, name = open_one(names, config, benchmark, prefer="lens")
    relations = synergy_of(stored, name, as_globs(model), [over] if over else UNITS, by)
    return rows_frame(relations, _columns_of(Relation))


def ablation(
    *names: Location,
    config: Location | None = None,
    benchmark: Names = None,
    model: Names = None,
    metrics: Names = None,
    where: str | None = None,
) -> "pl.DataFrame":
    """What each answering strategy gains over asking the same model directly, and its calls and tokens per sample."""
    from groundscore.analysis.ablation import Ablation, ablation_of

    stored, name = open_one(names, config, benchmark, prefer="lens")
    rows, _ = ablation_of(stored, name, as_globs(model), as_names(metrics), SampleFilter(where=where))
    warn(stored.filter_warnings)
    return rows_frame(rows, _columns_of(Ablation))


def _columns_of(row: type) -> dict[str, Any]:
    from groundscore.scoring.aggregate import FILTER_FIELDS

    return {field.name: field.type for field in fields(row) if field.name not in FILTER_FIELDS}
