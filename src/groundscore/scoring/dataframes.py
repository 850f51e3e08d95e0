"""From Arrow tables to polars frames."""

from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints


@lru_cache(maxsize=256)
def _one_null(name: str, kind: pa.DataType) -> pl.Series:
    return pl.Series(name, [None], pl.DataFrame(pa.schema({name: kind}).empty_table()).dtypes[0])


def to_frame(table: pa.Table, rows: Ints | None = None) -> pl.DataFrame:
    """The table, or these rows of it, where -1 gives nulls. Columns that are null throughout take no memory."""
    length = len(table) if rows is None else len(rows)
    places = None
    if rows is not None and not np.array_equal(rows, np.arange(len(table))):
        places = pl.Series(arrays.where(rows >= 0, rows))

    def convert(name: str) -> pl.Series:
        column = table[name]
        if column.null_count == len(table):
            return _one_null(name, column.type).new_from_index(0, length)
        series = pl.Series(name, column).rechunk()
        return series if places is None else series.gather(places)

    return pl.DataFrame(list(map(convert, table.column_names)))
