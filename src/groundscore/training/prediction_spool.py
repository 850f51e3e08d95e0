"""The predictions that `save` will write. They wait in a temporary file, so that memory does not grow with them."""

import tempfile
import weakref
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import IO, Any

import pyarrow as pa

from groundscore.core import arrays
from groundscore.schemas import tables

# Beside a prediction go the `.npy` file of its density map, and what it takes to read its reply again.
_BESIDE = pa.schema(
    {
        "density_file": pa.large_binary(),
        "finish_reason": tables.TEXT,
        "sent_width": pa.float64(),
        "sent_height": pa.float64(),
    }
)
_SCHEMA = pa.schema([*tables.PREDICTIONS, *_BESIDE])
# Writing has a cost for each column, so small batches wait until they are worth it.
_BYTES_WORTH_WRITING = 2**18


def _as_piece(batch: pa.RecordBatch) -> bytes:
    return bytes(batch.serialize())


def as_batch(piece: bytes) -> pa.RecordBatch:
    return pa.ipc.read_record_batch(pa.py_buffer(piece), _SCHEMA)


class PredictionSpool:
    def __init__(self, why_lost: str | None = None) -> None:
        """`why_lost` says why some predictions are not here. From then on, none is kept."""
        self.why_lost = why_lost
        self._file: IO[bytes] | None = None
        self._bounds = [0]
        self._waiting: list[tuple[pa.RecordBatch, Mapping[str, pa.Array]]] = []
        self._waiting_bytes = 0

    def add_batch(self, predictions: pa.RecordBatch, beside: Mapping[str, pa.Array]) -> None:
        """`beside` has those of the further columns that are not blank."""
        self._waiting.append((predictions, beside))
        self._waiting_bytes += sum(part.get_total_buffer_size() for part in (predictions, *beside.values()))
        if self._waiting_bytes >= _BYTES_WORTH_WRITING:
            self.add(self._waiting_pieces())
            self._waiting, self._waiting_bytes = [], 0

    def _waiting_pieces(self) -> list[bytes]:
        table = pa.Table.from_batches([predictions for predictions, _ in self._waiting], tables.PREDICTIONS)
        for field in _BESIDE:
            parts = [beside.get(field.name, arrays.nulls(len(rows), field.type)) for rows, beside in self._waiting]
            table = table.append_column(field, pa.chunked_array(parts, field.type))
        return [_as_piece(batch) for batch in table.combine_chunks().to_batches() if len(batch)]

    def add(self, pieces: Iterable[bytes]) -> None:
        for piece in pieces:
            if self.why_lost is not None:
                continue
            try:
                self._append(piece)
            except OSError as error:  # A full disk must not end the training, whose scores need no file.
                self.why_lost = f"their temporary file could not be written ({error}). Set TMPDIR to a folder with room"

    def _append(self, piece: bytes) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(self._bounds[-1])
        if self._file.write(piece) != len(piece):
            raise OSError("the disk is full")
        self._bounds.append(self._bounds[-1] + len(piece))

    def pieces(self) -> Iterator[bytes]:
        for start, stop in list(zip(self._bounds, self._bounds[1:], strict=False)):
            assert self._file is not None
            self._file.seek(start)
            yield self._file.read(stop - start)
        yield from self._waiting_pieces()

    def pieces_of(self, ids: Container[str]) -> Iterator[bytes]:
        """Those with only the rows of these samples."""
        for piece in self.pieces():
            batch = as_batch(piece)
            is_wanted = [sample in ids for sample in batch["sample_id"].to_pylist()]
            if any(is_wanted):
                yield piece if all(is_wanted) else _as_piece(batch.filter(is_wanted))

    def __getstate__(self) -> Any:
        return self.why_lost, list(self.pieces())

    def __setstate__(self, state: Any) -> None:
        why_lost, pieces = state
        vars(self).update(vars(PredictionSpool(why_lost)))
        self.add(pieces)
