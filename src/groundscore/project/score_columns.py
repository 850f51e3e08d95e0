"""One model's columns of the SQL table `scores`, read from the store for a condition that names them."""

from collections.abc import Collection

import polars as pl

from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_metrics, needed_statistics
from groundscore.scoring.sample_scores import sample_scores
from groundscore.scoring.statistic import built_in_columns, built_in_statistics
from groundscore.store.snapshot import Snapshot
from groundscore.store.sql.sql_schema import DERIVED_COLUMNS


def score_names(snapshot: Snapshot, benchmark: Benchmark) -> list[str]:
    """The columns whose values depend on the model."""
    added = snapshot.head.benchmarks[benchmark.name].added_columns
    built_in = [name for name in built_in_columns() if name not in benchmark.tag_names]
    return list(dict.fromkeys(["status", *DERIVED_COLUMNS, *built_in, *added, "model"]))


def score_columns(snapshot: Snapshot, benchmark: Benchmark, model: str, names: Collection[str]) -> pl.DataFrame:
    """A row for each sample, with its `status` and these columns. A statistic that is not stored is computed."""
    added = snapshot.head.benchmarks[benchmark.name].added_columns
    statistics = [one for one in built_in_statistics() if one.is_always_computed or set(names) & set(one.columns)]
    if any(name in DERIVED_COLUMNS or name in added for name in names):
        # These follow from the benchmark's own metrics, as they do in the database.
        statistics += [one for one in needed_statistics(chosen_metrics(benchmark)) if one not in statistics]
    result = snapshot.result_of(benchmark, model, snapshot.unit(benchmark, model, statistics))

    def column(name: str) -> pl.Series | pl.Expr:
        if name == "status" or name in result.statistic_columns:
            return pl.col(name)
        if name == "sample_score":
            return sample_scores(result)["merit"]
        if name == "error_kind":
            return snapshot.error_kinds(result)
        return pl.lit(model if name == "model" else None)

    return result.frame.select(column(name).alias(name) for name in dict.fromkeys(["status", *names]))
