"""Paths that name a mask file per sample or per instance, as `out/{id}_mask_{n}.png` does."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from groundscore.core.errors import InputError
from groundscore.files import paths, patterns
from groundscore.files.inputs import Files

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif")
ARRAY_SUFFIXES = (".npy", ".npz", ".pt", ".pth")
MASK_SUFFIXES = (*IMAGE_SUFFIXES, *ARRAY_SUFFIXES)
# What each capture matches. An id may hold any character, slashes too.
_CAPTURES = {"id": ".+", "n": "[0-9]+"}
# As in {id:012d}, a number after leading zeros that the id does not have.
_PADDED = re.compile(r"(id|n):0\d+d")

_BRACES = re.compile(r"\{([^{}/]*)\}")
# It also finds the likely slips, such as {ID} and {id:s}, so that they get an error of their own.
_OWN_CAPTURE = re.compile(r"\{(id|n)(:[^{}/]*)?\}", re.IGNORECASE)


class MaskFile(NamedTuple):
    name: str  # Its path from the folder.
    id: str
    number: int | None  # Of the instance, if the pattern has {n}.


def is_mask_pattern(location: str) -> bool:
    """The suffix decides, since an inbox of rows may have captures of these names, which are its models' tags."""
    return bool(_OWN_CAPTURE.search(location)) and paths.suffix(location) in MASK_SUFFIXES


def split(pattern: str) -> tuple[str, str]:
    """The folder above the first {id} or {n}, and the rest."""
    first = _OWN_CAPTURE.search(pattern)
    assert first is not None
    folder, slash, _ = pattern[: first.start()].rpartition("/")
    return folder, pattern[len(folder + slash) :]


def problem_of(pattern: str) -> str | None:
    """Why a file's path would not give exactly one id and number; None if it does."""
    rest = split(pattern)[1]
    names = list(map(_capture_name, _BRACES.findall(rest)))
    if others := [name for name in names if name not in _CAPTURES]:
        return f"{{{others[0]}}} cannot stand in or below the name that holds the id. Use only {{id}} and {{n}} there"
    if "id" not in names:
        return "it has {n} but no {id}. Put {id} where the sample's id stands"
    if re.search(r"[*?]", rest):
        return "a wildcard could match a part of an id. Keep it to the folders above, and number instances with {n}"
    if re.search(r"\}[0-9]*\{", rest):
        return "nothing shows where an id ends and a number begins. Name the files as in {id}_{n}.png"
    return None


class MaskPattern:
    """A pattern's files. Wildcards may stand in the folders above the id, as where each rank has its own."""

    def __init__(self, files: Files, pattern: str) -> None:
        if problem := problem_of(pattern):
            raise InputError(f"{paths.shown(pattern)}: {problem}.")
        self._files, self._pattern = files, pattern
        self._folder, self._rest = split(pattern)
        stem, suffix = posixpath.splitext(self._rest)
        self.suffix = suffix.lower()
        self._stem = _to_regex(stem)

    def folders(self) -> list[str]:
        if self._files.is_folder(self._folder or "/"):
            return [self._folder or "/"]
        if others := patterns.captures(paths.shown(self._folder)):
            raise InputError(
                f"{paths.shown(self._pattern)}: {{{others[0]}}} has no value here. Write the folder's name there."
            )
        return [path for path, _ in patterns.find(self._files, self._folder) if self._files.is_folder(path)]

    def names_in(self, folder: str, *, ids_have_slashes: bool) -> list[str]:
        """All files that could match. Subfolders may hold much else, so they are listed only where they can matter."""
        names = self._files.list(folder, deep=ids_have_slashes or "/" in self._rest)
        return [name for name in names if not name.endswith("/")]

    def matches(self, names: list[str], suffixes: tuple[str, ...]) -> Iterator[MaskFile]:
        """Those that fit the pattern and end in one of these suffixes."""
        for name in names:
            stem, suffix = posixpath.splitext(name)
            if suffix.lower() in suffixes and (match := self._stem.fullmatch(stem)):
                number = match.groupdict().get("n")
                yield MaskFile(name, match["id"], None if number is None else int(number))

    def has_files(self) -> bool:
        for ids_have_slashes in (False, True):
            for folder in self.folders():
                if any(self.matches(self.names_in(folder, ids_have_slashes=ids_have_slashes), (self.suffix,))):
                    return True
        return False


def _capture_name(piece: str) -> str:
    return padded[1] if (padded := _PADDED.fullmatch(piece)) else piece


def _to_regex(stem: str) -> re.Pattern[str]:
    """A repeated capture, as in {id}/{id}_{n}, must have the same value each time."""
    parts, opened = [], set()
    for place, piece in enumerate(_BRACES.split(stem)):
        if place % 2 == 0:
            parts.append(re.escape(piece))
            continue
        name = _capture_name(piece)
        zeros, value = ("", _CAPTURES[name]) if name == piece else ("0*", "0|[1-9][0-9]*")
        parts.append(f"{zeros}(?P={name})" if name in opened else f"{zeros}(?P<{name}>{value})")
        opened.add(name)
    return re.compile("".join(parts), re.DOTALL)
