"""numba kernels over COCO's compressed RLE. Import this only once there is a mask to work on.

The text spells the lengths of alternating runs of background and foreground, down the columns. A number takes one
character for each five bits, lowest first. Bit 5 of a character says that more follow, and the last one carries the
sign. From the fourth on, a run is stored as its difference from the run two places back.

The kernels work on *edges*: the column-major pixel numbers at which each span of foreground starts and stops. Mask i
of a batch is `text[starts[i]:stops[i]]`. Decoding checks every run, and nothing is computed from a corrupt mask.
Callers supply the outputs, and the room for edges: a slot for each character of the longest mask, and two more.

Hot loops index with `uint64`, which spares numba's test for negative indices.
"""

from typing import TypeAlias

import numpy as np
import numpy.typing as npt
from numba import int32, int64, uint8, uint64

from groundscore.core.arrays import Bytes, Ints
from groundscore.core.compiling import BYTES, INTS, helper, kernel
from groundscore.core.limits import CHARACTERS_PER_RUN
from groundscore.core.threads import KERNELS_LOADED

Edges: TypeAlias = npt.NDArray[np.int32]

_EDGES = int32[::1]
_CORRUPT = -1
_ZERO = ord("0")
_LAST_SHIFT = 5 * (CHARACTERS_PER_RUN - 1)
_NO_NUMBER = -(2**40)  # Stands for a misspelt number. It makes its run negative, which is refused.
_PAST_EVERY_PIXEL = 2**31 - 1

# What each byte means. The 32 characters from "0" on end a number with a signed digit, and the next 32 do not.
_ENDS_NUMBER, _CONTINUES_NUMBER = np.zeros((2, 256), np.bool_)
_ENDS_NUMBER[_ZERO : _ZERO + 32] = True
_CONTINUES_NUMBER[_ZERO + 32 : _ZERO + 64] = True
_DIGITS = np.zeros(256, np.int64)
_DIGITS[_ZERO : _ZERO + 64] = [*range(16), *range(-16, 0), *range(32)]


@kernel(BYTES, int64, _EDGES)
def decode(text: Bytes, pixels: int, edges: Edges) -> tuple[int, int]:
    """Fill `edges`, and return their even number and the mask's area. Both are -1 unless the runs cover `pixels`."""
    # Text that ends inside a number is refused here, so `read_number` cannot pass the end.
    if len(text) == 0 or not _ENDS_NUMBER[text[-1]]:
        return _CORRUPT, _CORRUPT

    # As a function of its own, this would count a reference to `text` on each call, and take five times as long.
    def read_number(place: int) -> tuple[int, int]:
        """The number that starts at `place`, and the place after it."""
        character = text[uint64(place)]
        number, shift = _DIGITS[character], 0
        while not _ENDS_NUMBER[character]:
            if not _CONTINUES_NUMBER[character] or shift == _LAST_SHIFT:
                return _NO_NUMBER, len(text)
            place += 1
            shift += 5
            character = text[uint64(place)]
            number += _DIGITS[character] << shift
        return number, place + 1

    position, place = read_number(0)
    count = area = foreground = background = 0
    signs = position  # Turns negative if any run is, or if their sum overflows.
    while place < len(text):
        difference, place = read_number(place)
        foreground += difference
        edges[uint64(count)] = position
        edges[uint64(count + 1)] = position + foreground
        count += 2
        area += foreground
        position += foreground
        if place < len(text):
            difference, place = read_number(place)
            background += difference
            position += background
        signs |= foreground | background | position
    if signs < 0 or position != pixels:
        return _CORRUPT, _CORRUPT
    return count, area


@helper
def _write_number(number: int, out: Bytes, end: int) -> int:
    while not -16 <= number < 16:
        out[uint64(end)] = _ZERO + 32 + (number & 31)
        number >>= 5
        end += 1
    out[uint64(end)] = _ZERO + (number & 31)
    return end + 1


