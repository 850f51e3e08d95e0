import csv
import io
import json
import shutil
import statistics
from dataclasses import replace

import pytest
from paper_project import CONFIG, RIGHT, SIZE, boxes, markdown_rows, printed, tags_of, write_project
from support import quietly, with_warnings, write_rows

import groundscore
from groundscore.core.errors import InputError
from groundscore.demo import layouts
from groundscore.pipeline.commands.check import check_project
from groundscore.project.project import Project
from groundscore.project.survey import Scope, take_survey
from groundscore.reports.boards import stored_tables
from groundscore.reports.leaderboard import Board
from groundscore.reports.paper.average import averages
from groundscore.reports.paper.column_specs import parse_columns
from groundscore.reports.paper.columns import Column
from groundscore.reports.paper.headers import across_benchmarks
from groundscore.reports.paper.main_table import main_table
from groundscore.schemas.settings import TableSettings
from groundscore.scoring.metrics import find_metrics

BOTH = ["--columns", "find:box_prec@0.5,look:box_prec@0.5"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("paper"))


def share(model, benchmark, **tags):
    numbers = [number for number in range(SIZE) if tags.items() <= tags_of(number).items()]
    return statistics.fmean(number < RIGHT[model][benchmark] for number in numbers)


def test_each_cell_and_average_is_that_of_its_samples(project):
    columns = "look:box_prec@0.5+box_iou, find[light=NIGHT,place='sea, open'],find[place=land],look:box_iou"
    frame = quietly(groundscore.table, project, columns=columns, average=True, model=["strong", "weak"])
    for model in ("strong", "weak"):
        cells = [
            ("look", "", "box_prec@0.5", share(model, "look")),
            ("look", "", "box_iou", share(model, "look")),
            (
                "find",
                "light=night,place=sea, open",
                "box_prec@0.5",
                share(model, "find", light="night", place="sea, open"),
            ),
            ("find", "place=land", "box_prec@0.5", share(model, "find", place="land")),
        ]
        cells.append(("average", "", "average", statistics.fmean(cell[3] for cell in cells)))
        found = frame.filter(model=model).select("benchmark", "subgroup", "metric", "value").rows()
        assert found == [(*names, pytest.approx(value)) for *names, value in cells]


def test_the_rows_have_groups_names_ranks_and_marks(project):
    text = printed(project, *BOTH, "--average", "--group-by", "family")
    assert list(markdown_rows(text).items()) == [
        ("Model", ["FindIt: Box Prec@0.5", "look: Box Prec@0.5", "Avg."]),
        ("*Ours*", ["", "", ""]),
        ("Strong-7B", ["<u>87.5</u>", "**75.0**", "**81.2**"]),
        ("weak", ["25.0", "50.0", "37.5"]),
        ("*Prior work*", ["", "", ""]),
        ("paper (published)", ["80.0", "60.0", "<u>70.0</u>"]),
        ("*Other*", ["", "", ""]),
        ("gappy", ["75.0\\*", "<u>62.5</u>\\*", "68.8"]),
        ("lone", ["**100.0**", "–", "100.0†"]),
    ]
    for note in ("† incomplete", "– no result", "paper as published in Table 1", "find, ok: gappy 22/24", "truth:"):
        assert note in text


def test_digits_line_up_beside_marks_in_text(project):
    lines = printed(project, *BOTH, "--average", output="text").splitlines()
    rows = [line for line in lines if line.startswith(("Strong", "weak", "gappy", "lone"))]
    assert len(rows) == 4
    assert len({(row.index("."), row.rindex(".")) for row in rows}) == 1


def test_json_and_csv_have_todays_rows_under_the_real_names(project, capsys):
    records = json.loads(printed(project, *BOTH, "--average", output="json"))
    assert "lone: the average lacks a column" in capsys.readouterr().err
    today = json.loads(printed(project, "--metrics", "box_prec@0.5", "--benchmark", "[fl]*", output="json"))
    assert sorted(str(one) for one in records if one["benchmark"] != "average") == sorted(map(str, today))
    means = {record["model"]: record for record in records if record["benchmark"] == "average"}
    assert {model for model, record in means.items() if not record["complete"]} == {"lone"}
    assert (means["strong"]["metric"], list(means["strong"])) == ("box_prec@0.5", list(today[0]))
    rows = list(csv.DictReader(io.StringIO(printed(project, *BOTH, "--average", output="csv"))))
    assert [float(row["value"]) for row in rows] == [record["value"] for record in records]


