"""The aggregate stage: from per-sample statistics to a metric's value in each subgroup."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import methodcaller
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import numpy.typing as npt
import polars as pl

from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.threads import in_order
from groundscore.schemas.names import INCOMPLETE, OK, VALUE_ORDERS
from groundscore.scoring.benchmark import Benchmark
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


class Groups(NamedTuple):
    """One grouping of a result's samples."""

    of_row: Ints
    names: list[dict[str, str | None]]


# A benchmark's models mostly have the same samples, so its last groups of each grouping are kept, with their source.
_last_groups = WeakKeyDictionary[Benchmark, dict[tuple[Any, ...], tuple[pl.DataFrame, Groups]]]()


def groups_of(result: Result, by: Sequence[str]) -> Groups:
    """As `number_groups` gives them."""
    if not by:
        return Groups(np.zeros(len(result.frame), np.int64), [{}])
    known, columns = _last_groups.setdefault(result.benchmark, {}), pl.DataFrame([result.frame[name] for name in by])
    key = tuple((name, name.edges, name.is_whole) if isinstance(name, Binned) else name for name in by)
    source, groups = known.get(key, (None, None))
    if source is None or groups is None or source.schema != columns.schema or not source.equals(columns):
        numbered, names = number_groups(columns, by)
        groups = Groups(numbered[GROUP].to_numpy(), names)
        known[key] = columns, groups
    return groups


Terms = list[npt.NDArray[Any]]


def terms_of(formula: Sums, frame: pl.DataFrame) -> Terms:
    """Each of a metric's terms, with a value for each row: in 64 bits, and 0 where the row adds nothing."""
    terms = []
    for term in formula.of_rows(frame):
        values = term.cast(pl.Float64 if term.dtype.is_float() else pl.Int64)
        terms.append((values.fill_null(0) if values.has_nulls() else values).to_numpy())
    return terms


