"""A run that is stopped, or whose disk fails, keeps what it paid for and says so."""

import errno
import os
import re
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from support import COMMAND, cli, quietly, snapshot

import groundscore
from groundscore import GroundscoreError, InputError
from groundscore.core import faults
from groundscore.files import atomic
from groundscore.store.journal import Journal
from groundscore.store.store import Store

BOX = "[1, 1, 5, 7]"


@pytest.fixture
def busy(chat_lab, server):
    """Two models with 100 samples each."""
    chat_lab.truth = [chat_lab.truth[0] | {"id": n, "prompt": f"p{n}"} for n in range(100)]
    chat_lab.settings["more"] = 'concurrency = 4\n[models.other]\nfrom = "mine"\nmodel = "other"'
    chat_lab.save()
    server.answer = lambda *_: time.sleep(0.2) or BOX
    return chat_lab


def stored_replies(lab):
    store = Store(str(lab.folder / "store"))
    return sum(Journal(store, name).totals().rows for name in store.blobs.names("journal"))


@pytest.mark.parametrize(
    "command",
    [
        pytest.param([*COMMAND, "run", "--direct"], id="direct"),
        pytest.param([sys.executable, "-c", "import groundscore; groundscore.run(direct=True)"], id="python"),
        pytest.param([*COMMAND, "run"], id="prefect", marks=pytest.mark.services),
    ],
)
def test_sigterm_to_every_process_costs_no_call(busy, server, command, tmp_path):
    env = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    process = subprocess.Popen(command, cwd=busy.folder, env=env, stderr=subprocess.PIPE, text=True, process_group=0)
    while len(server.requests) < 30 and process.poll() is None:
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGTERM)
    time.sleep(0.05)
    process.terminate()
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == -signal.SIGTERM
    made = len(server.requests)
    assert stored_replies(busy) == made < 200
    assert f"the run was stopped after {made} calls" in cli("status", cwd=busy.folder).stdout
    if command[-1] == "run":
        with closing(sqlite3.connect(tmp_path / "prefect" / "prefect.db")) as history:
            states = history.execute("SELECT state_type FROM task_run WHERE name LIKE 'predict%'").fetchall()
        assert states == [("CANCELLED",)] * 2

    server.answer = lambda *_: BOX
    busy.run()
    assert len(server.requests) == 200
    assert busy.sql("SELECT calls FROM runs ORDER BY started_at") == [(made,), (200 - made,)]


def test_sigterm_interrupts_a_local_model_and_keeps_its_answers(lab):
    with (lab.folder / "lab_model.py").open("a") as module:
        module.write(
            "\n_predict = predict\ndef predict(request):\n"
            "    if request.id == 's8' and Path('stop').exists():\n"
            "        import time; os.kill(os.getppid(), 15); time.sleep(600)\n"
            "    return _predict(request)\n"
        )
    (lab.folder / "stop").touch()
    cli("run", "--direct", cwd=lab.folder, status=-signal.SIGTERM)
    (lab.folder / "stop").unlink()
    lab.run()
    assert sorted(lab.asked()) == sorted(row["id"] for row in lab.truth)


def failing(monkeypatch, code, when):
    move = atomic.move_into_place

    def faulty(scratch, target, **options):
        if when(target):
            raise OSError(code, os.strerror(code))
        move(scratch, target, **options)

    monkeypatch.setattr(atomic, "move_into_place", faulty)


def test_on_a_full_disk_calls_stop_and_the_lost_replies_are_counted(busy, server, monkeypatch):
    with monkeypatch.context() as patch:
        failing(patch, errno.ENOSPC, lambda _: len(server.requests) > 50)
        with pytest.raises(GroundscoreError, match=r"is full, so the run stopped\. Some replies were lost") as raised:
            quietly(groundscore.run, busy.config, direct=True)
    lost = sum(map(int, re.findall(r"(\d+) repl(?:y was|ies were) lost", str(raised.value))))
    assert 0 < lost == len(server.requests) - stored_replies(busy)
    assert len(server.requests) < 150
    assert "results are saved" not in str(raised.value)
    server.answer = lambda *_: BOX
    busy.run()
    assert len(server.requests) == 200 + lost


