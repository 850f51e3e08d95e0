"""What a Python model reports beside its answer."""

import numpy as np
import pytest
from own_models import fields, media, use
from support import with_warnings

import groundscore
from groundscore.models.returned_answers import AnswerReader


def read(answer, **mapping):
    reader = AnswerReader(mapping, media())
    return reader.reply(answer, "segmentation"), reader.warnings()


def test_tokens_cost_and_extra_reach_sql_and_an_unknown_key_is_told_once(lab):
    source = """
        def predict(request):
            usage = {"input_tokens": 1000, "cached_tokens": 400, "output_tokens": 10, "reasoning": "hm"}
            if request.id == "s0":
                usage["cost"] = 0.5
            return {"boxes": [0, 0, 5, 5], "extra": {"tools": ["zoom", request.id]}, "steps": 3, **usage}
    """
    use(lab, source, "price = { input = 10, cached_input = 1, output = 100 }")
    said = with_warnings(groundscore.run, lab.config, direct=True)[1]
    assert said.count("the key 'steps', which is not read. Put it in `extra`") == 1
    columns = "input_tokens, cached_tokens, output_tokens, reasoning, extra ->> '$.tools[1]', cost"
    assert lab.sql(f"SELECT {columns} FROM calls ORDER BY sample_id LIMIT 2") == [
        (1000, 400, 10, "hm", "s0", 0.5),
        (1000, 400, 10, "hm", "s1", pytest.approx((600 * 10 + 400 + 10 * 100) / 1e6)),
    ]


@pytest.mark.parametrize("rest", [{"error": "gave up"}, {}, {"answer": {1, 2}}])
def test_a_failure_keeps_what_it_cost(rest):
    reply, _ = read({"cost": np.float32(0.25), "output_tokens": 7.0, "extra": {"at": np.arange(2)}} | rest)
    assert reply.error and (reply.cost, reply.output_tokens, reply.extra) == (0.25, 7, '{"at": [0, 1]}')


def nested(levels):
    return {"in": nested(levels - 1)} if levels else 1


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("cost", value) for value in (-0.1, float("nan"), float("inf"), "0.2", True, [1])),
        *(("input_tokens", value) for value in (-1, 1.5, 10**30, "12")),
        ("reasoning", ["step"]),
        *(("extra", value) for value in ([1], {"a": float("nan")}, {"a": {1}}, {"a": "x" * 2**20}, nested(101))),
    ],
    ids=lambda value: repr(value)[:16],
)
def test_a_bad_value_is_left_out_with_a_warning_and_the_answer_stands(key, value):
    reply, (warning,) = read({"count": 2, key: value})
    assert fields(reply) == {"count": 2} and getattr(reply, key) is None
    assert warning.startswith(f"a `{key}` that it returned is left out")


def test_an_unknown_key_gets_the_nearest_known_one_and_keys_that_are_read_are_known():
    known = {"BBox": [0, 0, 1, 1], "scores": [1], "labels": ["a"], "id": "a", "finish_reason": "stop", "n": 1}
    assert read(known, count="n")[1] == []
    (warning,) = read(known | {"input_token": 5}, count="n")[1]
    assert "'input_token'" in warning and 'Did you mean "input_tokens"?' in warning


def test_a_key_that_map_names_stays_a_field():
    reply, warnings = read({"reasoning": "It is B.", "cost": 3}, reply="reasoning", count="cost")
    assert (fields(reply), reply.cost, warnings) == ({"reasoning": "It is B.", "cost": 3}, None, [])


def test_an_agents_cost_stops_it_at_the_budget_in_this_run_and_the_next(lab):
    use(lab, "def predict(request): return note(request.id) or {'count': 1, 'cost': 1.0}", "[budget]\nmax_cost = 3")
    for calls in (3, 0):
        assert "budget ran out" in lab.attempt()[0]
        assert len(lab.asked()) == calls
    assert lab.statuses() == {"ok": 3, "pending": 9}


def test_a_free_model_takes_neither_the_budget_nor_the_defaults_that_are_meant_for_chat_models(lab):
    source = "def predict(request): return time.sleep(0.02) or {'boxes': []}"
    use(lab, source, "[defaults]\ntimeout = 0.001\nprice = {input = 1}\n[budget]\nmax_cost = 0\nmax_calls = 0")
    assert lab.attempt() == ("", "")


def test_tokens_without_a_price_are_said_to_escape_the_budget(lab):
    use(lab, "def predict(request): return {'boxes': [], 'input_tokens': 9}", "[budget]\nmax_cost = 1")
    assert "no `price`" in lab.attempt()[1]


def test_an_unreadable_image_in_a_failed_batch_does_not_lose_its_neighbours_replies(lab):
    source = """
        def predict(requests):
            assert len(requests) == 1 and requests[0].image
            note(requests[0].id)
            return [{"boxes": [], "cost": 1}]
    """
    use(lab, source, "batch_size = 12")
    (lab.folder / "images" / "3.png").unlink()
    lab.attempt()
    assert sorted(lab.asked()) == [f"s{number}" for number in range(9)]
