"""The results that an analysis holds against each other, all on the same samples."""

from collections.abc import Collection, Iterator, Sequence

from groundscore.core.errors import first_few
from groundscore.project.sample_filters import SampleFilter
from groundscore.project.stored_results import StoredResults
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.metrics import Metric
from groundscore.scoring.results import Result


def on_same_samples(
    stored: StoredResults,
    benchmark: Benchmark,
    models: Sequence[str],
    metrics: Sequence[Metric],
    only: SampleFilter,
    *,
    tested: Collection[str],
    scores_of: str | None,
) -> Iterator[Result]:
    """Each model's result. The filter's warnings are added to `stored.filter_warnings`.

    A score that it names without a model is that of `scores_of`, and is refused if that is None.
    """
    if not only:
        return stored.results(benchmark, models, metrics)
    filtering = stored.filtering(benchmark, only)
    choosers = list(filtering.scores_by_model)
    if filtering.bare_scores:
        if scores_of is None:
            raise filtering.needs_a_model()
        choosers.append(scores_of)
    results = stored.filtered_results(filtering, models, metrics, scores_of)
    stored.filter_warnings += filtering.take_warnings()
    # Where a model did badly it was partly unlucky, so any other looks better there, even one that is no better.
    if biased := [model for model in dict.fromkeys(choosers) if model in tested]:
        stored.filter_warnings.append(
            f"{benchmark.name}: --where chooses samples by the scores of {first_few(biased)}, which biases this "
            "analysis. It describes those samples, and does not show which model is better in general. "
            "For that, choose by a tag or by another model's scores."
        )
    return results
