import json

import numpy as np
import pytest
from scipy import optimize, stats
from support import cli, quietly, write_rows

import groundscore
from groundscore.analysis.synergy import relate
from groundscore.demo import layouts
from groundscore.schemas.names import LENS_TASKS


def independent(seed, points=200):
    return dict(zip(LENS_TASKS, np.random.default_rng(seed).random((8, points)), strict=True))


def findings(relations):
    return {(r.kind, r.task, r.other) for r in relations if r.p is not None and r.p < 0.05}


def test_it_agrees_with_scipy_and_recovers_a_planted_dependence():
    scores = independent(0)
    scores["SKI"] = 0.6 * scores["OC"] + 0.4 * scores["SKI"]
    scores["OD"][:20] = np.nan
    relations = relate(scores, "models", None)
    assert findings(relations) == {("correlation", "OC", "SKI"), ("regression", "SKI", "OC")}
    pair = next(r for r in relations if (r.task, r.other) == ("OC", "OD"))
    expected = stats.pearsonr(scores["OC"][20:], scores["OD"][20:])
    assert (pair.n, pair.value, pair.p_uncorrected, pair.low, pair.high) == pytest.approx(
        (180, *expected, *expected.confidence_interval())
    )

    lower = np.array([scores[task][20:] for task in list(LENS_TASKS)[:6]])
    weights, covariance = optimize.curve_fit(
        lambda x, c, *w: c + np.dot(w, x), lower, scores["SKI"][20:], p0=np.ones(7)
    )
    fit = [r for r in relations if (r.kind, r.task) == ("regression", "SKI")]
    assert [r.value for r in fit] == pytest.approx(weights[1:], abs=1e-6)
    assert [r.high - r.value for r in fit] == pytest.approx(
        stats.t.ppf(0.975, 173) * np.sqrt(np.diag(covariance))[1:], rel=1e-4
    )
    assert fit[0].low < 0.6 < fit[0].high


def test_it_finds_nothing_in_independent_scores_at_its_stated_rate():
    kinds = [{kind for kind, *_ in findings(relate(independent(seed, 40), "models", None))} for seed in range(100)]
    assert all(sum(kind in found for found in kinds) <= 10 for kind in ("correlation", "regression"))


def test_it_says_when_there_are_too_few_points_or_no_variance():
    assert {r.note.partition(":")[0] for r in relate(independent(0, 3), "models", None)} == {"too few models"}
    relations = relate(independent(0) | {"OE": np.ones(200)}, "images", "m")
    assert {(r.value, r.note) for r in relations if "OE" in (r.task, r.other)} == {(None, "OE has no variance")}
    assert all(r.value is not None for r in relations if "OE" not in (r.task, r.other))


def test_eight_tasks_from_files_to_the_table_and_synergy(tmp_path):
    truth = list(map(json.loads, layouts.write_lens(tmp_path / "data", 40).read_text().splitlines()))
    random, rows = np.random.default_rng(0), []
    for row in truth:
        # Scene knowledge is right exactly where counting is.
        right = int(row["id"].split("/")[0]) % 2 if row["lens_task"] in ("OC", "SKI") else random.random() < 0.5
        rows += [{name: row[name] for name in ("id", "count", "answer", "boxes") if name in row}] * right
    write_rows("m.jsonl", rows)
    (tmp_path / "groundscore.toml").write_text(
        '[benchmarks.lens]\npath = "data/questions.jsonl"\n[models.all]\nkind = "files"\npath = "m.jsonl"\n'
        '[models.talker]\nfrom = "all"\ntasks = ["qa", "counting"]'
    )
    quietly(groundscore.run, direct=True)
    lines = cli("table", "--by", "lens_task").stdout.split("by lens_task")[1].splitlines()
    assert lines[1].replace("─", "").split() == ["perception", "understanding", "reasoning"]
    assert lines[2].split() == ["model", *LENS_TASKS]
    assert [at for at, cell in enumerate(lines[5].split()) if cell == "N/A"] == [2, 5]
    found = json.loads(cli("synergy", "--model", "all", "--output", "json").stdout)
    strongest = max(
        (row for row in found if row["kind"] == "correlation" and row["value"]), key=lambda row: row["value"]
    )
    assert (strongest["over"], strongest["task"], strongest["other"], strongest["n"]) == ("images", "OC", "SKI", 40)
    assert "too few models" in cli("synergy", "--over", "models").stdout


def test_a_challenge_file_is_answered_and_written_as_a_submission(lab):
    questions = [{"image_path": f"images\\{n}.png", "question": "Where is it?"} for n in range(2)]
    (lab.folder / "vg.json").write_text(json.dumps(questions))
    lab.settings = {"head": lab.settings["head"], "b": '[benchmarks.bench]\npath = "vg.json"\nset = {lens_task = "VG"}'}
    lab.answers = [{"id": 1, "boxes": [1, 2, 3, 4]}]
    lab.save()
    lab.run()
    assert json.loads(cli("export", "bench", "--submission", "filed", cwd=lab.folder).stdout) == [
        questions[0] | {"result": []},
        questions[1] | {"result": [[1, 2], [3, 4]]},
    ]
    assert lab.sql("SELECT DISTINCT value FROM metrics") == [(None,)]
