"""The rules of concept segmentation, as SA-Co defines them, that reading, scoring and pictures share."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

from groundscore.scoring.task_kinds import TaskKind

CONCEPT_TASKS = ("concept", "video-concept")
LEAST_SCORE = 0.5
# The authors add these to their denominators. They show in the fourth decimal, and decide between annotators.
F1_EPSILON, MCC_EPSILON = 1e-4, 1e-6


def kept_instances(areas: Iterable[float], scores: Sequence[float] | None) -> list[bool]:
    """Which predicted instances count. Without scores, an empty shape is the usual way to say "nothing there"."""
    are_something = [area > 0 for area in areas]
    if not scores:
        return are_something
    if len(scores) != len(are_something):  # One mask that unites several scored boxes.
        return [max(scores) >= LEAST_SCORE] * len(are_something)
    return [score >= LEAST_SCORE for score in scores]


def as_counted(kind: TaskKind, prediction: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """A stored prediction as pictures show it, and the number of its instances that score too low to count."""
    if not kind.drops_unsure_instances or not (scores := prediction["scores"]):
        return prediction, 0
    kept = {
        name: list(compress(items, kept_instances([1] * len(items), scores)))
        for name in ("masks", "tracks", "boxes", "labels", "scores")
        if (items := prediction.get(name))
    }
    return prediction | kept | {"own_fields": None}, len(scores) - len(kept["scores"])
