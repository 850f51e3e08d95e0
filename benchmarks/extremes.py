"""Memory at the extremes: a 4 GB LensBench file, a 100-megapixel mask, and an image with 1,000 instances."""

import io
import json
import math
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from generate import FOLDER, blobs
from measuring import GROUNDSCORE, process, show
from PIL import Image
from pycocotools import mask as coco

_FILE_BYTES = 4 * 2**30
_ROWS_PER_GROUP = 400


def _write_lensbench(path):
    random, photo = np.random.default_rng(0), io.BytesIO()
    Image.fromarray(random.integers(0, 255, (960, 1280, 3), np.uint8)).save(photo, "JPEG", quality=85)
    masks = next(blobs(random, _ROWS_PER_GROUP, 1280, 960, (0.1, 0.4)))
    tags = {
        "instruction": "the synthetic blob",
        "domain": "street",
        "explicitness": "explicit",
        "cardinality": "single",
    }
    groups = math.ceil(_FILE_BYTES / len(photo.getvalue()) / _ROWS_PER_GROUP)

    def group(number):
        # Bytes after a JPEG's end make each image distinct.
        images = ({"bytes": photo.getvalue() + random.bytes(8), "path": None} for _ in masks)
        rows = enumerate(zip(images, masks, strict=True), number * _ROWS_PER_GROUP)
        return pa.Table.from_pylist([{"index": n, "image": i, "segmentation": m, **tags} for n, (i, m) in rows])

    with pq.ParquetWriter(path, group(0).schema, compression="none", write_batch_size=1) as writer:
        for number in range(groups):
            writer.write_table(group(number))


def _scored(folder, true, predicted, metrics):
    for name, masks in (("truth", true), ("model", predicted)):
        (folder / f"{name}.jsonl").write_text(json.dumps({"id": 1, "mask": masks}))
    run = process(
        *GROUNDSCORE, "score", "truth.jsonl", "model.jsonl", "--metrics", metrics, "--output=json", cwd=folder
    )
    expected = coco.iou([coco.merge(true)], [coco.merge(predicted)], [0])[0, 0]
    assert math.isclose(json.loads(run.output)[0]["value"], expected)
    return run


def measure():
    random = np.random.default_rng(0)
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        folder = Path(scratch)
        small = _scored(folder, *blobs(random, 1, 64, 64, (0.3, 0.4), 1), "giou")
        for name, count, side, radii in (
            ("a 100-megapixel mask", 1, 10_000, (0.3, 0.4)),
            ("1,000 instances on 16 megapixels", 1000, 4000, (0.005, 0.02)),
        ):
            run = _scored(folder, *blobs(random, count, side, side, radii, 1), "giou,matched_mask_iou")
            detail = f"{run.megabytes:,.0f} and {small.megabytes:,.0f} MB, {run.seconds:.1f} s"
            show(f"memory for {name}, over a tiny mask", run.megabytes / small.megabytes, detail)
        # In a process of its own, since a child's peak memory starts from its parent's.
        process(GROUNDSCORE[0], __file__, folder / "test.parquet")
        (folder / "groundscore.toml").write_text("[benchmarks.lensbench]\npath = 'test.parquet'")
        run = process(*GROUNDSCORE, "run", "--direct", cwd=folder)
        detail = f"{run.megabytes:,.0f} MB, {run.seconds:.0f} s"
        show(
            "memory to ingest a 4 GB LensBench file, over 1.5 GB", run.megabytes / 1500, detail, 1, lower_is_better=True
        )


if __name__ == "__main__":
    import sys

    _write_lensbench(sys.argv[1])
