"""A benchmark that is made of some of another's samples. No file of the truth is read for it."""

from dataclasses import replace

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools
from groundscore.core.errors import InputError, excerpt
from groundscore.schemas.benchmark_info import BenchmarkInfo
from groundscore.schemas.options import TruthOptions
from groundscore.scoring.benchmark import LEFT_OUT, Benchmark
from groundscore.scoring.choosing import chosen_groupings, chosen_metrics
from groundscore.scoring.spool import Spool
from groundscore.sources.amendments import Amendments, with_further_tags
from groundscore.sources.loading import with_digests


def subset_of(
    parent: Benchmark, name: str, where: str | None, options: TruthOptions, amendments: Amendments
) -> Benchmark:
    """Of `options`, the metrics and the subgroups count. The condition may use the subset's own further tags."""
    matches, kept = chosen_samples(amendments.joined_to(parent.frame, parent.name), parent.name, where, amendments)
    marks = dict(parent.info.options)
    if excluded := int((matches & ~kept).sum()):
        marks["excluded"] = marks.get("excluded", 0) + excluded
    if where is not None or "subset" in marks:
        marks["subset"] = f"{int(kept.sum())}/{parent.whole_size}"
    info = msgspec.structs.replace(
        parent.info,
        options=marks,
        excluded_by_definition=parent.info.excluded_by_definition + (excluded if where is None else 0),
        metrics=list(options.metrics),
        by=list(options.by),
        classes_per_fold=_classes_per_fold(parent, matches, kept),
    )
    subset = with_further_tags(_only(parent, kept, name, info), amendments)
    chosen_metrics(subset)
    chosen_groupings(subset)
    return subset


def chosen_samples(frame: pl.DataFrame, parent: str, where: str | None, amendments: Amendments) -> tuple[Bools, Bools]:
    """The samples of a parent's frame that meet the condition, and those of them that are not excluded."""
    matches = np.ones(len(frame), bool) if where is None else _matching(frame, parent, where)
    kept = matches & (amendments.excluded_index.rows_of(frame["sample_id"]) < 0)
    if not matches.any():
        raise InputError(f"no sample of {parent} has {excerpt(where, 200)}, so the subset is empty. Loosen `where`.")
    if not kept.any():
        raise amendments.refuse_excluding_all("the subset" if where else parent)
    return matches, kept


def _matching(frame: pl.DataFrame, parent: str, where: str) -> Bools:
    import duckdb

    samples = frame.with_columns(sample_number=np.arange(len(frame))).to_arrow()
    with duckdb.connect(config={"enable_external_access": False, "python_enable_replacements": False}) as connection:
        try:
            numbers = connection.from_arrow(samples).filter(where).select("sample_number").to_arrow_table()
        except duckdb.PermissionException as error:
            raise InputError("`where` can read no file. Join the file with `tags`, and name its columns.") from error
        except duckdb.Error as error:
            raise InputError(
                f"`where`: {str(error).splitlines()[0]} It can use what {parent} says of a sample, and no score: "
                f"{', '.join(frame.columns)}."
            ) from error
    matches = np.zeros(len(frame), bool)
    matches[numbers[0].to_numpy()] = True
    return matches


def _classes_per_fold(parent: Benchmark, matches: Bools, kept: Bools) -> dict[str, int]:
    """Of the folds that the condition keeps whole, in whose mean a class that is never drawn counts 0.

    A class whose episodes are all excluded must not count so.
    """
    if not parent.info.classes_per_fold:
        return {}
    drawn = parent.frame.select(pl.col("fold").cast(pl.String), "label")
    cut_folds = set(drawn.filter(~matches)["fold"])
    emptied = drawn.unique().join(drawn.filter(kept), on=drawn.columns, how="anti")["fold"].to_list()
    classes = parent.info.classes_per_fold
    return {fold: count - emptied.count(fold) for fold, count in classes.items() if fold not in cut_folds}


def _only(parent: Benchmark, kept: Bools, name: str, info: BenchmarkInfo) -> Benchmark:
    batches, spool = parent.samples.to_batches(), Spool()
    starts = arrays.offsets(np.array([len(batch) for batch in batches]))
    parts = (batch.filter(kept[start : start + len(batch)]) for batch, start in zip(batches, starts, strict=False))
    samples = pa.Table.from_batches(spool.collect(part for part in parts if len(part)))
    parent.spool.release()

    everything = parent.with_left_out()
    stays = np.isin(parent.rows_of(everything["sample_id"]), np.flatnonzero(kept))
    left_out = everything.with_columns(samples_before=np.cumsum(stays)).filter(~stays).cast(LEFT_OUT)
    return replace(
        parent,
        name=name,
        info=with_digests(info, samples),
        samples=samples,
        tags=parent.tags.filter(kept),
        spool=spool,
        left_out=left_out,
        _columns={},
    )
