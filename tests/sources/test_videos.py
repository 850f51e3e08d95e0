"""Video benchmarks in their own layouts and as plain rows, against dense arrays and the DAVIS toolkit's figures."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ROOT, encode, overall, quietly, real_data, values, with_warnings, write_rows
from videos import (
    as_track,
    dense_figures,
    dense_scores,
    dense_semi_supervised,
    dense_unsupervised,
    random_video,
    save_davis,
    save_frames,
    save_mevis,
)

import groundscore

METRICS = ["j", "f", "jf", "j_recall", "f_recall", "j_decay", "f_decay"]


def davis(seed=0):
    """Three videos of one, two and three objects, with predictions in `mine`."""
    random = np.random.default_rng(seed)
    videos = {f"v{count}": random_video(random, objects=count, frames=4 + 2 * count) for count in (1, 2, 3)}
    save_davis("DAVIS", {name: true for name, (true, _) in videos.items()})
    for name, (_, predicted) in videos.items():
        save_frames(f"mine/{name}", predicted)
    return videos


def figures_of(videos, oracle):
    return dense_figures([scores for true, predicted in videos.values() for scores in oracle(predicted, true)])


def test_the_davis_toolkits_figures_for_each_video():
    expected = json.loads(real_data("davis-video", "expected.json").read_text())
    data = real_data("davis-video")
    frame = quietly(groundscore.score, data / "DAVIS", data / "osvos", metrics=METRICS, by="video")
    names = {"j": "J-M", "f": "F-M", "jf": "J&F", "j_recall": "J-R", "f_recall": "F-R", "j_decay": "J-D"}
    names["f_decay"] = "F-D"
    assert overall(frame) == pytest.approx({name: expected[theirs] for name, theirs in names.items()}, abs=1e-12)
    found = {(group, metric): round(value, 4) for group, metric, value in frame["subgroup", "metric", "value"].rows()}
    assert len(expected["per_object"]) == 13
    for name, figures in expected["per_object"].items():
        assert {key: found[f"video={name[:-2]}", key.lower()] for key in "JF"} == figures


@pytest.mark.parametrize("seed", range(3))
def test_davis_under_both_rules_equals_the_dense_oracle(seed):
    videos = davis(seed)
    assert values("DAVIS", "mine", METRICS) == pytest.approx(figures_of(videos, dense_semi_supervised))
    # Proposals in another order, with a spare one, a gap in their numbers, and too few.
    orders = {"v1": [0, 3, 0, 0], "v2": [0, 4, 1, 0], "v3": [0, 2, 1, 0]}
    videos = {name: (true, np.uint8(orders[name])[predicted]) for name, (true, predicted) in videos.items()}
    videos["v1"][1][:, :3, :3] = 1
    for name, (_, predicted) in videos.items():
        save_frames(f"mine/{name}", predicted)
    found = values("DAVIS", "mine", ["jf"], protocol="davis-unsupervised")
    assert found["jf"] == pytest.approx(figures_of(videos, dense_unsupervised)["jf"])


def test_davis_predictions_as_people_save_them():
    videos = davis()
    expected = values("DAVIS", "mine")
    shutil.rmtree("mine")
    save_frames("mine/v1", videos["v1"][1] * 255, palette=False)
    save_frames("mine/v2", np.repeat(videos["v2"][1][..., None], 3, axis=-1), palette=False)
    Path("mine/v3").mkdir()
    for number, labels in list(enumerate(videos["v3"][1]))[1:-1]:  # The two frames that do not count are absent.
        np.save(f"mine/v3/{number}.npy", labels.astype(np.int64))
    Path("mine/global_results-val.csv").write_text("J&F-Mean\n0.5\n")
    assert with_warnings(groundscore.score, "DAVIS", "mine")[1] == ""
    assert values("DAVIS", "mine") == expected
    as_arrays = [{"id": name, "label_maps": predicted} for name, (_, predicted) in videos.items()]
    by_label = [
        {"id": name, "tracks": {number: as_track(predicted == number) for number in range(predicted.max(), 0, -1)}}
        for name, (_, predicted) in videos.items()
    ]
    assert values("DAVIS", as_arrays) == values("DAVIS", by_label) == expected


def repaint(path, colour, mode="L"):
    Image.new(mode, (31, 24), colour).save(path)


@pytest.mark.parametrize(
    ("damage", "options", "message"),
    [
        (lambda: Path("mine/v2/00003.png").unlink(), {}, "mine/v2 lacks 1 frame: 00003. Save a mask"),
        (lambda: repaint("mine/v2/00003.png", 3), {}, r"folder v2: .*an object 3, but the video has 2 objects"),
        (lambda: repaint("mine/v2/00003.png", 255), {}, "255 beside the objects' numbers"),
        (lambda: repaint("mine/v2/00003.png", (128, 0, 0), "RGB"), {}, "v2/00003.png: it holds colours"),
        (lambda: Path("mine/v2/00003.png").write_bytes(b""), {}, "v2/00003.png: it is not an image"),
        (lambda: save_frames("mine/v1", np.ones((6, 12, 12))), {}, "frame 00001: it is 12 x 12.*resize"),
        (lambda: repaint("mine/v2/00003.png", 21), {"protocol": "davis-unsupervised"}, "21 objects.*allows 20"),
        (lambda: Path("DAVIS/Annotations/480p/v2/00003.png").unlink(), {}, "v2: the mask of frame 00003 is missing"),
        (lambda: shutil.rmtree("DAVIS/Annotations/480p/v2"), {}, 'the listed video "v2" has no masks'),
        (lambda: shutil.rmtree("DAVIS/Annotations"), {}, "davis-unsupervised Annotations_unsupervised"),
    ],
)
def test_davis_stops_where_its_toolkit_does(damage, options, message):
    davis()
    damage()
    with pytest.raises(groundscore.InputError, match=message):
        groundscore.score("DAVIS", "mine", **options)


def test_a_video_without_a_folder_is_a_miss_for_each_of_its_objects():
    videos = davis()
    shutil.rmtree("mine/v3")
    frame, warned = with_warnings(groundscore.score, "DAVIS", "mine")
    del videos["v3"]
    assert overall(frame)["jf"] == pytest.approx(figures_of(videos, dense_semi_supervised)["jf"] * 3 / 6)
    assert "1 missing" in warned


def test_ref_davis_has_a_subgroup_for_each_annotator():
    true, predicted = random_video(np.random.default_rng(0), objects=2, frames=5)
    save_davis("ref/DAVIS", {"v": true})
    Path("ref/meta_expressions/valid").mkdir(parents=True)
    expressions = {str(number): {"exp": f"thing {number}", "obj_id": str(number // 4 + 1)} for number in range(8)}
    Path("ref/meta_expressions/valid/meta_expressions.json").write_text(
        json.dumps({"videos": {"v": {"expressions": expressions}}})
    )
    answers = [np.roll(predicted, annotator, 2) for annotator in range(4)]
    for annotator, maps in enumerate(answers):
        save_frames(f"mine/anno_{annotator}/v", maps)
    nested = {str(n): {"prediction_masks": list(map(encode, answers[n % 4] == n // 4 + 1))} for n in range(8)}
    Path("results.json").write_text(json.dumps({"failed": {}, "v": nested}))
    for number in range(8):
        save_frames(f"by-expression/v/{number}", (answers[number % 4] == number // 4 + 1) * 255, palette=False)
    expected = [dense_figures(dense_unsupervised(maps, true))["jf"] for maps in answers]
    for predictions in ("mine", "results.json", "by-expression"):
        frame = quietly(groundscore.score, "ref", predictions, metrics="jf")
        assert frame["subgroup"].to_list() == ["", *(f"annotator=anno_{number}" for number in range(4))]
        assert frame["value"].to_list() == pytest.approx([np.mean(expected), *expected])
    shutil.rmtree("by-expression/v/6")
    with pytest.raises(groundscore.InputError, match="anno_2/v: it has the expressions 2, and not 2, 6"):
        groundscore.score("ref", "by-expression")


def expressions(types=False, name="meta_expressions.json"):
    """Two videos, with predictions as folders and as Sa2VA's JSON. Returns each expression's scores and type."""
    random = np.random.default_rng(1)
    described = [{"obj_id": [1]}, {"obj_id": [2, 3]}, {"obj_id": []}, {"obj_id": [3]}]
    if types:
        described = [one | {"type_id": number} for one, number in zip(described, (0, 1, 2, 0), strict=True)]
    videos = {video: random_video(random, objects=3, frames=5) for video in ("a", "source/b")}
    save_mevis("valid_u", {video: (true, described) for video, (true, _) in videos.items()}, name)
    scores, nested = {}, {}
    for video, (true, predicted) in videos.items():
        for at, one in enumerate(described):
            answer = np.isin(predicted, one["obj_id"])
            save_frames(f"mine/{video}/{at}", answer * 255, palette=False)
            nested.setdefault(video, {})[at] = {
                "index": at,
                "exp": f"Thing {at}.",
                "prediction_masks": list(map(encode, answer)),
            }
            scores[f"{video}/{at}"] = dense_scores(answer, np.isin(true, one["obj_id"])), one.get("type_id")
    Path("results.json").write_text(json.dumps(nested, indent=1))
    return scores


def test_mevis_from_folders_and_from_sa2vas_json():
    scores = {id_: one for id_, (one, _) in expressions().items()}
    expected = dense_figures(list(scores.values()))
    for truth, predictions in (("valid_u", "mine"), (".", "results.json"), ("valid_u/meta_expressions.json", "mine")):
        assert values(truth, predictions, METRICS) == pytest.approx(expected)
    shutil.rmtree("mine/a")
    Path("mine/source/b/1/00002.png").unlink()
    frame, warned = with_warnings(groundscore.score, "valid_u", "mine")
    kept = [scores[f"source/b/{number}"].mean() for number in (0, 2, 3)]
    assert overall(frame)["jf"] == pytest.approx(sum(kept) / 8)
    assert "4 missing" in warned and "lacks 1 frame: 00002" in warned
    Path("valid_u/mask_dict.json").unlink()
    with pytest.raises(groundscore.InputError, match="masks for valid_u, but not for valid"):
        groundscore.score("valid_u", "mine")
    Path("valid_u/mask_dict.json").write_text("{}")
    Path("valid_u/meta_expressions.json").write_text('{"videos": {')
    with pytest.raises(groundscore.InputError, match=r"meta_expressions\.json, line 1.*not valid JSON"):
        groundscore.score("valid_u", "mine")


def test_the_figures_of_the_mevis_stand_in():
    data = real_data("layouts", "mevis")
    expected = json.loads((data / "expected.json").read_text())
    found = values(data / "valid_u", data / "predictions")
    assert found == pytest.approx({"j": expected["J"], "f": expected["F"], "jf": expected["J&F"]}, abs=1e-12)


def revos_figure(scores, row):
    by_type = [
        [round(100 * one[row].mean(), 2) for one, kind in scores.values() if kind == wanted] for wanted in (0, 1)
    ]
    return np.mean(list(map(np.mean, by_type))) / 100


def test_revos_averages_its_two_types_of_rounded_expressions():
    scores = expressions(types=True, name="meta_expressions_valid_.json")
    j, f = revos_figure(scores, 0), revos_figure(scores, 1)
    for predictions in ("mine", "results.json"):
        frame, warned = with_warnings(groundscore.score, "valid_u", predictions)
        assert overall(frame) == pytest.approx({"j": j, "f": f, "jf": (j + f) / 2}, abs=1e-12)
        assert (frame["n"][0], warned) == (6, "")
    shutil.copytree("mine/a/0", "mine/a/77")
    assert "unknown ids: a/77" in with_warnings(groundscore.score, "valid_u", "mine")[1]


def test_plain_rows_in_every_spelling():
    true, predicted = random_video(np.random.default_rng(2), objects=1, frames=4)
    true, predicted = true == 1, predicted == 1
    expected = {"jf": pytest.approx(dense_scores(predicted, true).mean())}
    save_frames("true", true)
    save_frames("mine/0", predicted * 255, palette=False)
    truths = [{"tracks": as_track(true)}, {"tracks": "true", "frames": 4}, {"label_maps": "true", "frames": "true"}]
    answers = [
        {"tracks": predicted},
        {"tracks": [{"label": "cat", "masks": as_track(predicted)}]},
        {"masks": json.dumps(as_track(predicted))},
        {"track": [f"mine/0/{number:05d}.png" for number in range(4)]},
        {"tracks": [as_track(predicted & np.eye(24, 31, dtype=bool)), as_track(predicted)]},
    ]
    for truth in truths:
        assert values(write_rows("truth.jsonl", [{"id": 0} | truth]), "mine", "jf") == expected
    for answer in answers:
        assert values("truth.jsonl", [{"id": 0} | answer], "jf") == expected
    logits = np.where(predicted, 3.0, -3.0).repeat(2, axis=1).repeat(2, axis=2)
    assert values("truth.jsonl", [{"id": 0, "tracks": logits}], "jf", threshold=0, resize="nearest") == expected


@pytest.mark.parametrize(
    ("answer", "expected", "warning"),
    [
        ({"tracks": []}, 1, ""),
        ({"tracks": [None, None]}, 1, ""),
        ({"tracks": [None, encode(np.eye(4, dtype=bool))]}, 0.5, ""),
        ({"tracks": None}, 0, "1 missing"),
        ({"tracks": [None]}, 0, "it has 1 frame, but the video has 2"),
        ({"tracks": [None, {"size": [4, 4], "counts": "3"}]}, 0, "frame 1: corrupt RLE"),
        ({"tracks": encode(np.eye(4, dtype=bool))}, 0, "a single mask"),
        ({"boxes": []}, 1, ""),
        ({"boxes": [0, 0, 1, 1]}, None, "no prediction holds tracks"),
    ],
)
def test_only_an_empty_track_says_that_nothing_is_there(answer, expected, warning):
    truth = [{"id": 0, "tracks": [], "frames": 2}]
    frame, warned = with_warnings(groundscore.score, truth, [{"id": 0} | answer], metrics="jf")
    assert frame["value"][0] == expected and warning in warned and bool(warning) == bool(warned)


def test_beside_an_images_truth_the_names_of_video_are_tags(tmp_path):
    rows = [{"id": n, "count": 1, "frames": 10 + n % 2, "tracks": "two", "video_j": f"k{n % 2}"} for n in range(4)]
    write_rows("truth.jsonl", rows)
    write_rows("m.jsonl", [{"id": n, "count": n} for n in range(4)])
    Path("groundscore.toml").write_text(
        '[benchmarks.b]\npath = "truth.jsonl"\n[models.m]\nkind = "files"\npath = "m.jsonl"'
    )
    quietly(groundscore.run, direct=True)
    table = quietly(groundscore.table, metrics="count_mae", by="frames+tracks", where="video_j = 'k1'")
    assert table["subgroup", "value"].rows() == [("", 1.0), ("frames=11,tracks=two", 1.0)]
    with groundscore.connect() as connection:
        assert connection.sql("SELECT video_j, count(*) FROM b GROUP BY ALL ORDER BY ALL").fetchall() == [
            ("k0", 2),
            ("k1", 2),
        ]


def test_a_project_of_videos():
    videos, scores = davis(), expressions(types=True)
    Path("out/m").mkdir(parents=True)
    for name in ("a", "source"):
        shutil.move(f"mine/{name}", f"out/m/revos/{name}")
    shutil.move("mine", "out/m/davis")
    Path("bad.txt").write_text("v1\n")
    Path("groundscore.toml").write_text(
        f'inbox = "out/{{model}}/{{benchmark}}"\n[benchmarks.davis]\npath = "DAVIS"\nmetrics = {METRICS}\n'
        '[benchmarks.revos]\npath = "valid_u"\n[benchmarks.several]\nfrom = "davis"\nexclude = "bad.txt"'
    )
    assert quietly(groundscore.run, direct=True)["scored"] == 3 + 6 + 2
    assert quietly(groundscore.run, direct=True)["scored"] == 0
    videos["v1"][1][2] = 1
    save_frames("out/m/davis/v1", videos["v1"][1])
    assert quietly(groundscore.run, direct=True)["scored"] == 1
    expected = figures_of(videos, dense_semi_supervised)
    assert overall(quietly(groundscore.table, "davis")) == pytest.approx(expected)

    page = (ROOT / "docs" / "sql.md").read_text()
    in_sql = dict(re.findall(r"^\| `(\w+)` \| `(.+?)` \|$", page, re.MULTILINE))
    queries = dict(re.findall(r"```sql\n-- ([\w, ]+)\n(.+?)```", page, re.DOTALL))
    with groundscore.connect() as connection:
        found = {name: connection.sql(f"SELECT {in_sql[name]} FROM davis").fetchall()[0][0] for name in METRICS}
        assert found == pytest.approx(expected)
        query = queries["jf, over types"].replace("FROM bench", "FROM revos")
        assert connection.sql(query).fetchall()[0][1] == pytest.approx(
            revos_figure(scores, 0) / 2 + revos_figure(scores, 1) / 2
        )
        assert connection.sql("SELECT count(DISTINCT cluster) FROM revos").fetchall()[0] == (2,)
        (frame_j,) = connection.sql("SELECT frame_j FROM davis WHERE video = 'v2'").fetchall()[0]
    inner = [one[0].tolist() for one in dense_semi_supervised(*videos["v2"][::-1])]
    assert frame_j == [[None, *one, None] for one in inner]


def test_each_failure_of_a_video_has_its_kind():
    def track(x0, x1):
        dense = np.zeros((400, 400), bool)
        dense[100:300, x0:x1] = True
        return as_track([dense] * 2)

    planted = {
        None: (track(100, 200), track(101, 200)),
        "too large": (track(100, 140), track(20, 380)),
        "too small": (track(20, 380), track(100, 140)),
        "wrong object": (track(20, 100), track(200, 300)),
        "false absence": (track(20, 100), []),
        "false presence": (track(0, 0), track(20, 100)),
        "no answer": (track(20, 100), None),
    }
    write_rows("truth.jsonl", [{"id": f"{kind}.", "tracks": true} for kind, (true, _) in planted.items()])
    write_rows("m.jsonl", [{"id": f"{kind}.", "tracks": answer} for kind, (_, answer) in planted.items()])
    Path("groundscore.toml").write_text(
        '[benchmarks.b]\npath = "truth.jsonl"\n[models.m]\nkind = "files"\npath = "m.jsonl"'
    )
    quietly(groundscore.run, direct=True)
    with groundscore.connect() as connection:
        assert dict(connection.sql("SELECT sample_id, error_kind FROM b").fetchall()) == {f"{k}.": k for k in planted}


def two_objects(numbers=(1, 2)):
    maps = np.zeros((3, 24, 31), np.uint8)
    maps[:, 2:10, 2:10], maps[:, 12:20, 15:30] = numbers
    return maps


def test_another_rule_for_tracks_has_the_predictions_read_again():
    save_frames("true", two_objects())
    save_frames("mine/v", two_objects((2, 1)))
    write_rows("truth.jsonl", [{"id": "v", "label_maps": "true"}])
    for rule, expected in (("united", 1), ("assigned", 1), ("by-label", 0), ("united", 1)):
        Path("groundscore.toml").write_text(
            f'[benchmarks.b]\npath = "truth.jsonl"\nset.track_matching = "{rule}"\n'
            '[models.m]\nkind = "files"\npath = "mine"'
        )
        quietly(groundscore.run, direct=True)
        assert overall(quietly(groundscore.table))["jf"] == expected


@pytest.mark.parametrize("rule", ["by-label", "assigned"])
def test_only_the_numbers_that_occur_are_objects(rule):
    truth = [{"id": "v", "label_maps": two_objects((38, 75))}]
    assert values(truth, [{"id": "v", "tracks": []}], "jf", set={"track_matching": rule}) == {"jf": 0}
    assert values(truth, truth, "jf", set={"track_matching": rule}) == {"jf": 1}


def test_davis_warns_of_objects_that_no_frame_shows():
    save_davis("DAVIS", {"v": two_objects((1, 4))})
    frame, warned = with_warnings(groundscore.score, "DAVIS", [{"id": "v", "tracks": []}])
    assert overall(frame)["jf"] == 0.5 and "no frame shows the objects 2, 3" in warned


def test_a_folder_holds_the_masks_of_images_beside_those_of_videos():
    masks = two_objects() > 0
    truth = [
        {"id": "v", "task": "video", "tracks": as_track(masks)},
        {"id": "a/00000", "task": "segmentation", "mask": encode(masks[0]), "frames": "none of note"},
    ]
    save_frames("mine/v", masks)
    save_frames("mine/a", masks[:1])
    assert values(truth, "mine", ["jf", "giou"]) == {"jf": 1, "giou": 1}


def test_the_objects_in_a_folder_of_label_maps_are_instances_of_a_concept():
    maps = two_objects()
    save_frames("mine/v", maps)
    truth = [{"id": "v", "task": "video-concept", "tracks": [as_track(maps == 1), as_track(maps == 2)]}]
    assert values(truth, "mine", "pmf1")["pmf1"] > 0.999


def test_frames_that_are_numbered_from_one_are_refused():
    davis()
    for file in sorted(Path("mine/v2").iterdir(), reverse=True):
        file.rename(file.with_stem(f"{int(file.stem) + 1:05d}"))
    with pytest.raises(groundscore.InputError, match="one too high"):
        groundscore.score("DAVIS", "mine")


def test_sa2vas_json_by_process_and_with_its_own_order_of_frames():
    expected = dense_figures([scores for scores, _ in expressions().values()])["jf"]
    Path("ranks").mkdir()
    for rank, (video, entries) in enumerate(json.loads(Path("results.json").read_text()).items()):
        for entry in entries.values():
            entry["prediction_masks"].reverse()
            entry["frames"] = [f"{frame:05d}" for frame in range(4, -1, -1)]
        entries["1"]["exp"] = "something else"
        Path(f"ranks/results_{rank}.json").write_text(json.dumps({video: entries}))
    for location in ("ranks", "ranks/*.json"):
        frame, warned = with_warnings(groundscore.score, "valid_u", location)
        assert overall(frame)["jf"] == pytest.approx(expected) and 'the "exp" of a/1 is not' in warned
