"""Models with `python`, in environments that have no groundscore."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
from own_models import ask, backend_for, fields, python_3_8, request, run, started, use, write_model, write_photo
from PIL import Image
from support import block

from groundscore import GroundscoreError, InputError


def bare_environment(folder):
    """Returns the folder of its packages."""
    venv.create(folder, symlinks=True)
    return next(Path(folder).glob("lib/python*/site-packages"))


def test_the_environment_is_the_models_own(monkeypatch):
    bare_environment("envs/mine")
    for name in ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV"):
        monkeypatch.setenv(name, "/ours")
    source = """
        import shutil
        def predict(request):
            request.id == "looks" and request.image
            return {"answer": [sys.prefix, shutil.which("python"), "/ours" in os.environ.values()]}
    """
    write_photo()
    prefix = str(Path("envs/mine").absolute())
    with started(backend_for(source, python="envs/mine/bin/python")) as model:
        assert fields(*ask(model, "a"))["answer"] == [prefix, f"{prefix}/bin/python", False]
        with pytest.raises(InputError, match="needs NumPy and Pillow: No module named 'PIL'"):
            ask(model, request("looks"))
    monkeypatch.setenv("PATH", f"envs/mine/bin{os.pathsep}{os.environ['PATH']}")
    with started(backend_for(source, python="python3")) as model:
        assert fields(*ask(model, "a"))["answer"][0] == prefix


def test_a_module_installed_only_there_is_followed_and_an_idle_run_starts_no_process(lab, monkeypatch):
    sites = [bare_environment(lab.folder / name) for name in ("one", "two")]
    for count, site in enumerate(sites):
        write_model(site, "note('imported')", "lisa/__init__.py")
        write_model(site, f"def predict(request): return {{'count': {count}}}", "lisa/net.py")
    use(lab, None, 'python = "one/bin/python"', reference="lisa.net:predict")
    run(lab)
    assert (sites[0] / "lisa/asked.log").read_text() == "imported\n"
    with monkeypatch.context() as patch:
        patch.delattr(subprocess, "Popen")
        assert not any(run(lab).values())
    use(lab, None, 'python = "two/bin/python"', reference="lisa.net:predict")
    run(lab)
    assert lab.sql("SELECT DISTINCT count FROM predictions") == [(1,)]
    shutil.copy(sites[0] / "lisa/net.py", sites[1] / "lisa/net.py")
    assert run(lab)["predicted"] == 0
    assert lab.sql("SELECT DISTINCT count FROM predictions") == [(0,)]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"python": "envs/gone/bin/python"}, '`python` names "envs/gone/bin/python", which is no program in'),
        ({"python": "python0.1"}, "no command on PATH"),
        ({"python": "false"}, "exited with status 1 while it loaded the model"),
        ({"python": "false", "callable": "lisa:predict"}, 'failed while it looked for the module "lisa"'),
        ({"python": sys.executable, "callable": "lisa:predict"}, '"lisa" is neither in'),
        ({"python": sys.executable, "in_process": True}, "Remove one"),
    ],
)
def test_a_wrong_python_stops_the_model(keys, said):
    with pytest.raises(GroundscoreError, match=said), started(backend_for("", **keys)):
        pass


@pytest.mark.services
def test_a_model_on_python_3_8_and_numpy_1_is_scored_with_its_masks(lab):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], lab.folder / "envs/old/bin/python"
    subprocess.run([*uv, "venv", "--python", python_3_8(), lab.folder / "envs/old"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "numpy", "pillow"], check=True)
    source = """
        import importlib.util, multiprocessing
        import numpy as np
        assert sys.version_info[:2] == (3, 8) and np.__version__ < "2" and not importlib.util.find_spec("groundscore")

        def bright(request):
            return np.asarray(request.image.convert("L")) > 100

        def predict(request, since):
            if request.id == "s4":
                segfault()
            if request.id == "s5":
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    return {"mask": pool.apply(bright, [request]), "input_tokens": np.int64(since.year)}
            return {"mask": bright(request), "input_tokens": np.int64(since.year)}
    """
    del lab.truth[10:]
    use(lab, source, 'python = "envs/old/bin/python"', "args = { since = 2024-02-29T08:00:00Z }")
    with pytest.raises(GroundscoreError, match="1 call failed: the model's process crashed with SIGSEGV"):
        run(lab)
    expected = {}
    for number in set(range(10)) - {4}:
        said = np.asarray(Image.open(lab.folder / f"images/{number // 3}.png")) > 100
        true = block(0, 0, 2 + number % 7, 6)
        expected[f"s{number}"] = (said & true).sum() / (said | true).sum()
    assert dict(lab.sql("SELECT sample_id, iou FROM bench WHERE status = 'ok'")) == pytest.approx(expected)
    assert lab.sql("SELECT sum(input_tokens) FROM calls") == [(9 * 2024,)]
