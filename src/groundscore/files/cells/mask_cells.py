"""A column of mask cells, brought to validated RLE at the image's size."""

import ast
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays, limits
from groundscore.core.arrays import Bools, Ints
from groundscore.core.errors import BadValue, InputError
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader, check_instances, is_list, is_text, without_tensors
from groundscore.files.cells.mask_pixels import PixelMasks
from groundscore.files.cells.mask_spellings import Dense, Outline, Picture, as_shapes
from groundscore.files.mask_patterns import MASK_SUFFIXES
from groundscore.files.rows import Column, Rows, cells
from groundscore.geometry import polygons, rle
from groundscore.geometry.canvas import Size
from groundscore.geometry.masks import Mask, Masks
from groundscore.schemas.tables import OUTLINES, TEXT

_MOST_BYTES_AHEAD = 256 * 2**20
_PIXELS_OF_A_SMALL_MASK = 64 * 64


def _mended(counts: bytes) -> Iterator[bytes]:
    """What corrupt RLE text may have been before `str()` or a second JSON encoding."""
    if counts[:2] in (b"b'", b'b"') and counts[-1:] == counts[1:2]:
        counts = counts[2:-1]
        with suppress(ValueError, SyntaxError):
            if b"\\" not in counts.replace(b"\\\\", b"") and b"'" not in counts:
                yield ast.literal_eval(f"b'{counts.decode()}'")
        yield counts
    for _ in range(2):
        counts = counts.replace(b"\\\\", b"\\")
        yield counts


@dataclass(frozen=True)
class MaskOptions:
    pixels: PixelMasks
    warnings: list[str]
    rasteriser: str
    keeps_outlines: bool = False  # For a protocol that draws polygons again.


