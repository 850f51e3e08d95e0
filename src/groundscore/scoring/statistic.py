"""What a statistic is: columns that are computed for each sample, of which metrics are made. Provisional."""

import json
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core.errors import GroundscoreError, excerpt
from groundscore.core.hashing import digest
from groundscore.core.registry import Registry
from groundscore.files.user_code import describe_exception
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol

T = TypeVar("T")

# The modules of `scoring/statistics/`. Every statistic and metric that they define is built in,
# be it under a name of its own or in their list `BUILT_IN`.
_BUILT_IN_MODULES = (
    "mask_overlap",
    "boxes_and_points",
    "several_points",
    "counts_and_answers",
    "matched_instances",
    "detections",
    "video",
    "concept_f1",
    "detection_breakdowns",
)
# Beside the statistics while `Statistic.perfect` is evaluated: the true pixels that count.
TRUE_PIXELS = pl.col("True pixels")


class SampleScore(NamedTuple):
    """One way to say how a model did on a sample."""

    value: pl.Expr
    merit: pl.Expr  # Orders samples of any task: from 0 for the worst to 1 for the best.
    # An answered sample's place in `error_kinds.KINDS`, or `NO_ERROR`. Without it, `diagnosis.py` decides.
    error_kind: Callable[[Protocol], pl.Expr] | None = None

    @classmethod
    def share(cls, value: pl.Expr, error_kind: Callable[[Protocol], pl.Expr] | None = None) -> "SampleScore":
        """For a value that runs from 0 to 1 itself."""
        return cls(value, value, error_kind)


@dataclass(frozen=True, kw_only=True, eq=False)
class Statistic:
    """A row's values depend on nothing but its own truth and prediction, and the protocol."""

    name: str
    version: int | str = 1  # Raise it when `compute` would give other values. Stored ones are then computed again.
    # By the fingerprint of an earlier version: a stored column that is true in every row whose values may differ
    # from today's. A model without such a row is not scored again.
    earlier_versions: Mapping[str, str] = field(default_factory=dict)
    # The first column is null exactly where the statistic does not apply.
    columns: Mapping[str, pa.DataType]
    compute: Callable[[Pairs], Computed]
    wants: str  # What a prediction must hold to answer it, as warnings name it.
    fields: tuple[str, ...] = ()  # For `statistic`, the fields that its function is handed.
    source: str = ""  # For one in a project's own file, the digest of that file.
    # Where a benchmark mixes tasks and has one of these, only their samples count.
    home_tasks: tuple[str, ...] = ()
    is_always_computed: bool = False  # Otherwise it is computed only where a metric needs it.
    is_exact: pl.Expr | None = None  # Whether a prediction equals its truth, which gives a copy of the truth away.
    refines: str | None = None  # The plainer statistic of the same predictions.
    comes_with: tuple[str, ...] = ()  # The statistics whose columns its metrics or its samples' scores need too.
    truth_details: tuple[str, ...] = ()  # Which of the truth's `areas` and `frequencies` it reads, for the signature.
    # What single samples can be judged by, under the names that task kinds give in `sample_scores`.
    sample_scores: Mapping[str, SampleScore] = field(default_factory=dict)
    # Where it is behind a benchmark's first metric, those scores come before the task's own.
    judges_when_first: bool = field(default=False, metadata={"added_later": True})
    # The columns that would differ if the prediction were the truth. Without them, failures have no cost.
    perfect: Callable[[Protocol], Mapping[str, pl.Expr]] | None = None
    sql_macros: str = ""  # Of a built-in one: its metrics as DuckDB macros, which tests hold to the polars formulas.

    @cached_property
    def fingerprint(self) -> str:
        """Stored values count only while this stays the same."""
        types = {name: str(kind) for name, kind in self.columns.items()}
        return digest(self.version, types, self.fields, self.source)[:12]

    @property
    def first_column(self) -> str:
        return next(iter(self.columns))

    @property
    def able_column(self) -> str:
        return able_column(self.name)

    def covers_any(self, tasks: Collection[str]) -> bool:
        return any(task in (self.home_tasks or tasks) for task in tasks)


