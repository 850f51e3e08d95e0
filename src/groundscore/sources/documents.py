"""Checked access to a benchmark's own JSON documents, with errors that name the place."""

from collections.abc import Iterator, Mapping
from typing import Any

from groundscore.core.errors import BadValue, InputError, excerpt
from groundscore.files import paths
from groundscore.files.cells.cell_reader import as_text
from groundscore.files.formats import text
from groundscore.files.rows import Rows
from groundscore.sources.base import Origin

_DOWNLOAD_AGAIN = "Mend it, or download the benchmark again"
_WORDS = {list: "a list", dict: "an object", str: "text", int: "a whole number"}


def corrupt(file: str, place: str, problem: object, remedy: str = _DOWNLOAD_AGAIN) -> InputError:
    where = f"{paths.shown(file)}, {place}" if place else paths.shown(file)
    return InputError(f"{where}: {problem}. {remedy}.")


class Record:
    """One object of a document, whose fields are checked as they are asked for."""

    def __init__(self, value: Any, file: str, place: str = "", *, remedy: str = _DOWNLOAD_AGAIN) -> None:
        if type(value) is not dict and not isinstance(value, Mapping):
            raise corrupt(file, place, f"{excerpt(value)} is not an object", remedy)
        self.value, self.file, self.place, self._remedy = value, file, place, remedy

    def error(self, problem: object) -> InputError:
        return corrupt(self.file, self.place, problem, self._remedy)

    def need(self, name: str, kind: type = object) -> Any:
        """The field's value, which must be there and of this type."""
        found = self.value.get(name)
        if found is None:
            raise self.error(f'the field "{name}" is missing')
        if kind is int and isinstance(found, float) and found.is_integer():
            found = int(found)
        if not isinstance(found, kind):
            raise self.error(f'the field "{name}" should be {_WORDS[kind]}, but is {excerpt(found)}')
        return found

    def name(self, field: str) -> str:
        """An id, as text."""
        if type(number := self.value.get(field)) is int:  # Nearly all are, and a file may have millions.
            return str(number)
        return self._as_name(self.need(field), field)

    def names(self, field: str) -> list[str]:
        """A list of ids, or one id alone."""
        found = self.need(field)
        return [self._as_name(item, field) for item in (found if isinstance(found, list) else [found])]

    def _as_name(self, value: Any, field: str) -> str:
        try:
            return as_text(value) or ""
        except BadValue as error:
            raise self.error(f"{field}: {error}") from error

    def records(self, name: str) -> list["Record"]:
        prefix = f"{self.place}, " if self.place else ""
        return [
            Record(item, self.file, f"{prefix}{name}[{at}]", remedy=self._remedy)
            for at, item in enumerate(self.need(name, list))
        ]


def prediction_records(rows: Rows) -> Iterator[Record]:
    """The rows of a prediction file in the format of a benchmark's authors."""
    for row, (_, values) in enumerate(rows.records()):
        yield Record(values, rows.places.file, rows.places.within_file(row), remedy="Mend that row")


def items_of(value: Any, file: str) -> list[Record]:
    if not isinstance(value, list):
        raise corrupt(file, "", f"it should hold a list, but holds {excerpt(value)}")
    return [Record(item, file, f"item {at + 1}") for at, item in enumerate(value)]


def peek(origin: Origin, location: str) -> bytes:
    """The start of a text file, for recognising it."""
    if location not in origin._starts:
        is_file = origin.files.is_file(location)
        origin._starts[location] = text.start_of(origin.files, location, origin._decoder) if is_file else b""
    return origin._starts[location]


def image_size_wh(origin: Origin, location: str) -> tuple[int, int]:
    from groundscore.geometry.images import sizes_wh

    try:
        with origin.files.open(location, header_only=True) as file:
            return sizes_wh(file)[0]
    except BadValue as error:
        raise corrupt(location, "", error) from error
