"""What failures cost: a metric's value once those samples have the statistics of a perfect prediction."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from groundscore.core.arrays import Ints
from groundscore.schemas.names import MISSES, OK
from groundscore.scoring.aggregate import GROUP, Reduction
from groundscore.scoring.error_kinds import KINDS, NO_ERROR
from groundscore.scoring.metrics import Metric, Ranked, Sums
from groundscore.scoring.results import Result
from groundscore.scoring.statistic import TRUE_PIXELS
from groundscore.scoring.statistics.average_precision import mean_over_classes

_KIND = "Kind"  # With a capital, which no tag has.
# A metric's value once the samples of these kinds are perfect.
_Mended = Callable[[Sequence[int]], float | None]


@dataclass(frozen=True, kw_only=True)
class Costs:
    """Gains in the metric's own unit. They are positive where it gets better, so also where an error shrinks."""

    by_kind: dict[str, float]
    of_all: float  # With every failure mended at once.
    shortfall: float  # With every sample perfect, even those that count as right.

    @property
    def is_additive(self) -> bool:
        return math.isclose(sum(self.by_kind.values()), self.of_all, rel_tol=1e-9, abs_tol=1e-9)

    @property
    def adds_up(self) -> bool:
        """Whether the kinds' costs make up the whole shortfall."""
        return math.isclose(sum(self.by_kind.values()), self.shortfall, rel_tol=1e-9, abs_tol=1e-9)


def perfect_frame(result: Result, true_px: Ints) -> pl.DataFrame:
    """The result's frame as it would be for the truth itself. `true_px` holds the true pixels that count."""
    frame, status = result.frame, pl.col("status")
    perfect = [
        pl.when(pl.col(statistic.first_column).is_not_null()).then(value.cast(frame.schema[name])).alias(name)
        for statistic in result.statistics
        if statistic.perfect and frame[statistic.first_column].null_count() < len(frame)
        for name, value in statistic.perfect(result.benchmark.protocol).items()
    ]
    answered = pl.when(status.is_in(MISSES)).then(pl.lit(OK)).otherwise(status)
    pixels = pl.Series(TRUE_PIXELS.meta.output_name(), true_px)
    return frame.with_columns(pixels).with_columns(*perfect, status=answered).drop(pixels.name)


def error_costs(result: Result, perfect: pl.DataFrame, kinds: Ints, metric: Metric) -> Costs | None:
    """None if the metric has no value, or rests on a statistic that does not state its perfect values."""
    formula = metric.formula(result.benchmark.protocol)
    if result.frame.is_empty() or metric.statistic.perfect is None:
        return None
    if isinstance(formula, Ranked):
        mended = _mended_ap(result.frame, perfect, kinds, formula)
    else:
        mended = _mended_sums(result, perfect, kinds, formula)
    occurring = np.flatnonzero(np.bincount(kinds, minlength=NO_ERROR)[:NO_ERROR]).tolist()
    choices = [[], occurring, [*occurring, NO_ERROR], *([kind] for kind in occurring)]
    merits = [metric.merit(value) for value in map(mended, choices) if value is not None]
    if len(merits) < len(choices):
        return None
    _, of_all, shortfall, *gains = (merit - merits[0] for merit in merits)
    by_number = dict(zip(occurring, gains, strict=True))
    by_kind = {name: by_number.get(number, 0.0) for number, name in enumerate(KINDS)}
    return Costs(by_kind=by_kind, of_all=of_all, shortfall=shortfall)


def _mended_sums(result: Result, perfect: pl.DataFrame, kinds: Ints, formula: Sums) -> _Mended:
    """The terms are summed once for each kind, so that trying a choice of kinds touches no sample."""
    reduction = Reduction.of(result, formula, ())
    actual, ideal = (
        reduction.sums(frame.with_columns(pl.Series(_KIND, kinds)), [_KIND]) for frame in (result.frame, perfect)
    )

    def mended(chosen: Sequence[int]) -> float | None:
        is_chosen = pl.col(_KIND).is_in(chosen)
        cells = pl.concat([actual.filter(~is_chosen), ideal.filter(is_chosen)]).with_columns(pl.lit(0).alias(GROUP))
        sums = cells.sort(_KIND, maintain_order=True).group_by(GROUP, *reduction.levels, maintain_order=True)
        value: float | None = reduction.values(sums.agg(pl.col(formula.names).sum()), [GROUP])["value"].item()
        return value

    return mended


def _mended_ap(actual: pl.DataFrame, perfect: pl.DataFrame, kinds: Ints, formula: Ranked) -> _Mended:
    def mended(chosen: Sequence[int]) -> float | None:
        is_chosen = pl.Series(np.isin(kinds, chosen))
        detections = perfect[formula.detections].zip_with(is_chosen, actual[formula.detections])
        return mean_over_classes(pl.DataFrame([detections, actual[formula.objects]]), formula)

    return mended
