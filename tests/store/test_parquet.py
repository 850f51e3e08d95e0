"""The store's Parquet files hold what they were given, at every version of pyarrow that we allow."""

import io

import polars as pl
import pyarrow as pa
import pytest

from groundscore.store import parquet

BOX = pa.list_(pa.int32(), 4)
BOXES = pa.array([[1, 2, 3, 4], None, [5, 6, 7, 8], None], BOX)


@pytest.mark.parametrize(
    "chunks",
    [[BOXES], [BOXES[1:]], [BOXES[:1]], [BOXES[:0]], [pa.nulls(3, BOX)], [pa.nulls(2, BOX), BOXES[2:], BOXES]],
    ids=["some null", "a slice", "none null", "no rows", "all null", "several chunks"],
)
def test_fixed_size_lists_come_back_with_their_nulls_and_their_type(chunks):
    boxes = pa.chunked_array(chunks)
    table = pa.table({"row": pa.array(range(len(boxes)), pa.int64()), "box": boxes})
    data = parquet.encode(table)
    assert parquet.decode(data).equals(table)
    assert parquet.decode(data, ["box"]).equals(table.select(["box"]))
    assert parquet.decode_as(data, table.schema).equals(table)
    assert pl.read_parquet(io.BytesIO(data))["box"].to_list() == boxes.to_pylist()
