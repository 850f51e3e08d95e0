import codecs
import json

import polars as pl
import pytest

from groundscore.core.errors import InputError
from groundscore.files import id_lists
from groundscore.files.inputs import Files
from groundscore.reports.data_formats import to_csv
from groundscore.sources.tag_files import read_tag_file


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return id_lists.read_ids(Files(), str(path), [])


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("", []),
        ("# only a comment\n\n", []),
        ("a\n\n  b  \r\na\rc", ["a", "b", "c"]),
        ("#\n#### a banner\n#7\na#1\nb #2\n", ["#7", "a#1", "b #2"]),
        ("a  # the mask is on the dog\nb\tblurred\nc #\n", ["a", "b", "c"]),
        ('"photo # 3"  # quoted\n"a"\n"b" c\n', ["photo # 3", "a", '"b" c']),
        ("sample_id\n1\nid\n", ["1", "id"]),
        ("007\n7.0\ncafe\u0301\na,b\n", ["007", "7", "caf\u00e9", "a,b"]),
        ("a # see index, page 2\n", ["a"]),
        ("why;id\nblurred, dark;4\n", ["4"]),
        ("index,sample_id\n0,a\n1,b\n", ["a", "b"]),
        ("index,question_id,id\n0,7,a\n", ["a"]),
        ("index,valid\n4,no\n", ["4"]),
        (",question_id\n0,20\n1,21\n", ["20", "21"]),
        ("Unnamed: 0,index,question_id\n0,20,20.0\n", ["20"]),
        (codecs.BOM_UTF8 + b"a\r\nb\r\n", ["a", "b"]),
        ("é\r\nb\r\n".encode("utf-16"), ["é", "b"]),
    ],
)
def test_what_a_list_holds(tmp_path, content, ids):
    assert read(tmp_path / "ids.txt", content) == ids


def test_files_of_rows_give_their_id_column(tmp_path):
    assert read(tmp_path / "a.csv", "sep=;\nBad labels;\nid;why\n3;dark\n") == ["3"]
    assert read(tmp_path / "a.json", json.dumps([3, "b"])) == ["3", "b"]
    assert read(tmp_path / "b.json", json.dumps([{"id": 3, "why": "dark"}])) == ["3"]
    assert read(tmp_path / "c.jsonl", '{"sample_id": "x"}\n') == ["x"]
    pl.DataFrame({"id": [1, 2]}).write_parquet(tmp_path / "d.parquet")
    assert id_lists.read_ids(Files(), str(tmp_path / "d.parquet"), []) == ["1", "2"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("ids.txt", "a\n\n1.23457E+11\n", r"ids.txt, line 3: .* lost digits"),
        ("ids.csv", "index,question_id\n0,0\n1,21\n", r'ids.csv, .* 3: .*"index" and "question_id" .* to "sample_id"'),
        ("ids.csv", "Index,Sample Id\n0,a\n", r'"index" and "sample id" differ'),
        ("ids.csv", "idx,sent_id\n0,7\n", r'"idx" and "sent_id" differ'),
        ("ids.jsonl", '{"id": 1, "sample_id": 2}\n', r'"sample_id" and "id" differ.* Rename the wrong one'),
        ("ids.jsonl", '{"name": "a"}\n', r"no id column .* Rename the one that holds the ids"),
    ],
)
def test_a_list_that_cannot_be_right_is_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, content)


def test_a_file_of_tags_with_two_id_columns_is_refused_too(tmp_path):
    (tmp_path / "tags.csv").write_text("index,question_id,hard\n0,20,true\n")
    with pytest.raises(InputError, match="either could hold the samples' ids"):
        read_tag_file(Files(), str(tmp_path / "tags.csv"), [])


@pytest.mark.parametrize("sample_id", ["a", "#7", "# 7", "a # b", "a\tb", "a\nb", '"a"', "a\\b", "猫", "-a", "'-a"])
def test_any_id_can_be_written(tmp_path, sample_id):
    assert read(tmp_path / "ids.txt", id_lists.line_for(sample_id) + "\n") == [sample_id]


@pytest.mark.parametrize("header", [["sample_id"], ["sample_id", "why"]])
def test_ids_that_look_like_formulas_come_back_from_our_own_csv(tmp_path, header):
    ids = ["-aB3", "=a", "+a", "@a", "-a,b", "-7", "'a"]
    assert read(tmp_path / "ids.csv", to_csv(header, [[one] * len(header) for one in ids])) == ids
