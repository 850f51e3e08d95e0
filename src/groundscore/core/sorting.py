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


def ranks_from_the_top(values: Floats) -> Ints:
    """0 for the highest value, 1 for the next, and so on. Equal values share a rank, and NaN has the last."""
    ranks: Ints = np.unique(-values, return_inverse=True)[1]
    return ranks
