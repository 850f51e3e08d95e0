"""Peak memory of a run whose Python model yields a synthetic 1080p video frame by frame.

Usage: python benchmarks/video_model_memory.py [FRAMES ...]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from groundscore.geometry import rle

HEIGHT, WIDTH = 1080, 1920
MODEL = """
from pathlib import Path
import numpy as np

def predict(request):
    for image in request.frames:
        yield np.asarray(image.convert("L")) > 128
    Path("worker_kb").write_text(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
PROJECT = '[benchmarks.video]\npath = "truth.jsonl"\n[models.mine]\nkind = "python"\ncallable = "model:predict"\n'
RUN = """
import groundscore
groundscore.run(direct=True)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def write_project(folder: Path, frames: int) -> None:
    (folder / "frames").mkdir()
    rows, columns = np.ogrid[:HEIGHT, :WIDTH]
    masks = []
    for frame in range(frames):
        disc = (columns - 400 - frame % 1000) ** 2 + (rows - 540) ** 2 < 250**2
        Image.fromarray(disc).convert("RGB").save(folder / "frames" / f"{frame:05d}.jpg")
        masks.append(rle.to_coco(rle.from_dense(disc)))
    (folder / "truth.jsonl").write_text(json.dumps({"id": "disc", "frames": "frames", "tracks": masks}))
    (folder / "model.py").write_text(MODEL)
    (folder / "groundscore.toml").write_text(PROJECT)


def measure(frames: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_project(folder, frames)
        began = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", RUN], cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
        seconds, run_kb = time.perf_counter() - began, int(done.stdout.split()[-1])
        worker_kb = int((folder / "worker_kb").read_text())
        journal = sum(file.stat().st_size for file in (folder / "store/journal").rglob("*") if file.is_file())
    print(
        f"{frames:,} frames: run {run_kb / 1024:.0f} MiB, worker {worker_kb / 1024:.0f} MiB, "
        f"journal {journal / 1024:.0f} KiB, {seconds:.0f} s"
    )


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (50, 1000)):
        measure(count)
