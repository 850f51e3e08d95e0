"""SA-Co's videos, on synthetic files in the authors' layout, against the dense oracle of `saco_files.py`."""

from pathlib import Path

import pytest
from saco_files import random_videos, save, video_figures
from support import overall, quietly, real_data, values, with_warnings

import groundscore

ALL = ["cgf1", "pmf1", "il_mcc", "box_cgf1", "box_pmf1", "box_il_mcc"]


def write(truths, predictions):
    for letter, truth in zip("abc", truths, strict=False):
        save(f"gt_{letter}.json", truth)
    return "gt_a.json", save("m.json", predictions)


@pytest.mark.parametrize(("seed", "annotators"), [(0, 1), (1, 3)])
def test_all_figures_equal_the_oracles(seed, annotators):
    truths, predictions = random_videos(seed, 10, annotators)
    others = {"annotators": "gt_[bc].json"} if annotators > 1 else {}
    frame, warned = with_warnings(groundscore.score, *write(truths, predictions), metrics=ALL, set=others)
    assert not warned and overall(frame) == pytest.approx(video_figures(truths, predictions), abs=1e-12)
    assert frame["signature"][0].startswith("saco-video|") and min(frame["value"]) > 0


def test_the_authors_figures_on_their_own_example():
    found = values(real_data("saco-video", "truth.json"), real_data("saco-video", "predictions.json"))
    assert found == pytest.approx({"cgf1": 0.200076, "pmf1": 0.305622, "il_mcc": 0.654654}, abs=5e-7)


def test_our_own_rows_and_files_of_boxes_alone_count_alike():
    truths, predictions = random_videos(2, 4, 1)
    truth, expected = write(truths, predictions)[0], video_figures(truths, predictions)
    own = {f"{video}/{phrase}": {"tracks": [], "scores": []} for video in range(4) for phrase in range(5)}
    for row in predictions:
        own[f"{row['video_id']}/{row['category_id']}"]["tracks"].append(row["segmentations"])
        own[f"{row['video_id']}/{row['category_id']}"]["scores"].append(row["score"])
    assert values(truth, [{"id": id_, **row} for id_, row in own.items()])["cgf1"] == pytest.approx(expected["cgf1"])
    only_boxes = [{name: value for name, value in row.items() if name != "segmentations"} for row in predictions]
    assert values(truth, only_boxes, "cgf1,box_cgf1") == {"cgf1": None, "box_cgf1": pytest.approx(expected["box_cgf1"])}


def test_a_short_track_is_an_invalid_prediction_and_a_pair_that_was_not_asked_is_named():
    truths, predictions = random_videos(3, 2, 1)
    predictions[0]["segmentations"].pop()
    _, warned = with_warnings(groundscore.score, *write(truths, [*predictions, predictions[1] | {"category_id": 77}]))
    assert "1 invalid" in warned and "it has 2 frames, but the video has 3" in warned and "unknown ids: 0/77" in warned


def test_a_project_rescores_one_changed_pair_and_agrees_with_sql():
    truths, predictions = random_videos(4, 4, 2)
    write(truths, predictions)
    Path("bad.txt").write_text("0/0\n")
    Path("groundscore.toml").write_text(
        '[benchmarks.bench]\npath = "gt_a.json"\nset = { annotators = "gt_b.json" }\nexclude = "bad.txt"\n'
        '[models.m]\nkind = "files"\npath = "m.json"'
    )
    assert quietly(groundscore.run, direct=True)["scored"] == 19
    assert quietly(groundscore.run, direct=True)["scored"] == 0
    truths[1]["annotations"].append(truths[1]["annotations"][-1] | {"iscrowd": 0})
    write(truths, predictions)
    assert quietly(groundscore.run, direct=True)["scored"] == 1
    expected = video_figures(truths, predictions, lambda pair: pair["video_id"] or pair["category_id"])["cgf1"]
    assert overall(quietly(groundscore.table))["cgf1"] == pytest.approx(expected)
    with groundscore.connect() as connection:
        query = "SELECT cgf1(concept_ious, concept_predicted, concept_true), count(DISTINCT cluster) FROM bench"
        assert connection.sql(query).fetchall() == [(pytest.approx(expected), 4)]


def test_a_score_may_stand_in_its_track_and_normalised_boxes_are_noticed():
    truths, predictions = random_videos(2, 4, 1)
    truth, expected = write(truths, predictions)[0], video_figures(truths, predictions)["cgf1"]
    own = {f"{video}/{phrase}": [] for video in range(4) for phrase in range(5)}
    for row in predictions:
        own[f"{row['video_id']}/{row['category_id']}"].append({"masks": row["segmentations"], "score": row["score"]})
    assert values(truth, [{"id": id_, "tracks": tracks} for id_, tracks in own.items()])["cgf1"] == pytest.approx(
        expected
    )
    tiny = [row | {"bboxes": [[0.1, 0.1, 0.5, 0.5]] * len(row["bboxes"])} for row in predictions]
    assert "within about 1" in with_warnings(groundscore.score, truth, tiny)[1]
