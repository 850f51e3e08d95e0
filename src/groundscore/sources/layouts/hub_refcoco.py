"""RefCOCO, RefCOCO+ and RefCOCOg as Hugging Face holds them: a row per object, with all its expressions."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from groundscore.core import arrays
from groundscore.core.errors import InputError, excerpt
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader, as_texts
from groundscore.files.cells.fields import Fields
from groundscore.files.formats import readers
from groundscore.files.key_paths import POSITION
from groundscore.files.rows import Rows, cells, column_name
from groundscore.predictions import harness_files
from groundscore.sources.base import Origin, Source
from groundscore.sources.layouts.samples import Samples, files_by_split, split_of, table_files

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_NEEDED = ("question_id", "answer", "bbox")
_FROM_COCO = ("segmentation", "iscrowd", "file_name")
# `question` is one fixed request for a caption, and `segmentation` is not the official mask.
_NOT_PASSED_ON = ("question", "segmentation", "answer", "bbox", "file_name")
# The photo's name, and then a number that tells its objects apart.
_FILE_NAME = re.compile(r"(COCO_[a-z]+\d{4}_\d{12})(?:_\d+)?(\.\w+)")
_LOGGED_SAMPLE = {"object": "refcoco_iou.ann_id", "expression": "refcoco_iou.answer"}


def _fits(columns: set[str], origin: Origin) -> bool:
    """Questions with several accepted answers and a box have the same columns. They take a map or a box convention."""
    is_mapped = origin._declares_boxes or any(entry != ("id", POSITION) for entry in origin._search.mapping.items())
    is_from_coco = bool(columns.intersection(_FROM_COCO)) or "question" not in columns
    return columns.issuperset(_NEEDED) and is_from_coco and "id" not in columns and not is_mapped


def fits_rows(first: Rows, origin: Origin) -> bool:
    """Whether rows in memory, of which this is the first batch, have this layout."""
    if not _fits(set(first.columns), origin):
        return False
    return isinstance(cells(first.columns["answer"][:1])[0], list | tuple | np.ndarray)


class HubRefCoco(Source):
    box_format = "xywh"
    has_splits = True
    _reads_frames = True

    def recognises(self, origin: Origin) -> bool:
        by_split = files_by_split(origin)
        files = next(iter(by_split.values())) if by_split else readers.shards(origin.files, origin.path)
        columns = list(map(column_name, readers.parquet_columns(origin.files, files[0])))
        has_lists = any(column.startswith("answer.list.") and column.count(".") == 2 for column in columns)
        return has_lists and _fits({column.partition(".")[0] for column in columns}, origin)

    def read(self, origin: Origin) -> Iterator[Rows]:
        for rows in _objects(origin):
            if absent := [name for name in _NEEDED if name not in rows.columns]:
                raise InputError(
                    f'{paths.shown(rows.places.file)} has no column "{absent[0]}", which RefCOCO has. '
                    f"Download it again, or read it with {origin._option('format').set_to('samples')}."
                )
            if len(rows):
                yield _expressions(rows, origin)

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        """lmms-eval numbers the expressions, but also logs each one's object and text, which are safer to go by."""
        ids: dict[tuple[str, str], list[str]] = {}
        repeats: Counter[tuple[str, str]] = Counter()
        id_column = reader.mapping.get("id", "id")
        for rows in batches:
            fields = Fields(rows, dict.fromkeys(_LOGGED_SAMPLE, ()), _LOGGED_SAMPLE)
            if not harness_files.is_lmms_log(rows) or "object" not in fields or id_column not in ("id", "doc_id"):
                yield rows
                continue
            ids = ids or _ids_by_expression(reader)
            found = []
            logged = (CellReader(rows).names(fields.get(name), name).to_pylist() for name in _LOGGED_SAMPLE)
            for key in zip(*logged, strict=True):
                # An object may have one expression twice. Both ask the same, so either may take either reply.
                candidates = ids.get(key, [f"{key[0]}: {key[1]}"])
                found.append(candidates[min(repeats[key], len(candidates) - 1)])
                repeats[key] += 1
            added: dict[str, Any] = {id_column: found}
            if reader.mapping.keys() <= {"id"}:
                added["reply"] = harness_files.lmms_replies(rows.columns[harness_files.LMMS_REPLY])
            yield replace(rows, columns=rows.columns | added, names_in=None)


def _ids_by_expression(reader: "PredictionReader") -> dict[tuple[str, str], list[str]]:
    benchmark = reader.benchmark
    ids: dict[tuple[str, str], list[str]] = {}
    objects = dict(benchmark.tags.select("sample_id", "question_id").iter_rows())
    for id_, prompt in benchmark.with_left_out().select("sample_id", "prompt").iter_rows():
        ids.setdefault((str(objects.get(id_, id_.rpartition("/")[0])), prompt), []).append(id_)
    return ids


def _objects(origin: Origin) -> Iterator[Rows]:
    """The rows of one split. All of them share a folder, so a glob may match several."""
    files = [] if origin._frame is not None or files_by_split(origin) else table_files(origin)
    splits = [split_of("/".join(file.split("/")[-2:])) or "" for file in files]
    if not splits or not all(splits):
        return Samples().read(origin)
    chosen = origin.choose_split(splits)
    return (rows for file, split in zip(files, splits, strict=True) if split == chosen for rows in origin.rows(file))


def _expressions(rows: Rows, origin: Origin) -> Rows:
    """A row for each expression of each object."""
    reader = CellReader(rows)
    objects = reader.names(rows.columns["question_id"], "question_id").to_pylist()
    lists = reader.each(rows.columns["answer"], "answer", as_texts)
    boxes = reader.coordinates(rows.columns["bbox"], "bbox", 4)
    for row, (name, texts, box_count) in enumerate(zip(objects, lists, arrays.lengths(boxes), strict=True)):
        # An object without expressions has no sample, so its first id stands for it.
        lists[row] = texts = texts or [None]
        checked = [text for at, text in enumerate(texts) if not origin._excludes(f"{name}/{at}")]
        if name is None or None in checked or (checked and box_count != 1):
            raise InputError(
                f"{rows.places[row]}: it needs a `question_id`, expressions in `answer` and one `bbox`, but has "
                + ", ".join(excerpt(cells(rows.columns[column][row : row + 1])[0]) for column in _NEEDED)
                + ". Mend it, or download the benchmark again."
            )
    columns = {name: column for name, column in rows.columns.items() if name not in _NOT_PASSED_ON}
    file_names = reader.names(rows.columns.get("file_name"), "file_name").to_pylist()
    matches = [_FILE_NAME.fullmatch(name or "") for name in file_names]
    photos = [match and match[1] + match[2] for match in matches]
    columns |= {"boxes": boxes, "cluster": photos}
    columns.setdefault("image", [photo or name for photo, name in zip(photos, file_names, strict=True)])
    each = replace(rows, columns=columns, names_in=None).take(arrays.owners(np.array(list(map(len, lists)))))
    prompts = CellReader(each).names([text for texts in lists for text in texts], "answer")
    ids = [f"{name}/{at}" for name, texts in zip(objects, lists, strict=True) for at in range(len(texts))]
    return replace(each, columns=each.columns | {"id": ids, "prompt": prompts, "task": ["grounding"] * len(ids)})
