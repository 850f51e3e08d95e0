"""Models in the order of their numbers, the best checkpoint, and the mean over seeds. All data is synthetic."""

import csv
import io
import json
import shutil
import subprocess
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from support import quietly, with_warnings, write_rows
from typer.testing import CliRunner

import groundscore
from groundscore.analysis.checkpoints import best_figure, mean_figures
from groundscore.analysis.families import Member, find_families
from groundscore.analysis.table_rows import RowOptions
from groundscore.cli.app import app
from groundscore.core.errors import InputError
from groundscore.core.ordering import natural_key
from groundscore.project.project import Project
from groundscore.reports.boards import stored_tables
from groundscore.reports.headlines import headline_boards
from groundscore.reports.render import render_boards
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.metrics import find_metrics
from groundscore.store.store import Store

STEPS = (500, 1500, 10000)
SEEDS = {"lisa": (0, 1, 2), "sam": (0, 1)}
# The error of each sample's count: by benchmark, model, seed and step.
ERRORS = {
    (benchmark, model, seed, step): np.random.default_rng([at, len(model), seed, step]).integers(0, 9, 8)
    for (at, benchmark), model, step in product(enumerate(("val", "test")), SEEDS, STEPS)
    for seed in SEEDS[model]
}
# A tie between the two later steps, and a step that wins in one domain alone.
ERRORS["val", "lisa", 0, 1500] = ERRORS["val", "lisa", 0, 10000] = np.ones(8, int)
ERRORS["val", "lisa", 0, 500] = np.array([0, 8] * 4)
PROJECT = """
inbox = "predictions/{model}/{seed}/{step}/{benchmark}.jsonl"
benchmarks.val = { path = "truth.jsonl", metrics = "count_mae,accuracy" }
benchmarks.test = { path = "truth.jsonl", metrics = "count_mae" }
models.base = { kind = "files", path = "predictions/sam/0/500/{benchmark}.jsonl", tags = { lr = 1e-5, at = "v10" } }
[models.paper]
kind = "published"
citation = "A paper"
tags = { at = "v9", lr = 2, model = "it's" }
on.test.figures.count_mae.all = 9.5
"""
BEST = {"best": "step", "on": "val:count_mae"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_rows(folder / "truth.jsonl", [{"id": at, "count": 3, "domain": "ab"[at % 2]} for at in range(8)])
    for (benchmark, model, seed, step), errors in ERRORS.items():
        rows = [{"id": at, "count": 3 + int(error)} for at, error in enumerate(errors)]
        write_rows(folder / f"predictions/{model}/{seed}/{step}/{benchmark}.jsonl", rows)
    (folder / "groundscore.toml").write_text(PROJECT)
    quietly(groundscore.run, folder, direct=True)
    return folder


def best_step(model, seed, steps=STEPS):
    return steps[np.argmin([ERRORS["val", model, seed, step].mean() for step in steps])]


def shown(folder, output="text", benchmark="test", **options):
    boards = stored_tables(Project(folder), [benchmark], [], [], [], None, rows=RowOptions(**options))
    return render_boards(boards.boards, output)


def command(folder, *words):
    result = CliRunner().invoke(app, [*words, "-c", str(folder)])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    "names",
    [
        ["500", "1500", "10000", "final"],
        ["checkpoint-500", "checkpoint-001500", "checkpoint-10000"],
        ["lisa/-1", "lisa/0", "lisa/5e-5", "lisa/1e-4", "lisa/0.001", "lisa/0.25", "lisa/0.5", "lisa2/0"],
        ["lr=3e-05_s2", "lr=3e-05_s10", "lr=0.0001_s1"],
        ["", "007", "7", "9" * 30, "1" + "0" * 30, "a"],
    ],
)
def test_numbers_sort_by_their_values(names):
    assert sorted(set(names), key=natural_key) == names


def test_steps_come_in_order_everywhere(trained):
    for words in (["table", "test"], ["status"], ["list"], ["sql", "FROM models"]):
        printed = command(trained, *words)
        assert printed.index("lisa/0/500") < printed.index("lisa/0/1500") < printed.index("lisa/0/10000"), words
    project = Project(trained)
    after_a_run = headline_boards(project, Store(project.store_url))[0]
    assert after_a_run.models[:4] == ["base", *(f"lisa/0/{step}" for step in STEPS)]


def test_the_name_that_checkpoints_share_gets_their_glob(trained):
    with pytest.raises(InputError, match=r"For lisa/.*, write 'lisa/\*'"):
        groundscore.table(trained, model="lisa")


