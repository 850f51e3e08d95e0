"""Dialects: how a model's replies state geometry. One is declared per model, and never inferred. Provisional."""

import base64
import binascii
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from groundscore.geometry import rle
from groundscore.geometry.masks import Mask
from groundscore.models import syntaxes
from groundscore.models.reply_text import Final
from groundscore.models.syntaxes import Item, Syntax
from groundscore.schemas import limits
from groundscore.schemas.arrays import Floats
from groundscore.schemas.errors import BadValue
from groundscore.schemas.registry import Registry

QWEN_MAX_PIXELS = 12_845_056
_QWEN_MIN_PIXELS = 3_136
_QWEN_PATCH = 28


@dataclass(frozen=True, kw_only=True)
class Dialect:
    ask: str  # How a default prompt asks for this form.
    syntax: Syntax = syntaxes.general
    scale: float | None = None  # The number that spans the image; None for pixels of the image as it was sent.
    offset: float = 0.0
    y_first: bool = False
    resizes_like_qwen: bool = False
    gives_points: bool = False
    # Whole prompts by task, for models that understand only their own commands.
    commands: tuple[tuple[str, str], ...] = ()

    def seen_size(self, width: int, height: int, max_pixels: int | None) -> tuple[int, int]:
        """The size at which the model sees an image of this size."""
        return qwen_size(width, height, max_pixels or QWEN_MAX_PIXELS) if self.resizes_like_qwen else (width, height)

    def to_pixels(self, item: Item, size_wh: tuple[int, int], seen_wh: tuple[float, float]) -> Floats:
        corners = np.array(item.numbers).reshape(-1, 2) + self.offset
        corners = corners[:, ::-1] if self.y_first and not item.named_axes else corners
        with np.errstate(over="ignore", invalid="ignore"):
            if self.scale or seen_wh != size_wh:
                corners = corners * size_wh / (self.scale or np.array(seen_wh))
        return np.sort(corners, axis=0).ravel()

    def from_pixels(self, numbers: list[float], size_wh: tuple[int, int], seen_wh: tuple[int, int]) -> list[float]:
        """A point or a box as this dialect writes it."""
        corners = np.array(numbers).reshape(-1, 2) / size_wh * (self.scale or np.array(seen_wh))
        values = (corners[:, ::-1] if self.y_first else corners).ravel().tolist()
        return [round(value, 3) if self.scale == 1 else round(value) for value in values]


def qwen_size(width: int, height: int, max_pixels: int) -> tuple[int, int]:
    sides = [max(_QWEN_PATCH, round(side / _QWEN_PATCH) * _QWEN_PATCH) for side in (width, height)]
    if sides[0] * sides[1] > max_pixels:
        shrink = math.sqrt(width * height / max_pixels)
        sides = [max(1, math.floor(side / shrink / _QWEN_PATCH)) * _QWEN_PATCH for side in (width, height)]
    elif sides[0] * sides[1] < _QWEN_MIN_PIXELS:
        grow = math.sqrt(_QWEN_MIN_PIXELS / (width * height))
        sides = [math.ceil(side * grow / _QWEN_PATCH) * _QWEN_PATCH for side in (width, height)]
    return sides[0], sides[1]


def _json(key: str, corners: str, units: str) -> str:
    return (
        f'Answer with a JSON list that has one {{"{key}": [{corners}], "label": "..."}} per object{units}. '
        "If there is none, answer []."
    )


_XY, _TO_1000 = "x1, y1, x2, y2", ", with coordinates from 0 to 1000"
_SEED = Dialect(scale=1000, ask=f"Give each object as <bbox>x1 y1 x2 y2</bbox>{_TO_1000}. If there is none, answer [].")
_LISTS = f"Give the bounding boxes as [[{_XY}], ...]{_TO_1000}. If there is none, answer []."
_GEOMETRIC = ("segmentation", "grounding", "detection")


def _always(command: str) -> tuple[tuple[str, str], ...]:
    return tuple((task, command) for task in _GEOMETRIC)


