"""A long array is read in parts. Whatever it holds, it must give what the standard library reads from the whole."""

import json
import threading
from pathlib import Path

import pytest

from groundscore.core.errors import InputError
from groundscore.files.encodings import Decoder
from groundscore.files.formats import json_arrays, json_rows, long_arrays, readers, text
from groundscore.files.formats.row_search import RowSearch

ALL_PARTS = 1000


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(json_arrays, "_LONG_BYTES", 1000)
    monkeypatch.setattr(long_arrays, "CORES", 2)


@pytest.fixture(params=[0, 2, ALL_PARTS], ids=["no head start", "two parts ahead", "all ahead"])
def read(request, monkeypatch):
    """Gives the batches of a file with this content."""
    monkeypatch.setattr(long_arrays, "_MOST_PARTS_AHEAD", request.param)

    def read_batches(data, warnings=None):
        file, files = Path("a.json").resolve(), long_arrays.FilesWithHeadStarts()
        file.write_bytes(data)
        earlier = set(threading.enumerate())
        decoder = Decoder(None, None, [] if warnings is None else warnings)
        search = RowSearch(map_option=None, key_option=None)
        with files.reading_ahead(str(file) if request.param else None, Decoder(None, None, [])):
            for thread in set(threading.enumerate()) - earlier:
                thread.join()
            return list(readers.read_rows(files, str(file), decoder, search))

    return read_batches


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
def test_a_regular_array_is_read_in_typed_parts(spelling, read, monkeypatch):
    monkeypatch.delattr(json_rows, "read_array")
    batches = read(SPELLINGS[spelling](detections()).encode())
    assert rows_of(batches) == detections()
    assert not isinstance(batches[1].columns["box"], list)
    assert batches[3].places[0] == f"a.json, item {sum(map(len, batches[:3])) + 1}"


def test_a_guessed_encoding_is_still_told(read):
    rows, warnings = detections(), []
    rows[3000]["reply"] = "caf\u00e9"
    assert rows_of(read(json.dumps(rows, ensure_ascii=False).encode("cp1252"), warnings)) == rows
    assert len(warnings) == 1 and "Windows-1252" in warnings[0]


ODD_ROWS = {
    "a key is absent": {"id": 1},
    "another key": {"id": 1, "error": "none"},
    "another order": {"box": [1, 2, 3, 4], "id": 1},
    "objects in a list": {"id": 1, "reply": [{"id": 2}, {"id": 3}] * 20_000},
    "the seam in a text": {"id": 1, "reply": '}, {"id": 2' * 20_000},
}


@pytest.mark.parametrize("odd", ODD_ROWS)
@pytest.mark.parametrize("place", [0, 3000, 5999])
def test_an_odd_row_changes_no_other(odd, place, read):
    rows = detections()
    rows[place] = ODD_ROWS[odd]
    assert rows_of(read(json.dumps(rows).encode())) == rows


MISTAKES = {
    "no comma": lambda text: text.replace('}, {"id": 3000', '}\n{"id": 3000'),
    "two commas": lambda text: text.replace('}, {"id": 3000', '},, {"id": 3000'),
    "a line end in a text": lambda text: text.replace("the 3000th", "the\n3000th"),
    "two arrays": lambda text: text.replace('}, {"id": 3000', '}][{"id": 3000'),
    "another list": lambda text: text.replace('}, {"id": 3000', '}]}{"items": [{"id": 3000'),
    "another key": lambda text: text.replace('}, {"id": 3000', '}], "items": [{"id": 3000'),
    "cut off": lambda text: text[:-1],
    "a last comma": lambda text: text[:-1] + ",]",
    "text after it": lambda text: text + "]",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_by_its_place_in_the_whole_file(mistake, read):
    data = MISTAKES[mistake](json.dumps(detections())).encode()
    with pytest.raises(InputError) as in_the_whole:
        list(json_rows.read_array(bytearray(data), str(Path("a.json").resolve())))
    with pytest.raises(InputError) as in_parts:
        read(data)
    assert str(in_parts.value) == str(in_the_whole.value)
