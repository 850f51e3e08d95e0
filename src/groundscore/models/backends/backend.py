"""What a backend is: one kind of model, with its settings, its identity and its way of being called. Provisional."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from groundscore.core.errors import GroundscoreError
from groundscore.core.hashing import digest
from groundscore.files.media import Media
from groundscore.files.user_code import describe_exception
from groundscore.models.calls import Call, Script, fail_if_aborted, failure
from groundscore.models.reply import Reply
from groundscore.schemas.settings import ModelSettings

if TYPE_CHECKING:
    from groundscore.models.prompts import Message
    from groundscore.models.requests import Request

# Groups of the project file's keys, of which each backend takes some.
COMMON_KEYS = frozenset({"kind", "parent", "benchmarks", "on", "tasks", "tags", "display"})
REPLY_KEYS = COMMON_KEYS | {"dialect", "set", "segmenter", "device"}
ROW_KEYS = REPLY_KEYS | {"map", "boxes", "resize", "frame", "threshold"}
TALKING_KEYS = REPLY_KEYS | {
    "model", "version", "prompt", "system", "temperature", "seed", "max_tokens", "max_side", "strategy", "rounds",
    "prompts", "vendor_prompt", "presize", "stop_after_failures",
}  # fmt: skip


class TrySingly(Exception):
    """Raised by `execute` when a batch of several calls has failed as a whole. Each is then sent alone."""


class Backend:
    """A value of `kind`. Creating one is cheap; `start` loads the model or opens the connection.

    The first line of a subclass's docstring is what `groundscore list kinds` says of it.
    """

    # Raise it when the same call would get another reply. It is part of the identity, so the model is asked again.
    version: ClassVar[int | str] = 1
    keys: ClassVar[frozenset[str]] = ROW_KEYS | {"args", "version"}  # The keys that its entries may have.
    # Keys that it does not take from `[defaults]`, where projects have set them for their chat models.
    not_from_defaults: ClassVar[frozenset[str]] = frozenset()
    required: ClassVar[tuple[str, ...]] = ()
    answers_from: ClassVar[Literal["calls", "a file", "figures"]] = "calls"
    has_own_segmenter: ClassVar[bool] = False  # Its `segmenter` is part of it, and no stage after it.
    answers_videos: ClassVar[bool] = True  # If not, it skips the samples that are answered with tracks.

    # Whether it is a remote service. Its calls then count against the budget, and run beside other models'.
    is_metered = False
    batch_size = 1
    concurrency = 1

    def __init__(self, settings: ModelSettings, media: Media) -> None:
        self.settings, self.media = settings, media
        self.batch_size = settings.batch_size or self.batch_size
        self.concurrency = settings.concurrency or self.concurrency
        parts = self.identity_parts()
        # The identity names its journal. The first version leaves no trace, as in the identities of released stores.
        self.identity = digest(*parts) if self.version == 1 else digest(*parts, self.version)

    def identity_parts(self) -> Sequence[Any]:
        """JSON values that cover whatever makes this model another. Its name and its address are not among them."""
        return [self.settings.kind, self.settings.model, self.settings.version, self.settings.args]

    @classmethod
    def check_entries(cls, entries: Sequence[tuple[str, ModelSettings]]) -> None:
        """Raise `InputError` if a project's entries of this kind, given with their names, cannot work."""

    def check(self) -> None:
        """Raise if `start` is bound to fail, without loading or calling anything."""

    def start(self) -> None:
        pass

    def stop(self) -> None:
        pass

    def script(self, request: "Request") -> Script[Mapping[str, Any]]:
        """The calls that answer a request, and in the end its prediction fields. One that talks needs none."""
        raise NotImplementedError

    def execute(self, calls: Sequence[Call]) -> list[Reply]:
        """One reply per call. Raising stops the model's run, so a failure of one call is a reply with `error`."""
        raise NotImplementedError

    def priced(self, reply: Reply) -> Reply:
        """The reply with what its tokens cost at the entry's `price`, unless it states a cost itself."""
        price, has_tokens = self.settings.price, (reply.input_tokens, reply.output_tokens) != (None, None)
        if reply.cost is None and price is not None and has_tokens:
            reply.cost = price.of(reply.input_tokens or 0, reply.output_tokens or 0, reply.cached_tokens or 0)
        return reply

    def warnings(self) -> list[str]:
        """What the user should hear of the calls made since `start`. It is asked before `stop`."""
        return []


class TalkingBackend(Backend):
    """A backend that answers a message with text. Prompts, strategies and the judge work on any of them."""

    keys = TALKING_KEYS | {"args", "concurrency", "price"}
    answers_videos = False

    def ask(self, message: "Message") -> Reply:
        raise NotImplementedError

    def execute(self, calls: Sequence[Call]) -> list[Reply]:
        return [self._reply_to(call.payload) for call in calls]

    def _reply_to(self, message: "Message") -> Reply:
        """What `ask` returns, with the prompt, the size that was sent and the cost, unless it gives them itself."""
        try:
            reply = self.ask(message)
        except GroundscoreError:
            raise
        except Exception as error:
            reply = failure(describe_exception(error))
        fail_if_aborted(reply)
        reply.prompt = reply.prompt or message.text
        if reply.sent_width is None and message.pictures:
            reply.sent_width, reply.sent_height = message.pictures[0].size_wh or (None, None)
        return self.priced(reply)
