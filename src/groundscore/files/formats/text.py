"""Text files as people save them, gzipped or not, in pieces of UTF-8."""

import gzip
import io
import re
import zlib
from collections.abc import Generator, Iterator
from typing import IO, Any

import pydantic_core

from groundscore.core import limits
from groundscore.core.errors import BadValue, InputError
from groundscore.files import paths
from groundscore.files.encodings import Decoder
from groundscore.files.inputs import Files

BLOCK_BYTES = 8 * 2**20
_START_BYTES = 2**18
_GZIP = b"\x1f\x8b"
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# An escaped backslash, a surrogate pair, or half of one. The first two only keep the third from matching within them.
_ESCAPES = re.compile(rb"(\\\\|\\u(?i:d[89ab]..)\\u(?i:d[c-f]..))|\\u(?i:d[89a-f][0-9a-f]{2})")


def check_unpacked(size: int, packed_size: int, location: str, remedy: str) -> None:
    if size > limits.unpacked_bytes(packed_size):
        raise InputError(
            f"{paths.shown(location)} unpacks to over {limits.DECOMPRESSION_RATIO} times its size, "
            f"which is the limit. If that is right, {remedy}."
        )


def _unzipped(file: IO[bytes], location: str, size: int) -> Iterator[bytes]:
    file.seek(0)
    stream, unpacked = gzip.GzipFile(fileobj=file), 0
    try:
        while block := stream.read(BLOCK_BYTES):
            unpacked += len(block)
            check_unpacked(unpacked, size, location, "unpack it first")
            yield block
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{paths.shown(location)}: the gzip data is damaged ({error}). Copy it again.") from error


def _next_block_size(file: IO[bytes]) -> int:
    """Up to the end of a line where that is cheap to find, since such a block is passed on without being copied."""
    if not isinstance(file, io.BufferedReader):
        return BLOCK_BYTES
    start = file.tell()
    file.seek(start + BLOCK_BYTES)
    size = BLOCK_BYTES + len(file.readline(BLOCK_BYTES // 64))
    file.seek(start)
    return size


def _unpacked(file: IO[bytes], location: str, size: int) -> Iterator[bytes]:
    zipped = file.read(2) == _GZIP
    file.seek(0)
    if not zipped:
        return iter(lambda: file.read(_next_block_size(file)), b"")
    # Rows take far more memory than their text, so a file that starts like a bomb is measured before any is read.
    trial = _unzipped(file, location, size)
    if len(next(trial, b"")) * 4 > file.tell() * limits.DECOMPRESSION_RATIO:
        for _ in trial:
            pass
    return _unzipped(file, location, size)


def blocks(files: Files, location: str, decoder: Decoder) -> Generator[bytes, None, None]:
    """The file in pieces of UTF-8, unzipped, and without a byte-order mark."""
    with files.open(location) as file:
        yield from decoder.to_utf8(_unpacked(file, location, files.size(location)), paths.shown(location))


def start_of(files: Files, location: str, decoder: Decoder) -> bytes:
    """Enough of a file to look for ASCII words in. It need not be text at all."""
    with files.open(location) as file:
        start = file.read(_START_BYTES)
        if start.startswith(_GZIP):
            file.seek(0)
            start = next(_unpacked(file, location, files.size(location)), b"")[:_START_BYTES]
        return decoder.roughly(start)


def _first_line_length(piece: bytes) -> int:
    return min(end for end in (piece.find(b"\n"), piece.find(b"\r"), len(piece)) if end >= 0)


def whole_lines(pieces: Iterator[bytes], location: str) -> Iterator[bytes]:
    """The same bytes, cut only after line ends."""
    rest = b""
    for piece in pieces:
        may_be_too_long = len(rest) + len(piece) > limits.ROW_BYTES
        if may_be_too_long and len(rest) + _first_line_length(piece) > limits.ROW_BYTES:
            raise InputError(
                f"{paths.shown(location)} has a line past the limit of {limits.ROW_BYTES // 2**20} MB. "
                "Write one row per line."
            )
        # A carriage return at the very end may be half of a line end.
        cut = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
        if cut:
            yield b"".join((rest, memoryview(piece)[:cut])) if rest else piece[:cut]
            rest = piece[cut:]
        else:
            rest += piece
    if rest:
        yield rest


def nests_deeply(value: object, depth: int = limits.NESTING) -> bool:
    """Whether lists and objects lie within each other to over `depth` levels."""
    if depth < 1:
        return True
    if not isinstance(value, dict | list | tuple):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return any(nests_deeply(item, depth - 1) for item in inner if isinstance(item, dict | list | tuple))


def check_nesting(value: object) -> None:
    if nests_deeply(value):
        raise BadValue(f"it is nested past the limit of {limits.NESTING} levels")


def read_all(pieces: Iterator[bytes], location: str) -> bytearray:
    data = bytearray()
    for piece in pieces:
        data += piece
        if len(data) > limits.DOCUMENT_BYTES:
            raise InputError(
                f"{paths.shown(location)} is past the limit of {limits.DOCUMENT_BYTES // 2**30} GB for one JSON "
                "document. Save it as JSON Lines or Parquet."
            )
    return data


class InvalidJson(ValueError):
    """Text that is not JSON. The line and the column count from 1, and the column counts bytes."""

    def __init__(self, reason: str, line: int, column: int) -> None:
        super().__init__(reason, line, column)
        self.reason, self.line, self.column = reason, line, column


def _without_half_surrogates(data: bytes | bytearray) -> bytes | bytearray:
    """A reply that was cut inside an emoji holds one. The parser refuses it, so a question mark takes its place."""
    if not _SURROGATE.search(data):
        return data
    return _ESCAPES.sub(lambda escape: escape[1] or rb"\u003f", data)


def parse_json(data: bytes | bytearray | str) -> Any:
    """Any JSON, with the bare NaN and Infinity that Python writes. Raises `InvalidJson`, or `BadValue` past a limit."""
    encoded = data.encode(errors="replace") if isinstance(data, str) else data
    try:
        return pydantic_core.from_json(_without_half_surrogates(encoded), cache_strings="keys")
    except ValueError as error:
        # The parser gives its cause and place only as text.
        found = re.fullmatch(r"(.*) at line (\d+) column (\d+)", str(error))
        reason, line, column = (found[1], int(found[2]), int(found[3])) if found else (str(error), 1, 1)
        if reason == "recursion limit exceeded":
            raise BadValue(f"it is nested past the limit of {limits.NESTING} levels") from None
        if reason == "number out of range":
            raise BadValue("it holds a number of thousands of digits") from None
        raise InvalidJson(reason, line, max(column, 1)) from None


def parse_document(data: bytes | bytearray, location: str) -> Any:
    try:
        return parse_json(data)
    except InvalidJson as error:
        raise InputError(
            f"{paths.shown(location)}, line {error.line}, column {error.column}: not valid JSON ({error.reason}). "
            "Mend it there, or copy the file again if it was cut off."
        ) from error
    except BadValue as error:
        raise InputError(f"{paths.shown(location)}: {error}. Check that this is the right file.") from error


def read_json(files: Files, location: str, decoder: Decoder) -> Any:
    return parse_document(read_all(blocks(files, location, decoder), location), location)
