import signal
import subprocess
import threading
import time
from collections import Counter

import pytest
from chat_server import DROP, ChatServer, completion, http_error, image_of, text_of
from PIL import Image
from support import COMMAND, block, cli, snapshot, square

from groundscore import GroundscoreError, InputError

KEY = "sk-test-0123456789abcdefghij"


def test_each_fault_gives_its_status_and_only_transient_ones_are_tried_again(chat_lab, server):
    tries, release = Counter(), threading.Event()

    def answer(text, body):
        tries[text] += 1
        faults = {
            "s0": http_error(429, "slow down", retry_after="1") if tries[text] == 1 else None,
            "s1": http_error(500, "oops"),
            "s2": DROP,
            "s4": completion(None),
            "s5": completion("The box is [1, 1,", "length"),
            "s6": completion(None, "content_filter"),
            "s7": http_error(400, "blocked by the content management policy"),
            "s8": http_error(400, "too many tokens"),
            "s9": (200, {"unexpected": True}, {}),
            "s10": completion("[1, 1, 5, 7]", "some new reason"),
        }
        if text == "s3":
            release.wait(30)
        return faults.get(text) or "[1, 1, 5, 7]"

    server.answer = answer
    chat_lab.configure(more="retries = 1\ntimeout = 2")
    with pytest.raises(GroundscoreError, match="5 calls failed"):
        chat_lab.run()
    release.set()
    assert [status for (status,) in chat_lab.sql("SELECT status FROM bench ORDER BY sample_number")] == [
        *("ok", "error", "error", "error", "unparsed", "truncated", "refused", "refused", "error", "error", "ok", "ok")
    ]
    assert {text for text, count in tries.items() if count == 2} == {"s0", "s1", "s2", "s3", "s9"}
    first, second = (request["at"] for request in server.requests if text_of(request["body"]) == "s0")
    assert second - first >= 1
    server.take()
    server.answer = lambda *_: "[1, 1, 5, 7]"
    chat_lab.run()
    assert sorted(server.take()) == ["s1", "s2", "s3", "s9"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [(http_error(401, f"bad key {KEY}"), "refused the key"), (http_error(404, "no"), "knows no model")],
)
def test_a_wrong_key_or_model_stops_at_once_and_counts_against_no_sample(chat_lab, server, monkeypatch, fault, words):
    monkeypatch.setenv("LAB_KEY", KEY)
    server.answer = lambda *_: fault
    chat_lab.configure(more='concurrency = 2\napi_key_env = "LAB_KEY"\n[benchmarks.other]\npath = "truth.jsonl"')
    with pytest.raises(GroundscoreError, match=words) as raised:
        chat_lab.run()
    assert len(server.take()) <= 2
    assert "\n" not in str(raised.value)
    assert KEY not in str(raised.value)
    assert chat_lab.sql("SELECT count(*) FROM scores") == [(0,)]


@pytest.mark.services
def test_the_key_reaches_the_server_and_nothing_else(chat_lab, server, tmp_path):
    server.answer = lambda text, _: {"s0": http_error(500, f"failed for {KEY}"), "s1": f"my key is {KEY}"}.get(
        text, "[]"
    )
    chat_lab.configure(more='api_key_env = "LAB_KEY"\nretries = 0')
    run = cli("run", cwd=chat_lab.folder, env={"LAB_KEY": KEY, "PREFECT_HOME": str(tmp_path / "prefect")}, status=1)
    assert {request["key"] for request in server.requests} == {f"Bearer {KEY}"}
    assert KEY not in run.stdout + run.stderr + str(snapshot(chat_lab.folder))
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]
    assert chat_lab.sql("SELECT reply FROM calls WHERE sample_id = 's1'") == [("my key is [key]",)]


