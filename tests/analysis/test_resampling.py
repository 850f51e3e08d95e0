"""The bootstrap and the search for slices take short cuts. Here they are held to the long way round."""

import tracemalloc
from dataclasses import replace
from functools import cache
from itertools import combinations

import msgspec
import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import quietly, square

import groundscore
from groundscore.analysis import bootstrap, searched_groups, slices, subgroup_gaps
from groundscore.analysis.bootstrap import Resampler
from groundscore.analysis.comparisons import _statistics_behind
from groundscore.analysis.slices import find_slices
from groundscore.pipeline.commands import score_files
from groundscore.project.project import Project
from groundscore.project.stored_results import StoredResults
from groundscore.schemas.options import ReadingOptions, TruthOptions
from groundscore.scoring.aggregate import aggregate
from groundscore.scoring.metrics import METRICS, Sums, find_metrics, ratio

SAMPLES, CLUSTERS = 600, 200
CIOU, GIOU, CLASS_MIOU = find_metrics(["ciou", "giou", "class_miou"])
TAGS = {"domain": "abcd", "light": "xy", "view": "pqr"}


@cache
def template():
    random = np.random.default_rng(0)
    truth = [
        {"id": at, "cluster": f"{at % CLUSTERS:03}", "mask": square(0, 0, 5, 5)}
        | {tag: values[random.integers(len(values))] for tag, values in TAGS.items()}
        for at in range(SAMPLES)
    ]
    media = score_files.new_media()
    benchmark = score_files.read_truth(truth, TruthOptions(), media, [], clusters=True)
    return next(score_files.score_models(benchmark, {"m": truth}, ReadingOptions(), media, []))


def having(**values):
    return np.all([template().frame[tag].to_numpy() == value for tag, value in values.items()], axis=0)


def model(name, weakness=0.0, unscored=False):
    random = np.random.default_rng(list(name.encode()))
    iou, union = random.uniform(0.4, 1, SAMPLES) - weakness, random.integers(100, 900, SAMPLES)
    columns = {"iou": iou, "union_px": union, "intersection_px": (iou * union).astype(int)}
    is_unscored = pl.Series(np.broadcast_to(unscored, SAMPLES))
    columns = {column: pl.Series(values).set(is_unscored, None) for column, values in columns.items()}
    return replace(template(), model=name, frame=template().frame.with_columns(**columns))


@cache
def weights():
    """Of each sample: as observed, and then in each resample."""
    random = np.random.default_rng(0)
    drawn = [np.bincount(random.integers(CLUSTERS, size=CLUSTERS), minlength=CLUSTERS) for _ in range(1000)]
    return np.array([np.ones(CLUSTERS), *drawn])[:, np.arange(SAMPLES) % CLUSTERS]


def plain_gaps(result):
    """By subgroup: its size, its clusters, its noise ratio, and the mean IoU inside, outside and overall."""
    iou, cluster = result.frame["iou"].to_numpy(), np.arange(SAMPLES) % CLUSTERS
    scored, gaps = ~np.isnan(iou), {}
    for tags in [*combinations(TAGS, 1), *combinations(TAGS, 2)]:
        groups = {values: having(**dict(zip(tags, values, strict=True))) for values in result.frame[tags].iter_rows()}
        clusters = {values: len(set(cluster[rows & scored])) for values, rows in groups.items()}
        for values, rows in groups.items():
            if (fewest := min(clusters[values], sum(clusters.values()) - clusters[values])) >= 8:
                parts = (rows & scored, ~rows & scored, scored)
                size, rest, total = (part.sum() for part in parts)
                unshared = min(1, (1 - clusters[values] / len(set(cluster[scored]))) * total / rest)
                means = np.array([weights()[:, part] @ iou[part] / weights()[:, part].sum(axis=1) for part in parts])
                noise = np.sqrt(total * (1 / size + 1 / rest) * unshared)
                gaps[tuple(zip(tags, values, strict=True))] = size, fewest, noise, means
    return gaps


