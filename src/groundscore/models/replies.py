"""From one reply to prediction fields, for whichever task was asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from groundscore.models import reply_text
from groundscore.models.dialects import DIALECTS, find_items, to_fields
from groundscore.models.reply_text import NoAnswer
from groundscore.schemas import limits
from groundscore.schemas.errors import BadValue, InputError
from groundscore.schemas.names import GEOMETRIC_TASKS
from groundscore.schemas.options import ReadingOptions

CUT_OFF = ("length", "max_tokens")
FILTERED = ("content_filter", "refusal", "safety")


@dataclass(frozen=True)
class Asked:
    """All that a parser may know of a sample."""

    task: str
    choices: Sequence[str] | None
    size_wh: tuple[int, int] | None
    seen_wh: tuple[float, float] | None = None  # The size at which the model saw the image, if that was recorded.


def needs_dialect() -> InputError:
    return InputError(
        "its replies must give geometry, so say how they write it: --dialect NAME, or `dialect` in a project. "
        f"Choose from: {', '.join(DIALECTS.names())}."
    )


def parse_reply(reply: str, finish_reason: str | None, asked: Asked, options: ReadingOptions) -> dict[str, Any]:
    """Raises `NoAnswer`, `BadValue` for geometry that cannot be used, or `InputError` for a missing setting."""
    dialect = DIALECTS.get(options.dialect) if options.dialect else None
    if dialect is None and asked.task in GEOMETRIC_TASKS:
        raise needs_dialect()
    if (finish_reason or "").lower() in FILTERED:
        raise NoAnswer("refused", "the server's content filter stopped it")
    if len(reply) > limits.REPLY_CHARACTERS:
        raise BadValue(f"it is past the limit of {limits.REPLY_CHARACTERS:,} characters")
    final = reply_text.final_text(reply, cut_off=(finish_reason or "").lower() in CUT_OFF)
    if asked.task == "qa":
        return {
            "answer": reply_text.read_choice(final, asked.choices) if asked.choices else reply_text.read_open(final)
        }

    items = find_items(final, dialect) if dialect else None
    if dialect is None or items is None:
        if asked.task in GEOMETRIC_TASKS:
            raise reply_text.no_answer(final, "box or point")
        return {"count": reply_text.read_count(final)}
    stated = _stated_count(final) if asked.task == "counting" else None
    if asked.size_wh is None and items and (dialect.scale or dialect.resizes_like_qwen or asked.seen_wh):
        if asked.task == "counting":
            return {"count": len(items) if stated is None else stated}
        raise InputError(f"the dialect {options.dialect} needs the image's size. Give the truth `width` and `height`.")
    size_wh = asked.size_wh or (1, 1)
    fields = to_fields(items, dialect, size_wh, asked.seen_wh or dialect.seen_size(*size_wh, options.max_pixels))
    return fields | {"count": len(items) or None if stated is None else stated}


def _stated_count(final: reply_text.Final) -> int | None:
    """A count that the reply states after its geometry, or sets apart as its answer."""
    tail = final.text[max(final.text.rfind(mark) for mark in "]})>") + 1 :]
    numbers, totals = reply_text.stated_numbers(tail)
    chosen = totals[-1:] or (numbers if tail == final.text != final.rest and len(numbers) == 1 else [])
    return int(chosen[0]) if chosen and chosen[0] >= 0 and chosen[0] == int(chosen[0]) else None
