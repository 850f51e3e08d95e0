"""`score` as a whole process, against the script."""

import json
import math
import sys
from functools import partial
from pathlib import Path

from generate import TENTH_OF_P, L, P
from measuring import GROUNDSCORE, REPEATS, in_turns, process, show


def cached(*files):
    """Read them once, so that every contender finds them in the system's cache."""
    for file in files:
        with file.open("rb", 0) as content:
            while content.read(2**22):
                pass
    return files


def script(workload, models):
    files = cached(workload.truth, *workload.predictions[:models])
    return process(sys.executable, Path(__file__).with_name("script.py"), *files)


def score(workload, models, *options):
    files = cached(workload.truth, *workload.predictions[:models])
    return process(*GROUNDSCORE, "score", *files, "--metrics=giou,ciou", "--by=domain", "--output=json", *options)


def check_equal(figures, peer):
    """`figures` holds (model, subgroup, metric, value)."""
    ours, theirs = {"|".join(figure[:3]): figure[3] for figure in figures}, json.loads(peer.output)
    assert ours.keys() == theirs.keys()
    assert all(math.isclose(ours[name], theirs[name], rel_tol=1e-9) for name in ours)


def _figures(run):
    for row in json.loads(run.output):
        yield row["model"], ",".join(map("=".join, row["group"].items())), row["metric"], row["value"]


def seconds(*runs):
    return " and ".join(f"{run.seconds:.2f}" for run in runs) + " s"


def megabytes(*runs):
    return " and ".join(f"{run.megabytes:,.0f}" for run in runs) + " MB"


def _against_the_script(workload, models, repeats, floor, aim):
    contenders = partial(score, workload, models), partial(score, workload, models, "--ci")
    own, with_ci, peer = in_turns(*contenders, partial(script, workload, models), repeats=repeats)
    check_equal(_figures(own), peer)
    show(f"score on {workload.name}, against the script", peer.seconds / own.seconds, seconds(own, peer), floor, aim)
    ratio = with_ci.seconds / own.seconds
    show("  with --ci, over without", ratio, seconds(with_ci, own), 1.25, 1.1, lower_is_better=True)
    return own, peer


def measure_l():
    score(L.ready(), 1)  # The kernels are compiled once per installation.
    _against_the_script(L, L.models, 2 * REPEATS + 1, 1.6, 2.5)


def measure_p():
    score(TENTH_OF_P.ready(), 1)
    own, peer = _against_the_script(P.ready(), 1, REPEATS, 4, 6)
    ratio = own.megabytes / peer.megabytes
    show("  peak memory, over the script's", ratio, megabytes(own, peer), 0.7, 0.3, lower_is_better=True)
    (tenth,) = in_turns(partial(score, TENTH_OF_P, 1))
    show("  time, over a tenth of P", own.seconds / tenth.seconds, seconds(own, tenth), 11, lower_is_better=True)
    every = score(P, P.models)
    show("  memory with 11 models, over one", every.megabytes / own.megabytes, megabytes(every, own))
