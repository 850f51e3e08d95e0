"""Resizing and unpadding, against SciPy and dense NumPy. `tests/training/test_with_torch.py` has torch and SAM."""

import numpy as np
import pytest
from scipy import ndimage
from support import encode, random_mask

from groundscore.geometry import canvas, rle
from groundscore.geometry.masks import Masks

FRAMES = ["stretch", "pad-end", "pad-centre"]


def unpadded(scale_to, canvas_hw, image_hw, frame):
    height, width = image_hw
    if frame == "stretch":
        return scale_to(image_hw)
    factor = max(height / canvas_hw[0], width / canvas_hw[1])
    whole = scale_to(tuple(int(side * factor + 0.5) for side in canvas_hw))
    top, left = (0, 0) if frame == "pad-end" else ((whole.shape[0] - height) // 2, (whole.shape[1] - width) // 2)
    return whole[top : top + height, left : left + width]


def sizes(random):
    return (tuple(random.integers(1, 40, 2).tolist()) for _ in range(2))


@pytest.mark.parametrize("frame", FRAMES)
def test_bilinear_equals_scipy(frame):
    random = np.random.default_rng(0)
    for _ in range(60):
        canvas_hw, image_hw = sizes(random)
        values = random.normal(size=canvas_hw)

        def scale_to(size_hw, values=values):
            zoom = np.divide(size_hw, values.shape)
            return ndimage.zoom(values, zoom, order=1, mode="nearest", grid_mode=True)

        expected = unpadded(scale_to, canvas_hw, image_hw, frame)
        np.testing.assert_allclose(canvas.bilinear(values, image_hw, frame), expected, atol=1e-9)


@pytest.mark.parametrize("frame", FRAMES)
def test_nearest_on_the_runs_equals_picking_pixels(frame):
    random = np.random.default_rng(1)
    for _ in range(150):
        canvas_hw, image_hw = sizes(random)
        dense = random_mask(random, *canvas_hw)

        def scale_to(size_hw, dense=dense):
            return dense[np.ix_(*(np.arange(new) * old // new for old, new in zip(dense.shape, size_hw, strict=True)))]

        resized = rle.resize(rle.from_dense(dense), *image_hw, canvas.window(canvas_hw, image_hw, frame))
        assert rle.to_coco(resized) == encode(unpadded(scale_to, canvas_hw, image_hw, frame))


def test_an_array_is_encoded_alike_however_it_lies_in_memory():
    random = np.random.default_rng(2)
    for _ in range(150):
        dense = random_mask(random, *random.integers(1, 30, 2))
        every_other = np.repeat(np.repeat(dense, 2, 0), 2, 1)[::2, ::2]
        as_pillow_gives_it = (dense * np.uint8(255)).view(bool)
        for laid in (dense, np.asfortranarray(dense), every_other, dense[::-1].copy()[::-1], as_pillow_gives_it):
            assert rle.to_coco(rle.from_dense(laid)) == encode(dense)


def test_small_planes_are_encoded_together_as_pycocotools_does_each():
    random = np.random.default_rng(3)
    for _ in range(60):
        size = random.integers(1, 30, 2)
        alternating = np.arange(size.prod()).reshape(size, order="F") % 2 == 0  # As many runs as pixels, and one.
        planes = np.array([random_mask(random, *size), np.zeros(size, bool), np.ones(size, bool), alternating])
        for laid in (planes, np.asfortranarray(planes), (planes * np.uint8(255)).view(bool)):
            assert list(map(rle.to_coco, Masks.of_small_planes(laid).to_list())) == list(map(encode, planes))


def test_infinite_logits_stay_on_their_side():
    values = np.array([[-np.inf, -np.inf, np.inf, np.inf]], np.float32)
    assert (canvas.bilinear(values, (1, 8), "stretch") > 0).tolist() == [[False] * 4 + [True] * 4]


def test_a_padded_panorama_needs_no_square():
    assert canvas.bilinear(np.ones((16, 16)), (2, 500_000), "pad-centre").shape == (2, 500_000)
