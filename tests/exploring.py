"""A synthetic project with a little of everything, and the explorer running on it."""

import threading
from contextlib import contextmanager

import numpy as np
from chat_server import ChatServer, completion
from PIL import Image
from support import block, encode, quietly, write_rows

import groundscore
from groundscore.explorer import serving
from groundscore.project.project import Project

WIDTH, HEIGHT = 80, 60
PROJECT = """
inbox = "predictions/{{model}}/{{benchmark}}.jsonl"

[benchmarks.shapes]
path = "shapes.jsonl"
by = ["domain", "target_share", "domain+hard"]

[benchmarks.mixed]
path = "mixed.jsonl"

[models.talker]
kind = "chat"
base_url = "{url}"
model = "m"
benchmarks = ["mixed"]
tasks = ["qa"]
"""


def mask(x0, y0, x1, y1):
    return block(x0, y0, x1, y1, WIDTH, HEIGHT)


@contextmanager
def running(folder):
    """The explorer's address."""
    server = serving.make_server(Project(folder))
    with serving.listen(0) as listening:
        thread = threading.Thread(target=server.run, args=([listening],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


class Gallery:
    """60 segmentation samples with two models' masks, and one sample each of other kinds."""

    def __init__(self, folder):
        self.folder, random = folder, np.random.default_rng(0)
        for number in range(6):
            coarse = Image.fromarray(random.integers(60, 200, (3, 4, 3), np.uint8))
            coarse.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR).save(folder / f"{number}.png")
        corners = random.integers(0, 30, (60, 2))
        boxes = np.hstack([corners, corners + random.integers(12, 30, (60, 2))])
        self.truth = {f"s{number}": mask(*box) for number, box in enumerate(boxes)}
        self.masks = {
            model: {f"s{at}": mask(*(box + random.integers(0, spread, 4))) for at, box in enumerate(boxes)}
            for model, spread in (("left", 8), ("right-2.5", 12))
        }
        del self.masks["left"]["s7"]
        write_rows(folder / "shapes.jsonl", map(self._shape_row, range(60)))
        for model, masks in self.masks.items():
            rows = [{"id": name, "mask": encode(one), "reply": f"{model} saw {name}."} for name, one in masks.items()]
            write_rows(folder / "predictions" / model / "shapes.jsonl", reversed(rows))
        self._write_mixed()
        reply = completion("The answer is B.", reasoning_content="Plums are purple.")
        with ChatServer(lambda *_: reply) as server:
            (folder / "groundscore.toml").write_text(PROJECT.format(url=server.url))
            quietly(groundscore.run, folder, direct=True)

    def _shape_row(self, number):
        return {
            "id": f"s{number}",
            "image": f"{number % 6}.png",
            "prompt": f"the {('Cup', 'dog', 'lamp', 'kite')[number % 4]}",
            "mask": encode(self.truth[f"s{number}"]),
            "domain": ("aerial", "street, at night", "it's=odd", None)[number % 7 % 4],
            "hard": number % 5 == 0,
        }

    def _write_mixed(self):
        for name, corner in (("true", 10), ("predicted", 50)):
            np.save(self.folder / f"{name}.npy", mask(corner, 10, corner + 10, 20) / 25)
        two = [encode(mask(5, 5, 25, 25)), encode(mask(40, 30, 60, 55))]
        exemplars = [{"image": "1.png", "mask": two[0]}]
        truth = [
            {
                "id": "parts",
                "task": "segmentation",
                "mask": two,
                "ignore": encode(mask(65, 0, 80, 20)),
                "exemplars": exemplars,
            },
            {"id": "crowd", "task": "counting", "count": 4, "density": "true.npy"},
            {
                "id": "quiz",
                "task": "qa",
                "prompt": "Which is purple?",
                "choices": ["lime", "plum", "fig"],
                "answer": "C",
            },
        ]
        write_rows(self.folder / "mixed.jsonl", [{"image": "0.png"} | row for row in truth])
        answers = [
            {"id": "parts", "mask": [encode(mask(5, 5, 25, 20)), encode(mask(42, 30, 70, 50))]},
            {"id": "crowd", "count": 4, "density": "../../predicted.npy"},
            {"id": "quiz", "answer": "fig"},
        ]
        write_rows(self.folder / "predictions" / "left" / "mixed.jsonl", answers)

    def iou(self, model, sample):
        true, predicted = self.truth[sample], self.masks[model].get(sample, mask(0, 0, 0, 0))
        return (true & predicted).sum() / (true | predicted).sum()

    def sql(self, query):
        with groundscore.connect(self.folder) as connection:
            return [row[0] for row in connection.sql(query).fetchall()]
