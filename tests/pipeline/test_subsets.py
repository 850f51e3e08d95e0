"""`exclude`, `tags`, and `from` with `where`, through whole runs. `Lab.run` also checks that `plan` foresaw each."""

import pytest
from paper_project import printed
from PIL import Image
from support import block, quietly, square, with_warnings, write_rows

import groundscore
from groundscore.core.errors import InputError
from groundscore.pipeline.commands.check import check_project
from groundscore.pipeline.commands.export import current_benchmark
from groundscore.pipeline.housekeeping import forget
from groundscore.project.notes import set_excluded, set_tag
from groundscore.project.project import Project
from groundscore.project.status import project_status
from groundscore.project.survey import Scope, take_survey
from groundscore.store import gc
from groundscore.store.store import Store

BENCH = '[benchmarks.bench]\npath = "truth.jsonl"\n'
AERIAL = """[benchmarks.aerial]\nfrom = "bench"\nwhere = "domain = 'aerial'"\n"""
FILE = "predictions/filed/bench.jsonl"


def configure(lab, **settings):
    """Unlike `Lab.configure`, it leaves the other files alone."""
    lab.settings |= settings
    lab.config.write_text("\n\n".join(lab.settings.values()))


def exclude(lab, *ids):
    (lab.folder / "bad.txt").write_text("\n".join(ids))
    configure(lab, benchmark=BENCH + 'exclude = "bad.txt"')


def giou(lab, benchmark, model="filed"):
    chosen = f"benchmark = '{benchmark}' AND model = '{model}' AND metric = 'giou' AND subgroup = ''"
    return lab.sql(f"SELECT value, signature FROM metrics WHERE {chosen}")[0]


def by_hand(numbers):
    truths, answer = [block(0, 0, 2 + number % 7, 6) for number in numbers], block(1, 1, 5, 7)
    return pytest.approx(sum((truth & answer).sum() / (truth | answer).sum() for truth in truths) / len(truths))


def collect_garbage(lab):
    store = Store(str(lab.folder / "store"))
    list(gc.merge(store, str(lab.folder), apply=True))
    list(gc.remove(store, apply=True, grace_s=0, caches=True))


def test_excluding_and_taking_it_back_costs_no_call_and_loses_no_row(lab):
    lab.settings["mine"] += "\nin_process = true"
    lab.save()
    lab.run()
    whole = giou(lab, "bench")
    assert len(lab.asked()) == 12

    exclude(lab, "s1  # blurred", "s4", "s99")
    failure, warned = lab.attempt(model="mine")
    collect_garbage(lab)
    warned += lab.attempt()[1]
    assert not failure and "bad.txt: no sample has 1 id that it lists: s99." in warned and "unknown ids" not in warned
    value, signature = giou(lab, "bench")
    assert value == by_hand(set(range(12)) - {1, 4}) and "|excluded:2|" in signature

    collect_garbage(lab)
    (lab.folder / FILE).unlink()
    exclude(lab)
    assert lab.run()[1] == 0
    assert giou(lab, "bench") == whole
    assert lab.asked() == [] and lab.statuses() == {"ok": 12}


@pytest.mark.parametrize("changes", [False, True])
def test_an_excluded_mask_file_counts_later_only_if_it_stayed_the_same(lab, changes):
    folder = lab.folder / "masks"
    folder.mkdir()
    for row in lab.truth:
        Image.fromarray(block(1, 1, 5, 7)).save(folder / f"{row['id']}.png")
    configure(lab, head="", mine='[models.filed]\nkind = "files"\npath = "masks/{id}.png"')
    lab.attempt()
    exclude(lab, "s1")
    lab.attempt()
    if changes:
        Image.fromarray(block(0, 0, 9, 9)).save(folder / "s1.png")
        lab.attempt()
    folder.rename(lab.folder / "elsewhere")
    exclude(lab)
    lab.attempt()
    assert lab.statuses("filed") == ({"ok": 11, "pending": 1} if changes else {"ok": 12})


