"""Rows from CSV, TSV and xlsx. The header is the first row that names an id column, or, by position, any field."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import chain, islice, repeat
from typing import IO, Any

from groundscore.core import limits
from groundscore.core.errors import InputError, excerpt, first_few
from groundscore.files import paths
from groundscore.files.formats import text
from groundscore.files.formats.row_search import RowSearch
from groundscore.files.inputs import Files
from groundscore.files.key_paths import POSITION
from groundscore.files.rows import BATCH_ROWS, Places, Rows, check_width, column_name

_SEPARATORS = ",\t;|"
_ROWS_BEFORE_A_HEADER = 200
_LONGEST_HEADER = 2**18
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|average|mean", re.IGNORECASE)

Numbered = tuple[int, Sequence[Any]]


def _is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _is_header(cells: Sequence[Any], search: RowSearch) -> bool:
    names = [column_name(cell) for cell in cells if not _is_empty(cell)]
    if search.by_position:
        return any(name in search.read_names for name in names)
    # A list of ids may have no other column. Elsewhere a lone name is more likely a title.
    fewest = 1 if search.map_option is None else 2
    return len(names) >= fewest and any(name in search.id_names or name in search.in_place_of_ids for name in names)


def _no_header(location: str, first: object, search: RowSearch) -> InputError:
    shown, option = paths.shown(location), search.map_option
    if option is None:
        return InputError(
            f"{shown}: no row names an id column; it starts with {excerpt(first, 100)}. Add a header with `id` in it."
        )
    if search.by_position:
        return InputError(
            f"{shown}: no row names a field or a mapped column; it starts with {excerpt(first, 100)}. "
            f"Add a header, or name its columns with {option}."
        )
    return InputError(
        f"{shown}: no row names an id column ({', '.join(search.id_names)}) beside others; it starts with "
        f"{excerpt(first, 100)}. Add a header, name the id column with {option.with_entry('id', 'COLUMN')}, "
        f"or number the rows with {option.with_entry('id', POSITION)}."
    )


def _header_width(header: Sequence[Any], location: str) -> int:
    width = max((at + 1 for at, name in enumerate(header) if not _is_empty(name)), default=0)
    check_width(width, location)
    return width


def _data_rows(
    header: Sequence[Any], body: Iterable[Numbered], places: Places, id_names: Collection[str]
) -> Iterator[Numbered]:
    """The rows that hold data, padded to the header's width. Wider rows and a summary at the end are errors."""
    width, shown = _header_width(header, places.file), paths.shown(places.file)
    names = list(map(column_name, header[:width]))
    last: Numbered = (0, ())
    for number, cells in body:
        # Files that were joined end to end repeat their header.
        if all(map(_is_empty, cells)) or list(map(column_name, cells[:width])) == names:
            continue
        if not all(map(_is_empty, cells[width:])):
            raise InputError(
                f"{shown}, {places.unit} {number}: it has more cells than the header's {width}. "
                "Put quotes around cells that hold the separator."
            )
        last = (number, [*cells, *repeat(None, width - len(cells))])
        yield last
    for name, cell in zip(names, last[1], strict=False):
        if name in id_names and isinstance(cell, str) and _SUMMARY.fullmatch(cell.strip()):
            raise InputError(
                f'{shown}, {places.unit} {last[0]}: the last row, "{cell}", looks like a '
                "summary of the others. Delete it, or move it up if it is a sample."
            )


def _batches(
    header: Sequence[Any], body: Iterable[Numbered], places: Places, id_names: Collection[str], *, decimal_comma: bool
) -> Iterator[Rows]:
    named = [(at, name) for at, name in enumerate(header) if not _is_empty(name)]
    rows = _data_rows(header, body, places, id_names)
    while batch := list(islice(rows, BATCH_ROWS)):
        columns = [(name, [None if _is_empty(cells[at]) else cells[at] for _, cells in batch]) for at, name in named]
        where = Places(places.file, places.unit, [number for number, _ in batch])
        yield Rows.from_columns(columns, where, paths.parent(places.file), decimal_comma=decimal_comma)


