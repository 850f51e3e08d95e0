"""SA-Co's images, on synthetic files in the authors' layout, against the dense oracle of `saco_files.py`."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from saco_files import HEIGHT, WIDTH, image_figures, image_truth, instance, random_images, rectangle, save
from support import ROOT, encode, overall, quietly, real_data, values, with_warnings

import groundscore
from groundscore import InputError
from groundscore.scoring.metrics import METRICS

ALL = ["cgf1", "pmf1", "il_mcc", "box_cgf1", "box_pmf1", "box_il_mcc"]
OTHERS = {"annotators": "gt_*.json"}
LEFT, RIGHT = rectangle(0, 0, 10, 10), rectangle(20, 0, 30, 10)


def write(truths, predictions):
    for letter, truth in zip("abc", truths, strict=False):
        save(f"gt_{letter}.json", truth)
    return "gt_a.json", save("m.json", predictions)


def exactly(figures):
    return pytest.approx(figures, abs=1e-12)


@pytest.mark.parametrize(("seed", "annotators"), [(0, 1), (1, 2), (2, 3), (3, 3)])
def test_all_figures_equal_the_oracles_overall_and_for_each_phrase(seed, annotators):
    truths, predictions = random_images(seed, 80, annotators)
    options = {"set": OTHERS if annotators > 1 else {}, "metrics": ALL, "by": "label"}
    frame, warned = with_warnings(groundscore.score, *write(truths, predictions), **options)
    assert not warned and overall(frame) == exactly(image_figures(truths, predictions))
    of_phrase = dict(frame.filter(subgroup="label=thing 1").select("metric", "value").iter_rows())
    assert of_phrase == exactly(image_figures(truths, predictions, lambda image: image["text_input"] == "thing 1"))
    assert frame["signature"][0].startswith("saco|")
    assert (f"|annotators:{annotators}|" in frame["signature"][0]) == (annotators > 1)


def test_the_authors_figures_on_rearranged_frames_with_made_up_annotators():
    folder = real_data("layouts", "saco")
    files = folder / "gt_a.json", folder / "predictions.json"
    assert values(*files) == pytest.approx({"cgf1": 0.182112307, "pmf1": 0.372467468, "il_mcc": 0.4889348})
    of_three = values(*files, ["cgf1", "box_cgf1"], set={"annotators": f"{folder}/gt_[bc].json"})
    assert of_three == pytest.approx({"cgf1": 0.246958957, "box_cgf1": 0.24257218})


def test_of_equally_bad_annotators_the_first_counts():
    one = image_truth(2, [instance(0, LEFT), instance(1, LEFT)])
    two = image_truth(2, [instance(0, LEFT), instance(1, LEFT), instance(1, RIGHT)])
    predictions = [instance(0, LEFT, score=1)]
    assert values(*write([one, two], predictions), set=OTHERS)["pmf1"] == pytest.approx(2 / 3, abs=1e-3)
    assert values(*write([two, one], predictions), set=OTHERS)["pmf1"] == pytest.approx(2 / 4, abs=1e-3)


def test_the_correlation_of_very_many_pairs_does_not_overflow():
    formula = METRICS.get("il_mcc").formula(None)
    counts = [pl.lit(count, pl.Int64) for count in (300_000, 100_000, 100_000, 300_000)]
    assert pl.select(formula.combine(*counts)).item() == pytest.approx(0.5)


def test_predictions_count_alike_without_boxes_with_boxes_in_pixels_and_as_our_own_rows():
    truths, predictions = random_images(4, 40, 1)
    truth, _ = write(truths, predictions)
    expected = exactly(image_figures(truths, predictions))
    some_boxes = [row | {"bbox": []} if at % 3 else row for at, row in enumerate(predictions)]
    assert values(truth, save("m.json", some_boxes), ALL) == expected

    in_pixels = [row | {"bbox": np.multiply(row["bbox"], [WIDTH, HEIGHT] * 2).tolist()} for row in predictions]
    frame, warned = with_warnings(groundscore.score, truth, in_pixels, metrics=ALL)
    assert overall(frame) == expected and "read as xywh in pixels" in warned

    own = [{"id": pair, "mask": [], "scores": []} for pair in range(40)]
    for row in predictions:
        own[row["image_id"]]["mask"].append(row["segmentation"])
        own[row["image_id"]]["scores"].append(row["score"])
    frame, warned = with_warnings(groundscore.score, truth, own, metrics=ALL)
    assert overall(frame) == expected and not warned

    evaluator = groundscore.Evaluator(truth, metrics=ALL)
    evaluator.update(range(40), mask=[row["mask"] for row in own], scores=[row["scores"] for row in own])
    assert {name: evaluator.compute()[name] for name in ALL} == expected

    only_boxes = [{name: row[name] for name in ("image_id", "bbox", "score")} for row in predictions]
    assert values(truth, only_boxes, "box_cgf1")["box_cgf1"] == pytest.approx(expected.expected["box_cgf1"])


def test_among_our_own_rows_a_missing_one_is_wrong_and_an_empty_mask_says_absent():
    truth = save("gt.json", image_truth(4, [instance(0, LEFT), instance(1, LEFT)]))
    nothing = encode(rectangle(0, 0, 0, 0))
    rows = [{"id": 0, "mask": encode(LEFT)}, {"id": 1, "mask": encode(LEFT)}, {"id": 2, "mask": nothing}]
    assert values(truth, [*rows, {"id": 3, "mask": []}])["il_mcc"] == pytest.approx(1)
    assert values(truth, rows)["il_mcc"] == pytest.approx(2 / 12**0.5)
    frame, warned = with_warnings(groundscore.score, truth, save("m.json", []))
    assert overall(frame)["il_mcc"] == 0 and frame["n_ok"][0] == 4 and "has no rows" in warned


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a, b, m: b["images"].pop(), r'gt_b.json lacks the pair with the id "1"'),
        (lambda a, b, m: b["images"][0].update(text_input="cat"), r'gt_b.json, images\[0\]: the id "0" is .*cat'),
        (lambda a, b, m: b["annotations"][0]["segmentation"].update(counts="1"), r"gt_b.json, images\[0\]: mask"),
        (lambda a, b, m: a["images"][1].pop("is_instance_exhaustive"), r"images\[1\]: .*is_instance_exhaustive"),
        (lambda a, b, m: a["annotations"][0].update(bbox=[0, 0, 10, 10]), r"annotations\[0\]: .*truth-boxes xywh"),
        (lambda a, b, m: m[0].pop("score"), r'm.json, item 1: the field "score" is missing'),
        (lambda a, b, m: m[0].update(image_id=9), r"none of its pairs \(9\)"),
    ],
)
def test_a_bad_file_is_named_with_its_row(spoil, message):
    truths, predictions = [image_truth(2, [instance(0, LEFT)]) for _ in "ab"], [instance(0, LEFT, score=1)]
    spoil(*truths, predictions)
    with pytest.raises(InputError, match=message):
        values(*write(truths, predictions), set=OTHERS)


def test_annotators_that_are_not_found_or_not_used_are_pointed_out():
    truth, predictions = image_truth(2, [instance(0, LEFT)]), [instance(0, LEFT, score=1)]
    with pytest.raises(InputError, match="matches no file other than the truth"):
        values(*write([truth], predictions), set=OTHERS)
    first, _ = (save(f"gold_x_merged_{letter}_release_test.json", truth) for letter in "ab")
    assert "annotators=gold_x_merged_?_release_test.json" in with_warnings(groundscore.score, first, predictions)[1]


def project(*parts):
    head = f'[benchmarks.bench]\npath = "gt_a.json"\nmetrics = {ALL}\nset = {{ annotators = "gt_*.json" }}'
    Path("groundscore.toml").write_text("\n".join([head, *parts, '[models.m]\nkind = "files"\npath = "m.json"']))


def run():
    counts, warned = with_warnings(groundscore.run, direct=True)
    assert not warned
    return counts["ingested"], counts["scored"]


def test_a_project_notices_each_annotators_file_and_agrees_with_sql():
    truths, predictions = random_images(5, 60, 3)
    for truth in truths:
        truth["images"][0]["is_instance_exhaustive"] = truth["images"][1]["is_instance_exhaustive"] = 1
    predictions.append({"image_id": 1, "score": "malformed"})
    write(truths[:2], predictions)
    Path("bad.txt").write_text("1\n")
    project('exclude = "bad.txt"', '[benchmarks.some]\nfrom = "bench"\nwhere = "label = \'thing 2\'"')
    run()
    Path("notes.txt").write_text("Beside the files, but none of them.")
    assert run() == (0, 0)
    write(truths, predictions)
    assert run()[1] > 40
    truths[2]["annotations"].append(instance(0, RIGHT, id=999, iscrowd=0))
    write(truths, predictions)
    assert run() == (1, 1)

    frame = quietly(groundscore.table, "bench")
    assert overall(frame) == exactly(image_figures(truths, predictions, lambda image: image["id"] != 1))
    assert "|annotators:3|excluded:1|" in frame["signature"][0]
    expected = image_figures(truths, predictions, lambda image: image["text_input"] == "thing 2")
    assert overall(quietly(groundscore.table, "some")) == exactly(expected)
    in_sql = dict(re.findall(r"^\| `(\w+)` \| `(.+?)` \|$", (ROOT / "docs/sql.md").read_text(), re.MULTILINE))
    with groundscore.connect() as connection:
        row = connection.sql(f"SELECT {', '.join(in_sql[name] for name in ALL)} FROM bench WHERE label = 'thing 2'")
        assert dict(zip(ALL, row.fetchall()[0], strict=True)) == exactly(expected)
        assert connection.sql("SELECT count(*) FROM samples WHERE cluster != image").fetchall() == [(0,)]


def test_each_pair_gets_a_score_and_a_kind_of_error_and_pictures_show_what_counts():
    near, far = rectangle(0, 0, 10, 4), rectangle(12, 12, 16, 16)
    cases = [
        ([LEFT], [LEFT], 1, None),
        ([], [], 1, None),
        ([LEFT], [rectangle(0, 0, 10, 7)], 0.5, None),
        ([], [LEFT], 0, "false presence"),
        ([LEFT], [], 0, "false absence"),
        ([LEFT, RIGHT], [LEFT], 2 / 3, "missed instances"),
        ([LEFT], [LEFT, RIGHT], 2 / 3, "extra instances"),
        ([LEFT], [near], 0, "near miss"),
        ([LEFT], [far], 0, "wrong object"),
    ]
    truth = image_truth(len(cases), [instance(at, mask) for at, case in enumerate(cases) for mask in case[0]])
    predictions = [instance(at, mask, score=0.8) for at, case in enumerate(cases) for mask in case[1]]
    write([truth, truth], [*predictions, instance(0, RIGHT, score=0.3)])
    save("silent.json", [instance(0, LEFT, score=0.8)])
    project('[models.silent]\nkind = "files"\npath = "silent.json"')
    run()
    with groundscore.connect() as connection:
        found = connection.sql("SELECT sample_score, error_kind FROM bench WHERE model = 'm' ORDER BY sample_id")
        assert found.fetchall() == [(pytest.approx(score), kind) for _, _, score, kind in cases]
    costs = quietly(groundscore.errors, "bench", model="m", metrics="il_mcc")
    assert set(costs.filter(costs["cost"] > 0)["error_kind"]) == {"false presence", "false absence"}
    shown = quietly(groundscore.sample, "bench", "0")
    assert shown.truth.objects_of_others == (1,) and np.array_equal(shown.predictions["m"].instances, [LEFT])


MODEL = """
import numpy as np

