"""Synthetic videos in figures, the report, the list of errors and the explorer."""

import json
import re

import exploring
import filming
import numpy as np
import pytest
from browsing import assert_drawn, pixels, press, settle
from matplotlib.colors import to_rgb
from own_models import write_model
from support import quietly, with_warnings

import groundscore
from groundscore import InputError
from groundscore.project.project import Project
from groundscore.reports.figures.sample_panels import INSTANCE_COLOURS
from groundscore.reports.html.writing import write_report

# These two follow the discs up to frame 2, and then stand still. The first lists them the other way round.
OTHERS = """
def stuck(request):
    masks = np.stack(list(each_frame(request)), axis=1)
    masks[:, 3:] = masks[:, :1]
    return {"tracks": {"2": masks[1], "1": masks[0]}}

def also_stuck(request):
    return stuck(request)
"""
ENTRY = '[models.{0}]\nkind = "python"\ncallable = "lab_model:{0}"\nin_process = true'


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    masks = filming.make_project(folder, "in_process = true", *map(ENTRY.format, ("stuck", "also_stuck")), frames=12)
    write_model(folder, filming.MODEL + OTHERS)
    quietly(groundscore.run, folder, direct=True)
    for frame in (folder / "DAVIS/JPEGImages/480p/b").iterdir():
        frame.unlink()
    return folder, masks


def stuck_j(masks):
    """(objects, frames)."""
    said = np.concatenate([masks[:, :3], np.repeat(masks[:, :1], 9, axis=1)], axis=1)
    return (said & masks).sum(axis=(2, 3)) / (said | masks).sum(axis=(2, 3))


def test_a_sample_has_its_frames_and_tracks_as_arrays(project):
    folder, masks = project
    sample = quietly(groundscore.sample, folder, "discs", "a")
    assert np.array_equal(sample.truth.tracks, masks["a"])
    assert len(sample.frames) == 12 and np.array_equal(sample.frames[-1][..., 0] == 250, masks["a"][0, -1])
    stuck = sample.predictions["stuck"]
    assert [track.label for track in stuck.answering] == ["1", "2"] and stuck.answering[0] is stuck.tracks[1]
    assert np.isnan(stuck.frame_j[:, [0, -1]]).all()
    assert stuck.frame_j[:, 1:-1] == pytest.approx(stuck_j(masks["a"])[:, 1:-1])


def test_show_draws_the_chosen_frames_with_their_j_and_each_object_in_its_colour(project):
    folder, masks = project
    figure = quietly(groundscore.show, folder, "discs", "a", model="stuck", frames=[0, 4])
    texts = [text.get_text() for text in figure.texts]
    assert {"frame 0", "frame 4", "not scored", f"J {100 * stuck_j(masks['a'])[:, 4].mean():.1f}%"} <= set(texts)
    for axes, frame in zip(figure.axes, (0, 4, 0, 0), strict=True):
        (layer,) = (np.asarray(image.get_array()) for image in axes.images if image.get_label() == "masks")
        for mask, colour in zip(masks["a"][:, frame], INSTANCE_COLOURS, strict=False):
            assert np.array_equal((layer[..., :3] == np.round(255 * np.array(to_rgb(colour)))).all(axis=2), mask)

    figure, warned = with_warnings(groundscore.show, folder, "discs", "b", model="mine", frame_count=4)
    assert "photos could not be read" in warned
    assert [text.get_text() for text in figure.texts if "frame" in text.get_text()] == [
        f"frame {n}" for n in (1, 4, 7, 10)
    ]
    with pytest.raises(InputError, match='"a" has 12 frames, counted from 0, and so no frame 12'):
        groundscore.show(folder, "discs", "a", frames=12)


def test_models_that_give_the_same_wrong_tracks_agree(project):
    suspects = quietly(groundscore.errors, project[0], "discs", samples="agreed")
    assert (
        suspects.select("agreeing", "agreed_on", "truth").rows()
        == [(["stuck", "also_stuck"], "tracks", "2 objects in 12 frames")] * 2
    )


def test_the_report_holds_the_worst_frame(project, tmp_path):
    write_report(Project(str(project[0])), str(tmp_path / "report.html"), models=["mine"])
    data = re.search(r'<script type="application/json">(.*?)</script>', (tmp_path / "report.html").read_text(), re.S)
    a, b = json.loads(data[1])["samples"]
    assert a["video"]["frame"] == b["video"]["frame"] == 3 and "photo" in a and "photo" not in b
    assert a["answers"][0]["captions"] == ["frame 3: J\u00a050.0%, F\u00a050.0%"]


@pytest.mark.services
def test_the_explorer_steps_through_the_frames(project, visit):
    folder, masks = project
    with exploring.running(folder) as address:
        page = visit(f"{address}#view=samples&model=mine&beside=stuck&sample=a")
        label, (_, mine, stuck) = page.locator(".timeline .frame"), page.locator(".pane").all()

        def assert_at(frame):
            label.filter(has_text=f"frame {frame} (").wait_for()
            assert page.url.endswith(f"frame={frame}") and page.input_value(".timeline input") == str(frame)

        box = stuck.locator("svg").bounding_box()
        stuck.locator("svg").click(position={"x": box["width"] * 4.5 / 12, "y": 10})
        assert_at(4)
        assert f"frame 4: J\u00a0{100 * stuck_j(masks['a'])[:, 4].mean():.1f}%" in stuck.text_content()
        # Its tracks are listed the other way round, yet the first object's is blue like that object.
        page.uncheck(".layers [name=truth]")
        settle(page).uncheck(".layers [name=photo]")
        settle(page)
        picture = pixels(stuck.locator("canvas")).convert("RGB").resize((64, 36))
        first, second = (np.asarray(picture)[mask].mean(axis=0) for mask in masks["a"][:, 0])
        assert first[2] > first[0] + 30 and second[0] > second[2]

        page.check(".layers [name=photo]")
        press(settle(page), "i", "l", "ArrowLeft")
        assert_at(3)
        bare = assert_drawn(mine.locator("canvas"), ".layers", masks["a"][:, 3].any(axis=0), masks["a"][0, 3])
        assert abs(bare[2, 2, 2] - 93) <= 1  # The photo's blue tells its frame.

        page.fill(".timeline input", "11")
        assert_at(11)
        assert "does not count" in label.text_content()
        press(page, "j" if page.is_enabled("[title^='Next sample']") else "k")
        assert "frame=" not in page.url and "No photo" in page.text_content(".viewer")
        page.goto(f"{address}#view=samples&sample=b&frame=7")
        assert_at(7)
