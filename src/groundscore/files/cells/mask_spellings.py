"""What a mask cell spells: RLE, polygons, a picture or a dense array, alone or in a list."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from groundscore.core import limits
from groundscore.core.arrays import Floats
from groundscore.core.errors import BadValue, excerpt
from groundscore.files import paths
from groundscore.files.cells.cell_reader import as_array, check_instances, parse_literal
from groundscore.geometry import polygons, rle
from groundscore.geometry.masks import Mask, check_size

_SMALLEST_MAP = 8


@dataclass(frozen=True)
class Outline:
    """One instance's polygon parts (k, 2), which cannot be drawn until the image's size is known."""

    parts: list[Floats]
    had_only_short_parts: bool = False


@dataclass(frozen=True)
class Picture:
    """A mask image or an array file: its path, or its bytes."""

    source: str | bytes


Shape = Mask | Outline | Picture


def _depth(value: Any) -> int:
    """How deeply lists are nested, going by the first item that is not empty at each level."""
    depth = 0
    while isinstance(value, list | tuple | np.ndarray) and depth < 6:
        depth += 1
        value = next((item for item in value if not isinstance(item, list | tuple) or item), None)
    return depth


def as_outline(value: Any) -> Outline:
    """One part or a list of parts, each flat or of [x, y] points."""
    if not isinstance(value, list | tuple | np.ndarray):
        raise BadValue(f"{excerpt(value)} cannot be read as polygons")
    value = _from_contours(value)
    one_part = _depth(value) == 1 or (_depth(value) == 2 and all(np.size(as_array(p, "a point")) == 2 for p in value))
    parts = [as_array(part, "a polygon") for part in ([value] if one_part else value)]
    for part in parts:
        # Under three points it is dropped anyway, so only a longer part must pair up.
        if part.size > 5 and (part.size % 2 or (part.ndim > 1 and part.shape[-1] != 2)):
            raise BadValue(f"the polygon {excerpt(part.tolist())} is not a list of x, y pairs")
    kept = [part.reshape(-1, 2) for part in parts if part.size > 5]
    return Outline(kept, had_only_short_parts=not kept and any(part.size for part in parts))


def _from_contours(value: Any) -> Any:
    """OpenCV wraps each point of a contour in a list of its own. This unwraps those of one contour or of several."""

    def is_contour(part: Any) -> bool:
        is_points = isinstance(part, list) and _depth(part) == 3
        return is_points and all(isinstance(one, list) and len(one) == 1 and _is_pair(one[0]) for one in part)

    if is_contour(value):
        return [[wrapped[0] for wrapped in value]]
    if isinstance(value, list) and _depth(value) == 4 and all(map(is_contour, value)):
        return [[wrapped[0] for wrapped in part] for part in value]
    return value


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2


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


@dataclass(frozen=True)
class Dense:
    """Masks as an array (height, width) or (n, height, width), before any threshold."""

    values: npt.NDArray[Any]


def _as_dense(value: list[Any] | tuple[Any, ...], size_hw: tuple[int, int]) -> npt.NDArray[Any] | None:
    """The array, if the lists are a mask saved by `tolist()`. Read as polygons, they would draw something else."""
    if not 2 <= _depth(value) <= 4 or any(isinstance(item, np.ndarray) and item.ndim > 1 for item in value):
        return None
    try:
        array = np.array(value)
    except (ValueError, OverflowError):  # Its lists differ in length.
        return None
    if array.dtype.kind not in "biuf" or array.ndim < 2:
        return None
    if array.ndim == 3 and array.shape[2] == 1:  # With one channel.
        return array[..., 0]
    if array.shape[-1] < 3 or array.shape[-2] < 2:
        return None
    if array.shape[-2:] in (size_hw, size_hw[::-1]) and (array.shape[-2] > 4 or array.shape[-1] < 6):
        return array
    values, counts = np.unique(array, return_counts=True)
    if set(values[:3].tolist()) <= {0, 1} or set(values[:3].tolist()) <= {0, 255}:
        return array
    # A polygon's coordinates are seldom negative, and never mostly one value.
    is_like_a_map = (array < 0).mean() > 0.25 or values[-1] <= 1 or counts.max() > 0.5 * array.size
    return array if min(array.shape[-2:]) >= _SMALLEST_MAP and is_like_a_map else None


def as_shapes(
    cell: Any, size_hw: tuple[int, int] = (0, 0), *, inside_list: bool = False
) -> tuple[list[Shape | Dense], bool] | None:
    """A cell's instances, and whether it listed them one by one. The image's size tells a dense list from polygons."""
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        return [Dense(cell)], False  # Its shape says whether it lists instances.
    if isinstance(cell, str):
        spelt = cell.lstrip()[:1] in "[{(" and not paths.suffix(cell.strip())[1:].isalpha()
        if not spelt and cell.strip().lower() not in ("none", "null", "nan"):
            return [Picture(cell.strip())], False
    cell = _from_contours(parse_literal(cell))
    if isinstance(cell, np.ndarray) and cell.dtype == object:
        cell = cell.tolist()
    if cell is None or isinstance(cell, dict):
        shape = _from_dict(cell) if cell else None
        return ([shape], False) if shape else None
    if isinstance(cell, Mask | Outline | Picture):
        return [cell], False
    if isinstance(cell, bytes):
        return [Picture(cell)], False
    if not isinstance(cell, list | tuple):
        raise BadValue(f"{excerpt(cell)} is not RLE, polygons or an image's path")
    if (dense := _as_dense(cell, size_hw)) is not None:
        return [Dense(dense)], False
    first, depth = next((item for item in cell if item is not None), None), _depth(cell)
    if isinstance(first, int | float) or (isinstance(first, list | tuple) and not isinstance(first, Mask)):
        has_parts_of_points = depth == 3 and all(len(point) == 2 for part in cell for point in as_list_of_lists(part))
        if depth <= 2 or has_parts_of_points:
            return [as_outline(cell)], False
    if inside_list and cell:
        raise BadValue("masks are nested in lists of lists. Give one list, with one item per instance")
    return _listed_shapes(cell, size_hw), True


def _listed_shapes(cell: list[Any] | tuple[Any, ...], size_hw: tuple[int, int]) -> list[Shape | Dense]:
    """The instances of a list that has an item for each."""
    check_instances(len(cell))
    items = (as_shapes(item, size_hw, inside_list=True) for item in cell)
    shapes = [shape for item in items if item for shape in item[0]]
    check_instances(len(shapes))
    parts = [part for shape in shapes if isinstance(shape, Outline) for part in shape.parts]
    if len(shapes) > 1 and polygons.outline_pixels(parts) > limits.SAMPLE_OUTLINE_PIXELS:
        raise BadValue(f"the outlines are past the limit of {limits.SAMPLE_OUTLINE_PIXELS:,} pixels for one sample")
    return shapes


def as_list_of_lists(part: Any) -> list[Any]:
    if not isinstance(part, list | tuple) or not all(isinstance(item, list | tuple) for item in part):
        raise BadValue(f"{excerpt(part)} cannot be read as a polygon")
    return list(part)
