"""SA-Co's images: COCO JSON in which each image record is a pair of a photo and a phrase."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from groundscore.core.errors import BadValue, InputError, excerpt
from groundscore.files import paths, patterns
from groundscore.files.cells.cell_reader import as_flag
from groundscore.files.cells.typed_masks import with_typed_masks
from groundscore.files.rows import Places, Rows
from groundscore.sources.base import Origin, Source
from groundscore.sources.coco_file import CocoFile, annotation_file, annotation_files, first_image, is_saco_pair
from groundscore.sources.documents import Record
from groundscore.sources.layouts import saco_results

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader


class SaCo(Source):
    protocol = "saco"
    options: ClassVar[Mapping[str, Any]] = {"annotators": None}
    box_format = "xywh/1"

    def recognises(self, origin: Origin) -> bool:
        found = annotation_files(origin)
        return bool(found) and is_saco_pair(first_image(origin, found[0]) or {})

    def read(self, origin: Origin) -> Iterator[Rows]:
        coco = CocoFile(origin, annotation_file(origin))
        samples = _samples(origin, coco)
        while batch := list(islice(samples, saco_results.PAIRS_PER_BATCH)):
            places = Places(coco.location, "", [coco.images[sample["id"]].place for sample in batch])
            yield with_typed_masks(Rows.from_records(batch, places, origin._image_folder or origin.folder))

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        return saco_results.image_rows(batches, reader)


class _Pair(NamedTuple):
    """What one annotator says of one pair."""

    place: str
    phrase: str
    size: dict[str, int]
    is_exhaustive: bool
    masks: list[Any]
    boxes: list[Any] | None


def _samples(origin: Origin, coco: CocoFile) -> Iterator[dict[str, Any]]:
    shown = paths.shown(coco.location)
    others = {file: _read_other(origin, file) for file in other_annotators(origin, coco.location)}
    samples = 0
    for id_, image in coco.images.items():
        if origin._excludes(id_):
            yield {"id": id_}
            continue
        first = _pair(origin, coco, id_, shown)
        further = [_same_pair(first, id_, file, pairs) for file, pairs in others.items()]
        fields = coco.image_fields(image)
        if not all(pair.is_exhaustive for pair in (first, *further)):
            origin._unscored.append((id_, fields["image"], first.phrase, samples))
            continue
        samples += 1
        sample = {"id": id_, "task": "concept", "prompt": first.phrase, "label": first.phrase}
        annotators = [{"where": pair.place, "mask": pair.masks, "boxes": pair.boxes} for pair in further]
        yield sample | fields | {"mask": first.masks, "boxes": first.boxes, "_annotators": annotators}
    if origin._unscored and not samples:
        raise InputError(f"{shown} has no pair that is exhaustive for every annotator to score.")


def other_annotators(origin: Origin, location: str) -> list[str]:
    """The files that `annotators` names, in the order of their names. The signature counts them."""
    pattern = origin.options["annotators"]
    if pattern is None:
        _warn_of_unused_annotators(origin, location)
        return []
    folders, _, glob = origin.files.absolute(str(pattern)).rpartition("/")
    matches = [
        f"{folder}/{name}"
        for folder, _ in patterns.find(origin.files, folders or "/")
        for name in origin.files.matching(folder, glob)
    ]
    found = [file for file in matches if file != location and origin.files.is_file(file)]
    if not found:
        raise InputError(
            f"{origin._option('set').with_entry('annotators', str(pattern))} matches no file other than the truth "
            "itself. Give a pattern for the other annotators' files, such as gold_crowded_merged_[bc]_*.json."
        )
    origin.marks["annotators"] = 1 + len(found)
    return found


def _warn_of_unused_annotators(origin: Origin, location: str) -> None:
    """Gold's files are named alike but for the annotator's letter, and one alone gives a far lower figure."""
    if not (named := re.fullmatch(r"(.*_merged_)[abc](_[^/]*)", location)):
        return
    if sum(origin.files.is_file(f"{named[1]}{letter}{named[2]}") for letter in "abc") > 1:
        entry = origin._option("set").with_entry("annotators", paths.shown(f"{named[1]}?{named[2]}"))
        origin.warnings.append(
            f"{paths.shown(location)} is scored alone, but other annotators' files lie beside it. "
            f"Published figures use them all: {entry}"
        )


def _flag(record: Record, name: str) -> bool:
    try:
        return as_flag(record.need(name))
    except BadValue as error:
        raise record.error(f"{name}: {error}") from error


def is_crowd(annotation: Record) -> bool:
    return annotation.value.get("iscrowd") is not None and _flag(annotation, "iscrowd")


def _pair(origin: Origin, coco: CocoFile, id_: str, shown: str) -> _Pair:
    image = coco.images[id_]
    is_exhaustive = _flag(image, "is_instance_exhaustive")
    annotations = [one for one in coco.of_image[id_] if is_exhaustive and not is_crowd(one)]
    masks = []
    for annotation in annotations:
        shape = annotation.need("segmentation")
        # RLE is checked later, a whole batch at once.
        masks.append(shape if isinstance(shape, dict) and shape.get("counts") else coco.mask(annotation))
    boxes = [annotation.value.get("bbox") for annotation in annotations]
    for annotation, box in zip(annotations, boxes, strict=True):
        if not origin._declares_boxes and saco_results.is_in_pixels(box):
            option = origin._option("truth_boxes").set_to("xywh")
            raise InputError(
                f"{shown}, {annotation.place}: the bbox {excerpt(box)} is not normalised, as "
                f"SA-Co's are. If the file's boxes are in pixels, use {option}."
            )
    place = f"{shown}, {image.place}"
    return _Pair(place, image.name("text_input"), coco.size(image), is_exhaustive, masks, boxes if all(boxes) else None)


def _read_other(origin: Origin, location: str) -> dict[str, _Pair]:
    coco = CocoFile(origin, location)
    origin._forget(location)  # Only its pairs are kept, so that several large files fit in memory.
    shown = paths.shown(location)
    return {id_: _pair(origin, coco, id_, shown) for id_ in coco.images if not origin._excludes(id_)}


def _same_pair(first: _Pair, id_: str, file: str, pairs: dict[str, _Pair]) -> _Pair:
    """Another annotator's view of a pair. Ids are plain numbers, so a file of another subset may have them too."""
    remedy = "Name only the files of this subset in `annotators`, or list the id in `exclude`."
    if id_ not in pairs:
        raise InputError(f'{paths.shown(file)} lacks the pair with the id "{id_}" ({first.place}). {remedy}')
    other = pairs[id_]
    if (other.phrase.split(), other.size) != (first.phrase.split(), first.size):
        raise InputError(
            f'{other.place}: the id "{id_}" is {_described(other)} here, but {_described(first)} in {first.place}. '
            f"{remedy}"
        )
    return other


def _described(pair: _Pair) -> str:
    return f"{excerpt(pair.phrase)} at {pair.size['width']} x {pair.size['height']}"
