"""Runs merge the small files that they add, and no row is lost or changed by that."""

import errno
import itertools
import shutil
from contextlib import suppress

import pyarrow as pa
import pytest
from msgspec.structs import replace
from support import quietly, snapshot, square, write_rows

import groundscore
from groundscore import GroundscoreError
from groundscore.core import faults
from groundscore.files import atomic
from groundscore.store import gc, integrity, small_files
from groundscore.store.manifest import PredictionPart
from groundscore.store.snapshot import Snapshot
from groundscore.store.sql import run_log
from groundscore.store.store import Store


@pytest.fixture
def filed(lab, monkeypatch):
    """The lab with only its prediction file, after three runs. The next change merges parts and logs."""
    monkeypatch.setattr(small_files, "_FEWEST_TO_MERGE", 3)
    lab.configure(mine="")
    _run(lab)
    _change(lab, 0)
    _run(lab)
    lab.answers[0]["mask"] = square(0, 0, 3, 3)  # It replaces the last part, so there are still two.
    lab.save()
    _run(lab)
    return lab


def _run(lab):
    return quietly(groundscore.run, lab.config, direct=True)


def _change(lab, row):
    lab.answers[row]["mask"] = square(0, 0, 9, 2 + row % 7)
    lab.save()


def _store(lab):
    return Store(str(lab.folder / "store"))


def _most_files(lab):
    head = _store(lab).head()
    unit = head.unit("bench", "filed")
    return max(map(len, (unit.predictions, unit.scores, head.runs, head.history)))


def test_files_stay_few_and_the_tables_are_those_of_a_fresh_store(filed):
    for row in range(1, 7):
        _change(filed, row)
        assert _run(filed)["scored"] == 1
        assert _most_files(filed) <= 3
    assert snapshot(filed.folder) == filed.fresh_snapshot()
    logs = [filed.sql(f"FROM {table} ORDER BY rowid") for table in ("runs", "metric_history")]
    assert [row[7] for row in logs[0]] == [12] + [1] * 8
    (filed.folder / "store/results.duckdb").unlink()
    _run(filed)
    assert [filed.sql(f"FROM {table} ORDER BY rowid") for table in ("runs", "metric_history")] == logs


def test_a_merged_part_keeps_the_prediction_of_a_sample_that_is_left_out(filed):
    (filed.folder / "out.txt").write_text("s0\n")
    expected, benchmark = snapshot(filed.folder), filed.settings["benchmark"]
    shutil.rmtree(filed.folder / "predictions")
    filed.config.write_text(filed.config.read_text().replace(benchmark, benchmark + '\nexclude = "out.txt"'))
    _run(filed)
    store = _store(filed)

    def merge(manifest):
        unit = manifest.unit("bench", "filed")
        parts = small_files.merged_predictions(store, [unit.predictions[0], *unit.predictions])
        assert len(parts) == 1
        manifest.units["bench"]["filed"] = replace(unit, predictions=parts)

    store.commit(merge)
    filed.config.write_text(filed.config.read_text().replace('\nexclude = "out.txt"', ""))
    _run(filed)
    assert snapshot(filed.folder) == expected


def test_a_reader_that_began_before_a_merge_reads_on(filed):
    earlier = Snapshot(_store(filed), str(filed.folder))

    def read():
        return [batch for _, batch in earlier.unit(earlier.benchmark("bench"), "filed").predictions.batches()]

    before = read()
    _change(filed, 1)
    _run(filed)
    assert len(_store(filed).head().unit("bench", "filed").predictions) == 1
    assert read() == before


@pytest.mark.parametrize("other", ["records a run", "merges the logs"])
def test_no_row_of_the_logs_is_lost_or_doubled_if_another_process_commits_first(filed, monkeypatch, other):
    merged_log, elsewhere = run_log.merged_log, _store(filed)

    def overtaken(store, log, files):
        merged = merged_log(store, log, files)
        if log == "runs" and other == "records a run":
            row = elsewhere.read_table(files[-1])
            run_log.commit_run(elsewhere, row.set_column(0, "run_id", pa.array(["another"])))
        elif log == "runs":
            with monkeypatch.context() as patch:
                patch.setattr(gc, "publish", lambda *_: None)  # It would wait for this run's lease.
                list(gc.merge(elsewhere, str(filed.folder), apply=True))
        assert merged or log != "runs"
        return merged

    monkeypatch.setattr(run_log, "merged_log", overtaken)
    _change(filed, 1)
    _run(filed)
    runs = 5 if other == "records a run" else 4
    assert filed.sql("SELECT count(*), count(DISTINCT run_id) FROM runs") == [(runs, runs)]
    assert filed.sql("SELECT count(*) FROM metric_history WHERE metric = 'giou' AND subgroup = ''") == [(4,)]


@pytest.mark.services
def test_a_run_that_dies_at_any_write_of_a_merge_loses_nothing(filed, monkeypatch, tmp_path):
    _change(filed, 1)
    shutil.copytree(filed.folder / "store", tmp_path / "before")
    expected, move = filed.fresh_snapshot(), atomic.move_into_place
    earlier_runs = set(filed.sql("SELECT run_id FROM runs"))
    monkeypatch.setattr(faults, "RETRY_DELAYS_S", [])
    for last in itertools.count():
        shutil.rmtree(filed.folder / "store")
        shutil.copytree(tmp_path / "before", filed.folder / "store")
        writes = itertools.count()

        def dying(scratch, target, last=last, writes=writes, **options):
            """No data file, commit or database is written after the last. Leases would expire by themselves."""
            if any(part in target for part in ("/data/", "/commits/", "/results.")) and next(writes) >= last:
                raise OSError(errno.EIO, "it died")
            move(scratch, target, **options)

        with monkeypatch.context() as patch, suppress(OSError, GroundscoreError):
            patch.setattr(atomic, "move_into_place", dying)
            _run(filed)
        store = _store(filed)
        assert not integrity.verify(store, ((file.path, file.digest) for file in store.head().files()))
        _run(filed)
        assert snapshot(filed.folder) == expected, last
        runs = filed.sql("SELECT run_id FROM runs")
        assert earlier_runs <= set(runs) and len(runs) == len(set(runs)), last
        if next(writes) <= last:
            break
    assert last > 12 and _most_files(filed) <= 2


def test_a_large_part_is_not_written_again_for_a_few_small_ones(tmp_path):
    store = Store(str(tmp_path / "store"))

    def part(ids):
        file = store.write_table("predictions", pa.table({"sample_id": [f"{hash(str(n)):x}" for n in ids]}))
        return PredictionPart(len(ids), file, file)

    large = part(range(20_000))
    merged = small_files.merged_predictions(store, [large, *(part([n % 5]) for n in range(8))])
    assert (merged[0], [one.rows for one in merged]) == (large, [20_000, 5])


def test_the_database_does_not_grow_with_each_run_that_adds_a_few_rows(lab):
    lab.configure(mine="")
    sizes = []
    for model in range(9):
        write_rows(lab.folder / f"predictions/m{model}/bench.jsonl", lab.answers)
        _run(lab)
        sizes.append((lab.folder / "store/results.duckdb").stat().st_size)
    assert sizes[-1] < 1.3 * max(sizes[:4])
    assert snapshot(lab.folder) == lab.fresh_snapshot()
