"""`run` on P: the first one, through Prefect, with more models, with nothing to do, and then a query."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
from generate import FOLDER, TENTH_OF_P, P
from measuring import GROUNDSCORE, REPEATS, in_turns, process, show, standing_server, timed
from scoring import cached, check_equal, megabytes, script, seconds

import groundscore

_QUERY = """SELECT model, domain, sum(intersection_px) / sum(union_px), avg(iou) FROM {}
    WHERE target_share > 0.01 GROUP BY ALL ORDER BY ALL"""


def _run(folder, workload, models, *, afresh=False, api=None):
    if afresh:
        shutil.rmtree(folder / "store", ignore_errors=True)
    cached(workload.truth, *workload.predictions[:models][-1:])
    entries = [f"[models.{file.stem}]\nkind = 'files'\npath = '{file}'" for file in workload.predictions[:models]]
    benchmark = f"[benchmarks.p]\npath = '{workload.truth}'\nmetrics = ['giou', 'ciou']\nby = ['domain']"
    (folder / "groundscore.toml").write_text("\n".join([benchmark, *entries]))
    return process(
        *GROUNDSCORE, "run", *([] if api else ["--direct"]), cwd=folder, env=api and {"PREFECT_API_URL": api}
    )


def _stored_figures(folder):
    with groundscore.connect(folder) as connection:
        query = "SELECT model, subgroup, metric, value FROM metrics WHERE subgroup = '' OR subgroup LIKE 'domain=%'"
        return connection.sql(query).fetchall()


def measure_first_run():
    P.ready(), TENTH_OF_P.ready()
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        folder = Path(scratch)
        on_a_tenth = partial(_run, folder, TENTH_OF_P, 1, afresh=True)
        on_a_tenth()  # The kernels are compiled once per installation.
        tenth, direct, peer = in_turns(on_a_tenth, partial(_run, folder, P, 1, afresh=True), partial(script, P, 1))
        check_equal(_stored_figures(folder), peer)
    show("first run --direct on P, against the script", peer.seconds / direct.seconds, seconds(direct, peer), 2, 3)
    ratio = direct.seconds / tenth.seconds
    show("  time, over a tenth of P", ratio, seconds(direct, tenth), 11, lower_is_better=True)


def _through_prefect(folder):
    first = partial(_run, folder, P, 1, afresh=True)
    with standing_server(folder / "prefect") as api:
        _run(folder, TENTH_OF_P, 1, afresh=True, api=api)
        direct, served = in_turns(first, partial(first, api=api))
    ratio = served.seconds / direct.seconds
    show("  through a Prefect server, over --direct", ratio, seconds(served, direct), 1.3, 1.15, lower_is_better=True)


def _added(folder, number):
    """Adding one model to a store that holds those before it."""

    def add():
        _run(folder, P, number - 1)
        process(*GROUNDSCORE, "gc", "--apply", "--grace=0", cwd=folder)
        return _run(folder, P, number)

    return in_turns(add)[0]


def _query(folder):
    with groundscore.connect(folder) as connection, duckdb.connect(folder / "flat.duckdb") as flat:
        flat.execute(f"SET enable_progress_bar = false; ATTACH '{folder}/store/results.duckdb' AS source (READ_ONLY)")
        flat.execute("CREATE TABLE flat AS FROM source.p; DETACH source; CHECKPOINT")
        view, table = in_turns(
            timed(lambda: connection.sql(_QUERY.format("p")).fetchall()),
            timed(lambda: flat.sql(_QUERY.format("flat")).fetchall()),
            repeats=3 * REPEATS,
        )
    np.testing.assert_allclose(*([row[2:] for row in run.output] for run in (view, table)))
    ratio = view.seconds / table.seconds
    show("subgroup query on 10 models, over a flat table", ratio, seconds(view, table), 3, 1.5, lower_is_better=True)


def measure():
    P.ready(), TENTH_OF_P.ready()
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        folder = Path(scratch)
        _through_prefect(folder)
        first = _added(folder, 1)
        _run(folder, P, 10)
        _query(folder)
        last = _added(folder, 11)
        ratio = last.seconds / first.seconds
        show("adding the 11th model, over the 1st", ratio, seconds(last, first), 1.5, 1.1, lower_is_better=True)
        show("  peak memory", last.megabytes / first.megabytes, megabytes(last, first))
        idle, imports = in_turns(
            partial(process, *GROUNDSCORE, "run", cwd=folder),
            partial(process, sys.executable, "-c", "import polars, duckdb, pyarrow"),
            repeats=3 * REPEATS,
        )
    assert idle.output == "Everything is up to date.\n"
    ratio = idle.seconds / imports.seconds
    show("run with nothing to do, over three imports", ratio, seconds(idle, imports), 1.5, 1, lower_is_better=True)
