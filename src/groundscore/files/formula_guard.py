"""The apostrophe that keeps a spreadsheet from computing a cell that starts with `=`, `+`, `-` or `@`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_GUARDED = r"^'('*[-=+@])"
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")


def guarded(text: str) -> str:
    """Text as a cell should hold it, so that no spreadsheet computes it."""
    return f"'{text}" if re.match(r"'*[-=+@]", text) and not _NUMBER.fullmatch(text) else text


def unguarded(cell: str) -> str:
    return re.sub(_GUARDED, r"\1", cell)


def unguarded_column(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, _GUARDED, r"\1")
