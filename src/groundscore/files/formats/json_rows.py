"""Rows from JSON Lines and from JSON arrays."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import pyarrow as pa
import pydantic_core

from groundscore.core import arrays, limits
from groundscore.core.errors import BadValue, InputError, excerpt
from groundscore.core.threads import in_order
from groundscore.files import paths
from groundscore.files.formats import json_documents, text
from groundscore.files.formats.json_tables import count_lines, read_table
from groundscore.files.formats.row_search import RowSearch
from groundscore.files.rows import BATCH_ROWS, Places, Rows, check_width, column_name

_VALUE_START = re.compile(r"[^\s\ufeff]")


def _is_cut_off(line: bytes, error: text.InvalidJson) -> bool:
    """Whether the line is sound as far as it goes, unlike a whole line with a mistake in it."""
    if not line.startswith(b"{") or error.reason == "trailing characters":
        return False
    return error.reason.startswith("EOF") or not re.search(rb"[,\]}]", line[error.column - 1 :])


def _remedy(line: bytes) -> str:
    """What to do about a line that is not JSON."""
    if line.startswith(b"```"):
        return "Remove the Markdown fence around the JSON"
    if line.startswith((b"//", b"/*", b"#")):
        return "JSON has no comments, so remove that one"
    return "Write one JSON object per line"


def rows_of_table(table: pa.Table, places: Places, record_at: Callable[[int], Any]) -> Rows:
    """`record_at` gives a row as it was written, since a table cannot tell an absent key from a null one."""
    check_width(table.num_columns, places.file)
    columns = [(name, arrays.whole(table[name])) for name in table.column_names]
    folder = paths.parent(places.file)
    if any(column.null_count for _, column in columns):
        return Rows.from_columns(columns, places, folder, cache(lambda row: list(map(column_name, record_at(row)))))
    # Every row has every key, so the text need not be kept.
    names = list(map(column_name, table.column_names))
    return Rows.from_columns(columns, places, folder, lambda _: names)


def _rows_of_lines(chunk: bytes, places: Places, warnings: list[str] | None) -> Rows:
    """Parses line by line. With `warnings`, a cut-off last line is noted there instead of refused."""
    records, labels = [], []
    lines = [] if chunk.isspace() else chunk.splitlines()
    for row, line in enumerate(lines):
        # Files that were joined end to end keep their byte-order marks.
        line = line.removeprefix(b"\xef\xbb\xbf").strip(b" \t\x1a")
        if not line:
            continue
        try:
            records.append(text.parse_json(line))
            if line.count(b"[") + line.count(b"{") > limits.NESTING:
                text.check_nesting(records[-1])
            labels.append(places.labels[row])
        except BadValue as error:
            raise InputError(f"{places[row]}: {error}. Mend or remove that row.") from error
        except text.InvalidJson as error:
            is_last = not any(later.strip() for later in lines[row + 1 :])
            if warnings is None or not is_last or not _is_cut_off(line, error):
                raise InputError(
                    f"{places[row]}: not valid JSON ({error.reason}): {excerpt(line[:200].decode(errors='ignore'))}. "
                    f"{_remedy(line)}."
                ) from error
            warnings.append(f"{places[row]}: the last line is cut off, so it was left out.")
    return Rows.from_records(records, Places(places.file, places.unit, labels), paths.parent(places.file))


def _line_parser(chunk: bytes) -> Callable[[int], Any]:
    """Parses the line with a given number. Few chunks need it, so they are split only on demand."""
    lines = cache(chunk.splitlines)
    return lambda row: text.parse_json(lines()[row])


def read_lines(pieces: Iterator[bytes], location: str, warnings: list[str] | None) -> Iterator[Rows]:
    """With `warnings`, a cut-off last line is noted there; without, it is an error."""
    chunks = in_order(lambda chunk: (chunk, read_table(chunk)), text.whole_lines(pieces, location))
    line, following = 1, next(chunks, None)
    while following is not None:
        (chunk, table), following = following, next(chunks, None)
        count = count_lines(chunk) if table is None else len(table)
        places = Places(location, "line", range(line, line + count))
        if table is None:
            yield _rows_of_lines(chunk, places, warnings if following is None else None)
        else:
            yield rows_of_table(table, places, _line_parser(chunk))
        line += count


def read_array(data: bytearray, location: str, *, by_position: bool = False, skipped: int = 0) -> Iterator[Rows]:
    """A document that is one array of rows, without the first `skipped` of them."""
    records = json_documents.listed_rows(text.parse_document(data, location), by_position=by_position)
    del data

    def read_batch(start: int) -> Rows:
        batch = records[start : start + BATCH_ROWS]
        places = Places(location, "item", range(start + 1, start + 1 + len(batch)))
        # Typed columns are checked far faster than Python's values, and Arrow's reader is the one safe way to them.
        table = read_table(b"\n".join(map(pydantic_core.to_json, batch)))
        if table is not None:
            return rows_of_table(table, places, batch.__getitem__)
        check_nesting_of_rows(batch, places)
        return Rows.from_records(batch, places, paths.parent(location))

    yield from in_order(read_batch, range(skipped, len(records), BATCH_ROWS))


def read_records(records: list[Any], name: str, folder: str) -> Iterator[Rows]:
    for start in range(0, len(records), BATCH_ROWS):
        batch = records[start : start + BATCH_ROWS]
        yield Rows.from_records(batch, Places(name, "item", range(start + 1, start + 1 + len(batch))), folder)


def check_nesting_of_rows(records: list[Any], places: Places) -> None:
    for row, record in enumerate(records):
        try:
            text.check_nesting(record)
        except BadValue as error:
            raise InputError(f"{places[row]}: {error}. Mend or remove that row.") from error


def read_objects(pieces: Iterator[bytes], location: str, search: RowSearch) -> Iterator[Rows]:
    """JSON objects of any number of lines each: one per row, or a single one that holds the rows.

    The standard library parses these, since it alone reads objects one after another and shows repeated keys.
    """
    source = text.read_all(pieces, location).decode().rstrip(" \t\r\n\x1a")
    decoder, records, at = json.JSONDecoder(object_pairs_hook=json_documents.without_repeats), [], 0
    shown = paths.shown(location)
    try:
        while start := _VALUE_START.search(source, at):
            record, at = decoder.raw_decode(source, start.start())
            records.append(record)
        if len(records) == 1 and isinstance(records[0], dict | list):
            records = json_documents.rows_of(records[0], search, shown)
        else:
            search.refuse_key(f"{shown} has a row on each line")
    except BadValue as error:
        raise InputError(f"{shown}: {error}. Write a list of rows, one per sample.") from error
    except RecursionError:
        raise InputError(f"{shown} is nested past the limit of {limits.NESTING} levels. Check the file.") from None
    except ValueError as error:
        raise InputError(
            f"{shown}: not valid JSON ({error}). Mend it there, or copy the file again if it was cut off."
        ) from error
    check_nesting_of_rows(records, Places(location, "item", range(1, len(records) + 1)))
    return read_records(records, location, paths.parent(location))