def contributes(terms: Terms) -> Bools:
    """The rows that add anything to a metric's sums."""
    counted: Bools = np.any([term != 0 for term in terms], axis=0)
    return counted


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

    def cells(self, result: Result, groups: Groups) -> tuple[pl.DataFrame, Ints]:
        """The sorted values of `GROUP` and the levels, within which terms are summed, and each row's place there."""
        if not self.levels:
            return pl.Series(GROUP, np.arange(len(groups.names))).to_frame(), groups.of_row
        frame = result.frame.select(*self.levels).with_columns(pl.Series(GROUP, groups.of_row))
        return distinct(frame, [GROUP, *self.levels])

    def sums(self, frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """The sum of each term for each value of `keys` and of the levels."""
        cells, cell_of_row = distinct(frame, list(dict.fromkeys([*keys, *self.levels])))
        return self.sums_in(cells, cell_of_row, terms_of(self.formula, frame))

    def sums_in(self, cells: pl.DataFrame, cell_of_row: Ints, terms: Terms) -> pl.DataFrame:
        """In row order, since polars' own sum varies in its last digits with the timing of its threads."""
        columns = []
        for name, term in zip(self.formula.names, terms, strict=True):
            sums = np.zeros(len(cells), term.dtype)
            np.add.at(sums, cell_of_row, term)
            columns.append(pl.Series(name, sums))
        return cells.hstack(columns)

    def values(self, sums: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """One row of `keys` and `value` for each of their values. `GROUP` is among the keys."""
        value = self.formula.of_sums
        # A metric of a user's may divide by a sum of 0.
        values = sums.select(*keys, *self.levels, value=pl.when(value.cast(pl.Float64).is_finite()).then(value))
        for depth in reversed(range(len(self.levels))):
            mean = pl.col("value").mean()
            if self.undrawn is not None and depth == 1:
                values = values.join(self.undrawn, [GROUP, self.levels[0]], "left", maintain_order="left")
                absent = pl.col("Undrawn").first().fill_null(0)
                mean = mean * pl.col("value").count() / (pl.col("value").count() + absent)
            values = values.group_by(*keys, *self.levels[:depth], maintain_order=True).agg(value=mean)
        return values


def combined(formula: Sums, sums: Sequence[Floats]) -> Floats:
    """From an array of sums for each term to the metric's values, which are NaN where it has none."""
    flat = pl.DataFrame([pl.Series(name, one.ravel()) for name, one in zip(formula.names, sums, strict=True)])
    values = flat.select(formula.of_sums.cast(pl.Float64)).to_series().to_numpy()
    return np.where(np.isfinite(values), values, np.nan).reshape(sums[0].shape)


class _MetricOnRows:
    """What a metric needs of a result's rows, computed once for all groupings."""

    def __init__(self, result: Result, metric: Metric) -> None:
        self._result, self._formula = result, metric.formula(result.benchmark.protocol)
        self.is_ranked = isinstance(self._formula, Ranked)
        if isinstance(self._formula, Ranked):
            self.scored_rows: Bools = result.frame[self._formula.objects].is_not_null().to_numpy()
        else:
            self._terms = terms_of(self._formula, result.frame)
            self.scored_rows = contributes(self._terms)

    def values(self, by: Sequence[str], groups: Groups) -> dict[int, float | None]:
        result, formula = self._result, self._formula
        if isinstance(formula, Ranked):
            frame = result.frame.select(formula.detections, formula.objects, pl.Series(GROUP, groups.of_row))
            # Partitioning copies every detection, even where there is one group.
            is_one = frame[GROUP].n_unique() == 1
            parts = {(frame[GROUP][0],): frame} if is_one else frame.partition_by(GROUP, as_dict=True)
            return {number: mean_over_classes(rows, formula) for (number,), rows in parts.items()}
        reduction = Reduction.of(result, formula, by)
        sums = reduction.sums_in(*reduction.cells(result, groups), self._terms)
        return dict(reduction.values(sums, [GROUP]).iter_rows())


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
    on_rows = {metric.name: _MetricOnRows(result, metric) for metric in metrics}
    # Ranking all detections takes long enough to be worth threads.
    mapper = in_order if any(one.is_ranked for one in on_rows.values()) else map
    flags = result.frame.select(ok=status == OK, open=status.is_in(INCOMPLETE), skipped=status == "skipped")
    is_ok, is_open, is_skipped = (flag.to_numpy() for flag in flags)
    for by in groupings:
        groups = groups_of(result, by)
        own_counts = {name: _counts(groups, one.scored_rows) for name, one in on_rows.items()}
        values = dict(zip(on_rows, mapper(methodcaller("values", by, groups), on_rows.values()), strict=True))
        skipped_tasks = _tasks_by_group(result, groups, is_skipped)
        counts = (_counts(groups, rows) for rows in (slice(None), is_ok, is_open, is_skipped))
        for number, (size, n_ok, incomplete, n_skipped) in enumerate(zip(*counts, strict=True)):
            figures += [
                Figure(
                    benchmark=result.benchmark.name,
                    model=result.model,
                    group=dict(groups.names[number]),
                    metric=metric.name,
                    definition=metric,
                    value=values[metric.name].get(number),
                    n=size,
                    n_ok=n_ok,
                    complete=not incomplete,
                    signature=signatures[metric.name],
                    n_scored=own_counts[metric.name][number],
                    mask_reading=result.about.get("mask_reading"),
                    n_skipped=n_skipped,
                    is_partial=metric.statistic.covers_any(skipped_tasks.get(number, ())),
                    **result.subset._asdict(),
                )
                for metric in metrics
            ]
    return figures


def _counts(groups: Groups, rows: Bools | slice) -> list[int]:
    """How many of these rows each group has."""
    counts: list[int] = np.bincount(groups.of_row[rows], minlength=len(groups.names)).tolist()
    return counts


def _tasks_by_group(result: Result, groups: Groups, rows: Bools) -> dict[int, list[str]]:
    """The tasks of these rows, for each group that has any of them."""
    if not rows.any():
        return {}
    tasks = result.frame.select("task", pl.Series(GROUP, groups.of_row)).filter(rows)
    return dict(tasks.group_by(GROUP).agg(pl.col("task").unique()).iter_rows())
