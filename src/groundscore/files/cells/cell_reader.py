"""Cells to typed values: text, numbers, lists and coordinates."""

import ast
import math
import re
import threading
import unicodedata
import warnings
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from typing import Any, SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays, limits, tensors
from groundscore.core.arrays import Floats
from groundscore.core.errors import BadValue, InputError, excerpt
from groundscore.files.formats import text
from groundscore.files.rows import Column, Rows, cells
from groundscore.schemas import tables

_SINGLE_VALUES = frozenset({type(None), bool, int, float, str, bytes})
_DEEPEST_TENSOR = 6
_NOTHING = ("", "none", "null", "nan", "na", "n/a")
_OTHER_SIGNS = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,")
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_PRINTED_TEXTS = re.compile(rf"\[{_QUOTED}(?:\s++{_QUOTED})++\]")
_PRINTED_ARRAY = re.compile(r"(?:array|tensor)\((\[[^()]*\])(?:, *\w+=[\w.:']+)*\)")
# Some versions of Python's parser keep their depth in a variable that threads share.
_PARSER = threading.Lock()
warnings.filterwarnings("ignore", module="<cell>")


class Faults(dict[int, str]):
    """The first problem of each bad row in a batch."""

    def add(self, row: SupportsInt, problem: object) -> None:
        self.setdefault(int(row), str(problem))


def is_blank(cell: object) -> bool:
    """Null, pandas' NaN, or text with nothing in it."""
    return (
        cell is None or (isinstance(cell, float) and math.isnan(cell)) or (isinstance(cell, str) and not cell.strip())
    )


def without_tensors(cell: Any, depth: int = 0) -> Any:
    """The cell with each array in it as NumPy's, or as its one value if it has no dimension."""
    kind = type(cell)
    if kind in _SINGLE_VALUES or depth > _DEEPEST_TENSOR:
        return cell
    if kind in (list, tuple):
        is_flat = _SINGLE_VALUES.issuperset(map(type, cell))
        return cell if is_flat else kind(without_tensors(item, depth + 1) for item in cell)
    if kind is dict:
        return {name: without_tensors(item, depth + 1) for name, item in cell.items()}
    if not tensors.is_array(cell):
        return cell
    try:
        array = tensors.to_numpy(cell)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadValue(f"its {kind.__name__} cannot be read as an array: {error}") from error
    return array if array.ndim else array.item()


def is_text(column: Column) -> bool:
    return not isinstance(column, list) and column.type in (pa.string(), pa.large_string(), pa.string_view())


def as_text(cell: object) -> str | None:
    """A scalar as text. A whole float reads as the integer that a spreadsheet or pandas made it from."""
    if isinstance(cell, np.generic | np.ndarray) and cell.size == 1:
        cell = cell.item()
    if isinstance(cell, str):
        # JSON can spell half of a surrogate pair, which no encoding can store.
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    if is_blank(cell):
        return None
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else repr(cell)
    if isinstance(cell, int | Decimal | date | time):
        return str(cell)
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise BadValue(f"the bytes {excerpt(cell)} are not text in the encoding UTF-8") from None
    raise BadValue(f"{excerpt(cell)} is not a single value")


def as_number(cell: object, *, decimal_comma: bool = False) -> float | None:
    if isinstance(cell, np.ndarray) and cell.size == 1:  # A model's head gives a count as (1,).
        cell = cell.item()
    if is_blank(cell) or (isinstance(cell, str) and cell.strip().lower() in _NOTHING):
        return None
    plain = _plain_number(cell.strip().translate(_OTHER_SIGNS), decimal_comma) if isinstance(cell, str) else cell
    try:
        number = float(plain)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if isinstance(cell, bool) or not math.isfinite(number):
        raise BadValue(f"{excerpt(cell)} is not a finite number")
    return number


