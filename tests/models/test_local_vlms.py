"""The kind `transformers`, mostly on synthetic checkpoints. `make test-models` runs these."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import COMMAND, quietly, with_warnings, write_rows
from tiny_checkpoints import THINKS, THINKS_UNLESS_TOLD, write_vlm

import groundscore
from groundscore.models.backends.local_vlm import LocalVlm
from groundscore.models.local.weights import is_transformers_4

pytestmark = pytest.mark.models

SIZES = {"wide.png": (200, 90), "tall.png": (120, 260), "small.png": (60, 60)}
QUESTION = {"image": "wide.png", "prompt": "How many?", "count": 3}


@pytest.fixture(autouse=True)
def _images(_in_own_folder):
    random = np.random.default_rng(0)
    for name, (width, height) in SIZES.items():
        Image.fromarray(random.integers(0, 255, (height, width, 3), np.uint8)).save(name)


@pytest.fixture
def replies(monkeypatch):
    """Every reply that the backend gives, in order."""
    execute, given = LocalVlm.execute, []

    def recording(self, calls):
        given.extend(answered := execute(self, calls))
        return answered

    monkeypatch.setattr(LocalVlm, "execute", recording)
    return given


def write_project(keys="", rows=(QUESTION,), *, model="tiny", max_tokens=8):
    write_rows("truth.jsonl", [{"id": at, **row} for at, row in enumerate(rows)])
    Path("groundscore.toml").write_text(
        f'[benchmarks.b]\npath = "truth.jsonl"\n'
        f'[models.m]\nkind = "transformers"\nmodel = "{model}"\nmax_tokens = {max_tokens}\n{keys}'
    )


def run():
    """The run's warnings."""
    return with_warnings(groundscore.run, direct=True)[1]


def refusal():
    with pytest.raises(groundscore.GroundscoreError) as caught:
        run()
    return str(caught.value)


def sql(query):
    with groundscore.connect() as connection:
        return connection.sql(query).fetchall()


def transformers_writes(text, images=(), *, seed=0, **sampling):
    """The reply by transformers' own recipe for one conversation."""
    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained("tiny")
    model = transformers.AutoModelForImageTextToText.from_pretrained("tiny")
    content = [*({"type": "image", "image": Image.open(name)} for name in images), {"type": "text", "text": text}]
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    torch.manual_seed(seed)
    written = model.generate(**inputs, max_new_tokens=8, **sampling)[0, inputs["input_ids"].shape[1] :]
    return processor.decode(written).removesuffix("<|im_end|>").strip()


# The sizes are those of the wide and the tall image, each side rounded to whole tokens of 28 or 32 pixels.
@pytest.mark.parametrize(
    ("family", "seen"),
    [
        ("qwen2_vl", [(196, 84), (112, 252)]),
        ("qwen2_5_vl", [(196, 84), (112, 252)]),
        ("qwen3_vl", [(192, 96), (128, 256)]),
        ("glm4v", [(196, 84), (112, 252)]),
        ("internvl", [(None, None), (None, None)]),
    ],
)
def test_a_batch_gives_transformers_own_replies_and_each_first_images_seen_size(family, seen, replies):
    write_vlm("tiny", family)
    shown = [["wide.png", "small.png", "small.png"], ["tall.png", "wide.png"]]
    write_project('prompt = "{prompt}"', [QUESTION | {"image": first, "images": rest} for first, *rest in shown])
    run()
    assert [reply.error for reply in replies] == [None, None]
    assert [reply.reply for reply in replies] == [transformers_writes("How many?", images) for images in shown]
    assert replies[0].reply != replies[1].reply
    assert [(reply.seen_width, reply.seen_height) for reply in replies] == seen
    assert [(reply.sent_width, reply.sent_height) for reply in replies] == [(200, 90), (120, 260)]


def test_boxes_are_read_in_the_frame_that_the_processors_own_limit_gives():
    write_vlm("tiny", says=["[0, 0, 252, 182]"])
    Image.new("RGB", (1600, 1200)).save("large.png")
    truth = {"image": "large.png", "prompt": "the cat", "boxes": [[0, 0, 800, 600]]}
    write_project('dialect = "qwen2.5-vl"\nprocessor = { max_pixels = 200704 }', [truth])
    run()
    assert sql("SELECT seen_width, seen_height FROM calls") == [(504, 364)]
    assert sql("SELECT box_iou FROM b") == [(pytest.approx(1),)]


