"""Stable sorts of many numbers. NumPy's own take several times as long as its unstable ones, which these build on."""

import numpy as np

from groundscore.core.arrays import Floats, Ints


def stable_order(keys: Ints) -> Ints:
    """`np.argsort(keys, kind="stable")`, for keys of 0 or more."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    # With its place in its lowest bits, no key equals another.
    order: Ints = np.sort((keys << bits) | np.arange(len(keys))) & (2**bits - 1)
    return order


def highest_first(values: Floats) -> Ints:
    """`np.argsort(-values, kind="stable")`."""
    # The bits of floats of 0 or more are in the floats' order. Their lowest make room for the places, and the result
    # stands if that confused no two values. It never does with a detector's 32-bit scores.
    bits = np.ascontiguousarray(values, np.float64).view(np.int64)
    order = stable_order((np.iinfo(np.int64).max - bits.clip(0)) >> len(values).bit_length())
    in_order = values[order]
    is_right = (in_order[:-1] >= in_order[1:]).all()
    return order if is_right else np.argsort(-values, kind="stable")
