"""COCO's results files, which have a row for each detection, as a row for each image."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import InputError, first_few
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.rows import Column, Places, Rows, cells, filled, place_among
from groundscore.schemas.tables import TEXT
from groundscore.sources.coco_file import id_order
from groundscore.sources.documents import prediction_records

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_MOST_IMAGES_PER_BATCH, _DETECTIONS_PER_BATCH = 1024, 100_000
_NAMES = pa.dictionary(pa.int32(), TEXT)
_SHAPES = {"boxes": "bbox", "mask": "segmentation"}


def _names(rows: Rows, name: str) -> pa.DictionaryArray:
    """A column of ids, as text. Each is repeated many times, and is spelt out once."""
    column = rows.columns.get(name, [])
    kind = getattr(column, "type", pa.null())
    if not ((pa.types.is_integer(kind) or kind in (pa.string(), TEXT)) and filled(column).all()):
        column = pa.array([detection.name(name) for detection in prediction_records(rows)], TEXT)
    return pc.dictionary_encode(column).cast(_NAMES)


def _joined(names: Sequence[pa.DictionaryArray]) -> tuple[list[str], Ints]:
    """The distinct ids of all these columns in the order that they appear, and each detection's place among them."""
    joined = pa.concat_arrays([pa.array([], TEXT).dictionary_encode(), *names])
    return joined.dictionary.to_pylist(), arrays.ints(joined.indices)


def _needed(rows: Rows, name: str) -> Column:
    """A column that every detection must fill."""
    if name not in rows.columns or not filled(rows.columns[name]).all():
        for detection in prediction_records(rows):
            detection.need(name)
    return rows.columns[name]


def _taken(parts: Sequence[Column], places: Ints) -> Column:
    """The items at these places of the parts, as if those were one. They stay in Arrow if they all have one type."""
    starts = arrays.offsets(np.array([len(part) for part in parts], np.int64))
    order = np.argsort(places, kind="stable")
    pieces = []
    for number, rows in enumerate(np.split(places[order], np.searchsorted(places[order], starts[1:-1]))):
        if len(rows):
            pieces.append(_rows_of(parts[number], rows - starts[number]))
    back = np.argsort(order, kind="stable")
    if pieces and not any(isinstance(piece, list) or piece.type != pieces[0].type for piece in pieces):
        return _rows_of(pa.concat_arrays(pieces) if len(pieces) > 1 else pieces[0], back)
    return _rows_of([cell for piece in pieces for cell in cells(piece)], back)


def _rows_of(column: Column, rows: Ints) -> Column:
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    return arrays.rows_of(column, rows)


def _lists(items: Column, counts: Ints) -> Column:
    """For each image, a list of the next so many items."""
    if isinstance(items, list):
        return [items[start:stop] for start, stop in pairwise(arrays.offsets(counts).tolist())]
    return arrays.nest(items, counts, np.ones(len(counts), bool))


def _labels(categories: Sequence[pa.Array], reader: "PredictionReader", file: str) -> pa.Array:
    known = reader.benchmark.info.categories
    used, places = _joined(categories)
    if unknown := [id_ for id_ in used if id_ not in known]:
        reader.warnings.append(
            f"{paths.shown(file)}: the category ids {first_few(sorted(unknown, key=id_order))} are not in the truth. "
            "If the model numbers its classes from 0, map them to the benchmark's ids."
        )
    return pa.array([known.get(id_, f"category {id_}") for id_ in used], TEXT).take(places)


def by_image(batches: Iterator[Rows], first: Rows, reader: "PredictionReader") -> Iterator[Rows]:
    """A row for each image, with empty lists where the file has no detection."""
    benchmark, file = reader.benchmark, first.places.file
    shapes = {field: name for field, name in _SHAPES.items() if name in first.columns} or {"boxes": "bbox"}
    left_out = benchmark.left_out["sample_id"].to_list()
    image_ids, categories, left_out_ids = [], [], []
    parts: dict[str, list[Column]] = {field: [] for field in ("scores", *shapes)}
    items: list[Places] = []
    for rows in batches:
        ids = _names(rows, "image_id")
        # The detections of images that are left out are not looked at, since they may be malformed.
        if left_out and (is_left_out := arrays.among(ids.dictionary, left_out)).any():
            left_out_ids += ids.dictionary.filter(is_left_out).to_pylist()
            rows = rows.take(np.flatnonzero(~is_left_out[arrays.ints(ids.indices)]))
            ids = _names(rows, "image_id")
        if len(rows):
            image_ids.append(ids)
            items.append(rows.places)
            categories.append(_names(rows, "category_id"))
            for field, name in {"scores": "score", **shapes}.items():
                parts[field].append(_needed(rows, name))
    parts["labels"] = [_labels(categories, reader, file)]

    detected_ids, images = _joined(image_ids)
    named, true_ids = [*detected_ids, *left_out_ids], benchmark.column("sample_id").to_pylist()
    if not left_out_ids and set(true_ids).isdisjoint(named):
        raise InputError(
            f"{paths.shown(file)}: none of its image ids ({first_few(named)}) is in the truth. Check the split."
        )
    all_ids = list(dict.fromkeys([*named, *true_ids]))
    # Two spellings of one id, such as 7 and "7.0", are left to the usual check for repeats.
    reader.has_unique_ids = len(CellReader(first).names(pa.array(all_ids, TEXT), "id").unique()) == len(all_ids)
    order, bounds = np.argsort(images, kind="stable"), arrays.offsets(np.bincount(images, minlength=len(all_ids)))

    def first_bad_detection(id_: str) -> str | None:
        """Each of the image's detections is read again, alone."""
        if id_ not in detected_ids:
            return None
        places = np.flatnonzero(images == detected_ids.index(id_))
        alone = {field: _lists(_taken(columns, places), np.ones_like(places)) for field, columns in parts.items()}
        sample = benchmark.rows_of(pa.array([id_], TEXT)).repeat(len(places))
        read, _ = reader.read(Rows(alone, Places(file, "image", [id_] * len(places)), first.folder), sample)
        for place, detail in zip(places.tolist(), read["detail"].to_pylist(), strict=True):
            if detail:
                return (
                    f"{place_among(items, place)}: {detail}. An image with such a detection counts as having none, not "
                    "even false ones, so AP may be too high or too low. Mend or remove that item."
                )
        return None

    reader.explain_invalid = first_bad_detection
    size = min(math.ceil(_DETECTIONS_PER_BATCH * len(all_ids) / max(len(images), 1)), _MOST_IMAGES_PER_BATCH)
    for start in range(0, len(all_ids), size):
        part, edges = all_ids[start : start + size], bounds[start : start + size + 1]
        places, counts = order[edges[0] : edges[-1]], np.diff(edges)
        lists = {field: _lists(_taken(columns, places), counts) for field, columns in parts.items()}
        yield Rows({"id": pa.array(part, TEXT), **lists}, Places(file, "image", part), first.folder)