@dataclass
class MaskCells:
    """A column of mask cells, flattened to its instances."""

    name: str
    reader: CellReader
    options: MaskOptions
    given: Bools
    listed: Bools
    counts: Ints
    masks: Masks  # Corrupt at the places of `outlines`.
    outlines: dict[int, Outline]
    steps: dict[int, tuple[str, ...]] = field(default_factory=dict)  # For `mask_form`, of rows with pictures or arrays.

    @classmethod
    def read(cls, reader: CellReader, column: Column, name: str, options: MaskOptions, size_hw: Ints) -> "MaskCells":
        """`size_hw` (2, n) is 0 where unknown. It helps to read a cell, and is not yet enforced."""
        if (typed := _typed_rle(column)) is not None:
            return cls(name, reader, options, *typed, {})
        if (plain := _plain_arrays(column)) is not None:
            given = np.ones(len(plain), bool)
            steps: dict[int, tuple[str, ...]] = dict.fromkeys(range(len(plain)), ("pixels",))
            return cls(name, reader, options, given, ~given, given.astype(np.int64), plain, {}, steps)
        parsed: list[tuple[Sequence[Mask | Outline], bool] | None] = [None] * len(reader.rows)
        steps = {}
        where = f"an array in {paths.shown(reader.rows.places.file)}"
        values, sizes_hw = cells(column), list(zip(*size_hw.tolist(), strict=True))
        earlier = options.pixels.decoded_earlier(list(map(_named_file, values)), reader.rows.folder, sizes_hw)
        for row, (cell, image_hw, known) in enumerate(zip(values, sizes_hw, earlier, strict=True)):
            if known:
                parsed[row], steps[row] = (known.masks, known.are_listed), known.steps
                continue
            try:
                if (spelt := as_shapes(without_tensors(cell), image_hw)) is not None:
                    shapes, steps[row], are_listed = _encoded(spelt[0], image_hw, reader.rows, options.pixels, where)
                    parsed[row] = shapes, spelt[1] or are_listed
            except (BadValue, InputError) as error:
                reader.faults.add(row, f"{name}: {str(error).rstrip('.')}")
        shapes = [shape for cell in parsed if cell for shape in cell[0]]
        outlines = {number: shape for number, shape in enumerate(shapes) if isinstance(shape, Outline)}
        flat = [shape if isinstance(shape, Mask) else Mask(0, 0, b"") for shape in shapes]
        given = np.array([cell is not None for cell in parsed], bool)
        listed = np.array([bool(cell and cell[1]) for cell in parsed], bool)
        counts = np.array([len(cell[0]) if cell else 0 for cell in parsed], np.int64)
        return cls(name, reader, options, given, listed, counts, Masks.of(flat), outlines, steps)

    def own_size_hw(self) -> Ints:
        """(2, n): the size of each row's first RLE or picture, or 0."""
        size = np.zeros((2, len(self.counts)), np.int64)
        sized = np.flatnonzero(self.masks.text_lengths > 0)[::-1]
        size[:, arrays.owners(self.counts)[sized]] = self.masks.heights[sized], self.masks.widths[sized]
        return size

    def forms(self, size_hw: Ints) -> pa.Array:
        """The column `mask_form`: what had to be done to each row's masks. Null for RLE of the right size."""
        owner = arrays.owners(self.counts)
        resized = (self.masks.heights != size_hw[0, owner]) | (self.masks.widths != size_hw[1, owner])
        steps = {row: taken for row, taken in self.steps.items() if taken}
        for number in self.outlines:
            row, resized[number] = int(owner[number]), False
            steps[row] = ("polygons", *self.steps.get(row, ()))
        for row in set(owner[resized].tolist()):
            steps[row] = (*steps.get(row, ()), *self.options.pixels.sizes.steps)
        forms = {taken: " ".join(dict.fromkeys(taken)) for taken in set(steps.values())}
        if len(forms) == 1 and len(steps) == len(self.counts):
            return arrays.repeated(next(iter(forms.values())), len(steps))
        return arrays.replace(arrays.nulls(len(self.counts), TEXT), list(steps), [forms[one] for one in steps.values()])

    def kept_outlines(self) -> pa.Array:
        """The column `outlines`. It is null for a row with any mask that is no polygon."""
        if not (self.options.keeps_outlines and self.outlines):
            return arrays.nulls(len(self.counts), OUTLINES)
        rows: list[list[list[list[float]]] | None] = []
        for start, end in pairwise(arrays.offsets(self.counts).tolist()):
            found = [self.outlines[number] for number in range(start, end) if number in self.outlines]
            is_all = 0 < len(found) == end - start
            rows.append([[part.ravel().tolist() for part in one.parts] for one in found] if is_all else None)
        return pa.array(rows, OUTLINES)

    def validated(self, size_hw: Ints) -> Masks:
        """The instances at their rows' sizes. A row with a bad one gets a fault, and that mask stays corrupt."""
        owner = arrays.owners(self.counts)
        heights, widths = size_hw[:, owner]
        masks = self.masks.measured()
        numbers = np.flatnonzero(~masks.valid() | (masks.heights != heights) | (masks.widths != widths))
        if not len(numbers):
            return masks
        settled = []
        for number, mask in zip(numbers.tolist(), self.masks[numbers].to_list(), strict=True):
            try:
                if owner[number] not in self.reader.faults:
                    mask = self._settle(self.outlines.get(number, mask), int(heights[number]), int(widths[number]))
            except BadValue as error:
                self.reader.faults.add(owner[number], f"{self.name}: {error}")
            settled.append(mask)
        return masks.replace(numbers, Masks.of(settled).measured())

    def _settle(self, shape: Mask | Outline, height: int, width: int) -> Mask:
        if isinstance(shape, Outline):
            if not height:
                raise BadValue("polygons need the image's size: give the truth `width` and `height`, or its image")
            if shape.had_only_short_parts:
                self.options.warnings.append(
                    f"{paths.shown(self.reader.rows.places.file)}: some masks are read as empty, since none of their "
                    "polygons has three points. If those numbers are boxes, give them as `boxes`."
                )
            if shape.parts and min(height, width) > 4 and all(np.abs(part).max() <= 1 for part in shape.parts):
                self.options.warnings.append(
                    f"{paths.shown(self.reader.rows.places.file)}: some polygons lie within one pixel. "
                    "Polygons are read in pixels: multiply normalised ones by the image's size."
                )
            return polygons.rasterise(shape.parts, height, width, self.options.rasteriser)
        spellings = (shape._replace(counts=counts) for counts in (shape.counts, *_mended(shape.counts)))
        mask = next((mask for mask in spellings if Masks.of([mask]).valid()[0]), None)
        if mask is None:
            raise BadValue(rle.describe_corrupt(shape.height, shape.width))
        return self.options.pixels.sizes.fitted(mask, (height, width))


