"""Finished predictions as the rows of a prediction file, which `Evaluator.save` writes.

A column marks such rows. They need no reading option, and none is applied to them a second time.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.files.cells.cell_reader import CellReader, as_list
from groundscore.files.cells.mask_spellings import as_outline
from groundscore.files.rows import Rows
from groundscore.schemas import tables
from groundscore.schemas.options import ReadingOptions

MARK = "groundscore_format"
_FORMAT = 1
_AS_THEY_ARE = ("boxes", "points", "labels", "scores", "count", "answer", "density", "own_fields", "reply")
_OF_A_REPLY = ("finish_reason", "sent_width", "sent_height")  # They count only if it is read again.


def are_saved(rows: Rows, options: ReadingOptions) -> bool:
    """With `reply=reply` in the map, the user asks to read their replies afresh. Any other map is for other files."""
    return MARK in rows.columns and options.map.get("reply") != "reply"


def as_rows(predictions: pa.RecordBatch) -> pa.RecordBatch:
    size_hw = np.column_stack([arrays.ints(predictions[side]) for side in ("height", "width")])
    return pa.record_batch(
        {
            "id": predictions["sample_id"],
            "status": predictions["status"],
            "detail": predictions["detail"],
            "mask": _as_coco(predictions["masks"], size_hw),
            "tracks": _saved_tracks(predictions["tracks"], size_hw),
            "mask_form": predictions["mask_form"],
            "_outlines": predictions["outlines"],
            **{name: _with_plain_lists(predictions[name]) for name in (*_AS_THEY_ARE, *_OF_A_REPLY)},
            "_intersection": predictions["imported_intersection"],
            "_union": predictions["imported_union"],
            MARK: pa.repeat(_FORMAT, len(predictions)),
        }
    )


def _as_coco(lists: pa.Array, size_hw: Ints) -> pa.Array:
    """Lists of RLE text as lists of COCO's RLE. `size_hw` is (lists, 2)."""
    counts, texts = arrays.lengths(lists), lists.flatten().cast(tables.TEXT)
    sizes = pa.FixedSizeListArray.from_arrays(size_hw[arrays.owners(counts)].ravel(), 2)
    # Plain lists, since Parquet's writer refuses those of a fixed length under a null.
    parts = [sizes.cast(pa.list_(pa.int64())), texts]
    masks = pa.StructArray.from_arrays(parts, ["size", "counts"], mask=texts.is_null())
    return arrays.nest(masks, counts, arrays.present(lists))


def _saved_tracks(column: pa.Array, size_hw: Ints) -> pa.Array:
    counts = arrays.lengths(column)
    labels, masks = column.flatten().flatten()
    tracks = pa.StructArray.from_arrays([labels, _as_coco(masks, size_hw[arrays.owners(counts)])], ["label", "masks"])
    return arrays.nest(tracks, counts, arrays.present(column))


def read_outlines(reader: CellReader, columns: Mapping[str, pa.Array]) -> pa.Array:
    """The saved polygons of the masks in `columns`."""

    def as_parts(cell: Any) -> list[list[list[float]]]:
        return [[part.ravel().tolist() for part in as_outline(parts).parts] for parts in as_list(cell) or []]

    outlines = reader.column(reader.rows.columns.get("_outlines"), "outlines", as_parts, tables.OUTLINES)
    counts = arrays.lengths(outlines)
    return arrays.keep(outlines, (counts > 0) & (counts == arrays.lengths(columns["masks"])))


def _with_plain_lists(column: pa.Array) -> pa.Array:
    """More programs read Parquet's lists of any length than those of a fixed one."""
    is_coordinates = column.type in (tables.BOXES, tables.POINTS)
    return column.cast(pa.large_list(tables.NUMBERS)) if is_coordinates else column
