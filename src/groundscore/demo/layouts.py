"""Small synthetic benchmarks in the layouts of real ones. The demo and the tests both write them with this."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from groundscore.demo.scenes import LOOKS_LIKE, draw_scenes
from groundscore.geometry import rle


def write_lensbench(folder: Path, images: int = 24) -> Path:
    """Four instructions per image: one target or all, worded explicitly or implicitly."""
    rows: list[dict[str, Any]] = []
    for number, scene in enumerate(draw_scenes(images, seed=1)):
        things, likeness = scene.of(scene.colour), LOOKS_LIKE[scene.colour][number // 4 % 2]
        wordings = {
            ("explicit", "single"): f"The largest {scene.colour} shape.",
            ("implicit", "single"): f"The largest shape with the colour of {likeness}.",
            ("explicit", "multiple"): f"Every {scene.colour} shape.",
            ("implicit", "multiple"): f"Every shape with the colour of {likeness}.",
        }
        for (explicitness, cardinality), instruction in wordings.items():
            rows.append(
                {
                    "index": len(rows),
                    "image": {"bytes": scene.jpeg, "path": f"synthetic_{number:03d}.jpg"},
                    "instruction": instruction,
                    "segmentation": rle.to_coco(scene.united(things[:1] if cardinality == "single" else things)),
                    "domain": scene.domain,
                    "explicitness": explicitness,
                    "cardinality": cardinality,
                }
            )
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), folder / "test.parquet")
    return folder / "test.parquet"
