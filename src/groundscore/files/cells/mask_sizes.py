"""Masks of another size than their image: whether they are accepted, and how they are brought to it."""

from dataclasses import dataclass, field
from typing import Any

import numpy.typing as npt

from groundscore.core.errors import BadValue
from groundscore.geometry import canvas, rle
from groundscore.geometry.canvas import Size
from groundscore.geometry.masks import Mask
from groundscore.schemas.options import ReadingOptions

_HALF = 0.5


@dataclass
class MaskSizes:
    """For one model, or without `options` for a truth, whose masks must have the right size. Threads may share it."""

    options: ReadingOptions | None = None
    doubts: dict[str, str] = field(default_factory=dict)  # The first warning of each kind.

    @property
    def resize(self) -> str | None:
        """`frame` alone is enough to accept other sizes."""
        if self.options is None:
            return None
        return self.options.resize or ("nearest" if self.options.frame else None)

    @property
    def frame(self) -> str:
        return (self.options and self.options.frame) or "stretch"

    @property
    def steps(self) -> tuple[str, ...]:
        """What `mask_form` says of a mask that was brought to its image's size."""
        return "resized", f"resize:{self.resize}", f"frame:{self.frame}"

    def interpolates(self, canvas_hw: Size, image_hw: Size) -> bool:
        """Whether values are resized before their threshold. Nearest neighbours give the same after it, and quicker."""
        return self.resize == "bilinear" and image_hw[0] > 0 and canvas_hw != image_hw

    def from_values(self, values: npt.NDArray[Any], threshold: float, image_hw: Size) -> Mask:
        self._check((values.shape[0], values.shape[1]), image_hw)
        rle.check_decodable(*image_hw)
        return rle.from_dense(canvas.bilinear(values, image_hw, self.frame) > threshold)

    def fitted(self, mask: Mask, image_hw: Size) -> Mask:
        canvas_hw = mask.height, mask.width
        if canvas_hw == image_hw:
            return mask
        if self.resize == "bilinear":
            return self.from_values(rle.to_dense(mask), _HALF, image_hw)
        self._check(canvas_hw, image_hw)
        return rle.resize(mask, *image_hw, canvas.window(canvas_hw, image_hw, self.frame))

    def warnings(self, source: str) -> list[str]:
        return [f"{source}: {doubt}" for doubt in self.doubts.values()]

    def _check(self, canvas_hw: Size, image_hw: Size) -> None:
        """Refuse a size that cannot be right, and note one that may be read wrongly."""
        (canvas_height, canvas_width), (height, width), options = canvas_hw, image_hw, self.options
        sizes = f"{canvas_width} x {canvas_height}, but the image is {width} x {height}"
        has_frame = options is not None and options.frame is not None
        # A model with a fixed input shape may stretch a portrait to a landscape, which `frame` confirms.
        has_swapped_aspect = not has_frame and canvas_height * height == canvas_width * width
        if height != width and (canvas_hw == (width, height) or has_swapped_aspect):
            raise BadValue(
                f"it is {sizes}: its sides are swapped. "
                "RLE's size is [height, width], and an array's shape (height, width)"
            )
        if options is None:
            raise BadValue(f"it is {sizes}")
        resize, frame = options.option("resize"), options.option("frame")
        if self.resize is None:
            raise BadValue(
                f"it is {sizes}. To accept other sizes, use {resize.set_to('nearest')}, "
                f"or for logits {resize.set_to('bilinear')}"
            )
        if not has_frame and canvas.has_other_aspect(canvas_hw, image_hw):
            self.doubts.setdefault(
                "aspect",
                f"masks of another aspect ratio than their image's were stretched (one is {sizes}). If the model pads "
                f"its input, use {frame.set_to('pad-end')} or {frame.set_to('pad-centre')}. "
                f"{frame.set_to('stretch')} confirms this reading.",
            )
        is_larger_both_ways = canvas_height > height and canvas_width > width
        if self.frame != "stretch" and is_larger_both_ways and canvas_height != canvas_width:
            self.doubts.setdefault(
                "only padded",
                f"padded masks were scaled down until the image fits (one is {sizes}). If the image was padded "
                "without being enlarged, as to a multiple of 32 or to the size of its batch, crop the masks instead.",
            )
