"""A figure's font: how wide a text is in it, where its lines break, and which characters it lacks."""

import os
import re
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from groundscore.core.errors import InputError, first_few, unknown
from groundscore.reports.figures.forms import POINTS_PER_INCH

TEXT_PT, SMALL_PT = 8, 7
LINE_SPACING = 1.2
# Both come with matplotlib, so every machine draws alike. The first matches Times, and the second has more symbols.
_SERIF, _FALLBACK = "STIXGeneral", "DejaVu Sans"
_ELLIPSIS = "…"
_MOST_CHARACTERS_IN_A_LINE = 600


def line_height(size_pt: float) -> float:
    """In inches."""
    return size_pt * LINE_SPACING / POINTS_PER_INCH


class Lettering:
    def __init__(self, font: str | None = None) -> None:
        """`font` is an installed family's name, or a font file. Ours stand in for the characters that it lacks."""
        self._own = [_family(font)] if font else []
        self.families = [*self._own, _SERIF, _FALLBACK]

    @property
    def settings(self) -> dict[str, Any]:
        # The further names are for an SVG's editor, which may ignore the font inside it.
        serif = [_SERIF, "Times New Roman", "Times", "Liberation Serif"]
        return {"font.family": [*self._own, "serif", _FALLBACK], "font.serif": serif}

    @staticmethod
    def plain(text: str) -> str:
        """On one line, and without the characters that XML forbids."""
        return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text).split())

    def width(self, text: str, size_pt: float = TEXT_PT) -> float:
        """That of its longest line, in inches."""
        font = FontProperties(family=self.families, size=size_pt)
        lines = [line for line in text.split("\n") if line]
        widths = (text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines)
        return float(max(widths, default=0)) / POINTS_PER_INCH

    def wrap(self, text: str, width: float, size_pt: float = TEXT_PT, *, most_lines: int = 3) -> str:
        """The text in lines of at most `width` inches. What does not fit in `most_lines` ends in an ellipsis."""
        rest, lines = self.plain(text), list[str]()
        while rest and len(lines) < most_lines:
            fitting = self._fitting(rest, width, size_pt)
            if fitting < len(rest) and len(lines) == most_lines - 1:
                lines.append(rest[: max(1, fitting - 2)].rstrip() + _ELLIPSIS)
                break
            end = fitting if fitting == len(rest) else _last_break(rest, fitting)
            lines.append(rest[:end].rstrip())
            rest = rest[end:].lstrip()
        return "\n".join(lines)

    def _fitting(self, text: str, width: float, size_pt: float) -> int:
        """How many of the text's first characters fit, but at least one."""
        fewest, most = 1, min(len(text), _MOST_CHARACTERS_IN_A_LINE)
        if self.width(text[:most], size_pt) <= width:
            return most
        while fewest < most:
            middle = (fewest + most + 1) // 2
            if self.width(text[:middle], size_pt) <= width:
                fewest = middle
            else:
                most = middle - 1
        return fewest

    def lacking(self, figure: Figure) -> list[str]:
        """One warning if the figure's texts hold characters that no font of ours can draw."""
        files = (font_manager.findfont(FontProperties(family=[name])) for name in self.families)
        fonts = [font_manager.get_font(file) for file in files]
        used = {character for text in figure.findobj(Text) for character in text.get_text()} - {"\n"}
        absent = sorted(one for one in used if not any(font.get_char_index(ord(one)) for font in fonts))
        if not absent:
            return []
        return [
            f"the figure's font lacks {first_few(absent)}, so a PDF or PNG shows a box for each. "
            "Name a font that has them with --font."
        ]


def _last_break(text: str, fitting: int) -> int:
    """Where to end a line: at a space, else after a separator within a name, else where the room ends."""
    for separators in (r"(?= )", r"(?<=[-/_,])"):
        places = [match.start() for match in re.finditer(separators, text[: fitting + 1])]
        if places := [place for place in places if 0 < place <= fitting]:
            return places[-1]
    return fitting


def _family(font: str) -> str:
    manager = font_manager.fontManager
    if os.path.isfile(font):
        try:
            manager.addfont(font)
        except (RuntimeError, OSError) as error:
            raise InputError(f"{font} is no font that can be read ({error}). Name a .ttf file.") from error
        return font_manager.get_font(font).family_name
    names = {name.lower(): name for name in manager.get_font_names()}
    if font.lower() not in names:
        raise unknown("font", font, names.values())
    return names[font.lower()]
