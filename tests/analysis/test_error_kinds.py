"""`errors` finds the failures that were planted, and their costs are what mending the predictions gains."""

from collections import Counter

import planted
import polars as pl
import pytest
from support import overall, quietly, square, write_rows

import groundscore
from groundscore.scoring.error_kinds import KINDS

MASK_METRICS = "ciou,giou,prec@0.5,dice,class_miou,fb_iou"
# A benchmark's cases, its task, its rules, and the metrics whose costs are checked.
BENCHMARKS = {
    "masks": (planted.segmentation, "segmentation", {}, f"{MASK_METRICS},n_acc,t_acc,box_iou"),
    "stretched": (
        planted.segmentation,
        "segmentation",
        {"size": 120, "empty": 0},
        "ciou,giou,matched_mask_iou",
    ),
    "boxes": (planted.grounding, "grounding", {}, "box_prec@0.5,box_iou,matched_box_iou,box_f1@0.5"),
    "points": (planted.pointing, "grounding", {}, "point_acc"),
    "counts": (planted.counting, "counting", {}, "count_mae,count_rmse,count_bias,accuracy"),
    "questions": (planted.qa, "qa", {}, "accuracy"),
    "objects": (planted.detection, "detection", {}, "box_ap,box_ap50"),
}
PLANTED = {name: planted.plant(cases, task, seed) for seed, (name, (cases, task, *_)) in enumerate(BENCHMARKS.items())}
TRUTHS = {name: [{"id": one} | case.truth for one, case in cases.items()] for name, cases in PLANTED.items()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    models = {"m": {name: planted.predictions(cases) for name, cases in PLANTED.items()}}
    settings = '[benchmarks.stretched]\npath = "stretched.jsonl"\nset = { size = 120, empty = 0 }'
    config = planted.write_project(tmp_path_factory.mktemp("planted"), TRUTHS, models, settings)
    quietly(groundscore.run, config, direct=True)
    return config


def sql(config, query):
    with groundscore.connect(config) as connection:
        return connection.sql(query).fetchall()


def errors(*arguments, **options):
    return quietly(groundscore.errors, *arguments, **options)


def test_every_kind_is_planted():
    assert {case.kind for cases in PLANTED.values() for case in cases.values()} == {*KINDS, None}


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_sample_gets_the_kind_that_was_planted(project, name):
    expected = {one: case.kind for one, case in PLANTED[name].items()}
    assert dict(sql(project, f"SELECT sample_id, error_kind FROM {name}")) == expected
    counts = errors(project, name).unique("error_kind").filter(pl.col("count") > 0)
    assert dict(counts.select("error_kind", "count").iter_rows()) == Counter(filter(None, expected.values()))


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_cost_is_what_rescoring_the_mended_predictions_gains(project, name):
    _, _, rules, metrics = BENCHMARKS[name]
    kinds = sorted({case.kind for case in PLANTED[name].values()} - {None})
    choices = {"as it is": [], "failures": kinds, "all": [*kinds, None]} | {kind: [kind] for kind in kinds}
    mended = {model: planted.predictions(PLANTED[name], chosen) for model, chosen in choices.items()}
    rescored = quietly(groundscore.score, TRUTHS[name], mended, metrics=metrics, set=rules)

    def gain(model, metric):
        before, after = (overall(rescored.filter(model=one))[metric] for one in ("as it is", model))
        return abs(before) - abs(after) if metric.startswith("count_") else after - before

    rows = errors(project, name, metrics=metrics)
    assert len(rows) == len(KINDS) * len(metrics.split(","))
    for row in rows.iter_rows(named=True):
        metric, kind = row["metric"], row["error_kind"]
        assert row["value"] == overall(rescored.filter(model="as it is"))[metric]
        assert row["cost"] == pytest.approx(gain(kind, metric) if kind in kinds else 0, abs=1e-12), (metric, kind)
        assert row["cost_of_all"] == pytest.approx(gain("failures", metric), abs=1e-12), metric
        assert row["shortfall"] == pytest.approx(gain("all", metric), abs=1e-12), metric


@pytest.mark.parametrize(
    ("name", "metric", "adds_up"),
    [
        ("masks", "prec@0.5", True),
        ("masks", "giou", False),
        ("counts", "count_mae", True),
        ("counts", "count_rmse", False),
    ],
)
def test_it_says_whether_the_costs_make_up_the_shortfall(project, name, metric, adds_up):
    assert errors(project, name, metrics=metric)["adds_up"].unique().to_list() == [adds_up]


def test_a_filter_and_other_metrics_change_no_samples_kind(project):
    rows = errors(project, "masks", where="label = 'class 1'", metrics="prec@0.5")
    cases = [case for case in PLANTED["masks"].values() if case.truth["label"] == "class 1"]
    counts = Counter(case.kind for case in cases)
    assert rows["count"].to_list() == [counts[kind] for kind in KINDS]
    assert rows["cost"].to_list() == pytest.approx([counts[kind] / len(cases) for kind in KINDS])
    assert rows["where"].unique().to_list() == ["label = 'class 1'"]
    assert errors(project, "objects", metrics="giou")["count"].equals(errors(project, "objects")["count"])


def test_a_samples_score_lies_between_0_and_1_and_follows_its_kind(project):
    rows = sql(project, "SELECT benchmark, error_kind, sample_score, status, iou, box_iou, count_error FROM scores")
    for name, kind, score, status, iou, box_iou, count_error in rows:
        assert 0 <= score <= 1
        assert kind is None or score < 1
        assert score == 0 or (status == "ok" and kind != "no answer")
        if kind != "no answer":
            assert score == {"masks": iou, "stretched": iou, "boxes": box_iou}.get(name, score)
        if name in ("questions", "objects", "counts") and kind is None:
            assert (score, count_error if name == "counts" else 0) == (1, 0)


def test_the_hit_rule_decides_at_an_iou_of_one_half(tmp_path):
    truth = [{"id": "a", "mask": square(0, 0, 4, 4)}]
    answers = [{"id": "a", "mask": square(0, 0, 2, 4)}]
    settings = '[benchmarks.strict]\npath = "strict.jsonl"\nset = { hit = ">" }'
    both = ("usual", "strict")
    config = planted.write_project(tmp_path, dict.fromkeys(both, truth), {"m": dict.fromkeys(both, answers)}, settings)
    quietly(groundscore.run, config, direct=True)
    assert dict(sql(config, "SELECT benchmark, error_kind FROM scores")) == {"usual": None, "strict": "too small"}


def test_imported_pixel_counts_crowds_and_square_instances(tmp_path):
    target, second, crowd = (square(0, 0, 4, 4, 20), square(5, 0, 9, 4, 20), square(10, 0, 20, 10, 20))
    truths = {
        "counted": [{"id": name, "mask": target} for name in "abcd"],
        "crowds": [{"id": "e", "mask": [target, crowd, second], "crowd": [False, True, False]}],
        "square": [{"id": "f", "mask": [target, second, crowd]}],
    }
    pixels = {"a": (16, 50), "b": (4, 16), "c": (0, 16), "d": (0, 20)}
    answers = {
        "counted": [{"id": name, "_intersection": shared, "_union": union} for name, (shared, union) in pixels.items()],
        "crowds": [{"id": "e", "mask": [target, second]}],
        "square": [{"id": "f", "mask": target}],
    }
    settings = '[benchmarks.square]\npath = "square.jsonl"\nset = { instance_canvas = "square" }'
    config = planted.write_project(tmp_path, truths, {"m": answers}, settings)
    quietly(groundscore.run, config, direct=True)
    assert dict(sql(config, "SELECT sample_id, error_kind FROM scores")) == {
        "a": "too large", "b": "too small", "c": "false absence", "d": "wrong object",
        "e": "too small", "f": "missed instances",
    }  # fmt: skip


def test_pending_and_skipped_samples_are_no_failures_and_pending_ones_are_marked(lab):
    lab.truth.append({"id": "q", "task": "qa", "image": "images/0.png", "prompt": "What?", "answer": "noise"})
    lab.configure(mine=lab.settings["mine"] + '\ntasks = ["segmentation"]\nin_process = true')
    lab.run()
    lab.truth[3]["prompt"] = "the dark part"
    lab.save()
    lab.run(model="filed")
    unscored = "SELECT sample_id, status, error_kind, sample_score FROM bench WHERE model = 'mine' AND status != 'ok'"
    assert sorted(lab.sql(unscored)) == [("q", "skipped", None, None), ("s3", "pending", None, None)]
    rows = errors(lab.config, metrics="prec@0.5")
    assert set(rows.select("model", "n_scored", "complete").iter_rows()) == {("mine", 11, False), ("filed", 13, True)}
    assert rows.filter(model="mine", error_kind="no answer")["count"].item() == 0
    assert not {"q", "s3"} & set(errors(lab.config, samples="any")["sample_id"])


def test_single_masks_are_not_read_again_to_find_their_kinds(lab, monkeypatch):
    from groundscore.store.store import Store

    lab.configure(mine="")
    lab.run()
    before, read, folders = lab.sql("SELECT sample_id, error_kind FROM scores ORDER BY ALL"), Store.read, set()
    monkeypatch.setattr(Store, "read", lambda store, file: folders.add(file.path.split("/")[1]) or read(store, file))
    (lab.folder / "store" / "results.duckdb").unlink()
    lab.run()
    assert lab.sql("SELECT sample_id, error_kind FROM scores ORDER BY ALL") == before
    assert len({kind for _, kind in before}) > 2
    assert "scores" in folders and "masks" not in folders


OWN_METRIC = """
import polars as pl
import pyarrow as pa
from groundscore.scoring.metrics import metric
from groundscore.scoring.statistic import statistic

COLUMNS = {"sample_score": pa.int64(), "error_kind": pa.string()}

@statistic("mine", truth=["mask_px"], predicted=["masks"], columns=COLUMNS)
def mine(truth, answer):
    return {"sample_score": truth["mask_px"], "error_kind": "my own"}

@metric("pixels", needs=mine, is_share=False)
def pixels():
    return pl.col("sample_score")
"""


def test_a_tag_of_the_same_name_keeps_its_meaning(lab):
    lab.configure(mine="")
    lab.run()
    ours = lab.sql("SELECT error_kind, count(*) FROM scores GROUP BY ALL")
    for row in lab.truth:
        row |= {"error_kind": "typo", "sample_score": 7}
    lab.save()
    lab.run()
    assert lab.sql("SELECT DISTINCT error_kind, sample_score FROM bench") == [("typo", 7)]
    assert dict(lab.sql("SELECT error_kind, count(*) FROM scores GROUP BY ALL")) == dict(ours)
    rows = errors(lab.config, metrics="giou", where="error_kind = 'typo'").filter(pl.col("count") > 0)
    assert dict(rows.select("error_kind", "count").iter_rows()) == {kind: count for kind, count in ours if kind}


def test_a_statistics_column_of_the_same_name_keeps_its_meaning_and_has_no_known_cost(lab):
    (lab.folder / "own.py").write_text(OWN_METRIC)
    other = '[benchmarks.other]\npath = "truth.jsonl"'
    write_rows(lab.folder / "predictions" / "filed" / "other.jsonl", lab.answers)
    lab.configure(mine=other, benchmark=lab.settings["benchmark"] + '\nmetrics = ["own:pixels", "giou"]')
    lab.run()
    own = "SELECT error_kind, sample_score FROM bench WHERE sample_id = 's0' AND model = 'filed'"
    assert lab.sql(own) == [("my own", 12)]
    rows = errors(lab.config, "bench", model="filed")
    assert rows.filter(metric="pixels")["cost"].is_null().all()
    assert rows.filter(metric="giou")["cost"].sum() > 0
    # Another benchmark's view is not affected.
    assert lab.sql("SELECT error_kind, sample_score FROM other WHERE sample_id = 's0'") == [("wrong object", 5 / 31)]


def test_a_plug_ins_task_is_judged_by_its_own_metric(plugin, tmp_path):
    truth = [{"id": name, "task": "depth", "prompt": "the door", "metres": 2} for name in "abc"]
    answers = [{"id": "a", "metres": 2.25}, {"id": "b", "metres": 5}]
    config = planted.write_project(tmp_path, {"depths": truth}, {"m": {"depths": answers}})
    quietly(groundscore.run, config, direct=True)
    assert sql(config, "SELECT sample_score, error_kind FROM depths ORDER BY sample_id") == [
        (0.8, None), (0.25, "wrong answer"), (0, "no answer"),
    ]  # fmt: skip
    assert errors(config, samples="failed")["sample_id"].to_list() == ["b", "c"]
