"""COCO's instances files, however they are spelt. The files are synthetic."""

import json
import random
from pathlib import Path

import pytest
from pycocotools import mask as coco
from support import with_warnings

import groundscore

HEIGHT, WIDTH = 30, 40


def document():
    """The annotations are in no order, and some have several polygons."""
    chance = random.Random(0)

    def polygon(vertices):
        spellings = (lambda: chance.randint(-2, 32), lambda: chance.uniform(0, 30), lambda: 1e-07)
        return [chance.choice(spellings)() for _ in range(2 * vertices)]

    annotations = [
        {
            "image_id": chance.choice([10, 9, 200]),
            "category_id": chance.choice([1, 2]),
            "bbox": [number, 1, 5.5, 6],
            "area": 33,
            "iscrowd": 0,
            "segmentation": [polygon(5 + part) for part in range(chance.randint(1, 3))],
        }
        for number in range(20)
    ]
    images = [{"id": id_, "file_name": f"{id_}.jpg", "height": HEIGHT, "width": WIDTH} for id_ in (200, 9, 10, 11)]
    return {"annotations": annotations, "images": images, "categories": [{"id": n, "name": f"c{n}"} for n in (2, 1)]}


def as_rle(polygons):
    mask = coco.merge(coco.frPyObjects(polygons, HEIGHT, WIDTH))
    return mask | {"counts": mask["counts"].decode()}


def results():
    return [one | {"score": 1, "segmentation": as_rle(one["segmentation"])} for one in document()["annotations"]]


def scored(text, **options):
    """The figures and signatures of the true objects, as pycocotools draws them, and the warnings."""
    Path("instances.json").write_text(text, newline="")
    figures, said = with_warnings(groundscore.score, "instances.json", results(), metrics="giou,box_ap", **options)
    return figures.select("value", "signature").rows(), said


def changed(change, *numbers):
    whole = document()
    for number in numbers or range(len(whole["annotations"])):
        whole["annotations"][number] |= change(whole["annotations"][number])
    return json.dumps(whole)


SPELLINGS = {
    "compact": json.dumps(document(), separators=(",", ":")),
    "indented, with CRLF": json.dumps(document(), indent="\t").replace("\n", "\r\n"),
    "capital exponents": json.dumps(document()).replace("1e-07", "1E-7"),
    "NaN in an unread field": changed(lambda one: {"weight": float("nan")}, 3),
    "ids as text": changed(lambda one: {"image_id": str(one["image_id"]), "category_id": str(one["category_id"])}),
    "one id as a float": changed(lambda one: {"category_id": float(one["category_id"])}, 5),
    "flags as text": changed(lambda one: {"iscrowd": "0" if one["image_id"] == 9 else "False"}),
    "one box as text": changed(lambda one: {"bbox": list(map(str, one["bbox"]))}, 5),
    "some as RLE": changed(lambda one: {"segmentation": as_rle(one["segmentation"])}, 0, 7, 19),
    "a part too short to draw": changed(lambda one: {"segmentation": [*one["segmentation"], [1, 1, 2, 2]]}, 2),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_pycocotools_masks_and_one_signature(spelling, monkeypatch):
    monkeypatch.setattr("groundscore.sources.coco_segmentations._TEXTS_AT_ONCE", 7)
    figures, said = scored(SPELLINGS[spelling])
    assert [value for value, _ in figures] == [1, 1]
    assert (figures, said) == scored(changed(lambda one: {"segmentation": as_rle(one["segmentation"])}))


MISTAKES = {
    'the image_id "12" is not in the file': {"image_id": 12},
    'the category_id "3" is not in the file': {"category_id": 3},
    "bbox: .* is not four numbers": {"bbox": [1, 2, 3]},
    "segmentation: the polygon .* is not a list of x, y pairs": {"segmentation": [[1, 1, 5, 1, 5, 5, 3]]},
    "segmentation: a polygon's vertex is NaN": {"segmentation": [[1, 1, 5, 1, 5, float("nan")]]},
    "segmentation: a polygon's vertex is NaN or over": {"segmentation": [[1, 1, 5, 1, 5, "TOO LARGE"]]},
    "segmentation: corrupt RLE": {"segmentation": {"size": [HEIGHT, WIDTH], "counts": [5, 5]}},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_by_its_place_in_the_file_unless_its_image_is_excluded(message):
    text = changed(lambda one: MISTAKES[message], 13).replace('"TOO LARGE"', "1e999")
    with pytest.raises(groundscore.InputError, match=rf"instances.json, annotations\[13\]: {message}"):
        scored(text)
    if "image_id" not in message:
        Path("bad.txt").write_text(str(document()["annotations"][13]["image_id"]))
        assert scored(text, exclude="bad.txt") == scored(json.dumps(document()), exclude="bad.txt")


def test_unusable_areas_are_listed_in_the_order_of_the_file():
    _, said = scored(changed(lambda one: {"area": None}, 1, 2, 3, 4))
    assert "pixels in annotations[1], annotations[2], annotations[3], annotations[4]." in said


def test_an_object_without_a_mask_is_named():
    _, said = scored(changed(lambda one: {"segmentation": []}, 13))
    assert "remove such objects as annotations[13]" in said


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"bbox": [1, 2, 3]}, "boxes: [[1, 2, 3]] cannot be read"),
        ({"bbox": [1, 2, 3, float("nan")]}, "boxes: a coordinate is NaN"),
        ({"score": "high"}, "scores: "),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": "12"}}, "mask: corrupt RLE"),
    ],
)
def test_the_detection_that_makes_its_image_invalid_is_named(fault, cause):
    found = results()
    found[16] |= fault
    Path("found.json").write_text(json.dumps(found))
    Path("instances.json").write_text(json.dumps(document()))
    Path("other.txt").write_text(str(next(id_ for id_ in (9, 10) if id_ != found[16]["image_id"])))
    for options in ({}, {"exclude": "other.txt"}):
        _, said = with_warnings(groundscore.score, "instances.json", "found.json", **options)
        assert f"found.json, item 17: {cause}" in said


def test_results_within_a_whole_document_are_pointed_to():
    Path("instances.json").write_text(json.dumps(document()))
    Path("found.json").write_text(json.dumps(document() | {"annotations": results()}))
    with pytest.raises(groundscore.InputError, match=r"Choose one, as in .*annotations"):
        groundscore.score("instances.json", "found.json")
    figures, _ = with_warnings(groundscore.score, "instances.json", "found.json", rows="annotations")
    assert figures["value"].to_list() == [1]
