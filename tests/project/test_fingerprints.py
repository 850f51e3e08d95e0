"""When a component changes, the tables come to equal a fresh store's, and only what used it is redone."""

import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from support import ROOT, cli, overall, quietly, snapshot, square, with_warnings, write_rows

import groundscore
from groundscore.project.fingerprints import fingerprint
from groundscore.project.project import Project
from groundscore.project.survey import Scope, take_survey
from groundscore.scoring.statistic import statistic
from groundscore.store.store import Store

PROJECT = """
[benchmarks.birds]
path = "birds.tally"
metrics = ["mean_count_ratio", "within_one"]

[benchmarks.shapes]
path = "shapes.jsonl"
protocol = "strict"

[benchmarks.depths]
path = "depths.jsonl"

[models.letters]
kind = "letters"
benchmarks = "birds"

[models.polly]
kind = "parrot"
on.birds.args = { says = "There are 3." }
on.depths.args = { says = "4 m" }
benchmarks = "birds, depths"

[models.talk]
kind = "files"
path = "talk.jsonl"
dialect = "tenths"
benchmarks = "shapes"

[models.masks]
kind = "files"
path = "masks.jsonl"
benchmarks = "shapes"
"""
ON_BIRDS = {"letters on birds", "polly on birds"}


@pytest.fixture
def project(plugin, tmp_path):
    folder = tmp_path / "project"
    write_rows(folder / "shapes.jsonl", [{"id": 1, "mask": square(0, 0, 4, 4)}, {"id": 2, "mask": square(0, 0, 0, 0)}])
    write_rows(folder / "talk.jsonl", [{"id": 1, "reply": "[0, 0, 4, 4]"}, {"id": 2, "reply": "[]"}])
    write_rows(folder / "masks.jsonl", [{"id": 1, "mask": square(0, 0, 2, 4)}, {"id": 2, "mask": square(0, 0, 0, 0)}])
    write_rows(folder / "depths.jsonl", [{"id": 1, "task": "depth", "prompt": "the door", "metres": 2}])
    (folder / "birds.tally").write_text("wren 2\nrook 5\n")
    (folder / "groundscore.toml").write_text(PROJECT)
    quietly(groundscore.run, folder, direct=True)
    return folder


def records(folder):
    return {f"{model} on {name}": unit for name, model, unit in Store(f"{folder}/store").head().all_units()}


def a_predictor(plugin, patch):
    patch(plugin.Letters, "version", 2)
    patch(plugin.Letters, "predict", lambda self, request: {"count": 5})
    return {"letters on birds"}, 2


def a_backend(plugin, patch):
    ask = plugin.parrot.Parrot.ask

    def ask_anew(self, message):
        reply = ask(self, message)
        reply.reply = "There are 5, at 2 m."
        return reply

    patch(plugin.parrot.Parrot, "version", 2)
    patch(plugin.parrot.Parrot, "ask", ask_anew)
    return {"polly on birds", "polly on depths"}, 3


def a_source(plugin, patch):
    read = plugin.Tally.read
    patch(plugin.Tally, "version", 2)
    patch(plugin.Tally, "read", lambda self, origin: (row | {"count": 4} for row in read(self, origin)))
    return ON_BIRDS, 0


def a_statistic(plugin, patch):
    halved = statistic("count_ratio", truth=["true_count"], predicted=["count"], version=2)(lambda *_: 0.5)
    patch(plugin.ratio, "mean_count_ratio", replace(plugin.ratio.mean_count_ratio, own_statistic=halved))
    return ON_BIRDS, 0


def a_metric(plugin, patch):
    patch(plugin, "within_one", replace(plugin.within_one, version=2, define=lambda: pl.col("count_error") > 9))
    return set(), 0


def a_protocol(plugin, patch):
    patch(plugin.conventions, "STRICT", replace(plugin.conventions.STRICT, empty=0.0))
    return {"talk on shapes", "masks on shapes"}, 0


def a_dialect(plugin, patch):
    patch(plugin.conventions, "TENTHS", replace(plugin.conventions.TENTHS, scale=20))
    return {"talk on shapes"}, 0


def a_task_kinds_version(plugin, patch):
    patch(plugin.depth, "DEPTH", replace(plugin.depth.DEPTH, version=2, read_reply=lambda _: {"metres": 7}))
    return {"polly on depths"}, 0


def a_task_kinds_prompt(plugin, patch):
    patch(plugin.depth, "DEPTH", replace(plugin.depth.DEPTH, prompt="How distant is {prompt}?"))
    return {"polly on depths"}, 1


@pytest.mark.parametrize(
    "change",
    [
        *(a_predictor, a_backend, a_source, a_statistic, a_metric, a_protocol, a_dialect),
        *(a_task_kinds_version, a_task_kinds_prompt),
    ],
    ids=lambda change: change.__name__,
)
def test_a_changed_component_redoes_what_used_it_and_nothing_else(project, plugin, monkeypatch, change):
    tables, before = snapshot(project), records(project)
    users, calls = change(plugin, monkeypatch.setattr)
    assert "out of date" in with_warnings(groundscore.table, project)[1]

    planned = quietly(groundscore.plan, project)
    assert quietly(groundscore.run, project, direct=True) == planned
    assert planned["predicted"] == calls
    assert {name for name, record in records(project).items() if record != before[name]} == users
    assert not take_survey(Project(project), Scope()).has_work

    shutil.copytree(project, "fresh", ignore=shutil.ignore_patterns("store"))
    quietly(groundscore.run, "fresh", direct=True)
    assert snapshot(project) == snapshot("fresh") != tables


def test_until_a_run_old_scores_keep_the_signature_of_the_protocol_that_made_them(project, plugin, monkeypatch):
    def shown():
        return quietly(groundscore.table, project, model="masks").select("value", "signature").row(0)

    before = shown()
    a_protocol(plugin, monkeypatch.setattr)
    assert shown() == before
    assert before[0] == 0.75 and "empty:1" in before[1]
    quietly(groundscore.run, project, direct=True, model="talk")
    assert shown()[0] is None
    quietly(groundscore.run, project, direct=True)
    assert shown()[0] == 0.25 and "empty:0" in shown()[1]


def test_a_later_version_of_a_statistic_is_computed_at_once_and_shows_in_the_signature(project, plugin, monkeypatch):
    a_statistic(plugin, monkeypatch.setattr)
    figures = quietly(groundscore.table, project, benchmark="birds", model="letters")
    assert overall(figures)["mean_count_ratio"] == 0.5
    assert ["count_ratio:v2" in signature for signature in figures["signature"]] == [True, False]


@pytest.mark.services
@pytest.mark.soak
def test_an_upgrade_of_a_built_in_component_is_noticed_though_an_idle_run_loads_none(lab):
    lab.run()
    shutil.copytree(ROOT / "src" / "groundscore", "later/groundscore", ignore=shutil.ignore_patterns("__pycache__"))
    later = {"PYTHONPATH": str(Path("later").absolute())}
    assert "up to date" in cli("plan", cwd=lab.folder, env=later).stdout
    layout = Path("later/groundscore/sources/layouts/samples.py")
    layout.write_text(f"{layout.read_text()}\nSamples.version += 1\n")
    assert "the format samples changed" in cli("plan", cwd=lab.folder, env=later).stdout


def test_fields_that_task_kinds_gained_leave_released_fingerprints_alone():
    assert fingerprint("task:grounding", ".") == "d3dc6b5fbfdb"
