"""Result files with copies of the benchmark's boxes, or with ids that are not its own. All data here is synthetic."""

from pathlib import Path

import pytest
from support import overall, quietly, values, with_warnings, write_rows

import groundscore
from groundscore.predictions.replies.context import ReplyContext
from groundscore.predictions.replies.reading import read_reply
from groundscore.schemas.options import ReadingOptions

BOXES = [[10 + 20 * at, 10, 25 + 20 * at, 30] for at in range(4)]
SCREENS = [
    {"id": at, "img_filename": f"{at // 2}.png", "img_size": [100, 80], "bbox": box, "instruction": f"press {at}"}
    for at, box in enumerate(BOXES)
]
CLICKS = [[15, 20], None, [0, 0], None]  # One hit.
SPELLINGS = {
    None: lambda box: box,
    "xywh": lambda box: [box[0], box[1], box[2] - box[0], box[3] - box[1]],
    "xyxy/1": lambda box: [round(value / side, 3) for value, side in zip(box, [100, 80] * 2, strict=True)],
    "yxyx": lambda box: [box[1], box[0], box[3], box[2]],
}


@pytest.fixture
def screens():
    return write_rows("screens.jsonl", SCREENS)


@pytest.mark.parametrize(("name", "spelling"), list(zip(["boxes", "box", "bbox", "box"], SPELLINGS, strict=True)))
def test_a_copy_is_known_by_its_values(screens, name, spelling):
    copies = [{"id": at, name: SPELLINGS[spelling](box)} for at, box in enumerate(BOXES)]
    beside = {
        column: [row | {column: click} for row, click in zip(copies, CLICKS, strict=True)]
        for column in ("points", "pred_xy")
    }
    figures, said = with_warnings(groundscore.score, screens, beside["points"], boxes=spelling)
    assert overall(figures) == {"point_acc": 0.25} and f'"{name}" is a copy of the truth, and is not read' in said
    for mapping in ({}, {"boxes": name}):
        with pytest.raises(groundscore.InputError, match=r"copy of the truth.*points.*pred_xy"):
            groundscore.score(screens, beside["pred_xy"], boxes=spelling, map=mapping)


def test_a_models_own_boxes_are_scored(screens):
    own = [{"id": at, "bbox": [value + 2 for value in box], "model": "m"} for at, box in enumerate(BOXES[:3])]
    assert values(screens, own, boxes="xyxy") == {"point_acc": 0.75}
    one_exact_box = [{"id": 0, "pred": BOXES[0]}, *({"id": at, "pred": [0, 0]} for at in (1, 2, 3))]
    assert values(screens, one_exact_box) == {"point_acc": 0.25}
    plain = [{"id": at, "boxes": box} for at, box in enumerate(BOXES)]
    logged = [row | {"pred": "it is there", "correctness": True} for row in own]
    assert values(plain, logged, map={"boxes": "bbox"}, boxes="xyxy") == {"box_prec@0.5": 0.75}
    with pytest.raises(groundscore.InputError, match=r"own column: \S*\W*points\W+pred"):
        groundscore.score(plain, [{"id": 0, "box": BOXES[0], "pred": [1, 2]}])


def test_true_boxes_in_replies_are_warned_of_under_clicks(screens):
    rows = [{"id": at, "reply": str(box)} for at, box in enumerate(BOXES)]
    assert "every prediction equals its truth" in with_warnings(groundscore.score, screens, rows, dialect="pixels")[1]


def test_exemplars_and_true_points_never_supply_a_count():
    points = [[1, 1]] * 10
    truth = [{"id": at, "task": "counting", "points": points, "input_boxes": BOXES[:3]} for at in range(2)]
    rows = [{"id": at, "pred_count": count, "boxes": BOXES[:3]} for at, count in enumerate([9, None])]
    with pytest.raises(groundscore.InputError, match=r"copy of the exemplars.*count.*pred_count"):
        groundscore.score(truth, rows)
    for copy in ({}, {"boxes": None, "points": points}):
        assert values(truth, [row | copy for row in rows], "count_mae", map={"count": "pred_count"}) == {
            "count_mae": 5.5
        }
    found_more = [{"id": at, "boxes": BOXES} for at in range(2)]
    assert values(truth, found_more, "count_mae") == {"count_mae": 6}
    without_exemplars = [row | {"input_boxes": None} for row in truth]
    assert '"pred_count" is not read' in with_warnings(groundscore.score, without_exemplars, rows)[1]


