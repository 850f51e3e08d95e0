"""Changing one thing in a list of ids, a CSV of tags or the project file, and leaving every other byte as it is."""

import csv
import io
import re
import tomllib
from dataclasses import dataclass

from groundscore.core.errors import InputError
from groundscore.files import id_lists
from groundscore.files.formats import sheets
from groundscore.files.formula_guard import guarded, unguarded
from groundscore.files.rows import Places, Rows, column_name
from groundscore.schemas.names import tag_name


def _line_end(content: str) -> str:
    """The one that the file uses."""
    found = re.search(r"\r\n|\r|\n", content)
    return found[0] if found else "\n"


def _with_line(content: str, line: str) -> str:
    end = _line_end(content)
    is_ended = not content or content.endswith(("\r", "\n"))
    return f"{content}{'' if is_ended else end}{line}{end}"


def as_ids(spellings: list[str], location: str) -> list[str]:
    """Each as it is compared, where 7.0 is 7. None may be blank."""
    rows = Rows({"id": spellings}, Places(location, "id", spellings), ".")
    return list(id_lists.ids_of(rows).to_pylist()) if spellings else []


def with_id(content: str, sample_id: str) -> str:
    return _with_line(content, id_lists.line_for(sample_id))


def without_id(content: str, sample_id: str, location: str) -> str:
    """Its lines go, with their reasons."""
    lines = id_lists.lines_of(content)
    listed = id_lists.ids_by_line(lines)
    ids = dict(zip(listed, as_ids(list(map(unguarded, listed.values())), location), strict=True))
    return "".join(line for number, line in enumerate(lines, 1) if ids.get(number) != sample_id)


@dataclass
class _Row:
    cells: list[str]
    text: str  # As it stands in the file, with its line end.

    @property
    def end(self) -> str:
        return self.text[len(self.text.rstrip("\r\n")) :]

    def put(self, place: int, cell: str, separator: str) -> None:
        self.cells += [""] * (place + 1 - len(self.cells))
        self.cells[place] = cell
        self.text = _csv_line(self.cells, separator) + self.end

    def extend(self, width: int, cell: str, separator: str) -> None:
        """Add a cell after the first `width`, without writing those anew."""
        if len(self.cells) > width:  # Spreadsheets leave separators at the ends of lines.
            self.put(width, cell, separator)
            return
        gap = width - len(self.cells)
        self.text = self.text.rstrip("\r\n") + separator * gap + _csv_line(["", cell], separator) + self.end
        self.cells += [*[""] * gap, cell]


def _csv_line(cells: list[str], separator: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _csv_rows(lines: list[str], separator: str) -> list[_Row]:
    reader, rows, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    for cells in reader:
        rows.append(_Row(cells, "".join(lines[start : reader.line_num])))
        start = reader.line_num
    return rows


def with_tag(content: str, sample_id: str, tag: str, value: str | None, location: str) -> str:
    """The CSV with this cell set or emptied. A column and a row are added where they are lacking."""
    lines = id_lists.lines_of(content if content.strip() else "id\n")
    above, separator = sheets.find_header(lines, location, id_lists.PLAIN_SEARCH)
    header, *body = _csv_rows(lines[above:], separator)
    names = list(map(column_name, header.cells))
    id_place = next(names.index(name) for name in id_lists.ID_COLUMNS if name in names)
    rows = [row for row in body if "".join(row.cells[id_place : id_place + 1]).strip()]
    places = [place for place, name in enumerate(names) if tag_name(name) == tag and place != id_place]
    if not places:
        # Cells under no name may hold remarks, which are no values of the new tag.
        used = [place for row in (header, *rows) for place, cell in enumerate(row.cells) if cell.strip()]
        places = [max(used) + 1]
        for row in (header, *rows):
            row.extend(places[0], tag if list(map(column_name, row.cells)) == names else "", separator)

    ids = as_ids([unguarded(row.cells[id_place].strip()) for row in rows], location)
    own = [row for row, row_id in zip(rows, ids, strict=True) if row_id == sample_id]
    cell = guarded(value or "")
    # A spreadsheet that writes 0,7 would take 1.5 for a date.
    if separator == ";" and any(re.fullmatch(r"-?\d+,\d+", one) for row in rows for one in row.cells):
        cell = re.sub(r"^(-?\d+)\.(\d+)$", r"\1,\2", cell)
    for row in own:
        for place in places:
            row.put(place, cell, separator)
    content = "".join([*lines[:above], *(row.text for row in (header, *body))])
    if own:
        return content
    cells = [""] * len(header.cells)
    cells[id_place], cells[places[0]] = guarded(sample_id), cell
    return _with_line(content, _csv_line(cells, separator))


def with_key(content: str, entry: str, key: str, value: str, shown: str) -> str:
    """The project file with one more key in a benchmark's entry."""
    import tomlkit
    from tomlkit.items import Table

    document = tomlkit.parse(content)
    table = document["benchmarks"][entry]
    if isinstance(table, Table) and not table.is_super_table():
        # At the table's end it would stand below the comment that introduces the next table.
        trivia = table["path"].trivia
        trivia.trail = trivia.trail or _line_end(content)
        trivia.trail += f"{trivia.indent}{key} = {tomlkit.string(value).as_string()}{_line_end(content)}"
    else:
        table[key] = value
    changed, expected = tomlkit.dumps(document), tomllib.loads(content)
    expected["benchmarks"][entry][key] = value
    try:
        is_right = tomllib.loads(changed) == expected
    except tomllib.TOMLDecodeError:
        is_right = False
    if not is_right:
        raise InputError(f'{shown} cannot be changed safely. Add {key} = "{value}" to benchmarks.{entry} by hand.')
    return changed