def test_sql_has_typed_tags_and_older_queries_keep_their_meaning(trained):
    with groundscore.connect(trained) as connection:

        def column(query):
            return [row[0] for row in connection.sql(query).fetchall()]

        assert column("SELECT step FROM model_tags WHERE model LIKE 'sam/0/%' ORDER BY step") == list(STEPS)
        assert column("SELECT count(*) FROM model_tags WHERE step = '1500'") == [5]
        assert column('SELECT "at" FROM model_tags WHERE lr > 0 ORDER BY "at"') == ["v9", "v10"]
        assert column("SELECT tag_model FROM model_tags WHERE lr > 1e-4") == ["it's"]
        assert column("SELECT count(*), tags['step'] AS step FROM models WHERE step = '1500' GROUP BY step") == [5]
        assert column("SELECT step FROM calls JOIN models USING (model)") == []


def test_tags_that_only_look_like_numbers_stay_text(lab):
    tags = {"a": ("1.1", "12e345", "07"), "b": ("1.10", "5", "7")}
    models = "".join(
        f'[models.{name}]\nkind = "files"\npath = "answers.jsonl"\n'
        f'tags = {{ release = "{release}", commit = "{commit}", fold = "{fold}" }}\n'
        for name, (release, commit, fold) in tags.items()
    )
    write_rows(lab.folder / "answers.jsonl", lab.answers)
    lab.configure(mine=models)
    lab.run()
    assert lab.sql("SELECT release, \"commit\", fold FROM model_tags WHERE model IN ('a', 'b') ORDER BY model") == list(
        tags.values()
    )


@pytest.mark.services
def test_a_benchmark_called_model_tags_keeps_its_view(lab):
    lab.configure(benchmark='[benchmarks.model_tags]\npath = "truth.jsonl"', mine="")
    write_rows(lab.folder / "predictions/filed/model_tags.jsonl", lab.answers)
    lab.run()
    assert lab.sql("SELECT count(iou) FROM model_tags") == [(12,)]
    lab.configure(benchmark='[benchmarks.bench]\npath = "truth.jsonl"')
    lab.run()
    assert lab.sql("FROM model_tags") == [("filed",)]


def test_the_best_step_is_chosen_on_all_of_the_other_benchmark(trained):
    picks = [(model, seed, best_step(model, seed)) for model in SEEDS for seed in SEEDS[model]]
    assert picks[0] == ("lisa", 0, 1500)
    frame = groundscore.table(trained, benchmark="test", where="domain = 'a'", ci=True, **BEST)
    assert frame.select("model", "value", "chosen", "chosen_on").rows() == [
        ("base", ERRORS["test", "sam", 0, 500][::2].mean(), [], None),
        *(("/".join(map(str, p)), ERRORS["test", *p][::2].mean(), [str(p[2])], "val:count_mae") for p in picks),
    ]
    assert frame["low"].null_count() == 0

    frame, said = with_warnings(groundscore.table, trained, model="lisa/0/*", best="step", on="val:accuracy")
    assert set(frame["model"]) == {"lisa/0/500"}
    assert "val: step is chosen on this very benchmark" in said


@pytest.mark.parametrize("choose", [False, True])
def test_the_mean_and_spread_are_numpys(trained, choose):
    frame = groundscore.table(trained, benchmark="test", by="domain", mean_over="seed", **(BEST if choose else {}))
    samples = {"": slice(None), "domain=a": slice(0, None, 2), "domain=b": slice(1, None, 2)}
    expected = {}
    for model, step, subgroup in product(SEEDS, [None] if choose else STEPS, samples):
        errors = np.array([ERRORS["test", model, seed, step or best_step(model, seed)] for seed in SEEDS[model]])
        means = errors[:, samples[subgroup]].mean(axis=1)
        expected[f"{model}/{step}" if step else model, subgroup] = [means.mean(), means.std(ddof=1), len(means)]
    rows = frame.select("model", "subgroup", "value", "std", "n_models").rows()
    assert [row[:2] for row in rows] == [*product(["base"], samples), ("paper", ""), *expected]
    assert np.allclose([row[2:] for row in rows[4:]], list(expected.values()))
    assert rows[3][2:] == (9.5, None, 1)


