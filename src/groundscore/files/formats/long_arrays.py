"""Reading a long JSON array. It may get a head start, as COCO's results do while its truth keeps one core busy."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from groundscore.core.errors import InputError
from groundscore.core.threads import CORES
from groundscore.files import paths
from groundscore.files.encodings import Decoder
from groundscore.files.formats import json_arrays, json_rows, text
from groundscore.files.inputs import Files
from groundscore.files.rows import Rows

_MOST_PARTS = 64  # Half a gigabyte of text.


@dataclass
class HeadStart:
    """The first parts of an array."""

    batches: list[Rows] = field(default_factory=list)
    is_all: bool = False


class FilesWithHeadStarts(Files):
    def __init__(self) -> None:
        super().__init__()
        self.head_starts: dict[str, HeadStart] = {}

    @contextmanager
    def reading_ahead(self, location: str, encoding: str | None) -> Iterator[None]:
        """Parse the file on another thread for as long as the block lasts, if it is such an array."""
        if CORES < 2 or paths.is_url(location) or paths.suffix(location) != ".json":
            yield
            return
        stop = threading.Event()
        thread = threading.Thread(target=self._parse, args=(location, encoding, stop))
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _parse(self, location: str, encoding: str | None, stop: threading.Event) -> None:
        """It says nothing of any trouble, which the usual reader will meet in its turn."""
        decoder, found = Decoder(encoding, None, []), HeadStart()
        with suppress(InputError, OSError, LookupError):
            pieces = text.blocks(Files(), location, decoder)
            if not json_arrays.is_long(first := next(pieces, b"")):
                return
            self.head_starts[location] = found
            # With two cores, a second parser would only slow what is read meanwhile.
            for rows in json_rows.parts_of_array(first, pieces, location, ahead=min(CORES - 2, 4)):
                if rows is None or decoder.warnings:
                    return
                found.batches.append(rows)
                if stop.is_set() or len(found.batches) == _MOST_PARTS:
                    return
            found.is_all = True


def read_long_array(
    files: Files, location: str, decoder: Decoder, first: bytes, rest: Iterator[bytes]
) -> Iterator[Rows]:
    """An array of objects, a part at a time while that works. Its rest, or its mistake, is found in the whole."""
    head = files.head_starts.pop(location, HeadStart()) if isinstance(files, FilesWithHeadStarts) else HeadStart()
    parts, count = len(head.batches), sum(map(len, head.batches))
    while head.batches:
        yield head.batches.pop(0)
    if head.is_all:
        return
    for rows in json_rows.parts_of_array(first, rest, location, done=(parts, count)):
        if rows is None:
            whole = text.read_all(text.blocks(files, location, decoder), location)
            yield from json_rows.read_array(whole, location, skipped=count)
            return
        count += len(rows)
        yield rows
