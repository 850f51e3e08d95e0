"""What may stand for a column in a map: a dotted path, several columns joined by +, or the row's position."""

from collections.abc import Iterable, Mapping
from typing import Any

from groundscore.core.errors import BadValue, excerpt, first_few
from groundscore.files.rows import column_name

POSITION = "@position"


def joined_parts(source: str) -> list[str]:
    """The parts of `a+b`. A plus that ends a name, as in `refcoco+.box`, joins nothing."""
    parts = [part.strip() for part in source.split("+")]
    return parts if all(part and not part.startswith(".") for part in parts) else [source]


def beginnings(path: str) -> list[str]:
    """All that the first key of a path could be, longest first, since keys may hold dots themselves."""
    ends = [at for at, character in enumerate(path) if character == "."]
    return [path, *(path[:end] for end in reversed(ends))]


def columns_named(source: str) -> list[str]:
    """Every column that a map's entry may read, starting with the one of that very name."""
    return list(dict.fromkeys([source, *(name for part in joined_parts(source) for name in beginnings(part))]))


def first_key(path: str, keys: Iterable[Any]) -> tuple[list[Any], str]:
    """The spellings among `keys` of the key that the path starts with, and the rest of the path."""
    folded = [(column_name(key), key) for key in keys]
    for start in beginnings(path):
        name = column_name(start)
        if spellings := [key for known, key in folded if known == name]:
            return spellings, path[len(start) + 1 :]
    return [], path


def first_index(path: str) -> tuple[int | None, str]:
    """The place in a list that the path starts with, where -1 is the last, and the rest of the path."""
    start, _, rest = path.partition(".")
    is_number = start.removeprefix("-").isdecimal() and len(start) < 10
    return (int(start) if is_number else None), rest


def step(value: Any, path: str) -> tuple[Any, str] | None:
    """What the path's first key selects in a list or an object, and the rest of the path. None if it is absent."""
    if isinstance(value, Mapping):
        spellings, rest = first_key(path, value)
        values = [value[key] for key in spellings if value[key] is not None]
        if any(repr(other) != repr(values[0]) for other in values[1:]):
            raise BadValue(f"the keys {first_few(list(map(excerpt, spellings)))} differ only in case")
        return (next(iter(values), None), rest) if spellings else None
    index, rest = first_index(path)
    if isinstance(value, list | tuple) and index is not None and -len(value) <= index < len(value):
        return value[index], rest
    return None


def described(value: Any) -> str:
    """What a path could select in the value, for messages."""
    if isinstance(value, Mapping) and value:
        return f"has the keys {first_few(list(map(str, value)), 20)}"
    if isinstance(value, list | tuple) and value:
        return f"is a list of {len(value):,}, counted from 0"
    return "is empty" if value is None or isinstance(value, Mapping | list | tuple) else f"is {excerpt(value)}"
