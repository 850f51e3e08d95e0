"""A vision-language model behind any backend: each message is one cached call."""

from typing import Any

from groundscore.models.calls import Backend, Call, Script
from groundscore.models.dialects import DIALECTS
from groundscore.models.prompts import Message, message_for
from groundscore.models.requests import Request
from groundscore.schemas.hashing import digest
from groundscore.schemas.settings import ModelSettings
from groundscore.store.journal import Reply
from groundscore.store.media import Media

_DECODING_KEYS = {"seed", "max_tokens", "extra_body", "processor", "dtype"}


class Talker:
    def __init__(self, settings: ModelSettings, media: Media) -> None:
        self.settings = settings
        self.backend: Backend
        if settings.kind == "chat":
            from groundscore.models.chat import ChatBackend

            self.backend = ChatBackend(settings)
        else:
            from groundscore.models.local_vlm import LocalBackend

            self.backend = LocalBackend(settings, media.files)
        self._decoding = settings.model_dump(include=_DECODING_KEYS, exclude_defaults=True)

    def call(self, step: str, message: Message) -> Call:
        """The key leaves out the step's name, so that strategies share the calls that they have in common."""
        sent = [message.system, message.text, [picture.identity() for picture in message.pictures]]
        return Call(
            digest(self.backend.identity, self._decoding, float(message.temperature), message.draw, sent), step, message
        )


class TalkingModel:
    """Answers a request by asking a talker."""

    def __init__(self, settings: ModelSettings, media: Media) -> None:
        self._settings, self._talker = settings, Talker(settings, media)
        self.backend = self._talker.backend
        self.calls_per_sample = 1

    def script(self, request: Request) -> Script[dict[str, Any]]:
        reply = yield self._talker.call("answer", message_for(request, self._settings))
        return self._fields(reply)

    def _fields(self, reply: Reply) -> dict[str, Any]:
        fields: dict[str, Any] = {"reply": reply.reply or "", "finish_reason": reply.finish_reason}
        if reply.sent_width and reply.sent_height and self._settings.dialect:
            # The model may resize again what we sent it.
            seen_size, most = DIALECTS.get(self._settings.dialect).seen_size, self._settings.reading().max_pixels
            fields["sent_width"], fields["sent_height"] = seen_size(reply.sent_width, reply.sent_height, most)
        return fields
