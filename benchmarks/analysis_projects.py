"""Seeded projects with many checkpoints, many tags or many classes, each with its results stored."""

import shutil

import numpy as np
import orjson
from generate import DOMAINS, FOLDER, blobs
from measuring import GROUNDSCORE, process

SAMPLES = 3_000
RUNS = ("base", "wide", "long")
_THREE_MODELS = {run: 0.1 + 0.05 * number for number, run in enumerate(RUNS)}  # With their rates of error.
_TAGGED_SAMPLES = 10_000
_SIZE_WH = (160, 120)
_TRACINGS = 4  # Of each true mask. A model answers with one of them, or with another sample's.


def _write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))


def _tags(random, samples, count):
    """The domain, and further tags of two to four values."""
    tags = {"domain": [DOMAINS[at] for at in random.integers(len(DOMAINS), size=samples)]}
    for number in range(1, count):
        tags[f"tag{number:02}"] = [f"v{value}" for value in random.integers(2 + number % 3, size=samples)]
    return tags


def _write_masks(folder, error_rates, tags, hardness=1):
    """The benchmark `masks`. Every model errs twice as often on the aerial images."""
    random, samples = np.random.default_rng(0), len(tags["domain"])
    true, *traced = blobs(random, samples, *_SIZE_WH, (0.03, 0.4), _TRACINGS)
    truth = (
        {"id": at, "image": f"{at // 2}.jpg", "prompt": f"part {at}", "mask": mask}
        | {name: values[at] for name, values in tags.items()}
        for at, mask in enumerate(true)
    )
    _write(folder / "masks.jsonl", truth)
    hardness = hardness * np.where(np.array(tags["domain"]) == "aerial", 2, 1)
    for model, rate in error_rates.items():
        is_wrong = random.random(samples) < rate * hardness
        targets = np.where(is_wrong, random.integers(samples, size=samples), np.arange(samples)).tolist()
        tracings = random.integers(_TRACINGS, size=samples).tolist()
        answers = ({"id": at, "mask": traced[tracings[at]][target]} for at, target in enumerate(targets))
        _write(folder / "in" / model / "masks.jsonl", answers)


def _write_counts(folder, error_rates, tags):
    random, samples = np.random.default_rng(0), len(tags["domain"])
    true = random.integers(20, size=samples)
    truth = (
        {"id": at, "count": count} | {name: values[at] for name, values in tags.items()}
        for at, count in enumerate(true.tolist())
    )
    _write(folder / "counts.jsonl", truth)
    for model, rate in error_rates.items():
        counts = true + (random.random(samples) < rate) * random.integers(1, 5, size=samples)
        _write(folder / "in" / model / "counts.jsonl", ({"id": at, "count": n} for at, n in enumerate(counts.tolist())))


def _project(name, write, inbox, benchmarks):
    """The folder of a project whose files `write` makes once. The run stores whatever is not stored yet."""
    folder = FOLDER / "analyses" / name
    if not (folder / "groundscore.toml").exists():
        print(f"generating {name}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        write(folder)
        entries = (f'[benchmarks.{one}]\npath = "{one}.jsonl"\n{keys}' for one, keys in benchmarks.items())
        (folder / "groundscore.toml").write_text("\n".join([f'inbox = "in/{inbox}/{{benchmark}}.jsonl"', *entries]))
    process(*GROUNDSCORE, "run", "--direct", cwd=folder)
    return folder


def with_checkpoints(count):
    """Three training runs, which learn at different rates and then overfit, on masks and on counts."""
    error_rates = {}
    for number, run in enumerate(RUNS):
        steps = count // len(RUNS)
        for step in range(1, steps + 1):
            done = step / steps
            rate = 0.08 + 0.03 * number + 0.35 * np.exp(-(9 - 3 * number) * done) + 0.1 * (2 - number) * done**3
            error_rates[f"{run}/{step * 50_000 // steps}"] = rate

    def write(folder):
        tags = _tags(np.random.default_rng(1), SAMPLES, 3)
        _write_masks(folder, error_rates, tags)
        _write_counts(folder, error_rates, tags)

    by_domain = 'by = ["domain"]'
    return _project(f"checkpoints-{count}", write, "{model}/{step}", {"masks": by_domain, "counts": by_domain})


def with_tags(count):
    """Only the domain bears on how the models do."""

    def write(folder):
        _write_masks(folder, _THREE_MODELS, _tags(np.random.default_rng(1), _TAGGED_SAMPLES, count))

    return _project(f"tags-{count}", write, "{model}", {"masks": ""})


def with_telling_tags(count):
    """Every tag goes with how hard a sample is, so that many subgroups are weak and must be resampled."""

    def write(folder):
        random = np.random.default_rng(1)
        tags, hardness = _tags(random, _TAGGED_SAMPLES, 1), 2 * random.random(_TAGGED_SAMPLES)
        for number in range(1, count):
            levels = (hardness + 2 * random.random(_TAGGED_SAMPLES)) * 3 // 4
            tags[f"tag{number:02}"] = [f"v{level:.0f}" for level in levels]
        _write_masks(folder, _THREE_MODELS, tags, hardness)

    return _project(f"telling-tags-{count}", write, "{model}", {"masks": ""})


def with_classes():
    """48,000 samples of 1,200 classes, each in one of 100 groups at random."""

    def write(folder):
        random, samples = np.random.default_rng(1), 48_000
        tags = _tags(random, samples, 1)
        tags["label"] = [f"class{number}" for number in random.integers(1_200, size=samples)]
        tags["site"] = [f"site{number}" for number in random.integers(100, size=samples)]
        _write_masks(folder, {"base": 0.1, "wide": 0.15}, tags)

    return _project("classes", write, "{model}", {"masks": ""})
