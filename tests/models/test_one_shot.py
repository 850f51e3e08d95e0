"""`one-shot` on synthetic crowds. Without torch, a stand-in for SAM offers the wrong masks that SAM offers too."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from support import encode, overall, quietly, random_mask, write_rows

import groundscore
from groundscore.models.local.exemplar_matching import as_prediction, masks_in_boxes
from groundscore.models.local.instance_search import find_instances
from groundscore.models.local.shapes import Shape


def discs(centres_xy, radii, size_hw):
    """Each pixel's disc, from 1."""
    owners = Image.new("I", size_hw[::-1])
    for number, (centre, radius) in enumerate(zip(centres_xy, radii, strict=True), 1):
        ImageDraw.Draw(owners).circle(centre, radius, fill=number)
    return np.array(owners)


def packed(columns, rows, radius):
    return [(radius * (2 + 2 * x + y % 2), radius * (2 + 1.73 * y)) for y in range(rows) for x in range(columns)]


class ConfusedSam:
    """For a point it offers half the disc, the disc and the whole heap, and is surest of the half or the heap."""

    def __init__(self, owners, confidences=(0.9, 0.85, 0.95)):
        self.owners, self.confidences, self.prompts = owners, np.array(confidences), 0
        self.heaps, _ = ndimage.label(owners > 0, np.ones((3, 3)))

    def from_boxes(self, boxes_xyxy):
        for left, top, right, bottom in boxes_xyxy:
            mask = np.zeros(self.owners.shape, bool)
            mask[top:bottom, left:right] = self.owners[top:bottom, left:right] > 0
            yield mask

    def from_points(self, points_xy):
        for x, y in points_xy:
            self.prompts += 1
            masks = np.zeros((3, *self.owners.shape), bool)
            if self.owners[y, x]:
                masks[:2] = self.owners == self.owners[y, x]
                masks[0, :, : int(np.nonzero(masks[1])[1].mean())] = False
                masks[2] = self.heaps == self.heaps[y, x]
            yield masks, self.confidences


def likeness_to(targets):
    """As with DINOv2, anything is somewhat alike, and one whole target most."""
    areas = np.bincount(targets.ravel())

    def likeness(shape):
        shared = np.bincount(targets[shape.window][shape.pixels], minlength=len(areas))
        return 0.4 + 0.4 * (shared / (areas + shape.area - shared))[1:].max(initial=0)

    return lambda shapes: np.array([likeness(shape) for shape in shapes])


def dense(shape, size_hw):
    mask = np.zeros(size_hw, bool)
    shape.paint(mask)
    return mask


def search(owners, sam=None, region=None, targets=None):
    """The number of the disc that each instance is exactly; 0 for any other mask."""
    region = ndimage.binary_dilation(owners > 0, iterations=2) if region is None else region
    areas, numbers = np.bincount(owners.ravel()), []
    likeness = likeness_to(owners if targets is None else targets)
    for shape in find_instances(region, sam or ConfusedSam(owners), likeness):
        under = owners[shape.window][shape.pixels]
        numbers.append(int(under[0]) if (under == under[0]).all() and len(under) == areas[under[0]] else 0)
    return sorted(numbers)


def test_each_of_hundreds_of_touching_objects_is_found_with_about_one_prompt():
    owners = discs(packed(20, 16, 9), [9] * 320, (280, 400))
    sam = ConfusedSam(owners)
    assert search(owners, sam) == list(range(1, 321))
    assert sam.prompts < 1.5 * 320


def test_an_exemplar_box_shows_the_object_within_it_or_else_all_of_itself():
    owners = discs([(20, 20), (50, 20)], [10, 10], (60, 80))

    class FindsEveryDisc:
        def from_boxes(self, boxes):
            return [owners > 0 for _ in boxes]

    boxes = np.array([[8, 8, 43.5, 32], [-5, 50, 10, 70], [100, 100, 120, 120]])
    disc, blank = masks_in_boxes(boxes, FindsEveryDisc())
    assert np.array_equal(disc, owners == 1)
    assert blank[50:, :10].all() and blank.sum() == 100


def test_one_large_object_stays_whole_though_sam_is_surer_of_its_parts():
    owners = discs([(100, 90)], [80], (180, 200))
    assert search(owners, ConfusedSam(owners, (0.99, 0.8, 0.8))) == [1]


def test_objects_of_different_sizes_and_at_the_images_edge_are_found():
    owners = discs([(30, 30), (90, 30), (150, 30), (90, 110), (196, 30)], [30, 30, 30, 50, 16], (161, 213))
    assert search(owners) == [1, 2, 3, 4, 5]


