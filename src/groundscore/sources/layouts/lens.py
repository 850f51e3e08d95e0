"""LENS: our rows with a `lens_task` column, or a challenge file of questions without answers."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from groundscore.core.errors import InputError, excerpt
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields
from groundscore.files.formats.readers import parquet_columns
from groundscore.files.key_paths import POSITION
from groundscore.files.rows import ID_NAMES, Rows
from groundscore.schemas.names import LENS_TASKS
from groundscore.sources.base import Origin, Source
from groundscore.sources.documents import peek, prediction_records
from groundscore.sources.layouts.samples import Samples, table_files

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader


def _is_challenge(rows: Rows) -> bool:
    return rows.columns.keys() == {"image_path", "question"}


def _are_excluded(rows: Rows, rows_before: int, origin: Origin) -> list[bool]:
    if not origin._excluded:
        return [False] * len(rows)
    numbered = replace(rows, columns=rows.columns | {POSITION: pa.array(range(rows_before, rows_before + len(rows)))})
    ids = CellReader(rows).names(Fields(numbered, {"id": ID_NAMES}, origin._search.mapping).get("id"), "id")
    return [id_ in origin._excluded for id_ in ids.to_pylist()]


def _task_codes(rows: Rows, default: str | None, is_excluded: list[bool]) -> list[Any]:
    """Each row's `lens_task` in capitals. Only a challenge's rows may have None."""
    given = rows.columns.get("lens_task", [default] * len(rows))
    codes = [code and code.upper() for code in CellReader(rows).names(given, "lens_task").to_pylist()]
    for row, code in enumerate(codes):
        if code not in LENS_TASKS and not (code is None and _is_challenge(rows)) and not is_excluded[row]:
            problem = f"the lens_task {excerpt(code)} is unknown" if code else 'the field "lens_task" is missing'
            raise InputError(f"{rows.places[row]}: {problem}. Use one of {', '.join(LENS_TASKS)}.")
    return codes


class Lens(Source):
    protocol = "lens"
    _reads_frames = True
    # A challenge file does not say which task it is.
    options: ClassVar[Mapping[str, Any]] = {"lens_task": None}
    has_splits = True

    def recognises(self, origin: Origin) -> bool:
        file = table_files(origin)[0]
        if columns := parquet_columns(origin.files, file):
            return "lens_task" in map(str.lower, columns)
        start = peek(origin, file).lower()
        looks_like_a_challenge = start.lstrip().startswith(b"[") and b'"image_path"' in start and b'"question"' in start
        is_workbook = start.startswith(b"pk")
        if not (looks_like_a_challenge or is_workbook or b"lens_task" in start):
            return False
        first = next(origin.rows(file), None)
        return first is not None and ("lens_task" in first.columns or _is_challenge(first))

    def read(self, origin: Origin) -> Iterator[Rows]:
        count = 0
        for rows in Samples().read(origin):
            own_ids = {}
            if not rows.columns.keys() & {*ID_NAMES, *origin._search.id_names}:
                own_ids = {"id": pa.array(range(count, count + len(rows)))}
            is_excluded = _are_excluded(replace(rows, columns=rows.columns | own_ids), count, origin)
            codes = _task_codes(rows, origin.options["lens_task"], is_excluded)
            kinds = [LENS_TASKS.get(code, ("qa", None)) for code in codes]
            added: dict[str, Any] = {
                "lens_task": codes,
                "task": [task for task, _ in kinds],
                "level": [level for _, level in kinds],
            }
            if _is_challenge(rows):
                # A submission must spell each path as the challenge does.
                added |= {"_no_truth": pa.repeat(True, len(rows)), "challenge_path": rows.columns["image_path"]}
            count += len(rows)
            yield replace(rows, columns=rows.columns | added | own_ids)

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        """A submission has no ids, so its rows are found by image and question, and in order where those repeat."""
        ids: dict[tuple[str, str], list[str]] = {}
        for id_, image, prompt in reader.benchmark.with_left_out().iter_rows():
            ids.setdefault((image, prompt), []).append(id_)
        repeats: Counter[tuple[str, str]] = Counter()
        for rows in batches:
            if not {"image_path", "question", "result"} <= rows.columns.keys():
                yield rows
                continue
            records = []
            for record in prediction_records(rows):
                image = posixpath.normpath(record.name("image_path").strip().replace("\\", "/"))
                question = record.name("question")
                candidates = ids.get((image, question), [f"{paths.name(image)}: {question}"])
                id_ = candidates[min(repeats[image, question], len(candidates) - 1)]
                repeats[image, question] += 1
                result = record.value["result"]
                field = "boxes" if isinstance(result, list) else "reply"
                records.append({"id": id_, field: result})
            yield Rows.from_records(records, rows.places, rows.folder)
