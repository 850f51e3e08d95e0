"""The Evaluator against dense NumPy, and against `score` on the same rows and on the file that it saves."""

import copy
import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import block, encode, overall, quietly, random_mask, with_warnings

import groundscore
from groundscore import Evaluator, InputError

RANDOM = np.random.default_rng(0)
TRUE, PREDICTED = (np.stack([random_mask(RANDOM, 12, 16) for _ in range(40)]) for _ in range(2))
IDS = [f"s{number}" for number in range(40)]
DOMAINS = [("aerial", "street", "indoor")[number % 3] for number in range(40)]
TRUTH = [{"id": i, "mask": mask, "domain": d} for i, mask, d in zip(IDS, TRUE, DOMAINS, strict=True)]


def ciou(rows, predicted=PREDICTED):
    return (TRUE[rows] & predicted[rows]).sum() / (TRUE[rows] | predicted[rows]).sum()


def fed(evaluator, rows=range(40), size=7, with_truth=False):
    for start in range(0, len(rows), size):
        part = list(rows[start : start + size])
        truth = {"mask": TRUE[part], "domain": [DOMAINS[row] for row in part]} if with_truth else None
        evaluator.update([IDS[row] for row in part], mask=PREDICTED[part], truth=truth)
    return evaluator


def assert_same_figures(one, other):
    assert_frame_equal(one.drop("model", "benchmark"), other.drop("model", "benchmark"))


@pytest.mark.parametrize("with_truth", [False, True])
def test_the_figures_are_numpys_and_the_table_is_scores(with_truth):
    evaluator = fed(Evaluator(None if with_truth else TRUTH, by="domain"), with_truth=with_truth)
    figures = evaluator.compute()
    assert (figures["ciou"], figures["ciou/domain=street"]) == (ciou(slice(None)), ciou(slice(1, None, 3)))
    assert figures["coverage"] == 1 and {type(value) for value in figures.values()} == {float}
    rows = [{"id": sample, "mask": mask} for sample, mask in zip(IDS, PREDICTED, strict=True)]
    assert_frame_equal(evaluator.table(ci=True), groundscore.score(TRUTH, rows, by="domain", ci=True))


def test_each_row_is_scored_but_only_the_first_of_an_id_counts():
    true, half = block(0, 0, 4, 4), block(0, 0, 2, 4)
    evaluator = Evaluator(
        [{"id": 1, "mask": true}, {"id": 2, "mask": true}, {"id": 3, "mask": true}, {"id": 4, "mask": true}]
    )
    assert evaluator.update(np.array([2, 1, 2, 3]), mask=[half, true, true, true])["iou"].to_list() == [0.5, 1, 1, 1]
    assert evaluator.update(["4.0", " 1"], mask=[true, half])["sample_id"].to_list() == ["4", "1"]
    assert evaluator.compute()["giou"] == 0.875


def test_unseen_samples_are_misses_unless_partial():
    evaluator = fed(Evaluator(TRUTH), range(10))
    figures, said = with_warnings(evaluator.compute)
    blank_from_ten = PREDICTED * (np.arange(40) < 10)[:, None, None]
    assert (figures["ciou"], figures["coverage"]) == (ciou(slice(None), blank_from_ten), 0.25) and "30 missing" in said
    figures = evaluator.compute(partial=True)
    assert (figures["ciou"], figures["coverage"]) == (ciou(slice(10)), 0.25)
    assert evaluator.table(partial=True).select("n", pl.col("signature").str.contains("partial")).row(0) == (10, True)
    assert fed(evaluator, range(10, 40)).compute()["ciou"] == ciou(slice(None))


def test_reset_forgets_and_a_missing_reset_is_noticed():
    evaluator = fed(fed(Evaluator(TRUTH)))
    assert "Call `reset`" in with_warnings(evaluator.compute)[1]
    evaluator.reset()
    with pytest.raises(InputError, match="no sample"):
        evaluator.compute()
    evaluator.update(IDS, mask=TRUE)
    assert quietly(evaluator.compute)["ciou"] == 1


