"""Several columns as one field, as in `boxes=x1+y1+x2+y2`."""

import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.errors import BadValue
from groundscore.files import key_paths
from groundscore.files.cells.cell_reader import CellReader, is_blank, parse_literal
from groundscore.files.rows import Column, Rows, cells
from groundscore.schemas.options import Option

_COORDINATES = {"boxes": 4, "input_boxes": 4, "points": 2, "input_points": 2}
_SEPARATORS = {"id": "/", "cluster": "/", "prompt": "\n", "reply": "\n"}
_LISTS = ("mask", "labels", "scores", "images", "answer")
_CORNERS = ("x1 y1 x2 y2", "x0 y0 x1 y1", "xmin ymin xmax ymax", "x_min y_min x_max y_max", "left top right bottom")
_USUAL_BOXES = {
    "xyxy": _CORNERS,
    "xywh": ("x y w h", "x y width height", "left top width height"),
    "cxcywh": ("cx cy w h", "x_center y_center width height"),
}


def problem_of(field: str, count: int) -> str | None:
    """Why the field cannot be made of so many columns."""
    if field in _COORDINATES:
        if count == 2 or count % _COORDINATES[field] == 0:
            return None
        return "a point takes two columns, and a box four numbers or two corners"
    return None if field in (*_SEPARATORS, *_LISTS, "choices") else f"`{field}` takes a single column"


def join(field: str, parts: Sequence[Column], rows: Rows) -> Column:
    if field in _COORDINATES:
        return _coordinates(field, parts, rows)
    if field in _SEPARATORS:
        return _texts(field, parts, rows)
    side_by_side = zip(*map(cells, parts), strict=True)
    if field == "choices":
        return [dict(zip(string.ascii_uppercase, row, strict=False)) for row in side_by_side]
    return [[cell for cell in row if not is_blank(cell)] or None for row in side_by_side]


def _texts(field: str, parts: Sequence[Column], rows: Rows) -> list[Any]:
    """A name needs all of its parts, while a text leaves out those that are blank."""
    reader, separator = CellReader(rows), _SEPARATORS[field]
    is_name = separator == "/"
    read = reader.names if is_name else reader.texts
    joined: list[Any] = []
    for row, texts in enumerate(zip(*(read(part, field).to_pylist() for part in parts), strict=True)):
        if row in reader.faults:
            joined.append([cells(part[row : row + 1])[0] for part in parts])  # The field's reader refuses a list.
        elif is_name and None in texts:
            joined.append(None)
        else:
            joined.append(separator.join(filter(None, texts)) or None)
    return joined


def _coordinates(field: str, parts: Sequence[Column], rows: Rows) -> Column:
    """A row whose cells are all blank is blank. In any other, a blank cell stays as text, which is no coordinate."""
    width = _COORDINATES[field]
    if len(parts) == width and all(map(_is_numeric, parts)):
        numbers = np.column_stack([arrays.floats(part) for part in parts])
        given = np.asarray(~np.isnan(numbers).all(axis=1))
        if not np.isnan(numbers[given]).any():
            return arrays.nest(numbers[given], given.astype(np.int64), given)
    reader = CellReader(rows)

    def read(cell: Any) -> Any:
        try:
            return parse_literal(cell) if len(parts) < width else reader.number(cell)
        except BadValue:
            return repr(cell)[:40]

    joined: list[Any] = []
    for row in zip(*(reader.each(part, field, read) for part in parts), strict=True):
        values = ["" if value is None else value for value in row]
        if all(value is None for value in row):
            joined.append(None)
        else:
            joined.append([values[start : start + width] for start in range(0, len(values), width)])
    return joined


def _is_numeric(column: Column) -> bool:
    return not isinstance(column, list) and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def usual_box(columns: Sequence[str]) -> tuple[str, str] | None:
    """The map's entry and the convention for a box whose four columns have usual names, perhaps after a prefix."""
    found = [
        ("+".join(prefix + name for name in names), convention)
        for convention, spellings in _USUAL_BOXES.items()
        for names in map(str.split, spellings)
        for prefix in (column.removesuffix(names[0]) for column in columns if column.endswith(names[0]))
        if all(prefix + name in columns for name in names)
    ]
    # Of two boxes one may be the truth's, unless one is called the prediction.
    predicted = [box for box in found if box[0].startswith("pred")] or found
    return predicted[0] if len(predicted) == 1 else None


def convention_doubt(source: str, option: Option) -> str | None:
    """What in the names that boxes are read from speaks against taking them for xyxy, and what to do."""
    parts = key_paths.joined_parts(source)
    choice = f"Say which with {option.set_to('xywh')} or {option.set_to('xyxy')}"
    if all(re.search(r"(^|\.)bbox([._]?\d)?$", part) for part in parts):
        return f'a column "{source}" is xywh as often as xyxy. {choice}'
    names = [part.rpartition(".")[2] for part in parts]
    if len(names) == 1:
        return None
    unlike = f'the columns "{source}" do not look like xyxy'
    if re.search(r"(^|[\W_])(y_?(\d|min)?|top)$", names[0]):
        return f"{unlike}. Join them with x first, or use {option.set_to('yxyx')}"
    if len(names) > 2 and re.search(r"(^|[\W_])(x_?(\d|max)|right)$", names[1]):
        return f"{unlike}. Join them in the order of left, top, right and bottom"
    has_size = any(re.search(r"(^|[\W_])(w|wh|size)\d*$|width", name) for name in names[1:])
    ends_in_size = names[-2].endswith("w") and names[-1].endswith("h")
    return f"{unlike}. {choice}" if has_size or ends_in_size else None
