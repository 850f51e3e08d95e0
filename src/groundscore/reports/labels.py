"""How every table writes a metric's name, its value and a subgroup."""

import math

from groundscore.scoring.metrics import Metric

NO_VALUE = "–"
# A subgroup, as its tags and their values. The empty one is the whole benchmark.
Group = tuple[tuple[str, str | None], ...]


def _is_small(value: float) -> bool:
    """Whether two decimals would show too little of it, so that it gets three significant digits."""
    return 0 < abs(value) < 0.1


def show_value(value: float | None, metric: Metric, *, signed: bool = False) -> str:
    """A share in percent with one decimal, and any other value with two."""
    if value is None:
        return NO_VALUE
    sign = "+" if signed else ""
    if metric.is_share:
        return f"{100 * value:{sign}.1f}"
    return f"{value:{sign}.3g}" if _is_small(value) else f"{value:{sign}.2f}"


def show_spread(spread: float, mean: float, metric: Metric) -> str:
    """A standard deviation, with no more decimals than its mean."""
    return show_value(spread, metric) if metric.is_share or _is_small(mean) else f"{spread:.2f}"


def rounded_as_shown(value: float, metric: Metric) -> float:
    """The number that `show_value` writes."""
    if metric.is_share:
        return round(100 * value, 1)
    if _is_small(value):
        return round(value, 2 - math.floor(math.log10(abs(value))))
    return round(value, 2)


def show_interval(low: float | None, high: float | None, metric: Metric, *, signed: bool = False) -> str:
    if low is None or high is None:
        return ""
    return f"[{show_value(low, metric, signed=signed)}, {show_value(high, metric, signed=signed)}]"


def heading(metric: Metric) -> str:
    return f"{metric.name} ↓" if metric.better == "lower" else metric.name


def paper_name(metric: Metric) -> str:
    """As papers spell it, such as cIoU or Prec@0.5."""
    base, at, threshold = metric.name.partition("@")
    return (metric.paper_name or base) + at + threshold


def paper_heading(metric: Metric) -> str:
    return f"{paper_name(metric)} ↓" if metric.better == "lower" else paper_name(metric)


def tag_in_words(tag: str) -> str:
    return tag.replace("_", " ")


def is_yes_or_no(value: str) -> bool:
    """Such a value of a tag says nothing without the tag's name."""
    return value.lower() in ("true", "false", "yes", "no")


def group_label(group: Group) -> str:
    return ", ".join("(none)" if value is None else value for _, value in group) or "all"


def grouping_label(group: Group) -> str:
    """The tags that the group is one combination of, as in "domain + size"."""
    return " + ".join(tag for tag, _ in group)
