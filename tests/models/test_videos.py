"""Python models on videos: what they are handed, what they may return, and when they are asked again."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import filming
import numpy as np
import pytest
from own_models import (
    ask,
    backend_for,
    decoded,
    fields,
    media,
    noted,
    python_3_8,
    request,
    started,
    write_model,
    write_photo,
)
from PIL import Image
from support import encode, quietly, with_warnings, write_rows

import groundscore
from groundscore.models.requests import Photo
from groundscore.pipeline.commands import export
from groundscore.project.project import Project
from groundscore.store import gc
from groundscore.store.journal import Journal
from groundscore.store.store import Store

IN_PROCESS = "in_process = true"
# Of the six frames that count, the model loses one of its two objects in one.
FRAME_J = [[None, 1, 1, 1, 1, 1, 1, None], [None, 1, 1, 0, 1, 1, 1, None]]


def run(folder, **options):
    return tuple(quietly(groundscore.run, folder, direct=True, **options).values())


def sql(folder, query):
    with groundscore.connect(folder) as connection:
        return connection.sql(query).fetchall()


def video_request(frames=3):
    pixels = [write_photo(f"{number}.png") for number in range(frames)]
    photos = [Photo(f"{number}.png", media(), (6, 4)) for number in range(frames)]
    return request(image="0.png", task="video", _frames=photos), pixels


@pytest.mark.parametrize("in_process", [False, True])
def test_frames_are_a_lazy_sequence_with_files_that_last_for_the_call(tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tmp_path)
    source = """
        import numpy as np
        def predict(request):
            frames = request.frames
            folder = frames[:0:-1].folder
            seen = {
                "length": len(frames),
                "last": np.asarray(frames[-1]).tolist(),
                "rest": [np.asarray(image).tolist() for image in frames[1:]],
                "is_kept": frames[1] is frames[1],
                "paths": frames[1:].paths,
                "folder": folder,
                "files": {name: len(Path(folder, name).read_bytes()) for name in sorted(os.listdir(folder))},
                "is_last_first": Path(folder, "00000.jpg").read_bytes() == Path("2.png").read_bytes(),
            }
            return {"tracks": [], "extra": seen}
    """
    asked, pixels = video_request()
    Path("0.png").write_text("Never asked for, so never decoded.")
    with started(backend_for(source, in_process=in_process)) as backend:
        (reply,) = ask(backend, asked)
    seen = json.loads(reply.extra)
    assert (seen["length"], seen["last"], seen["is_kept"]) == (3, pixels[2].tolist(), False)
    assert seen["rest"] == [one.tolist() for one in pixels[1:]]
    assert seen["paths"] == [str(tmp_path / name) for name in ("1.png", "2.png")]
    assert list(seen["files"]) == ["00000.jpg", "00001.jpg"] and seen["is_last_first"]
    assert not Path(seen["folder"]).exists() and Path("2.png").exists()


@pytest.mark.parametrize("in_process", [False, True])
def test_a_yielded_frame_is_let_go_before_the_next_but_one(tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tmp_path)
    source = """
        import weakref
        import numpy as np
        def predict(request):
            earlier = []
            for frame in range(len(request.frames)):
                assert not any(one() is not None for one in earlier[:-1])
                mask = np.eye(4, 6, frame, bool)
                earlier.append(weakref.ref(mask))
                yield mask if request.id == "a" else [mask] * (1 + frame % 2)
    """
    asked, _ = video_request(5)
    with started(backend_for(source, in_process=in_process)) as backend:
        (reply,) = ask(backend, asked)
        (unclear,) = ask(backend, request("b", task="video", _frames=asked._frames))
    (track,) = fields(reply)["tracks"]
    assert np.array_equal(list(map(decoded, track)), [np.eye(4, 6, frame, bool) for frame in range(5)])
    assert "unclear which mask belongs to which" in unclear.error


FORMS = """
from pycocotools import mask as coco

