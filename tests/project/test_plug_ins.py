"""Each module of `tests/plugin` adds one kind of component, with no change to groundscore."""

import json
from pathlib import Path

import pytest
from support import cli, overall, quietly, snapshot, values, with_warnings, write_rows

import groundscore
from groundscore import GroundscoreError, InputError
from groundscore.project.project import Project
from groundscore.reports.html.writing import write_report

BIRDS = '[benchmarks.birds]\npath = "birds.tally"\n'
PARROT = '[models.polly]\nkind = "parrot"\nargs = { says = "I count 4." }\n'
DEPTHS = [
    {"id": "a", "task": "depth", "prompt": "the door", "metres": 2},
    {"id": "b", "task": "depth", "prompt": "the tree", "metres": "10.5"},
]


@pytest.fixture(autouse=True)
def birds(_in_own_folder):
    Path("birds.tally").write_text("wren 2\nrook 5\n")


def run(project):
    Path("groundscore.toml").write_text(project)
    return tuple(quietly(groundscore.run, direct=True).values())


def heard():
    log = Path("heard.log")
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


def sql(query):
    with groundscore.connect() as connection:
        return connection.sql(query).fetchall()


def test_the_command_finds_an_installed_source_predictor_and_metric(plugin_site):
    model = '[models.m]\nkind = "letters"\nargs = {plus = 2}'
    Path("groundscore.toml").write_text(f'{BIRDS}metrics = ["within_one"]\n{model}')
    env = {"PYTHONPATH": str(plugin_site)}
    cli("run", "--direct", env=env)
    figures = json.loads(cli("table", "--output", "json", env=env).stdout)
    assert [(row["metric"], row["value"]) for row in figures] == [("within_one", 0.5)]
    listed = cli("list", env=env).stdout
    assert all(line in listed for line in ("Lines of a name", "How far away a thing is", "Says what its `args`"))


def test_a_new_statistic_appears_for_an_existing_store_with_no_call_and_no_prediction_file(plugin):
    filed = '[models.filed]\nkind = "files"\npath = "filed.jsonl"\n'
    write_rows("filed.jsonl", [{"id": "wren", "count": 1}])
    run(BIRDS + PARROT + filed)
    assert len(heard()) == 2
    Path("filed.jsonl").unlink()
    expected = {"polly": (2 / 4 + 4 / 5) / 2, "filed": (1 / 2 + 0) / 2}

    at_once = quietly(groundscore.table, metrics="mean_count_ratio")
    assert dict(at_once.select("model", "value").iter_rows()) == expected
    assert run(f'{BIRDS}metrics = "mean_count_ratio"\n{PARROT}{filed}') == (0, 0, 4)
    assert dict(sql("SELECT model, avg(count_ratio) FROM birds GROUP BY ALL")) == expected
    assert dict(sql("SELECT model, value FROM metrics WHERE subgroup = ''")) == expected
    assert heard() == []


def test_a_statistic_is_a_column_only_in_the_views_that_use_it_and_leaves_with_its_metric(plugin):
    other = '[benchmarks.plain]\npath = "birds.tally"\n'
    run(BIRDS + other + PARROT)
    before = snapshot("store")
    run(f'{BIRDS}metrics = "mean_count_ratio"\n{other}{PARROT}')
    having = """SELECT table_name FROM duckdb_columns()
        WHERE schema_name = 'main' AND column_name = 'count_ratio' ORDER BY ALL"""
    assert sql(having) == [("birds",), ("scores",)]
    assert run(BIRDS + other + PARROT) == (0, 0, 0)
    assert snapshot("store") == before


def test_strategies_prices_and_budgets_work_on_a_backend_that_talks(plugin):
    voting = f'{BIRDS}{PARROT}strategy = "vote"\nrounds = 3\nprice = {{ output = 1000000 }}\n'
    with pytest.raises(GroundscoreError, match="plans up to 6 chat calls"):
        run(f"{voting}[budget]\nmax_calls = 5")
    assert heard() == []
    assert run(voting) == (0, 2, 2)
    assert sorted(heard()) == ["rook"] * 3 + ["wren"] * 3
    assert sql("SELECT count(*), sum(cost) FROM calls") == [(6, 6.0)]
    assert overall(quietly(groundscore.table))["count_mae"] == 1.5


def test_a_backend_that_talks_can_be_the_judge(plugin):
    write_rows("qa.jsonl", [{"id": 1, "prompt": "What is it?", "answer": "a sofa"}])
    write_rows("said.jsonl", [{"id": 1, "answer": "a couch"}])
    run(
        '[benchmarks.qa]\npath = "qa.jsonl"\n[models.m]\nkind = "files"\npath = "said.jsonl"\n'
        '[judge]\nkind = "parrot"\nargs = { says = "correct" }'
    )
    assert sql("SELECT correct FROM qa") == [(True,)]


def test_a_backend_refuses_keys_that_it_does_not_declare(plugin):
    with pytest.raises(InputError, match="`base_url` does not apply to a model of kind parrot"):
        run(f'{BIRDS}{PARROT}base_url = "http://127.0.0.1:9/v1"')


def test_a_task_kind_is_read_asked_scored_and_drawn(plugin):
    write_rows("depths.jsonl", DEPTHS)
    Path("ruler.py").write_text("def measure(request): return {'metres': 10}")
    Path("filed.csv").write_text("id,guess\na,2.5\nb,far\n")
    run(
        '[benchmarks.depths]\npath = "depths.jsonl"\n'
        '[models.polly]\nkind = "parrot"\nargs = { says = "<think>9 m?</think>About 3 m." }\n'
        '[models.ruler]\nkind = "python"\ncallable = "ruler:measure"\n'
        '[models.filed]\nkind = "files"\npath = "filed.csv"\nmap = { metres = "guess" }'
    )
    assert heard()[0] == "How far away is the door? Answer in metres, as in 3 m."
    assert sql("SELECT model, list(status ORDER BY sample_id), avg(metres_off) FROM depths GROUP BY 1 ORDER BY 1") == [
        ("filed", ["ok", "invalid"], (0.5 + 10.5) / 2),
        ("polly", ["ok", "ok"], (1 + 7.5) / 2),
        ("ruler", ["ok", "ok"], (8 + 0.5) / 2),
    ]
    page = Path(write_report(Project())).read_text()
    assert "metres 10.5" in page and "metres_off 7.5" in page


def test_a_task_kind_mixes_with_built_in_ones_and_needs_its_truth(plugin):
    truth = [*DEPTHS, {"id": "c", "count": 3}]
    said = [{"id": "a", "reply": "2 m"}, {"id": "b", "reply": "3 m or 4 m"}, {"id": "c", "reply": "3"}]
    figures, warnings = with_warnings(groundscore.score, truth, said)
    assert overall(figures) == {"count_mae": 0, "accuracy": 1, "depth_error": 10.5 / 2}
    assert "1 unparsed" in warnings
    renamed = [{"id": "a", "task": "depth", "range": 2}]
    assert values(renamed, [{"id": "a", "metres": 5}], truth_map={"metres": "range"}) == {"depth_error": 3}
    with pytest.raises(InputError, match="no truth for the task depth"):
        groundscore.score(renamed, said)
    with pytest.raises(InputError, match=r"item 1: .*metres: 'near' cannot be used"):
        groundscore.score([DEPTHS[0] | {"metres": "near"}], said)
    with pytest.raises(InputError, match="metres"):
        groundscore.score(DEPTHS, [{"id": "a", "metres": 2, "reply": "7 m"}])
