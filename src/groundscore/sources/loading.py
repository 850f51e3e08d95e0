"""Reading through a benchmark's layout: its files to samples and tags, and its prediction files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core.arrays import Bools
from groundscore.core.errors import InputError
from groundscore.core.row_keys import row_keys, set_digest
from groundscore.core.threads import in_order
from groundscore.files import paths, patterns
from groundscore.files.cells.fields import MapCheck
from groundscore.files.cells.mask_cells import MaskOptions, read_ahead_while_kernels_load
from groundscore.files.cells.mask_pixels import PixelMasks
from groundscore.files.cells.shapes import BoxReader
from groundscore.files.encodings import Decoder
from groundscore.files.formats import hub_datasets, readers
from groundscore.files.formats.row_search import RowSearch
from groundscore.files.inputs import Files
from groundscore.files.media import Media
from groundscore.files.rows import Places, Rows, checked_mapping, place_among
from groundscore.predictions import harness_files
from groundscore.predictions.parsed import Parsed
from groundscore.predictions.prediction_files import read_predictions
from groundscore.schemas.benchmark_info import BenchmarkInfo
from groundscore.schemas.options import ReadingOptions, TruthOptions
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_groupings, chosen_metrics
from groundscore.scoring.protocols import protocol_of
from groundscore.scoring.spool import Spool
from groundscore.scoring.task_kinds import TASKS
from groundscore.sources import excluded_rows, object_details, tags
from groundscore.sources.amendments import Amendments, NotElsewhere, read_amendments, with_further_tags
from groundscore.sources.base import SOURCES, Origin, Source
from groundscore.sources.layout_choice import apply_settings, choose_source, recognise
from groundscore.sources.photos import Photos
from groundscore.sources.settled_answers import with_settled_answers
from groundscore.sources.true_answers import Answers
from groundscore.sources.truth import TRUTH_NAMES, TruthBatch, TruthReader

_RECORDS_PER_BATCH = 512
QUESTION_COLUMNS = ("prompt", "choices", "input_points", "input_boxes")


def ingest(
    name: str,
    data: readers.Data,
    options: TruthOptions,
    media: Media,
    warnings: list[str],
    *,
    on_embedded: Callable[[str, bytes], None] | None = None,
    for_models: bool = False,
    not_elsewhere: NotElsewhere | None = None,
) -> Benchmark:
    """Read and validate a whole benchmark. Nothing is written.

    `on_embedded` receives each embedded image's ref and bytes; without it a layout may skip them.
    """
    origin, mapping = _origin(data, options, media.files, warnings, needs_pixels=on_embedded is not None)
    amendments = read_amendments(media.files, options, warnings)
    origin._excluded = frozenset(amendments.excluded)
    layout, source = choose_source(origin, options)
    info = apply_settings(layout, source, origin, options)
    reader = _truth_reader(source, origin, info, options, mapping, media, on_embedded, for_models=for_models)
    spool = Spool()
    read = _read_all(source, origin, reader, spool, options, amendments)
    shown = paths.shown(origin.path)
    warnings += reader.last_warnings(shown)

    table = with_settled_answers(pa.Table.from_batches(read.samples), read.answers, shown, reader.map_option, warnings)
    samples, tag_frame, is_first = _without_repeats(table, tags.combine(read.ids_and_tags), read.places)
    left_out = excluded_rows.among(read.left_out, is_first)
    origin.marks["excluded"] = len(left_out) or None
    left_out = excluded_rows.with_unscored(left_out, origin._unscored)
    with_choices = (batch for batch in read.answers if batch.choices.null_count < len(batch.choices))
    info = msgspec.structs.replace(
        info,
        implied_choices=next((list(batch.implied_columns) for batch in with_choices), []),
        options={name: value for name, value in origin.marks.items() if value is not None},
        categories=origin._categories,
        classes_per_fold=origin._classes_per_fold,
    )
    folder = media.files.absolute(".")
    as_read = Benchmark(name, with_digests(info, samples), samples, tag_frame, spool, folder, left_out)
    benchmark = with_further_tags(as_read, amendments)
    # Unknown metrics and tags are refused now, and not after scoring.
    chosen_metrics(benchmark)
    chosen_groupings(benchmark)
    _refuse_several_splits(as_read, origin)
    warnings += amendments.warnings(benchmark, not_elsewhere)
    return benchmark


def recognised_format(path: str, options: TruthOptions, files: Files) -> str:
    return recognise(_origin(path, options, files, [], needs_pixels=False)[0])


def reader_of_rows(options: TruthOptions, media: Media, warnings: list[str]) -> tuple[BenchmarkInfo, TruthReader]:
    """For a truth whose rows are handed over one batch at a time."""
    origin, mapping = _origin([], options, media.files, warnings, needs_pixels=False)
    layout, source = choose_source(origin, options)
    info = apply_settings(layout, source, origin, options)
    return info, _truth_reader(source, origin, info, options, mapping, media, None, for_models=False)


def _truth_reader(
    source: Source,
    origin: Origin,
    info: BenchmarkInfo,
    options: TruthOptions,
    mapping: Mapping[str, str],
    media: Media,
    on_embedded: Callable[[str, bytes], None] | None,
    *,
    for_models: bool,
) -> TruthReader:
    protocol = origin._protocol = protocol_of(info)
    pixels = PixelMasks(media, options.truth_threshold, options.option("truth_threshold"))
    return TruthReader(
        mapping=mapping,
        map_option=options.option("truth_map"),
        boxes=BoxReader(options.truth_boxes or source.box_format, options.option("truth_boxes")),
        masks=MaskOptions(pixels, origin.warnings, protocol.rasteriser, protocol.polygons == "redrawn"),
        photos=Photos(media.files, origin.images, on_embedded or (lambda ref, data: None), media.decoded),
        media=media,
        square_instances=protocol.instance_canvas == "square",
        for_models=for_models,
    )


def with_digests(info: BenchmarkInfo, samples: pa.Table) -> BenchmarkInfo:
    """The info with what the signature says of these samples."""
    return msgspec.structs.replace(
        info,
        **object_details.truth_digests(samples),
        questions=_questions_digest(samples),
        options={**info.options, **_task_versions(samples)},
    )


def _origin(
    data: readers.Data, options: TruthOptions, files: Files, warnings: list[str], *, needs_pixels: bool
) -> tuple[Origin, dict[str, str]]:
    """What a source is given to read, and the user's map from our fields to its columns."""
    on_disk = readers.is_location(data)
    names = _mappable_names(options.truth_map)
    mapping = checked_mapping(options.truth_map, names, options.option("truth_map"))
    origin = Origin(
        path=files.absolute(data) if on_disk else "truth",
        files=files,
        split=options.split,
        images=files.absolute(options.images) if options.images else None,
        warnings=warnings,
        _in_project=options.in_project,
        _decoder=Decoder(options.truth_encoding, options.option("truth_encoding"), warnings),
        _search=RowSearch(
            map_option=options.option("truth_map"),
            key_option=options.option("truth_rows"),
            mapping=mapping,
            field_names=names,
            key=options.truth_rows,
        ),
        _declares_boxes=options.truth_boxes is not None,
        _needs_pixels=needs_pixels,
    )
    if on_disk and not (patterns.is_glob(origin.path) or files.is_file(origin.path) or files.is_folder(origin.path)):
        raise InputError(f"{paths.shown(origin.path)} does not exist. Check the path.")
    if hub_datasets.is_dataset_dict(data):
        by_name = {str(name): dataset for name, dataset in data.items()}
        data, origin.split = by_name[origin.choose_split(by_name)], None
    if not on_disk:
        origin._frame = readers.read_rows(files, data, origin._decoder, origin._search, name="truth")
    return origin, mapping


