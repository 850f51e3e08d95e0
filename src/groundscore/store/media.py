"""Images and density maps: files stay where they are, and embedded ones are stored once by content."""

from groundscore.schemas.errors import InputError
from groundscore.schemas.hashing import digest_bytes
from groundscore.store.commits import Store
from groundscore.store.inputs import Files, open_file

STORED = "stored:"


def stored_ref(data: bytes) -> str:
    return STORED + digest_bytes(data)


def stored_path(ref: str) -> str:
    return f"media/{ref.removeprefix(STORED)}"


class Media:
    """Resolves a *ref*: `stored:<digest>`, or a file's path from the project's folder."""

    def __init__(self, files: Files, store: Store | None = None) -> None:
        self.files = files
        self._store = store
        self._held: dict[str, bytes] = {}

    @property
    def store(self) -> Store:
        assert self._store is not None, "only a project has a store"
        return self._store

    def hold(self, data: bytes) -> str:
        """Keep bytes in memory until `save`, and return their ref."""
        ref = stored_ref(data)
        self._held[ref] = data
        return ref

    def save(self) -> None:
        for ref, data in list(self._held.items()):
            if not self.store.blobs.exists(stored_path(ref)):
                self.store.create()
                self.store.blobs.put(stored_path(ref), data)
            self._held.pop(ref, None)

    def digest(self, ref: str) -> str:
        return ref.removeprefix(STORED) if ref.startswith(STORED) else self.files.digest(self.files.absolute(ref))

    def read(self, ref: str) -> bytes:
        if ref in self._held:
            return self._held[ref]
        if not ref.startswith(STORED):
            with open_file(self.files.absolute(ref)) as file:
                return file.read()
        try:
            data = self._store.blobs.get(stored_path(ref)) if self._store else b""
        except FileNotFoundError:
            data = b""
        if stored_ref(data) != ref:
            problem = self._store.damaged(stored_path(ref), "is damaged") if self._store else f"{ref} does not exist."
            raise InputError(str(problem))
        return data
