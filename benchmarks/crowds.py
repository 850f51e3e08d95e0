"""How well `one-shot` counts in synthetic crowds, which are composed of cut-outs from COCO's photos.

    python benchmarks/crowds.py held-out [FOLDER]

GROUNDSCORE_TEST_DATA names the folder that holds `coco-photos`. The scenes and the store are kept in FOLDER if it is
given, so that a second run does not encode the images again.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from measuring import GROUNDSCORE, REAL_DATA, process
from PIL import Image, ImageFilter
from pycocotools import mask as coco

import groundscore


@dataclass(frozen=True)
class Scene:
    name: str
    objects: tuple[int, ...]  # COCO's annotation ids. The first one is the exemplar.
    count: int
    size_wh: tuple[int, int]
    exemplar: str  # The object's own "photo", a "crop" of that, or another "crowd" with one object marked.
    background: str  # "plain", "photo" or "blurred"
    overlap: float = 0.01  # The share of an object that may lie on others.
    turn: float = 180  # Degrees either way.
    spread: float = 0.15  # How much the sizes vary either way.
    fill: float = 0.35  # The share of the image that the objects cover.
    rows: bool = False  # On a shelf, not in a heap.


# The method's constants were chosen on the first set. The sets share no category.
SETS = {
    "tuning": [
        Scene("stop-sign", (271021,), 60, (800, 600), "photo", "plain", turn=20),
        Scene("suitcase", (1185290, 1182773, 1184502, 1185843), 35, (1024, 768), "photo", "blurred", overlap=0.08),
        Scene("bird", (40774, 42082, 37550), 45, (640, 480), "photo", "plain", turn=30, fill=0.25),
        Scene("pizza", (1070826,), 100, (1024, 1024), "crop", "photo", overlap=0.1, spread=0.25),
        Scene("broccoli", (1562545, 1562308, 1914721), 24, (640, 480), "crowd", "plain", overlap=0.05),
        Scene("cow", (72652,), 30, (1280, 720), "photo", "photo", turn=15, overlap=0.05, fill=0.3),
        Scene("bottle", (85295,), 80, (900, 900), "crowd", "blurred", turn=0, spread=0, rows=True),
        Scene("sandwich", (310509,), 50, (640, 640), "photo", "plain", turn=0, spread=0, rows=True, fill=0.5),
        Scene("tv", (29430, 1968752), 70, (1600, 1200), "crop", "blurred", turn=25, spread=0.3),
    ],
    "held-out": [
        Scene("cup", (670367,), 75, (1024, 768), "photo", "plain", overlap=0.05),
        Scene("car", (139801, 139476, 1191953), 40, (1280, 720), "photo", "blurred", turn=20, overlap=0.08),
        Scene("clock", (334814,), 96, (800, 800), "crop", "plain", turn=0, spread=0, rows=True, fill=0.45),
        Scene("bowl", (718033, 714928), 55, (1600, 1200), "crowd", "photo", overlap=0.1, spread=0.3),
        Scene("dog", (14624,), 22, (640, 480), "photo", "blurred", turn=30),
        Scene("banana", (1904550,), 100, (640, 640), "photo", "plain", fill=0.45),
        Scene("bus", (365995,), 32, (900, 600), "crop", "photo", turn=10, rows=True),
        Scene("book", (1141632,), 64, (1024, 1024), "crowd", "blurred", overlap=0.05, spread=0.25),
    ],
}


class Photos:
    def __init__(self, folder):
        document = json.loads((folder / "instances.json").read_text())
        self._files = {image["id"]: folder / "images" / image["file_name"] for image in document["images"]}
        self._annotations = {annotation["id"]: annotation for annotation in document["annotations"]}

    def with_mask(self, annotation_id):
        """The object's photo, whose alpha channel is its mask."""
        annotation = self._annotations[annotation_id]
        photo = Image.open(self._files[annotation["image_id"]]).convert("RGB")
        mask = coco.decode(coco.merge(coco.frPyObjects(annotation["segmentation"], photo.height, photo.width)))
        photo.putalpha(Image.fromarray(mask * 255))
        return photo

    def without(self, annotation_id, random):
        """A photo that has nothing of the object's category."""
        category = self._annotations[annotation_id]["category_id"]
        unfit = {each["image_id"] for each in self._annotations.values() if each["category_id"] == category}
        return Image.open(self._files[random.choice(sorted(self._files.keys() - unfit))]).convert("RGB")


