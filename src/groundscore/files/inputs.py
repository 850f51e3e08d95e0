"""Reading users' files while recording their stamps, so that a later run can tell whether anything changed."""

import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import IO, cast

import msgspec
import xxhash

from groundscore.core.errors import InputError
from groundscore.core.hashing import digest
from groundscore.core.stopping import pause
from groundscore.files import paths
from groundscore.files.s3_listings import shared_listings

_FOLDER = "folder"  # The stamp of any folder.
# A local file's size, and the times of its last write and its last change in nanoseconds. It finds one on each line.
_LOCAL_STAMP = re.compile(r"^\d+:(-?\d+):(-?\d+)$", re.MULTILINE)
# Where remote file systems say which version of a file they hold, the surest first.
_VERSION_KEYS = ("ETag", "etag", "blob_id", "md5Hash", "mtime", "LastModified", "created")

# (location, stamp) -> digest. A file is hashed once, however many models depend on it.
_known_digests: dict[tuple[str, str], str] = {}

Stamped = dict[str, tuple[str | None, str | None]]  # path -> stamp (None if absent), digest


class InputStamps(msgspec.Struct):
    """What one piece of work found. Paths inside the project are relative, so that it can move."""

    files: Stamped = {}
    listings: dict[str, str] = {}  # folder, ending in /** if its subfolders count -> digest of the names
    matches: dict[str, str] = {}  # a path whose last part is a glob -> digest of the names that fit

    def add(self, later: "InputStamps") -> None:
        """Take in what other work found. Where both saw a file, the earlier stamp stands."""
        hashed_since = {
            path: later.files[path]
            for path, (stamped, content) in self.files.items()
            if content is None and path in later.files and later.files[path][0] == stamped
        }
        # The first operand only keeps the order in which they were seen.
        self.files = self.files | later.files | self.files | hashed_since
        self.listings = later.listings | self.listings
        self.matches = later.matches | self.matches

    def contents(self) -> dict[str, str]:
        """What stands for each file's content: its digest, else its stamp."""
        return {
            path: content or stamped
            for path, (stamped, content) in self.files.items()
            if stamped and stamped != _FOLDER
        }

    def last_modified(self) -> float | None:
        """When a local file that was read was last written; None if there is none."""
        read = "\n".join([stamped for stamped, content in self.files.values() if stamped and content])
        latest_ns = max((int(modified) for modified, _ in _LOCAL_STAMP.findall(read)), default=None)
        return None if latest_ns is None else latest_ns / 1e9


def stamp(location: str, *, from_listings: bool = True) -> str | None:
    """Text that changes whenever the file may have; None if there is no such file."""
    try:
        if paths.is_url(location):
            listings = shared_listings() if from_listings else None
            if (info := listings.info(location) if listings else None) is None:
                system, path = paths.filesystem(location)
                info = system.info(path)
            if info["type"] == "directory":
                return _FOLDER
            # A file system that offers no version gets a random one, so that its files always look changed.
            version = next((info[key] for key in _VERSION_KEYS if info.get(key)), os.urandom(8).hex())
            return f"{info['size']}:{version}"
        found = os.stat(location)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        raise _unreadable(location, error) from error
    if stat.S_ISDIR(found.st_mode):
        return _FOLDER
    if not stat.S_ISREG(found.st_mode):
        raise InputError(f"{paths.shown(location)} is a pipe or a device. Save its content to a file first.")
    # The change time catches a copy that preserves both the size and the modification time.
    return f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"


def _unreadable(location: str, error: OSError) -> InputError:
    return InputError(f"{paths.shown(location)} cannot be read: {error.strerror or error}. Check the path.")


@contextmanager
def open_file(location: str) -> Iterator[IO[bytes]]:
    try:
        if paths.is_url(location):
            system, path = paths.filesystem(location)
            file = cast(IO[bytes], system.open(path, "rb"))
        else:
            file = open(location, "rb")  # noqa: SIM115
    except (FileNotFoundError, ValueError) as error:
        raise InputError(f"{paths.shown(location)} does not exist. Check the path.") from error
    except OSError as error:
        raise _unreadable(location, error) from error
    with file:
        yield file


