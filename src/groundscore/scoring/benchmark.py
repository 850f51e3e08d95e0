"""A benchmark in memory: its samples, their tags, and lookups by row number."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.geometry.masks import Masks
from groundscore.schemas import arrays
from groundscore.schemas.arrays import Ints
from groundscore.scoring.protocols import Protocol, protocol_of
from groundscore.store.manifest import Facts

# What analysis and SQL see of a sample, beside its tags.
DESCRIBING_COLUMNS = [
    "sample_id", "task", "prompt", "image", "width", "height", "cluster", "label",
    "has_target", "target_share", "target_count", "true_count",
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Benchmark:
    name: str
    facts: Facts
    samples: pa.Table
    tags: pl.DataFrame  # `sample_id` and one typed column per tag, row for row with `samples`.
    _columns: dict[str, pa.Array] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def protocol(self) -> Protocol:
        return protocol_of(self.facts)

    def column(self, name: str) -> pa.Array:
        if name not in self._columns:
            self._columns[name] = arrays.whole(self.samples[name])
        return self._columns[name]

    def take(self, name: str, rows: Ints) -> pa.Array:
        column = self.column(name)
        return pa.nulls(len(rows), column.type) if column.null_count == len(column) else column.take(rows)

    @cached_property
    def heights(self) -> Ints:
        """0 where the size is unknown."""
        return arrays.ints(self.column("height"))

    @cached_property
    def widths(self) -> Ints:
        return arrays.ints(self.column("width"))

    @cached_property
    def masks(self) -> Masks:
        return Masks.from_arrow(self.samples["mask"], self.heights, self.widths)

    @cached_property
    def _index(self) -> tuple[Ints, Ints]:
        hashes = self.tags["sample_id"].hash().to_numpy()
        order = np.argsort(hashes)
        return hashes[order], order

    def rows_of(self, ids: pa.Array | pa.ChunkedArray) -> Ints:
        """The row of each id, or -1. Unlike a join, this builds its index once for all batches and models."""
        wanted = pl.Series(ids, dtype=pl.String)
        hashes, order = self._index
        rows = order[np.searchsorted(hashes, wanted.hash().to_numpy()).clip(max=len(order) - 1)]
        return np.where(self.tags["sample_id"].gather(rows).eq_missing(wanted).to_numpy(), rows, -1)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The describing columns and the tags."""
        described = pl.DataFrame(self.samples.select(DESCRIBING_COLUMNS[1:]))
        return self.tags.select("sample_id").hstack(described).hstack(self.tags.drop("sample_id").get_columns())

    @property
    def tag_names(self) -> list[str]:
        return self.tags.columns[1:]
