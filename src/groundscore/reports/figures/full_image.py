"""An image of which a PDF or SVG gets every pixel, and a PNG a smooth reduction."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.image import AxesImage
from PIL import Image
from xxhash import xxh3_128_digest

from groundscore.reports.figures.samples import Pixels

# The arrays that are on their way into a PDF, by their content. An entry goes when its file has been written.
_in_use: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()


class FullImage(AxesImage):
    def __init__(self, axes: Axes, pixels: Pixels, **options: Any) -> None:
        super().__init__(axes, **options)
        self.set_data(pixels)

    def draw(self, renderer: RendererBase) -> None:
        is_vector = renderer.option_scale_image()
        self.set_interpolation("none" if is_vector else "antialiased")
        full = np.asarray(self.get_array())
        factor = int(full.shape[1] / max(1, self.get_window_extent(renderer).width))
        if is_vector or factor < 2:
            super().draw(renderer)
            return
        # matplotlib's own reduction takes seconds for a large photo.
        size_wh = max(1, full.shape[1] // factor), max(1, full.shape[0] // factor)
        self.set_data(np.asarray(Image.fromarray(full).resize(size_wh, Image.Resampling.BOX)))
        try:
            super().draw(renderer)
        finally:
            self.set_data(full)

    def make_image(self, renderer: RendererBase, magnification: float = 1.0, unsampled: bool = False) -> Any:
        """A PDF holds an array once if it is given the same object, so a photo is not embedded for each panel."""
        pixels, *placement = super().make_image(renderer, magnification, unsampled)
        if unsampled and pixels is not None:
            pixels = _in_use.setdefault((pixels.shape, xxh3_128_digest(pixels.tobytes())), pixels)
        return pixels, *placement
