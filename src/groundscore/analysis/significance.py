"""Student's t, and corrections for asking many questions at once. SciPy is slow to load, so it waits until needed."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from groundscore.core.arrays import Floats, Ints

LEVEL = 0.05


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """The p-values, adjusted so that the chance of any false finding stays within the level. None is not a test."""
    ascending = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    largest = 0.0
    for rank, (p, at) in enumerate(ascending):
        largest = max(largest, p * (len(ascending) - rank))
        adjusted[at] = min(1.0, largest)
    return adjusted


def benjamini_hochberg(p_values: Sequence[float]) -> list[float]:
    """The p-values, adjusted so that the expected share of false findings stays within the level."""
    # scipy.stats has this too, but takes longer to load than a search for slices does.
    order, count = np.argsort(p_values), len(p_values)
    scaled = np.array(p_values, np.float64)[order] * (count / np.arange(1, count + 1))
    adjusted = np.empty(count)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return [float(p) for p in adjusted.clip(max=1)]


def t_tail(t: float, freedom: int) -> float:
    """The chance that Student's t with these degrees of freedom exceeds `t`."""
    from scipy.special import stdtr

    return float(stdtr(freedom, -t))


def t_tails(ts: Floats, freedoms: Ints) -> Floats:
    """`t_tail` of each pair."""
    from scipy.special import stdtr

    tails: Floats = stdtr(freedoms, -ts)
    return tails


@cache
def t_critical(freedom: int) -> float:
    """How many standard errors a two-sided interval at `LEVEL` reaches to each side."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - LEVEL / 2))
