"""The two kinds that are never called, since their results were made elsewhere."""

from groundscore.models.backends.backend import COMMON_KEYS, ROW_KEYS, Backend


class PredictionFiles(Backend):
    """Predictions that were saved elsewhere."""

    keys = ROW_KEYS | {"path", "encoding", "rows"}
    required = ("path",)
    answers_from = "a file"


class PublishedFigures(Backend):
    """A paper's figures, shown beside yours."""

    keys = COMMON_KEYS | {"citation", "figures"}
    required = ("citation",)
    answers_from = "figures"
