"""Subgroups that are ranges of a number, and no subgroups at all. All data is synthetic."""

import numpy as np
import polars as pl
import pytest
from support import quietly, square

import groundscore
from groundscore import InputError
from groundscore.scoring.bins import binned

RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.integers(0, 30, 200)
ERRORS = RANDOM.integers(0, 5, 200)
LUX = RANDOM.lognormal(size=200)
TRUTH = [
    {"id": at, "count": int(COUNTS[at]), "lux": LUX[at] if at % 20 else None, "fold": at % 12, "side": "lr"[at % 2]}
    for at in range(200)
]
ANSWERS = [{"id": at, "count": int(COUNTS[at] + ERRORS[at])} for at in range(200)]


def subgroups(by, truth=TRUTH, **options):
    frame = quietly(groundscore.score, truth, ANSWERS, metrics="count_mae", by=by, **options)
    return {name: (n, value) for name, n, value in frame.select("subgroup", "n", "value").iter_rows() if name}


def expected(rows):
    return int(rows.sum()), pytest.approx(ERRORS[rows].mean())


@pytest.mark.parametrize("by", ["true_count:2:3:10:100", "true_count:2,3,10,100", [" TRUE_COUNT: 2", "3", "10:1e2"]])
def test_bins_hold_their_lower_edge_and_stand_in_numeric_order(by):
    assert list(subgroups(by).items()) == [
        ("true_count=under 2", expected(COUNTS < 2)),
        ("true_count=2", expected(COUNTS == 2)),
        ("true_count=3 to 9", expected((COUNTS >= 3) & (COUNTS <= 9))),
        ("true_count=10 to 99", expected(COUNTS >= 10)),
    ]


def test_bins_pair_with_a_tag_and_keep_nulls_apart():
    found, at = subgroups("lux:0.5,2+side", ci=True), np.arange(200)
    labels = ["under 0.5", "0.5 to 2", "2 or more"]
    assert list(found) == [f"lux={label},side={side}" for label in labels for side in "lr"] + ["lux=,side=l"]
    assert found["lux=0.5 to 2,side=l"] == expected((LUX >= 0.5) & (LUX < 2) & (at % 2 == 0) & (at % 20 > 0))
    assert found["lux=,side=l"] == expected(at % 20 == 0)


def test_the_labels_of_equal_bins_give_their_exact_edges():
    found = subgroups("lux/5")
    edges = [0, *(float(name.removeprefix("lux=").split()[0]) for name in list(found)[1:5]), np.inf]
    has_one = np.arange(200) % 20 > 0
    for at, figure in enumerate(list(found.values())[:5]):
        assert figure == expected(has_one & (edges[at] <= LUX) & (edges[at + 1] > LUX))
        assert figure[0] == 38


@pytest.mark.parametrize(
    ("values", "count", "sizes"),
    [
        ([0] * 70 + list(range(1, 31)), 4, [70, 10, 10, 10]),
        ([*range(10), *[10] * 90], 4, [10, 90]),
        ([0.1, 0.1, 0.7], 5, [2, 1]),
        ([3.5] * 4, 2, [4]),
        ([-3e-9, -2e-9, 1e12, 2e12], 2, [2, 2]),
        ([1.0, np.nextafter(1, 2), np.inf, np.nan], 2, [1, 2]),
    ],
)
def test_equal_values_stay_in_one_bin(values, count, sizes):
    column = pl.Series("x", values)
    places = binned(column, f"/{count}", benchmark="b").places(column)
    assert np.bincount(places.drop_nulls()).tolist() == sizes


def test_many_values_get_round_edges_and_nearly_equal_bins():
    column = pl.Series("x", RANDOM.random(100_000))
    name = binned(column, "/4", benchmark="b")
    assert name.edges == (0.25, 0.5, 0.75)


def test_a_32_bit_value_on_an_edge_is_in_the_bin_above():
    column = pl.Series("x", [0.7], pl.Float32)
    assert binned(column, ":0.7", benchmark="b").places(column).to_list() == [1]


def test_a_tag_is_binned_only_on_request_and_a_measure_by_itself():
    assert list(subgroups("fold")) == [f"fold={fold}" for fold in range(12)]
    assert len(subgroups("lux")) == 191
    assert len(subgroups("true_count")) == 4
    few = [row | {"count": row["id"] % 3} for row in TRUTH]
    assert list(subgroups("true_count", few)) == ["true_count=0", "true_count=1", "true_count=2"]


def test_a_tag_keeps_its_name_whatever_that_now_means():
    truth = [row | {"none": row["side"], "a/2": row["side"], "target_share": row["side"]} for row in TRUTH]
    assert subgroups("none") == {}
    assert list(subgroups("none", truth)) == ["none=l", "none=r"]
    assert list(subgroups("a/2", truth)) == ["a/2=l", "a/2=r"]
    assert list(subgroups("target_share", truth)) == ["tag_target_share=l", "tag_target_share=r"]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("side/2", "side cannot be binned, since it holds 'l'"),
        ("lux:2:1", "should rise"),
        ("lux:low", '"low" in "lux:low" is no number'),
        ("lux:", "is no number"),
        ("lux/1", "from 2 to 100"),
        ("target_share:4", "goes from 0 to 1"),
        ("luxx/4", 'unknown tag "luxx". Did you mean "lux"'),
        ("lux/2,lux/3+side", "in two ways"),
    ],
)
def test_unusable_bins_are_refused(by, message):
    with pytest.raises(InputError, match=message):
        subgroups(by)


def test_the_evaluator_bins_all_its_batches_together():
    evaluator = groundscore.Evaluator(metrics="giou", by="target_share:7%:0.3")
    for width in range(1, 11):
        evaluator.update([width], mask=[square(0, 0, 1, 7)], truth={"mask": [square(0, 0, width, 7)]})
    assert quietly(evaluator.compute) == pytest.approx(
        {
            "giou": np.mean(1 / np.arange(1, 11)),
            "giou/target_share=7% to 30%": np.mean(1 / np.arange(1, 5)),
            "giou/target_share=30% or more": np.mean(1 / np.arange(5, 11)),
            "coverage": 1,
        }
    )


def test_a_projects_bins_reach_the_database_and_the_report(lab):
    from groundscore.project.project import Project
    from groundscore.project.stored_results import StoredResults
    from groundscore.reports.html.chart_data import Subgroups

    lab.configure(benchmark='[benchmarks.bench]\npath = "truth.jsonl"\nby = "target_share:20%,40%"', mine="")
    lab.run()
    labels = ["under 20%", "20% to 40%", "40% or more"]
    in_sql = lab.sql(
        "SELECT (target_share >= 0.2)::INT + (target_share >= 0.4)::INT AS bin, count(*), avg(iou) FROM bench "
        "GROUP BY bin"
    )
    stored = lab.sql("SELECT subgroup, n, value FROM metrics WHERE metric = 'giou' AND subgroup LIKE 'target%'")
    assert sorted(stored) == sorted((f"target_share={labels[at]}", n, pytest.approx(iou)) for at, n, iou in in_sql)
    grouping = Subgroups(StoredResults(Project(lab.config)).benchmark("bench")).groupings[0]
    assert list(grouping.shown.values()) == labels
    assert groundscore.table(lab.config, by="none")["subgroup"].unique().to_list() == [""]
