"""COCO's twelve figures against pycocotools, and LVIS's thirteen against faster-coco-eval."""

import copy
import json
import re
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import ROOT, block, encode, overall, quietly, real_data, square, values, with_warnings

import groundscore

SIDE = 160
IOU_TYPES = {"box": "bbox", "mask": "segm"}


def synthetic(seed):
    """A truth and its detections. Objects of several sizes overlap, and many scores, IoUs and areas are equal."""
    random = np.random.default_rng(seed)
    images = [{"id": id_, "file_name": f"{id_}.jpg", "width": SIDE, "height": SIDE} for id_ in range(12, 0, -1)]
    annotations, found = [], []

    def thing(image, category):
        x, y = random.choice([0, 4, 8], 2).tolist()
        width, height = (int(random.choice([28, 32, 96, 104])) + random.choice([-4, 0, 0, 4], 2)).tolist()
        # A mask that fills only some of its box has another area than the box.
        mask = block(x, y, x + width, y + height - random.choice([0, 8]), SIDE, SIDE)
        shapes = {"bbox": [x, y, width, height], "segmentation": encode(mask)}
        return {"image_id": image, "category_id": category, **shapes}, int(mask.sum())

    def detect(image, category, count):
        found.extend(thing(image, category)[0] | {"score": round(random.random(), 1)} for _ in range(count))

    for image in range(1, 13):
        for category in (1, 2, 3):
            for _ in range(random.integers(6) * (image % 4 > 0)):
                annotation, pixels = thing(image, category)
                area = float(random.choice([pixels, pixels, 0.9 * pixels, 32**2, 96**2]))
                annotations.append(annotation | {"area": area, "iscrowd": int(random.random() < 0.15)})
        for category in (1, 2, 3, 4):
            detect(image, category, random.integers(7) * (image % 6 > 0))
    # Only the worst of over a hundred detections finds these objects.
    for annotation in [one for one in annotations if one["image_id"] == 1 and one["category_id"] == 1]:
        found.append({key: annotation[key] for key in found[0] if key != "score"} | {"score": 0.01})
    found += [found[0] | {"image_id": 1, "category_id": 1, "score": 0.95}] * 105
    categories = [{"id": id_, "name": f"class {id_}", "frequency": "rcff"[id_ - 1]} for id_ in (1, 2, 3, 4)]
    numbered = [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)]
    return {"info": {}, "images": images, "annotations": numbered, "categories": categories}, found


def without(field, rows):
    return [{key: value for key, value in row.items() if key != field} for row in rows]


def write(document, found):
    Path("truth.json").write_text(json.dumps(document))
    Path("found.json").write_text(json.dumps(found))
    return "truth.json", "found.json"


def evaluated(truth_file, found_file, shape, **params):
    truth = COCO(str(truth_file))
    oracle = COCOeval(truth, truth.loadRes(str(found_file)), IOU_TYPES[shape])
    vars(oracle.params).update(params)
    oracle.evaluate(), oracle.accumulate()
    return oracle


def twelve(truth_file, found_file, shape):
    oracle = evaluated(truth_file, found_file, shape)
    oracle.summarize()
    return pytest.approx([None if value == -1 else value for value in oracle.stats], abs=1e-9)


def ours(files, metrics, **options):
    return list(values(*files, metrics, **options).values())


@pytest.mark.parametrize(("shape", "results"), [("box", "bbox"), ("mask", "segm")])
def test_the_twelve_equal_pycocotools_on_its_own_demonstration(shape, results):
    names = ("instances_val2014_100.json", f"instances_val2014_fake{results}100_results.json")
    files = [real_data("coco-results", name) for name in names]
    assert ours(files, f"coco_{shape}") == twelve(*files, shape)


@pytest.mark.parametrize("dropped", [None, "bbox", "segmentation"])
@pytest.mark.parametrize("seed", range(2))
def test_the_twelve_equal_pycocotools_whichever_shapes_the_results_hold(seed, dropped):
    document, found = synthetic(seed)
    files = write(document, without(dropped, found))
    result = ours(files, "coco_box,coco_mask")
    assert all(0 < value < 1 for value in result)
    assert result[:12] == twelve(*files, "box")
    assert result[12:] == twelve(*files, "mask")


def test_masks_have_their_own_areas_once_the_boxes_are_unread():
    document, found = synthetic(0)
    files = write(document, found)
    with_boxes, unread = ours(files, "coco_mask"), ours(files, "coco_mask", map={"boxes": ""})
    assert unread == twelve(*write(document, without("bbox", found)), "mask") != with_boxes


