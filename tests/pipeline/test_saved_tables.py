import json
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import partial

import pytest
from paper_project import printed
from support import quietly, with_warnings, write_rows

import groundscore
from groundscore.core.errors import GroundscoreError

HEAD = 'inbox = "in/{model}/{benchmark}.jsonl"\n[benchmarks.b]\npath = "truth.jsonl"\n'
MAIN = '[tables.main]\ncolumns = "b:count_mae"\n'


def answer(folder, error):
    write_rows(folder / "in" / "m" / "b.jsonl", [{"id": f"s{n}", "count": 5 + error * n} for n in range(1, 4)])


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    write_rows(folder / "truth.jsonl", [{"id": f"s{n}", "count": 5} for n in range(1, 4)])
    answer(folder, 1)
    (folder / "groundscore.toml").write_text(HEAD)
    quietly(groundscore.run, folder, direct=True)
    return folder


@pytest.fixture
def run(scored, tmp_path):
    """Runs a copy of the project with these further settings, and gives the warnings."""
    shutil.copytree(scored, tmp_path, dirs_exist_ok=True)

    def run_and_go_on(**scope):
        with suppress(GroundscoreError):
            groundscore.run(direct=True, **scope)

    def with_settings(settings=MAIN, *, may_fail=False, **scope):
        (tmp_path / "groundscore.toml").write_text(HEAD + settings)
        return with_warnings(run_and_go_on if may_fail else partial(groundscore.run, direct=True), **scope)[1]

    return with_settings


def test_a_table_follows_its_results_its_entry_and_its_names(run, tmp_path):
    file = tmp_path / "tables" / "main.tex"
    assert run() == ""
    assert "m & 2.00" in file.read_text()
    answer(tmp_path, 2)
    run()
    assert "m & 4.00" in file.read_text()
    run(f'{MAIN}caption = "Counting"')
    assert r"\caption{Counting.}" in file.read_text()
    run(f'{MAIN}caption = "Counting"\n[models.m]\ndisplay = "Mine"')
    assert "Mine & 4.00" in file.read_text()


def test_an_option_can_switch_off_a_saved_key(run, tmp_path):
    run(f"{MAIN}average = true\nci = true\nwhere = \"sample_id <> 's1'\"")
    assert all(part in printed(tmp_path, "--saved", "main") for part in ("Avg.", "95%"))
    assert not any(part in printed(tmp_path, "--saved", "main", "--no-average", "--no-ci") for part in ("Avg.", "95%"))
    frame = groundscore.table(saved="main", average=False, where="")
    assert frame.select("benchmark", "n").rows() == [("b", 3)]


def test_table_takes_a_benchmark_or_a_project_first(scored, tmp_path):
    shutil.copytree(scored, tmp_path, dirs_exist_ok=True)
    shutil.copy("groundscore.toml", "settings")
    for names in (["b"], ["settings"], [str(scored)]):
        assert groundscore.table(*names).equals(groundscore.table(config=scored))


def test_an_unchanged_file_is_left_and_a_lost_one_comes_back(run, tmp_path):
    file = tmp_path / "tables" / "main.tex"
    run()
    before, content = file.stat(), file.read_bytes()
    run(f'{MAIN}models = "*"')
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    shutil.rmtree(file.parent)
    run(f'{MAIN}models = "*"')
    assert file.read_bytes() == content


def test_a_table_follows_its_files_of_ids_and_of_metrics(run, tmp_path):
    settings = '[tables.main]\ncolumns = "b:mine:scaled"\nwhere = "@ids.txt"\nto = "t.json"'
    for ids, factor, expected in (("s1", 1, 1), ("s1\ns3", 1, 2), ("s1\ns3", 10, 20)):
        for name, text in (
            ("ids.txt", ids),
            ("mine.py", f"import polars as pl\ndef scaled():\n    return {factor} * pl.col('count_error')\n"),
        ):
            (tmp_path / name).write_text(text)
        run(settings)
        assert json.loads((tmp_path / "t.json").read_text())[0]["value"] == expected


