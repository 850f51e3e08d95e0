"""Paired differences: two results on the same samples and the same resamples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from groundscore.analysis.bootstrap import Draws, Resampler
from groundscore.analysis.significance import LEVEL, holm, t_critical, t_tail
from groundscore.core.arrays import Bools
from groundscore.core.errors import InputError
from groundscore.schemas.names import INCOMPLETE, UNSCORED
from groundscore.scoring.aggregate import Figure, aggregate, groups_of
from groundscore.scoring.metrics import Metric, Sums
from groundscore.scoring.results import Result

_ROUNDING = 1e-12  # A difference or an error under this is floating-point noise.


@dataclass(kw_only=True)
class Difference(Figure):
    """`value` is `first` minus `second`."""

    first: float | None
    second: float | None
    p: float | None = None  # Corrected by Holm's method for all differences in its table.
    p_uncorrected: float | None = None

    @property
    def is_significant(self) -> bool:
        return self.p is not None and self.p < LEVEL


class PairedTest(NamedTuple):
    margin: float  # Half the width of the 95% interval.
    p: float  # Two-sided.


def paired_test(difference: float, first: Draws, second: Draws, differing: int | None = None) -> PairedTest | None:
    """Student's t test of a difference, on the bootstrap's standard error. None if there are too few clusters.

    A difference that rests on `differing` clusters can be no more significant than a sign test on them.
    """
    clusters = min(first.clusters, second.clusters)
    error = Draws(first.values - second.values, clusters).standard_error()
    if error is None:
        return None
    p = 1.0
    if abs(difference) >= _ROUNDING:
        p = 2 * t_tail(abs(difference) / max(error, _ROUNDING), clusters - 1)
    signs = clusters if differing is None else differing
    sign_test_p = 2.0 ** (1 - min(1000, signs))
    return PairedTest(margin=t_critical(clusters - 1) * error, p=min(1.0, max(p, sign_test_p)))


def _on_samples_scored_by(result: Result, other: Result) -> Result:
    """The result without the statistics of the samples that the other has not scored."""
    lacking = other.frame["status"].is_in(UNSCORED)
    if not lacking.any():
        return result
    own_status = result.frame["status"]
    status = other.frame["status"].zip_with(lacking & ~own_status.is_in(INCOMPLETE), own_status)
    blanked = (pl.when(~lacking).then(column).name.keep() for column in result.statistic_columns)
    return replace(result, frame=result.frame.with_columns(*blanked, status=status))


def differences(
    first: Result, second: Result, metrics: Sequence[Metric], groupings: Sequence[Sequence[str]]
) -> list[Difference]:
    """Each figure of `first` minus that of `second`, on the samples that both have scored.

    The two results' rows must correspond. The p-values are uncorrected until `correct_all` is called.
    """
    if first.signature != second.signature:
        raise InputError(
            f"{first.model} and {second.model} were scored under different rules, so they cannot be compared:\n"
            f"  {first.signature}\n  {second.signature}\nScore both from the same kind of predictions, in one run."
        )
    first, second = _on_samples_scored_by(first, second), _on_samples_scored_by(second, first)
    resampler = Resampler(first.frame["cluster"])
    rows = []
    for first_figure, second_figure, first_draws, second_draws, differing in zip(
        aggregate(first, metrics, groupings),
        aggregate(second, metrics, groupings),
        resampler.draws(first, metrics, groupings),
        resampler.draws(second, metrics, groupings),
        _differing_clusters(first, second, resampler, metrics, groupings),
        strict=True,
    ):
        row = _subtract(first_figure, second_figure)
        rows.append(row)
        if row.value is None or first_draws is None or second_draws is None:
            continue
        if test := paired_test(row.value, first_draws, second_draws, differing):
            row.p_uncorrected = test.p
            row.low, row.high = row.value - test.margin, row.value + test.margin
            if row.definition.is_share:
                row.low, row.high = max(row.low, -1.0), min(row.high, 1.0)
    return rows


def _subtract(first: Figure, second: Figure) -> Difference:
    fields: dict[str, Any] = vars(first) | {
        "value": None if first.value is None or second.value is None else first.value - second.value,
        "model": f"{first.model} - {second.model}",
        "n_ok": min(first.n_ok or 0, second.n_ok or 0),
    }
    return Difference(**fields, first=first.value, second=second.value)


def correct_all(rows: list[Difference]) -> list[Difference]:
    """Set each row's `p`, by Holm's method over all of them. Returns the same rows."""
    for row, p in zip(rows, holm([row.p_uncorrected for row in rows]), strict=True):
        row.p = p
    return rows


def _differing_clusters(
    first: Result, second: Result, resampler: Resampler, metrics: Sequence[Metric], groupings: Sequence[Sequence[str]]
) -> list[int]:
    """For each figure, the number of clusters in which the two results differ at all."""
    differing_rows = [_differing_rows(first, second, metric) for metric in metrics]
    counts = []
    for by in groupings:
        by_metric = [resampler.clusters_in(groups_of(first, by), rows) for rows in differing_rows]
        counts += np.column_stack(by_metric).ravel().tolist()
    return counts


def _differing_rows(first: Result, second: Result, metric: Metric) -> Bools:
    formula = metric.formula(first.benchmark.protocol)
    if not isinstance(formula, Sums):
        return np.zeros(len(first.frame), bool)
    one, other = (formula.of_rows(result.frame).cast(pl.Float64).fill_null(0).to_numpy() for result in (first, second))
    differs: Bools = (one != other).any(axis=1)
    return differs


def sample_values(result: Result, metric: Metric) -> pl.Series | None:
    """The metric on each sample alone; None if it does not add up."""
    formula = metric.formula(result.benchmark.protocol)
    if not isinstance(formula, Sums):
        return None
    if formula.of_one is not None:
        return result.frame.select(value=formula.of_one.cast(pl.Float64))["value"]
    terms = formula.of_rows(result.frame).cast(pl.Float64).fill_null(0)
    return terms.select(value=formula.combine(*map(pl.col, formula.names)))["value"]


def changed_most(first: Result, second: Result, metric: Metric, most: int) -> pl.DataFrame:
    """The samples on which the two results differ most in the metric, largest first."""
    first_values, second_values = sample_values(first, metric), sample_values(second, metric)
    if first_values is None or second_values is None:
        return pl.DataFrame()
    rows = first.frame.select(
        "sample_id", "prompt", first=first_values, second=second_values, difference=first_values - second_values
    )
    changed = rows.filter(pl.col("difference") != 0)
    return changed.sort(pl.col("difference").abs(), descending=True, maintain_order=True).head(most)


class _Ranked(NamedTuple):
    value: float
    figure: Figure
    draws: Draws


def mark_ties(figures: Sequence[Figure], draws: Sequence[Draws | None]) -> None:
    """Flag the figures that a paired test cannot tell from the best of their subgroup and metric."""
    comparable: dict[tuple[str, str, str], list[_Ranked]] = {}
    for figure, drawn in zip(figures, draws, strict=True):
        if figure.value is not None and drawn is not None and figure.is_ranked:
            key = (figure.subgroup, figure.metric, figure.signature)
            comparable.setdefault(key, []).append(_Ranked(figure.value, figure, drawn))
    for rivals in comparable.values():
        best, *others = sorted(rivals, key=lambda rival: -rival.figure.definition.merit(rival.value))
        tests = [paired_test(other.value - best.value, other.draws, best.draws) for other in others]
        p_values = holm([test.p if test else None for test in tests])
        for other, p in zip(others, p_values, strict=True):
            other.figure.ties_best = other.value != best.value and (p is None or p >= LEVEL)
