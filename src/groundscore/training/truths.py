"""An evaluator's truth: a whole benchmark that is read at the start, or what comes with each batch."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import InputError
from groundscore.files.media import Media
from groundscore.pipeline.commands.score_files import read_truth
from groundscore.schemas.options import TruthOptions
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_metrics, metrics_named, needed_statistics
from groundscore.scoring.spool import Spool
from groundscore.scoring.statistic import Statistic
from groundscore.sources.streamed import StreamedTruth
from groundscore.training.batches import Batch
from groundscore.training.scored_samples import ScoredSamples


class Samples(NamedTuple):
    """The truth of one batch."""

    benchmark: Benchmark
    ids: list[str]
    rows: Ints  # Each id's place in it, or -1.
    statistics: list[Statistic]
    keys: list[bytes | None]
    tables: dict[str, pa.Table]  # What must be kept of it, with a row for each id.


class WholeTruth:
    def __init__(self, data: Any, options: TruthOptions, media: Media) -> None:
        self._warnings: list[str] = []
        self._use(read_truth(data, options, media, self._warnings, clusters=True))

    def _use(self, benchmark: Benchmark) -> None:
        self._benchmark, self._statistics = benchmark, needed_statistics(chosen_metrics(benchmark))
        self.info = benchmark.info
        # For a few ids, a dict is far quicker than the benchmark's own index.
        self._row_of = {sample: row for row, sample in enumerate(benchmark.tags["sample_id"])}

    def samples_of(self, batch: Batch, truth: Any) -> Samples:
        if truth is not None:
            raise InputError("this Evaluator has its truth already. Leave out `truth=`, or make one without a truth.")
        rows = np.array([self._row_of.get(sample, -1) for sample in batch.id_texts])
        return Samples(self._benchmark, batch.id_texts, rows, self._statistics, [None] * len(batch), {})

    def benchmark(self, scored: ScoredSamples) -> Benchmark:
        return self._benchmark

    def warnings(self) -> list[str]:
        return self._warnings

    def __getstate__(self) -> Any:
        # Neither a mapped file nor a metric's function can be pickled.
        return replace(self._benchmark, spool=Spool(), _columns={}), self._warnings

    def __setstate__(self, state: Any) -> None:
        benchmark, self._warnings = state
        self._use(benchmark)


class TruthByBatch:
    def __init__(self, options: TruthOptions, media: Media) -> None:
        for name in ("format", "split", "truth_rows", "truth_encoding", "exclude", "tags"):
            if getattr(options, name) is not None:
                raise InputError(f"`{name}` describes a truth's file, and this Evaluator has none. Leave it out.")
        self._options, self._media = options, media
        self._truth = StreamedTruth(options, media)
        self._statistics: dict[tuple[str, ...], list[Statistic]] = {}  # By a batch's tasks, which choose the metrics.
        self.info = self._truth.info
        metrics_named(options.metrics, self.info, media.files.absolute("."))  # Refuses unknown ones now.

    def samples_of(self, batch: Batch, truth: Any) -> Samples:
        if truth is None:
            raise InputError('this Evaluator has no truth. Give it with each batch, as in truth={"mask": masks}.')
        benchmark, samples, tags = self._truth.read(batch.truth_rows(truth))
        tasks = tuple(benchmark.tasks)
        if tasks not in self._statistics:
            self._statistics[tasks] = needed_statistics(chosen_metrics(benchmark))
        keys = arrays.whole(samples["truth_key"]).to_pylist()
        return Samples(
            benchmark,
            batch.id_texts,
            np.arange(len(batch)),
            self._statistics[tasks],
            keys,
            {"samples": samples, "tags": tags},
        )

    def benchmark(self, scored: ScoredSamples) -> Benchmark:
        return self._truth.whole(scored.table("samples"), scored.table("tags"))

    def warnings(self) -> list[str]:
        return self._truth.warnings()

    def __reduce__(self) -> Any:
        return TruthByBatch, (self._options, self._media)
