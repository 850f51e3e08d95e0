"""Single samples, read from a store without the rest."""

from contextlib import contextmanager

import numpy as np
from support import encode, quietly, write_rows

import groundscore
from groundscore.store import parquet, parts, sample_rows
from groundscore.store.store import Store


def test_a_sample_is_read_from_its_own_row_group_and_a_correction_wins(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_BYTES_PER_ROW_GROUP", 20_000)
    monkeypatch.setattr(parts, "_BYTES_PER_PART", 1)
    random = np.random.default_rng(0)
    truth, answers = ([{"id": n, "mask": encode(random.random((64, 64)) < 0.5)} for n in range(400)] for _ in range(2))
    write_rows("truth.jsonl", truth)
    (tmp_path / "groundscore.toml").write_text(
        '[benchmarks.b]\npath = "truth.jsonl"\n[models.m]\nkind = "files"\npath = "m.jsonl"'
    )
    for corrected in (answers[0]["mask"], answers[1]["mask"]):
        answers[0]["mask"] = corrected
        write_rows("m.jsonl", reversed(answers))
        quietly(groundscore.run, direct=True)

    read_of_masks = []

    @contextmanager
    def counting(location):
        with open(location, "rb") as file:
            read = file.read
            file.read = lambda size: (data := read(size), "/masks/" in location and read_of_masks.append(len(data)))[0]
            yield file

    monkeypatch.setattr(sample_rows, "open_file", counting)
    store = Store(str(tmp_path / "store"))
    rows = sample_rows.SampleRows(store, store.head())
    assert rows.prediction("b", "m", "200")["masks"] == [answers[200]["mask"]["counts"].encode()]
    stored = sum(part.masks.size for part in store.head().unit("b", "m").predictions)
    assert 0 < sum(read_of_masks) < 2**16 + stored / 20 < stored / 2  # Arrow reads 64 KB to find a footer.
    for number in (0, 1, 37, 399):
        found = rows.truth("b", str(number))
        assert (found["sample_number"], found["mask"]) == (number, truth[number]["mask"]["counts"].encode())
        assert rows.prediction("b", "m", str(number))["masks"] == [answers[number]["mask"]["counts"].encode()]
    assert rows.truth("b", "400") is rows.prediction("b", "m", "400") is rows.prediction("b", "other", "0") is None
