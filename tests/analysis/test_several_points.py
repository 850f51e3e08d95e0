"""A benchmark that is ranked by all of a sample's points has its samples judged by them too. Synthetic data."""

from pathlib import Path

import duckdb
import pytest
from support import quietly, write_rows

import groundscore
from groundscore.reports.figures.captions import prediction_caption

IN, ALSO_IN, OUT = [12, 12], [14, 14], [90, 90]
POINTS = [[IN, ALSO_IN], [IN], [IN, ALSO_IN, IN], [IN, OUT], [OUT, OUT], []]


@pytest.mark.parametrize(
    ("metric", "kinds", "caption"),
    [
        ("point_set_acc", ["missed instances", "extra instances", "wrong object"], "✗ wrong, 2 points"),
        ("point_share", [None, None, "extra instances"], "inside 50.0%, 2 points"),
    ],
)
def test_failures_and_captions_follow_the_first_metric(metric, kinds, caption):
    sample = {"task": "grounding", "width": 100, "height": 100, "boxes": [10, 10, 20, 20], "count": 2}
    write_rows("truth.jsonl", [sample | {"id": at} for at in range(len(POINTS))])
    write_rows("m.jsonl", [{"id": at, "points": points} for at, points in enumerate(POINTS)])
    Path("groundscore.toml").write_text(
        f'[benchmarks.b]\npath = "truth.jsonl"\nmetrics = ["{metric}"]\n[models.m]\nkind = "files"\npath = "m.jsonl"'
    )
    quietly(groundscore.run, direct=True)
    with duckdb.connect("store/results.duckdb", read_only=True) as database:
        rows = database.sql("SELECT error_kind, sample_score FROM scores ORDER BY sample_id").fetchall()
    assert [kind for kind, _ in rows] == [None, *kinds, "wrong object", "false absence"]
    assert sum(score for _, score in rows) / len(rows) == pytest.approx(quietly(groundscore.table)["value"][0])
    drawn = quietly(groundscore.sample, "b", "3")
    assert prediction_caption(drawn, drawn.predictions["m"], {}).below == caption
