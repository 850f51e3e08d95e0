"""What `docs/limits.md` says of a chat server that sends too much."""

import pytest
from support import quietly

import groundscore
from groundscore.core import limits


def test_a_called_models_reply_past_the_limit_is_invalid(chat_lab, server, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_CHARACTERS", 100)
    server.answer = lambda *_: "[1, 1, 5, 5]".rjust(101, ".")
    chat_lab.run()
    assert chat_lab.sql("SELECT DISTINCT status, detail FROM predictions") == [
        ("invalid", "reply: it is past the limit of 100 characters")
    ]


def test_a_response_past_the_limit_is_the_servers_fault_so_the_next_run_asks_again(chat_lab, server, monkeypatch):
    chat_lab.settings["reading"] += "\nretries = 0"
    chat_lab.save()
    server.answer = lambda *_: "[1, 1, 5, 5]"
    with monkeypatch.context() as patch:
        patch.setattr(limits, "RESPONSE_BYTES", 10)
        with pytest.raises(groundscore.GroundscoreError, match="the response is past the limit"):
            quietly(groundscore.run, chat_lab.config, direct=True)
    chat_lab.run()
    assert chat_lab.sql("SELECT DISTINCT status FROM predictions") == [("ok",)]
