"""Row keys: xxh3-128 over a byte layout of our own, which no library's release can change."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from groundscore.schemas import arrays
from groundscore.schemas.arrays import Bools, Ints
from groundscore.schemas.tables import KEY

_BYTES = pa.large_binary()


def row_keys(batch: pa.RecordBatch, columns: Iterable[str], salt: str = "") -> pa.Array:
    """A key per row over `columns`. Nulls leave no trace, so a column added later keeps old keys."""
    pieces = [pa.repeat(pa.scalar(salt.encode(), _BYTES), len(batch))]
    for name in sorted(columns):
        if batch[name].null_count < len(batch):
            payload = _as_bytes(batch[name])
            name_bytes = pa.scalar(f"\0{name}\0".encode(), _BYTES)
            pieces += [_join(name_bytes, _lengths(payload)), payload]
    joined = pc.binary_join_element_wise(*pieces, pa.scalar(b"", _BYTES), null_handling="replace")
    digests = b"".join(map(xxhash.xxh3_128_digest, joined.to_pylist()))
    return pa.Array.from_buffers(KEY, len(batch), [None, pa.py_buffer(digests)])


def set_digest(keys: pa.Array) -> str:
    """A digest of keys in any order."""
    return xxhash.xxh3_128_hexdigest(_words(keys).sum(axis=0, dtype="<u8").tobytes())


def same(first: pa.Array, second: pa.Array) -> Bools:
    """Whether two columns of keys agree. Null equals null alone."""
    return arrays.bools(pc.equal(first, second)) | ~(arrays.present(first) | arrays.present(second))


def _words(keys: pa.Array) -> Ints:
    return np.frombuffer(keys.buffers()[1], "<u8", 2 * len(keys), 16 * keys.offset).reshape(-1, 2)


def _join(*pieces: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, pa.scalar(b"", _BYTES))


def _lengths(payload: pa.Array) -> pa.Array:
    return _as_bytes(pc.binary_length(payload))


def _framed(column: pa.Array) -> pa.Array:
    payload = _as_bytes(column)
    return _join(_lengths(payload), payload).fill_null(b"\xff" * 8)


def _as_bytes(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_fixed_size_list(kind):
        return _as_bytes(column.cast(pa.large_list(kind.value_type)))
    if pa.types.is_large_list(kind):
        lists = arrays.nest(_framed(column.flatten()), arrays.lengths(column), arrays.present(column))
        return pc.binary_join(lists, pa.scalar(b"", _BYTES))
    if pa.types.is_struct(kind):
        return _join(*map(_framed, column.flatten()))
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        column = column.cast(pa.int64())
    return (column.view(pa.binary(8)) if column.type in (pa.int64(), pa.float64()) else column).cast(_BYTES)
