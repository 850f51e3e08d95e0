"""Rows from JSON Lines and from JSON arrays.

No library infers types over a whole file, since they all misread some. A chunk goes through Arrow's
reader under the schema of its first lines, which refuses anything else; then it is read line by line.
"""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from groundscore.schemas import arrays, limits
from groundscore.schemas.errors import BadValue, InputError, excerpt
from groundscore.schemas.parallel import in_order
from groundscore.sources import text
from groundscore.sources.rows import BATCH_ROWS, Places, Rows, check_width, column_name
from groundscore.store import paths

_LINES_FOR_A_SCHEMA = 32
_SMALLEST_TYPED_CHUNK = 2**16


def _widened(kind: pa.DataType, *, in_list: bool = False) -> pa.DataType:
    """Large offsets, and floats for coordinates, which often start with whole numbers."""
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _widened(field.type) for field in kind})
    if pa.types.is_list(kind):
        return pa.list_(_widened(kind.value_type, in_list=True))
    if pa.types.is_string(kind):
        return pa.large_string()
    return pa.float64() if in_list and pa.types.is_integer(kind) else kind


def _typed(chunk: bytes, lines: int) -> pa.Table | None:
    from pyarrow import json as arrow_json

    if len(chunk) < _SMALLEST_TYPED_CHUNK:
        return None
    try:
        end = 0
        for _ in range(_LINES_FOR_A_SCHEMA):
            end = chunk.find(b"\n", end) + 1 or len(chunk)
        first = msgspec.json.Decoder(dict[str, Any]).decode_lines(chunk[:end])
        if any(_nests_deeply(record) for record in first):
            return None
        schema = pa.schema(_widened(pa.array(first).type))
        table = arrow_json.read_json(
            pa.BufferReader(chunk),
            arrow_json.ReadOptions(use_threads=False, block_size=len(chunk) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=not chunk.isascii() or b"\\ud" in chunk)
    except (pa.ArrowException, ValueError, TypeError, OverflowError, RecursionError):
        return None
    # A float holds whole numbers exactly only so far, and long ids go further.
    floats = (arrays.floats(column) for column in table.columns if pa.types.is_floating(column.type))
    return table if len(table) == lines and not any((np.abs(values) >= 2**53).any() for values in floats) else None


def _nests_deeply(value: object, depth: int = 8) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth < 0 or any(_nests_deeply(item, depth - 1) for item in inner if isinstance(item, dict | list))


def _too_deep(line: bytes, record: object) -> bool:
    return line.count(b"[") + line.count(b"{") > limits.NESTING and _nests_deeply(record, limits.NESTING)


def _read_chunk(chunk: bytes, places: Places, cut_off: list[str] | None) -> Rows:
    """`cut_off` collects the warning about a broken last line, where one is allowed."""
    folder = paths.parent(places.file)
    split = cache(chunk.splitlines)
    if (table := _typed(chunk, len(places.labels))) is not None:
        check_width(table.num_columns, places.file)
        columns = [(name, arrays.whole(table[name])) for name in table.column_names]
        names_in = cache(lambda row: [column_name(name) for name in text.parse_json(split()[row])])
        return Rows.from_columns(columns, places, folder, names_in)
    records, labels = [], []
    for row, line in enumerate(split()):
        # Files that were joined end to end keep their byte-order marks.
        line = line.removeprefix(b"\xef\xbb\xbf").strip(b" \t\x1a")
        if not line:
            continue
        try:
            records.append(text.parse_json(line))
            if _too_deep(line, records[-1]):
                raise BadValue(f"it is nested past the limit of {limits.NESTING} levels")
            labels.append(places.labels[row])
        except BadValue as error:
            raise InputError(f"{places[row]}: {error}. Mend or remove that row.") from error
        except json.JSONDecodeError as error:
            is_last = not any(map(bytes.strip, split()[row + 1 :]))
            if cut_off is None or not is_last or not line.startswith(b"{") or error.msg == "Extra data":
                raise InputError(
                    f"{places[row]}: not valid JSON ({error.msg}): {excerpt(text.decode(line[:200]))}. "
                    "Write one JSON object per line."
                ) from error
            cut_off.append(f"{places[row]}: the last line is cut off, so it was left out.")
    return Rows.from_records(records, Places(places.file, places.unit, labels), folder)


def _count_lines(chunk: bytes) -> int:
    if b"\r" in chunk:
        return len(chunk.splitlines())
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))) + (not chunk.endswith(b"\n"))


def read_lines(pieces: Iterator[bytes], location: str, warnings: list[str] | None) -> Iterator[Rows]:
    """With `warnings`, a cut-off last line is noted there; without, it is an error."""

    def chunks() -> Iterator[tuple[bytes, Places, list[str] | None]]:
        line, all_chunks = 1, text.whole_lines(pieces, location)
        chunk = next(all_chunks, None)
        while chunk is not None:
            following, count = next(all_chunks, None), _count_lines(chunk)
            yield chunk, Places(location, "line", range(line, line + count)), warnings if following is None else None
            chunk, line = following, line + count

    return in_order(lambda job: _read_chunk(*job), chunks())


def read_array(data: bytearray, location: str) -> Iterator[Rows]:
    """Items are decoded a batch at a time, so memory stays near the file's size."""
    try:
        items = msgspec.json.decode(data, type=list[msgspec.Raw])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        yield from read_records(text.parse_document(data, location), location, paths.parent(location))
        return

    def read_batch(start: int) -> Rows:
        batch = items[start : start + BATCH_ROWS]
        chunk = b"\n".join(bytes(item).translate(None, b"\r\n") for item in batch)
        return _read_chunk(chunk, Places(location, "item", range(start + 1, start + 1 + len(batch))), None)

    yield from in_order(read_batch, range(0, len(items), BATCH_ROWS))


def read_records(records: list[Any], name: str, folder: str) -> Iterator[Rows]:
    for start in range(0, len(records), BATCH_ROWS):
        batch = records[start : start + BATCH_ROWS]
        yield Rows.from_records(batch, Places(name, "item", range(start + 1, start + 1 + len(batch))), folder)


def read_objects(pieces: Iterator[bytes], location: str) -> Iterator[Rows]:
    """JSON objects that span several lines each, one after another."""
    source = text.decode(bytes(text.read_all(pieces, location))).strip()
    decoder, records, at = json.JSONDecoder(), [], 0
    try:
        while at < len(source):
            record, at = decoder.raw_decode(source, at)
            records.append(record)
            while source[at : at + 1].isspace():
                at += 1
    except (ValueError, RecursionError) as error:
        raise InputError(f"{paths.shown(location)}: not valid JSON ({error}). Write one object per line.") from error
    return read_records(records, location, paths.parent(location))
