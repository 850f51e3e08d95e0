"""The JSON readers. `tests/sources` covers the layouts of rows that they accept."""

import json
import math
import threading
from importlib import import_module

import numpy as np
import pytest
from support import encode, random_mask

from groundscore import InputError
from groundscore.core import threads
from groundscore.files.formats import json_masks, json_rows, json_tables, text


@pytest.fixture(params=[False, True], ids=["Arrow alone", "with the kernel"])
def texts_put_back(request, monkeypatch):
    """Whether each chunk's RLE took the short cut, which is open only once the kernels are loaded. Else None."""
    import_module("groundscore.geometry.kernels")
    if not request.param:
        monkeypatch.setattr(threads, "KERNELS_LOADED", threading.Event())
        return None
    outcomes, put_back = [], json_masks.put_back

    def watched(table, cut):
        filled = put_back(table, cut)
        outcomes.append(filled is not None)
        return filled

    monkeypatch.setattr(json_masks, "put_back", watched)
    return outcomes


def lines_of_masks(random, shape):
    masks = [encode(random_mask(random, 40, 50)) for _ in range(400)]
    assert any("\\" in mask["counts"] for mask in masks)
    return [json.dumps({"id": n, "note": "c" * (n % 40), **shape(n, mask)}).encode() for n, mask in enumerate(masks)]


