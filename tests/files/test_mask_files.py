"""Predictions as mask files, in folders and by patterns. All data is synthetic."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import block, encode, overall, quietly, square, values, with_warnings, write_rows

import groundscore
from groundscore.files.inputs import Files
from groundscore.files.media import Media
from groundscore.pipeline.commands.check import check_project
from groundscore.pipeline.commands.score_files import name_models, new_media, read_truth
from groundscore.predictions.mask_files import read_mask_files
from groundscore.project.project import Project
from groundscore.project.status import project_status
from groundscore.project.survey import Scope, take_survey
from groundscore.schemas.options import TruthOptions

LEFT, RIGHT, WHOLE = block(0, 0, 5, 10), block(5, 0, 10, 10), block(0, 0, 10, 10)
IDS = ["7", "007", "a", "a_1", "a_mask_2", "v1.2", "cats/3", "~root", "é [x]"]


def save(path, dense=WHOLE):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(dense.astype(np.uint8) * 255).save(path)


def truth_of(*ids):
    return [{"id": id_, "mask": encode(WHOLE)} for id_ in ids]


def cells(location, *ids):
    """Each id's mask cell, as the reader of cells gets it."""
    benchmark = read_truth(truth_of(*ids), TruthOptions(), new_media(), [], clusters=False)
    batches = read_mask_files(Media(Files()), str(Path(location).absolute()), benchmark, [])
    return batches and {row["id"]: row["mask"] for rows in batches for _, row in rows.records()}


@pytest.mark.parametrize(
    "name", ["{id}_mask_{n}.png", "{id}_{n}.png", "{id}/{n}.png", "{n}-{id}.png", "{id}/{id}.{n}.bmp"]
)
def test_each_sample_gets_its_own_instances_whatever_its_id_holds(name):
    random, truth, shared, united = np.random.default_rng(0), [], 0, 0
    for at, id_ in enumerate(IDS):
        target, *instances = random.random((2 + at % 3, 10, 10)) < 0.4
        truth.append({"id": id_, "mask": encode(target), "count": len(instances), "task": "segmentation"})
        for number, instance in enumerate(instances):
            save("out/" + name.format(id=id_, n=number), instance)
        shared += (target & np.any(instances, axis=0)).sum()
        united += (target | np.any(instances, axis=0)).sum()
    frame = quietly(groundscore.score, truth, f"out/{name}", metrics="ciou,count_mae")
    assert overall(frame) == {"ciou": pytest.approx(shared / united), "count_mae": 0}
    assert frame.select("model", "n_ok").unique().rows() == [("out", len(IDS))]


def test_instances_come_in_the_order_of_their_numbers():
    for name in ("7_10.png", "7_2.PNG", "7_01.png", "8_0.png", "8_x.png"):
        save(f"out/{name}")
    assert cells("out/{id}_{n}.png", 7, 8) == {
        "7": [{"path": "./7_01.png"}, {"path": "./7_2.PNG"}, {"path": "./7_10.png"}],
        "8": [{"path": "./8_0.png"}],
    }
    assert cells("out/{id}_x.png", 8) == {"8": {"path": "./8_x.png"}}


def test_a_sample_without_a_file_is_missing_and_what_is_left_out_is_named():
    save("out/1_0.png", LEFT)
    save("out/1_0.jpg")  # Only a preview of the same instance.
    save("out/1_1.jpg", RIGHT)
    save("out/2_0.png", ~WHOLE)
    save("out/9_0.png")
    save("out/overlays/1_2.png")
    frame, said = with_warnings(groundscore.score, truth_of(1, 2, 3), "out/{id}_{n}.png", metrics="ciou")
    assert frame.select("value", "n_ok").row(0) == (pytest.approx(50 / 300), 2)
    assert "left out 1 file of another type: 1_1.jpg" in said
    assert "left out 1 row with unknown ids: 9" in said
    assert "missing" in said


