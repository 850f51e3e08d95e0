"""numba kernels for the contours that video benchmarks compare. Import this only once there is a track to score.

A contour is found from a mask's runs, and matched pixel by pixel. So the work grows with its length, and not with the
frame's area. Pixels are numbered down the columns, and hot loops index with `uint64`, as in `kernels.py`.
"""

import numpy as np
from numba import int32, int64, uint64

from groundscore.core.arrays import Bytes, Ints
from groundscore.core.compiling import BYTES, INTS, helper, kernel
from groundscore.geometry.kernels import Edges, decode

_PAST_EVERY_PIXEL = 2**31 - 1


@helper
def _contour(edges: Edges, count: int, height: int, width: int, rows: Edges, starts: Edges) -> bool:
    """Write the rows of the contour's pixels, column by column, and where each column starts among them (width + 1).

    A pixel is on it if it differs from its lower, right or lower-right neighbour, of those that it has. Two cursors
    walk the edges, one column apart. Until either meets an edge, only the right neighbour can differ. At the pixel
    before that edge the other two can. Returns False if `rows` is too short.
    """
    pixels = height * width
    edges[count] = _PAST_EVERY_PIXEL
    starts[:] = 0
    here = beside = position = found = x = top = 0  # `top` is the first pixel of column `x`.
    while edges[uint64(here)] <= 0:
        here += 1
    while edges[uint64(beside)] <= height:
        beside += 1
    while position < pixels:
        stop = min(pixels, edges[uint64(here)], edges[uint64(beside)] - height)
        # A cursor that has passed an odd number of edges stands on foreground.
        value = here & 1
        right_differs = value != beside & 1
        while edges[uint64(here)] <= stop:
            here += 1
        while edges[uint64(beside)] <= stop + height:
            beside += 1
        lower_differs, diagonal_differs = value != here & 1, value != beside & 1
        first = position if right_differs else stop - 1
        if found + stop - first > len(rows):
            return False
        for pixel in range(first, stop):
            while pixel >= top + height:
                x, top = x + 1, top + height
            has_right, is_above_edge = x < width - 1, pixel == stop - 1 and pixel - top < height - 1
            if (right_differs and has_right) or (is_above_edge and (lower_differs or (diagonal_differs and has_right))):
                rows[uint64(found)] = pixel - top
                starts[uint64(x + 1)] += 1
                found += 1
        position = stop
    for x in range(width):
        starts[x + 1] += starts[x]
    return True


@helper
def _matched(rows: Edges, starts: Edges, other_rows: Edges, other_starts: Edges, reaches: Ints) -> int:
    """How many of a contour's pixels have one of the other's within reach."""
    width, matched = len(starts) - 1, 0
    for x in range(width if other_starts[width] else 0):
        covered_to = -1  # A match also serves the pixels further down, as far as it reaches.
        for place in range(starts[x], starts[x + 1]):
            y, step = rows[uint64(place)], 0
            # The nearest columns come first, in the order 0, 1, -1, 2, -2, since most pixels find a match there.
            while y > covered_to and step < 2 * len(reaches) - 1:
                distance = (step + 1) >> 1
                column = x + distance if step & 1 else x - distance
                step += 1
                if not 0 <= column < width:
                    continue
                # A binary search for the column's last pixel that is not too far down.
                reach, first = reaches[uint64(distance)], other_starts[uint64(column)]
                low, high = first, other_starts[uint64(column + 1)]
                while low < high:
                    middle = (low + high) >> 1
                    if other_rows[uint64(middle)] <= y + reach:
                        low = middle + 1
                    else:
                        high = middle
                if low > first:
                    covered_to = other_rows[uint64(low - 1)] + reach
            matched += y <= covered_to
    return matched


@kernel(BYTES, INTS, int32[::1], BYTES, INTS, int32[::1], int64, int64, INTS, int64[:, ::1])
def match_contours(
    a_text: Bytes,
    a_offsets: Ints,
    a_edges: Edges,
    b_text: Bytes,
    b_offsets: Ints,
    b_edges: Edges,
    height: int,
    width: int,
    reaches: Ints,
    out: Ints,
) -> None:
    """For each pair, write into `out` (n, 4) a's contour pixels, its matched ones, and the same of b; -1 if corrupt.

    `reaches[d]` is how far up and down a match may lie, in a column that is d away. Masks lie end to end, as in Arrow.
    """
    rows, starts = np.empty((2, 8 * (height + width)), np.int32), np.empty((2, width + 1), np.int32)
    for row in range(len(out)):
        a_count, _ = decode(a_text[a_offsets[row] : a_offsets[row + 1]], height * width, a_edges)
        b_count, _ = decode(b_text[b_offsets[row] : b_offsets[row + 1]], height * width, b_edges)
        if a_count < 0 or b_count < 0:
            out[row] = -1
            continue
        while not (
            _contour(a_edges, a_count, height, width, rows[0], starts[0])
            and _contour(b_edges, b_count, height, width, rows[1], starts[1])
        ):
            rows = np.empty((2, 2 * rows.shape[1]), np.int32)
        out[row, 0], out[row, 1] = starts[0, width], _matched(rows[0], starts[0], rows[1], starts[1], reaches)
        out[row, 2], out[row, 3] = starts[1, width], _matched(rows[1], starts[1], rows[0], starts[0], reaches)
