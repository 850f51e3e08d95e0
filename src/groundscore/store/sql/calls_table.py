"""The rows of the table `calls`: the journal's replies behind a unit's predictions."""

from operator import attrgetter

import polars as pl
import pyarrow as pa

from groundscore.models.calls import RETURNED
from groundscore.models.reply import Reply
from groundscore.schemas import tables
from groundscore.store.journal import Journal
from groundscore.store.store import Store

_CALL_FIELDS = (
    "prompt", "reply", "finish_reason", "error", "input_tokens", "output_tokens", "seconds", "cost", "sent_width",
    "sent_height", "reasoning", "cached_tokens", "extra", "seen_width", "seen_height",
)  # fmt: skip


def calls_of(store: Store, predictions: pl.DataFrame) -> pa.Table:
    """`predictions` has `sample_id` and `calls`."""
    made = predictions.select("sample_id", "calls").explode("calls", empty_as_null=False).drop_nulls().unnest("calls")
    journals = {name: Journal(store, name).refresh() for name in made["journal"].unique()}
    replies = [journals[journal].get(key) or Reply() for journal, key in made.select("journal", "key").iter_rows()]
    table = made.select("sample_id", "step", call_id="key", position=pl.int_range(1, pl.len() + 1).over("sample_id"))
    columns = {name: list(map(attrgetter(name), replies)) for name in _CALL_FIELDS}
    # What Python code returned holds masks, which the database leaves out.
    columns["reply"] = [r.reply if r.finish_reason != RETURNED else None for r in replies]
    typed = {name: pa.array(values, tables.REPLIES.field(name).type) for name, values in columns.items()}
    return pa.table({name: table[name].to_arrow() for name in table.columns} | typed)
