"""The numba kernel of `json_masks`. It tests eight bytes at a time, as one word."""

import numpy as np
from numba import int64, uint8, uint64

from groundscore.core.arrays import Bytes, Ints
from groundscore.core.compiling import BYTES, helper, kernel

_KEY_START = uint64(int.from_bytes(b'"counts"', "little"))
_SHORTEST_KEY = len('"counts":"')
_QUOTE, _BACKSLASH, _COLON, _SPACE = b'"\\: '
_LOWEST, _HIGHEST = ord("0"), 127  # RLE has no other characters. Among them, JSON escapes only the backslash.
_EACH_BYTE = 0x0101010101010101
_ONES, _HIGH_BITS = uint64(_EACH_BYTE), uint64(128 * _EACH_BYTE)
_ALL_LOWEST, _ALL_BACKSLASHES = uint64(_LOWEST * _EACH_BYTE), uint64(_BACKSLASH * _EACH_BYTE)


@helper
def _word(data: Bytes, start: int) -> int:
    """Eight bytes, the first in the lowest bits. The compiler reads them with one instruction."""
    word: int = uint64(0)
    for byte in range(8):
        word |= uint64(data[uint64(start + byte)]) << uint64(8 * byte)
    return word


@helper
def _unusual_bytes(word: int) -> int:
    """0 if all its bytes stand for themselves in RLE. Else its lowest set bit lies in the first that does not."""
    unusual: int = (word | (word - _ALL_LOWEST) | ((word ^ _ALL_BACKSLASHES) - _ONES)) & _HIGH_BITS
    return unusual


@helper
def _bytes_before(unusual: int) -> int:
    """The number of bytes below the lowest set bit."""
    a_bit_for_each = (((unusual - uint64(1)) & ~unusual) >> uint64(7)) & _ONES
    return int(np.int64((a_bit_for_each * _ONES) >> uint64(56)))


@helper
def _copy_text(chunk: Bytes, place: int, out: Bytes, end: int) -> tuple[int, int]:
    """Copy from `place` to `out[end:]`. Returns the closing quote's place, or -1, and where `out` now ends."""
    while place < len(chunk):
        if place + 8 < len(chunk):
            word = _word(chunk, place)
            for byte in range(8):
                out[uint64(end + byte)] = word >> uint64(8 * byte)
            unusual = _unusual_bytes(word)
            if unusual == 0:
                place += 8
                end += 8
                continue
            usual = _bytes_before(unusual)
            place += usual
            end += usual
        character = chunk[uint64(place)]
        if character == _QUOTE:
            return place, end
        if character == _BACKSLASH:
            place += 1
            if place == len(chunk) or chunk[uint64(place)] != _BACKSLASH:
                break
        elif not _LOWEST <= character <= _HIGHEST:
            break
        out[uint64(end)] = character
        place += 1
        end += 1
    return -1, end


@kernel(BYTES, uint8[::1], uint8[::1], int64[::1])
def cut_out_counts(chunk: Bytes, out_rest: Bytes, out_text: Bytes, out_offsets: Ints) -> tuple[int, int]:
    """Copy the text of each `"counts": "..."` to `out_text` without its escapes, and all else to `out_rest`.

    Returns the number of texts and the length of the rest. Both are -1 if a text is cut off or is surely not RLE.
    `out_rest` and `out_text` must be as long as the chunk, and `out_offsets` needs a place for each ten of its bytes.
    """
    place = rest_end = text_end = count = 0
    out_offsets[0] = 0
    while place < len(chunk):
        character = chunk[uint64(place)]
        out_rest[uint64(rest_end)] = character
        rest_end += 1
        place += 1
        if character != _QUOTE or place <= _SHORTEST_KEY:
            continue
        colon = place - 3 if chunk[uint64(place - 2)] == _SPACE else place - 2
        # After a backslash, the key's first quote would be a character within some other text.
        if chunk[uint64(colon)] != _COLON or _word(chunk, colon - 8) != _KEY_START or chunk[colon - 9] == _BACKSLASH:
            continue
        place, text_end = _copy_text(chunk, place, out_text, text_end)
        if place < 0:
            return -1, -1
        count += 1
        out_offsets[count] = text_end
    return count, rest_end
