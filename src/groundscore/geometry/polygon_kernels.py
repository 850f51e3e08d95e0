"""A numba kernel that draws polygons to the very pixels that pycocotools does. Import it only to draw some.

COCO's rule rounds the vertices to a grid five times as fine as the pixels, and follows each side over that grid, one
step at a time along its longer axis. Where a side steps over the middle of a column of pixels, the mask switches
between background and foreground. Only those steps are worked out here, which is far quicker than taking them all.
"""

from numba import int32, int64, uint8, uint64

from groundscore.core.arrays import Bytes, Ints
from groundscore.core.compiling import INTS, helper, kernel
from groundscore.geometry.kernels import Edges, encode

FINE = 5
_BEFORE_THE_MIDDLE = 2  # A column's middle lies between its fine positions 2 and 3.


@helper
def _across(start: int, slope: float, steps: int) -> int:
    """A side's position on its shorter axis, after so many steps along its longer one."""
    return int(start + slope * steps + 0.5)


@helper
def _crossing_of_a_flat_side(x0: int, y0: int, slope: float, x: int) -> int:
    """The fine row at which it steps from x to x + 1. It starts at its left end."""
    return _across(y0, slope, x - x0 + (slope < 0))  # The higher of its two rows there.


@helper
def _crossing_of_a_steep_side(x0: int, y0: int, slope: float, x: int) -> int:
    """The fine row at which it steps between x and x + 1. It starts at its top end."""
    # The estimate may be a step off, through rounding.
    steps = max(int((x + 0.5 - x0) / slope) - 1, 0)
    while (_across(x0, slope, steps + 1) > x) != (slope > 0):
        steps += 1
    return y0 + steps


@helper
def _row(y: int, height: int) -> int:
    """The first pixel whose middle lies past this fine row."""
    return min(int64(uint64(max(y + _BEFORE_THE_MIDDLE, 0)) // uint64(FINE)), height)


@helper
def _crossings(xs: Ints, ys: Ints, height: int, width: int, columns: Edges, rows: Edges) -> int:
    """Write the pixels at which the mask switches, side by side, and return their number."""
    count = 0
    for side in range(len(xs)):
        x0, y0, x1, y1 = xs[side - 1], ys[side - 1], xs[side], ys[side]
        first = max((min(x0, x1) - _BEFORE_THE_MIDDLE + FINE - 1) // FINE, 0)
        last = min((max(x0, x1) - 1 - _BEFORE_THE_MIDDLE) // FINE, width - 1)
        if first > last:
            continue
        is_flat = abs(x1 - x0) >= abs(y1 - y0)
        if (x0 > x1) if is_flat else (y0 > y1):
            x0, y0, x1, y1 = x1, y1, x0, y0
        slope = (y1 - y0) / (x1 - x0) if is_flat else (x1 - x0) / (y1 - y0)
        for column in range(first, last + 1):
            x = column * FINE + _BEFORE_THE_MIDDLE
            y = _crossing_of_a_flat_side(x0, y0, slope, x) if is_flat else _crossing_of_a_steep_side(x0, y0, slope, x)
            columns[uint64(count)], rows[uint64(count)] = column, _row(y, height)
            count += 1
    return count


@helper
def _edges(columns: Edges, rows: Edges, height: int, free: Edges, edges: Edges) -> int:
    """Write the switches in the order of the pixels, and return their number. Two at one pixel cancel."""
    # A counting sort by column leaves few to be sorted within each.
    left, right = int32(len(free)), int32(0)
    for number in range(len(columns)):
        left, right = min(left, columns[number]), max(right, columns[number])
    free[left : right + 2] = 0
    for number in range(len(columns)):
        free[uint64(columns[number] + 1)] += 1
    total = 0
    for column in range(left, right + 1):
        total += free[uint64(column)]
        free[uint64(column)] = total
    for number in range(len(columns)):
        column = uint64(columns[number])
        edges[uint64(free[column])] = columns[number] * height + rows[number]
        free[column] += 1
    for number in range(len(columns)):
        pixel, place = edges[number], number
        while place > 0 and edges[uint64(place - 1)] > pixel:
            edges[uint64(place)] = edges[uint64(place - 1)]
            place -= 1
        edges[uint64(place)] = pixel
    count = 0
    for number in range(len(columns)):
        if count > 0 and edges[uint64(count - 1)] == edges[number]:
            count -= 1
        else:
            edges[uint64(count)] = edges[number]
            count += 1
    return count


@kernel(INTS, INTS, INTS, INTS, INTS, int32[:, ::1], uint8[::1], int64[::1])
def draw(
    xs: Ints, ys: Ints, bounds: Ints, heights: Ints, widths: Ints, room: Edges, out_text: Bytes, out_offsets: Ints
) -> None:
    """Write each polygon's mask. Its vertices lie on the fine grid, from `bounds[i]` to `bounds[i + 1]`.

    `room` (4, n) has a slot for each column of the widest image and one more, and for each switch of any one polygon.
    """
    end = 0
    for number in range(len(heights)):
        height, width, first, last = heights[number], widths[number], bounds[number], bounds[number + 1]
        count = _crossings(xs[first:last], ys[first:last], height, width, room[0], room[1])
        count = _edges(room[0][:count], room[1][:count], height, room[2], room[3])
        end += encode(room[3][:count], height * width, out_text[end:])
        out_offsets[number + 1] = end
