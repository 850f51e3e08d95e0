"""Tables to and from the bytes of a Parquet file.

Before version 26, pyarrow neither writes nor reads a column of fixed-size lists that holds a null. So such a column
passes through it as plain lists, which Parquet stores in the same way, with their size noted on its field.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundscore.core import arrays

# Columns with few distinct values. For the others, building a dictionary only costs time.
_REPETITIVE = ("task", "status", "label", "mask_source", "mask_form", "finish_reason")
# Threads gain nothing below this. And one that still holds our bytes when a quick command exits aborts the process.
_SMALL_BYTES = 2**20
# What must be decoded to show one sample. Smaller groups would slow down reading the whole file.
_BYTES_PER_ROW_GROUP = 2**20
_TIMES_FASTER_UNCOMPRESSED = 2.5  # Such a row group may be that much larger.
_BYTES_FOR_A_FOOTER = 2**20
_LIST_SIZE = b"groundscore.list_size"
# The footer lists the columns that are null throughout. Most are, and decoding them would take as long as the rest.
_ALL_NULL = b"groundscore.all_null"


def _as_plain_lists(field: pa.Field) -> pa.Field:
    if not pa.types.is_fixed_size_list(field.type):
        return field
    return field.with_type(pa.list_(field.type.value_field)).with_metadata({_LIST_SIZE: str(field.type.list_size)})


def _compression(schema: pa.Schema, codecs: Mapping[str, str]) -> dict[str, Any]:
    """The writer's options. It knows a column by the dotted paths of its innermost values."""
    if not codecs:
        return {"compression": "zstd", "compression_level": 1}
    leaves = {leaf.path: codecs.get(leaf.path.partition(".")[0], "zstd") for leaf in _footer_of(schema).schema}
    return {"compression": leaves, "compression_level": {path: 1 for path in leaves if leaves[path] == "zstd"}}


def _footer_of(schema: pa.Schema) -> pq.FileMetaData:
    sink = pa.BufferOutputStream()
    pq.write_metadata(schema, sink)
    return pq.read_metadata(pa.BufferReader(sink.getvalue()))


def encode(table: pa.Table | pa.RecordBatch, codecs: Mapping[str, str] | None = None) -> memoryview:
    """`codecs` names another than zstd for a column that makes up most of the table, where speed matters more."""
    table, codecs = pa.table(table), codecs or {}
    for at, field in enumerate(table.schema):
        if pa.types.is_fixed_size_list(field.type):
            plain = _as_plain_lists(field)
            # Taking every row drops the values that lie under the nulls, which the writer would refuse.
            table = table.set_column(at, plain, table[at].cast(plain.type).take(np.arange(len(table))))
    all_null = [name for name in table.column_names if table[name].null_count == len(table)]
    size = table.drop_columns(all_null).nbytes
    group_bytes = _BYTES_PER_ROW_GROUP * (_TIMES_FASTER_UNCOMPRESSED if "none" in codecs.values() else 1)

    def write(sink: pa.NativeFile) -> None:
        options = {"use_dictionary": list(_REPETITIVE), "write_statistics": False, **_compression(table.schema, codecs)}
        with pq.ParquetWriter(sink, table.schema, **options) as writer:
            writer.write_table(table, max(1, int(len(table) * group_bytes / max(size, group_bytes))))
            writer.add_key_value_metadata({_ALL_NULL: json.dumps(all_null)})

    return _collected(write, size + _BYTES_FOR_A_FOOTER)


def _collected(write: Callable[[pa.NativeFile], None], likely_most_bytes: int) -> memoryview:
    """What `write` writes. A buffer that grows is copied again and again, so a fixed one is tried first."""
    room = pa.allocate_buffer(likely_most_bytes)
    with suppress(OSError):
        write(fixed := pa.FixedSizeBufferWriter(room))
        return memoryview(room[: fixed.tell()])
    write(growing := pa.BufferOutputStream())
    return memoryview(growing.getvalue())


def _worth_reading(file: pq.ParquetFile, columns: Sequence[str]) -> list[str]:
    """Those of the columns that the file has, and does not declare null throughout."""
    all_null = json.loads((file.metadata.metadata or {}).get(_ALL_NULL, "[]"))
    filled = set(file.schema_arrow.names).difference(all_null)
    return [name for name in columns if name in filled]


def read_footer(source: IO[bytes] | pa.BufferReader) -> pq.FileMetaData:
    """An earlier release declared fixed-size lists. Its files are read under a footer that declares plain ones."""
    file = pq.ParquetFile(source)
    schema = file.schema_arrow
    if not any(map(pa.types.is_fixed_size_list, schema.types)):
        return file.metadata
    footer = _footer_of(pa.schema(map(_as_plain_lists, schema)))
    footer.append_row_groups(file.metadata)
    return footer


def _open(data: bytes) -> pq.ParquetFile:
    file = pq.ParquetFile(pa.BufferReader(data))
    if any(map(pa.types.is_fixed_size_list, file.schema_arrow.types)):
        return pq.ParquetFile(pa.BufferReader(data), metadata=read_footer(pa.BufferReader(data)))
    return file


def read_row(source: IO[bytes], footer: pq.FileMetaData, row: int, columns: Sequence[str]) -> dict[str, Any]:
    """One row, from its row group alone. A column that the file lacks is None."""
    group = 0
    while row >= (size := footer.row_group(group).num_rows):
        group, row = group + 1, row - size
    file = pq.ParquetFile(source, metadata=footer, pre_buffer=False)
    present = _worth_reading(file, columns)
    found = file.read_row_group(group, present, use_threads=False).slice(row, 1).to_pylist()[0] if present else {}
    return {name: found.get(name) for name in columns}


def _read(file: pq.ParquetFile, columns: list[str] | None, size_bytes: int) -> pa.Table:
    # What the footer says of this file need not hold for one that is made from its rows.
    table = file.read(columns, use_threads=size_bytes > _SMALL_BYTES).replace_schema_metadata()
    for at, field in enumerate(table.schema):
        if list_size := (field.metadata or {}).get(_LIST_SIZE):
            table = table.set_column(at, field.name, table[at].cast(pa.list_(field.type.value_type, int(list_size))))
    return table


def decode(data: bytes, columns: list[str] | None = None) -> pa.Table:
    return _read(_open(data), columns, len(data))


def decode_as(data: bytes, schema: pa.Schema) -> pa.Table:
    """The columns of `schema`. Those that the file lacks are null."""
    file = _open(data)
    present = _worth_reading(file, schema.names)
    table = _read(file, present, len(data))
    rows = file.metadata.num_rows
    columns = [table[field.name] if field.name in present else arrays.nulls(rows, field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)
