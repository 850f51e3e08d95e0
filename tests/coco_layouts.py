"""Synthetic benchmarks in the layouts that are built on COCO's, and in ReasonSeg's."""

import json
import pickle

from groundscore.demo.layouts import write_photo, xywh
from groundscore.demo.scenes import COLOURS, draw_scenes


def instances(images=12):
    document = {"images": [], "annotations": [], "categories": [{"id": at, "name": c} for at, c in enumerate(COLOURS)]}
    for number, scene in enumerate(draw_scenes(images, seed=7)):
        name = f"{number:012d}.jpg"
        document["images"].append({"id": number, "file_name": name, "width": scene.width, "height": scene.height})
        for thing in scene.things:
            document["annotations"].append(
                {
                    "id": len(document["annotations"]) + 1,
                    "image_id": number,
                    "category_id": list(COLOURS).index(thing.colour),
                    "bbox": xywh(thing.box),
                    "area": thing.area,
                    "iscrowd": 0,
                    "segmentation": [thing.outline.ravel().tolist()],
                }
            )
    return document


def write_coco(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "instances.json").write_text(json.dumps(instances()))
    return folder / "instances.json"


def _refs(general):
    return [
        {
            "ref_id": at,
            "ann_id": ([-1] if at % 3 == 0 else [annotation["id"]]) if general else annotation["id"],
            "image_id": annotation["image_id"],
            "split": "val",
            "sentences": [{"sent_id": 2 * at + n, "sent": "the largest red shape"} for n in range(2)],
        }
        for at, annotation in enumerate(instances()["annotations"][:10])
    ]


def write_refcoco(folder):
    write_coco(folder)
    (folder / "refs(unc).p").write_bytes(pickle.dumps(_refs(general=False), protocol=2))
    return folder


def write_grefcoco(folder):
    write_coco(folder)
    (folder / "grefs(unc).json").write_text(json.dumps(_refs(general=True)))
    return folder


def write_reasonseg(folder):
    for number, scene in enumerate(draw_scenes(4, seed=8)):
        write_photo(folder / "val" / f"p{number}.jpg", scene)
        labels = ["target", "ignore", "flag", "target"]
        shapes = [
            {"label": label, "points": t.outline.tolist()} for label, t in zip(labels, scene.things, strict=False)
        ]
        record = {"text": ["the café's sign", "unused"], "is_sentence": number % 2 == 0, "shapes": shapes}
        (folder / "val" / f"p{number}.json").write_text(json.dumps(record, ensure_ascii=False), "cp1252")
    return folder
