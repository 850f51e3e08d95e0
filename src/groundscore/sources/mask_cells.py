"""Mask cells in every spelling, brought to validated RLE at the image's size."""

import ast
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.geometry import polygons, rle
from groundscore.geometry.masks import Mask, Masks, check_size
from groundscore.schemas import arrays, limits
from groundscore.schemas.arrays import Bools, Floats, Ints
from groundscore.schemas.errors import BadValue, InputError, excerpt
from groundscore.sources.cells import CellReader, as_array, as_text, check_instances, is_list, is_text, parse_literal
from groundscore.sources.rows import Column
from groundscore.store import paths
from groundscore.store.inputs import Files


@dataclass(frozen=True)
class Outline:
    """One instance's polygon parts (k, 2), which cannot be drawn until the image's size is known."""

    parts: list[Floats]


@dataclass(frozen=True)
class Picture:
    """A mask image: its path, or its bytes."""

    source: str | bytes


Shape = Mask | Outline | Picture


def _depth(value: Any) -> int:
    depth = 0
    while isinstance(value, list | tuple | np.ndarray) and depth < 6:
        depth += 1
        value = next((item for item in value if not isinstance(item, list | tuple) or item), None)
    return depth


def as_outline(value: Any) -> Outline:
    """One part or a list of parts, each flat or of [x, y] points."""
    if not isinstance(value, list | tuple | np.ndarray):
        raise BadValue(f"{excerpt(value)} cannot be read as polygons")
    one_part = _depth(value) == 1 or (_depth(value) == 2 and all(np.size(as_array(p, "a point")) == 2 for p in value))
    parts = [as_array(part, "a polygon") for part in ([value] if one_part else value)]
    for part in parts:
        # Under three points it is dropped anyway, so only a longer part must pair up.
        if part.size > 5 and (part.size % 2 or (part.ndim > 1 and part.shape[-1] != 2)):
            raise BadValue(f"the polygon {excerpt(part.tolist())} is not a list of x, y pairs")
    return Outline([part.reshape(-1, 2) for part in parts if part.size > 5])


def _from_dict(cell: dict[str, Any]) -> Shape | None:
    if cell.get("bytes") or cell.get("path"):
        source = cell.get("bytes") or str(cell["path"])
        if not isinstance(source, str | bytes):
            raise BadValue(f"{excerpt(source)} is not an image's bytes")
        return Picture(source)
    if all(value is None for value in cell.values()):
        return None
    size, counts = as_array(cell.get("size"), "an RLE's size"), cell.get("counts")
    if size.shape != (2,) or counts is None or not np.isfinite(size).all() or (size != np.floor(size)).any():
        raise BadValue(f"RLE needs `size` as [height, width] and `counts`, but this is {excerpt(cell)}")
    height, width = int(size[0]), int(size[1])
    check_size(height, width)
    if isinstance(counts, str | bytes):
        return Mask(height, width, counts if isinstance(counts, bytes) else counts.encode(errors="replace"))
    return rle.from_runs(as_array(counts, "an RLE's counts"), height, width)


def _is_dense_list(value: list[Any] | tuple[Any, ...]) -> bool:
    """A mask saved by `tolist()`. As polygons, its zeros and ones would silently draw nothing."""
    plane = value[0] if _depth(value) == 3 else value
    if _depth(plane) != 2 or len(plane) < 2 or not all(isinstance(line, list) for line in plane):
        return False
    return len(plane[0]) > 2 and all(len(line) == len(plane[0]) and all(v in (0, 1) for v in line) for line in plane)


def as_shapes(cell: Any, *, inside_list: bool = False) -> tuple[list[Shape], bool] | None:
    """A cell's instances, and whether it listed them one by one."""
    if isinstance(cell, str):
        spelt = cell.lstrip()[:1] in "[{(" and not paths.suffix(cell.strip())[1:].isalpha()
        if not spelt and cell.strip().lower() not in ("none", "null", "nan"):
            return [Picture(cell.strip())], False
    cell = parse_literal(cell)
    if isinstance(cell, np.ndarray) and cell.dtype == object:
        cell = cell.tolist()
    if cell is None or isinstance(cell, dict):
        shape = _from_dict(cell) if cell else None
        return ([shape], False) if shape else None
    if isinstance(cell, Mask | Outline | Picture):
        return [cell], False
    if isinstance(cell, bytes):
        return [Picture(cell)], False
    if hasattr(cell, "__array_interface__") or (isinstance(cell, list | tuple) and cell and _is_dense_list(cell)):
        try:
            dense = np.asarray(cell)
        except ValueError:
            raise BadValue("the masks in the list differ in size") from None
        check_instances(math.prod(dense.shape[:-2]))
        return list(rle.from_planes(dense)), dense.ndim > 2
    if not isinstance(cell, list | tuple):
        raise BadValue(f"{excerpt(cell)} is not RLE, polygons or an image's path")
    first, depth = next((item for item in cell if item is not None), None), _depth(cell)
    if isinstance(first, int | float) or (isinstance(first, list | tuple) and not isinstance(first, Mask)):
        points = depth == 3 and all(len(point) == 2 for part in cell for point in as_list_of_lists(part))
        if depth <= 2 or points:
            return [as_outline(cell)], False
    if inside_list and cell:
        raise BadValue("masks are nested in lists of lists. Give one list, with one item per instance")
    check_instances(len(cell))
    items = (as_shapes(item, inside_list=True) for item in cell)
    shapes = [shape for item in items if item for shape in item[0]]
    check_instances(len(shapes))
    parts = [part for shape in shapes if isinstance(shape, Outline) for part in shape.parts]
    if len(shapes) > 1 and polygons.outline_pixels(parts) > limits.SAMPLE_OUTLINE_PIXELS:
        raise BadValue(f"the outlines are past the limit of {limits.SAMPLE_OUTLINE_PIXELS:,} pixels for one sample")
    return shapes, True


