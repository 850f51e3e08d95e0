"""Applying `--where` and `--answered-by` to one stored benchmark."""

import re
from functools import cached_property

import numpy as np
import polars as pl

from groundscore.core.arrays import Bools
from groundscore.core.errors import InputError, plural, unknown
from groundscore.project.conditions import named_columns
from groundscore.project.listed_samples import listed_samples, without_files
from groundscore.project.sample_filters import SampleFilter
from groundscore.project.score_columns import score_columns, score_names
from groundscore.schemas.names import INCOMPLETE, OK
from groundscore.scoring.benchmark import Benchmark
from groundscore.store.snapshot import Snapshot

_USUAL_SCORES = "status, sample_score, error_kind, iou, box_iou, correct and count_error"


class Filtering:
    """A filter, with the files, models and scores that it names. Only those are read, and each only once."""

    def __init__(self, snapshot: Snapshot, benchmark: Benchmark, only: SampleFilter, folder: str) -> None:
        """`folder` is the project's, where a file of ids may lie."""
        self._snapshot, self.benchmark, self.only = snapshot, benchmark, only
        self._records = snapshot.head.units.get(benchmark.name, {})
        self.warnings: list[str] = []
        self._warnings_taken = 0
        self.scores_by_model: dict[str, list[str]] = {}
        self._bare_names: set[str] = set()

        described, scores = {*benchmark.frame.columns, "benchmark", "sample_number"}, score_names(snapshot, benchmark)
        self._sql, self._files = without_files(only.where or "true", {*described, *scores}, folder)
        try:
            references = named_columns(self._sql)
        except InputError as error:
            raise InputError(f"--where: {error}{self._quoting_advice()}") from error
        for first, *rest in references:
            if rest and rest[0].lower() in scores:
                self.scores_by_model.setdefault(self._model_named(first), []).append(rest[0].lower())
            elif rest and first in self._records and first.lower() not in described:
                raise unknown("score", rest[0], scores, where=f"--where on {benchmark.name}")
            else:
                self._bare_names.add(first.lower())
        # The scores that it names without a model. A tag keeps its meaning, whatever scores a later release adds.
        self.bare_scores = [name for name in scores if name in self._bare_names and name not in described]

    def kept(self, model: str | None = None) -> Bools:
        """Whether each sample passes, which may be none. Scores that are named without a model are `model`'s."""
        samples = self._shared_columns
        if self.bare_scores:
            if model is None:
                raise self.needs_a_model()
            samples = samples.with_columns(self._scores(self._checked(model), self.bare_scores)[self.bare_scores])
        return self._meeting_the_condition(samples) & self._answered

    def some_kept(self, model: str | None = None) -> Bools:
        """As `kept`, but it is an error if no sample passes."""
        kept = self.kept(model)
        if not kept.any():
            raise self.nothing_kept()
        return kept

    def take_warnings(self) -> list[str]:
        """Those that have come up since the last call."""
        new, self._warnings_taken = self.warnings[self._warnings_taken :], len(self.warnings)
        return new

    def needs_a_model(self) -> InputError:
        return InputError(f"--where: say whose {self.bare_scores[0]} is meant, as in {self.example()}.")

    def example(self, model: str | None = None) -> str:
        """The first score that is named without a model, as it is written with one."""
        model = model or next((name for name, record in self._records.items() if not record.is_published), "MODEL")
        return f"{_as_identifier(model)}.{self.bare_scores[0]}"

    def nothing_kept(self) -> InputError:
        name, only = self.benchmark.name, self.only
        if not self._answered.any():
            return InputError(f"{only.answered_by} answered no sample of {name}. Name another model in --answered-by.")
        among = f" that {only.answered_by} answered" if only.answered_by else ""
        causes = "".join(f"\n  {warning}" for warning in dict.fromkeys(self.warnings[-3:]))
        return InputError(f"no sample of {name}{among} has {only.short_where}. Loosen --where.{causes}")

    def _model_named(self, name: str) -> str:
        """SQL ignores the case of names, but the very spelling comes first."""
        alike = [model for model in self._records if model.lower() == name.lower()]
        try:
            return self._checked(alike[0] if len(alike) == 1 else name)
        except InputError as error:
            raise InputError(f"--where: {error}{self._quoting_advice()}") from error

    def _checked(self, model: str) -> str:
        scored = [name for name, record in self._records.items() if not record.is_published]
        if model not in self._records:
            raise unknown("model", model, scored, where=self.benchmark.name)
        if model not in scored:
            raise InputError(f"{model} has only published figures, so it has no scores to choose samples by.")
        return model

    def _quoting_advice(self) -> str:
        """SQL reads lisa-7b.iou as a subtraction. This only words an error, so plain text search will do."""
        unquoted = [name for name in self._records if _as_identifier(name) != name and f"{name}." in self._sql]
        if not unquoted:
            return ""
        return f" Put the model's name in double quotes, as in {_as_identifier(max(unquoted, key=len))}.iou."

    def _scores(self, model: str, names: list[str]) -> pl.DataFrame:
        scores, benchmark = score_columns(self._snapshot, self.benchmark, model, names), self.benchmark.name
        if waiting := int(scores["status"].is_in(INCOMPLETE).sum()):
            self.warnings.append(
                f"{model} has {plural(waiting, 'sample')} of {benchmark} pending or unjudged, "
                "so its scores may choose other samples once it is complete."
            )
        for name in names:
            if name != "error_kind" and scores[name].null_count() == len(scores):
                self.warnings.append(f"{model} has no {name} on any sample of {benchmark}.")
        return scores

    @cached_property
    def _answered(self) -> Bools:
        if not (model := self.only.answered_by):
            return np.ones(len(self.benchmark), bool)
        return (self._scores(self._checked(model), [])["status"] == OK).to_numpy()

    @cached_property
    def _shared_columns(self) -> pl.DataFrame:
        """What is the same for every model. A named model's scores are one column, with a field for each."""
        benchmark = self.benchmark
        columns = {name: listed_samples(benchmark, location, self.warnings) for name, location in self._files.items()}
        for model, names in self.scores_by_model.items():
            if model.lower() in self._bare_names or model.lower() in columns:
                raise InputError(
                    f'--where: "{model}" stands for two things in this condition, since SQL ignores case and has '
                    "one name for a model and a column. Use only one of them, or rename the model."
                )
            columns[model.lower()] = self._scores(model, names).to_struct()
        samples = benchmark.frame.with_columns(sample_number=np.arange(len(benchmark)))
        if "benchmark" in self._bare_names:
            samples = samples.with_columns(benchmark=pl.lit(benchmark.name))
        return samples.with_columns(**columns)

    def _meeting_the_condition(self, samples: pl.DataFrame) -> Bools:
        import duckdb

        rows = samples.to_arrow()
        with duckdb.connect(config={"enable_external_access": False}) as connection:
            try:
                numbers = connection.from_arrow(rows).filter(self._sql).select("sample_number").to_arrow_table()
            except duckdb.Error as error:
                columns = ", ".join(self.benchmark.frame.columns)
                raise InputError(
                    f"--where on {self.benchmark.name}: {str(error).splitlines()[0]}{self._quoting_advice()} "
                    f"It can use the columns {columns}, and scores such as {_USUAL_SCORES}."
                ) from error
        kept = np.zeros(len(samples), bool)
        kept[numbers[0].to_numpy()] = True
        return kept


def _as_identifier(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) else '"' + name.replace('"', '""') + '"'
