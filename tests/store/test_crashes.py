"""However a run ends, readers see a whole commit and the next run gives the tables of an unbroken one."""

import errno
import itertools
import os
import shutil
import subprocess
import time

import numpy as np
import pytest
from support import COMMAND, cli, quietly, snapshot, square, with_warnings, write_rows

import groundscore
from groundscore import GroundscoreError
from groundscore.core import faults
from groundscore.files import atomic
from groundscore.store import gc, integrity
from groundscore.store.leases import Presence
from groundscore.store.store import Store

KILLS = int(os.environ.get("GROUNDSCORE_TEST_KILLS", 6))


@pytest.fixture
def changed(lab, tmp_path):
    """A project with work in every stage, and a function that puts its store back to before that work."""
    lab.run()
    shutil.copytree(lab.folder / "store", tmp_path / "before")
    lab.truth[0] |= {"mask": square(0, 0, 9, 9), "prompt": "the dark part"}
    (lab.folder / "weights.bin").write_text("2")
    write_rows(lab.folder / "predictions/new/bench.jsonl", lab.answers[:7])
    lab.save()

    def rewind():
        shutil.rmtree(lab.folder / "store")
        shutil.copytree(tmp_path / "before", lab.folder / "store")

    return lab, rewind


def assert_whole(lab):
    store = Store(str(lab.folder / "store"))
    assert not integrity.verify(store, ((file.path, file.digest) for file in store.head().files()))
    assert set(quietly(groundscore.table, lab.config)["n"]) == {12}
    stored, computed = (
        lab.sql(f"SELECT model, round({value}, 9) FROM {source} GROUP BY model ORDER BY ALL")
        for value, source in (("max(value)", "metrics WHERE metric = 'giou' AND subgroup = ''"), ("avg(iou)", "bench"))
    )
    assert stored == computed


@pytest.mark.parametrize("fault", [pytest.param("one write fails", marks=pytest.mark.soak), "the disk fills"])
@pytest.mark.services
def test_a_fault_at_every_write(changed, monkeypatch, fault):
    lab, rewind = changed
    expected, move = lab.fresh_snapshot(), atomic.move_into_place
    monkeypatch.setattr(faults, "RETRY_DELAYS_S", [0, 0])
    # On a full disk all later writes fail too, so neighbouring points differ little.
    for failing in itertools.count(step=1 if fault == "one write fails" else 3):
        rewind()
        writes = itertools.count()

        def faulty(*given, failing=failing, writes=writes, **options):
            number = next(writes)
            if number == failing or (number > failing and fault == "the disk fills"):
                raise OSError(errno.ENOSPC if fault == "the disk fills" else errno.EIO, fault)
            move(*given, **options)

        with monkeypatch.context() as patch:
            patch.setattr(atomic, "move_into_place", faulty)
            try:
                quietly(groundscore.run, lab.config, direct=True)
            except (OSError, GroundscoreError) as error:
                assert fault in str(error) or "could not be written" in str(error)
        if next(writes) <= failing:
            break
        assert_whole(lab)
        quietly(groundscore.run, lab.config, direct=True)
        assert snapshot(lab.folder) == expected, failing
    assert failing > 25