def plain_tests(results, tested):
    """The gap, the margin and the corrected p of every test, with every subgroup resampled."""
    gaps, tests = {result.model: plain_gaps(result) for result in results}, {}
    for name in tested:
        for group, (size, clusters, noise, means) in gaps[name].items():
            others = [of[group][3] for other, of in gaps.items() if other != name and of.get(group, [0])[0] == size]
            sides = {"itself": means} | ({"others": means - np.mean(others, axis=0)} if others else {})
            for against, (inside, outside, overall) in sides.items():
                gap = inside - outside
                error = max(gap[1:].std(ddof=1) * np.sqrt(clusters / (clusters - 1)), overall[1:].std() * noise)
                student = stats.t(clusters - 1)
                tests[name, against, group] = gap[0], student.ppf(0.975) * error, student.cdf(gap[0] / error)
    corrected = stats.false_discovery_control([p for *_, p in tests.values()])
    return {key: (*test[:2], p) for (key, test), p in zip(tests.items(), corrected, strict=True)}


@pytest.mark.parametrize("tested", [["a"], ["a", "b", "c", "part"]], ids=len)
@pytest.mark.parametrize("has_little_memory", [False, True])
def test_slices_are_those_of_resampling_every_subgroup(tested, has_little_memory, monkeypatch):
    if has_little_memory:
        monkeypatch.setattr(searched_groups, "_MEMBERSHIPS_PER_BLOCK", 2 * SAMPLES)
        monkeypatch.setattr(searched_groups, "_MOST_MEMBERSHIPS_CACHED", 0)
        monkeypatch.setattr(subgroup_gaps, "_SUMS_PER_BLOCK", 1)
        monkeypatch.setattr(slices, "_MOST_TERM_BYTES_IN_MEMORY", 1)
    results = [
        model("a", 0.1 * having(domain="a") + 0.2 * having(light="x", view="q")),
        model("b", 0.05 * having(domain="a")),
        model("c", 0.06 * having(view="r")),
        model("part", 0.1 * having(domain="b"), unscored=having(domain="d")),
    ]
    expected = plain_tests(results, tested)
    found, tests = find_slices(results, GIOU, set(tested))
    assert tests == len(expected)
    found = {(one.model, one.against, tuple(one.group.items())): one for one in found}
    for key, one in found.items():
        assert (one.gap, one.high - one.gap, one.p) == pytest.approx(expected[key], rel=1e-9, abs=0)
    discoveries = {key for key, (*_, p) in expected.items() if p < 0.05}
    assert {key for key in discoveries if len(key[2]) == 1} <= found.keys() <= discoveries
    assert ("a", "others", (("light", "x"), ("view", "q"))) in found


def test_only_the_subgroups_that_may_be_weak_are_resampled(monkeypatch):
    resampled, rows_of = [], searched_groups.SearchedGroups.rows_of

    def noting(self, group):
        resampled.append(self.names[group])
        return rows_of(self, group)

    monkeypatch.setattr(searched_groups.SearchedGroups, "rows_of", noting)
    _, tests = find_slices([model("a", 0.3 * having(domain="a"))], GIOU, {"a"})
    assert {"domain": "a"} in resampled
    assert len(resampled) < tests / 3


def test_a_gap_that_most_resamples_lack_is_no_test():
    def needs_rare_samples(total, count, *rare):
        return pl.when(pl.all_horizontal(one > 0 for one in rare)).then(ratio(total, count))

    # Each subgroup of `light` has three such samples, and a resample lacks one of the six nine times in ten.
    rare = [np.isin(np.arange(SAMPLES), [np.flatnonzero(having(light=one))[at] for one in "xy"]) for at in range(3)]
    terms = (pl.col("iou"), pl.col("iou").is_not_null(), *(pl.lit(pl.Series(rows)) for rows in rare))
    fragile = replace(GIOU, define=lambda: Sums(terms, needs_rare_samples))
    assert find_slices([model("a", 0.3 * having(light="x"))], fragile, {"a"}) == ([], 0)


