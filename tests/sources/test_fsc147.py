"""FSC-147's layout, with synthetic data."""

import json
from pathlib import Path

import pytest
from chat_server import ChatServer
from PIL import Image
from support import overall, quietly, values, with_warnings

import groundscore

COUNTS = {"1.jpg": 4, "2.jpg": 10, "3.jpg": 7}


def write_annotations(**changes):
    exemplars = [[[x, 2], [x, 9], [x + 5, 9], [x + 5, 2]] for x in (0, 10, 20)]
    annotations = {
        name: {"H": 999, "W": 999, "points": [[at, at] for at in range(count)], "box_examples_coordinates": exemplars}
        for name, count in COUNTS.items()
    }
    annotations["1.jpg"] |= changes
    Path("fsc/annotation_FSC147_384.json").write_text(json.dumps(annotations))


@pytest.fixture(autouse=True)
def fsc(tmp_path):
    (tmp_path / "fsc").mkdir()
    write_annotations()
    Path("fsc/Train_Test_Val_FSC_147.json").write_text(json.dumps({"test": ["1.jpg", "2.jpg"], "val": ["3.jpg"]}))
    Path("fsc/ImageClasses_FSC147.txt").write_text("1.jpg\tsea shells\r\n2.jpg\tcups\r\n3.jpg\tcups\r\n\r\n")


ANSWERS = [{"id": "1.jpg", "count": 4.5}, {"id": "2.jpg", "count": 8}, {"id": "3.jpg", "count": 0}]


def test_the_points_are_counted_and_counts_stay_fractional():
    expected = {"count_mae": 1.25, "count_rmse": (4.25 / 2) ** 0.5, "count_nae": (0.5 / 4 + 2 / 10) / 2}
    assert values("fsc", ANSWERS) == pytest.approx(expected)
    assert values("fsc/annotation_FSC147_384.json", ANSWERS, "count_mae", split="val") == {"count_mae": 7}
    by_class = quietly(groundscore.score, "fsc", ANSWERS, metrics="count_mae", by="class")
    assert by_class.select("subgroup", "value").rows()[1:] == [("class=cups", 2), ("class=sea shells", 0.5)]


def test_faults_in_its_files_are_named():
    write_annotations(box_examples_coordinates=[[0, 0, 5, 5]])
    with pytest.raises(groundscore.InputError, match=r'"1\.jpg": box_examples_coordinates should give four corners'):
        groundscore.score("fsc", ANSWERS)
    Path("bad.txt").write_text("1.jpg")
    assert values("fsc", ANSWERS, "count_mae", exclude="bad.txt") == {"count_mae": 2}
    Path("fsc/ImageClasses_FSC147.txt").write_text("2.jpg\tcups")
    with pytest.raises(groundscore.InputError, match=r"the class of 3\.jpg"):
        groundscore.score("fsc", ANSWERS, split="val")
    Path("fsc/ImageClasses_FSC147.txt").unlink()
    assert "no sample or prompt has its class" in with_warnings(groundscore.score, "fsc", ANSWERS, split="val")[1]


def test_a_chat_model_gets_the_class_and_as_many_exemplars_as_were_asked_for():
    Path("fsc/images_384_VarV2").mkdir()
    Image.new("RGB", (40, 20)).save("fsc/images_384_VarV2/3.jpg")
    entry = '[benchmarks.shot{0}]\npath = "fsc"\nsplit = "val"\nset.shot = {0}\n'
    with ChatServer(lambda text, body: "There are 6.") as server:
        model = f'[models.m]\nkind = "chat"\nmodel = "m"\nbase_url = "{server.url}"'
        Path("groundscore.toml").write_text(entry.format(0) + entry.format(2) + model)
        quietly(groundscore.run, direct=True)
        without, with_two = sorted(server.take())
    assert without == "How many cups are in the image?\nAnswer with a single number."
    assert "in pixels): [0, 2, 5, 9], [10, 2, 15, 9]\nHow many cups" in with_two
    assert overall(groundscore.table(benchmark="shot2"))["count_mae"] == 1
    sample = groundscore.sample("shot2", "3.jpg")
    assert (sample.width, len(sample.input_boxes), sample.truth.boxes) == (40, 2, None)


@pytest.mark.parametrize(
    ("column", "spelling"), [("id", "{}"), ("file_name", "C:\\fsc\\{}.jpg"), ("image_id", "{}.jpg")]
)
def test_an_image_is_known_by_its_number_or_its_path(column, spelling):
    rows = [{"id": at, "count": one["count"], column: spelling.format(at + 1)} for at, one in enumerate(ANSWERS)]
    assert values("fsc", rows, "count_mae") == {"count_mae": 1.25}


def test_row_numbers_are_not_taken_for_the_images_numbers():
    with pytest.raises(groundscore.InputError, match="none of its ids"):
        groundscore.score("fsc", [one | {"id": at} for at, one in enumerate(ANSWERS)])
    Path("shards").mkdir()
    for at, one in enumerate(ANSWERS):
        Path(f"shards/part{at}.json").write_text(json.dumps([one | {"id": at}]))
    with pytest.raises(groundscore.InputError, match="none of its ids"):
        groundscore.score("fsc", "shards")


def test_a_copy_of_all_exemplars_is_known_where_models_get_fewer():
    rows = [{"id": id_, "boxes": [[x, 2, x + 5, 9] for x in (0, 10, 20)], "total": 5} for id_ in ("1.jpg", "2.jpg")]
    with pytest.raises(groundscore.InputError, match=r"copy of the exemplars.*total"):
        groundscore.score("fsc", rows, set={"shot": 1})
    assert '"total" is not read' in with_warnings(groundscore.score, "fsc", rows, set={"shot": 0})[1]
