"""A matplotlib figure in the style of a paper, which gives the same file whatever the user's own settings are."""

import io
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from groundscore.files import atomic, paths
from groundscore.reports.figures.forms import PAGE_HEIGHT, file_format
from groundscore.reports.figures.lettering import SMALL_PT, TEXT_PT, Lettering
from groundscore.reports.figures.svg_fonts import with_fonts

INK, FAINT_INK = "#1a1a1a", "#555555"
_STYLE: dict[str, Any] = {
    "font.size": TEXT_PT,
    "axes.titlesize": TEXT_PT,
    "axes.labelsize": TEXT_PT,
    "xtick.labelsize": SMALL_PT,
    "ytick.labelsize": SMALL_PT,
    "legend.fontsize": TEXT_PT,
    "text.color": INK,
    "text.parse_math": False,  # A name or a prompt may hold a dollar sign.
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e2e2e2",
    "grid.linewidth": 0.4,
    "hatch.linewidth": 0.35,
    **{f"{axis}tick.major.{key}": value for axis in "xy" for key, value in (("size", 2), ("width", 0.5), ("pad", 2))},
    "pdf.fonttype": 42,  # TrueType. Publishers refuse the default, Type 3.
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "groundscore",  # Otherwise an SVG's ids are random.
    "image.composite_image": False,  # It would resample a photo together with its masks.
    "savefig.dpi": 600,
}
# The key that describes a file of each format, and the one that would date it.
_METADATA_KEYS = {"pdf": ("Subject", "CreationDate"), "svg": ("Description", "Date"), "png": ("Description", "Date")}


@contextmanager
def paper_style(lettering: Lettering) -> Iterator[None]:
    """matplotlib takes some settings only from its global ones, so they are replaced for the length of the block."""
    with matplotlib.style.context(["default", _STYLE, lettering.settings]), warnings.catch_warnings():
        # It warns once for each glyph and drawing. `Lettering.lacking` gives one message instead.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support", UserWarning)
        yield


class PaperFigure(Figure):
    """It keeps its style when its owner draws or saves it, and pyplot does not know of it."""

    def __init__(self, width: float, lettering: Lettering) -> None:
        super().__init__(figsize=(width, 1), dpi=200)
        FigureCanvasAgg(self)
        self.lettering = lettering
        self.provenance: Sequence[str] = ()  # Such as signatures. They go into the file's metadata.

    def draw(self, renderer: RendererBase) -> None:
        with paper_style(self.lettering):
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with paper_style(self.lettering):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """IPython's hook, by which a notebook shows the figure without pyplot."""
        file = io.BytesIO()
        self.savefig(file, format="png", dpi="figure")
        return file.getvalue()

    def problems(self) -> list[str]:
        """Warnings about how it will print."""
        found = self.lettering.lacking(self)
        if (height := self.get_figheight()) > PAGE_HEIGHT:
            found.append(f"the figure is {height:.1f} inches high, which is more than a page holds. Draw less in it.")
        return found

    def write(self, target: str | os.PathLike[str]) -> str:
        """Replace the file in one step, and return its path."""
        kind, path = file_format(target), paths.resolve(target)
        description, date = _METADATA_KEYS[kind]
        file = io.BytesIO()
        self.savefig(file, format=kind, metadata={description: Lettering.plain("; ".join(self.provenance)), date: None})
        data = file.getvalue()
        if kind == "svg":
            data = with_fonts(data, self, self.lettering.families)
        if paths.is_url(path):
            system, inside = paths.filesystem(path)
            system.pipe_file(inside, data)
        else:
            atomic.write_whole(path, data)
        return path


class Drawn(NamedTuple):
    figure: PaperFigure
    warnings: list[str]
    summary: str = ""  # Which samples it shows, if the user did not name them.
    left_out: int = 0  # The samples that were past the limit.
