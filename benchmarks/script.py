"""The peer: what a careful user would write instead. Usage: script.py TRUTH PREDICTIONS...

It holds the truth, streams each model's rows past it, and never decodes a mask to pixels.
"""

import sys
from collections import defaultdict
from pathlib import Path

import orjson
from pycocotools import mask as coco


def main(truth_file, *prediction_files):
    with open(truth_file, "rb") as lines:
        truth = {row["id"]: row for row in map(orjson.loads, lines)}
    areas = {id_: int(coco.area(row["mask"])) for id_, row in truth.items()}
    figures = {}
    for file in prediction_files:
        sums = defaultdict(lambda: [0, 0.0, 0, 0])
        with open(file, "rb") as lines:
            for row in map(orjson.loads, lines):
                sample = truth[row["id"]]
                shared = int(coco.area(coco.merge([sample["mask"], row["mask"]], intersect=True)))
                union = areas[row["id"]] + int(coco.area(row["mask"])) - shared
                for subgroup in ("", f"domain={sample['domain']}"):
                    total = sums[subgroup]
                    total[0] += 1
                    total[1] += shared / union if union else 1.0
                    total[2] += shared
                    total[3] += union
        for subgroup, (count, ious, shared, union) in sums.items():
            figures[f"{Path(file).stem}|{subgroup}|giou"] = ious / count
            figures[f"{Path(file).stem}|{subgroup}|ciou"] = shared / union
    print(orjson.dumps(figures).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
