"""Dialects: how a model's replies state geometry. One is declared per model, and never inferred."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from groundscore.core.errors import InputError
from groundscore.core.registry import Registry
from groundscore.predictions.replies.geometry import seen_sizes, text_syntax, token_syntaxes
from groundscore.predictions.replies.geometry.items import Syntax
from groundscore.schemas.options import Option, ReadingOptions


@dataclass(frozen=True, kw_only=True)
class Dialect:
    ask: str  # How a default prompt asks for this form.
    version: int = 1  # Raise it when `syntax` or `fitted_size` would give something else.
    syntax: Syntax = text_syntax.general
    scale: float | None = None  # The number that spans the image; None for pixels of the image as it was seen.
    offset: float = 0.0
    y_first: bool = False
    resizes_like_qwen: bool = False
    # The size that the model needs. Images are brought to it before they are sent, so that nothing resizes them again.
    fitted_size: Callable[[int, int, ReadingOptions], tuple[int, int]] | None = None
    gives_points: bool = False
    # Whole prompts by task, for models that understand only their own commands.
    commands: tuple[tuple[str, str], ...] = ()

    @property
    def needs_size(self) -> bool:
        return bool(self.scale or self.resizes_like_qwen or self.fitted_size)

    @property
    def ask_for_a_click(self) -> str:
        """In place of `ask`, for a task that asks for one click."""
        point = '"point": [y, x]' if self.y_first else '"point_2d": [x, y]'
        units = (
            f"with coordinates from 0 to {self.scale:g}" if self.scale else "in pixels of this {width} x {height} image"
        )
        return f"Answer with one point as JSON, {{{point}}}, {units}. If the screen has no such element, answer []."

    def seen_size(self, width: int, height: int, options: ReadingOptions) -> tuple[int, int]:
        """The size at which the model sees an image of this size."""
        if self.resizes_like_qwen:
            return seen_sizes.qwen_size(width, height, options)
        return self.fitted_size(width, height, options) if self.fitted_size else (width, height)

    def from_pixels(self, numbers: list[float], size_wh: tuple[int, int], seen_wh: tuple[int, int]) -> list[float]:
        """A point or a box as this dialect writes it."""
        corners = np.array(numbers).reshape(-1, 2) / size_wh * (self.scale or np.array(seen_wh))
        values = (corners[:, ::-1] if self.y_first else corners).ravel().tolist()
        return [round(value, 3) if self.scale == 1 else round(value) for value in values]


def _json(key: str, corners: str, units: str) -> str:
    return (
        f'Answer with a JSON list that has one {{"{key}": [{corners}], "label": "..."}} per object{units}. '
        "If there is none, answer []."
    )


_XY, _TO_1000 = "x1, y1, x2, y2", ", with coordinates from 0 to 1000"
_SEED = Dialect(scale=1000, ask=f"Give each object as <bbox>x1 y1 x2 y2</bbox>{_TO_1000}. If there is none, answer [].")
_LISTS = f"Give the bounding boxes as [[{_XY}], ...]{_TO_1000}. If there is none, answer []."
_IN_PIXELS = _json("bbox_2d", _XY, ", in pixels of this {width} x {height} image")
_BOX_AND_POINT = (
    "Reason in <think> </think> tags. Then, in <answer> </answer> tags, give a JSON list that has one "
    f'{{"bbox_2d": [{_XY}], "point_2d": [x, y]}} per object, with the point inside the object.'
)


def _always(command: str) -> tuple[tuple[str, str], ...]:
    return tuple((task, command) for task in ("segmentation", "grounding", "detection"))


DIALECTS = Registry[Dialect](
    "dialect",
    {
        "pixels": Dialect(ask=_IN_PIXELS),
        "unit": Dialect(scale=1, ask=_json("bbox_2d", _XY, ", with coordinates from 0 to 1")),
        "thousandths": Dialect(scale=1000, ask=_json("bbox_2d", _XY, _TO_1000)),
        "qwen2-vl": Dialect(syntax=text_syntax.corner_pairs, scale=1000, ask="Give the bounding box of each."),
        "qwen2.5-vl": Dialect(resizes_like_qwen=True, ask=_json("bbox_2d", _XY, "")),
        "qwen3-vl": Dialect(scale=1000, ask=_json("bbox_2d", _XY, "")),
        "gemini": Dialect(scale=1000, y_first=True, ask=_json("box_2d", "ymin, xmin, ymax, xmax", _TO_1000)),
        "internvl": Dialect(scale=1000, ask=_LISTS),
        "glm-v": Dialect(scale=1000, ask=_LISTS),
        "deepseek-vl2": Dialect(scale=999, ask="", commands=_always("<|ref|>{prompt}<|/ref|>.")),
        "seed-vl": _SEED,
        "xiaomi-lens": _SEED,
        "paligemma": Dialect(
            syntax=token_syntaxes.paligemma, scale=1023, y_first=True, ask="", commands=_always("detect {prompt}")
        ),
        "florence-2": Dialect(
            syntax=token_syntaxes.florence,
            scale=1000,
            offset=0.5,
            ask="",
            commands=_always("<CAPTION_TO_PHRASE_GROUNDING>{prompt}"),
        ),
        "molmo": Dialect(
            syntax=token_syntaxes.molmo,
            scale=100,
            gives_points=True,
            ask="Point to each.",
            commands=_always("Point to {prompt}"),
        ),
        "molmo2": Dialect(
            syntax=token_syntaxes.molmo2,
            scale=1000,
            gives_points=True,
            ask="Point to each.",
            commands=_always("Point to {prompt}"),
        ),
        "rex-omni": Dialect(
            syntax=token_syntaxes.rex_omni,
            scale=999,
            ask="",
            commands=_always("Detect {prompt}. Output the bounding box coordinates in [x0, y0, x1, y1] format."),
        ),
        "seg-zero": Dialect(fitted_size=seen_sizes.seg_zero_size, ask=_BOX_AND_POINT),
        "claude": Dialect(fitted_size=seen_sizes.claude_size, ask=_IN_PIXELS),
    },
)


def needs_dialect(*, in_project: bool = True) -> InputError:
    """The error for a model whose replies must give geometry, but which declares no dialect."""
    option = Option("dialect", in_project)
    return InputError(
        f"its replies must give geometry, so say how they write it: {option.set_to('NAME')}. "
        f"Choose from: {', '.join(DIALECTS.names())}."
    )
