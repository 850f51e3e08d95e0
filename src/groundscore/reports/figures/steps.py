"""The x axis of a line plot: where the values of a model tag lie on it, and how they are written."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from groundscore.core.ordering import NUMBER, natural_key

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from groundscore.reports.figures.lettering import Lettering

_TICK_WIDTH = 0.36  # In inches, with the room beside it.


@dataclass(frozen=True, kw_only=True)
class Scale:
    label: str
    places: Mapping[str, float] = field(default_factory=dict)  # Of each value of the tag, in their order.
    kind: Literal["linear", "log", "names"] = "linear"

    def apply(self, axes: "Axes", lettering: "Lettering", width: float) -> None:
        # The report draws the same axis, and needs no matplotlib.
        from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

        from groundscore.reports.figures.lettering import SMALL_PT

        axes.set_xlabel(self.label)
        most_ticks = max(3, min(10, int(width / _TICK_WIDTH)))
        if self.kind == "names":
            names = list(self.places)[:: math.ceil(len(self.places) / most_ticks)]
            labels = [lettering.wrap(name, width / len(names) - 0.03, SMALL_PT) for name in names]
            axes.set_xticks([self.places[name] for name in names], labels)
            axes.set_xlim(-0.3, len(self.places) - 0.7)
            return
        places = sorted(self.places.values())
        if self.kind == "log":
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
            axes.set_xticks(places[:: math.ceil(len(places) / most_ticks)])
        else:
            are_whole = bool(places) and all(place.is_integer() for place in places)
            axes.xaxis.set_major_locator(MaxNLocator(most_ticks, steps=[1, 2, 5, 10], integer=are_whole))
        in_thousands = bool(places) and places[-1] >= 10_000
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: tick_text(value, in_thousands=in_thousands)))


def tick_text(value: float, *, in_thousands: bool) -> str:
    if in_thousands:
        for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
            if abs(value) >= size:
                return f"{value / size:g}{suffix}"
    return f"{value:g}"


def scale_of(tag: str, values: Iterable[str]) -> Scale:
    """Values such as 500 or checkpoint-500 lie at their numbers. Others are spaced evenly, in their natural order."""
    ordered = sorted(set(values), key=natural_key)
    pieces = [NUMBER.split(value) for value in ordered]
    if all(len(one) == 3 and one[::2] == pieces[0][::2] for one in pieces):
        numbers = [float(one[1]) for one in pieces]
        if len(set(numbers)) == len(numbers) and all(map(math.isfinite, numbers)):
            places = dict(zip(ordered, numbers, strict=True))
            return Scale(label=tag, places=places, kind="log" if _grows_by_factors(numbers) else "linear")
    return Scale(label=tag, places={value: float(at) for at, value in enumerate(ordered)}, kind="names")


def _grows_by_factors(numbers: list[float]) -> bool:
    """Whether, as with learning rates, most of the sorted values would crowd at the left of a linear axis."""
    if len(numbers) < 3 or numbers[0] <= 0:
        return False
    return numbers[len(numbers) // 2] < 0.15 * numbers[-1]
