"""Contours and tracks on the runs, against dense arrays."""

import numpy as np
import pytest
from support import block, random_mask
from videos import dense_f

from groundscore.geometry import rle
from groundscore.geometry.contours import contour_f
from groundscore.geometry.masks import Mask, Masks
from groundscore.geometry.tracks import Tracks, track_ious, without


def masks_of(planes):
    return Masks.of([rle.from_dense(plane) for plane in planes])


# The radius is 1 for the first five, then 2, 3 and 8.
@pytest.mark.parametrize("size_hw", [(1, 1), (1, 9), (9, 1), (2, 2), (17, 23), (150, 70), (40, 300), (480, 854)])
def test_f_equals_the_dense_definition(size_hw):
    random = np.random.default_rng(size_hw)
    true = [random_mask(random, *size_hw) for _ in range(60 if size_hw[1] < 400 else 4)]
    predicted = [
        np.roll(mask, random.integers(-9, 10, 2), (0, 1)) if at % 2 else random_mask(random, *size_hw)
        for at, mask in enumerate(true)
    ]
    expected = list(map(dense_f, predicted, true))
    assert contour_f(masks_of(predicted), masks_of(true)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("shift_xy", "expected"), [((8, 0), 1), ((9, 0), 0), ((0, -8), 1), ((5, 6), 1), ((7, 7), 0)])
def test_a_match_lies_within_a_disc(shift_xy, expected):
    dot = block(400, 200, 401, 201, 854, 480)
    found = contour_f(masks_of([np.roll(dot, shift_xy, (1, 0))]), masks_of([dot]))[0]
    assert found == pytest.approx(dense_f(np.roll(dot, shift_xy, (1, 0)), dot))
    assert (found == 1) == bool(expected)


def test_runs_of_no_length_make_no_contour():
    """Some encoders split a run in two."""
    whole, split = Mask(4, 4, b"556"), Mask(4, 4, b"52016")
    assert (rle.to_dense(whole) == rle.to_dense(split)).all()
    other = masks_of([block(0, 0, 1, 1, 4, 4)])
    assert contour_f(Masks.of([split]), other) == contour_f(Masks.of([whole]), other)


@pytest.mark.parametrize("seed", range(10))
def test_tracks_are_overlapped_united_and_cleared_as_dense_ones(seed):
    random = np.random.default_rng(seed)
    first, second = (
        np.array([random_mask(random, 7, 9) for _ in range(3 * count)], bool).reshape(count, 3, 7, 9)
        for count in random.integers(0, 4, 2)
    )
    a, b = (
        Tracks(masks=masks_of(one.reshape(-1, 7, 9)), labels=[None] * len(one), frames=3, size_hw=(7, 9))
        for one in (first, second)
    )
    expected = [(x & y).sum() / (x | y).sum() if (x | y).any() else 1 for x in first for y in second]
    assert track_ious(a, b).ravel() == pytest.approx(expected)
    assert without(a.united(), b.united()).to_list() == masks_of(first.any(axis=0) & ~second.any(axis=0)).to_list()
