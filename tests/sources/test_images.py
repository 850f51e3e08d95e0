"""Masks saved as pictures, and photos whose EXIF rotates them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import block, encode, overall, values, with_warnings, write_rows

import groundscore
from groundscore.geometry import images

DENSE = block(0, 0, 16, 8, width=48, height=24)
GREY = DENSE.astype(np.uint8) * 255
TRUTH = [{"id": 1, "mask": encode(DENSE)}]


def scored(name, truth=TRUTH):
    frame, said = with_warnings(groundscore.score, truth, [{"id": 1, "mask": name}], metrics="giou")
    return overall(frame)["giou"], said


def rotated(name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).save(name, exif=exif)
    return name


def displayed(orientation):
    return np.asarray(ImageOps.exif_transpose(Image.open(rotated("oracle.png", orientation)))) > 127


def palette():
    image = Image.fromarray(DENSE.astype(np.uint8))
    image.putpalette([255, 255, 255, 0, 0, 0])
    return image


PICTURES = {
    "bits.png": Image.fromarray(DENSE),
    "ones.bmp": Image.fromarray(GREY // 255),
    "deep.png": Image.fromarray(DENSE.astype(np.uint16) * 256),
    "float.tif": Image.fromarray(DENSE.astype(np.float32)),
    "black-on-white-palette.png": palette(),
    "blue.png": Image.fromarray(np.dstack([GREY * 0, GREY * 0, GREY // 255])),
    "cut-out.png": Image.fromarray(np.dstack([GREY | 255] * 3 + [GREY])),
    "grey-cut-out.png": Image.fromarray(np.dstack([GREY | 255, GREY])),
    "lossy.jpg": Image.fromarray(GREY),
}


@pytest.mark.parametrize("name", PICTURES)
def test_every_kind_of_picture_gives_the_same_mask(name):
    PICTURES[name].save(name)
    assert scored(name)[0] == 1


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_mask_is_read_as_displayed(suffix, orientation):
    shown, name = displayed(orientation), rotated(f"m.{suffix}", orientation)
    iou, said = scored(name, [{"id": 1, "mask": encode(shown)}])
    assert (iou, "EXIF" in said) == (1, False)
    assert images.sizes_wh(Path(name).read_bytes()) == (shown.shape[::-1], (48, 24))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("orientation", range(5, 9))
def test_the_stored_frame_is_used_with_a_warning_when_only_it_fits(suffix, orientation):
    name = rotated(f"m.{suffix}", orientation)
    iou, said = scored(name)
    assert iou == 1
    assert f"{name} is read without the mask's EXIF rotation" in said
    photo = images.load(Path(name).read_bytes(), (48, 24))
    assert np.array_equal(np.asarray(photo.convert("L")) > 127, DENSE)


def test_a_rotated_photo_gives_its_displayed_size():
    truth = [{"id": 1, "image": rotated("photo.jpg", 6), "box": [0, 0, 24, 48]}]
    assert values(truth, [{"id": 1, "box": [0, 0, 1, 1]}], "box_iou", boxes="xyxy/1") == {"box_iou": 1}


@pytest.mark.parametrize(("width", "height", "warns"), [(48, 24, True), (24, 48, False)])
def test_a_truth_in_a_photos_stored_frame_gets_a_warning(width, height, warns):
    row = {"id": 1, "image": rotated("photo.jpg", 6), "box": [0, 0, 9, 9], "width": width, "height": height}
    said = with_warnings(groundscore.score, write_rows("t.jsonl", [row]), [])[1]
    assert ("t.jsonl, line 1: the image has an EXIF rotation" in said) == warns


def test_a_photo_in_its_stored_frame_is_found_after_many_absent_ones():
    names = [*(f"absent{number}.jpg" for number in range(500)), rotated("Photo.jpg", 6)]
    rows = [{"id": name, "image": name, "box": [0, 0, 9, 9], "width": 48, "height": 24} for name in names]
    said = with_warnings(groundscore.score, write_rows("t.jsonl", rows), [])[1]
    assert "t.jsonl, line 501: the image has an EXIF rotation" in said


def test_paths_with_backslashes_start_at_the_file_that_names_them():
    write_rows("run/p.jsonl", [{"id": 1, "mask": "..\\run\\m.png"}])
    Image.fromarray(GREY).save("run/m.png")
    assert values(TRUTH, "run/p.jsonl", "giou") == {"giou": 1}


def test_a_black_shape_on_a_transparent_ground_gets_a_warning():
    Image.fromarray(np.dstack([GREY * 0] * 3 + [GREY])).save("m.png")
    assert "m.png is read as empty" in scored("m.png")[1]


def test_a_stack_of_masks_is_not_read_as_its_first():
    Image.fromarray(GREY).save("m.tif", save_all=True, append_images=[Image.fromarray(~GREY)])
    iou, said = scored("m.tif")
    assert (iou, "1 invalid" in said) == (0, True)
