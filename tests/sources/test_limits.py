"""Input past a limit is refused by a process whose memory is capped."""

import gzip
import json
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import write_rows

from groundscore.core import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")

# Address space is no measure, since each thread's allocator reserves far more than it uses.
CAPPED = """
import json, resource, sys, warnings
resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30, 4 * 2**30))
import groundscore

def outcome(truth, predictions):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            ok = groundscore.score(truth, predictions)["n_ok"][0]
        except groundscore.InputError as error:
            return f"error: {error}"
    return f"{ok} ok: " + " ".join(str(warning.message) for warning in caught)

print(json.dumps({name: [outcome(name, []), outcome("clean.jsonl", name)] for name in sys.argv[1:]}))
"""
SAMPLE = {"id": 1, "width": 1000, "height": 1000}


def outcomes(names):
    """What each file gives as the truth and as predictions."""
    write_rows("clean.jsonl", [SAMPLE | {"polygons": [0, 0, 9, 0, 9, 9]}])
    done = subprocess.run([sys.executable, "-c", CAPPED, *names], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


def rows_with(cells):
    return [write_rows(f"{name}.jsonl", [SAMPLE | cell]).name for name, cell in cells.items()]


def png(name, side, lines=b""):
    """One bit per pixel. The header may claim more than the lines hold."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b""))
    return name


@pytest.mark.services
def test_a_row_past_a_limit_is_an_error_in_the_truth_and_invalid_in_predictions():
    with open("claim.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    zigzag, many = [0, 0, 90_000, 90_000], limits.INSTANCES + 1
    stripes = (b"\0" + b"\xff" * 1000 + b"\0" + b"\0" * 1000) * 4000
    cases = {
        "pixels": ({"mask": {"size": [2**16, 2**16], "counts": [2**32]}}, "past the limit"),
        "side": ({"mask": {"size": [1, limits.IMAGE_SIDE + 1], "counts": "0"}}, "past the limit"),
        "vertices": ({"polygons": [1, 1] * (limits.POLYGON_VERTICES + 1)}, "vertices"),
        "outline": ({"polygons": zigzag * 100}, "outline is past"),
        "outlines": ({"mask": [[zigzag * 25]] * 1000}, "outlines are past"),
        "far": ({"polygons": [0, 0, 1e12, 0, 5, 5]}, "100 times"),
        "boxes": ({"boxes": [[0, 0, 5, 5]] * many}, "instances"),
        "points": ({"points": [[0, 0]] * many}, "instances"),
        "masks": ({"mask": [{"size": [1000, 1000], "counts": "0"}] * many}, "instances"),
        "nested": ({"boxes": "[" * 10**5 + "]" * 10**5}, "nested"),
        "literal": ({"boxes": "(" + "1," * limits.PYTHON_LITERAL_CHARACTERS + ")"}, "Python literal"),
        "huge-png": ({"mask": png("huge.png", 10**5)}, "past the limit"),
        "large-png": ({"mask": png("large.png", 12_800)}, "past the limit"),
        "striped-png": ({"mask": png("striped.png", 8000, stripes)}, "runs"),
        "npy": ({"density": "claim.npy"}, "too short for the shape"),
    }
    found = outcomes(rows_with({name: cell for name, (cell, _) in cases.items()}))
    for (name, (truth, predictions)), (_, cause) in zip(found.items(), cases.values(), strict=True):
        assert truth.startswith(f"error: {name}, line 1") and cause in truth, truth
        assert predictions.startswith("0 ok") and "1 invalid" in predictions, (name, predictions)


def rewritten_workbook(name, change):
    book = openpyxl.Workbook()
    book.active.append(["id", "count"])
    book.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for part in plain.namelist():
            archive.writestr(part, change(plain.read(part)) if "sheet1" in part else plain.read(part))


@pytest.mark.services
def test_a_file_past_a_limit_is_an_error():
    row, deep, megabytes = b'{"id": 1, "count": 1}\n', b"[" * 10**5 + b"]" * 10**5, limits.DECOMPRESSED_BYTES // 2**20
    files = {
        "deep.jsonl": (b'{"id": 1, "x": ' + deep + b"}\n", "nested"),
        "deep-later.jsonl": (row * 5000 + b'{"id": 1, "count": ' + deep + b"}\n", "nested"),
        "deep.json": (deep, "nested"),
        "just-deep.json": (b'{"7": {"x": ' + b"[" * 150 + b"]" * 150 + b"}}", "nested"),
        "long.jsonl": (b'{"id": "' + b"x" * limits.ROW_BYTES + b'"}\n', "a line past the limit"),
        "wide.csv": (b"id," + b"x," * limits.COLUMNS + b"\n", "columns"),
        "bomb.jsonl.gz": (gzip.compress(row * 50_000) * megabytes, "unpacks to over"),
        "bomb.csv.gz": (gzip.compress(b"\n" * 2**20) * (megabytes + 1), "unpacks to over"),
    }
    for name, (content, _) in files.items():
        Path(name).write_bytes(content)
    causes = {name: cause for name, (_, cause) in files.items()}

    rewritten_workbook("bomb.xlsx", lambda xml: xml + b" " * limits.DECOMPRESSED_BYTES)
    far_row = b'<row r="2000000000"><c><v>1</v></c></row></sheetData>'
    rewritten_workbook("far.xlsx", lambda xml: xml.replace(b"</sheetData>", far_row))
    repeated = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["x" * 500_000])
    tables = {
        "repeats.parquet": {"id": np.arange(20_000), "answer": repeated},
        "listed.parquet": {"id": [1], "answer": pa.ListArray.from_arrays([0, 20_000], repeated)},
        "rows.parquet": {"id": np.ones(10**7, np.int8), "count": np.ones(10**7, np.int8)},
    }
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), name, store_schema=False, write_statistics=False)
    causes |= dict.fromkeys(["bomb.xlsx", *tables], "unpacks to over") | {"far.xlsx": "rows for a sheet"}

    for name, both in outcomes(causes).items():
        assert all(said.startswith(f"error: {name}") and causes[name] in said for said in both), both


@pytest.mark.soak
def test_long_cells_below_the_limits_finish():
    """At these lengths, anything quadratic would take hours."""
    n = 500_000
    texts = {
        "spaces": "[1" + " " * n + "x", "closers": "[" + "] " * n + "x", "digits": "1" * n + ",",
        "groups": "1" + ",000" * n + "x", "calls": "np.float32(" * (n // 5), "arrays": "array([" + "]" * n,
        "quotes": "[" + "'a' " * n, "slashes": "['" + "\\" * n, "minus": "-" * n + "1", "sums": "1+" * n + "1",
    }  # fmt: skip
    cells = {name: dict.fromkeys(("boxes", "count", "labels", "mask", "kind"), text) for name, text in texts.items()}
    cells["parts"] = {"polygons": [[x, y, x + 2, y, x, y + 2] for x in range(0, 900, 6) for y in range(0, 900, 6)]}
    found = outcomes(rows_with(cells))
    assert found["parts.jsonl"][1].startswith("1 ok")
