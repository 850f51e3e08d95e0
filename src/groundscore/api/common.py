"""What the API's functions share: the types of their arguments, warnings, and figures as a frame."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from groundscore.core.errors import GroundscoreWarning

if TYPE_CHECKING:
    import polars as pl

    from groundscore.reports.boards import Boards
    from groundscore.scoring.aggregate import Figure

Location = str | os.PathLike[str]
Names = str | Sequence[str] | None


def warn(messages: Iterable[str], stacklevel: int = 3) -> None:
    for message in dict.fromkeys(messages):
        warnings.warn(message, GroundscoreWarning, stacklevel=stacklevel)


def as_globs(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def as_frame(boards: "Boards", *, strict: bool = False) -> "pl.DataFrame":
    warn(boards.warnings, stacklevel=4)
    boards.require_ok(strict=strict)
    return figures_frame([figure for board in boards.boards for figure in board.figures])


def figures_frame(figures: Sequence["Figure"], added: Mapping[str, type] | None = None) -> "pl.DataFrame":
    """A row for each figure. `added` gives the further fields that these figures have, with their types."""
    columns = {
        "benchmark": str,
        "model": str,
        "subgroup": str,
        "group": dict,
        "metric": str,
        "value": float,
        "n": int,
        "n_ok": int,
        "complete": bool,
        "low": float,
        "high": float,
        "signature": str,
        "n_scored": int,
        "mask_reading": str,
    }
    return rows_frame(figures, columns | dict(added or {}))


def rows_frame(rows: Sequence[object], columns: Mapping[str, type]) -> "pl.DataFrame":
    """These attributes of the rows, with the same types however few rows there are. The filters in use follow."""
    import polars as pl

    from groundscore.scoring.aggregate import FILTER_FIELDS

    schema: dict[str, Any] = dict(columns)
    schema |= {name: str for name in FILTER_FIELDS if any(getattr(row, name, None) for row in rows)}
    values = {name: [getattr(row, name) for row in rows] for name in schema}
    if "group" in schema:
        schema["group"] = pl.Struct(dict.fromkeys((tag for group in values["group"] for tag in group), pl.String))
    return pl.DataFrame(values, schema)
