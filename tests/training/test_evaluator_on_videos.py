"""The Evaluator on synthetic videos, against J from dense arrays."""

import filming
import numpy as np
import pytest
from support import encode, overall, quietly, write_rows

import groundscore

TRUE = np.stack([filming.true_masks(5, shift) for shift in range(3)])  # (videos, objects, frames, height, width)
PREDICTED = np.roll(TRUE, 2, axis=-1)
PREDICTED[1, 1, 2:] = PREDICTED[2] = False
IDS = ["a", "b", "c"]
PROTOCOL = "davis-unsupervised"


def as_label_maps(masks):
    return masks[:, 0] + 2 * masks[:, 1]


def expected_j():
    return ((TRUE & PREDICTED).sum(axis=(3, 4)) / (TRUE | PREDICTED).sum(axis=(3, 4))).mean()


@pytest.mark.parametrize(
    ("answer", "options", "ending"),
    [
        ({"tracks": PREDICTED}, {}, "parquet"),
        ({"label_maps": as_label_maps(PREDICTED)}, {}, "jsonl"),
        ({"tracks": np.where(PREDICTED, 3.0, -3.0)}, {"threshold": 0}, "jsonl"),
    ],
)
def test_tracks_and_label_maps_are_scored_and_saved(tmp_path, answer, options, ending):
    rows = [
        {"id": id_, "tracks": [list(map(encode, one)) for one in masks]} for id_, masks in zip(IDS, TRUE, strict=True)
    ]
    truth = write_rows(tmp_path / "truth.jsonl", rows)
    evaluator = groundscore.Evaluator(truth, protocol=PROTOCOL, **options)
    for part in (slice(2), slice(2, 3)):
        evaluator.update(IDS[part], **{name: values[part] for name, values in answer.items()})
    figures = evaluator.compute()
    assert figures["j"] == pytest.approx(expected_j()) and figures["coverage"] == 1
    evaluator.save(tmp_path / f"saved.{ending}")
    again = quietly(groundscore.score, truth, tmp_path / f"saved.{ending}", protocol=PROTOCOL)
    assert overall(again) == {name: figures[name] for name in ("jf", "j", "f")} and set(again["n_ok"]) == {3}


@pytest.mark.parametrize("truth", [{"tracks": TRUE}, {"label_maps": as_label_maps(TRUE)}])
def test_the_truth_may_come_with_each_batch(truth):
    evaluator = groundscore.Evaluator(protocol=PROTOCOL)
    evaluator.update(IDS, tracks=PREDICTED, truth=truth)
    assert evaluator.compute()["j"] == pytest.approx(expected_j())
