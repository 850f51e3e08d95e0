"""Dotted paths, joined columns and positions in a map, and the choice of a document's list."""

import csv
import json
from pathlib import Path

import openpyxl
import polars as pl
import pyarrow as pa
import pytest
from support import overall, square, values, with_warnings, write_rows

import groundscore
from groundscore import InputError

COUNTS = [{"id": 0, "count": 3}, {"id": 1, "count": 4}, {"id": 2, "count": 5}]
BOXES = [{"id": id_, "boxes": [10, 10, 30, 30]} for id_ in range(3)]
BY_POSITION = {"id": "@position"}
FORMS = ["rows", "jsonl", "arrow", "csv", "python.csv", "xlsx"]


def saved(rows, form):
    """The rows in one of the forms. In a sheet, lists and objects are spelt out."""
    if form in ("rows", "arrow"):
        return rows if form == "rows" else pa.Table.from_struct_array(pa.array(rows))
    if form == "jsonl":
        return write_rows("saved.jsonl", rows)
    spell = repr if form == "python.csv" else json.dumps
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[spell(cell) if isinstance(cell, dict | list) else cell for cell in map(row.get, names)] for row in rows]
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in [names, *cells]:
            book.active.append(row)
        book.save("saved.xlsx")
        return "saved.xlsx"
    with open("saved.csv", "w", newline="") as file:
        csv.writer(file).writerows([names, *cells])
    return "saved.csv"


def text_file(name, text):
    Path(name).write_text(text if isinstance(text, str) else json.dumps(text))
    return name


def scored(truth, predictions, metric, **options):
    """The metric, the number of usable predictions, and the warnings."""
    frame, said = with_warnings(groundscore.score, truth, predictions, metrics=[metric], **options)
    return overall(frame)[metric], frame["n_ok"][0], said


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("place", "accuracy"), [("0", 1 / 3), ("-1", 2 / 3)])
def test_a_path_leads_through_lists_and_keys_with_dots_and_capitals(form, place, accuracy):
    outputs = [[{"Text@0.5": "3"}], [], [{"Text@0.5": "9"}, {"Text@0.5": "five"}]]
    rows = [{"meta": {"ID": at}, "run.1": {"Out": output}} for at, output in enumerate(outputs)]
    mapping = {"id": "meta.ID", "reply": f"run.1.Out.{place}.Text@0.5"}
    assert scored(COUNTS, saved(rows, form), "accuracy", map=mapping)[:2] == (accuracy, 2)


def test_a_path_reads_the_same_in_a_file_that_is_large_enough_for_arrow():
    truth = [{"id": at, "count": at % 3} for at in range(3000)]
    rows = [{"id": at, "out": None if at % 5 == 4 else {"n": [7, at % 3][: 1 + at % 2]}} for at in range(3000)]
    right = sum(at % 5 != 4 and at % 2 == 1 for at in range(3000))
    for data in (rows, write_rows("p.jsonl", rows)):
        assert scored(truth, data, "accuracy", map={"count": "out.n.1"})[:2] == (right / 3000, right)


def test_a_column_of_that_very_name_comes_first():
    rows = [{"id": row["id"], "a.b": row["count"], "a": {"b": 0}, "x+y": row["count"], "x": 0} for row in COUNTS]
    assert [scored(COUNTS, rows, "count_mae", map={"count": name})[0] for name in ("a.b", "x+y")] == [0, 0]


@pytest.mark.parametrize("form", ["rows", "arrow", "csv"])
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("out.0.txt", 'no row with "out.0.txt".*"out.0" has the keys text, n'),
        ("out.text", '"out" is a list of 1, counted from 0'),
        ("out.0.text.1", """"out.0.text" is 'three'"""),
        ("uot.0", 'no column "uot.0".*Its columns: id, out'),
    ],
)
def test_a_path_that_no_row_has_is_refused_with_what_is_there(form, path, message):
    data = saved([{"id": 0, "out": []}, {"id": 1, "out": [{"text": "three", "n": 3}]}], form)
    with pytest.raises(InputError, match=message):
        groundscore.score(COUNTS, data, map={"reply": path})
    if path != "uot.0":
        with pytest.raises(InputError, match=message):
            groundscore.score(data, COUNTS, truth_map={"answer": path})