def test_every_output_says_how_the_rows_were_made(trained):
    means = [ERRORS["test", "sam", seed, best_step("sam", seed)].mean() for seed in SEEDS["sam"]]
    spread = np.std(means, ddof=1)
    both = BEST | {"mean_over": "seed"}
    text = command(trained, "table", "test", "--best", "step", "--on", "val", "--mean-over", "seed")
    for part in ("lisa (3 seeds)", "sam (2 seeds§)", f" ± {spread:.2f}", "sample standard deviation", "§ fewer than 3"):
        assert part in text
        assert part in shown(trained, "markdown", **both)
    assert "step is chosen by count_mae on all of val" in text
    assert "lisa: seed 0 at step 1500, best of 3;" in text
    assert "optimistic" not in text
    assert "optimistic" in shown(trained, benchmark="val", **BEST)
    assert "lisa/0/1500 (step 1500, best of 3)" in shown(trained, **BEST)
    assert rf"\ensuremath{{\pm}} {spread:.2f}" in shown(trained, "latex", **both)

    records, plain = json.loads(shown(trained, "json", **both)), json.loads(shown(trained, "json"))
    added = ["std", "n_models", "models", "chosen", "chosen_on"]
    assert {tuple(record) for record in records} == {(*plain[0], *added)}
    assert records[-1]["chosen"] == [str(best_step("sam", seed)) for seed in SEEDS["sam"]]
    assert float(list(csv.DictReader(io.StringIO(shown(trained, "csv", **both))))[-1]["std"]) == pytest.approx(spread)
    assert not set(added) & set(groundscore.table(trained, model="base").columns)


@pytest.mark.services
@pytest.mark.usefixtures("latex")
def test_the_latex_of_means_compiles(trained, tmp_path):
    table = shown(trained, "latex", mean_over="seed", **BEST)
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}{table}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)


def test_nothing_stands_in_for_a_result_that_is_lacking(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "copy")
    lacking = [("lisa/0/1500", "test"), (f"lisa/1/{best_step('lisa', 1)}", "val")]
    lacking += [(f"sam/1/{step}", "val") for step in STEPS]
    for model, benchmark in lacking:
        (folder / f"predictions/{model}/{benchmark}.jsonl").unlink()
    command(folder, "forget", "lisa/0/1500", "--benchmark", "test")
    command(folder, "forget", lacking[1][0], "sam/1/*", "--benchmark", "val")
    second = best_step("lisa", 1, [step for step in STEPS if step != best_step("lisa", 1)])

    frame, said = with_warnings(groundscore.table, folder, benchmark="test", model=["lisa/*", "sam/*"], **BEST)
    rows = {model: rest for model, *rest in frame.select("model", "value", "complete", "n_ok").rows()}
    assert rows["lisa/0/1500"] == rows["sam/1"] == [None, False, 0]
    assert rows[f"lisa/1/{second}"] == [ERRORS["test", "lisa", 1, second].mean(), True, 8]
    assert len(rows) == 5
    assert "the chosen step 1500 has no result on test" in said
    assert f"{lacking[1][0]}, sam/1/500, sam/1/1500, sam/1/10000: left out by --best" in said

    lines = shown(folder, "markdown", mean_over="seed", **BEST).splitlines()
    means = [line for line in lines if line.startswith(("| lisa (2 of 3 seeds)", "| sam (1 of 2 seeds§)"))]
    assert len(means) == 2
    assert all("†" in line and "**" not in line and "<u>" not in line for line in means)
    assert "† sam is not ranked: no step could be chosen for seed 1" in lines

    # A file that is cut short is still a candidate, since its misses are scored, but that must show.
    write_rows(folder / "predictions/sam/0/1500/val.jsonl", [{"id": 0, "count": 3}])
    quietly(groundscore.run, folder, direct=True)
    said = with_warnings(groundscore.table, folder, benchmark="test", **BEST)[1]
    assert "sam/0/1500: some samples of val have no usable answer" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"best": "step"}, "--best needs"),
        ({"on": "val:ciou"}, "--on needs"),
        ({"mean_over": "sead"}, 'unknown model tag "sead". Did you mean "seed"'),
        ({"best": "step", "on": "vall:ciou"}, 'unknown benchmark "vall"'),
        ({"best": "step", "on": "val:ciou"}, "has a complete ciou on val"),
        ({"mean_over": "step", **BEST}, "both name step"),
        ({"mean_over": "seed", "ci": True}, "Leave out one"),
    ],
)
def test_options_that_cannot_be_met_are_refused(trained, options, message):
    with pytest.raises(groundscore.InputError, match=message):
        groundscore.table(trained, **options)


def figure(model, value, metric="ciou", **fields):
    usual = {"benchmark": "b", "group": {}, "n": 8, "n_ok": 8, "signature": "s"}
    return Figure(model=model, value=value, metric=metric, definition=find_metrics([metric])[0], **usual | fields)


