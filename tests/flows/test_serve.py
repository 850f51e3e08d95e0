"""`serve`, its Prefect server and proxies, on real servers and real processes."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from unittest.mock import patch

import httpx
import psutil
import pytest
from chat_server import ChatServer
from s3_server import free_ports
from support import COMMAND, cli

from groundscore import InputError
from groundscore.flows.proxies import bypass_proxy
from groundscore.flows.server import own_server

# The model waits while the file `hold` exists, and needs two seconds to clean up when its process ends.
HOLDS = """
import atexit, time
RUN = os.getppid()
_predict = predict

def predict(request, **args):
    here = Path(__file__).parent
    (here / f"held-{RUN}").touch()
    while (here / "hold").exists():
        time.sleep(0.1)
    return _predict(request, **args)

@atexit.register
def clean_up():
    time.sleep(2)
    Path(__file__).with_name(f"cleaned-{RUN}").touch()
"""


def eventually(check, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def environment(tmp_path):
    """This process has no proxy. For other processes, every proxy is a closed port."""
    without_proxies = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with patch.dict(os.environ, without_proxies, clear=True), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        proxies = dict.fromkeys(("http_proxy", "HTTP_PROXY", "https_proxy", "all_proxy"), proxy)
        yield os.environ | proxies | {"PREFECT_HOME": str(tmp_path / "prefect")}


@contextmanager
def serving(lab, environment, *options):
    """Yields the process and its log."""
    log = lab.folder.parent / "serve.log"
    with log.open("w") as output:
        command = [*COMMAND, "serve", *options]
        process = psutil.Popen(command, cwd=lab.folder, env=environment, stdout=output, stderr=output)
    try:
        yield process, log
    finally:
        print(log.read_text())
        if process.poll() is None:
            process.terminate()
            process.wait(60)


def lines_after_start(log):
    return log.read_text().partition("Prefect's UI: ")[2].splitlines()[1:]


@pytest.mark.services
@pytest.mark.soak
def test_serve_drops_missed_ticks_names_a_killed_run_and_lets_its_last_run_clean_up(lab, environment):
    with (lab.folder / "lab_model.py").open("a") as module:
        module.write(HOLDS)
    (lab.folder / "hold").touch()
    lab.settings["schedule"] = '[schedule]\nevery = "2s"\nquiet_seconds = 0\non_failure = "tee -a told"'
    lab.save()
    environment["PREFECT_SERVER_API_AUTH_STRING"] = "me:secret"
    seen = set()

    def next_held_process():
        (marker,) = eventually(lambda: set(lab.folder.glob("held-*")) - seen)
        seen.add(marker)
        return psutil.Process(int(marker.name.removeprefix("held-")))

    with serving(lab, environment, "--host", "127.0.0.2", "--port", "0") as (process, log):
        ui = eventually(lambda: re.search(r"UI: (http://127\.0\.0\.2:\d+)", log.read_text()))[1]
        assert httpx.get(f"{ui}/ui-settings").json()["api_url"] == "/api"
        assert httpx.post(f"{ui}/api/flow_runs/filter").status_code == 401
        assert "anyone" not in log.read_text()

        def post(path, **body):
            def answer():
                response = httpx.post(f"{ui}/api/{path}", json=body, auth=("me", "secret"), timeout=60)
                # Prefect's server asks its clients to try again when two writes meet in SQLite.
                return response.status_code != 503 and response

            return eventually(answer).raise_for_status().json()

        def has_ingested():
            return ("ingest bench", "COMPLETED") in [(t["name"], t["state_type"]) for t in post("task_runs/filter")]

        def runs(*states):
            query = {"state": {"type": {"any_": states}}, "deployment_id": {"is_null_": False}}
            query["expected_start_time"] = {"before_": datetime.now(UTC).isoformat()}
            return post("flow_runs/filter", flow_runs=query)

        killed = next_held_process()
        (first,) = runs("RUNNING")
        by_hand = post(f"deployments/{first['deployment_id']}/create_flow_run")
        time.sleep(10)
        # The newest tick, the run asked for by hand, and what fell due since the last poll.
        eventually(lambda: len(runs("SCHEDULED")) in (2, 3), timeout_s=30)
        assert lines_after_start(log) == []
        eventually(has_ingested)

        killed.kill()
        cancelled = next_held_process()
        assert [run["id"] for run in runs("CRASHED")] == [first["id"]]
        assert [run["id"] for run in runs("RUNNING")] == [by_hand["id"]]

        post(f"flow_runs/{by_hand['id']}/set_state", state={"type": "CANCELLING"})
        last = next_held_process()
        (renamed,) = runs("CANCELLED")
        assert renamed["id"] == by_hand["id"] and renamed["name"].startswith("lab 20")
        (catching_up,) = runs("RUNNING")

        children = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert not any(map(is_alive, children))
    assert all((lab.folder / f"cleaned-{run.pid}").exists() for run in (cancelled, last))
    assert (
        lab.folder / "told"
    ).read_text() == f"the run {first['name']} crashed. Its process was killed by signal 9.\n"
    said = [line.split(" ", 2)[2] for line in lines_after_start(log)]
    assert [line for line in said if line.startswith(("error: the run ", "Stopped"))] == [
        f"error: the run {first['name']} crashed. Its process was killed by signal 9.",
        f"Stopped the run {renamed['name']}.",
        f"Stopped the run {catching_up['name']}.",
    ]
    assert "Traceback" not in log.read_text()
    with closing(sqlite3.connect(f"{environment['PREFECT_HOME']}/prefect.db")) as history:
        ends = history.execute("SELECT state_type FROM flow_run WHERE name = ?", [catching_up["name"]]).fetchall()
    assert ends == [("CANCELLED",)]


@pytest.mark.services
@pytest.mark.soak
def test_serve_reports_an_outage_of_a_configured_api_once_and_waits_for_its_end(lab, environment):
    lab.settings["schedule"] = '[schedule]\ncron = "0 0 29 2 *"'
    lab.save()
    (port,) = free_ports(1)
    environment["PREFECT_API_URL"] = f"http://localhost:{port}/api"
    with ExitStack() as stack:
        with own_server(temporary=True, port=port):
            process, log = stack.enter_context(serving(lab, environment))
            eventually(lambda: "UI: " in log.read_text())
        eventually(lambda: lines_after_start(log))
        with own_server(temporary=True, port=port):
            eventually(lambda: "answers again" in log.read_text())
            process.terminate()
            assert process.wait(30) == 0
    outage, _ = lines_after_start(log)
    assert "error: the Prefect API does not answer" in outage


@pytest.mark.services
def test_dask_workers_record_their_tasks_in_spite_of_a_proxy_and_a_password(lab, environment):
    lab.settings["cluster"] = "[cluster]\nworkers = 1"
    lab.save()
    cli("run", cwd=lab.folder, env=environment | {"PREFECT_SERVER_API_AUTH_STRING": "me:secret"})
    with closing(sqlite3.connect(f"{environment['PREFECT_HOME']}/prefect.db")) as history:
        tasks = history.execute("SELECT state_type FROM task_run WHERE name LIKE '% bench'").fetchall()
    assert tasks == [("COMPLETED",)] * 4


OWNS_A_SERVER = """
import os, time
from groundscore.flows.server import own_server

