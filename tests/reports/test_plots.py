"""What `plot` draws, read back from the figure and from its files. All data is synthetic."""

import base64
import io
import re
import xml.etree.ElementTree as ElementTree
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from fontTools.ttLib import TTFont
from matplotlib.text import Text
from PIL import Image
from support import quietly, with_warnings, write_rows
from typer.testing import CliRunner

import groundscore
from groundscore.cli.app import app
from groundscore.reports.figures.steps import scale_of

STEPS, SEEDS = (500, 1500, 10000), (0, 1)
# The IoU of each sample's box, by seed and step. The last step has only its first seed.
IOUS = {key: np.random.default_rng(key).integers(1, 100, 8) / 100 + 0.005 for key in product(SEEDS, STEPS)}
del IOUS[1, 10000]
ODD_NAME = r"_a $5 <b>$ \x"
PROJECT = f"""
inbox = "predictions/{{model}}/{{seed}}/{{step}}/{{benchmark}}.jsonl"
benchmarks.val = {{ path = "truth.jsonl", metrics = "box_iou,box_prec@0.5" }}
models.ours.display = "Ours"
models.gappy = {{ kind = "files", path = "gappy.jsonl", display = '{ODD_NAME}' }}
models.cjk = {{ kind = "files", path = "gappy.jsonl", display = "通义" }}
models.unfinished = {{ kind = "python", callable = "mine:predict", in_process = true, tags = {{ step = 7 }} }}
[models.paper]
kind = "published"
citation = "A paper"
figures = {{ box_iou.all = 12.5, "box_prec@0.5".all = 40 }}
"""
SINGLE = ["ours/0/500", "gappy", "unfinished", "paper"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plots")
    size = {"width": 1000, "height": 10}
    write_rows(
        folder / "truth.jsonl", [{"id": at, **size, "boxes": [0, 0, 1000, 10], "side": "ab"[at % 2]} for at in range(8)]
    )
    for (seed, step), ious in IOUS.items():
        rows = [{"id": at, "boxes": [0, 0, 1000 * iou, 10]} for at, iou in enumerate(ious)]
        write_rows(folder / "predictions" / "ours" / str(seed) / str(step) / "val.jsonl", rows)
    write_rows(folder / "gappy.jsonl", [{"id": at, "boxes": [0, 0, 400, 10]} for at in range(6)])
    (folder / "mine.py").write_text("def predict(request):\n    return {'boxes': [0, 0, 990, 10]}\n")
    (folder / "groundscore.toml").write_text(PROJECT, "utf-8")
    quietly(groundscore.run, folder, model=["ours*", "gappy", "cjk", "paper"], direct=True)
    quietly(groundscore.run, folder, model="unfinished", limit=4, direct=True)
    return folder


def plot(project, kind, **options):
    return quietly(groundscore.plot, project, kind, **options)


def words(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def lines(axes, name):
    return [line for line in axes.lines if line.get_gid() == name]


def test_the_leaderboard_has_the_tables_numbers_and_marks_what_is_not_whole(project):
    figure = plot(project, "leaderboard", model=SINGLE, ci=True)
    table = quietly(groundscore.table, project, model=SINGLE, ci=True)
    for axes, metric in zip(figure.axes, ("box_iou", "box_prec@0.5"), strict=True):
        rows = table.filter(metric=metric)
        drawn = {bar.get_gid(): bar.get_width() for bar in axes.patches}
        assert drawn == {model: 100 * value for model, value in rows.select("model", "value").iter_rows()}
        intervals = {(100 * low, 100 * high) for low, high in rows.select("low", "high").drop_nulls().iter_rows()}
        assert {tuple(line.get_xdata()) for line in axes.lines} == intervals != set()

    first = figure.axes[0]
    bars = {bar.get_gid(): bar for bar in first.patches}
    # The unfinished model has the highest value, but is not ranked.
    labels = [label.get_text() for label in first.get_yticklabels()]
    assert labels == ["Ours/0/500", ODD_NAME, "paper (published)", "unfinished"]
    assert [model for model, bar in bars.items() if bar.get_hatch()] == ["unfinished"]
    assert [model for model, bar in bars.items() if bar.get_facecolor()[:3] == (1, 1, 1)] == ["paper", "unfinished"]
    assert [text.get_text().replace("≈", "") for text in first.texts][1:] == ["30.0*", "12.5", "99.0†"]
    assert "† incomplete" in words(figure) and "count as misses" in words(figure) and "Box IoU (%)" in words(figure)


def test_subgroups_are_drawn_at_their_values_and_a_filter_is_stated(project):
    figure = plot(project, "subgroups", model=SINGLE[:3], by="side", where="sample_id != '0'")
    (axes,) = figure.axes
    ious = IOUS[0, 500]
    expected = [100 * one.mean() for one in (ious[1:], ious[2::2], ious[1::2])]
    assert [line.get_xdata()[0] for line in lines(axes, "ours/0/500")] == pytest.approx(expected)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["all (n=7)", "side", "a (n=3)", "b (n=4)"]
    assert lines(axes, "unfinished")[0].get_markerfacecolor() == "white"
    assert ODD_NAME in legend(figure)
    assert "7 samples where sample_id != '0'" in words(figure)


def test_figures_on_each_models_own_samples_are_not_drawn_as_comparable(project):
    figure = plot(project, "leaderboard", model=SINGLE[:2], where="box_iou > 0.2", metrics="box_iou")
    assert all(bar.get_hatch() for bar in figure.axes[0].patches)
    assert "each model's own samples where box_iou > 0.2" in words(figure)


def test_precision_is_counted_at_each_threshold_and_a_papers_figure_is_a_lone_marker(project):
    (axes,) = plot(project, "precision", model=SINGLE).axes
    thresholds, values = lines(axes, "Ours/0/500")[0].get_data()
    assert list(thresholds) == pytest.approx(np.arange(1, 20) / 20)
    assert list(values) == pytest.approx([100 * (IOUS[0, 500] >= at).mean() for at in thresholds])
    (paper,) = lines(axes, "paper (published)")
    assert paper.get_linestyle() == "None"
    assert [(x, y) for x, y in paper.get_xydata() if y == y] == [(0.5, 40)]
    (axes,) = plot(project, "precision", model="gappy", metrics="box_prec@0.3,box_prec@0.9").axes
    assert axes.lines[0].get_xydata().tolist() == [[0.3, 75], [0.9, 0]]


def test_a_curve_has_a_line_for_each_seed_or_their_mean_in_a_band(project):
    figure = plot(project, "curve", model=["ours*", "gappy"], over="step")
    assert legend(figure) == ["Ours/0", "Ours/1", ODD_NAME + "*"]
    expected = [[step, 100 * IOUS[0, step].mean()] for step in STEPS]
    assert lines(figure.axes[0], "Ours/0")[0].get_xydata() == pytest.approx(np.array(expected))
    assert list(lines(figure.axes[0], ODD_NAME)[0].get_ydata()) == pytest.approx([30, 30])

    figure, warned = with_warnings(groundscore.plot, project, "curve", model="ours*", mean_over="seed")
    assert "ours has fewer seeds at some values of step" in warned
    (axes,) = figure.axes
    seeds = 100 * np.array([[IOUS[seed, step].mean() for step in STEPS[:2]] for seed in SEEDS])
    mean, spread = seeds.mean(axis=0), seeds.std(axis=0, ddof=1)
    line, hollow = lines(axes, "Ours")
    assert list(line.get_ydata()) == pytest.approx([*mean, np.nan], nan_ok=True)
    band = np.unique(axes.collections[0].get_paths()[0].vertices[:, 1])
    assert band == pytest.approx(np.sort([*mean - spread, *mean + spread]))
    # The last step lacks a seed, so only a dotted line goes there.
    assert hollow.get_xydata() == pytest.approx(np.array(expected[2:]))
    (dotted,) = lines(axes, None)
    assert list(dotted.get_ydata()) == pytest.approx([*mean, expected[2][1]])
    assert "§ fewer than 2 seeds" in words(figure)


def test_a_model_keeps_its_colour_from_plot_to_plot_and_shares_it_with_none(project):
    def colours(kind, *models, **options):
        figure = plot(project, kind, model=models, **options)
        return dict(zip(legend(figure), (one.get_color() for one in figure.legends[0].legend_handles), strict=True))

    curve = colours("curve", "ours*", "cjk")
    assert len(set(curve.values())) == 3
    assert colours("subgroups", "cjk", by="side") == {"通义": curve["通义*"]}
    assert colours("precision", "gappy", "ours/1/500")["Ours/1/500"] == curve["Ours/0"]


def test_a_curve_can_go_over_one_tag_with_the_best_of_another(project):
    (axes,) = plot(project, "curve", model="ours*", over="seed", best="step", on="val:box_iou").axes
    best = [100 * max(ious.mean() for key, ious in IOUS.items() if key[0] == seed) for seed in SEEDS]
    assert list(axes.lines[0].get_ydata()) == pytest.approx(best)


@pytest.mark.parametrize(
    ("values", "kind", "places"),
    [
        (["1000", "500", "0"], "linear", [0, 500, 1000]),
        (["checkpoint-1500", "checkpoint-500"], "linear", [500, 1500]),
        (["1e-05", "0.001", "0.0001"], "log", [1e-5, 1e-4, 1e-3]),
        (["final", "1000", "500"], "names", [0, 1, 2]),
        (["1.1", "1.10"], "names", [0, 1]),
    ],
)
def test_a_tags_values_lie_at_their_numbers_if_they_have_any(values, kind, places):
    scale = scale_of("step", values)
    assert (scale.kind, list(scale.places.values())) == (kind, places)


def test_files_are_the_same_whatever_the_users_settings_and_leave_those_alone(project):
    def written(folder):
        figure = plot(project, "curve", model=["ours/0/*", "gappy"], to=f"{folder}/a.pdf")
        figure.savefig(f"{folder}/own.pdf")
        return [Path(figure.write(f"{folder}/a.{suffix}")).read_bytes() for suffix in ("pdf", "svg", "png")], figure

    first, figure = written("one")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "savefig.bbox": "tight", "pdf.fonttype": 3}):
        before = dict(matplotlib.rcParams.copy())
        assert written("two")[0] == first
        assert matplotlib.rcParams["font.size"] == before["font.size"] == 30
    for pdf in (first[0], Path("two/own.pdf").read_bytes()):
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf and re.search(rb"/MediaBox \[ 0 0 234 ", pdf)
    assert b"CreationDate" not in first[0]
    assert ODD_NAME + "*" in [element.text for element in ElementTree.fromstring(first[1]).iter()]
    assert b"default|truth:" in first[1]
    (font,) = re.findall(rb"data:font/ttf;base64,([^)]*)", first[1])
    assert set(map(ord, ODD_NAME)) <= TTFont(io.BytesIO(base64.b64decode(font))).getBestCmap().keys()
    assert Image.open("one/a.png").width == 3.25 * 600
    assert {text.get_fontsize() for text in figure.findobj(Text) if text.get_text()} <= {7, 8}
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_characters_that_the_font_lacks_get_one_warning(project):
    _, warned = with_warnings(groundscore.plot, project, "leaderboard", model="cjk", to="a.pdf")
    (warning,) = [line for line in warned.splitlines() if "font" in line.lower()]
    assert "义, 通" in warning and "--font" in warning