def find_header(lines: list[str], location: str, search: RowSearch) -> tuple[int, str]:
    """The number of lines above the header, and the separator."""
    for number, whole_line in enumerate(lines):
        line = whole_line[:_LONGEST_HEADER].replace("\0", "")
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            if _is_header(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), search):
                return number, separator
    raise _no_header(location, "".join(lines[:1]).strip(), search)


def read_csv(pieces: Iterator[bytes], location: str, search: RowSearch, warnings: list[str] | None) -> Iterator[Rows]:
    """With `warnings`, a last line that is cut off is noted there; without, it is an error."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    lacks_line_end = False

    def read_lines() -> Iterator[str]:
        nonlocal lacks_line_end
        for chunk in text.whole_lines(pieces, location):
            lacks_line_end = not chunk.endswith((b"\n", b"\r"))
            yield from io.StringIO(chunk.decode(), newline="")

    lines = read_lines()
    start = list(islice(lines, _ROWS_BEFORE_A_HEADER))
    skipped, separator = find_header(start, location, search)
    reader = csv.reader(chain(start[skipped:], lines), delimiter=separator, skipinitialspace=True, strict=True)

    def report_cut_off(number: int) -> None:
        where = f"{paths.shown(location)}, line {number}: the last line is cut off"
        if warnings is None:
            raise InputError(f"{where}. Copy the file again, or end that line if it is whole.")
        warnings.append(f"{where}, so it was left out.")

    def numbered_rows() -> Iterator[Numbered]:
        """Each row is held back until the next is read, since only then is the last one known."""
        held: Numbered | None = None
        fewest_cells = 0  # Some writers leave out empty cells at the end of every row.
        number = skipped + 1
        try:
            for cells in reader:
                if held:
                    if any(held[1]):
                        fewest_cells = min(fewest_cells or len(held[1]), len(held[1]))
                    yield held
                held = (number, cells)
                number = skipped + reader.line_num + 1
        except csv.Error as error:
            if warnings is None or "end of data" not in str(error) or skipped + reader.line_num > number:
                raise InputError(
                    f"{paths.shown(location)}, line {number}: not valid CSV ({error}). Mend the quotes there."
                ) from error
            report_cut_off(number)
            lacks_cells = False  # The row that is held came before the cut.
        else:
            lacks_cells = held is not None and len(held[1]) < fewest_cells and any(map(str.strip, held[1]))
        if held and lacks_cells and lacks_line_end:
            report_cut_off(held[0])
        elif held:
            yield held

    rows = numbered_rows()
    _, header = next(rows, (0, ()))
    if header:
        yield from _batches(header, rows, Places(location, "line", ()), search.id_names, decimal_comma=separator == ";")


def _formulas_and_merged_rows(source: IO[bytes]) -> tuple[bool, list[tuple[int, int]]]:
    """Whether a sheet's XML has formulas, and the rows that merged cells span. openpyxl's streaming hides both."""
    has_formulas, merged, tail = False, [], b""
    while block := source.read(2**20):
        block = tail + block
        has_formulas = has_formulas or re.search(rb"[<:]f[ >/]", block) is not None
        merged += re.findall(rb'mergeCell ref="[A-Z]{1,3}(\d{1,7}):[A-Z]{1,3}(\d{1,7})"', block)
        tail = block[-64:]
    return has_formulas, [(int(top), int(bottom)) for top, bottom in merged if top != bottom]


def _problem(cell: Any, *, is_formula: bool, is_text: bool, never_calculated: bool) -> str | None:
    """Why a cell's stored value is not what its author saw."""
    # Libraries that write formulas store nothing, or 0, in place of the result.
    if is_formula and ((cell.value == 0 and never_calculated) or (cell.value is None and cell.data_type != "str")):
        return "holds a formula without its result. Open the file in a spreadsheet and save it again"
    is_percentage = is_text and cell.data_type == "n" and cell.value is not None and "%" in cell.number_format
    if is_percentage or (is_text and isinstance(cell.value, date | time | timedelta)):
        return "was turned into a date, a time or a percentage. Format the column as text and type it again"
    return None


