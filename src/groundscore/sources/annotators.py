"""The column `annotators`: what further annotators saw in a sample, read as its own truth is."""

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.files.cells import shapes
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.mask_cells import MaskOptions
from groundscore.files.cells.track_cells import TRACK_NAMES, TrackReader, Video, tracks_column
from groundscore.files.cells.typed_masks import with_typed_masks
from groundscore.files.rows import Column, Places, Rows, cells
from groundscore.schemas import tables


def read_annotators(
    outer: CellReader, column: Column, size_hw: Ints, frames: Ints, masks: MaskOptions, boxes: shapes.BoxReader
) -> pa.Array:
    """Each cell lists a dict for each annotator, with `mask` and `boxes` or with `tracks`, and `where` for messages."""
    lists = [cell or [] for cell in cells(column)]
    counts = np.array([len(items) for items in lists], np.int64)
    if not counts.any():
        return arrays.nulls(len(lists), tables.ANNOTATORS)
    records, owner = [item for items in lists for item in items], arrays.owners(counts)
    places = Places(outer.rows.places.file, outer.rows.places.unit, [outer.rows.places.labels[row] for row in owner])
    reader = CellReader(with_typed_masks(Rows.from_records(records, places, outer.rows.folder)))
    fields, sizes = Fields(reader.rows, shapes.SHAPE_NAMES | TRACK_NAMES, {}), size_hw[:, owner]
    given = shapes.read_masks(reader, fields, masks, sizes)
    videos = [
        Video(frames=count, size_hw=(height, width)) if count else None
        for count, height, width in zip(frames[owner].tolist(), *sizes.tolist(), strict=True)
    ]
    parts = [
        arrays.nest(given.validated(sizes).to_arrow(), given.counts, given.given),
        arrays.typed(boxes.read(reader, fields, "boxes", sizes), tables.BOXES),
        tracks_column(TrackReader(reader, masks).read(fields, videos)),
    ]
    for number, problem in reader.faults.items():
        outer.faults.add(owner[number], f"{records[number]['where']}: {problem}")
    return arrays.nest(pa.StructArray.from_arrays(parts, tables.ANNOTATORS.value_type.names), counts, counts > 0)
