"""Truth and result files that could pass for something else."""

import json
from pathlib import Path

import pytest
from support import overall, quietly, square, values, with_warnings

import groundscore
from groundscore import InputError

MASK, OTHER_MASK = square(2, 2, 6, 6), square(2, 2, 6, 4)
BOX, OTHER_BOX = [2, 2, 6, 6], [2, 2, 6, 4]


def numbered(*rows, times=1):
    return [{"id": at, **row} for at, row in enumerate(rows * times)]


@pytest.mark.parametrize(
    ("field", "true", "column", "predicted", "remedy", "metric", "value"),
    [
        ("answer", "cat", "prediction", "dog", "reply", "accuracy", 0),
        ("answer", "cat", "Pred Answer", "dog", "reply", "accuracy", 0),
        ("answer", "cat", "model_output", "dog", "reply", "accuracy", 0),
        ("answer", "cat", "text", "dog", "reply", "accuracy", 0),
        ("answer", "cat", "llm_answer", "dog", "reply", "accuracy", 0),
        ("answer", "cat", "filtered_resps", "dog", "reply", "accuracy", 0),
        ("count", 3, "pred", 5, "count", "count_mae", 2),
        ("count", 3, "predicted_count", 5, "count", "count_mae", 2),
        ("count", 3, "output", "Five.", "reply", "count_mae", 2),
        ("boxes", BOX, "pred_boxes", OTHER_BOX, "boxes", "box_iou", 0.5),
        ("box", BOX, "bbox_pred", OTHER_BOX, "boxes", "box_iou", 0.5),
        ("boxes", BOX, "response", str(OTHER_BOX), "reply", "box_iou", 0.5),
        ("boxes", BOX, "pred_point", [9, 9], "points", "point_acc", 0),
        ("mask", MASK, "pred_mask", OTHER_MASK, "mask", "ciou", 0.5),
        ("segmentation", MASK, "predmask", OTHER_MASK, "mask", "ciou", 0.5),
    ],
)
def test_a_copy_of_the_truth_is_refused_and_the_remedy_works(field, true, column, predicted, remedy, metric, value):
    truth, results = numbered({field: true}, times=3), numbered({field: true, column: predicted}, times=3)
    with pytest.raises(InputError, match=f"--map {remedy}={column.lower()},"):
        quietly(groundscore.score, truth, results, dialect="pixels")
    frame, said = with_warnings(
        groundscore.score, truth, results, map={remedy: column}, metrics=metric, dialect="pixels"
    )
    assert (overall(frame), said) == ({metric: value}, "")


@pytest.mark.parametrize(
    "extra",
    [{"predicted_iou": 0.9}, {"pred_score": 1}, {"output_tokens": 7}, {"model": "a"}, {"prediction_time": 2},
     {"prediction": None}, {"raw_output": "It is [SEG]."}, {"response": "Sure."}, {"boxes": BOX}],
)  # fmt: skip
def test_other_columns_beside_a_real_prediction_do_no_harm(extra):
    frame, said = with_warnings(groundscore.score, numbered({"mask": MASK}), numbered({"mask": OTHER_MASK} | extra))
    assert (overall(frame)["ciou"], said) == (0.5, "")


def test_a_copy_is_noticed_though_some_rows_are_misses_or_differ():
    truth = numbered({"answer": "cat"}, times=200)
    copied = [*truth[:190], {"id": 190, "answer": ""}, {"id": 191, "answer": "1-Feb"}]
    assert "190 of 191 usable predictions equal their truth" in with_warnings(groundscore.score, truth, copied)[1]
    assert "every usable prediction equals" in with_warnings(groundscore.score, truth, truth[:50])[1]
    assert "their truth" not in with_warnings(groundscore.score, truth, truth[:2])[1]


def test_a_copied_column_is_reported_only_by_the_metrics_that_use_it():
    truth, results = numbered({"mask": MASK}), numbered({"mask": OTHER_MASK, "boxes": BOX})
    assert "equals its truth" in with_warnings(groundscore.score, truth, results, metrics="ciou,box_iou")[1]
    assert not with_warnings(groundscore.score, truth, results, metrics="ciou")[1]


