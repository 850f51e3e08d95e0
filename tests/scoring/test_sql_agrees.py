"""The SQL that docs/sql.md gives for each metric yields what polars does, under every protocol."""

import re

import numpy as np
import pytest
from support import ROOT, encode, overall, quietly, random_mask, write_rows

import groundscore
from groundscore.scoring.metrics import METRICS
from groundscore.scoring.protocols import PROTOCOLS

PAGE = (ROOT / "docs" / "sql.md").read_text()
EXPRESSIONS = dict(re.findall(r"^\| `([\w@.]+)` \| `(.+?)` \|$", PAGE, re.MULTILINE))
QUERIES = dict(re.findall(r"```sql\n-- ([\w, ]+)\n(.+?)```", PAGE, re.DOTALL))
# Those of videos are held to their SQL in tests/sources/test_videos.py.
ALL = [name.replace("@T", "@0.5") for name in METRICS.names() if METRICS.get(name).needs != "video"]
ALL = [name for name in ALL if not re.search("_a[pr](_|@|75)", name)]  # In test_coco_figures.py.
OF_IMAGES = [name for name in PROTOCOLS.names() if "jf" not in PROTOCOLS.get(name).headline]


def rows(seed):
    random = np.random.default_rng(seed)
    for number in range(60):
        np.save(f"{seed}-{number}.npy", random.random((3, 4)))
        masks = [
            random_mask(np.random.default_rng([number, n, seed * (number % 3)]), 9, 12)
            for n in range(random.integers(3))
        ]
        yield {
            "id": number,
            "mask": list(map(encode, masks)),
            "density": f"{seed}-{number}.npy",
            "labels": ["a", "b"][: len(masks)],
        }


def in_sql(metric, protocol):
    if metric.endswith(("_ap", "_ap50")):
        query = QUERIES["box_ap"].replace("box_", metric.partition("_")[0] + "_")
        return query.replace("range(10)", "range(1)") if metric.endswith("50") else query
    if protocol.mean_over:
        return QUERIES[f"{metric}, over folds"]
    if metric == "class_miou":
        return QUERIES[metric if protocol.empty_class == 0 else "class_miou, with the empty value"]
    condition = " WHERE has_target" if protocol.precision_needs_target and metric.startswith("prec") else ""
    return f"SELECT model, {EXPRESSIONS[metric]} FROM bench{condition} GROUP BY ALL"


@pytest.mark.parametrize("name", OF_IMAGES)
def test_sql_and_polars_agree_over_a_filter(name, tmp_path):
    protocol = PROTOCOLS.get(name)
    metrics = list(protocol.headline or ALL)
    extra = {"task": "segmentation", "width": 12, "height": 9}
    truth = [
        row | extra | {"label": f"c{row['id'] % 7}", "fold": row["id"] % 4, "keep": row["id"] % 5 > 0}
        for row in rows(0)
    ]
    write_rows("truth.jsonl", truth)
    write_rows(
        "m.jsonl", [row | {"points": [[5, 5]], "scores": [0.3, 0.6][: len(row["mask"])]} for row in rows(1)][:55]
    )
    (tmp_path / "groundscore.toml").write_text(
        f'[benchmarks.bench]\npath = "truth.jsonl"\nprotocol = "{name}"\nmetrics = {metrics}\n'
        '[models.m]\nkind = "files"\npath = "m.jsonl"'
    )
    quietly(groundscore.run, direct=True)
    expected = overall(quietly(groundscore.table, where="keep"))
    assert None not in expected.values()
    with groundscore.connect() as connection:
        filtered = {m: in_sql(m, protocol).replace("FROM bench", "FROM (FROM bench WHERE keep)") for m in metrics}
        assert {m: connection.sql(query).fetchall()[0][1] for m, query in filtered.items()} == pytest.approx(expected)


def test_sql_and_polars_agree_on_a_benchmark_of_several_tasks(tmp_path):
    """Each statistic keeps to its own tasks, and SQL must see the same samples in it."""
    tasks = ("segmentation", "grounding", "detection", "counting", "qa")
    truth, said = list(rows(0)), list(rows(1))
    for true, answer in zip(truth, said, strict=True):
        number = true["id"]
        true |= {"task": tasks[number % 5], "width": 12, "height": 9, "label": f"c{number % 7}", "keep": number % 4 > 0}
        answer |= {"points": [[5, 5]], "scores": [0.3, 0.6][: len(answer["mask"])]}
        if true["task"] == "qa":
            true["answer"], answer["answer"] = "red", ["red", "blue", "red"][number % 3]
    write_rows("truth.jsonl", truth)
    write_rows("m.jsonl", said[:55])
    (tmp_path / "groundscore.toml").write_text(
        f'[benchmarks.bench]\npath = "truth.jsonl"\nmetrics = {ALL}\n[models.m]\nkind = "files"\npath = "m.jsonl"'
    )
    quietly(groundscore.run, direct=True)
    expected = overall(quietly(groundscore.table, where="keep"))
    assert list(expected) == ALL and None not in expected.values()
    with groundscore.connect() as connection:
        queries = {m: in_sql(m, PROTOCOLS.get("default")) for m in ALL}
        filtered = {m: query.replace("FROM bench", "FROM (FROM bench WHERE keep)") for m, query in queries.items()}
        assert {m: connection.sql(query).fetchall()[0][1] for m, query in filtered.items()} == pytest.approx(expected)
