"""A small project for tables across benchmarks, whose figures follow from its rules by hand."""

import contextlib
import io

from support import quietly, write_rows

import groundscore
from groundscore.cli.app import app

SIZE = 24
BOX, OFF_TARGET = [0, 0, 10, 10], [50, 50, 60, 60]
# A model is right on the samples whose number is below its own.
RIGHT = {
    "strong": {"find": 21, "look": 18},
    "weak": {"find": 6, "look": 12},
    "gappy": {"find": 18, "look": 15},
    "lone": {"find": 24},
}
UNANSWERED_BY_GAPPY = (22, 23)
COUNT_ERRORS = {"strong": 1, "weak": 3}
CONFIG = """
inbox = "in/{model}/{benchmark}.jsonl"

[benchmarks.find]
path = "find.jsonl"
metrics = "box_prec@0.5"
display = "FindIt"

[benchmarks.look]
path = "look.jsonl"
metrics = "box_prec@0.5,box_iou"

[benchmarks.tally]
path = "tally.jsonl"
metrics = "count_mae"

[models.strong]
display = "Strong-7B"
tags = { family = "Ours" }

[models.paper]
kind = "published"
citation = "Table 1"
tags = { family = "Prior work" }
on.find.figures."box_prec@0.5" = { all = 80.0, "place=land" = 70.0 }
on.look.figures."box_prec@0.5".all = 60.0

[models.weak]
tags = { family = "Ours" }
"""


def tags_of(number):
    return {"place": ("land", "sea, open")[number % 2], "light": ("day", "night", "dusk")[number % 3]}


def boxes(right):
    return [{"id": number, "boxes": BOX if number < right else OFF_TARGET} for number in range(SIZE)]


def write_project(folder, config=CONFIG):
    for name in ("find", "look"):
        truth = [{"id": n, "width": 99, "height": 99, "boxes": BOX, "prompt": name, **tags_of(n)} for n in range(SIZE)]
        write_rows(folder / f"{name}.jsonl", truth)
    write_rows(folder / "tally.jsonl", [{"id": n, "count": 5} for n in range(SIZE)])
    for model, rights in RIGHT.items():
        for name, right in rights.items():
            rows = [row for row in boxes(right) if model != "gappy" or row["id"] not in UNANSWERED_BY_GAPPY]
            write_rows(folder / "in" / model / f"{name}.jsonl", rows)
    for model, error in COUNT_ERRORS.items():
        write_rows(folder / "in" / model / "tally.jsonl", [{"id": n, "count": 5 + error} for n in range(SIZE)])
    (folder / "groundscore.toml").write_text(config)
    quietly(groundscore.run, folder, direct=True)
    return folder


def printed(folder, *arguments, output="markdown"):
    """What `table` prints, in this process."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        app(["table", "-c", str(folder), "--output", output, *arguments], standalone_mode=False)
    return stdout.getvalue()


def markdown_rows(text):
    """Each row's cells by its first one."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("|")]
    return {row[0]: row[1:] for row in rows if row[0] != ":--"}
