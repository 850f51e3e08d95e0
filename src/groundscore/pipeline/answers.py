"""A model's predictions as one stream that covers every sample, wherever they come from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.schemas import arrays, tables
from groundscore.schemas.arrays import Ints
from groundscore.schemas.names import MISSES
from groundscore.schemas.options import ReadingOptions
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.results import status_warnings
from groundscore.scoring.statistics import without_answer
from groundscore.sources.prediction_files import Parsed
from groundscore.sources.predictions import PredictionReader
from groundscore.sources.rows import Places, Rows
from groundscore.store.media import Media

if TYPE_CHECKING:
    from groundscore.models.calls import Outcome

_ROWS_AT_ONCE = 2**14
_REPLIES_AT_ONCE = 2**11


def in_slices(rows: Ints, size: int = _ROWS_AT_ONCE) -> Iterator[Ints]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def unanswered(benchmark: Benchmark, rows: Ints, status: str) -> Iterator[Parsed]:
    return (Parsed.of(part, without_answer(benchmark, part, status)) for part in in_slices(rows))


def with_missing(benchmark: Benchmark, stream: Iterable[Parsed]) -> Iterator[Parsed]:
    """The stream, and then a `missing` row for each sample that it left out."""
    absent = np.ones(len(benchmark), bool)
    for parsed in stream:
        absent[parsed.rows] = False
        yield parsed
    yield from unanswered(benchmark, np.flatnonzero(absent), "missing")


def from_outcomes(
    benchmark: Benchmark,
    rows: Ints,
    outcomes: Iterator["Outcome[dict[str, Any]]"],
    journal: str,
    options: ReadingOptions,
    media: Media,
    warnings: list[str],
    model: str,
) -> Iterator[Parsed]:
    """Parse what a model's scripts returned, as the rows of a file would be."""
    reader = PredictionReader(benchmark, options, media, warnings, is_log=False)
    for part in in_slices(rows, _REPLIES_AT_ONCE):
        batch = [next(outcomes) for _ in part]
        waiting = np.array([outcome.waiting is not None for outcome in batch])
        yield from unanswered(benchmark, part[waiting], "pending")
        if done := [outcome for outcome in batch if outcome.waiting is None]:
            samples = part[~waiting]
            places = Places(model, "id", benchmark.take("sample_id", samples).to_pylist())
            raw = Rows.from_records(list(map(_fields, done)), places, media.files.absolute("."))
            calls = [[{"journal": journal, "key": key, "step": step} for key, step in one.steps] for one in done]
            called = pa.array(calls, tables.PREDICTIONS.field("calls").type)
            yield Parsed.of(samples, arrays.with_columns(reader.read(raw, samples)[0], calls=called), options=options)
    warnings += reader.last_warnings(model)


def _fields(outcome: "Outcome[dict[str, Any]]") -> dict[str, Any]:
    if outcome.failed is None:
        return outcome.value or {}
    attempt = outcome.failed.attempt
    return {"error": f"{f'attempt {attempt}: ' if attempt > 1 else ''}{outcome.failed.error}"}


class Misses:
    """What a stream of predictions held that the user should hear of."""

    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self._mask_sources: Counter[str] = Counter()
        self._missed: list[pl.DataFrame] = []
        self._imported = False
        self._asked = self._calls = 0

    def add(self, parsed: Parsed) -> None:
        predictions = parsed.predictions
        for counter, name in ((self.statuses, "status"), (self._mask_sources, "mask_source")):
            counted = predictions[name].drop_null().value_counts().to_pylist()
            counter.update({entry["values"]: entry["counts"] for entry in counted})
        if (calls := predictions["calls"]).null_count < len(calls):
            own = ~arrays.among(calls.flatten().field("step"), ["segment", "judge"])
            self._asked += len(np.unique(arrays.owners(arrays.lengths(calls))[own]))
            self._calls += int(own.sum())
        self._imported |= predictions["imported_union"].null_count < len(predictions)
        if (missed := arrays.among(predictions["status"], MISSES)).any():
            self._missed.append(pl.DataFrame(predictions.select(["sample_id", "status", "detail"]).filter(missed)))

    @property
    def marks(self) -> dict[str, str]:
        return {"imported": ""} if self._imported else {}

    @property
    def about(self) -> dict[str, Any]:
        return {
            "mask_sources": dict(sorted(self._mask_sources.items())),
            "calls_per_sample": round(self._calls / max(self._asked, 1), 2),
            "skipped": self.statuses["skipped"],
            "not_ok": self.statuses.total() - self.statuses["ok"] - self.statuses["skipped"],
        }

    def warnings(self, model: str) -> list[str]:
        return status_warnings(model, pl.concat(self._missed)) if self._missed else []
