"""The samples that every model fails, or on which models agree against the truth, and the command that lists them."""

import csv
import io
import json
import shlex

import numpy as np
import planted
import pytest
from planted import HEIGHT, WIDTH, mask
from support import block, encode, quietly
from typer.testing import CliRunner

import groundscore
from groundscore.cli.app import app
from groundscore.files.id_lists import id_on

TARGET, OTHER, SHIFTED, THIRD, FOURTH = (
    [0, 0, 20, 20], [60, 40, 80, 60], [61, 40, 81, 60], [90, 0, 110, 20], [30, 55, 50, 75],
)  # fmt: skip
# `c-1` and `c-2` are checkpoints, and `a2` is a variant of `a`.
MODELS = ("a", "a2", "b", "c-1", "c-2")


def masks(*boxes):
    return [None if box is None else {"mask": mask(box) if box else []} for box in boxes]


def field(name, *values):
    return [{name: value} for value in values]


def detections(*extras):
    return [{"boxes": [TARGET, box], "labels": ["cat", label], "scores": [0.9, 0.8]} for box, label in extras]


ONE = {"task": "segmentation", "mask": mask(TARGET)}
BOX = {"task": "grounding", "boxes": [TARGET]}
CORNERS = [[60, 40, 64, 44], [76, 56, 80, 60]]
POLE = {"task": "segmentation", "mask": mask([0, 0, 2, 20], [0, 18, 20, 20])}
RING = {"mask": mask(*CORNERS)}
# Each sample's truth, and each model's answer.
SAMPLES = {
    "mixed": {
        "right": (ONE, masks(TARGET, TARGET, TARGET, TARGET, TARGET)),
        "outvoted": (ONE, masks(OTHER, TARGET, TARGET, OTHER, TARGET)),
        "nobody # answers": (ONE, masks(None, None, None, None, None)),
        "variants": (ONE, masks(OTHER, SHIFTED, TARGET, THIRD, FOURTH)),
        "scattered": (ONE, masks(OTHER, None, THIRD, FOURTH, None)),
        "same box, other mask": (ONE, [RING, None, *masks(OTHER, None, None)]),
        "thin": (POLE, [*field("boxes", TARGET, TARGET, TARGET), None, None]),
        "two agree": (ONE, masks(OTHER, OTHER, SHIFTED, TARGET, TARGET)),
        "nothing": (ONE, masks([], [], [], [], [])),
        "count": ({"task": "counting", "count": 4}, field("count", 6, 6, 6.2, 6, 6)),
        "rounded": ({"task": "counting", "count": 4}, field("count", 4.1, 4.1, 4.2, 4.1, 4.1)),
        "option": (
            {"task": "qa", "prompt": "Which?", "choices": ["cat", "dog", "fox"], "answer": "A"},
            field("answer", "B", "dog", "(b)", "The dog.", "B"),
        ),
        "<b>mask</b>": (ONE, [*masks(OTHER, OTHER, SHIFTED, OTHER), {"boxes": OTHER}]),
    },
    "places": {
        "box and point": (BOX, [*field("boxes", OTHER, OTHER), *field("points", [[70, 50]], [[5, 70]], [[5, 70]])]),
        "points": (BOX, [*field("boxes", THIRD, THIRD), *field("points", [[70, 50]], [[72, 50]], [[76, 50]])]),
        "large": (BOX, [*field("boxes", [0, 0, 99, 79], THIRD), *field("points", [[70, 50]], [[5, 70]], [[40, 5]])]),
    },
    "objects": {
        "unlabelled": (
            {"task": "detection", "boxes": [TARGET], "labels": ["cat"]},
            detections((OTHER, "dog"), (THIRD, "dog"), (SHIFTED, "Dog"), (OTHER, "fox"), (FOURTH, "dog")),
        )
    },
}  # fmt: skip


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    size = {"width": WIDTH, "height": HEIGHT}
    truths = {name: [{"id": one} | row | size for one, (row, _) in rows.items()] for name, rows in SAMPLES.items()}
    folder = tmp_path_factory.mktemp("labels")
    models = {
        model: {
            name: [{"id": one} | answers[at] for one, (_, answers) in rows.items() if answers[at]]
            for name, rows in SAMPLES.items()
        }
        for at, model in enumerate(MODELS)
    }
    settings = '[models.a]\n[models.a2]\nfrom = "a"\n[models.c-1]\ntags.step = 1\n[models.c-2]\ntags.step = 2\n'
    config = planted.write_project(folder, truths, models, settings)
    quietly(groundscore.run, config, direct=True)
    return config


def suspects(project, name, samples="any", **options):
    return quietly(groundscore.errors, project, name, samples=samples, **options)


