"""Student's t, and corrections for asking many questions at once."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

LEVEL = 0.05
# From here on Student's t is the normal curve to within 0.3%, which spares loading SciPy.
_NEARLY_NORMAL = 500


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted so that the chance of any false finding stays within the level. None is not a test."""
    order = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    adjusted = np.minimum(1, np.maximum.accumulate([p * (len(order) - rank) for rank, (p, _) in enumerate(order)]))
    by_place = {at: float(value) for (_, at), value in zip(order, adjusted, strict=True)}
    return [by_place.get(at) for at in range(len(p_values))]


def benjamini_hochberg(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the expected share of false findings stays within the level."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1, np.minimum.accumulate(scaled[::-1])[::-1])
    return list(adjusted.tolist())


def t_tail(t: float, freedom: int) -> float:
    """The chance that Student's t exceeds this."""
    if freedom > _NEARLY_NORMAL:
        return 0.5 * math.erfc(t / math.sqrt(2))
    from scipy.special import stdtr

    return float(stdtr(freedom, -t))


def t_quantile(share: float, freedom: int) -> float:
    if freedom > _NEARLY_NORMAL:
        return NormalDist().inv_cdf(share)
    from scipy.special import stdtrit

    return float(stdtrit(freedom, share))
