from pathlib import Path

import pytest

from groundscore.core.errors import InputError
from groundscore.project.project import Project
from groundscore.project.setting_digests import benchmark_origin, benchmark_settings

PARENT = '[benchmarks.b]\npath = "t"\nsplit = ["val", "test"]\nby = "domain"\nexclude = "bad-{split}.txt"\n'


def project(text):
    Path("groundscore.toml").write_text(text)
    return Project()


def test_a_subset_has_its_parents_splits_or_names_one():
    found = project(f'[benchmarks.d]\nfrom = "c_val"\nby = "x"\n[benchmarks.c]\nfrom = "b"\nwhere = "true"\n{PARENT}')
    assert found.parents_first() == ["b_val", "c_val", "d", "b_test", "c_test"]
    described = {name: (one.parent, one.by, one.where, one.exclude) for name, one in found.benchmarks.items()}
    assert described["d"] == ("c_val", ["x"], None, None)
    assert described["c_test"] == ("b_test", ["domain"], "true", None)
    assert described["b_test"] == (None, ["domain"], None, "bad-test.txt")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ('c = { from = "c" }', "c is a subset of itself"),
        ('c = { from = "d" }\nd = { from = "c" }', "c, d are subsets of each other"),
        ('c = { from = "b_vall" }', 'benchmarks.c.from: unknown benchmark "b_vall". Did you mean "b_val"'),
        ('c = { from = "b", path = "u" }', "a subset takes its `path` from b"),
        ('c = { path = "u", where = "true" }', "Name that with `from`"),
        ('c = { from = "b", where = " " }', "`where` is empty"),
        ('c = { path = "u", tags = "{split}.csv" }', "it has no `split`"),
        ('c = { by = "a" }', r"\[benchmarks.c\] needs `path`"),
    ],
)
def test_entries_that_make_no_sense_are_refused(entries, message):
    with pytest.raises(InputError, match=message):
        project(f"[benchmarks]\n{entries}\n{PARENT}")


def test_a_subset_has_its_parents_models_and_their_settings():
    found = project("""
        benchmarks = { b = { path = "t" }, c = { from = "b" }, other = { path = "u" } }
        [models.both]
        kind = "files"
        path = "out/{benchmark}.csv"
        benchmarks = ["b"]
        on = { c = { resize = "nearest" }, "*" = { threshold = 1 }, b = { threshold = 2, resize = "bilinear" } }
        [models.cheap]
        kind = "files"
        path = "{benchmark}.csv"
        benchmarks = ["c"]
        [models.paper]
        kind = "published"
        citation = "Ann"
        on."[bc]".figures = { giou = { all = 50 } }
        [models.own]
        kind = "published"
        citation = "Bo"
        on.c.figures = { giou = { all = 60 } }
    """)
    Path("c.csv").touch()
    units = {unit.label: (unit.settings.path, unit.settings.threshold, unit.settings.resize) for unit in found.units()}
    assert units == {
        "both on b": ("out/b.csv", 2, "bilinear"),
        "both on c": ("out/b.csv", 2, "nearest"),
        "cheap on c": ("c.csv", None, None),
        "paper on b": (None, None, None),
        "own on c": (None, None, None),
    }


def test_a_benchmark_without_the_keys_has_the_digests_of_released_stores():
    found = project('[benchmarks.b]\npath = "t"\nsplit = ["val"]\nby = "domain"\n[benchmarks.c]\nfrom = "b"')
    assert (benchmark_settings(found, "b_val"), benchmark_origin(found, "b_val")) == (
        "a4e341ee88d8dc09cd67944353776159",
        "47fcf5c27439f05d88a1b8ee95048066",
    )
