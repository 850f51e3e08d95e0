"""The segmentations of a COCO file's objects, from their JSON text to masks, many at a time."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Ints
from groundscore.core.errors import BadValue
from groundscore.core.threads import SPARE_CORES
from groundscore.files.cells.cell_reader import as_array
from groundscore.files.formats import text
from groundscore.geometry import rle
from groundscore.geometry.masks import Masks
from groundscore.geometry.polygon_batches import rasterise_ordinary
from groundscore.schemas.tables import RLE, TEXT
from groundscore.sources.coco_file import CocoFile
from groundscore.sources.coco_objects import CocoObjects, annotation_place
from groundscore.sources.documents import Record

# Valid JSON that fits this is a list of lists, each of six numbers or more.
_POLYGONS = r"^\[\s*(\[([-+.\deE\s]+,){5,}[-+.\deE\s]+\][,\s]*)+\]$"
_AROUND_A_POLYGON = "[], \t\r\n"
_TEXTS_AT_ONCE = 8192
_TEXTS_TO_TRY = 100  # A file whose first objects have no polygon probably has none.


class Segmentations:
    """Threads may use it at once."""

    def __init__(self, coco: CocoFile, objects: CocoObjects, rasteriser: str) -> None:
        self._coco, self._objects, self._rasteriser = coco, objects, rasteriser
        texts = _as_column(objects.segmentations)
        # Arrow parses the polygons on another thread, while numba loads to draw them.
        with ThreadPoolExecutor(1) as pool:
            parsing = pool.submit(_all_polygons, texts)
            if arrays.present(_polygons(texts[:_TEXTS_TO_TRY])).any():
                import_module("groundscore.geometry.polygon_kernels")
            self._polygons = parsing.result()
        others = np.flatnonzero(~arrays.present(self._polygons))
        self._others = {number: self._shape(number) for number in others.tolist()}

    def _shape(self, number: int) -> Any:
        return text.parse_document(bytes(self._objects.segmentations[number]), self._coco.location)

    def are_masks(self) -> Bools:
        found = arrays.present(self._polygons)
        found[list(self._others)] = list(map(_is_a_mask, self._others.values()))
        return found

    def masks(self, numbers: Ints, heights: Ints, widths: Ints) -> Masks:
        """Ordinary polygons and sound RLE are taken in one go. The rest is drawn, or refused, one by one."""
        texts = map(_rle_text, map(self._others.get, numbers.tolist()), heights.tolist(), widths.tolist())
        masks = Masks.from_arrow(pa.array(texts, RLE), heights, widths).measured()
        done = masks.valid()
        if self._rasteriser == "coco":
            drawn, ordinary = rasterise_ordinary(arrays.rows_of(self._polygons, numbers), heights, widths)
            masks, done = masks.replace(drawn, ordinary), done | drawn
        rest = [self._coco.draw(self._record(number)) for number in numbers[~done].tolist()]
        return masks.replace(~done, Masks.of(rest))

    def _record(self, number: int) -> Record:
        objects = self._objects
        fields = {"image_id": objects.image_ids[objects.images[number]], "segmentation": self._shape(number)}
        return Record(fields, self._coco.location, annotation_place(objects.places_in_the_file[number]))


def _as_column(texts: list[msgspec.Raw]) -> pa.Array:
    offsets = arrays.offsets(np.fromiter(map(len, texts), np.int64, len(texts)))
    return pa.Array.from_buffers(TEXT, len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))])


def _is_a_mask(shape: Any) -> bool:
    """For a lone box, tools write no segmentation, an empty one, or the box again."""
    if isinstance(shape, list) and all(isinstance(part, list) for part in shape):
        return any(len(part) > 4 or any(isinstance(point, list) for point in part) for part in shape)
    return bool(shape)


def _all_polygons(texts: pa.Array) -> pa.Array:
    starts = range(0, max(len(texts), 1), _TEXTS_AT_ONCE)
    with SPARE_CORES:
        return pa.concat_arrays([_polygons(texts[start : start + _TEXTS_AT_ONCE]) for start in starts])


def _polygons(texts: pa.Array) -> pa.Array:
    """Each text as a list of lists of numbers, or null if it does not fit `_POLYGONS`."""
    texts = arrays.keep(texts, arrays.bools(pc.match_substring_regex(texts, _POLYGONS)))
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
