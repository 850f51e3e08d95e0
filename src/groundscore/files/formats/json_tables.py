"""The fast way through JSON Lines: Arrow's reader, under the schema of a chunk's first lines.

No library infers types over a whole file, since they all misread some. Whatever does not fit that schema
exactly is refused here, and is then read line by line.
"""

import io
from itertools import islice

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.errors import BadValue
from groundscore.files.formats import json_arrays, json_masks, text

_LINES_FOR_A_SCHEMA = 32
_DEEPEST = 9
_SMALLEST_CHUNK = 2**16
# Working on this much at a time stays within the processor's cache. Arrow may refuse a longer line.
_BLOCK_BYTES = 2**20
_REFUSALS = (pa.ArrowException, ValueError, TypeError, OverflowError, BadValue)


def read_table(chunk: bytes) -> pa.Table | None:
    """A row for each line. None if the lines are irregular, or too few to be worth it."""
    if len(chunk) < _SMALLEST_CHUNK:
        return None
    try:
        schema = _schema_of_first_lines(chunk)
        if schema is None:
            return None
        table = _read(chunk, schema, _BLOCK_BYTES)
    except _REFUSALS:
        return None
    return table if len(table) == count_lines(chunk) and not any(map(_may_be_rounded, table.columns)) else None


def read_items(part: memoryview, seam: json_arrays.Seam) -> pa.Table | None:
    """A row for each item in a part of an array. None if they are irregular."""
    try:
        first = json_arrays.first_items(part, seam, _LINES_FOR_A_SCHEMA)
        if not all(isinstance(item, dict) and not text.nests_deeply(item, _DEEPEST) for item in first):
            return None
        schema = pa.schema({json_arrays.KEY: pa.list_(_widened(pa.array(first).type))})
        lists = _read(part, schema, len(part) + 1)[json_arrays.KEY]
    except _REFUSALS:
        return None
    if len(lists) != 1 or (items := lists.chunk(0).flatten()).null_count:
        return None
    table = pa.Table.from_struct_array(items)
    return None if any(map(_may_be_rounded, table.columns)) else table


def _read(chunk: bytes | memoryview, schema: pa.Schema, block_bytes: int) -> pa.Table:
    if (cut := json_masks.cut_out(chunk, schema)) is None:
        return _read_whole(chunk, schema, block_bytes)
    table = json_masks.put_back(_read_whole(cut.rest, schema, block_bytes), cut)
    return _read_whole(chunk, schema, block_bytes) if table is None else table


def _read_whole(chunk: bytes | memoryview, schema: pa.Schema, block_bytes: int) -> pa.Table:
    from pyarrow import json as arrow_json

    table = arrow_json.read_json(
        pa.BufferReader(chunk),
        arrow_json.ReadOptions(use_threads=False, block_size=block_bytes),
        arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
    ).combine_chunks()
    table.validate(full=True)  # Arrow's reader lets text through that is not UTF-8.
    return table


def count_lines(chunk: bytes) -> int:
    if b"\r" in chunk:
        return len(chunk.splitlines())
    data = np.frombuffer(chunk, np.uint8)
    blocks = (data[start : start + _BLOCK_BYTES] for start in range(0, len(data), _BLOCK_BYTES))
    line_ends = sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)
    return line_ends if chunk.endswith(b"\n") else line_ends + 1


def _schema_of_first_lines(chunk: bytes) -> pa.Schema | None:
    """None unless they are all objects, and shallow enough that no row under their schema passes the nesting limit."""
    records = []
    for line in islice(io.BytesIO(chunk), _LINES_FOR_A_SCHEMA):
        record = text.parse_json(line)
        may_nest = line.count(b"[") + line.count(b"{") > _DEEPEST
        if not isinstance(record, dict) or (may_nest and text.nests_deeply(record, _DEEPEST)):
            return None
        records.append(record)
    return pa.schema(_widened(pa.array(records).type))


def _widened(kind: pa.DataType, *, in_list: bool = False) -> pa.DataType:
    """Large offsets, and floats for coordinates, which often start with whole numbers."""
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _widened(field.type) for field in kind})
    if pa.types.is_list(kind):
        return pa.list_(_widened(kind.value_type, in_list=True))
    if pa.types.is_string(kind):
        return pa.large_string()
    return pa.float64() if in_list and pa.types.is_integer(kind) else kind


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """A float holds whole numbers exactly only so far, and long ids go further."""
    return pa.types.is_floating(column.type) and bool((np.abs(arrays.floats(column)) >= 2**53).any())
