"""A store that a release wrote opens, whole, in every later one. Never write `format-1.zip` again.

It holds a synthetic project: embedded images, a prediction file that was corrected once, a Python model, and a
chat model with a judge, whose server is gone.
"""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import cli, quietly, snapshot

import groundscore
from groundscore.scoring.protocols import PROTOCOLS

NOTHING = {"ingested": 0, "predicted": 0, "scored": 0}


@pytest.fixture
def project(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return tmp_path


def sql(query):
    with groundscore.connect("store") as connection:
        return connection.sql(query).fetchall()


def test_it_answers_queries(project):
    assert sql("SELECT model, ciou(intersection_px, union_px) FROM shapes GROUP BY ALL ORDER BY ALL") == [
        ("chat", 32 / 48),
        ("code", 40 / 128),
        ("filed", 1.0),
    ]
    assert sql("SELECT step, count(*) FROM calls WHERE model = 'chat' GROUP BY ALL ORDER BY ALL") == [
        ("answer", 3),
        ("judge", 1),
    ]
    assert sql("SELECT count(*) FROM truth_masks") == sql("SELECT count(*) FROM runs") == [(2,)]
    with pytest.warns(groundscore.GroundscoreWarning, match="another release read it"):
        assert groundscore.table(metrics="ciou", model="code")["value"].to_list() == [40 / 128]


def upgrade():
    """Only the answers in words are compared again."""
    assert groundscore.plan() == quietly(groundscore.run, direct=True) == NOTHING | {"scored": 3}


def test_an_upgrade_keeps_its_results_and_leaves_nothing_to_do(project):
    figures = "SELECT * EXCLUDE (signature, n_scored, mask_reading) FROM metrics ORDER BY ALL"
    before, figures_before = snapshot("store"), sql(figures.replace(", n_scored, mask_reading", ""))
    upgrade()
    after = snapshot("store")
    # Columns have been added at the end of these.
    for name in ("calls", "scores"):
        after[name] = [row[: len(before[name][0])] for row in after[name]]
    assert after | {"metrics": None} == before | {"metrics": None}
    assert sql(figures) == figures_before
    assert groundscore.plan() == quietly(groundscore.run, direct=True) == NOTHING
    assert cli("check", "--model", "code").stdout == "Nothing to report.\n"


def test_its_database_can_be_built_again(project):
    upgrade()
    before = snapshot("store")
    (project / "store" / "results.duckdb").unlink()
    assert quietly(groundscore.run, direct=True) == NOTHING
    assert snapshot("store") == before


def test_its_keys_and_replies_are_still_recognised(project):
    pq.write_table(pq.read_table("truth.parquet").take([2, 1, 0]), "truth.parquet")
    upgrade()
    config = project / "groundscore.toml"
    config.write_text(config.read_text().replace('"truth.parquet"', '"truth.parquet"\nset = { empty = 0 }'))
    assert quietly(groundscore.run, direct=True) == NOTHING | {"scored": 9}


def stored_files():
    return {file: file.read_bytes() for file in Path("store").rglob("*") if file.is_file()}


def test_reading_it_writes_nothing_and_migrating_it_rewrites_no_data(project):
    before = stored_files()
    quietly(groundscore.table, metrics="boundary_iou")
    quietly(groundscore.plan)
    assert stored_files() == before
    upgrade()
    after = stored_files()
    changed = {file.name for file in before if after.get(file) != before[file] and "leases" not in file.parts}
    assert changed <= {"format.json", "results.duckdb", "results.json", "verified.json"}
    assert json.loads(after[Path("store/format.json")]) == {"version": 2}


KILLED_AT_A_WRITE = """
import itertools, os, shutil, signal
import groundscore
from groundscore.files import atomic

move, writes = atomic.move_into_place, itertools.count()

def move_and_copy(scratch, target, **options):
    move(scratch, target, **options)
    if "/leases/" not in target:
        shutil.copytree("store", f"after-{next(writes)}", ignore=shutil.ignore_patterns("scratch", "leases"))
    if target.endswith("/commits/000000000008.json"):
        os.kill(os.getpid(), signal.SIGKILL)

atomic.move_into_place = move_and_copy
groundscore.run(direct=True)
"""


@pytest.mark.services
def test_a_migration_can_be_killed_after_any_write(project):
    """A killed process leaves the store as its last write did. One is killed for real, at its first commit."""
    figures = quietly(groundscore.table).drop("signature")
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_WRITE], capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    upgrade()
    expected, moments = snapshot("store"), sorted(project.glob("after-*"))
    assert {json.loads((moment / "format.json").read_text())["version"] for moment in moments} == {1, 2}
    for moment in moments:
        shutil.rmtree("store")
        moment.rename("store")
        assert quietly(groundscore.table).drop("signature").equals(figures)
        upgrade()
        assert snapshot("store") == expected


def test_a_model_that_is_not_run_after_the_upgrade_keeps_its_scores(project):
    before = snapshot("store")["scores"]
    quietly(groundscore.run, direct=True, model="code")
    assert [row[: len(before[0])] for row in snapshot("store")["scores"]] == before


def test_it_gains_the_kinds_of_error_without_its_prediction_files(project):
    shutil.rmtree("predictions")
    assert quietly(groundscore.run, direct=True) == NOTHING | {"scored": 3}
    failed = "SELECT model, sample_id, error_kind, sample_score FROM shapes WHERE error_kind IS NOT NULL ORDER BY ALL"
    # The model `code` marks all 64 pixels, of which 16 and 24 are true.
    assert sql(failed) == [("code", "a", "too large", 16 / 64), ("code", "b", "too large", 24 / 64)]


@pytest.mark.parametrize(
    ("change", "pending"),
    [({}, 0), ({"version": 2, "hit": ">"}, 0), ({"rasteriser": "pillow"}, 2), ({"size": 4}, 2)],
    ids=str,
)
def test_masks_of_a_file_that_is_gone_wait_unless_their_rasteriser_is_known_to_be_the_same(
    project, monkeypatch, change, pending
):
    """As if a plug-in had defined the protocol, and had changed along with the upgrade."""
    monkeypatch.setitem(PROTOCOLS._built_in, "default", replace(PROTOCOLS.get("default"), **change))
    shutil.rmtree("predictions")
    quietly(groundscore.run, direct=True)
    assert sql("SELECT count(*) FROM scores WHERE status = 'pending'") == [(pending,)]