def file_digest(location: str) -> str:
    hasher = xxhash.xxh3_128()
    with open_file(location) as file:
        while block := file.read(2**22):
            hasher.update(block)
    return hasher.hexdigest()


def _content_digest(location: str, stamped: str) -> str:
    if (location, stamped) not in _known_digests:
        _known_digests[location, stamped] = file_digest(location)
    return _known_digests[location, stamped]


def _remote_names(folder: str, *, deep: bool) -> list[str]:
    if (listings := shared_listings()) and (known := listings.names(folder, deep=deep)) is not None:
        return known
    system, path = paths.filesystem(folder)
    if not system.isdir(path):
        return []
    names = []
    for entry in system.find(path, detail=True).values() if deep else system.ls(path, detail=True):
        name = paths.relative(entry["name"], path)
        if name and not name.endswith("/"):  # Else it is an object that only marks a folder.
            names.append(f"{name}/" if entry["type"] == "directory" else name)
    return names


def list_files(folder: str, *, deep: bool) -> list[str]:
    """Sorted paths from `folder`, without hidden files. Unless `deep`, subfolders are listed and end in a slash."""
    names: list[str] = []
    if paths.is_url(folder):
        names = _remote_names(folder, deep=deep)
    else:
        for at, folders, files in os.walk(folder, followlinks=True):
            prefix = "" if at == folder else paths.relative(at.replace(os.sep, "/"), folder) + "/"
            names += [prefix + file for file in files]
            if not deep:
                names += [f"{name}/" for name in folders]
                break
            folders[:] = [name for name in folders if not name.startswith(".")]
    return sorted(name for name in names if not any(part.startswith((".", "__MACOSX")) for part in name.split("/")))


@dataclass
class Seen:
    """What the look for changes has just found, which the work that follows need not find out again."""

    files: Stamped = field(default_factory=dict)
    listings: dict[str, list[str]] = field(default_factory=dict)


