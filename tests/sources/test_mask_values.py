"""Pictures and arrays whose values do not simply mean "above 0 is the object"."""

import cv2
import numpy as np
import pytest
from PIL import Image
from support import block, encode, with_warnings

import groundscore
from groundscore import InputError

OBJECT = block(5, 4, 15, 14, 30, 20)
TRUTH = [{"id": 1, "mask": encode(OBJECT)}]


def scored(mask, **options):
    """The IoU, or None if the mask is invalid; and the warnings but for that of a perfect score."""
    frame, said = with_warnings(groundscore.score, TRUTH, [{"id": 1, "mask": mask}], metrics="ciou", **options)
    said = "\n".join(line for line in said.splitlines() if "equals its truth" not in line)
    return (frame["value"].item() if frame["n_ok"].item() else None), said


def saved(pixels, name="m.png", palette=None):
    image = Image.fromarray(np.asarray(pixels, np.uint8))
    if palette:
        image.putpalette(palette)
    image.save(name, **({"quality": 100} if name.endswith("jpg") else {}))
    return name


@pytest.mark.parametrize("colours", [cv2.COLORMAP_VIRIDIS, cv2.COLORMAP_JET, cv2.COLORMAP_MAGMA, cv2.COLORMAP_PLASMA])
@pytest.mark.parametrize("mask", [OBJECT, OBJECT & False], ids=["object", "empty"])
def test_a_colour_mapped_picture_is_declined(colours, mask):
    iou, said = scored(saved(cv2.applyColorMap(mask * np.uint8(255), colours)[..., ::-1]))
    assert iou is None and "colour map" in said and "--threshold" in said


def test_a_threshold_reads_a_colour_map_and_plain_colours_need_none():
    viridis = saved(cv2.applyColorMap(OBJECT * np.uint8(255), cv2.COLORMAP_VIRIDIS))
    assert scored(viridis, threshold=127) == (1, "")
    assert scored(saved(OBJECT[..., None] * [128, 0, 0])) == (1, "")
    for everywhere in ([255, 0, 0], [255, 255, 255], [1, 1, 1]):
        assert scored(saved(np.ones((20, 30, 1)) * everywhere)) == (OBJECT.mean(), "")


def test_a_mask_drawn_over_its_photo_is_declined():
    photo = np.random.default_rng(0).integers(0, 255, (20, 30, 3))
    photo[0, 0] = 0
    assert scored(saved(photo))[0] is None


@pytest.mark.parametrize("bright", [[255, 255, 255], [255, 0, 0]])
def test_a_palette_whose_index_0_is_bright(bright):
    palette = [*bright, 0, 0, 0]
    iou, said = scored(saved(~OBJECT, palette=palette))
    assert iou is None and "opposite masks" in said
    iou, said = scored(saved(OBJECT, palette=palette))
    assert iou == 1 and "index 0 is bright" in said
    assert scored("m.png", threshold=0) == (1, "")
    assert scored(saved(OBJECT, palette=[0, 0, 0, *bright])) == (1, "")


@pytest.mark.parametrize("classes", [1, 3])
def test_void_in_a_grey_picture_gets_a_warning_on_either_side(classes):
    pixels = OBJECT * (1 + np.arange(30) % classes)
    pixels[0] = 255
    assert "holds the value 255" in scored(saved(pixels))[1]
    assert "`ignore` mask" in with_warnings(groundscore.score, [{"id": 1, "mask": "m.png"}], TRUTH)[1]


@pytest.mark.parametrize(
    ("mask", "threshold"),
    [(lambda: saved(OBJECT, "m.jpg"), None), (lambda: saved(OBJECT), 127), (lambda: saved(OBJECT * 255), 255),
     (lambda: OBJECT * 0.9, 127)],
)  # fmt: skip
def test_a_threshold_above_every_value_gets_a_warning(mask, threshold):
    iou, said = scored(mask(), threshold=threshold)
    assert iou == 0 and "Give a lower cut with --threshold" in said


def test_one_faint_map_among_others_is_just_empty():
    rows = [{"id": n, "mask": saved(OBJECT * top, f"{n}.png")} for n, top in ((1, 200), (2, 60))]
    assert not with_warnings(groundscore.score, [TRUTH[0] | {"id": n} for n in (1, 2)], rows, threshold=127)[1]


@pytest.mark.parametrize("spell", [np.asarray, np.ndarray.tolist, lambda array: array[None].tolist()])
def test_an_array_needs_a_threshold_unless_it_has_two_values(spell):
    for top in (True, 1, 255, 7, 1.0):
        assert scored(spell(OBJECT * top)) == (1, "")
    for low, high, cut in ((-5, 9, 0), (-1, 1, 0), (12, 240, 127), (0.1, 0.9, 0.5), (0, 0.9, 0.5)):
        soft = spell(np.where(OBJECT, high, low))
        iou, said = scored(soft)
        assert iou is None and "--threshold" in said
        assert scored(soft, threshold=cut) == (1, "")


def test_lists_at_another_size_are_not_taken_for_polygons_nor_polygons_for_an_array():
    small = OBJECT.repeat(2, axis=0).repeat(2, axis=1)
    assert scored((small * 255).tolist(), resize="nearest") == (1, "")
    assert scored(np.where(small, 4, -4).tolist(), resize="nearest", threshold=0) == (1, "")
    assert scored([[5, 4, 10, 4, 10, 14, 5, 14], [10, 4, 15, 4, 15, 14, 10, 14]]) == (1, "")
    assert scored([[x, 4, x + 1, 4, x + 1, 14, x, 14] for x in range(5, 15)]) == (1, "")


def test_a_soft_truth_needs_its_own_threshold():
    truth = [{"id": 1, "mask": np.where(OBJECT, 200, 20)}]
    with pytest.raises(InputError, match="--truth-threshold"):
        groundscore.score(truth, TRUTH)
    assert with_warnings(groundscore.score, truth, TRUTH, truth_threshold=127)[0]["value"][0] == 1


@pytest.mark.parametrize("mask", [OBJECT.T, OBJECT.T[::2, ::2], encode(OBJECT.T)])
def test_swapped_sides_are_invalid_even_with_resize(mask):
    iou, said = scored(mask, resize="nearest")
    assert iou is None and "sides are swapped" in said


def test_lists_as_opencv_and_image_libraries_make_them():
    assert scored(OBJECT[..., None].tolist()) == (1, "")
    (contour,), _ = cv2.findContours(OBJECT.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for mask in (contour.tolist(), [contour.tolist()]):
        assert scored(mask, set={"rasteriser": "opencv"}) == (1, "")
    iou, said = scored([5, 4, 15, 14])
    assert iou == 0 and "none of their polygons has three points" in said


def test_colours_that_no_cut_can_part():
    assert scored(saved(OBJECT[..., None] * [128, 0, 0], "m.jpg"))[0] is None
    assert scored("m.jpg", threshold=64)[0] > 0.7
    red_on_white = saved(np.where(OBJECT[..., None], [255, 0, 0], 255))
    assert "is all foreground" in scored(red_on_white, threshold=127)[1]