def test_a_counter_is_not_taken_for_the_truths_ids(screens):
    rows = [
        {"idx": 3 - at, "img_path": f"/data/{at // 2}.png", "text": f"press {at}", "bbox": box, "pred": box[:2]}
        for at, box in enumerate(BOXES)
    ]
    figures, said = with_warnings(groundscore.score, screens, rows)
    assert overall(figures) == {"point_acc": 1} and "in 4 rows the id is another sample's" in said
    only_boxes = [{name: row[name] for name in ("idx", "bbox", "pred")} for row in rows]
    for given, mapping in [(rows, {"id": "idx"}), (only_boxes, {})]:
        with pytest.raises(groundscore.InputError, match="in 4 of 4 rows"):
            groundscore.score(screens, given, map=mapping)


@pytest.mark.parametrize(("own", "split"), [({"image": "a.png"}, None), ({"prompt": "x"}, None), ({"split": "t"}, "t")])
def test_screens_with_our_own_fields_stay_plain_rows(own, split):
    truth = write_rows("own.jsonl", [row | own for row in SCREENS])
    assert values(truth, [{"id": 0, "boxes": BOXES[0]}], truth_boxes="xyxy", split=split) == {"box_prec@0.5": 0.25}


def test_a_tag_called_area_may_hold_anything():
    truth = [{"id": at, "boxes": BOXES[0], "area": area} for at, area in enumerate([["1,234"], "[north", [-1]])]
    assert quietly(groundscore.score, truth, [{"id": 0, "boxes": BOXES[0]}])["value"][0] == 1 / 3


@pytest.mark.parametrize(
    "reply",
    [
        "I will press it. <click>10, 20</click>",
        "<click>10 20</click>",
        "click(10, 20)",
        "pyautogui.click(10, 20, button='left')",
        "pyautogui.click(x=10, y=20, clicks=2, interval=0.5)",
    ],
)
def test_a_click_is_a_point(reply):
    read = read_reply(reply, None, ReplyContext(task="clicking"), ReadingOptions(dialect="pixels"))
    assert read["points"] == [[10, 20]] and not read.get("boxes")


def test_a_sheet_needs_no_ids_either(screens):
    lines = [f'/x/{at // 2}.png,press {at},"{click or ""}"' for at, click in enumerate(CLICKS)]
    Path("m.csv").write_text("\n".join(["Results", "img_path,instruction,pred", *reversed(lines)]))
    assert values(screens, "m.csv") == {"point_acc": 0.25}


def test_the_true_centres_beside_a_reply_are_a_copy(screens):
    rows = [{"id": at, "points": [box[0] + 7, 20], "response": "(0, 0)"} for at, box in enumerate(BOXES)]
    with pytest.raises(groundscore.InputError, match='both "points" and "response"'):
        groundscore.score(screens, rows)
    rows = [{"id": at, "points": {"x": box[0] + 2, "y": 20}, "response": "there"} for at, box in enumerate(BOXES)]
    assert values(screens, rows) == {"point_acc": 1}


@pytest.mark.parametrize(("side", "sign"), [(500, "outside their image"), (4000, "of the targets lie beyond")])
def test_clicks_on_a_scale_of_1000_are_noticed(side, sign):
    box = [0.8 * side, 0.8 * side, 0.9 * side, 0.9 * side]
    truth = write_rows("big.jsonl", [SCREENS[0] | {"id": at, "img_size": [side, side], "bbox": box} for at in range(6)])
    assert sign in with_warnings(groundscore.score, truth, [{"id": at, "pred": [850, 850]} for at in range(6)])[1]
    assert not with_warnings(groundscore.score, truth, [{"id": at, "pred": box[:2]} for at in range(6)])[1]


def test_corners_that_are_read_as_xywh_are_noticed():
    truth = [{"id": at, "width": 100, "height": 100, "boxes": [50, 50, 90, 90]} for at in range(3)]
    for box, is_odd in [([50, 50, 89, 90], True), ([50, 50, 39, 40], False)]:
        rows = [{"id": at, "boxes": box} for at in range(3)]
        assert ("could be corners" in with_warnings(groundscore.score, truth, rows, boxes="xywh")[1]) == is_odd