def test_ranks_may_have_a_folder_each_and_repeat_a_sample():
    for name in ("rank0/1.png", "rank1/2.png", "rank1/1.png"):
        save(f"out/{name}")
    assert values(truth_of(1, 2), "out/rank*/{id}.png", "ciou") == {"ciou": 1}
    save("out/rank1/1.png", LEFT)
    with pytest.raises(groundscore.InputError, match=r'rank1, file 1.png: id "1" appears twice.*rank0'):
        groundscore.score(truth_of(1, 2), "out/rank*/{id}.png")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("out/{id}_{n}.png", '7_01.png and 7_1.png are both the same mask of id "7"'),
        ("out/{id}_mask.png", "no file matches out/{id}_mask.png. The folder has files such as 7_01.png"),
        ("absent/{id}.png", "no file matches absent/{id}.png. Check"),
        ("out/{id}.png", r"none of its ids \(7_01, 7_1\).* as in out/{id}_{n}.png"),
        ("out/*.png", "is a picture or an array, not a file of rows.* out/{id}.png"),
        ("out/{id}_{label}.png", "{label} cannot stand"),
        ("out/{id:s}.png", "{id:s} cannot stand"),
        ("{model}/{id}.png", "{model} has no value here"),
        ("out/7_{n}.png", "but no {id}"),
        ("out/{id}{n}.png", "where an id ends"),
        ("out/{id}_*.png", "a wildcard could match"),
        ("out/{id}.json", "names mask files"),
    ],
)
def test_a_pattern_that_cannot_be_read_says_why(pattern, message):
    save("out/7_1.png")
    save("out/7_01.png")
    with pytest.raises(groundscore.InputError, match=message.replace("{", r"\{")):
        groundscore.score(truth_of(7), pattern)


def test_a_folders_arrays_are_its_masks_only_without_images_or_rows():
    Path("out/cats").mkdir(parents=True)
    for name in ("7.npy", "cats/8.pt", "log.txt"):
        Path("out", name).touch()
    assert cells("out", 7, "cats/8") == {"7": {"path": "./7.npy"}, "cats/8": {"path": "./cats/8.pt"}}

    Path("out/config.json").write_text('{"lr": 0.1}')
    with pytest.raises(groundscore.InputError, match=r"array files, as masks, name out/\{id\}.npy"):
        groundscore.score(truth_of(7), "out")
    Path("out/config.json").unlink()
    write_rows("out/rows.jsonl", [{"id": 7, "mask": square(0, 0, 2, 10)}])
    assert values(truth_of(7), "out", "ciou") == {"ciou": 0.2}

    save("out/7.png", LEFT)
    frame, said = with_warnings(groundscore.score, truth_of(7), "out", metrics="ciou")
    assert overall(frame) == {"ciou": 0.5}
    assert "without its 1 array file. To read those instead, name out/{id}.npy" in said


@pytest.mark.parametrize(
    "named",
    [
        {"lisa": "lisa/{id}/{n}.png", "sam": "sam.jsonl", "rank": "out/rank*/{id}.png"},
        {"a/masks": "a/masks/{id}.png", "b/masks": "b/masks/{id}_{n}.npy"},
        {"fine": "out/{id}_fine.png", "coarse": "out/{id}/coarse_{n}.png", "out": "out/{id}.png"},
        {"{id}.png": "out/{id}.png", "{id}.npy": "out/{id}.npy"},
    ],
)
def test_models_are_named_after_their_patterns_folders(named, tmp_path):
    assert name_models(list(named.values())) == {name: f"{tmp_path}/{path}" for name, path in named.items()}


def findings(lab):
    return "\n".join(one.finding for one in check_project(take_survey(Project(lab.config), Scope())))


@pytest.mark.parametrize("in_inbox", [True, pytest.param(False, marks=pytest.mark.services)])
def test_a_project_notices_files_that_are_added_changed_or_removed(lab, in_inbox):
    folder, model = lab.folder / "masks/lisa/500/bench", "lisa/500" if in_inbox else "lisa"
    if in_inbox:
        lab.configure(head='inbox = "masks/{model}/{step}/{benchmark}/{id}_{n}.png"', mine="")
    else:
        lab.configure(head="", mine='[models.lisa]\nkind = "files"\npath = "masks/lisa/500/{benchmark}/{id}_{n}.png"')

    def found(id_):
        return lab.sql(f"SELECT status, count FROM predictions WHERE sample_id = '{id_}'")[0]

    save(folder / "s0_0.png", LEFT)
    save(folder / "s1_0.png", LEFT)
    assert (lab.run(), lab.run()) == ((12, 0, 12), (0, 0, 0))
    assert lab.sql("SELECT model, tags FROM models") == [(model, {"step": "500"} if in_inbox else {})]
    assert "10 missing" in findings(lab)

    save(folder / "s0_1.png", RIGHT)
    assert "files were added" in project_status(Project(lab.config), 60).out_of_date[0]
    assert (lab.run(), found("s0")) == ((0, 0, 1), ("ok", 2))
    save(folder / "s0_1.png", WHOLE)
    assert lab.run() == (0, 0, 1)
    (folder / "s1_0.png").unlink()
    assert (lab.run(), found("s1")) == ((0, 0, 1), ("missing", None))

    shutil.rmtree(folder)
    assert "keeps its stored predictions" in lab.attempt()[1]
    assert found("s0") == ("ok", 2)