def test_recall_goes_beyond_a_hundred_detections():
    files = write(*synthetic(1))
    recalls = evaluated(*files, "box", maxDets=[3, 100, 1000]).eval["recall"][:, :3, 0].mean(axis=(0, 1))
    assert ours(files, "box_ar@3,box_ar@100,box_ar@1000") == pytest.approx(recalls.tolist(), abs=1e-9)
    assert recalls[1] < recalls[2]


@pytest.mark.parametrize("x", [0.1, 100.3, 99.02])
def test_a_box_on_a_limit_has_both_sizes_wherever_it_lies(x):
    document, _ = synthetic(0)
    boxes = {32**2 - 1: [0, 100, 31, 33], 32**2 + 1: [50, 100, 25, 41]}
    one = {"image_id": 1, "category_id": 1, "iscrowd": 0}
    document["annotations"] = [one | {"id": area, "area": area, "bbox": box} for area, box in boxes.items()]
    found = [one | {"bbox": box, "score": 0.5} for box in boxes.values()] + [
        one | {"bbox": [x, x / 9, 32, 32], "score": 1}
    ]
    files = write(document, found)
    result = ours(files, "coco_box")
    assert result[3:6] == [0.5, 0.5, None] and result == twelve(*files, "box")


def test_plain_rows_take_a_listed_area_else_the_masks_else_the_boxs():
    def size_of(options=None, **fields):
        row = {"id": 1, "task": "detection", "label": "cup", "boxes": [[0, 0, 100, 100]]}
        found = values([row | fields], [row], "box_ap_small,box_ap_medium,box_ap_large", **options or {})
        return [name.removeprefix("box_ap_") for name, value in found.items() if value == 1]

    mask = square(0, 0, 50, 50, SIDE, SIDE)
    assert size_of() == ["large"]
    assert size_of(mask=[mask]) == ["medium"]
    assert size_of(mask=[mask], area=[20]) == size_of(area="[20]") == ["small"]
    assert size_of({"truth_map": {"areas": "pixels"}}, pixels=20) == ["small"]
    assert size_of({"by": "area"}, area=20) == size_of({"by": "areas"}, areas="north") == ["large"]
    with pytest.raises(groundscore.InputError, match=r"areas: -3\.5 is not a number of pixels"):
        size_of({"truth_map": {"areas": "pixels"}}, pixels=[-3.5])
    with pytest.raises(groundscore.InputError, match="areas: 2 are given for 1 instances"):
        size_of({"truth_map": {"areas": "pixels"}}, pixels=[20, 30])


def test_a_bad_area_or_frequency_is_named_and_stops_nothing():
    document, found = synthetic(0)
    before = ours(write(document, found), "box_ap")
    document["annotations"][2]["area"], document["categories"][0]["frequency"] = "large", "seldom"
    frame, said = with_warnings(groundscore.score, *write(document, found), metrics="box_ap,box_ap_small,box_ap_rare")
    assert frame["value"][0] == before[0] and frame["value"][1] > 0 and frame["value"][2] is None
    assert "is no number of pixels in annotations[2]" in said and "none of r, c and f for class 1" in said


@pytest.mark.parametrize("name", ["box_ar@0.5", "box_ar@0", "box_ar@K"])
def test_recall_takes_a_whole_number(name):
    with pytest.raises(groundscore.InputError, match="whole number of detections, as in box_ar@100"):
        values([{"id": 1, "boxes": [0, 0, 1, 1]}], [{"id": 1, "boxes": []}], name)


def thirteen(document, found, shape):
    """The LVIS API cuts each image's detections, and then drops all that has no area. faster-coco-eval does neither."""
    import faster_coco_eval

    by_image = {}
    for row in sorted(found, key=lambda row: -row["score"]):
        by_image.setdefault(row["image_id"], []).append(dict(row))

    def area(row):
        return row["bbox"][2] * row["bbox"][3] if "bbox" in row else faster_coco_eval.mask.area(row["segmentation"])

    objects = [one for one in document["annotations"] if one["area"] > 0]
    truth = faster_coco_eval.COCO(copy.deepcopy(document | {"annotations": objects}))
    results = truth.loadRes([row for rows in by_image.values() for row in rows[:300] if area(row) > 0])
    oracle = faster_coco_eval.COCOeval_faster(truth, results, IOU_TYPES[shape], lvis_style=True)
    oracle.params.maxDets = [300]
    oracle.run()
    names = ["AP_all", "AP_50", "AP_75", "AP_small", "AP_medium", "AP_large", "APr", "APc", "APf"]
    figures = [oracle.stats_as_dict[name] for name in (*names, "AR_all", "AR_small", "AR_medium", "AR_large")]
    return pytest.approx([None if value == -1 else value for value in figures], abs=1e-9)