def test_tags_are_joined_without_scoring_and_notes_cannot_break_a_run(lab):
    configure(lab, mine="")
    lab.run()
    plain = giou(lab, "bench")
    (lab.folder / "notes.csv").write_text("id;Grade;label\ns1;2;\ns2;10;x\ns1;;y\n")
    hard = '[benchmarks.hard]\nfrom = "bench"\nwhere = "grade > 5"'
    configure(lab, benchmark=BENCH + 'tags = "notes.csv"\nby = ["grade"]', subset=hard)
    assert lab.run() == (2 + 1, 0, 1)
    assert lab.sql("SELECT sample_id, grade, tag_label FROM bench WHERE grade > 1 ORDER BY grade") == [
        ("s1", 2, "y"),
        ("s2", 10, "x"),
    ]
    value, signature = giou(lab, "bench")
    assert value == plain[0] and "|tags:" in signature and "tags:" not in plain[1]
    assert giou(lab, "hard")[0] == by_hand([2])

    project = Project(lab.config)
    with pytest.raises(InputError, match="bench has such a tag already"):
        set_tag(project, "bench", "s1", "domain", "sea")
    with pytest.raises(InputError, match="would fail for hard: `where`"):
        set_tag(project, "bench", "s3", "grade", "high")
    with pytest.raises(InputError, match=r"would fail for hard: .* the subset is empty"):
        set_excluded(project, "bench", "s2", True)
    set_tag(project, "hard", "s3", "grade", "7")
    assert lab.run() == (1 + 1, 0, 1)
    assert giou(lab, "hard")[0] == by_hand([2, 3])


@pytest.mark.parametrize(
    ("key", "problem"),
    [('by = "diff:2"', "diff cannot be binned"), ('metrics = "mine:weighted"', 'the metric "weighted" cannot be')],
)
def test_a_note_cannot_turn_a_number_that_is_needed_into_text(lab, key, problem):
    (lab.folder / "notes.csv").write_text("id,diff\ns0,1\ns2,3\n")
    (lab.folder / "mine.py").write_text("import polars as pl\ndef weighted(): return pl.col('iou') * pl.col('diff')")
    configure(lab, head="", mine="", benchmark=BENCH + 'tags = "notes.csv"', subset=AERIAL + key)
    assert lab.attempt()[0] == ""
    with pytest.raises(InputError, match=f"would fail for aerial: .*{problem}"):
        set_tag(Project(lab.config), "bench", "s4", "diff", "hard")
    set_tag(Project(lab.config), "bench", "s4", "diff", "5")


def test_a_subset_pays_for_nothing_twice(chat_lab, server):
    lab = chat_lab
    lab.truth = [row | {"prompt": f"thing {row['id']}"} for row in lab.truth]
    (lab.folder / "sam.py").write_text(
        "import numpy as np\ndef segment(request, *given, **named):\n"
        "    print(request.id, file=open(__file__.replace('sam.py', 'asked.log'), 'a'), flush=True)\n"
        "    return np.ones((10, 10), bool)"
    )
    lab.settings["mine"] += '\nstrategy = "vote"\nrounds = 2\ntemperature = 1.0\nprice = { input = 1e4 }'
    lab.settings["mine"] += '\nsegmenter = { callable = "sam:segment", in_process = true }'
    # It comes first, in the file and by name.
    lab.configure(head=AERIAL, budget="[budget]\nmax_calls = 24")
    assert lab.run() == (18, 12, 18)
    assert (len(server.take()), len(lab.asked())) == (24, 12)
    assert lab.sql("SELECT sum(cost) FROM runs") == [(pytest.approx(24.0),)]
    assert lab.sql("SELECT count(*), min(iou) > 0 FROM aerial WHERE status = 'ok'") == [(6, True)]

    for excluded in (["s0"], []):
        exclude(lab, *excluded)
        assert lab.run()[1] == 0
        assert lab.sql("SELECT count(*) FROM aerial WHERE status = 'ok'") == [(6 - len(excluded),)]
    assert (server.take(), lab.asked()) == ([], [])


