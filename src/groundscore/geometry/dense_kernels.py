"""numba kernels that encode dense masks as RLE. Import this only once there is an array to encode."""

import numpy as np
from numba import int32, int64, uint8

from groundscore.core.arrays import Bytes, Ints
from groundscore.core.compiling import INTS, PIXELS, PLANES, kernel
from groundscore.core.limits import CHARACTERS_PER_RUN
from groundscore.geometry.kernels import Edges, encode


@kernel(INTS, PIXELS)
def encode_changes(changes: Ints, pixels: Bytes) -> Bytes:
    """The text of a dense mask. `changes` holds, row by row, the pixels that differ from the one below them."""
    height, width = pixels.shape
    # A column starts with an edge if its top differs from the bottom of the column before it.
    starts_with_edge = pixels[0] != 0
    starts_with_edge[1:] ^= pixels[-1, :-1] != 0

    # A counting sort by column. `changes` rises, so following its row spares a division for each.
    free = np.zeros(width + 1, np.int64)
    row_start = 0
    for change in changes:
        while change >= row_start + width:
            row_start += width
        free[change - row_start + 1] += 1
    edges = np.empty(len(changes) + starts_with_edge.sum(), np.int32)
    for x in range(width):
        free[x + 1] += free[x] + starts_with_edge[x]
        if starts_with_edge[x]:
            edges[free[x]] = x * height
            free[x] += 1
    row_start = y = 0
    for change in changes:
        while change >= row_start + width:
            row_start += width
            y += 1
        x = change - row_start
        edges[free[x]] = x * height + y + 1
        free[x] += 1

    text = np.empty((len(edges) + 1) * CHARACTERS_PER_RUN, np.uint8)
    return text[: encode(edges, height * width, text)]


@kernel(PLANES, int32[::1], uint8[::1], int64[::1])
def encode_planes(planes: Bytes, edges: Edges, out_text: Bytes, out_offsets: Ints) -> None:
    """Encode dense masks (n, height, width) by walking down their columns, which is quick only for small ones."""
    height, width = planes.shape[1:]
    for number in range(len(planes)):
        count = 0
        for x in range(width):
            for y in range(height):
                if (planes[number, y, x] != 0) != count % 2:
                    edges[count] = x * height + y
                    count += 1
        start = out_offsets[number]
        out_offsets[number + 1] = start + encode(edges[:count], height * width, out_text[start:])