@pytest.mark.parametrize("field", ["boxes", "mask"])
def test_a_cell_that_cannot_be_opened_does_not_pass_for_nothing_there(field):
    truth = [{"id": at, field: [], "width": 10, "height": 10} for at in range(3)]
    rows = [{"id": 0, "out": '{"found": []}'}, {"id": 1, "out": '{"found": [[1, 2'}, {"id": 2, "out": "timed out"}]
    _, usable, said = scored(truth, rows, "n_acc", map={field: "out.found"})
    assert usable == 1
    assert "no list or object" in said


def test_keys_that_differ_only_in_case_are_refused():
    with pytest.raises(InputError, match=r"item 1.*differ only in case"):
        groundscore.score(COUNTS, [{"id": 0, "out": {"N": 1, "n": 2}}], map={"count": "out.n"})


def test_a_path_into_a_mask_leaves_the_mask_in_use_and_one_into_a_prediction_leaves_it_a_rival():
    truth = [{"mask": square(0, 0, 5, 5) | {"name": "a"}}]
    assert values(truth, [{"id": "a", "mask": square(0, 0, 5, 10)}], ["giou"], truth_map={"id": "mask.name"}) == {
        "giou": 0.5
    }
    with pytest.raises(InputError, match="often copy the truth"):
        groundscore.score(COUNTS, [{"count": 3, "pred": {"id": 0, "n": 1}}], map={"id": "pred.id"})


@pytest.mark.parametrize("form", FORMS)
def test_four_columns_are_a_box_and_only_four_blanks_are_no_box(form):
    corners = [(10, 10, 30, 20), (None,) * 4, (10, None, 30, 30)]
    rows = [{"id": at, "x1": a, "y1": b, "end": {"x": c, "y": d}} for at, (a, b, c, d) in enumerate(corners)]
    value, usable, said = scored(BOXES, saved(rows, form), "box_iou", map={"boxes": "x1 + y1 + end.x + end.y"})
    assert (value, usable) == (0.5 / 3, 2)
    assert "invalid" in said


def test_typed_columns_two_corners_points_and_decimal_commas_are_joined():
    frame = pl.DataFrame({"id": [0, 1], "a": [10, None], "b": [10.0, None], "c": [30, None], "d": [20, None]})
    assert scored(BOXES, frame, "box_iou", map={"boxes": "a+b+c+d"})[:2] == (0.5 / 3, 2)
    assert scored(BOXES, frame, "point_acc", map={"points": "d+d"})[0] == 1 / 3
    assert scored(BOXES, [{"id": 0, "a": "(10, 10)", "b": [30, 20]}], "box_iou", map={"boxes": "a+b"})[0] == 0.5 / 3
    german = text_file("p.csv", "id;a;b;c;d\n0;10,0;10;30;22,5\n")
    assert scored(BOXES, german, "box_iou", map={"boxes": "a+b+c+d"})[0] == 0.625 / 3
    with pytest.raises(InputError, match="thousands"):
        groundscore.score(BOXES, text_file("p.csv", 'id,a,b\n0,"1,250",3\n'), map={"points": "a+b"})


def test_joined_columns_are_neither_tags_nor_other_fields():
    text = "img,n,x,y,width,height,meta,zone\n7.0,1,10,10,20,20,\"{'q': 'cup'}\",north\n"
    mapping = {"id": "img+n", "boxes": "x+y+width+height", "prompt": "meta.q"}
    options = {"truth_map": mapping, "truth_boxes": "xywh/100"}
    with pytest.raises(InputError, match="need the image's size"):
        groundscore.score(text_file("t.csv", text), [{"id": "7/1", "boxes": []}], **options)
    options["truth_boxes"] = "xywh"
    assert scored("t.csv", [{"id": "7/1", "boxes": [10, 10, 30, 20]}], "box_iou", **options)[0] == 0.5
    for column in ("x", "meta", "n"):
        with pytest.raises(InputError, match=f'unknown tag "{column}".*zone'):
            groundscore.score("t.csv", [], by=[column], **options)


def test_choices_are_joined_from_columns_and_paths():
    truth = [{"id": 1, "answer": "dog", "one": "cat", "more": ["dog"]}, {"id": 2, "answer": "C", "one": "x"}]
    truth[1]["more"] = ["y", "z"]
    replies = [{"id": 1, "reply": "(B)"}, {"id": 2, "reply": "z"}]
    assert scored(truth, replies, "accuracy", truth_map={"choices": "one+more.0+more.1"})[0] == 1


