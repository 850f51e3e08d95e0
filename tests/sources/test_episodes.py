import json
import pickle

import coco_layouts
import numpy as np
import pytest
from support import cli, quietly, real_data, values, write_rows

import groundscore


def exported(tmp_path, entry):
    (tmp_path / "groundscore.toml").write_text(f"[benchmarks.b]\n{entry}")
    return {row["id"]: row for row in map(json.loads, cli("export", "b").stdout.splitlines())}


def test_the_official_lists_give_the_official_first_episodes(tmp_path):
    lists = real_data("coco-20i-lists")
    names = {n for f in lists.glob("*.pkl") for images in pickle.loads(f.read_bytes()).values() for n in images}
    images = [{"id": int(name[-16:-4]), "file_name": name.split("/")[1], "width": 4, "height": 4} for name in names]
    document = {"images": images, "annotations": [], "categories": [{"id": n + 1, "name": str(n)} for n in range(80)]}
    (tmp_path / "instances.json").write_text(json.dumps(document))
    rows = exported(
        tmp_path, f'format = "coco-20i"\npath = "instances.json"\nset = {{lists = "{lists}", episodes = 2}}'
    )
    drawn = {
        id_: (int(r["label"]), int(r["image"][-16:-4]), int(r["exemplars"][0]["image"][-16:-4]))
        for id_, r in rows.items()
    }
    assert [drawn[id_] for id_ in ("0/0", "0/1", "1/0", "2/0", "3/0")] == [
        (72, 507081, 486122),
        (44, 504005, 570465),
        (73, 154095, 476810),
        (74, 167668, 378299),
        (75, 295564, 262631),
    ]


def test_lvis_episodes_rotate_through_every_tenth_class(tmp_path):
    file = real_data("lvis", "lvis_val_100.json")
    document, images = json.loads(file.read_text()), {}
    for annotation in document["annotations"]:
        images.setdefault(annotation["category_id"], set()).add(annotation["image_id"])
    usable = [category["name"] for category in document["categories"] if len(images.get(category["id"], ())) > 2]
    fold = usable[3::10][: len(usable) // 10]
    rows = list(exported(tmp_path, f'format = "lvis-92i"\npath = "{file}"\nset = {{fold = 3, shot = 2}}').values())
    assert [row["label"] for row in rows] == [fold[at % len(fold)] for at in range(2300)]
    assert all(
        len(row["exemplars"]) == 2 and row["image"] not in [e["image"] for e in row["exemplars"]] for row in rows
    )
    assert "mask" not in rows[0]


def test_the_official_lvis_pickle_sets_the_order(tmp_path):
    document = coco_layouts.instances()
    document["categories"] += [{"id": n, "name": f"c{n}"} for n in range(4, 10)]
    (tmp_path / "lvis.json").write_text(json.dumps(document))
    images = {
        f"val2017/{n:012d}.jpg": {"annotations": [{"bbox": np.arange(4.0), "area": np.float32(1)}]} for n in (1, 2)
    }
    (tmp_path / "lvis_val.pkl").write_bytes(pickle.dumps(dict.fromkeys(range(9, -1, -1), images)))
    frame = quietly(groundscore.score, "lvis.json", [], format="lvis-92i", set={"fold": 0, "episodes": 3}, by="label")
    assert frame["subgroup"][-1] == "label=c9"
    assert "unofficial" not in frame["signature"][0]


def test_folds_are_averaged_and_a_class_that_was_never_drawn_counts_zero(tmp_path):
    document = coco_layouts.instances()
    document["categories"].append({"id": 4, "name": "absent"})
    (tmp_path / "instances.json").write_text(json.dumps(document))
    exported(tmp_path, 'format = "coco-20i"\npath = "instances.json"\nset = {episodes = 5}')
    truths = groundscore.connect().sql("SELECT sample_id, height, width, counts FROM truth_masks").fetchall()
    perfect = [
        {"id": id_, "mask": {"size": [height, width], "counts": counts}} for id_, height, width, counts in truths
    ]
    options = {"format": "coco-20i", "set": {"episodes": 5, "size": 400}}
    assert values("instances.json", perfect, **options) == {"class_miou": (0.5 + 3) / 4, "fb_iou": 1}
    signature = quietly(groundscore.score, "instances.json", perfect, **options)["signature"][0]
    assert signature.endswith("|size:400|episodes:5|shot:1|unofficial|v:1")


def test_a_whole_fold_counts_its_undrawn_classes_however_it_is_chosen(tmp_path):
    document = coco_layouts.instances()
    document["categories"].append({"id": 4, "name": "absent"})
    (tmp_path / "instances.json").write_text(json.dumps(document))
    (tmp_path / "tags.csv").write_text("id,part\n" + "".join(f"0/{episode},first\n" for episode in range(3)))
    entry = 'format = "coco-20i"\npath = "instances.json"\nset = {episodes = 3}\ntags = "tags.csv"\n'
    exported(tmp_path, entry)
    truths = groundscore.connect().sql("SELECT sample_id, height, width, counts FROM truth_masks").fetchall()
    write_rows("p.jsonl", [{"id": id_, "mask": {"size": size, "counts": counts}} for id_, *size, counts in truths])
    (tmp_path / "groundscore.toml").write_text(
        'models.m = { kind = "files", path = "p.jsonl" }\n'
        'benchmarks.whole = { from = "b", where = "fold = 0" }\n'
        f"""benchmarks.cut = {{ from = "b", where = "sample_id = '0/0'" }}\n[benchmarks.b]\n{entry}"""
    )
    quietly(groundscore.run, direct=True)

    def figures(columns, **options):
        frame = quietly(groundscore.table, columns=columns, metrics="class_miou", ci=True, **options)
        return frame.select("value", "high").rows()

    # Fold 0 has two classes, of which one is never drawn, and every mask is right.
    assert figures("b[fold=0],b[part=first],whole") + figures("b", where="fold = 0") == [(0.5, 0.5)] * 4
    assert figures("cut") == figures("b", where="sample_id = '0/0'") == [(1, None)]
    in_sql = "SELECT value FROM metrics WHERE benchmark = 'whole' AND metric = 'class_miou'"
    assert set(groundscore.connect().sql(in_sql).fetchall()) == {(0.5,)}


def test_a_dense_subset_needs_a_rule(tmp_path):
    file = coco_layouts.write_coco(tmp_path)
    with pytest.raises(groundscore.InputError, match="min_instances"):
        groundscore.score(file, [], format="coco-20d")
    exported(tmp_path, f'format = "coco-20d"\npath = "{file}"\nset = {{min_instances = 3, episodes = 20}}')
    assert groundscore.connect().sql("SELECT min(target_count) FROM samples").fetchall() == [(3,)]
