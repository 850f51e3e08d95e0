"""What the layouts of ScreenSpot and OSWorld-G share: rows whose cells are checked, and result files."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from groundscore.core.errors import BadValue, excerpt
from groundscore.files import paths
from groundscore.files.cells.cell_reader import as_array, parse_literal
from groundscore.files.rows import Rows
from groundscore.sources.base import Origin, Source
from groundscore.sources.documents import Record, peek

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_REMEDY = "Mend that row, or list its id in `exclude`"


class ScreenSource(Source):
    box_format = "xyxy"

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        from groundscore.predictions.screen_results import as_predictions

        return as_predictions(batches, reader)


def has_keys(origin: Origin, file: str, keys: Sequence[str]) -> bool:
    """Whether the start of a JSON file has all of these keys."""
    start = peek(origin, file).lower()
    return start.lstrip().startswith((b"[", b"{")) and all(f'"{key}"'.encode() in start for key in keys)


def are_plain_rows(origin: Origin, file: str, *also: str) -> bool:
    """Whether the user made our own rows of them, by adding one of our fields, or a `split` to choose by."""
    fields = ["image", "prompt", "task", *also, *(["split"] if origin.split else [])]
    return re.search(rf'"(?<!\\")(?:{"|".join(fields)})"\s*:'.encode(), peek(origin, file).lower()) is not None


def records_in(origin: Origin, file: str) -> Iterator[Record]:
    """A file's rows. Their keys are in lower case."""
    for rows in origin.rows(file):
        for row, (_, values) in enumerate(rows.records()):
            yield Record(values, file, rows.places.within_file(row), remedy=_REMEDY)


def place_of(record: Record, origin: Origin) -> str:
    """The value of `where`, which follows the user's path in a message."""
    return record.place if record.file == origin.path else f"{paths.name(record.file)}, {record.place}"


def numbers_of(record: Record, field: str, count: int | None = None) -> list[float]:
    """A field's finite numbers, of which there must be `count`."""
    try:
        numbers = as_array(parse_literal(record.need(field)), "numbers").ravel()
    except BadValue as error:
        raise record.error(f"{field}: {error}") from error
    if not np.isfinite(numbers).all() or count not in (None, len(numbers)):
        raise record.error(f"{field} should be {count or 'a list of'} numbers, but is {excerpt(record.value[field])}")
    listed: list[float] = numbers.tolist()
    return listed


def corners_of(record: Record, field: str, order: str) -> list[float]:
    """A box that is written as `xyxy` or `xywh`, as xyxy."""
    left, top, right, bottom = numbers_of(record, field, 4)
    if order == "xywh":
        right, bottom = left + right, top + bottom
    if right < left or bottom < top:
        raise record.error(f"{field} is read as {order}, which makes {excerpt(record.value[field])} a reversed box")
    return [left, top, right, bottom]


def other_tags(record: Record, read: Sequence[str]) -> dict[str, Any]:
    """The fields that the layout does not read itself, and that no reader would take for truth."""
    from groundscore.sources.truth import TRUTH_NAMES

    taken = {"where", *read, *(name for names in TRUTH_NAMES.values() for name in names)}
    return {name: value for name, value in record.value.items() if name not in taken}


def image_folder(origin: Origin, file: str, names: Sequence[str]) -> str:
    """The user's, else the first of these folders beside the file or one level above it."""
    if origin.images:
        return origin.images
    beside = paths.parent(file)
    folders = (paths.resolve(name, parent) for parent in (beside, paths.parent(beside)) for name in names)
    return next((folder for folder in folders if origin.files.is_folder(folder)), paths.resolve(names[0], beside))
