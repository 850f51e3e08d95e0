"""The store's Parquet files hold what they were given, at every version of pyarrow that we allow."""

import io

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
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


MIXED = pa.table(
    {
        "id": [str(row) for row in range(3000)],
        "null": pa.nulls(3000, pa.list_(pa.string())),
        "empty": pa.array([[]] * 3000, pa.list_(pa.string())),
        "nearly null": [None] * 2999 + [1.5],
    }
)


def test_a_column_of_nulls_is_in_the_file_and_is_not_decoded(monkeypatch):
    data = parquet.encode(MIXED)
    assert pl.read_parquet(io.BytesIO(data)).to_dicts() == MIXED.to_pylist()
    asked, read = [], pq.ParquetFile.read
    monkeypatch.setattr(
        pq.ParquetFile, "read", lambda file, columns, **how: asked.append(columns) or read(file, columns, **how)
    )
    assert parquet.decode_as(data, MIXED.schema).equals(MIXED)
    assert asked == [["id", "empty", "nearly null"]]
    assert parquet.decode_as(data, MIXED.select(["null"]).schema).equals(MIXED.select(["null"]))
    source = io.BytesIO(data)
    footer = parquet.read_footer(source)
    assert parquet.read_row(source, footer, 2999, MIXED.column_names) == MIXED.to_pylist()[2999]
    assert parquet.read_row(source, footer, 7, ["null"]) == {"null": None}


def test_a_file_that_outgrows_its_first_buffer_is_whole(monkeypatch):
    whole = bytes(parquet.encode(MIXED))
    for room in (1, len(whole) // 2, len(whole) - 200, len(whole) - 1, len(whole)):
        monkeypatch.setattr(parquet, "_BYTES_FOR_A_FOOTER", room - MIXED.drop_columns("null").nbytes)
        assert bytes(parquet.encode(MIXED)) == whole
