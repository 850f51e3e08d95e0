"""Subgroups that are ranges of a number, as `--by target_share`, `width:640:1280` and `true_count/3` ask for."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from groundscore.core.arrays import Floats
from groundscore.core.errors import InputError, excerpt

# The numbers that a sample has beside its tags, and that are binned even where no bins are given.
MEASURES = ("target_share", "true_count", "width", "height")
_SHARE = "target_share"
_USUAL_BINS = 4
_MOST_BINS = 100
_MOST_VALUES_UNBINNED = 8
# To get a rounder edge, a bin of equal count may gain or lose this share of its samples at either end.
_SLACK = 0.01
_EDGE = re.compile(r"\s*(-?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*(%?)\s*")


class Binned(str):
    """A column's name, with the edges of its bins. Each bin holds its lower edge.

    A grouping is a tuple of names wherever it goes. As a name this selects the column and labels the subgroup like any
    other, and only `number_groups` looks at the edges. They are fixed once, so all models get the same bins.
    """

    edges: tuple[float, ...] = ()
    is_whole: bool = False  # Whole numbers are labelled by their last value, as in "2 to 4" and "5 to 9".

    def places(self, column: pl.Series) -> pl.Series:
        """Each value's bin, counted from 0. A null is in none."""
        values = _as_numbers(column)
        places = pl.Series(column.name, np.searchsorted(self.edges, values, side="right"))
        return places.set(pl.Series(np.isnan(values)), None)

    def label(self, place: int) -> str:
        """It has no comma, which would read as the start of another tag in a subgroup's name."""
        if not self.edges:
            return "any"
        if place == 0:
            return f"under {self._show(self.edges[0])}"
        if place == len(self.edges):
            return f"{self._show(self.edges[-1])} or more"
        low, high = self.edges[place - 1 : place + 1]
        if self.is_whole:
            high -= 1
        return self._show(low) if low == high else f"{self._show(low)} to {self._show(high)}"

    def _show(self, edge: float) -> str:
        if self == _SHARE:
            return np.format_float_positional(100 * edge, precision=14, fractional=False, trim="-") + "%"
        return np.format_float_positional(edge, trim="-")


def _as_numbers(column: pl.Series) -> Floats:
    """NaN for a null, and for what is no number."""
    if column.dtype != pl.Float64 and not column.dtype.is_integer():
        # By way of text, a 32-bit 0.7 stays 0.7, and does not fall just under an edge of 0.7.
        column = column.cast(pl.String)
    return column.cast(pl.Float64, strict=False).to_numpy()


def is_edge(text: str) -> bool:
    return _EDGE.fullmatch(text) is not None


def binned_by_default(column: pl.Series) -> str:
    """The name of one of the `MEASURES`: in bins of equal count, unless it has only a few whole values."""
    if column.name != _SHARE and column.n_unique() <= _MOST_VALUES_UNBINNED:
        return column.name
    return binned(column, f"/{_USUAL_BINS}", benchmark="")


def binned(column: pl.Series, bins: str, *, benchmark: str) -> Binned:
    """The column's name with its bins. `bins` is what follows the name: edges as in ":2:5", or a number as in "/4"."""
    values = _as_numbers(column)
    name = Binned(column.name)
    if not column.dtype.is_numeric() and len(words := column.filter(np.isnan(values)).drop_nulls()):
        raise InputError(
            f"{benchmark}: {name} cannot be binned, since it holds {excerpt(words[0])}, which is no number. "
            f'For a subgroup of each value, leave out "{bins}".'
        )
    values = values[np.isfinite(values)]
    if bins.startswith("/"):
        edges = _equal_count_edges(values, _bin_count(name, bins[1:]))
    else:
        edges = _given_edges(name, bins[1:].split(":"))
    name.edges = tuple(edges)
    name.is_whole = name != _SHARE and all(edge.is_integer() for edge in edges) and not (values % 1).any()
    return name


def _bin_count(name: str, text: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,9}\s*", text) or not 2 <= int(text) <= _MOST_BINS:
        raise InputError(f'"{name}/{text}" should give a number of bins from 2 to {_MOST_BINS}, as in {name}/4.')
    return int(text)


def _given_edges(name: str, texts: Sequence[str]) -> list[float]:
    spec, edges = ":".join([name, *texts]), []
    example = f"{name}:1%:10%" if name == _SHARE else f"{name}:2:5:10"
    remedy = f"Give the edges as in {example}, or a number of bins as in {name}/4."
    for text in texts:
        match = _EDGE.fullmatch(text)
        if not match or not math.isfinite(edge := float(match[1])):
            raise InputError(f'"{text}" in "{spec}" is no number. {remedy}')
        # Dividing by 100 would miss the nearest float: 0.7 / 100 is not 0.007.
        edges.append(float(f"{edge / 100:.15g}") if match[2] else edge)
    if any(low >= high for low, high in pairwise(edges)):
        raise InputError(f'the edges in "{spec}" should rise. {remedy}')
    if name == _SHARE and edges[-1] > 1:
        raise InputError(f'"{spec}" has an edge over 1, and {name} goes from 0 to 1. {remedy}')
    return edges


def _equal_count_edges(values: Floats, count: int) -> list[float]:
    """Edges that part the values as evenly as ties allow. Equal values stay together, so there may be fewer bins."""
    distinct, sizes = np.unique(values, return_counts=True)
    if len(distinct) <= count:
        return [_roundest(low, high) for low, high in pairwise(distinct.tolist())]
    below = np.cumsum(sizes)[:-1]  # How many values lie under each gap between two distinct ones.
    edges, first_gap, taken = [], 0, 0
    for bins_left in range(count, 1, -1):
        if first_gap == len(below):
            break
        # One very common value overfills its bin. The other bins share out what is left.
        size = (len(values) - taken) / bins_left
        misses = np.abs(below[first_gap:] - taken - size)
        nearest = int(misses.argmin())
        near = np.flatnonzero(misses <= _SLACK * size).tolist() or [nearest]
        edges.append(_roundest(float(distinct[first_gap + near[0]]), float(distinct[first_gap + near[-1] + 1])))
        first_gap = int(np.searchsorted(distinct, edges[-1]))
        taken = int(below[first_gap - 1])
    return edges


def _roundest(low: float, high: float) -> float:
    """A number with the fewest digits that is over `low`, and at most `high`."""
    if high - low == 1 and high.is_integer():
        return high
    coarsest = -math.floor(math.log10(max(abs(low), abs(high))))
    for decimals in range(coarsest, coarsest + 17):
        if low < (edge := round((low + high) / 2, decimals)) <= high:
            return edge + 0.0  # Not -0.0.
    return high
