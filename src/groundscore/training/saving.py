"""Writing an evaluator's predictions as a prediction file."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress

import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.errors import GroundscoreError, InputError
from groundscore.files import atomic, paths
from groundscore.predictions import saved_rows
from groundscore.schemas import tables

_BYTES_IN_A_ROW_GROUP = 8 * 2**20


def checked_target(path: str | os.PathLike[str], truth: str | None) -> str:
    target = paths.resolve(path)
    if not target.endswith((".parquet", ".jsonl")):
        raise InputError(f"{paths.shown(target)}: predictions are saved as .parquet or .jsonl. End the name in one.")
    if truth is not None and os.path.realpath(target) == os.path.realpath(truth):
        raise InputError(f"{paths.shown(target)} is the truth, which this would overwrite. Save under another name.")
    return target


def save_predictions(batches: Iterable[pa.RecordBatch], target: str) -> None:
    """The file appears whole or not at all, since a scheduled run may be watching its folder."""
    rows = (saved_rows.as_rows(_with_density_files(batch, target)) for batch in batches)
    folder = tempfile.gettempdir() if paths.is_url(target) else paths.parent(target)
    scratch = f"{folder}/.{uuid.uuid4().hex}.tmp"
    try:
        os.makedirs(folder, exist_ok=True)
        write = _write_parquet if target.endswith(".parquet") else _write_lines
        write(rows, scratch)
        if paths.is_url(target):
            system, path = paths.filesystem(target)
            system.put_file(scratch, path)
        else:
            atomic.move_into_place(scratch, target)
    except OSError as error:
        raise GroundscoreError(
            f"{paths.shown(target)} cannot be written: {error}. The predictions are still held: save them elsewhere."
        ) from error
    finally:
        with suppress(OSError):
            os.unlink(scratch)


def _write_lines(batches: Iterator[pa.RecordBatch], file: str) -> None:
    with open(file, "w", encoding="utf-8") as lines:
        for batch in batches:
            for row in batch.to_pylist():
                print(json.dumps({name: value for name, value in row.items() if value is not None}), file=lines)


def _write_parquet(batches: Iterator[pa.RecordBatch], file: str) -> None:
    import pyarrow.parquet as pq

    group = [next(batches)]
    size = group[0].nbytes
    with pq.ParquetWriter(file, group[0].schema, compression="zstd") as writer:
        for batch in batches:
            if size > _BYTES_IN_A_ROW_GROUP:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
            group.append(batch)
            size += batch.nbytes
        writer.write_table(pa.Table.from_batches(group))


def _with_density_files(batch: pa.RecordBatch, target: str) -> pa.RecordBatch:
    """Density maps go to a folder beside the file, which names them."""
    if batch["density_file"].null_count == len(batch):
        return batch
    names: list[str | None] = []
    for data, digest in zip(batch["density_file"].to_pylist(), batch["density_digest"].to_pylist(), strict=True):
        names.append(None if data is None else f"{paths.stem(target)}-densities/{digest}.npy")
        location = f"{paths.parent(target)}/{names[-1]}"
        if data is not None and paths.is_url(location):
            system, path = paths.filesystem(location)
            system.pipe_file(path, data)
        elif data is not None:
            atomic.write_whole(location, data)
    return arrays.with_columns(batch, density=pa.array(names, tables.TEXT))
