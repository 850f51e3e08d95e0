"""Many instances' polygons at once, by COCO's rule. `polygons.rasterise` draws any one, or says what is wrong."""

import numpy as np
import pyarrow as pa

from groundscore.core import arrays, limits
from groundscore.core.arrays import Bools, Ints
from groundscore.geometry.masks import Masks
from groundscore.schemas.tables import RLE

_MOST_VERTICES = 1_000  # The kernel's sort is quick only while few sides cross one column.


def _for_all(condition: Bools, counts: Ints) -> Bools:
    """Whether it holds throughout each run of `counts[i]` items."""
    holds: Bools = np.bincount(arrays.owners(counts)[~condition], minlength=len(counts)) == 0
    return holds


def _are_ordinary(instances: pa.Array, size_wh: Ints) -> Bools:
    """The instances that have polygons, all of three vertices or more, in or near their image."""
    counts, parts = arrays.lengths(instances), instances.flatten()
    lengths, owner = arrays.lengths(parts), arrays.owners(counts)
    reach = np.minimum(2 * size_wh.max(axis=1), limits.COORDINATE_FACTOR * size_wh.min(axis=1))
    # The last 0 gives even an empty polygon a start.
    farthest = np.maximum.reduceat(np.append(np.abs(arrays.floats(parts.flatten())), 0), arrays.offsets(lengths))[:-1]
    is_polygon = (lengths >= 6) & (lengths % 2 == 0) & (farthest <= reach[owner])
    vertices = np.bincount(owner, lengths, len(counts)) // 2
    # Several lists of one length may be the rows of a picture.
    is_table = (counts > 1) & _for_all(lengths * counts[owner] == 2 * vertices[owner], counts)
    is_modest = (vertices <= _MOST_VERTICES) & (vertices * 2 * reach <= limits.POLYGON_OUTLINE_PIXELS)
    ordinary: Bools = (counts > 0) & _for_all(is_polygon, counts) & ~is_table & is_modest
    return ordinary


def rasterise_ordinary(instances: pa.Array, heights: Ints, widths: Ints) -> tuple[Bools, Masks]:
    """Which instances are ordinary, and the masks of those. Each is a list of polygons, as x, y, x, y..."""
    ordinary = _are_ordinary(instances, np.column_stack([widths, heights]))
    if not ordinary.any():
        return ordinary, Masks.of([])
    from groundscore.geometry import polygon_kernels

    counts, heights, widths, parts = arrays.lengths(instances), heights[ordinary], widths[ordinary], instances.flatten()
    if counts[~ordinary].any():
        parts = parts.filter(ordinary.repeat(counts))
    counts = counts[ordinary]
    part_heights, part_widths, sides = heights.repeat(counts), widths.repeat(counts), arrays.lengths(parts) // 2
    vertices, bounds = arrays.floats(parts.flatten()).reshape(-1, 2), arrays.offsets(sides)
    xs, ys = (polygon_kernels.FINE * vertices.T + 0.5).astype(np.int64, order="C")
    following = np.roll(vertices[:, 0], -1)
    following[bounds[1:] - 1] = vertices[bounds[:-1], 0]
    most_switches = np.add.reduceat(np.abs(following - vertices[:, 0]) + 2, bounds[:-1]).astype(np.int64)
    text = np.empty((most_switches + 1).sum() * limits.CHARACTERS_PER_RUN, np.uint8)
    room = np.empty((4, max(most_switches.max(), widths.max() + 1)), np.int32)
    offsets = np.zeros(len(parts) + 1, np.int64)
    polygon_kernels.draw(xs, ys, bounds, part_heights, part_widths, room, text, offsets)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text[: offsets[-1]].copy())]
    column = pa.Array.from_buffers(RLE, len(parts), buffers)
    return ordinary, Masks.from_arrow(column, part_heights, part_widths).unite(counts, heights, widths)
