"""What is done otherwise for speed where a benchmark is large gives the same rows."""

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from support import encode, quietly, random_mask, write_rows

import groundscore
from groundscore.pipeline.stages import ingest
from groundscore.store import parquet, parts
from groundscore.store.sample_rows import SampleRows
from groundscore.store.sql import database
from groundscore.store.store import Store


def project(folder, *names):
    sections = [f'[benchmarks.{name}]\npath = "{name}.jsonl"' for name in names]
    sections += [
        f'[models.{name}-model]\nkind = "files"\npath = "of-{name}.jsonl"\nbenchmarks = ["{name}"]' for name in names
    ]
    (folder / "groundscore.toml").write_text("\n".join(sections))
    quietly(groundscore.run, direct=True)


def test_many_masks_are_stored_in_quicker_ways_and_all_else_with_zstd(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "_MANY_MASK_BYTES", 1000)
    monkeypatch.setattr(parts, "_BYTES_PER_PART", 1000)
    monkeypatch.setattr(parquet, "_BYTES_PER_ROW_GROUP", 20_000)
    random = np.random.default_rng(0)
    truth = [{"id": n, "mask": encode(random.random((64, 64)) < 0.5)} for n in range(200)]
    write_rows("masks.jsonl", truth)
    write_rows("of-masks.jsonl", truth)
    project(tmp_path, "masks")

    (file,) = (tmp_path / "store/data/samples").iterdir()
    footer = pq.read_metadata(file)
    columns = map(footer.row_group(0).column, range(footer.num_columns))
    assert [column.path_in_schema for column in columns if column.compression != "ZSTD"] == ["mask"]
    assert footer.num_row_groups > 5
    texts = [row["mask"]["counts"].encode() for row in truth]
    assert [text for (text,) in duckdb.sql(f"SELECT mask FROM '{file}'").fetchall()] == texts
    (file,) = (tmp_path / "store/data/masks").iterdir()
    query = f"SELECT DISTINCT path_in_schema, compression FROM parquet_metadata('{file}') WHERE compression != 'ZSTD'"
    assert duckdb.sql(query).fetchall() == [("masks, list, element", "SNAPPY")]
    assert [text for ([text],) in duckdb.sql(f"SELECT masks FROM '{file}'").fetchall()] == texts
    store = Store(str(tmp_path / "store"))
    assert SampleRows(store, store.head()).truth("masks", "150")["mask"] == texts[150]


def test_a_later_task_adds_its_scores_beside_earlier_ones_and_rows_keep_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_ROWS_PER_ROW_GROUP", 7)
    write_rows("counts.jsonl", [{"id": n, "count": 3} for n in range(100)])
    write_rows("of-counts.jsonl", [{"id": n, "count": n} for n in range(100)])
    masks = [{"id": n, "mask": encode(random_mask(np.random.default_rng(n), 20, 20))} for n in range(10)]
    write_rows("masks.jsonl", masks)
    write_rows("of-masks.jsonl", masks)

    def rows(query):
        with groundscore.connect() as connection:
            return connection.sql(query).fetchall()

    project(tmp_path, "counts")
    described, errors = rows("DESCRIBE scores"), [(str(n), n - 3, None) for n in range(100)]
    assert rows("SELECT sample_id, count_error, iou FROM scores") == errors
    project(tmp_path, "counts", "masks")
    assert rows("DESCRIBE scores") == described
    assert rows("SELECT sample_id, count_error, iou FROM counts ORDER BY sample_number") == errors
    assert rows("SELECT count_error, iou FROM masks") == [(None, pytest.approx(1))] * 10
