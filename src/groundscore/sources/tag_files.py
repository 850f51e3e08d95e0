"""A file of further tags: an id column, and a column for each tag."""

import numpy as np
import polars as pl

from groundscore.core.errors import InputError, excerpt
from groundscore.files import id_lists, paths
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.encodings import Decoder
from groundscore.files.formats import readers
from groundscore.files.formula_guard import unguarded_column
from groundscore.files.inputs import Files
from groundscore.files.rows import Places, Rows, filled, place_among
from groundscore.schemas.names import tag_name
from groundscore.sources import tags


def read_tag_file(files: Files, location: str, warnings: list[str]) -> pl.DataFrame:
    """`sample_id` and the tags as text, with a row for each id."""
    decoder, spellings = Decoder(None, None, warnings), tags.Spellings()
    frames, places = [pl.DataFrame(schema={"sample_id": pl.String})], []
    with decoder.explaining_errors():
        for rows in readers.read_rows(files, location, decoder, id_lists.PLAIN_SEARCH):
            frames.append(_read_batch(rows, spellings, warnings))
            places.append(rows.places)
    return _once_for_each_id(pl.concat(frames, how="diagonal").rechunk(), places)


def _read_batch(rows: Rows, spellings: tags.Spellings, warnings: list[str]) -> pl.DataFrame:
    ids, given, shown = id_lists.ids_of(rows), id_lists.id_field(rows).unused(), paths.shown(rows.places.file)
    columns = tags.read(CellReader(rows), given)
    warnings += spellings.warnings(columns, shown)
    for name in given:
        if tag_name(name) != name and tag_name(name) in columns:
            warnings.append(f'{shown}: groundscore has a column "{name}" already, so this tag is "{tag_name(name)}".')
    texts = {"sample_id": ids, **columns}
    frame = pl.DataFrame({name: unguarded_column(text) for name, text in texts.items()})
    # A column that is still to be filled in is a tag all the same, so `by` and `where` may name it.
    empty = {tag_name(name) for name, column in given.items() if not filled(column).any()} - set(columns)
    return frame.with_columns(pl.lit(None, pl.String).alias(name) for name in sorted(empty))


def _once_for_each_id(frame: pl.DataFrame, places: list[Places]) -> pl.DataFrame:
    """An id's rows add up to one. They must not give one tag two values."""
    if frame["sample_id"].n_unique() == len(frame):
        return frame
    for name in frame.columns[1:]:
        first = frame.select(pl.col(name).drop_nulls().first().over("sample_id")).to_series()
        for row in np.flatnonzero((frame[name] != first).fill_null(False).to_numpy())[:1].tolist():
            sample_id = frame["sample_id"][row]
            earlier = ((frame["sample_id"] == sample_id) & frame[name].is_not_null()).arg_true()[0]
            raise InputError(
                f'{place_among(places, row)}: id "{sample_id}" has the {name} {excerpt(frame[name][row])}, but '
                f"{excerpt(first[row])} at {place_among(places, earlier)}. Keep one of the two."
            )
    return frame.group_by("sample_id", maintain_order=True).agg(pl.all().drop_nulls().first())
