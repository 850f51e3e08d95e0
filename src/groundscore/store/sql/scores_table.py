"""Adding rows to `scores`, whose table holds only the columns that some row fills."""

from collections.abc import Mapping

import polars as pl

from groundscore.store.sql.database import Draft, quoted
from groundscore.store.sql.sql_schema import STORED_SCORES, score_types, scores_view


class ScoresTable:
    def __init__(self, draft: Draft, added_columns: Mapping[str, str]) -> None:
        self._draft, self._types = draft, score_types(added_columns)
        self._stored = {name for name, *_ in draft.sql(f"DESCRIBE {STORED_SCORES}").fetchall()}

    def insert(self, scores: pl.DataFrame, *, benchmark: str, model: str) -> None:
        filled = [column.name for column in scores if column.null_count() < len(scores)]
        if lacking := [name for name in filled if name not in self._stored]:
            for name in lacking:
                self._draft.sql(f"ALTER TABLE {STORED_SCORES} ADD COLUMN {quoted(name)} {self._types[name]}")
            self._stored.update(lacking)
            self._draft.sql(scores_view(self._types, self._stored))
        self._draft.insert(STORED_SCORES, scores, benchmark=benchmark, model=model)