@pytest.mark.parametrize(
    ("columns", "mapping", "message"),
    [
        ("x1 y1 x2 y2", {}, r"Join them with --map boxes=x1\+y1\+x2\+y2\.$"),
        ("x y w h", {}, r"--map boxes=x\+y\+w\+h --boxes xywh"),
        ("gt_x1 gt_y1 gt_x2 gt_y2 pred_x1 pred_y1 pred_x2 pred_y2", {}, r"--map boxes=pred_x1\+pred_y1"),
        ("x y", {}, r"--map points=x\+y"),
        ("x y w h", {"boxes": "x+y+w+h"}, "do not look like xyxy. Say which"),
        ("ymin xmin ymax xmax", {"boxes": "ymin+xmin+ymax+xmax"}, "do not look like xyxy"),
        ("a b c", {"boxes": "a+b+c"}, "a box four numbers"),
        ("a b c", {"boxes": "a+b+c+d"}, 'no column "d"'),
        ("a b", {"count": "a+b"}, "takes a single column"),
    ],
)
def test_columns_of_coordinates_get_their_remedy(columns, mapping, message):
    with pytest.raises(InputError, match=message):
        groundscore.score(BOXES, [{"id": 0} | dict.fromkeys(columns.split(), 12)], map=mapping)


def test_a_nested_bbox_needs_its_convention_too():
    with pytest.raises(InputError, match="xywh as often as xyxy"):
        groundscore.score(BOXES, [{"id": 0, "out": {"bbox": [1, 1, 4, 4]}}], map={"boxes": "out.bbox"})


WITHOUT_IDS = {
    "lines.jsonl": '{"count": 3}\n\n{"count": 4}\n{"count": 8}\n',
    "list.json": [{"count": 3}, {"count": 4}, {"count": 8}],
    "wrapped.json": {"model": "m", "found": [{"count": 3}, {"count": 4}, {"count": 8}]},
    "columns.json": {"count": [3, 4, 8]},
    "pandas.json": {"count": {"0": 3, "1": 4, "2": 8}},
    "one-column.csv": "count\n3\n\n4\n8\n",
    "titled.csv": "Run 7;May\nnote;count\na;3\nb;4\nnote;count\nc;8,0\n",
}


@pytest.mark.parametrize("name", WITHOUT_IDS)
def test_rows_without_ids_go_by_position(name):
    file = text_file(name, WITHOUT_IDS[name])
    assert scored(COUNTS, file, "count_mae", map=BY_POSITION) == (1, 3, "")
    assert scored(file, COUNTS, "count_mae", truth_map=BY_POSITION) == (1, 3, "")
    if name not in ("wrapped.json", "columns.json", "pandas.json"):
        with pytest.raises(InputError, match="--map id=@position"):
            groundscore.score(COUNTS, file)


def test_a_workbook_and_a_list_of_bare_values_go_by_position():
    mapping = BY_POSITION | {"count": "prediction"}
    for data in (saved([{"prediction": n} for n in (3, 4, 8)], "xlsx"), text_file("p.json", [3, 4, 8])):
        assert scored(COUNTS, data, "count_mae", map=mapping) == (1, 3, "")


def test_positions_continue_through_batches_and_shards_in_natural_order():
    rows = [{"count": at} for at in range(5500)]
    for shard in range(11):
        write_rows(f"parts/p{shard}.jsonl", rows[500 * shard : 500 * (shard + 1)])
    options = {"map": BY_POSITION, "truth_map": BY_POSITION}
    assert scored("parts/*.jsonl", rows, "count_mae", **options)[:2] == (0, 5500)
    value, _, said = scored(rows, "parts", "count_mae", **options)
    assert value == 0
    assert "numbered through p0.jsonl, p1.jsonl, p2.jsonl" in said


def test_a_split_is_numbered_on_its_own():
    truth = [{"count": 9, "split": "train"}, {"count": 3, "split": "val"}]
    assert scored(truth, [{"count": 4}], "count_mae", split="val", map=BY_POSITION, truth_map=BY_POSITION)[0] == 1


@pytest.mark.parametrize(
    ("first_id", "text", "message"),
    [
        (0, '{"count": 3}\n' * 2, "has 2 rows .* the truth has 3"),
        (0, '{"count": 3}\n' * 4, "has 4 rows .* the truth has 3"),
        (0, '{"count": 3}\n' * 2 + '{"cou', "has 2 rows .* line 3: the last line is cut off"),
        (1, '{"count": 3}\n' * 3, r"\(1, 2, 3\) are not 0 to 2.*--truth-map id=@position"),
    ],
)
def test_positions_that_cannot_be_paired_are_refused(first_id, text, message):
    truth = [{"id": first_id + at, "count": 3} for at in range(3)]
    with pytest.raises(InputError, match=message):
        groundscore.score(truth, text_file("p.jsonl", text), map=BY_POSITION)


