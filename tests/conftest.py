import os
import tempfile

import pytest

# Before anything imports Prefect: no telemetry, and none of the developer's own servers or history.
os.environ |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ.pop("PREFECT_API_URL", None)
_prefect_home = tempfile.TemporaryDirectory(prefix="groundscore-prefect-")
os.environ["PREFECT_HOME"] = _prefect_home.name


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
