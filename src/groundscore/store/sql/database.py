"""`results.duckdb`: updated in a copy and swapped in, because an open reader would block a writer."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import msgspec

from groundscore.core import faults
from groundscore.core.errors import GroundscoreError, InputError
from groundscore.files import paths
from groundscore.files.inputs import file_digest, stamp
from groundscore.store.blobs import RemoteBlobs
from groundscore.store.store import Store

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

FILE = "results.duckdb"
_RECEIPT = "results.json"
_ROWS_PER_ROW_GROUP = 122_880  # DuckDB's own. A batch of this size is compressed and written as it is.
# Whatever a swap adds to a table gets blocks of its own, about 2 MB in all, until DuckDB packs them together. That
# rewrites much of a large file, so it waits until the waste may be a quarter of the file.
_FILE_BYTES_PER_UNPACKED_SWAP = 8 * 2**20
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {"autoinstall_known_extensions": False}


class _Receipt(msgspec.Struct):
    """What was last swapped in. It spares opening the database, and shows whether anyone else wrote to it."""

    version: str
    commit: int
    stamp: str | None
    digest: str
    unpacked_swaps: int = 0  # Those since its tables were last packed.


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _stamp(store: Store) -> str | None:
    """Without a local file's change time, which moving the project alters."""
    stamped = stamp(f"{store.url}/{FILE}")
    return stamped if stamped is None or paths.is_url(store.url) else stamped.rpartition(":")[0]


def _receipt(store: Store) -> _Receipt | None:
    try:
        receipt = msgspec.json.decode(store.blobs.get(_RECEIPT), type=_Receipt)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    return receipt if receipt.stamp == _stamp(store) else None


def adopt_copy(store: Store) -> None:
    """Copying a store changes the database's stamp. If its content is as we left it, it need not be built again."""
    with suppress(OSError, InputError, msgspec.DecodeError):
        receipt, stamped = msgspec.json.decode(store.blobs.get(_RECEIPT), type=_Receipt), _stamp(store)
        if receipt.stamp != stamped and file_digest(f"{store.url}/{FILE}") == receipt.digest:
            # If another run swaps in meanwhile, this receipt fits no file, which only costs a rebuild.
            store.blobs.put(_RECEIPT, msgspec.json.encode(msgspec.structs.replace(receipt, stamp=stamped)))


def published_version(store: Store) -> str | None:
    """The version of the manifest that the database shows; None if it is absent or not as we left it."""
    receipt = _receipt(store)
    return receipt.version if receipt else None


def problem(store: Store) -> str | None:
    """A database that is absent or was written to by someone else is rebuilt by any run, and is no damage."""
    receipt = _receipt(store)
    intact = receipt is None or file_digest(f"{store.url}/{FILE}") == receipt.digest or _receipt(store) != receipt
    return None if intact else "fails its checksum"


def disown(store: Store) -> None:
    """Have the next run build the database afresh."""
    store.blobs.delete(_RECEIPT)


def _copy(store: Store, target: str) -> None:
    if isinstance(store.blobs, RemoteBlobs):
        store.blobs.get_file(FILE, target)
    else:
        shutil.copyfile(f"{store.url}/{FILE}", target)


def _attach(path: str, options: str) -> "DuckDBPyConnection":
    # `duckdb.connect(path)` would return the data from before a swap while an old connection is open.
    import duckdb

    connection = duckdb.connect(config=_SETTINGS)
    try:
        connection.execute(f"ATTACH {literal(path)} AS results ({options}); USE results")
    except duckdb.Error:
        connection.close()
        raise
    return connection


