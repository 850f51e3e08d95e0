"""The options that give the rules of a benchmark's own scorer, where those are not our defaults."""

import json
from pathlib import Path

import coco_layouts
import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask
from support import overall, quietly, real_data, square, values, with_warnings, write_rows

import groundscore
from groundscore.geometry import rle
from groundscore.geometry.masks import Mask


def percent(value, decimals):
    return round(100 * value, decimals)


def test_pacos_levels_and_its_row_for_each_annotation():
    truth, answers = (real_data("layouts", "paco-instruct", name) for name in ("val.json", "sam.json"))
    frame = quietly(groundscore.score, truth, answers, set={"level": "concept", "mode": "1to1"})
    assert (percent(frame["value"][0], 2), frame["n"][0]) == (74.70, 62)
    assert "|level:concept|mode:1to1|" in frame["signature"][0]

    simple = [row for row in json.loads(answers.read_text()) if row["prompt_type"] == "simple_query_0"]
    frame, said = with_warnings(groundscore.score, truth, simple)
    assert percent(frame["value"][0], 1) == 16.5 and "--set level=simple" in said
    frame, said = with_warnings(groundscore.score, truth, simple, set={"level": "simple"})
    assert percent(frame["value"][0], 1) == 49.6 and not said


def write_paco():
    """Synthetic: one record with two targets. A weak mask covers the second."""
    halves = [square(0, 0, 5, 10), square(5, 0, 10, 10)]
    image = {"id": 7, "file_name": "a.jpg", "width": 10, "height": 10}
    image["text_inst_input"] = {"concept": ["cup"], "simple_query": ["the cups"]}
    annotations = [{"id": id_, "image_id": 7, "segmentation": half} for id_, half in enumerate(halves)]
    Path("val.json").write_text(json.dumps({"images": [image], "annotations": annotations}))
    masks = [{"rle": half, "score": score} for half, score in zip(halves, (0.9, 0.3), strict=True)]
    row = {"image_id": 7, "prompt_type": "concept", "prompt": "cup", "predictions": masks}
    Path("m.json").write_text(json.dumps([row | {"annotation_id": id_} for id_ in (0, 1)]))
    return "val.json", "m.json"


@pytest.mark.parametrize(
    ("options", "ciou"),
    [({}, 1 / 2), ({"score_cut": "none"}, 1), ({"score_cut": "0.2"}, 1), ({"mode": "1to1"}, 1 / 3)],
)
def test_pacos_cut_and_mode(options, ciou):
    assert values(*write_paco(), "ciou", set={"level": "concept"} | options) == {"ciou": pytest.approx(ciou)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": "hard"}, "unknown level"),
        ({"mode": "1toN"}, "unknown mode"),
        ({"score_cut": "high"}, "Use none, or a number"),
        ({"level": "simple"}, "answers no simple instruction"),
    ],
)
def test_pacos_options_are_checked(options, message):
    with pytest.raises(groundscore.InputError, match=message):
        values(*write_paco(), set=options)


def test_a_score_of_nan_does_not_silently_fall_below_pacos_cut():
    truth, answers = write_paco()
    Path(answers).write_text(Path(answers).read_text().replace("0.9", "NaN"))
    with pytest.raises(groundscore.InputError, match=r"predictions\[0\]"):
        values(truth, answers)


def after_a_run(truth, answers, options):
    Path("groundscore.toml").write_text(
        f'[benchmarks.b]\npath = "{truth}"\nset = {{ {options} }}\nmetrics = ["giou"]\n'
        f'[models.m]\nkind = "files"\npath = "{answers}"'
    )
    quietly(groundscore.run, direct=True)
    return overall(quietly(groundscore.table))["giou"]


def test_another_cut_reads_the_file_again_or_waits_for_it():
    files = write_paco()
    assert after_a_run(*files, 'level = "concept"') == 0.5
    assert after_a_run(*files, 'level = "concept", score_cut = "none"') == 1
    Path("m.json").unlink()
    assert after_a_run(*files, 'level = "concept"') is None
    assert after_a_run(*files, 'level = "concept", score_cut = "none"') == 1


def test_grefcoco_with_its_polygons_drawn_at_480():
    data = real_data("layouts", "grefcoco")
    stretched, redrawn = (
        quietly(groundscore.score, data, data / "sam.jsonl", split="val", metrics="prec@0.7", set={"size": 480} | rule)
        for rule in ({}, {"polygons": "redrawn"})
    )
    assert [percent(frame["value"][0], 1) for frame in (stretched, redrawn)] == [37.5, 35.7]
    assert "|size:480|polygons:redrawn|" in redrawn["signature"][0]


def traced(mask):
    """A polygon for each piece of a mask, by the settings of PlantSeg-OOD's authors."""
    dense = rle.to_dense(Mask(*mask["size"], mask["counts"].encode()))
    contours, _ = cv2.findContours(np.ascontiguousarray(dense, np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    size = np.array(mask["size"][::-1])
    pieces = [cv2.approxPolyDP(one, 1.5, True)[:, 0] for one in contours if cv2.contourArea(one) >= 16]
    return [[(piece / size * size).tolist()] for piece in pieces if len(piece) > 2]


def test_plantseg_with_its_predicted_polygons_drawn_on_the_square():
    data = real_data("layouts", "plantseg_ood")
    rows = map(json.loads, (data / "sam.jsonl").read_text().splitlines())
    rows = [row | {"mask": [piece for mask in row["mask"] for piece in traced(mask)]} for row in rows]
    found = (
        values(data, rows, set={"instance_canvas": "square", "decimals": 4, "polygons": rule})["matched_mask_iou"]
        for rule in ("stretched", "redrawn")
    )
    assert [percent(value, 2) for value in found] == [52.65, 52.31]


def test_redrawn_polygons_equal_pycocotools_in_a_project_and_in_a_saved_file(tmp_path):
    folder, document, side = coco_layouts.write_refcoco(tmp_path / "refcoco"), coco_layouts.instances(), 37
    images, rows, ious = {image["id"]: image for image in document["images"]}, [], []
    for at, annotation in enumerate(document["annotations"][:10]):
        scale = [side / images[annotation["image_id"]][name] for name in ("width", "height")]
        true = np.reshape(annotation["segmentation"], (-1, 2))
        drawn = coco_mask.frPyObjects([(one * scale).ravel().tolist() for one in (true, true + 3)], side, side)
        ious.append(coco_mask.iou(drawn[:1], drawn[1:], [0]).item())
        rows += [{"id": 2 * at + n, "polygons": (true + 3).tolist()} for n in (0, 1)]
    write_rows("m.jsonl", rows)
    expected = pytest.approx(np.mean(ious), abs=1e-12)
    assert after_a_run("refcoco", "m.jsonl", f"size = {side}") != expected
    assert after_a_run("refcoco", "m.jsonl", f'size = {side}, polygons = "redrawn"') == expected

    rules = {"size": side, "polygons": "redrawn"}
    evaluator = groundscore.Evaluator(folder, set=rules)
    evaluator.update([row["id"] for row in rows], polygons=[row["polygons"] for row in rows])
    evaluator.save("saved.parquet")
    assert evaluator.compute()["giou"] == values(folder, "saved.parquet", set=rules)["giou"] == expected