DIALECTS = Registry[Dialect](
    "dialect",
    {
        "pixels": Dialect(ask=_json("bbox_2d", _XY, ", in pixels of this {width} x {height} image")),
        "unit": Dialect(scale=1, ask=_json("bbox_2d", _XY, ", with coordinates from 0 to 1")),
        "thousandths": Dialect(scale=1000, ask=_json("bbox_2d", _XY, _TO_1000)),
        "qwen2-vl": Dialect(scale=1000, ask="Give the bounding box of each."),
        "qwen2.5-vl": Dialect(resizes_like_qwen=True, ask=_json("bbox_2d", _XY, "")),
        "qwen3-vl": Dialect(scale=1000, ask=_json("bbox_2d", _XY, "")),
        "gemini": Dialect(scale=1000, y_first=True, ask=_json("box_2d", "ymin, xmin, ymax, xmax", _TO_1000)),
        "internvl": Dialect(scale=1000, ask=_LISTS),
        "glm-v": Dialect(scale=1000, ask=_LISTS),
        "deepseek-vl2": Dialect(scale=999, ask="", commands=_always("<|ref|>{prompt}<|/ref|>.")),
        "seed-vl": _SEED,
        "xiaomi-lens": _SEED,
        "paligemma": Dialect(
            syntax=syntaxes.paligemma, scale=1023, y_first=True, ask="", commands=_always("detect {prompt}")
        ),
        "florence-2": Dialect(
            syntax=syntaxes.florence,
            scale=1000,
            offset=0.5,
            ask="",
            commands=_always("<CAPTION_TO_PHRASE_GROUNDING>{prompt}"),
        ),
        "molmo": Dialect(
            syntax=syntaxes.molmo,
            scale=100,
            gives_points=True,
            ask="Point to each.",
            commands=_always("Point to {prompt}"),
        ),
    },
)


def find_items(final: Final, dialect: Dialect) -> list[Item] | None:
    """The reply's boxes and points; an empty list for "nothing there", and None if it states no geometry."""
    # Some models put each box in answer marks of its own.
    several = final.rest.count("<|begin_of_box|>") > 1
    for text in (final.rest if several else final.text, final.rest):
        if items := dialect.syntax(text):
            return items
        if re.search(r"\[\s{0,40}\]", text):
            return []
    return None


def to_fields(
    items: list[Item], dialect: Dialect, size_wh: tuple[int, int], seen_wh: tuple[float, float]
) -> dict[str, Any]:
    """Prediction fields in the image's own pixels."""
    if len(items) > limits.INSTANCES:
        raise BadValue(f"{len(items):,} instances are past the limit of {limits.INSTANCES:,} for one sample")
    boxed = [item for item in items if len(item.numbers) == 4]
    boxes, points = (
        [dialect.to_pixels(item, size_wh, seen_wh).tolist() for item in items if len(item.numbers) == size]
        for size in (4, 2)
    )
    fields: dict[str, Any] = {"boxes": boxes or None, "points": points or None}
    if not items:
        fields["points" if dialect.gives_points else "boxes"] = []
    if any(item.label for item in boxed):
        fields["labels"] = [item.label for item in boxed]
    if boxed and all(item.score is not None and math.isfinite(item.score) for item in boxed):
        fields["scores"] = [item.score for item in boxed]
    if any((item.mask or "").startswith("data:") for item in boxed):
        fields["masks"] = [_pasted(item.mask, box, size_wh).counts for item, box in zip(boxed, boxes, strict=True)]
    return fields


def _pasted(picture: str | None, box: list[float], size_wh: tuple[int, int]) -> Mask:
    """A probability map that covers only its box, as a mask of the whole image. Without one, the box is filled."""
    from PIL import Image

    from groundscore.geometry import images

    width, height = size_wh
    if not all(abs(value) <= limits.COORDINATE_FACTOR * max(size_wh) for value in box):
        raise BadValue(f"a coordinate is NaN or over {limits.COORDINATE_FACTOR} times the image's size")
    x0, y0, x1, y1 = (int(value) for value in box)
    rle.check_decodable(max(height, y1 - y0), max(width, x1 - x0))
    canvas = Image.new("L", size_wh)
    if x1 > x0 and y1 > y0:
        try:
            data = base64.b64decode(picture.partition(",")[2].replace("\\n", "")) if picture else None
        except (binascii.Error, ValueError) as error:
            raise BadValue("a mask is not valid base64") from error
        patch = images.load(data).convert("L") if data is not None else Image.new("L", (1, 1), 255)
        canvas.paste(patch.resize((x1 - x0, y1 - y0), Image.Resampling.BILINEAR), (x0, y0))
    return rle.from_dense(np.asarray(canvas) > 127)
