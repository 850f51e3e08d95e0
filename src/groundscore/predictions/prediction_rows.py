"""Reading raw prediction rows into the `predictions` schema. Of a true answer, only its kind is looked at."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.errors import BadValue, InputError, excerpt
from groundscore.files.cells import shapes
from groundscore.files.cells.cell_reader import CellReader, as_list, as_text, as_texts, is_blank
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.mask_cells import MaskOptions
from groundscore.files.cells.mask_pixels import PixelMasks
from groundscore.files.cells.mask_sizes import MaskSizes
from groundscore.files.cells.own_cells import read_own
from groundscore.files.media import Media
from groundscore.files.rows import ID_NAMES, Rows, checked_mapping
from groundscore.predictions import saved_rows
from groundscore.predictions.draft import Draft
from groundscore.predictions.reply_cells import ReplyReader, read_replies
from groundscore.predictions.track_rows import add_tracks, has_videos, track_field_names
from groundscore.predictions.truth_copies import RivalColumn
from groundscore.schemas import tables
from groundscore.schemas.names import MISSES, OK
from groundscore.schemas.options import Option, ReadingOptions
from groundscore.scoring.benchmark import Benchmark

# Raise it when the same rows would give other predictions. They are then read again, and no model is called.
VERSION = 5

PREDICTION_NAMES = {
    "id": ID_NAMES,
    **shapes.SHAPE_NAMES,
    "reply": ("reply", "response", "generated_text"),
    "finish_reason": ("finish_reason", "finish reason", "finishreason"),
    **{name: (name,) for name in ("scores", "sent_width", "sent_height", "error")},
    **{name: (f"_{name}",) for name in ("intersection", "union")},
}
_GEOMETRY = {"mask": "masks", "polygons": "masks", "boxes": "boxes", "points": "points"}
_MASK_SOURCES = pa.array(["model", "box"], tables.TEXT)
ANSWER_FIELDS = (*_GEOMETRY, "count", "answer", "density", "reply", "union", "error")
ANSWER_COLUMNS = (
    "masks", "mask_source", "boxes", "points", "labels", "scores", "count", "density", "density_digest",
    "own_fields", "mask_form", "imported_intersection", "imported_union", "tracks", "outlines",
)  # fmt: skip


def field_mapping(options: ReadingOptions, own_fields: Sequence[str], of_videos: Iterable[str] = ()) -> dict[str, str]:
    """The user's map from fields to columns, with "" for each field that it implies should stay unread.

    Naming the reply's column says that the other answer columns are copies of the truth, and the reverse.
    """
    names = {name: (name,) for name in (*own_fields, *of_videos)} | PREDICTION_NAMES
    mapping = checked_mapping(options.map, names, options.option("map"))
    if mapping.get("reply"):
        return dict.fromkeys((*_GEOMETRY, "count", "answer", "density", *own_fields), "") | mapping
    if any(mapping.get(name) for name in own_fields):
        return {"reply": ""} | mapping
    if mapping.get("answer") or mapping.get("count"):
        return dict.fromkeys(("reply", "count", "answer"), "") | mapping
    return mapping


class PredictionReader:
    """Reads one model's rows. A bad row becomes a miss with a status; only a wrong setting is an error."""

    def __init__(
        self, benchmark: Benchmark, options: ReadingOptions, media: Media, warnings: list[str], *, is_log: bool
    ) -> None:
        """`is_log` says that the rows come from a file, which may hold copies of the truth."""
        self.benchmark = benchmark
        self.options = options
        self.map_option = options.option("map")
        self._own_parsers = {task: kind.own_fields for task, kind in benchmark.tasks.items() if kind.own_fields}
        self.own_fields = [name for parsers in self._own_parsers.values() for name in parsers]
        of_videos = track_field_names(benchmark)
        self.field_names = {name: (name,) for name in self.own_fields} | PREDICTION_NAMES | of_videos
        self.drops_unsure_instances = any(kind.drops_unsure_instances for kind in benchmark.tasks.values())
        if self.drops_unsure_instances:  # Elsewhere `score` is more often a script's verdict on the row.
            self.field_names["scores"] = ("scores", "score", "confidences", "confidence")
        self.answer_fields = list(dict.fromkeys([*ANSWER_FIELDS, *self.own_fields, *of_videos]))
        self.mapping: Mapping[str, str] = field_mapping(options, self.own_fields, of_videos)
        self.refuses_bad_rows = False  # A layout sets this where its authors' scorer stops at one.
        self.own_box_column: str | None = None  # And this, if it makes `boxes` from the model's answer in that column.
        self.has_unique_ids = False  # And this, if it has gathered each sample's answers in one row.
        # And this, to say where in the file the fault of such a sample lies, given its id.
        self.explain_invalid: Callable[[str], str | None] | None = None
        self.boxes = shapes.BoxReader(options.boxes, options.option("boxes"))
        self._media = media
        self.warnings = warnings
        self._is_log = is_log
        self.knows_all_tasks = True  # Not where the truth comes by the batch.
        pixels = PixelMasks(media, options.threshold, options.option("threshold"), MaskSizes(options))
        protocol = benchmark.protocol
        self._masks = MaskOptions(pixels, warnings, protocol.rasteriser, protocol.polygons == "redrawn")
        self._replies = ReplyReader(benchmark, options)

    def for_other_samples(self, benchmark: Benchmark) -> "PredictionReader":
        """A reader of more of the same model's rows. What shows only over many rows is noted for both together."""
        reader = PredictionReader(benchmark, self.options, self._media, self.warnings, is_log=self._is_log)
        reader.boxes, reader._masks, reader.knows_all_tasks = self.boxes, self._masks, self.knows_all_tasks
        reader._replies.shape_warnings = self._replies.shape_warnings
        return reader

    def last_warnings(self, source: str) -> list[str]:
        """What shows only once all rows are read."""
        of_masks = self._masks.pixels.warnings() + self._masks.pixels.sizes.warnings(source)
        return self.boxes.warnings(source) + of_masks + self._replies.warnings(source)

    def fields_of(self, rows: Rows) -> Fields:
        return Fields(rows, self.field_names, {} if saved_rows.are_saved(rows, self.options) else self.mapping)

    def read(self, rows: Rows, samples: Ints) -> tuple[pa.RecordBatch, Ints | None]:
        """The predictions and their `Draft.extents`. `samples` holds each row's place in the benchmark."""
        reader, fields = CellReader(rows), self.fields_of(rows)
        draft = Draft(columns={"sample_id": self.benchmark.take("sample_id", samples)})
        if saved_rows.are_saved(rows, self.options):
            self._read_saved(reader, fields, draft, samples)
        else:
            self._read_answers(reader, fields, draft, samples)
        predictions = _finished(draft, self.benchmark, samples)
        return predictions, draft.extents

    def _read_answers(self, reader: CellReader, fields: Fields, draft: Draft, samples: Ints) -> None:
        has_listed_masks = self._read_geometry(reader, fields, draft, samples, self.boxes)
        self._read_values(reader, fields, draft, has_listed_masks)
        _read_imported_overlap(reader, fields, draft)
        draft.columns["own_fields"] = arrays.nulls(len(samples), tables.TEXT)
        if self.own_fields:
            tasks = self.benchmark.take("task", samples)
            draft.columns["own_fields"] = read_own(reader, self.mapping, tasks, self._own_parsers)
        if "error" in fields:
            for row, problem in enumerate(reader.each(fields.get("error"), "error", _as_problem)):
                if problem:
                    draft.miss(row, "error", problem)
        if self._is_log:
            _refuse_copied_truth(draft, fields, self.own_fields, self.map_option)
        self._replies.read(reader, fields, draft, samples)
        for row, problem in reader.faults.items():
            if self.refuses_bad_rows:
                raise InputError(f"{reader.rows.places[row]}: {problem}.")
            draft.miss(row, "invalid", problem)
        _read_blanks(draft, fields, self.benchmark, samples, knows_all_tasks=self.knows_all_tasks)

    def _read_saved(self, reader: CellReader, fields: Fields, draft: Draft, samples: Ints) -> None:
        """Rows of `saved_rows`. They are checked like any others, but nothing is inferred from them again."""
        columns, saved = draft.columns, reader.rows.columns
        in_pixels = shapes.BoxReader("xyxy", self.options.option("boxes"))
        self._read_geometry(reader, fields, draft, samples, in_pixels, lists_every_mask=True)
        columns["mask_form"] = pc.coalesce(columns["mask_form"], reader.texts(saved.get("mask_form"), "mask_form"))
        if self._masks.keeps_outlines:
            columns["outlines"] = saved_rows.read_outlines(reader, columns)
        columns["density"], columns["density_digest"], _ = shapes.read_densities(
            reader, fields.get("density"), self._media
        )
        columns["count"] = reader.numbers(fields.get("count"), "count")
        columns |= {name: reader.texts(saved.get(name), name) for name in ("answer", "reply", "own_fields")}
        _read_imported_overlap(reader, fields, draft)
        details = reader.texts(saved.get("detail"), "detail").to_pylist()
        for row, status in enumerate(reader.texts(saved.get("status"), "status").to_pylist()):
            if row in reader.faults or status not in (OK, *MISSES):
                draft.miss(row, "invalid", reader.faults.get(row, f"the status {excerpt(status)} is unknown"))
            elif status != OK:
                draft.miss(row, status, details[row])

    def _read_geometry(
        self,
        reader: CellReader,
        fields: Fields,
        draft: Draft,
        samples: Ints,
        boxes: shapes.BoxReader,
        *,
        lists_every_mask: bool = False,
    ) -> Bools:
        """Add the masks, boxes and points to the draft. Returns the rows whose masks are listed one by one."""
        size_hw = np.array([self.benchmark.heights[samples], self.benchmark.widths[samples]])
        cells = shapes.read_masks(reader, fields, self._masks, size_hw)
        mask_size = size_hw if size_hw.all() else np.where(size_hw > 0, size_hw, cells.own_size_hw())
        masks = cells.validated(mask_size)
        draft.extents = masks.extents
        draft.columns |= {
            "height": arrays.where(mask_size[0] > 0, mask_size[0].astype(np.int32)),
            "width": arrays.where(mask_size[1] > 0, mask_size[1].astype(np.int32)),
            "masks": arrays.nest(masks.to_arrow(), cells.counts, cells.given),
            "mask_form": cells.forms(mask_size),
            "outlines": cells.kept_outlines(),
            "boxes": boxes.read(reader, fields, "boxes", size_hw),
            "points": shapes.read_points(reader, fields.get("points"), "points", size_hw),
            "labels": reader.lists(fields.get("labels"), "labels", as_texts, tables.TEXTS),
            "scores": reader.lists(fields.get("scores"), "scores", lambda c: _scores(reader, c), tables.NUMBERS),
        }
        draft.columns["tracks"] = arrays.nulls(len(samples), tables.TRACKS)
        if has_videos(self.benchmark):
            add_tracks(reader, fields, draft, self.benchmark, samples, self._masks)
        box_counts = arrays.lengths(draft.columns["boxes"])
        # One mask beside several boxes is their union, and needs no label or score of its own.
        are_instances = cells.counts > 1 if lists_every_mask else cells.listed
        mask_counts = np.where(are_instances | (box_counts == 0), cells.counts, 0)
        for name in ("labels", "scores"):
            shapes.check_one_each(reader, draft.columns[name], name, box_counts)
            shapes.check_one_each(reader, draft.columns[name], name, mask_counts)
        self._require_image_sizes(reader, (cells.counts > 0) & (box_counts == 0) & (size_hw[0] == 0), samples)
        return cells.listed

    def _require_image_sizes(self, reader: CellReader, lacking: Bools, samples: Ints) -> None:
        """Without its image's size a mask stays on its canvas, where its box would be compared with the truth's."""
        if lacking.any() and (self.options.frame or self.options.resize == "bilinear"):
            for row in np.flatnonzero(lacking & arrays.present(self.benchmark.take("boxes", samples))):
                reader.faults.add(row, "mask: it cannot be resized. Give the truth `width` and `height`, or its images")

    def _read_values(self, reader: CellReader, fields: Fields, draft: Draft, has_listed_masks: Bools) -> None:
        """Add the density, the count, the answer and the reply to the draft."""
        columns = draft.columns
        columns["density"], columns["density_digest"], maps = shapes.read_densities(
            reader, fields.get("density"), self._media
        )
        columns["stated_count"] = reader.numbers(fields.get("count"), "count")
        stated = arrays.floats(columns["stated_count"])
        for row in np.flatnonzero((stated < 0) | (stated > 1e15)):
            reader.faults.add(row, "count: it is negative or absurdly large")
        has_shapes = has_listed_masks.any() or draft.has("boxes", "points", "density").any()
        # Naming the count's column says that the shapes beside it may be copies, so they never fill its gaps.
        if has_shapes and not self.mapping.get("count"):
            columns["count"] = _counts(columns, has_listed_masks, density_sums=maps[:, 0])
        else:
            columns["count"] = columns["stated_count"]
        columns["answer"] = reader.column(fields.get("answer"), "answer", _as_answer, tables.TEXT)
        columns["reply"] = read_replies(reader, fields.get("reply"))


