"""ScreenSpot and OSWorld-G with their result files. All data here is synthetic."""

import json
from pathlib import Path

import pytest
from chat_server import ChatServer
from PIL import Image
from support import overall, quietly, values, with_warnings, write_rows

import groundscore

BOXES = [[10, 10, 30, 20], [50, 40, 60, 70], [70, 5, 90, 15], [70, 5, 90, 15]]
TRIANGLE = [10.5, 10.5, 50.5, 10.5, 10.5, 50.5]


def write(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value))
    return path


def pro_rows():
    return [
        {"id": f"app_{at}", "img_filename": f"app/{at // 2}.png", "bbox": box, "img_size": [100, 80]}
        | {"instruction": f"press {min(at, 2)}", "instruction_cn": f"按 {at}", "platform": "macos"}
        | {"group": ["Dev", "CAD"][at // 2], "ui_type": ["text", "icon"][at % 2]}
        for at, box in enumerate(BOXES)
    ]


def details(preds, replies=("",) * 4):
    """As Pro's script saves them. The last two samples are the same question."""
    return [
        {"img_path": f"C:\\data\\{at // 2}.png", "prompt_to_evaluate": f"press {min(at, 2)}", "bbox": BOXES[at]}
        | {"pred": pred, "raw_response": replies[at], "correctness": "correct"}
        for at, pred in enumerate(preds)
    ]


@pytest.fixture
def pro():
    write("pro/annotations/app.json", pro_rows())
    return "pro"


def by_subgroup(*arguments, **options):
    return dict(quietly(groundscore.score, *arguments, **options).select("subgroup", "value").iter_rows())


@pytest.mark.parametrize("path", ["pro", "pro/annotations", "pro/annotations/app.json", "pro/annotations/*.json"])
def test_results_without_ids_give_pros_own_table(pro, path):
    rows = details([[30, 20], None, [65, 0, 95, 20], [69.9, 10]], ["", "(55, 50)", "", ""])
    found = by_subgroup(path, write("m.json", {"details": [rows[1], rows[0], *rows[2:]], "metrics": {"overall": {}}}))
    assert found[""] == 0.5 and found["ui_type=text"] == 1 and found["group=CAD,ui_type=icon"] == 0
    assert len(found) == 1 + 2 + 2 + 4


@pytest.mark.parametrize("mapping", [{}, {"points": "pred"}, {"reply": "raw_response"}])
@pytest.mark.parametrize("as_plain_rows", [{}, {"format": "samples", "truth_boxes": "xyxy"}])
def test_the_copy_of_the_truth_is_never_scored(pro, mapping, as_plain_rows):
    copies = [row | {"pred": [0, 0], "raw_response": "(0, 0)", "correctness": "correct"} for row in pro_rows()]
    copies[0]["pred"] = None
    options = {"map": mapping, "dialect": "pixels", **as_plain_rows}
    if as_plain_rows and not mapping:
        with pytest.raises(groundscore.InputError, match="points"):
            groundscore.score("pro/annotations/app.json", copies, **options)
        return
    found = values("pro/annotations/app.json", copies, "point_acc,box_prec@0.5", **options)
    assert found == {"point_acc": 0, "box_prec@0.5": None}


def test_bbox_is_a_prediction_only_where_it_cannot_be_a_copy(pro):
    bare, as_boxes = [{"id": "app_0", "bbox": BOXES[0]}], {"boxes": "bbox"}
    for rows, mapping in [(pro_rows(), {}), (bare, {}), (pro_rows(), as_boxes), (details([None] * 4), as_boxes)]:
        with pytest.raises(groundscore.InputError, match=r"cop(y|ies) (of )?the truth"):
            groundscore.score(pro, rows, map=mapping)
    assert values(pro, [{"id": "app_0", "bbox": [0, 0, 40, 30]}], boxes="xyxy") == {"point_acc": 0.25}
    own_boxes = [pro_rows()[0] | {"bbox": [0, 0, 40, 30]}]
    assert values(pro, own_boxes, map={"boxes": "bbox"}, boxes="xyxy") == {"point_acc": 0.25}
    beside_a_copy = [{"id": "app_0", "box": BOXES[0], "click": None}]
    assert values(pro, beside_a_copy, map={"points": "click"}) == {"point_acc": 0}
    assert values(pro, [row | {"reply": "(0, 0)"} for row in pro_rows()], dialect="pixels") == {"point_acc": 0}


def test_replies_may_be_text_lists_or_objects(pro):
    replies = ["click(x=0.2, y=0.2)", [0.55, 0.6], {"action": "click", "coordinate": [0.8, 0.1]}, ["hm", "(0.8, 0.1)"]]
    rows = write_rows("m.jsonl", details([None] * 4, replies))
    assert values(pro, rows, map={"reply": "raw_response"}, dialect="unit") == {"point_acc": 1}


def test_results_that_do_not_fit_the_truth_are_warned_of(pro):
    rows = details([[0.2, 0.2]] * 4)
    rows[0]["bbox"], rows[1]["prompt_to_evaluate"] = [0, 0, 5, 5], "按 1"
    figures, said = with_warnings(groundscore.score, pro, rows)
    assert figures["n_ok"][0] == 4
    assert all(words in said for words in ("in 1 row the instruction", "differs from it in 1 row", "within about 1"))
    with pytest.raises(groundscore.InputError, match="could answer app_0 or app_1"):
        groundscore.score(pro, [{"img_path": "0.png", "pred": [1, 1]}])


def test_the_first_screenspot_has_xywh_and_neither_ids_nor_sizes():
    row = {"img_filename": "a.png", "bbox": [50, 40, 10, 30], "instruction": "close", "data_type": "icon"}
    write("v1/screenspot_web.json", [row, row | {"bbox": [0, 0, 5, 5], "data_type": "text"}])
    write("v1/screenspot_mobile.json", [row | {"img_filename": "b.png"}])
    results = [row | {"bbox": [0, 0, 5, 5], "pred": [60, 70]}, row | {"pred": [60, 70]}]
    found = by_subgroup("v1", [*results, {"id": "screenspot_mobile_0", "pred": [55, 50]}])
    assert (found[""], found["platform=web,data_type=icon"], found["platform=web,data_type=text"]) == (2 / 3, 1, 0)

    write("v1/screenspot_web_v2.json", [row])
    with pytest.raises(groundscore.InputError, match="versions must not be pooled"):
        groundscore.score("v1", results)
    with pytest.raises(groundscore.InputError, match=r"item 1: .* it has both"):
        groundscore.score(write("both.json", [row | {"img_size": [100, 80]}]), results)


def test_a_malformed_row_is_named_and_can_be_excluded_from_results_without_ids():
    rows = pro_rows()
    rows[1]["bbox"] = [1, 2, 3]
    results = details([[20, 15], [55, 50], [80, 10], [0, 0]])
    with pytest.raises(groundscore.InputError, match=r"app\.json, item 2: bbox should be 4 numbers"):
        groundscore.score(write("app.json", rows), results)
    Path("bad.txt").write_text("app_1\n")
    figures, said = with_warnings(groundscore.score, "app.json", results, exclude="bad.txt")
    assert overall(figures) == {"point_acc": 2 / 3} and "unknown" not in said


def osworld_rows(wording="press"):
    targets = [("bbox", [60, 10, 20.5, 10]), ("polygon", TRIANGLE), ("refusal", [0, 0, 0, 0])]
    return [
        {"id": kind, "image_path": "a.png", "image_size": [100, 80], "instruction": f"{wording} the {kind}"}
        | {"GUI_types": ["Icon", "Label"], "box_type": kind, "box_coordinates": coordinates}
        for kind, coordinates in targets
    ]


@pytest.fixture
def osworld():
    write("g/OSWorld-G.json", osworld_rows())
    write("g/OSWorld-G_refined.json", osworld_rows("please press"))
    groups = {"text_matching": [{"id": "bbox"}, {"id": "polygon"}], "element_recognition": [{"id": "polygon"}]}
    write("g/classification_result.json", {"classified": groups})
    return "g"


@pytest.mark.parametrize(
    ("kind", "answer", "is_hit"),
    [
        ("bbox", {"pred": [80.5, 20]}, True),
        ("bbox", {"points": [-1, -1]}, False),
        ("bbox", {"reply": "[(50, 0), (90, 30)]"}, True),
        ("polygon", {"points": [30.4, 30.4]}, True),
        ("polygon", {"points": [30.6, 30.6]}, False),
        ("refusal", {"pred": [-1, -1]}, True),
        ("refusal", {"points": []}, True),
        ("refusal", {"reply": "There is no such button."}, True),
        ("refusal", {"points": [-1, 5]}, False),
        ("refusal", {"points": None}, False),
        ("refusal", {"pred": None, "raw_response": "[]"}, False),
        ("refusal", {"pred": []}, False),
        ("refusal", {"reply": "Hm."}, False),
    ],
    ids=str,
)
def test_osworld_gs_three_rules(osworld, kind, answer, is_hit):
    assert by_subgroup(osworld, [{"id": kind} | answer], dialect="pixels")[f"box_type={kind}"] == is_hit


def test_capabilities_overlap_and_the_refined_file_is_a_split(osworld):
    answers = [{"id": "polygon", "points": [12, 12]}]
    found = by_subgroup(osworld, answers)
    assert (found["text_matching=true"], found["element_recognition=true"]) == (0.5, 1)
    original, refined, by_file = (
        quietly(groundscore.score, path, answers, split=split)["signature"][0]
        for path, split in [("g", None), ("g", "refined"), ("g/OSWorld-G_refined.json", None)]
    )
    assert original != refined == by_file


def test_a_chat_model_clicks_and_refuses_in_a_project(osworld, tmp_path):
    Path("g/images").mkdir()
    Image.new("RGB", (100, 80)).save("g/images/a.png")
    replies = {"bbox": '{"point": [200, 700]}', "polygon": '{"point": [600, 480]}', "refusal": "[]"}
    with ChatServer(lambda text, body: next(replies[kind] for kind in replies if f"the {kind}" in text)) as server:
        (tmp_path / "groundscore.toml").write_text(
            f'[benchmarks.g]\npath = "g"\n[models.m]\nkind = "chat"\nmodel = "m"\nbase_url = "{server.url}"\n'
            'dialect = "gemini"'
        )
        quietly(groundscore.run, direct=True)
        assert all('{"point": [y, x]}, with coordinates from 0 to 1000' in prompt for prompt in server.take())
        with groundscore.connect() as connection:
            kinds = connection.sql("SELECT sample_id, error_kind FROM g ORDER BY ALL").fetchall()
            assert kinds == [("bbox", None), ("polygon", "near miss"), ("refusal", None)]
            in_sql = connection.sql("SELECT point_acc(point_hit), n_acc(has_target, answered_empty, status) FROM g")
            assert in_sql.fetchall() == [(pytest.approx(2 / 3), 1)]
        patches = [patch for axes in groundscore.show("g", ["polygon"]).axes for patch in axes.patches]
        outlines = [patch.get_xy()[:3].ravel().tolist() for patch in patches if patch.get_label() == "outline"]
        assert outlines == [TRIANGLE, TRIANGLE]

        rows = osworld_rows()
        rows[1]["box_coordinates"] = [*TRIANGLE[:4], 50.5, 50.5, *TRIANGLE[4:]]  # Within the same box.
        write("g/OSWorld-G.json", rows)
        assert quietly(groundscore.run, direct=True) == {"ingested": 1, "predicted": 0, "scored": 1}
    assert overall(groundscore.table()) == {"point_acc": 1}
