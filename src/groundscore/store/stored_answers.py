"""Some of a unit's predictions beside their samples, with no more masks read than are needed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Floats, Ints
from groundscore.files.media import Media
from groundscore.schemas import tables
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.dataframes import to_frame
from groundscore.scoring.pairs import Pairs
from groundscore.store.store import Store
from groundscore.store.stored_units import StoredPredictions

_VALUES = tables.only(
    tables.PREDICTIONS, ["status", "width", "height", "boxes", "points", "labels", "scores", "count", "answer"]
)
_MASKS = tables.only(tables.PREDICTIONS, ["masks", "tracks"])


@dataclass(kw_only=True)
class StoredAnswers:
    """What `scoring.diagnosis.Answers` describes."""

    store: Store
    media: Media
    benchmark: Benchmark
    predictions: StoredPredictions
    benchmark_with_masks: Callable[[], Benchmark]
    known_counts: pl.Series | None = None  # For a caller that has read them already.

    def counts(self) -> Floats:
        if self.known_counts is None:
            self.known_counts = to_frame(self.predictions.columns(["count"]), self.predictions.latest.places)["count"]
        return self.known_counts.to_numpy()

    def pairs(self, rows: Ints, *, enough: str | None = None, true_masks: bool = False) -> Iterator[Pairs]:
        if not len(rows):
            return
        benchmark = self.benchmark_with_masks() if true_masks else self.benchmark
        wanted = np.zeros(len(benchmark), bool)
        wanted[rows] = True
        for part, places, samples in self.predictions.latest.live_parts():
            keep = wanted[samples]
            if not keep.any():
                continue
            table: pa.Table = self.store.read_as(part.values, _VALUES).take(places[keep])
            if enough is None or not arrays.lengths(arrays.whole(table[enough])).all():
                masks = self.store.read_as(part.masks, _MASKS).take(places[keep])
                table = table.append_column("masks", masks["masks"]).append_column("tracks", masks["tracks"])
            yield Pairs(benchmark, samples[keep], tables.from_table(tables.PREDICTIONS, table), self.media)
            benchmark.spool.release(samples[keep])
