"""A benchmark in memory: its samples, their tags, and lookups by row number."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Ints
from groundscore.geometry.masks import Masks
from groundscore.schemas.benchmark_info import BenchmarkInfo
from groundscore.scoring.dataframes import to_frame
from groundscore.scoring.id_index import IdIndex
from groundscore.scoring.protocols import Protocol, protocol_of
from groundscore.scoring.spool import Spool
from groundscore.scoring.task_kinds import TASKS, AnswerForm, TaskKind

# What analysis and SQL see of a sample, beside its tags.
DESCRIBING_COLUMNS = [
    "sample_id", "task", "prompt", "image", "width", "height", "cluster", "label",
    "has_target", "target_share", "target_count", "true_count",
]  # fmt: skip
# Enough of a sample that was left out to know its row in a prediction file, which may have no ids.
LEFT_OUT = pl.Schema({"sample_id": pl.String, "image": pl.String, "prompt": pl.String, "samples_before": pl.Int64})


@dataclass(frozen=True, eq=False)
class Benchmark:
    name: str
    info: BenchmarkInfo
    samples: pa.Table
    tags: pl.DataFrame  # `sample_id` and one typed column per tag, row for row with `samples`.
    spool: Spool = field(default_factory=Spool)  # Where the masks lie, if they are many.
    folder: str = "."  # Where the files of a project's own metrics are.
    # The samples that are excluded, or that a subset lacks. Predictions for them are no mistake.
    left_out: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=LEFT_OUT))
    further_tags: tuple[str, ...] = ()  # The tags that were joined from a file of the user's.
    _columns: dict[str, pa.Array] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def protocol(self) -> Protocol:
        return protocol_of(self.info)

    @property
    def has_keys(self) -> bool:
        """Only one that is to be stored has them."""
        return "truth_key" in self.samples.column_names

    def column(self, name: str) -> pa.Array:
        if name not in self._columns:
            self._columns[name] = arrays.whole(self.samples[name])
        return self._columns[name]

    def take(self, name: str, rows: Ints) -> pa.Array:
        column = self._columns[name] if name in self._columns else self.samples[name]
        if column.null_count == len(column):
            return arrays.nulls(len(rows), column.type)
        # Files mostly list their samples in the benchmark's order, which spares a copy of the whole column.
        if (
            name not in self._columns
            and len(rows)
            and rows[0] >= 0
            and rows[-1] < len(column)
            and arrays.is_all(rows[1:] - rows[:-1] == 1)
        ):
            return pa.concat_arrays(column.slice(rows[0], len(rows)).chunks)
        return self.column(name).take(rows)

    @cached_property
    def tasks(self) -> dict[str, TaskKind]:
        """The kinds of its samples' tasks: the built-in ones in their usual order, then the others by name."""
        found = set(self.samples["task"].unique().to_pylist())
        order = dict.fromkeys([*TASKS.built_in_names(), *sorted(found)])
        return {name: TASKS.get(name, where=self.name) for name in order if name in found}

    def answered_with(self, form: AnswerForm, rows: Ints) -> Bools:
        """Which of these rows have a task whose answer takes this form."""
        names = [name for name, kind in self.tasks.items() if kind.answer == form]
        if len(names) in (0, len(self.tasks)):
            return np.full(len(rows), bool(names))
        return arrays.among(self.take("task", rows), names)

    @cached_property
    def heights(self) -> Ints:
        """0 where the size is unknown."""
        return arrays.ints(self.samples["height"])

    @cached_property
    def widths(self) -> Ints:
        return arrays.ints(self.samples["width"])

    @cached_property
    def mask_boxes(self) -> npt.NDArray[np.int32]:
        """(n, 4): the box around each mask; zeros where it is empty or absent."""
        found = np.zeros((len(self), 4), np.int32)
        column = arrays.whole(self.samples["mask_box"])
        found[arrays.present(column)] = column.flatten().to_numpy().reshape(-1, 4)
        return found

    @cached_property
    def masks(self) -> Masks:
        return Masks.from_arrow(self.samples["mask"], self.heights, self.widths)

    @cached_property
    def _index(self) -> IdIndex:
        return IdIndex(self.tags["sample_id"])

    def rows_of(self, ids: pa.Array | pa.ChunkedArray | pl.Series) -> Ints:
        """The row of each id, or -1."""
        if isinstance(ids, pa.ChunkedArray) and ids.equals(self.samples["sample_id"]):  # As most stored parts do.
            return np.arange(len(self))
        return self._index.rows_of(ids)

    @cached_property
    def _left_out_index(self) -> IdIndex:
        return IdIndex(self.left_out["sample_id"])

    def is_left_out(self, ids: pa.Array | pa.ChunkedArray | pl.Series) -> Bools:
        return self._left_out_index.rows_of(ids) >= 0

    @property
    def whole_size(self) -> int:
        """With the samples that `exclude` and `where` left out, but not the records that the layout never scores."""
        marks = self.info.options
        return int(marks["subset"].partition("/")[2] if "subset" in marks else len(self) + marks.get("excluded", 0))

    def with_left_out(self) -> pl.DataFrame:
        """The id, image and prompt of every sample of the truth's files, in their order."""
        own = self.frame.select("sample_id", "image", "prompt", samples_before=pl.int_range(pl.len()))
        both = pl.concat([self.left_out, own.cast(LEFT_OUT)])
        return both.sort("samples_before", maintain_order=True).drop("samples_before")

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The describing columns and the tags."""
        described = to_frame(self.samples.select(DESCRIBING_COLUMNS[1:]))
        return self.tags.select("sample_id").hstack(described).hstack(self.tags.drop("sample_id").get_columns())

    @property
    def tag_names(self) -> list[str]:
        return self.tags.columns[1:]
