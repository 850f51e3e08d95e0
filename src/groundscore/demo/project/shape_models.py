"""Simple predictors for the synthetic benchmarks. They read the pixels and the prompt, and never see the truth."""

import re
from typing import Any

import numpy as np
from scipy import ndimage

from groundscore import Request

COLOURS = {"red": (215, 55, 50), "yellow": (235, 205, 50), "green": (55, 165, 75), "blue": (55, 105, 220)}


def anything_colourful(request: Request) -> dict[str, Any]:
    """Ignores what is asked for, and finds whatever stands out from the ground."""
    pixels = np.asarray(request.image, float)
    return _answer(request, _blobs(np.ptp(pixels, axis=2) > 60))


def by_colour(request: Request, tolerance: float, knows: dict[str, str] | None = None) -> dict[str, Any]:
    """Finds the colour that the prompt names, or that the exemplar has. `knows` maps further words to colours."""
    words = re.findall(r"[a-z]+", (request.prompt or "").lower())
    named = [colour for word in words if (colour := (knows or {}).get(word, word)) in COLOURS]
    if request.exemplars:
        wanted = np.asarray(request.exemplars[0].image, float)[request.exemplars[0].mask].mean(axis=0)
    elif named:
        wanted = np.array(COLOURS[named[0]], float)
    else:
        return anything_colourful(request)
    blobs = _blobs(np.abs(_hue(np.asarray(request.image, float)) - _hue(wanted)).sum(axis=-1) < tolerance)
    return _answer(request, blobs[:1] if "largest" in words else blobs)


def _hue(rgb: Any) -> Any:
    """The colour without its brightness."""
    return rgb / np.maximum(rgb.sum(axis=-1, keepdims=True), 1)


def _blobs(foreground: Any) -> list[Any]:
    """The connected regions, largest first."""
    numbers, count = ndimage.label(ndimage.binary_opening(foreground))
    return sorted((numbers == number for number in range(1, count + 1)), key=lambda blob: -blob.sum())


def _answer(request: Request, blobs: list[Any]) -> dict[str, Any]:
    return {"mask": blobs}