def _counts(columns: Mapping[str, pa.Array], has_listed_masks: Bools, *, density_sums: Floats) -> pa.Array:
    """Each row's stated count, else its number of instances, else its density's sum."""
    stated = arrays.floats(columns["stated_count"])
    instances = (
        np.where(has_listed_masks, arrays.lengths(columns["masks"]), 0),
        arrays.lengths(columns["boxes"]),
        arrays.lengths(columns["points"]),
    )
    count = shapes.first_known(stated, *(np.where(number > 0, number, np.nan) for number in instances), density_sums)
    return arrays.where(~np.isnan(count), count)


def _read_imported_overlap(reader: CellReader, fields: Fields, draft: Draft) -> None:
    """Add the intersection and union that some authors' scripts save in place of a mask."""
    if "intersection" not in fields and "union" not in fields:
        draft.columns |= dict.fromkeys(
            ("imported_intersection", "imported_union"), arrays.nulls(len(reader.rows), pa.int64())
        )
        return
    shared, union = (arrays.floats(reader.numbers(fields.get(name), name)) for name in ("intersection", "union"))
    usable = (shared >= 0) & (shared <= union) & (union < 2**53) & (shared % 1 == 0) & (union % 1 == 0)
    for row in np.flatnonzero(~usable & ~(np.isnan(shared) & np.isnan(union))):
        reader.faults.add(row, "`intersection` and `union` must be pixel counts, the first at most the second")
    draft.columns["imported_intersection"] = arrays.where(usable, np.where(usable, shared, 0))
    draft.columns["imported_union"] = arrays.where(usable, np.where(usable, union, 0))