def _background(scene, photos, random):
    if scene.background == "plain":
        return Image.new("RGB", scene.size_wh, tuple(random.integers(90, 230, 3)))
    photo = photos.without(scene.objects[0], random).resize(scene.size_wh)
    return photo.filter(ImageFilter.GaussianBlur(12)) if scene.background == "blurred" else photo


def _cut_outs(scene, photos, random):
    originals = [photo.crop(photo.getbbox()) for photo in map(photos.with_mask, scene.objects)]
    area = scene.fill * scene.size_wh[0] * scene.size_wh[1] / scene.count
    for number in range(scene.count):
        original = originals[number % len(originals)]
        scale = (area / np.count_nonzero(original.getchannel("A"))) ** 0.5
        scale *= random.uniform(1 - scene.spread, 1 + scene.spread)
        cut_out = original.resize((round(original.width * scale), round(original.height * scale)))
        cut_out = cut_out.rotate(random.uniform(-scene.turn, scene.turn), Image.Resampling.BICUBIC, expand=True)
        yield cut_out.crop(cut_out.getbbox())


def _place(scene, shape, taken):
    """The free corner (x, y) that is nearest to the middle, or the first in reading order. So objects touch."""
    covered = cv2.matchTemplate(taken.astype(np.float32), shape.astype(np.float32), cv2.TM_CCORR)
    ys, xs = np.nonzero(covered <= scene.overlap * shape.sum())
    best = 0 if scene.rows else np.argmin(np.hypot(xs / covered.shape[1] - 0.5, ys / covered.shape[0] - 0.5))
    return int(xs[best]), int(ys[best])


def _compose(scene, photos, random):
    """The image, and each pixel's object from 1."""
    image = _background(scene, photos, random)
    owners = np.zeros(scene.size_wh[::-1], np.uint16)
    for number, cut_out in enumerate(_cut_outs(scene, photos, random), 1):
        shape = np.asarray(cut_out.getchannel("A")) > 127
        x, y = _place(scene, shape, owners > 0)
        image.paste(cut_out, (x, y), cut_out)
        owners[y : y + cut_out.height, x : x + cut_out.width][shape] = number
    return image, owners


def _exemplar(scene, photos, random):
    if scene.exemplar == "crowd":
        image, owners = _compose(scene, photos, random)
        return image, owners == scene.count
    photo = photos.with_mask(scene.objects[0])
    if scene.exemplar == "crop":
        left, top, right, bottom = photo.getbbox()
        rim = max(right - left, bottom - top) // 5
        photo = photo.crop(
            (max(left - rim, 0), max(top - rim, 0), min(right + rim, photo.width), min(bottom + rim, photo.height))
        )
    return photo.convert("RGB"), np.asarray(photo.getchannel("A")) > 0


def write_scenes(scenes, folder):
    """In PerSense-D's layout, with a class for each scene."""
    photos = Photos(REAL_DATA / "coco-photos")
    for scene in scenes:
        random = np.random.default_rng(scene.objects)
        image, owners = _compose(scene, photos, random)
        place = folder / "Images" / scene.name
        place.mkdir(parents=True, exist_ok=True)
        for stem, (picture, mask) in {"00": _exemplar(scene, photos, random), "01": (image, owners > 0)}.items():
            picture.save(place / f"{stem}.jpg", quality=92)
            Image.fromarray(mask).save(place / f"{stem}.png")
        (place / f"points_{scene.name}.json").write_text(json.dumps([{"img": "01.jpg", "total_points": scene.count}]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("folder", nargs="?", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).resolve()
        write_scenes(SETS[arguments.set], folder / "synthetic")
        project = folder / "groundscore.toml"
        project.write_text('[benchmarks.crowds]\npath = "synthetic"\n[models.one-shot]\nkind = "one-shot"\n')
        run = process(*GROUNDSCORE, "run", "--direct", cwd=folder)
        with groundscore.connect(project) as connection:
            counts = dict(connection.sql("SELECT sample_id, count FROM predictions").fetchall())
    for scene in SETS[arguments.set]:
        print(f"{scene.name:<12} {counts[f'{scene.name}/01']:>4.0f} found of {scene.count}")
    print(f"{run.output}\n{run.seconds:.0f} s, {run.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
