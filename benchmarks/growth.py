"""Whether a run's cost follows its work, or the size and the age of the project."""

import io
import json
import shutil
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import generate
import numpy as np
import pytest
from measuring import GROUNDSCORE, in_turns, process, show
from PIL import Image

import groundscore

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import s3_server
from chat_server import ChatServer
from support import encode, write_rows

MASK_FILES = 100_000
_SHAPES = 997  # The files repeat so many outlines. Each is opened and decoded all the same.
_BENCHMARK = '[benchmarks.b]\npath = "truth.jsonl"\n'


def _run(folder, **expected):
    run = process(*GROUNDSCORE, "run", "--direct", "--output", "json", cwd=folder)
    assert json.loads(run.output) == {"ingested": 0, "predicted": 0, "scored": 0} | expected, run.output
    return run


def _figure(folder, metric, model="m"):
    with groundscore.connect(folder) as connection:
        query = f"SELECT value FROM metrics WHERE metric = '{metric}' AND model = '{model}' AND subgroup = ''"
        return connection.sql(query).fetchall()[0][0]


def _show(measure, large, small, floor=None, aim=None):
    detail = f"{large.seconds:.2f} and {small.seconds:.2f} s"
    show(measure, large.seconds / small.seconds, detail, floor, aim, lower_is_better=True)


def _shapes():
    from pycocotools import mask as coco

    (outlines,) = generate.blobs(np.random.default_rng(0), _SHAPES, 128, 96, (0.1, 0.42))
    return [coco.decode(outline).astype(bool) for outline in outlines]


def _as_png(shape):
    Image.fromarray(shape.astype(np.uint8) * 255).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _folder_of_masks(pngs):
    """File n holds outline n, counted round. The benchmark rewrites two of them."""
    folder = generate.FOLDER / f"masks-{MASK_FILES}"
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "masks").mkdir(parents=True)
        for number in range(MASK_FILES):
            (folder / f"masks/{number}.png").write_bytes(pngs[number % _SHAPES])
        (folder / "done").touch()
    return folder.resolve() / "masks"


