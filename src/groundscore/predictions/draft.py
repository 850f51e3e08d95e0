"""A batch of predictions while it is being read."""

from dataclasses import dataclass, field

import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Ints

_LONGEST_DETAIL = 500


@dataclass
class Draft:
    """A batch's columns and statuses while they are being filled in."""

    columns: dict[str, pa.Array]
    extents: Ints | None = None  # (masks, 5): the area and box of each mask, if validating found them all.
    misses: dict[int, tuple[str, str | None]] = field(default_factory=dict)  # row -> status, detail

    def miss(self, row: int, status: str, detail: str | None = None) -> None:
        """Make the row a miss, unless it is one already."""
        self.misses.setdefault(int(row), (status, detail and detail[:_LONGEST_DETAIL]))

    def has(self, *names: str) -> Bools:
        """Which rows have a value in any of these columns."""
        found = arrays.present(self.columns[names[0]])
        for column in (self.columns[name] for name in names[1:]):
            if column.null_count < len(column):
                found |= arrays.present(column)
        return found
