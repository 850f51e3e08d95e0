"""What a model's scripts returned, read as the rows of a prediction file would be."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.files.cells.fields import MapCheck
from groundscore.files.inputs import Files, InputStamps
from groundscore.files.media import Media
from groundscore.files.rows import Places, Rows
from groundscore.models.calls import Outcome
from groundscore.pipeline.stages.prediction_job import PredictionJob
from groundscore.pipeline.stages.unit_predictions import with_keys
from groundscore.predictions.parsed import Parsed
from groundscore.predictions.prediction_rows import PredictionReader
from groundscore.predictions.streams import unanswered
from groundscore.schemas import tables


class OutcomeReader:
    def __init__(self, job: PredictionJob) -> None:
        self._job, self._options = job, job.unit.settings.reading()
        # Apart from the model's own, to notice when an answer names a file, such as a mask's.
        self._files = Files(job.media.files.absolute("."))
        self._reader = PredictionReader(
            job.benchmark, self._options, Media(self._files, job.media.store), [], is_log=False
        )
        self._mapped = MapCheck(self._reader.mapping, self._reader.map_option)
        self.unanswered = 0
        self.retryable = 0

    def read(self, rows: Ints, outcomes: Sequence[Outcome[Mapping[str, Any]]]) -> Iterator[Parsed]:
        benchmark = self._job.benchmark
        waiting = np.array([outcome.waiting is not None for outcome in outcomes])
        self.unanswered += int(waiting.sum())
        self.retryable += sum(1 for outcome in outcomes if outcome.failed and outcome.failed.retries_left)
        yield from unanswered(benchmark, rows[waiting], "pending")
        if done := [outcome for outcome in outcomes if outcome.waiting is None]:
            samples = rows[~waiting]
            places = Places(self._job.unit.model, "id", benchmark.take("sample_id", samples).to_pylist())
            raw = Rows.from_records(list(map(_fields, done)), places, self._files.absolute("."))
            self._mapped.add(raw)
            calls = [
                [{"journal": self._job.identity, "key": key, "step": step} for key, step in outcome.steps]
                for outcome in done
            ]
            called = pa.array(calls, tables.PREDICTIONS.field("calls").type)
            predictions = arrays.with_columns(self._reader.read(raw, samples)[0], calls=called)
            yield Parsed.of(samples, predictions, options=self._options)

    def with_keys(self, parsed: Parsed) -> pa.RecordBatch:
        """Rows that may rest on a named file get no `question_key`, so they are read again with each change."""
        questions = self._job.question_keys(parsed.rows, parsed.predictions["calls"])
        if self._files.stamps.files:
            questions = arrays.nulls(len(parsed.rows), tables.KEY)
        return with_keys(parsed, self._job.benchmark.take("input_key", parsed.rows), questions)

    def stamps(self) -> InputStamps:
        """All files that the model and its answers depend on."""
        self._job.media.files.stamps.add(self._files.stamps)
        return self._job.media.files.stamps

    def warnings(self) -> list[str]:
        advice = [f"{self._job.unit.label}: {warning}" for warning in self._job.answerer.warnings()]
        if problem := self._mapped.path_problem(self._job.unit.label):
            advice.append(problem)
        return advice + self._reader.warnings + self._reader.last_warnings(self._job.unit.model)


def _fields(outcome: Outcome[Mapping[str, Any]]) -> Mapping[str, Any]:
    if outcome.failed is None:
        return outcome.value or {}
    attempt = outcome.failed.attempt
    return {"error": f"attempt {attempt}: {outcome.failed.error}" if attempt > 1 else outcome.failed.error}
