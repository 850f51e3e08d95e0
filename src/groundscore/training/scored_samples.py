"""What an evaluator has been given: a row of statistics for each sample, from the first time that it came."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from groundscore.core.arrays import Ints
from groundscore.core.errors import InputError

# A small batch takes far more memory than its values do, so batches are joined once there are this many.
_BATCHES_TO_JOIN = 128


@dataclass
class ScoredSamples:
    """Holds several tables by name. Each has a row for each sample, in the order of `ids`."""

    # Each sample's truth key, where the truth comes by the batch.
    ids: dict[str, bytes | None] = field(default_factory=dict)
    repeats: int = 0
    _joined: dict[str, list[pa.Table]] = field(default_factory=dict)
    _latest: dict[str, list[pa.Table | pa.RecordBatch]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def add(
        self, ids: Sequence[str], truth_keys: Sequence[bytes | None], tables: Mapping[str, pa.Table | pa.RecordBatch]
    ) -> Ints:
        """Keep the rows of samples that are new, and return their places. Nothing is kept if this raises."""
        fresh: dict[str, int] = {}
        for place, (sample, key) in enumerate(zip(ids, truth_keys, strict=True)):
            earlier = self.ids[sample] if sample in self.ids else truth_keys[fresh.setdefault(sample, place)]
            if earlier != key:
                raise InputError(
                    f'the id "{sample}" came twice with different truths. Give each sample an id of its own, '
                    "such as its number in the dataset, and call `reset` between benchmarks."
                )
        places = np.fromiter(fresh.values(), np.int64, len(fresh))
        self.ids |= {sample: truth_keys[place] for sample, place in fresh.items()}
        self.repeats += len(ids) - len(fresh)
        for name, table in tables.items() if fresh else ():
            latest = self._latest.setdefault(name, [])
            latest.append(table if len(fresh) == len(ids) else table.take(places))
            if len(latest) >= _BATCHES_TO_JOIN:
                self._joined.setdefault(name, []).append(_concatenated(latest).combine_chunks())
                latest.clear()
        return places

    def table(self, name: str) -> pa.Table:
        return _concatenated([*self._joined.get(name, ()), *self._latest[name]])

    def __getstate__(self) -> dict[str, Any]:
        # A batch's column may be a view of a far larger buffer, all of which would be pickled. Taking rows copies them.
        copied = {name: [self.table(name).take(np.arange(len(self)))] for name in self._latest}
        return vars(self) | {"_joined": copied, "_latest": {name: [] for name in copied}}

    def take_in(self, others: Sequence["ScoredSamples"]) -> list[set[str]]:
        """Add the samples that are new here, and return the ids that were taken from each of the others.

        They count as having run side by side. So of a repeat, the one that came earlier in its own stream is taken,
        and not the one with which a sampler padded another's end.
        """
        filled = [other for other in others if len(other)]
        taken: list[set[str]] = [set() for _ in others]
        if not filled:
            return taken
        order = np.argsort(np.concatenate([np.arange(len(other)) for other in filled]), kind="stable")
        rows = [(number, *item) for number, other in enumerate(others) for item in other.ids.items()]
        owners, ids, keys = zip(*(rows[place] for place in order), strict=True)
        tables = {name: _concatenated(other.table(name) for other in filled).take(order) for name in filled[0]._latest}
        for place in self.add(ids, keys, tables):
            taken[owners[place]].add(ids[place])
        self.repeats += sum(other.repeats for other in others)
        return taken


def _concatenated(parts: Iterable[pa.Table | pa.RecordBatch]) -> pa.Table:
    """Batches may differ in their tags and, with their tasks, in their statistics."""
    tables = [part if isinstance(part, pa.Table) else pa.Table.from_batches([part]) for part in parts]
    return pa.concat_tables(tables, promote_options="default")
