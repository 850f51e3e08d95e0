"""Corrections for asking many questions at once."""

from collections.abc import Sequence

import numpy as np

LEVEL = 0.05


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted so that the chance of any false finding stays within the level. None is not a test."""
    order = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    adjusted = np.minimum(1, np.maximum.accumulate([p * (len(order) - rank) for rank, (p, _) in enumerate(order)]))
    by_place = {at: float(value) for (_, at), value in zip(order, adjusted, strict=True)}
    return [by_place.get(at) for at in range(len(p_values))]
