"""From one reply to prediction fields, for whichever task was asked."""

import re
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from groundscore.core import limits
from groundscore.core.errors import BadValue, InputError
from groundscore.files.cells.own_cells import encode_own
from groundscore.predictions.replies import deciding, spans
from groundscore.predictions.replies.cleaning import clean
from groundscore.predictions.replies.context import ReplyContext
from groundscore.predictions.replies.declining import NoAnswer, no_answer
from groundscore.predictions.replies.endings import ending_of
from groundscore.predictions.replies.geometry.dialects import DIALECTS, Dialect, needs_dialect
from groundscore.predictions.replies.geometry.finding import find_items
from groundscore.predictions.replies.geometry.items import UNCLEAR, Item
from groundscore.predictions.replies.geometry.placing import Canvas, to_fields
from groundscore.predictions.replies.geometry.shape_warnings import Extent, ShapeWarnings
from groundscore.predictions.replies.values import choices, counts
from groundscore.predictions.replies.values.listed_options import Options
from groundscore.predictions.replies.values.open_answers import read_open
from groundscore.predictions.replies.values.words import Question
from groundscore.predictions.replies.values.yes_or_no import read_yes_or_no
from groundscore.schemas.options import ReadingOptions

T = TypeVar("T", bound=Hashable)

# Raise it when some reply would be read differently. Stored replies are then read again, and no model is called.
VERSION = 4


class Reply(NamedTuple):
    """A reply after the first stage."""

    text: str
    is_whole: bool  # False if the server cut it off.
    may_be_thought: bool  # It was cut off, and no mark shows that its thinking had ended.

    def no_answer(self, wanted: str) -> NoAnswer:
        return no_answer(self.text, is_whole=self.is_whole, wanted=wanted)


def cleaned(reply: str, finish_reason: str | None, question: str = "") -> Reply:
    """Stage 1, with what the server's `finish_reason` says of the reply."""
    ending = ending_of(finish_reason)
    if ending == "filtered":
        raise NoAnswer("refused", "the server's content filter stopped it")
    if ending == "aborted":
        raise NoAnswer("error", f"the server broke off its reply ({finish_reason})")
    if len(reply) > limits.REPLY_CHARACTERS:
        raise BadValue(f"it is past the limit of {limits.REPLY_CHARACTERS:,} characters")
    text, after_thought = clean(reply, question)
    return Reply(text, is_whole=ending == "whole", may_be_thought=ending == "cut off" and not after_thought)


def read_reply(
    text: str,
    finish_reason: str | None,
    context: ReplyContext,
    options: ReadingOptions,
    warnings: ShapeWarnings | None = None,
) -> dict[str, Any]:
    """The prediction fields that a reply states, such as `count`, `answer` or `boxes`.

    Raises `NoAnswer` if it states none, `BadValue` for unusable geometry, and `InputError` for a missing setting.
    """
    dialect = DIALECTS.get(options.dialect) if options.dialect else None
    if dialect is None and context.task_kind.answer == "shapes":
        raise needs_dialect(in_project=options.in_project)
    reply = cleaned(text, finish_reason, context.question)
    if context.task_kind.answer == "words":
        return {"answer": _answer(reply, context)}
    if context.task_kind.answer == "own":
        return {"own_fields": _own_fields(reply, context)}
    items = _items(reply, dialect, context) if dialect else None
    if dialect is None or items is None:
        if context.task_kind.answer == "shapes":
            raise reply.no_answer("box or point")
        return {"count": _count(reply, context)}
    return _geometry(items, reply, dialect, context, options, warnings or ShapeWarnings())


def _own_fields(reply: Reply, context: ReplyContext) -> str:
    """What the task kind's own reader finds. It is not shown a reply that was cut off, which it would take as whole."""
    kind = context.task_kind
    if kind.read_reply is None:
        raise InputError(f"the task {kind.name} cannot read replies. Give {' or '.join(kind.own_fields)} instead.")
    cells = kind.read_reply(reply.text) if reply.is_whole else None
    if (encoded := encode_own(cells or {}, kind.own_fields)) is None:
        raise reply.no_answer(kind.usual_field)
    return encoded


def _value(
    reply: Reply,
    read: deciding.SpanReader[T],
    wanted: str,
    json_keys: tuple[str, ...] = (),
    is_firm: Callable[[spans.Span], bool] | None = None,
) -> T:
    """Stages 2 to 4 for an answer that is one value."""
    apart = spans.set_apart(reply.text, (*spans.ANSWER_KEYS, *json_keys))
    text = apart.text if apart else reply.text
    if not reply.is_whole and not (apart and apart.is_closed):
        readings = deciding.readings_before_the_cut(text, read)
    else:
        own, *others = (deciding.final_readings(part, read, is_firm) for part in spans.self_asked_parts(text))
        readings = own and own.union(*others)
    if (value := deciding.only(readings, wanted)) is None:
        raise reply.no_answer(wanted)
    return value


