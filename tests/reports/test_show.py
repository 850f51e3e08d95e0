"""What `show` draws and `sample` returns, against the arrays that were put in. All data is synthetic."""

import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image
from support import block, encode, quietly, with_warnings, write_rows
from typer.testing import CliRunner

import groundscore
from groundscore.cli.app import app
from groundscore.demo import layouts

WIDTH, HEIGHT = 900, 600
PHOTO = np.random.default_rng(0).integers(0, 255, (HEIGHT, WIDTH, 3), np.uint8)
SMALL = PHOTO[:20, :30]
LEFT, RIGHT, HALF, IGNORED = (
    block(*box, WIDTH, HEIGHT) for box in ((0, 0, 200, 600), (500, 100, 900, 300), (0, 0, 100, 600), (300, 0, 350, 50))
)
DOT = block(2, 3, 9, 8, 30, 20)
DENSITY = np.arange(6.0).reshape(2, 3)
PROMPT = r"the $5 _mug_ & <b>$\frac{"
TRUTH = {
    "two": {"image": "big.png", "prompt": PROMPT, "mask": [encode(LEFT), encode(RIGHT)], "ignore": encode(IGNORED)},
    "turned": {"image": "turned.png", "mask": encode(DOT), "exemplars": [{"image": "small.png", "mask": encode(DOT)}]},
    "lost": {"image": "lost.png", "mask": encode(DOT)},
    "box": {"task": "grounding", "image": "small.png", "boxes": [2, 3, 16, 8], "input_points": [[4, 4]]},
    "point": {"task": "grounding", "image": "small.png", "boxes": [2, 3, 16, 8]},
    "many": {"task": "counting", "image": "small.png", "density": "density.npy", "count": 15},
    "which": {"task": "qa", "prompt": "Which?", "choices": ["cat", "dog"], "answer": "dog"},
}
ANSWERS = {
    "a": {
        "two": {"mask": encode(HALF)},
        "turned": {"mask": encode(DOT)},
        "lost": {"mask": []},
        "box": {"mask": encode(DOT)},
        "point": {"points": [[20, 5]]},
        "many": {"density": "half.npy", "count": 7.5},
        "which": {"answer": "A"},
    },
    "b": {
        "two": {"mask": encode(LEFT)},
        "turned": {"mask": "no mask"},
        "box": {"boxes": [2, 3, 16, 8]},
        "many": {"count": 15},
        "which": {"answer": "dog"},
    },
}
PROJECT = """
inbox = "predictions/{model}/{benchmark}.jsonl"
benchmarks.mixed.path = "truth.jsonl"
models.b.display = "Model B"
models.paper = { kind = "published", citation = "A paper", figures.giou.all = 1 }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("show")
    Image.fromarray(PHOTO).save(folder / "big.png", compress_level=0)
    Image.fromarray(SMALL).save(folder / "small.png")
    exif = Image.Exif()
    exif[0x0112] = 6  # It is shown turned clockwise.
    Image.fromarray(np.rot90(SMALL)).save(folder / "turned.png", exif=exif)
    write_rows(folder / "truth.jsonl", [{"id": id, "task": "segmentation", **row} for id, row in TRUTH.items()])
    for model, rows in ANSWERS.items():
        write_rows(folder / "predictions" / model / "mixed.jsonl", [{"id": id, **row} for id, row in rows.items()])
    np.save(folder / "density.npy", DENSITY)
    np.save(folder / "predictions" / "a" / "half.npy", DENSITY / 2)
    (folder / "groundscore.toml").write_text(PROJECT)
    quietly(groundscore.run, folder, direct=True)
    return folder


def show(project, *ids, **options):
    return quietly(groundscore.show, project, "mixed", *ids, **options)


def texts(figure):
    return [text.get_text() for text in figure.texts]


def layer(axes, name):
    (image,) = [image for image in axes.images if image.get_label() == name]
    return np.asarray(image.get_array())


def boxes(axes, name):
    return [list(patch.get_bbox().extents) for patch in axes.patches if patch.get_label() == name]


def test_masks_are_drawn_pixel_for_pixel_with_instances_apart_and_the_score_beneath(project):
    figure = show(project, "two", model=["b", "a"], to="a.pdf")
    image, truth, b, a = figure.axes
    assert all((layer(axes, "photo") == PHOTO).all() for axes in (image, truth, b, a))
    for axes, mask in ((truth, LEFT | RIGHT), (b, LEFT), (a, HALF)):
        assert ((layer(axes, "masks")[..., 3] > 0) == mask).all()
        (ignored,) = [one for one in axes.collections if one.get_label() == "ignored"]
        assert list(ignored.get_paths()[0].get_extents().extents) == [300, 0, 350, 50]
    colours = [np.unique(layer(truth, "masks")[one][::97], axis=0).tolist() for one in (LEFT, RIGHT)]
    assert len(colours[0]) == len(colours[1]) == 1 and colours[0] != colours[1]
    headings = ["Image", "Ground truth", "Model B", "a"]
    assert texts(figure) == [*headings, f"“{PROMPT}”", "IoU 60.0%", "IoU 30.0%", "Hatched: not scored."]
    assert figure.get_figwidth() == 3.25

    pdf = Path("a.pdf").read_bytes()
    assert set(re.findall(rb"/Width (\d+)", pdf)) == {b"900"} and set(re.findall(rb"/Height (\d+)", pdf)) == {b"600"}
    assert PHOTO.size < len(pdf) < 1.5 * PHOTO.size  # Noise does not compress, so the photo is there just once.


def test_a_png_has_each_mask_where_it_belongs_on_its_photo(project):
    figure = show(project, "lost", model="a", to="a.png")
    page = np.asarray(Image.open("a.png").convert("RGB")).astype(int)

    def is_tinted(x, y):
        across, up = figure.transFigure.inverted().transform(figure.axes[0].transData.transform((x, y)))
        return np.ptp(page[int((1 - up) * page.shape[0]), int(across * page.shape[1])]) > 30

    assert [is_tinted(5, 5), is_tinted(5, 15), is_tinted(25, 5)] == [True, False, False]


def test_a_miss_is_not_drawn_like_an_empty_answer_and_an_absent_photo_is_a_blank_canvas(project):
    figure, warned = with_warnings(groundscore.show, project, "mixed", ["lost", "turned"], width="page")
    assert "1 photo could not be read, so shapes are drawn on a blank canvas" in warned and "lost.png" in warned
    assert {"[missing]", "[invalid]", "✗ miss", "IoU 0.0%, nothing found", "Exemplar"} <= set(texts(figure))
    assert not figure.axes[0].images
    exemplar, image, truth, _ = figure.axes[3:]
    assert (layer(image, "photo") == SMALL).all()
    assert all(((layer(axes, "masks")[..., 3] > 0) == DOT).all() for axes in (exemplar, truth))


def test_grounding_shows_the_boxes_and_points_that_were_scored(project):
    figure = show(project, "box", "point", model="a")
    image, truth, masked, _, _, pointed = figure.axes
    assert image.lines[0].get_xydata().tolist() == [[4, 4]]
    assert boxes(truth, "box") == boxes(masked, "true box") == [[2, 3, 16, 8]]
    assert boxes(masked, "scored box") == [[2, 3, 9, 8]]
    assert pointed.lines[0].get_xydata().tolist() == [[20, 5]]
    assert "box IoU 50.0%" in texts(figure)


def test_imported_overlaps_square_instances_and_further_points_are_shown_as_what_they_are():
    instances = [block(0, 0, 10, 10, 30, 20), block(20, 10, 30, 20, 30, 20)]
    truth = [
        {"id": "two", "task": "segmentation", "mask": list(map(encode, instances))},
        {"id": "point", "task": "grounding", "boxes": [2, 3, 16, 8], "width": 30, "height": 20},
    ]
    write_rows("truth.jsonl", truth)
    write_rows("predictions/a/mixed.jsonl", [{"id": "point", "points": [[20, 5], [4, 4]]}])
    layouts.write_lensbench(Path(), 1)
    write_rows("predictions/b/lens.jsonl", [{"index": 0, "intersection": 160, "union": 200}])
    entries = 'benchmarks.mixed.set.instance_canvas = "square"\nbenchmarks.lens.path = "test.parquet"'
    Path("groundscore.toml").write_text(PROJECT.partition("models.")[0] + entries)
    quietly(groundscore.run, direct=True)
    assert "IoU 80.0%, imported" in texts(quietly(groundscore.show, "lens", 0, model="b"))
    found = quietly(groundscore.sample, "mixed", "two").truth
    assert (found.instances == instances).all() and (found.mask == instances[0] | instances[1]).all()
    figure = show(Path(), "point", model="a")
    drawn = [(line.get_marker(), line.get_xydata().tolist()) for line in figure.axes[-1].lines]
    assert drawn == [("o", [[20, 5]]), ("X", [[4, 4]])] and "crosses are not" in texts(figure)[-1]


def test_counts_density_and_choices(project):
    figure = show(project, "many", "which", width=5)
    _, truth, half = figure.axes
    # On one scale, half of the largest value looks like the truth's 2.5 would: between its 2 and its 3.
    lightness = [layer(axes, "density")[..., :3].astype(int).sum(axis=2).ravel() for axes in (truth, half)]
    assert lightness[1][4] == lightness[0][2] and lightness[1][5] < lightness[0][5]
    said = {"count 15", "count 7.5", "off by −7.5", "✓ exact", "(A) cat (B) dog", "(A) cat", "✗ wrong", "✓ right"}
    assert said <= set(texts(figure))
    assert texts(figure).count("(B) dog") == 2


def test_without_ids_the_command_sorts_and_says_what_it_left_out(project):
    def run(*arguments):
        done = CliRunner().invoke(app, ["show", "mixed", *arguments, "-c", str(project), "--to", "a.svg"])
        assert done.stdout == "a.svg\n"
        return done.stderr

    said = run("--where", "task != 'segmentation'", "--limit", "2")
    assert "Drew 2 of 4 samples where task != 'segmentation', the largest gap" in said
    assert "first: which, many. Left out 2" in said
    assert "id which" in Path("a.svg").read_text("utf-8")
    assert "the worst first: lost. Left out 1" in run("--model", "a", "--where", "iou < 0.5", "--limit", "1")
    assert "left out box: not among the samples where" in run("which", "box", "--where", "task = 'qa'")
    assert "Left out 3" in with_warnings(groundscore.show, project, model="a", sort="worst")[1]


def test_a_figure_of_samples_has_the_same_bytes_each_time(project):
    for name in ("a.pdf", "b.pdf", "a.svg", "b.svg"):
        figure = show(project, "turned", "many", to=name)
    assert Path("a.pdf").read_bytes() == Path("b.pdf").read_bytes()
    assert Path("a.svg").read_bytes() == Path("b.svg").read_bytes()
    assert {text.get_fontsize() for text in figure.findobj(Text) if text.get_text()} <= {7, 8}


def test_a_sample_comes_as_arrays(project, monkeypatch):
    sample = groundscore.sample(project, "mixed", "two")
    assert (sample.image == PHOTO).all() and sample.prompt == PROMPT
    assert (sample.truth.instances == [LEFT, RIGHT]).all() and (sample.truth.mask == LEFT | RIGHT).all()
    assert (sample.truth.ignore == IGNORED).all()
    assert list(sample.predictions) == ["b", "a"]
    answer = sample.predictions["a"]
    assert (answer.mask == HALF).all() and (answer.status, answer.measure, answer.score) == ("ok", "IoU", 0.3)

    monkeypatch.chdir(project)
    assert (groundscore.sample("many").predictions["a"].density == DENSITY / 2).all()
    assert groundscore.sample("mixed", id="box", model="b").predictions["b"].boxes.tolist() == [[2, 3, 16, 8]]
    lost, warned = with_warnings(groundscore.sample, config="groundscore.toml", benchmark="mixed", id="lost")
    assert lost.image is None and "could not be read" in warned
    assert lost.predictions["a"].instances.shape == (0, 20, 30) and not lost.predictions["a"].mask.any()
    assert (lost.predictions["b"].status, lost.predictions["b"].mask) == ("missing", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": [17]}, 'mixed has no sample "17". Its ids are two, turned, lost and 4 more'),
        ({"ids": []}, "the list of ids is empty"),
        ({"model": "paper"}, "paper has only published figures"),
        ({"limit": 0}, "1 to 100 samples"),
        ({"model": "a", "sort": "gap"}, "needs more models"),
        ({"ids": "two", "where": "task = 'qa'"}, "none of two is among"),
        ({"ids": "turned", "width": 2}, "give a larger --width"),
        ({"to": "a.jpg"}, "End it in .pdf, .svg or .png"),
    ],
)
def test_what_cannot_be_shown_is_refused_with_the_remedy(project, options, message):
    with pytest.raises(groundscore.InputError, match=re.escape(message)):
        show(project, **options)
