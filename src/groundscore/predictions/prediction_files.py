"""A whole prediction file, checked for what only shows across rows: unknown ids, repeats and absent columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import InputError, first_few, plural
from groundscore.core.row_keys import KEY
from groundscore.core.threads import in_order
from groundscore.files import paths
from groundscore.files.cells import joined
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import MapCheck
from groundscore.files.cells.ids import read_ids
from groundscore.files.encodings import Decoder
from groundscore.files.formats import readers
from groundscore.files.formats.row_search import RowSearch
from groundscore.files.key_paths import POSITION
from groundscore.files.media import Media
from groundscore.files.rows import PROMPT_NAMES, Places, Rows
from groundscore.predictions import harness_files, saved_rows, unread_columns
from groundscore.predictions.copied_boxes import without_copied_boxes
from groundscore.predictions.mask_files import pointing_to_arrays, read_mask_files
from groundscore.predictions.odd_answers import ClickCheck, InstanceCheck
from groundscore.predictions.parsed import Parsed
from groundscore.predictions.positions import PositionCheck
from groundscore.predictions.prediction_rows import PredictionReader
from groundscore.predictions.screen_ids import IMAGE_NAMES
from groundscore.predictions.track_rows import has_videos
from groundscore.predictions.truth_copies import CopyCheck, RivalColumn, find_rival
from groundscore.predictions.video_files import read_video_files
from groundscore.schemas.options import ReadingOptions
from groundscore.scoring.benchmark import Benchmark

# Turns the prediction format of a benchmark's authors into our rows.
Translation = Callable[[Iterator[Rows], PredictionReader], Iterator[Rows]]


@dataclass(frozen=True, kw_only=True)
class _Batch:
    """What one batch of rows held."""

    parsed: Parsed | None  # None if none of its ids is in the benchmark.
    places: Places
    unknown_ids: list[str]
    columns: list[str]
    has_answers: bool
    rival: RivalColumn | None


@dataclass
class _FileSummary:
    """What all batches so far held, for the checks that need the whole file."""

    columns: dict[str, None] = field(default_factory=dict)
    has_answers: bool = False
    has_known_ids: bool = False
    are_mask_files: bool = False
    are_folders: bool = False
    first_unknown_ids: list[str] = field(default_factory=list)
    unknown_count: int = 0
    first_invalid_id: str | None = None

    def add(self, batch: _Batch) -> None:
        self.columns.update(dict.fromkeys(batch.columns))
        self.are_mask_files = batch.places.unit == "file"
        self.are_folders = batch.places.unit == "folder"
        self.has_answers |= batch.has_answers
        self.has_known_ids |= batch.parsed is not None
        self.first_unknown_ids = (self.first_unknown_ids + batch.unknown_ids)[:5]
        self.unknown_count += len(batch.unknown_ids)
        if batch.parsed and self.first_invalid_id is None:
            predictions = batch.parsed.predictions
            invalid = predictions["sample_id"].filter(arrays.among(predictions["status"], ["invalid"]))
            self.first_invalid_id = invalid[0].as_py() if len(invalid) else None


def _raw_batches(data: readers.Data, reader: PredictionReader, media: Media, decoder: Decoder) -> Iterator[Rows]:
    """The rows of mask files, or of a file or a frame."""
    files = media.files
    may_be_videos = readers.is_location(data) and has_videos(reader.benchmark)
    if may_be_videos and (videos := read_video_files(files, str(data), reader, decoder)):
        return videos
    if readers.is_location(data) and (masks := read_mask_files(media, data, reader.benchmark, reader.warnings)):
        return masks
    return readers.read_rows(
        files,
        data,
        decoder,
        _row_search(reader),
        warnings=reader.warnings,
        name="predictions",
    )


def _row_search(reader: PredictionReader) -> RowSearch:
    return RowSearch(
        map_option=reader.map_option,
        key_option=reader.options.option("rows"),
        mapping=reader.mapping,
        field_names=reader.field_names,
        key=reader.options.rows,
        in_place_of_ids=IMAGE_NAMES if reader.benchmark.protocol.clicks and "id" not in reader.mapping else (),
    )


def read_predictions(
    benchmark: Benchmark,
    data: readers.Data,
    options: ReadingOptions,
    media: Media,
    warnings: list[str],
    *,
    translate: Translation,
) -> Iterator[Parsed]:
    """Each sample's prediction at most once. Errors that need the whole file are raised after the last batch."""
    decoder = Decoder(options.encoding, options.option("encoding"), warnings)
    reader = PredictionReader(benchmark, options, media, warnings, is_log=True)
    with decoder.explaining_errors(), pointing_to_arrays(media.files, data, benchmark):
        batches = translate(_raw_batches(data, reader, media, decoder), reader)
        yield from _read_file(data, (rows for rows in batches if len(rows)), reader)