class Tensor:
    def __init__(self, values): self.values, self.shape = values, values.shape
    dtype = "bool"
    def __array__(self, dtype=None, copy=None): return self.values
    def __iter__(self): return map(Tensor, self.values)

def rle(mask):
    return coco.encode(np.asfortranarray(mask, np.uint8))

def predict(request):
    frames = np.array(list(each_frame(request)))
    tracks, maps = frames.swapaxes(0, 1), frames[:, 0] + 2 * frames[:, 1]
    one, two = (exemplar.label for exemplar in request.exemplars)
    assert np.array_equal([exemplar.mask for exemplar in request.exemplars], frames[0])
    logits = np.where(frames, 4, -4).repeat(2, 2).repeat(2, 3)[:, :, None].astype(np.float32)
    return {
        "array": {"tracks": tracks},
        "tensor": {"tracks": Tensor(tracks)},
        "lists": {"tracks": [list(track) for track in tracks]},
        "by_label": {"tracks": {two: tracks[1], int(one): iter(tracks[0])}},
        "rle": {"tracks": [list(map(rle, track)) for track in tracks]},
        "maps": {"label_maps": maps},
        "yielded_maps": {"label_maps": map(Image.fromarray, maps.astype(np.uint8))},
        "yielded_by_label": ({two: green, one: red} if green.any() else {one: red} for red, green in frames),
        "logits": {"tracks": iter(logits), "reply": "Sure, [SEG]."},
        "short": {"tracks": iter(frames[1:])},
        "words": "There are two discs.",
    }[request.prompt]