def _sheet_body(
    data: bytes, sheet: Any, *, xml_path: str, header: Numbered, location: str, id_names: Collection[str]
) -> Iterator[Numbered]:
    import openpyxl

    top, shown = header[0], paths.shown(location)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        with archive.open(xml_path) as source:
            has_formulas, merged = _formulas_and_merged_rows(source)
        books = (name for name in archive.namelist() if name.endswith("workbook.xml"))
        never_calculated = has_formulas and any(b'fullCalcOnLoad="1"' in archive.read(name) for name in books)
    if spans := [span for span in merged if span[0] > top]:
        raise InputError(
            f"{shown}, row {spans[0][0]}: a cell is merged down to row {spans[0][1]}, which leaves the lower rows "
            "empty. Unmerge it and fill in each row."
        )
    extent = {"min_row": top + 1, "max_col": _header_width(header[1], location)}
    formulas: Iterator[Any] = repeat(None)
    if has_formulas:
        twin = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[sheet.title]
        twin.reset_dimensions()
        formulas = twin.iter_rows(**extent)
    is_text = [column_name(name) in (*id_names, "answer") for name in header[1]]
    previous = None
    for number, (cells, written) in enumerate(zip(sheet.iter_rows(**extent), formulas, strict=False), top + 1):
        if number > limits.SHEET_ROWS:
            raise InputError(f"{shown} is past the limit of {limits.SHEET_ROWS:,} rows for a sheet. Save it as CSV.")
        if cells is previous:  # openpyxl fills a gap with one empty row, over and over.
            continue
        previous = cells
        for at, cell in enumerate(cells):
            is_formula = written is not None and written[at].data_type == "f"
            problem = _problem(cell, is_formula=is_formula, is_text=is_text[at], never_calculated=never_calculated)
            if problem:
                raise InputError(f"{shown}, row {number}: the cell {cell.coordinate} {problem}.")
        yield number, [_as_typed(cell.value) for cell in cells]


def _as_typed(value: Any) -> Any:
    """A workbook stores a date as its midnight."""
    return value.date() if isinstance(value, datetime) and value.time() == time() else value


def read_xlsx(files: Files, location: str, search: RowSearch) -> Iterator[Rows]:
    from openpyxl.reader.excel import ExcelReader

    data = files.read(location)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
        text.check_unpacked(unpacked, len(data), location, "save it as CSV")
        reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True)
        reader.read()
        xml_paths = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
        tables = {}
        for sheet in reader.wb.worksheets:
            sheet.reset_dimensions()  # Some writers state a wrong extent.
            rows = islice(enumerate(sheet.iter_rows(values_only=True), 1), _ROWS_BEFORE_A_HEADER)
            header = next((row for row in rows if _is_header(row[1], search)), None)
            if header is not None and sheet.sheet_state == "visible":
                tables[sheet.title] = (sheet, header)
        if not tables:
            raise _no_header(location, "a workbook", search)
        if len(tables) > 1:
            raise InputError(
                f"{paths.shown(location)} has a table on several sheets ({first_few(list(tables))}). "
                "Save the one to use as a file of its own."
            )
        ((sheet, found),) = tables.values()
        body = _sheet_body(
            data, sheet, xml_path=xml_paths[sheet.title], header=found, location=location, id_names=search.id_names
        )
        yield from _batches(found[1], body, Places(location, "row", ()), search.id_names, decimal_comma=False)
    except InputError:
        raise
    except Exception as error:  # A damaged workbook can fail in zip, XML or openpyxl.
        raise InputError(f"{paths.shown(location)} is not a readable xlsx file ({error}). Save it again.") from error
