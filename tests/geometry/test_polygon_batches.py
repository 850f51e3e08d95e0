import numpy as np
import pyarrow as pa
import pytest
from pycocotools import mask as coco

from groundscore.geometry.polygon_batches import rasterise_ordinary

POLYGONS = pa.large_list(pa.large_list(pa.float64()))


def drawn(instances, heights, widths):
    return rasterise_ordinary(pa.array(instances, POLYGONS), np.array(heights), np.array(widths))


@pytest.mark.parametrize("decimals", [0, 1, 2, 9])
@pytest.mark.parametrize("longest", [3, 40, 700])
def test_polygons_are_drawn_to_the_same_text_as_by_pycocotools(decimals, longest):
    """They cross themselves, repeat vertices, and reach out of the image on every side."""
    random = np.random.default_rng(decimals * longest + longest)
    heights, widths = random.integers(max(longest // 20, 1), longest + 1, (2, 1500))

    def polygon(height, width, vertices):
        points = (random.uniform(-0.4, 1.4, (vertices, 2)) * [width, height]).round(decimals)
        points[random.random(vertices) < 0.1] = points[0]
        return points.ravel().tolist()

    instances = [
        [polygon(height, width, vertices) for vertices in random.permutation(range(3, 12))[: random.integers(1, 4)]]
        for height, width in zip(heights, widths, strict=True)
    ]
    ordinary, masks = drawn(instances, heights, widths)
    assert ordinary.all()
    for mask, parts in zip(masks.to_list(), instances, strict=True):
        expected = coco.merge(coco.frPyObjects(parts, mask.height, mask.width))
        assert mask.counts == expected["counts"], parts


def test_whatever_may_be_a_mistake_is_left_to_the_careful_reader():
    square = [1, 1, 5, 1, 5, 5, 1, 5]
    doubtful = [
        None,
        [],
        [[1, 1, 5, 5]],
        [[*square, 3]],
        [square, None],
        [[*square[:-1], None]],
        [[*square[:-1], float("nan")]],
        [[*square[:-1], 1e9]],
        [[0, 1, 1, 0, 0, 1]] * 6,
        [square * 300],
    ]
    ordinary, masks = drawn([*doubtful, [square]], [10] * 11, [10] * 11)
    assert ordinary.tolist() == [False] * 10 + [True]
    assert masks.measure()[0].tolist() == [16]
