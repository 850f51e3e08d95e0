"""Runs the benchmarks: all of them, or the groups that are named. `docs/performance.md` has the method."""

import subprocess
import sys
from pathlib import Path

GROUPS = {
    "kernel": "kernel.measure",
    "score-l": "scoring.measure_l",
    "score-p": "scoring.measure_p",
    "coco": "coco_ap.measure",
    "video": "video.measure",
    "evaluator": "evaluator.measure",
    "first-run": "projects.measure_first_run",
    "runs": "projects.measure",
    "models": "many_models.measure",
    "growth": "growth.measure",
    "analysis": "analyses.measure",
    "first-wait": "first_wait.measure",
    "explorer": "explorer.measure",
    "extremes": "extremes.measure",
    "chat": "chat_throughput.measure",
}

if __name__ == "__main__":
    if set(sys.argv[1:]) - GROUPS.keys():
        raise SystemExit(f"The groups are: {' '.join(GROUPS)}")
    for group in sys.argv[1:] or GROUPS:
        # A process each, since a child's peak memory starts from its parent's.
        code = f"import {GROUPS[group].partition('.')[0]}; {GROUPS[group]}()"
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)
