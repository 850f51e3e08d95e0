"""The manual's examples are run, and its links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib

import jsonschema
import pytest
from support import ROOT, cli, overall, quietly, write_rows
from surface import SCHEMA

import groundscore
from groundscore.project.project import Project
from groundscore.project.project_file import parse_project

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXTENDING = ROOT / "docs" / "extending.md"
QUICKSTART = ROOT / "docs" / "quickstart.md"


def blocks(language, *pages):
    texts = (page.read_text() for page in pages or PAGES)
    return [block for text in texts for block in re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)]


def shell(script, folder):
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}{os.pathsep}{os.defpath}"}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "groundscore-demo"
    cli("demo", folder, "--direct")
    return folder


@pytest.mark.services
def test_the_quickstart_works_from_top_to_bottom(tmp_path):
    (python,) = blocks("python", QUICKSTART)
    printed = shell("".join(blocks("sh", QUICKSTART)) + f"python -c {shlex.quote(python)}", tmp_path)
    assert "Ingested 3, predicted 0, scored 3." in printed
    assert "Ingested 0, predicted 3, scored 3." in printed
    project = tmp_path / "my-project"
    assert "whole-image" in (project / "report.html").read_text()
    with (project / "groundscore.toml").open("a") as config:
        config.write("".join(blocks("toml", QUICKSTART)))
    assert json.loads(cli("plan", "--output", "json", cwd=project).stdout)["predicted"] == 3


@pytest.mark.services
def test_the_other_commands_run_on_the_demo_and_print_what_the_readme_shows(demo):
    lines = "".join(blocks("sh", *(page for page in PAGES if page != QUICKSTART))).splitlines()
    commands = [line for line in lines if re.match("groundscore (?!demo|explore)", line)]
    assert len(commands) >= 8
    printed = shell("\n".join(commands), demo)
    for shown in blocks("text", PAGES[0]):
        assert shown in printed


@pytest.mark.services
def test_the_sql_questions_run_on_the_demo(demo):
    questions = [query for query in blocks("sql") if query.splitlines()[0].endswith("?")]
    with groundscore.connect(demo) as connection:
        answered = [len(connection.sql(query).fetchall()) > 0 for query in questions]
    assert sum(answered) >= len(questions) - 1 >= 6


def test_the_python_model_example_runs(lab):
    page = ROOT / "docs" / "own-code.md"
    (lab.folder / "my_model.py").write_text(blocks("python", page)[0])
    (lab.folder / "weights").mkdir()
    (lab.folder / "weights" / "best.pt").touch()
    lab.settings["mine"] = next(block for block in blocks("toml", page) if "my_model" in block)
    lab.save()
    assert lab.run() == (12, 12, 24)
    assert lab.sql("SELECT DISTINCT status FROM scores") == [("ok",)]


def test_the_plug_in_examples_run(tmp_path, monkeypatch):
    from groundscore.models.backends.kinds import BACKENDS
    from groundscore.scoring.task_kinds import TASKS
    from groundscore.sources.base import SOURCES

    names = {}
    exec("".join(blocks("python", EXTENDING)), names)
    monkeypatch.setitem(SOURCES._added, "tally", names["Tally"])
    monkeypatch.setitem(BACKENDS._added, "parrot", names["Parrot"])
    monkeypatch.setitem(TASKS._added, "depth", names["DEPTH"])
    (tmp_path / "a.tally").write_text("cups 3\nhats 4")
    figures = groundscore.score("a.tally", [{"id": "cups", "count": 3}, {"id": "hats", "count": 7}])
    assert figures.filter(metric="count_mae")["value"].item() == 1.5

    write_rows("depths.jsonl", [{"id": 1, "task": "depth", "prompt": "the door", "metres": 2}])
    (tmp_path / "groundscore.toml").write_text(
        '[benchmarks.b]\npath = "depths.jsonl"\nmetrics = "giou"\n[models.m]\nkind = "parrot"\nargs.says = "3 m"'
    )
    quietly(groundscore.run, direct=True)
    assert quietly(groundscore.table)["n_ok"].item() == 1


def test_the_own_metrics_example_runs(lab):
    (lab.folder / "my_metrics.py").write_text(blocks("python", EXTENDING)[0])
    lab.settings["benchmark"] = blocks("toml", EXTENDING)[0].replace("mine", "bench")
    lab.save()
    lab.run()
    figures = overall(quietly(groundscore.table, lab.config, model="filed"))
    near = "SELECT avg((iou >= 0.4 AND iou < 0.5)::INT) FROM bench WHERE model = 'filed'"
    assert [(figures["near_miss"], figures["mean_pieces"])] == [(*lab.sql(near)[0], 1)]


def test_every_piece_of_a_project_file_is_valid_and_fits_the_schema():
    projects = [*ROOT.glob("data/*/groundscore.toml")]
    pieces = [block for block in blocks("toml") if not block.startswith("[project.")]
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))
    for piece in [*pieces, *(file.read_text() for file in projects)]:
        parse_project(piece.encode(), piece)
        validator.validate(tomllib.loads(piece))
    assert not validator.is_valid({"models": {"a": {"knd": "chat"}}})
    assert len(projects) >= 4
    assert all(Project(file).units() for file in projects)


def test_the_limit_on_a_reply_is_the_one_that_the_manual_gives():
    (stated,) = re.findall(r"A reply may have \*\*([\d,]+) characters", (ROOT / "docs" / "limits.md").read_text())
    longest = "Answer: 3".rjust(int(stated.replace(",", "")))
    evaluator = groundscore.Evaluator([{"id": 1, "count": 3}])
    rows = quietly(evaluator.update, [1, 1], reply=[longest, " " + longest])
    assert rows["status"].to_list() == ["ok", "invalid"]
    assert stated in rows["detail"][1]


def test_every_format_says_how_far_it_is_checked():
    from groundscore.sources.base import SOURCES

    page = (ROOT / "docs" / "checks.md").read_text()
    assert [name for name in SOURCES.built_in_names() if f"`{name}`" not in page] == ["samples"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_source_files_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.+)", linked.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings]
    for name in re.findall(r"`(\w+(?:/\w+)+\.py)`", text):
        assert (ROOT / name).exists() or (ROOT / "src" / "groundscore" / name).exists(), name
