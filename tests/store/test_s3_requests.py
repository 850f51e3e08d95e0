"""A run with nothing to do asks S3 as much for many models as for few, and still sees every change."""

import json

import numpy as np
import pytest
import s3_server
from support import quietly, write_rows

import groundscore
from groundscore.files.inputs import list_files, stamp
from groundscore.files.s3_listings import sharing_listings

pytestmark = pytest.mark.services


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """The file system, the requests so far, and a URL that this test has to itself."""
    with s3_server.counting(monkeypatch) as (system, requests):
        yield system, requests, f"s3://lab/{tmp_path.name}"


def _rows(count):
    return json.dumps({"id": "a", "count": count}).encode()


def _run(folder):
    return quietly(groundscore.run, folder, direct=True)["scored"]


def _project(folder, system, url, models, *, in_an_inbox=True):
    write_rows(folder / "truth.jsonl", [{"id": "a", "count": 0}])
    lines = [f'store = "{url}/store"']
    if in_an_inbox:
        lines.append(f'inbox = "{url}/in/{{model}}/{{benchmark}}.jsonl"')
    for model in range(models):
        system.pipe_file(f"{url}/in/m{model}/b.jsonl", _rows(model))
        if not in_an_inbox:
            lines.append(f'[models.m{model}]\nkind = "files"\npath = "{url}/in/m{model}/b.jsonl"')
    (folder / "groundscore.toml").write_text("\n".join([*lines, '[benchmarks.b]\npath = "truth.jsonl"']))


@pytest.mark.parametrize("in_an_inbox", [True, False])
def test_further_prediction_files_add_no_request_and_their_changes_are_seen(bucket, tmp_path, in_an_inbox):
    system, requests, url = bucket
    counts = []
    for models in (2, 5):
        _project(tmp_path, system, url, models, in_an_inbox=in_an_inbox)
        assert _run(tmp_path)
        requests.clear()
        assert _run(tmp_path) == 0
        counts.append(len(requests))
    assert counts[0] == counts[1]
    system.pipe_file(f"{url}/in/m4/b.jsonl", _rows(9))
    assert _run(tmp_path) == 1


def test_further_chat_models_add_no_request_and_a_lost_journal_is_seen(bucket, chat_lab, server):
    system, requests, url = bucket
    counts = []
    for names in ([], ["second", "third"]):
        entries = {name: f'[models.{name}]\nfrom = "mine"\nmodel = "{name}"' for name in names}
        chat_lab.configure(head=f'store = "{url}"', **entries)
        assert _run(chat_lab.folder)
        requests.clear()
        assert _run(chat_lab.folder) == 0
        counts.append(len(requests))
    assert counts[0] == counts[1]
    server.take()
    system.rm(system.ls(f"{url}/journal")[0], recursive=True)
    _run(chat_lab.folder)
    assert len(server.take()) == 12


def test_a_lost_file_of_stamps_is_written_again_though_it_has_a_copy(bucket, tmp_path):
    system, _, url = bucket
    _project(tmp_path, system, url, 1)
    _run(tmp_path)
    system.rm(f"{url}/store/data/seen", recursive=True)
    _run(tmp_path)
    assert len(system.ls(f"{url}/store/data/seen")) == 2


def test_shared_listings_answer_as_the_server_does(bucket):
    system, requests, url = bucket
    for key in ("a/1.png", "a/b/2 +%.png", "a/.hidden/3", "a/marked/", "a/", "ab/4", "5"):
        system.call_s3("put_object", Bucket="lab", Key=f"{url.removeprefix('s3://lab/')}/{key}", Body=b"")
    places = [f"{url}/{name}" for name in ("a", "a/1.png", "a/b", "a/b/2 +%.png", "a/marked", "a/1", "ab", "5", "c/d")]

    def answers(place):
        return stamp(place), list_files(place, deep=False), list_files(place, deep=True)

    expected = {place: answers(place) for place in places}
    for seed in range(5):
        requests.clear()
        with sharing_listings():
            assert {
                place: answers(place) for place in np.random.default_rng(seed).permutation(places).tolist()
            } == expected
        assert len(requests) < 15


def test_a_folder_of_many_pages_is_listed_only_as_far_as_that_pays(bucket, monkeypatch):
    system, requests, url = bucket
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "20")
    files = [f"{url}/{number:03}" for number in range(100)]
    system.pipe(dict.fromkeys(files, b""))
    expected = stamp(files[0])
    for wanted, most_requests in ((files[-4:], 5), (files, 40)):
        requests.clear()
        with sharing_listings():
            assert set(map(stamp, wanted)) == {expected}
            assert len(requests) <= most_requests
            assert stamp(f"{url}/absent") is None