@pytest.mark.parametrize(
    ("columns", "headings"),
    [
        ("look", ["look: Box Prec@0.5", "look: Box IoU"]),
        ("t*", ["tally: MAE ↓"]),
        ("find[light]", [f"FindIt (Box Prec@0.5): {light}" for light in ("day", "dusk", "night")]),
        ("find[place=land],find", ["FindIt (Box Prec@0.5): land", "FindIt (Box Prec@0.5): all"]),
        ("find[place=land],find[light=day]", [f"FindIt (Box Prec@0.5): {one}" for one in ("place land", "light day")]),
        ("look[light=day]:box_iou", ["look day: Box IoU"]),
        ("look[light=day],look:box_iou", ["look day: Box Prec@0.5", "look day: Box IoU", "look all: Box IoU"]),
    ],
)
def test_what_a_column_stands_for(project, columns, headings):
    assert markdown_rows(printed(project, "--columns", columns))["Model"] == headings


@pytest.mark.parametrize(
    ("value", "label"), [("Yes", "blur Yes"), ("false", "blur false"), ("3", "blur 3"), ("all", "blur all")]
)
def test_a_value_that_does_not_speak_for_itself_gets_its_tag(value, label):
    columns = [Column(Board("b", []), group, find_metrics(["ciou"])[0]) for group in ((("blur", value),), ())]
    assert across_benchmarks(columns) == [["b (cIoU)", label], ["b (cIoU)", "all"]]


def test_without_columns_the_average_is_over_the_benchmarks_named(project):
    rows = markdown_rows(printed(project, "--benchmark", "[fl]*", "--metrics", "box_iou", "--average", "--by", "none"))
    assert rows["weak"] == ["25.0", "50.0", "37.5"]


def test_a_projects_own_metric_is_a_column(project):
    (project / "mine.py").write_text("import polars as pl\ndef doubled():\n    return 2 * pl.col('box_iou')\n")
    frame = quietly(groundscore.table, project, columns="look:mine:doubled+box_iou", model="weak")
    assert frame.select("metric", "value").rows() == [("doubled", 1.0), ("box_iou", 0.5)]


def test_names_may_hold_the_signs_of_the_syntax():
    first, second = parse_columns(["refcoco+:ciou,a:b[label=men's shoe, n=']']:f:g@0.5+giou"], ["refcoco+", "a", "a:b"])
    assert (first.benchmark, first.metrics) == ("refcoco+", ["ciou"])
    assert (second.benchmark, second.metrics) == ("a:b", ["f:g@0.5", "giou"])
    assert second.tags == {"label": "men's shoe", "n": "]"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "fnd:box_iou"}, 'unknown benchmark "fnd". Did you mean "find"'),
        ({"columns": "find:box_io"}, 'the column "find:box_io": unknown metric .* "box_iou"'),
        ({"columns": "find:box_iou,giou"}, r"join one benchmark's metrics with \+"),
        ({"columns": "find[plce=land]"}, 'unknown tag "plce". Did you mean "place"'),
        ({"columns": "find[place=lnd]"}, 'unknown place "lnd". Did you mean "land"'),
        ({"columns": "find[place=land:box_iou"}, "cannot be read"),
        ({"columns": "find[light=day,light=dusk]"}, "names light twice"),
        ({"columns": "find:"}, "lacks the name of a metric"),
        ({"columns": "find[]"}, "lacks the name of a tag"),
        ({"columns": ","}, "no column is named"),
        ({"columns": "find", "group_by": "famly"}, 'unknown model tag "famly". Did you mean "family"'),
        ({"columns": "find", "by": "place"}, r"BENCHMARK\[place\]"),
        ({"columns": "find", "benchmark": "look"}, "Leave out look"),
        ({"columns": "find:box_iou", "metrics": "giou"}, "would change nothing"),
        ({"columns": "tally", "model": "lone"}, "none of the table's models has results on tally"),
        ({"columns": "find,tally", "where": "place = 'land'"}, "--where on tally"),
        ({"saved": "main"}, 'unknown table "main"'),
        ({"columns": "find,tally", "average": True}, "higher is better in one and lower in the other"),
        ({"columns": "tally:count_mae+count_rmse", "average": True}, "not both shares"),
        ({"columns": "tally:count_bias", "average": True}, "would cancel"),
    ],
)
def test_a_mistake_is_named(project, options, message):
    with pytest.raises(InputError, match=message):
        quietly(groundscore.table, project, **options)


