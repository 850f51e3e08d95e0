"""A model's predictions as one stream that covers every sample, wherever they come from."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Ints
from groundscore.predictions.parsed import Parsed
from groundscore.schemas import tables
from groundscore.schemas.names import EXTRACTED, MISSES, REFINING_STEPS
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.result_warnings import status_warnings

_ROWS_AT_ONCE = 2**14
# What `Tally` needs of the predictions of a model that groundscore did not call.
TALLIED_COLUMNS = ["sample_id", "status", "detail", "mask_source", "mask_form", "imported_union"]
# As `mask_form` spells the options that a mask was read with.
_MASK_OPTIONS = ("threshold", "resize", "frame")
_MASK_CHOICE = re.compile(rf"\b({'|'.join(_MASK_OPTIONS)}):([\w.+-]+)")


def in_slices(rows: Ints, size: int = _ROWS_AT_ONCE) -> Iterator[Ints]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _without_answer(benchmark: Benchmark, rows: Ints, status: str, detail: str | None = None) -> pa.RecordBatch:
    """Prediction rows for samples that have none."""
    columns = {
        "sample_id": benchmark.take("sample_id", rows),
        "status": pa.repeat(status, len(rows)),
        "detail": pa.repeat(pa.scalar(detail, tables.TEXT), len(rows)),
    }
    return tables.assemble(tables.PREDICTIONS, len(rows), columns)


def unanswered(benchmark: Benchmark, rows: Ints, status: str) -> Iterator[Parsed]:
    return (Parsed.of(part, _without_answer(benchmark, part, status)) for part in in_slices(rows))


def with_missing(benchmark: Benchmark, stream: Iterable[Parsed]) -> Iterator[Parsed]:
    """The stream, and then a `missing` row for each sample that it left out."""
    absent = np.ones(len(benchmark), bool)
    for parsed in stream:
        absent[parsed.rows] = False
        yield parsed
    yield from unanswered(benchmark, np.flatnonzero(absent), "missing")


def were_extracted(predictions: pa.RecordBatch) -> Bools:
    """The rows whose answer the extractor found."""
    is_marked = arrays.bools(pc.starts_with(predictions["detail"], EXTRACTED))
    return is_marked & ~arrays.among(predictions["status"], MISSES)


class Tally:
    """What a stream of predictions held that the user should hear of, or that tables say of its model."""

    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self._mask_sources: Counter[str] = Counter()
        self._mask_choices: set[tuple[str, str]] = set()
        self._missed: list[pl.DataFrame] = []
        self._imported = False
        self._samples_with_calls = self._calls = self._extracted = 0

    def add(self, parsed: Parsed) -> None:
        self.count(parsed.predictions)

    def count(self, predictions: pa.RecordBatch) -> None:
        if predictions["mask_form"].null_count < len(predictions):
            for form in predictions["mask_form"].drop_null().unique().to_pylist():
                self._mask_choices.update(_MASK_CHOICE.findall(form))
        for counter, name in ((self.statuses, "status"), (self._mask_sources, "mask_source")):
            counted = predictions[name].drop_null().value_counts().to_pylist()
            counter.update({entry["values"]: entry["counts"] for entry in counted})
        if (calls := predictions["calls"]).null_count < len(calls):
            own = ~arrays.among(calls.flatten().field("step"), REFINING_STEPS)
            self._samples_with_calls += len(np.unique(arrays.owners(arrays.lengths(calls))[own]))
            self._calls += int(own.sum())
            self._extracted += int(were_extracted(predictions).sum())
        self._imported |= predictions["imported_union"].null_count < len(predictions)
        if (missed := arrays.among(predictions["status"], MISSES)).any():
            self._missed.append(pl.DataFrame(predictions.select(["sample_id", "status", "detail"]).filter(missed)))

    @property
    def signature_fields(self) -> dict[str, str]:
        """What the signature must add for these predictions."""
        return {"imported": ""} if self._imported else {}

    @property
    def about(self) -> dict[str, Any]:
        """What is recorded of the model, for tables to show."""
        extracted = {"extracted": self._extracted} if self._extracted else {}
        in_order = sorted(self._mask_choices, key=lambda choice: (_MASK_OPTIONS.index(choice[0]), choice))
        mask_reading = {"mask_reading": ", ".join(map(" ".join, in_order))} if in_order else {}
        return (
            extracted
            | mask_reading
            | {
                "mask_sources": dict(sorted(self._mask_sources.items())),
                "calls_per_sample": round(self._calls / max(self._samples_with_calls, 1), 2),
                "skipped": self.statuses["skipped"],
                "not_ok": self.statuses.total() - self.statuses["ok"] - self.statuses["skipped"],
            }
        )

    def warnings(self, model: str) -> list[str]:
        return status_warnings(model, pl.concat(self._missed)) if self._missed else []
