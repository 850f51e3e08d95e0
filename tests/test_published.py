"""Figures that others have published, from their own data. Each is met to the digits that they give."""

import json
import re

import pytest
from support import ROOT, quietly, real_data

import groundscore

REFCOCO = ("refcoco-testA", "truth.jsonl")
SUPERCLEVR = ("superclevr-count", "truth.jsonl")
COCO = ("coco-results", "instances_val2014_100.json")
XYWH = {"truth_boxes": "xywh"}
SCREENSPOT_PRO = ("screenspot-pro", "annotations")


def figures(truth, predictions, **options):
    return quietly(groundscore.score, real_data(*truth), real_data(truth[0], predictions), **options)


@pytest.mark.parametrize(
    ("truth", "predictions", "options", "metric", "published"),
    [
        (REFCOCO, "internvl.jsonl", XYWH, "box_prec@0.5", "89.42"),
        (REFCOCO, "llava.jsonl", XYWH, "box_prec@0.5", "48.91"),
        (REFCOCO, "molmo.jsonl", XYWH | {"dialect": "molmo"}, "point_acc", "91.54"),
        (SCREENSPOT_PRO, "results/mai-ui-8b.jsonl", {}, "point_acc", "67.0"),
        (SCREENSPOT_PRO, "results/aguvis.json", {}, "point_acc", "23.21"),
        (("screenspot-v2", "annotations"), "results/mai-ui-8b.json", {}, "point_acc", "95.1"),
        (SUPERCLEVR, "qwen2-vl-2b-tuned.jsonl", {}, "accuracy", "82.5"),
        (COCO, "instances_val2014_fakebbox100_results.json", {}, "box_ap", "50.5"),
        (COCO, "instances_val2014_fakesegm100_results.json", {}, "mask_ap", "32.0"),
    ],
)
def test_a_published_figure(truth, predictions, options, metric, published):
    value = figures(truth, predictions, metrics=metric, **options)["value"][0]
    assert f"{100 * value:.{len(published.partition('.')[2])}f}" == published


def test_gsevals_figures_by_class():
    truth, options = ("gseval", "GroundingSuite-Eval.jsonl"), {"map": {"boxes": "predicted_box"}, "by": "class_id"}
    found = figures(truth, "claude_predictions.jsonl", metrics="box_prec@0.5", **options)["value"]
    assert [round(100 * value, 1) for value in found] == [23.8, 56.7, 2.6, 20.7, 9.4]


def test_the_figures_in_the_log_of_a_run_on_fsc_147():
    found = figures(("fsc-147",), "results.json", map={"id": "image_id", "count": "pred_count"})["value"]
    assert [round(value, 4) for value in found[:2]] == [19.9588, 131.9205]


def test_every_cell_that_screenspot_pros_script_saved_beside_its_rows():
    saved = json.loads(real_data("screenspot-pro", "results", "aguvis.json").read_text())["metrics"]
    ours = dict(figures(SCREENSPOT_PRO, "results/aguvis.json").select("subgroup", "value").iter_rows())
    assert len(saved["leaderboard_simple_style"]) == 6
    for name, cell in saved["leaderboard_simple_style"].items():
        group = name.replace(":", "=")
        found = [ours[group], ours[f"{group},ui_type=text"], ours[f"{group},ui_type=icon"]]
        assert found == pytest.approx([cell["action_acc"], cell["text_acc"], cell["icon_acc"]])


def rows(*parts):
    return [json.loads(line) for line in real_data(*parts).read_text().splitlines()]


def test_qwens_refcoco_figure_lies_between_its_plain_boxes_and_all_that_we_read():
    """The published 90.94 counts some of the 45 replies in prose as misses, since its parser missed corner pairs."""
    answers = rows("refcoco-testA", "qwen2.5-vl.jsonl")
    models = {"boxes": [row for row in answers if "boxes" in row], "all": answers}
    frame = quietly(groundscore.score, real_data(*REFCOCO), models, metrics="box_prec@0.5", dialect="pixels", **XYWH)
    without_prose, with_prose = frame["value"]
    assert without_prose < 0.9094 < with_prose <= without_prose + 45 / 1975


def test_the_base_models_superclevr_figure_is_met_by_the_replies_that_its_authors_parsed():
    """Their parser takes only digits that stand alone in an answer tag. We also read "C. 6" there."""
    replies = rows("superclevr-count", "qwen2-vl-2b-base.jsonl")
    parsed = [row for row in replies if re.search(r"<answer>\s*\d+\s*</answer>", row["reply"])]
    assert quietly(groundscore.score, real_data(*SUPERCLEVR), parsed, metrics="accuracy")["value"][0] == 0.48


@pytest.mark.parametrize(("asks", "least"), [("count", 0.85), ("choice", 0.93)])
def test_replies_to_the_held_out_half_of_mathvista_agree_with_its_model_labelled_extraction(asks, least):
    def held_out(name):
        return [row for row in rows("mathvista-replies", name) if int(row["id"].rpartition("-")[2]) % 2]

    frame = quietly(groundscore.score, held_out("extracted.jsonl"), held_out("replies.jsonl"), by="asks")
    agree, n, n_ok = frame.filter(subgroup=f"asks={asks}", metric="accuracy").select("value", "n", "n_ok").row(0)
    other = n_ok / n - agree
    assert agree >= least and other <= 0.025
    assert (
        f"| a {asks} | {n} | {agree:.1%} | {other:.1%} | {1 - n_ok / n:.1%} |" in (ROOT / "docs/replies.md").read_text()
    )
