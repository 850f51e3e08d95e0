"""Tables and reports of more models than anyone would read. All data is synthetic."""

import json
import re

import numpy as np
import pytest
from support import quietly, write_rows
from typer.testing import CliRunner

import groundscore
from groundscore.analysis.families import Member
from groundscore.cli.app import app
from groundscore.project.project import Project
from groundscore.reports.boards import Boards
from groundscore.reports.headlines import headline_boards
from groundscore.reports.html.training import training_plots
from groundscore.reports.leaderboard import Board
from groundscore.reports.render import render_boards
from groundscore.reports.repeated_warnings import without_repeats
from groundscore.reports.shortlist import shortlist
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.metrics import find_metrics
from groundscore.store.store import Store

STEPS = range(100, 2200, 100)
# Each checkpoint's error on every sample. One run overfits after step 900, and the other stops improving at 1800.
ERRORS = {f"peaks/{step}": 1 + abs(step - 900) // 100 for step in STEPS}
ERRORS |= {f"levels/{step}": 2 + max(0, 1800 - step) // 100 for step in STEPS}
PROJECT = """
inbox = "predictions/{model}/{step}/{benchmark}.jsonl"
benchmarks.val = { path = "truth.jsonl", metrics = "count_mae", by = "domain" }
models.baseline = { kind = "files", path = "predictions/peaks/500/val.jsonl" }
"""
SHOWN = ["peaks/900", "levels/1800", "levels/2100", "baseline", "peaks/2100"]
(ACCURACY,) = find_metrics(["accuracy"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_rows(folder / "truth.jsonl", [{"id": at, "count": 3, "domain": "ab"[at % 2]} for at in range(8)])
    for model, error in ERRORS.items():
        answered = range(7 if model == "levels/100" else 8)
        write_rows(folder / f"predictions/{model}/val.jsonl", [{"id": at, "count": 3 + error} for at in answered])
    (folder / "groundscore.toml").write_text(PROJECT)
    quietly(groundscore.run, folder, direct=True)
    return folder / "groundscore.toml"


def printed(config, *arguments):
    done = CliRunner().invoke(app, [*arguments, "-c", str(config)], catch_exceptions=False)
    assert done.exit_code == 0
    return done.stdout


def models_in(text):
    return list(dict.fromkeys(re.findall(r"^(?:\| )?(baseline|\w+/\d+)", text, re.MULTILINE)))


def test_a_table_sums_up_each_run_and_says_what_it_leaves_out(trained):
    text = printed(trained, "table")
    assert re.search(r"^peaks +21, from 100 to 2100 +1.00 +900 +13.00 +▄.*▁.*▆$", text, re.MULTILINE)
    assert re.search(r"^levels +21, from 100 to 2100 +2.00 +1800 +2.00 +█.*▁$", text, re.MULTILINE)
    assert models_in(text) == SHOWN
    assert "levels/1800 (best of 21)" in text and "levels/2100 (last of 21)" in text
    for said in ("5 of 43 models", "table --all", "optimistic", "misses, and not shown: levels/100."):
        assert said in text


def test_a_run_ends_with_the_same_summary(trained):
    project = Project(str(trained))
    text = render_boards(headline_boards(project, Store(project.store_url)), "text")
    assert models_in(text) == SHOWN and "2 training runs" in text


def test_every_other_form_keeps_every_row(trained):
    everyone = {"baseline", *ERRORS}
    assert set(models_in(printed(trained, "table", "--all"))) == everyone
    assert set(models_in(printed(trained, "table", "--output", "markdown"))) == everyone
    assert {row["model"] for row in json.loads(printed(trained, "table", "--output", "json"))} == everyone
    for output in ("csv", "latex"):
        text = printed(trained, "table", "--output", output)
        assert all(model in text for model in everyone)
    assert len(models_in(printed(trained, "table", "--model", "peaks/*"))) == len(STEPS)


def test_a_report_draws_the_runs_and_folds_the_other_models_away(trained, visit, tmp_path):
    printed(trained, "report", "--to", str(tmp_path / "report.html"))
    page = visit(tmp_path / "report.html")
    assert page.locator(".training .plot .series:has(.best) title").all_text_contents() == SHOWN[:2]
    assert page.locator(".heat th.model").all_text_contents() == SHOWN
    assert page.locator("select[name=model] option").all_text_contents() == SHOWN
    assert "5 of 43 models" in page.inner_text(".shortened") and "38 models" in page.inner_text(".left-out")
    assert page.locator(".leaderboard tbody tr:visible").count() == len(SHOWN)
    page.click(".all-models summary")
    assert page.locator(".all-models tbody tr:visible").count() == 43


def test_means_over_seeds_make_runs_too(tmp_path):
    write_rows(tmp_path / "truth.jsonl", [{"id": 0, "count": 0}])
    for step in range(1, 42):
        write_rows(tmp_path / f"in/net/0/{step}/val.jsonl", [{"id": 0, "count": 1 + abs(step - 30)}])
    write_rows(tmp_path / "in/net/1/30/val.jsonl", [{"id": 0, "count": 2}])
    config = tmp_path / "groundscore.toml"
    config.write_text('inbox = "in/{model}/{seed}/{step}/{benchmark}.jsonl"\nbenchmarks.val.path = "truth.jsonl"')
    quietly(groundscore.run, tmp_path, direct=True)
    text = printed(config, "table", "--mean-over", "seed", "--metrics", "count_mae")
    assert re.search(r"^net +41, from 1 to 41 +1.50 ± 0.71 +30 ", text, re.MULTILINE)


def board_of(values, tags=lambda _: {}, **unusual):
    """`unusual` has the fields in which some models' figures differ."""
    usual = {"benchmark": "b", "group": {}, "metric": "accuracy", "definition": ACCURACY, "n": 9, "n_ok": 9}
    figures = [
        Figure(model=model, value=value, **usual | {"signature": "s"} | unusual.get(model, {}))
        for model, value in values.items()
    ]
    return Board("b", figures, members=[Member(model, tags(model)) for model in values])


def test_of_unrelated_models_the_best_comparable_ones_are_shown():
    values = {f"m{number}": float(value) for number, value in enumerate(np.random.default_rng(0).random(300))}
    first, second, *others = sorted(values, key=values.get, reverse=True)
    board = board_of(values, **{first: {"complete": False}, second: {"signature": "other"}})
    short = shortlist(board)
    assert (short.board.models, short.runs) == (others[:12], [])
    (note,) = (note for note in short.notes("") if note.startswith("Not ranked"))
    assert first in note and second in note
    assert shortlist(board_of(dict(list(values.items())[:40]))) is None


def test_a_mark_of_rank_goes_by_the_models_that_are_not_shown_too():
    values = {f"a-{step}": step / 100 for step in range(50)} | {"b": 0.1}
    short = shortlist(board_of(values, lambda model: {"epoch": model[2:]} if model != "b" else {}))
    styles = {model: short.board.cell(model, (), [ACCURACY])[0].style for model in short.board.models}
    assert styles == {"a-49": "bold", "b": ""}


def test_a_checkpoint_that_is_not_ranked_is_never_the_best_and_leaves_a_gap():
    values = {f"a-{step}": step / 100 for step in range(50)} | {"a-20": 0.99}
    short = shortlist(board_of(values, lambda model: {"step": model[2:]}, **{"a-20": {"complete": False}}))
    (line,) = training_plots(short)[0].lines
    assert (line.best_model, list(map(len, line.stretches))) == ("a-49", [20, 29])
    assert line.best == line.stretches[-1][-1]


@pytest.mark.parametrize("value", [None, 0.5])
def test_runs_without_figures_or_without_change_are_shown(value):
    board = board_of(
        {f"r{run}-{step}": value for run in range(30) for step in (40, 50)}, lambda one: {"step": one[-2:]}
    )
    assert "the best 12 of 30 training runs" in render_boards([board], "text")
    assert len(training_plots(shortlist(board))) == (value is not None)


def test_models_whose_runs_are_unclear_stand_alone():
    short = shortlist(board_of({"x" * length: 0.5 for length in range(1, 50)}, lambda one: {"step": str(len(one))}))
    assert (len(short.board.models), short.runs) == (12, [])


def test_a_warning_that_many_models_share_is_counted():
    board = board_of({f"m{number}": 0.5 for number in range(50)})
    warnings = [f"{model}: {900 + 7 * at:,} predictions hold no masks." for at, model in enumerate(board.models)]
    others = ["b: no value for ap.", "m49: every prediction equals its truth."]
    kept = without_repeats(Boards([board], [*warnings, *others]), "Add --all.")
    assert kept == [*warnings[:3], "likewise for 47 more models. Add --all.", *others]