def test_a_published_subgroup_is_one_that_the_samples_have(project, tmp_path):
    shutil.copytree(project, tmp_path, dirs_exist_ok=True)
    given = '"place=LAND" = 70.0, "place=lnd" = 1.0, "plce=land" = 2.0, "width=under 100" = 3.0'
    (tmp_path / "groundscore.toml").write_text(CONFIG.replace('"place=land" = 70.0', given))
    checked = " ".join(one.finding for one in check_project(take_survey(Project(tmp_path), Scope())))
    ran = with_warnings(groundscore.run, direct=True)[1]
    frame, tabled = with_warnings(groundscore.table, columns="find[place]", average=True)
    for said in (checked, ran, tabled):
        assert 'subgroup "place=lnd": unknown place "lnd". Did you mean "land"?' in said
        assert 'unknown tag "plce". Did you mean "place"?' in said
        assert "LAND" not in said and "width" not in said
    assert set(frame["subgroup"]) == {"place=land", "place=sea, open", ""}
    assert frame.filter(model="paper", subgroup="place=land")["value"].to_list() == [0.7]
    assert frame.filter(model="strong", benchmark="average")["complete"].item()
    assert quietly(groundscore.table, columns="find[width:100]", model="paper")["value"].to_list() == [0.03]


def test_a_filter_is_in_the_caption_and_drops_published_rows(project, capsys):
    text = printed(project, *BOTH, "--answered-by", "gappy", "--where", "place = 'land'")
    assert "Only the samples answered by gappy, where place = 'land'" in text
    assert markdown_rows(text)["weak"] == [f"{100 * 3 / 11:.1f}", f"{100 * 6 / 11:.1f}"]
    assert "published" not in text
    assert "paper: left out" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["find"], [*BOTH, "--average"]])
def test_rows_on_their_own_samples_are_not_ranked(project, arguments):
    text = printed(project, *arguments, "--where", "box_iou > 0.5 OR place = 'land'")
    title, table, *notes = text.split("\n\n")
    assert not any(map(str.isdigit, title.partition("where")[0]))
    assert "**" not in table
    assert any("own scores chose its samples" in note for note in notes)


def test_intervals_and_ties_are_those_of_the_benchmarks_own_table(project):
    own = markdown_rows(printed(project, "find", "--ci"))
    main = markdown_rows(printed(project, *BOTH, "--ci", "--average"))
    assert "≈" in own["strong"][0]
    assert [main[name][0] for name in ("Strong-7B", "weak")] == [own[name][0] for name in ("strong", "weak")]


@pytest.mark.parametrize("change", [{"complete": False}, {"is_partial": True}, {"value": None}, {"signature": "a|b"}])
def test_an_average_over_a_cell_that_is_not_ranked_is_not_ranked(project, change):
    find, look = stored_tables(Project(project), ["find", "look"], ["strong", "weak", "gappy"], ["box_iou"], []).boards
    look = Board("look", [replace(one, **change) if one.model == "strong" else one for one in look.figures])
    means = averages([Column(board, (), board.metrics[0]) for board in (find, look)], find.models)
    styles = {model: means.rank_style(figure) for model, figure in means.figures.items()}
    assert styles == {"strong": "", "gappy": "bold", "weak": "underline"}
    assert means.marks(means.figures["strong"]) == ["¶" if "signature" in change else "†"]


