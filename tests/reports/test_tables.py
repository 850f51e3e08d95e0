import json
import re
import subprocess

import pytest
from support import cli, quietly, real_data, square, write_rows

import groundscore
from groundscore.demo import layouts


def test_published_figures_are_marked_as_in_lensbenchs_card(tmp_path):
    card = real_data("..", "design", "cards", "lensbench.txt").read_text()
    header, _, *rows = (
        line.strip("| ").split(" | ") for line in card[card.index("| Method") :].split("\n\n")[0].splitlines()
    )
    columns = [f"{'explicitness' if 'plicit' in name else 'domain'}={name.lower()}" for name in header[1:]]
    layouts.write_lensbench(tmp_path / "data", 4)
    config = '[benchmarks.lensbench]\npath = "data"\nmetrics = "ciou,prec@0.5"\n'
    for number, (_, *cells) in enumerate(rows):
        config += f'[models.m{number}]\nkind = "published"\ncitation = "the card"\n'
        for at, metric in enumerate(("ciou", "prec@0.5")):
            numbers = (re.findall(r"\d+\.\d", cell)[at] for cell in cells)
            config += "".join(f'figures."{metric}"."{c}" = {n}\n' for c, n in zip(columns, numbers, strict=True))
    (tmp_path / "groundscore.toml").write_text(config)
    groundscore.run(direct=True)
    printed = cli("table", "--output", "markdown").stdout
    assert [line.strip("| ").split(" | ")[1:] for line in printed.splitlines() if "(published)" in line] == [
        row[1:] for row in rows
    ]
    assert "as published in the card" in printed


@pytest.fixture
def contest(tmp_path):
    """Counting, where lower is better: two models tie, and a paper's figure comes second."""
    write_rows("truth.jsonl", [{"id": n, "count": 5, "kind_%&": "a_b" if n % 2 else "c#"} for n in range(40)])
    errors = {"best_1": [1] * 40, "[tie] 100%&": [-1] * 40, "near": [0, 0, 0, 5] * 10, "far": [4] * 39}
    for name, offsets in errors.items():
        write_rows(f"in/{name}/b.jsonl", [{"id": n, "count": 5 + offset} for n, offset in enumerate(offsets)])
    (tmp_path / "groundscore.toml").write_text(
        'inbox = "in/{model}/{benchmark}.jsonl"\n[benchmarks.b]\npath = "truth.jsonl"\nmetrics = "count_mae"\n'
        '[models.paper]\nkind = "published"\ncitation = "Table 1 & 2"\nfigures.count_mae.all = 1.1'
    )
    quietly(groundscore.run, direct=True)


def test_ties_share_a_mark_and_every_caveat_shows(contest):
    lines = cli("table", "--ci", "--output", "markdown").stdout.splitlines()
    cells = {row[0]: row[1] for line in lines if len(row := line.strip("| ").split(" | ")) > 1}
    assert cells["best_1"] == cells["\\[tie\\] 100%&amp;"] == "**1.00** \\[1.00, 1.00\\]"
    assert cells["paper (published)"] == "<u>1.10</u>"
    assert cells["near"].startswith("1.25≈")
    assert re.fullmatch(r"4.0\d \S+ \S+\\\*", cells["far"])


@pytest.mark.usefixtures("latex")
def test_the_latex_compiles(contest, tmp_path):
    commands = (["table", "--ci", "--by", "kind_%&"], ["compare", "b", "best_1", "[tie] 100%&", "--by", "kind_%&"])
    body = "\n".join(cli(*command, "--output", "latex").stdout for command in commands)
    (tmp_path / "t.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}{body}\\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-800:]


def test_compare_is_a_regression_gate(contest):
    (row,) = json.loads(cli("compare", "b", "far", "best_1", "--fail-if-worse", "--output", "json", status=1).stdout)
    assert row["value"] == pytest.approx(3.025)
    assert row["low"] > 2.9
    assert row["p"] < 0.001
    cli("compare", "b", "best_1", "far", "--fail-if-worse")
    assert "differs most" in cli("compare", "b", "near", "best_1", "--fail-if-worse").stdout
    assert "only published" in cli("compare", "b", "paper", "far", status=2).stderr


def test_results_with_different_signatures_are_not_compared(tmp_path):
    layouts.write_lensbench(tmp_path / "data", 2)
    write_rows("in/imported/b.jsonl", [{"index": 0, "intersection": 1, "union": 2}])
    write_rows("in/masks/b.jsonl", [{"index": 0, "mask": None}])
    (tmp_path / "groundscore.toml").write_text('inbox = "in/{model}/{benchmark}.jsonl"\n[benchmarks.b]\npath = "data"')
    quietly(groundscore.run, direct=True)
    assert "different rules" in cli("compare", "b", "imported", "masks", status=2).stderr


def test_the_paired_drop_uses_only_targets_that_have_both_wordings(lab):
    lab.truth = [
        {"id": f"{n}{wording}", "cluster": n // 2, "mask": square(0, 0, 2 + n % 2, 4), "wording": wording}
        for n in range(12)
        for wording in ("explicit", "implicit")[: 1 + (n > 1)]
    ]
    lab.answers = [{"id": row["id"], "mask": row["mask"]} for row in lab.truth[2::2]]
    del lab.settings["mine"]
    lab.save()
    lab.run()
    (row,) = json.loads(cli("paired", "--metrics", "giou", "--output", "json", cwd=lab.folder).stdout)
    assert (row["group"], row["first"], row["value"], row["n"]) == ({"wording": "explicit - implicit"}, 1, 1, 10)


def test_score_and_table_give_the_same_intervals(tmp_path):
    data = real_data("layouts", "lensbench")
    (tmp_path / "groundscore.toml").write_text(
        f'[benchmarks.lensbench]\npath = "{data}"\n[models.sam-box]\nkind = "files"\npath = "{data}/sam-box.jsonl"'
    )
    groundscore.run(direct=True)
    scored = groundscore.score(data, data / "sam-box.jsonl", ci=True)
    assert groundscore.table(ci=True).equals(scored)
    assert ((scored["low"] <= scored["value"]) & (scored["value"] <= scored["high"])).all()


def test_a_formula_stays_text_in_csv(lab):
    lab.truth[0]["prompt"] = '=HYPERLINK("x")'
    lab.save()
    lab.run()
    printed = cli(
        "sql", "SELECT prompt, -1 FROM samples WHERE sample_id = 's0'", "--output", "csv", cwd=lab.folder
    ).stdout
    assert printed.splitlines()[1] == '"\'=HYPERLINK(""x"")",-1'