def _read_file(data: readers.Data, batches: Iterator[Rows], reader: PredictionReader) -> Iterator[Parsed]:
    shown = paths.shown(data) if readers.is_location(data) else "predictions"
    summary = _FileSummary()
    repeats = _Repeats(reader.benchmark)
    copies = CopyCheck(reader.benchmark)
    oddities = ClickCheck(reader), InstanceCheck(reader)
    mapped = MapCheck(reader.mapping, reader.map_option)
    search = _row_search(reader)
    if search.by_position:
        batches = PositionCheck(reader, shown).watch(readers.with_positions(batches))
    batches = without_copied_boxes(batches, reader, shown)

    def parse(rows: Rows) -> tuple[_Batch | None, bool]:
        """What the rows that are not left out hold, if there are any, and whether any was left out."""
        if rows.places.unit == "file":
            search.refuse_key(f"{shown} names mask files")
        wanted = _without_left_out(rows, reader)
        if wanted is not rows and not saved_rows.are_saved(rows, reader.options):
            mapped.add(rows)  # The map is right if it fits any row.
        return parse_wanted(wanted) if len(wanted) else None, wanted is not rows

    def parse_wanted(rows: Rows) -> _Batch:
        if saved_rows.are_saved(rows, reader.options):
            return _parse(rows, reader, shown)
        rows = harness_files.as_predictions(rows, reader)
        with mapped.reading(rows, shown):
            return _parse(rows, reader, shown)

    for batch, had_left_out in in_order(parse, batches):
        summary.has_known_ids |= had_left_out
        if batch is None:
            continue
        summary.add(batch)
        if batch.parsed is None:
            continue
        if batch.rival:
            copies.add(batch.rival, batch.parsed.rows, batch.parsed.predictions)
        for check in oddities:
            check.add(batch.parsed.rows, batch.parsed.predictions)
        if len(fresh := repeats.first_seen(batch.parsed, batch.places)):
            yield batch.parsed.take(fresh)

    copies.refuse_a_copy(shown, reader.map_option)
    mapped.refuse(shown)
    if summary.columns and not summary.has_answers:
        raise _no_answer_column(summary, reader, shown)
    if summary.unknown_count:
        _report_unknown_ids(summary, reader, shown)
    reader.warnings += reader.last_warnings(shown)
    reader.warnings += [warning for check in oddities for warning in check.warnings(shown)]
    invalid_id = summary.first_invalid_id
    if invalid_id and reader.explain_invalid and (where := reader.explain_invalid(invalid_id)):
        reader.warnings.append(where)


def _without_left_out(rows: Rows, reader: PredictionReader) -> Rows:
    """The rows of samples that are excluded, or outside a subset, are not looked at: they may be malformed."""
    if reader.benchmark.left_out.is_empty():
        return rows
    is_left_out = reader.benchmark.is_left_out(CellReader(rows).names(reader.fields_of(rows).get("id"), "id"))
    return rows.take(np.flatnonzero(~is_left_out)) if is_left_out.any() else rows


def _parse(rows: Rows, reader: PredictionReader, shown: str) -> _Batch:
    """Read the rows whose ids are in the benchmark. Several threads run this at once."""
    fields = reader.fields_of(rows)
    ids = read_ids(CellReader(rows), fields, reader.map_option)
    are_saved = saved_rows.are_saved(rows, reader.options)
    rival = None if are_saved else find_rival(fields, reader.mapping)
    if rival and rival.is_certain:
        raise rival.error(shown, reader.map_option)
    samples = reader.benchmark.rows_of(ids)
    if "id" not in reader.mapping:
        reader.warnings.extend(unread_columns.id_warnings(reader, fields, samples, shown))
    if not are_saved:
        reader.warnings.extend(unread_columns.count_warnings(reader, fields, shown))
        reader.warnings.extend(unread_columns.score_warnings(reader, fields, shown))
    known = np.flatnonzero(samples >= 0)
    if len(known) < len(rows):
        rows = rows.take(known)
    has_answers = are_saved or any(name in fields for name in reader.answer_fields if name != "error")
    parsed = None
    if len(known):
        predictions, extents = reader.read(rows, samples[known])
        if reader.has_unique_ids and not reader.benchmark.has_keys:  # Only repeats and the store need keys.
            parsed = Parsed(samples[known], predictions, pa.repeat(pa.scalar(bytes(16), KEY), len(known)), extents)
        else:
            parsed = Parsed.of(samples[known], predictions, extents, options=reader.options)
        # A log of nothing but failures needs no answer column.
        has_answers |= bool(arrays.among(predictions["status"], ["error"]).all())
    return _Batch(
        parsed=parsed,
        places=rows.places,
        unknown_ids=ids.filter(samples < 0).to_pylist(),
        columns=list(rows.columns),
        has_answers=has_answers,
        rival=rival,
    )


