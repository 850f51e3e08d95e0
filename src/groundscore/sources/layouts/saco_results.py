"""SA-Co's prediction files, which have a row for each instance and so none for a phrase that is absent."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from groundscore.core.errors import InputError, excerpt, first_few
from groundscore.files import paths
from groundscore.files.cells.fields import Fields, MapCheck
from groundscore.files.cells.shapes import BoxReader
from groundscore.files.cells.typed_masks import with_typed_masks
from groundscore.files.rows import Places, Rows
from groundscore.scoring.task_kinds import TRACK_BOXES
from groundscore.sources.documents import Record, prediction_records

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

VIDEO_PAIRS_PER_BATCH = 32
PAIRS_PER_BATCH = 2048
_LARGEST_NORMALISED = 2  # Normalised boxes often spill over the edge.
_OUR_FIELDS = {"mask", "masks", "polygons", "boxes", "scores", "tracks", "reply"}
_THEIR_NAMES = {"mask": "segmentation", "boxes": "bbox", "scores": "score"}

Instances = dict[str, list[Record]]  # By the id of their pair.


def is_in_pixels(box: Any) -> bool:
    return isinstance(box, list) and any(isinstance(one, int | float) and one > _LARGEST_NORMALISED for one in box)


def image_rows(batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
    """A row for each pair if the file is in the authors' format, and else the file's own rows."""
    first = next(batches, None)
    if first is None:
        return _no_rows(reader, "mask")
    batches = chain([first], batches)
    if not _is_the_authors(first, reader, {"image_id"}):
        return batches
    if mapping := {field: source for field, source in reader.mapping.items() if field in _THEIR_NAMES}:
        batches = _under_their_names(batches, reader, mapping)
        reader.mapping = {field: source for field, source in reader.mapping.items() if field not in mapping}
    found = _by_pair(batches, reader, lambda instance: instance.name("image_id"))
    convention = reader.options.boxes or _box_convention(found, reader, first.places.file)
    reader.boxes = BoxReader(convention, reader.options.option("boxes"))
    has_masks = any(one.value.get("segmentation") for instances in found.values() for one in instances)
    return _rows_of_all_pairs(found, reader, first, _mask_fields if has_masks else _box_fields, PAIRS_PER_BATCH)


def _under_their_names(batches: Iterator[Rows], reader: "PredictionReader", mapping: dict[str, str]) -> Iterator[Rows]:
    """The user's map names columns of the file, so it is applied before the instances are gathered."""
    check = MapCheck(mapping, reader.map_option)
    for rows in batches:
        check.add(rows)
        check.refuse(paths.shown(rows.places.file))
        fields = Fields(rows, dict.fromkeys(mapping, ()), mapping)
        mapped = {
            _THEIR_NAMES[field]: fields.get(field) if field in fields else [None] * len(rows) for field in mapping
        }
        yield replace(rows, columns=rows.columns | mapped, names_in=None)


def video_pair_id(record: Record) -> str:
    return f"{record.name('video_id')}/{record.name('category_id')}"