def test_a_subset_runs_alone_and_its_parent_does_only_the_rest(lab):
    lab.settings["mine"] += "\nin_process = true"
    configure(lab, subset=AERIAL)
    assert lab.run(benchmark="aerial", limit=2)[:2] == (18, len(first := lab.asked()))
    assert 0 < len(first) <= 2
    assert lab.run(benchmark="aerial")[:2] == (0, 6 - len(first))
    assert sorted(first + lab.asked()) == sorted(f"s{number}" for number in range(0, 12, 2))
    assert lab.run() == (0, 6, 24)
    value, signature = giou(lab, "aerial")
    assert value == by_hand(range(0, 12, 2)) and "|subset:6/12|" in signature
    assert not take_survey(Project(lab.config), Scope()).has_work
    assert current_benchmark(Project(lab.config), "aerial")[0].tags["domain"].to_list() == ["aerial"] * 6


def test_subsets_take_their_parents_rows_when_the_file_is_gone(lab):
    configure(lab, mine="")
    lab.run()
    (lab.folder / FILE).unlink()
    (lab.folder / "more.txt").write_text("s0")
    wide = '[benchmarks.wide]\nfrom = "aerial"\nwhere = "target_share > {}"\nexclude = "more.txt"\nmetrics = "giou"'
    configure(lab, subset=AERIAL, chain=wide.format(0.3))
    failure, warned = lab.attempt()
    assert not failure and warned.count("is gone") == 1
    assert giou(lab, "wide")[0] == by_hand([4, 6])

    configure(lab, chain=wide.format(0))
    lab.run()
    value, signature = giou(lab, "wide")
    assert value == by_hand([2, 4, 6, 8, 10]) and "|excluded:1|subset:5/12|" in signature

    configure(lab, chain="")
    assert "left the project" not in lab.attempt()[1]
    assert forget(Project(lab.config), ["filed"], ["bench"]) == [("bench", "filed"), ("aerial", "filed")]
    assert take_survey(Project(lab.config), Scope()).units == []


def test_positions_count_the_rows_that_are_left_out(lab):
    lab.answers = [{"mask": row["mask"]} for row in lab.truth]
    lab.truth[3]["mask"], lab.answers[3]["mask"] = "broken", {"size": "broken"}
    (lab.folder / "bad.txt").write_text("3")
    benchmark = BENCH + 'truth_map = { id = "@position" }\nexclude = "bad.txt"'
    lab.configure(benchmark=benchmark, subset=AERIAL, mine='[models.filed]\nmap = { id = "@position" }')
    failure, warned = lab.attempt()
    assert not failure and "bench.jsonl" not in warned
    assert lab.sql("SELECT benchmark, count(*), min(iou) FROM scores GROUP BY ALL ORDER BY ALL") == [
        ("aerial", 6, 1.0),
        ("bench", 11, 1.0),
    ]


def test_a_subsets_own_file_comes_before_its_parents_even_once_it_is_gone(lab):
    own = write_rows(lab.folder / "predictions/filed/aerial.jsonl", [{"id": "s0", "mask": square(0, 0, 2, 6)}])
    configure(lab, mine="", subset=AERIAL)
    lab.run()
    own.unlink()
    assert "aerial.jsonl is gone" in lab.attempt()[1]
    assert giou(lab, "aerial")[0] == pytest.approx(1 / 6)


def test_splits_that_share_a_list_warn_only_of_ids_that_none_has(lab):
    lab.truth = [row | {"split": row["domain"]} for row in lab.truth]
    (lab.folder / "bad.txt").write_text("s0\ns1\ns99")
    lab.configure(head="", mine="", benchmark=BENCH + 'split = ["aerial", "street"]\nexclude = "bad.txt"')
    assert lab.attempt() == ("", "lab/bad.txt: no sample has 1 id that it lists: s99.")


