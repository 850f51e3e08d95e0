"""Seeded, synthetic workloads. They are written once, and kept in `benchmarks/workloads`."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
from pycocotools import mask as coco

FOLDER = Path(__file__).parent / "workloads"
DOMAINS = ("street", "indoor", "aerial", "medical", "nature", "document")
_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)
_HARMONICS = np.arange(2, 14)
_WAVES = np.vstack([np.cos(np.outer(_HARMONICS, _ANGLES)), np.sin(np.outer(_HARMONICS, _ANGLES))])
COCO_SIZES = ((640, 480), (640, 427), (480, 640), (640, 426), (500, 375), (427, 640), (612, 612))


@dataclass(frozen=True)
class Workload:
    name: str
    samples: int
    images: int
    sizes_wh: tuple
    radii: tuple  # The range of a target's radius, as a share of the image's side.
    models: int = 11
    # Only so many outlines are drawn per sample. Further models mix them, with other targets of the same image.
    drawn: int = 11

    @property
    def folder(self):
        return FOLDER / self.name

    @property
    def truth(self):
        return self.folder / "truth.jsonl"

    @property
    def predictions(self):
        return [self.folder / f"model{number:02}.jsonl" for number in range(self.models)]

    def ready(self):
        if not (self.folder / "done").exists():
            print(f"generating {self.name}", flush=True)
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(parents=True)
            _write(self)
            (self.folder / "done").touch()
        return self


L = Workload("L", 4_800, 4_800, ((640, 480), (1280, 960), (1920, 1080), (3000, 2000), (4096, 2048)), (0.1, 0.42))
P = Workload("P", 843_504, 45_308, COCO_SIZES, (0.04, 0.42), drawn=1)
TENTH_OF_P = Workload("tenth", P.samples // 10, P.images // 10, P.sizes_wh, P.radii, models=1, drawn=1)


def _ripples(random, count):
    return random.normal(size=(count, len(_WAVES))) / np.tile(_HARMONICS, 2) @ _WAVES


def _rasterised(centres, radii, width, height):
    points = centres[:, None] + radii[..., None] * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    outlines = (points.clip(0, 1) * [width, height]).reshape(len(centres), -1).tolist()
    return [rle | {"counts": rle["counts"].decode()} for rle in coco.frPyObjects(outlines, height, width)]


def blobs(random, count, width, height, radii, copies=0):
    """`count` lobed, concave outlines as RLE, and then `copies` imperfect tracings of them."""
    size = np.exp(random.uniform(*np.log(radii), (count, 1)))
    centres, shape = random.uniform(0.2, 0.8, (count, 2)), size * np.exp(0.3 * _ripples(random, count))
    yield _rasterised(centres, shape, width, height)
    for _ in range(copies):
        moved = centres + 0.15 * size * random.normal(size=(count, 2))
        yield _rasterised(moved, shape * np.exp(0.1 * _ripples(random, count)), width, height)


def _write(workload):
    random = np.random.default_rng(0)
    ends = np.arange(workload.images + 1) * workload.samples // workload.images
    with ExitStack() as stack:
        truth, *models = (stack.enter_context(path.open("wb")) for path in (workload.truth, *workload.predictions))
        for image in range(workload.images):
            ids = [f"s{number:07}" for number in range(ends[image], ends[image + 1])]
            width, height = workload.sizes_wh[random.integers(len(workload.sizes_wh))]
            true, *traced = blobs(random, len(ids), width, height, workload.radii, workload.drawn)
            shared = {"image": f"images/{image:06}.jpg", "domain": DOMAINS[random.integers(len(DOMAINS))]}
            for id_, mask, part in zip(ids, true, random.integers(400, size=len(ids)), strict=True):
                row = {"id": id_, **shared, "prompt": f"the synthetic part number {part} of the object", "mask": mask}
                truth.write(orjson.dumps(row) + b"\n")
            for number, file in enumerate(models):
                mistaken = random.random(len(ids)) < 0.05 + 0.02 * number
                targets = np.where(mistaken, random.integers(len(ids), size=len(ids)), np.arange(len(ids)))
                for id_, target in zip(ids, targets.tolist(), strict=True):
                    file.write(orjson.dumps({"id": id_, "mask": traced[number % len(traced)][target]}) + b"\n")
