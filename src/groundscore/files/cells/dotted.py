"""The column that a dotted path selects within another, as in `outputs.0.text`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.errors import BadValue, InputError, excerpt
from groundscore.files import key_paths
from groundscore.files.cells.cell_reader import is_list, parse_literal
from groundscore.files.rows import Column, Rows, cells


@dataclass(frozen=True)
class Selection:
    column: Column
    # Unless some row has the whole path: how much of it was left at the furthest, and what stands there.
    dead_end: tuple[int, str] | None = None


@dataclass(frozen=True)
class _Closed:
    """Stands for a cell that is no list or object. Every reader refuses it, while a blank may be a valid answer."""

    cell: Any

    def __repr__(self) -> str:
        return f"{excerpt(self.cell, 24)} (no list or object)"


def root_of(path: str, rows: Rows) -> str | None:
    """The column that the path starts in."""
    return next((name for name in key_paths.beginnings(path) if name in rows.columns), None)


def select(path: str, root: str, rows: Rows) -> Selection:
    """Each row's value at the path, which is blank in the rows that lack it."""
    if path == root:
        return Selection(rows.columns[root])
    if path not in rows.selections:
        rest = path[len(root) + 1 :]
        typed = _select_typed(rows.columns[root], rest)
        rows.selections[path] = _select_by_row(path, root, rows) if typed is None else Selection(typed)
    selection: Selection = rows.selections[path]
    return selection


def _select_typed(column: Column, path: str) -> pa.Array | None:
    """Through Arrow's structs and lists without a Python object per row. None if that does not find the path."""
    while path:
        if isinstance(column, list) or column.null_count == len(column):
            return None
        if pa.types.is_struct(column.type):
            spellings, path = key_paths.first_key(path, [field.name for field in column.type])
            if len(spellings) != 1:
                return None
            column = pc.struct_field(column, [column.type.get_field_index(spellings[0])])
            continue
        index, path = key_paths.first_index(path)
        if index is None or not is_list(column.type):
            return None
        lengths = arrays.lengths(column)
        places = lengths + index if index < 0 else np.full(len(column), index)
        exists = (places >= 0) & (places < lengths)
        if not exists.any():
            return None
        column = column.flatten().take(arrays.where(exists, arrays.offsets(lengths)[:-1] + places))
    return column


def _select_by_row(path: str, root: str, rows: Rows) -> Selection:
    column = rows.columns[root]
    is_map = not isinstance(column, list) and "map<" in str(column.type)
    values: list[Any] = []
    furthest: tuple[str, Any] = (path, None)
    for row, cell in enumerate(column.to_pylist(maps_as_pydicts="lossy") if is_map else cells(column)):
        try:
            value, rest = _follow(cell, path[len(root) + 1 :])
        except BadValue as error:
            raise InputError(f'{rows.places[row]}: in "{root}", {error}. Rename one.') from error
        # Of the rows that get equally far, one with content tells the most.
        if len(rest) < len(furthest[0]) or (rest and rest == furthest[0] and furthest[1] in (None, [], {})):
            furthest = (rest, value)
        is_absent = value is None or isinstance(value, Mapping | list | tuple)
        values.append(value if not rest else None if is_absent else _Closed(value))
    rest, value = furthest
    if not rest:
        return Selection(values)
    return Selection(values, (len(rest), f'"{path[: -len(rest) - 1]}" {key_paths.described(value)}'))


def _follow(value: Any, path: str) -> tuple[Any, str]:
    """The value as far along the path as it goes, and what is left of the path."""
    while path:
        value = _opened(value)
        found = key_paths.step(value, path)
        if found is None:
            break
        value, path = found
    return value, path


def _opened(value: Any) -> Any:
    """The list or object that a cell spells or holds; None for a blank one; any other as it is."""
    if isinstance(value, np.ndarray) and value.ndim:
        return list(value)
    try:
        parsed = parse_literal(value)
    except BadValue:
        return value
    return parsed if parsed is None or isinstance(parsed, Mapping | list | tuple) else value
