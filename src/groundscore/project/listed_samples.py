"""The files of ids that `--where` names: `hard.txt`, `NOT @hard.txt` or `sample_id IN @'my list.txt'`.

Python reads each file, and the SQL sees only a column that says which samples it lists.
"""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from groundscore.core.errors import InputError, first_few, plural
from groundscore.files import paths
from groundscore.files.id_lists import read_ids
from groundscore.files.inputs import Files
from groundscore.project.sample_filters import FILE_NAME
from groundscore.scoring.benchmark import Benchmark

_MENTION = re.compile(r"""@(?:'([^']+)'|"([^"]+)"|([^\s(),]+))""")
_ID_IN = re.compile(r"""(?:\bsample_id|"sample_id")\s+(?P<negated>NOT\s+)?IN\s*(?P<opened>\(\s*)?$""", re.IGNORECASE)
_OTHER_IN = re.compile(r"\bIN\s*\(?\s*$", re.IGNORECASE)


class PlainCondition(NamedTuple):
    """A condition with a column in the place of each file."""

    sql: str
    files: dict[str, str]  # The location of the file behind each such column.


def without_files(where: str, columns: Collection[str], folder: str) -> PlainCondition:
    """`folder` is the project's. `columns` are names that keep their meaning in SQL, where `@width` is `abs(width)`."""
    whole = where.strip()
    if location := _file_named(whole.removeprefix("@"), columns, folder, is_marked=whole.startswith("@")):
        return PlainCondition('"@file"', {"@file": location})
    files: dict[str, str] = {}
    done = 0
    while mention := _next_mention(where, done):
        done = mention.start() + 1
        name = mention[1] or mention[2] or mention[3]
        if location := _file_named(name, columns, folder, is_marked=True, is_quoted=bool(mention[1])):
            column = f"@file {len(files)}"
            files[column] = location
            before, after = _with_column(where[: mention.start()], f'"{column}"', where[mention.end() :])
            where, done = before + after, len(before)
    return PlainCondition(where, files)


def _next_mention(sql: str, start: int) -> re.Match[str] | None:
    """The first `@` from `start` on that is outside strings and comments, with the name that follows it."""
    import duckdb

    if "@" not in sql[start:]:
        return None
    encoded = sql.encode()
    for offset, _ in duckdb.tokenize(sql):
        if encoded.startswith(b"@", offset):
            place = len(encoded[:offset].decode())
            if place >= start and (mention := _MENTION.match(sql, place)):
                return mention
    return None


def _with_column(before: str, column: str, after: str) -> tuple[str, str]:
    """The text up to the end of the column that stands for a file, and the rest."""
    membership = _ID_IN.search(before)
    if membership and (not membership["opened"] or after.lstrip().startswith(")")):
        test = f"(NOT {column})" if membership["negated"] else column
        return f"{before[: membership.start()]} {test}", after.lstrip()[1:] if membership["opened"] else after
    if _OTHER_IN.search(before):
        raise InputError("--where: a file lists samples by id. Write `sample_id IN @FILE`, or just `@FILE`.")
    return f"{before} {column}", after


def _file_named(
    name: str, columns: Collection[str], folder: str, *, is_marked: bool, is_quoted: bool = False
) -> str | None:
    """The location of the file of this name, or None if the text is SQL."""
    looks_like_a_file = is_quoted or FILE_NAME.fullmatch(name)
    if not name or (name.lower() in columns and not is_quoted):
        return None
    if paths.is_url(name):
        return paths.resolve(name) if is_marked and looks_like_a_file else None
    # A saved table names its file from the project's folder, and a command from the working folder.
    places = dict.fromkeys([paths.resolve(name), paths.resolve(name, folder)])
    found = [place for place in places if os.path.isfile(place)]
    if len(found) == 2 and not os.path.samefile(*found):
        raise InputError(f"--where: {name} could be {found[0]} or {found[1]}. Give its full path.")
    if not found and looks_like_a_file:
        raise InputError(f"--where: there is no file {' or '.join(places)}. It should list one id a line.")
    return found[0] if found else None


def listed_samples(benchmark: Benchmark, location: str, warnings: list[str]) -> pl.Series:
    """Whether the file lists each of the benchmark's samples."""
    ids = pl.Series(read_ids(Files(), location, warnings), dtype=pl.String)
    known, shown = benchmark.tags["sample_id"], paths.shown(location)
    if ids.is_empty():
        raise InputError(f"{shown} lists no id. Write one on each line.")
    strangers = ids.filter(~ids.is_in(known.implode()))
    examples = first_few(strangers.head(5).to_list(), total=len(strangers))
    if len(strangers) == len(ids):
        raise InputError(
            f"{shown}: none of its ids ({examples}) is a sample of {benchmark.name}, "
            f"whose ids are like {first_few(known.head(3).to_list())}."
        )
    if len(strangers):
        warnings.append(f"{shown} lists {plural(len(strangers), 'id')} that {benchmark.name} lacks: {examples}")
    return known.is_in(ids.implode())
