"""Damaged files and odd cells give a result or an `InputError`, never another exception.

GROUNDSCORE_FUZZ=20 runs twenty times as many cases.
"""

import csv
import datetime
import gzip
import io
import json
import os
import random
import zipfile
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support import block, quietly, square

import groundscore

CASES = 18 * int(os.environ.get("GROUNDSCORE_FUZZ", "1"))
MASK = square(2, 2, 6, 6)
ROWS = [{"id": f"s{at}", "mask": MASK, "boxes": [[1, 2, 5.5, 6]], "count": at, "kind": "é"} for at in range(3)]
TOKENS = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\r",
    b"\0",
    b"\\",
    b"[",
    b"]",
    b"{",
    b"}",
    b"-",
    b"1e999",
    b"NaN",
    b"null",
    b"\xff",
]
ATOMS = [
    None, True, 0, 1, -1, 3, 10, 2.5,
    2**31, 2**63, 10**400, 1e308, -1e308, float("nan"), float("inf"), "", " ", "a", "A",
    "7", "1,200", "1e5", "None", "[", "[]", "{}", "()", "(1,)", "{1}", "...", "1j", "b'x'", "b'\\'", "[1 2 3 4]", "\0",
    "\ud800", "0x" + "f" * 5000, "~x/y", "x" * 300, ".", "a.png", "counting", "qa", "detection", "segmentation",
    MASK, MASK["counts"], [10, 10], [1, 2, 5, 6], [1, 1, 8, 1, 8, 8], [[0, 1, 0], [1, 1, 0]], [], {},
]  # fmt: skip
KEYS = ["size", "counts", "path", "bytes", "image", "mask", "id", "data", "columns"]
FIELDS = [
    "id", "mask", "polygons", "boxes", "points", "labels", "count", "answer", "density", "image", "images", "width",
    "height", "prompt", "choices", "input_points", "input_boxes", "task", "label", "ignore", "exemplars", "cluster",
    "crowd", "scores", "error", "kind",
]  # fmt: skip


def survives(truth, predictions, case):
    try:
        with suppress(groundscore.InputError):
            quietly(groundscore.score, truth, predictions)
    except BaseException as error:
        error.add_note(f"case: {case!a:.600}")
        raise


def survives_in_both_roles(data, case):
    survives(data, ROWS, case)
    survives(ROWS, data, case)


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, kind = chance.randrange(len(data) + 1), chance.randrange(10)
        if kind < 5:
            data[at : at + 1] = chance.randbytes(1)
        elif kind < 7:
            data[at : at + chance.randrange(2)] = chance.choice(TOKENS)
        elif kind == 7:
            data[at : at + chance.randrange(20)] = b""
        elif kind == 8:
            data[at:at] = data[chance.randrange(at + 1) : at]
        else:
            data[at:] = chance.randbytes(chance.choice([0, 40]))
    return bytes(data)


def odd_value(chance, depth=3):
    kind = chance.randrange(10) if depth else 0
    if kind < 5:
        return chance.choice(ATOMS)
    if kind < 8:
        return [odd_value(chance, depth - 1) for _ in range(chance.choice([1, 1, 2, 4]))]
    if kind == 8:
        return MASK | {chance.choice(["size", "counts"]): odd_value(chance, depth - 1)}
    return {key: odd_value(chance, depth - 1) for key in chance.sample(KEYS, 2)}


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def clean_file(name):
    table = [list(ROWS[0]), *([str(cell) for cell in row.values()] for row in ROWS)]
    lines = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
    if name.endswith("csv"):
        csv.writer(text := io.StringIO()).writerows(table)
        return text.getvalue().encode("utf-16" if "wide" in name else "utf-8")
    if name.endswith("xlsx"):
        book = openpyxl.Workbook()
        for row in table:
            book.active.append(row)
        return saved(book.save)
    return {
        "rows.jsonl": lines,
        "rows.jsonl.gz": gzip.compress(lines, mtime=0),
        "rows.json": json.dumps(ROWS, indent=1).encode(),
        "keyed.json": json.dumps({"results": {row["id"]: row for row in ROWS}}).encode(),
        "rows.parquet": saved(lambda file: pq.write_table(pa.Table.from_pylist(ROWS), file, compression="none")),
    }[name]