def test_no_other_key_is_ever_sent(chat_lab, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    chat_lab.run()
    assert {request["key"] for request in server.requests} == {"Bearer none"}


@pytest.mark.parametrize(
    ("change", "calls"),
    [
        (
            lambda lab: lab.settings.update(
                reading='dialect = "qwen2.5-vl"\nprompt = "{prompt}"\nset = {max_pixels = 9999}'
            ),
            0,
        ),
        (lambda lab: lab.settings.update(benchmark=lab.settings["benchmark"] + '\nprotocol = "refcoco"'), 0),
        (lambda lab: lab.truth[0].update(mask=square(0, 0, 9, 9), label="cup"), 0),
        (lambda lab: lab.settings.update(more="timeout = 9\nconcurrency = 1\ntemperature = 0\nmax_side = 99"), 0),
        (lambda lab: lab.settings.update(more='headers = {a = "b"}\nquery = {c = "d"}\nstop_after_failures = 2'), 0),
        (
            lambda lab: lab.settings.update(
                mine=lab.settings["mine"].replace("/v1", "/moved/v1").replace(".mine", ".new")
            ),
            0,
        ),
        (lambda lab: lab.truth[0].update(prompt="another"), 1),
        (lambda lab: Image.fromarray(block(0, 0, 5, 5)).save(lab.folder / "images/1.png"), 3),
        (lambda lab: lab.settings.update(reading='dialect = "pixels"\nprompt = "Find {prompt}"'), 12),
        (lambda lab: lab.settings.update(mine=lab.settings["mine"].replace('"m"', '"n"')), 12),
        *[
            (lambda lab, line=line: lab.settings.update(more=line), 12)
            for line in (
                "version = 2",
                "temperature = 1",
                "seed = 1",
                "max_tokens = 9",
                "max_side = 5",
                'system = "x"',
                "extra_body = {top_p = 0.5}",
                'omit = ["temperature"]',
                'detail = "high"',
                "thinking = false",
            )
        ],
    ],
)
def test_a_call_is_made_again_only_if_it_would_differ(chat_lab, server, change, calls):
    chat_lab.run()
    server.take()
    change(chat_lab)
    chat_lab.save()
    assert chat_lab.run()[1] == len(server.take()) == calls
    assert snapshot(chat_lab.folder) == chat_lab.fresh_snapshot()


def test_one_identity_at_two_urls_is_refused_until_a_version_tells_them_apart(chat_lab):
    with ChatServer(lambda *_: "[]") as other:
        chat_lab.configure(more=f'[models.twin]\nfrom = "mine"\nbase_url = "{other.url}"')
        with pytest.raises(InputError, match="own `version`"):
            chat_lab.run()
        chat_lab.configure(version='version = "tuned"')
        chat_lab.run()
    assert chat_lab.sql("SELECT DISTINCT model, reply FROM calls ORDER BY ALL") == [
        ("mine", "[1, 1, 5, 7]"),
        ("twin", "[]"),
    ]


def test_images_are_resized_here_and_pixels_are_scaled_back(chat_lab, server):
    server.answer = lambda *_: "[0, 0, 1, 3]"
    chat_lab.configure(more="max_side = 5\nprice = {input = 2, output = 10}")
    chat_lab.run()
    assert image_of(server.requests[0]["body"]).size == (5, 5)
    assert chat_lab.sql("SELECT iou FROM bench WHERE sample_id = 's0'") == [(1,)]
    stored = "SELECT DISTINCT sent_width, finish_reason, input_tokens, output_tokens, cost, seconds > 0 FROM calls"
    assert chat_lab.sql(stored) == [(5, "stop", 100, 10, pytest.approx(0.0003), True)]


def test_choices_further_images_exemplars_and_regions_reach_the_model(chat_lab, server):
    chat_lab.truth = [
        {
            "id": "q", "image": "images/0.png", "images": ["images/1.png"], "prompt": "Which {x}?", "answer": "B",
            "choices": ["cat", "dog"], "input_boxes": [1, 2, 3, 4], "input_points": [[5, 6]],
            "exemplars": [{"image": "images/2.png", "mask": square(2, 2, 5, 5)}],
        }
    ]  # fmt: skip
    server.answer = lambda *_: "The answer is dog."
    chat_lab.configure(reading='dialect = "gemini"\nprompt = \'{prompt} Reply as {"a": 1}\'')
    chat_lab.run()
    assert len(server.requests[0]["body"]["messages"][0]["content"]) == 4
    (text,) = server.take()
    for words in ('Which {x}? Reply as {"a": 1}', "A. cat\nB. dog", "[200, 100, 400, 300]", "[600, 500]", "outlined"):
        assert words in text
    assert chat_lab.sql("SELECT correct FROM bench") == [(True,)]


def test_a_missing_dialect_is_refused_before_any_call(chat_lab, server):
    chat_lab.configure(reading="")
    assert "dialect" in cli("run", "--direct", cwd=chat_lab.folder, status=1).stderr
    assert not server.requests


def test_concurrency_and_rate_are_bounded(chat_lab, server):
    server.answer = lambda *_: time.sleep(0.15) or "[]"
    chat_lab.configure(more="concurrency = 3")
    chat_lab.run()
    assert server.most_active == 3
    server.take()
    started = time.time()
    chat_lab.configure(more="requests_per_minute = 600\nseed = 1")
    chat_lab.run()
    assert max(request["at"] for request in server.requests) - started >= 1.1


def test_too_many_planned_calls_stop_the_run_before_the_first(chat_lab, server):
    chat_lab.configure(more="[budget]\nmax_calls = 11")
    assert "max_calls = 12" in cli("run", "--direct", cwd=chat_lab.folder, status=1).stderr
    assert not server.requests
    assert chat_lab.run(limit=9)[1] == 9


def test_the_cost_limit_holds_over_the_stores_life_and_leaves_the_rest_pending(chat_lab, server):
    for limit, calls in ((5, 5), (5, 0), (8, 3)):
        chat_lab.configure(more=f"price = {{input = 10000}}\n[budget]\nmax_cost = {limit}")
        with pytest.raises(GroundscoreError, match="budget ran out"):
            chat_lab.run()
        assert len(server.take()) == calls
    assert chat_lab.sql("SELECT status, count(*) FROM bench GROUP BY ALL ORDER BY ALL") == [("ok", 8), ("pending", 4)]
    assert chat_lab.sql("SELECT sum(cost) FROM runs") == [(8,)]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.services
def test_an_interrupted_run_loses_at_most_the_last_moments(chat_lab, server, stop):
    chat_lab.truth = [chat_lab.truth[0] | {"id": n, "prompt": f"p{n}"} for n in range(100)]
    server.answer = lambda *_: time.sleep(0.2) or "[1, 1, 5, 7]"
    chat_lab.configure(more="concurrency = 4")
    # A shell's background job inherits an ignored SIGINT.
    process = subprocess.Popen(
        [*COMMAND, "run", "--direct"], cwd=chat_lab.folder, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )  # fmt: skip
    while len(server.requests) < 70 and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(stop)
    safe_until = time.time() - 2 if stop == signal.SIGKILL else float("inf")
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    kept = {text_of(r["body"]) for r in server.requests if r["answered"] and r["answered"] < safe_until}
    server.take()
    server.answer = lambda *_: "[1, 1, 5, 7]"
    chat_lab.run()
    assert len(kept) > 20
    assert not kept & set(server.take())
    assert snapshot(chat_lab.folder) == chat_lab.fresh_snapshot()


@pytest.mark.parametrize(
    ("dialect", "size_wh", "sent_wh"), [("claude", (1920, 1080), (1456, 819)), ("seg-zero", (64, 48), (840, 840))]
)
def test_a_model_that_needs_a_size_is_sent_it(chat_lab, server, dialect, size_wh, sent_wh):
    def answer(text, body):
        width, height = image_of(body).size
        return str([0, 0, width / 2, height]) if (width, height) == sent_wh else "wrong size"

    Image.new("RGB", size_wh).save(chat_lab.folder / "images" / "0.png")
    box = [0, 0, size_wh[0] / 2, size_wh[1]]
    chat_lab.truth = [{"id": "s0", "image": "images/0.png", "prompt": "the left half", "boxes": box}]
    chat_lab.settings["reading"] = f'dialect = "{dialect}"'
    chat_lab.save()
    server.answer = answer
    chat_lab.run()
    assert chat_lab.sql("SELECT box_iou FROM scores") == [(1,)]
