"""A run opens only the mask files and photos that changed, and gives what a fresh store would."""

import shutil

import numpy as np
import pytest
from PIL import Image
from support import block, cli, quietly, snapshot, square, write_rows

import groundscore
from groundscore.files import decoded_files, inputs
from groundscore.pipeline.evaluation import run_direct
from groundscore.pipeline.progress import Progress
from groundscore.project import survey
from groundscore.project.project import Project


@pytest.fixture
def opened(monkeypatch):
    """A function that gives the names of the pictures and arrays that were opened since it was last called."""
    monkeypatch.setattr(decoded_files, "_FEWEST_WORTH_SAVING", 3)
    names, open_file = set(), inputs.open_file

    def noting(location):
        if location.endswith((".png", ".npy")):
            names.add("/".join(location.split("/")[-2:]))
        return open_file(location)

    def take():
        taken = set(names)
        names.clear()
        return taken

    monkeypatch.setattr(inputs, "open_file", noting)
    return take


def _save(path, values):
    path.parent.mkdir(exist_ok=True)
    np.save(path, values) if path.suffix == ".npy" else Image.fromarray(values.astype(np.uint8)).save(path)


def _with_files(lab, path="out", name="{}.png", options=""):
    for number, row in enumerate(lab.truth):
        _save(lab.folder / "out" / name.format(row["id"]), block(0, 1, 3 + number % 5, 8) * 255)
    lab.configure(head="", mine=f'[models.m]\nkind = "files"\npath = "{path}"\n{options}')


def _scored(lab):
    return quietly(groundscore.run, lab.config, direct=True)["scored"]


@pytest.mark.parametrize(
    ("path", "name"),
    [("out", "{}.png"), ("out", "{}.npy"), ("out/{id}_{n}.png", "{}_0.png"), ("rows.jsonl", "{}.png")],
)
def test_only_a_changed_prediction_is_opened(lab, opened, path, name):
    _with_files(lab, path, name)
    rows = [{"id": row["id"], "mask": f"out/{name.format(row['id'])}"} for row in lab.truth]
    write_rows(lab.folder / "rows.jsonl", rows)
    _scored(lab)
    # The second change shows that the files which the first run did not open are still watched.
    changed = set()
    for sample in ("s3", "s7"):
        opened()
        changed.add(f"out/{name.format(sample)}")
        _save(lab.folder / "out" / name.format(sample), block(2, 2, 9, 9) * 255)
        assert (_scored(lab), opened()) == (1, changed)
    assert snapshot(lab.folder) == lab.fresh_snapshot()
    (lab.folder / "out" / name.format("s1")).unlink()
    assert (_scored(lab), lab.statuses("m")["ok"]) == (1, 11)


def test_a_changed_mask_of_the_truth_opens_no_other_mask_and_no_photo(lab, opened):
    _with_files(lab)
    for number, row in enumerate(lab.truth):
        row["mask"] = f"true/{number}.png"
        _save(lab.folder / row["mask"], block(1, 1, 4, 2 + number % 7))
    lab.truth += [{"id": f"c{number}", "image": f"images/{number}.png", "count": 2} for number in range(4)]
    lab.save()
    _scored(lab)
    opened()
    _save(lab.folder / "true/4.png", block(0, 0, 9, 9))
    _save(lab.folder / "images/3.png", np.zeros((6, 7)))
    assert (_scored(lab), opened()) == (1, {"true/4.png", "images/3.png"})
    assert lab.sql("SELECT width FROM samples WHERE sample_id IN ('c2', 'c3') ORDER BY sample_id") == [(10,), (7,)]
    assert snapshot(lab.folder) == lab.fresh_snapshot()


