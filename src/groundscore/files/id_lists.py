"""A file that lists ids: one a line, or the id column of a file of rows.

On a line, a `#` with a space on both sides begins a comment, and so does a tab. So `a#1` and `#7` are ids. An id that
would be misread stands in double quotes, as a JSON string.
"""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, islice

import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core.errors import InputError, excerpt
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.ids import read_ids as read_id_column
from groundscore.files.encodings import Decoder
from groundscore.files.formats import readers, text
from groundscore.files.formats.row_search import RowSearch
from groundscore.files.formula_guard import unguarded, unguarded_column
from groundscore.files.inputs import Files
from groundscore.files.rows import ID_NAMES, Places, Rows, column_name

_COMMENT = re.compile(r"(^|\s)#+(\s|$)|\t")
_SEPARATORS = re.compile(r"[,;|\t]")
_LINES_BEFORE_A_HEADER = 200
ROW_FORMATS = (".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")  # Those that are never a plain list, nor CSV.
# Our own outputs call the id by one of these names, so they come before any other, such as pandas' `index`.
_OWN_ID_COLUMNS = ("sample_id", "id")
ID_COLUMNS = tuple(dict.fromkeys((*_OWN_ID_COLUMNS, *ID_NAMES)))
_LIKE_AN_ID = re.compile(r"([ _-]|sample|question|task|^q|^u|^uu)id$")
# No option renames the id column of these files, or chooses a list in them.
PLAIN_SEARCH = RowSearch(map_option=None, key_option=None)


def read_ids(files: Files, location: str, warnings: list[str]) -> list[str]:
    """Each id once, in the file's order, and spelt as the ids of a truth file are."""
    decoder = Decoder(None, None, warnings)
    with decoder.explaining_errors():
        batches = _batches(files, location, decoder)
        return list(dict.fromkeys(one for rows in batches for one in unguarded_column(ids_of(rows)).to_pylist()))


def id_field(rows: Rows) -> Fields:
    return Fields(rows, {"id": ID_COLUMNS}, {})


def ids_of(rows: Rows) -> pa.Array:
    _refuse_rival_columns(rows)
    return read_id_column(CellReader(rows), id_field(rows), None)


def _rival_columns(rows: Rows) -> list[str]:
    """Those that could hold the ids."""
    if own := [name for name in _OWN_ID_COLUMNS if name in rows.columns]:
        return own
    if "index" in rows.columns or "idx" in rows.columns:  # It may only number the rows, beside `sent_id` or the like.
        return [name for name in rows.columns if name in ID_COLUMNS or _LIKE_AN_ID.search(name)]
    return [name for name in ID_COLUMNS if name in rows.columns]


def _refuse_rival_columns(rows: Rows) -> None:
    """Row numbers often are valid ids too, so the wrong column would pick other samples without a word."""
    reader = CellReader(rows)
    for first, second in combinations(_rival_columns(rows), 2):
        ones, others = (reader.names(rows.columns[name], name) for name in (first, second))
        if (row := pc.index(pc.not_equal(ones, others), True).as_py()) >= 0:
            remedy = "Rename the wrong one" if first in _OWN_ID_COLUMNS else 'Rename the right one to "sample_id"'
            raise InputError(
                f'{rows.places[row]}: the columns "{first}" and "{second}" differ, as {excerpt(ones[row].as_py())} '
                f"and {excerpt(others[row].as_py())}, and either could hold the samples' ids. {remedy}."
            )


def _batches(files: Files, location: str, decoder: Decoder) -> Iterator[Rows]:
    if paths.suffix(location) == ".json":
        document = text.read_json(files, location, decoder)
        if isinstance(document, list) and not any(isinstance(item, dict | list) for item in document):
            return _as_rows(dict(enumerate(document, 1)), location, "item")
    elif paths.suffix(location) not in ROW_FORMATS:
        lines = lines_of(text.read_all(text.blocks(files, location, decoder), location).decode())
        if not is_table(lines, location):
            return _as_rows(ids_by_line(lines), location, "line")
    return readers.read_rows(files, location, decoder, PLAIN_SEARCH)


def _as_rows(ids: dict[int, str], location: str, unit: str) -> Iterator[Rows]:
    if ids:
        yield Rows({"id": list(ids.values())}, Places(location, unit, list(ids)), paths.parent(location))


def lines_of(content: str) -> list[str]:
    """With their ends. Unlike `splitlines`, it breaks only where an editor does."""
    return io.StringIO(content, newline="").readlines()


def is_table(lines: list[str], location: str) -> bool:
    """Whether it has a header, with an id column beside others. In a sheet, titles may stand above that."""
    most = _LINES_BEFORE_A_HEADER if paths.suffix(location) in (".csv", ".tsv") else 1
    for line in islice(filter(id_on, lines), most):
        cells = _SEPARATORS.split(re.split(r"\s#+\s", line)[0])
        if len(cells) > 1 and any(column_name(cell).strip('"') in ID_NAMES for cell in cells):
            return True
    return False


def ids_by_line(lines: list[str]) -> dict[int, str]:
    """The ids by the numbers of their lines, from 1. A first line such as `id` is a header."""
    listed = {number: found for number, line in enumerate(lines, 1) if (found := id_on(line))}
    first = next(iter(listed), None)
    if first is not None and column_name(listed[first]) in ID_NAMES:
        del listed[first]
    return listed


def id_on(line: str) -> str:
    """Empty for a blank line or a comment."""
    line = line.lstrip("\ufeff").strip()
    if line.startswith('"'):
        with suppress(ValueError):
            quoted, end = json.JSONDecoder().raw_decode(line)
            if end == len(line) or _COMMENT.match(line[end:].lstrip(" ")):
                return str(quoted).strip()
    comment = _COMMENT.search(line)
    return line[: comment.start()].strip() if comment else line


def line_for(sample_id: str) -> str:
    """The line, without its end, that reads back as this id."""
    if unguarded(sample_id) != sample_id:  # Reading drops one apostrophe.
        sample_id = f"'{sample_id}"
    is_plain = sample_id.isprintable() and id_on(sample_id) == sample_id and not sample_id.startswith('"')
    return sample_id if is_plain else json.dumps(sample_id, ensure_ascii=False)
