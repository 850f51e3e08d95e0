"""`--where`, `--answered-by`, and the analyses in Python. All data is synthetic."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import quietly, square, with_warnings, write_rows
from typer.testing import CliRunner

import groundscore
from groundscore import InputError
from groundscore.api import comparing
from groundscore.cli.app import app
from groundscore.project.project import Project
from groundscore.project.sample_filters import SampleFilter
from groundscore.project.stored_results import StoredResults
from groundscore.reports.boards import stored_tables

SIZE = 60
RANDOM = np.random.default_rng(0)
TRUE_WIDTHS = np.repeat(RANDOM.integers(1, 11, SIZE // 2), 2)
IS_AERIAL = np.arange(SIZE) // 2 % 2 == 0
WIDTHS = {
    "lisa": np.where(IS_AERIAL, RANDOM.integers(1, 3, SIZE), TRUE_WIDTHS),
    "sam-2.1": RANDOM.integers(1, 11, SIZE),
    "Third": np.clip(TRUE_WIDTHS + 1, 1, 10),
}
ANSWERED = {"lisa": np.arange(SIZE) % 7 > 0, "sam-2.1": np.arange(SIZE) % 5 > 0, "Third": np.ones(SIZE, bool)}
IOU = {
    model: ANSWERED[model] * np.minimum(widths, TRUE_WIDTHS) / np.maximum(widths, TRUE_WIDTHS)
    for model, widths in WIDTHS.items()
}
PROJECT = """
inbox = "predictions/{model}/{benchmark}.jsonl"
benchmarks.bench = { path = "truth.jsonl", metrics = "giou" }
benchmarks.tagged = { path = "tagged.jsonl", metrics = "giou" }
models.paper = { kind = "published", citation = "A paper", on.bench.figures.giou.all = 50 }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters")
    truth = [
        {
            "id": f"s{at}",
            "cluster": at // 2,
            "mask": square(0, 0, TRUE_WIDTHS[at], 5),
            "domain": "aerial" if IS_AERIAL[at] else "street",
            "wording": ("explicit", "implicit")[at % 2],
            "keep": at < 9,
        }
        for at in range(SIZE)
    ]
    write_rows(folder / "truth.jsonl", truth)
    write_rows(folder / "tagged.jsonl", [row | {"sample_score": at} for at, row in enumerate(truth)])
    for model, widths in WIDTHS.items():
        answers = [{"id": f"s{at}", "mask": square(0, 0, widths[at], 5)} for at in np.flatnonzero(ANSWERED[model])]
        for benchmark in ("bench", "tagged"):
            write_rows(folder / "predictions" / model / f"{benchmark}.jsonl", answers)
    (folder / "groundscore.toml").write_text(PROJECT)
    (folder / "hard.txt").write_text("s1\ns2\ns3\ns4\n")
    quietly(groundscore.run, folder, direct=True)
    return folder


def kept(project, where, model=None, benchmark="bench", answered_by=None):
    stored = StoredResults(Project(project))
    only = SampleFilter(where=where, answered_by=answered_by)
    return np.flatnonzero(stored.matching(stored.benchmark(benchmark), only, model)).tolist()


def figures(frame):
    return {model: (n, value) for model, n, value in frame.select("model", "n", "value").iter_rows()}


def expected(model, rows):
    return int(rows.sum()), pytest.approx(IOU[model][rows].mean())


