"""Reading single samples from a store, without loading their benchmark or the rest of a model's masks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from groundscore.core import arrays
from groundscore.core.errors import InputError, excerpt
from groundscore.files.inputs import open_file
from groundscore.schemas import tables
from groundscore.store import parquet
from groundscore.store.manifest import DataFile, Manifest
from groundscore.store.parts import MASK_COLUMNS
from groundscore.store.store import Store

Row = dict[str, Any]

# These bound the memory. An index takes 12 bytes a sample, and a footer some 100 KB.
_MOST_INDEXES = 12
_MOST_FOOTERS = 64
_MOST_TRUTHS = 48  # A page of samples is followed by a request for each one's photo.
_VALUE_COLUMNS = [name for name in tables.PREDICTIONS.names if name not in MASK_COLUMNS]


class _IdIndex:
    """Where each id lies among some files."""

    def __init__(self, ids_of_files: Iterator[pa.ChunkedArray]) -> None:
        hashes = [_hashes(ids) for ids in ids_of_files]
        self._starts = arrays.offsets(np.array([len(part) for part in hashes], np.int64))
        joined = np.concatenate([np.zeros(0, np.uint64), *hashes])
        self._places = np.argsort(joined).astype(np.int32)
        self._hashes = joined[self._places]

    def candidates(self, sample_id: str) -> Iterator[tuple[int, int, int]]:
        """Each id with the same hash, the latest first: its place among all rows, its file's number, its row there."""
        wanted = _hash(sample_id)
        first, last = (np.searchsorted(self._hashes, wanted, side) for side in ("left", "right"))
        for place in sorted(self._places[first:last].tolist(), reverse=True):
            number = int(np.searchsorted(self._starts, place, "right")) - 1
            yield place, number, place - int(self._starts[number])


def _hashes(ids: pa.ChunkedArray | list[str]) -> np.ndarray[Any, Any]:
    return pl.Series(ids, dtype=pl.String).hash().to_numpy()


@lru_cache(256)
def _hash(sample_id: str) -> Any:
    """A sample is looked up in its truth and in each model, one after the other."""
    return _hashes([sample_id])[0]


class SampleRows:
    """Rows of the tables `SAMPLES` and `PREDICTIONS` by id, as dicts. Keep one for as long as `head` holds.

    A mask is COCO's compressed counts. Only the row group that holds it is read, so the file's digest is not checked.
    """

    def __init__(self, store: Store, head: Manifest) -> None:
        self._store, self._head = store, head
        self._index = lru_cache(_MOST_INDEXES)(self._read_index)
        self._footer = lru_cache(_MOST_FOOTERS)(self._read_footer)
        self._truth_row = lru_cache(_MOST_TRUTHS)(partial(self._row, columns=tables.SAMPLES.names))

    def truth(self, benchmark: str, sample_id: str) -> Row | None:
        """The row, with its `sample_number`. None if the benchmark has no such sample."""
        files = tuple(self._head.benchmarks[benchmark].samples)
        for place, number, row in self._index(files).candidates(sample_id):
            found = self._truth_row(files[number], row)
            if found["sample_id"] == sample_id:
                return found | {"sample_number": place}
        return None

    def known_truth(self, benchmark: str, sample_id: str) -> Row:
        if (found := self.truth(benchmark, sample_id)) is None:
            raise InputError(f"{benchmark} has no sample {excerpt(sample_id)}.")
        return found

    def prediction(self, benchmark: str, model: str, sample_id: str) -> Row | None:
        """The model's latest stored answer, or None. It counts only if its score is neither pending nor skipped."""
        record = self._head.unit(benchmark, model)
        parts = record.predictions if record else []
        for _, number, row in self._index(tuple(part.values for part in parts)).candidates(sample_id):
            found = self._row(parts[number].values, row, _VALUE_COLUMNS)
            if found["sample_id"] == sample_id:
                return found | self._row(parts[number].masks, row, MASK_COLUMNS)
        return None

    def _read_index(self, files: tuple[DataFile, ...]) -> _IdIndex:
        def ids_of(file: DataFile) -> pa.ChunkedArray:
            with self._opened(file) as source:
                return pq.ParquetFile(source).read(["sample_id"], use_threads=False)["sample_id"]

        return _IdIndex(map(ids_of, files))

    def _read_footer(self, file: DataFile) -> pq.FileMetaData:
        with self._opened(file) as source:
            return parquet.read_footer(source)

    def _row(self, file: DataFile, row: int, columns: Sequence[str]) -> Row:
        footer = self._footer(file)
        with self._opened(file) as source:
            return parquet.read_row(source, footer, row, columns)

    @contextmanager
    def _opened(self, file: DataFile) -> Iterator[IO[bytes]]:
        with open_file(f"{self._store.url}/{file.path}") as source:
            try:
                yield source
            except (pa.ArrowException, OSError) as error:
                raise self._store.damaged(file.path, "cannot be read") from error
