"""One mask at a time: to and from runs and dense arrays, and resizing on the runs."""

from typing import Any

import numpy as np
import numpy.typing as npt

from groundscore.core import arrays, limits
from groundscore.core.arrays import Bools, Ints
from groundscore.core.errors import BadValue
from groundscore.geometry.canvas import Window
from groundscore.geometry.masks import Mask, Masks, check_size, is_possible_size


def to_edges(mask: Mask) -> Ints:
    """The column-major pixel numbers at which foreground starts and stops."""
    from groundscore.geometry import kernels

    text, edges = np.frombuffer(mask.counts, np.uint8), np.empty(len(mask.counts) + 2, np.int32)
    count = -1
    if is_possible_size(mask.height, mask.width):
        count, _ = kernels.decode(text=text, pixels=mask.height * mask.width, edges=edges)
    if count < 0:
        raise BadValue(describe_corrupt(mask.height, mask.width))
    return edges[:count].astype(np.int64)


def describe_corrupt(height: int, width: int) -> str:
    return f"corrupt RLE: its counts do not spell runs that cover {width} x {height} pixels exactly"


def from_edges(edges: Ints, height: int, width: int) -> Mask:
    """Encode sorted edges. Two equal edges cancel, so equal masks get equal text."""
    from groundscore.geometry import kernels

    if (np.diff(edges) == 0).any():
        values, repeats = np.unique(edges, return_counts=True)
        edges = values[repeats % 2 == 1]
    text = np.empty((len(edges) + 1) * limits.CHARACTERS_PER_RUN, np.uint8)
    end = kernels.encode(edges=edges.astype(np.int32), pixels=int(height * width), out=text)
    return Mask(height, width, text[:end].tobytes())


def from_runs(runs: npt.NDArray[Any], height: int, width: int) -> Mask:
    """Encode uncompressed COCO counts."""
    check_size(height, width)
    pixels = height * width
    if runs.ndim != 1 or not ((runs >= 0) & (runs <= pixels) & (runs == np.floor(runs))).all() or runs.sum() != pixels:
        raise BadValue(describe_corrupt(height, width))
    # The end of a last run of background is no edge.
    return from_edges(np.cumsum(runs.astype(np.int64))[: len(runs) // 2 * 2], height, width)


def from_dense(foreground: Bools) -> Mask:
    """Encode a boolean array (height, width)."""
    from groundscore.geometry import dense_kernels

    height, width = foreground.shape
    check_size(height, width)
    if foreground.flags.f_contiguous:  # It lies in the order of the runs already.
        padded = np.zeros(height * width + 2, bool)
        padded[1:-1] = foreground.T.ravel()
        return from_edges(np.flatnonzero(padded[1:] != padded[:-1]), height, width)
    # Comparing whole rows and sorting the few changes is some ten times as fast as turning the array round.
    (changes,) = (foreground[1:] != foreground[:-1]).ravel().nonzero()
    # A checkerboard takes gigabytes as runs.
    if len(changes) > limits.IMAGE_MASK_RUNS:
        raise BadValue(f"the mask is past the limit of {limits.IMAGE_MASK_RUNS:,} runs")
    text = dense_kernels.encode_changes(changes, foreground.view(np.uint8))
    return Mask(height, width, text.tobytes())


def to_dense(mask: Mask) -> Bools:
    check_decodable(mask.height, mask.width)
    runs = np.diff(to_edges(mask), prepend=0, append=mask.height * mask.width)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(mask.width, mask.height).T


def check_decodable(height: int, width: int) -> None:
    if height * width > limits.DECODED_PIXELS:
        raise BadValue(f"{width} x {height} is past the limit of {limits.DECODED_PIXELS:,} pixels for a decoded image")


def resize(mask: Mask, height: int, width: int, window: Window | None = None) -> Mask:
    """Nearest neighbour, with source index floor(i x in / out). With a `window`, only that part is kept."""
    if (height, width) == mask[:2]:
        return mask
    (scaled_height, scaled_width), first_row, first_column = window or Window((height, width))
    edges = to_edges(mask)
    source_top = (first_column + np.arange(width)) * mask.width // scaled_width * mask.height
    top = np.arange(width) * height
    first = np.searchsorted(edges, source_top, "right")
    last = np.searchsorted(edges, source_top + mask.height, "left")
    if (last - first).sum() > limits.DECODED_PIXELS // 4:
        raise BadValue(f"the mask has too many runs to resize to {width} x {height}")
    column = arrays.owners(last - first)
    rows = edges[first[column] + arrays.positions(last - first)] - source_top[column]
    inner = top[column] + (-(-rows * scaled_height // mask.height) - first_row).clip(0, height)
    return from_edges(np.sort(np.concatenate([top[first % 2 == 1], inner, top[last % 2 == 1] + height])), height, width)


def unite(masks: list[Mask], height: int, width: int) -> Mask:
    if len(masks) == 1:
        return masks[0]
    return Masks.of(masks).unite(np.array([len(masks)]), np.array([height]), np.array([width])).to_list()[0]


def to_coco(mask: Mask) -> dict[str, Any]:
    return {"size": [mask.height, mask.width], "counts": mask.counts.decode("ascii")}
