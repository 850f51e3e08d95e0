"""COCO or LVIS instances: one detection sample per image, with standard results files as predictions."""

from collections.abc import Iterator
from itertools import chain, compress, groupby, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Ints
from groundscore.core.errors import first_few, plural
from groundscore.core.threads import in_order
from groundscore.files import paths
from groundscore.files.cells.shapes import BoxReader
from groundscore.files.cells.typed_masks import as_typed_rle
from groundscore.files.rows import Column, Places, Rows
from groundscore.schemas.tables import TEXT
from groundscore.sources.base import Origin, Source
from groundscore.sources.coco_file import (
    CocoFile,
    annotation_file,
    annotation_files,
    first_image,
    is_saco_pair,
)
from groundscore.sources.coco_objects import CocoObjects, annotation_place, usable
from groundscore.sources.coco_segmentations import Segmentations
from groundscore.sources.layouts.coco_results import by_image
from groundscore.sources.layouts.refcoco import refs_files
from groundscore.sources.object_details import as_frequency

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_MOST_CLASSES_IN_A_PROMPT = 200
_IMAGES_PER_BATCH = 1024


class Coco(Source):
    version = 3
    box_format = "xyxy"

    def recognises(self, origin: Origin) -> bool:
        found = [] if refs_files(origin) else annotation_files(origin)
        image = first_image(origin, found[0]) if found else None
        return image is not None and "text_inst_input" not in image and not is_saco_pair(image)

    def read(self, origin: Origin) -> Iterator[dict[str, Any] | Rows]:
        coco = CocoFile(origin, annotation_file(origin))
        origin._categories = coco.categories
        samples = _Samples(origin, coco)
        for is_excluded, ids in groupby(samples.ids, origin._excludes):
            if is_excluded:
                yield from ({"id": id_} for id_ in ids)
                continue
            kept = list(ids)
            batches = (kept[start : start + _IMAGES_PER_BATCH] for start in range(0, len(kept), _IMAGES_PER_BATCH))
            yield from in_order(samples.rows, batches)

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        first = next(batches, None)
        if first is None:
            return batches
        if not {"image_id", "category_id"} <= first.columns.keys():
            return chain([first], batches)
        reader.boxes = BoxReader(reader.options.boxes or "xywh", reader.options.option("boxes"))
        return by_image(chain([first], batches), first, reader)