def test_a_disk_that_has_room_only_for_replies_stops_all_calls_and_loses_none(busy, server, monkeypatch):
    busy.settings["head"] = 'inbox = "predictions/{model}/{benchmark}.jsonl"'
    busy.answers = [{"id": 0, "boxes": [1, 1, 5, 7]}]
    busy.save()

    def once_calls_are_made(target):
        while "/data/scores/" in target and not server.requests:
            time.sleep(0.01)
        return "/data/scores/" in target

    with monkeypatch.context() as patch:
        failing(patch, errno.EDQUOT, once_calls_are_made)
        with pytest.raises(GroundscoreError, match="No reply was lost"):
            quietly(groundscore.run, busy.config, direct=True)
    assert stored_replies(busy) == len(server.requests) < 200


def test_no_paid_call_is_made_on_a_disk_that_is_nearly_full(busy, server):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, 2**19))

    done = subprocess.run(
        [*COMMAND, "run", "--direct"], cwd=busy.folder, preexec_fn=limit_files, capture_output=True, text=True
    )
    assert (done.returncode, len(server.requests)) == (1, 0)
    assert "is full, so the run stopped. No reply was lost." in done.stderr


@pytest.mark.services
def test_a_hangup_stops_a_run_in_good_order_and_calls_without_a_reply_are_told(busy, server):
    release = threading.Event()
    server.answer = lambda text, _: (text != "p0" or release.wait(60)) and BOX
    process = subprocess.Popen(
        [*COMMAND, "run", "--direct", "--model", "mine"], cwd=busy.folder, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )  # fmt: skip
    while len(server.requests) < 100 and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGHUP)
    assert "stopped after 100 calls. 1 had no reply yet" in process.communicate()[1]
    release.set()
    assert stored_replies(busy) == 99


def test_a_passing_fault_while_replies_are_saved_loses_none(busy, server, monkeypatch):
    monkeypatch.setattr(faults, "RETRY_DELAYS_S", [0, 0, 0])
    server.answer = lambda *_: time.sleep(0.06) or BOX
    left = [True] * 3
    failing(monkeypatch, errno.EIO, lambda target: "/journal/" in target and left and left.pop())
    assert busy.run() == (100, 200, 200)
    assert (len(server.requests), left) == (200, [])
    assert busy.sql("SELECT calls, failures FROM runs") == [(200, [])]


def test_gc_keeps_the_replies_of_an_interrupted_run_and_of_the_grace_period(busy, server):
    process = subprocess.Popen([*COMMAND, "run", "--direct"], cwd=busy.folder, stderr=subprocess.DEVNULL)
    while len(server.requests) < 30 and process.poll() is None:
        time.sleep(0.01)
    process.terminate()
    process.wait()
    saved = stored_replies(busy)

    def left_after_gc(*options, status=0):
        cli("gc", "--apply", "--replies", *options, cwd=busy.folder, status=status)
        return stored_replies(busy)

    assert left_after_gc("--grace=0") == saved > 0
    busy.settings["more"] = '[models.lost]\nkind = "python"\ncallable = "nowhere:predict"'
    busy.save()
    assert left_after_gc("--grace=0", status=2) == saved
    busy.settings["more"] = ""
    busy.save()
    assert left_after_gc() == saved
    assert left_after_gc("--grace=0") == sum(request["body"]["model"] == "m" for request in server.requests) < saved


@pytest.mark.parametrize("is_new", [True, False], ids=["new", "copied there"])
def test_a_store_without_hard_links_is_refused_before_any_call(lab, monkeypatch, is_new):
    if not is_new:
        lab.run(model="filed")
        before = snapshot(lab.folder)

    def no_links(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", no_links)
    with pytest.raises(InputError, match=r"store cannot hold a store: its file system has no hard links.*Set `store`"):
        groundscore.run(lab.config, direct=True)
    assert not lab.asked()
    assert not (lab.folder / "store/format.json").exists() if is_new else snapshot(lab.folder) == before


@pytest.mark.parametrize("fault", ["looks first", "overwrites"])
def test_a_backend_that_cannot_create_exclusively_is_refused(lab, fault):
    import fsspec
    from fsspec.implementations.memory import MemoryFileSystem

    class Careless(MemoryFileSystem):
        protocol = "careless"

        def pipe_file(self, path, value, mode="overwrite", **options):
            super().pipe_file(path, value)

    if fault == "looks first":
        Careless.pipe_file = fsspec.AbstractFileSystem.pipe_file
    fsspec.register_implementation("careless", Careless, clobber=True)
    lab.settings["head"] = 'store = "careless://store"'
    lab.save()
    with pytest.raises(InputError, match=r"careless://store cannot hold a store: .* only if (that is )?absent"):
        groundscore.run(lab.config, direct=True)
    assert not lab.asked()
