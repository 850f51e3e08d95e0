"""J&F against dense arrays, and the memory of a long video over that of a short one.

GROUNDSCORE_TEST_DATA may name a folder with `davis-video/DAVIS` and `davis-video/osvos`. Else the videos are synthetic.
"""

import json
import sys

import dense_video
import numpy as np
from generate import FOLDER, blobs
from measuring import GROUNDSCORE, REAL_DATA, in_turns, process, show, timed
from PIL import Image
from pycocotools import mask as coco

from groundscore.geometry import rle
from groundscore.geometry.contours import contour_f
from groundscore.geometry.masks import Masks


def _synthetic(videos, frames, size_wh):
    """The folders of the truth and of the predictions, in DAVIS's layout."""
    folder = FOLDER / f"video-{videos}x{frames}"
    names, listing = [f"v{number}" for number in range(videos)], folder / "DAVIS/ImageSets/2017/val.txt"
    if not listing.exists():
        random = np.random.default_rng(0)
        for name in names:
            sides = blobs(random, frames, *size_wh, (0.08, 0.3), copies=1)
            for side, masks in zip(("DAVIS/Annotations/480p", "predictions"), sides, strict=True):
                (folder / side / name).mkdir(parents=True, exist_ok=True)
                for number, mask in enumerate(masks):
                    Image.fromarray(coco.decode(mask)).save(folder / side / name / f"{number:05d}.png")
        listing.parent.mkdir(parents=True, exist_ok=True)
        listing.write_text("\n".join(names))
    return folder / "DAVIS", folder / "predictions"


def _score(truth, predictions):
    return process(*GROUNDSCORE, "score", truth, predictions, "--metrics", "jf", "--output", "json")


def _measure_scoring(name, truth, predictions):
    """Each side starts from the masks as it holds them in memory."""
    dense = list(dense_video.tracks(truth, predictions))
    runs = [[Masks.of(list(map(rle.from_dense, side))) for side in zip(*track, strict=True)] for track in dense]

    def on_runs(predicted, true):
        shared, union = predicted.overlap(true)
        return np.column_stack([np.where(union > 0, shared / np.maximum(union, 1), 1), contour_f(predicted, true)])

    own, peer = in_turns(
        timed(lambda: np.concatenate([on_runs(*track) for track in runs])),
        timed(lambda: [dense_video.j_and_f(*pair) for track in dense for pair in track]),
    )
    np.testing.assert_allclose(own.output, peer.output, atol=1e-12)
    own_us, peer_us = (1e6 * run.seconds / len(run.output) for run in (own, peer))
    show(
        f"J&F on {name}, against dense arrays", peer_us / own_us, f"{own_us:,.0f} and {peer_us:,.0f} µs a frame", 5, 20
    )


def measure():
    real = REAL_DATA.resolve() / "davis-video"
    name, folders = "DAVIS", (real / "DAVIS", real / "osvos")
    if not real.is_dir():
        name, folders = "synthetic videos", _synthetic(13, 72, (854, 480))
    short, long = (_synthetic(1, frames, (1920, 1080)) for frames in (50, 1000))

    # These come first, since a child's peak memory starts from its parent's.
    brief, lasting = _score(*short), _score(*long)
    detail = f"{lasting.megabytes:,.0f} and {brief.megabytes:,.0f} MB"
    show(
        "memory of 1,000 frames at 1080p, over 50",
        lasting.megabytes / brief.megabytes,
        detail,
        1.2,
        lower_is_better=True,
    )
    own, peer = in_turns(lambda: _score(*folders), lambda: process(sys.executable, dense_video.__file__, *folders))
    np.testing.assert_allclose(json.loads(own.output)[0]["value"], float(peer.output), atol=1e-12)
    show(
        f"score on {name}, whole process, against dense arrays",
        peer.seconds / own.seconds,
        f"{own.seconds:.1f} and {peer.seconds:.1f} s",
    )
    _measure_scoring(name, *folders)
