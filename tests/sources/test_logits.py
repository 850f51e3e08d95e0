"""Tensors, logits, padded masks and array files, as `score` and a project read them."""

import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import block, cli, encode, overall, quietly, values, with_warnings, write_rows

import groundscore

TRUE = block(10, 8, 40, 30, width=64, height=48)
TRUTH = [{"id": "a", "mask": encode(TRUE)}]
LOGITS = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(16, 16)), 1).astype(np.float32) * 20
SAM = {"threshold": 0, "resize": "bilinear", "frame": "pad-end"}


def iou(mask):
    return (mask & TRUE).sum() / (mask | TRUE).sum()


def zoomed(array, height, width):
    zoom = np.divide((height, width), array.shape)
    return ndimage.zoom(array.astype(float), zoom, order=1, mode="nearest", grid_mode=True)


PADDED_IOU = iou(zoomed(LOGITS, 64, 64)[:48] > 0)


def scored(mask, truth=TRUTH, **options):
    frame, said = with_warnings(groundscore.score, truth, [{"id": "a", "mask": mask}], metrics="giou", **options)
    return frame.row(0, named=True), said


class OnADevice:
    """Refuses to become an array until it is detached, moved and widened, as a bfloat16 tensor on a GPU does."""

    def __init__(self, array, needs=("detach", "cpu", "float")):
        self.array, self.needs = np.asarray(array), needs
        self.dtype = "torch.bfloat16" if "float" in needs else "torch.float32"

    def __getattr__(self, name):
        if name not in ("detach", "cpu", "float"):
            raise AttributeError(name)
        return lambda: OnADevice(self.array, tuple(step for step in self.needs if step != name))

    def __array__(self, dtype=None, copy=None):
        if self.needs:
            raise TypeError(f"call {self.needs[0]}() first")
        return self.array


def test_a_tensor_is_taken_in_every_field():
    density = np.arange(6.0).reshape(2, 3)
    truth = {
        "id": 7,
        "mask": TRUE,
        "boxes": [[10, 8, 40, 30]],
        "count": 3,
        "density": density,
        "width": 64,
        "height": 48,
    }
    answer = {"id": 7, "mask": TRUE, "boxes": [10, 8, 40, 19], "points": [[12, 9]], "count": [5], "scores": [0.5]}
    answer |= {"density": density + 1}
    metrics = "giou,box_iou,point_acc,count_mae,density_mae"

    def as_tensors(row):
        return [{name: OnADevice(value) for name, value in row.items()}]

    expected = {"giou": 1, "box_iou": 0.5, "point_acc": 1, "count_mae": 2, "density_mae": 1}
    assert values(as_tensors(truth), as_tensors(answer), metrics) == expected
    in_lists = {"id": 7, "mask": [OnADevice(TRUE)], "boxes": [[OnADevice(one) for one in (10, 8, 40, 19)]]}
    assert values([truth], [in_lists], "giou,box_iou") == {"giou": 1, "box_iou": 0.5}


@pytest.mark.parametrize("shape", [(16, 16), (1, 16, 16), (1, 1, 16, 16), (16, 16, 1)])
def test_logits_are_interpolated_and_unpadded_before_the_threshold(shape):
    row, said = scored(LOGITS.reshape(shape), **SAM)
    assert (row["value"], said) == (PADDED_IOU, "")
    assert row["mask_reading"] == "threshold 0, resize bilinear, frame pad-end"
    assert row["value"] != scored(LOGITS, **SAM | {"resize": "nearest"})[0]["value"]


def test_a_grey_picture_is_interpolated_before_its_threshold():
    grey = (255 / (1 + np.exp(-LOGITS))).astype(np.uint8)
    Image.fromarray(grey).save("a.png")
    row, _ = scored("a.png", threshold=127, resize="bilinear", frame="stretch")
    assert row["value"] == iou(zoomed(grey, 48, 64) > 127)


@pytest.mark.parametrize("spell", [np.asarray, encode, lambda mask: mask * np.uint8(255)])
@pytest.mark.parametrize("resize", [None, "nearest", "bilinear"])
@pytest.mark.parametrize("frame, rows", [("pad-end", (0, 16)), ("pad-centre", (8, 8))])
def test_a_perfect_padded_mask_is_perfect(spell, resize, frame, rows):
    padded = np.pad(TRUE, (rows, (0, 0)), constant_values=True)
    for mask in (padded, padded.repeat(2, 0).repeat(2, 1)):
        assert scored(spell(mask), resize=resize, frame=frame)[0]["value"] == 1