@pytest.mark.services
@pytest.mark.soak
def test_a_kill_at_random_moments(changed):
    lab, rewind = changed
    expected, marks, busy_s = lab.fresh_snapshot(), lab.folder / "store/leases/runs", None
    killed, random = 0, np.random.default_rng(0)
    while killed < KILLS:
        rewind()
        with subprocess.Popen(
            [*COMMAND, "run", "--direct"], cwd=lab.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            # From when it starts to write, since most of its short life is spent importing.
            while process.poll() is None and not (marks.exists() and any(marks.iterdir())):
                time.sleep(0.002)
            began = time.monotonic()
            try:
                process.wait(busy_s and random.uniform(0, busy_s))
            except subprocess.TimeoutExpired:
                process.kill()
                killed += 1
        busy_s = busy_s or time.monotonic() - began
        assert_whole(lab)
        quietly(groundscore.run, lab.config, direct=True)
        assert snapshot(lab.folder) == expected


@pytest.mark.parametrize("harm", ["flipped", "deleted"])
@pytest.mark.parametrize(
    "pattern", ["data/samples/*", "data/tags/*", "data/seen/*", "data/scores/*", "data/masks/*", "results.duckdb"]
)
def test_run_rebuilds_what_can_be_derived_and_calls_no_model(lab, pattern, harm):
    lab.run()
    expected = snapshot(lab.folder)
    lab.asked()
    for file in (lab.folder / "store").glob(pattern):
        file.unlink() if harm == "deleted" else file.write_bytes(file.read_bytes()[:-1] + b"?")
    quietly(groundscore.run, lab.config, direct=True)
    assert snapshot(lab.folder) == expected
    assert not lab.asked()


def test_check_names_silent_damage_and_the_next_run_mends_it(tmp_path):
    from groundscore.demo import layouts

    layouts.write_lensbench(tmp_path / "data", 2)
    (tmp_path / "m.py").write_text("def predict(request): return {'boxes': [0, 0, *request.image.size]}")
    (tmp_path / "groundscore.toml").write_text(
        '[benchmarks.b]\npath = "data"\n[models.m]\nkind = "python"\ncallable = "m:predict"'
    )
    groundscore.run(direct=True)
    expected = snapshot("store")
    victims = [
        next((tmp_path / "store").glob(p)) for p in ("data/predictions/*", "media/*", "journal/*/*", "results.duckdb")
    ]
    for file in victims:
        before = file.stat()
        file.write_bytes(file.read_bytes()[:-1] + b"?")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    said = cli("check", status=1).stdout
    assert all(f"{file.name} fails its checksum" in said for file in victims)
    assert "made again" in with_warnings(groundscore.run, direct=True)[1]
    assert snapshot("store") == expected
    cli("check")


def test_damaged_scores_of_a_vanished_file_are_rebuilt_from_its_stored_predictions(lab):
    lab.run()
    expected = snapshot(lab.folder)
    shutil.rmtree(lab.folder / "predictions")
    shutil.rmtree(lab.folder / "store/data/scores")
    quietly(groundscore.run, lab.config, direct=True)
    assert snapshot(lab.folder) == expected


def test_gc_shows_then_merges_and_keeps_replies_until_told(changed):
    lab, _ = changed
    lab.run()
    expected, store = snapshot(lab.folder), lab.folder / "store"

    def files():
        return {file for folder in ("data", "commits", "journal") for file in (store / folder).rglob("*.*")}

    before = files()
    assert "replaced data" in cli("gc", "--grace", "0", cwd=lab.folder).stdout
    assert files() == before
    cli("gc", "--apply", cwd=lab.folder)
    assert files() > before
    cli("gc", "--apply", "--grace", "0", cwd=lab.folder)
    head = Store(str(store)).head()
    assert {store / file.path for file in head.files()} == set((store / "data").rglob("*.*"))
    assert {(len(unit.predictions), len(unit.scores)) for *_, unit in head.all_units()} == {(1, 1)}
    assert len(list(store.glob("journal/*/*"))) == 2
    assert "12 replies that no model uses" in cli("gc", "--apply", "--replies", "--grace=0", cwd=lab.folder).stdout
    assert len(list(store.glob("journal/*/*"))) == 1
    assert (lab.run(), snapshot(lab.folder), lab.sql("SELECT count(*) FROM runs")) == ((0, 0, 0), expected, [(2,)])


def test_gc_spares_what_a_running_job_has_not_committed_yet(lab):
    lab.run()
    store = Store(str(lab.folder / "store"))
    orphan = store.write("scores", b"old", ".parquet")
    time.sleep(0.05)
    running = Presence(store)
    running.announce()
    time.sleep(0.05)
    uncommitted = store.write("scores", b"new", ".parquet")
    list(gc.remove(store, apply=True, grace_s=0, caches=True, wanted_replies=[]))
    running.release()
    assert (store.blobs.exists(orphan.path), store.blobs.exists(uncommitted.path)) == (False, True)