def printed(project, arguments):
    done = CliRunner().invoke(app, ["errors", "-c", str(project), *shlex.split(arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_the_most_telling_samples_come_first(project):
    found = suspects(project, "mixed")
    columns = ("sample_id", "evidence", "n_failed", "n_independent", "agreed_on", "agreed_answer", "truth")
    assert found.select(columns).rows() == [
        ("<b>mask</b>", "models agree", 5, 3, "mask", "[60, 40, 80, 60]", "[0, 0, 20, 20]"),
        ("option", "models agree", 5, 3, "answer", "B", "A"),
        ("count", "models agree", 5, 3, "count", "6", "4"),
        ("nothing", "models agree", 5, 3, "nothing", None, "[0, 0, 20, 20]"),
        ("two agree", "models agree", 3, 2, "mask", "[60, 40, 80, 60]", "[0, 0, 20, 20]"),
        ("rounded", "all fail", 5, 0, None, None, "4"),
        ("scattered", "all fail", 5, 0, None, None, "[0, 0, 20, 20]"),
        ("thin", "all fail", 5, 0, None, None, "[0, 0, 20, 20]"),
        ("same box, other mask", "all fail", 5, 0, None, None, "[0, 0, 20, 20]"),
        ("variants", "variants agree", 4, 1, "mask", "[60, 40, 80, 60]", "[0, 0, 20, 20]"),
        ("nobody # answers", "none answers", 5, 0, None, None, "[0, 0, 20, 20]"),
    ]
    assert found.filter(sample_id="two agree")["agreeing"].to_list() == [["a", "a2", "b"]]


def test_points_and_detections_agree_by_their_own_rules(project):
    groups = suspects(project, "places").select("sample_id", "agreeing").rows()
    assert dict(groups) == {"box and point": ["a", "a2", "b"], "points": ["c-1", "b"], "large": []}
    found = suspects(project, "objects").select("evidence", "agreeing", "agreed_answer")
    assert found.rows() == [("models agree", ["a", "b"], "dog [60, 40, 80, 60]")]


def test_the_samples_that_every_model_fails_are_those_of_sql(project):
    with groundscore.connect(project) as connection:
        failed = connection.sql("SELECT sample_id FROM mixed GROUP BY ALL HAVING count(error_kind) = 5").fetchall()
    assert sorted(suspects(project, "mixed", "failed")["sample_id"]) == sorted(one for (one,) in failed)
    assert suspects(project, "mixed", "agreed")["evidence"].to_list() == ["models agree"] * 5


def test_only_the_chosen_models_and_samples_take_part(project):
    relatives = suspects(project, "mixed", model="a*", where="task = 'segmentation'")
    assert "models agree" not in relatives["evidence"] and "count" not in relatives["sample_id"]
    assert relatives.filter(sample_id="two agree")["all_fail"].item()
    # Each model has other samples under this filter, but a model that is right still counts as right.
    own = suspects(project, "mixed", "failed", where="sample_score < 0.5")
    assert "variants" not in own["sample_id"] and "scattered" in own["sample_id"]
    with pytest.raises(groundscore.InputError, match="agreed"):
        suspects(project, "mixed", "agred")


def test_every_output_has_the_rows_of_the_frame(project):
    frame = suspects(project, "mixed")
    assert json.loads(printed(project, "mixed --samples any --output json")) == frame.to_dicts()
    rows = list(csv.DictReader(io.StringIO(printed(project, "mixed --samples any --output csv"))))
    assert [row["sample_id"] for row in rows] == frame["sample_id"].to_list()
    kinds = quietly(groundscore.errors, project, "places", metrics="box_iou,point_acc")
    assert json.loads(printed(project, "places --metrics box_iou,point_acc --output json")) == kinds.to_dicts()


def test_the_ids_can_be_given_to_where(project, tmp_path):
    ids = printed(project, "mixed --ids")
    assert list(map(id_on, ids.splitlines())) == suspects(project, "mixed")["sample_id"].to_list()
    (tmp_path / "ids.txt").write_text(ids)
    assert quietly(groundscore.table, project, benchmark="mixed", where="ids.txt")["n"][0] == 11
    assert printed(project, "mixed --ids --samples agreed --top 2") == "<b>mask</b>\noption\n"


def test_the_text_has_the_counts_the_costs_and_the_first_samples(project):
    text = " ".join(printed(project, "mixed --model b --model a --metrics prec@0.5,count_mae --top 3").split())
    assert "mixed, 13 samples: failures by kind" in text and "right if its IoU >= 0.5" in text
    # Of its 10 masks, `b` has 4 on the wrong object, 1 too large, 1 falsely absent and 1 missing.
    assert "b 30.0 40.0 10.0 10.0 10.0 70.0 70.0 The kinds add up to the whole shortfall" in text
    assert "a 1.05 1.05 1.05 1.05" in text
    assert "Likely label errors: the first 3 of 10" in text and "scattered" not in text
    assert r"\textless{}b\textgreater{}mask" in printed(project, "mixed --samples agreed --output latex")
    assert "One model's failures say little" in printed(project, "objects --model a")


def test_groups_are_those_of_dense_masks_however_the_answers_are_batched(tmp_path, monkeypatch):
    random = np.random.default_rng(1)
    corners = random.integers(0, 3, (6, 30, 2)) + 12
    dense = np.array([[block(x, y, x + 8, y + 8, 24, 24) for x, y in model] for model in corners])
    truth = [{"id": f"s{at}", "mask": encode(block(0, 0, 8, 8, 24, 24))} for at in range(30)]
    rows = [[{"id": f"s{at}", "mask": encode(one)} for at, one in enumerate(model)] for model in dense]
    models = {f"m{number}": {"b": answers} for number, answers in enumerate(rows)}
    config = planted.write_project(tmp_path, {"b": truth}, models)
    quietly(groundscore.run, config, direct=True)

    expected = {}
    for at in range(30):
        groups, said = {}, dense[:, at]
        for number, one in enumerate(said):
            same = (first for first in groups if (one & said[first]).sum() >= 0.75 * (one | said[first]).sum())
            groups.setdefault(next(same, number), []).append(f"m{number}")
        expected[f"s{at}"] = max(groups.values(), key=len)
    assert len(set(map(len, expected.values()))) > 2
    for size in (50_000, 40):
        monkeypatch.setattr("groundscore.analysis.agreement._LEADERS_PER_BATCH", size)
        assert dict(suspects(config, "b").select("sample_id", "agreeing").rows()) == expected
