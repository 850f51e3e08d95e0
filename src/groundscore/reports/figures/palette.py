"""Colours and markers that stay apart for colour-blind readers, and in grey print."""

from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import NamedTuple

# Okabe and Ito's colours, ordered so that neighbours differ in lightness too. Their yellow is too pale on white.
COLOURS = ("#0072b2", "#e69f00", "#000000", "#56b4e9", "#d55e00", "#009e73", "#cc79a7")
# Their number and that of the colours share no factor, so no pair repeats before all have been used.
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<")
DASHES = ("--", ":", "-.")


class Look(NamedTuple):
    colour: str
    marker: str


def looks_of(models: Sequence[str], all_models: Sequence[str]) -> list[Look]:
    """By each model's place among all of the project's, so that it looks the same in every figure of a paper.

    Checkpoints, such as `ours/500`, go by their model. One whose colour is taken in this figure gets a free one.
    """
    places = {stem: place for place, stem in enumerate(dict.fromkeys(map(_stem, all_models)))}
    numbers: dict[int, int] = {}
    for at, model in enumerate(models):
        if (place := places.get(_stem(model))) is not None and not _shares_a_colour(place, numbers.values()):
            numbers[at] = place
    for at in range(len(models)):
        if at not in numbers:
            free_colours = (one for one in range(len(COLOURS)) if not _shares_a_colour(one, numbers.values()))
            taken = {_look(number) for number in numbers.values()}
            numbers[at] = next(one for one in chain(free_colours, count()) if _look(one) not in taken)
    return [_look(numbers[at]) for at in range(len(models))]


def _stem(model: str) -> str:
    return model.partition("/")[0]


def _shares_a_colour(number: int, others: Iterable[int]) -> bool:
    return any(_look(number).colour == _look(other).colour for other in others)


def _look(number: int) -> Look:
    """Each series differs in its marker as well, so nothing rests on colour alone."""
    return Look(COLOURS[number % len(COLOURS)], _MARKERS[number % len(_MARKERS)])