@pytest.mark.parametrize("with_truth", [False, True])
def test_pickled_evaluators_merge_to_the_whole_and_go_on(with_truth):
    def part(rows):
        evaluator = fed(Evaluator(None if with_truth else TRUTH), rows, with_truth=with_truth)
        return pickle.loads(pickle.dumps(evaluator))

    first, second = part(range(15)), part(range(15, 30))
    second.update("s3", mask=~TRUE[3], truth={"mask": TRUE[3], "domain": "aerial"} if with_truth else None)
    whole = fed(copy.deepcopy(first).merge(second), range(30, 40), with_truth=with_truth)
    assert whole.compute()["ciou"] == ciou(slice(None))
    whole.save("whole.parquet")
    assert overall(groundscore.score(TRUTH, "whole.parquet"))["ciou"] == ciou(slice(None))
    assert first.table(partial=True)["n"][0] == 15


@pytest.mark.parametrize("other", [lambda: Evaluator(TRUTH[1:]), lambda: Evaluator(TRUTH, threshold=0), Evaluator])
def test_unlike_evaluators_are_not_merged(other):
    with pytest.raises(InputError, match="same truth and options"):
        Evaluator(TRUTH).merge(other())


def test_many_small_batches_from_several_threads_add_up():
    truth = [{"id": number, "count": number % 5} for number in range(300)]
    evaluator = Evaluator(truth, metrics="count_mae")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda number: evaluator.update([number], count=[2]), range(300)))
    assert evaluator.compute() == {"count_mae": 1.2, "coverage": 1}