with own_server(temporary=True) as api_url:
    fork = os.fork()
    if fork:
        print(api_url, fork, flush=True)
    time.sleep(300)
"""


@pytest.mark.services
def test_the_server_outlasts_signals_but_not_a_killed_parent_whose_fork_lives_on(environment):
    with psutil.Popen([sys.executable, "-c", OWNS_A_SERVER], env=environment, stdout=subprocess.PIPE) as parent:
        api_url, fork = parent.stdout.readline().decode().split()
        (server,) = (child for child in parent.children() if child.pid != int(fork))
        try:
            server.send_signal(signal.SIGINT)
            server.terminate()
            time.sleep(1)
            assert httpx.get(f"{api_url}/health").json() is True
            parent.kill()
            eventually(lambda: not is_alive(server), timeout_s=15)
        finally:
            parent.kill()
            os.kill(int(fork), signal.SIGKILL)


def test_an_address_that_cannot_be_bound_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for host, message in [("127.0.0.1", f"port {port} is taken"), ("a..b", 'cannot listen on "a..b"')]:
            with pytest.raises(InputError, match=message), own_server(temporary=True, host=host, port=port):
                pass


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("127.0.0.1", "127.0.0.1")),
        ({"NO_PROXY": "a.invalid, b.invalid"}, ("a.invalid,b.invalid,127.0.0.1",) * 2),
        ({"no_proxy": "a.invalid", "NO_PROXY": "b.invalid"}, ("a.invalid,127.0.0.1", "b.invalid,127.0.0.1")),
        ({"no_proxy": "*"}, ("*", None)),
    ],
)
def test_the_users_own_no_proxy_entries_are_kept(environment, given, expected):
    os.environ |= given | {"http_proxy": environment["http_proxy"]}
    bypass_proxy("127.0.0.1")
    assert (os.environ.get("no_proxy"), os.environ.get("NO_PROXY")) == expected


def test_only_a_chat_model_on_loopback_is_reached_without_the_proxy(chat_lab, server, environment):
    with ChatServer() as proxy:
        os.environ["http_proxy"] = proxy.url.removesuffix("/v1")
        chat_lab.run()
        assert (len(server.take()), len(proxy.take())) == (12, 0)
        chat_lab.settings["mine"] = '[models.mine]\nkind = "chat"\nbase_url = "http://far.invalid/v1"\nmodel = "far"'
        chat_lab.save()
        chat_lab.run()
        assert (len(server.take()), len(proxy.take())) == (0, 12)
