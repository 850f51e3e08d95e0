"""The aggregate stage: from per-sample statistics to a metric's value in each subgroup."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from groundscore.core.arrays import Bools, Ints
from groundscore.schemas.names import INCOMPLETE, OK, VALUE_ORDERS
from groundscore.scoring.bins import Binned
from groundscore.scoring.metrics import Metric, Ranked, Sums
from groundscore.scoring.protocols import signature
from groundscore.scoring.results import Result
from groundscore.scoring.statistics.average_precision import mean_over_classes

GROUP = "Group"  # With a capital, which no tag has.
FILTER_FIELDS = ("where", "answered_by")


@dataclass(kw_only=True)
class Figure:
    """One metric of one model on one subgroup."""

    benchmark: str
    model: str
    group: dict[str, str | None]
    metric: str
    definition: Metric = field(repr=False)  # The metric of that name.
    value: float | None
    n: int | None
    n_ok: int | None
    complete: bool = True
    low: float | None = None
    high: float | None = None
    signature: str
    n_scored: int | None = None  # Of the `n` samples, those that this metric rests on.
    mask_reading: str | None = None  # The options that the model's masks went through, such as a threshold.
    n_skipped: int = 0
    is_partial: bool = False  # Some samples that this metric would cover were skipped.
    ties_best: bool = False  # A paired test cannot tell it from the best.
    on_own_samples: bool = False  # The model's own scores chose its samples, so other models have other ones.
    where: str | None = None  # The filters that chose its samples, if it does not cover the whole benchmark.
    answered_by: str | None = None

    @property
    def is_ranked(self) -> bool:
        """Whether it covers the same samples as the other models' figures."""
        return self.complete and not self.is_partial and not self.on_own_samples

    @property
    def n_missed(self) -> int:
        """The samples that were neither ok nor skipped."""
        return (self.n or 0) - (self.n_ok or 0) - self.n_skipped

    @property
    def subgroup(self) -> str:
        return subgroup_name(self.group)

    def to_json(self) -> dict[str, Any]:
        internal = ("definition", "n_skipped", "is_partial", "ties_best", "on_own_samples")
        return without_unused_filters({name: value for name, value in vars(self).items() if name not in internal})


def without_unused_filters(row: dict[str, Any]) -> dict[str, Any]:
    """A row of JSON names a filter only if there is one."""
    return {name: value for name, value in row.items() if value is not None or name not in FILTER_FIELDS}


def subgroup_name(group: dict[str, str | None]) -> str:
    return ",".join(f"{tag}={value or ''}" for tag, value in group.items())


