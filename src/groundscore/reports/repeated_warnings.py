"""Warnings that many models share, which would otherwise fill the screen."""

import re

from groundscore.core.errors import plural
from groundscore.reports.boards import Boards
from groundscore.reports.shortlist import MOST_ROWS

_MOST_ALIKE = 3


def without_repeats(boards: Boards, remedy: str) -> list[str]:
    """Of the warnings that differ only in their model and their numbers, the first few and a count of the rest."""
    models = {model for board in boards.boards for model in board.models}
    if len(models) <= MOST_ROWS:
        return list(dict.fromkeys(boards.warnings))
    by_kind: dict[str, list[str]] = {}
    for warning in dict.fromkeys(boards.warnings):
        model, _, rest = warning.partition(": ")
        is_of_a_model = model in models or model.rpartition(" on ")[0] in models
        by_kind.setdefault(re.sub(r"\d[\d,]*", "0", rest) if is_of_a_model else warning, []).append(warning)
    kept = []
    for alike in by_kind.values():
        kept += alike[:_MOST_ALIKE]
        if len(alike) > _MOST_ALIKE:
            kept.append(f"likewise for {plural(len(alike) - _MOST_ALIKE, 'more model')}. {remedy}")
    return kept
