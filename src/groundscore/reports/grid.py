"""A table as data, which `grid_formats`, `latex` and the HTML report lay out."""

import re
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

# A "mark" is a footnote sign, set as a superscript. A "separator" stands between the figures of one cell.
Style = Literal["", "bold", "underline", "mark", "separator"]


class Span(NamedTuple):
    """A run of text in one style."""

    text: str
    style: Style = ""
    interval: str = ""  # It follows the text, and is kept apart so that a page can set it below.
    value: float | None = None  # The number that the text shows, where a page shades the cell by it.

    @property
    def full_text(self) -> str:
        return f"{self.text} {self.interval}" if self.interval else self.text


Cell = list[Span]


@dataclass
class Grid:
    header: list[str]
    rows: list[list[Cell]]
    title: str = ""
    upper_header: list[str] = field(default_factory=list)  # Above `header`; equal neighbours merge.
    notes: list[str] = field(default_factory=list)
    left_aligned: frozenset[int] = frozenset({0})  # The columns of words rather than numbers.
    has_results: bool = True  # If not, each row is one reason why.
    top_header: list[str] = field(default_factory=list)  # Above `upper_header`, likewise.
    row_groups: dict[int, str] = field(default_factory=dict)  # The heading before each of these rows.
    fine_print: list[str] = field(default_factory=list)  # Notes that a paper leaves out. LaTeX has them as comments.
    label: str = ""  # By which a paper refers to it.
    aligns_digits: bool = False  # Each cell of numbers starts with one figure, and those of a column line up.

    def merged_upper_header(self) -> list[tuple[str, int]]:
        """Each label of the upper header, with the number of columns under it."""
        return [(label, len(list(run))) for label, run in groupby(self.upper_header)]

    def labels_above(self, column: int) -> tuple[str, ...]:
        """From the top down, in the header rows that are in use."""
        return tuple(level[column] for level in (self.top_header, self.upper_header) if any(level))

    def spanning_rows(self, columns: list[int]) -> list[list[tuple[str, list[int]]]]:
        """The rows above `header`, each as labels with the columns under them. None spans two labels above it."""
        above = {column: self.labels_above(column) for column in columns}
        rows = []
        for depth in range(len(self.labels_above(0))):
            paths = {column: labels[: depth + 1] for column, labels in above.items()}
            rows.append([(path[-1], list(run)) for path, run in groupby(columns, paths.__getitem__)])
        return [row for row in rows if any(label for label, _ in row)]


def plain(text: object) -> Cell:
    return [Span(str(text))]


def one_line(text: str) -> str:
    """Without line ends, and without the control characters that could drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)
