"""What the API's functions share: the types of their arguments, warnings, and figures as a frame."""

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from groundscore.core.errors import GroundscoreWarning

if TYPE_CHECKING:
    import polars as pl

    from groundscore.reports.boards import Boards

Location = str | os.PathLike[str]
Names = str | Sequence[str] | None


def warn(messages: Iterable[str], stacklevel: int = 3) -> None:
    for message in dict.fromkeys(messages):
        warnings.warn(message, GroundscoreWarning, stacklevel=stacklevel)


def as_globs(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def as_frame(boards: "Boards", *, strict: bool = False) -> "pl.DataFrame":
    import polars as pl

    warn(boards.warnings, stacklevel=4)
    boards.require_ok(strict=strict)
    figures = [figure for board in boards.boards for figure in board.figures]
    tags = dict.fromkeys((tag for figure in figures for tag in figure.group), pl.String)
    schema = {
        "benchmark": pl.String,
        "model": pl.String,
        "subgroup": pl.String,
        "group": pl.Struct(tags),
        "metric": pl.String,
        "value": pl.Float64,
        "n": pl.Int64,
        "n_ok": pl.Int64,
        "complete": pl.Boolean,
        "low": pl.Float64,
        "high": pl.Float64,
        "signature": pl.String,
        "n_scored": pl.Int64,
        "mask_reading": pl.String,
    }
    return pl.DataFrame({name: [getattr(figure, name) for figure in figures] for name in schema}, schema)  # type: ignore[arg-type]
