"""What a report shows, as data."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from groundscore.reports.grid import Grid
from groundscore.reports.leaderboard import Board
from groundscore.reports.shortlist import Shortlist

THRESHOLDS = tuple(step / 20 for step in range(1, 20))


class Curve(NamedTuple):
    model: str
    values: list[float]  # One for each of `THRESHOLDS`.
    is_whole: bool  # Whether it covers all samples.


class Cost(NamedTuple):
    model: str
    calls: int
    input_tokens: int | None
    output_tokens: int | None
    seconds: float | None
    cost: float | None


class Costs(NamedTuple):
    models: list[Cost]
    total: Cost
    model_count: int  # Of the total.
    notes: list[str]


@dataclass
class Gallery:
    models: list[str]
    groups: list[tuple[str, str]] = field(default_factory=list)  # Tag and value.
    photos: list[str] = field(default_factory=list)  # Data URIs.
    samples: list[dict[str, Any]] = field(default_factory=list)  # As `gallery.js` reads them.
    left_out: dict[str, Any] = field(default_factory=dict)  # How the other samples fare.
    notes: list[str] = field(default_factory=list)
    warning: str | None = None  # For the terminal, not for the page.


@dataclass(kw_only=True)
class Section:
    """One benchmark."""

    name: str
    size: int
    protocol: str
    board: Board  # With its models in the order of `ranks`.
    ranks: list[int | None]
    leads: list[str]
    glossary: dict[str, list[tuple[str, str]]]
    heat: Board
    curves: dict[str, list[Curve]]  # By shape: mask or box.
    statuses: dict[str, dict[str, int]]
    warnings: list[str]
    left_out: list[str]
    shortlist: Shortlist | None = None  # If it has too many models. `board` and the panels then hold only some.
    whole_ranks: list[int | None] = field(default_factory=list)  # Of the models of `shortlist.whole`.
    wordings: list[Grid] = field(default_factory=list)
    costs: Costs | None = None
    synergy: list[tuple[str, list[Grid]]] = field(default_factory=list)  # Each under the name of its unit.
    gallery: Gallery | None = None
