"""Each metric against its definition, written out on dense arrays."""

import itertools

import numpy as np
import pytest
from scipy.ndimage import binary_erosion
from support import encode, overall, quietly, random_mask, square, values, with_warnings

import groundscore


def dense_case(seed, count=60):
    random = np.random.default_rng(seed)
    cases = []
    for _ in range(count):
        size = random.integers(20, 90, 2)
        parts = [random_mask(random, *size) for _ in range(random.integers(1, 4))]
        ignore = random_mask(random, *size) & (random.random() < 0.3)
        cases.append((random_mask(random, *size), parts if random.random() < 0.9 else None, ignore))
    truth = [
        {"id": at, "mask": encode(true), "ignore": encode(ignore), "label": f"c{at % 4}"}
        for at, (true, _, ignore) in enumerate(cases)
    ]
    predictions = [{"id": at, "mask": list(map(encode, parts))} for at, (_, parts, _) in enumerate(cases) if parts]
    return cases, truth, predictions


@pytest.mark.parametrize(("empty", "size"), [(1, "native"), (0, "native"), (1, 37)])
def test_mask_metrics_follow_their_definitions(empty, size):
    cases, truth, predictions = dense_case(empty)

    def stretch(dense):
        if size == "native":
            return dense
        return dense[np.arange(size) * dense.shape[0] // size][:, np.arange(size) * dense.shape[1] // size]

    def band(dense):
        reach = max(1, round(0.02 * np.hypot(*dense.shape)))
        return dense & ~binary_erosion(dense, np.ones((3, 3)), iterations=reach)

    rows = []
    for true, parts, ignore in cases:
        t, p, keep = stretch(true), stretch(np.any(parts, axis=0) if parts else true & False), ~stretch(ignore)
        counts = [t & p, t | p, ~t & ~p, ~t | ~p, band(t) & band(p), band(t) | band(p)]
        rows.append([(pixels & keep).sum() for pixels in counts] + [parts is not None])
    i, u, back_i, back_u, band_i, band_u, answered = np.array(rows).T
    iou = np.where(u > 0, i / np.maximum(u, 1), empty * answered)
    expected = {
        "ciou": i.sum() / u.sum(),
        "giou": iou.mean(),
        "prec@0.5": (iou >= 0.5).mean(),
        "dice": np.where(u > 0, 2 * i / np.maximum(i + u, 1), iou).mean(),
        "class_miou": np.mean([i[c::4].sum() / u[c::4].sum() for c in range(4)]),
        "fb_iou": (i.sum() / u.sum() + back_i.sum() / back_u.sum()) / 2,
        "boundary_iou": np.where(band_u > 0, band_i / np.maximum(band_u, 1), empty * answered).mean(),
    }
    assert values(truth, predictions, list(expected), set={"empty": empty, "size": size}) == pytest.approx(expected)


def test_matched_metrics_use_the_best_assignment():
    random = np.random.default_rng(0)

    def some_boxes():
        corner = random.integers(0, 12, (random.integers(0, 5), 2))
        return np.hstack([corner, corner + random.integers(3, 9, corner.shape)]).tolist()

    def iou(a, b):
        shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
        return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)

    pairs, best = [(some_boxes(), some_boxes()) for _ in range(60)], []
    for few, many in (sorted(pair, key=len) for pair in pairs):
        sums = (sum(map(iou, few, chosen)) for chosen in itertools.permutations(many, len(few)))
        best.append(max(sums) / len(many) if many else 1.0)

    def rows(side, field):
        shape = {"boxes": lambda box: box, "mask": lambda box: square(*box, 20, 20)}[field]
        return [
            {"id": at, field: list(map(shape, pair[side])), "width": 20, "height": 20} for at, pair in enumerate(pairs)
        ]

    for field, metric in (("boxes", "matched_box_iou"), ("mask", "matched_mask_iou"), ("mask", "matched_box_iou")):
        assert values(rows(0, field), rows(1, field), metric)[metric] == pytest.approx(np.mean(best))


def test_the_hit_rule_shows_in_the_value_and_the_signature():
    truth, half = [{"id": 1, "mask": square(0, 0, 4, 4)}], [{"id": 1, "mask": square(0, 0, 4, 2)}]
    usual, strict = (groundscore.score(truth, half, metrics="prec@0.5", set=rule) for rule in ({}, {"hit": ">"}))
    assert (usual["value"][0], strict["value"][0]) == (1, 0)
    assert "|hit:>=|" in usual["signature"][0]
    assert "|hit:>|" in strict["signature"][0]


def test_the_signature_follows_the_truth_but_not_its_order_or_tags():
    truth = [{"id": at, "mask": square(0, 0, at + 1, 4), "domain": "a"} for at in range(3)]

    def signature(rows):
        return quietly(groundscore.score, rows, [])["signature"][0]

    assert signature(truth) == signature([row | {"domain": "b"} for row in reversed(truth)])
    assert signature(truth) != signature([*truth[:2], truth[2] | {"mask": square(0, 0, 9, 9)}])


def test_a_miss_is_wrong_even_against_an_empty_truth():
    truth = [{"id": at, "mask": square(0, 0, 0, 0)} for at in range(2)]
    metrics = ["ciou", "giou", "n_acc", "box_iou", "matched_box_iou", "matched_mask_iou", "box_f1@0.5"]
    both = values(truth, [{"id": 0, "mask": None}, {"id": 1, "mask": []}], metrics)
    assert both == dict.fromkeys(metrics, 1)
    assert values(truth, [{"id": 0, "mask": None}], metrics) == dict.fromkeys(metrics, 0.5) | {"ciou": 0}


def test_a_metric_that_no_row_can_answer_is_null_with_a_warning():
    truth = [{"id": at, "mask": square(0, 0, 4, 4), "count": 2} for at in range(2)]
    predictions = [{"id": 0, "mask": square(0, 0, 4, 2)}, {"id": 1, "mask": None}]
    frame, said = with_warnings(groundscore.score, truth, predictions, metrics="giou,count_mae,point_acc")
    assert overall(frame) == {"giou": 0.25, "count_mae": None, "point_acc": None}
    assert "no value for count_mae" in said


def test_in_a_mixed_benchmark_each_metric_keeps_to_its_tasks():
    truth = [
        {"id": 0, "boxes": [0, 0, 4, 4]},
        {"id": 1, "count": 3, "boxes": [[0, 0, 1, 1]] * 3},
        {"id": 2, "answer": "cat"},
    ]
    predictions = [{"id": 0, "boxes": [0, 0, 4, 4]}, {"id": 1, "count": 5}, {"id": 2, "answer": "The cat."}]
    assert values(truth, predictions) == {"box_prec@0.5": 1, "count_mae": 2, "accuracy": 0.5}


def test_a_point_falls_in_the_pixel_of_its_floor():
    truth = [{"id": at, "mask": square(2, 2, 6, 6)} for at in range(4)]
    points = [[5.99, 2], [6, 2], [-3, 3], [2, 1.99]]
    assert values(truth, [{"id": at, "points": [p, [3, 3]]} for at, p in enumerate(points)], "point_acc") == {
        "point_acc": 0.25
    }


def test_a_copy_of_the_truth_gets_a_warning():
    truth = [{"id": at, "mask": square(0, 0, 4, at + 1)} for at in range(3)]
    assert "equals its truth" in with_warnings(groundscore.score, truth, truth)[1]
    assert not with_warnings(groundscore.score, truth, [row | {"mask": square(0, 0, 4, 1)} for row in truth])[1]
