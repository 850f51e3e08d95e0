"""How a store and a run grow with the number of models."""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

from measuring import GROUNDSCORE, in_turns, process, show, standing_server

import groundscore

_SAMPLES = 200


def _project_of(models, folder):
    def write(path, counts):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps({"id": id_, "count": count}) + "\n" for id_, count in enumerate(counts)))

    write(folder / "truth.jsonl", (id_ % 9 for id_ in range(_SAMPLES)))
    for model in range(models):
        write(folder / f"in/model{model:03}/b.jsonl", ((id_ + model) % 7 for id_ in range(_SAMPLES)))
    project = 'inbox = "in/{model}/{benchmark}.jsonl"\n[benchmarks.b]\npath = "truth.jsonl"'
    (folder / "groundscore.toml").write_text(project)
    return folder


def _first_run(folder, api=None):
    shutil.rmtree(folder / "store", ignore_errors=True)
    arguments = ["run", "--output", "json", *([] if api else ["--direct"])]
    return process(*GROUNDSCORE, *arguments, cwd=folder, env=api and {"PREFECT_API_URL": api})


def _sizes(folder):
    """The bytes of the commits, and of the data, after one run."""
    _first_run(folder)
    return [sum(file.stat().st_size for file in (folder / "store" / name).rglob("*.*")) for name in ("commits", "data")]


def _whole_store(folder):
    """The bytes of all its files, and their number."""
    sizes = [file.stat().st_size for file in (folder / "store").rglob("*") if file.is_file()]
    return sum(sizes), len(sizes)


def _stores_on_the_way(folder):
    """After 30 and after 300 models, with a run for each. The runs share this process, since none is timed."""
    (_project_of(300, folder) / "in").rename(folder / "later")
    (folder / "in").mkdir()
    for number, model in enumerate(sorted((folder / "later").iterdir()), 1):
        model.rename(folder / "in" / model.name)
        assert groundscore.run(folder, direct=True)["scored"] == _SAMPLES
        if number in (30, 300):
            yield _whole_store(folder)


def _show_stores(how, few, many):
    detail = f"{many[0] / 1e6:.1f} and {few[0] / 1e6:.1f} MB"
    show(f"bytes of the store with 300 models {how}, over 30", many[0] / few[0], detail, 12, 10, lower_is_better=True)
    show("the number of its files", many[1] / few[1], f"{many[1]:,} and {few[1]:,}", 12, 10, lower_is_better=True)


def _through_prefect(folder):
    with standing_server(folder / "prefect") as api:
        direct, served = in_turns(partial(_first_run, folder), partial(_first_run, folder, api))
    assert json.loads(direct.output) == json.loads(served.output)
    detail = f"{served.seconds:.1f} and {direct.seconds:.1f} s"
    ratio = served.seconds / direct.seconds
    show("300 models through a standing server, over --direct", ratio, detail, 2, lower_is_better=True)


def measure():
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (_project_of(models, Path(scratch, str(models))) for models in (30, 300))
        (few, _), (many, data) = _sizes(small), _sizes(large)
        detail = f"{many / 1e6:.2f} and {few / 1e6:.2f} MB, for {data / 1e6:.1f} MB of data"
        show("bytes of commits with 300 models, over 30", many / few, detail, 12, 10, lower_is_better=True)
        _show_stores("in one run", _whole_store(small), _whole_store(large))
        _show_stores("in a run each", *_stores_on_the_way(Path(scratch, "one by one")))
        _through_prefect(large)