@pytest.mark.parametrize(
    "options",
    [{"options": ["a kite", "a boat"]}, {"options": "['a kite', 'a boat']"},
     {"options": {"A": "a kite", "B": "a boat"}}, {"A": "a kite", "B": "a boat", "C": None},
     {"option_a": "a kite", "option_b": "a boat"}, {"options": ["A. a kite", "B. a boat"]}],
)  # fmt: skip
def test_options_are_found_where_they_stand(options):
    replies = numbered({"reply": "It is a boat."}, {"reply": "(B)"}, {"reply": "A"}, {"reply": "B. a boat"})
    assert values(numbered(options | {"answer": "B"}, times=4), replies) == {"accuracy": 0.75}


def test_a_gap_among_the_options_gets_a_warning():
    truth = numbered({"A": "x", "B": None, "C": "y", "answer": "C"})
    assert "have a gap" in with_warnings(groundscore.score, truth, numbered({"reply": "y"}))[1]


def test_a_column_of_verdicts_is_no_rival_of_a_good_model():
    assert values(numbered({"answer": "cat"}), numbered({"answer": "cat", "result": "correct"})) == {"accuracy": 1}


def test_columns_that_only_look_like_options_leave_the_question_open():
    truth, replies = numbered({"a": 3, "b": 4, "answer": "7"}), numbered({"reply": "7"})
    frame, said = with_warnings(groundscore.score, truth, replies, by="a")
    assert frame["value"].to_list() == [1, 1] and "read as open questions" in said
    assert "open" not in with_warnings(groundscore.score, truth, replies, truth_map={"choices": ""})[1]


@pytest.mark.parametrize(("other", "right"), [("B", "A"), ("elm", "B")])
def test_the_other_rows_show_whether_an_answer_is_a_letter_or_a_text(other, right):
    truth = numbered({"choices": ["oak", "elm"], "answer": other}, {"choices": ["C", "A", "B"], "answer": "A"})
    assert values(truth, numbered({"reply": "B"}, {"reply": right})) == {"accuracy": 1}
    assert "themselves letters" in with_warnings(groundscore.score, truth[1:], [{"id": 1, "reply": "A"}])[1]


@pytest.mark.parametrize(
    ("answer", "reply", "right"), [("10", "(C)", 1), ("10", "D", 1), ("D", "10", 1), ("D", "C", 0), ("4", "10", 0)]
)
def test_options_that_repeat(answer, reply, right):
    truth = numbered({"choices": ["4", "6", "10", "10"], "answer": answer})
    assert values(truth, numbered({"reply": reply})) == {"accuracy": right}


def test_a_blank_cell_is_no_answer_among_several_tasks_and_nothing_there_in_one():
    truth = numbered({"count": 0}, {"answer": "no"}, {"boxes": []}, {"boxes": []})
    Path("p.csv").write_text("id,count,answer,boxes\n0,,,\n1,,,\n2,,,\n3,,,[]\n")
    frame = quietly(groundscore.score, truth, "p.csv", metrics="accuracy,n_acc")
    assert frame.select("value", "n_ok").rows() == [(0, 1), (0.5, 1)]
    assert values(truth[2:], "p.csv", "n_acc") == {"n_acc": 1}
    assert values(truth, [{"id": 2, "boxes": None}], "n_acc") == {"n_acc": 0.5}


@pytest.mark.parametrize("absent", [{}, {"segmentation": []}, {"segmentation": None}, {"segmentation": [[2, 2, 4, 4]]}])
def test_a_coco_file_in_which_an_object_has_only_a_box(absent):
    thing = {"category_id": 1, "bbox": [2, 2, 4, 4]}
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 10, "height": 10} for n in (1, 2)],
        "categories": [{"id": 1, "name": "thing"}],
        "annotations": [
            {"id": 1, "image_id": 1, "segmentation": MASK} | thing,
            {"id": 2, "image_id": 2} | absent | thing,
        ],
    }
    Path("instances.json").write_text(json.dumps(document))
    found = [{"image_id": n, "score": 1, "segmentation": MASK} | thing for n in (1, 2)]
    frame, said = with_warnings(groundscore.score, "instances.json", found, metrics="box_ap,mask_ap")
    assert frame.select("value", "n_scored").rows() == [(1, 2), (1, 1)]
    assert "mask metrics leave out 1 image: 2" in said
