"""The decoded files of each benchmark and unit. They are no part of the record, and may go at any time."""

from collections.abc import Callable
from contextlib import suppress

import msgspec
import pyarrow as pa

from groundscore.core.hashing import digest, digest_bytes
from groundscore.files.decoded_files import ByFolder, DecodedFiles
from groundscore.files.inputs import Files, Stamped
from groundscore.store.manifest import Manifest
from groundscore.store.store import Store

FOLDER = "decoded"


class _Saved(msgspec.Struct):
    code: str
    digest: str
    size: int
    compressed: bytes


def _path(benchmark: str, model: str | None) -> str:
    return f"{FOLDER}/{digest(benchmark, model)}"


def paths_in_use(manifest: Manifest) -> set[str]:
    of_units = {_path(benchmark, model) for benchmark, model, _ in manifest.all_units()}
    return of_units | {_path(benchmark, None) for benchmark in manifest.benchmarks}


class DecodedCache:
    def __init__(
        self, store: Store, files: Files, benchmark: str, model: str | None, *, seen: Stamped, code: Callable[[], str]
    ) -> None:
        """`code` gives the digest of groundscore's source, since any other may decode a file differently."""
        self._store, self._path, self._code = store, _path(benchmark, model), code
        self.files = DecodedFiles(files, self._load, seen)

    def _load(self) -> ByFolder:
        with suppress(OSError, ValueError, msgspec.DecodeError):
            saved = msgspec.msgpack.decode(self._store.blobs.get(self._path), type=_Saved)
            if saved.code == self._code() and saved.digest == digest(saved.size, digest_bytes(saved.compressed)):
                return msgspec.msgpack.decode(pa.decompress(saved.compressed, saved.size, "zstd"), type=ByFolder)
        return {}

    def save(self) -> None:
        if files := self.files.to_save():
            content = msgspec.msgpack.encode(files)
            compressed = pa.compress(content, "zstd", asbytes=True)
            saved = _Saved(self._code(), digest(len(content), digest_bytes(compressed)), len(content), compressed)
            with suppress(OSError):
                self._store.put_file(self._path, msgspec.msgpack.encode(saved))