@pytest.mark.parametrize(
    "mask, options, words",
    [
        (np.pad(TRUE, ((0, 16), (0, 0))), {"resize": "nearest"}, "--frame pad-end"),
        (np.pad(TRUE, ((0, 16), (0, 32))), {"frame": "pad-end"}, "crop the masks instead"),
        (np.where(TRUE, 0.9, 0.01), {"threshold": 0}, "--threshold 0.5"),
        (np.where(TRUE, 9.0, -9.0), {"threshold": 0.5}, "--threshold 0"),
        (TRUE[::2, ::2] * 1.0, {"threshold": 0, "resize": "bilinear"}, "grows the mask"),
        (np.stack([np.where(TRUE, -3.0, 3), np.where(TRUE, 3.0, -3)]), {"threshold": 0}, "foreground's plane"),
    ],
)
def test_a_likely_wrong_option_is_warned_of(mask, options, words):
    row, said = scored(mask, **options)
    assert row["n_ok"] == 1 and words in said


def test_a_size_that_was_only_rounded_is_no_other_aspect():
    assert scored(TRUE[:10, :13], resize="nearest")[1] == ""


@pytest.mark.parametrize(
    "mask, options, words",
    [
        (LOGITS, {"resize": "bilinear"}, "--threshold"),
        (LOGITS, {"threshold": 0}, "--resize bilinear"),
        (TRUE.T * 2.0 - 1, SAM, "swapped"),
        (TRUE.T, {"frame": "stretch"}, "swapped"),
        (TRUE.T[::2, ::2], {"resize": "nearest"}, "swapped"),
        (np.where(LOGITS > 0, np.nan, 1), SAM, "NaN"),
        (np.zeros((0, 16)), SAM, "no pixels"),
        (np.zeros(16), SAM, "(16,)"),
    ],
)
def test_what_cannot_be_right_is_invalid(mask, options, words):
    row, said = scored(mask, **options)
    assert (row["value"], row["n_ok"]) == (0, 0) and words in said


def test_a_mask_is_not_left_on_its_canvas_where_the_image_has_no_size():
    _, said = scored(LOGITS, [{"id": "a", "boxes": [1, 1, 9, 9]}], **SAM)
    assert "`width` and `height`" in said


@pytest.mark.parametrize("options", [{"resize": "bicubic"}, {"frame": "pad-center"}, {"threshold": float("nan")}])
def test_an_unknown_choice_is_refused(options):
    with pytest.raises(groundscore.InputError, match=f"--{next(iter(options))}"):
        scored(TRUE, **options)


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.save(file, LOGITS),
        lambda file: np.save(file, np.asfortranarray(LOGITS.astype(">f8"))),
        lambda file: np.savez_compressed(file, LOGITS[None]),
        lambda file: np.savez(file, logits=LOGITS, score=0.9, boxes=np.ones((9, 4)), label="cup"),
    ],
)
def test_an_array_file_is_known_by_its_content(save):
    with open("a.out", "wb") as file:
        save(file)
    assert scored("a.out", **SAM)[0]["value"] == PADDED_IOU


def test_the_planes_of_an_array_file_are_instances():
    np.save("a.npy", np.stack([TRUE, ~TRUE, TRUE]))
    assert values([{"id": 1, "count": 3}], [{"id": 1, "mask": "a.npy"}], "count_mae") == {"count_mae": 0}


def claims_too_much(file):
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})


def cut_off(file):
    whole = io.BytesIO()
    np.savez(whole, LOGITS)
    file.write(whole.getvalue()[:300])


