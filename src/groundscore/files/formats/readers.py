"""From a path, a glob, a folder or a frame to batches of raw rows. A file's content decides how it is read."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa

from groundscore.core import arrays, limits
from groundscore.core.errors import InputError, first_few
from groundscore.core.ordering import natural_key
from groundscore.files import paths, patterns
from groundscore.files.encodings import Decoder
from groundscore.files.formats import hub_datasets, json_arrays, json_rows, sheets, text
from groundscore.files.formats.long_arrays import read_long_array
from groundscore.files.formats.row_search import RowSearch
from groundscore.files.inputs import Files
from groundscore.files.key_paths import POSITION
from groundscore.files.mask_patterns import MASK_SUFFIXES
from groundscore.files.rows import BATCH_ROWS, Places, Rows, check_width
from groundscore.schemas.names import ROW_SUFFIXES

# A location, a polars, pandas or Arrow frame, a `datasets.Dataset`, or dicts.
Data: TypeAlias = Any

_PARQUET_BATCH_BYTES = 16 * 2**20
_BYTES_PER_ROW = 64
_MASK_MAGIC = (b"\x89PNG", b"\xff\xd8", b"\x93NUMPY", b"PK\x03\x04")


def is_location(data: Data) -> bool:
    return isinstance(data, str | os.PathLike)


def shards(files: Files, location: str) -> list[str]:
    """The files of rows that a location names: itself, a glob's matches, or those in a folder."""
    if patterns.is_glob(location) and not files.is_file(location) and not files.is_folder(location):
        found = [match for match, _ in patterns.find(files, location)]
        if not found:
            raise InputError(f"no file matches {paths.shown(location)}. Check the pattern.")
        return found
    if not files.is_folder(location):
        return [location]
    names = [name for name in files.list(location, deep=True) if paths.suffix(name) in ROW_SUFFIXES]
    # A download from Hugging Face keeps JSON notes beside its Parquet shards.
    names = [name for name in names if paths.suffix(name) == ".parquet"] or names
    if not names:
        raise InputError(f"{paths.shown(location)} holds no file of rows ({', '.join(ROW_SUFFIXES)}). Name the file.")
    if len({re.sub(r"\d+", "", name) for name in names}) > 1:
        raise InputError(
            f"{paths.shown(location)} holds files that are not shards of one table: {first_few(names)}. "
            "Name one of them, or a glob."
        )
    return [f"{location}/{name}" for name in names]


def read_rows(
    files: Files,
    data: Data,
    decoder: Decoder,
    search: RowSearch,
    *,
    warnings: list[str] | None = None,
    name: str = "rows",
) -> Iterator[Rows]:
    """Non-empty batches. With `warnings`, a cut-off last line is noted there instead of refused."""
    if is_location(data):
        each = (read_file(files, file, decoder, search, warnings) for file in in_row_order(shards(files, data), search))
        batches: Iterable[Rows] = chain.from_iterable(each)
    else:
        search.refuse_key(f"the {name} came from memory")
        batches = _read_frame(data, name)
    return (rows for rows in batches if len(rows))


def in_row_order(files: list[str], search: RowSearch) -> list[str]:
    """Where positions are ids, shard 10 must come after shard 9. A dot before its number makes no decimal."""
    if not search.by_position:
        return files
    return sorted(files, key=lambda file: natural_key(file.replace(".", " ").replace("-", " ")))


def with_positions(batches: Iterable[Rows]) -> Iterator[Rows]:
    """The batches with a column of their rows' numbers, from 0."""
    count = 0
    for rows in batches:
        yield replace(rows, columns={POSITION: pa.array(np.arange(count, count + len(rows)))} | rows.columns)
        count += len(rows)


def _read_frame(data: Data, name: str) -> Iterator[Rows]:
    if hub_datasets.is_dataset_dict(data):
        raise InputError(
            f"the {name} are a DatasetDict with the splits {first_few(list(map(str, data)))}. "
            f'Give one of them, as in {name}["{next(iter(data), "test")}"].'
        )
    if hub_datasets.is_dataset(data):
        return hub_datasets.read_dataset(data, name, paths.resolve("."))
    if hasattr(data, "iloc"):  # A pandas column of mixed cells has no Arrow type.
        is_index = data.index.name is not None and data.index.name not in getattr(data, "columns", ())
        data = (data.reset_index() if is_index else data).to_dict("records")
    if hasattr(data, "__arrow_c_stream__"):
        table = data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data)
        return _numbered(table.to_batches(BATCH_ROWS), name, paths.resolve("."))
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise InputError(f"{name} must be a path, a data frame or a list of dicts, not a {type(data).__name__}.")
    return json_rows.read_records(list(data), name, paths.resolve("."))


def _numbered(batches: Iterable[pa.RecordBatch], name: str, folder: str) -> Iterator[Rows]:
    row = 1
    for batch in batches:
        check_width(batch.num_columns, name)
        columns = [column.dictionary_decode() if pa.types.is_dictionary(column.type) else column for column in batch]
        named = list(zip(batch.schema.names, map(arrays.whole, columns), strict=True))
        yield Rows.from_columns(named, Places(name, "row", range(row, row + len(batch))), folder)
        row += len(batch)


def parquet_columns(files: Files, location: str) -> list[str]:
    """The dotted paths of a Parquet file's columns; none for any other file."""
    with files.open(location) as file:
        try:
            if file.read(4) != b"PAR1":
                return []
            import pyarrow.parquet as pq

            return [column.path for column in pq.ParquetFile(file).schema]
        except (pa.ArrowException, OSError, UnicodeError):
            return []