def _named_file(cell: Any) -> str | None:
    """The path in a cell that plainly names one mask file, as most do."""
    if type(cell) is dict and len(cell) == 1:
        return path if type(path := cell.get("path")) is str else None
    return cell.strip() if type(cell) is str and cell.endswith(MASK_SUFFIXES) else None


def _encoded(
    spelt: Sequence[Any], image_hw: Size, rows: Rows, pixels: PixelMasks, where: str
) -> tuple[list[Mask | Outline], tuple[str, ...], bool]:
    """A cell's instances with its pictures and arrays as RLE, the steps that took, and whether a file lists several."""
    shapes: list[Mask | Outline] = []
    steps: list[str] = []
    are_listed = False
    for shape in spelt:
        if isinstance(shape, Dense):
            encoded = pixels.from_array(shape.values, where, image_hw)
        elif isinstance(shape, Picture):
            encoded = pixels.from_file(shape, rows.folder, image_hw)
        else:
            shapes.append(shape)
            continue
        shapes += encoded.masks
        steps += encoded.steps
        are_listed |= encoded.are_listed
        check_instances(len(shapes))
    return shapes, tuple(dict.fromkeys(steps)), are_listed


def read_ahead_while_kernels_load(batches: Iterator[Rows]) -> Iterator[Rows]:
    """The same batches. If they hold RLE, reading goes on while numba loads, which would else leave cores idle."""
    waiting = deque(islice(batches, 1))
    error = None
    if waiting and _holds_typed_rle(waiting[0]):
        with ThreadPoolExecutor(1) as pool:
            loading, size = pool.submit(import_module, "groundscore.geometry.kernels"), 0
            try:
                for rows in batches:
                    waiting.append(rows)
                    size += sum(getattr(column, "nbytes", 0) for column in rows.columns.values())
                    if loading.done() or size > _MOST_BYTES_AHEAD or not _holds_typed_rle(rows):
                        break
            except InputError as caught:  # It must wait its turn, or timing would decide which error is shown.
                error = caught
    while waiting:
        yield waiting.popleft()
    if error:
        raise error
    yield from batches


def _plain_arrays(column: Column) -> Masks | None:
    """A column of boolean arrays (height, width), as a training loop gives it, with no look at other spellings."""
    if isinstance(column, list) and all(type(c) is np.ndarray and c.dtype.kind == "b" and c.ndim == 2 for c in column):
        if len({cell.shape for cell in column}) == 1 and 0 < column[0].size <= _PIXELS_OF_A_SMALL_MASK:
            return Masks.of_small_planes(np.array(column))
        with suppress(BadValue):  # Then it is read cell by cell, which finds the row.
            return Masks.of(list(map(rle.from_dense, column)))
    return None


def _holds_typed_rle(rows: Rows) -> bool:
    return any(typed and len(typed[-1]) for typed in map(_typed_rle, rows.columns.values()))


def _typed_rle(column: Column) -> tuple[Bools, Bools, Ints, Masks] | None:
    """A column of well-formed compressed RLE, or lists of it, read in place; None for anything else."""
    if isinstance(column, list):
        return None
    listed = is_list(column.type)
    items = column.flatten() if listed else column.drop_null() if column.null_count else column
    if not pa.types.is_struct(items.type) or not {"size", "counts"} <= set(items.type.names):
        return None
    size, counts = pc.struct_field(items, "size"), pc.struct_field(items, "counts")
    if counts.null_count or not (is_text(counts) or counts.type in (pa.binary(), pa.large_binary())):
        return None
    numeric = is_list(size.type) and (pa.types.is_integer(size.type.value_type) or size.type.value_type == pa.float64())
    if not numeric or (arrays.lengths(size) != 2).any():
        return None
    sides = arrays.floats(size.flatten()).reshape(-1, 2)
    given = arrays.present(column)
    instances = arrays.lengths(column) if listed else given.astype(np.int64)
    plain = ((sides >= 1) & (sides <= limits.IMAGE_SIDE) & (sides == np.floor(sides))).all()
    if not plain or (sides.prod(axis=1) > limits.MASK_PIXELS).any() or instances.max() > limits.INSTANCES:
        return None
    heights, widths = sides.astype(np.int64).T
    return given, given & listed, instances, Masks.from_arrow(counts, heights, widths)
