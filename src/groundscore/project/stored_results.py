"""A project's stored results, ready for tables and analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from groundscore.core.arrays import Bools
from groundscore.core.errors import GroundscoreError, InputError, first_few
from groundscore.files import paths
from groundscore.project.failures import read_failures
from groundscore.project.project import Project
from groundscore.project.sample_filters import ALL_SAMPLES, SampleFilter
from groundscore.project.standing_failures import standing_failures
from groundscore.project.survey import Scope, take_survey
from groundscore.project.units import check_globs, selected
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.metrics import Metric
from groundscore.scoring.results import Result
from groundscore.store.snapshot import Snapshot
from groundscore.store.store import Store


class StoredResults(Snapshot):
    """One commit's results, chosen and ordered by the project's names."""

    def __init__(self, project: Project) -> None:
        self.project = project
        super().__init__(Store(project.store_url), project.root)
        if not self.head.benchmarks:
            failed = "".join(f" {failure.describe()}" for failure in read_failures(self.store).values())
            remedy = f"The last run failed.{failed}" if failed else "Run: groundscore run"
            raise InputError(f"{paths.shown(self.store.url)} holds no results yet. {remedy}")

    def benchmark_names(self, globs: Sequence[str] = ()) -> list[str]:
        """In the project's order."""
        self._check_globs("benchmark", globs, list(self.head.benchmarks))
        names = dict.fromkeys([*self.project.benchmarks, *self.head.benchmarks])
        return [name for name in names if name in self.head.benchmarks and selected(name, globs)]

    def model_names(self, benchmark: str, globs: Sequence[str] = ()) -> list[str]:
        """In the project's order."""
        self._check_globs("model", globs, [model for _, model, _ in self.head.all_units()])
        return self.project.in_order(name for name in self.head.units.get(benchmark, {}) if selected(name, globs))

    def _check_globs(self, kind: str, globs: Sequence[str], stored: list[str]) -> None:
        """A name that has no results because it failed is not unknown."""
        for glob in (glob for glob in globs if not any(selected(name, [glob]) for name in stored)):
            for (benchmark, model), failure in read_failures(self.store).items():
                if (name := model if kind == "model" else benchmark) and selected(name, [glob]):
                    raise InputError(f"{name} has no results. {failure.describe()}")
        check_globs(kind, globs, stored)

    def scored_models(self, benchmark: str, globs: Sequence[str] = ()) -> list[str]:
        """Without those that only bring published figures."""
        names = self.model_names(benchmark, globs)
        return [name for name in names if not self.head.units[benchmark][name].is_published]

    def one_benchmark(self, globs: Sequence[str], prefer: str = "") -> str:
        """The only match, or the only one of the protocol `prefer`."""
        names = self.benchmark_names(globs)
        names = [name for name in names if self.head.benchmarks[name].info.protocol == prefer] or names
        if len(names) > 1:
            raise InputError(f"name one benchmark: {first_few(names, 30)}.")
        return names[0]

    def results(
        self, benchmark: Benchmark, models: Sequence[str], metrics: Sequence[Metric], only: SampleFilter = ALL_SAMPLES
    ) -> Iterator[Result]:
        """One model at a time. Statistics that are not stored are computed from the stored predictions."""
        kept = self.matching(benchmark, only) if only else None
        for model in models:
            result = self.result(benchmark, model, metrics)
            yield result if kept is None else replace(result, frame=result.frame.filter(kept))

    def matching(self, benchmark: Benchmark, only: SampleFilter, model: str | None = None) -> Bools:
        """The samples that a filter keeps. A score that it names without a model is that of `model`."""
        return matching_samples(benchmark, only.where or "true")

    def staleness_warnings(self, benchmarks: Sequence[str], models: Sequence[str]) -> list[str]:
        """Says so if files or settings changed since the results were stored, or a run failed to store them."""
        try:
            survey = take_survey(self.project, Scope(benchmarks=benchmarks, models=models), self.store)
        except GroundscoreError:
            return []
        failures = standing_failures(survey)
        warnings = [f"the last run failed for {failure.describe()}" for failure in failures.values()]
        if stale := survey.out_of_date(failures):
            warnings.append(f"the stored results are out of date: {first_few(stale, 3)}. Run: groundscore run")
        return warnings


def matching_samples(benchmark: Benchmark, condition: str) -> Bools:
    import duckdb

    samples = benchmark.frame.with_columns(sample_number=np.arange(len(benchmark))).to_arrow()
    with duckdb.connect(config={"enable_external_access": False}) as connection:
        try:
            numbers = connection.from_arrow(samples).filter(condition).select("sample_number").to_arrow_table()
        except duckdb.Error as error:
            raise InputError(
                f"--where on {benchmark.name}: {str(error).splitlines()[0]} "
                f"It can use the columns {', '.join(benchmark.frame.columns)}."
            ) from error
    if not len(numbers):
        raise InputError(f"no sample of {benchmark.name} has {condition}. Loosen --where.")
    kept = np.zeros(len(benchmark), bool)
    kept[numbers[0].to_numpy()] = True
    return kept