@pytest.mark.parametrize(
    "name",
    ["rows.jsonl", "rows.jsonl.gz", "rows.json", "keyed.json", "rows.csv", "wide.csv", "rows.xlsx", "rows.parquet"],
)
def test_damaged_files(name):
    chance, clean = random.Random(name), clean_file(name)
    for case in range(CASES):
        Path(name).write_bytes(mutated(clean, chance) if case % 10 else chance.randbytes(chance.randrange(200)))
        survives_in_both_roles(name, case)


def test_damaged_xml_in_a_workbook():
    chance, clean = random.Random(0), zipfile.ZipFile(io.BytesIO(clean_file("rows.xlsx")))
    for case in range(CASES):
        with zipfile.ZipFile("rows.xlsx", "w") as archive:
            for part in clean.namelist():
                archive.writestr(part, mutated(clean.read(part), chance) if "sheet1" in part else clean.read(part))
        survives_in_both_roles("rows.xlsx", case)


@pytest.mark.parametrize("field", FIELDS)
def test_odd_cells(field):
    chance = random.Random(field)
    for _ in range(CASES if field in ("mask", "polygons") else CASES // 6):
        value = odd_value(chance)
        value = chance.choice([value, value, str(value)])
        base = chance.choice([ROWS[0], {"id": "s0", "width": 10, "height": 10}, {"id": "s0", "count": 1}])
        Path("rows.jsonl").write_text(json.dumps(base | {field: value}) + "\n")
        survives_in_both_roles("rows.jsonl", (base, field, value))


def test_odd_documents():
    chance = random.Random(0)
    for _ in range(CASES):
        document = {key: odd_value(chance) for key in chance.sample([*KEYS, "s0", "s1"], chance.randrange(3))}
        Path("rows.json").write_text(json.dumps(document))
        survives_in_both_roles("rows.json", document)


def test_odd_column_types():
    chance = random.Random(0)
    columns = [
        pa.array([2**62], pa.timestamp("ms")), pa.array([datetime.timedelta(1)]), pa.array([Decimal("1.5")]),
        pa.array([b"\xff"]), pa.array([2**64 - 1], pa.uint64()), pa.array([None]), pa.array([[None]]), pa.array([True]),
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), pa.array(["a"]).dictionary_encode(),
        pa.array([[1, None, 3, 4]]), pa.array([[[1, 2, 3, 4], None]]), pa.array([[MASK, None]]), pa.array([["a"]]),
        pa.array([{"size": [10, None], "counts": "0"}]), pa.array([{"bytes": b"x", "path": None}]),
        pa.array(np.ones(1, np.float16)), pa.array([[1, 2]], pa.list_(pa.int8(), 2)), pa.array([float("inf")]),
    ]  # fmt: skip
    for _ in range(CASES):
        field, column = chance.choice(FIELDS), chance.choice(columns)
        pq.write_table(pa.table({name: [cell] for name, cell in ROWS[0].items()} | {field: column}), "rows.parquet")
        survives_in_both_roles("rows.parquet", (field, column.type))


def test_damaged_rle():
    chance = random.Random(0)
    for _ in range(CASES):
        counts = mutated(MASK["counts"].encode(), chance)
        survives_in_both_roles([{"id": "s0", "mask": MASK | {"counts": counts}}], counts)


@pytest.mark.parametrize("name", ["mask.png", "mask.tif", "mask.jpg", "map.npy"])
def test_damaged_pictures_and_maps(name):
    chance, pixels = random.Random(name), block(2, 2, 6, 6).astype(np.uint8) * 255
    np.save(name, pixels / 255) if name.endswith("npy") else Image.fromarray(pixels).save(name)
    clean = Path(name).read_bytes()
    for case in range(CASES):
        Path(name).write_bytes(mutated(clean, chance))
        survives_in_both_roles([{"id": "s0", "density" if name.endswith("npy") else "mask": name}], case)
