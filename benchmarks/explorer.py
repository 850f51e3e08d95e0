"""The explorer on P with 10 models: a page against DuckDB and Pillow, what one sample reads, and memory."""

import io
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import httpx2
import numpy as np
import psutil
from generate import DOMAINS, FOLDER, P
from measuring import GROUNDSCORE, REPEATS, in_turns, process, show, timed
from PIL import Image

import groundscore

_MODELS = [file.stem for file in P.predictions[:10]]
_PAGE = 24
_QUERIES = {
    "worst": """SELECT sample_id, image FROM p WHERE model = '{0}' AND domain = '{domain}' AND {where}
        ORDER BY iou, sample_number LIMIT 24""",
    "gap": """SELECT a.sample_id, a.image FROM p a JOIN scores b USING (benchmark, sample_number)
        WHERE a.model = '{0}' AND b.model = '{1}' AND domain = '{domain}' AND {where}
        ORDER BY abs(a.iou - b.iou) DESC, sample_number LIMIT 24""",
}


def make_project(folder):
    entries = [f"[models.{file.stem}]\nkind = 'files'\npath = '{file}'" for file in P.predictions[:10]]
    benchmark = f"[benchmarks.p]\npath = '{P.truth}'\nimages = '.'\nmetrics = ['giou', 'ciou']\nby = ['domain']"
    (folder / "groundscore.toml").write_text("\n".join([benchmark, *entries]))
    process(*GROUNDSCORE, "run", "--direct", cwd=folder)
    # One synthetic photo of each size stands for all. It is about as large a JPEG as COCO's are.
    (folder / "images").mkdir()
    random = np.random.default_rng(0)
    for width, height in P.sizes_wh:
        coarse = Image.fromarray(random.integers(0, 255, (height // 6, width // 6, 3), np.uint8))
        coarse.resize((width, height), Image.Resampling.BICUBIC).save(folder / f"{width}x{height}.jpg", quality=85)
    with groundscore.connect(folder) as connection:
        for image, width, height in connection.sql("SELECT DISTINCT image, width, height FROM samples").fetchall():
            os.link(folder / f"{width}x{height}.jpg", folder / image)


@contextmanager
def _exploring(folder):
    with subprocess.Popen(
        [*GROUNDSCORE, "explore", "--port=0"], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            with httpx2.Client(base_url=child.stdout.readline().strip(), trust_env=False, timeout=120) as client:
                yield client, psutil.Process(child.pid)
        finally:
            child.terminate()


def _search(turn):
    """Another for each turn, so that no answer is remembered."""
    return {"domain": DOMAINS[turn % len(DOMAINS)], "where": f"target_share > {0.01 + turn / 10_000}"}


def _our_page(client, models, order, turn):
    search = _search(turn)
    asked = {"benchmark": "p", "model": models, "order": order, "tag": f"domain={search['domain']}"}
    samples = client.get("api/samples", params=asked | {"where": search["where"]}).raise_for_status().json()["samples"]
    for sample in samples:
        client.get(sample["photo"]).raise_for_status()
    return [sample["id"] for sample in samples]


def _peers_page(connection, folder, models, order, turn):
    rows = connection.sql(_QUERIES[order].format(*models, **_search(turn))).fetchall()
    for _, image in rows:
        with Image.open(folder / image) as photo:
            photo.thumbnail((480, 480))
            photo.save(io.BytesIO(), "JPEG", quality=72)
    return [sample for sample, _ in rows]


def _pages(client, folder):
    with groundscore.connect(folder) as connection:
        for order, models in (("worst", _MODELS[3:4]), ("worst", _MODELS[3:5]), ("gap", _MODELS[3:5])):
            our_turns, peers_turns = count(), count()
            ours, peer = in_turns(
                timed(lambda: _our_page(client, models, order, next(our_turns))),  # noqa: B023
                timed(lambda: _peers_page(connection, folder, models, order, next(peers_turns))),  # noqa: B023
                repeats=5 * REPEATS,
            )
            assert ours.output == peer.output and len(ours.output) == _PAGE
            measure = f"a page of {len(models)} model(s) by {order}, over query and thumbnails"
            detail = f"{1000 * ours.seconds:.0f} and {1000 * peer.seconds:.0f} ms"
            show(measure, ours.seconds / peer.seconds, detail, 3, 2, lower_is_better=True)


def _open(client, models, number):
    asked = {"benchmark": "p", "model": models, "id": f"s{number:07}"}
    assert "masks" in client.get("api/sample", params=asked).raise_for_status().json()["answers"][0]


def _one_sample(client, server, folder):
    """All that the process reads counts, the truth and the database included."""
    read, seconds = [], []
    for number in np.random.default_rng(0).integers(P.samples, size=30):
        before, began = server.io_counters().read_chars, time.perf_counter()
        _open(client, _MODELS[3:4], number)
        seconds.append(time.perf_counter() - began)
        read.append(server.io_counters().read_chars - before)
    of_one_model = sum(file.stat().st_size for file in (folder / "store/data/masks").iterdir()) / len(_MODELS)
    usual, usual_ms = statistics.median(read), 1000 * statistics.median(seconds)
    detail = f"{of_one_model / 1e6:.0f} MB, and {usual / 1e6:.1f} MB in {usual_ms:.0f} ms"
    show("one model's masks, over what opening a sample reads", of_one_model / usual, detail, 20)


def _memory(client, server):
    random, megabytes = np.random.default_rng(1), []
    for turn in range(400):
        models = random.choice(_MODELS, 2, replace=False).tolist()
        _our_page(client, models, ("worst", "best", "gap")[turn % 3], turn)
        _open(client, models, random.integers(P.samples))
        megabytes.append(server.memory_info().rss / 2**20)
    early, late = max(megabytes[:100]), max(megabytes[300:])
    detail = f"{late:.0f} and {early:.0f} MB"
    show("memory by the 400th page, over that by the 100th", late / early, detail, 1.2, 1.05, lower_is_better=True)


def measure_in(folder):
    with _exploring(folder) as (client, server):
        began = time.perf_counter()
        _our_page(client, _MODELS[3:5], "worst", 0)
        print(f"the first page, which opens the store and indexes the ids: {time.perf_counter() - began:.1f} s")
        _pages(client, folder)
        _one_sample(client, server, folder)
        _memory(client, server)


def measure():
    P.ready()
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        make_project(Path(scratch))
        measure_in(Path(scratch))
