import numpy as np
import pytest
from pycocotools import mask as coco
from support import encode, random_mask

from groundscore.core.errors import BadValue
from groundscore.geometry import masks as masks_module
from groundscore.geometry import polygons, rle
from groundscore.geometry.masks import Mask, Masks


def as_mask(dense):
    return Mask(*dense.shape, encode(dense)["counts"].encode())


def random_pairs(seed, count=300):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 70, (count, 2))
    return [[random_mask(random, *size) for size in sizes] for _ in range(2)]


@pytest.mark.parametrize("threaded", [False, True])
def test_overlap_area_and_box_agree_with_numpy_and_pycocotools(threaded, monkeypatch):
    if threaded:
        monkeypatch.setattr(masks_module, "_BYTES_WORTH_A_THREAD", 64)
        monkeypatch.setattr(masks_module, "CORES", 5)
    first, second = random_pairs(1)
    a, b = (Masks.of(list(map(as_mask, side))) for side in (first, second))
    assert a.intersection(b).tolist() == [(x & y).sum() for x, y in zip(first, second, strict=True)]
    areas, boxes = a.measure()
    assert areas.tolist() == [dense.sum() for dense in first]
    expected = np.array([coco.toBbox(encode(dense)) for dense in first])
    assert (boxes == np.hstack([expected[:, :2], expected[:, :2] + expected[:, 2:]])).all()


def test_encoding_and_uniting_spell_what_pycocotools_spells():
    first, second = random_pairs(2)
    assert [rle.from_dense(dense) for dense in first] == list(map(as_mask, first))
    assert all((rle.to_dense(as_mask(dense)) == dense).all() for dense in first)
    united = Masks.of(list(map(as_mask, first))).union(Masks.of(list(map(as_mask, second))))
    assert united.to_list() == [as_mask(x | y) for x, y in zip(first, second, strict=True)]


def test_any_number_of_instances_unite():
    random = np.random.default_rng(3)
    groups = [[random.random((9, 13)) < 0.05 for _ in range(count)] for count in (0, 1, 2, 3, 0, 7, 33)]
    flat = Masks.of([as_mask(dense) for group in groups for dense in group])
    united = flat.unite(np.array(list(map(len, groups))), np.full(7, 9), np.full(7, 13))
    assert united.to_list() == [as_mask(np.any([np.zeros((9, 13)), *group], axis=0)) for group in groups]


def test_a_corrupt_or_odd_sized_instance_spoils_only_its_own_union():
    sound, other = as_mask(np.eye(4, 6, dtype=bool)), as_mask(np.eye(4, 6, 2, dtype=bool))
    turned = sound._replace(height=6, width=4)  # Its runs cover as many pixels.
    groups = [[sound, other, sound._replace(counts=b"1")], [sound, other], [other, other, turned], [other] * 5]
    flat = Masks.of([mask for group in groups for mask in group])
    united = flat.unite(np.array(list(map(len, groups))), np.full(4, 4), np.full(4, 6))
    assert united.measure()[0].tolist() == [-1, 8, -1, 4]


def test_runs_of_no_pixels_leave_no_trace_in_a_union():
    spellings = [[0, 0, 3, 2, 0, 1, 4, 0, 2], [12, 0], [6, 0, 0, 2, 4]]
    padded = [Mask(3, 4, coco.frPyObjects({"size": [3, 4], "counts": runs}, 3, 4)["counts"]) for runs in spellings]
    expected = np.isin(np.arange(12), range(3, 8)).reshape(4, 3).T
    assert rle.unite(padded, 3, 4) == as_mask(expected)


def test_boxes_fill_with_edges_rounded_half_up_then_clipped():
    corners = np.sort(np.random.default_rng(4).integers(-8, 50, (300, 2, 2)) / 2, axis=1).reshape(-1, 4)
    for box, mask in zip(corners, Masks.filled(corners, np.full(300, 12), np.full(300, 20)).to_list(), strict=True):
        x0, y0, x1, y1 = np.maximum(np.floor(box + 0.5), 0).astype(int)
        dense = np.zeros((12, 20), bool)
        dense[y0:y1, x0:x1] = True
        assert mask == as_mask(dense)


def test_resizing_on_runs_takes_the_floor_of_the_source_index():
    random = np.random.default_rng(5)
    for dense in random_pairs(5)[0]:
        height, width = random.integers(1, 90, 2).tolist()
        rows, columns = np.arange(height) * dense.shape[0] // height, np.arange(width) * dense.shape[1] // width
        assert rle.resize(as_mask(dense), height, width) == as_mask(dense[rows][:, columns])


def reference_runs(text):
    """COCO's spelling, decoded with unbounded integers; None if it is malformed."""
    runs, value, shift = [], 0, 0
    for code in (byte - 48 for byte in text):
        if not 0 <= code < 64 or shift >= 35:
            return None
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            runs.append(value - (bool(code & 16) << shift) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return None if shift else runs


def test_mutated_and_random_text_is_valid_exactly_when_its_runs_cover_the_canvas():
    random, texts = np.random.default_rng(6), []
    for _ in range(4000):
        text = bytearray(as_mask(random_mask(random, 6, 7)).counts)
        at = random.integers(len(text))
        text[at : at + random.integers(3)] = random.integers(40, 120, random.integers(3), np.uint8).tobytes()
        texts += [bytes(text), random.bytes(random.integers(12))]
    texts += [b"o" * 10_000, b"oooooo?" * 10_000, b""]
    batch = Masks.of([Mask(6, 7, text) for text in texts])
    expected = [
        runs is not None and min(runs, default=0) >= 0 and sum(runs) == 42 for runs in map(reference_runs, texts)
    ]
    assert batch.valid().tolist() == expected
    assert 100 < sum(expected) < len(expected) / 2
    assert ((batch.intersection(batch) >= 0) == expected).all()
    assert (batch.union(batch).valid() == expected).all()
    areas = [sum(reference_runs(text)[1::2]) for text, valid in zip(texts, expected, strict=True) if valid]
    assert batch.measure()[0][expected].tolist() == areas


def test_masks_of_different_sizes_are_not_compared():
    a, b = (Masks.of([as_mask(np.ones(size, bool))]) for size in ((2, 3), (3, 2)))
    assert a.intersection(b).tolist() == [-1]


@pytest.mark.parametrize(("rasteriser", "pixels"), [("coco", 100), ("pillow", 121), ("opencv", 121)])
def test_rasterisers_differ_at_the_edge(rasteriser, pixels):
    outline = np.array([[10.0, 10], [20, 10], [20, 20], [10, 20]])
    assert rle.to_dense(polygons.rasterise([outline], 30, 30, rasteriser)).sum() == pixels


@pytest.mark.parametrize(("rasteriser", "pixels"), [("coco", 37159), ("pillow", 39597), ("opencv", 40345)])
def test_slanted_edges_are_drawn_alike_by_every_version_that_we_allow(rasteriser, pixels):
    """OpenCV 4.10 draws them differently, which would change both the scores and the keys."""
    outlines = np.random.default_rng(0).uniform(-15, 75, (50, 5, 2))
    assert sum(rle.to_dense(polygons.rasterise([part], 60, 60, rasteriser)).sum() for part in outlines) == pixels


@pytest.mark.parametrize("vertex", [np.nan, np.inf, 1e9])
def test_a_wild_vertex_never_reaches_a_rasteriser(vertex):
    with pytest.raises(BadValue, match="vertex"):
        polygons.rasterise([np.array([[0, 0], [vertex, 0], [5, 5]])], 10, 10, "coco")