def command(project, *arguments):
    done = CliRunner().invoke(app, [*arguments, "-c", str(project)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def test_a_named_models_score_gives_every_model_the_same_samples(project):
    where = '"sam-2.1".iou < 0.5 AND third.IOU > lisa.iou'
    frame = groundscore.table(project, benchmark="bench", where=where, ci=True)
    rows = (IOU["sam-2.1"] < 0.5) & (IOU["Third"] > IOU["lisa"])
    assert figures(frame) == {model: expected(model, rows) for model in IOU}
    assert frame["where"].unique().to_list() == [where]
    whole = groundscore.table(project, benchmark="bench", model="lisa")
    assert frame.columns == [*whole.columns, "where"]
    assert frame["signature"][0] == whole["signature"][0]


@pytest.mark.parametrize(
    "condition",
    [
        "status = 'missing'",
        "sample_score BETWEEN 0.2 AND 0.6",
        "error_kind = 'too small'",
        "error_kind IS NULL",
        "box_iou < 0.5 AND union_px > 20 AND domain = 'aerial'",
        "@(intersection_px - 30) < 10 AND model = 'lisa' AND benchmark = 'bench' -- a comment",
    ],
)
def test_a_condition_on_scores_keeps_what_it_keeps_in_the_database(project, condition):
    with groundscore.connect(project) as connection:
        query = f"SELECT sample_number FROM bench WHERE model = 'lisa' AND ({condition}\n) ORDER BY 1"
        in_sql = [number for (number,) in connection.sql(query).fetchall()]
    assert 0 < len(in_sql) < SIZE
    assert kept(project, condition, "lisa") == in_sql


def test_a_statistic_that_is_not_stored_is_computed(project):
    assert kept(project, "lisa.boundary_iou = 1") == np.flatnonzero(IOU["lisa"] == 1).tolist()


def test_only_the_models_that_a_condition_names_are_read(project, monkeypatch):
    read, unit = [], StoredResults.unit
    monkeypatch.setattr(StoredResults, "unit", lambda *given: read.append(given[2]) or unit(*given))
    kept(project, "lisa.iou < 0.5 AND lisa.status = 'ok' AND domain <> 'Third.iou'", "sam-2.1")
    assert read == ["lisa"]


def test_a_tag_comes_before_a_score_of_its_name(project):
    assert kept(project, "sample_score < 3", "lisa", "tagged") == [0, 1, 2]
    assert kept(project, "lisa.sample_score = 1", benchmark="tagged") == np.flatnonzero(IOU["lisa"] == 1).tolist()


def test_a_bare_score_in_a_table_is_each_models_own_and_is_not_ranked(project):
    boards = stored_tables(Project(project), ["bench"], [], [], [], SampleFilter(where="iou < 0.5"), ci=True)
    found = {figure.model: figure for figure in boards.boards[0].figures}
    assert "not ranked. For the same samples, name one: " in boards.warnings[0]
    assert not any(figure.is_ranked or figure.ties_best for figure in found.values())
    assert (found["Third"].n, found["Third"].value) == (0, None)
    for model in ("lisa", "sam-2.1"):
        assert (found[model].n, found[model].value) == expected(model, IOU[model] < 0.5)
        alone = groundscore.table(project, benchmark="bench", model=model, where="iou < 0.5", ci=True)
        assert (found[model].low, found[model].high) == alone.select("low", "high").row(0)
    assert "Third" in command(project, "table", "bench", "--where", "iou < 0.5", "--by", "domain").stdout


def test_compare_warns_if_a_compared_model_chose_the_samples(project):
    frame, warnings = with_warnings(groundscore.compare, project, "bench", "lisa", "Third", where="iou < 0.5")
    rows = IOU["lisa"] < 0.5
    assert frame.select("n", "value").row(0) == (rows.sum(), pytest.approx((IOU["lisa"] - IOU["Third"])[rows].mean()))
    assert "by the scores of lisa, which biases" in warnings
    assert not with_warnings(groundscore.compare, project, "bench", "lisa", "Third", where='"sam-2.1".iou < 0.5')[1]


def test_answered_by_keeps_that_models_usable_answers_and_says_so(project):
    arguments = ["compare", "bench", "lisa", "Third", "--answered-by", "sam-2.1", "--where", "domain = 'aerial'"]
    (row,) = json.loads(command(project, *arguments, "--output", "json").stdout)
    rows = ANSWERED["sam-2.1"] & IS_AERIAL
    assert (row["n"], row["first"]) == expected("lisa", rows)
    assert (row["answered_by"], row["where"]) == ("sam-2.1", "domain = 'aerial'")
    title = "bench, samples answered by sam-2.1, where domain = 'aerial': lisa minus Third"
    assert command(project, *arguments).stdout.startswith(title)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("@hard.txt", [1, 2, 3, 4]),
        ("hard.txt", [1, 2, 3, 4]),
        ("my list", [4, 5]),
        ("domain <> 'é @hard.txt' AND (@hard.txt) AND NOT @'my list'", [1, 2, 3]),
        ("sample_id IN @hard.txt AND domain = 'aerial'", [1, 4]),
        ("keep AND sample_id not in ( @./hard--copy.txt )", [0, 1, 2, 3, 4, 5, 6, 7]),
        ("keep", list(range(9))),
        ("@sample_number < 2", [0, 1]),
    ],
)
def test_a_file_of_ids_stands_alone_or_within_a_condition(project, where, rows):
    Path("my list").write_bytes("s4\r\ns5\r\n".encode("utf-16"))
    for name in ("keep", "sample_number", "hard--copy.txt"):
        Path(name).write_text("s8\n")
    assert kept(project, where) == rows


