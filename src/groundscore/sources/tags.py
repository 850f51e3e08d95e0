"""Tags: a truth file's other scalar columns. They are read as text and typed at the end, so every format agrees."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core.errors import excerpt
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.rows import Column
from groundscore.schemas.names import tag_name

_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
_DECIMAL = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$"
_PANDAS_INDEX = re.compile(r"unnamed: \d+(\.\d+)?|__index_level_\d+__")
_MOST_VALUES_TO_COMPARE = 200


def read(reader: CellReader, columns: Mapping[str, Column]) -> dict[str, pa.Array]:
    """One batch's tags as text, from the columns that no field uses."""
    lenient = CellReader(reader.rows)  # A cell that is no scalar is no tag, and no fault of its row.
    tags = {}
    for name, column in columns.items():
        if _PANDAS_INDEX.fullmatch(name):
            continue
        if isinstance(column, list):
            column = [None if isinstance(cell, bytes) else cell for cell in column]
        elif pa.types.is_nested(column.type) or column.type in (pa.binary(), pa.large_binary()):
            continue
        values = lenient.names(column, name)
        if reader.rows.decimal_comma:
            values = pc.replace_substring_regex(values, r"^(-?[0-9]+),([0-9]+([eE][-+]?[0-9]+)?)$", r"\1.\2")
        if values.null_count < len(values):
            renamed = tag_name(name)
            while renamed != name and renamed in columns:
                renamed = f"tag_{renamed}"
            tags[renamed] = values
    return tags


class Spellings:
    """Notices values such as "Street" and "street", which make two subgroups where one was probably meant."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], str] = {}

    def warnings(self, tags: Mapping[str, pa.Array], file: str) -> list[str]:
        warnings = []
        for name, column in tags.items():
            # A tag with many values is free text, which nobody groups by.
            if len(values := column.unique().drop_null()) > _MOST_VALUES_TO_COMPARE:
                continue
            for value in values.to_pylist():
                plain = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
                first = self._first.setdefault((name, plain), value)
                if first != value and plain not in ("true", "false"):
                    one, other = map(excerpt, sorted((first, value)))
                    warnings.append(
                        f'{file}: the tag "{name}" has both {one} and {other}, which are separate subgroups. '
                        "If they are one, spell them alike."
                    )
                    break
        return warnings


def _typed(column: pl.Series) -> pl.Series:
    """A text column as integers, booleans or decimals, if all of its values are."""
    values = column.drop_nulls().unique()
    if values.is_empty():
        return column
    if values.str.contains(_INTEGER).all():
        return column.cast(pl.Int64)
    if values.str.to_lowercase().is_in(["true", "false"]).all():
        return column.str.to_lowercase() == "true"
    # Versions such as 1.1 and 1.10 must not merge.
    if values.str.contains(_DECIMAL).all() and values.cast(pl.Float64).n_unique() == len(values):
        return column.cast(pl.Float64)
    return column


def combine(batches: Sequence[tuple[pa.Array, dict[str, pa.Array]]]) -> pl.DataFrame:
    """`sample_id` and the typed tags, from each batch's ids and tags."""
    frame = pl.concat([pl.DataFrame({"sample_id": ids, **tags}) for ids, tags in batches], how="diagonal").rechunk()
    return typed(frame)


def typed(frame: pl.DataFrame) -> pl.DataFrame:
    """`sample_id` and the tags, from their text."""
    return frame.with_columns(_typed(frame[name]) for name in frame.columns[1:])
