"""The Evaluator's `update` on synthetic masks: against NumPy on dense ones, and against `score` on tiny ones."""

import gc
import tracemalloc

import numpy as np
import pyarrow as pa
from generate import blobs
from measuring import in_turns, show, timed
from pycocotools import mask as coco

import groundscore

BATCH = 32
# Each timing lasts milliseconds, so it takes many to see past the machine's noise.
_REPEATS = 101
_CALLS_IN_A_ROW = 10
_SAMPLES_HELD = 1024


def dense_pairs(width, height, count=BATCH):
    """True masks and imperfect tracings of them, in row order as a model returns them."""
    outlines = blobs(np.random.default_rng(0), count, width, height, (0.1, 0.42), copies=1)
    return [np.stack([np.ascontiguousarray(coco.decode(one)) for one in side]).astype(bool) for side in outlines]


def truth_of(masks):
    return [{"id": number, "mask": mask} for number, mask in enumerate(masks)]


def updating(true, predicted, calls, *, by_batch):
    """A function that scores one batch, with new ids each time, as a repeat would not be kept."""
    batches = iter(np.arange(BATCH * (calls + 1)).reshape(-1, BATCH))
    encoded = [coco.encode(np.asfortranarray(mask, np.uint8)) for mask in true]
    evaluator = groundscore.Evaluator(None if by_batch else truth_of(encoded * (calls + 1)))
    truth = {"mask": true} if by_batch else None

    def update():
        return evaluator.update(next(batches), mask=predicted, truth=truth)

    update()  # Loads the kernels.
    return update


def _both_ways(true, predicted, peer, calls=1):
    """The ratios with a whole truth, and with the truth by the batch. Each side makes `calls` calls in its turn."""

    def turn_of(function):
        return timed(lambda: [function() for _ in range(calls)][-1])

    updates = [updating(true, predicted, calls * _REPEATS, by_batch=by_batch) for by_batch in (False, True)]
    *own, other = in_turns(*map(turn_of, (*updates, peer)), repeats=_REPEATS)
    ious = [run.output["intersection_px"].sum() / run.output["union_px"].sum() for run in own]
    np.testing.assert_allclose(ious, other.output, atol=1e-12)
    return [
        (run.seconds / other.seconds, f"{1e3 * run.seconds / calls:.1f} and {1e3 * other.seconds / calls:.1f} ms")
        for run in own
    ]


def _measure_dense():
    true, predicted = dense_pairs(640, 480)

    def numpy():
        return (true & predicted).sum() / (true | predicted).sum()

    whole, by_batch = _both_ways(true, predicted, numpy)
    show("update on 32 masks of 640 x 480, over NumPy", *whole, 2, 1, lower_is_better=True)
    show("  with the truth by the batch", *by_batch, 2, 1, lower_is_better=True)

    speckled = predicted ^ (np.random.default_rng(1).random(predicted.shape) < 0.05)
    whole, _ = _both_ways(true, speckled, lambda: (true & speckled).sum() / (true | speckled).sum())
    show("  with one pixel in 20 flipped at random", *whole)


def _measure_tiny():
    true, predicted = dense_pairs(16, 16)
    truth, predictions = truth_of(true), truth_of(predicted)

    def score():
        return groundscore.score(truth, predictions).filter(metric="ciou")["value"][0]

    whole, by_batch = _both_ways(true, predicted, score, _CALLS_IN_A_ROW)
    show("update on 32 masks of 16 x 16, over a call of score", *whole, 0.1, lower_is_better=True)
    show("  with the truth by the batch", *by_batch)
    # Nearly all of this time is the interpreter's, so it grows when other work has emptied the processor's caches.
    show("  one call at a time, straight after score", *_both_ways(true, predicted, score)[0])


def _held_bytes(side):
    """What Python, NumPy and Arrow hold for each further sample, with both masks given by the batch."""
    true, predicted = dense_pairs(side, side, count=8)
    evaluator, held = groundscore.Evaluator(), []
    tracemalloc.start()
    for batch in np.arange(3 * _SAMPLES_HELD).reshape(-1, 8):
        evaluator.update(batch, mask=predicted, truth={"mask": true})
        gc.collect(1)
        held.append(tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes())
    tracemalloc.stop()
    # Means over each third, since buffers fill and empty. The first third holds what is allocated only once.
    _, second, third = np.reshape(held, (3, -1)).mean(axis=1)
    return (third - second) / _SAMPLES_HELD


def _measure_memory():
    small, large = _held_bytes(64), _held_bytes(2048)
    detail = f"{large:,.0f} and {small:,.0f} bytes a sample"
    show("memory held with masks of 2048 x 2048, over 64 x 64", large / small, detail, 1.1, lower_is_better=True)


def measure():
    _measure_dense()
    _measure_tiny()
    _measure_memory()
