"""Synthetic files in SA-Co's layouts, and a dense oracle for cgF1 that shares no code with groundscore."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np
from pycocotools import mask as coco
from scipy.optimize import linear_sum_assignment
from support import encode

HEIGHT, WIDTH = 18, 35  # Normalised boxes are inexact at this size, so rounding decides ties with a threshold.
THRESHOLDS = np.linspace(0.5, 0.95, 10)


def save(path, document):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(document))
    return str(path)


def rectangle(x0, y0, x1, y1):
    dense = np.zeros((HEIGHT, WIDTH), bool)
    dense[max(y0, 0) : max(y1, 0), max(x0, 0) : max(x1, 0)] = True
    return dense


def instance(pair, dense, **fields):
    """An annotation, or with a `score` a prediction."""
    rle = encode(dense)
    box = coco.toBbox(rle) / [WIDTH, HEIGHT, WIDTH, HEIGHT]
    return {"image_id": pair, "category_id": 1, "segmentation": rle, "bbox": box.tolist(), **fields}


def image_truth(pairs, annotations, not_exhaustive=()):
    """Four pairs share a photo."""
    images = [
        {
            "id": pair,
            "file_name": f"{pair // 4}.png",
            "text_input": f"thing {pair % 4}",
            "width": WIDTH,
            "height": HEIGHT,
            "is_instance_exhaustive": int(pair not in not_exhaustive),
        }
        for pair in range(pairs)
    ]
    numbered = [{"id": number, "iscrowd": 0, **one} for number, one in enumerate(annotations)]
    return {"images": images, "annotations": numbered, "categories": [{"id": 1, "name": "object"}]}


def random_objects(random):
    corners = random.integers(0, [WIDTH - 12, HEIGHT - 8], (random.choice([0, 0, 1, 2, 4]), 2))
    return np.hstack([corners, corners + random.integers(4, [20, 12], corners.shape)])


def seen_again(random, objects):
    """As another annotator or a model sees them: some missed, moved or made up, a few empty or with a hole."""
    seen = [box + random.integers(-1, 2, 4) * (random.random() < 0.7) for box in objects if random.random() < 0.8]
    if random.random() < 0.3:
        seen += list(random_objects(random))
    masks = [rectangle(*box) & (random.random() > 0.05) for box in seen]
    return [mask & ~rectangle(10, 6, 10 + random.integers(4), 9) for mask in masks]


def random_images(seed, pairs, annotators):
    """Each annotator's document, and a model's predictions."""
    random = np.random.default_rng(seed)
    scenes = [random_objects(random) for _ in range(pairs)]
    truths = []
    for _ in range(annotators):
        annotations = [
            instance(pair, mask, iscrowd=int(random.random() < 0.1))
            for pair, objects in enumerate(scenes)
            for mask in seen_again(random, objects)
        ]
        truths.append(image_truth(pairs, annotations, random.choice(pairs, 3).tolist()))
    predictions = [
        instance(pair, mask, score=float(random.choice([0.2, 0.4999, 0.5, 0.7, 0.9, 0.9])))
        for pair, objects in enumerate(scenes)
        for mask in seen_again(random, objects)
    ]
    return truths, [predictions[at] for at in random.permutation(len(predictions))]


def _dense(rle):
    return np.zeros((HEIGHT, WIDTH), bool) if rle is None else _decoded(rle["counts"])


@cache
def _decoded(counts):
    return coco.decode({"size": [HEIGHT, WIDTH], "counts": counts}).astype(bool)


def mask_iou(first, second):
    a, b = _dense(first["segmentation"]), _dense(second["segmentation"])
    return (a & b).sum() / max((a | b).sum(), 1)


def box_iou(first, second):
    return coco.iou([first["bbox"]], [second["bbox"]], [0])[0, 0]


def _f1(hits, false, missed):
    precision, recall = hits / (hits + false + 1e-4), hits / (hits + missed + 1e-4)
    return np.mean(2 * precision * recall / (precision + recall + 1e-4))


def _counts(predicted, true, iou):
    """(3, 10): hits, false and missed instances at each threshold."""
    ious = np.array([[iou(one, other) for other in true] for one in predicted]).reshape(len(predicted), len(true))
    hits = (ious[linear_sum_assignment(-ious)][:, None] >= THRESHOLDS).sum(axis=0)
    return np.array([hits, len(predicted) - hits, len(true) - hits])


def figures(pairs, iou):
    """Each pair is its predictions, and a list of annotations for each annotator."""
    pooled, table = np.zeros((3, 10)), [[0, 0], [0, 0]]
    for predictions, annotators in pairs:
        kept = [one for one in predictions if one["score"] >= 0.5]
        best = None
        for annotations in annotators:
            true = [one for one in annotations if not one["iscrowd"]]
            counts = _counts(kept, true, iou)
            merit = _f1(*counts) if true or kept else math.inf
            if best is None or merit > best[0]:
                best = merit, counts, bool(true)
        _, counts, is_there = best
        table[is_there][bool(kept)] += 1
        pooled += counts * is_there
    (tn, fp), (fn, tp) = table
    mcc = (tp * tn - fp * fn) / (math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) + 1e-6)
    return {"cgf1": _f1(*pooled) * mcc, "pmf1": _f1(*pooled), "il_mcc": mcc}


def on_masks_and_boxes(pairs, of_masks, of_boxes):
    return figures(pairs, of_masks) | {f"box_{name}": value for name, value in figures(pairs, of_boxes).items()}


def image_figures(truths, predictions, keep=lambda image: True):
    def of_pair(rows, pair):
        return [row for row in rows if row["image_id"] == pair]

    doubtful = {image["id"] for truth in truths for image in truth["images"] if not image["is_instance_exhaustive"]}
    pairs = [
        (of_pair(predictions, image["id"]), [of_pair(truth["annotations"], image["id"]) for truth in truths])
        for image in truths[0]["images"]
        if image["id"] not in doubtful and keep(image)
    ]
    return on_masks_and_boxes(pairs, mask_iou, box_iou)


FRAMES = 3


def _track(random, video, phrase, dense, **fields):
    """The mask drifts to the right, and is out of view in some frames. A model's boxes are a pixel short."""
    masks = [encode(np.roll(dense, frame, axis=1)) if random.random() < 0.9 else None for frame in range(FRAMES)]
    short = [0, 0, 1, 1] if "score" in fields else 0
    boxes = [mask and np.maximum(coco.toBbox(mask) - short, 0).tolist() for mask in masks]
    return {"video_id": video, "category_id": phrase, "segmentations": masks, "bboxes": boxes, **fields}


