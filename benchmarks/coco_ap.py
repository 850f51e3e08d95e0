"""COCO's figures at COCO's size, as whole processes, against hotcoco."""

import json
import math
import sys
from functools import partial
from pathlib import Path

import coco_workload
from measuring import GROUNDSCORE, REPEATS, in_turns, process, show
from scoring import cached, megabytes, seconds

_TARGETS = {"box": (2.5, 1), "mask": (1.5, 0.7)}
_PEERS_NAMES = {"box": "bbox", "mask": "segm"}


def _compare(shape):
    files = cached(coco_workload.TRUTH, coco_workload.RESULTS[shape])
    score = partial(process, *GROUNDSCORE, "score", *files, "--output=json")
    hotcoco = partial(process, sys.executable, Path(__file__).with_name("coco_peer.py"), *files, _PEERS_NAMES[shape])
    ours = {f"{shape} AP": [f"--metrics={shape}_ap"], "  all twelve figures": [f"--metrics=coco_{shape}"]}
    if shape == "box":  # hotcoco never draws the true polygons for these.
        ours["  with the true masks unread"] = ["--metrics=box_ap", "--truth-map=mask="]
    score()  # The kernels are compiled once per installation.
    *runs, peer = in_turns(*(partial(score, *flags) for flags in ours.values()), hotcoco, repeats=2 * REPEATS - 1)
    expected = json.loads(peer.output.splitlines()[-1])
    for name, run in zip(ours, runs, strict=True):
        figures = zip(json.loads(run.output), expected if "twelve" in name else expected[:1], strict=True)
        assert all(math.isclose(figure["value"], value, rel_tol=1e-9) for figure, value in figures)
        detail = f"{seconds(run, peer)}, {megabytes(run, peer)}"
        show(f"{name}, over hotcoco", run.seconds / peer.seconds, detail, *_TARGETS[shape], lower_is_better=True)


def measure():
    coco_workload.ready()
    for shape in _TARGETS:
        _compare(shape)
