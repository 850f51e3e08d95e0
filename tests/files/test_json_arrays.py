"""A long array is read in parts. Whatever it holds, it must give what the standard library reads from the whole."""

import json

import pytest

from groundscore.core.errors import InputError
from groundscore.files.formats import json_rows


def read(data, piece=100_000):
    """The batches, and how often the whole document was needed."""
    wholes = []

    def read_whole():
        wholes.append(data)
        return bytearray(data)

    pieces = (data[start : start + piece] for start in range(0, len(data), piece))
    return list(json_rows.read_long_array(pieces, "/a.json", read_whole)), len(wholes)


def rows_of(batches):
    return [
        {name: value for name, value in row.items() if rows.has(at, name)}
        for rows in batches
        for at, (_, row) in enumerate(rows.records())
    ]


def detections(count=6000):
    return [{"id": n, "box": [n / 7, 1.5, 2.5, 3.5], "reply": f"the {n}th,\nof many"} for n in range(count)]


SPELLINGS = {
    "compact": lambda rows: json.dumps(rows, separators=(",", ":")),
    "usual": json.dumps,
    "indented": lambda rows: json.dumps(rows, indent=2) + "\n",
    "Windows": lambda rows: json.dumps(rows, indent="\t").replace("\n", "\r\n"),
    "a row a line": lambda rows: "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_regular_array_is_read_in_typed_parts(spelling):
    batches, wholes = read(SPELLINGS[spelling](detections()).encode())
    assert rows_of(batches) == detections()
    assert (wholes, isinstance(batches[1].columns["box"], list)) == (0, False)
    assert batches[1].places[0] == f"/a.json, item {len(batches[0]) + 1}"


ODD_ROWS = {
    "a key is absent": {"id": 1},
    "another key": {"id": 1, "error": "none"},
    "another order": {"box": [1, 2, 3, 4], "id": 1},
    "objects in a list": {"id": 1, "reply": [{"id": 2}, {"id": 3}] * 20_000},
    "the seam in a text": {"id": 1, "reply": '}, {"id": 2' * 20_000},
}


@pytest.mark.parametrize("odd", ODD_ROWS)
@pytest.mark.parametrize("place", [0, 3000, 5999])
def test_an_odd_row_changes_no_other(odd, place):
    rows = detections()
    rows[place] = ODD_ROWS[odd]
    assert rows_of(read(json.dumps(rows).encode())[0]) == rows


MISTAKES = {
    "no comma": lambda text: text.replace('}, {"id": 3000', '}\n{"id": 3000'),
    "two commas": lambda text: text.replace('}, {"id": 3000', '},, {"id": 3000'),
    "a line end in a text": lambda text: text.replace("the 3000th", "the\n3000th"),
    "two arrays": lambda text: text.replace('}, {"id": 3000', '}][{"id": 3000'),
    "cut off": lambda text: text[:-1],
    "a last comma": lambda text: text[:-1] + ",]",
    "text after it": lambda text: text + "]",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_by_its_place_in_the_whole_file(mistake):
    data = MISTAKES[mistake](json.dumps(detections())).encode()
    with pytest.raises(InputError) as in_the_whole:
        list(json_rows.read_array(bytearray(data), "/a.json"))
    with pytest.raises(InputError) as in_parts:
        read(data)
    assert str(in_parts.value) == str(in_the_whole.value)
