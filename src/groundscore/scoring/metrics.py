"""What a metric is: polars expressions over per-sample statistics. Provisional as an interface for plug-ins."""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import polars as pl

from groundscore.core.errors import InputError, unknown
from groundscore.core.registry import Registry
from groundscore.files.user_code import describe_exception
from groundscore.schemas.benchmark_info import BenchmarkInfo
from groundscore.scoring.metric_sets import METRIC_SETS
from groundscore.scoring.protocols import Protocol
from groundscore.scoring.statistic import STATISTICS, Statistic, built_in, built_in_columns, built_in_statistics


@dataclass(frozen=True)
class Sums:
    """A metric that adds up: `combine` receives the sum of each per-sample term.

    That makes it exact over any subgroup, and lets the bootstrap work on sums per cluster.
    """

    terms: tuple[pl.Expr, ...]
    combine: Callable[..., pl.Expr]
    within: str | None = None  # Computed for each value of this column, then averaged.
    metric: str = ""  # For messages.
    of_one: pl.Expr | None = None  # Stands for it on a single sample, where `combine` means nothing, as a correlation.

    @property
    def names(self) -> list[str]:
        return [f"Term{number}" for number in range(len(self.terms))]

    @cached_property
    def of_sums(self) -> pl.Expr:
        """The metric's value, from a column of sums for each of `names`."""
        return self.combine(*map(pl.col, self.names))

    def of_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Each sample's terms."""
        terms = frame.select(**dict(zip(self.names, self.terms, strict=True)))
        for term in terms:
            # The sum is the quicker check.
            if term.dtype.is_float() and not math.isfinite(term.sum()) and not term.is_finite().all():
                row = term.is_finite().not_().arg_true()[0]
                raise InputError(
                    f'the metric "{self.metric}" gives {term[row]} for the sample "{frame["sample_id"][row]}". '
                    "Make it give a number there, as with fill_nan(0), or null to leave the sample out."
                )
        return terms


@dataclass(frozen=True)
class AveragePrecision:
    """COCO AP, which ranks detections across samples and so does not add up."""

    detections: str
    objects: str
    threshold_bits: range


@dataclass(frozen=True)
class AverageRecall:
    """COCO AR: each class's share of objects found, averaged over classes and IoU thresholds."""

    detections: str
    objects: str
    limit: int | None = None  # Only detections up to this `rank` count.


Ranked: TypeAlias = AveragePrecision | AverageRecall
Formula: TypeAlias = Sums | Ranked


@dataclass(frozen=True)
class Metric:
    name: str
    needs: str  # The name of the statistic that it is made of.
    define: Callable[..., Formula | pl.Expr]
    about: str
    better: str = "higher"  # "higher", "lower", or "nearer" to zero.
    is_share: bool = True  # Shown in percent.
    threshold: float | None = None
    version: int | str = 1  # Raise it when the same statistics would give another value.
    source: str = ""  # For one in a project's own file, the digest of that file.
    own_statistic: Statistic | None = None  # The one that `needs` names, if it is in no registry.
    paper_name: str = ""  # As papers spell it, without a threshold, if that is not its name.
    limit: int | None = None  # The K of a name that ends in `@K`.

    @property
    def statistic(self) -> Statistic:
        return self.own_statistic or STATISTICS.get(self.needs, where=f'the metric "{self.name}"')

    def formula(self, protocol: Protocol) -> Formula:
        """Where `define` returns an expression, that is each sample's value, and the metric is its mean."""
        arguments: list[Any] = [protocol, *(value for value in (self.threshold, self.limit) if value is not None)]
        if len(inspect.signature(self.define).parameters) < len(arguments):
            arguments.pop(0)
        made = self.define(*arguments)
        formula = mean_of(made) if isinstance(made, pl.Expr) else made
        return replace(formula, metric=self.name) if isinstance(formula, Sums) else formula

    def merit(self, value: float) -> float:
        """Higher is better, whatever the metric."""
        return {"higher": value, "lower": -value, "nearer": -abs(value)}[self.better]

    def signature_fields(self, info: BenchmarkInfo) -> dict[str, str]:
        """What a signature adds for it: any version past the first, and the truth's details that its statistic reads.

        A project's own file has no need of versions, so its digest stands there.
        """
        if self.source:
            return {self.name: self.source[:6]}
        versions = {self.needs: self.statistic.version, self.name: self.version}
        details = {name: info.details[name][:6] for name in self.statistic.truth_details if name in info.details}
        return details | {name: f"v{version}" for name, version in versions.items() if version != 1}


METRICS = Registry[Metric]("metric", lambda: {one.name: one for one in built_in(Metric)})


