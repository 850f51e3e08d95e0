"""numba kernels over COCO compressed RLE. `masks.py` is their only caller.

A batch of masks is an (n, 4) int64 array of address, length in bytes, height and width, so masks are
read where they lie in Arrow's buffers. A mask is decoded to *edges*: the sorted column-major pixel
numbers at which foreground starts and stops. Decoding checks every run, so corrupt text gives -1 and
is never trusted as an index.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# No run of a mask within the pixel limit needs more characters.
MAX_CHARACTERS_PER_RUN = 7


def _kernel(function: F) -> F:
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder that numba would cache in is writable.
        return cast(F, numba.njit(**options)(function))


def _byte_pointer_code(_context: Any, _address: Any) -> Any:
    pointer = numba.types.CPointer(numba.uint8)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(numba.int64), generate


_byte_pointer: Any = intrinsic(_byte_pointer_code)
# An unsigned index spares numba's test for negative ones in the inner loops.
_at: Any = numba.uint64
_wide: Any = numba.int64


@_kernel
def _scratch(masks: Any) -> Any:
    longest = 0
    for row in range(len(masks)):
        longest = max(longest, masks[row, 1])
    return np.empty(longest + 2, np.int64)


@_kernel
def decode(masks: Any, row: int, edges: Any) -> Any:
    """Fill `edges`, which holds at least a slot per byte. Returns their even number, or -1."""
    text = _byte_pointer(masks[row, 0])
    length = masks[row, 1]
    pixels = masks[row, 2] * masks[row, 3]
    read = runs = total = before = last = faults = 0
    while read < length:
        code = _wide(text[read]) - 48
        read += 1
        if _at(code) < _at(32):
            run = (code ^ 16) - 16
        else:
            run = code & 31
            shift = 5
            while code & ~31:
                if code & ~63 or read == length or shift == 5 * MAX_CHARACTERS_PER_RUN:
                    return -1
                code = _wide(text[read]) - 48
                read += 1
                run |= (code & 31) << shift
                shift += 5
            run -= (code & 16) << (shift - 4)
        run += before
        before = last
        # From the fourth on, a run is stored as its difference from the run two places back.
        last = run
        if runs < 2:
            before = 0
        total += run
        faults |= run | (pixels - total)
        edges[_at(runs)] = total
        runs += 1
    return runs & ~1 if faults >= 0 and total == pixels else -1


@_kernel
def _write_run(run: Any, out: Any, at: Any) -> Any:
    while True:
        code = run & 31
        run >>= 5
        done = run == (-1 if code & 16 else 0)
        out[at] = code + (48 if done else 80)
        at += 1
        if done:
            return at


@_kernel
def encode(edges: Any, count: Any, pixels: Any, out: Any, at: Any) -> Any:
    """Write strictly rising edges at `out[at:]`, and return where the text ends."""
    previous = before = last = 0
    for number in range(count + 1):
        edge = edges[number] if number < count else pixels
        run = edge - previous
        if number < count or run > 0:
            at = _write_run(run - before if number > 2 else run, out, at)
        previous, before, last = edge, last, run
    return at


@_kernel
def _describe(edges: Any, count: Any, height: Any, out: Any) -> None:
    """Write the area, x0, y0, x1 and y1."""
    area = top_of_column = x0 = x1 = y1 = column = 0
    y0 = height
    for number in range(0, count, 2):
        start, stop = edges[_at(number)], edges[_at(number + 1)]
        if stop == start:
            continue
        if start - top_of_column >= 2 * height:
            column = start // height
        else:
            column += start - top_of_column >= height
        top_of_column = column * height
        if area == 0:
            x0 = column
        area += stop - start
        if stop - top_of_column > height:
            y0, y1, x1 = 0, height, (stop - 1) // height + 1
        else:
            y0, y1, x1 = min(y0, start - top_of_column), max(y1, stop - top_of_column), column + 1
    out[0], out[1], out[2], out[3], out[4] = area, x0, y0 if area else 0, x1, y1


@_kernel
def measure(masks: Any, out: Any, with_box: bool) -> None:
    """Write each mask's area (-1 if corrupt) and box into `out` (n, 5). Without the box, areas are 0."""
    edges = _scratch(masks)
    for row in range(len(masks)):
        count = decode(masks, row, edges)
        if count < 0:
            out[row, 0] = -1
        elif with_box:
            _describe(edges, count, masks[row, 2], out[row])


@_kernel
def overlap(first: Any, second: Any, out: Any) -> None:
    """Write each pair's intersection, or -1 if either mask is corrupt or their sizes differ."""
    a, b = _scratch(first), _scratch(second)
    for row in range(len(first)):
        a_count, b_count = decode(first, row, a), decode(second, row, b)
        if a_count < 0 or b_count < 0 or first[row, 2] != second[row, 2] or first[row, 3] != second[row, 3]:
            out[row] = -1
            continue
        i = j = shared = 0
        while i < a_count and j < b_count:
            a_stop, b_stop = a[_at(i + 1)], b[_at(j + 1)]
            shared += max(0, min(a_stop, b_stop) - max(a[_at(i)], b[_at(j)]))
            i += 2 * (a_stop <= b_stop)
            j += 2 * (b_stop <= a_stop)
        out[row] = shared


@_kernel
def unite(first: Any, second: Any, out: Any, ends: Any) -> None:
    """Write each pair's union. A corrupt mask gives empty text, which is corrupt too."""
    a, b = _scratch(first), _scratch(second)
    edges = np.empty(len(a) + len(b), np.int64)
    at = 0
    for row in range(len(first)):
        a_count, b_count = decode(first, row, a), decode(second, row, b)
        if a_count >= 0 and b_count >= 0 and first[row, 2] == second[row, 2] and first[row, 3] == second[row, 3]:
            i = j = count = 0
            while i < a_count or j < b_count:
                if j == b_count or (i < a_count and a[i] <= b[j]):
                    start, stop = a[i], a[i + 1]
                    i += 2
                else:
                    start, stop = b[j], b[j + 1]
                    j += 2
                if count and start <= edges[count - 1]:
                    edges[count - 1] = max(edges[count - 1], stop)
                elif stop > start:
                    edges[count], edges[count + 1] = start, stop
                    count += 2
            at = encode(edges, count, first[row, 2] * first[row, 3], out, at)
        ends[row] = at


@_kernel
def fill(boxes: Any, out: Any, ends: Any) -> None:
    """Write the mask of each clipped box, given as x0, y0, x1, y1, height and width."""
    widest = 0
    for row in range(len(boxes)):
        widest = max(widest, boxes[row, 2] - boxes[row, 0])
    edges = np.empty(2 * widest + 2, np.int64)
    at = 0
    for row in range(len(boxes)):
        y0, y1, height = boxes[row, 1], boxes[row, 3], boxes[row, 4]
        count = 0
        for x in range(boxes[row, 0], boxes[row, 2] if y1 > y0 else 0):
            if count == 0 or edges[count - 1] != x * height + y0:
                edges[count] = x * height + y0
                count += 2
            edges[count - 1] = x * height + y1
        at = encode(edges, count, height * boxes[row, 5], out, at)
        ends[row] = at


@_kernel
def gather(masks: Any, out: Any) -> None:
    """Copy the masks' text end to end."""
    at = 0
    for row in range(len(masks)):
        text = _byte_pointer(masks[row, 0])
        for read in range(masks[row, 1]):
            out[_at(at + read)] = text[read]
        at += masks[row, 1]
