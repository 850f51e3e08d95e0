"""The geometry fields that truth and predictions share: masks, boxes, points and density maps."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from groundscore.core import arrays, limits
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.errors import BadValue, InputError
from groundscore.core.hashing import digest_bytes
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader, as_text, is_blank, parse_literal
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.joined import convention_doubt
from groundscore.files.cells.mask_cells import MaskCells, MaskOptions
from groundscore.files.cells.mask_spellings import as_outline
from groundscore.files.media import STORED, Media
from groundscore.files.rows import Column, cells
from groundscore.geometry import array_files, density
from groundscore.geometry.boxes import BoxFormat
from groundscore.schemas import tables
from groundscore.schemas.options import Option

# Boxes suggest another convention if over this share are reversed, or end past this multiple of the image.
_ODD_SHARE, _FAR_OFF = 0.25, 1.25
# Corners that are read as xywh show sooner: by this share, and number, that end past this multiple of the image.
_SPILLING_SHARE, _FEWEST_ODD, _SPILLS = 0.1, 3, 1.05

SHAPE_NAMES = {
    "mask": ("mask", "segmentation", "masks"),
    "polygons": ("polygons",),
    "boxes": ("boxes", "box", "bbox"),
    "points": ("points",),
    "labels": ("labels",),
    "count": ("count",),
    "answer": ("answer",),
    "density": ("density",),
}


def read_masks(reader: CellReader, fields: Fields, options: MaskOptions, size_hw: Ints) -> MaskCells:
    """The `mask` field, and `polygons` in the rows without one."""
    column = fields.get("mask")
    if "polygons" in fields:

        def outline(cell: Any) -> Any:
            value = parse_literal(cell)
            return value if value is None or (isinstance(value, list) and not value) else as_outline(value)

        drawn = reader.each(fields.get("polygons"), "polygons", outline)
        masks = [None] * len(drawn) if column is None else cells(column)
        column = [polygon if is_blank(mask) else mask for mask, polygon in zip(masks, drawn, strict=True)]
    if column is None:
        column = arrays.nulls(len(reader.rows), pa.struct({"size": tables.NUMBERS, "counts": tables.TEXT}))
    return MaskCells.read(reader, column, "mask", options, size_hw)


def check_range(reader: CellReader, lists: pa.Array, name: str, size_hw: Ints) -> None:
    """Fault the rows with a coordinate that is NaN or far outside the image."""
    if lists.null_count == len(lists):
        return
    values, size_wh = np.abs(arrays.coordinates(lists)), np.where(size_hw > 0, size_hw, limits.IMAGE_SIDE)[::-1].T
    if values.max(initial=0) <= limits.COORDINATE_FACTOR * size_wh.min():
        return
    owner = arrays.owners(arrays.lengths(lists))
    within = values <= limits.COORDINATE_FACTOR * np.tile(size_wh[owner], values.shape[1] // 2)
    for row in np.unique(owner[np.nonzero(~within)[0]]):
        reader.faults.add(row, f"{name}: a coordinate is NaN or over {limits.COORDINATE_FACTOR} times the image's size")


class _BoxCounts(NamedTuple):
    """What one batch of boxes says about their convention."""

    total: int = 0
    reversed: int = 0  # The second corner comes before the first.
    far_off: int = 0  # They end far outside the image.
    spilling: int = 0  # In the convention that they are read in, they end outside the image.
    negative: int = 0  # One of the last two numbers, which may be a width and a height, is below 0.
    largest: float = 0.0  # Of all coordinates.


class BoxReader:
    """Reads one file's boxes in their declared convention, and notices if they look normalised."""

    def __init__(self, declared: str | None, option: Option) -> None:
        self._declared = declared is not None
        self._format = BoxFormat.parse(declared or "xyxy")
        self._option = option
        self._batches = [_BoxCounts()]  # Threads only append to it.

    def read(self, reader: CellReader, fields: Fields, field: str, size_hw: Ints) -> pa.Array:
        lists = reader.coordinates(fields.get(field), field, 4)
        counts = arrays.lengths(lists)
        if not counts.any():
            return lists
        source = fields.source(field) or ""
        is_plain_column = source in reader.rows.columns and source != "bbox"
        if not (self._declared or is_plain_column) and (doubt := convention_doubt(source, self._option)):
            raise InputError(f"{paths.shown(reader.rows.places.file)}: {doubt}.")
        if self._format.scale and (unsized := np.flatnonzero((counts > 0) & (size_hw[0] == 0))).size:
            images = Option("images", self._option.in_project)
            raise InputError(
                f"{reader.rows.places[unsized[0]]}: scaled boxes need the image's size. "
                f"Give the truth `width` and `height`, or its images with {images}."
            )
        # NumPy is several times as fast on columns that each lie in one piece.
        given, size_wh = np.asfortranarray(arrays.coordinates(lists)), size_hw[::-1].repeat(counts, axis=1).T
        corners = self._format.to_xyxy(given, size_wh[:, 0], size_wh[:, 1])
        self._batches.append(_count_boxes(given, corners, size_wh))
        lists = arrays.nest(corners, counts, arrays.present(lists))
        check_range(reader, lists, field, size_hw)
        return lists

    def warnings(self, file: str) -> list[str]:
        return self._convention_warnings(file) or self._size_warnings(file)

    def _size_warnings(self, file: str) -> list[str]:
        if self._format.order == "xywh" and (negative := sum(batch.negative for batch in self._batches)):
            total = sum(batch.total for batch in self._batches)
            return [
                f"{file}: a width or a height is negative in {negative:,} of {total:,} boxes. They are read with their "
                "corners in order, whereas pycocotools leaves most of them out. Mend them to get its figures."
            ]
        return []

    def _convention_warnings(self, file: str) -> list[str]:
        """Warn if the boxes that were read look like another convention."""
        total = sum(batch.total for batch in self._batches)
        reversed_ = sum(batch.reversed for batch in self._batches)
        far_off = sum(batch.far_off for batch in self._batches)
        if not self._declared and max(reversed_, far_off) > _ODD_SHARE * total:
            if reversed_ > far_off:
                odd, guess = "have reversed corners", "xywh"
            else:
                odd, guess = "end far outside the image", "xyxy/1000"
            return [
                f"{file}: the boxes are read as xyxy in pixels, yet {max(reversed_, far_off):,} of {total:,} {odd}. "
                f"Declare their convention, as in {self._option.set_to(guess)}."
            ]
        # Among real xywh boxes, some are narrower than their distance from the left edge.
        spilling = sum(batch.spilling for batch in self._batches)
        if self._format.order == "xywh" and not reversed_ and spilling >= max(_FEWEST_ODD, _SPILLING_SHARE * total):
            corners = f"xyxy/{self._format.scale:g}" if self._format.scale else "xyxy"
            return [
                f"{file}: the boxes are read as xywh, yet {spilling:,} of {total:,} end outside the image, and all "
                f"could be corners. If they are, use {self._option.set_to(corners)}."
            ]
        # Normalised boxes often spill a little over the edge.
        if self._format.scale or not 0 < max(batch.largest for batch in self._batches) <= 1.5:
            return []
        return [
            f"{file}: the boxes are read as pixels, yet all lie within about 1. "
            f"If they are normalised, use {self._option.set_to(self._format.order + '/1')}."
        ]


