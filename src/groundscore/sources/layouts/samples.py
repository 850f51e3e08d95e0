"""Our own rows, in any file format, whole or in shards."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from groundscore.core import arrays
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.formats import readers
from groundscore.files.rows import Rows
from groundscore.sources.base import Origin, Source

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_SHARD = re.compile(r"(?P<split>.+?)-\d{5}(-of-\d{5}.*)?")
_SPLIT = re.compile(r"(partial-)?(train|dev|val|valid|validation|test)\w*", re.IGNORECASE)


def split_of(name: str) -> str | None:
    """The split that Hugging Face's naming gives a file: `test-00000-of-00002`, `test/0000` or `test`."""
    stem = paths.stem(name)
    if shard := _SHARD.fullmatch(stem):
        return shard["split"]
    return next((part for part in (stem, *reversed(name.split("/")[:-1])) if _SPLIT.fullmatch(part)), None)


def files_by_split(origin: Origin) -> dict[str, list[str]]:
    """The Parquet files of a Hugging Face dataset's folder; empty for any other path."""
    found: dict[str, list[str]] = {}
    if origin.files.is_folder(origin.path):
        for name in origin.files.list(origin.path, deep=True):
            if paths.suffix(name) == ".parquet" and (split := split_of(name)):
                found.setdefault(split, []).append(f"{origin.path}/{name}")
    return found


def table_files(origin: Origin) -> list[str]:
    """The files of rows to read: those of the chosen split, or else all that the path names."""
    by_split = files_by_split(origin)
    files = by_split[origin.choose_split(by_split)] if by_split else readers.shards(origin.files, origin.path)
    return readers.in_row_order(files, origin._search)


class Samples(Source):
    version = 2
    has_splits = True
    _reads_frames = True

    def read(self, origin: Origin) -> Iterator[Rows]:
        batches = origin._frame or (rows for file in table_files(origin) for rows in origin.rows(file))
        if origin.split is None or (origin._frame is None and files_by_split(origin)):
            yield from batches
            return
        available: set[str] = set()
        for rows in batches:
            splits = CellReader(rows).names(rows.columns.get("split"), "split")
            available.update(splits.drop_null().unique().to_pylist())
            yield rows.take(np.flatnonzero(arrays.among(splits, [origin.split])))
        origin.choose_split(available)

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        """Under a screen benchmark's protocol, its result files are read too."""
        from groundscore.predictions.screen_results import as_predictions

        return as_predictions(batches, reader) if reader.benchmark.protocol.clicks else batches
