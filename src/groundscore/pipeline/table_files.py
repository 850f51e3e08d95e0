"""The files of saved tables: where they go, and whether one may be replaced."""

import os
import re
from collections.abc import Collection

from groundscore.core.errors import InputError
from groundscore.core.hashing import digest_bytes
from groundscore.files import paths
from groundscore.files.atomic import write_whole
from groundscore.project.project import Project

_OUTPUTS = {".tex": "latex", ".md": "markdown", ".csv": "csv", ".json": "json", ".txt": "text"}
_FOLDER = "tables"
# These formats have comments, so a file can show by itself that it is as groundscore left it, as in a fresh clone.
_COMMENTS = {"latex": "% {}\n", "markdown": "<!-- {} -->\n"}
_NOTICE = "Written by groundscore run, which no longer refreshes it once it is edited. Checksum: "


def table_files(project: Project, name: str) -> list[str]:
    """The absolute paths that a saved table is written to."""
    to = project.settings.tables[name].to
    if not to and not re.fullmatch(r"\w[\w .+-]*", name):
        raise InputError("its name cannot be that of a file. Use letters, digits, - and _, or give it a `to`.")
    files = list(dict.fromkeys(paths.resolve(one, project.root) for one in to or [f"{_FOLDER}/{name}.tex"]))
    for file in files:
        if paths.is_url(file):
            raise InputError(f"{file} is not on this machine. Give `to` a local path.")
        if not output_of(file):
            raise InputError(f"{paths.shown(file)} is of no known format. End `to` in one of {', '.join(_OUTPUTS)}.")
    return files


def output_of(file: str) -> str:
    """Empty if it is of no known format."""
    return _OUTPUTS.get(os.path.splitext(file)[1].lower(), "")


def read_table_file(file: str) -> bytes | None:
    """None if there is no such file. Git may have changed its line ends, which is no edit."""
    try:
        with open(file, "rb") as opened:
            return opened.read().replace(b"\r\n", b"\n")
    except FileNotFoundError:
        return None


def file_content(table: str, output: str) -> bytes:
    body = f"{table}\n".encode(errors="replace").replace(b"\r\n", b"\n")
    return _first_line(body, output) + body


def _first_line(body: bytes, output: str) -> bytes:
    return _COMMENTS.get(output, "").format(_NOTICE + digest_bytes(body)[:12]).encode()


def is_replaceable(content: bytes | None, output: str, written_before: Collection[str]) -> bool:
    """Whether nobody's work would be lost. `written_before` has the digests of what runs have written there."""
    if not content or digest_bytes(content) in written_before:
        return True
    first, line_end, body = content.partition(b"\n")
    return first + line_end == _first_line(body, output)


def write_table_file(file: str, content: bytes) -> None:
    # A link into the paper's folder stays a link.
    write_whole(paths.resolve(os.path.realpath(file)), content)
