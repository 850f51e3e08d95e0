"""How tasks go together: Pearson correlations, and regressions of each reasoning task on the lower ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from groundscore.analysis.significance import holm, t_critical, t_tail
from groundscore.core.arrays import Floats
from groundscore.core.errors import InputError
from groundscore.project.stored_results import StoredResults
from groundscore.schemas.names import INCOMPLETE, LENS_TASKS
from groundscore.scoring.aggregate import GROUP, aggregate, number_groups
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_groupings
from groundscore.scoring.metrics import Metric, find_metrics
from groundscore.scoring.results import Result

UNITS = ("models", "images")
_FEWEST_POINTS = 4
_NO_VARIANCE = 1e-12


@dataclass(kw_only=True)
class Relation:
    """How the scores of two tasks go together. Where there is no `value`, `note` says why."""

    over: str  # The unit: "models", or the "images" of one model.
    model: str | None
    kind: str  # "correlation", or "regression": the coefficient of `other` in a joint fit of `task`.
    task: str
    other: str
    n: int
    value: float | None = None
    low: float | None = None
    high: float | None = None
    p_uncorrected: float | None = None
    p: float | None = None  # By Holm's method, among the relations of its kind.
    r2: float | None = None
    note: str | None = None


def synergy_of(
    stored: StoredResults, name: str, models: Sequence[str], units: Sequence[str], by: str | None
) -> list[Relation]:
    """The relations among the tasks of a stored benchmark, over each of `units`. `by` is the tag that names tasks."""
    benchmark = stored.benchmark(name)
    if by:
        if not (tags := chosen_groupings(benchmark, [by])[-1]):
            raise InputError("synergy relates the values of a tag, so --by should name one.")
        tag = tags[0]
    else:
        tag = "lens_task" if "lens_task" in benchmark.tag_names else "task"
    metrics = task_metrics(benchmark, tag)
    scored = stored.scored_models(name, models)
    relations = []
    if "models" in units:
        relations += over_models(stored.results(benchmark, scored, list(metrics.values())), tag, metrics)
    if "images" in units:
        for result in stored.results(benchmark, scored, list(metrics.values())):
            relations += over_images(result, tag, metrics)
    return relations


def task_metrics(benchmark: Benchmark, tag: str) -> dict[str, Metric]:
    """Each value of the tag, in table order, with the metric of its samples' task."""
    frame, groups = number_groups(benchmark.frame.drop_nulls(tag), [tag])
    tasks = dict(frame.group_by(GROUP).agg(pl.col("task").mode().sort().first()).iter_rows())
    if len(groups) < 2:
        raise InputError(
            f"{benchmark.name} has only one {tag}, and synergy relates several. Name another tag with --by."
        )
    kinds = {str(group[tag]): benchmark.tasks[tasks[at]] for at, group in enumerate(groups)}
    return {value: find_metrics([kind.compared_by or kind.headline[0]])[0] for value, kind in kinds.items()}


def _scores(
    result: Result, tag: str, metrics: dict[str, Metric], within: Sequence[str]
) -> dict[str | None, dict[str, float]]:
    """Each task's figure, overall or for each image. Skipped and incomplete ones are left out."""
    found: dict[str | None, dict[str, float]] = {}
    for metric in {metric.name: metric for metric in metrics.values()}.values():
        for figure in aggregate(result, [metric], [(*within, tag)]):
            task = figure.group[tag]
            if task and metrics[task].name == metric.name and figure.value is not None and figure.complete:
                found.setdefault(figure.group.get("cluster"), {})[task] = figure.value
    return found


def _by_task(rows: Iterable[dict[str, float]], tasks: Sequence[str]) -> dict[str, Floats]:
    values = np.array([[row.get(task, np.nan) for task in tasks] for row in rows]).reshape(-1, len(tasks))
    return dict(zip(tasks, values.T, strict=True))


def over_models(results: Iterable[Result], tag: str, metrics: dict[str, Metric]) -> list[Relation]:
    """The relations in which each model is a point."""
    rows = [_scores(result, tag, metrics, ()).get(None, {}) for result in results]
    return relate(_by_task(rows, list(metrics)), "models", None)


