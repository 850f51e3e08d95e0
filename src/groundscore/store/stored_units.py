"""Reading a unit's predictions and scores back, matched to the samples as they are now."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays, row_keys
from groundscore.core.arrays import Bools, Ints
from groundscore.core.threads import in_order
from groundscore.schemas import tables
from groundscore.schemas.names import WITHOUT_PREDICTION
from groundscore.scoring.batches import scores_schema
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.dataframes import to_frame
from groundscore.scoring.statistic import Statistic, able_column
from groundscore.store.log import format_1
from groundscore.store.manifest import PredictionPart, ScorePart, UnitRecord
from groundscore.store.parts import MASK_COLUMNS, LatestRows
from groundscore.store.store import Store

_KEYS = pa.schema([*tables.only(tables.PREDICTIONS, ["sample_id", "status"]), *tables.PREDICTION_KEYS])
_VALUES = pa.schema([field for field in tables.PREDICTIONS if field.name not in MASK_COLUMNS])


class StoredPredictions:
    def __init__(self, store: Store, benchmark: Benchmark, parts: Sequence[PredictionPart]) -> None:
        self._store = store
        keys = in_order(lambda part: store.read_as(part.keys or part.values, _KEYS), parts)
        self.latest = LatestRows[PredictionPart](benchmark, parts, pa.concat_tables([_KEYS.empty_table(), *keys]))
        self.keys, self.input_keys, self.question_keys = map(self.latest.column, tables.PREDICTION_KEYS.names)
        # A file's answer stands whatever the prompt now says, so it has no input key. A model's was to one input.
        same_inputs = ~arrays.present(self.input_keys) | row_keys.same(self.input_keys, benchmark.column("input_key"))
        self.current: Bools = same_inputs & arrays.present(self.keys)

    def columns(self, names: Sequence[str]) -> pa.Table:
        """These columns of all parts, end to end. `latest.places` says which rows count. The masks are not offered."""
        schema = tables.only(_VALUES, names)
        loaded = in_order(lambda part: self._store.read_as(part.values, schema), self.latest.parts)
        return pa.concat_tables([schema.empty_table(), *loaded])

    def batches(self, wanted: Bools | None = None) -> Iterator[tuple[Ints, pa.RecordBatch]]:
        """The wanted samples and their predictions, masks included, a part at a time."""
        for part, places, rows in self.latest.live_parts():
            keep = slice(None) if wanted is None else wanted[rows]
            if len(rows[keep]):
                table = self._store.read_as(part.values, _VALUES)
                masks = self._store.read_as(part.masks, tables.only(tables.PREDICTIONS, MASK_COLUMNS))
                for name in MASK_COLUMNS:
                    table = table.append_column(name, masks[name])
                yield rows[keep], tables.from_table(tables.PREDICTIONS, table).take(places[keep])


class StoredUnit:
    """A score counts only while it compares today's truth with the stored prediction, under today's rules.

    So a model that was not run again after its benchmark changed shows the changed samples as pending.
    """

    def __init__(
        self,
        store: Store,
        benchmark: Benchmark,
        rules: str,
        record: UnitRecord | None,
        statistics: Sequence[Statistic] = (),
        predictions: StoredPredictions | None = None,
    ) -> None:
        """Of `statistics`, those that the unit holds are loaded, and the others are `lacking`.

        `predictions` stands in for the record's, where a run has made newer ones.
        """
        self._benchmark, self.record = benchmark, record
        self.held = [one for one in statistics if record and _holds(store, record, one)]
        self.lacking = [one for one in statistics if one not in self.held]
        self.predictions = predictions or StoredPredictions(store, benchmark, record.predictions if record else [])

        schema, parts = pa.schema([*scores_schema(self.held), *tables.SCORE_KEYS]), record.scores if record else []
        loaded = in_order(lambda part: read_scores(store, part, schema), parts)
        self.scores = LatestRows[ScorePart](benchmark, parts, pa.concat_tables([schema.empty_table(), *loaded]))
        self.scored_keys, self.statuses = self.scores.column("prediction_key"), self.scores.column("status")

        stands_alone = arrays.among(self.statuses, WITHOUT_PREDICTION)
        has_its_prediction = self.predictions.current & row_keys.same(self.scored_keys, self.predictions.keys)
        self._has_its_truth = row_keys.same(self.scores.column("truth_key"), benchmark.column("truth_key"))
        self._has_its_truth &= record is not None and record.rules == rules
        self.current: Bools = self._has_its_truth & (has_its_prediction | stands_alone)
        # The samples whose stored prediction is the one that their current score is of.
        self.counted: Bools = self.current & has_its_prediction

    def has_scores_of(self, rows: Ints, prediction_keys: pa.Array) -> Bools:
        """Whether these samples' stored scores compare today's truth with these predictions."""
        return self._has_its_truth[rows] & row_keys.same(self.scored_keys.take(rows), prediction_keys)

    def score_frame(self) -> pl.DataFrame:
        """One row per sample: its status and the statistics that are `held`."""
        table = self.scores.table.drop_columns(["sample_id", *tables.SCORE_KEYS.names])
        frame = to_frame(table, np.where(self.current, self.scores.places, -1))
        return frame.with_columns(pl.col("status").fill_null("pending"))

    def prediction_frame(self, columns: Sequence[str]) -> pl.DataFrame:
        """One row per sample: its id, its status, and any columns but the masks."""
        places = np.where(self.counted, self.predictions.latest.places, -1)
        status = pl.Series("status", arrays.keep(self.statuses, self.current), pl.String).fill_null("pending")
        frame = to_frame(self.predictions.columns(columns), places)
        return frame.with_columns(self._benchmark.tags["sample_id"], status)


def _holds(store: Store, record: UnitRecord, statistic: Statistic) -> bool:
    """Whether the unit's stored values are those that the statistic would give today."""
    stored = record.statistics.get(statistic.name, "")
    if stored not in statistic.earlier_versions:
        return stored == statistic.fingerprint
    may_differ = pa.schema({statistic.earlier_versions[stored]: pa.bool_()})
    return not any(pc.any(store.read_as(part.file, may_differ).column(0)).as_py() for part in record.scores)


def read_scores(store: Store, part: ScorePart, schema: pa.Schema | None = None) -> pa.Table:
    """A part's scores in `schema`, or else with all its columns."""
    if schema is None:
        table = store.read_table(part.file)
        return _with_able_columns(table) if "answers_with" in table.column_names else table
    table = store.read_as(part.file, schema.append(pa.field("answers_with", pa.int16())))
    return _with_able_columns(table).select(schema.names)


def _with_able_columns(table: pa.Table) -> pa.Table:
    """Format 1 has one column `answers_with`, with a bit for each statistic that the prediction can answer."""
    bits = table["answers_with"]
    if bits.null_count < len(bits):
        for name, (bit, _) in format_1.STATISTICS.items():
            if able_column(name) in table.column_names:
                table = table.drop_columns(able_column(name))
            table = table.append_column(able_column(name), pc.not_equal(pc.bit_wise_and(bits, bit), 0))
    return table.drop_columns("answers_with")