@pytest.mark.parametrize("name", ["t.md", "t.csv", "t.txt"])
def test_only_what_a_run_wrote_is_replaced(run, tmp_path, name):
    file, settings = tmp_path / name, f'{MAIN}to = "{name}"'
    file.write_text("mine")
    assert f"{name} is not refreshed" in run(settings)
    assert f"{name} is not refreshed" in run(settings)
    assert file.read_text() == "mine"
    file.unlink()
    run(settings)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert run(f"{settings}\naverage = true") == ""
    edited = file.read_text() + "my own note"
    assert "avg" in edited.lower() or "average" in edited
    file.write_text(edited)
    assert "it was edited since" in run(settings)
    assert file.read_text() == edited


def test_a_fresh_clone_knows_its_latex_without_the_store(run, tmp_path):
    run()
    shutil.rmtree(tmp_path / "store")
    answer(tmp_path, 2)
    assert run() == ""
    assert "4.00" in (tmp_path / "tables" / "main.tex").read_text()


def test_a_link_into_the_papers_folder_stays_a_link(run, tmp_path):
    (tmp_path / "link.tex").symlink_to(tmp_path / "paper" / "main.tex")
    run(f'{MAIN}to = "link.tex"')
    assert (tmp_path / "link.tex").is_symlink()
    assert "2.00" in (tmp_path / "paper" / "main.tex").read_text()


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        ('[tables."../up"]\ncolumns = "b"', "its name cannot be that of a file"),
        ('[tables.x]\ncolumns = "b:count_me"', 'Did you mean "count_mae"'),
        ('[tables.x]\ncolumns = "b"\nto = "groundscore.toml"', "of no known format"),
        ('[tables.x]\ncolumns = "b"\nto = "truth.jsonl/x.tex"', "[tables.x] is not refreshed"),
        ('[tables.x]\ncolumns = "b"\nto = "tables/main.tex"', "is the file of [tables.main]"),
    ],
)
def test_a_broken_table_costs_no_result_and_no_other_table(run, tmp_path, broken, message):
    answer(tmp_path, 2)
    assert message in run(f'{MAIN}{broken}\n[tables.last]\ncolumns = "b"')
    assert sorted(file.name for file in tmp_path.rglob("*.tex")) == ["last.tex", "main.tex"]
    assert quietly(groundscore.table, metrics="count_mae")["value"].to_list() == [4]


def idle_run(arguments=""):
    """The heavy libraries that a run in a new process imports, and its warnings."""
    script = (
        f"import sys, groundscore; groundscore.run({arguments});"
        "print(*[name for name in ('polars', 'pyarrow', 'duckdb', 'prefect') if name in sys.modules])"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return ended.stdout.split(), ended.stderr


def test_a_run_with_nothing_to_do_imports_nothing_heavy(run):
    run()
    assert idle_run()[0] == []


def test_a_table_waits_until_all_of_its_results_are_current(run, tmp_path):
    def settings(where="sample_id = 's1'"):
        return (
            f'[benchmarks.part]\nfrom = "b"\nwhere = "{where}"\n[tables.main]\ncolumns = "b:count_mae,part:count_mae"'
        )

    file = tmp_path / "tables" / "main.tex"
    run(settings())
    before = file.read_text()
    answer(tmp_path, 2)
    assert "out of date: m on part" in run(settings(), benchmark="b")
    imported, warned = idle_run("benchmark='b'")
    assert imported == [] and "[tables.main] is not refreshed" in warned
    assert "out of date: part (its settings changed)" in run(settings("false"), may_fail=True)
    assert file.read_text() == before
    assert run(settings()) == ""
    assert "m & 4.00 & 2.00" in file.read_text()


def test_a_failing_model_holds_a_table_back_only_with_a_figure_in_it(run, tmp_path):
    two_answers = [{"id": "s1", "count": count} for count in (1, 2)]
    write_rows(tmp_path / "in" / "broken" / "b.jsonl", two_answers)
    assert "not refreshed" not in run(may_fail=True)
    assert "m & 2.00" in (tmp_path / "tables" / "main.tex").read_text()
    write_rows(tmp_path / "in" / "m" / "b.jsonl", two_answers)
    assert "out of date: m on b" in run(may_fail=True)


def test_a_model_that_is_marked_as_pending_holds_no_table_back(run, tmp_path):
    (tmp_path / "slow.py").write_text("def count(sample): return {'count': 5}")
    model = '[models.slow]\nkind = "python"\ncallable = "slow:count"\nin_process = true\n'
    assert "not refreshed" not in run(f'{model}{MAIN}to = "t.md"', model="slow", limit=1)
    assert "0.00†" in (tmp_path / "t.md").read_text()
