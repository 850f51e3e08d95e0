"""Warnings about a column of predictions that is not read, though the score may depend on it."""

import re
from collections.abc import Iterator

from groundscore.core.arrays import Ints
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields
from groundscore.files.rows import ID_NAMES
from groundscore.predictions.prediction_rows import PredictionReader
from groundscore.predictions.truth_copies import likely_column


def id_warnings(reader: PredictionReader, fields: Fields, samples: Ints, shown: str) -> Iterator[str]:
    """Warn if rows are matched by `index`, which may be a data frame's row numbers, while another column has ids."""
    if fields.source("id") not in ("index", "idx"):
        return
    for name in ID_NAMES:
        if name in fields.rows.columns:
            others = reader.benchmark.rows_of(CellReader(fields.rows).names(fields.rows.columns[name], name))
            if (others >= 0).all() and (others != samples).any():
                yield (
                    f'{shown}: rows are matched by "{fields.source("id")}", but "{name}" holds other ids of the '
                    f"benchmark. If those are the right ones, use {reader.map_option.with_entry('id', name)}."
                )


def count_warnings(reader: PredictionReader, fields: Fields, shown: str) -> Iterator[str]:
    """Warn if shapes are counted beside a column of counts, since they may be exemplars that the truth lacks."""
    if "count" in fields or not any(kind.answer == "count" for kind in reader.benchmark.tasks.values()):
        return
    shapes = [fields.source(field) for field in ("boxes", "points") if field in fields and field not in reader.mapping]
    if shapes and (name := likely_column(fields, "count")):
        yield (
            f'{shown}: the count is the number of its "{shapes[0]}", and "{name}" is not read. '
            f"If that is the model's count, use {reader.map_option.with_entry('count', name)}."
        )


def score_warnings(reader: PredictionReader, fields: Fields, shown: str) -> Iterator[str]:
    """Without its scores, every unsure instance would count."""
    if "scores" in fields or "scores" in reader.mapping or not reader.drops_unsure_instances:
        return
    if name := next((name for name in fields.unused() if re.search("score|conf(?!ig)|prob(?!lem)|logit", name)), None):
        yield (
            f'{shown}: every instance counts, and "{name}" is not read. '
            f"If it holds the instances' scores, use {reader.map_option.with_entry('scores', name)}."
        )
