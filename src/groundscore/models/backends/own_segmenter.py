"""A user's own function or class as the `segmenter` of another model."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from groundscore.core import tensors
from groundscore.core.errors import BadValue, excerpt, plural
from groundscore.core.hashing import digest
from groundscore.files.media import Media
from groundscore.models.backends.python_code import PythonCode
from groundscore.models.calls import RETURNED, Call, Script, failure
from groundscore.models.reply import Reply
from groundscore.schemas.settings import ModelSettings

if TYPE_CHECKING:
    from groundscore.models.requests import Request

Shapes = list[list[float]]


class OwnSegmenter(PythonCode):
    """It runs as a Python model does, on requests whose `input_boxes` and `input_points` are another model's answer."""

    def __init__(self, settings: ModelSettings, media: Media, prompt: str | None = None) -> None:
        super().__init__(settings, media)
        self._prompt = prompt
        self._lacking = 0  # Calls without a shape that `prompt` asks for.

    @classmethod
    def after(cls, model: ModelSettings, media: Media) -> "OwnSegmenter":
        """The `segmenter` of another model."""
        given = model.segmenter_settings()
        keys = given.model_dump(exclude={"model", "revision", "prompt"})
        return cls(ModelSettings(kind="segmenter", **keys), media, given.prompt)

    def masks(self, request: "Request", boxes: Shapes | None, points: Shapes | None, step: str) -> Script[list[Any]]:
        """COCO RLE for the shapes that `prompt` chooses.

        A sample that lacks the wanted shape is prompted with the other, as no mask would mean "nothing is there".
        """
        if boxes and points and self._prompt != "box+point":
            boxes, points = (None, points) if self._prompt == "point" else (boxes, None)
        prompted = replace(request, input_boxes=boxes or None, input_points=points or None)
        reply = yield Call(digest(self.identity, prompted._content_digest()), step, prompted)
        masks: list[Any] = json.loads(reply.reply or "[]")
        return masks

    def _reply(self, answer: Any, request: "Request") -> Reply:
        given = {"boxes": request.input_boxes, "points": request.input_points}
        wanted = (self._prompt or "").split("+")
        if ("box" in wanted and not given["boxes"]) or ("point" in wanted and not given["points"]):
            self._lacking += 1
        fields = _as_fields(answer)
        self._reader.note_unknown_keys(fields, {"mask", "masks", "error"})
        try:
            reply = Reply(reply=json.dumps(_masks_in(fields, request)), finish_reason=RETURNED)
        except (TypeError, ValueError) as error:
            reply = failure(str(error))
        reply.prompt = json.dumps({name: shapes for name, shapes in given.items() if shapes})
        return self._reader.with_usage(reply, fields)

    def warnings(self) -> list[str]:
        if not self._lacking:
            return super().warnings()
        calls = plural(self._lacking, "call")
        lacking = f'`prompt` is "{self._prompt}", but in {calls} the model gave only one kind of shape, which was used.'
        return [*super().warnings(), lacking]


def _as_fields(answer: Any) -> Mapping[Any, Any]:
    return answer if isinstance(answer, Mapping) else {"mask": answer}


def _masks_in(fields: Mapping[Any, Any], request: "Request") -> list[dict[str, Any]]:
    from groundscore.geometry.mask_arrays import NeedsThreshold
    from groundscore.models.returned_answers import plain_masks

    if fields.get("error"):
        raise BadValue(str(fields["error"]))
    returned = fields.get("mask", fields.get("masks"))
    arrays = returned if isinstance(returned, list | tuple) else [returned]
    if not all(map(tensors.is_array, arrays)):
        raise BadValue(f'returned {excerpt(returned)} as its masks, not an array, a list of arrays or {{"mask": ...}}')
    try:
        masks = [mask for array in arrays for mask in plain_masks(tensors.to_numpy(array))]
    except NeedsThreshold as error:
        raise BadValue(f"{error}. Threshold it to booleans first") from error
    for mask in masks:
        height, width = mask["size"]
        if request.width is not None and (width, height) != (request.width, request.height):
            raise BadValue(
                f"returned a mask of {width} x {height} for an image of {request.width} x {request.height}. "
                "Resize it to the shape (request.height, request.width)"
            )
    return masks
