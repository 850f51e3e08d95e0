"""A unit's rows lie in parts of bounded size, and a sample's row in a later part replaces earlier ones."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Ints
from groundscore.core.threads import written_in_order
from groundscore.scoring.benchmark import Benchmark
from groundscore.store.manifest import PredictionPart, ScorePart
from groundscore.store.store import Store

Part = TypeVar("Part", PredictionPart, ScorePart)

_BYTES_PER_PART = 32 * 2**20
MASK_COLUMNS = ["masks", "tracks"]


class LatestRows(Generic[Part]):
    """For each sample of a benchmark, its last row among a unit's parts."""

    def __init__(self, benchmark: Benchmark, parts: Sequence[Part], table: pa.Table) -> None:
        """`table` holds the parts' rows end to end, with `sample_id` among its columns."""
        self.parts: Sequence[Part] = parts
        self.table = table
        samples = benchmark.rows_of(table["sample_id"])
        self.places = np.full(len(benchmark), -1)  # -1 for a sample that has no row.
        self._is_of_no_sample = samples < 0
        np.maximum.at(self.places, samples[samples >= 0], np.flatnonzero(samples >= 0))
        self._is_aligned = np.array_equal(self.places, np.arange(len(table)))

    def column(self, name: str) -> pa.Array:
        """A value for each sample."""
        column = self.table[name]
        if column.null_count == len(column):
            return arrays.nulls(len(self.places), column.type)
        return arrays.whole(column if self._is_aligned else column.take(arrays.where(self.places >= 0, self.places)))

    def live_parts(self) -> Iterator[tuple[Part, Ints, Ints]]:
        """Each part that holds some sample's last row, with those rows' places in it and in the benchmark."""
        samples = np.flatnonzero(self.places >= 0)
        samples = samples[np.argsort(self.places[samples])]
        starts = arrays.offsets(np.array([part.rows for part in self.parts], np.int64))
        cuts = np.searchsorted(self.places[samples], starts)
        for number, part in enumerate(self.parts):
            if len(rows := samples[cuts[number] : cuts[number + 1]]):
                yield part, self.places[rows] - starts[number], rows

    def parts_that_remain(self, replaced: Bools, *, keep_strays: bool = False) -> list[Part]:
        """Those that are still needed once these samples have newer rows.

        With `keep_strays`, so is every part that has a row for a sample that has left the benchmark.
        """
        needed = [part for part, _, rows in self.live_parts() if not replaced[rows].all()]
        ends = np.cumsum([part.rows for part in self.parts])
        strays = np.flatnonzero(self._is_of_no_sample & keep_strays)
        needed += [self.parts[number] for number in np.unique(np.searchsorted(ends, strays, side="right"))]
        return [part for part in self.parts if part in needed]


Batches = tuple[pa.RecordBatch | None, pa.RecordBatch | None]


def write_parts(store: Store, batches: Iterable[Batches]) -> tuple[list[PredictionPart], list[ScorePart]]:
    """Write a stream of (predictions, scores), each with their keys. The two need not be of the same samples."""

    def write(tables: tuple[pa.Table | None, pa.Table | None]) -> tuple[PredictionPart | None, ScorePart | None]:
        predictions, scores = tables
        return (
            _write_predictions(store, predictions) if predictions else None,
            ScorePart(len(scores), store.write_table("scores", scores)) if scores else None,
        )

    written = written_in_order(write, _gathered(batches))
    return [part for part, _ in written if part], [part for _, part in written if part]


def _write_predictions(store: Store, table: pa.Table) -> PredictionPart:
    values = store.write_table("predictions", table.drop_columns(MASK_COLUMNS))
    # Snappy takes half the time of zstd, and two fifths more room. Only a model that fills whole parts would notice.
    codecs = {"masks": "snappy"} if table["masks"].nbytes > _BYTES_PER_PART // 2 else None
    masks = store.write_table("masks", table.select(["sample_id", "width", "height", *MASK_COLUMNS]), codecs)
    return PredictionPart(len(table), values, masks)


def _gathered(batches: Iterable[Batches]) -> Iterator[tuple[pa.Table | None, pa.Table | None]]:
    """The batches joined into tables of about a part's size."""
    held: tuple[list[pa.RecordBatch], list[pa.RecordBatch]] = ([], [])
    size = 0
    for both in batches:
        for kept, batch in zip(held, both, strict=True):
            if batch is not None:
                kept.append(batch)
        size += max((batch.nbytes for batch in both if batch is not None), default=0)
        if size >= _BYTES_PER_PART:
            yield _joined(held[0]), _joined(held[1])
            held, size = ([], []), 0
    yield _joined(held[0]), _joined(held[1])


def _joined(batches: list[pa.RecordBatch]) -> pa.Table | None:
    return pa.Table.from_batches(batches) if batches else None
