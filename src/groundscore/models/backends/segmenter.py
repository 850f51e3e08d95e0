"""SAM as a backend: it turns boxes or points into one mask each, for another model or as a model of its own."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from groundscore.core.arrays import Bools
from groundscore.core.errors import GroundscoreError, InputUnavailable, unknown
from groundscore.core.hashing import digest
from groundscore.files.media import Media
from groundscore.files.user_code import describe_exception
from groundscore.models.backends.backend import COMMON_KEYS, Backend
from groundscore.models.calls import RETURNED, Call, Script, failure
from groundscore.models.local.resident import resident
from groundscore.models.local.sam_prompts import PROMPT_KINDS, Prompts, Shapes, choose_prompts, shortfall_warnings
from groundscore.models.local.weights import DEFAULT_SAM, Weights
from groundscore.models.reply import Reply
from groundscore.schemas.settings import ModelSettings

if TYPE_CHECKING:
    from groundscore.models.requests import Photo, Request


class Segmenter(Backend):
    """SAM, on the points or boxes that a benchmark supplies."""

    keys = COMMON_KEYS | {"model", "revision", "device", "prompt"}
    answers_videos = False

    def __init__(self, settings: ModelSettings, media: Media) -> None:
        self._weights = Weights.find(settings.model or DEFAULT_SAM, settings.revision, media.files)
        self._prompt_kind = _prompt_kind(settings)
        super().__init__(settings, media)

    @classmethod
    def check_entries(cls, entries: Sequence[tuple[str, ModelSettings]]) -> None:
        for where, settings in entries:
            kind = _prompt_kind(settings)
            if kind is not None and kind not in PROMPT_KINDS:
                raise unknown("prompt", kind, PROMPT_KINDS, where=where)

    @classmethod
    def after(cls, model: ModelSettings, media: Media) -> "Segmenter":
        """The `segmenter` of another model."""
        given = model.segmenter_settings()
        settings = ModelSettings(
            kind="segmenter", model=given.model, revision=given.revision, prompt=given.prompt, device=model.device
        )
        return cls(settings, media)

    def identity_parts(self) -> Sequence[Any]:
        return [self.settings.kind, self._weights.identity]

    def script(self, request: "Request") -> Script[dict[str, Any]]:
        """As a model, it answers the boxes or points that the benchmark supplies."""
        if not request.input_boxes and not request.input_points:
            raise InputUnavailable(
                f'the sample "{request.id}" has no `input_points` or `input_boxes` for SAM to answer. '
                "Limit the model with `benchmarks`, or use it as another model's `segmenter`."
            )
        return {"mask": (yield from self.masks(request, request.input_boxes, request.input_points, "answer"))}

    def masks(self, request: "Request", boxes: Shapes | None, points: Shapes | None, step: str) -> Script[list[Any]]:
        """COCO RLE for each box or for each point, as `prompt` chooses."""
        photo, prompts = request._needed_photo(), choose_prompts(self._prompt_kind, boxes or [], points or [])
        reply = yield Call(digest(self.identity, photo.identity(), prompts), step, (photo, prompts))
        masks: list[Any] = json.loads(reply.reply or "[]")
        return masks

    def start(self) -> None:
        from groundscore.models.local.sam import Sam

        self._sam = resident(self.identity, lambda: Sam(self._weights, self.settings.device))
        self._answered: list[Prompts] = []

    def execute(self, calls: Sequence[Call]) -> list[Reply]:
        return [self._segment(*call.payload) for call in calls]

    def warnings(self) -> list[str]:
        return shortfall_warnings(self._answered)

    def _segment(self, photo: "Photo", prompts: Prompts) -> Reply:
        from groundscore.geometry import rle

        try:
            self._sam.look_at(photo, self.media.store)
            masks = [rle.to_coco(rle.from_dense(mask)) for mask in self._dense_masks(prompts)]
        except (GroundscoreError, OSError):  # An unreadable image or a full store is no failure of the segmenter.
            raise
        except Exception as error:  # Out of memory, for one; the next image may still fit.
            return failure(describe_exception(error))
        self._answered.append(prompts)
        return Reply(reply=json.dumps(masks), finish_reason=RETURNED, prompt=json.dumps(prompts))

    def _dense_masks(self, prompts: Prompts) -> Iterator[Bools]:
        if "points_by_box" in prompts:
            return map(self._sam.from_box_and_points, prompts["boxes"], prompts["points_by_box"])
        if "boxes" in prompts:
            return self._sam.from_boxes(prompts["boxes"])
        return (masks[confidence.argmax()] for masks, confidence in self._sam.from_points(prompts["points"]))


def _prompt_kind(settings: ModelSettings) -> str | None:
    """`[defaults]` may hold a `prompt` for the models that talk. Such a template is not meant for a segmenter."""
    prompt = settings.prompt
    if not isinstance(prompt, str) or re.fullmatch(r"\w+(\s*\+\s*\w+)?", prompt) is None:
        return None
    return prompt