def _count(reply: Reply, context: ReplyContext) -> int:
    if not reply.is_whole:  # Its last number may be cut short.
        reply = reply._replace(text=re.sub(r"(?<![\d,.])[\d,.]*\d[,.]?\Z|(?<![a-z])[a-z-]+\Z", "", reply.text))
    question = Question(context.question)
    count = _value(reply, partial(counts.read_count, question=question), "count", counts.json_keys(question))
    if count < 0 or count != int(count):
        raise NoAnswer("unparsed", f"{count:g} is no count")
    return int(count)


def _answer(reply: Reply, context: ReplyContext) -> str:
    question = Question(context.question)
    if context.choices:
        options = Options(context.choices)
        read = partial(choices.read_choice, options=options, question=question)
        return options.answer(_value(reply, read, "choice", choices.JSON_KEYS, choices.names_a_letter))
    if context.answer_kind == "yes or no":
        return _value(reply, partial(read_yes_or_no, question=question), "yes or no")
    if context.answer_kind == "number" and question.asks_how_many:
        return str(_count(reply, context))
    apart = spans.set_apart(reply.text, spans.ANSWER_KEYS)
    text = apart.text if apart else spans.self_asked_parts(reply.text)[0].strip()
    if (answer := read_open(text, is_whole=reply.is_whole or bool(apart and apart.is_closed))) is None:
        raise reply.no_answer("answer")
    return answer


def _items(reply: Reply, dialect: Dialect, context: ReplyContext) -> list[Item] | None:
    """The shapes in the reply's answer tags, else in all of it. None if it states no geometry."""
    apart = spans.set_apart(reply.text)
    if apart is not None:
        items = find_items(apart.text, dialect, context, may_be_thought=False)
        # GLM puts each of several boxes in answer marks of its own, with words between them.
        if reply.text.count("<|begin_of_box|>") <= 1 and (items is not None or context.wants_count):
            return items
    return find_items(reply.text, dialect, context, may_be_thought=reply.may_be_thought and apart is None)


def _geometry(
    items: list[Item],
    reply: Reply,
    dialect: Dialect,
    context: ReplyContext,
    options: ReadingOptions,
    warnings: ShapeWarnings,
) -> dict[str, Any]:
    """The fields of a reply that has shapes, or that says there are none."""
    shapes = [item for item in items if item != UNCLEAR]
    if items and not shapes:
        if context.wants_count:
            return {"count": _count(reply, context)}
        raise NoAnswer("unparsed", "its numbers make no box, point or polygon")
    if len(shapes) < len(items):
        warnings.unclear_shapes.append(len(items) - len(shapes))
    # Beside boxes, points are on the same objects.
    count = sum(len(item.numbers) != 2 for item in shapes) or len(shapes) or None
    if context.wants_count and (stated := _count_after_shapes(reply, context)) is not None:
        count = stated
    if context.size_wh is None and shapes and (dialect.needs_size or context.seen_wh):
        if context.wants_count:
            return {"count": count}
        raise InputError(f"the dialect {options.dialect} needs the image's size. Give the truth `width` and `height`.")
    seen_wh = context.seen_wh
    if seen_wh is None and context.size_wh:
        seen_wh = dialect.seen_size(*context.size_wh, options)
    canvas = Canvas(dialect, context.size_wh, seen_wh, context.rasteriser)
    if extent := Extent.of(shapes, canvas):
        warnings.extents.append(extent)
    fields, unread = to_fields(shapes, canvas)
    if all(value is None for value in fields.values()):
        raise NoAnswer("unparsed", "its mask cannot be decoded")
    if unread:
        warnings.unread_masks.append(unread)
    return fields | {"count": count}


def _count_after_shapes(reply: Reply, context: ReplyContext) -> int | None:
    """A count that the reply states after its shapes, or under a key beside them."""
    keyed = spans.set_apart(reply.text, ("count", "total_count", "total"))
    tail = reply.text[max(reply.text.rfind(mark) for mark in "]})>") + 1 :]
    # A remark such as "One is partly hidden" is no count.
    if not re.search(r"total|answer|count|there (?:are|is)|=|共|^\W*\d+\W*$", tail, re.IGNORECASE):
        tail = ""
    under_a_key = keyed.text if keyed and "[" not in keyed.text else ""
    for text in (under_a_key, tail):
        try:
            return _count(reply._replace(text=text), context)
        except NoAnswer:
            continue
    return None
