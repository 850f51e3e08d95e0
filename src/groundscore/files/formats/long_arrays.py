"""Reading a long JSON array. It may get a head start, as COCO's results do while its truth keeps one core busy."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from itertools import chain
from typing import Any

import pyarrow as pa

from groundscore.core.errors import BadValue, InputError
from groundscore.core.threads import CORES, SPARE_CORES, in_order
from groundscore.files import paths
from groundscore.files.encodings import Decoder
from groundscore.files.formats import json_arrays, json_rows, json_tables, text
from groundscore.files.inputs import Files
from groundscore.files.rows import Places, Rows

_MOST_PARTS_AHEAD = 64  # Half a gigabyte of text.
_NO_TEXT = memoryview(b"")
# A part's items, and its text if that is needed to tell absent keys from null ones. None if it holds no whole items.
_Parsed = tuple[pa.Table | list[Any], memoryview] | None


class LongArray:
    """An array of objects, read a part at a time while that works. Its rest, or its mistake, is found in the whole."""

    def __init__(self, first: bytes, rest: Iterator[bytes]) -> None:
        self._seam = json_arrays.Seam.of(first)
        self._parts = json_arrays.parts(chain([first], rest), self._seam) if self._seam else iter([None])
        self._ahead: deque[_Parsed] = deque()
        self._ahead_thread: threading.Thread | None = None
        self._stop = threading.Event()

    def _parse(self, part: memoryview | None) -> _Parsed:
        if part is None or self._seam is None:
            return None
        if (table := json_tables.read_items(part, self._seam)) is not None:
            return table, part if any(column.null_count for column in table.columns) else _NO_TEXT
        with suppress(text.InvalidJson, BadValue):
            return json_arrays.items(part), _NO_TEXT
        return None

    def start_parsing_ahead(self) -> None:
        self._ahead_thread = threading.Thread(target=self._parse_ahead)
        self._ahead_thread.start()

    def stop_parsing_ahead(self) -> None:
        self._stop.set()
        if self._ahead_thread:
            self._ahead_thread.join()

    def _parse_ahead(self) -> None:
        """It says nothing of any trouble, which `rows` will meet in its turn."""
        try:
            for part in self._parts:
                with SPARE_CORES:
                    self._ahead.append(parsed := self._parse(part))
                if parsed is None or self._stop.is_set() or len(self._ahead) >= _MOST_PARTS_AHEAD:
                    return
        except Exception:  # A part must never go missing, so the rest is then read from the whole.
            self._ahead.append(None)

    def rows(self, files: Files, location: str, decoder: Decoder) -> Iterator[Rows]:
        self.stop_parsing_ahead()
        ahead = (self._ahead.popleft() for _ in range(len(self._ahead)))
        count = 0
        for parsed in chain(ahead, in_order(self._parse, self._parts)):
            if parsed is None:
                whole = text.read_all(text.blocks(files, location, decoder), location)
                yield from json_rows.read_array(whole, location, skipped=count)
                return
            yield _as_rows(*parsed, Places(location, "item", range(count + 1, count + 1 + len(parsed[0]))))
            count += len(parsed[0])


def _as_rows(items: pa.Table | list[Any], part: memoryview, places: Places) -> Rows:
    if isinstance(items, list):
        json_rows.check_nesting_of_rows(items, places)
        return Rows.from_records(items, places, paths.parent(places.file))
    as_written = cache(partial(json_arrays.items, part))
    return json_rows.rows_of_table(items, places, lambda row: as_written()[row])


class FilesWithHeadStarts(Files):
    def __init__(self) -> None:
        super().__init__()
        self.head_starts: dict[str, tuple[LongArray, Decoder]] = {}

    @contextmanager
    def reading_ahead(self, location: str | None, decoder: Decoder) -> Iterator[None]:
        """If the file is a long array, parse it on another thread until it is asked for or the block ends."""
        with ExitStack() as stack:
            if location and CORES > 1 and not paths.is_url(location) and paths.suffix(location) == ".json":
                with suppress(InputError):
                    pieces = stack.enter_context(closing(text.blocks(Files(), location, decoder)))
                    if json_arrays.is_long(first := next(pieces, b"")):
                        array = LongArray(first, pieces)
                        self.head_starts[location] = array, decoder
                        array.start_parsing_ahead()
                        stack.callback(array.stop_parsing_ahead)
            yield


def read_long_array(
    files: Files, location: str, decoder: Decoder, first: bytes, rest: Iterator[bytes]
) -> Iterator[Rows]:
    if not (isinstance(files, FilesWithHeadStarts) and location in files.head_starts):
        yield from LongArray(first, rest).rows(files, location, decoder)
        return
    array, its_decoder = files.head_starts.pop(location)
    with its_decoder.explaining_errors():
        yield from array.rows(files, location, decoder)
    decoder.warnings.extend(warning for warning in its_decoder.warnings if warning not in decoder.warnings)
