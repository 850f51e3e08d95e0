"""The kind `one-shot`. `models/local/exemplar_matching.py` has the method."""

from typing import Any

from groundscore.core.errors import InputError
from groundscore.files.media import Media
from groundscore.models.backends.backend import COMMON_KEYS
from groundscore.models.backends.python_code import CodeBackend, PredictBatch
from groundscore.models.local.weights import DEFAULT_FEATURES, DEFAULT_SAM, Weights
from groundscore.schemas.settings import ModelSettings


class OneShot(CodeBackend):
    """DINOv2 and SAM, on a benchmark's exemplars."""

    version = 2  # Raise it when the method changes.
    keys = COMMON_KEYS | {"model", "revision", "device", "segmenter", "version"}
    has_own_segmenter = True
    answers_videos = False

    def __init__(self, settings: ModelSettings, media: Media) -> None:
        sam = settings.segmenter_settings()
        for key in ("callable", "prompt"):
            if getattr(sam, key) is not None:
                raise InputError(
                    f'the `segmenter` of a "one-shot" model takes no `{key}`, because the method prompts SAM itself '
                    "and needs its confidence in each mask. Give only `model` and `revision`."
                )
        self._features = Weights.find(settings.model or DEFAULT_FEATURES, settings.revision, media.files)
        self._sam = Weights.find(sam.model or DEFAULT_SAM, sam.revision, media.files)
        super().__init__(settings, media)

    def code_identity(self) -> list[Any]:
        return [self.version, self._features.identity, self._sam.identity]

    def load(self) -> PredictBatch:
        from groundscore.models.local.exemplar_matching import ExemplarMatcher

        matcher = ExemplarMatcher(self._features, self._sam, self.settings.device, self.media.store)
        return lambda requests: [matcher(request) for request in requests]
