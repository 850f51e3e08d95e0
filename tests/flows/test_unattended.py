"""Schedules and clusters, on real Prefect servers and real Dask workers."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from itertools import pairwise

import httpx
import pytest
from support import COMMAND, cli, snapshot, write_rows

from groundscore import GroundscoreError
from groundscore.pipeline.evaluation import run_direct
from groundscore.pipeline.progress import Progress
from groundscore.project.project import Project
from groundscore.project.survey import Scope, take_survey


def eventually(check, timeout_s=240):
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        try:
            if found := check():
                return found
        except GroundscoreError:
            pass
        time.sleep(0.3)
    pytest.fail("it never happened")


@pytest.mark.services
def test_serve_scores_what_lands_in_the_inbox_and_outlives_a_failed_run(lab, tmp_path):
    lab.settings["schedule"] = '[schedule]\nevery = "8s"\nquiet_seconds = 1'
    lab.save()
    log = tmp_path / "serve.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*COMMAND, "serve", "--port", "0"], cwd=lab.folder, stdout=output, stderr=output,
            env=os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")},
        ) as serving,
    ):  # fmt: skip
        try:
            ui = eventually(lambda: re.search(r"UI: (\S+)", log.read_text()))[1]
            assert "<html" in httpx.get(ui, follow_redirects=True).text.lower()

            def read(what, **query):
                return httpx.post(f"{ui}/api/{what}/filter", json=query, timeout=60).json()

            def ticks(*states):
                runs = read("flow_runs", flow_runs={"state": {"type": {"any_": states}}}, sort="START_TIME_ASC")
                return [run for run in runs if run["deployment_id"]]

            eventually(lambda: ticks("COMPLETED"))
            lab.config.write_text("not toml")
            eventually(lambda: ticks("FAILED"))
            lab.save()
            write_rows(lab.folder / "predictions/night/bench.jsonl", lab.answers)
            eventually(lambda: lab.sql("SELECT 1 FROM bench WHERE model = 'night'"))
            eventually(lambda: "0 scored" in ticks("COMPLETED")[-1]["state"]["message"].split(", "))
            assert lab.sql("SELECT ingested, predicted, scored FROM runs ORDER BY started_at") == [
                (12, 12, 24),
                (0, 0, 12),
            ]
            assert "Ingested 0, predicted 0, scored 12." in log.read_text()
            assert "is not valid TOML" in log.read_text()
            assert "Traceback" not in log.read_text()
            assert "night" in (lab.folder / "report.html").read_text()
            assert "| night |" in read("artifacts", sort="CREATED_DESC")[0]["data"]
            tasks = [task for task in read("task_runs") if task["name"].endswith(" bench")]
            assert [task["state_type"] for task in tasks] == ["COMPLETED"] * 5
            assert all(a["end_time"] <= b["start_time"] for a, b in pairwise(ticks("COMPLETED", "FAILED")))
        finally:
            serving.send_signal(signal.SIGTERM)
            print(log.read_text()[-3000:])


@pytest.mark.services
def test_a_scheduled_run_never_publishes_a_half_written_file(lab):
    lab.run()
    file = write_rows(lab.folder / "predictions/slow/bench.jsonl", lab.answers[:6])
    finishing = threading.Timer(2, lambda: write_rows(file, lab.answers))
    finishing.start()
    outcomes = [run_direct(take_survey(Project(lab.config), Scope(quiet_s=4)), Progress()) for _ in range(2)]
    assert not any(outcome.failures for outcome in outcomes)
    assert lab.sql("SELECT DISTINCT n_ok FROM metric_history WHERE model = 'slow' AND subgroup = ''") == [(12,)]


DIES_ONCE = """
import signal
_predict = predict

def predict(request, **args):
    here = Path(__file__).parent
    with open(here / "pids.log", "a") as log:
        log.write(f"{os.getppid()}\\n")
    if request.id == "s6" and (here / "doomed").exists():
        (here / "doomed").unlink()
        os.kill(os.getppid(), signal.SIGKILL)  # Dask's worker, which started the model's process.
    return _predict(request, **args)
"""


@pytest.mark.services
@pytest.mark.soak
def test_two_dask_workers_on_an_s3_store_give_the_direct_tables_even_if_one_is_killed(lab, s3, tmp_path):
    with (lab.folder / "lab_model.py").open("a") as module:
        module.write(DIES_ONCE)
    lab.settings["twin"] = '[models.twin]\nfrom = "mine"'  # Its shards wait for the lease of the other's.
    lab.save()
    expected = lab.fresh_snapshot()
    (lab.folder / "doomed").touch()
    lab.settings |= {"head": f'store = "{s3[1]}"\n{lab.settings["head"]}', "cluster": "[cluster]\nworkers = 2"}
    lab.save()
    run = cli("run", "--output", "json", cwd=lab.folder, env={"PREFECT_HOME": str(tmp_path / "prefect")})
    assert json.loads(run.stdout)["scored"] == 36
    assert not (lab.folder / "doomed").exists()
    assert len(set((lab.folder / "pids.log").read_text().split())) >= 2
    assert snapshot(lab.config) == expected
    assert lab.sql("SELECT executor FROM runs") == [("dask",)]
    with closing(sqlite3.connect(tmp_path / "prefect" / "prefect.db")) as history:
        assert set(history.execute("SELECT state_type FROM task_run")) == {("COMPLETED",)}
        shards = {
            id_.replace("-", "")
            for (id_,) in history.execute("SELECT id FROM task_run WHERE name LIKE 'predict mine%'")
        }
        ((inputs,),) = history.execute("SELECT task_inputs FROM task_run WHERE name = 'score mine on bench'")
    assert {one["id"].replace("-", "") for one in json.loads(inputs)["wait_for"]} == shards
    assert len(shards) == 4

    # Each shard hands on only what its own samples need.
    lab.asked()
    lab.truth[7]["prompt"] = "the dark part"
    (lab.folder / "predictions/torn").mkdir()
    (lab.folder / "predictions/torn/bench.jsonl").write_text("{oops\n{}\n")
    lab.save()
    run = cli("run", cwd=lab.folder, env={"PREFECT_HOME": str(tmp_path / "prefect")}, status=1)
    assert "error: torn on bench: " in run.stderr
    assert lab.asked() == ["s7"]
    stored = snapshot(lab.config)
    shutil.rmtree(lab.folder / "predictions/torn")
    lab.settings["head"] = lab.settings["head"].partition("\n")[2]
    lab.save()
    assert stored == lab.fresh_snapshot()