def test_only_whole_and_comparable_figures_are_chosen():
    partly = [figure("a", 0.9, complete=False), figure("b", 0.9, is_partial=True), figure("c", None)]
    assert best_figure(partly) is None
    assert best_figure([*partly, figure("d", 0.3), figure("e", 0.1 + 0.2)]).model == "d"
    assert best_figure(figure(str(bias), bias, "count_bias") for bias in (-3, 1, -0.5, 2)).value == -0.5
    with pytest.raises(groundscore.InputError, match="not comparable"):
        best_figure([figure("a", 0.1), figure("b", 0.2, signature="other")])


def test_a_mean_has_the_caveats_of_each_seed():
    one = figure("a", 0.2)
    for caveat in ({"complete": False}, {"is_partial": True}, {"n_ok": 5}):
        (mean,) = mean_figures("m", [[one], [figure("b", 0.4, **caveat)]])
        assert vars(mean).items() >= caveat.items()
    (mean,) = mean_figures("m", [[one], [figure("b", None)]])
    assert (mean.value, mean.std, mean.complete, mean.models) == (0.2, None, False, ["a"])
    assert mean_figures("m", [[figure("a", None)], [figure("b", None)]])[0].complete
    with pytest.raises(groundscore.InputError, match="not comparable"):
        mean_figures("m", [[one], [replace(one, model="b", signature="other")]])


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([(22, 22, 0), (21, 21, 0)], (21, 21, 0)),
        ([(5, 5, 0), (22, 20, 0)], (22, 20, 0)),
        ([(8, 8, 0), (8, 6, 2)], (8, 6, 2)),
        ([(8, 0, 8), (8, 8, 0)], (8, 8, 0)),
    ],
)
def test_a_means_counts_are_all_of_the_seed_with_the_most_misses(counts, expected):
    seeds = [[figure(f"s{ok}", 0.5 if ok else None, n=n, n_ok=ok, n_skipped=skipped)] for n, ok, skipped in counts]
    (mean,) = mean_figures("m", seeds)
    assert (mean.n, mean.n_ok, mean.n_skipped) == expected


def families(seeds, **others):
    members = [Member(name, {} if seed is None else {"seed": str(seed), **others}) for name, seed in seeds.items()]
    return {family.name: [member.model for member in family.members] for family in find_families(members, ["seed"])}


def test_entries_are_one_model_if_only_the_tag_sets_them_apart():
    assert families({"lisa-s10": 10, "sam2_seed02": 2, "lisa-s9": 9, "sam2_seed1": 1, "base": None, "solo-4": 4}) == {
        "lisa": ["lisa-s9", "lisa-s10"],
        "sam2": ["sam2_seed1", "sam2_seed02"],
        "base": ["base"],
        "solo": ["solo-4"],
    }
    assert families({"seed2-sam2": 2, "seed1-sam2": 1}) == {"sam2": ["seed1-sam2", "seed2-sam2"]}
    assert families({"a-1-sam2": 1, "a-2-sam2": 2, "a-3-sam2": 3}) == {"a-sam2": ["a-1-sam2", "a-2-sam2", "a-3-sam2"]}
    assert families({"run3-qwen-3b": 3, "run1-qwen-3b": 1}) == {"run-qwen-3b": ["run1-qwen-3b", "run3-qwen-3b"]}
    assert families({"first": 0, "again-1": 1}, family="lisa") == {"family=lisa": ["first", "again-1"]}
    assert families({"lisa": None, "lisa-1": 1, "lisa-2": 2}).keys() == {"lisa", "lisa-1 + lisa-2"}
    members = [Member("lisa-1", {"seed": "1", "lr": "1"}), Member("lisa-2", {"seed": "2", "lr": "2"})]
    assert [family.name for family in find_families(members, ["seed"])] == ["lisa-1", "lisa-2"]


@pytest.mark.parametrize(
    ("seeds", "others"),
    [
        ({"a-1-sam2": 1, "a-2-sam2": 2, "a-2-sam3": 3}, {}),
        ({"lisa": 1, "sam": 2}, {}),
        ({"lisa": 1, "sam": 1}, {"size": "7b"}),
        ({"a-1": 1, "b-2": 2, "c": 3}, {"x": "y"}),
    ],
)
def test_models_are_never_merged_on_a_guess(seeds, others):
    with pytest.raises(groundscore.InputError, match="a tag of their own"):
        families(seeds, **others)