def test_imported_scores_are_not_ranked_with_ours(tmp_path):
    layouts.write_lensbench(tmp_path / "data", 2)
    write_rows("in/imported/b.jsonl", [{"index": 0, "intersection": 2, "union": 2}])
    for model in ("first", "second"):
        write_rows(f"in/{model}/b.jsonl", [{"index": 0, "mask": None}])
    (tmp_path / "groundscore.toml").write_text('inbox = "in/{model}/{benchmark}.jsonl"\n[benchmarks.b]\npath = "data"')
    quietly(groundscore.run, direct=True)
    for arguments in (["--columns", "b:giou"], ["--metrics", "giou", "--by", "none"]):
        text = printed(tmp_path, *arguments)
        assert markdown_rows(text)["first"][0].startswith("**0.0**")
        assert markdown_rows(text)["imported"][0].endswith("¶")
        assert "¶ scored under another signature" in text
    assert "imported: not ranked on b" in with_warnings(groundscore.table, columns="b:giou")[1]


def test_an_entrys_splits_stand_under_its_name(tmp_path):
    for split, right in (("val", 6), ("testA", 12)):
        write_rows(f"in/m/ref_{split}.jsonl", [row | {"id": f"{split}{row['id']}"} for row in boxes(right)])
    truth = [
        {"id": f"{split}{n}", "boxes": [0, 0, 10, 10], "split": split}
        for split in ("val", "testA")
        for n in range(SIZE)
    ]
    write_rows("truth.jsonl", [row | {"width": 99, "height": 99} for row in truth])
    (tmp_path / "groundscore.toml").write_text(
        'inbox = "in/{model}/{benchmark}.jsonl"\n'
        '[benchmarks.ref]\npath = "truth.jsonl"\nsplit = ["val", "testA"]\ndisplay = "RefCOCO"'
    )
    quietly(groundscore.run, direct=True)
    assert markdown_rows(printed(tmp_path, "--columns", "ref:box_iou")) == {
        "Model": ["RefCOCO (Box IoU): val", "RefCOCO (Box IoU): testA"],
        "m": ["25.0", "50.0"],
    }
    latex = printed(tmp_path, "--columns", "ref:box_iou+box_prec@0.5", output="latex")
    assert r" & \multicolumn{4}{c}{RefCOCO} \\" in latex
    assert r" & \multicolumn{2}{c}{val} & \multicolumn{2}{c}{testA} \\" in latex


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """Step 2 of net is the best on val, and has no result on test. The other model gives only points."""
    folder = tmp_path_factory.mktemp("checkpoints")
    write_rows(folder / "truth.jsonl", [row | {"width": 99, "height": 99, **tags_of(row["id"])} for row in boxes(SIZE)])
    for path, right in {"net/1/val": 6, "net/2/val": 12, "net/1/test": 6}.items():
        write_rows(folder / f"in/{path}.jsonl", boxes(right))
    write_rows(folder / "in/pointer/1/test.jsonl", [{"id": number, "points": [[5, 5]]} for number in range(SIZE)])
    (folder / "groundscore.toml").write_text(
        'inbox = "in/{model}/{step}/{benchmark}.jsonl"\nmodels.net.tags.family = "Ours"\n'
        + "".join(f'benchmarks.{name} = {{ path = "truth.jsonl", metrics = "box_iou" }}\n' for name in ("val", "test"))
        + "".join(f"""benchmarks.{one} = {{ from = "val", where = "light = '{one}'" }}\n""" for one in ("day", "dusk"))
        + """benchmarks.land = { from = "val", where = "place = 'land'" }"""
    )
    quietly(groundscore.run, folder, direct=True)
    return folder


@pytest.mark.parametrize(
    ("shown", "on", "overlap"),
    [("day", "val", True), ("val", "day", True), ("day", "land", True), ("day", "dusk", False), ("test", "val", False)],
)
def test_a_choice_on_some_of_the_same_samples_is_called_optimistic(checkpoints, capsys, shown, on, overlap):
    text = printed(checkpoints, "--columns", shown, "--best", "step", "--on", on)
    assert ("optimistic" in text, "optimistic" in capsys.readouterr().err) == (overlap, overlap)


def test_a_winner_without_a_result_keeps_its_row_and_its_group(checkpoints):
    text = printed(
        checkpoints,
        "--columns",
        "test[place]",
        "--best",
        "step",
        "--on",
        "val",
        "--group-by",
        "family",
        "--model",
        "net/*",
    )
    assert list(markdown_rows(text).items())[1:] == [("*Ours*", ["", ""]), ("net (step 2, best of 2)", ["–†", "–†"])]


