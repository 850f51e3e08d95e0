import json
import os
import shutil
import subprocess
import sys

import duckdb
import pytest
from support import COMMAND, cli, overall, quietly, real_data, snapshot, values, write_rows

import groundscore
from groundscore.store.sql import sql_schema


def test_every_way_to_a_number_gives_the_same_one_on_real_masks(tmp_path):
    data = real_data("layouts", "lensbench")
    (tmp_path / "groundscore.toml").write_text(
        f'[benchmarks.lensbench]\npath = "{data}"\n[models.sam-box]\nkind = "files"\npath = "{data}/sam-box.jsonl"'
    )
    groundscore.run(direct=True)
    scored = groundscore.score(data / "test.parquet", data / "sam-box.jsonl")
    assert groundscore.table().equals(scored)
    (tmp_path / "alone").mkdir()
    shutil.copy("store/results.duckdb", "alone/copy.duckdb")
    shutil.rmtree("store")
    query = "SELECT ciou(intersection_px, union_px), prec(iou, 0.5), prec(box_iou, 0.5) FROM lensbench"
    query += " WHERE domain = 'driving'"
    with duckdb.connect("alone/copy.duckdb") as stock:
        expected = scored.filter(subgroup="domain=driving")["value"].to_list()
        assert list(stock.sql(query).fetchall()[0]) == pytest.approx(expected)
        assert [
            v for (v,) in stock.sql("SELECT value FROM metrics WHERE subgroup = 'domain=driving'").fetchall()
        ] == expected


def test_where_filters_samples_and_unstored_metrics_are_computed(lab):
    lab.run()
    metrics = "ciou,boundary_iou,matched_mask_iou"
    table = groundscore.table(lab.config, model="filed", metrics=metrics, where="domain = 'aerial' AND width = 10")
    assert overall(table) == pytest.approx(values(lab.truth[::2], lab.answers[::2], metrics))
    assert set(table["n"]) == {6}


def test_tags_are_typed_and_odd_names_stay_text(lab):
    for number, row in enumerate(lab.truth):
        row |= {"level": number % 3, "hard": number > 5, "Model": "x", 'it\'s "odd"': "a'b"}
    lab.settings["benchmark"] = '[benchmarks."o\'b; x"]\npath = "truth.jsonl"'
    lab.settings["mine"] = lab.settings["mine"].replace("models.mine", 'models."../m\'; DROP TABLE scores"')
    lab.save()
    lab.run()
    query = 'SELECT DISTINCT typeof(level), typeof(hard), tag_model, "it\'s ""odd""", model FROM o_b__x'
    assert lab.sql(query) == [("BIGINT", "BOOLEAN", "x", "a'b", "../m'; DROP TABLE scores")]
    assert lab.sql("SELECT tags['level'] FROM samples WHERE sample_id = 's2'") == [("2",)]


def test_masks_can_be_reached_from_sql(lab):
    lab.run()
    query = "SELECT t.counts, p.counts AS predicted FROM truth_masks t JOIN predicted_masks p USING (sample_id)"
    found = cli("sql", f"{query} WHERE model = 'filed' AND sample_id = 's0'", "--output", "json", cwd=lab.folder)
    assert json.loads(found.stdout) == [
        {"counts": lab.truth[0]["mask"]["counts"], "predicted": [lab.answers[0]["mask"]["counts"]]}
    ]


def test_sql_only_reads(lab):
    lab.run()
    for query in (
        "COPY scores TO 'out.csv'",
        "SELECT 1; COPY scores TO 'out.csv'",
        "EXPLAIN ANALYZE COPY scores TO 'out.csv'",
    ):
        assert "only reads" in cli("sql", query, cwd=lab.folder, status=2).stderr
    assert not (lab.folder / "out.csv").exists()
    assert (
        "aerial"
        in cli("sql", "PIVOT (SELECT model, domain, iou FROM bench) ON domain USING avg(iou)", cwd=lab.folder).stdout
    )


@pytest.mark.parametrize("read_only", [True, False])
def test_a_run_succeeds_while_another_process_holds_the_database(lab, read_only):
    lab.run()
    hold = (
        f"import duckdb; c = duckdb.connect('store/results.duckdb', read_only={read_only}); print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", hold], cwd=lab.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert lab.sql("SELECT count(*) FROM models") == [(2,)]
        write_rows(lab.folder / "predictions/new/bench.jsonl", lab.answers)
        lab.run()
        assert lab.sql("SELECT count(*) FROM models") == [(3,)]
        holder.communicate(b"\n")


@pytest.mark.services
def test_runs_started_at_once_lose_nothing_and_ask_nothing_twice(lab):
    lab.settings["more"] = "\n".join(f'[models.m{n}]\nfrom = "mine"\nargs = {{ cut = {n % 3} }}' for n in range(4))
    lab.save()
    commands = [[*COMMAND, "run", "--direct", "--model", f"m{n}"] for n in range(4)]
    running = [subprocess.Popen(command, cwd=lab.folder, stdout=subprocess.DEVNULL) for command in commands]
    assert [process.wait() for process in running] == [0] * 4
    assert len(lab.asked()) == 3 * 12
    assert lab.sql("SELECT count(DISTINCT model), count(iou) FROM bench") == [(4, 48)]
    quietly(groundscore.run, lab.config, direct=True)
    assert snapshot(lab.folder) == lab.fresh_snapshot()


def test_history_records_each_run_and_only_the_figures_that_moved(lab):
    lab.run()
    lab.run()
    lab.answers[0]["mask"] = lab.truth[0]["mask"]
    lab.save()
    lab.run()
    (lab.folder / "store/results.duckdb").unlink()
    lab.run()
    assert lab.sql("SELECT scored, versions['groundscore'] FROM runs ORDER BY started_at") == [
        (24, groundscore.__version__),
        (1, groundscore.__version__),
    ]
    moved = "SELECT DISTINCT model, subgroup, value > previous_value FROM metric_history WHERE previous_value NOT NULL"
    assert lab.sql(f"{moved} ORDER BY ALL") == [("filed", "", True), ("filed", "domain=aerial", True)]


def test_a_copied_database_is_kept_and_one_of_another_release_is_built_again(lab, monkeypatch):
    lab.run()
    file = lab.folder / "store" / "results.duckdb"
    os.utime(file, (1, 1))
    assert (lab.run(), file.stat().st_mtime) == ((0, 0, 0), 1)
    monkeypatch.setattr(sql_schema, "VERSION", sql_schema.VERSION + 1)
    ddl = sql_schema.ddl
    monkeypatch.setattr(sql_schema, "ddl", lambda added: f"{ddl(added)}; CREATE TABLE added AS SELECT 7")
    assert (lab.run(), lab.sql("FROM added")) == ((0, 0, 0), [(7,)])
