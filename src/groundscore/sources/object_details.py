"""The `areas` and `frequencies` of true objects, which only AP by size and by frequency reads.

A change to one makes the sample's scores stale. But they stay out of the signature's digest of the truth, so that
`box_ap` has one signature with or without them. The metrics that read them show their digest instead.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import BadValue, excerpt
from groundscore.core.row_keys import row_keys, set_digest
from groundscore.files.cells import shapes
from groundscore.files.cells.cell_reader import AmbiguousNumber, CellReader, as_list, as_number, as_text
from groundscore.files.cells.fields import Fields
from groundscore.files.rows import cells
from groundscore.schemas import tables
from groundscore.schemas.names import FREQUENCIES

COLUMNS = ("areas", "frequencies")
# A user's column of either name may be a tag, so only layouts and maps reach these fields by name.
FIELD_NAMES = {name: (f"_{name}",) for name in COLUMNS}


def as_area(value: object, read_number: Callable[[object], float | None] = as_number) -> float | None:
    if type(value) is float and 0 <= value < math.inf:  # Nearly all are, and LVIS has a quarter of a million.
        return value
    area = read_number(value)
    if area is not None and area < 0:
        raise BadValue(f"{excerpt(value)} is not a number of pixels")
    return area


def as_frequency(value: object) -> str | None:
    """LVIS writes only the first letter."""
    word = (as_text(value) or "").strip().lower()
    known = next((name for name in FREQUENCIES if word in (name, name[0])), None)
    if word and known is None:
        raise BadValue(f"{excerpt(value)} is none of r, c and f")
    return known


def read_details(reader: CellReader, fields: Fields, objects: Ints) -> dict[str, pa.Array]:
    """`objects` holds each row's number of boxes, or else of masks."""

    def areas(cell: Any) -> list[float | None] | None:
        items = as_list(cell)
        return None if items is None else [as_area(item, reader.number) for item in items]

    def frequencies(cell: Any) -> list[str | None] | None:
        items = as_list(cell)
        return None if items is None else list(map(as_frequency, items))

    columns = {
        "areas": reader.lists(fields.get("areas"), "areas", areas, tables.NUMBERS),
        "frequencies": reader.column(fields.get("frequencies"), "frequencies", frequencies, tables.TEXTS),
    }
    # A column that has the right type already is not read item by item.
    stated, owners = arrays.floats(columns["areas"].flatten()), arrays.owners(arrays.lengths(columns["areas"]))
    for item in np.flatnonzero(stated < 0).tolist():
        reader.faults.add(owners[item], f"areas: {excerpt(float(stated[item]))} is not a number of pixels")
    for name, column in columns.items():
        shapes.check_one_each(reader, column, name, objects)
    if "areas" not in fields.mapped and "areas" not in fields and "area" in fields.unused():
        # Nobody said that this column holds areas, so a cell that is no list of them is no fault of its row.
        given = zip(cells(fields.unused()["area"]), objects.tolist(), strict=True)
        lists = [_plain_areas(cell, count) for cell, count in given]
        columns["areas"] = pa.array(lists, tables.NUMBERS)
    return columns


def _plain_areas(cell: Any, length: int) -> list[float | None] | None:
    """None for anything but a list of so many areas."""
    is_list = isinstance(cell, list | tuple | np.ndarray) or (isinstance(cell, str) and cell.lstrip().startswith("["))
    try:
        items = as_list(cell) if is_list else None
        return list(map(as_area, items)) if items and len(items) == length else None
    except (BadValue, AmbiguousNumber):
        return None


def toggle_details(keys: pa.Array, samples: pa.RecordBatch | pa.Table) -> pa.Array:
    """The samples' keys with their details mixed in. As that is done by XOR, doing it again takes them out."""
    details = pa.record_batch({name: arrays.whole(samples[name]) for name in COLUMNS})
    has_details = np.logical_or.reduce([arrays.present(column) for column in details.columns])
    if not has_details.any():
        return keys
    mixed = _words(keys) ^ (_words(row_keys(details, COLUMNS)) * has_details[:, None])
    return pa.Array.from_buffers(tables.KEY, len(keys), [None, pa.py_buffer(mixed)])


def _words(keys: pa.Array) -> Ints:
    return np.frombuffer(keys.buffers()[1], np.int64, 2 * len(keys), 16 * keys.offset).reshape(-1, 2)


def truth_digests(samples: pa.Table) -> dict[str, Any]:
    """The fields `truth` and `details` of a benchmark's info."""
    details = {}
    for name in COLUMNS:
        if samples[name].null_count < len(samples):
            with_ids = pa.record_batch({column: arrays.whole(samples[column]) for column in ("sample_id", name)})
            details[name] = set_digest(row_keys(with_ids, with_ids.schema.names))
    return {"truth": set_digest(toggle_details(arrays.whole(samples["truth_key"]), samples)), "details": details}