def as_list_of_lists(part: Any) -> list[Any]:
    if not isinstance(part, list | tuple) or not all(isinstance(item, list | tuple) for item in part):
        raise BadValue(f"{excerpt(part)} cannot be read as a polygon")
    return list(part)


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
    files: Files
    warnings: list[str]
    rasteriser: str
    is_truth: bool
    threshold: float | None = None
    resize: bool = False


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

    @classmethod
    def read(cls, reader: CellReader, column: Column, name: str, options: MaskOptions, size_hw: Ints) -> "MaskCells":
        """`size_hw` (2, n) is 0 where unknown. It only chooses the frame of a rotated picture."""
        if (typed := _typed_rle(column)) is not None:
            return cls(name, reader, options, *typed, {})
        parsed = reader.each(column, name, as_shapes)
        flat: list[Mask] = []
        outlines = {}
        for row, cell in enumerate(parsed):
            for shape in cell[0] if cell else []:
                try:
                    if isinstance(shape, Picture):
                        shape = _load(shape, reader.rows.folder, options, (int(size_hw[1, row]), int(size_hw[0, row])))
                except (BadValue, InputError) as error:
                    reader.faults.add(row, f"{name}: {str(error).rstrip('.')}")
                if isinstance(shape, Outline):
                    outlines[len(flat)] = shape
                flat.append(shape if isinstance(shape, Mask) else Mask(0, 0, b""))
        given = np.array([cell is not None for cell in parsed], bool)
        listed = np.array([bool(cell and cell[1]) for cell in parsed], bool)
        counts = np.array([len(cell[0]) if cell else 0 for cell in parsed], np.int64)
        return cls(name, reader, options, given, listed, counts, Masks.of(flat), outlines)

    def own_size_hw(self) -> Ints:
        """(2, n): the size of each row's first RLE or picture, or 0."""
        size = np.zeros((2, len(self.counts)), np.int64)
        sized = np.flatnonzero(self.masks.slots[:, 1] > 0)[::-1]
        size[:, arrays.owners(self.counts)[sized]] = self.masks.heights[sized], self.masks.widths[sized]
        return size

    def validated(self, size_hw: Ints) -> Masks:
        """The instances at their rows' sizes. A row with a bad one gets a fault, and that mask stays corrupt."""
        owner = arrays.owners(self.counts)
        heights, widths = size_hw[:, owner]
        masks = self.masks.measured()
        numbers = np.flatnonzero(~masks.valid() | (masks.heights != heights) | (masks.widths != widths))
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
        if mask[:2] != (height, width) and not self.options.resize:
            remedy = "" if self.options.is_truth else ". To accept other sizes, use --resize nearest"
            raise BadValue(f"it is {mask.width} x {mask.height}, but the image is {width} x {height}{remedy}")
        return rle.resize(mask, height, width)


def _load(picture: Picture, folder: str, options: MaskOptions, size_wh: tuple[int, int]) -> Mask:
    from groundscore.geometry import images

    source = picture.source if isinstance(picture.source, bytes) else as_text(picture.source) or ""
    name = "the embedded image" if isinstance(source, bytes) else paths.shown(paths.resolve(source, folder))
    try:
        data = source if isinstance(source, bytes) else options.files.read(paths.resolve(source, folder))
        read = images.read_mask(data, threshold=options.threshold, size_wh=size_wh)
    except BadValue as error:
        raise BadValue(f"{name} is unreadable: {error}") from error
    # Only the first file with each oddity is named.
    if read.looks_soft and not any("probability map" in warning for warning in options.warnings):
        remedy = "Save it with two values" if options.is_truth else "Declare a cut with --threshold, such as 127"
        options.warnings.append(f"{name} looks like a probability map, yet all above 0 is foreground. {remedy}.")
    if read.has_void_index and options.is_truth and not any("void" in warning for warning in options.warnings):
        options.warnings.append(
            f"{name} holds the palette index 255 beside others. That often means void, yet it counts as foreground. "
            "Give such pixels as an `ignore` mask; --threshold applies to predictions only."
        )
    if read.in_stored_frame and not any("mask's EXIF" in warning for warning in options.warnings):
        options.warnings.append(
            f"{name}: the mask's EXIF rotation is not applied, since only its stored frame fits the truth's size."
        )
    if read.only_in_alpha and not any("opaque part" in warning for warning in options.warnings):
        options.warnings.append(
            f"{name} is read as empty, since its opaque part is black. If that part is the mask, save it in white."
        )
    return read.mask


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
