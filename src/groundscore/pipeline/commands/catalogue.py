"""`list`: rows of type, name and a few words about each thing that is available."""

import inspect
from collections.abc import Iterator, Sequence

from groundscore.core.errors import plural
from groundscore.models.backends.kinds import BACKENDS, kind_names
from groundscore.models.predictor import PREDICTORS
from groundscore.predictions.replies.geometry.dialects import DIALECTS
from groundscore.project.failures import Failure, read_failures
from groundscore.project.project import Project
from groundscore.project.standing_failures import standing_failures
from groundscore.project.survey import Scope, take_survey
from groundscore.project.units import selected
from groundscore.scoring.metric_sets import METRIC_SETS
from groundscore.scoring.metrics import METRICS
from groundscore.scoring.protocols import PROTOCOLS
from groundscore.scoring.task_kinds import TASKS
from groundscore.sources.base import SOURCES
from groundscore.store.store import Store

Row = tuple[str, str, str]


def _summary(thing: type) -> str:
    return (thing.__doc__ or inspect.getdoc(inspect.getmodule(thing)) or "").strip().partition("\n")[0]


def available() -> Iterator[Row]:
    yield from (("format", name, _summary(SOURCES.get(name))) for name in SOURCES.names())
    for name in PROTOCOLS.names():
        yield "protocol", name, ", ".join(PROTOCOLS.get(name).headline) or "The metrics that suit each task."
    yield from (("metric", name, METRICS.get(name).about) for name in METRICS.names())
    for name, members in METRIC_SETS.items():
        yield "metric", name, f"Stands for {len(members)} metrics: {', '.join(members)}."
    for name in kind_names():
        yield "kind", name, _summary(BACKENDS.get(name) if name in BACKENDS else PREDICTORS.get(name))
    yield from (("task", name, TASKS.get(name).about) for name in TASKS.names())
    for name in DIALECTS.names():
        dialect = DIALECTS.get(name)
        units = "pixels as resized" if dialect.resizes_like_qwen or dialect.fitted_size else "pixels"
        if dialect.scale:
            units = f"0 to {dialect.scale:g}"
        yield "dialect", name, f"{'y, x' if dialect.y_first else 'x, y'} in {units}"


def of_project(project: Project, benchmarks: Sequence[str], models: Sequence[str]) -> Iterator[Row]:
    store = Store(project.store_url)
    head, failures = store.head(), _failures(project, store)
    for name in project.benchmarks:
        record = head.benchmarks.get(name)
        about = [f"{record.info.format}, {plural(record.size, 'sample')}"] if record else []
        if record and record.parent:
            about[0] += f" of {record.parent}"
        if record and "excluded" in record.info.options:
            about[0] += f", {record.info.options['excluded']:,} excluded"
        about += [f"failed: {failure.describe()}" for failure in failures if failure.subject == (name, None)]
        if selected(name, benchmarks):
            yield "benchmark", name, "; ".join(about) or "not run yet"
    kinds = {model: record.kind for _, model, record in head.all_units()}
    kinds |= {unit.model: "inbox" if unit.from_inbox else unit.kind for unit in project.units()}
    for model in project.in_order(kinds):
        scored = [name for name, units in head.units.items() if model in units]
        about = [f"scored on {', '.join(scored)}"] if scored else []
        about += [f"failed: {failure.describe()}" for failure in failures if failure.model == model]
        if selected(model, models):
            yield "model", model, f"{kinds[model]}, {'; '.join(about) or 'not run yet'}"


def _failures(project: Project, store: Store) -> list[Failure]:
    if not read_failures(store):
        return []
    return list(standing_failures(take_survey(project, Scope(), store)).values())
