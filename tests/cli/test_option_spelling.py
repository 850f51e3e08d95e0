"""A message names an option as the user gives it: as a flag of `score`, or as a key of the project file."""

import tomllib

from support import cli, write_rows

from groundscore.schemas.options import Option, ReadingOptions


def test_a_project_is_told_of_keys_and_score_of_flags(tmp_path):
    write_rows(tmp_path / "truth.jsonl", [{"id": "a", "boxes": [[1, 1, 5, 5]]}])
    write_rows(tmp_path / "normalised.jsonl", [{"id": "a", "boxes": [[0.1, 0.1, 0.5, 0.5]]}])
    write_rows(tmp_path / "nameless.jsonl", [{"name": "a", "boxes": [[1, 1, 5, 5]]}])
    (tmp_path / "nameless.csv").write_text("name,count\na,1\n")
    (tmp_path / "groundscore.toml").write_text(
        """
        [benchmarks]
        good = { path = "truth.jsonl" }
        bad = { path = "nameless.csv" }
        [models]
        nameless = { kind = "files", path = "nameless.jsonl", benchmarks = ["good"] }
        normalised = { kind = "files", path = "normalised.jsonl", benchmarks = ["good"] }
        """
    )
    said = cli("run", "--direct", cwd=tmp_path, status=1).stderr
    assert 'name the id column with truth_map = { id = "COLUMN" }, or' in said
    assert 'Name it with map = { id = "COLUMN" }, or number the rows with map = { id = "@position" }.' in said
    assert 'If they are normalised, use boxes = "xyxy/1".' in said
    assert "--" not in said

    said = cli("score", "nameless.csv", "truth.jsonl", cwd=tmp_path, status=2).stderr
    assert "name the id column with --truth-map id=COLUMN, or" in said


def test_a_remedy_can_be_pasted_into_the_project_file():
    column = 'größe "x" \\ y'
    assert tomllib.loads(Option("map", in_project=True).with_entry("count", column)) == {"map": {"count": column}}
    assert tomllib.loads(Option("threshold", in_project=True).set_to(0)) == {"threshold": 0}


def test_where_options_were_given_is_no_part_of_stored_keys():
    assert ReadingOptions(in_project=True).declared() == {}
    assert ReadingOptions(boxes="xywh", in_project=True).declared() == {"boxes": "xywh"}
