"""The lookup of our fields among a batch's columns, under the user's map."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from groundscore.core.errors import InputError, first_few
from groundscore.files import key_paths
from groundscore.files.cells import dotted, joined
from groundscore.files.rows import Column, Rows, cells, filled
from groundscore.schemas.options import Option

# Their cells are objects by nature, so a path into one, as in `width=mask.size.1`, does not use it up.
_OBJECT_COLUMNS = ("image", "mask", "masks", "segmentation")


def _roots(source: str, rows: Rows) -> dict[str, str | None]:
    """For each path of a map's entry, the column that it starts in."""
    if source in rows.columns:
        return {source: source}
    return {part: dotted.root_of(part, rows) for part in key_paths.joined_parts(source)}


class Fields:
    """Our fields among a batch's columns: what the map names, else the first of the field's names."""

    def __init__(self, rows: Rows, names: Mapping[str, Sequence[str]], mapping: Mapping[str, str]) -> None:
        self.rows = rows
        self.mapped = mapping.keys()
        taken = set(mapping.values())
        # For each dotted or joined entry of the map, the columns that it is made from.
        self._made_from: dict[str, list[str]] = {}
        self._made: dict[str, Column] = {}  # By field.
        for source in taken.difference(rows.columns, ("",)):
            if roots := [root for root in _roots(source, rows).values() if root is not None]:
                self._made_from[source] = roots
                # An id such as `image+label` only borrows its parts.
                borrowed = (
                    key_paths.joined_parts(source) if source in (mapping.get("id"), mapping.get("cluster")) else ()
                )
                used_up = (root for root in roots if root not in _OBJECT_COLUMNS or f"{root}." not in source)
                taken.update(root for root in used_up if root not in borrowed)
        self._sources: dict[str, list[str]] = {}  # For each field, the columns that may hold it.
        for field, known in names.items():
            if field in mapping:
                source = mapping[field]
                self._sources[field] = [source] if source in rows.columns or source in self._made_from else []
            else:
                self._sources[field] = [name for name in known if name in rows.columns and name not in taken]

    def __contains__(self, field: str) -> bool:
        return bool(self._sources[field])

    def source(self, field: str) -> str | None:
        """The name of the column that the field is read from, or its dotted or joined entry in the map."""
        return next(iter(self._sources[field]), None)

    def stated(self, row: int, field: str) -> bool:
        """Whether the row names the field, even as null."""
        names = (name for source in self._sources[field] for name in self._made_from.get(source, (source,)))
        return any(self.rows.has(row, name) for name in names)

    def get(self, field: str) -> Column | None:
        if not self._sources[field]:
            return None
        first, *others = self._sources[field]
        if first in self._made_from:
            if field not in self._made:
                self._made[field] = self._make(field, first)
            return self._made[field]
        column = self.rows.columns[first]
        # Rows of one JSON file may use different names, and the result must not depend on how they are batched.
        if others and self.rows.names_in and not filled(column).all():
            column = list(cells(column))
            alternatives = {name: cells(self.rows.columns[name]) for name in others}
            for row in np.flatnonzero(~filled(column)).tolist():
                name = next((name for name in (first, *others) if self.rows.has(row, name)), first)
                column[row] = None if name == first else alternatives[name][row]
        return column

    def _make(self, field: str, source: str) -> Column:
        rows, roots = self.rows, _roots(source, self.rows)
        parts = [
            [None] * len(rows) if (root := roots[path]) is None else dotted.select(path, root, rows).column
            for path in key_paths.joined_parts(source)
        ]
        if len(parts) == 1:
            return parts[0]
        if problem := joined.problem_of(field, len(parts)):
            raise InputError(f'{rows.places[0]}: the map joins "{source}", but {problem}. Mend the map.')
        return joined.join(field, parts, rows)

    def unused(self, *, in_part: bool = False) -> dict[str, Column]:
        """The columns that no field is read from. With `in_part`, also those that only a path leads into."""
        used = {sources[0] for sources in self._sources.values() if sources}
        for source, roots in self._made_from.items():
            used.update(key_paths.joined_parts(source) if in_part else roots)
        return {name: column for name, column in self.rows.columns.items() if name and name not in used}


class MapCheck:
    """Notices, over all batches of a file, the entries of a map that no row has. Threads may add at once."""

    def __init__(self, mapping: Mapping[str, str], option: Option) -> None:
        self._mapping = {field: source for field, source in mapping.items() if source}
        self._option = option
        self._columns: dict[str, None] = {}
        self._found: set[str] = set()
        self._dead_ends: list[tuple[str, int, str]] = []

    def add(self, rows: Rows) -> None:
        self._columns.update(dict.fromkeys(rows.columns))
        for source in self._mapping.values():
            for path, root in _roots(source, rows).items():
                if root is None or path in self._found:
                    continue
                if dead_end := dotted.select(path, root, rows).dead_end:
                    self._dead_ends.append((path, *dead_end))
                else:
                    self._found.add(path)

    def _problem(self, file: str) -> str | None:
        """What is wrong with the first entry that no row so far has."""
        for field, source in self._mapping.items():
            absent = [path for path in key_paths.joined_parts(source) if path not in self._found]
            if source in self._found or not absent or not self._columns:
                continue
            entry = self._option.with_entry(field, source)
            if dead_ends := [dead_end for dead_end in self._dead_ends if dead_end[0] == absent[0]]:
                there = min(dead_ends, key=lambda dead_end: (dead_end[1], dead_end[2].endswith("is empty")))[2]
                return f'{file} has no row with "{absent[0]}" for {entry}: {there}.'
            columns = first_few([name for name in list(self._columns) if name != key_paths.POSITION], 30)
            return f'{file} has no column "{absent[0]}" for {entry}. Its columns: {columns}.'
        return None

    def refuse(self, file: str) -> None:
        if problem := self._problem(file):
            raise InputError(problem)

    def path_problem(self, file: str) -> str | None:
        """The problem, if a dotted path has led nowhere in the rows so far."""
        has_dead_end = any(path not in self._found for path, _, _ in self._dead_ends)
        return self._problem(file) if has_dead_end else None

    @contextmanager
    def reading(self, rows: Rows, file: str) -> Iterator[None]:
        """Add the rows. If they raise an error, a path that leads nowhere is the likelier cause, and comes first."""
        self.add(rows)
        try:
            yield
        except InputError as error:
            if problem := self.path_problem(file):
                raise InputError(f"{problem}\n{error}") from error
            raise