def test_files_that_are_not_opened_again_give_the_same_warnings(lab, opened):
    _with_files(lab, options='threshold = 20\nresize = "bilinear"')
    _save(lab.folder / "out/s1.png", block(0, 0, 5, 5))  # All below the cut.
    _save(lab.folder / "out/s2.png", block(0, 0, 5, 5, width=30) * 255)  # Of another aspect.
    _save(lab.folder / "out/s4.png", np.full((10, 10), 30) + block(0, 0, 5, 5) * 100)
    (lab.folder / "out/s5.png").write_text("no picture")
    first = lab.attempt()
    assert "s1.png is read as empty" in first[1] and "another aspect" in first[1]
    opened()
    _save(lab.folder / "out/s9.png", block(2, 2, 9, 9) * 255)
    assert (lab.attempt(), opened()) == (first, {"out/s9.png", "out/s5.png"})


@pytest.mark.parametrize("change", ["threshold", "image's size", "damage", "loss"])
def test_what_no_longer_holds_is_decoded_again(lab, opened, change):
    _with_files(lab, options='threshold = 100\nresize = "bilinear"')
    _save(lab.folder / "out/s0.png", np.arange(100).reshape(10, 10) * 2)
    _scored(lab)
    _save(lab.folder / "out/s9.png", block(2, 2, 9, 9) * 255)
    if change == "threshold":
        lab.configure(mine=lab.settings["mine"].replace("100", "150"))
    elif change == "image's size":
        lab.truth[0]["mask"] = square(0, 0, 9, 9, 23, 23)
        lab.save()
    elif change == "damage":
        for file in (lab.folder / "store/decoded").iterdir():
            file.write_bytes(file.read_bytes()[:-9] + b"?" * 9)
    else:
        shutil.rmtree(lab.folder / "store/decoded")
    opened()
    _scored(lab)
    assert "out/s0.png" in opened()
    assert snapshot(lab.folder) == lab.fresh_snapshot()


def test_plan_saves_none_and_gc_removes_those_that_no_result_uses(lab, opened):
    _with_files(lab)
    lab.settings["other"] = lab.settings["mine"].replace("models.m", "models.other")
    for row in lab.truth:
        del row["image"]
    lab.save()
    quietly(groundscore.plan, lab.config)
    assert not (lab.folder / "store").exists()
    _scored(lab)
    lab.configure(other="")
    _scored(lab)
    for flags, left in ((["--grace=1"], 2), (["--grace=0"], 1), (["--caches"], 0)):
        cli("gc", "--apply", *flags, cwd=lab.folder)
        assert len(list(lab.folder.glob("store/decoded/*"))) == left


@pytest.mark.parametrize("column", ["images", "exemplars"])
def test_a_model_is_asked_again_about_the_one_sample_whose_further_image_changed(lab, column):
    for number in (2, 5):
        _save(lab.folder / f"more/{number}.png", block(0, 0, number, 9) * 255)
        exemplar = {"image": f"more/{number}.png", "mask": square(0, 0, 3, 3)}
        lab.truth[number][column] = [exemplar if column == "exemplars" else exemplar["image"]]
    lab.save()
    _scored(lab)
    lab.asked()
    _save(lab.folder / "more/5.png", block(1, 1, 9, 9) * 255)
    _scored(lab)
    assert lab.asked() == ["s5"]


@pytest.mark.parametrize("survey_is_old", [True, False])
def test_files_that_change_after_the_survey_are_read_by_a_long_run_or_else_by_the_next(
    lab, opened, monkeypatch, survey_is_old
):
    _with_files(lab)
    (lab.folder / "out/s2.png").unlink()
    _scored(lab)
    _save(lab.folder / "out/s9.png", block(2, 2, 9, 9) * 255)
    taken = survey.survey_for_a_run(Project(lab.config), survey.Scope())
    for name in ("s1", "s2"):
        _save(lab.folder / f"out/{name}.png", block(2, 2, 9, 9) * 255)
    with monkeypatch.context() as patch:
        patch.setattr(survey, "_SEEN_HOLDS_S", 0 if survey_is_old else 1e9)
        scored = run_direct(taken, Progress()).scored
    assert (scored, _scored(lab)) == ((3, 0) if survey_is_old else (1, 2))
    assert snapshot(lab.folder) == lab.fresh_snapshot()