def test_a_neighbour_outside_the_region_or_of_another_kind_is_left_out():
    owners = discs(packed(6, 1, 15), [15] * 6, (120, 220))
    owners[70:82, 20:120] = 7
    region, targets = (owners > 0) & (owners != 6), np.where(owners == 7, 0, owners)
    assert search(owners, region=region, targets=targets) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("region", [np.zeros((90, 120), bool), np.ones((90, 120), bool), np.ones((1, 1), bool)])
def test_the_search_ends_where_sam_finds_nothing(region):
    assert search(np.zeros(region.shape, int), region=region) == []


def test_a_wide_false_match_beside_small_objects_takes_few_prompts():
    owners = discs(packed(4, 4, 10), [10] * 16, (200, 400))
    region = ndimage.binary_dilation(owners > 0, iterations=2)
    region[:, 200:] = True
    sam = ConfusedSam(owners)
    assert search(owners, sam, region) == list(range(1, 17))
    # That half has the area of 127 objects.
    assert sam.prompts < 3 * 127


def test_shapes_agree_with_dense_masks():
    random = np.random.default_rng(0)
    for _ in range(200):
        a, b = random_mask(random, 13, 17), random_mask(random, 13, 17)
        assert (dense(Shape.of(a), a.shape) == a).all()
        labels, _ = ndimage.label(a, np.ones((3, 3)))
        pieces = Shape.of(a).pieces(0)
        assert [piece.area for piece in pieces] == sorted(np.bincount(labels.ravel())[1:], reverse=True)
        assert (sum(dense(piece, a.shape) for piece in pieces) == a).all()
        if a.any():
            assert Shape.of(a).iou(Shape.of(b)) == (a & b).sum() / (a | b).sum()
            assert Shape.of(a).share_in(b) == (a & b).sum() / a.sum()


@pytest.mark.parametrize("count", [0, 3])
def test_a_prediction_has_the_photos_size_and_its_density_sums_to_its_count(count):
    owners = discs([(10, 10), (30, 12), (50, 25)], [5, 8, 9], (40, 60))
    masks = [owners == number for number in range(1, count + 1)]
    found = as_prediction([Shape.of(mask) for mask in masks], found_in_wh=(60, 40), size_wh=(180, 120))
    assert found["count"] == len(found["mask"]) == count
    assert found["density"].shape == (120, 180)
    assert found["density"].sum() == pytest.approx(count, abs=1e-4)
    for mask, encoded in zip(masks, found["mask"], strict=True):
        enlarged = mask.repeat(3, axis=0).repeat(3, axis=1)
        assert encoded == encode(enlarged)
        assert found["density"][enlarged].sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("key", "value"), [("callable", "mine:segment"), ("prompt", "box")])
def test_a_segmenter_that_the_method_cannot_steer_is_refused(tmp_path, key, value):
    write_rows(tmp_path / "truth.jsonl", [{"id": "a", "count": 1}])
    (tmp_path / "groundscore.toml").write_text(
        f'[benchmarks.b]\npath = "truth.jsonl"\n[models.m]\nkind = "one-shot"\nsegmenter = {{{key} = "{value}"}}'
    )
    with pytest.raises(groundscore.GroundscoreError, match=f"takes no `{key}`"):
        quietly(groundscore.run, direct=True)


def write_berries(path, centres_xy, radius, size_wh):
    """A synthetic photo of shaded red balls, and its mask."""
    photo = Image.new("RGB", size_wh, (225, 220, 200))
    for x, y in centres_xy:
        for light in np.linspace(0, 0.95, 30):
            shift, colour = 0.3 * radius * light, (int(110 + 140 * light), int(10 + 90 * light**3), 30)
            ImageDraw.Draw(photo).circle((x - shift, y - shift), radius * (1 - light), fill=colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    photo.save(path, quality=95)
    Image.fromarray(discs(centres_xy, [radius] * len(centres_xy), size_wh[::-1]) > 0).save(path.with_suffix(".png"))


@pytest.mark.models
@pytest.mark.soak
def test_a_crowd_of_touching_berries_is_counted_from_one_large_berry(tmp_path):
    folder = tmp_path / "data" / "Images" / "berry"
    write_berries(folder / "00.jpg", [(200, 150)], 90, (400, 300))
    write_berries(folder / "01.jpg", packed(6, 5, 70), 72, (1200, 800))
    (folder / "points_berry.json").write_text(json.dumps([{"img": "01.jpg", "total_points": 30}]))
    (tmp_path / "groundscore.toml").write_text('[benchmarks.b]\npath = "data"\n[models.m]\nkind = "one-shot"')
    quietly(groundscore.run, direct=True)
    scores = overall(quietly(groundscore.table))
    assert scores["count_mae"] <= 1
    assert scores["giou"] > 0.85