@dataclass
class _Batches:
    """What was read, with an item for each batch in every list."""

    samples: list[pa.RecordBatch] = field(default_factory=list)
    ids_and_tags: list[tuple[pa.Array, dict[str, pa.Array]]] = field(default_factory=list)
    places: list[Places] = field(default_factory=list)
    answers: list[Answers] = field(default_factory=list)
    left_out: list[pl.DataFrame] = field(default_factory=list)  # Only for the batches that had excluded rows.


def _read_all(
    source: Source, origin: Origin, reader: TruthReader, spool: Spool, options: TruthOptions, amendments: Amendments
) -> _Batches:
    """Convert all of the source's rows, on several threads. The samples go through `spool` as they come."""
    shown = paths.shown(origin.path)
    read = _Batches()
    mapped = MapCheck(reader.mapping, reader.map_option)

    def convert(rows: Rows) -> tuple[TruthBatch | None, pl.DataFrame | None]:
        rows, left_out = excluded_rows.split_off(rows, reader.mapping, amendments)
        if not len(rows):
            return None, left_out
        rows = harness_files.as_truth(rows, reader.mapping, options, origin.warnings)
        with mapped.reading(rows, shown):
            return reader.read(rows), left_out

    def samples() -> Iterator[pa.RecordBatch]:
        batches = _in_batches(source.read(origin), origin)
        if origin._search.by_position:
            batches = readers.with_positions(batches)
        count = 0
        for batch, left_out in in_order(convert, read_ahead_while_kernels_load(batches)):
            if left_out is not None:
                read.left_out.append(excluded_rows.after(left_out, count))
            if batch is None:
                continue
            count += len(batch.samples)
            read.ids_and_tags.append((batch.samples["sample_id"], batch.tags))
            read.places.append(batch.places)
            read.answers.append(batch.answers)
            yield batch.samples

    with origin._decoder.explaining_errors():
        read.samples = spool.collect(samples())
        mapped.refuse(shown)
    pa.default_memory_pool().release_unused()  # The file's buffers, before polars asks for its own.
    if not read.samples and read.left_out:
        raise amendments.refuse_excluding_all(shown)
    if not read.samples:
        raise InputError(f"{shown} holds no samples. Check the path, the format and the split.")
    return read