def _scores(reader: CellReader, cell: Any) -> list[float | None] | None:
    items = as_list(cell)
    scores = None if items is None else [reader.number(item) for item in items]
    if scores and None in scores:
        raise BadValue(f"{excerpt(cell)} holds an empty score")
    return scores


def _as_answer(cell: Any) -> str | None:
    cell = cell[0] if isinstance(cell, list) and len(cell) == 1 else cell
    return None if is_blank(cell) else as_text(cell)


def _as_problem(cell: Any) -> str | None:
    """The text of an `error` cell, or None for success. Logs mark that as null, false, 0 or an empty value."""
    if isinstance(cell, dict) and all(value is None for value in cell.values()):
        return None
    text = "" if is_blank(cell) else as_text(str(cell)) or ""
    return None if text.strip().lower() in ("", "none", "null", "false", "0", "0.0", "[]") else text


def _refuse_copied_truth(draft: Draft, fields: Fields, own_fields: Sequence[str], map_option: Option) -> None:
    """Refuse a row with both a reply and an answer, since one of them is probably the truth."""
    columns = {"answer": "answer", "count": "stated_count"}
    columns |= {name: "own_fields" for name in own_fields if name in fields}
    for field, column in columns.items():
        if (both := np.flatnonzero(draft.has("reply") & draft.has(column))).size:
            rival = RivalColumn(
                field=field,
                column=fields.source(field) or "",
                other_field="reply",
                other_column=fields.source("reply") or "",
                is_certain=True,
            )
            raise rival.error(fields.rows.places[both[0]], map_option)


