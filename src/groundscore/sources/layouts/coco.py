"""COCO or LVIS instances: one detection sample per image, with standard results files as predictions."""

from collections.abc import Callable, Iterator
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Ints
from groundscore.core.errors import BadValue, first_few, plural
from groundscore.core.threads import in_order
from groundscore.files import paths
from groundscore.files.cells.cell_reader import AmbiguousNumber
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
    id_order,
    is_saco_pair,
)
from groundscore.sources.documents import Record
from groundscore.sources.layouts.coco_results import by_image
from groundscore.sources.layouts.refcoco import refs_files
from groundscore.sources.object_details import as_area, as_frequency

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_MOST_CLASSES_IN_A_PROMPT = 200
_IMAGES_PER_BATCH = 1024


class Coco(Source):
    version = 2
    box_format = "xyxy"

    def recognises(self, origin: Origin) -> bool:
        found = [] if refs_files(origin) else annotation_files(origin)
        image = first_image(origin, found[0]) if found else None
        return image is not None and "text_inst_input" not in image and not is_saco_pair(image)

    def read(self, origin: Origin) -> Iterator[dict[str, Any] | Rows]:
        coco = CocoFile(origin, annotation_file(origin))
        origin._categories = coco.categories
        samples = _Samples(origin, coco)
        # pycocotools breaks ties between equal scores by image id.
        for is_excluded, ids in groupby(sorted(coco.images, key=id_order), origin._excludes):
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
        lacking = [one for one in coco.annotations if not _has_mask(one)]
        # Drawing the polygons takes a third of the time of box AP, so it is spared where the user leaves them unread.
        self._with_masks = len(lacking) < len(coco.annotations) and origin._search.mapping.get("mask") != ""
        # An image with an object that has only a box has no true mask, since a filled box would be a wrong one.
        self._box_only = {id_ for id_ in {one.name("image_id") for one in lacking} if not origin._excludes(id_)}
        if self._with_masks and self._box_only:
            origin.warnings.append(
                f"{paths.shown(coco.location)}: some objects have a box but no segmentation, so mask metrics leave "
                f"out {plural(len(self._box_only), 'image')}: {first_few(sorted(self._box_only, key=id_order))}."
            )
        self._all_classes = ", ".join(coco.categories.values())
        self._is_federated = any("neg_category_ids" in image.value for image in coco.images.values())
        if self._is_federated:
            origin.marks["federated"] = ""
        self._frequencies = {id_: _usable(one, "frequency", as_frequency) for id_, one in coco.category_by_id.items()}
        origin.warnings += _detail_warnings(origin, coco, self._frequencies)

    def rows(self, ids: list[str]) -> Rows:
        coco, origin = self._coco, self._origin
        images = [coco.images[id_] for id_ in ids]
        places = Places(origin.path, "", [image.place for image in images])
        records = [{"id": id_, "task": "detection", **self._of_image(id_)} for id_ in ids]

        annotations = [annotation for id_ in ids for annotation in coco.of_image[id_]]
        categories = list(map(coco.category, annotations))
        items = {
            "boxes": coco.boxes_xyxy(annotations),
            "labels": pa.array([coco.categories[category] for category in categories], TEXT),
            "crowd": pa.array([bool(annotation.value.get("iscrowd")) for annotation in annotations], pa.bool_()),
            "_areas": pa.array([_usable(annotation, "area", as_area) for annotation in annotations], pa.float64()),
        }
        if any(self._frequencies.values()):
            items["_frequencies"] = pa.array([self._frequencies[category] for category in categories], TEXT)
        counts = np.array([len(coco.of_image[id_]) for id_ in ids])
        columns = {name: arrays.nest(values, counts, np.ones(len(ids), bool)) for name, values in items.items()}
        columns |= {name: pa.array([record[name] for record in records]) for name in records[0]}
        has_mask = np.array([self._with_masks and id_ not in self._box_only for id_ in ids])
        if has_mask.any():
            columns["mask"] = self._masks(records, counts * has_mask, has_mask)
        # An image without a true mask must not seem to state an empty one.
        names = [name for name in columns if name != "mask"]
        folder = origin._image_folder or origin.folder
        return Rows(columns, places, folder, lambda row: [*names, "mask"] if has_mask[row] else names)

    def _of_image(self, id_: str) -> dict[str, Any]:
        image, names = self._coco.images[id_], self._coco.categories
        fields = self._coco.image_fields(image)
        checked = []  # The classes that a federated image is known to have or to lack.
        if self._is_federated:
            fields["absent_labels"] = [names.get(one, one) for one in image.names("neg_category_ids")]
            fields["partial_labels"] = [names.get(one, one) for one in image.names("not_exhaustive_category_ids")]
            present = (names[self._coco.category(annotation)] for annotation in self._coco.of_image[id_])
            checked = sorted({*present, *fields["absent_labels"]})
        return fields | {"prompt": self._all_classes if len(names) <= _MOST_CLASSES_IN_A_PROMPT else ", ".join(checked)}

    def _masks(self, records: list[dict[str, Any]], counts: Ints, has_mask: Bools) -> Column:
        coco = self._coco
        of_images = [coco.of_image[one["id"]] if has else None for one, has in zip(records, has_mask, strict=True)]
        if self._origin._protocol.polygons == "redrawn":
            return [annotations and list(map(coco.shape, annotations)) for annotations in of_images]
        heights, widths = (np.repeat([record[side] for record in records], counts) for side in ("height", "width"))
        masks = coco.masks([one for annotations in of_images for one in annotations or ()], heights, widths)
        return arrays.nest(as_typed_rle(masks), counts, has_mask)


def _usable(record: Record, field: str, convert: Callable[[object], Any]) -> Any:
    """The field's value, or None. Most metrics need neither `area` nor `frequency`, so a bad one stops nothing."""
    try:
        return convert(record.value.get(field))
    except (BadValue, AmbiguousNumber):
        return None


def _detail_warnings(origin: Origin, coco: CocoFile, frequencies: dict[str, str | None]) -> Iterator[str]:
    """A file may go without areas or frequencies, but one that has only some is probably damaged."""
    shown = paths.shown(coco.location)
    if any("area" in one.value for one in coco.annotations):
        lacking = (one for one in coco.annotations if _usable(one, "area", as_area) is None)
        if places := [one.place for one in lacking if not origin._excludes(one.name("image_id"))]:
            yield (
                f"{shown}: the `area` is missing or is no number of pixels in {first_few(places)}. "
                "Metrics by size use the mask's or the box's there."
            )
    names = [coco.categories[id_] for id_, frequency in frequencies.items() if frequency is None]
    if names and any("frequency" in one.value for one in coco.category_by_id.values()):
        yield (
            f"{shown}: the `frequency` is none of r, c and f for {first_few(names)}. "
            "Metrics by frequency leave out those classes."
        )


def _has_mask(annotation: Record) -> bool:
    """Whether it has a real mask. For a lone box, tools write no segmentation, an empty one, or the box again."""
    shape = annotation.value.get("segmentation")
    if type(shape) is list and len(shape) == 1 and type(shape[0]) is list and len(shape[0]) > 4:  # As most are.
        return True
    if isinstance(shape, list) and all(isinstance(part, list) for part in shape):
        return any(len(part) > 4 or any(isinstance(point, list) for point in part) for part in shape)
    return bool(shape)
