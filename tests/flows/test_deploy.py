"""The files in deploy/, as far as they can be run without Docker or systemd."""

import os
import shutil
import subprocess
import sys

import pytest
import yaml
from support import ROOT, cli

from groundscore.flows.server import own_server

DEPLOY = ROOT / "deploy"


@pytest.mark.services
@pytest.mark.soak
def test_the_compose_files_worker_deploys_and_runs_the_flow(lab, tmp_path):
    deployments = (DEPLOY / "prefect.yaml").read_text().replace("/project/groundscore.toml", str(lab.config))
    (tmp_path / "prefect.yaml").write_text(deployments)
    command = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["worker"]["command"]
    script = command[-1].replace("/opt/groundscore", str(tmp_path))
    script = script.replace("exec ", "prefect deployment run groundscore/nightly && exec ") + " --run-once"
    with own_server(temporary=False) as api_url:
        env = os.environ | {"PREFECT_API_URL": api_url, "PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}"}
        done = subprocess.run([*command[:-1], script], env=env, cwd=lab.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert lab.sql("SELECT executor, scored FROM runs") == [("prefect", 24)], done.stdout + done.stderr
    assert (lab.folder / "report.html").exists()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_the_systemd_unit_is_valid(tmp_path):
    unit = tmp_path / "groundscore.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/groundscore/.venv", sys.prefix))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, unit.name in verified.stderr) == (0, False), verified.stderr


@pytest.mark.services
@pytest.mark.soak
def test_an_absent_dask_scheduler_is_named(lab, tmp_path):
    from s3_server import free_ports

    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    lab.settings["cluster"] = f'[cluster]\naddress = "{address}"'
    lab.save()
    env = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s", "PREFECT_HOME": str(tmp_path / "prefect")}
    assert f"no Dask scheduler answers at {address}" in cli("run", cwd=lab.folder, env=env, status=1).stderr
