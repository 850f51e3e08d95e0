import json

from PIL import Image
from support import cli, write_rows

from groundscore.pipeline.commands.check import check_project
from groundscore.project.project import Project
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
