"""Copies of a remote store's small files of stamps, in one file. Else an idle run would fetch one for each unit."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

import msgspec

from groundscore.core.errors import GroundscoreError
from groundscore.core.hashing import digest_bytes
from groundscore.store.blobs import Blobs, RemoteBlobs
from groundscore.store.manifest import DataFile

_FILE = "seen.json"
_MOST_BYTES_EACH = 2**20


class StampCopies:
    """They are no part of the record. Each is found by the digest of its content, so none can be out of date."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._is_used = isinstance(blobs, RemoteBlobs)

    @cached_property
    def _by_digest(self) -> dict[str, bytes]:
        if self._is_used:
            with suppress(FileNotFoundError, msgspec.DecodeError):
                copies = map(bytes, msgspec.json.decode(self._blobs.get(_FILE), type=list[msgspec.Raw]))
                return {digest_bytes(copy): copy for copy in copies}
        return {}

    def get(self, file: DataFile) -> bytes | None:
        return self._by_digest.get(file.digest)

    def save(self, current: Iterable[DataFile], read: Callable[[DataFile], bytes]) -> None:
        """Write the copies anew, if any of the current files lacks one."""
        wanted = {file.digest: file for file in current if file.size <= _MOST_BYTES_EACH}
        if self._is_used and wanted.keys() - self._by_digest.keys():
            with suppress(OSError, GroundscoreError):
                self._by_digest = {digest: self.get(file) or read(file) for digest, file in wanted.items()}
                self._blobs.put(_FILE, msgspec.json.encode(list(map(msgspec.Raw, self._by_digest.values()))))

    def drop(self) -> None:
        """A copy would hide that its file is damaged, which would then never be written again."""
        self._by_digest = {}
        self._blobs.delete(_FILE)
