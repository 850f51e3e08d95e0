"""How the commands that read stored results grow with the models, the tags and the classes."""

import json
import tempfile
from functools import partial
from pathlib import Path

from analysis_projects import with_checkpoints, with_classes, with_tags, with_telling_tags
from measuring import GROUNDSCORE, in_turns, process, show

_CHECKPOINT = "base/25000"  # A checkpoint that both the small and the large project have.


def _command(folder, *arguments):
    return partial(process, *GROUNDSCORE, *arguments, cwd=folder)


def _growth(measure, small, large, floor=None, aim=None, **options):
    """Show the time of `large` over that of `small`, and return what each printed."""
    few, many = in_turns(small, large, **options)
    detail = f"{many.seconds:.1f} and {few.seconds:.1f} s"
    show(measure, many.seconds / few.seconds, detail, floor, aim, lower_is_better=True)
    return few.output, many.output


def _check_slices(output):
    """The workloads plant one weakness: every model errs more on the aerial images."""
    assert any(row["group"] == {"domain": "aerial"} and row["against"] == "itself" for row in json.loads(output))


def _slices(small, large):
    one_model = ("slices", "masks", "--model", _CHECKPOINT, "--output", "json")
    commands = [_command(folder, *one_model) for folder in (small, large)]
    for output in _growth("slices --model X with 300 models, over 30", *commands, 4, 2):
        _check_slices(output)
    for measure, project in (("slices with 30 tags, over 3", with_tags), ("  if every tag matters", with_telling_tags)):
        commands = [_command(project(count), "slices", "--output", "json") for count in (3, 30)]
        for output in _growth(measure, *commands, 8, 4):
            _check_slices(output)


def _memory_of_intervals():
    table = (with_classes(), "table", "--metrics", "class_miou", "--by", "site", "--output", "json")
    plain, with_intervals = in_turns(_command(*table), _command(*table, "--ci"), repeats=1)
    rows = json.loads(with_intervals.output)
    assert [row["value"] for row in rows] == [row["value"] for row in json.loads(plain.output)]
    assert len(rows) == 2 * 101
    assert all(row["low"] < row["high"] for row in rows)
    detail = f"{with_intervals.megabytes:.0f} and {plain.megabytes:.0f} MB"
    detail += f", in {with_intervals.seconds:.1f} and {plain.seconds:.1f} s"
    ratio = with_intervals.megabytes / plain.megabytes
    show("memory of --ci for 1,200 classes in 100 groups, over without", ratio, detail, 2, 1.2, lower_is_better=True)


def _best(folder, benchmark, metric, order):
    """The best model according to SQL."""
    chosen = f"benchmark = '{benchmark}' AND metric = '{metric}' AND subgroup = ''"
    query = f"SELECT model FROM metrics WHERE {chosen} ORDER BY value {order} LIMIT 1"
    return json.loads(_command(folder, "sql", query, "--output", "json")().output)[0]["model"]


def _many_checkpoints(small, large, scratch):
    """None of these may grow faster than the number of models. A report always has intervals."""
    best = {"masks": _best(large, "masks", "ciou", "DESC"), "counts": _best(large, "counts", "count_mae", "ASC")}
    commands = {
        "table of masks": ("table", "masks"),
        "table of masks with --ci": ("table", "masks", "--ci"),
        "table of counts": ("table", "counts"),
        "table of counts with --ci": ("table", "counts", "--ci"),
        "report of masks": ("report", "masks", "--no-images", "--to", scratch / "report.html"),
        "report of counts": ("report", "counts", "--no-images", "--to", scratch / "report.html"),
        "compare": ("compare", "masks", _CHECKPOINT, "long/25000"),
        "plot curve": ("plot", "curve", "masks", "--to", scratch / "curve.png"),
        "the summary of a run": ("run", "--direct", "--output", "markdown"),
    }
    for name, arguments in commands.items():
        both = (_command(folder, *arguments) for folder in (small, large))
        _, output = _growth(f"{name}, with 300 checkpoints over 30", *both, 10, repeats=1)
        if arguments[0] in ("table", "report"):
            shown = (scratch / "report.html").read_text() if arguments[0] == "report" else output
            assert f"{best[arguments[1]]} (best of 100)" in shown


def measure():
    small, large = with_checkpoints(30), with_checkpoints(300)
    _slices(small, large)
    _memory_of_intervals()
    with tempfile.TemporaryDirectory() as scratch:
        _many_checkpoints(small, large, Path(scratch))
