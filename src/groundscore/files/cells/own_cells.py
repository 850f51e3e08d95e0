"""The fields that a task kind adds to its truth and its predictions. A row's are kept together as one JSON object."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.errors import BadValue, excerpt
from groundscore.files.cells.cell_reader import CellReader, is_blank, without_tensors
from groundscore.files.cells.fields import Fields
from groundscore.files.rows import cells
from groundscore.schemas import tables

# For each field, the function from a cell to its value.
Parsers = Mapping[str, Callable[[Any], Any]]


def encode_own(given: Mapping[str, Any], parsers: Parsers) -> str | None:
    """One row's cells as JSON; None if all are blank. Raises `BadValue` for one that cannot be used."""
    values = {}
    for name, parse in parsers.items():
        if not is_blank(given.get(name)):
            try:
                values[name] = parse(without_tensors(given[name]))
                json.dumps(values[name], allow_nan=False)
            except (ValueError, TypeError, OverflowError) as error:
                raise BadValue(f"{name}: {excerpt(given[name])} cannot be used ({error})") from error
    return json.dumps(values, sort_keys=True) if values else None


def read_own(
    reader: CellReader, mapping: Mapping[str, str], tasks: pa.Array, parsers_of_task: Mapping[str, Parsers]
) -> pa.Array:
    """The column `own_fields`. `tasks` holds each row's task, and a row with an unusable cell gets a fault."""
    encoded: dict[int, str | None] = {}
    for task, parsers in parsers_of_task.items():
        fields = Fields(reader.rows, {name: (name,) for name in parsers}, mapping)
        columns = {name: cells(fields.get(name)) for name in parsers if name in fields}
        if not columns:
            continue
        for row in np.flatnonzero(arrays.among(tasks, [task])).tolist():
            try:
                encoded[row] = encode_own({name: column[row] for name, column in columns.items()}, parsers)
            except BadValue as error:
                reader.faults.add(row, error)
    return arrays.replace(arrays.nulls(len(tasks), tables.TEXT), list(encoded), list(encoded.values()))