class Draft:
    """A private copy of the database, which `swap_in` makes the store's."""

    def __init__(self, store: Store, scratch: str) -> None:
        import duckdb

        self._store, self._scratch = store, scratch
        self._unpacked_swaps = 0
        if (receipt := _receipt(store)) is not None:
            _copy(store, scratch)
            self._unpacked_swaps = receipt.unpacked_swaps + 1
        try:
            self._open()
        except duckdb.Error:  # Damaged; all of it can be built again.
            self.start_afresh()

    def _open(self) -> None:
        # The old storage version opens in 1.x clients too.
        self.connection = _attach(self._scratch, "STORAGE_VERSION 'v1.0.0'")
        self.connection.execute("SET max_vacuum_tasks = 0; SET enable_progress_bar = false")
        # By default it holds several full row groups uncompressed, which only takes memory.
        self.connection.execute("SET write_buffer_row_group_count = 1")

    def sql(self, query: str, *parameters: Any) -> "DuckDBPyConnection":
        return self.connection.execute(query, parameters or None)

    def insert(self, table: str, rows: "pl.DataFrame | pa.Table", select: str = "*", **constants: str) -> None:
        """Insert by the columns' names. Each of `constants` is a further column with one value throughout."""
        import polars as pl
        import pyarrow as pa

        if isinstance(rows, pl.DataFrame):
            # Unlike `to_arrow`, this leaves text as polars holds it, which DuckDB reads too.
            rows = pa.table(rows.select(column for column in rows if column.null_count() < len(rows)))
        if len(rows):
            named = "".join(f"{literal(value)} AS {name}, " for name, value in constants.items())
            self.sql_on(rows, f"INSERT INTO {table} BY NAME SELECT {named}{select} FROM incoming")

    def sql_on(self, rows: "pa.Table", query: str) -> None:
        """Run a statement that reads these rows as `incoming`."""
        import pyarrow as pa

        # DuckDB gives each batch to one thread, and still keeps the rows in order.
        batches = rows.to_batches(_ROWS_PER_ROW_GROUP)
        self.connection.register("incoming", pa.Table.from_batches(batches, rows.schema))
        self.sql(query)
        self.connection.unregister("incoming")

    def discard(self) -> None:
        with suppress(AttributeError):
            self.connection.close()
        for path in (self._scratch, f"{self._scratch}.wal"):
            with suppress(FileNotFoundError):
                os.unlink(path)

    def start_afresh(self) -> None:
        self.discard()
        self._open()
        self._unpacked_swaps = 0

    def swap_in(self, version: str, commit: int) -> None:
        if self._unpacked_swaps > max(1, os.path.getsize(self._scratch) // _FILE_BYTES_PER_UNPACKED_SWAP):
            self.connection.execute("RESET max_vacuum_tasks")
            self._unpacked_swaps = 0
        self.connection.execute("CHECKPOINT results")
        self.connection.close()
        blobs = self._store.blobs
        receipt = _receipt(self._store)
        if receipt is not None and commit < receipt.commit <= max(self._store.log.numbers(), default=0):
            return
        # A log that someone's client left beside the old file would be replayed onto the new one.
        blobs.delete(f"{FILE}.wal")
        content = file_digest(self._scratch)
        # The draft may lie on another file system, and the swap must be one rename.
        blobs.put_file(FILE, shutil.move(self._scratch, blobs.scratch_path()))
        receipt = _Receipt(version, commit, _stamp(self._store), content, self._unpacked_swaps)
        blobs.put(_RECEIPT, msgspec.json.encode(receipt))


@contextmanager
def drafting(store: Store) -> Iterator[Draft]:
    import duckdb

    scratch, draft = store.blobs.scratch_path(), None
    if "?" in scratch:  # DuckDB takes what follows for a URL's query, and writes its log to a folder that is not there.
        scratch = os.path.join(tempfile.gettempdir(), f"groundscore-{paths.name(scratch)}")
    try:
        draft = Draft(store, scratch)
        yield draft
    except duckdb.IOException as error:
        # DuckDB gives the system's reason as text alone.
        full = next((code for code in faults.FULL_DISK if os.strerror(code) in str(error)), None)
        cause = OSError(full, os.strerror(full)) if full else error
        raise GroundscoreError(f"{FILE} could not be written ({error}). The next run builds it again.") from cause
    finally:
        if draft is not None:
            draft.discard()
        with suppress(FileNotFoundError):
            os.unlink(scratch)


def open_read_only(store: Store) -> "DuckDBPyConnection":
    import duckdb

    if not store.blobs.exists(FILE):
        raise InputError(f"{paths.shown(store.url)} holds no results yet. Run: groundscore run")
    if not paths.is_url(store.url):
        with suppress(duckdb.Error):
            return _attach(f"{store.url}/{FILE}", "READ_ONLY")
    # It is remote, or another client holds it for writing.
    folder = tempfile.mkdtemp(prefix="groundscore-")
    try:
        _copy(store, f"{folder}/{FILE}")
        connection = _attach(f"{folder}/{FILE}", "READ_ONLY")
    except (duckdb.Error, OSError) as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise store.damaged(FILE, f"cannot be opened ({error})") from error
    weakref.finalize(connection, shutil.rmtree, folder, ignore_errors=True)
    return connection