class Files:
    """The way to every input file. Whatever is asked through it becomes a dependency of the result.

    Locations are absolute paths or fsspec URLs.
    """

    def __init__(self, root: str | None = None) -> None:
        """Without a project's `root` nothing is kept between runs, so files are not hashed."""
        self._root = root
        self._listed: dict[str, list[str]] = {}
        self._listed_elsewhere: dict[str, list[str]] = {}
        self._began = time.time()
        self.stamps = InputStamps()

    def portable(self, location: str) -> str:
        return paths.relative(location, self._root) if self._root else location

    def absolute(self, portable: str) -> str:
        return paths.resolve(portable, self._root)

    def location_of(self, stamped_path: str) -> str:
        """As `absolute`, but quicker, for the path of a file in `stamps`. Those need no tidying."""
        if ":" in stamped_path or self._root is None:
            return self.absolute(stamped_path)
        return stamped_path if stamped_path.startswith("/") else f"{self._root.rstrip('/')}/{stamped_path}"

    def _stamp(self, location: str) -> str | None:
        # The first stamp stands: a file that changes while it is read then looks stale to the next run.
        key = self.portable(location)
        if key not in self.stamps.files:
            self.stamps.files[key] = (stamp(location), None)
        return self.stamps.files[key][0]

    def is_file(self, location: str) -> bool:
        return self._stamp(location) not in (None, _FOLDER)

    def is_folder(self, location: str) -> bool:
        return self._stamp(location) == _FOLDER

    def size(self, location: str) -> int:
        return int(self._require(location).partition(":")[0])

    def list(self, folder: str, *, deep: bool = False) -> list[str]:
        """Sorted paths from `folder`. Unless `deep`, subfolders are listed too and end in a slash."""
        key = f"{self.portable(folder)}/**" if deep else self.portable(folder)
        if key not in self._listed:
            self._listed[key] = self._listed_elsewhere.get(key) or list_files(folder, deep=deep)
            self.stamps.listings[key] = digest(self._listed[key])
        return self._listed[key]

    def matching(self, folder: str, glob: str) -> Sequence[str]:
        """The sorted names of the folder's files that fit a glob. Unlike with `list`, others may come and go."""
        names = [name for name in list_files(folder, deep=False) if name == glob or fnmatchcase(name, glob)]
        self.stamps.matches.setdefault(self.portable(f"{folder}/{glob}"), digest(names))
        return names

    def digest(self, location: str) -> str:
        """The digest of the file's content."""
        stamped = self._require(location)
        content = _content_digest(location, stamped)
        self.stamps.files[self.portable(location)] = (stamped, content)
        return content

    @contextmanager
    def open(self, location: str, *, header_only: bool = False) -> Iterator[IO[bytes]]:
        self._require(location)
        # A remote file's ETag already stands for its content.
        if self._root and not header_only and not paths.is_url(location):
            self.digest(location)
        with open_file(location) as file:
            yield file

    def read(self, location: str) -> bytes:
        with self.open(location) as file:
            return file.read()

    def _require(self, location: str) -> str:
        stamped = self._stamp(location)
        if stamped is None:
            raise InputError(f"{paths.shown(location)} does not exist. Check the path.")
        if stamped == _FOLDER:
            raise InputError(f"{paths.shown(location)} is a folder, where a file is needed. Check the path.")
        return stamped

    def note_in(self, seen: Seen) -> None:
        seen.files |= self.stamps.files
        seen.listings |= self._listed

    def use_listings_of(self, seen: Seen) -> None:
        """Only a folder that is then asked for becomes a dependency, as it was when it was seen."""
        self._listed_elsewhere = seen.listings

    def remember(self, earlier: InputStamps) -> None:
        """Trust earlier digests of files whose stamps are still the same."""
        for path, (stamped, content) in earlier.files.items():
            if stamped and content:
                _known_digests[self.absolute(path), stamped] = content

    def first_change(self, earlier: InputStamps) -> str | None:
        """Say which input differs from its earlier stamp, if any. If none does, `self.stamps` has fresh stamps."""
        self.remember(earlier)
        for pattern, names in earlier.listings.items():
            folder = pattern.removesuffix("/**")
            if digest(self.list(self.absolute(folder), deep=folder != pattern)) != names:
                return f"files were added to or removed from {folder}"
        for pattern, names in earlier.matches.items():
            folder, _, glob = self.absolute(pattern).rpartition("/")
            if digest(self.matching(folder, glob)) != names:
                return f"other files match {pattern}"
        for path, (before, content) in earlier.files.items():
            location = self.absolute(path)
            now = self._stamp(location)
            if now != before and paths.is_url(location):  # A server may spell a version differently in its listings.
                now = stamp(location, from_listings=False)
            if now == before:
                self.stamps.files[self.portable(location)] = (now, content)
            elif now is None or before is None:
                return f"{path} {'is gone' if now is None else 'is new'}"
            elif content is None or now == _FOLDER or self.digest(location) != content:
                return f"{path} changed"
        return None

    def still_changing(self, quiet_s: float) -> str | None:
        """Wait until all that was read has had `quiet_s` to change, and say what did."""
        changes = []
        for stamped, _ in self.stamps.files.values():
            if stamped and stamped != _FOLDER:
                times = _LOCAL_STAMP.fullmatch(stamped)
                # A remote clock is not to be trusted, so there the wait counts from when reading began.
                changes.append(int(times[2]) / 1e9 if times else self._began)
        quiet_from = max(changes, default=self._began) + quiet_s
        pause(min(quiet_s, max(0.0, quiet_from - time.time())))
        return Files(self._root).first_change(self.stamps)