def able_column(statistic: str) -> str:
    """The column that says if a prediction can answer a statistic. It is null where the row shows nothing of that."""
    # Tags are in lower case, so a column of our own with a capital in its name can never meet one.
    return f"Answers {statistic}"


def built_in(kind: type[T]) -> list[T]:
    """The statistics, or the metrics, that groundscore itself defines."""
    modules = (import_module(f"groundscore.scoring.statistics.{name}") for name in _BUILT_IN_MODULES)
    defined = (value for module in modules for value in (*vars(module).values(), *vars(module).get("BUILT_IN", ())))
    return [value for value in defined if isinstance(value, kind)]


STATISTICS = Registry[Statistic]("statistic", lambda: {one.name: one for one in built_in(Statistic)})


def built_in_statistics() -> list[Statistic]:
    return [STATISTICS.get(name) for name in STATISTICS.built_in_names()]


def built_in_columns() -> dict[str, pa.DataType]:
    return {name: kind for statistic in built_in_statistics() for name, kind in statistic.columns.items()}


SampleFunction = Callable[[dict[str, Any], dict[str, Any]], Any]


def statistic(
    name: str,
    *,
    truth: Sequence[str],
    predicted: Sequence[str],
    columns: Mapping[str, pa.DataType] | None = None,
    version: int | str = 1,
    home_tasks: Sequence[str] = (),
) -> Callable[[SampleFunction], Statistic]:
    """Make a statistic of a function of one sample's truth and prediction, which are dicts of the named fields.

    The function returns a dict of `columns`. Without `columns` it returns one number, for a column called `name`.
    It is called for every sample that has all of `truth`, misses included: their predicted fields are None.
    """
    declared = dict(columns or {name: pa.float64()})

    def make(function: SampleFunction) -> Statistic:
        def values_of(true: dict[str, Any], answer: dict[str, Any]) -> Mapping[str, Any]:
            returned = function(true, answer)
            values = returned
            if not columns:
                values = {name: None if returned is None else float(returned)}
            if not isinstance(values, Mapping) or values.keys() != declared.keys():
                raise ValueError(f"it returned {excerpt(returned)}, and not a dict of {', '.join(declared)}")
            # Without a value, the sample would drop out of the mean and so flatter the model.
            if values[next(iter(declared))] is None:
                raise ValueError("it returned None. Return the value that a wrong answer gets")
            if any(isinstance(value, float | np.floating) and not math.isfinite(value) for value in values.values()):
                raise ValueError(f"it returned {excerpt(returned)}, which is not finite")
            return values

        def compute(pairs: Pairs) -> Computed:
            truths = _as_dicts(truth, len(pairs), pairs.benchmark.samples.schema, pairs.truth)
            answers = _as_dicts(predicted, len(pairs), pairs.predictions.schema, pairs.predictions.column)
            rows: list[Mapping[str, Any]] = [{}] * len(pairs)
            for row in np.flatnonzero(pairs.scored).tolist():
                if not pairs.ok[row]:
                    answers[row] = dict.fromkeys(predicted)
                try:
                    if None not in truths[row].values():
                        rows[row] = values_of(truths[row], answers[row])
                except Exception as error:
                    sample = pairs.predictions["sample_id"][row]
                    raise GroundscoreError(
                        f'the statistic "{name}" failed on the sample "{sample}": {describe_exception(error)}'
                    ) from error
            able = np.array([any(value is not None for value in answer.values()) for answer in answers], bool)
            return Computed(able, {column: pa.array([row.get(column) for row in rows]) for column in declared})

        return Statistic(
            name=name,
            version=version,
            columns=declared,
            compute=compute,
            wants=" or ".join(predicted),
            fields=(*truth, "->", *predicted),
            home_tasks=tuple(home_tasks),
        )

    return make


def _as_dicts(
    names: Sequence[str], length: int, schema: pa.Schema, column: Callable[[str], pa.Array]
) -> list[dict[str, Any]]:
    """A dict of these fields for each row. A name that is no column is one of a task kind's own fields."""
    own = [json.loads(text or "{}") for text in column("own_fields").to_pylist()]
    values = {
        name: column(name).to_pylist() if name in schema.names else [row.get(name) for row in own] for name in names
    }
    return [{name: values[name][row] for name in names} for row in range(length)]
