"""Pretrained models on a few synthetic images. `make test-models` runs these."""

import json

import pyarrow.parquet as pq
import pytest
from pycocotools import mask as coco
from support import overall, quietly, snapshot, write_rows

import groundscore
from groundscore.demo import layouts
from groundscore.models.local.weights import is_transformers_4

pytestmark = pytest.mark.models


def sql(query):
    with groundscore.connect() as connection:
        return connection.sql(query).fetchall()


def test_a_local_model_answers_alike_alone_and_in_a_batch(tmp_path, monkeypatch):
    import transformers

    # Its replies must not depend on whether torchvision is installed, so that processor may not run.
    with_torchvision = "Idefics3ImageProcessorFast" if is_transformers_4() else "Idefics3ImageProcessor"
    monkeypatch.setattr(getattr(transformers, with_torchvision), "preprocess", None)
    layouts.write_lvis_count(tmp_path / "data", 2)
    entry = 'kind = "transformers"\nmodel = "HuggingFaceTB/SmolVLM-256M-Instruct"\nmax_tokens = 8'
    (tmp_path / "groundscore.toml").write_text(
        f'[benchmarks.b]\npath = "data"\n[models.batched]\n{entry}\nprocessor = {{do_image_splitting = false}}\n'
        '[models.alone]\nfrom = "batched"\nversion = 2\nbatch_size = 1'
    )
    assert quietly(groundscore.run, direct=True)["predicted"] == 4
    assert sql("SELECT count(DISTINCT reply), min(input_tokens) > 60 FROM calls GROUP BY sample_id") == [(1, True)] * 2
    assert sql("SELECT DISTINCT status FROM b") == [("ok",)]
    assert quietly(groundscore.run, direct=True)["predicted"] == 0


def test_sam_beats_filled_boxes_and_encodes_a_shared_image_once(tmp_path, monkeypatch):
    import transformers

    rows = pq.read_table(layouts.write_lensbench(tmp_path / "data", 1)).to_pylist()[:2]
    (tmp_path / "photo.jpg").write_bytes(rows[0]["image"]["bytes"])
    x, y, width, height = coco.toBbox(rows[0]["segmentation"]).tolist()
    shared = {"image": "photo.jpg", "mask": rows[0]["segmentation"], "input_points": [[x + width / 2, y + height / 2]]}
    write_rows("truth.jsonl", [{"id": at, **shared} for at in range(2)])
    write_rows("boxes.jsonl", [{"id": at, "boxes": [x - at, y, x + width, y + height]} for at in range(2)])
    (tmp_path / "groundscore.toml").write_text(
        '[benchmarks.b]\npath = "truth.jsonl"\n[models.filled]\nkind = "files"\npath = "boxes.jsonl"\n'
        '[models.refined]\nfrom = "filled"\nsegmenter = "facebook/sam-vit-base"\n[models.sam]\nkind = "segmenter"'
    )
    encode, encoded = transformers.SamModel.get_image_embeddings, []
    monkeypatch.setattr(
        transformers.SamModel, "get_image_embeddings", lambda *given: encoded.append(1) or encode(*given)
    )
    quietly(groundscore.run, direct=True)
    giou = dict(sql("SELECT model, avg(iou) FROM b GROUP BY ALL"))
    assert min(giou["refined"], giou["sam"]) > giou["filled"]
    assert len(encoded) == 1
    assert dict(sql("SELECT DISTINCT model, mask_source FROM predictions")) == {
        "filled": "box",
        "refined": "segmenter",
        "sam": "model",
    }
    assert quietly(groundscore.run, direct=True)["scored"] == 0

    # Its masks go with the segmenter, and come back from the journal, even when the file is gone.
    project, refined = tmp_path / "groundscore.toml", snapshot("store")
    (tmp_path / "boxes.jsonl").unlink()
    with_sam = project.read_text()
    project.write_text(with_sam.replace('segmenter = "facebook/sam-vit-base"', ""))
    quietly(groundscore.run, direct=True)
    assert sql("SELECT avg(iou) FROM b WHERE model = 'refined'") == [(giou["filled"],)]
    project.write_text(with_sam)
    quietly(groundscore.run, direct=True)
    assert (snapshot("store"), sql("SELECT calls FROM runs ORDER BY started_at")[-1]) == (refined, (0,))


@pytest.mark.soak
def test_sam_refines_a_called_models_boxes_and_leaves_the_rest_pending_under_a_limit(lab):
    (lab.folder / "lab_model.py").write_text("def predict(request): return {'points': [[3, 3]], 'mask': []}")
    lab.truth = lab.truth[2:4]
    lab.settings["head"] = ""
    lab.save()
    lab.run()
    unrefined = snapshot(lab.folder)
    lab.settings["more"] = 'segmenter = "facebook/sam-vit-base"'
    lab.save()
    assert lab.run(limit=1) == (0, 0, 1)
    assert lab.sql("SELECT status, mask_source FROM predictions ORDER BY ALL") == [
        ("ok", "segmenter"),
        ("pending", None),
    ]
    assert lab.run() == (0, 0, 1)
    assert lab.sql("SELECT step FROM calls ORDER BY sample_id, position") == [("answer",), ("segment",)] * 2
    refined = snapshot(lab.folder)
    for more, expected in (("", unrefined), (lab.settings["more"], refined)):
        lab.settings["more"] = more
        lab.save()
        assert lab.run() == (0, 0, 2)
        assert snapshot(lab.folder) == expected


def test_one_shot_finds_the_exemplars_kind_and_its_density_sums_to_its_count(tmp_path):
    import numpy as np

    layouts.write_persense_d(tmp_path / "data", 1)
    (tmp_path / "groundscore.toml").write_text('[benchmarks.b]\npath = "data"\n[models.m]\nkind = "one-shot"')
    quietly(groundscore.run, direct=True, limit=1)
    assert overall(quietly(groundscore.table))["giou"] > 0.1
    ((count, masks),) = sql("SELECT count, len(counts) FROM predictions JOIN predicted_masks USING (sample_id)")
    (density,) = (tmp_path / "store" / "media").iterdir()
    assert count == masks == pytest.approx(np.load(density).sum(), abs=1e-3)
    assert json.dumps(sql("SELECT DISTINCT mask_source FROM predictions WHERE status = 'ok'")) == '[["model"]]'
