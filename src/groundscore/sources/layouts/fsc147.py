"""FSC-147: a point on each object to count, and a few boxes that show a model what to count."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from groundscore.core.errors import BadValue, InputError, excerpt, first_few
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader, as_array
from groundscore.files.formats import text
from groundscore.files.rows import Rows
from groundscore.sources.base import Origin, Source
from groundscore.sources.documents import Record, corrupt

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_ANNOTATIONS = "annotation_FSC147_384.json"
_SPLITS = "Train_Test_Val_FSC_147.json"
_CLASSES = "ImageClasses_FSC147.txt"
_IMAGES = "images_384_VarV2"
_ID_NAMES = ("id", "image_id", "im_id", "image", "image_name", "file_name", "filename", "sample_id")


class Fsc147(Source):
    """FSC-147: how many objects are of the kind that a few boxes show."""

    protocol = "fsc-147"
    box_format = "xyxy"
    has_splits = True
    options: ClassVar[Mapping[str, Any]] = {"shot": "all"}

    def recognises(self, origin: Origin) -> bool:
        if origin.files.is_folder(origin.path):
            return origin.files.is_file(f"{origin.path}/{_ANNOTATIONS}")
        return paths.name(origin.path) == _ANNOTATIONS and not origin._search.mapping

    def read(self, origin: Origin) -> Iterator[dict[str, Any]]:
        if origin._declares_boxes:
            option = origin._option("truth_boxes")
            raise InputError(
                f"{paths.shown(origin.path)}: its exemplars are given by their corners. Leave out {option}."
            )
        file = f"{origin.path}/{_ANNOTATIONS}" if origin.files.is_folder(origin.path) else origin.path
        shot = origin.marks["shot"] = _shot(origin)
        names, annotations = _names_in_split(origin), Record(origin.json(file), file)
        classes = _classes(origin, names)
        origin._image_folder = origin.images or f"{origin.folder}/{_IMAGES}"
        for name in names:
            if origin._excludes(name):
                yield {"id": name}
                continue
            if name not in annotations.value:
                raise annotations.error(f'it lacks the image "{name}", which {_SPLITS} lists')
            record = Record(annotations.value[name], file, f'"{name}"', remedy="Mend it, or list its id in `exclude`")
            exemplars = [] if shot == 0 else _exemplars(record)[:shot]
            # The fields H and W are not read: they are the photo's size before the authors resized it.
            yield {
                "where": record.place,
                "id": name,
                "task": "counting",
                "image": name,
                "prompt": _prompt(classes.get(name), has_exemplars=bool(exemplars)),
                "label": classes.get(name),
                "class": classes.get(name),
                "input_boxes": exemplars or None,
                "points": record.need("points", list),
            }

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        """Scripts name an image by its path, its file or its number, and often not in a column called `id`."""
        ids = [*reader.benchmark.column("sample_id").to_pylist(), *reader.benchmark.left_out["sample_id"]]
        by_stem = {paths.stem(id_): id_ for id_ in ids}
        mapped, source = reader.mapping.get("id"), None
        for number, rows in enumerate(batches):
            if number == 0:  # Later on, row numbers look like the images' numbers.
                source = _id_column(rows, [mapped] if mapped else _ID_NAMES, by_stem)
            if source is None or source not in rows.columns or rows.places.unit == "file":
                yield rows
            else:
                given = _names(rows, source)
                full = [name and by_stem.get(_stem(name), name) for name in given]
                yield replace(rows, columns=rows.columns | {mapped or "id": full})


def _id_column(rows: Rows, names: Sequence[str], by_stem: Mapping[str, str]) -> str | None:
    """The column that names the most images. Row numbers name some by chance, but start at 0 or 1."""
    matches = {}
    for name in filter(rows.columns.__contains__, names):
        stems = {_stem(cell) for cell in _names(rows, name) if cell}
        if not stems & ({"0", "1"} - by_stem.keys()):
            matches[name] = len(stems & by_stem.keys())
    return max(matches, key=matches.__getitem__) if any(matches.values()) else None


def _names(rows: Rows, column: str) -> list[str | None]:
    names: list[str | None] = CellReader(rows).names(rows.columns[column], "id").to_pylist()
    return names


def _stem(name: str) -> str:
    return paths.stem(name.replace("\\", "/"))


def _shot(origin: Origin) -> int | None:
    """How many exemplars a model gets; None for all."""
    given = str(origin.options["shot"]).strip().lower()
    if given != "all" and not (given.isascii() and given.isdigit()):
        raise InputError(f'"{given}" is no value for shot in {origin._option("set")}. Use all, or a number such as 3.')
    return None if given == "all" else int(given)


def _names_in_split(origin: Origin) -> list[str]:
    file = f"{origin.folder}/{_SPLITS}"
    if not origin.files.is_file(file):
        raise InputError(
            f"{paths.shown(origin.folder)} lacks {_SPLITS}, which lists each split's images. Put it there."
        )
    splits = Record(origin.json(file), file)
    return [name.strip() for name in splits.names(origin.choose_split(splits.value, "test"))]


def _classes(origin: Origin, names: list[str]) -> dict[str, str]:
    """Each image's class. Scoring needs none, so the file may be absent."""
    file = f"{origin.folder}/{_CLASSES}"
    if not origin.files.is_file(file):
        origin.warnings.append(f"{paths.shown(origin.folder)} lacks {_CLASSES}, so no sample or prompt has its class.")
        return {}
    classes: dict[str, str] = {}
    lines = text.read_all(text.blocks(origin.files, file, origin._decoder), file).decode().splitlines()
    wanted = set(names)
    for number, line in enumerate(lines, 1):
        cells = line.split("\t") if "\t" in line else line.split(maxsplit=1)
        if len(cells) < 2:
            continue
        name, label = (unicodedata.normalize("NFC", cell.strip().strip('"')) for cell in cells[:2])
        if name in wanted and classes.setdefault(name, label) != label:
            raise corrupt(file, f"line {number}", f'"{name}" has a second class')
    if lacking := [name for name in names if not classes.get(name) and not origin._excludes(name)]:
        raise corrupt(file, "", f"it has no line with the name, a tab and the class of {first_few(lacking)}")
    return classes


def _exemplars(record: Record) -> list[list[float]]:
    """Each is written as four corners, of which the first and the third are opposite."""
    given = record.need("box_examples_coordinates", list)
    try:
        corners = as_array(given, "boxes of four corners") if given else np.zeros((0, 4, 2))
    except BadValue as error:
        raise record.error(f"box_examples_coordinates: {error}") from error
    if corners.shape[1:] != (4, 2):
        raise record.error(f"box_examples_coordinates should give four corners for each box, but is {excerpt(given)}")
    opposite = corners[:, [0, 2]]
    boxes: list[list[float]] = np.hstack([opposite.min(axis=1), opposite.max(axis=1)]).tolist()
    return boxes


def _prompt(label: str | None, *, has_exemplars: bool) -> str | None:
    if not has_exemplars:
        return f"How many {label} are in the image?" if label else None
    things = label or "objects of one kind"
    return f"How many {things} are in the whole image? The given regions show only a few examples of them."
