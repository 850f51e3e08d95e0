"""Timing whole processes, and printing a figure beside its targets."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

REAL_DATA = Path(os.environ.get("GROUNDSCORE_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
REPEATS = int(os.environ.get("REPEATS", 3))
GROUNDSCORE = [sys.executable, "-m", "groundscore"]


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str = ""


def process(*command, cwd=None, env=None):
    """One process's wall time and peak resident memory."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=os.environ | (env or {}), stdout=output, stderr=errors
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        if child.returncode:
            raise SystemExit(f"{command} failed:\n{errors.read()}")
        return Run(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read())


def in_turns(*contenders, repeats=REPEATS):
    """Each one's median run. They take turns, so that a busy moment of the machine falls on all of them."""
    rounds = [[contender() for contender in contenders] for _ in range(repeats)]
    return [
        Run(statistics.median(r.seconds for r in runs), statistics.median(r.megabytes for r in runs), runs[0].output)
        for runs in zip(*rounds, strict=True)
    ]


def standing_server(home):
    """A Prefect server with a history of its own, which gives its API's URL. Prefect must not be imported yet."""
    os.environ["PREFECT_HOME"] = str(home)
    from groundscore.flows.server import own_server

    return own_server(temporary=False)


def timed(function):
    def contender():
        began = time.perf_counter()
        output = function()
        return Run(time.perf_counter() - began, 0, output)

    return contender


def show(measure, ratio, detail, floor=None, aim=None, *, lower_is_better=False):
    def meets(target):
        return target is not None and (ratio <= target if lower_is_better else ratio >= target)

    verdict = "aim met" if meets(aim) else "floor met" if meets(floor) else "MISSED" if floor else ""
    print(f"{measure:<62} {ratio:>9,.2f}x  {verdict:<10} {detail}", flush=True)
