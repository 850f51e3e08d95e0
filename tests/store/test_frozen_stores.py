"""A store that a release wrote opens, whole, in every later one. Never write `format-1.zip` again.

It holds a synthetic project: embedded images, a prediction file that was corrected once, a Python model, and a
chat model with a judge, whose server is gone.
"""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import cli, quietly, snapshot

import groundscore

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
    figures = "SELECT * EXCLUDE (signature, n_scored) FROM metrics ORDER BY ALL"
    before, figures_before = snapshot("store"), sql(figures.replace(", n_scored", ""))
    upgrade()
    after = snapshot("store")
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