def test_unknown_ids_get_a_warning(project):
    Path("ids.txt").write_text("s1\nnone\ns2\n")
    frame, warnings = with_warnings(groundscore.table, project, benchmark="bench", where=f"@{Path.cwd()}/ids.txt")
    assert warnings == "ids.txt lists 1 id that bench lacks: none"
    assert frame.select("n", "where").unique().rows() == [(2, "@ids.txt")]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("@absent.txt", "there is no file .*absent.txt"),
        ("@other.txt", r"none of its ids \(7\) is a sample of bench, whose ids are like s0"),
        ("@empty.txt", "lists no id"),
        ("@hard.txt", "could be .* or .*. Give its full path"),
        ("domain IN @other.txt", "a file lists samples by id"),
        ("lisaa.iou < 1", 'unknown model "lisaa". Did you mean "lisa"'),
        ("lisa.iuo < 1", 'unknown score "iuo"'),
        ("sam-2.1.iou < 1", 'double quotes, as in "sam-2.1".iou'),
        ("paper.iou < 1", "only published figures"),
        ("iou < 1", "say whose iou is meant"),
        ("lisa.count_error > 1", "Loosen --where.\n  lisa has no count_error on any sample"),
        ("sample_id IN (SELECT * FROM read_csv('other.txt'))", "disabled"),
        ("true; SELECT 1", "one SQL condition"),
        ("domian = 1", "It can use the columns sample_id"),
    ],
)
def test_an_unusable_condition_is_refused_with_its_remedy(project, where, message):
    for name, content in {"other.txt": "7\n", "empty.txt": "", "hard.txt": "s9\n"}.items():
        Path(name).write_text(content)
    with pytest.raises(InputError, match=message):
        kept(project, where)


def test_a_caption_is_short_and_still_tells_conditions_apart():
    long = [SampleFilter(where=f"sample_id IN {tuple(range(size))}").caption for size in (500, 501)]
    assert long[0] != long[1]
    assert len(long[0]) < 90
    assert SampleFilter(where="lists/2026/hard.txt").caption == "listed in hard.txt"
    assert SampleFilter(where="NOT @/data/seen.csv\n  AND @a/b > 1").caption == "where NOT @seen.csv AND @a/b > 1"


@pytest.mark.parametrize(
    ("name", "names", "options"),
    [
        ("compare", ["lisa", "sam-2.1"], {"by": "domain,target_share/2"}),
        ("slices", [], {"where": "sample_number > 1"}),
        ("paired", [], {"model": "lisa"}),
        ("synergy", [], {"by": "wording"}),
    ],
)
def test_python_gives_the_rows_of_the_commands_json(project, name, names, options):
    flags = [text for option, value in options.items() for text in (f"--{option}", value)]
    printed = json.loads(command(project, name, "bench", *names, *flags, "--output", "json").stdout)
    rows = getattr(comparing, name)(project, "bench", *names, **options).drop("subgroup", strict=False).to_dicts()
    for row in (row for row in rows if "group" in row):
        row["group"] = {tag: value for tag, value in row["group"].items() if value is not None}
    assert rows == printed != []


def test_the_project_and_the_benchmark_go_by_position_or_by_keyword(project, monkeypatch):
    first = groundscore.compare(str(project / "groundscore.toml"), "bench", "lisa", "Third")
    assert first.equals(groundscore.compare("bench", "lisa", "Third", config=project))
    assert first.equals(groundscore.compare(str(project), benchmark="bench", model=["lisa", "Third"]))
    assert set(groundscore.slices(str(project))["benchmark"]) == {"bench", "tagged"}
    monkeypatch.chdir(project)
    assert first.equals(groundscore.compare("bench", "lisa", "Third"))
    nothing = groundscore.slices("bench", where="keep")
    assert (len(nothing), nothing["p"].dtype.is_float()) == (0, True)
    with pytest.raises(InputError, match="two models"):
        groundscore.compare("bench")
    with pytest.raises(InputError, match="say whose iou"):
        groundscore.slices("bench", where="iou > 0")


def test_ablation_in_python_is_marked_by_its_filter(chat_lab):
    chat_lab.configure(voted='[models.voted]\nfrom = "mine"\nstrategy = "vote"\ntemperature = 1.0')
    chat_lab.attempt()
    frame = quietly(comparing.ablation, chat_lab.config, where="domain = 'aerial'")
    printed = command(chat_lab.config, "ablation", "--where", "domain = 'aerial'", "--output", "json").stdout
    assert frame.to_dicts() == json.loads(printed)
    assert frame.select("n", "where").unique().rows() == [(6, "domain = 'aerial'")]
