"""Release 0.2.0 wrote `format-2.zip`, which must open, whole, in every later one. Never write it again.

It holds a synthetic project: masks and a question with embedded images, an excluded sample, a subset, COCO detections,
a video, a saved table, a prediction file that was corrected after a `gc`, one that is gone, a Python model, and a chat
model with a strategy and a judge. `table.csv` is what that release printed, and `rows.json` has its tables' sizes.
"""

import io
import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import cli, quietly, snapshot

import groundscore


@pytest.fixture(autouse=True)
def project(tmp_path, server):
    """With a server in place of the one that is gone. No test may call it, or the Python model."""
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path)
    config = tmp_path / "groundscore.toml"
    config.write_text(config.read_text().replace("http://127.0.0.1:9/v1", server.url))
    yield config
    assert (server.take(), (tmp_path / "asked").exists()) == ([], False)


def sql(query):
    with groundscore.connect("store") as connection:
        return connection.sql(query).fetchall()


def assert_whole():
    released = pl.read_csv("table.csv")
    assert_frame_equal(
        pl.read_csv(io.StringIO(cli("table", "--output", "csv").stdout)).select(released.columns), released
    )
    for table, rows in json.loads(Path("rows.json").read_text()).items():
        ((count,),) = sql(f"SELECT count(*) FROM {table}")
        assert count >= rows if table in ("runs", "metric_history") else count == rows, table


def test_it_holds_the_right_figures():
    figures = dict(sql("SELECT concat_ws(' ', benchmark, model, metric), value FROM metrics WHERE subgroup = ''"))
    # The true masks have 16 and 24 pixels, of 64.
    assert figures["shapes code ciou"] == 40 / 128
    assert figures["shapes filed ciou"] == (8 + 24) / 40
    assert figures["shapes gone ciou"] == (8 + 12) / 40
    assert figures["street chat ciou"] == 12 / 28
    assert (figures["shapes chat accuracy"], figures["shapes filed accuracy"]) == (1, 0)
    assert figures["objects filed box_ap"] == figures["objects filed mask_ap"] == 0.5
    assert figures["clips filed j"] == 0.75


def test_it_reads_as_it_was_written_and_a_run_changes_no_figure():
    assert_whole()
    assert quietly(groundscore.run, direct=True)["predicted"] == 0
    assert_whole()


def test_it_is_whole_after_gc_and_without_its_database():
    quietly(groundscore.run, direct=True)
    before = snapshot("store")
    cli("gc", "--apply", "--grace=0")
    Path("store/results.duckdb").unlink()
    quietly(groundscore.run, direct=True)
    assert snapshot("store") == before
    assert_whole()


def test_its_replies_are_found_again_for_a_model_under_a_new_name(project):
    project.write_text(project.read_text() + '[models.again]\nfrom = "refined"\n')
    quietly(groundscore.run, direct=True)
    again, refined = (
        sql(f"SELECT benchmark, subgroup, metric, value FROM metrics WHERE model = '{model}' ORDER BY ALL")
        for model in ("again", "refined")
    )
    assert again == refined != []
