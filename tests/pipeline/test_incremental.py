"""Work is done once. `Lab.run` returns (ingested, predicted, scored), and checks `plan` against them."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image
from support import block, cli, quietly, snapshot, square, with_warnings, write_rows

import groundscore
from groundscore import GroundscoreError, InputError


@pytest.fixture
def done(lab):
    assert lab.run() == (12, 12, 24)
    lab.asked()
    return lab


def test_a_second_run_does_nothing_and_imports_no_heavy_library(done):
    run = cli("run", "--output", "json", cwd=done.folder, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert run.stdout.strip() == '{"ingested": 0, "predicted": 0, "scored": 0}'
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "groundscore.project.survey" in imported
    assert not imported & {"prefect", "polars", "numba", "pyarrow", "duckdb"}


def test_a_new_inbox_folder_scores_only_that_model(done):
    write_rows(done.folder / "predictions/new/bench.jsonl", done.answers[:5])
    assert done.run() == (0, 0, 12)
    assert done.sql("SELECT count(*) FROM bench WHERE model = 'new' AND status = 'missing'") == [(7,)]


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        (lambda lab: lab.answers[3].update(mask=square(0, 0, 9, 9)), (0, 0, 1)),
        (lambda lab: lab.answers.pop(), (0, 0, 1)),
        (lambda lab: lab.answers.reverse(), (0, 0, 0)),
        (lambda lab: lab.truth[3].update(mask=square(0, 0, 9, 9)), (1, 0, 2)),
        (lambda lab: lab.truth[3].update(prompt="the dark part"), (1, 1, 1)),
        (lambda lab: lab.truth[3].update(domain="indoor"), (1, 0, 0)),
        (lambda lab: lab.truth.pop(0), (0, 0, 0)),
        (lambda lab: lab.truth.append(lab.truth[0] | {"id": "new"}), (1, 1, 2)),
        (lambda lab: None, (0, 0, 0)),
        (lambda lab: (lab.folder / "weights.bin").write_text("2"), (0, 12, 12)),
        (lambda lab: Image.fromarray(block(0, 0, 5, 5)).save(lab.folder / "images/1.png"), (0, 3, 3)),
        (lambda lab: lab.settings.update(mine=lab.settings["mine"].replace("models.mine", "models.ours")), (0, 0, 12)),
        (lambda lab: lab.settings.update(more="args = { cut = 50 }"), (0, 12, 12)),
        (lambda lab: lab.settings.update(more="tags = { size = 8 }\nconcurrency = 3"), (0, 0, 0)),
        (lambda lab: lab.settings.update(more='[models.twin]\nfrom = "mine"'), (0, 0, 12)),
        (lambda lab: lab.settings.update(more='[defaults]\nresize = "nearest"'), (0, 0, 24)),
        (lambda lab: lab.settings.update(benchmark=lab.settings["benchmark"] + "\nset = { empty = 0 }"), (0, 0, 24)),
        (lambda lab: lab.settings.pop("mine"), (0, 0, 0)),
    ],
    ids=(  # noqa: SIM905
        "prediction deleted-prediction reordered truth prompt tag deleted-sample new-sample touched depends image "
        "renamed args operational variant reading-option protocol removed-model"
    ).split(),
)
def test_a_change_costs_only_what_it_touches(done, change, counts):
    change(done)
    done.save()
    assert done.run() == counts
    assert len(done.asked()) == counts[1]
    assert done.run() == (0, 0, 0)
    assert snapshot(done.folder) == done.fresh_snapshot()


def test_an_overwritten_mask_image_is_noticed_even_with_its_old_size_and_time(done):
    file = done.folder / "predictions/filed/m.bmp"
    Image.fromarray(block(0, 0, 2, 6)).save(file)
    done.answers[0]["mask"] = "m.bmp"
    done.save()
    done.run()
    before = file.stat()
    Image.fromarray(block(0, 0, 1, 6)).save(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert done.run() == (0, 0, 1)
    assert done.sql("SELECT iou FROM bench WHERE model = 'filed' AND sample_id = 's0'") == [(0.5,)]


def test_a_moved_project_has_nothing_to_do(done, tmp_path):
    before = snapshot(done.folder)
    shutil.copytree(done.folder, tmp_path / "else [where]", copy_function=shutil.copy)
    shutil.rmtree(done.folder)
    done.folder = tmp_path / "else [where]"
    assert done.run() == (0, 0, 0)
    assert snapshot(done.folder) == before


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.soak) for seed in (2, 3))])
def test_after_any_sequence_of_changes_the_tables_equal_those_of_a_fresh_store(lab, seed):
    random, spare = np.random.default_rng(seed), []

    def any_of(rows):
        return rows[random.integers(len(rows))]

    def any_mask():
        return square(0, 0, *random.integers(0, 10, 2))

    def toggle(name, text):
        return lab.settings.pop(name, None) or lab.settings.update({name: text})

    changes = [
        lambda: any_of(lab.answers).update(mask=any_mask()),
        lambda: any_of(lab.answers).update(mask={"size": [10, 10], "counts": "broken"}),
        lambda: any_of(lab.truth).update(mask=any_mask()),
        lambda: any_of(lab.truth).update(prompt=any_of(["the dark part", "the bright part"])),
        lambda: any_of(lab.truth).update(domain=any_of(["aerial", "sea", None])),
        lambda: spare.append(lab.truth.pop(random.integers(len(lab.truth)))),
        lambda: spare and lab.truth.append(spare.pop()),
        lambda: random.shuffle(lab.truth),
        lambda: (lab.folder / "weights.bin").write_text(str(random.integers(2))),
        lambda: toggle("variant", '[models.variant]\nfrom = "mine"\nargs = { cut = 30 }'),
        lambda: toggle("second", '[benchmarks.second]\npath = "truth.jsonl"\nmetrics = "matched_mask_iou"'),
    ]
    for _ in range(14):
        any_of(changes)()
        lab.save()
        lab.run(**any_of([{}, {}, {"model": "filed"}, {"model": "mine"}, {"limit": 3}]))
    lab.run()
    assert snapshot(lab.folder) == lab.fresh_snapshot()


def test_a_model_that_was_not_run_again_never_shows_an_outdated_score(done):
    done.truth[0]["mask"] = square(0, 0, 9, 9)
    done.save()
    done.run(model="filed")
    assert done.sql("SELECT model, sample_id, iou FROM bench WHERE status = 'pending'") == [("mine", "s0", None)]
    assert done.sql("SELECT DISTINCT model FROM metrics WHERE NOT complete") == [("mine",)]
    assert "out of date" in with_warnings(groundscore.table, done.config)[1]


def test_failed_samples_are_errors_and_only_they_are_tried_again(lab):
    flags = [lab.folder / f"fail-{name}" for name in ("s1", "s7")]
    for flag in flags:
        flag.touch()
    assert "ValueError: out of memory (lab_model.py, line" in cli("run", "--direct", cwd=lab.folder, status=1).stderr
    assert lab.sql("SELECT model, sample_id, iou FROM bench WHERE status != 'ok' ORDER BY ALL") == [
        ("mine", "s1", 0),
        ("mine", "s7", 0),
    ]
    lab.asked()
    flags[0].unlink()
    for expected in (["s1", "s7"], ["s7"], ["s7"]):
        with pytest.raises(GroundscoreError, match="1 call failed"):
            lab.run()
        assert lab.asked() == expected
    flags[1].unlink()
    assert lab.run() == (0, 0, 0)
    assert lab.run(redo="error") == (0, 1, 1)
    assert snapshot(lab.folder) == lab.fresh_snapshot()


def test_a_limit_takes_whole_clusters_and_a_fuller_run_reuses_them(lab):
    assert lab.run(limit=7) == (12, 6, 12)
    first = lab.asked()
    assert lab.sql("SELECT count(DISTINCT cluster) FROM bench WHERE status = 'ok'") == [(2,)]
    assert not quietly(groundscore.table, lab.config)["complete"].any()
    assert "† incomplete" in cli("table", cwd=lab.folder).stdout
    assert lab.run() == (0, 6, 12)
    assert sorted(first + lab.asked()) == sorted(row["id"] for row in lab.truth)


def test_a_vanished_file_keeps_its_results_until_forget(done):
    done.truth[0]["mask"] = square(1, 1, 5, 7)
    done.save()
    shutil.rmtree(done.folder / "predictions")
    assert "groundscore forget filed --benchmark " in with_warnings(groundscore.run, done.config, direct=True)[1]
    assert done.sql("SELECT count(iou), max(iou) FROM bench WHERE model = 'filed'") == [(12, 1)]
    cli("forget", "filed", cwd=done.folder)
    assert done.run() == (0, 0, 0)
    assert done.sql("SELECT model FROM models") == [("mine",)]


def test_a_broken_file_or_module_fails_alone(lab):
    (lab.folder / "predictions/broken").mkdir()
    (lab.folder / "predictions/broken/bench.jsonl").write_text("{oops\n{}\n")
    lab.settings["more"] = '[models.absent]\nkind = "python"\ncallable = "nowhere:predict"'
    lab.save()
    said = cli("run", "--direct", cwd=lab.folder, status=1).stderr
    assert "broken/bench.jsonl, line 1" in said
    assert '"nowhere" is neither' in said
    assert lab.sql("SELECT model FROM models ORDER BY ALL") == [("filed",), ("mine",)]


def test_an_absent_image_leaves_its_samples_pending_rather_than_wrong(lab):
    (lab.folder / "images/2.png").rename(lab.folder / "away.png")
    with pytest.raises(GroundscoreError, match=r"3 samples left pending: .*images/2.png does not exist"):
        lab.run()
    assert lab.sql("SELECT count(*) FROM bench WHERE status = 'pending'") == [(3,)]
    (lab.folder / "away.png").rename(lab.folder / "images/2.png")
    assert lab.run() == (0, 3, 3)


def test_a_bad_benchmark_leaves_no_store(lab):
    lab.truth[-1]["mask"] = {"size": [10, 10], "counts": "broken"}
    lab.save()
    with pytest.raises(InputError, match="line 12"):
        groundscore.run(lab.config, direct=True)
    assert not (lab.folder / "store").exists()
