"""In every layout an excluded sample may be malformed, and leaves all other samples as they were."""

import json
import pickle
from pathlib import Path

import coco_layouts
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import square, write_rows

from groundscore.core.errors import InputError
from groundscore.demo import layouts
from groundscore.files.inputs import Files
from groundscore.files.media import Media
from groundscore.schemas.options import ReadingOptions, TruthOptions
from groundscore.sources.amendments import Amendments
from groundscore.sources.loading import ingest, read_prediction_file
from groundscore.sources.subsets import subset_of


def read(path, excluded=(), **options):
    Path("bad.txt").write_text("\n".join(excluded))
    return ingest("b", str(path), TruthOptions(exclude="bad.txt", **options), Media(Files()), [])


def keys(benchmark):
    return dict(zip(*(benchmark.column(name).to_pylist() for name in ("sample_id", "truth_key")), strict=True))


def predicted(benchmark, rows):
    warnings = []
    parsed = read_prediction_file(benchmark, rows, ReadingOptions(), Media(Files()), warnings)
    found = {row["sample_id"]: row for batch in parsed for row in batch.predictions.to_pylist()}
    assert warnings == []
    return found


def changing(name, change):
    def damage(folder):
        file = next(folder.rglob(name))
        if file.suffix == ".parquet":
            change(rows := pq.read_table(file).to_pylist())
            pq.write_table(pa.Table.from_pylist(rows), file)
        elif file.suffix == ".jsonl":
            change(rows := list(map(json.loads, file.read_text().splitlines())))
            write_rows(file, rows)
        elif file.suffix == ".p":
            change(rows := pickle.loads(file.read_bytes()))
            file.write_bytes(pickle.dumps(rows))
        else:
            change(document := json.loads(file.read_text()))
            file.write_text(json.dumps(document))

    return damage


def write_hub(folder):
    folder.mkdir()
    rows = [{"question_id": str(n), "answer": ["a", "b"], "bbox": [0.0, 0, 4, 4], "iscrowd": 0} for n in range(3)]
    pq.write_table(pa.Table.from_pylist(rows), folder / "rows.parquet")
    return folder / "rows.parquet"


BROKEN = {"size": [5, 5], "counts": "no rle ~"}
# How to write each, how to damage its start, and how many samples that spoils; None for all of the first image.
LAYOUTS = {
    "lensbench": (
        lambda folder: layouts.write_lensbench(folder, 2),
        changing("*.parquet", lambda rows: rows[0].update(segmentation=BROKEN)),
        1,
    ),
    "paco-instruct": (
        lambda folder: layouts.write_paco_instruct(folder, 2),
        changing("val.json", lambda d: d["images"][0].pop("width")),
        None,
    ),
    "persense-d": (
        lambda folder: layouts.write_persense_d(folder, 1),
        lambda folder: min(folder.rglob("01.png")).unlink(),
        1,
    ),
    "lvis-count": (
        lambda folder: layouts.write_lvis_count(folder, 2),
        changing("benchmark_test.json", lambda items: items[0].update(image_path="absent.jpg")),
        1,
    ),
    "lens": (
        lambda folder: layouts.write_lens(folder, 2),
        changing("*.jsonl", lambda rows: rows[0].update(lens_task="?")),
        1,
    ),
    "refcoco": (coco_layouts.write_refcoco, changing("*.p", lambda refs: refs[0].update(ann_id=999)), 2),
    "hub-refcoco": (write_hub, changing("*.parquet", lambda rows: rows[0].update(bbox=[1.0])), 2),
    "reasonseg": (coco_layouts.write_reasonseg, lambda folder: (folder / "val/p0.json").write_text("{"), 1),
    "coco": (coco_layouts.write_coco, changing("*.json", lambda d: d["images"][0].pop("file_name")), 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_excluded_sample_may_be_malformed(layout, tmp_path):
    write, damage, spoilt = LAYOUTS[layout]
    path = write(tmp_path / "data")
    whole = keys(read(path))
    first = next(iter(whole))
    excluded = list(whole)[:spoilt] if spoilt else [one for one in whole if one.split("/")[0] == first.split("/")[0]]
    damage(tmp_path / "data")
    with pytest.raises(InputError):
        read(path)
    benchmark = read(path, excluded)
    assert keys(benchmark) == {one: key for one, key in whole.items() if one not in excluded}
    assert (benchmark.info.format, benchmark.info.options["excluded"]) == (layout, len(excluded))
    assert benchmark.with_left_out()["sample_id"].to_list() == list(whole)


def test_episodes_stay_as_drawn_and_a_class_without_any_counts_no_zero(tmp_path):
    path, options = coco_layouts.write_coco(tmp_path), {"format": "coco-20i", "set": {"episodes": 6}}
    whole = read(path, **options)
    excluded = whole.frame.filter(label=whole.frame["label"][0])["sample_id"]
    benchmark = read(path, excluded, **options)
    assert keys(benchmark) == {one: key for one, key in keys(whole).items() if one not in excluded}
    subset = subset_of(whole, "s", None, TruthOptions(), Amendments("bad.txt", excluded))
    fewer = whole.info.classes_per_fold | {"0": whole.info.classes_per_fold["0"] - 1}
    assert benchmark.info.classes_per_fold == subset.info.classes_per_fold == fewer


def test_a_submission_without_ids_is_paired_as_if_nothing_were_left_out():
    asked = {"image_path": "a\\1.jpg", "question": "How many?"}
    truth = write_rows("truth.jsonl", [asked | {"lens_task": "OC", "count": count} for count in range(4)])
    submission = [asked | {"result": str(count)} for count in range(4)]
    parent = read(truth, ["0"])
    subset = subset_of(parent, "s", "true_count <> 2", TruthOptions(), Amendments())
    for benchmark, counts in ((parent, [1, 2, 3]), (subset, [1, 3])):
        found = predicted(benchmark, submission)
        assert {one: row["count"] for one, row in found.items()} == {str(count): count for count in counts}


def test_predictions_for_excluded_samples_are_not_looked_at(tmp_path):
    coco = read(coco_layouts.write_coco(tmp_path), ["0"])
    assert len(predicted(coco, [{"image_id": 0, "category_id": 99, "bbox": None}])) == 11
    rows = read(write_rows("truth.jsonl", [{"id": n, "mask": square(0, 0, 2, 2)} for n in range(2)]), ["0"])
    answers = [{"id": 0, "mask": "x"}, {"id": 0, "mask": square(0, 0, 1, 1)}, {"id": 1, "mask": square(0, 0, 1, 1)}]
    assert list(predicted(rows, answers)) == ["1"]


@pytest.mark.parametrize(
    ("excluded", "tags", "message"),
    [
        (["a", "b"], "id,note\n", "bad.txt excludes every sample of truth.jsonl"),
        ([], "id,note\na,x\nb,y\na,z\n", "tags.csv, line 4: id \"a\" has the note 'z', but 'x' at tags.csv, line 2"),
        ([], "id,Domain\na,x\n", 'tags.csv has a column "domain", but b has such a tag already'),
        ([], "name,note\na,x\n", "tags.csv: no row names an id column"),
    ],
)
def test_files_that_cannot_be_right_are_refused(excluded, tags, message):
    write_rows("truth.jsonl", [{"id": name, "count": 1, "domain": "sea"} for name in "ab"])
    Path("tags.csv").write_text(tags)
    with pytest.raises(InputError, match=message):
        read("truth.jsonl", excluded, tags="tags.csv")
