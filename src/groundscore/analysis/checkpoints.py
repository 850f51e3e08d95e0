"""Choosing a model's checkpoint, and averaging over its seeds. These functions take figures and give figures."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from groundscore.core.errors import InputError
from groundscore.scoring.aggregate import Figure

# Sums in another order differ in their last digits, which must not decide a tie.
_DIGITS = 12
# What JSON, CSV and frames have of a `Summary`, after the columns of any figure.
ADDED_COLUMNS: dict[str, Any] = {
    "std": float,
    "n_models": int,
    "models": list[str],
    "chosen": list[str],
    "chosen_on": str,
}


@dataclass(kw_only=True)
class Summary(Figure):
    """A figure of a table in which checkpoints were chosen or seeds averaged."""

    models: list[str] = field(default_factory=list)  # The stored models whose values went into it.
    values: list[float] = field(default_factory=list)  # For a mean, the value of each of them.
    std: float | None = None  # The sample standard deviation of those values, if there are several.
    chosen: list[str] = field(default_factory=list)  # The checkpoint of each of those models.
    chosen_on: str | None = None  # As in "val:ciou".

    @classmethod
    def of(cls, figure: Figure, **changes: Any) -> "Summary":
        fields: dict[str, Any] = {"models": [] if figure.value is None else [figure.model]}
        return cls(**fields | vars(figure) | changes)

    @property
    def n_models(self) -> int:
        return len(self.models)

    def to_json(self) -> dict[str, Any]:
        plain = {name: value for name, value in super().to_json().items() if name not in (*ADDED_COLUMNS, "values")}
        return plain | {name: getattr(self, name) for name in ADDED_COLUMNS}


def can_be_chosen(figure: Figure | None) -> bool:
    """Whether it has a value that covers all samples."""
    return figure is not None and figure.value is not None and figure.complete and not figure.is_partial


def best_figure(candidates: Iterable[Figure]) -> Figure | None:
    """The best in its metric's direction, and of equal ones the first. None if none can be chosen."""
    usable = [figure for figure in candidates if can_be_chosen(figure)]
    _check_comparable(usable)
    return max(usable, key=lambda figure: round(figure.definition.merit(figure.value or 0), _DIGITS), default=None)


def mean_figures(name: str, seeds: Sequence[Sequence[Figure]]) -> list[Summary]:
    """The mean and spread of each subgroup and metric. `seeds` has each seed's figures; none if it lacks a result."""
    cells: dict[tuple[object, ...], list[Figure]] = {}
    for figures in seeds:
        for figure in figures:
            cells.setdefault((figure.benchmark, *figure.group.items(), figure.metric), []).append(figure)
    return [_mean_figure(name, figures, len(seeds)) for figures in cells.values()]


def _mean_figure(name: str, figures: list[Figure], seeds: int) -> Summary:
    """It is complete only if every seed's figure is, and its coverage is that of the seed with the most misses."""
    values = {figure.model: figure.value for figure in figures if figure.value is not None}
    _check_comparable([figure for figure in figures if figure.model in values])
    # A metric that applies to none of the seeds lacks nothing.
    has_all = len(values or figures) == seeds
    # All counts come from one seed, since a condition on their own scores gives the seeds different samples.
    were_run = [figure for figure in figures if figure.n_skipped < (figure.n or 0)]
    worst = max(were_run or figures, key=lambda figure: (figure.n_missed, -(figure.n_ok or 0)))
    readings = dict.fromkeys(figure.mask_reading or "no option" for figure in figures)
    return Summary.of(
        next((figure for figure in figures if figure.model in values), worst),
        model=name,
        models=list(values),
        values=list(values.values()),
        value=statistics.fmean(values.values()) if values else None,
        std=statistics.stdev(values.values()) if len(values) > 1 else None,
        complete=has_all and all(figure.complete for figure in figures),
        n=worst.n,
        n_ok=worst.n_ok,
        n_scored=min(figure.n_scored or 0 for figure in figures if figure.n == worst.n),
        mask_reading="; or ".join(readings) if any(figure.mask_reading for figure in figures) else None,
        n_skipped=worst.n_skipped,
        is_partial=any(figure.is_partial for figure in figures),
        low=None,
        high=None,
        ties_best=False,
    )


def _check_comparable(figures: Sequence[Figure]) -> None:
    by_signature = {figure.signature: figure.model for figure in figures}
    if len(by_signature) > 1:
        both = " and ".join(f"{model} ({signature})" for signature, model in list(by_signature.items())[:2])
        raise InputError(
            f"on {figures[0].benchmark}, the signatures of {both} differ, so their figures are not comparable. "
            "Score them alike, or leave one out with --model."
        )