def _count_boxes(given: Floats, corners: Floats, size_wh: Ints) -> _BoxCounts:
    """`given` is (n, 4) as written, and `corners` as read. `size_wh` is 0 where the image's size is unknown."""

    def boxes_with(condition: Bools) -> int:
        """Of (n, 2), for x and y. This is several times as fast as `any(axis=1)`."""
        return int(np.count_nonzero(condition[:, 0] | condition[:, 1]))

    first, second, ends = given[:, :2], given[:, 2:], corners[:, 2:]
    limit = np.where(size_wh > 0, size_wh, np.inf)
    return _BoxCounts(
        total=len(given),
        reversed=boxes_with(second < first),
        far_off=boxes_with(second > _FAR_OFF * limit),
        spilling=boxes_with(ends > _SPILLS * limit),
        negative=boxes_with(second < 0),
        largest=float(np.where(np.isfinite(given), given, 0).max(initial=0)),
    )


def read_points(reader: CellReader, column: Column | None, name: str, size_hw: Ints) -> pa.Array:
    lists = reader.coordinates(column, name, 2)
    check_range(reader, lists, name, size_hw)
    return lists


def read_densities(reader: CellReader, column: Column | None, media: Media) -> tuple[pa.Array, pa.Array, Floats]:
    """Each map's ref, its digest, and (n, 3) its sum, height and width, which are NaN where there is none."""

    def read(cell: Any) -> tuple[str, str, tuple[float, ...]] | None:
        if isinstance(cell, np.ndarray):
            ref = media.hold(array_files.to_npy(cell))
        elif is_blank(cell):
            return None
        else:
            ref = as_text(cell) or ""
        try:
            location = None if ref.startswith(STORED) else paths.resolve(ref.strip(), reader.rows.folder)
            data = media.files.read(location) if location else media.read(ref)
        except InputError as error:
            raise BadValue(str(error).rstrip(".")) from error
        values = density.decode(data)
        return media.files.portable(location) if location else ref, digest_bytes(data), (values.sum(), *values.shape)

    if column is None:
        nothing = arrays.nulls(len(reader.rows), tables.TEXT)
        return nothing, nothing, np.full((len(reader.rows), 3), np.nan)
    maps = [found or (None, None, (np.nan,) * 3) for found in reader.each(column, "density", read)]
    refs, digests, measures = zip(*maps, strict=True)
    return pa.array(refs, tables.TEXT), pa.array(digests, tables.TEXT), np.array(measures)


def first_known(*counts: Floats) -> Floats:
    """Row by row, the first that is not NaN."""
    result = counts[0]
    for fallback in counts[1:]:
        result = np.where(np.isnan(result), fallback, result)
    return result


def length_or_nan(lists: pa.Array) -> Floats:
    return np.where(arrays.present(lists), arrays.lengths(lists), np.nan)


def check_one_each(reader: CellReader, lists: pa.Array, name: str, instances: Ints) -> None:
    """Fault the rows whose list does not have one item for each instance."""
    if lists.null_count == len(lists):
        return
    counts = arrays.lengths(lists)
    for row in np.flatnonzero(arrays.present(lists) & (counts != instances) & (instances > 0)):
        reader.faults.add(row, f"{name}: {counts[row]} are given for {instances[row]} instances")
