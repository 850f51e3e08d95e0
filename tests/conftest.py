import gc
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pytest

# Before anything imports Prefect: no telemetry, and none of the developer's own servers or history.
os.environ |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ.pop("PREFECT_API_URL", None)
_prefect_home = tempfile.TemporaryDirectory(prefix="groundscore-prefect-")
os.environ["PREFECT_HOME"] = _prefect_home.name


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _frozen_heap():
    """A run collects garbage when it unloads a model, which is slow over all that earlier tests have imported."""
    gc.freeze()


@pytest.fixture
def lab(tmp_path):
    from support import Lab

    return Lab(tmp_path / "lab")


@pytest.fixture
def server():
    from chat_server import ChatServer

    with ChatServer() as running:
        yield running


@pytest.fixture
def chat_lab(lab, server):
    """The lab with a chat model in place of its Python one. Each sample's prompt is its id."""
    for row in lab.truth:
        row["prompt"] = row["id"]
    lab.settings["head"] = ""
    lab.settings["mine"] = f'[models.mine]\nkind = "chat"\nbase_url = "{server.url}"\nmodel = "m"'
    lab.settings["reading"] = 'dialect = "pixels"\nprompt = "{prompt}"'
    lab.save()
    return lab


def _program(name):
    """A skip in CI would pass unseen, so there a missing program fails the test."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on PATH")
    return path


@pytest.fixture(scope="session")
def latex():
    _program("pdflatex")
    _program("pdftotext")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = _program("chromium")
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield running
        running.close()


@pytest.fixture
def visit(browser):
    """Opens a file or an address. Whatever a test does there, no script may fail, and nothing else may be fetched."""
    troubles = []

    def open_page(place, width=1400):
        is_file = isinstance(place, Path)
        url = place.as_uri() if is_file else place
        own = url if is_file else "/".join(url.split("/")[:3]) + "/"
        context = stack.enter_context(browser.new_context(viewport={"width": width, "height": 900}, offline=is_file))
        page = context.new_page()
        page.set_default_timeout(30_000)
        # The explorer answers a bad search with this status, which the browser logs.
        page.on("console", lambda message: "status of 400" in message.text or troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(str(error)))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda one: one.url.startswith((own, "data:")) or troubles.append(one.url))
        page.goto(url)
        if not is_file:
            page.wait_for_selector("body[aria-busy=false]")
        return page

    with ExitStack() as stack:
        yield open_page
    assert troubles == []


@pytest.fixture(scope="session")
def _s3_server(tmp_path_factory):
    import s3_server

    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        s3_server.running(tmp_path_factory.mktemp("s3"), monkeypatch) as system,
    ):
        yield system


@pytest.fixture
def s3(_s3_server, tmp_path):
    """The file system, and a URL that this test has to itself."""
    return _s3_server, f"s3://lab/{tmp_path.name}"


@pytest.fixture(scope="session")
def plugin_site(tmp_path_factory):
    """A folder into which `tests/plugin` is installed."""
    site, package = tmp_path_factory.mktemp("site"), Path(__file__).with_name("plugin")
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--offline", "--no-deps", "--no-cache"]
    subprocess.run([*install, "--python", sys.executable, "--target", site, package], check=True)
    return site


@pytest.fixture
def plugin(plugin_site, monkeypatch):
    """The test plug-in, which this process finds by its entry points until the test ends."""
    from groundscore.models.backends.kinds import BACKENDS
    from groundscore.models.dialects import DIALECTS
    from groundscore.models.predictor import PREDICTORS
    from groundscore.scoring.metrics import METRICS
    from groundscore.scoring.protocols import PROTOCOLS
    from groundscore.scoring.task_kinds import TASKS
    from groundscore.sources.base import SOURCES

    monkeypatch.syspath_prepend(plugin_site)
    for registry in (BACKENDS, DIALECTS, PREDICTORS, METRICS, PROTOCOLS, TASKS, SOURCES):
        monkeypatch.setattr(registry, "_added", {})
        monkeypatch.setattr(registry, "_discovered", False)
    for name in ("ratio", "parrot", "depth", "conventions"):
        import_module(f"tally_plugin.{name}")
    return import_module("tally_plugin")