def test_the_judge_and_a_redo_ask_once_for_a_benchmark_and_its_subset(chat_lab, server):
    lab, server.answer = chat_lab, lambda text, body: "a kitten" if len(text) < 4 else "yes"
    lab.truth = [{"id": f"s{n}", "prompt": f"s{n}", "answer": "a cat", "domain": "aerial"} for n in range(3)]
    lab.configure(subset=AERIAL, judge='[judge]\nfrom = "mine"')
    lab.attempt()
    assert len(server.take()) == 3 + 3
    assert lab.sql("SELECT count(verdict) FROM predictions") == [(6,)]
    assert quietly(groundscore.plan, lab.config, redo="ok")["predicted"] == 3
    lab.attempt(redo="ok")
    assert len(server.take()) == 3


def test_published_figures_stay_with_the_samples_that_they_are_for(lab):
    paper = '[models.paper]\nkind = "published"\ncitation = "Ann 2025"\nfigures = { giou = { all = 50.0 } }'
    configure(lab, mine=paper, subset=AERIAL)
    lab.run()
    assert lab.sql("SELECT DISTINCT benchmark FROM metrics WHERE model = 'paper'") == [("bench",)]
    exclude(lab, "s1")
    assert "paper on bench: its published figures include the samples that are excluded" in lab.attempt()[1]
    assert lab.sql("FROM metrics WHERE model = 'paper'") == []
    for options in ({}, {"columns": "bench"}):
        frame, warned = with_warnings(groundscore.table, lab.config, **options)
        assert set(frame["model"]) == {"filed"} and "paper on bench: its published figures include" in warned
    assert "\nbench: without 1 of its 12 samples.\n" in printed(lab.folder, "bench", output="latex")


def test_only_a_subset_that_is_nothing_but_its_exclusions_keeps_published_figures(lab):
    (lab.folder / "bad.txt").write_text("s0")
    subsets = {
        "clean": 'from = "bench"\nexclude = "bad.txt"',
        "of_clean": 'from = "clean"\nwhere = "domain = \'aerial\'"',
        "both": 'from = "bench"\nwhere = "domain = \'aerial\'"\nexclude = "bad.txt"',
    }
    figures = "".join(f"\non.{name}.figures.giou.all = 50.0" for name in subsets)
    entries = {name: f"[benchmarks.{name}]\n{keys}" for name, keys in subsets.items()}
    configure(lab, head="", mine=f'[models.paper]\nkind = "published"\ncitation = "Ann 2025"{figures}', **entries)
    warned = lab.attempt()[1]
    assert "paper on both: its published figures include" in warned and warned.count("published figures") == 1
    assert lab.sql("SELECT benchmark FROM metrics ORDER BY ALL") == [("clean",), ("of_clean",)]
    notes = printed(lab.folder, "--columns", "clean:giou,both:giou", output="text").splitlines()
    assert "clean: bench without 1 of its 12 samples" in notes
    assert "both: a subset of bench, with 5 of its 12 samples, after excluding 1" in notes
    assert "– for paper on both: the published figures are for more samples" in notes
    assert "– no result" not in notes


def test_a_subset_that_cannot_be_made_fails_alone(lab):
    conditions = {"none": "domain = 'sea'", "scored": "iou > 0", "reads": "sample_id IN (FROM 'truth.jsonl')"}
    subsets = {name: f'[benchmarks.{name}]\nfrom = "bench"\nwhere = "{sql}"' for name, sql in conditions.items()}
    configure(lab, mine="", below='[benchmarks.below]\nfrom = "none"', **subsets)
    found = [one.finding for one in check_project(take_survey(Project(lab.config), Scope())) if one.level == "error"]
    failure, _ = lab.attempt()
    failing = " ".join(one.describe() for one in project_status(Project(lab.config), 60).failing)
    for said in (" ".join(found), failure, failing):
        assert "so the subset is empty" in said and "it is a subset of none, which could not be read" in said
        assert "and no score: sample_id, task" in said and "`where` can read no file" in said
    assert lab.statuses("filed") == {"ok": 12}
