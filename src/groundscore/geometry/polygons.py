"""Polygon rasterisers. They disagree about edge pixels, so a protocol names the one to use."""

from collections.abc import Callable, Sequence

import numpy as np

from groundscore.core import limits
from groundscore.core.arrays import Bools, Floats
from groundscore.core.errors import BadValue
from groundscore.geometry import rle
from groundscore.geometry.masks import Mask, check_size


def _coco(parts: Sequence[Floats], height: int, width: int) -> Mask:
    from pycocotools import mask as coco

    drawn = coco.frPyObjects([part.ravel().tolist() for part in parts], height, width)
    return rle.unite([Mask(height, width, part["counts"]) for part in drawn], height, width)


def _pillow(parts: Sequence[Floats], height: int, width: int) -> Mask:
    from PIL import Image, ImageDraw

    rle.check_decodable(height, width)
    canvas = Image.new("L", (width, height))
    for part in parts:
        ImageDraw.Draw(canvas).polygon(part.ravel().tolist(), fill=1, outline=1)
    return rle.from_dense(np.asarray(canvas).view(bool))


def _opencv(parts: Sequence[Floats], height: int, width: int) -> Mask:
    import cv2

    rle.check_decodable(height, width)
    canvas = np.zeros((height, width), np.uint8)
    for part in parts:
        outline = [part.astype(np.int32)]
        cv2.polylines(canvas, outline, True, (1,), 1)
        cv2.fillPoly(canvas, outline, (1,))
    return rle.from_dense(canvas.view(bool))


RASTERISERS: dict[str, Callable[[Sequence[Floats], int, int], Mask]] = {
    "coco": _coco,
    "pillow": _pillow,
    "opencv": _opencv,
}


def outline_pixels(parts: Sequence[Floats]) -> float:
    """The steps that a rasteriser takes along the edges. NaN or infinite if a vertex is."""
    with np.errstate(all="ignore"):
        return float(sum(np.abs(np.diff(part, axis=0, append=part[:1])).max(axis=1).sum() for part in parts))


def rasterise(parts: Sequence[Floats], height: int, width: int, rasteriser: str) -> Mask:
    """The union of the parts (k, 2), in pixels. Parts of under three points are dropped."""
    check_size(height, width)
    if sum(map(len, parts)) > limits.POLYGON_VERTICES:
        raise BadValue(f"a polygon is past the limit of {limits.POLYGON_VERTICES:,} vertices")
    parts = [part for part in parts if len(part) >= 3]
    if not parts:
        return rle.from_edges(np.zeros(0, np.int64), height, width)
    # The rasterisers trust their input, and pycocotools allocates by the length of the outline.
    if not all((np.abs(part) <= limits.COORDINATE_FACTOR * np.array([width, height])).all() for part in parts):
        raise BadValue(f"a polygon's vertex is NaN or over {limits.COORDINATE_FACTOR} times the image's size")
    if outline_pixels(parts) > limits.POLYGON_OUTLINE_PIXELS:
        raise BadValue(f"a polygon's outline is past the limit of {limits.POLYGON_OUTLINE_PIXELS:,} pixels")
    return RASTERISERS[rasteriser](parts, height, width)


def contains(corners: Floats, points: Floats) -> Bools:
    """Whether each of the points (m, 2) lies in the polygon (n, 2), by the even-odd rule and with no raster."""
    x, y = points.T
    inside = np.zeros(len(points), bool)
    for (x0, y0), (x1, y1) in zip(corners.tolist(), np.roll(corners, 1, axis=0).tolist(), strict=True):
        if y0 != y1:
            inside ^= ((y0 > y) != (y1 > y)) & (x < (x1 - x0) * (y - y0) / (y1 - y0) + x0)
    return inside
