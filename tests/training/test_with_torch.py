"""Real tensors, torch's and SAM's own resizing, real ranks, and the manual's training loop."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, encode, overall, quietly, values, with_warnings, write_rows

import groundscore
from groundscore.geometry import canvas

LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
EXAMPLES = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / "training.md").read_text(), re.S | re.M)
# torch works out its weights in 32 bits, and these logits change by up to 8 from one pixel to the next.
ROUNDING = 1e-3


@pytest.mark.parametrize("example", EXAMPLES[1:], ids=["truth by the batch", "reward"])
def test_the_manuals_examples_without_torch_hold(example):
    exec(example, {})


def assert_read_as(logits, expected, **options):
    """With `expected` as the truth, and the pixels within rounding of the threshold ignored, the score is perfect."""
    expected = expected.numpy()
    assert (np.abs(expected) <= ROUNDING).mean() < 0.01
    truth = [{"id": 1, "mask": expected > 0, "ignore": np.abs(expected) <= ROUNDING}]
    assert values(truth, [{"id": 1, "mask": logits}], "giou", threshold=0, **options) == {"giou": 1}


@pytest.mark.models
@pytest.mark.parametrize("resize", ["bilinear", "nearest"])
def test_resizing_equals_torchs_interpolate(resize):
    import torch

    def interpolate(logits, size):
        return torch.nn.functional.interpolate(logits[None, None], size, mode=resize)[0, 0]

    random = torch.Generator().manual_seed(0)
    # At other sizes, torch's nearest neighbour is now and then one off, by its rounding.
    for side, (height, width) in [(16, (48, 64)), (224, (333, 500)), (336, (256, 97)), (64, (427, 640))]:
        logits, longer = torch.randn(side, side, generator=random), max(height, width)
        top, left, square = (longer - height) // 2, (longer - width) // 2, interpolate(logits, (longer, longer))
        assert_read_as(logits, interpolate(logits, (height, width)), resize=resize, frame="stretch")
        assert_read_as(logits, square[:height, :width], resize=resize, frame="pad-end")
        assert_read_as(logits, square[top : top + height, left : left + width], resize=resize, frame="pad-centre")


@pytest.mark.models
@pytest.mark.parametrize("side", [256, 1024])
@pytest.mark.parametrize("image_hw", [(480, 640), (500, 333), (97, 131), (1367, 2048), (192, 256), (700, 700)])
def test_padded_logits_equal_sams_own_post_processing(side, image_hw):
    import torch
    from transformers import SamImageProcessor

    processor = SamImageProcessor()
    inputs = processor(np.zeros((*image_hw, 3), np.uint8), return_tensors="pt")
    logits = torch.randn(1, 1, side, side, generator=torch.Generator().manual_seed(side))
    sizes = inputs["original_sizes"], inputs["reshaped_input_sizes"]
    expected = processor.post_process_masks([logits], *sizes, binarize=False)[0][0, 0]
    np.testing.assert_allclose(canvas.bilinear(logits[0, 0].numpy(), image_hw, "pad-end"), expected, atol=ROUNDING)
    assert_read_as(logits, expected, resize="bilinear", frame="pad-end")


@pytest.mark.models
def test_a_perfect_tensor_is_perfect_in_any_type_and_from_any_file():
    import torch

    true = torch.zeros(12, 16, dtype=torch.bool)
    true[2:7, 3:9] = True
    kinds = (torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float64)
    masks = [true, true.float().requires_grad_(), true.to_sparse(), true.T.contiguous().T, *map(true.to, kinds)]
    for number, saved in enumerate([true.bfloat16(), [true, true], {"masks": true[None], "scores": torch.ones(1)}]):
        torch.save(saved, f"{number}.pt")
        masks.append(f"{number}.pt")
    torch.save(true, "old.pth", _use_new_zipfile_serialization=False)
    for mask in [*masks, "old.pth"]:
        assert values([{"id": 1, "mask": true}], [{"id": torch.tensor(1), "mask": mask}], "giou") == {"giou": 1}


@pytest.mark.models
def test_a_file_without_instances_says_that_nothing_is_there():
    import torch

    for saved in ({"masks": torch.zeros(0, 12, 16), "labels": []}, {"masks": [], "scores": torch.zeros(0)}):
        torch.save(saved, "a.pt")
        truth = [{"id": 1, "mask": np.zeros((12, 16), bool)}]
        assert values(truth, [{"id": 1, "mask": "a.pt"}], "n_acc") == {"n_acc": 1}


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("it-ran",)


@pytest.mark.models
def test_a_torch_file_runs_no_code():
    import torch

    torch.save(RunsCode(), "a.pt")
    _, said = with_warnings(groundscore.score, [{"id": 1, "mask": np.eye(3)}], [{"id": 1, "mask": "a.pt"}])
    assert "a.pt" in said and "1 invalid" in said and not os.path.exists("it-ran")


@pytest.mark.models
def test_two_ranks_give_one_figure_which_is_that_of_the_saved_file():
    import torch

    random = torch.Generator().manual_seed(0)
    true = torch.rand(7, 48, 64, generator=random) > 0.4
    logits = torch.randn(7, 16, 16, generator=random).bfloat16().float()
    torch.save({"true": true, "logits": logits}, "data.pt")
    write_rows("truth.jsonl", [{"id": at, "mask": encode(true[at].numpy()), "domain": at % 2} for at in range(7)])
    script = Path(__file__).with_name("two_ranks.py")
    ranks = [subprocess.Popen([sys.executable, script, rank], env=LOOPBACK) for rank in "01"]
    try:
        assert [rank.wait(timeout=240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in "01")

    predicted = torch.nn.functional.interpolate(logits[:, None], (64, 64), mode="bilinear")[:, 0, :48] > 0
    figures = first["figures"]
    assert figures["ciou"] == int((predicted & true).sum()) / int((predicted | true).sum())
    for seen in (first, second):
        for way in ("figures", "again", "padded on rank 0", "in two parts"):
            assert seen[way] == pytest.approx(figures, abs=1e-12)
        assert "`reset` on every rank" in seen["reset on one rank"] and "differ" in seen["unlike"]
    assert first["figures"] == second["figures"] and first["not gathered"]["coverage"] == 4 / 7
    for file in ("alone.parquet", "together.parquet", "in-two-parts.parquet"):
        assert groundscore.score("truth.jsonl", file, by="domain")["value"].to_list() == second["table"]
    assert second["table"] == [value for name, value in figures.items() if name != "coverage"]


@pytest.mark.models
def test_the_manuals_loop_learns_and_logs_what_it_saves():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    Path("train.py").write_text(EXAMPLES[0])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--master-port", str(port)]
    subprocess.run([*torchrun, "--nproc-per-node", "2", "train.py"], env=LOOPBACK, check=True, timeout=300)
    curve = [event.value for event in EventAccumulator("logs").Reload().Scalars("val/ciou")]

    names = {}
    exec(EXAMPLES[0].partition("dist.init_process_group")[0], names)
    truth = [{"id": number, "mask": names["example"](number)["mask"]} for number in range(25)]
    saved = [overall(quietly(groundscore.score, truth, f"predictions/mine/{n}/val.parquet")) for n in range(1, 6)]
    assert curve == pytest.approx([figures["ciou"] for figures in saved], abs=1e-6)
    assert curve[-1] > 0.8
