"""One store under many runs, on a local disk and on S3."""

import subprocess
from collections import Counter

import pytest
from support import COMMAND, cli, quietly, snapshot

import groundscore


@pytest.mark.services
def test_store_inbox_and_benchmark_on_s3_give_the_local_tables(lab, s3):
    system, url = s3
    expected = lab.fresh_snapshot()
    for name in ("images", "predictions"):
        system.put(str(lab.folder / name), f"{url}/{name}", recursive=True)
    system.put_file(str(lab.folder / "truth.jsonl"), f"{url}/truth.jsonl")
    lab.settings["head"] = f'store = "{url}/store"\ninbox = "{url}/predictions/{{model}}/{{benchmark}}.jsonl"'
    lab.settings["benchmark"] = f'[benchmarks.bench]\npath = "{url}/truth.jsonl"'
    lab.save()
    assert (lab.run(), lab.run()) == ((12, 12, 24), (0, 0, 0))
    assert snapshot(f"{url}/store") == expected
    system.copy(f"{url}/predictions/filed/bench.jsonl", f"{url}/predictions/new/bench.jsonl")
    assert lab.run() == (0, 0, 12)
    cli("gc", "--apply", "--grace", "0", cwd=lab.folder)
    system.rm_file(system.ls(f"{url}/store/data/scores")[0])
    assert quietly(groundscore.run, lab.config, direct=True)["scored"] == 12
    assert cli("check", cwd=lab.folder).stdout == "Nothing to report.\n"


@pytest.mark.services
@pytest.mark.parametrize("where", ["local", pytest.param("s3", marks=pytest.mark.soak)])
def test_twelve_runs_at_once_lose_nothing_and_pay_for_no_call_twice(chat_lab, server, where, request):
    variants = (f'[models.m{n}]\nfrom = "mine"\nseed = {n % 3}' for n in range(6))
    chat_lab.settings["more"] = "\n".join(variants)
    chat_lab.save()
    expected = chat_lab.fresh_snapshot()
    server.take()
    if where == "s3":
        chat_lab.settings["head"] = f'store = "{request.getfixturevalue("s3")[1]}"'
        chat_lab.save()
    scopes = [["--model", f"m{n % 6}"] for n in range(10)] + [[], []]
    options = {"cwd": chat_lab.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    running = [subprocess.Popen([*COMMAND, "run", "--direct", *scope], **options) for scope in scopes]
    for process in running:
        said = process.communicate()[1]
        assert process.returncode == 0, said
    calls = Counter((str(call["body"]["messages"]), call["body"].get("seed")) for call in server.requests)
    assert (len(calls), set(calls.values())) == (4 * 12, {1})
    assert snapshot(chat_lab.config) == expected
