"""Write-once files under one root, on a local disk or through fsspec."""

import os
import re
import uuid
from contextlib import suppress
from typing import NamedTuple

from groundscore.files import atomic, paths


class Entry(NamedTuple):
    path: str
    size: int
    modified: float


class LocalBlobs:
    """A reader sees the whole file or none, whenever the writer dies."""

    def __init__(self, root: str) -> None:
        self.root = root

    def get(self, path: str) -> bytes:
        with open(f"{self.root}/{path}", "rb") as file:
            return file.read()

    def exists(self, path: str) -> bool:
        return os.path.exists(f"{self.root}/{path}")

    def put(self, path: str, data: bytes | memoryview, *, exclusive: bool = False) -> None:
        """With `exclusive`, raises `FileExistsError` rather than replace a file."""
        atomic.write_whole(f"{self.root}/{path}", data, scratch=self.scratch_path(), exclusive=exclusive)

    def scratch_path(self) -> str:
        """A new local path from which `put_file` is cheap."""
        os.makedirs(f"{self.root}/scratch", exist_ok=True)
        return f"{self.root}/scratch/{uuid.uuid4().hex}.tmp"

    def put_file(self, path: str, scratch: str) -> None:
        atomic.move_into_place(scratch, f"{self.root}/{path}")

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(f"{self.root}/{folder}"))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def names_below(self, folder: str) -> list[str]:
        """The paths of the files in the folder's subfolders, from it."""
        return [f"{inner}/{name}" for inner in self.names(folder) for name in self.names(f"{folder}/{inner}")]

    def entries(self, folder: str = "") -> list[Entry]:
        found = []
        for at, _, names in os.walk(f"{self.root}/{folder}".rstrip("/")):
            for name in names:
                with suppress(FileNotFoundError):
                    info = os.stat(f"{at}/{name}")
                    found.append(Entry(paths.relative(f"{at}/{name}", self.root), info.st_size, info.st_mtime))
        return found

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self.root}/{path}")


class RemoteBlobs:
    """Each file is uploaded in one call, since a failed streamed write can leave a cut-off object."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._system, self._base = paths.filesystem(root)

    def get(self, path: str) -> bytes:
        return bytes(self._system.cat_file(f"{self._base}/{path}"))

    def exists(self, path: str) -> bool:
        return bool(self._system.exists(f"{self._base}/{path}"))

    @property
    def only_checks_first(self) -> bool:
        """Whether "create" is fsspec's stand-in, which looks for the file and then writes. Two writers can both win."""
        from fsspec import AbstractFileSystem

        return not self._system.async_impl and type(self._system).pipe_file is AbstractFileSystem.pipe_file

    def put(self, path: str, data: bytes | memoryview, *, exclusive: bool = False) -> None:
        try:
            self._system.pipe_file(f"{self._base}/{path}", bytes(data), mode="create" if exclusive else "overwrite")
        except OSError as error:
            # s3fs translates only AWS's own wording of a lost conditional write, and not that of a race between two.
            if exclusive and re.search("PreconditionFailed|ConditionalRequestConflict", str(error.__cause__)):
                raise FileExistsError(path) from error
            raise

    def scratch_path(self) -> str:
        import tempfile

        return os.path.join(tempfile.gettempdir(), f"groundscore-{uuid.uuid4().hex}.tmp")

    def put_file(self, path: str, scratch: str) -> None:
        self._system.put_file(scratch, f"{self._base}/{path}")

    def get_file(self, path: str, scratch: str) -> None:
        self._system.get_file(f"{self._base}/{path}", scratch)

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(paths.name(path) for path in self._system.ls(f"{self._base}/{folder}", detail=False))
        except FileNotFoundError:
            return []

    def names_below(self, folder: str) -> list[str]:
        top = f"{self._base}/{folder}"
        return [paths.relative(path, top) for path in self._system.find(top)]

    def entries(self, folder: str = "") -> list[Entry]:
        found = []
        for path, info in self._system.find(f"{self._base}/{folder}".rstrip("/"), detail=True).items():
            modified = info.get("LastModified") or self._system.modified(path)
            found.append(Entry(paths.relative(path, self._base), info["size"], modified.timestamp()))
        return found

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._system.rm_file(f"{self._base}/{path}")


Blobs = LocalBlobs | RemoteBlobs


def open_blobs(root: str) -> Blobs:
    return RemoteBlobs(root) if paths.is_url(root) else LocalBlobs(root)
