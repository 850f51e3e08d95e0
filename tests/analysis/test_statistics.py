"""Simulations, on synthetic scores with four correlated samples per image."""

import os
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import square, with_warnings

import groundscore
from groundscore.analysis.bootstrap import Resampler
from groundscore.analysis.paired_tests import correct_all, differences
from groundscore.analysis.significance import benjamini_hochberg, holm
from groundscore.analysis.slices import find_slices
from groundscore.pipeline.commands import score_files
from groundscore.schemas.options import ReadingOptions, TruthOptions
from groundscore.scoring.aggregate import aggregate
from groundscore.scoring.metrics import find_metrics

IMAGES = 150
TRIALS = int(os.environ.get("GROUNDSCORE_TEST_TRIALS", 600))
CIOU, GIOU, PREC, CLASS_MIOU = find_metrics(["ciou", "giou", "prec@0.5", "class_miou"])


@cache
def template():
    truth = [
        {
            "id": n,
            "cluster": n // 4,
            "mask": square(0, 0, 5, 5),
            "label": n // 4 % 3,
            "domain": "abcde"[n // 4 % 5],
            "wording": n % 2,
        }
        for n in range(4 * IMAGES)
    ]
    media = score_files.new_media()
    benchmark = score_files.read_truth(truth, TruthOptions(), media, [], clusters=True)
    return next(score_files.score_models(benchmark, {"m": truth}, ReadingOptions(), media, []))


def scene(random, images=IMAGES):
    """What models share: each image's size and difficulty."""
    return np.repeat(random.lognormal(8, 0.6, images), 4), np.repeat(random.normal(0.5, 1.2, images), 4)


def simulate(random, union, ease):
    iou = 1 / (
        1 + np.exp(-ease - np.repeat(random.normal(0, 0.5, len(ease) // 4), 4) - random.normal(0, 0.5, len(ease)))
    )
    return {"union_px": union.astype(int), "intersection_px": (iou * union).astype(int), "iou": iou}


def result(columns, model="m"):
    return replace(template(), model=model, frame=template().frame.with_columns(**columns))


@pytest.mark.services
def test_intervals_cover_the_true_ciou_and_naive_ones_do_not():
    random = np.random.default_rng(0)
    population = simulate(random, *scene(random, 500_000))
    true = population["intersection_px"].sum() / population["union_px"].sum()
    resamplers, covered = [Resampler(template().frame[name]) for name in ("cluster", "sample_id")], []
    for _ in range(TRIALS):
        sample = result(simulate(random, *scene(random)))
        intervals = [resampler.draws(sample, [CIOU], [()])[0].interval() for resampler in resamplers]
        covered.append([low <= true <= high for low, high in intervals])
    by_cluster, naive = np.mean(covered, axis=0)
    print(f"coverage: {by_cluster:.1%} by cluster, {naive:.1%} naive")
    assert 0.93 <= by_cluster <= 0.97
    assert naive < 0.85


@pytest.mark.services
def test_equal_models_are_called_different_in_about_five_percent_of_trials():
    random, called = np.random.default_rng(1), []
    for _ in range(300):
        shared = scene(random)
        (row,) = correct_all(differences(*(result(simulate(random, *shared)) for _ in range(2)), [CIOU], [()]))
        called.append(row.is_significant)
    print(f"called different: {np.mean(called):.1%}")
    assert 0.02 <= np.mean(called) <= 0.08


def test_the_paired_test_agrees_with_scipys_on_image_means():
    random = np.random.default_rng(2)
    shared = scene(random)
    a, b = simulate(random, *shared), simulate(random, shared[0], shared[1] - 0.1)
    (row,) = differences(result(a), result(b), [GIOU], [()])
    expected = stats.ttest_rel(*(side["iou"].reshape(-1, 4).mean(axis=1) for side in (a, b)))
    assert (row.low, row.high) == pytest.approx(tuple(expected.confidence_interval()), abs=0.002)
    assert row.p_uncorrected == pytest.approx(expected.pvalue, rel=0.5)


def test_a_few_changed_samples_are_no_more_significant_than_a_sign_test():
    before = np.ones(4 * IMAGES)
    after = np.where(np.arange(4 * IMAGES) < 20, 0.0, 1.0)
    (row,) = differences(result({"iou": after}), result({"iou": before}), [PREC], [()])
    assert row.p_uncorrected == stats.binomtest(5, 5).pvalue


def test_a_two_level_metric_is_resampled_as_a_whole():
    random = np.random.default_rng(3)
    sample = result(simulate(random, *scene(random)))
    resampler = Resampler(sample.frame["cluster"])
    weights = next(resampler._weights())[7][resampler.cluster]
    repeated = replace(sample, frame=sample.frame[np.repeat(np.arange(len(weights)), weights)])
    drawn = [draws.values[7] for draws in resampler.draws(sample, [CLASS_MIOU, CIOU], [(), ("domain",)])]
    assert drawn == pytest.approx(
        [figure.value for figure in aggregate(repeated, [CLASS_MIOU, CIOU], [(), ("domain",)])]
    )


def test_slices_finds_a_planted_weak_subgroup():
    random = np.random.default_rng(4)
    union, ease = scene(random)
    planted = template().frame.select((pl.col("domain") == "c") & (pl.col("wording") == 1)).to_series().to_numpy()
    models = [
        result(simulate(random, union, ease - 2 * planted * (name == "weak")), name) for name in ("weak", "b", "c")
    ]
    found, _ = find_slices(models, GIOU, {"weak"})
    assert {one.against for one in found if one.group == {"domain": "c", "wording": "1"}} == {"itself", "others"}
    assert min(found, key=lambda one: one.gap).group.items() >= {"domain": "c", "wording": "1"}.items()


@pytest.mark.parametrize("metric", [CIOU, PREC], ids=lambda metric: metric.name)
@pytest.mark.services
def test_slices_finds_nothing_in_noise_at_its_stated_rate(metric):
    random, alarms = np.random.default_rng(5), []
    for _ in range(60):
        shared = scene(random)
        found, tests = find_slices([result(simulate(random, *shared), name) for name in "ab"], metric, {"a", "b"})
        alarms.append(bool(found))
    print(f"false alarms: {np.mean(alarms):.1%} of searches, of {tests} tests each")
    assert np.mean(alarms) <= 0.1


def test_corrections():
    p = [0.01, 0.04, 0.03, 0.2]
    assert benjamini_hochberg(p) == pytest.approx([0.04, 0.16 / 3, 0.16 / 3, 0.2])
    assert (benjamini_hochberg([]), benjamini_hochberg([0.3])) == ([], [0.3])
    assert holm([*p, None]) == pytest.approx([0.04, 0.09, 0.09, 0.2, None])


def test_one_cluster_gives_no_interval_and_says_so():
    truth = [{"id": at, "count": at, "cluster": "one video"} for at in range(3)]
    figures, said = with_warnings(groundscore.score, truth, [{"id": at, "count": 9} for at in range(3)], ci=True)
    assert figures["low"].is_null().all() and "rests on one cluster" in said
