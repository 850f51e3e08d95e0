"""The stored predictions of samples that are left out for now, and must outlast their file in case they come back."""

import polars as pl
import pyarrow as pa
from msgspec.structs import replace

from groundscore.core.errors import InputError
from groundscore.files.inputs import Files, InputStamps
from groundscore.schemas import tables
from groundscore.schemas.names import WITHOUT_PREDICTION
from groundscore.scoring.benchmark import Benchmark
from groundscore.store.manifest import PredictionPart, Reading, UnitRecord
from groundscore.store.parts import write_parts
from groundscore.store.store import DamagedFile, Store
from groundscore.store.stored_units import StoredPredictions


class LeftOutPredictions:
    """No run reads a left-out sample's row again, so its stored one holds only while the file stays as it was."""

    def __init__(self, store: Store, benchmark: Benchmark, stored: StoredPredictions) -> None:
        self._store = store
        rows = pl.DataFrame(stored.latest.table.select(["sample_id", "status"]))
        self._latest = rows.filter(benchmark.is_left_out(rows["sample_id"])).unique("sample_id", keep="last")

    def __bool__(self) -> bool:
        return not self._latest["status"].is_in(WITHOUT_PREDICTION).all()

    def unchanged_files(self, record: UnitRecord | None, reading: Reading, root: str) -> InputStamps | None:
        """The files that they were read from, if none has changed and they are still read the same way."""
        if record is None or record.reading is None or record.is_only_copy:
            return None
        if replace(record.reading, components={}, modified=0.0) != reading:
            return None
        files = Files(root)
        try:
            return None if files.first_change(self._store.read_stamps(record.stamps)) else files.stamps
        except (DamagedFile, InputError):
            return None

    def withdrawn(self) -> list[PredictionPart]:
        """Parts that make them `pending`, so that no outdated row shows through if the file goes."""
        ids = self._latest["sample_id"].sort().to_arrow().cast(tables.TEXT)
        blank = {"sample_id": ids, "status": pa.repeat("pending", len(ids))}
        return write_parts(self._store, [(tables.assemble(tables.STORED_PREDICTIONS, len(ids), blank), None)])[0]
