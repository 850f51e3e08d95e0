"""AP against pycocotools, and LVIS's federated rules against faster-coco-eval."""

import copy
import json

import coco_layouts
import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import real_data, square, values


def detections(document, seed, shape):
    """Jittered, repeated and mislabelled copies of the truth, with many equal scores."""
    random, sizes = np.random.default_rng(seed), {i["id"]: (i["height"], i["width"]) for i in document["images"]}
    classes, found = [category["id"] for category in document["categories"]], []
    for annotation in document["annotations"]:
        for _ in range(random.integers(0, 3)):
            shift = random.normal(0, 0.1 * min(annotation["bbox"][2:]) + 0.1)
            category = annotation["category_id"] if random.random() < 0.8 else int(random.choice(classes))
            row = {"image_id": annotation["image_id"], "category_id": category, "score": round(random.random(), 1)}
            if shape == "box":
                row["bbox"] = np.add(annotation["bbox"], [shift, 0, 0, abs(shift)]).tolist()
            else:
                parts = [np.add(part, shift).tolist() for part in annotation["segmentation"]]
                rle = coco_mask.merge(coco_mask.frPyObjects(parts, *sizes[annotation["image_id"]]))
                row["segmentation"] = {"size": rle["size"], "counts": rle["counts"].decode()}
            found.append(row)
    return found


def ours(document, found, shape, tmp_path):
    (tmp_path / "truth.json").write_text(json.dumps(document))
    (tmp_path / "found.json").write_text(json.dumps(found))
    return list(values("truth.json", "found.json", [f"{shape}_ap", f"{shape}_ap50"]).values())


@pytest.mark.parametrize("shape", ["box", "mask"])
@pytest.mark.parametrize("seed", range(2))
def test_ap_equals_pycocotools_with_crowds_ties_and_over_100_detections(shape, seed, tmp_path):
    document = coco_layouts.instances(30) | {"info": {}}
    for annotation in document["annotations"][::7]:
        annotation["iscrowd"] = 1
    found = detections(document, seed, shape)
    found += [found[0] | {"score": 0.95}] * 120
    result = ours(document, found, shape, tmp_path)
    truth = COCO("truth.json")
    oracle = COCOeval(truth, truth.loadRes(copy.deepcopy(found)), "bbox" if shape == "box" else "segm")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    assert 0.1 < result[0] < 0.9
    assert result == pytest.approx(oracle.stats[:2].tolist(), abs=1e-9)

    # pycocotools cannot take these ids.
    found = copy.deepcopy(list(map(dict, found)))
    for record in (*document["images"], *document["annotations"], *found):
        key = "image_id" if "image_id" in record else "id"
        record[key] = f"img-{2**40 + record[key]}"
    assert ours(document, found, shape, tmp_path) == result
    assert ours(document, [], shape, tmp_path) == [0, 0]


def test_federated_ap_equals_the_lvis_rules_of_another_evaluator(tmp_path):
    import faster_coco_eval

    document = json.loads(real_data("lvis", "lvis_val_100.json").read_text())
    found = detections(document, 0, "box")
    found += [
        {"image_id": i["id"], "category_id": c, "bbox": [0, 0, 9, 9], "score": 0.55}
        for i in document["images"]
        for c in i["neg_category_ids"]
    ]
    result = ours(document, found, "box", tmp_path)
    truth = faster_coco_eval.COCO("truth.json")
    oracle = faster_coco_eval.COCOeval_faster(truth, truth.loadRes("found.json"), "bbox", lvis_style=True)
    oracle.params.maxDets = [300]
    oracle.run()
    assert result == pytest.approx(list(oracle.stats[:2]), abs=1e-9)


def test_masks_and_boxes_count_their_own_objects():
    mask, boxes = square(0, 0, 4, 4), [[0, 0, 4, 4], [6, 6, 9, 9]]
    truth = [{"id": 1, "task": "detection", "label": "cup", "mask": [mask], "boxes": boxes}]
    assert values(truth, [{"id": 1, "mask": [mask]}], "mask_ap,box_ap") == {
        "mask_ap": 1,
        "box_ap": pytest.approx(51 / 101),
    }