def federated(seed):
    document, found = synthetic(seed)
    for annotation in document["annotations"]:
        annotation["iscrowd"] = 0
    for image in document["images"]:
        present = {one["category_id"] for one in document["annotations"] if one["image_id"] == image["id"]}
        image["neg_category_ids"] = sorted({1, 2} - present)
        image["not_exhaustive_category_ids"] = sorted(present & {image["id"] % 5})
    return document, found


@pytest.mark.parametrize("shape", ["box", "mask"])
def test_lviss_thirteen_equal_another_evaluators_with_over_300_detections(shape):
    document, found = federated(2)
    found += [found[0] | {"image_id": 2, "category_id": 4, "score": 0.75}] * 296
    assert ours(write(document, found), f"lvis_{shape}") == thirteen(document, found, shape)


@pytest.mark.parametrize("shape", ["box", "mask"])
@pytest.mark.parametrize("dropped", [None, "bbox"])
@pytest.mark.parametrize("polygons", ["stretched", "redrawn"])
def test_lvis_leaves_out_what_has_no_area_once_it_has_taken_an_images_best(shape, dropped, polygons):
    document, found = federated(2)
    for annotation in document["annotations"][::4]:
        annotation |= {"area": 0, "segmentation": []} if annotation["id"] % 3 else {"area": 0.0}
    for detection in found[::3]:  # Its mask would still match.
        detection["bbox"] = [*detection["bbox"][:2], 0, 20]
    nothing = {"bbox": [5, 5, 9, 0], "segmentation": encode(np.zeros((SIDE, SIDE), bool)), "score": 0.75}
    found += [nothing | {"image_id": 2, "category_id": 1}] * 296 + [nothing | {"image_id": 3, "category_id": 2}]
    found = without(dropped, found)
    figures = ours(write(document, found), f"lvis_{shape}", set={"polygons": polygons})
    assert figures == thirteen(document, found, shape)


def test_coco_counts_what_has_no_area():
    document, found = synthetic(2)
    document["annotations"][0]["area"] = 0
    files = write(document, [found[0] | {"bbox": [5, 5, 9, 0], "score": 1}, *found])
    assert ours(files, "coco_box") == twelve(*files, "box")


def test_lviss_thirteen_equal_another_evaluators_on_its_real_truth():
    document, random = json.loads(real_data("lvis", "lvis_val_100.json").read_text()), np.random.default_rng(0)
    document["annotations"] = without("segmentation", document["annotations"])
    used = {one["category_id"] for one in document["annotations"]}
    document["categories"] = [one for one in document["categories"] if one["id"] in used]
    found = [
        {key: one[key] for key in ("image_id", "category_id")}
        | {"bbox": (one["bbox"] + random.normal(0, 0.05 * min(one["bbox"][2:]), 4)).tolist(), "score": random.random()}
        for one in document["annotations"] * 2
    ]
    result = ours(write(document, found), "lvis_box")
    assert result == thirteen(document, found, "box") and all(0 < value < 1 for value in result[7:])


def in_sql(metric):
    queries = dict(re.findall(r"```sql\n-- ([\w, ]+)\n(.+?)```", (ROOT / "docs/sql.md").read_text(), re.DOTALL))
    shape, kind, threshold, part, limit = re.fullmatch(r"(\w+?)_(a[pr])(\d*)_?([a-z]*)@?(\d*)", metric).groups()
    query = queries["box_ap" if kind == "ap" else "box_ar at 100"]
    query = query.replace("range(10)", {"": "range(10)", "50": "range(1)", "75": "range(5, 6)"}[threshold])
    query = query.replace("WHERE d.rank <= 100", f"WHERE d.rank <= {limit}" if limit else "")
    if part:
        query = query.replace("true_box", f"true_{part}_box")
    if part in ("small", "medium", "large"):
        query = re.sub("box_detections|ranked_box_hits", f"{part}_box_detections", query)
    return query.replace("box_", f"{shape}_")


def project(metrics):
    Path("groundscore.toml").write_text(
        f'[benchmarks.bench]\npath = "truth.json"\nmetrics = {metrics}\n[models.m]\nkind = "files"\npath = "found.json"'
    )


def test_sql_agrees_and_a_changed_detail_shows_only_in_the_figures_that_read_it():
    document, found = synthetic(0)
    write(document, found)
    metrics = ["coco_box", "lvis_box", "coco_mask", "lvis_mask"]
    project(metrics)
    quietly(groundscore.run, direct=True)
    where = "sample_id != '3'"
    expected = overall(quietly(groundscore.table, where=where))
    assert len(expected) == 32 and None not in expected.values()
    with groundscore.connect() as connection:
        queries = {name: in_sql(name).replace("FROM bench", f"FROM bench WHERE {where}") for name in expected}
        assert {name: connection.sql(query).fetchall()[0][1] for name, query in queries.items()} == pytest.approx(
            expected
        )

    def signatures():
        return dict(quietly(groundscore.table).select("metric", "signature").iter_rows())

    def changed_by_a_run():
        before, files = signatures(), write(document, found)
        scored = quietly(groundscore.run, direct=True)["scored"]
        assert overall(quietly(groundscore.table)) == values(*files, metrics)
        return scored, {name.rpartition("_")[2] for name, now in signatures().items() if now != before[name]}

    document["annotations"][0]["area"] = 5
    assert changed_by_a_run() == (1, {"small", "medium", "large"})
    document["categories"][0]["frequency"] = "c"
    images = {one["image_id"] for one in document["annotations"] if one["category_id"] == 1}
    assert changed_by_a_run() == (len(images), {"rare", "common", "frequent"})