@kernel(_EDGES, int64, uint8[::1])
def encode(edges: Edges, pixels: int, out: Bytes) -> int:
    """Write the text of strictly rising edges to `out`, and return its length."""
    end = position = last_run = run_before_last = 0
    for number in range(len(edges) + 1):
        edge = edges[number] if number < len(edges) else pixels
        run = edge - position
        if number < len(edges) or run > 0:
            end = _write_number(run - run_before_last if number > 2 else run, out, end)
        position, run_before_last, last_run = edge, last_run, run
    return end


@helper
def _box_xyxy(edges: Edges, height: int) -> tuple[int, int, int, int]:
    """The box around a mask that is not empty."""
    first, last = 0, len(edges) - 2
    while edges[first] == edges[first + 1]:
        first += 2
    while edges[last] == edges[last + 1]:
        last -= 2
    # The compiler vectorises this loop because it keeps to 32 bits and divides no integers.
    top, bottom, columns_per_pixel = int32(height), int32(0), 1 / height
    for span in range(len(edges) // 2):
        start, stop = edges[2 * span], edges[2 * span + 1]
        column = int32((start + 0.5) * columns_per_pixel)  # Exactly start // height, up to the pixel limit.
        if stop > start:
            top = min(top, int32(start - column * height))
            bottom = max(bottom, int32(stop - column * height))
    if bottom > height:  # A span that runs on into the next column touches both the top and the bottom.
        top, bottom = int32(0), int32(height)
    return edges[first] // height, top, (edges[last + 1] - 1) // height + 1, bottom


@kernel(BYTES, INTS, INTS, INTS, INTS, _EDGES, int64[:, ::1])
def measure(text: Bytes, starts: Ints, stops: Ints, heights: Ints, widths: Ints, edges: Edges, out: Ints) -> None:
    """Write each mask's area, or -1 if it is corrupt, and its xyxy box into `out`, which holds zeros (n, 5)."""
    for row in range(len(starts)):
        count, area = decode(text[starts[row] : stops[row]], heights[row] * widths[row], edges)
        out[row, 0] = area
        if area > 0:
            out[row, 1], out[row, 2], out[row, 3], out[row, 4] = _box_xyxy(edges[:count], heights[row])


@helper
def _shared_pixels(a: Edges, a_count: int, b: Edges, b_count: int) -> int:
    a[a_count] = b[b_count] = _PAST_EVERY_PIXEL
    i = j = shared = 0
    while i < a_count and j < b_count:
        a_stop, b_stop = a[uint64(i + 1)], b[uint64(j + 1)]
        shared += max(0, min(a_stop, b_stop) - max(a[uint64(i)], b[uint64(j)]))
        # Overlapping masks mostly move on to the next column together, which the processor learns to expect.
        if a[uint64(i + 2)] >= b_stop and b[uint64(j + 2)] >= a_stop:
            i += 2
            j += 2
        elif a_stop <= b_stop:
            i += 2
            while i < a_count and a[uint64(i + 1)] <= b[uint64(j)]:
                i += 2
        else:
            j += 2
            while j < b_count and b[uint64(j + 1)] <= a[uint64(i)]:
                j += 2
    return shared


@kernel(BYTES, INTS, INTS, _EDGES, BYTES, INTS, INTS, _EDGES, INTS, int64[:, ::1])
def overlap(
    a_text: Bytes,
    a_starts: Ints,
    a_stops: Ints,
    a_edges: Edges,
    b_text: Bytes,
    b_starts: Ints,
    b_stops: Ints,
    b_edges: Edges,
    pixels: Ints,
    out: Ints,
) -> None:
    """Write each pair's intersection and union into `out` (n, 2), or -1 if either mask is corrupt."""
    for row in range(len(pixels)):
        a_count, a_area = decode(a_text[a_starts[row] : a_stops[row]], pixels[row], a_edges)
        b_count, b_area = decode(b_text[b_starts[row] : b_stops[row]], pixels[row], b_edges)
        if a_count == _CORRUPT or b_count == _CORRUPT:
            out[row, 0] = out[row, 1] = _CORRUPT
        else:
            shared = _shared_pixels(a_edges, a_count, b_edges, b_count)
            out[row, 0], out[row, 1] = shared, a_area + b_area - shared


@helper
def _merge(a: Edges, b: Edges, united: Edges) -> int:
    """Write the edges of the union, and return their number."""
    i = j = count = 0
    end = -1  # Of the last span so far.
    while i < len(a) or j < len(b):
        if j == len(b) or (i < len(a) and a[uint64(i)] <= b[uint64(j)]):
            start, stop = a[uint64(i)], a[uint64(i + 1)]
            i += 2
        else:
            start, stop = b[uint64(j)], b[uint64(j + 1)]
            j += 2
        if start <= end:
            united[uint64(count - 1)] = end = max(end, stop)
        elif stop > start:
            united[uint64(count)], united[uint64(count + 1)], end = start, stop, stop
            count += 2
    return count


@helper
def _merge_all(room: Edges, ends: Ints) -> Edges:
    """The union of several masks, whose edges lie end to end in `room[0]`. Mask i's start at `ends[i]`."""
    # Merging neighbours in rounds keeps a thousand instances at n log n.
    source, target, left = room[0], room[1], len(ends) - 1
    while left > 1:
        end = 0
        for number in range(0, left, 2):
            start, middle, stop = ends[number], ends[number + 1], ends[min(number + 2, left)]
            ends[number // 2] = end
            end += _merge(source[start:middle], source[middle:stop], target[end:])
        source, target, left = target, source, (left + 1) // 2
        ends[left] = end
    united: Edges = source[: ends[1]]
    return united


@kernel(BYTES, INTS, INTS, INTS, int32[:, ::1], int64[::1], uint8[::1], int64[::1])
def unite(
    text: Bytes, offsets: Ints, bounds: Ints, pixels: Ints, room: Edges, ends: Ints, out_text: Bytes, out_offsets: Ints
) -> None:
    """Write the union of the masks from `bounds[i]` to `bounds[i + 1]`, or no text if one of them is corrupt.

    The masks lie end to end, as in Arrow, and a group has at least two. `room` (2, n) holds the edges of any one
    group, and `ends` has a slot for each of its masks and one more.
    """
    end = 0
    for group in range(len(pixels)):
        first, size, count = bounds[group], bounds[group + 1] - bounds[group], 0
        ends[0] = 0
        for number in range(size):
            own_text = text[offsets[first + number] : offsets[first + number + 1]]
            count, _ = decode(own_text, pixels[group], room[0][ends[number] :])
            if count == _CORRUPT:
                break
            ends[number + 1] = ends[number] + count
        if count != _CORRUPT:
            end += encode(_merge_all(room, ends[: size + 1]), pixels[group], out_text[end:])
        out_offsets[group + 1] = end


@kernel(int64[:, ::1], INTS, INTS, _EDGES, uint8[::1], int64[::1])
def fill(boxes_xyxy: Ints, heights: Ints, widths: Ints, edges: Edges, out_text: Bytes, out_offsets: Ints) -> None:
    """Write the mask of each box (n, 4), which must lie within its image."""
    end = 0
    for row in range(len(boxes_xyxy)):
        top, bottom, height = boxes_xyxy[row, 1], boxes_xyxy[row, 3], heights[row]
        count = 0
        if bottom > top:
            for x in range(boxes_xyxy[row, 0], boxes_xyxy[row, 2]):
                # The columns of a box of full height join into one span.
                if count == 0 or edges[count - 1] != x * height + top:
                    edges[count] = x * height + top
                    count += 2
                edges[count - 1] = x * height + bottom
        end += encode(edges[:count], height * widths[row], out_text[end:])
        out_offsets[row + 1] = end


@kernel(BYTES, INTS, INTS, uint8[::1], INTS)
def copy(text: Bytes, starts: Ints, stops: Ints, out_text: Bytes, out_starts: Ints) -> None:
    """Copy each mask's text to its place in `out_text`."""
    for row in range(len(starts)):
        source, target = text[starts[row] : stops[row]], out_text[out_starts[row] :]
        for place in range(len(source)):
            target[place] = source[place]


KERNELS_LOADED.set()
