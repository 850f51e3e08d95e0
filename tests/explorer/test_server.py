"""What the explorer's server answers, and what it refuses."""

import io
import shutil
import signal
import subprocess
from pathlib import Path

import exploring
import httpx2
import psutil
import pytest
from PIL import Image
from support import COMMAND, quietly

import groundscore
from groundscore.explorer import results, serving

SHAPES = {"benchmark": "shapes", "model": "left"}


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    return exploring.Gallery(tmp_path_factory.mktemp("gallery"))


@pytest.fixture(scope="module")
def client(gallery):
    with (
        exploring.running(gallery.folder) as address,
        httpx2.Client(base_url=address, trust_env=False, timeout=60) as made,
    ):
        yield made


def found(client, **search):
    response = client.get("api/ids", params=SHAPES | search)
    return response.text.split() if response.is_success else response.json()["error"]


def test_the_command_prints_its_address_and_listens_on_loopback_alone(gallery):
    command = [*COMMAND, "explore", "--port", "0"]
    with subprocess.Popen(
        command, cwd=gallery.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            address = child.stdout.readline().strip()
            assert "groundscore" in httpx2.get(address, trust_env=False, timeout=60).text
            sockets = psutil.Process(child.pid).net_connections()
            (listening,) = (one.laddr for one in sockets if one.status == psutil.CONN_LISTEN)
            assert address == f"http://{listening.ip}:{listening.port}/" and listening.ip == "127.0.0.1"
            with pytest.raises(groundscore.InputError, match="Choose another"):
                serving.listen(listening.port)
        finally:
            child.send_signal(signal.SIGINT)
        assert (child.wait(30), "Traceback" in child.stderr.read()) == (0, False)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:8750"},
        {"Host": "localhost.example"},
        {"Host": "localhost:80@other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
    ids=str,
)
def test_other_sites_and_host_names_are_refused(gallery, client, headers):
    assert client.get("api/samples", params=SHAPES, headers=headers).status_code == 403
    note = {"benchmark": "shapes", "id": "s1", "excluded": True}
    assert client.post("api/notes", json=note, headers=headers).status_code == 403
    assert not list(gallery.folder.glob("*.txt"))


def test_its_own_page_is_answered_through_a_tunnel_but_a_form_cannot_write(client):
    tunnelled = {"Host": "localhost:9000", "Origin": "http://localhost:9000", "Sec-Fetch-Site": "same-origin"}
    assert client.get("api/samples", params=SHAPES, headers=tunnelled).json()["total"] == 60
    page = client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert page.is_success and "frame-ancestors 'none'" in page.headers["content-security-policy"]
    note = '{"benchmark": "shapes", "id": "s1", "excluded": true}'
    assert client.post("api/notes", content=note, headers={"Content-Type": "text/plain"}).status_code == 403
    assert "has no sample" in client.post("api/notes", json={"benchmark": "shapes", "id": "x", "excluded": True}).text


def test_its_sql_reads_and_writes_no_file(gallery, client):
    project, stolen = gallery.folder / "groundscore.toml", gallery.folder / "copy.csv"
    for condition in (
        f"EXISTS (FROM read_text('{project}'))",
        f"EXISTS (FROM read_blob('{gallery.folder}/store/results.duckdb'))",
        f"EXISTS (FROM '{gallery.folder}/shapes.jsonl')",
        f"EXISTS (FROM glob('{gallery.folder}/*'))",
        f"EXISTS (FROM query('FROM read_text(''{project}'')'))",
    ):
        assert "Permission Error" in found(client, where=condition)
    for condition in (f"true); COPY scores TO '{stolen}'; SELECT (1", "true) OR (true", "true; SET threads = 1"):
        assert "SQL condition" in found(client, where=condition)
    assert not stolen.exists()
    assert found(client, find="') OR true --") == found(client, tag="domain=' OR true --") == []
    assert "unknown model" in found(client, model="left' OR '' = '")


def test_a_search_that_takes_too_long_is_stopped(client, monkeypatch):
    monkeypatch.setattr(results, "LONGEST_QUERY_S", 0.5)
    assert "Simplify" in found(client, where="(SELECT sum(hash(range)) FROM range(100_000_000_000)) > 0")


def test_only_the_samples_own_images_are_served(gallery, client):
    asked = {"benchmark": "shapes", "id": "s1", "name": "image"}
    assert Image.open(io.BytesIO(client.get("api/photo", params=asked).content)).size == (80, 60)
    for change in ({"name": "../groundscore.toml"}, {"name": "2.png"}, {"id": "../1.png"}, {"benchmark": ".."}):
        assert client.get("api/photo", params=asked | change).status_code == 400
    for path in ("groundscore.toml", "1.png", "store/results.duckdb", "%2e%2e/groundscore.toml", "assets/index.html"):
        assert client.get(path).status_code == 404
    (gallery.folder / "5.png").write_text("a secret")
    refused = client.get("api/photo", params=asked | {"id": "s5"})
    assert "not an image" in refused.text and "secret" not in refused.text


@pytest.mark.parametrize(
    ("search", "condition"),
    [
        ({"outcome": "missing"}, "sample_id = 's7'"),
        ({"outcome": "right"}, "iou >= 0.5"),
        ({"outcome": "failed by all"}, "sample_id IN (SELECT sample_id FROM shapes GROUP BY 1 HAVING max(iou) < 0.5)"),
        ({"tag": "domain="}, "domain IS NULL"),
        ({"tag": ["domain=it's=odd", "hard=false"]}, "domain = 'it''s=odd' AND NOT hard"),
        ({"find": "LEFT SAW S5"}, "sample_id LIKE 's5%'"),
        ({"find": "at night"}, "domain = 'street, at night'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_search_finds_what_sql_does(gallery, client, search, condition):
    expected = gallery.sql(f"SELECT sample_id FROM shapes WHERE model = 'left' AND {condition} ORDER BY sample_number")
    assert found(client, order="listed", **search) == expected != []


def test_a_metric_orders_by_its_own_statistic_and_keeps_to_its_samples(gallery, client):
    by_box = (
        "SELECT sample_id FROM shapes WHERE model = 'left' ORDER BY box_iou DESC, status = 'ok' DESC, sample_number"
    )
    assert found(client, metric="box_prec@0.5", order="best") == gallery.sql(by_box)
    assert found(client, benchmark="mixed", metric="accuracy", order="listed") == ["crowd", "quiz"]


def test_a_released_store_asks_for_one_run_and_then_shows(tmp_path):
    shutil.unpack_archive(Path(__file__).parent.parent / "store" / "format-1.zip", tmp_path)
    with exploring.running(tmp_path) as address, httpx2.Client(base_url=address, trust_env=False, timeout=60) as client:
        assert "groundscore run" in client.get("api/project").json()["error"]
        assert quietly(groundscore.run, direct=True)["predicted"] == 0
        page = client.get("api/samples", params={"benchmark": "shapes", "model": ["filed", "chat"]}).json()
    assert page["total"] == 3 and sum("masks" in sample["answers"][0] for sample in page["samples"]) == 2
