"""What an earlier run made of mask files and of photos' headers, so that only those that changed are opened again."""

import threading
from collections.abc import Callable

import msgspec

from groundscore.core.errors import InputError
from groundscore.files.inputs import Files, Stamped, stamp
from groundscore.files.s3_listings import sharing_listings
from groundscore.geometry.masks import Mask

# Their masks are all held in memory. Files beyond this are decoded each time.
_MOST_BYTES = 256 * 2**20
# Saving writes them all, so a few new ones are rather decoded again by the next run.
_FEWEST_WORTH_SAVING = 100


class Findings(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """All that one mask file adds to the warnings about its model or its benchmark."""

    passes_the_cut: bool = False
    has_negative_values: bool = False
    oddities: tuple[str, ...] = ()
    below_cut: tuple[float, float] | None = None  # Its highest value and the cut, if it is empty for that reason.
    size_doubts: tuple[tuple[str, str], ...] = ()


class DecodedMasks(msgspec.Struct, frozen=True, array_like=True, gc=False, tag=0):
    options: str  # What the file was read with,
    image_hw: tuple[int, int]  # and for an image of which size.
    masks: tuple[Mask, ...]
    steps: tuple[str, ...]
    are_listed: bool
    findings: Findings


class PhotoSizes(msgspec.Struct, frozen=True, array_like=True, gc=False, tag=1):
    displayed_wh: tuple[int, int]
    stored_wh: tuple[int, int]


class DecodedFile(msgspec.Struct, frozen=True, array_like=True, gc=False):
    path: str  # From the project's folder.
    stamp: str | None
    digest: str | None
    content: DecodedMasks | PhotoSizes

    @property
    def mask_bytes(self) -> int:
        return sum([len(mask.counts) for mask in self.content.masks]) if isinstance(self.content, DecodedMasks) else 0


# By the folder that relative paths start from, and then by the path as a cell spells it.
ByFolder = dict[str, dict[str, DecodedFile]]


class DecodedFiles:
    """Those of one benchmark or unit. Threads may share it."""

    def __init__(self, files: Files, load: Callable[[], ByFolder], seen: Stamped) -> None:
        """`seen` holds files that this run has looked at already."""
        self._files, self._load, self._seen = files, load, seen
        self._earlier: ByFolder | None = None
        self._used: ByFolder = {}
        self._lock = threading.Lock()
        self._new_files = self._new_bytes = 0

    def unchanged_in(self, folder: str) -> dict[str, DecodedFile]:
        """They are loaded when first asked for, since most benchmarks and models have no such files."""
        if self._earlier is None:
            with self._lock, sharing_listings():
                if self._earlier is None:
                    self._earlier = {
                        place: {name: file for name, file in known.items() if self._is_unchanged(file)}
                        for place, known in self._load().items()
                    }
        return self._earlier.get(folder, {})

    def _is_unchanged(self, file: DecodedFile) -> bool:
        if seen := self._seen.get(file.path):
            return seen[0] == file.stamp
        try:
            return stamp(self._files.location_of(file.path)) == file.stamp
        except InputError:  # Reading it says what is wrong.
            return False

    def reuse(self, folder: str, by_name: dict[str, DecodedFile]) -> None:
        """The result then depends on these files, as if they had been read."""
        stamps = self._files.stamps.files
        for file in by_name.values():
            earlier_stamp, digest = stamps.setdefault(file.path, (file.stamp, file.digest))
            if digest is None and earlier_stamp == file.stamp:
                stamps[file.path] = (file.stamp, file.digest)
        with self._lock:
            self._used.setdefault(folder, {}).update(by_name)

    def add(self, folder: str, name: str, location: str, content: DecodedMasks | PhotoSizes) -> None:
        """For a file that has just been read."""
        path = self._files.portable(location)
        file = DecodedFile(path, *self._files.stamps.files[path], content)
        # The name of a file need not be valid text, and then cannot be saved.
        if self._new_bytes < _MOST_BYTES and f"{folder}{name}{path}".isprintable():
            with self._lock:
                if name not in self._used.get(folder, {}):
                    self._new_files += 1
                    self._new_bytes += file.mask_bytes
                self._used.setdefault(folder, {})[name] = file

    def to_save(self) -> ByFolder | None:
        """Those that this run used, as far as there is room. None if that would gain little."""
        if self._new_files < _FEWEST_WORTH_SAVING:
            return None
        kept: ByFolder = {}
        room = _MOST_BYTES
        for folder, used in self._used.items():
            for name, file in used.items():
                room -= file.mask_bytes
                if room >= 0:
                    kept.setdefault(folder, {})[name] = file
        return kept