def _read_blanks(draft: Draft, fields: Fields, benchmark: Benchmark, samples: Ints, *, knows_all_tasks: bool) -> None:
    """Decide what each blank row means: "nothing there" if it names only geometry, and else no answer.

    In a table every row names every column. So with several tasks, a blank cell may only belong to another task.
    Where only a batch's tasks are known, the row alone decides, or the size of batches would change the score.
    """
    answers = ("masks", "boxes", "points", "count", "answer", "density", "imported_union", "own_fields", "tracks")
    answered = draft.has(*answers)
    if answered.all():
        return
    has_one_task = knows_all_tasks and len(benchmark.tasks) == 1
    is_table = knows_all_tasks and fields.rows.names_in is None
    is_question = benchmark.answered_with("words", samples) | benchmark.answered_with("own", samples)
    asks_only_for_geometry = has_one_task and all(kind.answer == "shapes" for kind in benchmark.tasks.values())
    emptied: dict[str, list[int]] = {}
    for row in np.flatnonzero(~answered).tolist():
        if row in draft.misses:
            continue
        column = next((column for field, column in _GEOMETRY.items() if fields.stated(row, field)), None)
        names_words = any(fields.stated(row, field) for field in ("reply", "answer", "count"))
        is_deliberate = not names_words and not is_question[row] and (has_one_task or not is_table)
        if column and benchmark.protocol.clicks:  # Scripts write null where they could not read a reply.
            draft.miss(row, "unparsed", 'it has no click. For "nothing there", write [] or [-1, -1]')
        elif column and (asks_only_for_geometry or is_deliberate):
            emptied.setdefault(column, []).append(row)
        elif column and not has_one_task:
            draft.miss(row, "unparsed", 'the answer is empty. With several tasks, write [] for "nothing there"')
        elif column or names_words:
            draft.miss(row, "unparsed", "the answer is empty")
        else:
            draft.miss(row, "missing", "the row holds no answer")
    for column, rows in emptied.items():
        draft.columns[column] = arrays.replace(draft.columns[column], rows, [[]] * len(rows))


