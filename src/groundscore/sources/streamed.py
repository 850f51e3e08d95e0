"""A truth that arrives batch by batch, and whose masks are not kept."""

import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.files.media import Media
from groundscore.files.rows import Rows
from groundscore.schemas import tables
from groundscore.schemas.options import TruthOptions
from groundscore.scoring.benchmark import DESCRIBING_COLUMNS, Benchmark
from groundscore.sources import loading, object_details, tags
from groundscore.sources.settled_answers import with_settled_answers

_NAME = "truth"
_KEPT_COLUMNS = list(
    dict.fromkeys([*DESCRIBING_COLUMNS, *loading.QUESTION_COLUMNS, *object_details.COLUMNS, "truth_key"])
)


class StreamedTruth:
    def __init__(self, options: TruthOptions, media: Media) -> None:
        self._warnings: list[str] = []
        self._folder = media.files.absolute(".")
        self.info, self._reader = loading.reader_of_rows(options, media, self._warnings)

    def read(self, rows: Rows) -> tuple[Benchmark, pa.Table, pa.Table]:
        """The rows as a benchmark to score against. Then what `whole` needs of them: samples, and tags as text."""
        batch = self._reader.read(rows)
        samples = pa.Table.from_batches([batch.samples])
        samples = with_settled_answers(samples, [batch.answers], _NAME, self._reader.map_option, self._warnings)
        self._warnings[:] = dict.fromkeys(self._warnings)
        ids = batch.samples["sample_id"]
        benchmark = Benchmark(_NAME, self.info, samples, pl.Series("sample_id", ids).to_frame(), folder=self._folder)
        return benchmark, samples.select(_KEPT_COLUMNS), pa.table({"sample_id": ids, **batch.tags})

    def whole(self, samples: pa.Table, tag_texts: pa.Table) -> Benchmark:
        """The benchmark of all that `read` returned, without its geometry."""
        columns = {name: arrays.whole(tag_texts[name]) for name in tag_texts.column_names}
        tag_frame = tags.combine([(columns.pop("sample_id"), columns)])
        table = pa.Table.from_batches([tables.from_table(tables.SAMPLES, samples)])
        return Benchmark(_NAME, loading.with_digests(self.info, table), table, tag_frame, folder=self._folder)

    def warnings(self) -> list[str]:
        return self._warnings + self._reader.last_warnings(_NAME)
