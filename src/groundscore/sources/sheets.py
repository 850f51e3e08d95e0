"""Rows from CSV, TSV and xlsx. The header is the first row that names an id column, and every cell is text."""

import csv
import io
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from groundscore.schemas import limits
from groundscore.schemas.errors import InputError, excerpt, first_few
from groundscore.sources import text
from groundscore.sources.rows import BATCH_ROWS, Places, Rows, check_width, column_name
from groundscore.store import paths
from groundscore.store.inputs import Files

_SEPARATORS = ",\t;|"
_ROWS_BEFORE_A_HEADER = 200

Numbered = tuple[int, Sequence[Any]]


def _is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _is_header(cells: Sequence[Any], id_names: Collection[str]) -> bool:
    names = [column_name(cell) for cell in cells if not _is_empty(cell)]
    return len(names) > 1 and any(name in id_names for name in names)


def _no_header(location: str, id_names: Collection[str], first: object) -> InputError:
    return InputError(
        f"{paths.shown(location)}: no row names an id column ({', '.join(id_names)}) beside others; it starts with "
        f"{excerpt(first, 100)}. Add a header, or name the id column with --map id=COLUMN or --truth-map id=COLUMN."
    )


def _batches(header: Sequence[Any], body: Iterable[Numbered], places: Places, decimal_comma: bool) -> Iterator[Rows]:
    named = [(at, name) for at, name in enumerate(header) if not _is_empty(name)]
    check_width(len(named), places.file)
    width = named[-1][0] + 1

    def checked() -> Iterator[Numbered]:
        for number, cells in body:
            # Files that were joined end to end repeat their header.
            if all(map(_is_empty, cells)) or list(map(column_name, cells[:width])) == names:
                continue
            if not all(map(_is_empty, cells[width:])):
                raise InputError(
                    f"{paths.shown(places.file)}, {places.unit} {number}: it has more cells than the header's {width}. "
                    "Put quotes around cells that hold the separator."
                )
            yield number, [*cells, *[None] * (width - len(cells))]

    names, rows = list(map(column_name, header[:width])), checked()
    while batch := list(islice(rows, BATCH_ROWS)):
        columns = [(name, [None if _is_empty(cells[at]) else cells[at] for _, cells in batch]) for at, name in named]
        where = Places(places.file, places.unit, [number for number, _ in batch])
        yield Rows.from_columns(columns, where, paths.parent(places.file), decimal_comma=decimal_comma)


def read_csv(
    pieces: Iterator[bytes], location: str, id_names: Collection[str], warnings: list[str] | None
) -> Iterator[Rows]:
    """With `warnings`, a last line that is cut off inside quotes is noted there; without, it is an error."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    chunks = (io.StringIO(text.decode(chunk), newline="") for chunk in text.whole_lines(pieces, location))
    lines = chain.from_iterable(chunks)
    start = list(islice(lines, _ROWS_BEFORE_A_HEADER))
    found = (
        (number, separator)
        for number, line in enumerate(start)
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True)
        if _is_header(
            next(csv.reader([line.replace("\0", "")], delimiter=separator, skipinitialspace=True), []), id_names
        )
    )
    skipped, separator = next(found, (-1, ""))
    if not separator:
        raise _no_header(location, id_names, "".join(start[:1]).strip())
    reader = csv.reader(chain(start[skipped:], lines), delimiter=separator, skipinitialspace=True, strict=True)

    def numbered() -> Iterator[Numbered]:
        while True:
            number = skipped + reader.line_num + 1
            try:
                yield number, next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                where = f"{paths.shown(location)}, line {number}"
                if warnings is None or "end of data" not in str(error) or skipped + reader.line_num > number:
                    raise InputError(f"{where}: not valid CSV ({error}). Mend the quotes there.") from error
                warnings.append(f"{where}: the last line is cut off, so it was left out.")

    rows = numbered()
    _, header = next(rows, (0, ()))
    if header:
        yield from _batches(header, rows, Places(location, "line", ()), separator == ";")


def read_xlsx(files: Files, location: str, id_names: Collection[str]) -> Iterator[Rows]:
    import openpyxl

    data = files.read(location)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
        if unpacked > max(limits.DECOMPRESSED_BYTES, len(data) * limits.DECOMPRESSION_RATIO):
            raise ValueError(f"it unpacks to over {limits.DECOMPRESSION_RATIO} times its size, which is the limit")
        tables = {}
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some writers state a wrong extent.
            rows = enumerate(sheet.iter_rows(values_only=True), 1)
            header = next(
                (cells for _, cells in islice(rows, _ROWS_BEFORE_A_HEADER) if _is_header(cells, id_names)), None
            )
            if header is not None and sheet.sheet_state == "visible":
                tables[sheet.title] = (header, rows)
        if not tables:
            raise _no_header(location, id_names, "a workbook")
        if len(tables) > 1:
            raise InputError(
                f"{paths.shown(location)} has a table on several sheets ({first_few(list(tables))}). "
                "Save the one to use as a file of its own."
            )
        ((header, body),) = tables.values()
        yield from _batches(header, body, Places(location, "row", ()), decimal_comma=False)
    except InputError:
        raise
    except Exception as error:  # A damaged workbook can fail in zip, XML or openpyxl.
        raise InputError(f"{paths.shown(location)} is not a readable xlsx file ({error}). Save it again.") from error
