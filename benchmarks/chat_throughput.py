"""Calls per second against a loopback server that takes 200 ms a call, as a share of the ideal."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import show
from PIL import Image

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from chat_server import ChatServer
from support import cli, write_rows

DELAY_S, CONCURRENCY, CALLS = 0.2, 32, 3200


def measure():
    with tempfile.TemporaryDirectory() as scratch, ChatServer(lambda *_: time.sleep(DELAY_S) or "3") as server:
        folder = Path(scratch)
        # Smooth noise compresses to about the size of a photo.
        noise = np.random.default_rng(0).integers(0, 255, (120, 160, 3), np.uint8)
        Image.fromarray(noise).resize((640, 480)).save(folder / "photo.jpg")
        write_rows(
            folder / "truth.jsonl", [{"id": n, "image": "photo.jpg", "prompt": n, "count": 3} for n in range(CALLS)]
        )
        (folder / "groundscore.toml").write_text(
            f'[benchmarks.b]\npath = "truth.jsonl"\n[models.m]\nkind = "chat"\nbase_url = "{server.url}"\n'
            f'model = "m"\nconcurrency = {CONCURRENCY}'
        )
        cli("run", "--direct", cwd=folder)
        assert len(server.requests) == CALLS
        seconds = max(request["answered"] for request in server.requests) - server.requests[0]["at"]
    ideal = CALLS * DELAY_S / CONCURRENCY
    show("chat throughput, over the ideal", ideal / seconds, f"{seconds:.1f} and {ideal:.1f} s", 0.85)
