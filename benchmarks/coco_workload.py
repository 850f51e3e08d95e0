"""A synthetic stand-in for COCO val2017 and a detector's results, seeded, in COCO's own files."""

import shutil

import numpy as np
import orjson
from generate import COCO_SIZES, FOLDER
from pycocotools import mask as coco

IMAGES, DETECTIONS, CLASSES = 5_000, 100, 80
HOME = FOLDER / "coco"
TRUTH = HOME / "instances_synthetic.json"
RESULTS = {"box": HOME / "boxes.json", "mask": HOME / "masks.json"}
# As in COCO, one class is far more common than the others, and an outline has some 24 vertices.
_CLASS_SHARES = 1 / np.arange(1, CLASSES + 1) / sum(1 / np.arange(1, CLASSES + 1))
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def _outlines(random, count, size_wh):
    """(count, 24, 2), small, medium and large in about COCO's shares."""
    radii = np.exp(random.uniform(np.log(5), np.log(170), (count, 1, 1))) * random.uniform(0.7, 1.3, (count, 24, 1))
    centres = random.uniform(0.1, 0.9, (count, 1, 2)) * size_wh
    return centres + radii * _DIRECTIONS * random.uniform(0.6, 1.4, (count, 1, 2))


def _drawn(outlines, width, height):
    """Each outline's polygon, RLE and xywh box."""
    outlines = outlines.clip(0, [width, height]).round(2)
    polygons, corner = outlines.reshape(len(outlines), -1).tolist(), outlines.min(axis=1)
    masks = [rle | {"counts": rle["counts"].decode()} for rle in coco.frPyObjects(polygons, height, width)]
    return polygons, masks, np.hstack([corner, outlines.max(axis=1) - corner])


def _annotations(random, outlines, classes, width, height):
    for polygon, mask, box, category in zip(*_drawn(outlines, width, height), classes.tolist(), strict=True):
        is_crowd = random.random() < 0.012
        segmentation = [polygon]
        if is_crowd:  # COCO gives these as uncompressed RLE.
            pixels = coco.decode(mask).ravel("F")
            edges = np.flatnonzero(np.diff(pixels, prepend=0, append=1 - pixels[-1]))
            segmentation = {"counts": np.diff(edges, prepend=0).tolist(), "size": [height, width]}
        elif random.random() < 0.1:  # An object that something cuts in two.
            segmentation = [polygon[:20], polygon[20:]]
        yield {
            "segmentation": segmentation,
            "area": float(coco.area(mask)),
            "iscrowd": int(is_crowd),
            "bbox": box.round(2).tolist(),
            "category_id": category,
        }


def _detections(random, outlines, classes, width, height):
    """Half lie near a true object, some well and some badly. The others lie anywhere, with lower scores."""
    near = random.integers(len(outlines), size=DETECTIONS // 2)
    error = random.uniform(0.02, 0.5, len(near))
    moved = error[:, None, None] * outlines[near].std(axis=1, keepdims=True) * random.normal(size=(len(near), 1, 2))
    found = np.vstack([outlines[near] + moved, _outlines(random, DETECTIONS - len(near), (width, height))])
    labels = 1 + random.choice(CLASSES, DETECTIONS, p=_CLASS_SHARES)
    labels[: len(near)] = np.where(random.random(len(near)) < 0.7, classes[near], labels[: len(near)])
    scores = np.append(random.random(len(near)) ** 6 * (1 - error), random.random(DETECTIONS - len(near)) * 0.3)
    _, masks, boxes = _drawn(found, width, height)
    # Detectors write their 32-bit numbers with all the digits of 64.
    boxes, scores = boxes.astype(np.float32).tolist(), scores.astype(np.float32).tolist()
    for mask, box, label, score in zip(masks, boxes, labels.tolist(), scores, strict=True):
        yield {"category_id": label, "bbox": box, "score": score, "segmentation": mask}


def ready():
    if (HOME / "done").exists():
        return
    print("generating coco", flush=True)
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir(parents=True)
    random = np.random.default_rng(0)
    images, annotations, detections = [], [], []
    for image_id in random.choice(600_000, IMAGES, replace=False).tolist():
        width, height = COCO_SIZES[random.integers(len(COCO_SIZES))]
        images.append({"id": image_id, "file_name": f"{image_id:012}.jpg", "width": width, "height": height})
        outlines = _outlines(random, random.geometric(1 / 7.4), (width, height))
        classes = 1 + random.choice(CLASSES, len(outlines), p=_CLASS_SHARES)
        for annotation in _annotations(random, outlines, classes, width, height):
            annotations.append({"id": len(annotations) + 1, "image_id": image_id, **annotation})
        detections += ({"image_id": image_id, **one} for one in _detections(random, outlines, classes, width, height))
    random.shuffle(annotations)
    categories = [{"id": number, "name": f"class {number}"} for number in range(1, CLASSES + 1)]
    truth = {"info": {"description": "synthetic"}, "images": images, "annotations": annotations}
    TRUTH.write_bytes(orjson.dumps(truth | {"categories": categories}))
    RESULTS["mask"].write_bytes(orjson.dumps(detections))
    for detection in detections:
        del detection["segmentation"]
    RESULTS["box"].write_bytes(orjson.dumps(detections))
    (HOME / "done").touch()
