"""Projects with odd names, several tasks, or questions that change."""

import os
import shutil

import pytest
from support import Lab, cli, quietly, square, with_warnings, write_rows

import groundscore

TAGS = ["answers_with", "tests_presence", "__group", "__place", "__term0", "__draw", "group", "value", "*", "^d.*$"]


def test_a_tag_may_be_named_like_anything(lab):
    for row in lab.truth:
        row |= dict.fromkeys(TAGS, row["domain"])
    lab.save()
    lab.run()
    table = quietly(groundscore.table, lab.config, by=["domain", *TAGS], metrics="ciou,t_acc", ci=True, model="mine")
    expected = table.filter(table["subgroup"].str.starts_with("domain=")).select("value", "low").rows()
    assert table[2:].select("value", "low").rows() == expected * (1 + len(TAGS))
    assert lab.sql('SELECT DISTINCT answers_with = domain AND "tag_*" = tests_presence FROM bench') == [(True,)]
    for command in (["slices"], ["compare", "bench", "mine", "filed", "--by", "__group,*"], ["report"]):
        cli(*command, cwd=lab.folder)


@pytest.mark.parametrize("name", ["why?", "a?b=c", "a*", "a[1]"])
def test_a_projects_folder_may_look_like_a_pattern(tmp_path, name):
    lab = Lab(tmp_path / name)
    neighbour = tmp_path / name.replace("?", "x").replace("*", "x").replace("[1]", "1")
    shutil.copytree(lab.folder / "predictions" / "filed", neighbour / "predictions" / "stranger")
    assert lab.run() == (12, 12, 24)
    lab.answers.pop()
    lab.save()
    assert lab.run() == (0, 0, 1)
    assert lab.sql("SELECT model, count(*) FROM predicted_masks GROUP BY ALL ORDER BY ALL") == [
        ("filed", 11),
        ("mine", 12),
    ]


@pytest.fixture
def mixed(lab):
    """Each task has a sample with and without a target, answered rightly, wrongly and not at all."""
    nothing, something = square(0, 0, 0, 0), square(1, 1, 5, 5)
    pairs = [("mask", nothing, something), ("boxes", [], [1, 1, 5, 5]), ("count", 0, 2)]
    cases = [(field, true, said) for field, *both in pairs for true in both for said in (true, true, *both, None)]
    lab.truth = [{"id": at, field: true} for at, (field, true, _) in enumerate(cases)]
    lab.answers = [{"id": at, field: said} for at, (field, _, said) in enumerate(cases) if said is not None]
    lab.truth.append({"id": "q", "answer": "cat"})
    lab.settings["benchmark"] += '\nmetrics = "n_acc,t_acc,count_mae,accuracy"'
    del lab.settings["mine"]
    lab.save()
    lab.run()
    return lab


def test_the_presence_macros_agree_with_the_metrics_on_several_tasks(mixed):
    arguments = "has_target, answered_empty, status"
    stored = mixed.sql("SELECT value FROM metrics WHERE subgroup = '' AND metric LIKE '__acc' ORDER BY metric")
    assert mixed.sql(f"SELECT n_acc({arguments}), t_acc({arguments}) FROM bench") == [(0.6, 0.6)]
    assert stored == [(0.6,), (0.6,)]


def test_a_metric_shows_how_many_samples_it_rests_on(mixed):
    counts = [("accuracy", 31, 11), ("count_mae", 31, 10), ("n_acc", 31, 10), ("t_acc", 31, 10)]
    assert mixed.sql("SELECT metric, n, n_scored FROM metrics WHERE subgroup = '' ORDER BY ALL") == counts
    assert sorted(quietly(groundscore.table, mixed.config).select("metric", "n", "n_scored").rows()) == counts
    assert "accuracy: over 11 of 31 samples" in cli("table", cwd=mixed.folder).stdout
    assert "(n=5)" in cli("table", "--by", "has_target", cwd=mixed.folder).stdout


def signature(truth):
    return quietly(groundscore.score, truth, [])["signature"][0]


def test_the_signature_changes_with_the_questions_but_not_with_their_order():
    truth = [{"id": at, "prompt": f"q{at}", "count": 1} for at in range(3)]
    reworded = signature([truth[0] | {"prompt": "other"}, *truth[1:]])
    assert signature(truth) == signature(truth[::-1]) != reworded
    assert reworded.split("|")[1] == signature(truth).split("|")[1]
    assert "questions" not in signature([{"id": 1, "count": 1}])


def test_a_prediction_file_that_is_older_than_its_questions_gets_a_warning(lab):
    def warned():
        lab.run()
        said = with_warnings(groundscore.table, lab.config)[1]
        return [line.partition(":")[0] for line in said.splitlines() if "older than a change" in line]

    def ask(prompt):
        write_rows(lab.folder / "truth.jsonl", [lab.truth[0] | {"prompt": prompt}, *lab.truth[1:]])

    assert not warned()
    lab.truth.append(lab.truth[0] | {"id": "new", "prompt": "a new sample"})
    ask(lab.truth[0]["prompt"])
    assert not warned()
    ask("the dark part")
    lab.folder.joinpath("predictions/filed/bench.jsonl").touch()
    assert warned() == ["filed"]
    ask(lab.truth[0]["prompt"])
    assert not warned()
    ask("the dark part")
    assert warned() == ["filed"]
    os.utime(write_rows(lab.folder / "predictions/late/bench.jsonl", lab.answers), (1, 1))
    write_rows(lab.folder / "predictions/filed/bench.jsonl", lab.answers[1:])
    assert warned() == ["late"]
