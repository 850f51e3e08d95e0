"""Moves between Arrow columns and NumPy, without a Python object per row."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Ints: TypeAlias = npt.NDArray[np.int64]
Floats: TypeAlias = npt.NDArray[np.float64]
Bools: TypeAlias = npt.NDArray[np.bool_]
Bytes: TypeAlias = npt.NDArray[np.uint8]


_nulls: dict[pa.DataType, pa.Array] = {}


def nulls(length: int, kind: pa.DataType) -> pa.Array:
    """A column of nulls. Most columns are null throughout, so those of one type share their memory."""
    shared = _nulls.get(kind)
    if shared is None or len(shared) <= length:
        shared = _nulls[kind] = pa.nulls(length + 1, kind)
    return shared.slice(0, length)


@lru_cache(maxsize=8)
def repeated(text: str, length: int) -> pa.Array:
    """A column of one text. Batch after batch asks for the same few, so those of about one length share memory."""
    return _repeated(text, 1 << length.bit_length()).slice(0, length)


@lru_cache(maxsize=8)
def _repeated(text: str, length: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.large_string()), length)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column as one array, copied only if it has several chunks."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.null_count == len(column):
        return nulls(len(column), column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def typed(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """The column in this type. `cast` alone would hand over the GIL even when it has nothing to do."""
    return column if column.type == kind else column.cast(kind)


def coalesce(*columns: pa.Array) -> pa.Array:
    """Each row's first value that is not null. Where one column gives them all, it is not copied."""
    first = next((column for column in columns if column.null_count < len(column)), columns[0])
    return first if first.null_count == 0 else pc.coalesce(*columns)


def present(column: pa.Array) -> Bools:
    """Whether each value is not null."""
    if column.null_count == len(column):
        return np.zeros(len(column), bool)
    if column.null_count == 0:
        return np.ones(len(column), bool)
    return np.array(column.is_valid())


def bools(column: pa.Array) -> Bools:
    """A writable copy, with false for null."""
    return np.array(column.fill_null(False) if column.null_count else column, dtype=bool)


def ints(column: pa.Array, null: int = 0) -> Ints:
    """A writable copy, with `null` for null."""
    if column.null_count == len(column):
        return np.full(len(column), null, np.int64)
    return np.array(column.fill_null(null) if column.null_count else column, dtype=np.int64)


def floats(column: pa.Array) -> Floats:
    """A writable copy, with NaN for null."""
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    return np.array(column.to_numpy(zero_copy_only=False), dtype=np.float64)


def among(column: pa.Array, values: Sequence[str]) -> Bools:
    """Whether each text is one of `values`."""
    if column.null_count == len(column):
        return np.zeros(len(column), bool)
    if len(values) == 1:
        return bools(pc.equal(column, pa.scalar(values[0], column.type)))
    return bools(pc.is_in(column, pa.array(values, column.type)))


def is_all(condition: npt.NDArray[Any]) -> bool:
    """On a small batch, this takes a fifth of the time of `condition.all()`."""
    return int(np.count_nonzero(condition)) == len(condition)


def where(condition: Bools, values: npt.NDArray[Any]) -> pa.Array:
    """`values` as a column that is null outside `condition`."""
    return pa.array(values) if is_all(condition) else pa.array(values, mask=~condition)


def lengths(lists: pa.Array) -> Ints:
    """The length of each list; 0 for null."""
    if lists.null_count == len(lists):
        return np.zeros(len(lists), np.int64)
    if lists.null_count == 0 and isinstance(lists, pa.LargeListArray):
        bounds: Ints = lists.offsets.to_numpy()
        return bounds[1:] - bounds[:-1]
    return ints(pc.list_value_length(lists))


def bytes_and_offsets(column: pa.Array) -> tuple[Bytes, Ints]:
    """The buffer of a text or binary column, without a copy. Value i is `data[offsets[i]:offsets[i + 1]]`."""
    column = typed(column, pa.large_binary())
    _, bounds, data = column.buffers()
    return np.frombuffer(data or b"", np.uint8), np.frombuffer(bounds, np.int64, len(column) + 1, 8 * column.offset)


def offsets(counts: Ints) -> Ints:
    """Where each of the lists with these lengths starts, and then where the last one ends."""
    bounds = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=bounds[1:])
    return bounds


def owners(counts: Ints) -> Ints:
    """For each item of lists with these lengths, the number of its list."""
    return np.arange(len(counts)).repeat(counts)


def positions(counts: Ints) -> Ints:
    """For each item of lists with these lengths, its place within its list."""
    return np.arange(counts.sum()) - np.repeat(offsets(counts)[:-1], counts)


def coordinates(lists: pa.Array) -> Floats:
    """All boxes (n, 4) or points (n, 2) of a column, in row order."""
    numbers = np.zeros(0) if lists.null_count == len(lists) else floats(lists.flatten().flatten())
    return numbers.reshape(-1, lists.type.value_type.list_size)


def nest(items: pa.Array | Floats, counts: Ints, valid: Bools) -> pa.Array:
    """The column whose row i lists the next `counts[i]` items, or is null outside `valid`."""
    if isinstance(items, np.ndarray):
        flat = pa.array(items.ravel())
        items = flat if items.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, items.shape[1])
    return pa.LargeListArray.from_arrays(offsets(counts), items, mask=None if is_all(valid) else pa.array(~valid))


def rows_of(column: pa.Array, rows: Ints) -> pa.Array:
    """`column.take(rows)`, without a copy where they follow each other."""
    return column[rows[0] : rows[-1] + 1] if len(rows) and is_all(np.diff(rows) == 1) else column.take(rows)


def keep(column: pa.Array, condition: Bools) -> pa.Array:
    """The column with null outside `condition`."""
    if column.null_count == len(column) or is_all(condition):
        return column
    return column.take(where(condition, np.arange(len(column))))


def replace(column: pa.Array, rows: Ints | Sequence[int], values: pa.Array | Sequence[object]) -> pa.Array:
    """The column with `values` at `rows`."""
    if len(rows) == 0:
        return column
    values = typed(values, column.type) if isinstance(values, pa.Array) else pa.array(values, column.type)
    if isinstance(rows, list) and len(rows) == len(column) and rows == list(range(len(column))):
        return values
    order = np.arange(len(column))
    order[rows] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([column, values]).take(order)


def with_columns(batch: pa.RecordBatch, **columns: pa.Array) -> pa.RecordBatch:
    """The batch with some columns replaced, under the same schema."""
    arrays = [typed(columns[f.name], f.type) if f.name in columns else batch[f.name] for f in batch.schema]
    return pa.RecordBatch.from_arrays(arrays, schema=batch.schema)