def test_a_table_also_rests_on_the_results_that_chose_its_rows_and_samples(checkpoints):
    def trusted(**keys):
        return main_table(Project(checkpoints), TableSettings(**keys))[0].trusted

    assert trusted(columns="day", best="step", on="val") == [("day", "net/2"), ("val", "net/1"), ("val", "net/2")]
    for keys in ({"answered_by": "net/2"}, {"where": '"net/2".box_iou > 0'}):
        assert trusted(columns="val", models="net/1", **keys) == [("val", "net/1"), ("val", "net/2")]


def test_a_model_that_can_answer_no_column_has_no_row(checkpoints, capsys):
    text = printed(checkpoints, "--columns", "test[place]", "--average")
    assert list(markdown_rows(text)) == ["Model", "net/1"]
    assert not any(part in text for part in ("pointer", "†", "no result"))
    assert "pointer/1: no value for box_iou" in capsys.readouterr().err


def test_the_average_of_seeds_has_the_spread_of_each_seeds_average(tmp_path):
    # By seed and step, on val, a and b. Each seed does best on val at another step than on the others.
    right = {(0, 1): (20, 6, 18), (0, 2): (10, 24, 24), (1, 1): (5, 23, 23), (1, 2): (15, 18, 12)}
    names = ("val", "a", "b")
    write_rows("truth.jsonl", [row | {"width": 99, "height": 99} for row in boxes(SIZE)])
    for (seed, step), counts in right.items():
        for name, count in zip(names, counts, strict=True):
            write_rows(f"in/net/{seed}/{step}/{name}.jsonl", boxes(count))
    (tmp_path / "groundscore.toml").write_text(
        'inbox = "in/{model}/{seed}/{step}/{benchmark}.jsonl"\n[models.net]\ndisplay = "Net"\ntags.family = "Ours"\n'
        + "".join(f'[benchmarks.{name}]\npath = "truth.jsonl"\nmetrics = "box_iou"\n' for name in names)
        + '[tables.main]\ncolumns = "a,b"\naverage = true\nbest = "step"\non = "val"\nmean_over = "seed"\n'
    )
    quietly(groundscore.run, direct=True)
    by_seed = [(6 + 18) / 2 / SIZE, (18 + 12) / 2 / SIZE]
    mean = quietly(groundscore.table, saved="main").filter(benchmark="average").row(0, named=True)
    assert (mean["value"], mean["std"]) == pytest.approx((statistics.fmean(by_seed), statistics.stdev(by_seed)))
    assert (mean["models"], mean["chosen"]) == (["net/0/1", "net/1/2"], ["1", "2"])
    text = printed(tmp_path, "--saved", "main", "--group-by", "family")
    assert markdown_rows(text)["Net (2 seeds)"] == ["50.0 ± 35.4", "62.5 ± 17.7", "56.2 ± 8.8"]
    assert "The step is chosen by Box IoU on val" in text
    assert "optimistic" not in text
    chosen = printed(tmp_path, "--columns", "val,a", "--best", "step", "--on", "val")
    assert markdown_rows(chosen)["Net/1 (step 2, best of 2)"][1] == "**75.0**"
    assert "The figures on val are therefore optimistic" in chosen

    assert "to choose from" not in text
    for name in names:  # A seed that is still training.
        write_rows(f"in/net/2/1/{name}.jsonl", boxes(1))
    uneven = "the seeds had different steps to choose from (seeds 0, 1 from steps 1, 2; seed 2 from step 1)"
    assert f"net: {uneven}" in with_warnings(groundscore.run, direct=True)[1]
    assert (
        f"net: {uneven}" in with_warnings(groundscore.table, benchmark="a", best="step", on="val", mean_over="seed")[1]
    )
    lines = (tmp_path / "tables/main.tex").read_text().splitlines()
    assert f"Net: {uneven}." in lines
    assert "% net: seed 0 at step 1, best of 2; seed 1 at step 2, best of 2; seed 2 at step 1, best of 1" in lines
