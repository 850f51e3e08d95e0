"""SAM, SAM 2 and SAM 3 on synthetic images, against transformers' own recipe. `make test-models` runs these."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as coco
from support import block, encode, with_warnings, write_rows
from tiny_checkpoints import write_sam, write_sam3, write_sam3_tracker_video, write_sam3_video

import groundscore

# pycocotools decodes in a way that NumPy 2 warns of.
pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("ignore:__array__ implementation")]

SAM2 = "facebook/sam2.1-hiera-tiny"
WIDTH, HEIGHT = 300, 140
BOXES, POINTS = [[20, 30, 110, 120], [190, 10, 280, 70]], [[60, 80], [240, 40]]
TRUTH = {"image": "photo.png", "mask": encode(block(*BOXES[0], WIDTH, HEIGHT))}
KINDS = {"box": "box", "point": "point", "both": "box+point"}


@pytest.fixture(autouse=True)
def _photo(_in_own_folder):
    image = Image.fromarray(np.random.default_rng(0).integers(90, 130, (HEIGHT, WIDTH, 3), np.uint8))
    ImageDraw.Draw(image).ellipse(BOXES[0], "red")
    ImageDraw.Draw(image).rounded_rectangle(BOXES[1], 15, "yellow")
    image.save("photo.png")


def run(entries, predictions=({"boxes": BOXES, "points": POINTS},), truth=(TRUTH,)):
    """Runs the entries, which may inherit from the prediction file `shapes`. Returns the warnings."""
    write_rows("truth.jsonl", [{"id": at, **row} for at, row in enumerate(truth)])
    write_rows("shapes.jsonl", [{"id": at, **row} for at, row in enumerate(predictions)])
    Path("groundscore.toml").write_text(
        f'[benchmarks.b]\npath = "truth.jsonl"\n[models.shapes]\nkind = "files"\npath = "shapes.jsonl"\n{entries}'
    )
    return with_warnings(groundscore.run, direct=True)[1]


def refined(name, model, prompt):
    return f'[models.{name}]\nfrom = "shapes"\nsegmenter = {{ model = "{model}", prompt = "{prompt}" }}\n'


def sql(query):
    with groundscore.connect() as connection:
        return connection.sql(query).fetchall()


def masks_of(model):
    stored = sql(f"SELECT unnest(counts) FROM predicted_masks WHERE model = '{model}'")
    return [coco.decode({"size": [HEIGHT, WIDTH], "counts": counts}).astype(bool) for (counts,) in stored]


class Recipe:
    """The model with its own processor, which scales the prompts and the masks, in full precision."""

    def __init__(self, name, classes):
        import torch
        import transformers

        self.processor = getattr(transformers, f"{classes}Processor").from_pretrained(name)
        self.model = getattr(transformers, f"{classes}Model").from_pretrained(name)
        self.image, self.pads = Image.open("photo.png"), classes == "Sam"
        with torch.no_grad():
            self.embedding = self.model.get_image_embeddings(
                self.processor(self.image, return_tensors="pt").pixel_values
            )

    def masks(self, boxes=None, points_by_object=None):
        import torch

        given = {"input_boxes": boxes, "input_points": points_by_object}
        given = {name: [shapes] for name, shapes in given.items() if shapes}
        inputs = self.processor(self.image, **given, return_tensors="pt")
        with torch.no_grad():
            prompts = {name: inputs[name].float() for name in given}
            found = self.model(image_embeddings=self.embedding, multimask_output=not boxes, **prompts)
        sizes = [inputs["original_sizes"], *([inputs["reshaped_input_sizes"]] if self.pads else [])]
        (masks,) = self.processor.post_process_masks(found.pred_masks, *sizes)
        return [of_one[scores.argmax()].numpy() for of_one, scores in zip(masks, found.iou_scores[0], strict=True)]


def assert_alike(ours, theirs):
    """Our embedding has half precision, which may move a few pixels of an edge."""
    for our_mask, their_mask in zip(ours, theirs, strict=True):
        assert 0 < their_mask.mean() < 1
        assert (our_mask != their_mask).sum() <= 0.002 * their_mask.sum()


@pytest.mark.parametrize(
    ("checkpoint", "classes"),
    [
        (write_sam, "Sam"),
        (SAM2, "Sam2"),
        (write_sam3, "Sam3Tracker"),
        (write_sam3_tracker_video, "Sam3Tracker"),
        (write_sam3_video, "Sam3Tracker"),
    ],
)
def test_each_kind_of_prompt_gives_the_masks_of_the_models_own_processor(checkpoint, classes):
    name = checkpoint("tiny") if callable(checkpoint) else checkpoint
    # The first of them encodes the image, and the others read its embedding from the store.
    assert "prompt" not in run("".join(refined(model, name, prompt) for model, prompt in KINDS.items()))
    recipe, single_points = Recipe(name, classes), [[point] for point in POINTS]
    assert_alike(masks_of("box"), recipe.masks(BOXES))
    assert_alike(masks_of("point"), recipe.masks(None, single_points))
    assert_alike(masks_of("both"), recipe.masks(BOXES, single_points))
    assert not np.array_equal(masks_of("both"), masks_of("box"))
    (embedding,) = Path("store/cache/sam").iterdir()
    if name == SAM2:
        assert round(embedding.stat().st_size / 1e6, 1) == 8.4


def test_a_box_takes_the_points_inside_it_and_the_rest_is_reported():
    inside = [[60, 80], [40, 50]]
    said = run(refined("m", write_sam3("tiny"), "box+point"), [{"boxes": BOXES, "points": [*inside, [150, 130]]}])
    recipe = Recipe("tiny", "Sam3Tracker")
    assert_alike(masks_of("m"), recipe.masks(BOXES[:1], [inside]) + recipe.masks(BOXES[1:]))
    assert "in 1 call an object had none, so its box alone was used" in said
    assert "left out 1 point" in said


def test_a_lacking_shape_is_reported_though_the_same_masks_were_made_before():
    default = f'[models.default]\nfrom = "shapes"\nsegmenter = "{write_sam3("tiny")}"\n'
    assert "`prompt`" not in run(default, [{"boxes": BOXES}])
    assert "`prompt` asks for a point" in run(default + refined("m", "tiny", "point"), [{"boxes": BOXES}])
    assert np.array_equal(masks_of("m"), masks_of("default"))


def test_a_segmenter_as_a_model_takes_both_of_a_benchmarks_prompts():
    write_sam3("tiny")
    truth = [TRUTH | {"input_boxes": BOXES, "input_points": POINTS}]
    entries = (
        '[defaults]\nprompt = "Find {prompt}."\n[models.plain]\nkind = "segmenter"\nmodel = "tiny"\n'
        '[models.both]\nfrom = "plain"\nprompt = "box+point"'
    )
    run(entries, truth=truth)
    recipe = Recipe("tiny", "Sam3Tracker")
    assert_alike(masks_of("plain"), recipe.masks(BOXES))
    assert_alike(masks_of("both"), recipe.masks(BOXES, [[point] for point in POINTS]))
    with pytest.raises(groundscore.GroundscoreError, match=r'unknown prompt "boxes"\. Did you mean "box"'):
        run(entries.replace("box+point", "boxes"), truth=truth)


def test_another_type_of_model_is_refused():
    with pytest.raises(groundscore.GroundscoreError, match='model_type "dinov2", so it cannot be a segmenter'):
        run(refined("m", "facebook/dinov2-small", "box"))


def test_running_out_of_memory_on_one_image_fails_only_that_call(monkeypatch):
    import torch
    import transformers

    write_sam3("tiny")
    encode_image = transformers.Sam3TrackerModel.get_image_embeddings

    def with_little_memory(self, pixels):
        if pixels.std() < 1e-3:
            raise torch.OutOfMemoryError("out of memory")
        return encode_image(self, pixels)

    Image.new("RGB", (WIDTH, HEIGHT)).save("black.png")
    entry = '[models.m]\nkind = "segmenter"\nmodel = "tiny"'
    truth = [TRUTH | {"image": "black.png", "input_boxes": BOXES}, TRUTH | {"input_boxes": BOXES}]
    statuses = "SELECT status FROM b WHERE model = 'm' ORDER BY sample_id"
    with monkeypatch.context() as patch, pytest.raises(groundscore.GroundscoreError, match="out of memory"):
        patch.setattr(transformers.Sam3TrackerModel, "get_image_embeddings", with_little_memory)
        run(entry, [{"boxes": BOXES}] * 2, truth)
    assert sql(statuses) == [("error",), ("ok",)]
    run(entry, [{"boxes": BOXES}] * 2, truth)
    assert sql(statuses) == [("ok",), ("ok",)]
