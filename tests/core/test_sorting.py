import numpy as np
import pytest
from scipy.stats import rankdata

from groundscore.core.sorting import ranks_from_the_top, stable_order


@pytest.mark.parametrize("length", [0, 1, 2, 1023, 1024, 5000])
@pytest.mark.parametrize("bits", [1, 8, 50, 52, 53, 63])
def test_the_order_is_numpys_stable_one_however_large_the_keys(length, bits):
    random = np.random.default_rng(length + bits)
    keys = random.choice(random.integers(2**bits, size=300), length)
    assert stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()


def test_equal_scores_share_a_rank():
    scores = np.random.default_rng(0).choice([-np.inf, -1.5, -0.0, 0.0, 1e-300, 0.1, 0.1 + 1e-16, 7, np.inf], 500)
    assert ranks_from_the_top(scores).tolist() == (rankdata(-scores, "dense") - 1).tolist()
    assert ranks_from_the_top(np.array([np.nan, 1, np.nan, 2])).tolist() == [2, 1, 2, 0]