def _mask_sources(draft: Draft, benchmark: Benchmark, samples: Ints) -> pa.Array:
    """Whether each row is scored on the model's own masks, or on its filled boxes."""
    has_masks, has_boxes = draft.has("masks"), arrays.lengths(draft.columns["boxes"]) > 0
    if arrays.is_all(has_masks & ~has_boxes):
        return arrays.repeated("model", len(samples))
    has_true_mask = arrays.present(benchmark.take("mask_px", samples))
    from_boxes = has_true_mask & has_boxes & (arrays.lengths(draft.columns["masks"]) == 0)
    return _MASK_SOURCES.take(arrays.where(from_boxes | has_masks, from_boxes.astype(np.int64)))


def _finished(draft: Draft, benchmark: Benchmark, samples: Ints) -> pa.RecordBatch:
    """The draft as a batch of the `predictions` schema, in which a miss has no answer."""
    columns, missed, count = draft.columns, list(draft.misses), len(samples)
    ok = np.ones(count, bool)
    ok[missed] = False
    statuses = [status for status, _ in draft.misses.values()]
    details = [detail for _, detail in draft.misses.values()]
    columns["status"] = arrays.replace(arrays.repeated(OK, count), missed, statuses)
    columns["detail"] = arrays.replace(pa.nulls(count, tables.TEXT), missed, details)
    columns["mask_source"] = _mask_sources(draft, benchmark, samples)
    if missed and draft.extents is not None:
        draft.extents = draft.extents[ok.repeat(arrays.lengths(columns["masks"]))]
    for name in ANSWER_COLUMNS if missed else ():
        columns[name] = arrays.keep(columns[name], ok)
    return tables.assemble(tables.PREDICTIONS, count, columns)
