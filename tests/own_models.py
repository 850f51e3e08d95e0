"""Users' own models for tests: in the lab's project, or as a bare backend, which is much quicker."""

import json
import os
import shutil
import subprocess
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from pycocotools import mask as coco
from support import quietly

import groundscore
from groundscore.files.inputs import Files
from groundscore.files.media import Media
from groundscore.models.backends.backend import TrySingly
from groundscore.models.backends.python_code import PythonCode
from groundscore.models.local import resident
from groundscore.models.requests import Photo, Request
from groundscore.schemas.settings import ModelSettings
from groundscore.store.journal import Journal
from groundscore.store.store import Store

HEAD = """\
import ctypes, os, sys, time
from pathlib import Path

def note(*words):
    with open(Path(__file__).with_name("asked.log"), "a") as log:
        log.write("-".join(map(str, words)) + "\\n")

def segfault():
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)
"""


def write_model(folder, source, name="lab_model.py"):
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEAD + textwrap.dedent(source))


def use(lab, source, *keys, reference="lab_model:predict"):
    """Make this the lab's only model."""
    if source is not None:
        write_model(lab.folder, source)
    lab.settings["head"] = ""
    lab.settings["mine"] = "\n".join([f'[models.mine]\nkind = "python"\ncallable = "{reference}"', *keys])
    lab.save()


def run(lab):
    return quietly(groundscore.run, lab.config, direct=True)


def journalled(lab):
    """The replies of all identities."""
    store = Store(str(lab.folder / "store"))
    return [reply for name in store.blobs.names("journal") for reply in Journal(store, name).all_replies()]


def noted(folder="."):
    return Path(folder, "asked.log").read_text().split()


def media():
    return Media(Files(str(Path.cwd())), Store(str(Path.cwd() / "store")))


def write_photo(name="photo.png", **options):
    """Synthetic noise of 6 x 4 pixels."""
    pixels = np.random.default_rng(list(name.encode())).integers(0, 255, (4, 6, 3), np.uint8)
    Image.fromarray(pixels).save(name, **options)
    return pixels


def request(name="a", image="photo.png", **fields):
    """By default for the image of `write_photo`."""
    usual = dict.fromkeys(("prompt", "choices", "label", "input_points", "input_boxes"))
    usual |= {"task": "segmentation", "width": 6, "height": 4, "exemplars": [], "_further": []}
    return Request(id=name, _photo=Photo(image, media(), (6, 4)), **(usual | fields))


def backend_for(source, **keys):
    """Its project is the working folder."""
    if source is not None:
        write_model(".", source)
    return PythonCode(ModelSettings(kind="python", **({"callable": "lab_model:predict"} | keys)), media())


@contextmanager
def started(backend):
    try:
        backend.start()
        yield backend
    finally:
        backend.stop()
        resident.unload()


def ask(backend, *requests):
    """The replies to one batch. A request may be given by its id."""
    requests = [request(one) if isinstance(one, str) else one for one in requests]
    try:
        return backend.execute([next(backend.script(one)) for one in requests])
    except TrySingly:
        return [ask(backend, one)[0] for one in requests]


def fields(reply):
    assert reply.error is None, reply.error
    return json.loads(reply.reply)


def decoded(rle):
    return coco.decode({"size": rle["size"], "counts": rle["counts"].encode()}).astype(bool)


def python_3_8():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in filter(None, [shutil.which("python3.8"), *pyenv.glob("versions/3.8*/bin/python")]):
        # pyenv puts a stand-in on PATH for each version, whether or not it is selected.
        if subprocess.run([python, "--version"], capture_output=True).returncode == 0:
            return python
    pytest.skip("needs Python 3.8, on PATH or under pyenv")


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
