"""Drawing a photo, and masks, boxes, points and density over it. Coordinates are the photo's pixels."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Polygon, Rectangle

from groundscore.core.arrays import Bools, Floats
from groundscore.geometry import rle
from groundscore.geometry.masks import Mask
from groundscore.reports.figures.forms import POINTS_PER_INCH
from groundscore.reports.figures.full_image import FullImage
from groundscore.reports.figures.samples import Pixels

_OPACITY = 0.62
_MOST_OUTLINED_RUNS = 20_000  # The outline of a speckled mask would only hide it, and take megabytes.
_SMALL_PT = 7


class Canvas:
    """One panel."""

    def __init__(self, axes: Axes, size_wh: tuple[float, float]) -> None:
        self.axes, self._size_wh = axes, size_wh
        axes.set(xlim=(0, size_wh[0]), ylim=(size_wh[1], 0), autoscale_on=False)
        axes.set_axis_off()
        self._width_pt = axes.bbox.width / axes.figure.dpi * POINTS_PER_INCH

    def blank(self) -> None:
        self.axes.add_patch(Rectangle((0, 0), *self._size_wh, facecolor="#e4e4e4", linewidth=0, zorder=-1))

    def photo(self, pixels: Pixels) -> None:
        self._image(pixels, "photo")

    def dim(self) -> None:
        """Darken the photo, so that a shape stands out even from things of its own colour, and in grey print."""
        self.axes.add_patch(Rectangle((0, 0), *self._size_wh, facecolor="black", alpha=0.4, linewidth=0, zorder=0.5))

    def _image(self, pixels: Any, name: str, **options: Any) -> None:
        width, height = self._size_wh
        self.axes.add_image(FullImage(self.axes, pixels, extent=(0, width, height, 0), label=name, **options))

    def masks(self, masks: Sequence[Mask], colours: Sequence[str]) -> None:
        """Each in its colour, with an outline. Smaller ones lie on top."""
        if not masks:
            return
        layer = np.zeros((masks[0].height, masks[0].width, 4), np.uint8)
        areas = [int(np.diff(rle.to_edges(mask))[::2].sum()) for mask in masks]
        for at in sorted(np.flatnonzero(areas).tolist(), key=lambda at: -areas[at]):
            left, strip = _columns(masks[at])
            layer[:, left : left + strip.shape[1]][strip] = [round(255 * one) for one in to_rgba(colours[at], _OPACITY)]
            if len(rle.to_edges(masks[at])) <= 2 * _MOST_OUTLINED_RUNS:
                # A white outline would be all that shows of a small mask.
                is_small = areas[at] ** 0.5 * self._width_pt / masks[at].width < _SMALL_PT
                colour = colours[at] if is_small else "white"
                self.axes.contour(*self._grid(masks[at], left, strip), [0.5], colors=colour, linewidths=0.3)
        self._image(layer, "masks", zorder=0.8)

    def hatched(self, mask: Mask) -> None:
        """A region that is not scored."""
        if not len(rle.to_edges(mask)):
            return
        grid = self._grid(mask, *_columns(mask))
        region = self.axes.contourf(*grid, [0.5, 1.5], colors=[(1, 1, 1, 0.45)], hatches=["//////"])
        region.set_label("ignored")

    def _grid(self, mask: Mask, left: int, strip: Bools) -> tuple[Floats, Floats, Any]:
        """The pixels' centres and values in the box around the mask, with a border so that outlines close."""
        rows = np.flatnonzero(strip.any(axis=1))
        values = np.pad(strip[rows[0] : rows[-1] + 1], 1).astype(np.uint8)
        xs = (left - 0.5 + np.arange(values.shape[1])) * self._size_wh[0] / mask.width
        ys = (rows[0] - 0.5 + np.arange(values.shape[0])) * self._size_wh[1] / mask.height
        return xs, ys, values

    def box(self, xyxy: Floats, colour: str, *, width_pt: float = 1.0, **style: Any) -> None:
        x0, y0, x1, y1 = xyxy
        options = {"facecolor": "none", "edgecolor": colour, "linewidth": width_pt, "zorder": 3, **style}
        self.axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, **options))

    def true_box(self, xyxy: Floats) -> None:
        """Black dashes on white, which show on any photo."""
        self.box(xyxy, "white", width_pt=0.6, zorder=2.4)
        self.box(xyxy, "black", width_pt=0.6, linestyle=(0, (2.5, 2)), label="true box", zorder=2.5)

    def outline(self, corners: Floats, colour: str) -> None:
        style: dict[str, Any] = {"facecolor": to_rgba(colour, 0.3), "edgecolor": colour, "linewidth": 0.8}
        self.axes.add_patch(Polygon(corners, label="outline", zorder=2.5, **style))

    def ring(self, corners: Floats, colour: str) -> None:
        """Draws the eye to a shape that is too small to find, as most buttons on a whole screen are."""
        low, high = corners.min(axis=0), corners.max(axis=0)
        if (high - low).max() * self._width_pt / self._size_wh[0] < _SMALL_PT:
            style: dict[str, Any] = {"markerfacecolor": "none", "markeredgecolor": colour, "markeredgewidth": 0.8}
            self.axes.plot(*(low + high) / 2, marker="o", ms=2 * _SMALL_PT, label="ring", zorder=2.5, **style)

    def given_box(self, xyxy: Floats) -> None:
        self.box(xyxy, "black", width_pt=1.3, zorder=2.4)
        self.box(xyxy, "white", width_pt=0.7, label="given box", zorder=2.5)

    def points(self, points: Floats, colour: str, marker: str = "o") -> None:
        size, edge = (4, 0.6) if len(points) <= 10 else (2.2, 0.3) if len(points) <= 150 else (1.2, 0.1)
        rim = "black" if colour == "white" else "white"
        style: dict[str, Any] = {"color": colour, "markeredgecolor": rim, "markeredgewidth": edge, "zorder": 4}
        self.axes.plot(*points.T, linestyle="", marker=marker, ms=1.8 * size if marker == "*" else size, **style)

    def density(self, values: Floats, densest: float) -> None:
        """`densest` is the top of the colour scale, in objects for each pixel of the photo."""
        per_pixel = values * values.size / (self._size_wh[0] * self._size_wh[1])
        colours = matplotlib.colormaps["inferno"](np.clip(per_pixel / (densest or 1), 0, 1), alpha=0.8, bytes=True)
        self._image(colours, "density")


def _columns(mask: Mask) -> tuple[int, Bools]:
    """The first column that a mask touches, and its pixels from there to its last. It must not be empty."""
    edges = rle.to_edges(mask)
    left, right = edges[0] // mask.height, (edges[-1] - 1) // mask.height + 1
    runs = np.diff(edges, prepend=left * mask.height, append=right * mask.height)
    return int(left), np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, mask.height).T