def test_signs_of_another_order_are_warned_of():
    truth = [{"count": at, "prompt": f"How many {at}?", "img_id": at} for at in range(3)]
    options = {"map": BY_POSITION, "truth_map": BY_POSITION}
    for column in ("prompt", "img_id"):
        rows = [{"count": 1, column: row[column]} for row in truth]
        assert scored(truth, rows, "count_mae", **options)[2] == ""
        assert f"item 1: its {column}" in scored(truth, rows[::-1], "count_mae", **options)[2]
    assert "the truth is in another order" in scored(COUNTS[::-1], rows, "count_mae", map=BY_POSITION)[2]
    from_one = [{"id": at + 1, "count": 1} for at in range(3)]
    assert "count from 1" in scored(truth, from_one, "count_mae", truth_map=BY_POSITION)[2]


OFF_BY_ONE = [row | {"count": row["count"] + 1} for row in COUNTS]


@pytest.mark.parametrize(
    ("document", "key"),
    [
        ({"val": OFF_BY_ONE, "Val": COUNTS}, "val"),
        ({"RefCOCO+": {"v1.0": OFF_BY_ONE, "v1": COUNTS}}, "refcoco+.v1.0"),
        ([{"rows": COUNTS}, {"rows": OFF_BY_ONE}], "1.rows"),
        ({"a": {str(row["id"]): {"count": row["count"]} for row in OFF_BY_ONE}, "b": COUNTS}, "a"),
    ],
)
def test_one_of_a_documents_lists_is_chosen(document, key):
    file = text_file("p.json", document)
    assert scored(COUNTS, file, "count_mae", rows=key)[:2] == (1, 3)
    assert scored(file, COUNTS, "count_mae", truth_rows=key)[:2] == (1, 3)


def test_several_lists_are_named_with_the_remedy():
    file = text_file("p.json", {"results": {"val": COUNTS, "test": COUNTS}})
    with pytest.raises(InputError, match=r"\(results.val, results.test\).*--truth-rows results.val"):
        groundscore.score(file, COUNTS)
    with pytest.raises(InputError, match='"results" has the keys val, test'):
        groundscore.score(COUNTS, file, rows="results.dev")
    with pytest.raises(InputError, match=r"no rows at --rows results\.val\.0\.id"):
        groundscore.score(COUNTS, file, rows="results.val.0.id")
    with pytest.raises(InputError, match=r"\(a, b\).*--rows a"):
        groundscore.score(COUNTS, text_file("p.json", {"a": [{"count": 1}], "b": [{"count": 1}]}), map=BY_POSITION)


def test_options_that_cannot_apply_are_refused():
    from PIL import Image

    pl.DataFrame(COUNTS).write_parquet("p.parquet")
    for data in (COUNTS, "p.parquet", *(saved(COUNTS, form) for form in ("jsonl", "csv", "xlsx"))):
        with pytest.raises(InputError, match="--rows chooses a list in a JSON document, but"):
            groundscore.score(COUNTS, data, rows="val")
        with pytest.raises(InputError, match="--truth-rows chooses a list"):
            groundscore.score(data, COUNTS, truth_rows="val")
    with pytest.raises(InputError, match="the format coco finds its own rows"):
        groundscore.score("saved.jsonl", COUNTS, format="coco", truth_rows="images")
    Path("masks").mkdir()
    Image.new("L", (4, 4)).save("masks/0.png")
    for options in ({"rows": "val"}, {"map": BY_POSITION}):
        with pytest.raises(InputError, match="mask files"):
            groundscore.score(COUNTS, "masks", **options)


def test_a_project_takes_the_same_maps_and_a_python_model_hears_of_a_path_that_leads_nowhere(lab):
    (lab.folder / "t.json").write_text(json.dumps({"val": [{"gt": {"box": [0, 0, 4, 4]}}], "test": []}))
    (lab.folder / "p.json").write_text(json.dumps({"a": [{"boxes": [0, 0, 4, 1]}], "b": [{"boxes": []}]}))
    (lab.folder / "nested.py").write_text("def predict(request):\n    return {'Out': [{'a': [0, 0], 'b': [4, 2]}]}")
    model = 'kind = "python"\ncallable = "nested:predict"\nmap = { boxes = "Out.0.a+Out.0.%s" }'
    lab.settings = {
        "benchmark": '[benchmarks.b]\npath = "t.json"\ntruth_rows = "val"\n'
        'truth_map = { id = "@position", boxes = "gt.box" }',
        "filed": '[models.filed]\nkind = "files"\npath = "p.json"\nrows = "a"\nmap = { id = "@position" }',
        "mine": f"[models.mine]\n{model % 'b'}\n[models.typo]\n{model % 'c'}",
    }
    lab.save()
    failure, said = lab.attempt()
    assert not failure
    assert '"out.0" has the keys a, b' in said
    assert lab.sql("SELECT model, box_iou FROM scores ORDER BY 1") == [("filed", 0.25), ("mine", 0.5), ("typo", 0)]