def other_archive(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("notes.txt", "no array")


@pytest.mark.parametrize(
    "save, words",
    [
        (lambda file: np.savez(file, mask=TRUE, pred=LOGITS), "mask, pred"),
        (lambda file: np.save(file, np.array([{"mask": 1}]), allow_pickle=True), "array of numbers"),
        (claims_too_much, "too short"),
        (cut_off, "no whole"),
        (other_archive, "no whole"),
    ],
)
def test_a_bad_array_file_is_invalid_and_named(save, words):
    with open("a.npz", "wb") as file:
        save(file)
    row, said = scored("a.npz", **SAM)
    assert row["n_ok"] == 0 and "a.npz" in said and words in said


def test_the_choices_stand_under_the_table_and_in_json():
    np.save("a.npy", LOGITS)
    files = write_rows("truth.jsonl", TRUTH), write_rows("mine.jsonl", [{"id": "a", "mask": "a.npy"}])
    command = ["score", *files, write_rows("plain.jsonl", TRUTH), *(f"--{name}={value}" for name, value in SAM.items())]
    assert "mine: masks read with threshold 0, resize bilinear, frame pad-end" in cli(*command).stdout
    rows = json.loads(cli(*command, "--output", "json").stdout)
    assert {row["model"]: row["mask_reading"] for row in rows}["plain"] is None


RETURNS_LOGITS = """
import numpy as np

def predict(request):
    with open("asked.log", "a") as log:
        log.write(request.id + "\\n")
    return {"mask": np.load("logits.npy").astype(np.float16)}
"""


@pytest.mark.parametrize("in_process", ["false", "true"])
def test_a_python_models_logits_are_read_again_without_a_call(lab, in_process):
    np.save(lab.folder / "logits.npy", LOGITS)
    (lab.folder / "lab_model.py").write_text(RETURNS_LOGITS)
    lab.truth = TRUTH
    lab.configure(head="", runs=f"in_process = {in_process}")
    assert "`threshold`" in lab.attempt()[1]
    assert (lab.statuses(), lab.asked()) == ({"invalid": 1}, ["a"])
    for threshold in (0, 2):
        lab.configure(reading=f'threshold = {threshold}\nresize = "bilinear"\nframe = "pad-end"')
        lab.run()
        if threshold == 0:
            cli("gc", cwd=lab.folder)
        table = quietly(groundscore.table, lab.config)
        assert overall(table)["giou"] == iou(zoomed(LOGITS.astype(np.float16), 64, 64)[:48] > threshold)
        reading = f"threshold {threshold}, resize bilinear, frame pad-end"
        assert set(table["mask_reading"]) == {reading}
        assert lab.sql("SELECT DISTINCT mask_reading FROM metrics") == [(reading,)]
    assert lab.asked() == []


SOFT = np.where(TRUE, 255, np.arange(64) % 40)
CLASSES = np.stack([~TRUE, TRUE & (np.arange(64) < 20), TRUE & (np.arange(64) >= 20)]) * 0.8 + 0.05


@pytest.mark.parametrize(
    ("mask", "threshold", "words"),
    [
        (SOFT.astype(np.uint8), 0.5, "a probability map from 0 to 255"),
        (SOFT.astype(np.float16), 0.5, "a probability map from 0 to 255"),
        (np.where(TRUE, 1, 255 * (np.arange(64) > 60)), 0, "often means void"),
        (np.where(TRUE, -0.01, -9), 0, "its highest value is -0.01"),
        (CLASSES, 0.5, "together cover the image"),
    ],
)
def test_an_array_that_is_likely_cut_wrongly_is_warned_of(mask, threshold, words):
    assert words in scored(mask, threshold=threshold)[1]


@pytest.mark.parametrize("shape", [(48, 64, 2), (48, 64, 40), (32, 32, 5)])
def test_instances_that_come_last_are_not_taken_for_narrow_masks(shape):
    row, said = scored(np.ones(shape, bool), frame="stretch")
    assert row["n_ok"] == 0 and "instances last" in said
    assert scored(np.ones(shape, bool).transpose(2, 0, 1), frame="stretch")[0]["value"] == TRUE.mean()


SAM_KEYS = 'threshold = 0\nresize = "bilinear"\nframe = "pad-end"'


@pytest.mark.parametrize(
    ("returned", "path"),
    [('{"out": {"mask": LOGITS}}', "out.mask"), ('{"masks": np.stack([-LOGITS, LOGITS])}', "masks.1")],
)
def test_a_python_models_logits_at_a_path(lab, returned, path):
    np.save(lab.folder / "logits.npy", LOGITS)
    source = f"import numpy as np\nLOGITS = np.load('logits.npy')\ndef predict(request): return {returned}"
    (lab.folder / "lab_model.py").write_text(source)
    lab.truth = TRUTH
    lab.configure(head="", reading=f'{SAM_KEYS}\nmap = {{ mask = "{path}" }}')
    lab.run()
    assert overall(quietly(groundscore.table, lab.config))["giou"] == PADDED_IOU


@pytest.mark.parametrize("harm", [lambda file: file.write_bytes(b"torn"), lambda file: file.unlink()])
def test_logits_that_the_store_has_lost_are_asked_for_again(lab, harm):
    np.save(lab.folder / "logits.npy", LOGITS)
    (lab.folder / "lab_model.py").write_text(RETURNS_LOGITS)
    lab.truth = TRUTH
    lab.configure(head="", reading=SAM_KEYS.replace("= 0", "= 1"))
    lab.run()
    assert lab.asked() == ["a"]
    harm(*(lab.folder / "store" / "media").iterdir())
    lab.configure(reading=SAM_KEYS)
    assert "damaged" in lab.attempt()[1]
    assert "made again" in lab.attempt()[1]
    assert (lab.statuses(), lab.asked()) == ({"ok": 1}, ["a"])