SIZE = {"width": 200, "height": 100}
LEFT, RIGHT = block(0, 0, 50, 50, 200, 100), block(100, 0, 150, 50, 200, 100)
DENSITY = np.arange(6.0).reshape(2, 3)
KINDS = {
    "logits": (
        [{"mask": LEFT}] * 3,
        {"mask": [RANDOM.normal(size=(8, 8)), np.full((8, 8), np.nan), np.zeros((0, 8, 8))]},
        {"threshold": 0, "resize": "bilinear", "frame": "pad-centre", "metrics": "ciou,giou,t_acc,boundary_iou"},
    ),
    "scaled boxes": (
        [{"boxes": [20, 20, 60, 60], **SIZE}] * 3,
        {"boxes": [[0.1, 0.2, 0.2, 0.3], [], [0.1, 0.2, 0.1, 0.1]], "points": [[30, 30], None, [1, 1]]},
        {"boxes": "xywh/1", "metrics": "box_iou,point_acc"},
    ),
    "instances": (
        [{"mask": [LEFT, RIGHT], "labels": ["cup", "hat"], "task": "detection"}] * 3,
        {
            "mask": [np.stack([LEFT, RIGHT]), LEFT[None], RIGHT],
            "labels": [["cup", "cup"], ["cup"], ["hat"]],
            "scores": [[0.9, 0.8], [0.7], [0.6]],
        },
        {"metrics": "mask_ap,matched_mask_iou,count_mae"},
    ),
    "one mask for two boxes": (
        [{"mask": LEFT}] * 3,
        {"mask": [LEFT | RIGHT] * 3, "boxes": [[[0, 0, 9, 9], [5, 5, 50, 50]]] * 3, "scores": [[0.5, 0.5]] * 3},
        {"metrics": "giou,box_iou"},
    ),
    "geometry in replies": (
        [{"mask": LEFT}] * 3,
        {"reply": ['{"bbox_2d": [0, 0, 250, 400], "label": "cup"}', "It is white.", "I cannot help with that."]},
        {"dialect": "qwen3-vl", "metrics": "giou,box_iou"},
    ),
    "words in replies": (
        [{"count": 3}, {"answer": "B", "choices": ["cup", "hat"]}, {"answer": "yes"}],
        {"reply": ["I see four cups.", "The answer is (B).", "Yes, it"], "finish_reason": ["stop", "stop", "length"]},
        {"metrics": "accuracy,count_mae"},
    ),
    "density maps": (
        [{"density": DENSITY}] * 3,
        {"density": [DENSITY + 1, DENSITY, None], "error": [None, None, "out of memory"]},
        {"metrics": "density_mae,count_mae"},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["deep/mine.parquet", "mine.jsonl"])
def test_every_kind_of_answer_scores_as_in_score_and_as_saved(kind, name):
    truths, fields, options = KINDS[kind]
    truth = [{"id": number} | row for number, row in enumerate(truths)]
    rows = [{"id": number} | {field: column[number] for field, column in fields.items()} for number in range(3)]
    expected = quietly(groundscore.score, truth, rows, **options)
    assert expected["value"].null_count() == 0 and expected["value"].sum() > 0
    evaluator, by_batch = Evaluator(truth, **options), Evaluator(**options)
    quietly(evaluator.update, range(3), **fields)
    for number in range(3):
        part = {field: column[number : number + 1] for field, column in fields.items()}
        quietly(by_batch.update, [number], truth=[truths[number]], **part)
    assert_frame_equal(quietly(evaluator.table), expected)
    assert_frame_equal(quietly(by_batch.table), expected)
    evaluator.save(name)
    for again in ({"metrics": options["metrics"]}, options):
        assert_same_figures(quietly(groundscore.score, truth, name, **again), expected)


def test_a_saved_file_is_scored_from_the_inbox(lab):
    lab.configure(head='inbox = "saved/{model}/{step}/{benchmark}.parquet"\n[defaults]\nboxes = "xywh/1"', mine="")
    evaluator = Evaluator(lab.folder / "truth.jsonl", boxes="xywh/1", metrics="giou")
    evaluator.update([row["id"] for row in lab.truth], boxes=np.tile([0.1, 0.1, 0.4, 0.5], (12, 1)))
    evaluator.save(lab.folder / "saved/mine/4000/bench.parquet")
    lab.run()
    assert 0 < overall(quietly(groundscore.table, lab.config))["giou"] == evaluator.compute()["giou"]


def test_an_unknown_id_keeps_its_row_and_is_left_out():
    evaluator = Evaluator(TRUTH[:2])
    rows, said = with_warnings(evaluator.update, ["s0", "other", "s1"], mask=PREDICTED[[0, 0, 1]])
    assert rows["status"].to_list() == ["ok", None, "ok"] and '"other" is left out' in said
    figures, said = with_warnings(evaluator.compute)
    assert figures["ciou"] == ciou(slice(2)) and "1 id that the truth lacks" in said
    evaluator.reset()
    assert evaluator.update(["other"], mask=PREDICTED[:1])["iou"].to_list() == [None]
    with pytest.raises(InputError, match="none of the ids"):
        evaluator.compute()


def test_excluded_samples_and_further_tags_count_as_in_score(tmp_path):
    (tmp_path / "bad.txt").write_text("s0\ns1\n")
    (tmp_path / "more.csv").write_text("id,seen\ns2,yes\ns3,yes\n")
    options = {"exclude": tmp_path / "bad.txt", "tags": tmp_path / "more.csv", "by": "seen"}
    evaluator = Evaluator([{"id": "s0", "mask": "broken"}, *TRUTH[1:]], **options)
    rows, said = with_warnings(evaluator.update, IDS, mask=PREDICTED)
    assert rows["detail"][:3].to_list() == ["excluded", "excluded", None] and not said
    table = evaluator.table()
    assert overall(table)["ciou"] == ciou(slice(2, None)) and "excluded:2" in table["signature"][0]
    assert table.filter(subgroup="seen=yes", metric="ciou")["value"].item() == ciou(slice(2, 4))
    predictions = [{"id": i, "mask": mask} for i, mask in zip(IDS, PREDICTED, strict=True)]
    assert_same_figures(table, groundscore.score(TRUTH, predictions, **options))
    with pytest.raises(InputError, match="`exclude` describes a truth's file"):
        Evaluator(exclude="bad.txt")


def test_logits_without_a_threshold_are_warned_of_at_once_and_can_be_an_error():
    evaluator = Evaluator(TRUTH, strict=True)
    assert "`threshold`" in with_warnings(evaluator.update, IDS, mask=RANDOM.normal(size=TRUE.shape))[1]
    with pytest.raises(groundscore.GroundscoreError, match="40 rows not ok"):
        quietly(evaluator.compute)


@pytest.mark.parametrize(
    "ids, fields, words",
    [
        (IDS[:2], {"mask": TRUE[0]}, r"`mask` has the shape \(12, 16\), for 2 ids"),
        (IDS[:2], {"reply": "ab"}, "`reply` must be a list"),
        (IDS[:2], {"maks": TRUE[:2]}, 'Did you mean "mask'),
        (IDS[:2], {"mask": None}, "needs an answer"),
        (IDS[:2], {"mask": TRUE[:2], "truth": {"mask": TRUE[:2]}}, "has its truth already"),
        (["s0", None], {"mask": TRUE[:2]}, "batch 1, row 2"),
    ],
)
def test_a_wrong_call_is_refused_and_leaves_nothing_behind(ids, fields, words):
    evaluator = Evaluator(TRUTH)
    with pytest.raises(InputError, match=words):
        evaluator.update(ids, **fields)
    assert fed(evaluator).compute()["ciou"] == ciou(slice(None))


def test_ids_that_only_number_a_batch_are_refused():
    evaluator = Evaluator()
    evaluator.update([0, 1], mask=TRUE[:2], truth={"mask": [block(0, 0, 1, 1, 16, 12)] * 2})
    with pytest.raises(InputError, match="twice with different truths"):
        evaluator.update([0, 1], mask=TRUE[:2], truth={"mask": [block(0, 0, 2, 2, 16, 12)] * 2})


def test_scores_outlive_a_temporary_folder_that_cannot_be_written(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    evaluator = Evaluator(TRUTH)
    evaluator.update(IDS, mask=PREDICTED, reply=["long enough to be written out " * 1000] * 40)
    assert evaluator.compute()["ciou"] == ciou(slice(None))
    with pytest.raises(groundscore.GroundscoreError, match="TMPDIR"):
        evaluator.save("mine.parquet")


def test_no_mask_is_kept_in_memory():
    import pyarrow as pa

    def kept_bytes(side, **options):
        masks = RANDOM.random((4, side, side)) < 0.5
        evaluator = Evaluator(**options)
        evaluator.update(range(-4, 0), mask=masks, truth={"mask": masks})
        before = pa.total_allocated_bytes()
        tracemalloc.start()
        for start in range(0, 20, 4):
            evaluator.update(range(start, start + 4), mask=masks, truth={"mask": masks})
        kept = tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - before
        tracemalloc.stop()
        return kept, len(pickle.dumps(evaluator))

    one_mask = len(encode(RANDOM.random((600, 600)) < 0.5)["counts"])
    assert kept_bytes(600)[0] < kept_bytes(8)[0] + one_mask
    assert kept_bytes(600, keep_predictions=False)[1] < one_mask


def test_it_imports_neither_prefect_nor_torch():
    program = (
        "import sys, numpy, groundscore; masks = numpy.eye(4, dtype=bool)[None]; evaluator = groundscore.Evaluator()\n"
        "evaluator.update([1], mask=masks, truth={'mask': masks}); evaluator.compute(); evaluator.save('a.parquet')\n"
        "print(sorted({'prefect', 'torch', 'duckdb'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


CUP = [{"id": "cup", "width": 200, "height": 100, "boxes": [20, 20, 60, 60]}]


@pytest.mark.parametrize("name", ["saved.parquet", "saved.jsonl"])
def test_saved_replies_are_read_afresh_with_their_sizes_and_finish_reasons(name):
    truth = [CUP[0], CUP[0] | {"id": "cut"}]
    evaluator = Evaluator(truth, dialect="qwen2.5-vl", metrics="box_iou")
    replies = ['{"bbox_2d": [40, 40, 120, 120], "label": "cup"}', "<think>It is at [40, 40, 120, 120]"]
    sizes = {"sent_width": [400, 400], "sent_height": [200, 200]}
    rows = quietly(evaluator.update, ["cup", "cut"], reply=replies, finish_reason=["stop", "length"], **sizes)
    assert rows.select("status", "box_iou").rows() == [("ok", 1), ("truncated", 0)]
    evaluator.save(name)
    afresh = {"map": {"reply": "reply"}, "dialect": "qwen2.5-vl", "metrics": "box_iou"}
    frame, said = with_warnings(groundscore.score, truth, name, **afresh)
    assert overall(frame) == {"box_iou": 0.5} and "truncated" in said


def test_a_reward_loop_hears_once_of_a_wrong_dialect():
    evaluator = Evaluator(CUP, dialect="qwen3-vl")

    def train():
        for _ in range(20):
            evaluator.update(["cup"] * 8, reply=['{"bbox_2d": [0.1, 0.2, 0.3, 0.6]}'] * 8)

    assert with_warnings(train)[1].count("as in the dialect unit") == 1


def test_completions_may_be_chat_messages():
    text = "[20, 20, 60, 60]"
    answer, question = {"role": "assistant", "content": text}, {"role": "user", "content": text}
    in_parts = {"role": "assistant", "content": [{"type": "text", "text": text}]}
    replies = [text, [answer], answer, [question, in_parts], [answer, question]]
    rows = quietly(Evaluator(CUP, dialect="pixels").update, ["cup"] * 5, reply=replies)
    assert rows.select("status", "box_iou").rows() == [("ok", 1)] * 4 + [("invalid", 0)]


def test_the_truth_is_never_saved_over():
    pl.DataFrame(CUP).write_parquet("val.parquet")
    evaluator = Evaluator("val.parquet")
    evaluator.update("cup", boxes=[0, 0, 9, 9])
    with pytest.raises(InputError, match="is the truth"):
        evaluator.save("./val.parquet")
    assert pl.read_parquet("val.parquet").to_dicts() == CUP


def test_predictions_that_were_written_and_those_that_still_wait_are_all_saved():
    truth = [{"id": number, "mask": encode(TRUE[number % 40])} for number in range(4000)]
    evaluator = Evaluator(truth)
    for ids in np.arange(4000).reshape(-1, 40):
        evaluator.update(ids, mask=PREDICTED)
    pickle.loads(pickle.dumps(evaluator)).save("saved.parquet")
    assert sorted(map(int, pl.read_parquet("saved.parquet")["id"])) == list(range(4000))
    assert overall(groundscore.score(truth, "saved.parquet"))["ciou"] == ciou(slice(None))


def test_a_map_is_not_applied_to_the_saved_file():
    options = {"boxes": "xywh", "map": {"boxes": "out.box"}, "metrics": "box_iou"}
    evaluator = Evaluator([CUP[0], CUP[0] | {"id": "bad"}], **options)
    quietly(evaluator.update, ["cup", "bad"], out=[{"box": [20, 20, 40, 40]}, {"box": [1, 2]}])
    evaluator.save("saved.parquet")
    frame = quietly(groundscore.score, [CUP[0], CUP[0] | {"id": "bad"}], "saved.parquet", **options)
    assert frame.select("value", "n_ok").rows() == [(0.5, 1)]


def test_a_path_that_leads_nowhere_is_warned_of_and_then_refused():
    evaluator = Evaluator(TRUTH, map={"mask": "out.msk"})
    assert "has the keys mask" in with_warnings(evaluator.update, IDS[:1], out=[{"mask": TRUE[0]}])[1]
    with pytest.raises(InputError, match=r'no row with "out\.msk"'):
        evaluator.compute()


def test_with_the_truth_by_the_batch_its_size_does_not_decide_what_a_blank_means():
    truth = [{"count": 3, "task": "counting"}, {"mask": np.zeros((12, 16), bool), "task": "segmentation"}]
    together, apart = Evaluator(), Evaluator()
    rows = together.update([0, 1], count=[3, None], mask=[None, None], truth=truth)
    apart.update([0], count=[3], mask=[None], truth=truth[:1])
    assert apart.update([1], count=[None], mask=[None], truth=truth[1:])["status"][0] == rows["status"][1] == "unparsed"
    assert Evaluator().update([1], mask=[None], truth=truth[1:])["status"][0] == "ok"
