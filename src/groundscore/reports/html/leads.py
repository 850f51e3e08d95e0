"""Whether the best model's lead over the second is more than chance."""

from collections.abc import Iterator, Sequence

from groundscore.analysis.paired_tests import Difference, differences
from groundscore.analysis.significance import LEVEL
from groundscore.project.stored_results import StoredResults
from groundscore.reports.labels import show_interval, show_value
from groundscore.reports.leaderboard import Board
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.metrics import Metric


def leads(stored: StoredResults, benchmark: Benchmark, board: Board, models: Sequence[str]) -> Iterator[str]:
    """A sentence for each metric, on the best two of `models`. Published figures have no samples to test."""
    for metric in board.metrics:
        figures = [board.figure(model, (), metric) for model in models]
        rivals = [figure for figure in figures if figure and figure.value is not None and figure.is_ranked]
        if len(rivals) < 2:
            continue
        best, second, *_ = sorted(rivals, key=lambda figure: -metric.merit(figure.value or 0))
        if best.signature != second.signature:
            yield f"{metric.name}: {best.model} and {second.model} have different signatures, so no test applies."
            continue
        first_result, second_result = stored.results(benchmark, [best.model, second.model], [metric])
        (difference,) = differences(first_result, second_result, [metric], [()])
        yield _sentence(metric, best, second, difference)


def _sentence(metric: Metric, best: Figure, second: Figure, difference: Difference) -> str:
    if not difference.value:
        return f"{metric.name}: {best.model} and {second.model} are level."
    lead = f"{metric.name}: {best.model} leads {second.model} by {show_value(difference.value, metric, signed=True)}"
    if (p := difference.p_uncorrected) is None:
        return f"{lead}, which cannot be tested."
    interval = show_interval(difference.low, difference.high, metric, signed=True)
    # The mark of a tie also allows for the number of rivals.
    verdict = "could be chance" if p >= LEVEL or second.ties_best else "is unlikely to be chance"
    return f"{lead} {interval}, {'p < 0.001' if p < 0.001 else f'p = {p:.3f}'} in a paired test. The lead {verdict}."
