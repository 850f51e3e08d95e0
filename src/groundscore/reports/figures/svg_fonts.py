"""Fonts inside an SVG. Without them a viewer sets its text in others, which are wider and may not fit."""

import base64
import io
from collections.abc import Sequence

from fontTools import subset, ttLib  # type: ignore[import-untyped]
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

_NEEDED_TABLES = {
    "GlyphOrder", "CFF ", "GPOS", "GDEF", "GSUB", "OS/2", "cmap", "cvt ", "fpgm", "glyf", "head", "hhea", "hmtx",
    "kern", "loca", "maxp", "name", "post", "prep",
}  # fmt: skip


def with_fonts(svg: bytes, figure: Figure, families: Sequence[str]) -> bytes:
    """The SVG with the glyphs that its figure uses, each from the first of these families that has it."""
    characters_by_style: dict[str, set[int]] = {}
    for text in figure.findobj(Text):
        characters_by_style.setdefault(text.get_fontstyle(), set()).update(map(ord, text.get_text()))
    rules = []
    for style, wanted in sorted(characters_by_style.items()):
        for family in families:
            path = font_manager.findfont(FontProperties(family=[family], style=style))  # type: ignore[arg-type]
            if found := set(filter(font_manager.get_font(path).get_char_index, wanted)):
                data = base64.b64encode(_glyphs(str(path), found)).decode("ascii")
                name = "".join(f"\\{ord(character):x} " for character in family)  # As CSS escapes, which suit XML too.
                rules.append(
                    f"@font-face{{font-family:'{name}';font-style:{style};src:url(data:font/ttf;base64,{data})}}"
                )
                wanted -= found
    return svg.replace(b"<defs>", f'<defs><style type="text/css">{"".join(rules)}</style>'.encode(), 1)


def _glyphs(path: str, characters: set[int]) -> bytes:
    with ttLib.TTFont(path, fontNumber=0, recalcTimestamp=False) as font:
        subsetter = subset.Subsetter(subset.Options(drop_tables=sorted(set(font.keys()) - _NEEDED_TABLES)))
        subsetter.populate(unicodes=characters)
        subsetter.subset(font)
        file = io.BytesIO()
        font.save(file)
    return file.getvalue()
