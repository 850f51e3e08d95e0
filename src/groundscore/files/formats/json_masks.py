"""RLE takes a short cut past Arrow's JSON reader, which would else spend most of its time copying that text.

A kernel empties each text under a key `counts`. Arrow reads and checks the rest, and the texts are put back into their
column. The table is the same either way.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from groundscore.core import arrays, threads
from groundscore.core.arrays import Ints

_KEY = "counts"
_FEWEST_BYTES_PER_TEXT = len('"counts":"')


class CutOut(NamedTuple):
    rest: bytes  # The JSON, with these texts empty.
    text: pa.Buffer
    offsets: Ints


def cut_out(chunk: bytes | memoryview, schema: pa.Schema) -> CutOut | None:
    """None unless one field holds all the texts, and they look like RLE."""
    # The time saved would not pay for loading numba, nor for waiting while another thread does.
    if not threads.KERNELS_LOADED.is_set() or _types_under_the_key(pa.struct(schema)) != [pa.large_string()]:
        return None
    from groundscore.files.formats.json_kernel import cut_out_counts

    rest, text = pa.allocate_buffer(len(chunk)), pa.allocate_buffer(len(chunk), resizable=True)
    offsets = np.frombuffer(pa.allocate_buffer(8 * (len(chunk) // _FEWEST_BYTES_PER_TEXT + 1)), np.int64)
    count, rest_length = cut_out_counts(
        np.frombuffer(chunk, np.uint8), np.frombuffer(rest, np.uint8), np.frombuffer(text, np.uint8), offsets
    )
    if count < 1:
        return None
    text.resize(offsets[count], shrink_to_fit=True)
    return CutOut(rest[:rest_length].to_pybytes(), text, offsets[: count + 1].copy())


def put_back(table: pa.Table, cut: CutOut) -> pa.Table | None:
    """`table` holds the rows of `cut.rest`. None if it has further texts, which were spelt in some other way."""
    try:
        return pa.Table.from_batches([pa.RecordBatch.from_struct_array(_filled(_as_struct(table), cut))])
    except _Unmatched:
        return None


class _Unmatched(Exception):
    pass


def _as_struct(table: pa.Table) -> pa.StructArray:
    return pa.StructArray.from_arrays(list(map(arrays.whole, table.columns)), fields=list(table.schema))


def _types_under_the_key(kind: pa.DataType) -> list[pa.DataType]:
    if pa.types.is_list(kind):
        return _types_under_the_key(kind.value_type)
    if not pa.types.is_struct(kind):
        return []
    own = [field.type for field in kind if field.name == _KEY]
    return own + [inner for field in kind for inner in _types_under_the_key(field.type)]


def _filled(column: pa.Array, cut: CutOut) -> pa.Array:
    if not _types_under_the_key(column.type):
        return column
    is_null = column.is_null() if column.null_count else None
    if pa.types.is_list(column.type):
        return pa.ListArray.from_arrays(column.offsets, _filled(column.values, cut), column.type, mask=is_null)
    fields = [
        _texts(field, cut) if name == _KEY else _filled(field, cut)
        for name, field in zip(column.type.names, column.flatten(), strict=True)
    ]
    return pa.StructArray.from_arrays(fields, fields=list(column.type), mask=is_null)


def _texts(emptied: pa.Array, cut: CutOut) -> pa.Array:
    """Each text that was cut out left a value, so if their numbers agree, they pair off in order."""
    is_given = arrays.present(emptied)
    if is_given.sum() != len(cut.offsets) - 1:
        raise _Unmatched
    offsets = cut.offsets[arrays.offsets(is_given.astype(np.int64))]
    validity = pa.array(is_given).buffers()[1] if emptied.null_count else None
    return pa.Array.from_buffers(emptied.type, len(emptied), [validity, pa.py_buffer(offsets), cut.text])
