"""The overlap kernel on L's pairs, against other libraries. All start from compressed RLE and end with IoU."""

import numpy as np
import orjson
import rlemasklib
from faster_coco_eval.core import mask as faster_coco_eval
from generate import L
from hotcoco import mask as hotcoco
from measuring import in_turns, show, timed
from pycocotools import mask as coco

from groundscore.geometry.masks import Mask, Masks

# Decoding is so slow that it gets an even sample of the pairs.
_EVERY_DECODED = 200


def _masks(file):
    rows = (orjson.loads(line)["mask"] for line in file.read_bytes().splitlines())
    return [{"size": mask["size"], "counts": mask["counts"].encode()} for mask in rows]


def _by_merging(true, predicted):
    shared = int(coco.area(coco.merge([true, predicted], intersect=True)))
    return shared / (int(coco.area(true)) + int(coco.area(predicted)) - shared)


def _by_decoding(true, predicted):
    a, b = coco.decode(true).view(bool), coco.decode(predicted).view(bool)
    return np.count_nonzero(a & b) / np.count_nonzero(a | b)


def measure():
    true = _masks(L.ready().truth) * L.models
    predicted = [mask for file in L.predictions for mask in _masks(file)]
    pairs = list(zip(true, predicted, strict=True))
    first, second = (Masks.of([Mask(*mask["size"], mask["counts"]) for mask in side]) for side in (true, predicted))

    def ours():
        shared, union = first.overlap(second)
        return shared / union

    def peer(iou, step=1):
        return timed(lambda: [iou(*pair) for pair in pairs[::step]])

    others = {
        "hotcoco": peer(lambda a, b: hotcoco.iou([a], [b], [False])[0][0]),
        "faster-coco-eval": peer(lambda a, b: faster_coco_eval.iou([a], [b], [0])[0][0]),
        "rlemasklib": peer(lambda a, b: rlemasklib.iou([a, b])),
    }
    expected = ours()
    own, merging, decoding, *runs = in_turns(
        timed(ours), peer(_by_merging), peer(_by_decoding, _EVERY_DECODED), *others.values()
    )
    for run in (merging, *runs):
        np.testing.assert_allclose(run.output, expected, atol=1e-12)
    np.testing.assert_allclose(decoding.output, expected[::_EVERY_DECODED], atol=1e-12)

    def compare(name, run, *targets):
        own_us, peer_us = (1e6 * one.seconds / len(one.output) for one in (own, run))
        show(f"overlap kernel on L, against {name}", peer_us / own_us, f"{own_us:.1f} and {peer_us:,.1f} µs", *targets)

    compare("pycocotools", merging, 6, 10)
    name, fastest = min(zip(others, runs, strict=True), key=lambda entry: entry[1].seconds)
    compare(f"the fastest other, {name}", fastest, 2, 4)
    compare("decoding to NumPy", decoding, 1000)