def test_box_ap_has_the_signature_that_it_had_before_areas_were_read():
    annotation = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 4, 4], "area": 9}
    document = {
        "images": [{"id": 1, "file_name": "1.jpg", "width": 8, "height": 8}],
        "annotations": [annotation],
        "categories": [{"id": 1, "name": "cup", "frequency": "r"}],
    }
    frame = quietly(groundscore.score, *write(document, [annotation | {"score": 1}]))
    assert frame["signature"][0].startswith("default|truth:798717|")


def test_mending_every_sample_gives_the_figures_of_the_truth_itself():
    document, found = synthetic(0)
    write(document, found)
    metrics = ["box_ap_small", "box_ap_rare", "box_ar@1", "mask_ar_large"]
    project(metrics)
    quietly(groundscore.run, direct=True)
    costs = quietly(groundscore.errors).unique("metric")
    real = [one | {"score": 1} for one in document["annotations"] if not one["iscrowd"]]
    best = values(*write(document, real), metrics)
    assert best["box_ar@1"] < 1
    assert dict(zip(costs["metric"], costs["value"] + costs["shortfall"], strict=True)) == pytest.approx(best)


def with_polygons(document):
    """Triangles within the boxes, some in two parts of equal or unequal length. Crowd regions stay RLE."""
    for number, annotation in enumerate(document["annotations"]):
        if not annotation["iscrowd"]:
            x, y, width, height = annotation["bbox"]
            upper = [x, y, x + width, y + 0.3, x + 0.7, y + height]
            lower = [x + width, y + height, x + width, y + 9, x + 9, y + height]
            annotation["segmentation"] = [[upper], [upper, lower], [upper, [*lower, x + 9, y + height]]][number % 3]
    return document


@pytest.mark.parametrize("order", ["by image", "shuffled"])
def test_the_twelve_hold_for_polygons_and_for_results_that_are_read_in_parts(order, monkeypatch):
    monkeypatch.setattr("groundscore.files.formats.text.BLOCK_BYTES", 2**17)
    monkeypatch.setattr("groundscore.files.formats.json_arrays._LONG_BYTES", 2**16)
    monkeypatch.setattr("groundscore.sources.layouts.coco_results._MOST_IMAGES_PER_BATCH", 5)
    monkeypatch.setattr("groundscore.scoring.statistics.detection_batch._PAIRS_AT_ONCE", 50)
    document, found = synthetic(3)
    found = [one | {"score": one["score"] / copy} for one in found for copy in range(1, 9)]
    # This row leaves its part of the file irregular.
    found[len(found) // 2]["note"] = "odd"
    if order == "shuffled":
        found = np.random.default_rng(0).permutation(found).tolist()
    files = write(with_polygons(document), found)
    assert Path(files[1]).stat().st_size > 3 * 2**17
    assert ours(files, "coco_box") == twelve(*files, "box")
    assert ours(files, "coco_mask") == twelve(*files, "mask")


def test_a_box_of_negative_width_is_warned_of():
    document, found = synthetic(0)
    found[0]["bbox"] = [50, 50, -20, 30]
    assert "negative in 1 of" in with_warnings(groundscore.score, *write(document, found))[1]


@pytest.mark.parametrize("shape", ["box", "mask"])
def test_results_that_copy_the_truth_are_warned_of(shape):
    document, found = synthetic(0)
    copied = [{key: (one | {"score": 1})[key] for key in found[0]} for one in document["annotations"]]
    said = with_warnings(groundscore.score, *write(document, copied), metrics=f"{shape}_ap")[1]
    assert "copy of the truth" in said
    assert (
        "copy of the truth" not in with_warnings(groundscore.score, *write(document, found), metrics=f"{shape}_ap")[1]
    )


def test_two_spellings_of_an_image_id_hide_no_detections():
    document, found = synthetic(0)
    found[0]["image_id"] = f"{found[0]['image_id']}.0"
    with pytest.raises(groundscore.InputError, match="appears twice with different answers"):
        groundscore.score(*write(document, found))
