"""Finding ids among many, batch after batch."""

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core.arrays import Ints


class IdIndex:
    """Unlike a join, it is built once for all batches and models."""

    def __init__(self, ids: pl.Series) -> None:
        hashes = ids.hash().to_numpy()
        self._ids, self._order = ids, np.argsort(hashes)
        self._hashes = hashes[self._order]

    def rows_of(self, ids: pa.Array | pa.ChunkedArray | pl.Series) -> Ints:
        """The row of each id, or -1."""
        wanted, known, hashes, order = pl.Series(ids, dtype=pl.String), self._ids, self._hashes, self._order
        if not len(known):
            return np.full(len(wanted), -1)
        # Files mostly list their samples in the benchmark's order, which spares a search for each.
        first = int(order[np.searchsorted(hashes, wanted[:1].hash().to_numpy()).clip(max=len(order) - 1)].sum())
        if known[first : first + len(wanted)].equals(wanted):
            return np.arange(first, first + len(wanted))
        rows = order[np.searchsorted(hashes, wanted.hash().to_numpy()).clip(max=len(order) - 1)]
        return np.where(known.gather(rows).eq_missing(wanted).to_numpy(), rows, -1)
