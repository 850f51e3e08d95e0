"""A store as of one commit, so that everything read through it agrees."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.files.inputs import Files
from groundscore.files.media import Media
from groundscore.scoring.batches import score_batch, scores_schema
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_metrics, needed_statistics
from groundscore.scoring.dataframes import to_frame
from groundscore.scoring.diagnosis import diagnose, kind_names
from groundscore.scoring.metrics import Metric
from groundscore.scoring.results import Result, make_result
from groundscore.scoring.statistic import Statistic
from groundscore.store.store import Store
from groundscore.store.stored_answers import StoredAnswers
from groundscore.store.stored_benchmarks import load_benchmark
from groundscore.store.stored_units import StoredPredictions, StoredUnit


class Snapshot:
    def __init__(self, store: Store, folder: str) -> None:
        """`folder` is the project's, where its images and its own metrics are."""
        self.store, self.head = store, store.head()
        self.media = Media(Files(folder), store)
        self._folder = folder

    def benchmark(self, name: str, *, masks: bool = False) -> Benchmark:
        return load_benchmark(self.store, name, self.head.benchmarks[name], self._folder, masks=masks)

    def unit(self, benchmark: Benchmark, model: str, statistics: Sequence[Statistic] = ()) -> StoredUnit:
        rules = self.head.benchmarks[benchmark.name].rules
        return StoredUnit(self.store, benchmark, rules, self.head.unit(benchmark.name, model), statistics)

    def result(self, benchmark: Benchmark, model: str, metrics: Sequence[Metric]) -> Result:
        return self.result_of(benchmark, model, self.unit(benchmark, model, needed_statistics(metrics)))

    def result_of(self, benchmark: Benchmark, model: str, unit: StoredUnit) -> Result:
        """The statistics that the unit lacks are computed from its stored predictions."""
        assert unit.record is not None
        frame = unit.score_frame()
        if unit.lacking:
            with_masks, batches = self.benchmark(benchmark.name, masks=True), []
            places, done = np.full(len(benchmark), -1), 0
            for rows, predictions in unit.predictions.batches(unit.counted):
                batches.append(score_batch(with_masks, rows, predictions, unit.lacking, self.media))
                places[rows] = done + np.arange(len(rows))
                done += len(rows)
            computed = pa.Table.from_batches(batches, scores_schema(unit.lacking))
            frame = frame.hstack(to_frame(computed.drop_columns(["sample_id", "status"]), places))
        statistics = [*unit.held, *unit.lacking]
        return make_result(
            benchmark, model, frame, statistics, signature_fields=unit.record.signature_fields, about=unit.record.about
        )

    def answers(self, benchmark: Benchmark, model: str, predictions: StoredPredictions | None = None) -> StoredAnswers:
        """`predictions` spares reading the unit's keys again."""
        if predictions is None:
            predictions = StoredPredictions(self.store, benchmark, self.head.units[benchmark.name][model].predictions)
        return StoredAnswers(
            store=self.store,
            media=self.media,
            benchmark=benchmark,
            predictions=predictions,
            benchmark_with_masks=lambda: self.benchmark(benchmark.name, masks=True),
        )

    def error_kinds(self, result: Result) -> pl.Series:
        """The column `error_kind`, for every sample of the result's benchmark."""
        return kind_names(diagnose(self.as_published(result), self.answers(result.benchmark, result.model)))

    def as_published(self, result: Result) -> Result:
        """The result as SQL has it, so that a sample's kind depends neither on `--metrics` nor on a filter."""
        benchmark = result.benchmark
        is_whole = len(result.frame) == len(benchmark)
        # Only the measures of other tasks rest on statistics that are not always computed.
        if is_whole and benchmark.tasks.keys() <= {"segmentation", "grounding", "counting", "qa"}:
            return result
        metrics = chosen_metrics(benchmark)
        if is_whole and {one.name for one in needed_statistics(metrics)} == {one.name for one in result.statistics}:
            return result
        return self.result(benchmark, result.model, metrics)
