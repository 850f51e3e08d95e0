"""What `status`, `table` and `list` say the morning after."""

import json
import shutil
import time

import pytest
from chat_server import http_error
from support import cli, quietly, square, with_warnings, write_rows

import groundscore
from groundscore import GroundscoreError
from groundscore.project.project import Project
from groundscore.project.status import project_status


def tear(lab, path="predictions/torn/bench.jsonl"):
    file = lab.folder / path
    file.parent.mkdir(exist_ok=True)
    file.write_text("{oops\n{}\n")
    with pytest.raises(GroundscoreError, match="line 1"):
        quietly(groundscore.run, lab.config, direct=True)
    return file


def status(lab, period_s=3600):
    return project_status(Project(lab.config), period_s)


def test_status_tells_what_ran_failed_was_ignored_and_moved(lab):
    assert "No run has ended yet" in cli("status", cwd=lab.folder).stdout
    assert not (lab.folder / "store").exists()
    lab.run()
    (before,) = lab.sql("SELECT avg(iou) FROM bench WHERE model = 'filed'")[0]
    lab.answers[0]["mask"] = square(0, 0, 2, 6)
    lab.save()
    write_rows(lab.folder / "predictions/bench.jsonl", lab.answers)
    tear(lab)
    (after,) = lab.sql("SELECT avg(iou) FROM bench WHERE model = 'filed'")[0]
    write_rows(lab.folder / "predictions/late/bench.jsonl", lab.answers)

    told = json.loads(cli("status", "--since", "12h", "--output", "json", cwd=lab.folder).stdout)
    assert [(run["scored"], len(run["failures"])) for run in told["runs"]] == [(24, 0), (1, 1)]
    assert [(one["model"], "torn/bench.jsonl, line 1" in one["messages"][0]) for one in told["failing"]] == [
        ("torn", True)
    ]
    assert (told["ignored"], told["out_of_date"]) == (["predictions/bench.jsonl"], ["late on bench (it is new)"])
    moved = {(one["model"], one["metric"]): one for one in told["moved"]}
    assert [moved["filed", "giou"][side]["value"] for side in ("before", "after")] == pytest.approx([before, after])
    assert moved["mine", "giou"]["before"] is None

    text = " ".join(cli("status", cwd=lab.folder).stdout.split())
    assert f"bench filed giou {100 * before:.1f} {100 * after:.1f} {100 * (after - before):+.1f}" in text
    assert text.count("torn/bench.jsonl, line 1") == 1
    assert "no length of time" in cli("status", "--since", "yesterday", cwd=lab.folder, status=2).stderr


def test_an_earlier_period_is_left_out_but_for_the_last_run(lab):
    lab.run(model="filed")
    lab.run()
    time.sleep(0.05)
    assert (len(status(lab).runs), len(status(lab, 0.01).runs), status(lab, 0.01).moved) == (2, 1, [])


def test_a_move_says_what_else_changed_and_is_measured_from_the_start_of_the_period(lab):
    for width in (9, 8):
        lab.answers[0]["mask"] = square(0, 0, width, 6)
        lab.save()
        lab.run(model="filed")
    before, began = lab.sql("SELECT avg(iou) FROM bench")[0][0], time.time()
    for change in (lambda: lab.truth[1].update(mask=square(0, 0, 9, 9)), lab.answers.pop):
        change()
        lab.save()
        lab.run(model="filed")
    moves = {move.metric: move for move in status(lab, time.time() - began).moved}
    assert moves["giou"].before["value"] == pytest.approx(before)
    assert "another signature; 11/12 ok, was 12" in cli("status", cwd=lab.folder).stdout


@pytest.mark.services
def test_samples_that_are_written_off_or_held_back_are_not_called_well(chat_lab, server):
    server.answer = lambda text, _: http_error(400, "too long") if text == "s1" else "[1, 1, 5, 7]"
    cli("run", "--direct", cwd=chat_lab.folder, status=1)
    assert chat_lab.run() == (0, 0, 0)
    said = cli("status", cwd=chat_lab.folder).stdout
    assert "mine on bench: the calls for 1 sample failed" in said and "--redo error" in said
    server.answer = lambda *_: "[1, 1, 5, 7]"
    chat_lab.run(redo="error")
    assert "Nothing is failing now" in cli("status", cwd=chat_lab.folder).stdout

    chat_lab.settings["more"] = "seed = 1\n[budget]\nmax_calls = 5"
    chat_lab.save()
    cli("run", "--direct", cwd=chat_lab.folder, status=1)
    said = cli("status", cwd=chat_lab.folder).stdout
    assert "mine on bench (12 pending)" in said and "max_calls" in said and "Nothing is failing" not in said


