"""Synthetic benchmarks whose predictions have failures of known kinds, each beside the right prediction."""

from typing import NamedTuple

import numpy as np
from support import block, encode, write_rows

WIDTH, HEIGHT = 120, 80


class Planted(NamedTuple):
    kind: str | None
    truth: dict
    answer: dict | None  # None leaves the row out.
    right: dict


def mask(*boxes):
    dense = np.zeros((HEIGHT, WIDTH), bool)
    for box in boxes:
        dense |= block(*box, WIDTH, HEIGHT)
    return encode(dense)


def _box_cases(random):
    """Each kind, with its true and its predicted boxes. The targets have a random place and size."""
    x, y, side = (int(value) for value in (random.integers(14, 20), random.integers(14, 20), random.integers(16, 22)))

    def at(right, down=0, size=side):
        return [x + right, y + down, x + right + size, y + down + size]

    target, others = at(0), [at(25, 30), at(50), at(75, 30)]
    return [
        (None, [target], [at(1, 1)]),
        (None, [], []),
        ("wrong object", [target], [at(50)]),
        ("wrong object", [target], [at(side - 2)]),
        ("too large", [target], [at(-9, -9, side + 18)]),
        ("too small", [target], [at(2, 2, side // 2)]),
        ("near miss", [target], [at(side // 2)]),
        ("missed instances", [target, *others], [target]),
        ("extra instances", [target], [target, *others]),
        # Several on both sides, with none missed or extra.
        ("too small", [at(0), at(side)], [at(side // 2, 0, side // 2), at(side, 0, side // 2)]),
        ("false presence", [], [target]),
        ("false absence", [target], []),
        ("no answer", [target], None),
        ("no answer", [], None),
    ]


def _masks(boxes):
    return {"mask": [mask(box) for box in boxes] if len(boxes) > 1 else mask(*boxes)}


def segmentation(random):
    cases = [
        Planted(kind, _masks(true), None if said is None else _masks(said), _masks(true))
        for kind, true, said in _box_cases(random)
    ]
    target, beside, far = [10, 10, 30, 30], [30, 0, 90, 60], [95, 50, 115, 70]
    one, three = {"mask": mask(target)}, [target, [40, 40, 60, 60], far]
    united = {"mask": mask(*three)}
    return [
        *cases,
        Planted("no answer", one, {"mask": "no such file"}, one),
        Planted("no answer", one, {"points": [[20, 20]]}, one),
        Planted("false absence", one, {"mask": [], "count": 0}, one),
        Planted("too large", one, {"boxes": [0, 0, 60, 60]}, one),
        Planted("extra instances", one, {"boxes": three}, one),
        # One mask that its boxes tell apart, and one that nothing does.
        Planted("missed instances", united | {"boxes": three}, one, united | {"boxes": three}),
        Planted("too small", united, one, united),
        # What is ignored counts neither for nor against a prediction.
        Planted(None, one | {"ignore": mask(beside)}, {"mask": mask(target, beside)}, one),
        Planted("too small", one | {"ignore": mask(beside)}, {"mask": mask([10, 10, 16, 30], beside)}, one),
        Planted("wrong object", one | {"ignore": mask(beside)}, {"mask": mask(beside)}, one),
        Planted(
            "too large",
            {"mask": mask(target, beside), "ignore": mask(beside)},
            {"mask": mask([0, 0, 30, 60])},
            {"mask": mask(target, beside)},
        ),
        Planted(
            "too small",
            _masks([target, far]) | {"ignore": mask(far)},
            {"mask": mask([10, 10, 18, 30])},
            _masks([target, far]),
        ),
    ]


def grounding(random):
    cases = [
        Planted(kind, {"boxes": true}, None if said is None else {"boxes": said}, {"boxes": true})
        for kind, true, said in _box_cases(random)
    ]
    one = {"boxes": [[10, 10, 30, 30]]}
    return [
        *cases,
        Planted("too small", one, {"mask": mask([12, 12, 20, 20])}, one),
        Planted("extra instances", one, _masks([[10, 10, 30, 30], [80, 40, 99, 60]]), one),
        Planted("false absence", one, {"mask": mask()}, one),
    ]


def pointing(random):
    x = int(random.integers(10, 60))
    box, right = {"boxes": [[x, 20, x + 20, 40]]}, {"points": [[x + 5, 30]]}
    return [
        Planted(None, box, right, right),
        Planted(None, {"boxes": []}, {"points": []}, {"points": []}),
        Planted("near miss", box, {"points": [[x + 24, 30]]}, right),
        Planted("wrong object", box, {"points": [[x + 26, 30], [x + 5, 30]]}, right),
        Planted("false presence", {"boxes": []}, right, {"points": []}),
        Planted("false absence", box, {"points": []}, right),
        Planted("no answer", box, None, right),
    ]


def counting(random):
    count, off = int(random.integers(5, 40)), int(random.integers(1, 5))
    cases = [
        (None, count, count),
        (None, 0, 0),
        ("missed instances", count, count - off),
        ("extra instances", count, count + 2 * off),
        ("false presence", 0, off),
        ("false absence", count, 0),
    ]
    planted = [Planted(kind, {"count": true}, {"count": said}, {"count": true}) for kind, true, said in cases]
    return [
        *planted,
        Planted("no answer", {"count": count}, None, {"count": count}),
        Planted("no answer", {"count": 0}, {"reply": "It is hard to say."}, {"count": 0}),
    ]


def qa(random):
    truth, right = {"answer": "red"}, {"answer": "Red."}
    return [
        Planted(None, truth, right, right),
        Planted("wrong answer", truth, {"answer": str(random.choice(["blue", "green"]))}, right),
        Planted("no answer", truth, None, right),
        Planted("no answer", truth, {"boxes": [0, 0, 5, 5]}, right),
    ]


def detection(random):
    x = int(random.integers(0, 20))
    cat, dog, elsewhere = ([x, 0, x + 20, 20], "cat"), ([x, 40, x + 30, 70], "dog"), ([80, 40, 110, 70], "dog")

    def objects(*listed, score=None):
        fields = {"boxes": [box for box, _ in listed], "labels": [label for _, label in listed]}
        return fields if score is None else fields | {"scores": [score or random.random() for _ in listed]}

    cases = [
        (None, [cat, dog], [([x + 2, 0, x + 22, 20], "cat"), dog]),
        ("missed instances", [cat, dog], [dog]),
        ("extra instances", [cat, dog], [cat, dog, elsewhere]),
        ("wrong object", [cat, dog], [cat, (dog[0], "cat")]),
        ("wrong object", [cat, dog], [elsewhere]),
        ("false presence", [], [elsewhere]),
        ("false absence", [cat], []),
    ]
    planted = [
        Planted(kind, objects(*true), objects(*said, score=0), objects(*true, score=9)) for kind, true, said in cases
    ]
    return [*planted, Planted("no answer", objects(cat), None, objects(cat, score=9))]


def plant(cases, task, seed):
    """Each case one to three times, in a random order, by id."""
    random = np.random.default_rng(seed)
    planted = [case for turn in range(3) for case in cases(random) if turn == 0 or random.random() < 0.5]
    about = {"task": task, "width": WIDTH, "height": HEIGHT}
    tagged = [
        case._replace(
            truth=case.truth | about | {"label": f"class {number % 3}"} if task != "detection" else case.truth | about
        )
        for number, case in enumerate(planted)
    ]
    return {f"s{number}": tagged[at] for number, at in enumerate(random.permutation(len(tagged)))}


def predictions(planted, mended=()):
    """The rows of a prediction file, in which the samples of the kinds `mended` are right."""
    answers = {name: case.right if case.kind in mended else case.answer for name, case in planted.items()}
    return [{"id": name} | answer for name, answer in answers.items() if answer is not None]


def write_project(folder, truths, models, settings=""):
    """`truths` holds each benchmark's rows, and `models` each model's rows by benchmark."""
    for name, rows in truths.items():
        write_rows(folder / f"{name}.jsonl", rows)
    for model, files in models.items():
        for name, rows in files.items():
            write_rows(folder / "predictions" / model / f"{name}.jsonl", rows)
    entries = [
        f'[benchmarks.{name}]\npath = "{name}.jsonl"\n' for name in truths if f"[benchmarks.{name}]" not in settings
    ]
    config = folder / "groundscore.toml"
    config.write_text('inbox = "predictions/{model}/{benchmark}.jsonl"\n' + "".join(entries) + settings)
    return config
