"""One model's scores on one benchmark, ready to aggregate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.protocols import signature
from groundscore.scoring.statistic import Statistic, built_in_columns

# A miss is stored as null, since it says neither. Like any miss, it counts as the wrong answer.
_ANSWERED_EMPTY = pl.when(pl.col("box_iou") >= 0).then(pl.coalesce("answered_empty", "has_target"))


class Subset(NamedTuple):
    """How a result's samples were chosen. Each of its figures gets these fields."""

    where: str | None = None
    answered_by: str | None = None
    on_own_samples: bool = False


@dataclass(frozen=True, eq=False)
class Result:
    benchmark: Benchmark
    model: str
    frame: pl.DataFrame  # One row per sample, in the benchmark's order: the sample, its tags and its statistics.
    statistics: Sequence[Statistic] = ()  # Those that were computed. The columns of other built-in ones are null.
    unanswerable: frozenset[str] = frozenset()  # The statistics that none of the model's rows can answer.
    signature_fields: Mapping[str, str] = field(default_factory=dict)
    about: Mapping[str, Any] = field(default_factory=dict)
    subset: Subset = field(default_factory=Subset)
    warnings: Sequence[str] = ()  # On how its samples were chosen.

    @property
    def signature(self) -> str:
        return signature(self.benchmark.info, self.signature_fields)

    @property
    def statistic_columns(self) -> list[str]:
        """A tag may have the name of a column that is not computed, and then stands in its place."""
        names = built_in_columns() | {name: kind for one in self.statistics for name, kind in one.columns.items()}
        return [name for name in names if name not in self.benchmark.tag_names]


@cache
def _null_columns() -> dict[str, pl.Expr]:
    """One for each column of a built-in statistic. Making them takes longer than reading a small result."""
    kinds = pl.DataFrame(pa.schema(built_in_columns()).empty_table()).schema
    return {name: pl.lit(None, kind).alias(name) for name, kind in kinds.items()}


def make_result(
    benchmark: Benchmark,
    model: str,
    scores: pl.DataFrame,
    statistics: Sequence[Statistic],
    *,
    signature_fields: Mapping[str, str],
    about: Mapping[str, Any],
) -> Result:
    """Join scores to their samples, row for row, and apply the two rules that span rows.

    In a benchmark of several tasks, a statistic keeps to its own tasks. And a statistic that no row can answer is
    null throughout, rather than a column of misses.
    """
    frame = benchmark.frame.hstack(scores.drop("sample_id", strict=False))
    present = set(frame.columns)
    frame = frame.with_columns(nulls for name, nulls in _null_columns().items() if name not in present)
    frame = frame.with_columns(answered_empty=_ANSWERED_EMPTY)
    unanswerable = set()
    for statistic in statistics:
        if frame[statistic.first_column].null_count() == len(frame):
            continue
        applies = pl.col(statistic.first_column).is_not_null()
        at_home = benchmark.tasks.keys() & set(statistic.home_tasks)
        leaves_out_tasks = 0 < len(at_home) < len(benchmark.tasks)
        if leaves_out_tasks:
            applies &= pl.col("task").is_in(statistic.home_tasks)
        has_unable_rows = not frame[statistic.able_column].all()
        # None if no row says anything of what the model can answer.
        if has_unable_rows and frame.select(pl.col(statistic.able_column).filter(applies).max()).item() is False:
            unanswerable.add(statistic.name)
            applies = pl.lit(False)
        if leaves_out_tasks or statistic.name in unanswerable:
            frame = frame.with_columns(pl.when(applies).then(name).name.keep() for name in statistic.columns)
    return Result(benchmark, model, frame, statistics, frozenset(unanswerable), signature_fields, about)
