"""A batch of finished predictions, each with its sample and its key."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.hashing import digest
from groundscore.core.row_keys import row_keys
from groundscore.schemas.options import ReadingOptions

# The first release compared words differently. This mark in their keys sets its scores of worded answers apart.
_WORDED_ANSWER_MARK = 2


@dataclass(frozen=True)
class Parsed:
    """Predictions, the place of each one's sample in the benchmark, and a key of each one's content."""

    rows: Ints
    predictions: pa.RecordBatch
    keys: pa.Array
    extents: Ints | None = None  # What `PredictionReader` measured, so that scoring need not.

    @classmethod
    def of(
        cls,
        rows: Ints,
        predictions: pa.RecordBatch,
        extents: Ints | None = None,
        *,
        options: ReadingOptions | None = None,
    ) -> "Parsed":
        return cls(rows, predictions, cls.keys_of(cls.with_worded_mark(predictions), options), extents)

    @staticmethod
    def with_worded_mark(predictions: pa.RecordBatch) -> pa.RecordBatch:
        is_worded = arrays.present(predictions["answer"])
        if not is_worded.any():
            return predictions
        marks = arrays.where(is_worded, np.full(len(predictions), _WORDED_ANSWER_MARK))
        return predictions.append_column("comparison", marks)

    @staticmethod
    def keys_of(predictions: pa.RecordBatch, options: ReadingOptions | None) -> pa.Array:
        """A key for each row, over its content and the options that it was read with."""
        # A density map is known by its digest, so that moving it changes nothing.
        content = [name for name in predictions.schema.names if name not in ("sample_id", "density")]
        declared = (options or ReadingOptions()).declared()
        return row_keys(predictions, content, digest(declared) if declared else "")

    def take(self, places: Ints) -> "Parsed":
        if len(places) == len(self.rows):
            return self
        return Parsed(self.rows[places], self.predictions.take(places), self.keys.take(places))
