"""A long JSON array of objects, cut into parts that are parsed side by side.

The cuts are guesses: wherever the text between the first two objects comes again. A wrong one lies in a string or in a
nested list, and so leaves the part before it invalid. Parts that all parse are therefore the array's own items.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from groundscore.core import limits
from groundscore.files.formats import text

_START = re.compile(rb'\s*\[\s*(\{\s*"[^"\\\n]*")')
_SPACE = b" \t\r\n"
_LONG_BYTES = 2**20
# Arrow reads only objects, so each part is the one value of an object.
KEY = "items"
_OPEN, _CLOSE = b'{"items":[', b"]}"


def is_long(start: bytes) -> bool:
    """Whether a file whose first piece this is holds an array of objects that is worth cutting up."""
    return len(start) > _LONG_BYTES and _START.match(start) is not None


class Seam(NamedTuple):
    """The text from the end of one object to the first key of the next."""

    between: bytes
    opening: bytes

    @classmethod
    def of(cls, start: bytes) -> "Seam | None":
        """None unless the array starts with an object, and another one starts the same way."""
        first = _START.match(start)
        found = first and re.search(rb"(\}\s*,\s*)(" + re.escape(first[1]) + b")", start)
        return cls(found[1], found[2]) if found else None


def _joined(*pieces: bytes | memoryview) -> memoryview:
    """Unlike `bytes.join`, this copies without the GIL, which other threads need for loading libraries."""
    return np.concatenate([np.frombuffer(piece, np.uint8) for piece in pieces]).data


def parts(pieces: Iterator[bytes], seam: Seam) -> Iterator[memoryview | None]:
    """Runs of whole objects, each as `{"items": [...]}`. None comes last where no further cut can be made."""
    rest, piece = b"", next(pieces)
    start = piece.index(b"{")
    for following in pieces:
        cut = piece.rfind(seam.between + seam.opening)
        if cut < 0:
            rest += piece[start:]
        else:
            yield _joined(_OPEN, rest, memoryview(piece)[start : cut + 1], _CLOSE)
            rest = piece[cut + len(seam.between) :]
        if len(rest) > limits.ROW_BYTES:
            yield None
            return
        piece, start = following, 0
    last = (rest + piece[start:]).rstrip(_SPACE)
    yield _joined(_OPEN, memoryview(last)[:-1], _CLOSE) if last.endswith(b"]") else None


def items(part: memoryview) -> list[Any]:
    """The part's items as Python's values. Raises as `text.parse_json` does."""
    found: list[Any] = text.parse_json(bytes(part[len(_OPEN) - 1 : -1]))
    return found


def first_items(part: memoryview, seam: Seam, count: int) -> list[Any]:
    cuts = re.finditer(re.escape(seam.between + seam.opening), part)
    return items(next((_joined(part[: cut.start() + 1], _CLOSE) for cut in islice(cuts, count - 1, None)), part))
