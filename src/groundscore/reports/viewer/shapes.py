"""The geometry of a truth or a prediction as `drawing.js` takes it, each of bounded size."""

import io
import math
from typing import Any

import numpy as np
from PIL import Image

from groundscore.core.errors import BadValue, GroundscoreError
from groundscore.files.media import Media
from groundscore.geometry import density, rle
from groundscore.geometry.masks import Mask, Masks
from groundscore.reports.viewer.photos import data_uri
from groundscore.reports.viewer.sizes import Sizes

Box = list[float]
TRUTH_RGB, PREDICTION_RGB = (0, 150, 255), (255, 176, 0)
_SMALLEST_SIDE = 32
_LARGEST_DENSITY_SIDE = 1024


class Shapes:
    """Gathers what is drawn in `drawn`, and in `captions` what is said of it in words."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self.drawn: dict[str, Any] = {}
        self.captions: list[str] = []

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in (self.drawn | {"captions": self.captions}).items() if value}

    def add_coordinates(self, name: str, shapes: list[list[float]] | None) -> None:
        shapes = shapes or []
        # One that cannot be drawn keeps its place, since labels go by position.
        self.drawn[name] = [
            [round(value, 2) for value in shape] if all(map(math.isfinite, shape)) else None
            for shape in shapes[: self._sizes.shapes]
        ]
        if len(shapes) > self._sizes.shapes:
            self.captions.append(f"{self._sizes.shapes:,} of {len(shapes):,} {name} drawn")

    def add_masks(self, name: str, masks: list[Mask]) -> None:
        try:
            if len(masks) > self._sizes.shapes:
                self.captions.append(f"{len(masks):,} masks drawn as one")
                masks = [rle.unite(masks, masks[0].height, masks[0].width)]
            self.drawn[name] = self._small_enough(masks) if masks else []
        except BadValue as error:
            self.captions.append(f"mask not drawn: {error}")

    def _small_enough(self, masks: list[Mask]) -> list[tuple[int, int, str]]:
        """Each mask's height, width and counts. The browser stretches it over the photo."""
        height, width = masks[0].height, masks[0].width
        side = first_side = min(self._sizes.side, max(height, width))
        while True:
            scale = side / max(height, width)
            small = [rle.resize(mask, max(1, round(height * scale)), max(1, round(width * scale))) for mask in masks]
            if sum(len(mask.counts) for mask in small) <= self._sizes.mask_characters or side <= _SMALLEST_SIDE:
                break
            side = side * 2 // 3
        if side < first_side:
            self.captions.append(f"masks drawn at {side} pixels")
        return [(mask.height, mask.width, mask.counts.decode("ascii")) for mask in small]

    def add_density(self, ref: str | None, media: Media, rgb: tuple[int, int, int]) -> None:
        """As a picture of one colour, which is opaque where the map is highest."""
        if not ref:
            return
        try:
            values = density.decode(media.read(ref))
        except (BadValue, GroundscoreError, OSError):
            self.captions.append("the density map could not be read")
            return
        self.captions.append(f"density sums to {values.sum():.4g}")
        small = Image.fromarray(values.clip(min=0).astype(np.float32))
        side = min(self._sizes.side, _LARGEST_DENSITY_SIDE)
        small.thumbnail((side, side), Image.Resampling.BOX)
        heights = np.asarray(small)
        picture = Image.new("RGB", small.size, rgb)
        picture.putalpha(Image.fromarray((235 * np.sqrt(heights / (heights.max() or 1))).astype(np.uint8)))
        buffer = io.BytesIO()
        picture.save(buffer, "PNG")
        self.drawn["density"] = data_uri(buffer.getvalue(), "png")


def boxes_around(masks: list[Mask]) -> list[Box]:
    """The box of each mask that is not empty."""
    if not masks:
        return []
    areas, boxes = Masks.of(masks).measure()
    around: list[Box] = boxes[areas > 0].tolist()
    return around


def enclosing(boxes: list[Box]) -> list[Box]:
    """The one box around all, or none."""
    if not boxes:
        return []
    corners = np.array(boxes, float)
    return [[*corners[:, :2].min(axis=0).tolist(), *corners[:, 2:].max(axis=0).tolist()]]