def video_rows(batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
    """As `image_rows`."""
    first = next(batches, None)
    if first is None:
        return _no_rows(reader, "tracks")
    batches = chain([first], batches)
    if not _is_the_authors(first, reader, {"video_id", "category_id"}):
        return batches
    found = _by_pair(batches, reader, video_pair_id)
    if _are_normalised(one.value.get("bboxes") for instances in found.values() for one in instances):
        reader.warnings.append(
            f'{paths.shown(first.places.file)}: its "bboxes" are read as xywh in pixels, yet all lie within about 1. '
            "If they are normalised, save them in pixels, or the metrics of boxes are wrong."
        )
    fields_of = _track_fields if "segmentations" in first.columns else _track_box_fields
    return _rows_of_all_pairs(found, reader, first, fields_of, VIDEO_PAIRS_PER_BATCH)


def _are_normalised(tracks: Iterable[Any]) -> bool:
    has_boxes = False
    for box in (box for track in tracks if isinstance(track, list) for box in track if isinstance(box, list)):
        if is_in_pixels(box):
            return False
        has_boxes |= any(box)
    return has_boxes


def _is_the_authors(first: Rows, reader: "PredictionReader", id_columns: set[str]) -> bool:
    """Our own rows may name their pair as the authors do, but they list its instances."""
    names = first.columns.keys()
    return id_columns <= names and not names & _OUR_FIELDS and "id" not in reader.mapping


def _no_rows(reader: "PredictionReader", field: str) -> Iterator[Rows]:
    reader.warnings.append(
        f'a prediction file for {reader.benchmark.name} has no rows, so it answers "absent" to every phrase.'
    )
    ids = reader.benchmark.column("sample_id").to_pylist()
    for start in range(0, len(ids), PAIRS_PER_BATCH):
        part = ids[start : start + PAIRS_PER_BATCH]
        yield Rows.from_records([{"id": id_, field: []} for id_ in part], Places("predictions", "pair", part), ".")


def _by_pair(batches: Iterator[Rows], reader: "PredictionReader", id_of: Callable[[Record], str]) -> Instances:
    """Without those of the pairs that are left out, which may be malformed."""
    left_out = set(reader.benchmark.left_out["sample_id"])
    found: Instances = {}
    for rows in batches:
        for instance in prediction_records(rows):
            id_ = id_of(instance)
            instances = found.setdefault(id_, [])
            if id_ not in left_out:
                instances.append(instance)
    if repeating := [id_ for id_, instances in found.items() if _has_repeats(instances)]:
        reader.warnings.append(
            f"{paths.shown(found[repeating[0]][0].file)}: the pairs {first_few(repeating)} have identical instances. "
            "Each counts, as in the authors' scorer. If several processes saved the same pair, remove the repeats."
        )
    return found


def _has_repeats(instances: list[Record]) -> bool:
    if len({str(one.value.get("score")) for one in instances}) == len(instances):  # That is quicker to see.
        return False
    return len({str(one.value) for one in instances}) < len(instances)


def _rows_of_all_pairs(
    found: Instances,
    reader: "PredictionReader",
    first: Rows,
    fields_of: Callable[[list[Record]], dict[str, Any]],
    batch_size: int,
) -> Iterator[Rows]:
    file, ids = first.places.file, reader.benchmark.column("sample_id").to_pylist()
    if not found.keys() & {*ids, *reader.benchmark.left_out["sample_id"]}:
        raise InputError(
            f"{paths.shown(file)}: none of its pairs ({first_few(list(found))}) is in the truth, whose ids look like "
            f"{first_few(ids[:3])}. Check that both are of the same subset."
        )
    ids = list(dict.fromkeys([*ids, *found]))
    for start in range(0, len(ids), batch_size):
        part = ids[start : start + batch_size]
        records = [{"id": id_, **fields_of(found.pop(id_, []))} for id_ in part]
        yield with_typed_masks(Rows.from_records(records, Places(file, "pair", part), first.folder))


def _score(instance: Record) -> Any:
    score = instance.need("score")
    if isinstance(score, list | dict):
        raise instance.error(f"the score {excerpt(score)} is not a number")
    return score


def _box_fields(instances: list[Record]) -> dict[str, Any]:
    return {"boxes": [instance.need("bbox") for instance in instances], "scores": list(map(_score, instances))}


def _mask_fields(instances: list[Record]) -> dict[str, Any]:
    """Boxes are optional beside masks, and count only where all of a pair's instances have one."""
    boxes = [instance.value.get("bbox") for instance in instances]
    return {
        "mask": [instance.need("segmentation") for instance in instances],
        "boxes": boxes if all(boxes) else None,
        "scores": list(map(_score, instances)),
    }


def _track_box_fields(instances: list[Record]) -> dict[str, Any]:
    return {TRACK_BOXES: [one.need("bboxes", list) for one in instances], "scores": list(map(_score, instances))}


def _track_fields(instances: list[Record]) -> dict[str, Any]:
    boxes = [instance.value.get("bboxes") for instance in instances]
    return {
        "tracks": [{"masks": instance.need("segmentations", list)} for instance in instances],
        TRACK_BOXES: boxes if instances and all(boxes) else None,
        "scores": list(map(_score, instances)),
    }


def _box_convention(found: Instances, reader: "PredictionReader", file: str) -> str:
    """The authors' scorer ignores boxes when it scores masks, so files with COCO's boxes in pixels are about."""
    boxes = [box for instances in found.values() for one in instances if (box := one.value.get("bbox"))]
    if 2 * sum(map(is_in_pixels, boxes)) <= len(boxes):
        return "xywh/1"
    reader.warnings.append(
        f"{paths.shown(file)}: its boxes are not normalised, as SA-Co's are, so they are read as xywh in pixels. "
        f"Declare their convention, as in {reader.options.option('boxes').set_to('xywh')}."
    )
    return "xywh"
