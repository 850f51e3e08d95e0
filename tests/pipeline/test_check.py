import json

import pytest
from PIL import Image
from support import cli, write_rows

from groundscore.core.errors import InputError
from groundscore.pipeline.commands.check import check_project
from groundscore.project.project import Project
from groundscore.project.project_file import parse_project
from groundscore.project.survey import Scope, take_survey


def test_a_sound_project_has_nothing_to_report_and_nothing_is_written(lab):
    assert cli("check", cwd=lab.folder).stdout == "Nothing to report.\n"
    assert not (lab.folder / "store").exists()
    assert not lab.asked()


def test_each_doubt_is_named(lab):
    (lab.folder / "images/0.png").unlink()
    Image.new("RGB", (7, 10)).save(lab.folder / "images/1.png")
    for row in lab.truth:
        row |= {"task": "segmentation", "boxes": [[5, 5, 9, 8]], "count": 2 if row["id"] == "s4" else 1}
    lab.answers = [
        {"id": id_, "boxes": [500, 500, 400, 300]} for id_ in [row["id"] for row in lab.truth] + ["stranger"]
    ]
    lab.save()
    said = "\n".join(row["finding"] for row in json.loads(cli("check", "--output", "json", cwd=lab.folder).stdout))
    for words in (
        "1 image absent",
        "1.png (7 x 10, not 10 x 10)",
        "number of boxes in s4",
        "stranger",
        'boxes = "xywh/1000"',
    ):
        assert words in said


def test_what_would_stop_a_run_is_an_error(lab):
    write_rows(lab.folder / "predictions/odd/bench.jsonl", [{"id": "s0", "output": 1}])
    (lab.folder / "weights.bin").unlink()
    said = cli("check", cwd=lab.folder, status=2).stdout
    assert "no answer column" in said
    assert "weights.bin" in said


def test_an_entry_for_no_model_of_the_inbox_is_named_and_by_a_run_only_if_one_is_near(lab):
    lab.configure(mine="[models.Filled]\n[models.later]\nfrom = 'base'\n[models.base]")
    survey = take_survey(Project(lab.config), Scope())
    misspelt, awaited = (one.finding for one in check_project(survey))
    assert misspelt.startswith("[models.Filled]") and misspelt.endswith('Did you mean "filed"?')
    assert awaited.startswith("[models.later]")
    assert survey.warnings == [misspelt]
    lab.configure(mine="[models.filed]\n[models.filed2]")
    assert take_survey(Project(lab.config), Scope()).warnings == []


def test_published_figures_and_tables_are_checked_before_any_run(lab):
    problems = {
        'columns = "bench:gio"': 'unknown metric "gio"',
        'columns = "bnch:giou"': 'Did you mean "bench"',
        'columns = "bench[domain=areal]"': 'Did you mean "aerial"',
        'columns = "bench:giou+count_mae"\naverage = true': "cannot be averaged",
        'columns = "bench"\nbest = "step"': "--best needs",
        'columns = "bench"\nbest = "step"\non = "bench:cio"': 'unknown metric "cio"',
        'columns = "bench[domain=Aerial]:giou,bench[target_share/2]:ciou"\naverage = true': "",
    }
    lab.configure(
        mine='[models.paper]\nkind = "published"\ncitation = "Ann 2025"\nfigures.giou.all = 0.71',
        tables="\n".join(f"[tables.t{number}]\n{keys}" for number, keys in enumerate(problems)),
    )
    found = {one.where: one for one in check_project(take_survey(Project(lab.config), Scope()))}
    assert found.pop("paper on bench").level == "error"
    for number, words in enumerate(filter(None, problems.values())):
        assert words in found.pop(f"[tables.t{number}]").finding
    assert not found


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [("models.paper.figures.giou = 61.0", "as in { all = 61.0 }"), ("benchmarks.b.exclude = [7, 5]", "a file of ids")],
)
def test_a_value_of_the_wrong_shape_gets_the_right_one(settings, remedy):
    with pytest.raises(InputError, match=remedy):
        parse_project(settings.encode(), "groundscore.toml")