class _Samples:
    """Makes a row of each image, with a list of its objects in each column. Threads may use it at once."""

    def __init__(self, origin: Origin, coco: CocoFile) -> None:
        self._origin, self._coco = origin, coco
        self._objects = CocoObjects(origin, coco)
        self.ids = self._objects.image_ids
        self._image_numbers = {id_: number for number, id_ in enumerate(self.ids)}
        self._is_federated = any("neg_category_ids" in image.value for image in coco.images.values())
        if self._is_federated:
            origin.marks["federated"] = ""
        # The LVIS API leaves out an object whose stated area is 0.
        self._is_dropped = self._is_federated & (arrays.floats(self._objects.areas) == 0)
        self._has_mask = np.zeros(len(self.ids), bool)
        # Drawing the polygons takes a quarter of the time of box AP, so it is spared where the user leaves them unread.
        if origin._search.mapping.get("mask") != "":
            self._segmentations = Segmentations(coco, self._objects, origin._protocol.rasteriser)
            if (are_masks := self._segmentations.are_masks()).any():
                self._has_mask = self._images_with_masks(are_masks)
        self._labels = pa.array(list(coco.categories.values()), TEXT)
        self._all_classes = ", ".join(coco.categories.values())
        frequencies = [usable(one.value.get("frequency"), as_frequency) for one in coco.category_by_id.values()]
        self._frequencies = pa.array(frequencies, TEXT)
        origin.warnings += _detail_warnings(origin, coco, self._objects, frequencies)

    def _images_with_masks(self, are_masks: Bools) -> Bools:
        """An image with an object that has only a box has no true mask, since a filled box would be a wrong one."""
        origin, objects = self._origin, self._objects
        lacking = np.flatnonzero(~are_masks & ~self._is_dropped)
        is_whole: Bools = np.bincount(objects.images[lacking], minlength=len(self.ids)) == 0
        if box_only := [id_ for id_ in compress(self.ids, ~is_whole) if not origin._excludes(id_)]:
            first = next(number for number in lacking if self.ids[objects.images[number]] == box_only[0])
            origin.warnings.append(
                f"{paths.shown(self._coco.location)}: some objects have a box but no segmentation, so mask metrics "
                f"leave out {plural(len(box_only), 'image')}: {first_few(box_only)}. To score those, remove such "
                f"objects as {annotation_place(objects.places_in_the_file[first])}, or give them RLE or a polygon of "
                "three points or more."
            )
        return is_whole

    def rows(self, ids: list[str]) -> Rows:
        coco, origin, objects = self._coco, self._origin, self._objects
        images = np.array([self._image_numbers[id_] for id_ in ids])
        numbers, counts = objects.of_images(images)
        # A prompt names the classes of dropped objects too, since a changed one would be paid for again.
        listed = arrays.nest(self._labels.take(objects.categories[numbers]), counts, np.ones(len(ids), bool))
        records = list(map(self._of_image, ids, listed.to_pylist() if self._is_federated else [[]] * len(ids)))
        is_kept = ~self._is_dropped[numbers]
        numbers, counts = numbers[is_kept], np.bincount(arrays.owners(counts)[is_kept], minlength=len(ids))
        items = {
            "boxes": objects.boxes_xyxy[numbers],
            "labels": self._labels.take(objects.categories[numbers]),
            "crowd": pa.array(objects.crowd[numbers]),
            "_areas": objects.areas.take(numbers),
        }
        if self._frequencies.null_count < len(self._frequencies):
            items["_frequencies"] = self._frequencies.take(objects.categories[numbers])
        columns = {name: arrays.nest(values, counts, np.ones(len(ids), bool)) for name, values in items.items()}
        columns |= {name: pa.array([record[name] for record in records]) for name in records[0]}
        has_mask = self._has_mask[images]
        if has_mask.any():
            columns["mask"] = self._masks(records, numbers[has_mask.repeat(counts)], counts * has_mask, has_mask)
        # An image without a true mask must not seem to state an empty one.
        names = [name for name in columns if name != "mask"]
        places = Places(origin.path, "", [coco.images[id_].place for id_ in ids])
        folder = origin._image_folder or origin.folder
        return Rows(columns, places, folder, lambda row: [*names, "mask"] if has_mask[row] else names)

    def _of_image(self, id_: str, present_labels: list[str]) -> dict[str, Any]:
        image, names = self._coco.images[id_], self._coco.categories
        fields = {"id": id_, "task": "detection", **self._coco.image_fields(image)}
        checked = []  # The classes that a federated image is known to have or to lack.
        if self._is_federated:
            fields["absent_labels"] = [names.get(one, one) for one in image.names("neg_category_ids")]
            fields["partial_labels"] = [names.get(one, one) for one in image.names("not_exhaustive_category_ids")]
            checked = sorted({*present_labels, *fields["absent_labels"]})
        return fields | {"prompt": self._all_classes if len(names) <= _MOST_CLASSES_IN_A_PROMPT else ", ".join(checked)}

    def _masks(self, records: list[dict[str, Any]], numbers: Ints, counts: Ints, has_mask: Bools) -> Column:
        coco = self._coco
        if self._origin._protocol.polygons == "redrawn":
            shapes = (coco.shape(coco.annotations[place]) for place in self._objects.places_in_the_file[numbers])
            return [list(islice(shapes, count)) if has else None for count, has in zip(counts, has_mask, strict=True)]
        heights, widths = (np.repeat([record[side] for record in records], counts) for side in ("height", "width"))
        return arrays.nest(as_typed_rle(self._segmentations.masks(numbers, heights, widths)), counts, has_mask)


def _detail_warnings(
    origin: Origin, coco: CocoFile, objects: CocoObjects, frequencies: list[str | None]
) -> Iterator[str]:
    """A file may go without areas or frequencies, but one that has only some is probably damaged."""
    shown = paths.shown(coco.location)
    if objects.states_areas:
        lacking = np.flatnonzero(~arrays.present(objects.areas)).tolist()
        kept = [number for number in lacking if not origin._excludes(objects.image_ids[objects.images[number]])]
        if places := list(map(annotation_place, np.sort(objects.places_in_the_file[kept]))):
            yield (
                f"{shown}: the `area` is missing or is no number of pixels in {first_few(places)}. "
                "Metrics by size use the mask's or the box's there."
            )
    names = [name for name, frequency in zip(coco.categories.values(), frequencies, strict=True) if frequency is None]
    if names and any("frequency" in one.value for one in coco.category_by_id.values()):
        yield (
            f"{shown}: the `frequency` is none of r, c and f for {first_few(names)}. "
            "Metrics by frequency leave out those classes."
        )