SHAPES = {
    "single": lambda n, mask: {"mask": mask if n % 7 != 3 else None},
    "listed": lambda n, mask: {"masks": [mask] * (n % 3) if n % 11 != 5 else None},
    "two columns": lambda n, mask: {"mask": mask, "ignore": mask | {"counts": str(n)}},
    "a tag": lambda n, mask: {"counts": mask["counts"]},
    "quoted": lambda n, mask: {"mask": mask, "reply": json.dumps(mask), 'a"counts': "12"},
    "null": lambda n, mask: {"mask": mask | ({"counts": None} if n == 300 else {})},
    "nested": lambda n, mask: {"objects": [{"rle": mask if n % 5 else None, "label": "counts"}, None][: n % 3]},
    "short": lambda n, mask: {"rle": mask["counts"], "mask": mask | {"counts": mask["counts"][: n % 20]}},
    "accented": lambda n, mask: {"mask": mask | ({"counts": "12é"} if n == 300 else {})},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_typed_reader_reads_regular_lines_as_python_does(shape, texts_put_back):
    lines = lines_of_masks(np.random.default_rng(2), SHAPES[shape])
    assert json_tables.read_table(b"\n".join(lines)).to_pylist() == list(map(json.loads, lines))
    assert texts_put_back in (None, [] if shape in ("two columns", "accented") else [True])


@pytest.mark.parametrize("key", [b'"counts" :', b'"counts":  ', b'"c\\u006funts":'])
def test_a_key_in_another_spelling_gives_no_row_its_neighbours_mask(key, texts_put_back):
    lines = lines_of_masks(np.random.default_rng(2), SHAPES["single"])
    lines[102] = lines[102].replace(b'"counts": ', key)
    assert json_tables.read_table(b"\n".join(lines)).to_pylist() == list(map(json.loads, lines))
    assert texts_put_back in (None, [False])


def test_damaged_json_is_read_as_python_reads_it_or_refused(texts_put_back):
    random, read = np.random.default_rng(3), 0
    lines = lines_of_masks(random, lambda n, mask: {"mask": mask})
    insertions = [
        b"",
        b'"',
        b"\\",
        b"\\\\",
        b"\\u0031",
        b"5",
        b" ",
        b"\xc3\xa9",
        b'"counts":"1"',
        b"\x01",
        b"\\ud800",
        b"\xe9",
    ]
    for trial in range(400):
        line = bytearray(lines[-1])
        at = line.index(b'"counts"') + random.integers(-2, 16) if trial % 2 else len(line) - random.integers(1, 20)
        line[at : at + random.choice([0, 1, 1000])] = insertions[random.integers(len(insertions))]
        if (table := json_tables.read_table(b"\n".join([*lines, bytes(line)]))) is not None and line:
            assert table[-1:].to_pylist() == [json.loads(line)]
            read += 1
    assert 20 < read < 380
    assert texts_put_back is None or any(texts_put_back)


def test_what_python_writes_is_read():
    values = [math.inf, -math.inf, 2**70, 0.1, 1e-320, "\U0001f600", "\\ud800", "\u00e9\n"]
    first, *others = text.parse_json(json.dumps([math.nan, *values]))
    assert math.isnan(first)
    assert others == values


@pytest.mark.parametrize("reply", ["cut \ud83d", "\ude00 cut", "\ud83d\U0001f600", "\\\ud83d", "\ud83d\\ude00"])
def test_half_a_surrogate_pair_becomes_a_question_mark(reply):
    assert text.parse_json(json.dumps(reply)) == reply.encode(errors="replace").decode()


def read_lines(data, warnings=None):
    return [row for rows in json_rows.read_lines(iter([data]), "/a.jsonl", warnings) for _, row in rows.records()]


def read_array(data):
    return [row for rows in json_rows.read_array(bytearray(data), "/a.json") for _, row in rows.records()]


def test_a_last_line_that_is_cut_anywhere_is_left_out_with_a_warning():
    line = json.dumps({"id": "a, \U0001f600]", "boxes": [[-1.5e-9, math.nan]], "a": {"b": [True, None]}}).encode()
    for cut in [*(line[:end] for end in range(1, len(line))), line[:9] + bytes(20)]:
        warnings = []
        assert read_lines(b'{"id": 1}\n' + cut, warnings) == [{"id": 1}]
        assert warnings == ["/a.jsonl, line 2: the last line is cut off, so it was left out."]


MISTAKES = {
    '{"id": 2,}': "not valid JSON",
    "{'id': 2}": "not valid JSON",
    '{"id": 2} x': "not valid JSON",
    '{"id": 1' + "0" * 5000 + "}": "it holds a number of thousands of digits",
    '{"id": ' + "[" * 101 + "]" * 101 + "}": "it is nested past the limit of 100 levels",
    '{"id": ' + "[" * 5000 + "]" * 5000 + "}": "it is nested past the limit of 100 levels",
}


@pytest.mark.parametrize("line", MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named_with_its_place(line):
    with pytest.raises(InputError, match=f"a.jsonl, line 2: {MISTAKES[line]}"):
        read_lines(b'{"id": 1}\n' + line.encode(), [])
    with pytest.raises(InputError, match=rf"a.json(, line 2, column \d+|, item 2)?: {MISTAKES[line]}"):
        read_array(b'[{"id": 1},\n' + line.encode() + b"]")


@pytest.mark.parametrize(("line", "remedy"), [(b"```json", "Markdown fence"), (b"// exported", "no comments")])
def test_fences_and_comments_are_named(line, remedy):
    with pytest.raises(InputError, match=f"line 1: not valid JSON .*{remedy}"):
        read_lines(line + b'\n{"id": 1}\n')


def test_a_long_array_keeps_its_values_and_tells_absent_keys_from_null_ones():
    records = [{"id": n, "count": n / 7, "mask": None} for n in range(5000)]
    records[40] = {"id": 40, "count": -1e-300}
    first, second = json_rows.read_array(bytearray(json.dumps(records, indent=1).encode()), "/a.json")
    assert not isinstance(first.columns["count"], list)
    assert [row for rows in (first, second) for _, row in rows.records()] == [{"mask": None} | row for row in records]
    assert (first.has(39, "mask"), first.has(40, "mask"), second.places[0]) == (True, False, "/a.json, item 4097")


def test_the_fast_reader_keeps_the_order_of_keys():
    """Before version 24, pyarrow sorts the keys of the objects whose type it infers."""
    table = json_tables.read_table(b'{"id": 1, "choices": {"yes": "a", "no": "b"}}\n' * 2000)
    assert table.column_names == ["id", "choices"]
    assert list(table["choices"][0].as_py()) == ["yes", "no"]
