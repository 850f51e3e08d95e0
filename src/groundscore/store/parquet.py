"""Tables to and from the bytes of a Parquet file.

Before version 26, pyarrow neither writes nor reads a column of fixed-size lists that holds a null. So such a column
passes through it as plain lists, which Parquet stores in the same way, with their size noted on its field.
"""

from collections.abc import Sequence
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
_LIST_SIZE = b"groundscore.list_size"


def _as_plain_lists(field: pa.Field) -> pa.Field:
    if not pa.types.is_fixed_size_list(field.type):
        return field
    return field.with_type(pa.list_(field.type.value_field)).with_metadata({_LIST_SIZE: str(field.type.list_size)})


def _leaf_paths(schema: pa.Schema) -> list[str]:
    """Parquet's dotted names for the innermost values of each column."""
    return [column.path for column in _footer_of(schema).schema]


def _footer_of(schema: pa.Schema) -> pq.FileMetaData:
    sink = pa.BufferOutputStream()
    pq.write_metadata(schema, sink)
    return pq.read_metadata(pa.BufferReader(sink.getvalue()))


def encode(table: pa.Table | pa.RecordBatch, *, uncompressed: str | None = None) -> bytes:
    """`uncompressed` names a column that makes up most of the table, and whose speed matters more than its size."""
    table = pa.table(table)
    for at, field in enumerate(table.schema):
        if pa.types.is_fixed_size_list(field.type):
            plain = _as_plain_lists(field)
            # Taking every row drops the values that lie under the nulls, which the writer would refuse.
            table = table.set_column(at, plain, table[at].cast(plain.type).take(np.arange(len(table))))
    compressed = [path for path in _leaf_paths(table.schema) if path != uncompressed] if uncompressed else None
    group_bytes = _BYTES_PER_ROW_GROUP * (_TIMES_FASTER_UNCOMPRESSED if uncompressed else 1)
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        row_group_size=max(1, int(len(table) * group_bytes / max(table.nbytes, group_bytes))),
        compression="zstd" if compressed is None else dict.fromkeys(compressed, "zstd"),
        compression_level=1 if compressed is None else dict.fromkeys(compressed, 1),
        use_dictionary=list(_REPETITIVE),
        write_statistics=False,
    )
    return bytes(sink.getvalue())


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
    return pq.ParquetFile(pa.BufferReader(data), metadata=read_footer(pa.BufferReader(data)))


def read_row(source: IO[bytes], footer: pq.FileMetaData, row: int, columns: Sequence[str]) -> dict[str, Any]:
    """One row, from its row group alone. A column that the file lacks is None."""
    group = 0
    while row >= (size := footer.row_group(group).num_rows):
        group, row = group + 1, row - size
    file = pq.ParquetFile(source, metadata=footer, pre_buffer=False)
    present = [name for name in file.schema_arrow.names if name in columns]
    (found,) = file.read_row_group(group, present, use_threads=False).slice(row, 1).to_pylist()
    return {name: found.get(name) for name in columns}


def _read(file: pq.ParquetFile, columns: list[str] | None, size_bytes: int) -> pa.Table:
    table = file.read(columns, use_threads=size_bytes > _SMALL_BYTES)
    for at, field in enumerate(table.schema):
        if list_size := (field.metadata or {}).get(_LIST_SIZE):
            table = table.set_column(at, field.name, table[at].cast(pa.list_(field.type.value_type, int(list_size))))
    return table


def decode(data: bytes, columns: list[str] | None = None) -> pa.Table:
    return _read(_open(data), columns, len(data))


def decode_as(data: bytes, schema: pa.Schema) -> pa.Table:
    """The columns of `schema`. Those that the file lacks are null."""
    file = _open(data)
    present = set(file.schema_arrow.names)
    table = _read(file, [name for name in schema.names if name in present], len(data))
    rows = file.metadata.num_rows
    columns = [table[field.name] if field.name in present else arrays.nulls(rows, field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)
