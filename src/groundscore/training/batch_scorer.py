"""One batch's way from fields to statistics, through the readers and the statistics that `score` uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.errors import InputError, unknown
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields, MapCheck
from groundscore.files.media import Media
from groundscore.files.rows import Rows
from groundscore.predictions.prediction_rows import PredictionReader
from groundscore.predictions.streams import TALLIED_COLUMNS
from groundscore.predictions.track_rows import has_videos
from groundscore.schemas import tables
from groundscore.schemas.options import ReadingOptions
from groundscore.schemas.tables import TEXT
from groundscore.scoring.batches import score_batch
from groundscore.scoring.benchmark import Benchmark
from groundscore.training.batches import Batch
from groundscore.training.collected import Collected
from groundscore.training.truths import Samples, TruthByBatch, WholeTruth

MODEL = "predictions"
_DETAIL = tables.PREDICTIONS.field("detail")
EXCLUDED = "excluded"
_UNKNOWN = "the truth has no such id"


class BatchScorer:
    def __init__(self, truth: WholeTruth | TruthByBatch, options: ReadingOptions, media: Media) -> None:
        self._truth, self._options, self._media = truth, options, media
        self._reader: PredictionReader | None = None
        self.mapped = MapCheck({}, options.option("map"))
        self._checked_names: set[tuple[str, ...]] = set()

    def warnings(self) -> list[str]:
        return [] if self._reader is None else self._truth.warnings() + self.reading_warnings()

    def reading_warnings(self) -> list[str]:
        """Those about the model's output."""
        return [] if self._reader is None else self._reader.warnings + self._reader.last_warnings(MODEL)

    def score(self, batch: Batch, fields: Mapping[str, Any], truth: Any, into: Collected) -> pl.DataFrame:
        """A row for each of the batch's ids. Nothing is added to `into` if this raises."""
        with self._media.holding_briefly():
            samples, rows = self._truth.samples_of(batch, truth), batch.rows(fields)
            self._check_names(rows, self._reader_of(samples.benchmark))
            self.mapped.add(rows)
            is_known = samples.rows >= 0
            if is_known.all():
                return pl.DataFrame(self._scored(rows, samples, into))
            known = np.flatnonzero(is_known)
            scored = _shown_schema(samples).empty_table()
            if len(known):
                ids = [samples.ids[place] for place in known]
                samples = samples._replace(ids=ids, rows=samples.rows[known], keys=samples.keys[: len(known)])
                scored = self._scored(rows.take(known), samples, into)
        is_excluded = samples.benchmark.is_left_out(batch.ids)
        into.unknown_ids |= dict.fromkeys(batch.ids.filter(~is_known & ~is_excluded).to_pylist())
        why_unscored = pl.when(pl.Series(is_excluded)).then(pl.lit(EXCLUDED)).otherwise(pl.lit(_UNKNOWN))
        # A sample that the truth lacks keeps its place, so that rewards stay beside their replies.
        return pl.DataFrame(scored.take(arrays.where(is_known, np.cumsum(is_known) - 1))).with_columns(
            pl.Series("sample_id", batch.ids),
            pl.when(pl.Series(is_known)).then("detail").otherwise(why_unscored),
        )

    def _scored(self, rows: Rows, samples: Samples, into: Collected) -> pa.RecordBatch:
        reader = self._reader_of(samples.benchmark)
        predictions, extents = reader.read(rows, samples.rows)
        reader.warnings[:] = dict.fromkeys(reader.warnings)
        scores = score_batch(samples.benchmark, samples.rows, predictions, samples.statistics, self._media, extents)
        kept = {"scores": scores, "outcomes": predictions.select(TALLIED_COLUMNS)}
        fresh = into.scored.add(samples.ids, samples.keys, kept | samples.tables)
        if len(fresh) and into.predictions.why_lost is None:
            beside = self._beside(rows, predictions, reader)
            if len(fresh) == len(predictions):
                into.predictions.add_batch(predictions, beside)
            else:
                into.predictions.add_batch(predictions.take(fresh), {n: c.take(fresh) for n, c in beside.items()})
        shown = [name for statistic in samples.statistics for name in statistic.columns]
        return scores.select(["sample_id", "status", *shown]).add_column(2, _DETAIL, predictions["detail"])

    def _reader_of(self, benchmark: Benchmark) -> PredictionReader:
        if self._reader is None:
            self._reader = PredictionReader(benchmark, self._options, self._media, [], is_log=False)
            self._reader.knows_all_tasks = isinstance(self._truth, WholeTruth)
            self.mapped = MapCheck({**self._reader.mapping, "id": ""}, self._reader.map_option)  # Ids come apart.
        elif self._reader.benchmark is not benchmark:
            self._reader = self._reader.for_other_samples(benchmark)
        return self._reader

    def _check_names(self, rows: Rows, reader: PredictionReader) -> None:
        """A file may have any further columns, but an argument that is not read is a mistake."""
        if tuple(rows.columns) in self._checked_names:
            return
        fields = Fields(rows, reader.field_names, reader.mapping)
        if not self._options.map and (unread := list(fields.unused())):
            raise unknown("field", unread[0], (n for n in reader.field_names if n != "id"), where="update")
        if not any(name in fields for name in reader.answer_fields):
            if has_videos(reader.benchmark):
                raise InputError("update needs an answer, which for a video is tracks or label_maps.")
            raise InputError("update needs an answer: mask, polygons, boxes, points, count, answer, density or reply.")
        self._checked_names.add(tuple(rows.columns))

    def _beside(self, rows: Rows, predictions: pa.RecordBatch, reader: PredictionReader) -> dict[str, pa.Array]:
        """What the saved file needs beyond the predictions."""
        beside = {}
        if predictions["density"].null_count < len(rows):
            files = [ref and self._media.read(ref) for ref in predictions["density"].to_pylist()]
            beside["density_file"] = pa.array(files, pa.large_binary())
        if predictions["reply"].null_count < len(rows):
            cells, fields = CellReader(rows), Fields(rows, reader.field_names, reader.mapping)
            beside["finish_reason"] = cells.texts(fields.get("finish_reason"), "finish_reason")
            beside |= {name: cells.numbers(fields.get(name), name) for name in ("sent_width", "sent_height")}
        return beside


def _shown_schema(samples: Samples) -> pa.Schema:
    columns = {name: kind for statistic in samples.statistics for name, kind in statistic.columns.items()}
    return pa.schema({"sample_id": TEXT, "status": TEXT, "detail": TEXT} | columns)
