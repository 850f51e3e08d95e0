"""What a figure can be: its kind, its size on a page and its file. This needs no matplotlib."""

import os

from groundscore.core.errors import InputError
from groundscore.files import paths

PLOT_KINDS = ("leaderboard", "subgroups", "precision", "curve")
POINTS_PER_INCH = 72
# In inches, as in the two-column templates of CVPR and ICCV.
_WIDTHS = {"column": 3.25, "page": 6.875}
PAGE_HEIGHT = 8.875
_NARROWEST, _WIDEST = 2, 20
_FORMATS = {".pdf": "pdf", ".svg": "svg", ".png": "png"}


def width_in_inches(width: str | float) -> float:
    """The width that `column`, `page` or a number of inches stands for."""
    text = str(width).strip().lower()
    try:
        inches = _WIDTHS.get(text) or float(text.removesuffix("in"))
    except ValueError:
        inches = 0
    if not _NARROWEST <= inches <= _WIDEST:
        raise InputError(f'"{width}" is no width. Give column, page, or from {_NARROWEST} to {_WIDEST} inches.')
    return inches


def file_format(target: str | os.PathLike[str]) -> str:
    """Other endings are refused, so that a slip cannot replace the project or its data."""
    path = paths.resolve(target)
    if os.path.isdir(path):
        raise InputError(f"{paths.shown(path)} is a folder. Name a file that ends in .pdf, .svg or .png.")
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in _FORMATS:
        raise InputError(f"{paths.shown(path)} is no name for a figure. End it in .pdf, .svg or .png.")
    return _FORMATS[suffix]
