"""The id column of truth and prediction rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.errors import InputError, first_few
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields
from groundscore.files.key_paths import POSITION
from groundscore.files.rows import ID_NAMES
from groundscore.schemas.options import Option


def read_ids(reader: CellReader, fields: Fields, map_option: Option | None) -> pa.Array:
    """Each row's id as text. A row without a usable id is an error, since it cannot even count as a miss."""
    rows = reader.rows
    if "id" not in fields:
        problem = f"{rows.places[0]}: no id column ({', '.join(ID_NAMES)}) among {first_few(list(rows.columns), 20)}"
        if map_option is None:
            raise InputError(f"{problem}. Rename the one that holds the ids.")
        raise InputError(
            f"{problem}. Name it with {map_option.with_entry('id', 'COLUMN')}, "
            f"or number the rows with {map_option.with_entry('id', POSITION)}."
        )
    ids = reader.names(fields.get("id"), "id")
    if ids.null_count:
        row = int(np.argmin(arrays.present(ids)))
        raise InputError(f"{rows.places[row]}: {reader.faults.get(row, 'the id is empty')}. Give every row an id.")
    if pc.any(pc.match_substring(ids, "+")).as_py():
        rounded = pc.match_substring_regex(ids, r"^-?[0-9]([.,][0-9]+)?[eE]\+[0-9]{2,3}$")
        if (row := pc.index(rounded, True).as_py()) >= 0:
            raise InputError(
                f'{rows.places[row]}: the id "{ids[row]}" is a long number that lost digits, as happens in '
                "spreadsheets and float columns. Export the file again with its ids as text."
            )
    return ids
