"""Images and density maps: files stay where they are, and embedded ones are stored once by content."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from groundscore.core.errors import GroundscoreError, InputError
from groundscore.core.hashing import digest_bytes
from groundscore.files.inputs import Files, open_file

if TYPE_CHECKING:
    from groundscore.files.decoded_files import DecodedFiles

STORED = "stored:"


class MediaStore(Protocol):
    """The part of a project's store that holds embedded media and caches."""

    def has_file(self, path: str) -> bool: ...

    def get_file(self, path: str) -> bytes | None: ...

    def put_file(self, path: str, data: bytes) -> None: ...

    def damaged(self, path: str, problem: str) -> GroundscoreError: ...


def stored_ref(data: bytes) -> str:
    return STORED + digest_bytes(data)


def stored_path(ref: str) -> str:
    return f"media/{ref.removeprefix(STORED)}"


class Media:
    """Resolves a *ref*: `stored:<digest>`, or a file's path from the project's folder."""

    def __init__(self, files: Files, store: MediaStore | None = None) -> None:
        self.files = files
        self.decoded: DecodedFiles | None = None  # Where a run keeps what it decodes for the next one.
        self._store = store
        self._held: dict[str, bytes] = {}

    @property
    def store(self) -> MediaStore:
        assert self._store is not None, "only a project has a store"
        return self._store

    def hold(self, data: bytes) -> str:
        """Keep bytes in memory until `save`, and return their ref."""
        ref = stored_ref(data)
        self._held[ref] = data
        return ref

    @contextmanager
    def holding_briefly(self) -> Iterator[None]:
        """What is first held within the block is dropped at its end."""
        before = len(self._held)
        try:
            yield
        finally:
            while len(self._held) > before:
                self._held.popitem()

    def save(self) -> None:
        for ref, data in list(self._held.items()):
            if not self.store.has_file(stored_path(ref)):
                self.store.put_file(stored_path(ref), data)
            self._held.pop(ref, None)

    def digest(self, ref: str) -> str:
        if ref.startswith(STORED):
            return ref.removeprefix(STORED)
        return self.files.digest(self.files.location_of(ref))

    def read(self, ref: str) -> bytes:
        if ref in self._held:
            return self._held[ref]
        if not ref.startswith(STORED):
            with open_file(self.files.absolute(ref)) as file:
                return file.read()
        if self._store is None:
            raise InputError(f"{ref} does not exist.")
        data = self._store.get_file(stored_path(ref))
        if data is None or stored_ref(data) != ref:
            raise InputError(str(self._store.damaged(stored_path(ref), "is damaged")))
        return data