def metric(
    name: str,
    *,
    needs: str | Statistic | None = None,
    better: str = "higher",
    is_share: bool = True,
    version: int | str = 1,
    paper_name: str = "",
) -> Callable[[Callable[..., Formula | pl.Expr]], Metric]:
    """Make a metric of a function, which may take the protocol. If the name ends in `@T`, it takes the threshold."""
    if better not in ("higher", "lower", "nearer"):
        raise unknown("value of `better`", better, ("higher", "lower", "nearer"), where=f'the metric "{name}"')

    def make(define: Callable[..., Formula | pl.Expr]) -> Metric:
        about = (define.__doc__ or "").strip()
        made = Metric(name, "", define, about, better, is_share, version=version, paper_name=paper_name)
        if needs is None:
            return replace(made, needs=_statistic_read_by(made))
        if isinstance(needs, str):
            return replace(made, needs=needs)
        return replace(made, needs=needs.name, own_statistic=needs)

    return make


def _statistic_read_by(metric: Metric) -> str:
    """The built-in statistic whose columns a metric's expressions read."""
    try:
        formula = (replace(metric, threshold=0.5) if metric.name.endswith("@T") else metric).formula(Protocol(name=""))
    except Exception as error:
        raise InputError(
            f'the metric "{metric.name}" failed: {describe_exception(error)}. It should take no argument, or the '
            "protocol, and return a polars expression for each sample's value."
        ) from error
    if not isinstance(formula, Sums):
        raise InputError(f'the metric "{metric.name}" should return a polars expression, such as pl.col("iou") >= 0.9.')
    read = sorted({name for term in formula.terms for name in term.meta.root_names()})
    needed = [statistic for statistic in built_in_statistics() if statistic.columns.keys() & read]
    if not needed:
        raise unknown(
            "column of a statistic", (read or [""])[0], built_in_columns(), where=f'the metric "{metric.name}"'
        )
    # Those that are always computed are at hand anyway, so a costly one comes first.
    return min(needed, key=lambda statistic: statistic.is_always_computed).name


def find_metrics(names: Iterable[str]) -> list[Metric]:
    """The registered metrics of these names, each once, with their thresholds filled in."""
    found = {}
    for name in names:
        registered = registered_name(name)
        if registered not in METRICS:
            examples = (known.replace("@T", "@0.5").replace("@K", "@100") for known in METRICS.names())
            raise unknown("metric", name, [*examples, *METRIC_SETS])
        chosen = at_threshold(METRICS.get(registered), name.strip().lower())
        found[chosen.name] = chosen
    return list(found.values())


def registered_name(name: str) -> str:
    """The name with `@T` in place of its threshold, or `@K` in place of its number of detections."""
    base, at, _ = name.strip().lower().partition("@")
    if at and METRICS.is_built_in(f"{base}@K"):
        return f"{base}@K"
    return f"{base}@T" if at else base


def at_threshold(metric: Metric, name: str) -> Metric:
    """The metric with the threshold that `name` ends in, if it takes one."""
    if metric.name.endswith("@K"):
        return _at_limit(metric, name)
    base, (asked, at, text) = metric.name.removesuffix("@T"), name.partition("@")
    if base == metric.name and not at:
        return metric
    if base == metric.name:
        raise InputError(f'the metric "{asked}" takes no threshold. Leave out @{text}.')
    threshold = float(text) if text.replace(".", "", 1).isdecimal() else 0.0
    if not 0 < threshold <= 1:
        raise InputError(f'the threshold of "{name}" must be above 0 and at most 1, as in {asked}@0.5.')
    return replace(metric, name=f"{base}@{text}", threshold=threshold)


def _at_limit(metric: Metric, name: str) -> Metric:
    base, text = metric.name.removesuffix("@K"), name.partition("@")[2]
    if not text.isdecimal() or len(text) > 9 or int(text) < 1:
        raise InputError(f'"{name}" should end in a whole number of detections, as in {base}@100.')
    return replace(metric, name=f"{base}@{int(text)}", limit=int(text))


def ratio(part: pl.Expr, total: pl.Expr) -> pl.Expr:
    return pl.when(total > 0).then(part / total)


def mean_of(value: pl.Expr) -> Sums:
    """The mean over the samples where `value` is not null."""
    return Sums((value, value.is_not_null()), ratio)


def reaches(value: pl.Expr, protocol: Protocol, threshold: float) -> pl.Expr:
    """Whether a value counts as a hit at this threshold, by the protocol's rule."""
    return value >= threshold if protocol.hit == ">=" else value > threshold


def rounded(value: pl.Expr, protocol: Protocol) -> pl.Expr:
    """A sample's score as it enters a mean, which some protocols round."""
    return value if protocol.decimals is None else value.round(protocol.decimals)