def _mask_files(scratch):
    """The files are a model's predictions in one project, and the truth in another."""
    shapes = _shapes()
    pngs, as_rle = list(map(_as_png, shapes)), list(map(encode, shapes))
    masks, turns = _folder_of_masks(pngs), count(1)
    # A run's look for changes ends at the first. Of two files drawn at random, that is a third of the way in.
    changing = sorted(range(MASK_FILES), key=str)[MASK_FILES // 3 :: MASK_FILES // 3][:2]
    in_files = np.arange(MASK_FILES) % _SHAPES
    in_rows = (in_files + 1) % _SHAPES
    rows = [{"id": number, "mask": as_rle[shape]} for number, shape in enumerate(in_rows)]

    def change_two():
        in_files[changing] = next(turns) + 100
        for number in changing:
            (masks / f"{number}.png").write_bytes(pngs[in_files[number]])

    def with_two_changed(folder, **expected):
        change_two()
        return _run(folder, scored=2, **expected)

    for side in ("predicted", "true"):
        folder, is_truth = scratch / side, side == "true"
        if is_truth:
            write_rows(folder / "truth.jsonl", ({"id": n, "mask": f"{masks}/{n}.png"} for n in range(MASK_FILES)))
            path = write_rows(folder / "m.jsonl", rows)
        else:
            write_rows(folder / "truth.jsonl", rows)
            path = masks
        (folder / "groundscore.toml").write_text(f'{_BENCHMARK}[models.m]\nkind = "files"\npath = "{path}"')
        change_two()
        _run(folder, ingested=MASK_FILES, scored=MASK_FILES)
        changed, idle = in_turns(partial(with_two_changed, folder, ingested=2 * is_truth), partial(_run, folder))
        pairs, times = np.unique([in_files, in_rows], axis=1, return_counts=True)
        ious = [(shapes[a] & shapes[b]).sum() / (shapes[a] | shapes[b]).sum() for a, b in pairs.T]
        assert _figure(folder, "giou") == pytest.approx(np.average(ious, weights=times), abs=1e-12)
        _show(f"two of {MASK_FILES:,} {side} mask files changed, over an idle run", changed, idle, 3, 1.5)


class _Edited:
    """A project in which one more prediction changes before each run."""

    _SAMPLES = 2_000

    def __init__(self, folder, runs):
        self.folder, self._runs, self._errors = folder, 0, [1] * self._SAMPLES
        write_rows(folder / "truth.jsonl", ({"id": n, "count": n % 9} for n in range(self._SAMPLES)))
        (folder / "groundscore.toml").write_text(f'{_BENCHMARK}[models.m]\nkind = "files"\npath = "m.jsonl"')
        for _ in range(runs):
            self._change_a_row()
            groundscore.run(folder, direct=True)

    def _change_a_row(self):
        self._runs += 1
        self._errors[self._runs] += self._runs
        write_rows(self.folder / "m.jsonl", ({"id": n, "count": n % 9 + off} for n, off in enumerate(self._errors)))

    def run(self):
        self._change_a_row()
        run = _run(self.folder, scored=1)
        assert _figure(self.folder, "count_mae") == pytest.approx(np.mean(self._errors))
        return run


def _many_runs(scratch):
    early, late = _Edited(scratch / "early", 9), _Edited(scratch / "late", 149)
    # The mean of runs in a row, since one in about eight also tidies the store.
    turns = [(late.run(), early.run()) for _ in range(8)]
    means = [runs[0]._replace(seconds=np.mean([run.seconds for run in runs])) for runs in zip(*turns, strict=True)]
    _show("a one-row change at the 150th run, over the 10th", *means, 1.3, 1)


class _Asked:
    """A project whose chat model has answered all its samples, and which gains one before each run."""

    def __init__(self, folder, server, replies, *, photos):
        self._folder, self._server, self._samples, self._photos = folder, server, replies, photos
        self._write_truth()
        photo = _as_png(np.eye(32))
        for number in range(photos):
            (folder / f"{number}.png").write_bytes(photo)
        model = f'[models.m]\nkind = "chat"\nbase_url = "{server.url}"\nmodel = "m"\nconcurrency = 16'
        (folder / "groundscore.toml").write_text(f"[budget]\nmax_calls = {replies}\n{_BENCHMARK}{model}")
        _run(folder, ingested=replies, predicted=replies, scored=replies)
        assert len(server.take()) == replies

    def _write_truth(self):
        rows = (
            {"id": n, "image": f"{n % self._photos}.png", "prompt": f"thing {n}", "count": n % 9}
            for n in range(self._samples)
        )
        write_rows(self._folder / "truth.jsonl", rows)

    def run(self):
        self._samples += 1
        self._write_truth()
        run = _run(self._folder, ingested=1, predicted=1, scored=1)
        assert len(self._server.take()) == 1
        assert _figure(self._folder, "count_mae") == pytest.approx(np.abs(np.arange(self._samples) % 9 - 3).mean())
        return run


def _many_replies(scratch):
    with ChatServer(lambda *_: "I looked at each part of the picture in turn, and the answer is 3.") as server:
        many, few = (_Asked(scratch / str(replies), server, replies, photos=20) for replies in (20_000, 2_000))
        _show("one new sample with 20,000 stored replies, over 2,000", *in_turns(many.run, few.run), 1.5, 1.1)
        many, few = (_Asked(scratch / f"own{replies}", server, replies, photos=replies) for replies in (20_000, 2_000))
        _show("the same, with a photo for each sample", *in_turns(many.run, few.run), 1.5, 1.1)


def _idle_requests(folder, system, requests, models, *, kind):
    """The S3 requests of a run with nothing to do. The store is on S3, and so are the models' files."""
    url = f"s3://lab/{kind}-{models}"
    write_rows(folder / "truth.jsonl", ({"id": n, "image": "photo.jpg", "prompt": n, "count": 3} for n in range(5)))
    Image.new("RGB", (32, 32)).save(folder / "photo.jpg")
    project = f'store = "{url}/store"\n'
    with ChatServer(lambda *_: "3") as server:
        if kind == "inbox":
            project += f'inbox = "{url}/in/{{model}}/{{benchmark}}.jsonl"\n'
        for model in range(models):
            if kind == "chat":
                project += f'[models.m{model}]\nkind = "chat"\nbase_url = "{server.url}"\nmodel = "m{model}"\n'
                continue
            rows = "".join(json.dumps({"id": n, "count": model}) + "\n" for n in range(5))
            system.pipe_file(f"{url}/in/m{model}/b.jsonl", rows.encode())
            if kind == "named":
                project += f'[models.m{model}]\nkind = "files"\npath = "{url}/in/m{model}/b.jsonl"\n'
        (folder / "groundscore.toml").write_text(project + _BENCHMARK)
        _run(folder, ingested=5, predicted=5 * models * (kind == "chat"), scored=5 * models)
    requests.clear()
    _run(folder)
    return len(requests)


def _on_s3(scratch):
    kinds = {"inbox": "models in an inbox", "named": "named prediction files", "chat": "chat models"}
    with pytest.MonkeyPatch.context() as patch, s3_server.counting(patch) as (system, requests):
        for kind, what in kinds.items():
            many, few = (_idle_requests(scratch / f"{kind}{n}", system, requests, n, kind=kind) for n in (8, 2))
            measure = f"S3 requests of an idle run with 8 {what}, over 2"
            show(measure, many / few, f"{many} and {few}", 1.2, 1, lower_is_better=True)


def measure():
    for part in (_mask_files, _many_runs, _many_replies, _on_s3):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
