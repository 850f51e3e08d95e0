"""Row keys: 128-bit hashes over a layout of our own, which no library's release can change. See `docs/store.md`."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from groundscore.core import arrays, murmur
from groundscore.core.arrays import Bools, Bytes, Ints
from groundscore.core.murmur import Words
from groundscore.core.threads import KERNELS_LOADED

KEY = pa.binary(16)
_Absorb = Callable[[Bytes, Ints, Ints, Words], None]


def row_keys(batch: pa.RecordBatch, columns: Iterable[str], salt: str = "") -> pa.Array:
    """A key per row over `columns`. Nulls leave no trace, so a column added later keeps old keys."""
    states = _hash_fields({name: batch[name] for name in columns}, len(batch), _hash_function(batch), salt)
    return pa.Array.from_buffers(KEY, len(batch), [None, pa.py_buffer(states)])


def column_keys(column: pa.Array) -> pa.Array:
    """A key per value."""
    return row_keys(pa.record_batch({"value": column}), ["value"])


def set_digest(keys: pa.Array) -> str:
    """A digest of keys in any order."""
    words = np.frombuffer(keys.buffers()[1], "<u8", 2 * len(keys), 16 * keys.offset).reshape(-1, 2)
    return xxhash.xxh3_128_hexdigest(words.sum(axis=0, dtype="<u8").tobytes())


def same(first: pa.Array, second: pa.Array) -> Bools:
    """Whether two columns of keys agree. Null equals null alone."""
    return arrays.bools(pc.equal(first, second)) | ~(arrays.present(first) | arrays.present(second))


def _holds_masks(column: pa.Array) -> bool:
    """In our tables, binary values of varying length are always RLE."""
    if column.null_count == len(column):
        return False
    if pa.types.is_large_list(column.type):
        return _holds_masks(column.values)
    if pa.types.is_struct(column.type):
        return any(map(_holds_masks, column.flatten()))
    return bool(pa.types.is_large_binary(column.type))


def _hash_function(batch: pa.RecordBatch) -> _Absorb:
    """Both give the same values. The kernel is quicker, but only masks are long enough to be worth loading numba."""
    if KERNELS_LOADED.is_set() or any(map(_holds_masks, batch.columns)):
        from groundscore.core import murmur_kernel

        return murmur_kernel.absorb
    return murmur.absorb


def _seed(text: str) -> Words:
    return np.frombuffer(xxhash.xxh3_128_digest(text.encode()), "<u8")


def _hash_fields(fields: dict[str, pa.Array], length: int, absorb: _Absorb, salt: str = "") -> Words:
    """(length, 2): each row's state once it has absorbed the name and the value of each field that is not null."""
    states = np.tile(_seed(salt), (length, 1))
    for name, column in sorted(fields.items()):
        if column.null_count == length:
            continue
        data, offsets = _as_bytes(column, absorb)
        rows = np.flatnonzero(arrays.present(column)) if column.null_count else slice(None)
        seeded = states[rows]
        seeded[:, 0] ^= _seed(name)[0]
        seeded[:, 1] ^= _seed(name)[1]
        absorb(data, offsets[:-1][rows], offsets[1:][rows], seeded)
        states[rows] = seeded
    return states


def _as_bytes(column: pa.Array, absorb: _Absorb) -> tuple[Bytes, Ints]:
    """The bytes that stand for each value, and their offsets. Lists and structs are spelt by their parts' hashes."""
    kind = column.type
    if pa.types.is_fixed_size_list(kind) or pa.types.is_large_list(kind):
        items = column.flatten()
        hashes = _hash_fields({"item": items}, len(items), absorb)
        return hashes.ravel().view(np.uint8), 16 * arrays.offsets(arrays.lengths(column))
    if pa.types.is_struct(kind):
        hashes = _hash_fields(dict(zip(kind.names, column.flatten(), strict=True)), len(column), absorb)
        return hashes.ravel().view(np.uint8), 16 * np.arange(len(column) + 1)
    if pa.types.is_primitive(kind):
        numbers = arrays.floats(column) if pa.types.is_floating(kind) else arrays.ints(column.cast(pa.int64()))
        return numbers.view(np.uint8), 8 * np.arange(len(column) + 1)
    return arrays.bytes_and_offsets(column)