def _repeated_bytes(file: IO[bytes], metadata: Any, group: int, most: int) -> int:
    """The size of a row group's text once its dictionaries are spelt out, where that could pass `most`."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    size = 0
    for chunk in map(metadata.row_group(group).column, range(metadata.num_columns)):
        if chunk.physical_type != "BYTE_ARRAY" or chunk.num_values * chunk.total_uncompressed_size <= most:
            continue
        # With more than an index per value, the writer gave up its dictionary and the stated size is near enough.
        dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset if chunk.has_dictionary_page else 0
        if chunk.total_compressed_size - dictionary_bytes > 4 * chunk.num_values + 1024:
            continue
        path = [chunk.path_in_schema]
        table = pq.ParquetFile(file, metadata=metadata, read_dictionary=path).read_row_group(group, path, False)
        parts = [part for column in table.columns for part in column.chunks]
        while parts:
            part = parts.pop()
            if pa.types.is_dictionary(part.type):
                size += pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0
            elif pa.types.is_struct(part.type):
                parts += part.flatten()
            elif hasattr(part, "values"):
                parts.append(part.values)
    return size


def _unpacked_size(file: IO[bytes], metadata: Any, location: str, packed: int) -> int:
    """Parquet states its size after run-length and dictionary coding, so repeats are added to that."""
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    size = sum(group.total_byte_size + _BYTES_PER_ROW * group.num_rows for group in groups)
    size += 4 * sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
    for number in range(len(groups)):
        if size <= limits.unpacked_bytes(packed):
            size += _repeated_bytes(file, metadata, number, limits.DECOMPRESSED_BYTES // len(groups))
    text.check_unpacked(size, packed, location, "save it as JSON Lines")
    return int(size)


def read_parquet(files: Files, location: str, columns: list[str] | None = None) -> Iterator[Rows]:
    import pyarrow.parquet as pq

    def batches() -> Iterator[pa.RecordBatch]:
        with files.open(location) as file:
            # Without a buffer size, a whole row group of embedded images would be read at once.
            parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            size = _unpacked_size(file, parquet.metadata, location, files.size(location))
            rows = min(4 * BATCH_ROWS, max(1, _PARQUET_BATCH_BYTES * parquet.metadata.num_rows // max(size, 1)))
            for batch in parquet.iter_batches(rows, columns=columns, use_threads=False):
                batch.validate(full=True)
                yield batch

    try:
        yield from _numbered(batches(), location, paths.parent(location))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"{paths.shown(location)} is not readable Parquet ({error}). Copy or write it again."
        ) from error


def _is_document(first: bytes, location: str) -> bool:
    """A file named .json is as often JSON Lines, where one line ends an object and the next starts another."""
    return paths.suffix(location) == ".json" and not re.search(rb"}[ \t]*[\r\n]\s*(\xef\xbb\xbf)?{", first)


def read_file(
    files: Files,
    location: str,
    decoder: Decoder,
    search: RowSearch,
    warnings: list[str] | None,
) -> Iterator[Rows]:
    with files.open(location) as file:
        magic = file.read(64)
    if magic.startswith(b"version https://git-lfs"):
        raise InputError(f"{paths.shown(location)} is a Git LFS pointer, not the data. Fetch it with: git lfs pull")
    if magic.startswith(b"PAR1") or (magic and paths.suffix(location) == ".parquet" and b"\0" in magic):
        search.refuse_key(f"{paths.shown(location)} is Parquet")
        return read_parquet(files, location)
    if paths.suffix(location) in MASK_SUFFIXES and magic.startswith(_MASK_MAGIC):
        pattern = paths.shown(f"{paths.parent(location)}/{{id}}{paths.suffix(location)}")
        raise InputError(
            f"{paths.shown(location)} is a picture or an array, not a file of rows. "
            f"Predicted masks take a file for each sample: name them all as {pattern}"
        )
    if magic.startswith(b"PK\x03\x04"):
        search.refuse_key(f"{paths.shown(location)} is a workbook")
        return sheets.read_xlsx(files, location, search)
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{paths.shown(location)} is an old or encrypted Excel file. Save it as plain xlsx or CSV.")
    if magic.startswith((b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9", b"7z\xbc\xaf")):
        raise InputError(f"{paths.shown(location)} is compressed with something other than gzip. Unpack it first.")
    pieces: Iterator[bytes] = text.blocks(files, location, decoder)
    first = next(pieces, b"")
    start, pieces = first[:4096].lstrip(), chain([first], pieces)
    if search.key is not None:
        if not start.startswith((b"{", b"[")) and paths.suffix(location) != ".json":
            search.refuse_key(f"{paths.shown(location)} is not JSON")
        return json_rows.read_objects(pieces, location, search)
    is_bare_list = search.by_position and start.startswith(b"[") and paths.suffix(location) == ".json"
    if not search.by_position and json_arrays.is_long(first):
        return read_long_array(files, location, decoder, first, islice(pieces, 1, None))
    if is_bare_list or re.match(rb"\[\s*[\[{\]]", start):
        return json_rows.read_array(text.read_all(pieces, location), location, by_position=search.by_position)
    if re.match(rb"{[ \t]*[\r\n]", start) or (start.startswith(b"{") and _is_document(first, location)):
        return json_rows.read_objects(pieces, location, search)
    if start and not start.startswith(b"{") and paths.suffix(location) not in (".jsonl", ".ndjson", ".json"):
        return sheets.read_csv(pieces, location, search, warnings)
    return json_rows.read_lines(pieces, location, warnings)