def _task_versions(samples: pa.Table) -> dict[str, str]:
    """For the signature: the versions of the samples' task kinds that are past their first."""
    kinds = map(TASKS.get, samples["task"].unique().to_pylist())
    return {kind.name: f"v{kind.version}" for kind in kinds if kind.version != 1}


def _refuse_several_splits(benchmark: Benchmark, origin: Origin) -> None:
    if "split" in benchmark.tag_names and benchmark.tags["split"].n_unique() > 1:
        origin.choose_split(benchmark.tags["split"].drop_nulls().cast(pl.String))


def _mappable_names(truth_map: Mapping[str, str]) -> Mapping[str, Sequence[str]]:
    """The truth's fields. Those of plug-ins' task kinds are looked up only if the map needs them, as that is slow."""
    if set(truth_map) <= set(TRUTH_NAMES):
        return TRUTH_NAMES
    return {name: (name,) for task in TASKS.names() for name in TASKS.get(task).own_fields} | TRUTH_NAMES


def _in_batches(items: Iterable[Mapping[str, Any] | Rows], origin: Origin) -> Iterator[Rows]:
    """A source's own batches as they are, and its dicts gathered into batches."""
    count = 0
    for is_batch, run in groupby(items, lambda item: isinstance(item, Rows)):
        if is_batch:
            yield from (rows for rows in run if isinstance(rows, Rows) and len(rows))
            continue
        while records := [dict(item) for item in islice(run, _RECORDS_PER_BATCH) if isinstance(item, Mapping)]:
            labels = [str(record.pop("where", f"sample {count + at + 1}")) for at, record in enumerate(records)]
            yield Rows.from_records(records, Places(origin.path, "", labels), origin._image_folder or origin.folder)
            count += len(records)


def _questions_digest(samples: pa.Table) -> str:
    """A digest of what is asked, whatever the order of rows. Empty if the truth holds no questions."""
    if all(samples[name].null_count == len(samples) for name in QUESTION_COLUMNS):
        return ""
    keys = [row_keys(batch, ["sample_id", *QUESTION_COLUMNS]) for batch in samples.to_batches()]
    return set_digest(pa.concat_arrays(keys))


def _without_repeats(
    samples: pa.Table, tag_frame: pl.DataFrame, places: list[Places]
) -> tuple[pa.Table, pl.DataFrame, Bools]:
    """The samples and their tags, with identical rows once, and which rows those are.

    One id on two different rows is an error.
    """
    ids = tag_frame["sample_id"]
    if ids.n_unique() == len(samples):
        return samples, tag_frame, np.ones(len(samples), bool)
    # The prefix keeps these columns apart from any tag.
    keys = pl.DataFrame(samples.select(["truth_key", "input_key", "cluster"])).rename(lambda name: f"\0{name}")
    is_new_row = tag_frame.hstack(keys).select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    is_new_id = ids.is_first_distinct().to_numpy()
    if conflicts := np.flatnonzero(is_new_row & ~is_new_id)[:1].tolist():
        repeated = ids[conflicts[0]]
        raise InputError(
            f'{place_among(places, conflicts[0])}: id "{repeated}" appears twice with different content '
            f"(first at {place_among(places, ids.index_of(repeated) or 0)}). Give each sample its own id."
        )
    return samples.filter(is_new_id), tag_frame.filter(is_new_id), is_new_id


def read_prediction_file(
    benchmark: Benchmark, data: readers.Data, options: ReadingOptions, media: Media, warnings: list[str]
) -> Iterator[Parsed]:
    """A file of predictions, in our format or in that of the benchmark's authors."""
    source = SOURCES.get(benchmark.info.format)()
    return read_predictions(benchmark, data, options, media, warnings, translate=source._translate)
