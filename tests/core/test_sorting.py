import numpy as np
import pytest

from groundscore.core.sorting import highest_first, stable_order


@pytest.mark.parametrize("length", [0, 1, 2, 1023, 1024, 5000])
@pytest.mark.parametrize("bits", [1, 8, 50, 52, 53, 63])
def test_the_order_is_numpys_stable_one_however_large_the_keys(length, bits):
    random = np.random.default_rng(length + bits)
    keys = random.choice(random.integers(2**bits, size=300), length)
    assert stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()


@pytest.mark.parametrize(
    "scores",
    [
        np.random.default_rng(0).random(300, np.float32),
        [0.0, 0.25, 1e-300, 7, np.inf],
        [0.0, -0.0, 0.5],
        [0.1, np.nextafter(0.1, 1), 0.5],
        [0.0, 5e-324],
        [-np.inf, -1.5, -1, 3],
        [np.nan, -np.nan, 1, 2],
    ],
)
@pytest.mark.parametrize("length", [0, 1, 2, 3, 1023, 1024])
def test_equal_scores_keep_their_order_and_the_closest_are_told_apart(scores, length):
    for seed in range(20):
        values = np.random.default_rng(seed).choice(np.array(scores, float), length)
        assert highest_first(values).tolist() == np.argsort(-values, kind="stable").tolist()
