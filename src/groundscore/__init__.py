"""Evaluate models on language-guided segmentation, grounding, counting and visual reasoning.

The names in `__all__` are the public API. Every module below this one is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from groundscore.api.projects import connect, plan, run
from groundscore.api.scoring import score
from groundscore.api.tables import table
from groundscore.core.errors import GroundscoreError, GroundscoreWarning, InputError

if TYPE_CHECKING:
    from groundscore.api.comparing import ablation, compare, paired, slices, synergy
    from groundscore.api.failures import errors
    from groundscore.api.figures import plot, sample, show
    from groundscore.models.predictor import Predictor
    from groundscore.models.requests import Request
    from groundscore.sources.base import Origin, Source
    from groundscore.training.evaluator import Evaluator

__version__ = "0.2.0"
__all__ = [
    "Evaluator",
    "GroundscoreError",
    "GroundscoreWarning",
    "InputError",
    "Origin",
    "Predictor",
    "Request",
    "Source",
    "ablation",
    "compare",
    "connect",
    "errors",
    "paired",
    "plan",
    "plot",
    "run",
    "sample",
    "score",
    "show",
    "slices",
    "synergy",
    "table",
]

# These are imported on first use, since most pull in Arrow.
_LAZY = {
    **dict.fromkeys(("compare", "paired", "slices", "synergy", "ablation"), "api.comparing"),
    **dict.fromkeys(("sample", "show", "plot"), "api.figures"),
    "errors": "api.failures",
    "Evaluator": "training.evaluator",
    "Origin": "sources.base",
    "Source": "sources.base",
    "Predictor": "models.predictor",
    "Request": "models.requests",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'groundscore' has no attribute {name!r}")
    return getattr(import_module(f"groundscore.{_LAZY[name]}"), name)
