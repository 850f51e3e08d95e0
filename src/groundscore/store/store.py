"""The store: write-once data files, and numbered commits that say which of them are current."""

import os
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from groundscore.core.errors import GroundscoreError, InputError
from groundscore.core.hashing import digest_bytes
from groundscore.files import paths
from groundscore.files.inputs import InputStamps
from groundscore.store.blobs import open_blobs
from groundscore.store.exclusive_writes import require_exclusive_writes
from groundscore.store.log.commit_log import CommitLog
from groundscore.store.manifest import DataFile, Manifest
from groundscore.store.stamp_copies import StampCopies

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 2
_FORMAT_FILE = "format.json"
# Left by whoever finds a damaged file, so that the next run verifies the whole store.
SUSPECT = "suspect"


class DamagedFile(GroundscoreError):
    """A file that a commit lists is absent or fails its checksum."""


class _Format(msgspec.Struct):
    version: int


class Store:
    """Opening a store writes nothing. The first write creates it, or brings it to the current format."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.blobs = open_blobs(url)
        self.log = CommitLog(self.blobs, self.create)
        self.stamp_copies = StampCopies(self.blobs)
        self._format = self._read_format()
        self._is_claimed = False
        self._claiming, self._committing = threading.Lock(), threading.Lock()

    def _read_format(self) -> int | None:
        try:
            version = msgspec.json.decode(self.blobs.get(_FORMAT_FILE), type=_Format).version
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, OSError) as error:
            raise InputError(f"{paths.shown(self.url)} cannot be opened as a store: format.json: {error}") from error
        if version > FORMAT:
            raise InputError(
                f"{paths.shown(self.url)} is a store of format {version}, and this groundscore reads up to "
                f"format {FORMAT}. Upgrade groundscore."
            )
        return version

    @property
    def exists(self) -> bool:
        return self._format is not None

    def create(self) -> None:
        """Claim the store for the current format, before anything is written that an earlier release would misread.

        That is all the migration that cannot wait: commits of format 1 stay readable, and the next commit is a whole
        one of format 2. Each step is one atomic write, so a store is whole wherever the process is killed.
        """
        with self._claiming:
            if self._is_claimed:
                return
            require_exclusive_writes(self.blobs)
            if self._format != FORMAT and self._read_format() != FORMAT:
                self.blobs.put(_FORMAT_FILE, msgspec.json.encode(_Format(FORMAT)))
            self._format, self._is_claimed = FORMAT, True

    def head(self) -> Manifest:
        """The newest manifest."""
        return self.log.latest().manifest.copy()

    def commit(self, change: Callable[[Manifest], None], *, whole: bool = False) -> Manifest:
        with self._committing:  # One process's threads need not race for a number.
            return self.log.commit(change, whole=whole)

    def write(self, folder: str, data: bytes | memoryview, suffix: str) -> DataFile:
        self.create()
        path = f"data/{folder}/{uuid.uuid4().hex}{suffix}"
        self.blobs.put(path, data)
        written_ns = 0 if paths.is_url(self.url) else os.stat(f"{self.url}/{path}").st_mtime_ns
        return DataFile(path, digest_bytes(data), len(data), written_ns)

    def read(self, file: DataFile) -> bytes:
        try:
            data = self.blobs.get(file.path)
        except FileNotFoundError:
            problem = "is missing"
        else:
            if digest_bytes(data) == file.digest:
                return data
            problem = "fails its checksum"
        raise self.damaged(file.path, problem)

    def has_file(self, path: str) -> bool:
        return self.blobs.exists(path)

    def get_file(self, path: str) -> bytes | None:
        """A file that no commit lists, such as an embedded image. None if it is absent."""
        try:
            return self.blobs.get(path)
        except FileNotFoundError:
            return None

    def put_file(self, path: str, data: bytes) -> None:
        self.create()
        self.blobs.put(path, data)

    def damaged(self, path: str, problem: str) -> DamagedFile:
        self.flag_damage()
        return DamagedFile(f"{paths.shown(self.url)}/{path} {problem}. The next `groundscore run` rebuilds it.")

    def flag_damage(self) -> None:
        with suppress(OSError):
            self.blobs.put(SUSPECT, b"")

    def write_table(
        self, folder: str, table: "pa.Table | pa.RecordBatch", local_codecs: dict[str, str] | None = None
    ) -> DataFile:
        """`local_codecs` are quicker than zstd and give larger files, which is no gain over a network."""
        from groundscore.store import parquet

        return self.write(folder, parquet.encode(table, None if paths.is_url(self.url) else local_codecs), ".parquet")

    def read_table(self, file: DataFile, columns: list[str] | None = None) -> "pa.Table":
        from groundscore.store import parquet

        return parquet.decode(self.read(file), columns)

    def read_as(self, file: DataFile, schema: "pa.Schema") -> "pa.Table":
        """These columns of a file. One that it lacks is null, which is what lets a table gain columns."""
        from groundscore.store import parquet

        return parquet.decode_as(self.read(file), schema)

    def write_stamps(self, stamps: InputStamps) -> DataFile:
        return self.write("seen", msgspec.json.encode(stamps), ".json")

    def read_stamps(self, file: DataFile) -> InputStamps:
        return msgspec.json.decode(self.stamp_copies.get(file) or self.read(file), type=InputStamps)
