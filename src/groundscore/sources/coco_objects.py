"""All the objects of a COCO or LVIS instances file, as columns. Their outlines stay text until they are drawn."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Ints
from groundscore.core.errors import BadValue
from groundscore.core.sorting import stable_order
from groundscore.files.cells.cell_reader import AmbiguousNumber, as_array
from groundscore.files.formats import text
from groundscore.geometry import rle
from groundscore.geometry.masks import Masks
from groundscore.geometry.polygon_batches import rasterise_ordinary
from groundscore.schemas.tables import RLE, TEXT
from groundscore.sources.base import Origin
from groundscore.sources.coco_file import CocoFile, id_order
from groundscore.sources.documents import Record
from groundscore.sources.object_details import as_area

# Valid JSON that fits this is a list of lists, each of six numbers or more.
_POLYGONS = r"^\[\s*(\[([-+.\deE\s]+,){5,}[-+.\deE\s]+\][,\s]*)+\]$"
_AROUND_A_POLYGON = "[], \t\r\n"
_TEXTS_AT_ONCE = 8192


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
        self.crowd = np.array([bool(one.iscrowd) for one in annotations], bool)[order]
        self.areas = pa.array([usable(one.area, as_area) for one in annotations], pa.float64()).take(order)
        self.states_areas = any(one.area is not msgspec.UNSET for one in annotations)
        self._texts = _as_column([annotations[place].segmentation for place in order.tolist()])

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

    @cached_property
    def _are_polygons(self) -> Bools:
        return arrays.bools(pc.match_substring_regex(self._texts, _POLYGONS))

    def parse_polygons(self) -> None:
        """`masks` needs this first. Arrow parses them on one core, while numba loads on another."""
        texts = pc.if_else(pa.array(self._are_polygons), self._texts, None)
        parts = (texts[start : start + _TEXTS_AT_ONCE] for start in range(0, len(texts), _TEXTS_AT_ONCE))
        with ThreadPoolExecutor(1) as pool:
            pool.submit(import_module, "groundscore.geometry.polygon_kernels")
            self._polygons = pa.concat_arrays(list(map(_parsed, parts)))

    def _shape(self, number: int) -> Any:
        return text.parse_document(self._texts[number].as_py().encode(), self._coco.location)

    @cached_property
    def _other_shapes(self) -> dict[int, Any]:
        return {number: self._shape(number) for number in np.flatnonzero(~self._are_polygons).tolist()}

    def have_masks(self) -> Bools:
        found = self._are_polygons.copy()
        found[~found] = list(map(_is_a_mask, self._other_shapes.values()))
        return found

    def masks(self, numbers: Ints, heights: Ints, widths: Ints) -> Masks:
        """These objects' masks, given their images' sizes. Ordinary polygons and sound RLE are taken in one go."""
        texts = map(_rle_text, map(self._other_shapes.get, numbers.tolist()), heights.tolist(), widths.tolist())
        masks = Masks.from_arrow(pa.array(texts, RLE), heights, widths).measured()
        done = masks.valid()
        if self._origin._protocol.rasteriser == "coco":
            drawn, ordinary = rasterise_ordinary(arrays.rows_of(self._polygons, numbers), heights, widths)
            masks, done = masks.replace(drawn, ordinary), done | drawn
        others = [self._coco.draw(self._record(number)) for number in numbers[~done].tolist()]
        return masks.replace(~done, Masks.of(others))

    def _record(self, number: int) -> Record:
        shape = self._other_shapes[number] if number in self._other_shapes else self._shape(number)
        fields = {"image_id": self.image_ids[self.images[number]], "segmentation": shape}
        return Record(fields, self._coco.location, annotation_place(self.places_in_the_file[number]))


def usable(value: object, convert: Callable[[object], Any]) -> Any:
    """The value, or None. Most metrics need neither `area` nor `frequency`, so a bad one stops nothing."""
    try:
        return None if value is msgspec.UNSET else convert(value)
    except (BadValue, AmbiguousNumber):
        return None


def _as_written(coco: CocoFile) -> list[_Annotation] | None:
    """None unless every annotation has the usual types, which spares making an object of each coordinate."""
    if (written := coco.text_of("annotations")) is not None:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(written, type=list[_Annotation])
    return None


def annotation_place(number: int) -> str:
    return f"annotations[{number}]"


def _as_column(texts: list[msgspec.Raw]) -> pa.Array:
    offsets = arrays.offsets(np.fromiter(map(len, texts), np.int64, len(texts)))
    return pa.Array.from_buffers(TEXT, len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))])


def _places_among(known: Iterable[str], ids: Sequence[int | str]) -> Ints:
    """-1 for an id that is not among them."""
    places = {name: place for place, name in enumerate(known)}
    of_each = {id_: places.get(str(id_), -1) for id_ in set(ids)}
    return np.fromiter(map(of_each.__getitem__, ids), np.int64, len(ids))


def _is_a_mask(shape: Any) -> bool:
    """For a lone box, tools write no segmentation, an empty one, or the box again."""
    if isinstance(shape, list) and all(isinstance(part, list) for part in shape):
        return any(len(part) > 4 or any(isinstance(point, list) for point in part) for part in shape)
    return bool(shape)


def _parsed(texts: pa.Array) -> pa.Array:
    """Texts that fit `_POLYGONS`, as lists of lists of numbers."""
    instances = pc.split_pattern(pc.ascii_trim(texts, _AROUND_A_POLYGON), "]")
    polygons = pc.split_pattern(pc.ascii_trim(instances.values, _AROUND_A_POLYGON), ",")
    numbers = pc.ascii_trim_whitespace(polygons.values).cast(pa.float64())
    parts = pa.LargeListArray.from_arrays(polygons.offsets, numbers)
    return pa.LargeListArray.from_arrays(instances.offsets, parts, mask=texts.is_null())


def _rle_text(shape: Any, height: int, width: int) -> bytes | None:
    """The compressed counts, if it is plainly RLE of this size."""
    if type(shape) is not dict or shape.keys() != {"size", "counts"} or shape["size"] != [height, width]:
        return None
    if type(counts := shape["counts"]) is str:
        return counts.encode(errors="replace")
    try:
        return rle.from_runs(as_array(counts, "an RLE's counts"), height, width).counts
    except BadValue:
        return None
