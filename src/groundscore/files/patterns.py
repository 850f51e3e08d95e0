"""Path patterns: globs, and `{name}` captures as in the inbox."""

import fnmatch
import re
from functools import lru_cache

from groundscore.files.inputs import Files

_CAPTURE = re.compile(r"\{(\w+)\}")
_SPECIAL = re.compile(r"(\{\w+\}|\*\*/|\*|\?|\[[^\]/]+\])")


def is_glob(location: str) -> bool:
    return bool(re.search(r"[*?]|\[[^\]/]+\]", location))


def captures(pattern: str) -> list[str]:
    return list(dict.fromkeys(_CAPTURE.findall(pattern)))


def _to_regex(segment: str, known: dict[str, str]) -> re.Pattern[str]:
    """The regex for one part of a path. `known` captures stand for their values, and a repeated one for its first."""
    return _compiled(segment, tuple((name, value) for name, value in known.items() if f"{{{name}}}" in segment))


@lru_cache(maxsize=256)
def _compiled(segment: str, known_items: tuple[tuple[str, str], ...]) -> re.Pattern[str]:
    """An inbox asks for the same few in each of its folders."""
    known = dict(known_items)
    parts, opened = [], set()
    for place, piece in enumerate(_CAPTURE.split(segment)):
        if place % 2 == 0:
            # The glob between two captures must not end the match. Python 3.14 spells that anchor in lower case.
            parts.append(fnmatch.translate(piece).removesuffix(r"\Z").removesuffix(r"\z"))
        elif piece in known:
            parts.append(re.escape(known[piece]))
        elif piece in opened:
            parts.append(f"(?P={piece})")
        else:
            parts.append(f"(?P<{piece}>.+?)")
            opened.add(piece)
    try:
        return re.compile("".join(parts), re.DOTALL)
    except re.error:  # Braces round something that is no name, as in "run{1}".
        return re.compile(re.escape(segment))


def find(files: Files, pattern: str, known: dict[str, str] | None = None) -> list[tuple[str, dict[str, str]]]:
    """The files and folders that match, in order, with the captures of each. `known` fixes some captures."""
    if not _SPECIAL.search(pattern):
        return [(pattern, dict(known or {}))] if files.is_file(pattern) or files.is_folder(pattern) else []
    folder = fixed_folder(pattern)
    return _descend(files, folder, pattern[len(folder) + 1 :].split("/"), dict(known or {}))


def fixed_folder(pattern: str) -> str:
    """The deepest folder that a pattern names without a wildcard or a capture."""
    return _SPECIAL.split(pattern)[0].rpartition("/")[0]


def _descend(files: Files, folder: str, segments: list[str], known: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    segment, *rest = segments
    names = files.list(folder or "/")
    if segment == "**":
        deeper = [_descend(files, f"{folder}/{name[:-1]}", segments, known) for name in names if name.endswith("/")]
        return [match for found in [_descend(files, folder, rest or ["*"], known), *deeper] for match in found]
    # A folder whose own name looks like a pattern, such as "why?", is taken literally.
    if rest and f"{segment}/" in names and not _SPECIAL.fullmatch(segment):
        return _descend(files, f"{folder}/{segment}", rest, known)
    regex, found = _to_regex(segment, known), []
    for name in names:
        match = regex.fullmatch(name.rstrip("/"))
        if match or name.rstrip("/") == segment:
            path, captured = f"{folder}/{name.rstrip('/')}", known | (match.groupdict() if match else {})
            if not rest:
                found.append((path, captured))
            elif name.endswith("/"):
                found += _descend(files, path, rest, captured)
    return found
