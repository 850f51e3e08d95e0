"""An example plug-in: a source, a predictor and a metric."""

import polars as pl

import groundscore
from groundscore.scoring.metrics import mean_of, metric


class Tally(groundscore.Source):
    """Lines of a name and a count."""

    def recognises(self, origin):
        return origin.path.endswith(".tally")

    def read(self, origin):
        for number, line in enumerate(origin.files.read(origin.path).decode().splitlines(), 1):
            name, count = line.split()
            yield {"where": f"line {number}", "id": name, "prompt": name, "count": count}


class Letters(groundscore.Predictor):
    """Counts the prompt's letters."""

    def __init__(self, plus=0):
        self.plus = plus

    def predict(self, request):
        return {"count": len(request.prompt) + self.plus}


@metric("within_one", needs="count")
def within_one(protocol):
    """Share of counts that are at most one off."""
    return mean_of((pl.col("count_error").abs() <= 1) & (pl.col("status") == "ok"))