def test_table_and_list_give_the_recorded_error_until_the_file_changes(lab):
    file = tear(lab)
    said = with_warnings(groundscore.table, lab.config)[1]
    assert "torn on bench: " in said and "line 1" in said and "it is new" not in said
    assert said.partition("failed for ")[2] in cli("list", "models", cwd=lab.folder).stdout
    with pytest.raises(GroundscoreError, match=r"torn has no results.*line 1"):
        groundscore.table(lab.config, model="torn")
    write_rows(file, lab.answers)
    assert "torn on bench (it is new)" in with_warnings(groundscore.table, lab.config)[1]
    lab.run()
    assert not list((lab.folder / "store/failures").iterdir())


def test_a_failure_stands_through_a_run_that_does_not_try_it_again(lab):
    lab.configure(more="stop_after_failures = 0")
    for row in lab.truth:
        (lab.folder / f"fail-{row['id']}").touch()
    cli("run", "--direct", cwd=lab.folder, status=1)
    for flag in lab.folder.glob("fail-*"):
        flag.unlink()
    lab.run(limit=1)
    assert [failure.model for failure in status(lab).failing] == ["mine"]
    lab.run()
    assert not status(lab).failing


def test_a_failure_no_longer_stands_once_its_plug_in_is_there(lab, request):
    lab.run()
    lab.settings["benchmark"] += '\nprotocol = "strict"'
    lab.save()
    cli("run", "--direct", cwd=lab.folder, status=2)
    assert status(lab).failing
    request.getfixturevalue("plugin")
    assert not status(lab).failing


def test_a_failure_goes_with_its_file(lab):
    shutil.rmtree(tear(lab).parent)
    assert not status(lab).failing
    lab.run()
    assert not list((lab.folder / "store/failures").iterdir())


def test_a_benchmark_that_broke_keeps_its_results_with_its_error(lab):
    lab.run()
    tear(lab, "truth.jsonl")
    figures, said = with_warnings(groundscore.table, lab.config)
    assert figures["complete"].all() and "truth.jsonl, line 1" in said and "out of date" not in said
    assert "12 samples; failed: bench: " in cli("list", "benchmarks", cwd=lab.folder).stdout


def test_a_killed_run_is_told(lab):
    lab.run(model="filed")
    (lab.folder / "lab_model.py").write_text("import os\ndef predict(request): os.kill(os.getppid(), 9)")
    cli("run", "--direct", cwd=lab.folder, status=-9)
    assert (len(status(lab).killed), status(lab).running) == (1, [])


@pytest.mark.parametrize(
    ("inbox", "ignored"),
    [
        ("in/{model}/{benchmark}.jsonl", ["in/bench.jsonl", "in/mine.zip", "in/m_bench.jsonl", "in/m/x/bench.jsonl"]),
        (
            "in/{model}/{step}/{benchmark}.jsonl",
            ["in/bench.jsonl", "in/mine.zip", "in/m_bench.jsonl", "in/m/bench.jsonl"],
        ),
        ("in/{model}_{benchmark}.jsonl", ["in/bench.jsonl", "in/mine.zip"]),
        ("{model}/x/{benchmark}.jsonl", []),
    ],
)
def test_a_file_at_the_wrong_depth_of_the_inbox_is_named(tmp_path, inbox, ignored):
    names = (
        "bench.jsonl",
        "mine.zip",
        "m_bench.jsonl",
        "m/bench.jsonl",
        "m/1.png",
        "m/x/bench.jsonl",
        "README.md",
        ".hidden",
        "truth.jsonl",
    )
    for name in names:
        write_rows(tmp_path / "in" / name, [{"id": 1, "count": 1}])
    (tmp_path / "groundscore.toml").write_text(f'inbox = "{inbox}"\n[benchmarks.bench]\npath = "in/truth.jsonl"')
    assert sorted(Project().ignored_files()) == sorted(ignored)
    assert ("in the inbox, but not read" in with_warnings(groundscore.plan)[1]) == bool(ignored)
