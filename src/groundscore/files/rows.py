"""A batch of raw rows from any file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from groundscore.core import arrays, limits
from groundscore.core.arrays import Bools, Ints
from groundscore.core.errors import InputError, excerpt, unknown
from groundscore.files import paths
from groundscore.schemas.options import Option

# Typed where the file gave or allowed one type, else one Python value per row.
Column: TypeAlias = Any
ID_NAMES = ("id", "index", "idx", "task_id", "question_id", "sample_id")
PROMPT_NAMES = ("prompt", "instruction", "question", "caption")
BATCH_ROWS = 4096


@dataclass(frozen=True)
class Places:
    """Where rows came from, for messages. It holds none of their data, so it can be kept."""

    file: str
    unit: str
    labels: Sequence[int | str]

    def within_file(self, row: int) -> str:
        return f"{self.unit} {self.labels[row]}".strip()

    def __getitem__(self, row: int) -> str:
        return f"{paths.shown(self.file)}, {self.within_file(row)}"


def place_among(batches: Sequence[Places], row: int) -> str:
    """Where a row of a whole file came from, given the places of each batch."""
    for batch in batches:
        if row < len(batch.labels):
            return batch[row]
        row -= len(batch.labels)
    raise IndexError(row)


def column_name(name: object) -> str:
    """A name as it is compared: trimmed, in lower case, and without a byte-order mark."""
    return str(name).strip().lstrip("\ufeff").lower()


def cells(column: Column) -> list[Any]:
    """The column as a Python value for each row."""
    if isinstance(column, list):
        return column
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError, KeyError):  # Python has no value for some dates and time zones.
        return [_cell_or_type(cell) for cell in column]


def _cell_or_type(cell: Any) -> Any:
    """In place of an unreadable cell stands its type, which every reader of cells refuses."""
    try:
        return cell.as_py()
    except (ValueError, OverflowError, KeyError):
        return cell.type


def filled(column: Column) -> Bools:
    """Which of its cells are not null."""
    if isinstance(column, list):
        return np.array([cell is not None for cell in column], bool)
    return arrays.present(column)


@dataclass(frozen=True)
class Rows:
    """A batch of rows, column by column, with the values as the file gave them."""

    columns: dict[str, Column]
    places: Places
    folder: str  # Relative paths in cells start here.
    # The names that one row has. In JSON an absent key differs from a null one; in a table nothing is absent.
    names_in: Callable[[int], Sequence[str]] | None = None
    decimal_comma: bool = False
    # What dotted paths have selected so far, since several readers look at one batch.
    selections: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.places.labels)

    @classmethod
    def from_records(cls, records: Sequence[Any], places: Places, folder: str) -> "Rows":
        spellings: dict[Any, None] = {}
        for row, record in enumerate(records):
            if not isinstance(record, Mapping):
                raise InputError(f"{places[row]}: {excerpt(record)} is not a row. Write each row as a JSON object.")
            spellings.update(record)
        check_width(len(spellings), places.file)
        named = [(name, [record.get(name) for record in records]) for name in spellings]
        return cls.from_columns(named, places, folder, lambda row: [column_name(name) for name in records[row]])

    @classmethod
    def from_columns(
        cls,
        named: Sequence[tuple[Any, Column]],
        places: Places,
        folder: str,
        names_in: Callable[[int], Sequence[str]] | None = None,
        *,
        decimal_comma: bool = False,
    ) -> "Rows":
        columns: dict[str, Column] = {}
        for spelling, column in named:
            name = column_name(spelling)
            columns[name] = _merged(name, columns[name], column, places) if name in columns else column
        return cls(columns, places, folder, names_in, decimal_comma)

    def has(self, row: int, name: str) -> bool:
        return name in (self.names_in(row) if self.names_in else self.columns)

    def records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each row's place and values."""
        names, columns = list(self.columns), [cells(column) for column in self.columns.values()]
        shown = paths.shown(self.places.file)
        for row, values in enumerate(zip(*columns, strict=True)):
            yield f"{shown}, {self.places.within_file(row)}", dict(zip(names, values, strict=True))

    def take(self, rows: Ints) -> "Rows":
        picked, names_in = rows.tolist(), self.names_in
        columns = {
            name: [column[row] for row in picked] if isinstance(column, list) else column.take(rows)
            for name, column in self.columns.items()
        }
        places = Places(self.places.file, self.places.unit, [self.places.labels[row] for row in picked])
        return Rows(columns, places, self.folder, names_in and (lambda row: names_in(picked[row])), self.decimal_comma)


def check_width(columns: int, file: str) -> None:
    if columns > limits.COLUMNS:
        raise InputError(
            f"{paths.shown(file)} is past the limit of {limits.COLUMNS:,} columns. Write a row per sample."
        )


def _merged(name: str, first: Column, second: Column, places: Places) -> Column:
    """One column from two of the same name. They must agree wherever both have a value."""
    merged = []
    for row, (one, other) in enumerate(zip(cells(first), cells(second), strict=True)):
        if one is not None and other is not None and one != other:
            raise InputError(f'{places[row]}: two columns are called "{name}" and they differ. Rename one.')
        merged.append(other if one is None else one)
    return merged


def checked_mapping(mapping: Mapping[str, str], names: Mapping[str, Sequence[str]], option: Option) -> dict[str, str]:
    """The mapping under our own field names. An empty column name leaves the field unread."""
    fields = {name: field for field, known in names.items() for name in (field, *known)}
    for name in mapping:
        if column_name(name) not in fields:
            raise unknown("field", name, names, where=str(option))
    return {fields[column_name(name)]: column_name(column) for name, column in mapping.items()}
