"""The flows against real Prefect servers."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import cli, snapshot

from groundscore.flows.server import own_server


@pytest.mark.services
def test_a_run_on_the_temporary_server_leaves_a_whole_history_and_a_quiet_console(lab, tmp_path):
    (lab.folder / "fail-s1").touch()
    home = {"PREFECT_HOME": str(tmp_path / "prefect")}
    run = cli("run", "--output", "json", cwd=lab.folder, env=home, status=1)
    assert json.loads(run.stdout) == {"ingested": 12, "predicted": 12, "scored": 24}
    assert " | INFO" not in run.stderr
    with closing(sqlite3.connect(tmp_path / "prefect" / "prefect.db")) as history:
        assert dict(history.execute("SELECT name, state_type FROM task_run WHERE name != 'publish so far'")) == {
            "ingest bench": "COMPLETED",
            "predict mine on bench": "FAILED",
            "score filed on bench": "COMPLETED",
            "score mine on bench": "COMPLETED",
            "publish": "COMPLETED",
            "report": "COMPLETED",
        }
        ((name, state),) = history.execute("SELECT name, state_type FROM flow_run")
        assert (name[:6], state) == ("lab 20", "FAILED")
        ((table,),) = history.execute("SELECT data FROM artifact")
    assert "| mine |" in table
    assert run.stderr.count("hint: ") == 1
    assert "add --direct" in run.stderr
    # That memo would keep the user's own server from ever registering its blocks.
    assert not (tmp_path / "prefect" / "memo_store.toml").exists()

    (lab.folder / "fail-s1").unlink()
    again = cli("run", "--output", "json", cwd=lab.folder, env=home)
    assert json.loads(again.stdout) == {"ingested": 0, "predicted": 1, "scored": 1}
    assert "start a temporary Prefect server" in again.stderr
    assert "hint: " not in again.stderr
    assert snapshot(lab.folder) == lab.fresh_snapshot()


STARTS_EARLY = """
import sys, psutil
from groundscore.flows.server_control import server_started_early

with server_started_early() as server:
    print(len(psutil.Process().children()), "prefect" in sys.modules)
    from groundscore.flows.server import prefect_api
    from groundscore.pipeline.progress import Progress

    with prefect_api(Progress(), server):
        print(len(psutil.Process().children()))
"""


@pytest.mark.services
def test_a_server_starts_before_prefect_is_imported_and_is_dropped_if_a_profile_names_an_api(tmp_path):
    def children(**variables):
        environment = os.environ | {"PREFECT_HOME": str(tmp_path)} | variables
        return subprocess.check_output([sys.executable, "-c", STARTS_EARLY], env=environment, text=True).split()

    with own_server(temporary=True) as api_url:
        assert children(PREFECT_API_URL=api_url) == ["0", "False", "0"]
        (tmp_path / "profiles.toml").write_text(f'active = "lab"\n[profiles.lab]\nPREFECT_API_URL = "{api_url}"')
        assert children() == ["1", "False", "0"]
    assert not (tmp_path / "prefect.db").exists()


@pytest.mark.services
def test_a_server_that_dies_as_it_starts_is_quoted(lab, tmp_path):
    (tmp_path / "prefect.db").write_text("This is not a database. " * 100)
    run = cli("run", cwd=lab.folder, env={"PREFECT_HOME": str(tmp_path)}, status=1)
    assert "Prefect's server did not start" in run.stderr
    assert "(no answer)" not in run.stderr


def test_an_api_that_does_not_answer_is_named(lab):
    import socket

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        api = {"PREFECT_API_URL": f"http://127.0.0.1:{closed.getsockname()[1]}/api", "PREFECT_CLIENT_MAX_RETRIES": "0"}
        assert "--direct" in cli("run", cwd=lab.folder, env=api, status=1).stderr
