"""How long a plain `run` of a small project waits for its temporary Prefect server."""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from measuring import GROUNDSCORE, in_turns, process, show

_MODELS = 3
_SAMPLES = 200
# The least that anybody waits who uses Prefect without a standing server.
_BARE_FLOW = """
from prefect import flow, task

@task
def one():
    return 1

@flow
def bare():
    return one()

print(bare())
"""
_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_API_URL": "",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}


def _write_project(folder):
    names = ["truth", *(f"in/model{number}/counts" for number in range(_MODELS))]
    for shift, name in enumerate(names):
        rows = (json.dumps({"id": id_, "count": (id_ + shift) % 7}) + "\n" for id_ in range(_SAMPLES))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.jsonl").write_text("".join(rows))
    project = 'inbox = "in/{model}/{benchmark}.jsonl"\n[benchmarks.counts]\npath = "truth.jsonl"'
    (folder / "groundscore.toml").write_text(project)


def _environment(home, fresh):
    if fresh:
        shutil.rmtree(home, ignore_errors=True)
    return _SETTINGS | {"PREFECT_HOME": str(home)}


def _run(folder, *flags, fresh=False):
    shutil.rmtree(folder / "store", ignore_errors=True)
    environment = _environment(folder / "our-prefect", fresh)
    return process(*GROUNDSCORE, "run", "--output", "json", *flags, cwd=folder, env=environment)


def _bare_flow(folder, *, fresh):
    return process(sys.executable, "bare.py", cwd=folder, env=_environment(folder / "bare-prefect", fresh))


def _check_history(home):
    """Every run so far is recorded whole: its ingest, its scores, its publish and its report."""
    with closing(sqlite3.connect(home / "prefect.db")) as history:
        flows = [state for (state,) in history.execute("SELECT state_type FROM flow_run")]
        tasks = [
            state for (state,) in history.execute("SELECT state_type FROM task_run WHERE name != 'publish so far'")
        ]
    assert set(flows) == set(tasks) == {"COMPLETED"}
    assert len(tasks) == len(flows) * (_MODELS + 3)


def measure():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_project(folder)
        (folder / "bare.py").write_text(_BARE_FLOW)
        # The fresh turns leave the homes that the others use.
        for label, fresh in (("fresh", True), ("used", False)):
            plain, direct, bare = in_turns(
                partial(_run, folder, fresh=fresh),
                partial(_run, folder, "--direct"),
                partial(_bare_flow, folder, fresh=fresh),
            )
            assert json.loads(plain.output) == json.loads(direct.output)
            assert bare.output.strip() == "1"
            _check_history(folder / "our-prefect")
            for name, peer in (("--direct", direct), ("a bare Prefect flow", bare)):
                detail = f"{plain.seconds:.1f} and {peer.seconds:.1f} s"
                show(f"plain run, {label} PREFECT_HOME, over {name}", plain.seconds / peer.seconds, detail)