def test_the_command_writes_the_file_at_the_width_and_in_the_font_that_are_asked_for(project):
    arguments = ["plot", "leaderboard", "val", "-c", str(project), "--model", "gappy", "--to", "out/a.PDF"]
    done = CliRunner().invoke(app, [*arguments, "--width", "page", "--font", "dejavu serif"])
    assert done.stdout == "out/a.PDF\n"
    assert re.search(rb"/MediaBox \[ 0 0 495 ", pdf := Path("out/a.PDF").read_bytes()) and b"DejaVuSerif" in pdf
    assert [path.name for path in Path("out").iterdir()] == ["a.PDF"]


def test_the_natural_calls_name_the_same_figure(project, monkeypatch):
    monkeypatch.chdir(project)
    calls = [
        (("leaderboard", "val"), {}),
        (("groundscore.toml", "val", "leaderboard"), {}),
        ((), {"config": str(project), "kind": "leaderboard", "benchmark": "val"}),
    ]
    for names, options in calls:
        assert "30.0*" in words(quietly(groundscore.plot, *names, model="gappy", metrics="box_iou", **options))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("curv", {}, 'Did you mean "curve"'),
        ("curve", {"to": "groundscore.toml"}, "End it in .pdf, .svg or .png"),
        ("curve", {"to": "a.pdf.gz"}, "End it in .pdf, .svg or .png"),
        ("curve", {"width": "nan"}, "is no width"),
        ("curve", {"font": "No Such Font"}, "unknown font"),
        ("curve", {"over": "epoch"}, 'unknown model tag "epoch"'),
        ("curve", {"mean_over": "step"}, "must name another tag"),
        ("leaderboard", {"over": "step"}, "--over is for curves"),
        ("leaderboard", {"metrics": "giou"}, "no model has a figure for giou"),
        ("subgroups", {}, "Name a tag with --by: side"),
        ("precision", {"metrics": "box_iou"}, "unknown metric with a threshold"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_the_remedy(project, kind, options, message):
    with pytest.raises(groundscore.InputError, match=re.escape(message)):
        plot(project, kind, **options)
