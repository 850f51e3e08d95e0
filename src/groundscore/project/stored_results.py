"""A project's stored results, ready for tables and analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from groundscore.core.arrays import Bools
from groundscore.core.errors import GroundscoreError, InputError, first_few
from groundscore.core.threads import in_order
from groundscore.files import paths
from groundscore.project.failures import read_failures
from groundscore.project.filtering import Filtering
from groundscore.project.project import Project
from groundscore.project.sample_filters import ALL_SAMPLES, SampleFilter
from groundscore.project.standing_failures import standing_failures
from groundscore.project.survey import Scope, take_survey
from groundscore.project.units import check_globs, selected
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import needed_statistics
from groundscore.scoring.metrics import Metric
from groundscore.scoring.results import Result, Subset
from groundscore.scoring.statistic import Statistic
from groundscore.store.snapshot import Snapshot
from groundscore.store.store import Store

_MOST_SAMPLES_READ_AHEAD = 20_000


class StoredResults(Snapshot):
    """One commit's results, chosen and ordered by the project's names."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.filter_warnings: list[str] = []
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

    def share_samples(self, benchmark: Benchmark, other: str) -> bool:
        """Equal ids mean the same sample only within one benchmark and its subsets."""
        if benchmark.name == other:
            return True
        if self._root_of(benchmark.name) != self._root_of(other):
            return False
        return bool((benchmark.rows_of(self.benchmark(other).tags["sample_id"]) >= 0).any())

    def _root_of(self, name: str) -> str:
        """The benchmark whose files its stored samples came from."""
        lineage = [name]
        while (record := self.head.benchmarks.get(lineage[-1])) and record.parent and record.parent not in lineage:
            lineage.append(record.parent)
        return lineage[-1]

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
        """One model at a time. Statistics that are not stored are computed from the stored predictions.

        A score that the filter names without a model is each model's own, which may leave a model no sample.
        """
        if not only:
            return self.results_with(benchmark, models, needed_statistics(metrics))
        return self.filtered_results(self.filtering(benchmark, only), models, metrics)

    def results_with(
        self, benchmark: Benchmark, models: Sequence[str], statistics: Sequence[Statistic]
    ) -> Iterator[Result]:
        """On all samples, with just these statistics. Where a result is small, the next ones are read meanwhile."""
        read = partial(self.unit, benchmark, statistics=statistics)
        units = in_order(read, models, ahead=2) if len(benchmark) <= _MOST_SAMPLES_READ_AHEAD else map(read, models)
        for model in models:
            yield self.result_of(benchmark, model, next(units))

    def filtering(self, benchmark: Benchmark, only: SampleFilter) -> Filtering:
        return Filtering(self, benchmark, only, self.project.root)

    def filtered_results(
        self, filtering: Filtering, models: Sequence[str], metrics: Sequence[Metric], scores_of: str | None = None
    ) -> Iterator[Result]:
        """As `results`, but a score that is named without a model is that of `scores_of`, if this is given."""
        if not models:
            return iter(())
        if filtering.bare_scores and scores_of is None and len(models) > 1:
            return self._on_own_samples(filtering, models, metrics)
        kept = filtering.some_kept(scores_of or models[0])
        return (self._part(filtering, model, metrics, kept) for model in models)

    def _on_own_samples(
        self, filtering: Filtering, models: Sequence[str], metrics: Sequence[Metric]
    ) -> Iterator[Result]:
        filtering.warnings.append(
            f"{filtering.benchmark.name}: --where goes by each model's own {filtering.bare_scores[0]}, so the models "
            f"have different samples and are not ranked. For the same samples, name one: {filtering.example(models[0])}"
        )
        has_samples = False
        for model in models:
            kept = filtering.kept(model)
            has_samples |= bool(kept.any())
            yield self._part(filtering, model, metrics, kept, on_own_samples=True)
        if not has_samples:
            raise filtering.nothing_kept()

    def _part(
        self, filtering: Filtering, model: str, metrics: Sequence[Metric], kept: Bools, *, on_own_samples: bool = False
    ) -> Result:
        """The model's result on the samples that are kept, marked with what chose them."""
        result, only = self.result(filtering.benchmark, model, metrics), filtering.only
        subset = Subset(where=only.short_where, answered_by=only.answered_by or None, on_own_samples=on_own_samples)
        return replace(result, frame=result.frame.filter(kept), subset=subset, warnings=filtering.take_warnings())

    def matching(self, benchmark: Benchmark, only: SampleFilter, model: str | None = None) -> Bools:
        """The samples that a filter keeps. A score that it names without a model is that of `model`.

        What deserves a warning, such as an unknown id in a file, is added to `filter_warnings`.
        """
        filtering = self.filtering(benchmark, only)
        kept = filtering.some_kept(model)
        self.filter_warnings += filtering.take_warnings()
        return kept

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