def _plain_number(number: str, decimal_comma: bool) -> str:
    """A number's text without thousands separators, and with a decimal point."""
    point, group = (",", ".") if decimal_comma else (".", ",")
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}[{group}]\d{{3}}", number):
        raise AmbiguousNumber(number)
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}([{group} '\u00a0\u202f]\d{{3}})+([{point}]\d*)?", number):
        number = re.sub(rf"[{group} '\u00a0\u202f]", "", number)
    # Anywhere else a lone comma can only be a decimal one.
    return number.replace(",", ".")


class AmbiguousNumber(Exception):
    """Text such as 1,200, which is a thousand times more in one country than in another."""


def parse_literal(cell: Any) -> Any:
    """A cell's value, where text that spells JSON or a Python literal is read as that."""
    if not isinstance(cell, str):
        return None if is_blank(cell) else cell
    source = cell.strip()
    if source.lower() in _NOTHING:
        return None
    try:
        value = text.parse_json(source)
    except text.InvalidJson:
        value = _parse_python(source)
    if source.count("[") + source.count("{") + source.count("(") > limits.NESTING:
        text.check_nesting(value)
    return value


def _parse_python(given: str) -> Any:
    """What `str()` makes of lists, dicts, arrays and tensors."""
    if len(given) > limits.PYTHON_LITERAL_CHARACTERS:
        raise BadValue(
            f"{excerpt(given)} is not JSON, and is past the limit of "
            f"{limits.PYTHON_LITERAL_CHARACTERS:,} characters for a Python literal"
        )
    source = re.sub(r"\b(?:np|numpy)\.(?:(?:float|u?int)\d+|str_)\(([^()]*)\)", r"\1", given)
    source = _PRINTED_ARRAY.sub(r"\1", source)
    # NumPy prints no commas, and Python would join its texts into one.
    if re.fullmatch(r"[\[\]\s\d.eE+-]+", source):
        source = re.sub(r"(?<=[\d.\]])\s+(?=[\d.\[-])", ",", source)
    elif _PRINTED_TEXTS.fullmatch(source):
        source = f"[{','.join(re.findall(_QUOTED, source))}]"
    try:
        with _PARSER:
            value = ast.literal_eval(ast.parse(source, "<cell>", "eval"))
        if "0x" in source.lower() or "0o" in source.lower() or "0b" in source.lower():
            repr(value)  # These spell numbers too long for any message to quote.
    except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        raise BadValue(f"{excerpt(given)} is neither JSON nor a Python literal") from None
    return value


def as_list(cell: Any) -> list[Any] | None:
    """A list, text that spells one, or one value alone."""
    if isinstance(cell, str) and re.fullmatch(r"\s*\[.*\]\s*", cell, re.DOTALL):
        try:
            parsed = parse_literal(cell)
        except BadValue:
            parsed = None
        cell = parsed if isinstance(parsed, list) else cell
    if isinstance(cell, list | tuple | np.ndarray):
        return list(cell)
    return None if is_blank(cell) else [cell]


def as_texts(cell: Any) -> list[str | None] | None:
    items = as_list(cell)
    return None if items is None else [as_text(item) for item in items]


def as_flag(cell: object) -> bool:
    word = (as_text(cell) or "false").strip().lower()
    if word not in ("true", "1", "1.0", "yes", "false", "0", "0.0", "no"):
        raise BadValue(f"{excerpt(cell)} is neither true nor false")
    return word in ("true", "1", "1.0", "yes")


def as_array(value: Any, what: str) -> Floats:
    try:
        return np.array(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise BadValue(f"{excerpt(value)} cannot be read as {what}") from None


def as_coordinates(cell: Any, width: int) -> Floats | None:
    """One box or point, or a list of them, as (n, width). A box may also be two corner pairs."""
    value = parse_literal(cell)
    if value is None:
        return None
    what = "boxes of four numbers" if width == 4 else "[x, y] points"
    numbers = as_array(with_pairs(value) if width == 2 else value, what)
    fits = numbers.shape[-1:] == (width,) or (width == 4 and numbers.shape[-2:] == (2, 2))
    if numbers.size and not fits:
        raise BadValue(f"{excerpt(value)} cannot be read as {what}")
    check_instances(numbers.size // width)
    return numbers.reshape(-1, width)


def with_pairs(points: Any) -> Any:
    """One point or a list of them, with each {"x": 1, "y": 2} as [1, 2]."""

    def pair(point: Any) -> Any:
        return [point["x"], point["y"]] if isinstance(point, dict) and point.keys() == {"x", "y"} else point

    return list(map(pair, points)) if isinstance(points, list) else pair(points)


def check_instances(count: int) -> None:
    if count > limits.INSTANCES:
        raise BadValue(f"{count:,} instances are past the limit of {limits.INSTANCES:,} for one sample")


class CellReader:
    """Reads a batch's columns. A cell that cannot be read becomes null, and its row gets a fault."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.faults = Faults()

    def each(self, column: Column | None, name: str, convert: Callable[[Any], Any]) -> list[Any]:
        """Each cell as `convert` reads it, or None. `name` is the field's, for messages."""
        values: list[Any] = [None] * len(self.rows)
        if column is None:
            return values
        are_objects = isinstance(column, list)
        for row, cell in enumerate(cells(column)):
            if cell is not None:
                try:
                    values[row] = convert(without_tensors(cell) if are_objects else cell)
                except BadValue as error:
                    self.faults.add(row, f"{name}: {error}")
                except AmbiguousNumber as error:
                    raise InputError(
                        f'{self.rows.places[row]}: the {name} "{error}" could hold a decimal mark or a thousands '
                        "separator. Save the file without thousands separators."
                    ) from None
        return values

    def column(self, column: Column | None, name: str, convert: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
        """The values of `each` as an Arrow array."""
        if column is None or (not isinstance(column, list) and column.null_count == len(column)):
            return arrays.nulls(len(self.rows), kind)
        return pa.array(self.each(column, name, convert), kind)

    def texts(self, column: Column | None, name: str) -> pa.Array:
        if column is not None and (is_text(column) or pa.types.is_integer(getattr(column, "type", pa.null()))):
            return column.cast(tables.TEXT)
        return self.column(column, name, as_text, tables.TEXT)

    def names(self, column: Column | None, name: str) -> pa.Array:
        """Text that identifies something: trimmed, composed, null if empty, and with 7.0 as 7."""
        values = self.texts(column, name)
        if values.null_count == len(values):
            return values
        values = pc.utf8_trim_whitespace(values)
        if not pc.all(pc.string_is_ascii(values)).as_py():
            # macOS spells an accent apart from its letter, in file names above all.
            encoded = values.dictionary_encode()
            composed = [unicodedata.normalize("NFC", value) for value in encoded.dictionary.to_pylist()]
            values = pa.array(composed, tables.TEXT).take(encoded.indices)
        decimal_marks = ".," if self.rows.decimal_comma else "."
        for mark in decimal_marks:
            if pc.any(pc.ends_with(values, f"{mark}0")).as_py():
                values = pc.replace_substring_regex(values, rf"^(0|-?[1-9][0-9]*)[{mark}]0$", r"\1")
        return arrays.keep(values, arrays.ints(pc.binary_length(values)) > 0)

    def numbers(self, column: Column | None, name: str) -> pa.Array:
        if column is not None and pa.types.is_integer(getattr(column, "type", pa.null())):
            return column.cast(pa.float64(), safe=False)
        return self.column(column, name, self.number, pa.float64())

    def lists(self, column: Column | None, name: str, convert: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
        """As `column`, for a `convert` that leaves a list of texts, flags or finite numbers as it is."""
        if column is not None and _lists_plainly(column, kind.value_type):
            return arrays.nest(column.flatten().cast(kind.value_type), arrays.lengths(column), arrays.present(column))
        return self.column(column, name, convert, kind)

    def number(self, cell: object) -> float | None:
        return as_number(cell, decimal_comma=self.rows.decimal_comma)

    def coordinates(self, column: Column | None, name: str, width: int) -> pa.Array:
        """Each row's list of boxes or of points, which have `width` numbers each."""
        if column is None:
            return arrays.nulls(len(self.rows), tables.BOXES if width == 4 else tables.POINTS)
        if (typed := _typed_coordinates(column, width)) is not None:
            return typed
        values = self.each(column, name, lambda cell: as_coordinates(cell, width))
        counts = np.array([0 if value is None else len(value) for value in values], np.int64)
        flat = np.concatenate([np.zeros((0, width)), *(value for value in values if value is not None)])
        return arrays.nest(flat, counts, np.array([value is not None for value in values], bool))


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _lists_plainly(column: Column, kind: pa.DataType) -> bool:
    """Whether it is a column of lists of this type, in which no item is null, NaN or infinite."""
    if isinstance(column, list) or not is_list(column.type) or (items := column.flatten()).null_count:
        return False
    if pa.types.is_floating(kind):
        return bool(items.type in (pa.float32(), pa.float64()) and np.isfinite(arrays.floats(items)).all())
    return is_text(items) if kind == tables.TEXT else bool(items.type == kind)


def _typed_coordinates(column: Column, width: int) -> pa.Array | None:
    """The common shapes without a Python object per row; None for any other."""
    if isinstance(column, list) or not is_list(column.type):
        return None
    nested = is_list(column.type.value_type)
    items = column.flatten() if nested else column.drop_null()
    counts = arrays.lengths(column) if nested else arrays.present(column).astype(np.int64)
    numeric = pa.types.is_floating(items.type.value_type) or pa.types.is_integer(items.type.value_type)
    if not numeric or (arrays.lengths(items) != width).any() or counts.max() > limits.INSTANCES:
        return None
    return arrays.nest(arrays.floats(items.flatten()).reshape(-1, width), counts, arrays.present(column))
