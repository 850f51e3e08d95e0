"""From a batch of predictions to one row of statistics for each sample."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import GroundscoreError
from groundscore.files.media import Media
from groundscore.schemas import tables
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.pairs import Pairs
from groundscore.scoring.statistic import Statistic


def scores_schema(statistics: Iterable[Statistic]) -> pa.Schema:
    """The columns that `score_batch` returns for these statistics."""
    return _schema_of(tuple(statistics))


@lru_cache(maxsize=8)
def _schema_of(statistics: tuple[Statistic, ...]) -> pa.Schema:
    columns = {"sample_id": tables.TEXT, "status": tables.TEXT}
    for statistic in statistics:
        columns |= {**statistic.columns, statistic.able_column: pa.bool_()}
    return pa.schema(columns)


def score_batch(
    benchmark: Benchmark,
    rows: Ints,
    predictions: pa.RecordBatch,
    statistics: Sequence[Statistic],
    media: Media,
    extents: Ints | None = None,
) -> pa.RecordBatch:
    """Score each prediction against the sample at the same place in `rows`.

    A row depends on nothing but its own prediction and truth. A statistic is null where the truth cannot
    support it, and a miss where the prediction cannot answer it.
    """
    pairs = Pairs(benchmark, rows, predictions, media, extents)
    columns = {"sample_id": predictions["sample_id"], "status": predictions["status"]}
    # A bare "nothing there" fits every statistic, so it says nothing of what the model can answer.
    bare = pairs.says_nothing_there & ~arrays.present(predictions["count"]) & ~arrays.present(predictions["answer"])
    tells = pairs.ok & ~bare
    for statistic in statistics:
        able, computed = statistic.compute(pairs)
        columns[statistic.able_column] = arrays.where(tells, able)
        for name, values in computed.items():
            try:
                columns[name] = arrays.keep(arrays.typed(values, statistic.columns[name]), pairs.scored)
            except (KeyError, pa.ArrowException) as error:
                raise GroundscoreError(
                    f'the statistic "{statistic.name}" gave a column "{name}" unlike those it declares: {error}'
                ) from error
    benchmark.spool.release(rows)
    return tables.assemble(scores_schema(statistics), len(rows), columns)