def predict(request):
    bright = np.asarray(request.image.convert("L")) > 0
    return {"mask": [bright, ~bright], "scores": [0.9 if request.prompt == "thing 0" else 0.1, 0.2]}
"""


def test_python_and_chat_models_are_asked_only_the_pairs_that_count(server):
    truth = image_truth(4, [instance(0, LEFT), instance(1, LEFT), instance(1, RIGHT)], not_exhaustive=[3])
    write([truth, truth], [instance(3, LEFT, score=1)])
    Image.fromarray(LEFT).save("0.png")
    Path("bright_model.py").write_text(MODEL)
    both = json.dumps([{"bbox_2d": [0, 0, 10, 10]}, {"bbox_2d": [20, 0, 30, 10]}])
    server.answer = lambda text, body: "There is no such thing." if "thing 2" in text else both
    project(
        '[models.own]\nkind = "python"\ncallable = "bright_model:predict"\nin_process = true',
        f'[models.chat]\nkind = "chat"\nbase_url = "{server.url}"\nmodel = "m"\ndialect = "pixels"',
    )
    run()
    assert len(server.take()) == 3
    frame = quietly(groundscore.table, "bench")
    chat, own = (overall(frame.filter(model=model)) for model in ("chat", "own"))
    assert (chat["pmf1"], chat["box_pmf1"], chat["il_mcc"]) == pytest.approx((6 / 7, 6 / 7, 1), abs=1e-3)
    assert (own["pmf1"], own["il_mcc"]) == pytest.approx((0.5, 0.5), abs=1e-3)


def test_a_map_names_columns_of_the_authors_rows():
    truth = save("gt.json", image_truth(2, [instance(0, LEFT)]))
    rows = [instance(0, RIGHT, score=1) | {"my": instance(0, LEFT)["segmentation"]}]
    assert values(truth, rows)["pmf1"] == 0
    assert values(truth, rows, map={"mask": "my"})["pmf1"] == pytest.approx(1, abs=1e-3)
    with pytest.raises(InputError, match=r'no column "mine".*segmentation'):
        groundscore.score(truth, rows, map={"mask": "mine"})


def test_pairs_that_are_not_exhaustive_are_no_samples_that_a_subset_lacks():
    save("gt.json", image_truth(3, [instance(0, LEFT)], not_exhaustive=[2]))
    save("m.json", [instance(0, LEFT, score=1)])
    Path("groundscore.toml").write_text(
        '[benchmarks.b]\npath = "gt.json"\n[benchmarks.all]\nfrom = "b"\nwhere = "true"\n'
        '[models.m]\nkind = "files"\npath = "m.json"'
    )
    quietly(groundscore.run, direct=True)
    assert "|subset:2/2|" in quietly(groundscore.table).filter(benchmark="all")["signature"][0]


@pytest.mark.parametrize("name", ["score", "confidences"])
def test_scores_under_their_other_names_leave_out_unsure_instances(name):
    truth = save("gt.json", image_truth(1, [instance(0, LEFT)]))
    row = {"id": 0, "mask": [encode(LEFT), encode(RIGHT)]}
    assert values(truth, [row | {name: [0.9, 0.1]}])["pmf1"] == pytest.approx(1, abs=1e-3)
    assert '"pred_probs" is not read' in with_warnings(groundscore.score, truth, [row | {"pred_probs": [0.9, 0.1]}])[1]


@pytest.mark.parametrize(
    ("predictions", "warning"),
    [
        ([instance(0, LEFT, score=90)], "scores reach 90"),
        ([instance(0, LEFT, score=-2)], "scores reach -2"),
        ([instance(0, LEFT, score=1)] * 2, "identical instances"),
        ("labels", "read as one instance"),
    ],
)
def test_predictions_that_probably_mean_something_else(predictions, warning):
    truth = save("gt.json", image_truth(1, [instance(0, LEFT), instance(0, RIGHT)]))
    Path("labels").mkdir()
    Image.fromarray((LEFT + 2 * RIGHT).astype(np.uint8)).save("labels/0.png")
    assert warning in with_warnings(groundscore.score, truth, predictions)[1]
