"""The explorer on projects whose names, tasks or history could make it show something else than `table` does."""

import shutil
from contextlib import contextmanager

import exploring
import httpx2
import pytest
from support import quietly, square, write_rows
from typer.testing import CliRunner

import groundscore
from groundscore.cli.app import app
from groundscore.demo import layouts


@contextmanager
def asking(folder):
    with exploring.running(folder) as address, httpx2.Client(base_url=address, trust_env=False, timeout=60) as client:
        yield client


def ids(client, **search):
    response = client.get("api/ids", params={"benchmark": "b", "model": "a", "order": "listed"} | search)
    return response.text.split() if response.is_success else response.json()["error"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three masks, an empty one, a count and a question in each domain. The model `b` answers no counts."""
    folder = tmp_path_factory.mktemp("awkward")
    truth, answers = [], {"a": [], "b": []}
    for name, domain in (("x", "plain"), ("y", "odd,size=big")):
        for number, side in enumerate((2, 4, 6, 0)):
            row = {"id": f"{name}{number}"}
            truth.append(row | {"task": "segmentation", "mask": square(0, 0, side, 6), "domain": domain, "size": "big"})
            answers["a"].append(row | {"mask": square(0, 0, side, 6)})
            answers["b"].append(row | {"mask": square(0, 0, 2, 6)})
        truth.append({"id": f"{name}4", "task": "counting", "count": 3, "domain": domain, "size": "big"})
        truth.append({"id": f"{name}5", "task": "qa", "answer": "yes", "domain": domain, "size": "big"})
        answers["a"].append({"id": f"{name}4", "count": 3})
        answers["b"].append({"id": f"{name}5", "answer": "yes"})
    write_rows(folder / "truth.jsonl", truth)
    for model, rows in answers.items():
        write_rows(folder / model / "b.jsonl", rows)
    layouts.write_lensbench(folder, 1)
    write_rows(folder / "a" / "lens.jsonl", [{"index": at, "mask": []} for at in range(4)])
    write_rows(folder / "imported" / "lens.jsonl", [{"index": at, "intersection": 1, "union": 2} for at in range(4)])
    (folder / "train.py").write_text("from pathlib import Path\nPath(__file__).with_name('ran').touch()")
    (folder / "groundscore.toml").write_text(
        """
        inbox = "{model}/{benchmark}.jsonl"
        models.b.tasks = ["segmentation", "qa"]
        [benchmarks.lens]
        path = "test.parquet"
        [benchmarks.b]
        path = "truth.jsonl"
        metrics = ["giou", "prec@0.5", "accuracy"]
        by = ["domain", "domain+size"]
        protocol = "grefcoco"
        exclude = "bad.txt"
        [benchmarks.part]
        from = "b"
        where = "domain = 'plain'"
        """
    )
    (folder / "bad.txt").touch()
    quietly(groundscore.run, folder, direct=True)
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with asking(folder) as made:
        yield made


def test_an_address_cannot_name_code_to_run(folder, client):
    assert "unknown metric" in ids(client, metric="train:main")
    assert client.get("api/overview", params={"benchmark": "b", "metric": "train:main"}).json()["metric"] == "giou"
    assert not (folder / "ran").exists()


def test_a_statistic_that_is_not_stored_is_not_taken_for_no_match(client):
    for condition in ("boundary_iou < 0.5", "b.Boundary_IoU < 0.5"):
        assert "no stored boundary_iou" in ids(client, where=condition)


def test_a_model_may_be_named_like_its_benchmark(client):
    assert ids(client, where="b.iou < 0.6 AND has_target") == ["x1", "x2", "y1", "y2"]


@pytest.mark.parametrize("by", ["domain", "domain + size"])
@pytest.mark.parametrize(("metric", "numbers"), [("giou", "0123"), ("prec@0.5", "012"), ("accuracy", "45")])
def test_a_subgroup_counts_and_lists_the_samples_that_its_metric_rests_on(client, by, metric, numbers):
    table = client.get("api/overview", params={"benchmark": "b", "metric": metric, "by": by}).json()["subgroups"]
    for column, name in zip(table["columns"], "yx", strict=True):
        assert column["size"] == len(numbers)
        assert ids(client, tag=column["subgroup"], metric=metric) == [name + number for number in numbers]


@pytest.mark.parametrize(
    ("benchmark", "metric", "marks"),
    [("b", "accuracy", {"a": "*", "b": "‡"}), ("lens", "ciou", {"a": "", "imported": "¶"})],
)
def test_subgroups_have_the_marks_of_the_table(folder, client, benchmark, metric, marks):
    asked = {"benchmark": benchmark, "metric": metric, "by": "domain"}
    table = client.get("api/overview", params=asked).json()["subgroups"]
    command = ["table", benchmark, "-c", str(folder), "--by", "domain", "--metrics", metric]
    printed = CliRunner().invoke(app, command).stdout.partition("by domain")[2]
    for model, mark in marks.items():
        cell = table["columns"][0]["cells"][model]
        (line,) = [line for line in printed.splitlines() if line.startswith(f"{model} ")]
        assert cell["mark"] == mark and line.split()[1].removesuffix(mark) == cell["text"] and line.endswith(mark)
    assert "".join(note[0] for note in table["notes"]) == "".join(marks.values())


def test_a_note_says_whom_else_it_reaches_and_other_tabs_hear_of_it(folder, client):
    before, note = client.get("api/version").json(), {"benchmark": "part", "id": "x0"}
    own_page = {"Origin": str(client.base_url).rstrip("/")}
    assert client.post("api/notes", json=note | {"excluded": True}, headers=own_page).json()["others"] == ["b"]
    assert client.get("api/version").json() != before


def test_masks_are_never_shown_under_older_scores(lab):
    lab.configure(mine="")
    lab.run()
    store = lab.folder / "store"
    published = [shutil.copy2(store / name, ".") for name in ("results.duckdb", "results.json")]
    lab.answers[0]["mask"] = square(0, 0, 2, 6)
    lab.save()
    lab.run()
    assert CliRunner().invoke(app, ["gc", "-c", str(lab.config), "--apply", "--grace", "0"]).exit_code == 0
    search = {"benchmark": "bench", "model": "filed", "id": "s0"}
    with asking(lab.folder) as client:
        assert client.get("api/sample", params=search).json()["answers"][0]["merit"] == 1
    for file in published:  # As if the second run had been killed before it published.
        shutil.copy2(file, store)
    with asking(lab.folder) as client:
        assert "groundscore run" in client.get("api/sample", params=search).json()["error"]


def test_a_statistic_named_like_our_score_changes_no_order(lab):
    (lab.folder / "own.py").write_text(
        "import polars as pl\n"
        "from groundscore.scoring.metrics import metric\n"
        "from groundscore.scoring.statistic import statistic\n"
        "area = statistic('sample_score', truth=['mask_px'], predicted=['masks'])(lambda truth, _: truth['mask_px'])\n"
        "@metric('own', needs=area, is_share=False)\n"
        "def own(): return pl.col('sample_score')\n"
    )
    lab.configure(mine="", benchmark=lab.settings["benchmark"] + '\nmetrics = ["giou", "own:own"]')
    lab.run()
    with asking(lab.folder) as client:
        page = client.get("api/samples", params={"benchmark": "bench", "model": "filed"}).json()
    expected = lab.sql("SELECT sample_id, iou FROM bench ORDER BY iou, sample_number")
    assert [(sample["id"], sample["answers"][0]["merit"]) for sample in page["samples"]] == expected
