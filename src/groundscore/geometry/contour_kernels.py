"""numba kernels for the contours that video benchmarks compare. Import this only once there is a track to score.

A contour is found from a mask's runs, and matched pixel by pixel. So the work grows with its length, and not with the
frame's area. Pixels are numbered down the columns, as in `kernels.py`.
"""

import numpy as np
from numba import int32, int64

from groundscore.core.arrays import Bytes, Ints
from groundscore.core.compiling import BYTES, INTS, helper, kernel
from groundscore.geometry.kernels import Edges, decode


@helper
def _with_room(values: Edges, size: int) -> Edges:
    if size <= len(values):
        return values
    grown = np.empty(2 * size, np.int32)
    grown[: len(values)] = values
    return grown


@helper
def _contour(edges: Edges, height: int, width: int) -> tuple[Edges, Edges]:
    """The rows of the contour's pixels, column by column, and where each column starts among them (width + 1).

    A pixel is on it if it differs from its lower, right or lower-right neighbour, of those that it has. These lie 1,
    `height` and `height + 1` pixels further on. So four cursors walk the edges, and between two of their steps all
    pixels compare alike.
    """
    shifts = np.array([0, 1, height, height + 1])
    cursors = np.zeros(4, np.int64)
    rows, starts = np.empty(4 * len(edges), np.int32), np.zeros(width + 1, np.int32)
    count = position = 0
    while position < height * width:
        stop = height * width
        for number in range(4):
            while cursors[number] < len(edges) and edges[cursors[number]] - shifts[number] <= position:
                cursors[number] += 1
            if cursors[number] < len(edges):
                stop = min(stop, edges[cursors[number]] - shifts[number])
        # A cursor that has passed an odd number of edges stands on foreground.
        lower, right = (cursors[0] ^ cursors[1]) & 1, (cursors[0] ^ cursors[2]) & 1
        diagonal = (cursors[0] ^ cursors[3]) & 1
        if lower or right or diagonal:
            if count + stop - position > len(rows):
                rows = _with_room(rows, count + stop - position)
            x, y = divmod(position, height)
            for _ in range(stop - position):
                has_lower, has_right = y < height - 1, x < width - 1
                if (lower and has_lower) or (right and has_right) or (diagonal and has_lower and has_right):
                    rows[count] = y
                    starts[x + 1] += 1
                    count += 1
                x, y = (x, y + 1) if has_lower else (x + 1, 0)
        position = stop
    for x in range(width):
        starts[x + 1] += starts[x]
    return rows[:count], starts


@helper
def _matched(rows: Edges, starts: Edges, other_rows: Edges, other_starts: Edges, reaches: Ints) -> int:
    """How many of a contour's pixels have one of the other's within reach."""
    width, matched = len(starts) - 1, 0
    for x in range(width if len(other_rows) else 0):
        for y in rows[starts[x] : starts[x + 1]]:
            # The nearest columns come first, in the order 0, 1, -1, 2, -2, since most pixels find a match there.
            for step in range(2 * len(reaches) - 1):
                distance = (step + 1) // 2
                column = x + distance if step % 2 else x - distance
                if not 0 <= column < width:
                    continue
                # A binary search for the column's first pixel that is not too far up.
                low, high = other_starts[column], other_starts[column + 1]
                while low < high:
                    middle = (low + high) // 2
                    if other_rows[middle] < y - reaches[distance]:
                        low = middle + 1
                    else:
                        high = middle
                if low < other_starts[column + 1] and other_rows[low] <= y + reaches[distance]:
                    matched += 1
                    break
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
    for row in range(len(out)):
        a_count, _ = decode(a_text[a_offsets[row] : a_offsets[row + 1]], height * width, a_edges)
        b_count, _ = decode(b_text[b_offsets[row] : b_offsets[row + 1]], height * width, b_edges)
        if a_count < 0 or b_count < 0:
            out[row] = -1
            continue
        a_rows, a_starts = _contour(a_edges[:a_count], height, width)
        b_rows, b_starts = _contour(b_edges[:b_count], height, width)
        out[row, 0], out[row, 1] = len(a_rows), _matched(a_rows, a_starts, b_rows, b_starts, reaches)
        out[row, 2], out[row, 3] = len(b_rows), _matched(b_rows, b_starts, a_rows, a_starts, reaches)
