"""Simple predictors for the synthetic benchmarks. They read the pixels and the prompt, and never see the truth."""

import re
from typing import Any

import numpy as np
from scipy import ndimage

from groundscore import Request

COLOURS = {"red": (215, 55, 50), "yellow": (235, 205, 50), "green": (55, 165, 75), "blue": (55, 105, 220)}
WORDS = {
    "tomato": "red", "lemon": "yellow", "grass": "green", "sky": "blue",
    "engine": "red", "yolk": "yellow", "cucumber": "green", "sapphire": "blue",
}  # fmt: skip


def anything_colourful(request: Request) -> dict[str, Any]:
    """Ignores what is asked for, and finds whatever stands out from the ground."""
    return _regions(request, _blobs(np.ptp(np.asarray(request.image, float), axis=2) > 60))


def by_colour(request: Request, tolerance: float, knows: dict[str, str] | None = None) -> dict[str, Any]:
    """Finds the colour that the prompt names, or that the exemplar has. `knows` maps further words to colours."""
    pixels = np.asarray(request.image, float)

    def named(text: str) -> list[str]:
        return [colour for word in _words(text) if (colour := (knows or {}).get(word, word)) in COLOURS]

    def find(rgb: Any) -> list[Any]:
        return _blobs(np.abs(_hue(pixels) - _hue(np.array(rgb, float))).sum(axis=-1) < tolerance)

    colours = named(request.prompt or "")
    if request.task == "qa":
        found = [
            (colour, blob) for colour, rgb in COLOURS.items() if colour in (colours or COLOURS) for blob in find(rgb)
        ]
        meanings = {colour: choice for choice in request.choices or [] for colour in named(choice)}
        return {"answer": _answer(_words(request.prompt or ""), pixels, found, meanings)}
    if request.exemplars:
        blobs = find(np.asarray(request.exemplars[0].image, float)[request.exemplars[0].mask].mean(axis=0))
    elif colours:
        blobs = find(COLOURS[colours[0]])
    else:
        return anything_colourful(request)
    return _regions(request, blobs[:1] if "largest" in _words(request.prompt or "") else blobs)


def learner(request: Request, step: int) -> dict[str, Any]:
    """Stands in for a training run. Later checkpoints know more words, and tell colours apart more finely."""
    knows = dict(list(WORDS.items())[: step // 50])
    return by_colour(request, tolerance=0.2 + 0.3 * 0.5 ** (step / 80), knows=knows)


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def _hue(rgb: Any) -> Any:
    """The colour without its brightness."""
    return rgb / np.maximum(rgb.sum(axis=-1, keepdims=True), 1)


def _blobs(foreground: Any) -> list[Any]:
    """The connected regions, largest first."""
    numbers, count = ndimage.label(ndimage.binary_opening(foreground))
    return sorted((numbers == number for number in range(1, count + 1)), key=lambda blob: -blob.sum())


def _regions(request: Request, blobs: list[Any]) -> dict[str, Any]:
    """One mask per instance, which also gives their count and their boxes."""
    return {"mask": blobs, "scores": [float(blob.mean()) for blob in blobs] if request.task == "detection" else None}


def _answer(words: list[str], pixels: Any, found: list[tuple[str, Any]], meanings: dict[str, str]) -> str | None:
    if "tally" in words:
        return str(ndimage.label(pixels[4, :32].max(axis=-1) < 100)[1])
    if words[0] == "is":
        return "yes" if found else "no"
    if not found:
        return None
    if "left" in words:
        return min(found, key=lambda one: int(one[1].any(axis=0).argmax()))[0]
    colour, largest = max(found, key=lambda one: int(one[1].sum()))
    if "side" in words:
        return "left" if np.nonzero(largest)[1].mean() < pixels.shape[1] / 2 else "right"
    return meanings.get(colour, "A")
