"""All the objects of a COCO or LVIS instances file, as columns. Their segmentations stay text."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import BadValue
from groundscore.core.sorting import stable_order
from groundscore.files.cells.cell_reader import AmbiguousNumber, as_flag
from groundscore.sources.base import Origin
from groundscore.sources.coco_file import CocoFile, id_order
from groundscore.sources.object_details import as_area


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    iscrowd: Any = None
    area: Any = msgspec.UNSET


class CocoObjects:
    """Images are numbered in the order of their ids, objects image by image, and categories as in the file."""

    def __init__(self, origin: Origin, coco: CocoFile) -> None:
        self._origin, self._coco = origin, coco
        # pycocotools breaks ties between equal scores by image id.
        self.image_ids = sorted(coco.images, key=id_order)
        annotations = _as_written(coco) or self._checked()
        images, categories = self._numbers(annotations)
        if (images < 0).any() or (categories < 0).any():
            annotations = self._checked()
            images, categories = self._numbers(annotations)
        self.places_in_the_file = order = stable_order(images)
        self.images, self.categories = images[order], categories[order]
        self._bounds = arrays.offsets(np.bincount(images, minlength=len(coco.images)))
        xywh = np.fromiter(chain.from_iterable([one.bbox for one in annotations]), np.float64).reshape(-1, 4)[order]
        self.boxes_xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
        self.crowd = np.array([bool(one.iscrowd) and _is_set(one.iscrowd) for one in annotations], bool)[order]
        self.areas = pa.array([usable(one.area, as_area) for one in annotations], pa.float64()).take(order)
        self.states_areas = any(one.area is not msgspec.UNSET for one in annotations)
        self.segmentations = [annotations[place].segmentation for place in order.tolist()]

    def _checked(self) -> list[_Annotation]:
        """The slow way, which takes any spelling and names the annotation that is wrong."""
        coco, found = self._coco, []
        for record in coco.annotations:
            image, shape = record.name("image_id"), msgspec.Raw(msgspec.json.encode(record.value.get("segmentation")))
            is_excluded = self._origin._excludes(image)  # Then it may be malformed.
            category, box = ("", (0, 0, 0, 0)) if is_excluded else (coco.category(record), coco.box_xywh(record))
            crowd, area = record.value.get("iscrowd"), record.value.get("area", msgspec.UNSET)
            found.append(_Annotation(image, category, box, shape, crowd, area))
        return found

    def _numbers(self, annotations: list[_Annotation]) -> tuple[Ints, Ints]:
        images = _places_among(self.image_ids, [one.image_id for one in annotations])
        return images, _places_among(self._coco.categories, [one.category_id for one in annotations])

    def of_images(self, images: Ints) -> tuple[Ints, Ints]:
        """The objects of these images, and how many each has."""
        counts = self._bounds[images + 1] - self._bounds[images]
        return self._bounds[images].repeat(counts) + arrays.positions(counts), counts


def usable(value: object, convert: Callable[[object], Any]) -> Any:
    """The value, or None. Most metrics need neither `area` nor `frequency`, so a bad one stops nothing."""
    try:
        return None if value is msgspec.UNSET else convert(value)
    except (BadValue, AmbiguousNumber):
        return None


def _is_set(flag: object) -> bool:
    """A file that went through a spreadsheet may hold "0" or "false"."""
    return usable(flag, as_flag) is not False


def _as_written(coco: CocoFile) -> list[_Annotation] | None:
    """None unless every annotation has the usual types, which spares making an object of each coordinate."""
    if (written := coco.text_of("annotations")) is not None:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(written, type=list[_Annotation])
    return None


def annotation_place(number: int) -> str:
    return f"annotations[{number}]"


def _places_among(known: Iterable[str], ids: Sequence[int | str]) -> Ints:
    """-1 for an id that is not among them."""
    places = {name: place for place, name in enumerate(known)}
    of_each = {id_: places.get(str(id_), -1) for id_ in set(ids)}
    return np.fromiter(map(of_each.__getitem__, ids), np.int64, len(ids))