def with_classes(result, classes):
    """In two folds, each of which has two classes that no sample is of."""
    label = np.random.default_rng(1).integers(classes, size=SAMPLES)
    columns = {"label": label.astype(str), "fold": (label % 2).astype(str)}
    benchmark = result.benchmark
    per_fold = dict.fromkeys("01", classes // 2 + 2)
    info = msgspec.structs.replace(benchmark.info, protocol="few-shot", protocol_fields={}, classes_per_fold=per_fold)
    samples = benchmark.samples.drop_columns("label").append_column("label", [columns["label"]])
    benchmark = replace(benchmark, info=info, samples=samples, tags=benchmark.tags.with_columns(fold=columns["fold"]))
    return replace(result, benchmark=benchmark, frame=result.frame.with_columns(**columns))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_mean_over_classes_and_folds_is_resampled_as_the_figure_is_computed(is_sparse, monkeypatch):
    if is_sparse:
        monkeypatch.setattr(bootstrap, "_MOST_DENSE_SUMS", 0)
    result, groupings = with_classes(model("a"), 120), [(), ("fold",), ("domain",)]
    draws = Resampler(result.frame["cluster"]).draws(result, [CLASS_MIOU, CIOU], groupings)
    for resample in (0, 999):
        weight = pl.Series(weights()[1 + resample])
        scaled = (pl.when(weight > 0).then(pl.col(name) * weight) for name in ("intersection_px", "union_px"))
        weighted = replace(result, frame=result.frame.with_columns(scaled))
        figures = aggregate(weighted, [CLASS_MIOU, CIOU], groupings)
        assert [one.values[resample] for one in draws] == pytest.approx([one.value for one in figures], rel=1e-12)


def test_the_sums_of_all_resamples_are_never_held_at_once(monkeypatch):
    monkeypatch.setattr(bootstrap, "_SUMS_PER_BLOCK", 2**14)
    result = with_classes(model("a"), 1200)
    resampler = Resampler(result.frame["cluster"])
    tracemalloc.start()
    resampler.draws(result, [CLASS_MIOU], [("domain",)])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cells = result.frame.n_unique(["domain", "label"])
    assert peak_bytes < 0.6 * (1000 * cells * 3 * 8)


def test_groups_are_numbered_anew_for_other_rows_of_one_benchmark():
    result = model("a", 0.3 * having(domain="a"))
    before = aggregate(result, [GIOU], [("domain",)])
    after = aggregate(replace(result, frame=result.frame.reverse()), [GIOU], [("domain",)])
    assert [one.value for one in after] == pytest.approx([one.value for one in before])


def test_a_search_reads_all_that_its_metric_needs(lab):
    lab.truth[0]["mask"] = lab.answers[1]["mask"] = square(0, 0, 0, 0)
    del lab.answers[2]
    lab.configure(mine="")
    quietly(groundscore.run, lab.config, direct=True)
    stored = StoredResults(Project(str(lab.config)))
    benchmark, with_values = stored.benchmark("bench"), set()
    for metric in find_metrics(name.replace("@T", "@0.5") for name in METRICS.built_in_names() if "@K" not in name):
        if metric.statistic.is_always_computed:
            (spare,) = stored.results_with(benchmark, ["filed"], _statistics_behind(metric, benchmark))
            whole = stored.result(benchmark, "filed", [metric])
            assert len(spare.statistics) < len(whole.statistics)
            found, expected = (aggregate(result, [metric], [()])[0].value for result in (spare, whole))
            assert found == expected
            with_values |= {metric.name} if found else set()
    assert {"ciou", "box_iou", "t_acc"} <= with_values


def test_a_steady_model_is_not_weak_because_the_others_collapse_elsewhere():
    others = [model(name, 0.1 + 0.3 * ~having(domain="a")) for name in ("b", "c")]
    found, _ = find_slices([model("a", 0.01 * having(domain="a")), *others], GIOU, {"a", "b"})
    assert {one.model for one in found} == {"b"}