def _no_answer_column(summary: _FileSummary, reader: PredictionReader, shown: str) -> InputError:
    columns = [name for name in summary.columns if name != POSITION] or ["COLUMN"]
    remedy = None
    if box := joined.usual_box(columns):
        remedy = reader.map_option.with_entry("boxes", box[0])
        if box[1] != "xyxy":
            remedy += f" {reader.options.option('boxes').set_to(box[1])}"
    elif "x" in columns and "y" in columns:
        remedy = reader.map_option.with_entry("points", "x+y")
    if remedy:
        return InputError(f"{shown} has a column for each coordinate. Join them with {remedy}.")
    first_task = reader.benchmark.tasks[reader.benchmark.column("task")[0].as_py()]
    return InputError(
        f"{shown} has no answer column (mask, polygons, boxes, points, count, answer or reply) among "
        f"{first_few(columns, 20)}. Name it, as in {reader.map_option.with_entry(first_task.usual_field, columns[-1])}."
    )


def _report_unknown_ids(summary: _FileSummary, reader: PredictionReader, shown: str) -> None:
    """Warn of ids that the benchmark lacks, or refuse the file if it has no others."""
    benchmark = reader.benchmark
    ids = first_few(summary.first_unknown_ids, total=summary.unknown_count)
    if not summary.has_known_ids:
        examples = first_few(benchmark.column("sample_id")[:3].to_pylist())
        message = f"{shown}: none of its ids ({ids}) is in {benchmark.name}, whose ids look like {examples}. "
        if summary.are_mask_files:
            message += "Show where the id stands in the files' names, as in out/{id}_{n}.png or out/{id:012d}.png."
        elif summary.are_folders:
            message += "Name the folder in which each sample's folder has that path."
        else:
            entry = reader.map_option.with_entry("id", "COLUMN")
            message += f"Check the file and the split, or name the id column with {entry}."
        if not examples.isascii():
            message += f" If the truth's are garbled, name its encoding with {reader.options.option('truth_encoding')}."
        raise InputError(message)
    all_ids = benchmark.with_left_out()["sample_id"]
    warning = f"{shown}: left out {plural(summary.unknown_count, 'row')} with unknown ids: {ids}"
    if summary.columns.keys() & set(PROMPT_NAMES) and benchmark.samples["prompt"].null_count == len(benchmark):
        warning += ". It has prompts and the truth has none: the truth comes first."
    elif summary.first_unknown_ids == [str(len(all_ids))] and all_ids[0] == "0":
        warning += ". If its ids count from 1 and the truth's from 0, every row is scored against the wrong sample."
    reader.warnings.append(warning)


class _Repeats:
    """Identical repeated rows count once; one id with two different rows is an error."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        # For each sample: the batch of its first row, or -1; that row's place in the batch; and its key.
        self._batch = np.full(len(benchmark), -1, np.int32)
        self._place = np.zeros(len(benchmark), np.int32)
        self._keys = np.zeros(len(benchmark), "V16")
        self._places: list[Places] = []

    def first_seen(self, parsed: Parsed, places: Places) -> Ints:
        """The places in the batch of the samples that had no row so far."""
        rows, keys = parsed.rows, np.frombuffer(parsed.keys.buffers()[1], "V16", len(parsed.rows))
        first = np.sort(np.unique(rows, return_index=True)[1])
        fresh = first[self._batch[rows[first]] < 0]
        self._batch[rows[fresh]], self._place[rows[fresh]] = len(self._places), fresh
        self._keys[rows[fresh]] = keys[fresh]
        self._places.append(places)
        if len(fresh) < len(rows) and (differing := np.flatnonzero(self._keys[rows] != keys)).size:
            row = rows[differing[0]]
            earlier = self._places[self._batch[row]]
            place = self._place[row]
            first_at = earlier.within_file(place) if earlier.file == places.file else earlier[place]
            raise InputError(
                f'{places[differing[0]]}: id "{self._benchmark.column("sample_id")[row]}" appears twice with '
                f"different answers (first on {first_at}). Keep one of the two rows."
            )
        return fresh
