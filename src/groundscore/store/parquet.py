"""Tables to and from the bytes of a Parquet file."""

import pyarrow as pa
import pyarrow.parquet as pq

# Columns with few distinct values. For the others, building a dictionary only costs time.
_REPETITIVE = ("task", "status", "label", "mask_source", "finish_reason")


def encode(table: pa.Table | pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.table(table),
        sink,
        compression="zstd",
        compression_level=1,
        use_dictionary=list(_REPETITIVE),
        write_statistics=False,
    )
    return bytes(sink.getvalue())


def decode(data: bytes, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(columns)
