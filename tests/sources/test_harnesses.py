"""Synthetic files in the forms that lmms-eval, VLMEvalKit and Hugging Face's RefCOCO have in their sources."""

import csv
import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from pycocotools import mask as coco
from support import ROOT, overall, quietly, values, with_warnings, write_rows

import groundscore
from groundscore import InputError

VERSIONS = ["0.1", "0.2", "0.5", "0.7"]
QUESTION = "Which animal?\nA. cat\nB. dog\nAnswer with the option's letter from the given choices directly."


def lmms_log(version, samples):
    """`samples` holds each one's prompt, target, reply and metrics."""
    rows = []
    for doc_id, (prompt, target, reply, metrics) in enumerate(samples):
        row = {"doc_id": doc_id, "target": str(target), "filtered_resps": [reply], "input": prompt}
        older = {"doc": {"answer": target}, "resps": [[reply]], "arguments": {"0": "until"}}
        if version == "0.1":
            row |= older | {"target": target, "arguments": [[row.pop("input"), doc_id, "task", "test"]]}
        elif version == "0.2":
            row |= older
        elif version == "0.7":
            row["filtered_resps"] = reply
        rows.append(row | metrics)
    if version == "0.1":
        Path("task.json").write_text(json.dumps({"args": {"limit": None}, "model_configs": {}, "logs": rows}, indent=4))
        return "task.json"
    return write_rows("20250101_samples_task.jsonl", rows[::2] + rows[1::2])  # Two ranks' rows, one after the other.


