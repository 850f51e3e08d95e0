import csv
import io
import json

import pytest
from support import cli, with_warnings, write_rows

import groundscore


@pytest.mark.services
@pytest.mark.soak
def test_the_demo_runs_only_the_added_model_and_can_be_run_again(tmp_path):
    assert "Ingested 0, predicted 96, scored 96." in cli("demo", "--direct").stdout
    assert "predicted 0" in cli("demo", "--direct").stdout
    (tmp_path / "groundscore-demo" / "shape_models.py").write_text("# mine")
    assert "Name a new folder" in cli("demo", "--direct", status=2).stderr


def test_init_writes_a_project_whose_examples_are_valid(tmp_path):
    cli("init", "new")
    assert "exists already" in cli("init", "new", status=2).stderr
    assert "names no benchmark" in cli("run", cwd="new", status=2).stderr
    config = tmp_path / "new" / "groundscore.toml"
    lines = config.read_text().splitlines()
    config.write_text(
        "\n".join(
            line[2:] if line.startswith("# [") or (" = " in line[:22] and line[0] == "#") else line for line in lines
        )
    )
    listed = json.loads(cli("list", "models", "--output", "json", cwd="new").stdout)
    assert {"baseline", "mine", "mine-strict"} <= {row["name"] for row in listed}


def test_list_tells_formats_apart_and_says_which_dialects_resize():
    formats = [row["about"] for row in json.loads(cli("list", "formats", "--output", "json").stdout)]
    assert len(set(formats)) == len(formats)
    dialects = json.loads(cli("list", "dialects", "--output", "json").stdout)
    assert {row["name"] for row in dialects if "as resized" in row["about"]} == {"qwen2.5-vl", "claude", "seg-zero"}


def test_plan_says_why(lab):
    lab.run()
    (lab.folder / "weights.bin").write_text("2")
    assert "weights.bin changed" in cli("plan", "-c", lab.config).stdout


def test_export_splits_the_requests_by_image_and_holds_no_truth(lab):
    shards = [cli("export", "bench", "--shard", f"{n}/3", cwd=lab.folder).stdout.splitlines() for n in (1, 2, 3)]
    rows = [json.loads(line) for shard in shards for line in shard]
    assert sorted(row["id"] for row in rows) == sorted(row["id"] for row in lab.truth)
    assert [len(shard) for shard in shards] == [6, 3, 3]
    assert set(rows[0]) == {"id", "task", "prompt", "width", "height", "image"}


def test_an_option_that_does_not_add_up_says_so_when_it_is_repeated():
    truth = write_rows("truth.jsonl", [{"id": number, "count": 3} for number in range(3)])
    lists = [write_rows(f"{number}.jsonl", [{"id": number}]) for number in range(2)]
    done = cli("score", truth, truth, "--exclude", lists[0], f"--exclude={lists[1]}", "--by", "task", "--by", "none")
    assert done.stderr.count("more than once") == 1 and "--exclude is given" in done.stderr


def test_ids_in_place_of_their_file_are_refused():
    with pytest.raises(groundscore.InputError, match="`exclude` should be a path"):
        groundscore.score([{"id": 1, "count": 3}], [{"id": 1, "count": 3}], exclude=[1])


def test_strict_fails_on_a_miss_and_csv_keeps_formulas_as_text():
    truth = write_rows("truth.jsonl", [{"id": 1, "count": 3}, {"id": 2, "count": 4}])
    predictions = write_rows("=cmd.jsonl", [{"id": 1, "count": 1}])
    done = cli("score", truth, predictions, "--strict", "--metrics", "count_bias", "--output", "csv", status=1)
    (row,) = csv.DictReader(io.StringIO(done.stdout))
    assert (row["model"], row["value"], row["n_ok"]) == ("'=cmd", "-3.0", "1")


@pytest.mark.parametrize(("box", "hint"), [([6, 6, 2, 2], "--boxes xywh"), ([600, 600, 800, 800], "--boxes xyxy/1000")])
def test_boxes_in_another_convention_get_a_hint_until_one_is_declared(box, hint):
    truth, predictions = [{"id": 1, "width": 10, "height": 10, "boxes": [6, 6, 8, 8]}], [{"id": 1, "boxes": box}]
    assert hint in with_warnings(groundscore.score, truth, predictions)[1]
    assert "convention" not in with_warnings(groundscore.score, truth, predictions, boxes="xyxy")[1]


def test_a_chat_model_that_would_see_no_image_is_warned_of(chat_lab):
    for row in chat_lab.truth[:3]:
        del row["image"]
    chat_lab.save()
    assert "sees no image for 3 samples" in cli("check", cwd=chat_lab.folder).stdout
    assert "sees no image for 3 samples" in cli("plan", cwd=chat_lab.folder).stderr


def test_a_project_is_told_of_keys_rather_than_flags_and_of_files_that_the_inbox_skips(lab):
    write_rows(lab.folder / "predictions/odd/bench.jsonl", [{"id": "s0", "found": 3}])
    (lab.folder / "predictions/sheet").mkdir()
    (lab.folder / "predictions/sheet/bench.csv").write_text("id,count")
    said = cli("run", "--direct", cwd=lab.folder, status=1).stderr
    assert 'as in map = { mask = "found" }.' in said
    assert "predictions/sheet/bench.csv: in the inbox, but not read" in said
