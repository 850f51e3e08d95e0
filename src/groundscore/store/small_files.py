"""Each run adds small files to a unit and to the logs. Runs merge the newest of them, so that their number stays low.

A merged file is written beside the old ones and takes their place in the run's own commit. Only `gc` removes any.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.store.manifest import DataFile, PredictionPart, ScorePart
from groundscore.store.store import DamagedFile, Store

_FEWEST_TO_MERGE = 8
_ALWAYS_SMALL_BYTES = 2**16
_MOST_BYTES = 2**24


def _count_to_merge(sizes: Sequence[int]) -> int:
    """How many of the last files. A larger one joins only once those after it rival it, so few bytes move twice."""
    count = total = 0
    for size in reversed(sizes):
        if size > max(_ALWAYS_SMALL_BYTES, 2 * total) or total + size > _MOST_BYTES:
            break
        count, total = count + 1, total + size
    return count if count >= _FEWEST_TO_MERGE else 0


def _last_alike(store: Store, files: Sequence[DataFile]) -> list[pa.Table]:
    """The tables of the last files that have the same columns. Those of an earlier release are left as they are."""
    tables: list[pa.Table] = []
    with suppress(DamagedFile):  # The next run repairs it.
        for file in reversed(files):
            table = store.read_table(file)
            if tables and table.schema != tables[0].schema:
                break
            tables.insert(0, table)
    return tables


def _latest_rows(tables: Sequence[pa.Table]) -> pa.Table:
    """Each id's last row, whether or not the benchmark has such a sample now."""
    table = pa.concat_tables(tables)
    return table.take(np.flatnonzero(pl.Series(table["sample_id"]).is_last_distinct().to_numpy()))


def merged_predictions(store: Store, parts: list[PredictionPart]) -> list[PredictionPart]:
    """Parts in which every sample has the same last row as in these."""
    # A part of format 1 has its keys in a file of their own.
    sizes = [_MOST_BYTES if part.keys else part.values.size + part.masks.size for part in parts]
    newest = parts[len(parts) - _count_to_merge(sizes) :]
    values = _last_alike(store, [part.values for part in newest])
    masks = _last_alike(store, [part.masks for part in newest])
    if (count := min(len(values), len(masks))) < _FEWEST_TO_MERGE:
        return parts
    all_values, all_masks = _latest_rows(values[-count:]), _latest_rows(masks[-count:])
    files = store.write_table("predictions", all_values), store.write_table("masks", all_masks)
    return [*parts[:-count], PredictionPart(len(all_values), *files)]


def merged_scores(store: Store, parts: list[ScorePart]) -> list[ScorePart]:
    """Parts in which every sample has the same last row as in these."""
    newest = parts[len(parts) - _count_to_merge([part.file.size for part in parts]) :]
    tables = _last_alike(store, [part.file for part in newest])
    if len(tables) < _FEWEST_TO_MERGE:
        return parts
    scores = _latest_rows(tables)
    return [*parts[: -len(tables)], ScorePart(len(scores), store.write_table("scores", scores))]


def merged_log(store: Store, log: str, files: list[DataFile]) -> tuple[list[DataFile], DataFile] | None:
    """The last files of `runs` or `history`, and one with all their rows. None if merging is not yet due."""
    newest = files[len(files) - _count_to_merge([file.size for file in files]) :]
    tables = _last_alike(store, newest)
    if len(tables) < _FEWEST_TO_MERGE:
        return None
    return files[-len(tables) :], store.write_table(log, pa.concat_tables(tables))
