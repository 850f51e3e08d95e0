"""The two VTOS benchmarks: benchmark_<split>.json beside images/, with normalised coordinates."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from groundscore.core.errors import BadValue, InputError
from groundscore.files import paths
from groundscore.files.cells.mask_spellings import Outline, as_outline
from groundscore.sources.base import Origin, Source
from groundscore.sources.documents import Record, image_size_wh, items_of, peek


def _files_by_split(origin: Origin) -> dict[str, str]:
    found = (re.fullmatch(r"benchmark_(\w+)\.json", name) for name in origin.files.list(origin.path))
    return {match[1]: f"{origin.path}/{match[0]}" for match in found if match}


class _Vtos(Source):
    box_format = "xywh/1"
    has_splits = True
    _own_field: ClassVar[str]

    def recognises(self, origin: Origin) -> bool:
        start = peek(origin, next(iter(_files_by_split(origin).values()), origin.path))
        wanted = ("task_id", "bounding_boxes", self._own_field)
        return start.lstrip().startswith(b"[") and all(f'"{name}"'.encode() in start for name in wanted)

    def read(self, origin: Origin) -> Iterator[dict[str, Any]]:
        file = origin.path
        if origin.files.is_folder(origin.path):
            if not (by_split := _files_by_split(origin)):
                raise InputError(f"{paths.shown(origin.path)} holds no benchmark_test.json. Name the folder that does.")
            file = by_split[origin.choose_split(by_split, "test")]
        elif origin.split and origin.split not in paths.name(file):
            option = origin._option("split")
            raise InputError(f"{paths.shown(file)} is one split's file. Name its folder, or leave out {option}.")
        folder = origin._image_folder = origin.images or f"{paths.parent(file)}/images"
        for item in items_of(origin.json(file), file):
            if origin._excludes(item.name("task_id")):
                yield {"id": item.name("task_id")}
                continue
            width, height = image_size_wh(origin, paths.resolve(item.name("image_path"), folder))
            yield {
                "where": f"{paths.name(file)}, {item.place}" if file != origin.path else item.place,
                "id": item.name("task_id"),
                "image": item.name("image_path"),
                "width": width,
                "height": height,
                "prompt": item.need("question", str),
                "label": item.value.get("target_class"),
                "boxes": item.need("bounding_boxes", list),
                **self._fields(item, width, height),
            }

    def _fields(self, item: Record, width: int, height: int) -> dict[str, Any]:
        raise NotImplementedError


class LvisCount(_Vtos):
    """VTOS's LVIS-Count: a count and a box per object."""

    protocol = "lvis-count"
    _own_field = "density_tier"

    def _fields(self, item: Record, width: int, height: int) -> dict[str, Any]:
        return {"task": "counting", "count": item.need("count"), "density_tier": item.value.get("density_tier")}


class PlantSeg(_Vtos):
    """VTOS's PlantSeg-OOD: a polygon per diseased region."""

    protocol = "plantseg-ood"
    _own_field = "segmentations"

    def _fields(self, item: Record, width: int, height: int) -> dict[str, Any]:
        try:
            regions = [as_outline(region).parts for region in item.need("segmentations", list)]
        except BadValue as error:
            raise item.error(f"segmentations: {error}") from error
        return {
            "task": "segmentation",
            "mask": [Outline([part * [width, height] for part in parts]) for parts in regions if parts],
            **{tag: item.value.get(tag) for tag in ("plant", "difficulty_tier", "mask_ratio")},
        }