WRONG = [row | {"count": 0} for row in COUNTS]


@pytest.mark.parametrize(
    ("document", "key"),
    [
        ({"results": WRONG, "ema": {"results": COUNTS}}, "ema.results"),
        ({"results": {"val": WRONG}, "ema": {"val": COUNTS}}, "ema.val"),
        ({"baseline": WRONG, "ours": {str(row["id"]): {"count": row["count"]} for row in COUNTS}}, "ours"),
    ],
)
def test_rows_of_one_form_at_two_depths_need_a_choice(document, key):
    Path("both.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"several lists of rows .*{key}"):
        groundscore.score(COUNTS, "both.json")
    assert values(COUNTS, "both.json", "count_mae", rows=key) == {"count_mae": 0}


def test_lists_of_another_form_further_down_are_passed_over():
    Path("one.json").write_text(json.dumps({"results": COUNTS, "meta": {"classes": [{"id": 1, "name": "cup"}]}}))
    assert values(COUNTS, "one.json", "count_mae") == {"count_mae": 0}


@pytest.mark.parametrize("name", ["id", "index", "doc_id"])
@pytest.mark.parametrize(("numbers", "is_warned_of"), [((0, 2, 1), True), ((1, 2, 3), False), ((0, 1, 0), False)])
def test_rows_by_position_that_number_themselves_otherwise(name, numbers, is_warned_of):
    rows = [{name: number, "count": 1} for number in numbers]
    assert ("another order" in with_warnings(groundscore.score, COUNTS, rows, map=BY_POSITION)[1]) == is_warned_of


@pytest.mark.parametrize(
    ("entry", "remedy"),
    [
        ("bbox.0+bbox.1+bbox.2+bbox.3", "xywh as often as xyxy"),
        ("y1+x1+y2+x2", "yxyx"),
        ("x1+x2+y1+y2", "left, top, right and bottom"),
    ],
)
def test_joined_boxes_in_a_doubtful_order_are_refused_with_their_remedy(entry, remedy):
    rows = [{"id": 0, "bbox": [10, 10, 20, 20], "x1": 10, "y1": 10, "x2": 30, "y2": 30}]
    with pytest.raises(InputError, match=remedy):
        groundscore.score(BOXES, rows, map={"boxes": entry})


@pytest.mark.parametrize("beside", [{"logs": ["started"]}, {"few_shot": [{"image": "a.png", "answer": "2"}]}])
def test_a_wrapper_of_rows_by_id_beats_lists_without_ids(beside):
    Path("one.json").write_text(
        json.dumps({"predictions": {row["id"]: {"count": row["count"]} for row in COUNTS}} | beside)
    )
    assert values(COUNTS, "one.json", "count_mae") == {"count_mae": 0}


def test_a_joined_id_leaves_its_parts_to_their_own_fields():
    truth = [{"photo": 1, "label": label, "count": 2} for label in ("cup", "dog")]
    rows = [{"id": "1/cup", "count": 2}, {"id": "1/dog", "count": 5}]
    frame = groundscore.score(truth, rows, truth_map={"id": "photo+label"}, by="label", metrics="count_mae")
    assert dict(frame.select("subgroup", "value").rows()) == {"": 1.5, "label=cup": 0, "label=dog": 3}


def test_shards_whose_numbers_look_like_decimals():
    for number, row in zip((2, 9, 10), COUNTS, strict=True):
        write_rows(f"llama3.{number}.jsonl", [{"count": row["count"]}])
    assert overall(with_warnings(groundscore.score, COUNTS, "llama3.*.jsonl", map=BY_POSITION)[0])["count_mae"] == 0


def test_a_column_whose_own_name_ends_in_bbox_needs_no_convention():
    rows = [{"id": row["id"], "pred.bbox": row["boxes"]} for row in BOXES]
    assert values(BOXES, rows, "box_iou", map={"boxes": "pred.bbox"}) == {"box_iou": 1}