@pytest.mark.parametrize("shipped", [{"top_k": 1}, {"top_p": 0.001}, {"top_k": 1, "top_p": 0.001, "temperature": 0.01}])
def test_votes_differ_though_the_checkpoint_ships_greedy_sampling(shipped):
    write_vlm("tiny", do_sample=True, **shipped)
    write_project('strategy = "vote"\ntemperature = 1.0')
    assert "would make every sampled reply the same, so it sampled with top_" in run()
    assert sql("SELECT count(DISTINCT reply) FROM calls") == [(5,)]


@pytest.mark.parametrize("shipped", [{}, {"top_k": 3, "top_p": 0.8}])
def test_a_checkpoint_that_samples_properly_keeps_its_settings(shipped, replies):
    write_vlm("tiny", do_sample=True, **shipped)
    write_project('prompt = "{prompt}"\ntemperature = 0.9')
    assert "sampled" not in run()
    seed = int(replies[0].key[:15], 16)
    assert replies[0].reply == transformers_writes("How many?", ["wide.png"], seed=seed, temperature=0.9)


DRAFTS = [
    ({"count": 3}, "3."),
    ({"answer": "cat"}, "cat."),
    ({"answer": "yes"}, "Yes."),
    ({"answer": "A", "choices": ["cat", "dog"]}, "A."),
    ({"boxes": [[10, 10, 50, 50]]}, "[10, 10, 50, 50]"),
]


@pytest.mark.parametrize(("truth", "draft"), DRAFTS)
def test_a_thought_that_is_cut_off_is_truncated_and_stored(truth, draft, replies):
    write_vlm("tiny", opening=THINKS, says=[draft, "\nBut wait, ", "</think>"])
    write_project('dialect = "pixels"', [{"image": "wide.png", "prompt": "What?", **truth}], max_tokens=2)
    run()
    assert sql("SELECT status FROM b") == [("truncated",)]
    assert (replies[0].reply, replies[0].reasoning) == ("", f"{draft}\nBut wait,")


@pytest.mark.parametrize("max_tokens", [3, 8])
def test_only_what_follows_the_thought_is_scored_even_if_it_is_cut_off(max_tokens, replies):
    write_vlm("tiny", opening=THINKS, says=["[0, 0, 5, 5]? No.", "</think>", "It lies at [10, 10, 50, 50], ", "left."])
    Image.new("RGB", (112, 84)).save("whole-tokens.png")
    truth = {"image": "whole-tokens.png", "prompt": "the cat", "boxes": [[10, 10, 50, 50]]}
    write_project('dialect = "pixels"', [truth], max_tokens=max_tokens)
    run()
    assert sql("SELECT status, box_iou FROM b") == [("ok", 1.0)]
    assert replies[0].reasoning == "[0, 0, 5, 5]? No."


@pytest.mark.parametrize(
    ("keys", "status"), [("", "truncated"), ("thinking = true", "truncated"), ("thinking = false", "ok")]
)
def test_thinking_reaches_the_template(keys, status):
    write_vlm("tiny", opening=THINKS_UNLESS_TOLD, says=["<answer>3</answer>", "More"])
    write_project(keys, max_tokens=1)
    run()
    assert sql("SELECT status FROM b") == [(status,)]


def test_thinking_is_refused_where_the_template_has_no_switch():
    write_vlm("tiny", opening=THINKS)
    write_project("thinking = false")
    assert "has no `enable_thinking`" in refusal()


def test_a_device_map_gives_the_same_replies(replies, monkeypatch):
    import transformers

    write_vlm("tiny")
    write_project('prompt = "{prompt}"\ndevice_map = "auto"')
    expected = transformers_writes("How many?", ["wide.png"])
    if not is_transformers_4():  # That one itself moves a model that fits on one device.
        monkeypatch.setattr(
            transformers.PreTrainedModel, "to", lambda *_: pytest.fail("a spread model must not be moved")
        )
    run()
    assert replies[0].reply == expected
    write_project('device_map = "everywhere"')
    assert "but found everywhere" in refusal()