def advised(truth, predictions):
    """The options that the error for these files prints."""
    with pytest.raises(InputError, match="holds the truth beside the replies") as refusal:
        groundscore.score(truth, predictions)
    words = shlex.split(" ".join(re.findall("with: (.*)", str(refusal.value))))
    options = {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        name = flag[2:].replace("-", "_")
        options[name] = [*options.get(name, []), value] if name.endswith("map") else value
    return options


@pytest.mark.parametrize("version", VERSIONS)
def test_a_log_of_questions_scores_with_the_options_that_its_error_prints(version):
    samples = [(QUESTION, "B", "B. dog"), (QUESTION, "A", "The answer is (B)."), ("Is it?", "Yes", "Yes, it is.")]
    log = lmms_log(version, [(*sample, {"exact_match": 0}) for sample in [*samples, ("Who?", ["Al", "Bo"], "bo")]])
    options = advised(log, log)
    assert values(log, log, **options) == {"accuracy": 0.75}
    truth = [{"id": 2, "answer": "no"}, {"id": 3, "answer": "Bo"}]
    assert advised(truth, log) == {"map": options["map"]}
    for reply in ("filtered_resps", "filtered_resps.0", "resps", "resps.0.0"):
        assert values(truth, log, map={"id": "doc_id", "reply": reply}) == {"accuracy": 0.5}


@pytest.mark.parametrize("mapping", [{}, {"reply": "target"}, {"answer": "doc.answer"}])
def test_a_logs_truth_is_never_the_prediction(mapping):
    log = lmms_log("0.2", [("Who?", "Al", "Bo", {"answer": "Al"})])
    with pytest.raises(InputError, match="--map reply=filtered_resps"):
        groundscore.score([{"id": 0, "answer": "Al"}], log, map={"id": "doc_id"} | mapping)


def test_log_likelihoods_are_refused_and_letters_without_options_are_warned_of():
    options = {"map": {"id": "doc_id", "reply": "filtered_resps"}, "truth_map": {"id": "doc_id", "answer": "target"}}
    log = [{"doc_id": 0, "target": "A", "filtered_resps": [["-1.5", "False"], ["-0.2", "True"]]}]
    with pytest.raises(InputError, match="Log-likelihoods cannot be scored"):
        groundscore.score(log, log, **options)
    log = lmms_log("0.7", [("Which?", "A", "A. cat", {})])
    assert "its prompts list no options" in with_warnings(groundscore.score, log, log, **options)[1]


def sheet(rows, suffix):
    name, table = f"model_bench.{suffix}", [list(rows[0]), *(list(row.values()) for row in rows)]
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in table:
            book.active.append(row)
        book.save(name)
    elif suffix == "json":
        Path(name).write_text(json.dumps(rows, indent=4))
    else:
        with open(name, "w", newline="") as file:
            csv.writer(file, delimiter="\t", quoting=csv.QUOTE_ALL).writerows(table)
    return name


@pytest.mark.parametrize("suffix", ["xlsx", "tsv", "json"])
def test_a_sheet_scores_and_its_failed_calls_are_errors(suffix):
    replies = ["B", "A. cat", "Failed to obtain answer via API. A timeout.", "Hm. " * 8191 + "Hm,"]
    replies.append("It barks.\r\nB\r\n".replace("\r", "_x000D_" if suffix == "xlsx" else "\r"))
    shared = {"question": "Which?", "hint": None, "A": "cat", "B": "dog", "C": None, "answer": "B"}
    file = sheet([{"index": at, **shared, "prediction": reply} for at, reply in enumerate(replies)], suffix)
    options = advised(file, file)
    assert options == {"map": ["reply=prediction"]}
    frame, said = with_warnings(groundscore.score, file, file, **options)
    assert (overall(frame), frame["n_ok"][0]) == ({"accuracy": 0.4}, 3)
    assert re.search(r"\berror\b", said)
    assert "truncated" in said


def test_a_sheet_without_any_prediction_is_not_scored_by_its_answers():
    file = sheet([{"index": 0, "question": "Who?", "answer": "Al", "prediction": None}], "xlsx")
    assert values(file, file, **advised(file, file)) == {"accuracy": 0}


SIZE_WH = np.array([64, 48])


def refcoco_objects():
    """Six objects on three photos. One object has the same expression twice."""
    random, objects = np.random.default_rng(0), []
    for at in range(6):
        Image.new("RGB", tuple(SIZE_WH), (at // 2, at, 0)).save(photo := io.BytesIO(), "PNG")
        objects.append(
            {
                "question_id": str(500 + at),
                "image": {"bytes": photo.getvalue(), "path": None},
                "question": "Please describe the marked area.",
                "answer": [f"cup {at}", "left one", "left one"][: 1 + at % 3],
                "segmentation": [0.0, 0.0, 9.0, 0.0, 9.0, 9.0],
                "bbox": random.uniform(8, 22, 4).tolist(),
                "iscrowd": 0,
                "file_name": f"COCO_train2014_{at // 2:012}_{at}.jpg",
            }
        )
    return objects


def corners(xywh):
    return np.array([*xywh[:2], *np.add(xywh[:2], xywh[2:])])


def refcoco_run():
    """For each expression its object, position, true and predicted box; and the figures by pycocotools."""
    random, run, ious = np.random.default_rng(1), [], []
    for one in refcoco_objects():
        for position in range(len(one["answer"])):
            found = np.array(one["bbox"]) + random.uniform(-4, 4, 4)
            ious.append(coco.iou([found.tolist()], [one["bbox"]], [0]).item())
            run.append((one, position, corners(one["bbox"]), corners(found)))
    assert 0 < np.mean(np.array(ious) >= 0.5) < 1
    return run, {"box_iou": np.mean(ious), "box_prec@0.5": np.mean(np.array(ious) >= 0.5)}


def write_objects(path, objects):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(objects), path)
    return path


def test_hub_refcoco_is_recognised_as_a_file_a_glob_a_folder_and_a_frame():
    objects, (run, expected) = refcoco_objects(), refcoco_run()
    predictions = [{"id": f"{one['question_id']}/{at}", "boxes": found} for one, at, _, found in run]
    write_objects("hub/data/testA-00000-of-00002.parquet", objects[:3])
    write_objects("hub/data/testA-00001-of-00002.parquet", objects[3:])
    write_objects("hub/data/val-00000-of-00001.parquet", objects[:1])
    given = [(write_objects("all.parquet", objects), None), (pl.DataFrame(objects), None), (iter(objects), None)]
    for truth, split in [*given, ("hub/data/testA-*", None), ("hub", "testA"), ("hub/data/*.parquet", "testA")]:
        frame = quietly(groundscore.score, truth, predictions, split=split)
        assert frame.select("metric", "value", "n").rows() == [("box_prec@0.5", expected["box_prec@0.5"], 12)]
    for truth in ("hub", "hub/data/*.parquet"):
        with pytest.raises(InputError, match="has the splits testA, val"):
            groundscore.score(truth, predictions)


@pytest.mark.parametrize("change", [{"answer": []}, {"bbox": None}, {"question_id": None}])
def test_an_object_that_lacks_something_is_refused(change):
    first, second, *_ = refcoco_objects()
    with pytest.raises(InputError, match="row 2: it needs"):
        groundscore.score(write_objects("val.parquet", [first, second | change]), [])


def test_questions_with_a_box_are_not_taken_for_refcoco():
    rows = [{"question_id": 1, "question": "What?", "answer": ["cup", "mug"], "bbox": [1, 1, 4, 4]}]
    truth = write_objects("val.parquet", rows)
    assert values(truth, [{"id": 1, "answer": "mug"}], truth_boxes="xywh") == {"accuracy": 1}


def test_models_in_a_project_see_hub_refcocos_images_and_expressions(lab):
    write_objects(lab.folder / "hub/data/val-00000-of-00001.parquet", refcoco_objects())
    code = "def predict(request):\n    return {'boxes': [0, 0, *request.image.size], 'labels': [request.prompt]}"
    (lab.folder / "whole.py").write_text(code)
    lab.settings = {"all": '[benchmarks.b]\npath = "hub"\n[models.m]\nkind = "python"\ncallable = "whole:predict"'}
    lab.save()
    lab.run()
    assert lab.sql("SELECT count(*), count(DISTINCT cluster), min(width) FROM samples") == [(12, 3, 64)]
    assert lab.sql("SELECT labels, boxes FROM predictions WHERE sample_id = '501/1'") == [
        (["left one"], [[0, 0, 64, 48]])
    ]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_refcoco_log_scores_by_itself_and_against_the_hubs_files(version):
    (run, expected), samples = refcoco_run(), []
    for one, position, *boxes in run:
        true, found = ((box / np.tile(SIZE_WH, 2)).tolist() for box in boxes)
        logged = {"answer": one["answer"][position], "pred": found, "ann_id": one["question_id"], "bbox": true}
        samples.append(("Give the box.", true, str(found), {"refcoco_IoU": logged, "refcoco_ACC@0.5": logged}))
    log, hub = lmms_log(version, samples), write_objects("val.parquet", refcoco_objects())
    options = advised(log, log)
    assert values(log, log, list(expected), **options) == pytest.approx(expected)
    for mapping in ([], options["map"], ["id=doc_id", "reply=filtered_resps.0"]):
        assert values(hub, log, list(expected), dialect="unit", map=mapping) == pytest.approx(expected)
    parsed = {"map": {"boxes": "refcoco_ACC@0.5.pred"}, "boxes": "xyxy/1"}
    assert values(hub, log, list(expected), **parsed) == pytest.approx(expected)


def test_a_refcoco_sheet_is_not_read_as_questions():
    (run, expected), rows = refcoco_run(), []
    for at, (_, _, *boxes) in enumerate(run):
        true, found = (str((box / np.tile(SIZE_WH, 2)).tolist()) for box in boxes)
        rows.append({"index": at, "question": "Where?", "answer": true, "width": 1.0, "height": 1.0})
        rows[-1]["prediction"] = found
    file = sheet(rows, "xlsx")
    assert values(file, file, list(expected), **advised(file, file)) == pytest.approx(expected)


def test_the_manual_shows_the_options_that_the_errors_print():
    manual = (ROOT / "docs" / "harnesses.md").read_text()
    for target in ("B", [0.1, 0.1, 0.5, 0.5]):
        log = lmms_log("0.7", [(QUESTION, target, "B", {})])
        with pytest.raises(InputError) as refusal:
            groundscore.score(log, log)
        printed = re.findall("with: (.*)", str(refusal.value))
        assert len(printed) == 2
        assert all(options in manual for options in printed)


def test_questions_with_refcocos_columns_stay_questions_where_their_boxes_are_declared():
    truth = [
        {"question_id": "a", "question": "Which?", "answer": ["stop", "halt"], "bbox": [0, 0, 5, 5], "file_name": "a"}
    ]
    write_objects("questions.parquet", truth)
    frame = quietly(
        groundscore.score, "questions.parquet", [{"id": "a", "answer": "halt"}], truth_boxes="xyxy", metrics="accuracy"
    )
    assert frame["value"].to_list() == [1]
