"""The metrics of points, on synthetic samples, against dense NumPy and matplotlib's polygons."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.path import Path
from support import encode, overall, quietly, random_mask, square, values, write_rows

import groundscore
from groundscore.geometry.polygons import contains
from groundscore.scoring.statistic import STATISTICS


def test_polygons_that_may_cross_themselves_agree_with_matplotlib():
    random = np.random.default_rng(0)
    for _ in range(100):
        corners, points = random.uniform(0, 10, (random.integers(3, 9), 2)), random.uniform(-1, 11, (50, 2))
        assert np.array_equal(contains(corners, points), Path(corners).contains_points(points))


@pytest.mark.parametrize("field", ["mask", "boxes"])
def test_the_three_metrics_agree_with_a_plain_loop(field):
    random, truth, predictions, expected = np.random.default_rng(1), [], [], []
    for number in range(200):
        dense, boxes = random_mask(random, 6, 8), np.sort(random.integers(0, 9, (random.integers(4), 2, 2)), axis=1)
        points, count = random.integers(-1, 18, (random.integers(4), 2)) / 2, random.integers(3).item() or None
        if field == "mask":
            has_target, target = dense.any(), encode(dense)
            inside = [0 <= x < 8 and 0 <= y < 6 and dense[int(y), int(x)] for x, y in points]
        else:
            has_target, target = len(boxes) > 0, boxes.reshape(-1, 4).tolist()
            inside = [any((low <= point).all() and (point <= high).all() for low, high in boxes) for point in points]
        count = count if has_target else None
        first = inside[0] if inside else not has_target
        expected.append([first, np.mean(inside or 0), len(inside) == count and all(inside) if count else first])
        truth.append({"id": number, "task": "grounding", field: target, "count": count})
        predictions.append({"id": number, "points": points.tolist()})
    found = values(truth, predictions, "point_acc,point_share,point_set_acc")
    assert list(found.values()) == pytest.approx(np.mean(expected, axis=0))


def test_only_an_answer_that_says_so_hits_an_absent_target():
    answers = [{"points": []}, {"boxes": []}, {"mask": square(0, 0, 0, 0)}, {"points": [-1, -1]}, {"error": "down"}]
    answers.append({"mask": square(0, 0, 0, 0), "points": [1, 1]})
    evaluator = groundscore.Evaluator([{"id": at, "mask": square(0, 0, 0, 0)} for at in range(6)], metrics="point_acc")
    batch = {name: [answer.get(name) for answer in answers] for name in ("points", "boxes", "mask", "error")}
    assert evaluator.update(range(6), **batch)["point_hit"].to_list() == [True, True, True, False, False, False]


def test_point_set_acc_covers_rows_that_their_count_makes_counting_samples():
    truth = [{"id": 1, "mask": square(0, 0, 5, 5)}, {"id": 2, "mask": square(0, 0, 5, 5), "count": 2}]
    predictions = [{"id": 1, "points": [[1, 1], [9, 9]]}, {"id": 2, "points": [[1, 1], [9, 9]]}]
    assert values(truth, predictions, "point_set_acc") == {"point_set_acc": 0.5}


def test_scores_of_the_first_version_are_computed_again_only_for_a_model_that_said_nothing_there(tmp_path, monkeypatch):
    write_rows("truth.jsonl", [{"id": 1, "boxes": [0, 0, 5, 5]}, {"id": 2, "boxes": []}])
    write_rows("declines.jsonl", [{"id": 1, "points": [1, 1]}, {"id": 2, "points": []}])
    write_rows("points.jsonl", [{"id": 1, "points": [1, 1]}, {"id": 2, "points": [1, 1]}])
    models = "".join(f'[models.{name}]\nkind = "files"\npath = "{name}.jsonl"\n' for name in ("declines", "points"))
    (tmp_path / "groundscore.toml").write_text(f'{models}[benchmarks.b]\npath = "truth.jsonl"\nmetrics = "point_acc"')
    today = STATISTICS.get("point")

    def as_first_version(pairs):
        able, columns = today.compute(pairs)
        return able, {"point_hit": pa.array(np.array(columns["point_hit"]) & able)}

    first = replace(today, version=1, earlier_versions={}, compute=as_first_version)
    assert first.fingerprint in today.earlier_versions
    with monkeypatch.context() as patch:
        patch.setitem(STATISTICS._built_in, "point", first)
        quietly(groundscore.run, direct=True)
        assert overall(quietly(groundscore.table, model="declines")) == {"point_acc": 0.5}
    assert quietly(groundscore.table)["value"].to_list() == [1, 0.5]
    assert quietly(groundscore.run, direct=True)["scored"] == 2
    table = groundscore.table()
    assert table["value"].to_list() == [1, 0.5] and "|point:v2|" in table["signature"][0]


def test_nae_leaves_out_true_counts_of_zero():
    truth = [{"id": at, "count": count} for at, count in enumerate([4, 10, 0, 2])]
    figure = quietly(groundscore.score, truth, [{"id": at, "count": 5} for at in range(3)], metrics="count_nae")
    assert figure.select("value", "n_scored").row(0) == (pytest.approx((1 / 4 + 5 / 10 + 1) / 3), 3)
