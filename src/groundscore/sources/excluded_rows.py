"""Taking excluded rows out of a truth before they are validated, since they may well be malformed."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from groundscore.core.arrays import Bools
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields
from groundscore.files.rows import Rows
from groundscore.scoring.benchmark import LEFT_OUT
from groundscore.sources.amendments import Amendments
from groundscore.sources.truth import TRUTH_NAMES


def split_off(rows: Rows, mapping: Mapping[str, str], amendments: Amendments) -> tuple[Rows, pl.DataFrame | None]:
    """The rows that stay, and what is legible of the others, as in `Benchmark.left_out`."""
    if not len(amendments.excluded):
        return rows, None
    ids = CellReader(rows).names(Fields(rows, TRUTH_NAMES, mapping).get("id"), "id")
    is_excluded = amendments.excluded_index.rows_of(ids) >= 0
    if not is_excluded.any():
        return rows, None
    excluded = rows.take(np.flatnonzero(is_excluded))
    # Its faults are never raised, so a cell that is no text stays null.
    reader, fields = CellReader(excluded), Fields(excluded, TRUTH_NAMES, mapping)
    left_out = pl.DataFrame(
        {
            "sample_id": ids.filter(is_excluded),
            "image": reader.names(fields.get("image"), "image"),
            "prompt": reader.texts(fields.get("prompt"), "prompt"),
            "samples_before": np.cumsum(~is_excluded)[is_excluded],
        },
        schema=LEFT_OUT,
    )
    left_out = left_out.with_columns(pl.col("image").str.replace_all("\\", "/", literal=True).str.strip_prefix("./"))
    return rows.take(np.flatnonzero(~is_excluded)), left_out


def after(left_out: pl.DataFrame, samples: int) -> pl.DataFrame:
    """A batch's rows, counted from the start of a file in which so many samples came before that batch."""
    return left_out.with_columns(pl.col("samples_before") + samples)


def among(batches: Sequence[pl.DataFrame], kept: Bools) -> pl.DataFrame:
    """Each id once, placed among the samples that are `kept` of those that it was counted among."""
    left_out = pl.concat([pl.DataFrame(schema=LEFT_OUT), *batches]).unique(
        "sample_id", keep="first", maintain_order=True
    )
    kept_before = np.concatenate([[0], np.cumsum(kept)])
    return left_out.with_columns(samples_before=pl.Series(kept_before[left_out["samples_before"]], dtype=pl.Int64))


def with_unscored(left_out: pl.DataFrame, unscored: Sequence[tuple[object, ...]]) -> pl.DataFrame:
    """With the rows that a layout leaves out by its benchmark's own rules."""
    return pl.concat([left_out, pl.DataFrame(unscored, schema=LEFT_OUT, orient="row")], rechunk=True)
