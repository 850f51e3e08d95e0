"""Colours and markers that stay apart for colour-blind readers, and in grey print."""

from typing import NamedTuple

# Okabe and Ito's colours, ordered so that neighbours differ in lightness too. Their yellow is too pale on white.
COLOURS = ("#0072b2", "#e69f00", "#000000", "#56b4e9", "#d55e00", "#009e73", "#cc79a7")
# Their number and that of the colours share no factor, so no pair repeats before all have been used.
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<")
DASHES = ("--", ":", "-.")


class Look(NamedTuple):
    colour: str
    marker: str


def look_of(number: int) -> Look:
    """Each series differs in its marker as well, so nothing rests on colour alone."""
    return Look(COLOURS[number % len(COLOURS)], _MARKERS[number % len(_MARKERS)])