def _label(name: str, value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(name, Binned):
        return name.label(value)
    return str(value).lower().removesuffix(".0")


def distinct(frame: pl.DataFrame, names: Sequence[str]) -> tuple[pl.DataFrame, Ints]:
    """The distinct values of these columns, sorted, and each row's place among them."""
    if list(names) == [GROUP]:
        return pl.DataFrame({GROUP: np.arange(frame[GROUP].to_numpy().max() + 1)}), frame[GROUP].to_numpy()
    keys = []
    for name in names:
        if name in VALUE_ORDERS and frame[name].dtype == pl.String:
            keys.append(
                pl.col(name)
                .replace_strict({v: at for at, v in enumerate(VALUE_ORDERS[name])}, default=None)
                .alias(f"Order of {name}")
            )
        keys.append(pl.col(name))
    values = frame.select(names).unique().sort(keys, nulls_last=True)
    if len(names) == 1 and frame[names[0]].dtype == pl.String:  # As an enum, it takes no join.
        known = values.to_series().drop_nulls()
        places = frame[names[0]].cast(pl.Enum(known)).to_physical().cast(pl.Int64).fill_null(len(known))
        return values, places.to_numpy()
    numbered = values.with_columns(Place=np.arange(len(values)))
    joined = frame.select(names).join(numbered, names, nulls_equal=True, maintain_order="left")
    return values, joined["Place"].to_numpy()


def number_groups(frame: pl.DataFrame, by: Sequence[str]) -> tuple[pl.DataFrame, list[dict[str, str | None]]]:
    """The frame with each row's group number in `GROUP`, and the groups in sorted order."""
    if not by:
        return frame.with_columns(pl.lit(0, pl.Int64).alias(GROUP)), [{}]
    columns = pl.DataFrame([name.places(frame[name]) if isinstance(name, Binned) else frame[name] for name in by])
    groups, numbers = distinct(columns, columns.columns)
    named = [dict(zip(columns.columns, map(_label, by, row), strict=True)) for row in groups.iter_rows()]
    return frame.with_columns(pl.Series(GROUP, numbers)), named


def _undrawn_classes(result: Result, by: Sequence[str], fold: str, label: str) -> pl.DataFrame:
    """`GROUP`, the fold, and in `Undrawn` the number of its classes that no episode drew.

    It has a row only where a group holds all of a fold's episodes, and none of them is pending.
    """
    benchmark = result.benchmark
    classes = pl.col(fold).cast(pl.String).replace_strict(benchmark.info.classes_per_fold, default=None)
    folds = benchmark.frame.group_by(fold).agg(Episodes=pl.len(), Undrawn=classes.first() - pl.col(label).n_unique())
    finished = number_groups(result.frame, by)[0].filter(~pl.col("status").is_in(INCOMPLETE))
    held = finished.group_by(GROUP, fold).agg(Episodes=pl.len())
    return held.join(folds, [fold, "Episodes"]).select(GROUP, fold, "Undrawn")


@dataclass(frozen=True, eq=False)
class Reduction:
    """How a metric that adds up gets from rows to sums per cell, and from those to one value per group."""

    formula: Sums
    levels: tuple[str, ...]  # Averaged over in turn, the last first.
    undrawn: pl.DataFrame | None  # As `_undrawn_classes` gives them. They count 0 in the mean over classes.

    @classmethod
    def of(cls, result: Result, formula: Sums, by: Sequence[str]) -> "Reduction":
        folds = result.benchmark.protocol.mean_over
        levels = tuple(level for level in (folds, formula.within) if level and level in result.frame.columns)
        # A class's own figure is no mean over classes, even where it is the only one that its fold drew.
        has_undrawn = len(levels) == 2 and levels[1] not in by and result.benchmark.info.classes_per_fold
        return cls(formula, levels, _undrawn_classes(result, by, *levels) if has_undrawn else None)

    def sums(self, frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """The sum of each term for each value of `keys` and of the levels."""
        names = list(dict.fromkeys([*keys, *self.levels]))
        cells, cell = distinct(frame, names)
        terms = self.formula.of_rows(frame)
        sums = {}
        # In row order and in 64 bits. polars' own sum varies in its last digits with the timing of its threads.
        for term in terms:
            values = term.cast(pl.Float64 if term.dtype.is_float() else pl.Int64).fill_null(0).to_numpy()
            sums[term.name] = np.zeros(len(cells), values.dtype)
            np.add.at(sums[term.name], cell, values)
        return cells.with_columns(**sums)

    def values(self, sums: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """One row of `keys` and `value` for each of their values. `GROUP` is among the keys."""
        values = sums.select(*keys, *self.levels, value=self.formula.combine(*map(pl.col, self.formula.names)))
        # A metric of a user's may divide by a sum of 0.
        values = values.with_columns(value=pl.when(pl.col("value").cast(pl.Float64).is_finite()).then("value"))
        for depth in reversed(range(len(self.levels))):
            mean = pl.col("value").mean()
            if self.undrawn is not None and depth == 1:
                values = values.join(self.undrawn, [GROUP, self.levels[0]], "left", maintain_order="left")
                absent = pl.col("Undrawn").first().fill_null(0)
                mean = mean * pl.col("value").count() / (pl.col("value").count() + absent)
            values = values.group_by(*keys, *self.levels[:depth], maintain_order=True).agg(value=mean)
        return values


def contributes(terms: pl.DataFrame) -> Bools:
    """The rows that add anything to a metric's sums."""
    return terms.select(pl.any_horizontal(pl.all().cast(pl.Float64).fill_null(0) != 0)).to_series().to_numpy()


def _scored_rows(result: Result, metric: Metric) -> Bools:
    formula = metric.formula(result.benchmark.protocol)
    if isinstance(formula, Ranked):
        return result.frame[formula.objects].is_not_null().to_numpy()
    return contributes(formula.of_rows(result.frame))


def _values(result: Result, frame: pl.DataFrame, metric: Metric, by: Sequence[str]) -> dict[int, float | None]:
    formula = metric.formula(result.benchmark.protocol)
    if isinstance(formula, Ranked):
        groups = frame.select(GROUP, formula.detections, formula.objects).partition_by(GROUP, as_dict=True)
        return {number: mean_over_classes(rows, formula) for (number,), rows in groups.items()}
    reduction = Reduction.of(result, formula, by)
    return dict(reduction.values(reduction.sums(frame, [GROUP]), [GROUP]).iter_rows())


def _signature(result: Result, metric: Metric) -> str:
    info = result.benchmark.info
    return signature(info, {**result.signature_fields, **metric.signature_fields(info)})


def _figure_of_no_samples(result: Result, metric: Metric) -> Figure:
    """A condition on each model's own scores may leave one of them no sample. Its row stays in the table."""
    return Figure(
        benchmark=result.benchmark.name,
        model=result.model,
        group={},
        metric=metric.name,
        definition=metric,
        value=None,
        n=0,
        n_ok=0,
        n_scored=0,
        signature=_signature(result, metric),
        **result.subset._asdict(),
    )


def aggregate(result: Result, metrics: Sequence[Metric], groupings: Sequence[Sequence[str]]) -> list[Figure]:
    """A figure for each grouping's groups and each metric, in that order."""
    if result.frame.is_empty():
        return [_figure_of_no_samples(result, metric) for by in groupings if not by for metric in metrics]
    figures, status = [], pl.col("status")
    signatures = {metric.name: _signature(result, metric) for metric in metrics}
    scored = {metric.name: _scored_rows(result, metric) for metric in metrics}
    for by in groupings:
        frame, groups = number_groups(result.frame, by)
        group = frame[GROUP].to_numpy()
        own_counts = {name: np.bincount(group[rows], minlength=len(groups)) for name, rows in scored.items()}
        values = {metric.name: _values(result, frame, metric, by) for metric in metrics}
        counts = frame.group_by(GROUP).agg(
            n=pl.len(),
            ok=(status == OK).sum(),
            open=status.is_in(INCOMPLETE).any(),
            skip=(status == "skipped").sum(),
            tasks=pl.col("task").filter(status == "skipped").unique(),
        )
        for number, size, n_ok, incomplete, n_skipped, skipped_tasks in counts.sort(GROUP).iter_rows():
            figures += [
                Figure(
                    benchmark=result.benchmark.name,
                    model=result.model,
                    group=groups[number],
                    metric=metric.name,
                    definition=metric,
                    value=values[metric.name].get(number),
                    n=size,
                    n_ok=n_ok,
                    complete=not incomplete,
                    signature=signatures[metric.name],
                    n_scored=int(own_counts[metric.name][number]),
                    mask_reading=result.about.get("mask_reading"),
                    n_skipped=n_skipped,
                    is_partial=metric.statistic.covers_any(skipped_tasks),
                    **result.subset._asdict(),
                )
                for metric in metrics
            ]
    return figures