@pytest.mark.parametrize(("fault", "said"), [("missing", "1 weight missing"), ("shape", "1 weight of the wrong shape")])
def test_a_checkpoint_that_lacks_a_weight_is_refused(fault, said):
    from safetensors.torch import load_file, save_file

    file = write_vlm("tiny") / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(file).items()}
    head = weights.pop("lm_head.weight")
    if fault == "shape":
        weights["lm_head.weight"] = head[:-1]
    save_file(weights, file, {"format": "pt"})
    write_project()
    message = refusal()
    assert said in message and "lm_head.weight" in message


def test_tied_weights_are_not_missing(replies):
    from safetensors.torch import load_file

    assert "lm_head.weight" not in load_file(write_vlm("tiny", is_tied=True) / "model.safetensors")
    write_project()
    run()
    assert [reply.error for reply in replies] == [None]


def test_a_batch_that_runs_out_of_memory_is_tried_singly(replies, monkeypatch):
    import torch
    import transformers

    generate = transformers.Qwen2_5_VLForConditionalGeneration.generate

    def with_little_memory(self, **inputs):
        if len(inputs["pixel_values"]) > 100:  # The wide image has 84 patches, and the tall one 144.
            raise torch.OutOfMemoryError("out of memory")
        return generate(self, **inputs)

    monkeypatch.setattr(transformers.Qwen2_5_VLForConditionalGeneration, "generate", with_little_memory)
    write_vlm("tiny", says=["33"])
    write_project(rows=[QUESTION, QUESTION | {"image": "tall.png"}])
    assert "out of memory" in refusal()
    assert sql("SELECT status FROM b ORDER BY sample_id") == [("ok",), ("error",)]


OWN_CODE = """
import pathlib
import transformers

pathlib.Path("it-ran").touch()

class OwnConfig(transformers.Qwen2_5_VLConfig):
    model_type = "own"

class OwnModel(transformers.Qwen2_5_VLForConditionalGeneration):
    config_class = OwnConfig
"""


def test_a_checkpoints_own_code_runs_only_when_it_is_trusted(monkeypatch, tmp_path):
    import transformers

    folder = write_vlm("tiny", says=["33"])
    # Under the names that its weights have in memory, as transformers renames them only for its own classes.
    transformers.AutoModelForImageTextToText.from_pretrained(folder).save_pretrained(folder, save_original_format=False)
    (folder / "own.py").write_text(OWN_CODE)
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))

    write_project()
    monkeypatch.setattr("builtins.input", lambda _: "y")
    assert "set `trust_remote_code = true`" in refusal()
    assert not Path("it-ran").exists()

    write_project("trust_remote_code = true")
    # In another process, as transformers keeps such code imported, and copies it to a folder that it fixes at import.
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    subprocess.run([*COMMAND, "run", "--direct"], env=environment, stdin=subprocess.DEVNULL, check=True)
    assert Path("it-ran").exists()
    assert sql("SELECT count FROM predictions") == [(33,)]


def test_a_missing_package_is_named_with_its_remedy():
    write_vlm("tiny")
    write_project(
        '[models.spread]\nfrom = "m"\ndevice_map = "auto"\n'
        '[models.sam]\nkind = "segmenter"\nmodel = "facebook/sam2.1-hiera-tiny"',
        [{"image": "wide.png", "prompt": "How many?", "count": 3, "input_points": [[5, 5]]}],
    )
    without = "import sys; sys.modules.update(torchvision=None, accelerate=None); import groundscore.__main__"
    said = subprocess.run([sys.executable, "-c", without, "run", "--direct"], capture_output=True, text=True).stderr
    said = " ".join(said.split())
    for start in ('tiny" uses torchvision', 'sam2.1-hiera-tiny" uses torchvision', "`device_map` uses accelerate"):
        assert f'{start}, which is not installed. It needs the "local" extra' in said


def test_a_language_model_answers_text_and_stops_at_an_image():
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    asked = [("What is the capital of France?", "Paris"), ("Which big city is the capital of Italy?", "Rome")]
    keys = 'prompt = "{prompt}"\nsystem = "You are a helpful assistant."'
    write_project(keys, [{"prompt": prompt, "answer": answer} for prompt, answer in asked], model=model, max_tokens=12)
    quietly(groundscore.run, direct=True)
    for (_, answer), (reply,) in zip(asked, sql("SELECT reply FROM calls ORDER BY sample_id"), strict=True):
        assert answer in reply

    write_project(model=model)
    assert "reads only text, and was asked about an image" in refusal()
    assert sql("SELECT count(*) FROM b WHERE status = 'error'") == [(0,)]
