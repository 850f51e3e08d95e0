"""ReasonSeg: each photo has a JSON file of the same name, with its instruction and polygons."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from groundscore.core.errors import BadValue, InputError
from groundscore.core.threads import in_order
from groundscore.files import paths
from groundscore.files.cells.cell_reader import as_coordinates
from groundscore.files.formats import text
from groundscore.geometry import polygons, rle
from groundscore.sources.base import Origin, Source
from groundscore.sources.documents import Record, corrupt, image_size_wh, peek

_SPLITS = ("train", "val", "test")
_PHOTOS = (".jpg", ".jpeg", ".png")
_TARGET, _IGNORED = 1, 2


def _folders(origin: Origin) -> dict[str, str]:
    """The folder of each split. A path that holds none is itself the split that it is named after."""
    inner = {split: f"{origin.path}/{split}" for split in _SPLITS if f"{split}/" in origin.files.list(origin.path)}
    return inner or {paths.name(origin.path): origin.path}


def _annotations(origin: Origin, folder: str) -> list[str]:
    return [name for name in origin.files.list(folder) if name.lower().endswith(".json")]


class ReasonSeg(Source):
    protocol = "reasonseg"
    has_splits = True

    def recognises(self, origin: Origin) -> bool:
        folder = next(iter(_folders(origin).values()))
        return any(b'"is_sentence"' in peek(origin, f"{folder}/{name}") for name in _annotations(origin, folder)[:3])

    def read(self, origin: Origin) -> Iterator[dict[str, Any]]:
        folders = _folders(origin)
        folder = folders[origin.choose_split(folders)]
        photo_folder = origin._image_folder = origin.images or folder
        photos = {paths.stem(name): name for name in origin.files.list(photo_folder) if paths.suffix(name) in _PHOTOS}
        annotated = {paths.stem(name): name for name in _annotations(origin, folder)}
        if not annotated:
            raise InputError(f"{paths.shown(folder)} holds no <name>.json. Name the folder of a split, such as val.")
        unannotated = sorted(photos.keys() - annotated.keys()) if photo_folder == folder else []
        for name in unannotated:
            if not origin._excludes(name):
                raise corrupt(folder, "", f"{name}.json, the annotation of {photos[name]}, is missing")

        def sample(name: str) -> dict[str, Any]:
            if origin._excludes(name):
                return {"id": name}
            file = f"{folder}/{annotated[name]}"
            record = Record(text.read_json(origin.files, file, origin._decoder), file)
            photo = photos.get(name, f"{name}.jpg")
            if not (wordings := record.names("text")):
                raise record.error('the field "text" is empty')
            return {
                "where": annotated[name],
                "id": name,
                "task": "segmentation",
                "image": photo,
                "prompt": wordings[0],
                "is_sentence": record.need("is_sentence"),
                **_painted(record, *image_size_wh(origin, f"{photo_folder}/{photo}"), origin._protocol.rasteriser),
            }

        return in_order(sample, [*annotated, *unannotated])


def _painted(record: Record, width: int, height: int, rasteriser: str) -> dict[str, Any]:
    """The fields `mask` and `ignore`. The largest shape is painted first, so that a smaller one wins an overlap."""
    layers = []
    for shape in record.records("shapes"):
        label = shape.need("label", str).lower()
        try:
            points = as_coordinates(shape.need("points"), 2)
            if label != "flag" and points is not None and len(points):
                # The authors' outline draws a line or a dot too, which repeating the last point keeps.
                outline = np.trunc(np.vstack([points, points[[-1, -1]]]) if len(points) < 3 else points)
                mask = polygons.rasterise([outline], height, width, rasteriser)
                area = int(np.diff(rle.to_edges(mask))[::2].sum())
                layers.append((area, mask, "ignore" in label))
        except BadValue as error:
            raise shape.error(error) from error
    try:
        rle.check_decodable(height, width)
    except BadValue as error:
        raise record.error(error) from error
    canvas = np.zeros((height, width), np.uint8, order="F")
    layers.sort(key=lambda layer: layer[0])
    for _, mask, ignored in reversed(layers):
        canvas[rle.to_dense(mask)] = _IGNORED if ignored else _TARGET
    ignore = canvas == _IGNORED
    return {"mask": rle.from_dense(canvas == _TARGET), "ignore": rle.from_dense(ignore) if ignore.any() else None}
