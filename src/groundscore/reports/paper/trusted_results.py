"""The stored results that a table presents as final. If one of them is out of date, nothing in the table shows it."""

from collections.abc import Iterator

from groundscore.analysis.checkpoints import Summary
from groundscore.analysis.table_rows import TableRows
from groundscore.reports.paper.columns import Column
from groundscore.schemas.settings import TableSettings
from groundscore.store.manifest import Manifest


def trusted_results(
    columns: list[Column], plan: TableRows | None, settings: TableSettings, head: Manifest
) -> list[tuple[str, str]]:
    """Each as its benchmark and its model. A figure that is empty or marked as incomplete is not among them."""
    trusted = list(_behind_figures(columns))
    for benchmark in dict.fromkeys(benchmark for benchmark, _ in trusted):
        trusted += [(benchmark, model) for model in head.units[benchmark] if _may_choose_samples(model, settings)]
    if plan and plan.on_benchmark:
        trusted += [(plan.on_benchmark, model) for model in _compared_checkpoints(plan)]
    return list(dict.fromkeys(trusted))


def _behind_figures(columns: list[Column]) -> Iterator[tuple[str, str]]:
    for column in columns:
        for figure in column.rivals.figures.values():
            if figure.value is not None and figure.complete:
                models = figure.models if isinstance(figure, Summary) else [figure.model]
                yield from ((figure.benchmark, model) for model in models)


def _may_choose_samples(model: str, settings: TableSettings) -> bool:
    """A condition names a model's score as `model.iou`, with or without quotes around the model."""
    unquoted = (settings.where or "").replace('"', "").lower()
    return model == settings.answered_by or f"{model.lower()}." in unquoted


def _compared_checkpoints(plan: TableRows) -> list[str]:
    picks = [pick for row in plan.rows if row.is_chosen for pick in row.picks]
    return [model for pick in picks for model in pick.candidates if model not in pick.passed_over]