def random_videos(seed, videos, annotators):
    """As `random_images`, with five phrases for each video."""
    random = np.random.default_rng(seed)
    scenes = {(video, phrase): random_objects(random) for video in range(videos) for phrase in range(5)}
    shared = {
        "videos": [
            {
                "id": video,
                "video_name": f"clip{video}",
                "file_names": [f"clip{video}/{frame}.png" for frame in range(FRAMES)],
                "height": HEIGHT,
                "width": WIDTH,
                "length": FRAMES,
            }
            for video in range(videos)
        ],
        "categories": [{"id": phrase, "name": f"thing {phrase}"} for phrase in range(5)],
        "video_np_pairs": [
            {"video_id": video, "category_id": phrase, "noun_phrase": f"thing {phrase}"} for video, phrase in scenes
        ],
    }

    def tracks(fields):
        seen = ((pair, mask) for pair, objects in scenes.items() for mask in seen_again(random, objects))
        return [_track(random, *pair, mask, **fields()) for pair, mask in seen]

    truths = [
        shared | {"annotations": tracks(lambda: {"iscrowd": int(random.random() < 0.1)})} for _ in range(annotators)
    ]
    return truths, tracks(lambda: {"score": float(random.choice([0.4999, 0.5, 0.9, 0.9]))})


def _volume_iou(a, b):
    return (a & b).sum() / (a | b).sum() if (a | b).any() else 1.0


def track_iou(first, second):
    return _volume_iou(*(np.array([_dense(mask) for mask in one["segmentations"]]) for one in (first, second)))


def track_box_iou(first, second):
    def filled(track):
        boxes = np.array([box or [0] * 4 for box in track["bboxes"]], int)
        return np.array([rectangle(x, y, x + width, y + height) for x, y, width, height in boxes])

    return _volume_iou(filled(first), filled(second))


def video_figures(truths, predictions, keep=lambda pair: True):
    def of_pair(rows, pair):
        return [row for row in rows if all(row[key] == pair[key] for key in ("video_id", "category_id"))]

    pairs = [
        (of_pair(predictions, pair), [of_pair(truth["annotations"], pair) for truth in truths])
        for pair in filter(keep, truths[0]["video_np_pairs"])
    ]
    return on_masks_and_boxes(pairs, track_iou, track_box_iou)
