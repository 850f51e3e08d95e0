"""The Arrow schemas of the store's Parquet files. `docs/store.md` explains each column."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from groundscore.core import arrays

TEXT = pa.large_string()
RLE = pa.large_binary()
KEY = pa.binary(16)
TEXTS = pa.large_list(TEXT)
NUMBERS = pa.large_list(pa.float64())
MASKS = pa.large_list(RLE)
BOXES = pa.large_list(pa.list_(pa.float64(), 4))
POINTS = pa.large_list(pa.list_(pa.float64(), 2))
# For each instance its polygons, and for each of those its x, y, x, y... Kept only under `polygons = "redrawn"`.
OUTLINES = pa.large_list(pa.large_list(NUMBERS))
EXEMPLARS = pa.large_list(pa.struct({"image": TEXT, "width": pa.int32(), "height": pa.int32(), "mask": RLE}))
# An object through a video: a mask for each of the sample's `frames`, which is null where it is absent.
TRACKS = pa.large_list(pa.struct({"label": TEXT, "masks": MASKS}))
# What each further annotator saw in a sample.
ANNOTATORS = pa.large_list(pa.struct({"masks": MASKS, "boxes": BOXES, "tracks": TRACKS}))
# Bit i of `matched` and `ignored` stands for the IoU threshold 0.50 + 0.05 i.
DETECTIONS = pa.large_list(
    pa.struct({"label": TEXT, "score": pa.float64(), "matched": pa.int16(), "ignored": pa.int16()})
)
# The detections that claim an object, each with its place by score, from 1, among those of its class (LVIS: its image).
RANKED_HITS = pa.large_list(pa.struct({"label": TEXT, "rank": pa.int32(), "matched": pa.int16()}))

SAMPLES = pa.schema(
    {
        "sample_id": TEXT,
        "task": TEXT,
        "cluster": TEXT,
        "prompt": TEXT,
        "choices": TEXTS,
        "label": TEXT,
        "image": TEXT,
        "image_ref": TEXT,
        "stored_frame": pa.bool_(),
        "width": pa.int32(),
        "height": pa.int32(),
        "images": TEXTS,
        "frames": TEXTS,
        "input_points": POINTS,
        "input_boxes": BOXES,
        "exemplars": EXEMPLARS,
        "mask": RLE,
        "instances": MASKS,
        "outlines": OUTLINES,
        "ignore": RLE,
        "boxes": BOXES,
        "target_polygon": POINTS,
        "points": POINTS,
        "labels": TEXTS,
        "crowd": pa.large_list(pa.bool_()),
        "absent_labels": TEXTS,
        "partial_labels": TEXTS,
        "annotators": ANNOTATORS,
        "areas": NUMBERS,
        "frequencies": TEXTS,
        "count": pa.float64(),
        "answers": TEXTS,
        "density": TEXT,
        "density_digest": TEXT,
        "tracks": TRACKS,
        "ignore_frames": MASKS,
        "own_fields": TEXT,
        "mask_px": pa.int64(),
        "mask_box": pa.list_(pa.int32(), 4),
        "true_count": pa.float64(),
        "has_target": pa.bool_(),
        "target_share": pa.float64(),
        "target_count": pa.int32(),
        "truth_key": KEY,
        "input_key": KEY,
    }
)

PREDICTIONS = pa.schema(
    {
        "sample_id": TEXT,
        "status": TEXT,
        "detail": TEXT,
        "width": pa.int32(),
        "height": pa.int32(),
        "masks": MASKS,
        "tracks": TRACKS,
        "mask_source": TEXT,
        "mask_form": TEXT,
        "outlines": OUTLINES,
        "boxes": BOXES,
        "points": POINTS,
        "labels": TEXTS,
        "scores": NUMBERS,
        "count": pa.float64(),
        "answer": TEXT,
        "density": TEXT,
        "density_digest": TEXT,
        "own_fields": TEXT,
        "reply": TEXT,
        "imported_intersection": pa.int64(),
        "imported_union": pa.int64(),
        "verdict": pa.bool_(),
        "calls": pa.large_list(pa.struct({"journal": TEXT, "key": TEXT, "step": TEXT})),
    }
)


# Stored beside each prediction. `docs/store.md` says what each key covers.
PREDICTION_KEYS = pa.schema({"prediction_key": KEY, "input_key": KEY, "question_key": KEY})
STORED_PREDICTIONS = pa.schema([*PREDICTIONS, *PREDICTION_KEYS])
# Stored beside each row of statistics, whose own columns the statistics declare.
SCORE_KEYS = pa.schema({"prediction_key": KEY, "truth_key": KEY})

REPLIES = pa.schema(
    {
        "key": TEXT,
        "attempt": pa.int32(),
        "at": pa.float64(),
        "prompt": TEXT,
        "reply": TEXT,
        "finish_reason": TEXT,
        "error": TEXT,
        "retries_left": pa.int32(),
        "sent_width": pa.int32(),
        "sent_height": pa.int32(),
        "input_tokens": pa.int64(),
        "output_tokens": pa.int64(),
        "seconds": pa.float64(),
        "cost": pa.float64(),
        "reasoning": TEXT,
        "cached_tokens": pa.int64(),
        "extra": TEXT,
        "seen_width": pa.int32(),
        "seen_height": pa.int32(),
    }
)


def assemble(schema: pa.Schema, length: int, columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
    """A batch in `schema`. Columns that are not given are null."""
    every = []
    for name, kind, blank in _blank_columns(schema, length):
        column = columns.get(name)
        every.append(blank if column is None or column.null_count == length else arrays.typed(column, kind))
    return pa.RecordBatch.from_arrays(every, schema=schema)


# By the schema's identity, since hashing one takes as long as all that this saves. It is held, so its id stays its own.
_blanks: dict[tuple[int, int], tuple[pa.Schema, list[tuple[str, pa.DataType, pa.Array]]]] = {}
_MOST_BLANKS = 16


def _blank_columns(schema: pa.Schema, length: int) -> list[tuple[str, pa.DataType, pa.Array]]:
    """Each column's name, type and nulls. A training loop asks for the same ones with every batch."""
    known = _blanks.get((id(schema), length))
    if known is None:
        if len(_blanks) >= _MOST_BLANKS:
            _blanks.clear()
        known = schema, [(field.name, field.type, arrays.nulls(length, field.type)) for field in schema]
        _blanks[id(schema), length] = known
    return known[1]


def only(schema: pa.Schema, names: Iterable[str]) -> pa.Schema:
    return pa.schema([schema.field(name) for name in names])


def from_table(schema: pa.Schema, table: pa.Table) -> pa.RecordBatch:
    return assemble(schema, len(table), {name: arrays.whole(table[name]) for name in table.column_names})
