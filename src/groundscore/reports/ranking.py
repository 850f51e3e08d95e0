"""A board's models in the order of their overall figures."""

from groundscore.reports.labels import rounded_as_shown
from groundscore.reports.leaderboard import Board
from groundscore.scoring.metrics import Metric


def ranks(board: Board, metric: Metric) -> dict[str, int | None]:
    """Each model's rank, best first. Figures that look equal share one. Unranked models come last, with None."""
    merits = {}
    for model in board.models:
        figure = board.figure(model, (), metric)
        if figure is not None and figure.value is not None and figure.is_ranked:
            merits[model] = metric.merit(rounded_as_shown(figure.value, metric))
    descending = sorted(merits.values(), reverse=True)
    ranked = {model: descending.index(merits[model]) + 1 for model in sorted(merits, key=lambda name: -merits[name])}
    return ranked | {model: None for model in board.models if model not in ranked}
