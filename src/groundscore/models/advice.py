"""Signs that a model is asked, or read, in a way that gives it a wrong score.

A request is never changed unasked, since its reply may be paid for. So each warning names the setting that mends it.
"""

import re
from collections.abc import Collection, Sequence
from urllib.parse import urlsplit

from groundscore.core.errors import plural
from groundscore.models.prompts import Message
from groundscore.models.reply import Reply
from groundscore.predictions.replies.geometry.dialects import DIALECTS
from groundscore.schemas.settings import ModelSettings
from groundscore.scoring.task_kinds import TASKS

_OLLAMA_PORT = ":11434"
_QWEN_RANGE = "set = { min_pixels = 802816, max_pixels = 1003520 }"
_PIXELS_PER_TOKEN = 28 * 28
_TEMPLATE_TOKENS = 100  # More than any chat template of Qwen's adds.
_ENOUGH_VOTES = 20


def setting_advice(settings: ModelSettings, tasks: Collection[str]) -> list[str]:
    """What can be told before any call. `tasks` are those that the model is asked."""
    if not any(TASKS.get(task).answer == "shapes" for task in tasks):
        return []
    name, dialect, advice = (settings.model or "").lower(), settings.dialect, []
    is_served = bool(settings.base_urls())
    is_ollama = "qwen2.5vl" in name or any(urlsplit(url).netloc.endswith(_OLLAMA_PORT) for url in settings.base_urls())
    if dialect == "qwen2.5-vl" and is_served and is_ollama and settings.set.min_pixels is None:
        advice.append(
            "Ollama enlarges small images for Qwen-VL, so its boxes would be read in the wrong frame. "
            f"Give the model {_QWEN_RANGE} and presize = true. Stored replies need only min_pixels."
        )
    if dialect == "pixels" and "claude" in name and settings.max_side > 1092:
        advice.append('Claude shrinks large images, so its boxes would come out short. Set dialect = "claude".')
    if dialect == "pixels" and re.search(r"qwen2[._]?5.?vl", name):
        advice.append('Qwen2.5-VL answers in the pixels of its own resize. Set dialect = "qwen2.5-vl".')
    if dialect != "seg-zero" and re.search("seg-?zero|visionreasoner", name):
        advice.append('it was trained on images stretched to 840 x 840. Set dialect = "seg-zero".')
    needs_tokens = dialect in ("florence-2", "rex-omni") or (dialect == "qwen2-vl" and "detection" in tasks)
    if needs_tokens and is_served and "skip_special_tokens" not in settings.extra_body:
        advice.append(
            "its boxes or labels need special tokens, which vLLM and SGLang strip from a reply. "
            "For those servers, set extra_body = { skip_special_tokens = false }."
        )
    return advice


class ReplyWatch:
    """What only the replies show. A sample may be seen several times, and counts once."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._resized: set[str] = set()
        self._example = ""
        self._voted: set[str] = set()
        self._votes_differ = False

    def see(self, sample_id: str, message: Message, replies: Sequence[Reply]) -> None:
        """`replies` are all that the sample got, and the first of them answers `message`."""
        if self._settings.strategy == "vote" and len(replies) > 1:
            self._voted.add(sample_id)
            self._votes_differ |= len({(reply.reply, reply.reasoning) for reply in replies}) > 1
        if len(message.pictures) == 1:
            self._check_frame(sample_id, message, replies[0])

    def _check_frame(self, sample_id: str, message: Message, reply: Reply) -> None:
        """Qwen2.5-VL takes a token for each patch, so the count of input tokens betrays the size that it saw."""
        settings = self._settings
        if not (settings.dialect and reply.input_tokens and reply.sent_width and reply.sent_height) or reply.seen_width:
            return
        dialect = DIALECTS.get(settings.dialect)
        if not dialect.resizes_like_qwen:
            return
        width, height = dialect.seen_size(reply.sent_width, reply.sent_height, settings.reading())
        patches = width * height // _PIXELS_PER_TOKEN
        most_for_text = len(f"{message.system or ''}{message.text}".encode(errors="replace")) + _TEMPLATE_TOKENS
        if not patches <= reply.input_tokens <= patches + most_for_text:
            self._resized.add(sample_id)
            self._example = f"{reply.input_tokens:,} input tokens for {width} x {height}, which makes {patches:,}"

    def warnings(self) -> list[str]:
        warnings = []
        if self._resized:
            warnings.append(
                f"the model seems to have seen {plural(len(self._resized), 'image')} at another size than its boxes "
                f"are read in ({self._example}). Give its server's limits as set = {{ min_pixels = N, max_pixels = N "
                "}, which asks nothing again."
            )
        if len(self._voted) >= _ENOUGH_VOTES and not self._votes_differ:
            warnings.append(
                "all votes of every sample are the same text, so the model may not be sampling: Qwen-VL ships "
                "top_k = 1. For a server, set extra_body = { top_k = -1, top_p = 1.0 }. For a local model whose "
                "votes an earlier release stored, change its `version`."
            )
        return warnings
