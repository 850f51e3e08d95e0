"""A project's status, for a person and as JSON."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from groundscore.core.errors import GroundscoreError, first_few, plural, printable
from groundscore.project.status import Move, Status
from groundscore.reports.grid import Grid, plain
from groundscore.reports.labels import NO_VALUE, show_value
from groundscore.reports.render import render_grids
from groundscore.scoring.choosing import metrics_named

_MOST_LINES = 20


def status_json(status: Status) -> str:
    failing = [
        {
            "benchmark": failure.benchmark,
            "model": failure.model,
            "since": failure.since and datetime.fromtimestamp(failure.since, UTC),
            "messages": failure.messages,
        }
        for failure in status.failing
    ]
    plain_fields = ("since", "last_scheduled", "running", "killed", "runs", "written_off", "ignored", "out_of_date")
    fields = {name: getattr(status, name) for name in plain_fields}
    moved = [asdict(move) for move in status.moved]
    return json.dumps(fields | {"failing": failing, "moved": moved}, indent=1, default=datetime.isoformat)


def status_text(status: Status, folder: str) -> str:
    """`folder` is the project's, where its own metrics are."""
    failing = [failure.describe() for failure in status.failing]
    failing += [
        f"{one['model']} on {one['benchmark']}: the calls for {plural(one['samples'], 'sample')} failed, and are not "
        "made again. They count as misses until: groundscore run --redo error"
        for one in status.written_off
    ]
    is_well = not (status.runs and status.runs[-1]["failures"]) and not status.killed
    sections = [
        _runs(status),
        "\n".join(_under_way(status)),
        _listed("Failing now", failing) or ("Nothing is failing now." if is_well else ""),
        _listed("Other errors of these runs", _other_errors(status)),
        _listed("Ignored in the inbox", status.ignored),
        _listed("Still to do" if status.running else "Waiting for the next run", status.out_of_date),
        _moved(status, folder),
    ]
    return "\n\n".join(section for section in sections if section)


def _local(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _listed(title: str, lines: Sequence[str]) -> str:
    if not lines:
        return ""
    shown = [printable(line).replace("\n", "\n    ") for line in lines[:_MOST_LINES]]
    if rest := len(lines) - len(shown):
        shown.append(f"and {rest:,} more, which --output json lists")
    return "\n  ".join([f"{title}:", *shown])


def _table(title: str, header: list[str], rows: list[list[Any]], words: set[int], notes: list[str]) -> str:
    cells = [[plain(value) for value in row] for row in rows]
    return render_grids([Grid(header, cells, title, notes=notes, left_aligned=frozenset(words))], "text")


def _runs(status: Status) -> str:
    if not status.runs:
        return "No run has ended yet."
    title = f"Runs since {_local(status.since)}"
    if status.runs[-1]["finished_at"] < status.since:
        title = f"No run has done anything since {_local(status.since)}. The last one that did"
    counts = ["ingested", "predicted", "scored", "calls"]
    rows = [
        [
            _local(run["started_at"]),
            _duration(run["seconds"]),
            run["executor"],
            *(f"{run[name]:,}" for name in counts),
            f"{run['cost']:.4g}" if run["cost"] else "",
            plural(len(run["failures"]), "error") if run["failures"] else "ok",
        ]
        for run in status.runs[-_MOST_LINES:]
    ]
    earlier = len(status.runs) - len(rows)
    notes = [f"{plural(earlier, 'earlier run')} not shown. The table `runs` has all."] if earlier else []
    return _table(title, ["started", "took", "through", *counts, "cost", "result"], rows, {0, 2, 8}, notes)


def _under_way(status: Status) -> Iterator[str]:
    for began in status.running:
        yield f"A run has been under way since {_local(began)}."
    if status.killed:
        earlier = f" So were {plural(len(status.killed) - 1, 'earlier run')}." if status.killed[1:] else ""
        yield f"A run that began at {_local(status.killed[-1])} was killed before it could record itself.{earlier}"
    if status.last_scheduled:
        yield f"The schedule last looked for work at {_local(status.last_scheduled)}."


def _other_errors(status: Status) -> list[str]:
    """Each once, with the last run that had it. The latest are shown, in the order of the runs."""
    shown = {message for failure in status.failing for message in failure.messages}
    errors: dict[str, str] = {}
    for run in reversed(status.runs):
        for message in run["failures"]:
            if message not in shown:
                errors.setdefault(message, f"{_local(run['started_at'])}  {message}")
    return list(errors.values())[:_MOST_LINES][::-1]


def _moved(status: Status, folder: str) -> str:
    changed = [move for move in status.moved if move.before is not None]
    new = [move for move in status.moved if move.before is None]
    shown = [*changed, *new][: 2 * _MOST_LINES]
    if not shown:
        return "No figure moved." if status.runs else ""
    rows = [[move.benchmark, move.model, move.metric, *_values(move, status, folder), _cause(move)] for move in shown]
    notes = ["† incomplete"] if any("†" in row[3] + row[4] for row in rows) else []
    if rest := [*changed, *new][len(shown) :]:
        models = first_few(list(dict.fromkeys(move.model for move in rest)), 3)
        notes.append(f"{plural(len(rest), 'more figure')}, of {models}. The table `metric_history` has all.")
    header = ["benchmark", "model", "metric", "before", "now", "change", "note"]
    return _table("Figures that moved", header, rows, {0, 1, 2, 6}, notes)


def _values(move: Move, status: Status, folder: str) -> list[str]:
    before, after = move.before["value"] if move.before else None, move.after["value"]
    change = None if before is None or after is None else after - before
    texts = [NO_VALUE if value is None else f"{value:.4g}" for value in (before, after, change)]
    with suppress(GroundscoreError):  # The metric's file or plug-in may be gone.
        (metric,) = metrics_named([move.metric], status.benchmarks[move.benchmark], folder)
        texts = [show_value(before, metric), show_value(after, metric), show_value(change, metric, signed=True)]
    for place, figure in enumerate((move.before, move.after)):
        if figure and not figure["complete"]:
            texts[place] += "†"
    return texts if move.before else ["", texts[1], "new"]


def _cause(move: Move) -> str:
    """What else changed, so that a move is not taken for the model's doing."""
    before, after, causes = move.before, move.after, []
    if before and before["signature"] != after["signature"]:
        causes.append("another signature")
    if after["n"] is None or (before and before["n"] is None):  # A paper's figures have no samples.
        return "; ".join(causes)
    if after["n_ok"] < after["n"] or (before and before["n_ok"] < before["n"]):
        was = f", was {before['n_ok']:,}" if before and before["n_ok"] != after["n_ok"] else ""
        causes.append(f"{after['n_ok']:,}/{after['n']:,} ok{was}")
    return "; ".join(causes)
