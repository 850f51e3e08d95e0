"""COCO or LVIS instances: one detection sample per image, with standard results files as predictions."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from groundscore.core.errors import BadValue, InputError, first_few, plural
from groundscore.files import paths
from groundscore.files.cells.cell_reader import AmbiguousNumber
from groundscore.files.cells.shapes import BoxReader
from groundscore.files.rows import Places, Rows
from groundscore.sources.base import Origin, Source
from groundscore.sources.coco_file import (
    CocoFile,
    annotation_file,
    annotation_files,
    first_image,
    id_order,
    is_saco_pair,
)
from groundscore.sources.documents import Record, prediction_records
from groundscore.sources.layouts.refcoco import refs_files
from groundscore.sources.object_details import as_area, as_frequency

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_MOST_CLASSES_IN_A_PROMPT = 200
_IMAGES_PER_BATCH = 256


class Coco(Source):
    version = 2
    box_format = "xyxy"

    def recognises(self, origin: Origin) -> bool:
        found = [] if refs_files(origin) else annotation_files(origin)
        image = first_image(origin, found[0]) if found else None
        return image is not None and "text_inst_input" not in image and not is_saco_pair(image)

    def read(self, origin: Origin) -> Iterator[dict[str, Any]]:
        coco = CocoFile(origin, annotation_file(origin))
        names = origin._categories = coco.categories
        with_masks = any(map(_has_mask, coco.annotations))
        # An image with an object that has only a box has no true mask, since a filled box would be a wrong one.
        box_only = {one.name("image_id") for one in coco.annotations if not _has_mask(one)}
        box_only = {id_ for id_ in box_only if not origin._excludes(id_)}
        if with_masks and box_only:
            origin.warnings.append(
                f"{paths.shown(coco.location)}: some objects have a box but no segmentation, so mask metrics leave "
                f"out {plural(len(box_only), 'image')}: {first_few(sorted(box_only, key=id_order))}."
            )
        federated = any("neg_category_ids" in image.value for image in coco.images.values())
        if federated:
            origin.marks["federated"] = ""
        frequencies = {id_: _usable(one, "frequency", as_frequency) for id_, one in coco.category_by_id.items()}
        has_frequencies = any(frequencies.values())
        origin.warnings += _detail_warnings(origin, coco, frequencies)
        # pycocotools breaks ties between equal scores by image id.
        for id_ in sorted(coco.images, key=id_order):
            if origin._excludes(id_):
                yield {"id": id_}
                continue
            image, annotations = coco.images[id_], coco.of_image[id_]
            sample = {
                "where": image.place,
                "id": id_,
                "task": "detection",
                **coco.image_fields(image),
                "boxes": list(map(coco.box_xyxy, annotations)),
                "labels": [names[coco.category(annotation)] for annotation in annotations],
                "crowd": [bool(annotation.value.get("iscrowd")) for annotation in annotations],
                "_areas": [_usable(annotation, "area", as_area) for annotation in annotations],
            }
            if has_frequencies:
                sample["_frequencies"] = [frequencies[coco.category(annotation)] for annotation in annotations]
            if with_masks and id_ not in box_only:
                sample["mask"] = list(map(coco.shape, annotations))
            checked = []  # The classes that a federated image is known to have or to lack.
            if federated:
                sample["absent_labels"] = [names.get(id_, id_) for id_ in image.names("neg_category_ids")]
                sample["partial_labels"] = [names.get(id_, id_) for id_ in image.names("not_exhaustive_category_ids")]
                checked = sorted({*sample["labels"], *sample["absent_labels"]})
            asked = names.values() if len(names) <= _MOST_CLASSES_IN_A_PROMPT else checked
            yield sample | {"prompt": ", ".join(asked)}

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        first = next(batches, None)
        if first is None:
            return batches
        if not {"image_id", "category_id"} <= first.columns.keys():
            return chain([first], batches)
        reader.boxes = BoxReader(reader.options.boxes or "xywh", reader.options.option("boxes"))
        return _by_image(chain([first], batches), first, reader)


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
    if isinstance(shape, list) and all(isinstance(part, list) for part in shape):
        return any(len(part) > 4 or any(isinstance(point, list) for point in part) for part in shape)
    return bool(shape)


def _by_image(batches: Iterator[Rows], first: Rows, reader: "PredictionReader") -> Iterator[Rows]:
    """A row for each image, from a results file. That has a row per detection, so none where nothing was found."""
    categories, file = reader.benchmark.info.categories, first.places.file
    given = {"boxes": "bbox", "mask": "segmentation"}
    shapes = {field: column for field, column in given.items() if column in first.columns} or {"boxes": "bbox"}
    images: dict[str, dict[str, Any]] = {}
    unknown_categories = set()
    left_out = set(reader.benchmark.left_out["sample_id"])

    def row_of(image_id: str) -> dict[str, Any]:
        if image_id not in images:
            images[image_id] = {"id": image_id, **{field: [] for field in (*shapes, "labels", "scores")}}
        return images[image_id]

    for rows in batches:
        for detection in prediction_records(rows):
            row = row_of(detection.name("image_id"))
            if row["id"] in left_out:
                continue
            category = detection.name("category_id")
            if category not in categories:
                unknown_categories.add(category)
            row["labels"].append(categories.get(category, f"category {category}"))
            row["scores"].append(detection.need("score"))
            for field, column in shapes.items():
                row[field].append(detection.need(column))
    if unknown_categories:
        listed = first_few(sorted(unknown_categories, key=id_order))
        reader.warnings.append(
            f"{paths.shown(file)}: the category ids {listed} are not in the truth. "
            "If the model numbers its classes from 0, map them to the benchmark's ids."
        )
    ids = reader.benchmark.column("sample_id").to_pylist()
    if not images.keys() & {*ids, *left_out}:
        raise InputError(
            f"{paths.shown(file)}: none of its image ids ({first_few(list(images))}) is in the truth. Check the split."
        )
    records = [row_of(id_) for id_ in dict.fromkeys([*ids, *images])]
    for start in range(0, len(records), _IMAGES_PER_BATCH):
        part = records[start : start + _IMAGES_PER_BATCH]
        yield Rows.from_records(part, Places(file, "image", [record["id"] for record in part]), first.folder)
