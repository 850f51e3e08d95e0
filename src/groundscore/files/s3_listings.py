"""Answering many questions about files on S3 from a few listings. One page of a listing describes 1,000 files."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from groundscore.files import paths

# A page takes about as long as this many single requests. So a huge folder, of which few files are wanted, at most
# doubles the wait.
_QUESTIONS_PER_PAGE = 8
# Other URLs may name a version, or another key than they spell.
_PLAIN_URL = re.compile(r"s3:/(/[^/?]+)+")


@dataclass
class _Progress:
    """How far a folder has been listed."""

    questions: int = 0
    next_page: str | None = None


class Listings:
    """What is known of S3 at about one moment. Where it cannot answer, the caller asks the server itself."""

    def __init__(self) -> None:
        self._files: dict[str, dict[str, Any]] = {}
        self._children: dict[str, set[str]] = {}  # The names in each folder. Those of subfolders end in a slash.
        self._complete: set[str] = set()  # The folders that were listed to their end, with all below them.
        self._progress: dict[str, _Progress] = {}
        self._last_asked: dict[str, str] = {}  # By bucket.
        self._refused: set[str] = set()

    def info(self, url: str) -> dict[str, Any] | None:
        """As fsspec's `info`, which raises `FileNotFoundError` for what is known to be absent."""
        folder = paths.parent(url)
        if url not in self._files and not self._is_listed(folder):
            self._list_around(url)
        if url in self._files:
            return self._files[url]
        if not _PLAIN_URL.fullmatch(url) or not self._is_listed(folder):
            return None
        if url not in self._children:
            raise FileNotFoundError(url)
        return {"type": "directory"}

    def names(self, folder: str, *, deep: bool) -> list[str] | None:
        """The paths from `folder`, in no order. Unless `deep`, subfolders are listed and end in a slash."""
        if not self._is_listed(folder):
            self._list_around(folder)
        if not _PLAIN_URL.fullmatch(folder) or not self._is_listed(folder):
            return None
        return list(self._files_below(folder) if deep else self._children.get(folder, ()))

    def _files_below(self, folder: str) -> Iterator[str]:
        for name in self._children.get(folder, ()):
            if name.endswith("/"):
                yield from (name + below for below in self._files_below(f"{folder}/{name[:-1]}"))
            else:
                yield name

    def _is_listed(self, folder: str) -> bool:
        while folder not in self._complete and folder.count("/") > 2:
            folder = paths.parent(folder)
        return folder in self._complete

    def _list_around(self, url: str) -> None:
        """Go on listing the folder that holds both this and what was asked for last, as more is likely to be there."""
        if not _PLAIN_URL.fullmatch(url):
            return
        path = url.removeprefix("s3://")
        bucket = path.partition("/")[0]
        earlier, self._last_asked[bucket] = self._last_asked.get(bucket, path), path
        folder = f"s3://{posixpath.commonpath([earlier, path])}"
        if earlier == path or folder in self._refused:
            return
        progress = self._progress.setdefault(folder, _Progress())
        if progress.questions % _QUESTIONS_PER_PAGE == 0:
            try:
                self._read_page(folder, progress)
            except OSError:  # One may be allowed to read files, and not to list what lies around them.
                self._refused.add(folder)
        progress.questions += 1

    def _read_page(self, folder: str, progress: _Progress) -> None:
        # fsspec's own `find` cannot be stopped after a page.
        system, path = paths.filesystem(folder)
        bucket, _, prefix = f"{path}/".partition("/")
        further = {"ContinuationToken": progress.next_page} if progress.next_page else {}
        page = system.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **further)
        for found in page.get("Contents", []):
            url = f"s3://{bucket}/{found['Key']}"
            if not url.endswith("/"):  # Else it only marks a folder.
                self._files[url] = found | {"type": "file", "size": found["Size"]}
            self._note_in_its_folders(url)
        progress.next_page = page.get("NextContinuationToken")
        if not page.get("IsTruncated"):
            self._complete.add(folder)

    def _note_in_its_folders(self, url: str) -> None:
        folder, _, name = url.rpartition("/")
        while folder.count("/") >= 2 and name not in self._children.setdefault(folder, set()):
            if name:
                self._children[folder].add(name)
            folder, name = paths.parent(folder), f"{paths.name(folder)}/"


_shared: ContextVar[Listings | None] = ContextVar("listings", default=None)


@contextmanager
def sharing_listings() -> Iterator[None]:
    """Within the block, this thread may not see what changes on S3 meanwhile."""
    token = _shared.set(Listings())
    try:
        yield
    finally:
        _shared.reset(token)


def shared_listings() -> Listings | None:
    return _shared.get()