"""


def test_every_form_of_an_answer_gets_the_same_scores(tmp_path):
    masks = filming.make_project(tmp_path, "threshold = 0", 'resize = "nearest"')["a"]
    write_model(tmp_path, "from PIL import Image\n" + filming.MODEL + FORMS)
    good = ["array", "tensor", "lists", "by_label", "rle", "maps", "yielded_maps", "yielded_by_label", "logits"]
    video = {
        "frames": "DAVIS/JPEGImages/480p/a",
        "tracks": {"1": list(map(encode, masks[0])), "2": list(map(encode, masks[1]))},
        "exemplars": [{"image": "DAVIS/JPEGImages/480p/a/00000.jpg", "mask": encode(mask)} for mask in masks[:, 0]],
    }
    write_rows(tmp_path / "forms.jsonl", [{"id": name, "prompt": name} | video for name in [*good, "short", "words"]])
    config = tmp_path / "groundscore.toml"
    config.write_text(config.read_text().replace('"DAVIS"', '"forms.jsonl"\nprotocol = "davis-semi-supervised"'))
    run(tmp_path)
    assert sql(tmp_path, "SELECT sample_id, frame_j FROM discs WHERE status = 'ok' ORDER BY sample_number") == [
        (name, FRAME_J) for name in good
    ]
    misses = (
        "SELECT status, detail, video_j FROM predictions JOIN scores USING (sample_id, status) WHERE status != 'ok'"
    )
    short, words = sorted(sql(tmp_path, misses))
    assert short[::2] == ("invalid", 0) and "7 frames, but the video has 8" in short[1]
    assert words == ("unparsed", "a reply cannot answer a video. Give `tracks` or `label_maps`", 0)
    store = Store(str(tmp_path / "store"))
    (identity,) = store.blobs.names("journal")
    assert max(len(reply.reply) for reply in Journal(store, identity).all_replies()) < masks.size / 10

    # The logits outlast `gc`, and another threshold needs no call.
    list(gc.remove(store, apply=True, grace_s=0, caches=False))
    config.write_text(config.read_text().replace("threshold = 0", "threshold = 5"))
    assert run(tmp_path)[1] == 0
    assert sql(tmp_path, "SELECT sample_id, status FROM discs WHERE video_j = 0 AND status = 'ok'") == [
        ("logits", "ok")
    ]


def test_only_a_changed_frame_asks_again_and_a_chat_model_is_never_asked(tmp_path, server):
    chat = f'[models.talker]\nkind = "chat"\nmodel = "m"\nbase_url = "{server.url}"'
    masks = filming.make_project(tmp_path, IN_PROCESS, chat)
    _, warned = with_warnings(groundscore.run, tmp_path, direct=True)
    assert 'talker on discs: a model of the kind "chat" cannot answer a video, so it skips 2 samples' in warned
    assert sql(tmp_path, "SELECT DISTINCT status FROM discs WHERE model = 'talker'") == [("skipped",)]
    assert run(tmp_path) == (0, 0, 0)

    frame = tmp_path / "DAVIS/JPEGImages/480p/b/00005.jpg"
    Image.new("RGB", (64, 36)).save(frame, "PNG")
    (tmp_path / "DAVIS/JPEGImages/480p/a/00005.jpg").touch()
    Image.new("L", (64, 36)).save(tmp_path / "DAVIS/Annotations/480p/a/00004.png")
    run(tmp_path)
    assert noted(tmp_path) == ["a", "b", "b"] and not server.requests

    query = "SELECT counts FROM {} WHERE sample_id = 'b' AND track = 2"
    ((true,),), ((predicted,),) = (sql(tmp_path, query.format(view)) for view in ("truth_tracks", "predicted_tracks"))
    assert true == [encode(mask)["counts"] for mask in masks["b"][1]]
    assert predicted == [None if frame in (3, 5) else counts for frame, counts in enumerate(true)]

    benchmark, stored = export.current_benchmark(Project(tmp_path), "discs")
    (exported,) = export.export_requests(benchmark, np.array([1]), stored, str(tmp_path))
    assert exported["frames"][5] == str(frame) and [one["label"] for one in exported["exemplars"]] == ["1", "2"]
    assert set(exported) == {"id", "task", "width", "height", "image", "exemplars", "frames"}


def test_kept_tracks_wait_for_their_file_once_the_video_has_another_length(tmp_path):
    filming.make_project(tmp_path)
    shutil.copytree(tmp_path / "DAVIS/Annotations/480p", tmp_path / "saved")
    (tmp_path / "groundscore.toml").write_text(
        '[benchmarks.discs]\npath = "DAVIS"\n[models.saved]\nkind = "files"\npath = "saved"\n'
    )
    run(tmp_path)
    shutil.rmtree(tmp_path / "saved")
    Image.new("L", (64, 36)).save(tmp_path / "DAVIS/Annotations/480p/a/00004.png")
    for file in tmp_path.glob("DAVIS/*/480p/b/00007.*"):
        file.unlink()
    _, warned = with_warnings(groundscore.run, tmp_path, direct=True)
    assert "the video or its protocol" in warned
    assert sql(tmp_path, "SELECT status, video_j FROM discs ORDER BY sample_id") == [
        ("ok", pytest.approx(5 / 6)),
        ("pending", None),
    ]


@pytest.mark.services
def test_frames_on_s3_reach_a_model_on_python_3_8_as_local_files(tmp_path, s3):
    system, url = s3
    uv, python = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "old/bin/python"
    subprocess.run([*uv, "venv", "--python", python_3_8(), tmp_path / "old"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "numpy", "pillow"], check=True)
    filming.make_project(tmp_path, 'python = "old/bin/python"')
    system.put(str(tmp_path / "DAVIS/JPEGImages/480p"), f"{url}/frames", recursive=True)
    shutil.rmtree(tmp_path / "DAVIS/JPEGImages")
    config = tmp_path / "groundscore.toml"
    config.write_text(config.read_text().replace('"DAVIS"', f'"DAVIS"\nimages = "{url}/frames"'))
    source = """
from PIL import Image

def predict(request):
    assert sys.version_info[:2] == (3, 8)
    images = request.frames if request.id == "a" else map(Image.open, request.frames.paths)
    for frame, image in enumerate(images):
        yield discs(image, frame)
"""
    write_model(tmp_path, filming.MODEL + source)
    run(tmp_path)
    assert sql(tmp_path, "SELECT frame_j FROM discs") == [(FRAME_J,)] * 2
    assert run(tmp_path) == (0, 0, 0)