def test_a_scheduled_run_waits_for_a_folder_that_is_still_being_filled(lab, monkeypatch):
    from groundscore.flows.launch import launch
    from groundscore.pipeline.progress import Progress

    lab.configure(head='inbox = "masks/{model}/{benchmark}/{id}/{n}.png"', mine="")
    save(lab.folder / "masks/lisa/bench/s0/0.png")
    # Another instance lands during the quiet time.
    monkeypatch.setattr("groundscore.files.inputs.pause", lambda _: save(lab.folder / "masks/lisa/bench/s0/1.png"))
    launch(take_survey(Project(lab.config), Scope(quiet_s=60)), Progress(), direct=True)
    assert lab.sql("FROM models") == []
    monkeypatch.setattr("groundscore.files.inputs.pause", lambda _: None)
    launch(take_survey(Project(lab.config), Scope(quiet_s=60)), Progress(), direct=True)
    assert lab.sql("SELECT count FROM predictions WHERE status = 'ok'") == [(2,)]


def test_an_inbox_of_mask_files_names_what_it_ignores(lab):
    lab.configure(head='inbox = "masks/{model}/{benchmark}/{id}_{n}.png"', mine="")
    for name in ("good/bench/s0_0.png", "typo/bnech/s0_0.png", "unnumbered/bench/s0.png", "s0_0.png"):
        save(lab.folder / "masks" / name)
    project = Project(lab.config)
    assert [unit.model for unit in project.units()] == ["good"]
    assert project.ignored_files() == ["lab/masks/s0_0.png", "lab/masks/typo/bnech", "lab/masks/unnumbered/bench"]


def test_an_inbox_of_rows_keeps_id_and_n_as_tags(lab):
    lab.configure(head='inbox = "runs/{model}/{id}/{n}/{benchmark}.jsonl"', mine="")
    write_rows(lab.folder / "runs/lisa/x1/4/bench.jsonl", lab.answers)
    lab.run()
    assert lab.sql("SELECT model, tags FROM models") == [("lisa/x1/4", {"id": "x1", "n": "4"})]


def test_a_wrong_pattern_in_a_project_says_why(lab):
    lab.configure(mine='[models.lisa]\nkind = "files"\npath = "masks/{id}_{label}.png"')
    assert "{label} cannot stand" in lab.attempt()[0]
    assert lab.sql("SELECT model FROM models") == [("filed",)]
    for inbox, message in (("m/{id}/{model}.png", "in a folder above"), ("m/{model}/{id}_{step}.png", "cannot stand")):
        lab.configure(head=f'inbox = "{inbox}"')
        with pytest.raises(groundscore.InputError, match=message):
            Project(lab.config)


@pytest.mark.services
def test_mask_files_on_s3(lab, s3):
    system, url = s3
    save("left.png", LEFT)
    save("right.png", RIGHT)
    system.put_file("left.png", f"{url}/lisa/bench/s0/0.png")
    frame = quietly(groundscore.score, truth_of("s0"), f"{url}/lisa/bench/{{id}}/{{n}}.png", metrics="ciou")
    assert frame.select("model", "value").rows() == [("bench", 0.5)]

    lab.configure(head=f'inbox = "{url}/{{model}}/{{benchmark}}/{{id}}/{{n}}.png"', mine="")
    assert (lab.run(), lab.run()) == ((12, 0, 12), (0, 0, 0))
    system.put_file("right.png", f"{url}/lisa/bench/s0/1.png")
    assert lab.run() == (0, 0, 1)
    assert lab.sql("SELECT model, count FROM predictions WHERE status = 'ok'") == [("lisa", 2)]


def test_leading_zeros_that_the_ids_lack():
    for name in ("000139_00", "000139_01", "000000_00"):
        save(f"out/{name}.png")
    found = cells("out/{id:06d}_{n:02d}.png", "139", "0")
    assert {id_: len(masks) for id_, masks in found.items()} == {"139": 2, "0": 1}