def over_images(result: Result, tag: str, metrics: dict[str, Metric]) -> list[Relation]:
    """The relations in which each of one model's images is a point."""
    rows = _scores(result, tag, metrics, ["cluster"]).values()
    relations = relate(_by_task(rows, list(metrics)), "images", result.model)
    if result.frame["status"].is_in(INCOMPLETE).any():
        for relation in relations:
            relation.note = relation.note or "incomplete: some samples are pending or unjudged"
    return relations


def relate(scores: dict[str, Floats], over: str, model: str | None) -> list[Relation]:
    """All correlations and regressions. `scores` has a value per point for each task, NaN where there is none."""
    correlations = [_correlation(scores, *pair, over, model) for pair in combinations(scores, 2)]
    levels = {task: LENS_TASKS[task][1] for task in scores if task in LENS_TASKS}
    lower = [task for task, level in levels.items() if level != "reasoning"]
    upper = [task for task, level in levels.items() if level == "reasoning"]
    regressions = [relation for task in upper for relation in _regression(scores, task, lower, over, model)]
    for relations in (correlations, regressions):
        for relation, adjusted in zip(relations, holm([relation.p_uncorrected for relation in relations]), strict=True):
            relation.p = adjusted
    return correlations + regressions


def _correlation(scores: dict[str, Floats], task: str, other: str, over: str, model: str | None) -> Relation:
    from scipy import stats

    both = ~np.isnan(scores[task] + scores[other])
    relation = Relation(over=over, model=model, kind="correlation", task=task, other=other, n=int(both.sum()))
    if relation.n < _FEWEST_POINTS:
        relation.note = f"too few {over}: it needs {_FEWEST_POINTS}"
    elif flat := [name for name in (task, other) if np.ptp(scores[name][both]) < _NO_VARIANCE]:
        relation.note = f"{flat[0]} has no variance"
    else:
        found = stats.pearsonr(scores[task][both], scores[other][both])
        relation.value, relation.p_uncorrected = float(found.statistic), float(found.pvalue)
        relation.low, relation.high = map(float, found.confidence_interval(0.95))
    return relation


def _regression(scores: dict[str, Floats], task: str, lower: list[str], over: str, model: str | None) -> list[Relation]:
    """Ordinary least squares with an intercept, on the points that have every task in the fit."""
    known = ~np.isnan(scores[task])
    left_out = {}  # Each lower task that gets no coefficient, and why.
    for name in lower:
        # A task that most points lack would leave too few for the others.
        if 2 * np.isnan(scores[name][known]).sum() > known.sum():
            left_out[name] = f"{name} is absent for most {over}"
    points = known & ~np.isnan(sum(scores[name] for name in lower if name not in left_out))
    n = int(points.sum())
    for name in lower:
        if name not in left_out and n > 1 and np.ptp(scores[name][points]) < _NO_VARIANCE:
            left_out[name] = f"{name} has no variance"

    used = [name for name in lower if name not in left_out]
    y = scores[task][points]
    design = np.column_stack([np.ones(n), *(scores[name][points] for name in used)])
    if n < len(used) + 3:
        left_out = dict.fromkeys(lower, f"too few {over}: it needs 3 more than the tasks in the fit")
    elif np.ptp(y) < _NO_VARIANCE:
        left_out = dict.fromkeys(lower, f"{task} has no variance")
    elif np.linalg.matrix_rank(design) <= len(used):
        left_out |= dict.fromkeys(used, "the lower tasks determine each other")

    relations = {
        name: Relation(over=over, model=model, kind="regression", task=task, other=name, n=n, note=left_out.get(name))
        for name in lower
    }
    if len(left_out) < len(lower):
        _fit(design, y, [relations[name] for name in used])
    return list(relations.values())


def _fit(design: Floats, y: Floats, relations: list[Relation]) -> None:
    """Fit `y`, and give each relation the coefficient of its column. The design's first column is the intercept."""
    inverse = np.linalg.pinv(design)
    weights = inverse @ y
    freedom = len(y) - design.shape[1]
    residual = float(np.square(y - design @ weights).sum())
    errors = np.sqrt(np.square(inverse).sum(axis=1) * max(residual, _NO_VARIANCE**2) / freedom)
    for relation, weight, error in zip(relations, weights[1:].tolist(), errors[1:].tolist(), strict=True):
        margin = t_critical(freedom) * error
        relation.value, relation.low, relation.high = weight, weight - margin, weight + margin
        relation.p_uncorrected = 2 * t_tail(abs(weight) / error, freedom)
        relation.r2 = 1 - residual / float(len(y) * y.var())
