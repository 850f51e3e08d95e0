"""One of two gloo ranks: `python two_ranks.py RANK`. It writes what it saw to `rank<RANK>.json`."""

import json
import os
import sys
import warnings

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

import groundscore

warnings.simplefilter("ignore", groundscore.GroundscoreWarning)
rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/meeting", rank=rank, world_size=2)
data = torch.load("data.pt")
true, logits = data["true"], data["logits"]
options = {"threshold": 0, "resize": "bilinear", "frame": "pad-end", "by": "domain"}
seen = {}


def validate(evaluator, order, with_truth=False):
    """The last sample of a rank's stream is the padding where `order` is longer than the rank's share."""
    for batch in DataLoader(order, batch_size=2):
        ids, is_padding = batch
        answers = torch.where(is_padding[:, None, None], -logits[ids], logits[ids])
        truth = {"mask": true[ids], "domain": ids % 2} if with_truth else None
        evaluator.update(ids, mask=answers.bfloat16().requires_grad_(), truth=truth)
    return evaluator


def error_of(function):
    try:
        function()
    except groundscore.GroundscoreError as error:
        return str(error)


# Seven samples: torch's sampler pads rank 1 with sample 0.
by_torch = [(one, rank == 1 and one == 0) for one in DistributedSampler(range(7), shuffle=False)]
evaluator = validate(groundscore.Evaluator("truth.jsonl", **options), by_torch)
seen["figures"] = evaluator.compute()
if rank == 0:
    evaluator.save("alone.parquet")
else:
    seen["table"] = evaluator.table()["value"].to_list()
seen["again"] = evaluator.compute()

# Another sampler pads rank 0, and nothing is computed before all ranks save.
evaluator.reset()
by_hand = [[(0, False), (1, False), (2, False), (3, True)], [(3, False), (4, False), (5, False), (6, False)]][rank]
validate(evaluator, by_hand).save("together.parquet")
seen["padded on rank 0"] = evaluator.compute()

# Figures on the way, with the truth by the batch, and a rank that has nothing at first.
evaluator = groundscore.Evaluator(**options)
validate(evaluator, by_torch[:2] if rank == 0 else [], with_truth=True).compute()
seen["in two parts"] = validate(evaluator, by_torch[2:] if rank == 0 else by_torch, with_truth=True).compute()
evaluator.save("in-two-parts.parquet")

if rank == 0:
    evaluator.reset()
seen["reset on one rank"] = error_of(evaluator.compute)
seen["unlike"] = error_of(groundscore.Evaluator("truth.jsonl", threshold=rank).compute)
if rank == 0:
    seen["not gathered"] = validate(groundscore.Evaluator("truth.jsonl", gather=False, **options), by_torch).compute()

with open(f"rank{rank}.json", "w") as file:
    json.dump(seen, file)
dist.destroy_process_group()
