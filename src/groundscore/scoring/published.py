"""A paper's figures, brought in beside ours. They have no samples, so no coverage and no intervals."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from groundscore.core.errors import InputError
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import metrics_named
from groundscore.scoring.sample_subgroups import SampleSubgroups

OVERALL = "all"
SIGNATURE = "published"


def published_figures(
    benchmark: Benchmark, model: str, about: Mapping[str, Any], groupings: Sequence[tuple[str, ...]] = ()
) -> Iterator[Figure]:
    """`about["figures"]` maps a metric and then a subgroup to a value, with shares in percent as papers print them.

    A subgroup's values get the case that the samples give them. `groupings` are those of the table at hand.
    """
    figures = list(_given_figures(benchmark, model, about))
    if are_for_other_samples(benchmark):
        return iter([])
    subgroups = SampleSubgroups(benchmark, groupings)
    for figure in figures:
        spelt = subgroups.as_samples_spell(figure.group)
        if spelt != figure.group and not any(one.metric == figure.metric and one.group == spelt for one in figures):
            figure.group = spelt
    return iter(figures)


def published_warnings(
    benchmark: Benchmark, model: str, about: Mapping[str, Any], groupings: Sequence[tuple[str, ...]] = ()
) -> list[str]:
    """Why some of a paper's figures cannot stand beside ours. Raises `InputError` if no table could show them."""
    figures = list(published_figures(benchmark, model, about, groupings))
    label = f"{model} on {benchmark.name}"
    if are_for_other_samples(benchmark):
        return [
            f"{label}: its published figures include the samples that are excluded, so tables leave them out. "
            "To have both, move `exclude` to a new subset that has only `from` and `exclude`."
        ]
    subgroups = SampleSubgroups(benchmark, groupings)
    problems = {figure.subgroup: subgroups.problem(figure.group) for figure in figures}
    return [
        f'{label}: no sample is in its published subgroup "{subgroup}": {problem}'
        for subgroup, problem in problems.items()
        if problem
    ]


def are_for_other_samples(benchmark: Benchmark) -> bool:
    """A paper scored the samples that are excluded here, unless a subset is defined by nothing but their exclusion."""
    return int(benchmark.info.options.get("excluded", 0)) > benchmark.info.excluded_by_definition


def _given_figures(benchmark: Benchmark, model: str, about: Mapping[str, Any]) -> Iterator[Figure]:
    for name, values in about["figures"].items():
        metric, *others = metrics_named([name], benchmark.info, benchmark.folder)
        if others:
            raise InputError(f"{name} stands for several metrics. Give each figure under its own, as in {metric.name}.")
        if metric.is_share and (
            not all(0 <= value <= 100 for value in values.values()) or 0 < max(values.values(), default=0) < 1
        ):
            raise InputError(f"give its {name} in percent, from 0 to 100, as in 74.2.")
        for subgroup, value in values.items():
            pairs = [] if subgroup == OVERALL else [pair.split("=", 1) for pair in subgroup.split(",")]
            if any(len(pair) != 2 for pair in pairs):
                raise InputError(f'the subgroup "{subgroup}" should be "{OVERALL}", or like "domain=aerial".')
            yield Figure(
                benchmark=benchmark.name,
                model=model,
                group={tag.strip().lower(): text.strip() for tag, text in pairs},
                metric=metric.name,
                definition=metric,
                value=round(value / 100, 12) if metric.is_share else value,
                n=None,
                n_ok=None,
                signature=f"{SIGNATURE}|{about['citation']}",
            )
