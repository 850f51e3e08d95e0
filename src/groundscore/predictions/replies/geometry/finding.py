"""Which of the shapes in a reply are its answer."""

import re
from collections.abc import Iterator
from dataclasses import replace

from groundscore.predictions.replies.asked import Asked
from groundscore.predictions.replies.declining import inability
from groundscore.predictions.replies.geometry.dialects import Dialect
from groundscore.predictions.replies.geometry.items import Item
from groundscore.predictions.replies.markup import plain, sentences
from groundscore.predictions.replies.spans import Kind, Span, find_spans
from groundscore.predictions.replies.values.absence import absences

_EMPTY_VALUE = re.compile(
    r"""\[\s{0,40}\]|^\W*(?:null|\{\s*\})\W*$|(?:box|point)\w*["']?\s*:\s*(?:null|None)\b|\[REJ\]|(?<=\w|>)\s?None\W*(?:<|$)"""
)
_IS_ABSENT = re.compile(
    r"\b(?:(?:is|are)(?: not|n't) (?:present|visible|shown|there|in (?:the|this) (?:image|picture|photo|scene))"
    r"|(?:not|cannot be|could not be) (?:found|detected)|do(?:es)?(?: not|n't) (?:exist|appear in)|(?:is|are) absent"
    r"|(?:image|picture|photo|scene)(?: \w+)? does(?: not|n't) (?:contain|show|include|have) (?:an?|the)\b(?! clear)"
    r"|i (?:do not|don't|cannot|can't|could not|couldn't) (?:see|find) (?:an?|the|it)\b(?! image| picture| photo)"
    r"|nothing (?:is )?(?:there|found|matches))|^\W*nothing\W*$"
)
_GOES_ON_TO_PLACE_IT = re.compile(
    r"\b(?:but|however|although|except|only)\b|\b(?:is|are) (?:located|on the|at the|next to)"
)
_STARTS_WITH_A_SHAPE = re.compile(r"[^\n.!?]{0,200}?(?:[\[{<]|\(\s*\d|\d+ \d)|[^\n]{0,200}:\s*(?:```|[\[{<-])")
_NOTHING_BUT_SHAPES = re.compile(r"[\s*`$]*(?:json\s*)?[\[{(<].*[\]})>][\s*`$.]*", re.DOTALL)


def find_items(text: str, dialect: Dialect, asked: Asked, *, may_be_thought: bool) -> list[Item] | None:
    """The shapes that the text answers with; none for "nothing there", and None if it states no geometry."""
    for part in _final_parts(text, dialect, may_be_thought):
        if items := dialect.syntax(part):
            return _as_asked(items, asked)
        if _EMPTY_VALUE.search(part) or (
            asked.task != "counting" and not may_be_thought and says_nothing_is_there(part)
        ):
            return []
    return None


def _final_parts(text: str, dialect: Dialect, may_be_thought: bool) -> Iterator[str]:
    """The parts of the text that may hold the answer, the likeliest first."""
    for span in reversed(find_spans(text)):
        if span.kind is Kind.LABELLED:
            yield from _stated(span, dialect)
            return
        if may_be_thought and span.kind is not Kind.BOXED:
            continue
        if span.kind is Kind.CLOSING:
            yield from _closing_block(text, span, dialect)
        elif span.kind is Kind.BOXED:
            yield span.text
        elif (
            span.kind is Kind.CONCLUSION and says_nothing_is_there(span.text) and not dialect.syntax(text[: span.start])
        ):
            yield span.text
        elif span.kind is not Kind.OPENING and dialect.syntax(span.onward) and not _adds_to_a_list(span):
            yield from _stated(span, dialect)
    if not may_be_thought or _STARTS_WITH_A_SHAPE.match(text):
        yield text


def _stated(span: Span, dialect: Dialect) -> Iterator[str]:
    """What follows the cue. Shapes in later sentences of prose only explain those in the first."""
    rest = span.source[span.end :]
    first = span.text.rstrip("* ")
    is_finished = first.endswith(".") or (first.endswith(("]", ")")) and first.count("[") == first.count("]"))
    if is_finished and dialect.syntax(first) and not _lists_shapes(rest, dialect):
        yield first
    yield span.onward


def _lists_shapes(text: str, dialect: Dialect) -> bool:
    """Whether a line of the text ends with a shape, as in a list. A sentence ends with a full stop or with words."""
    return any(
        line.rstrip(" ,*`").endswith(("]", ")", "}", ">")) and dialect.syntax(line) for line in text.split("\n", 200)
    )


def _adds_to_a_list(span: Span) -> bool:
    """ "Actually there is also a cup at ..." names one more object, and takes none back."""
    return re.search(r"\b(?:also|another|one more)\b", span.text[:200]) is not None


def _closing_block(text: str, last_line: Span, dialect: Dialect) -> Iterator[str]:
    """A last line of nothing but shapes is the answer, where all shapes before it stand in sentences."""
    if _NOTHING_BUT_SHAPES.fullmatch(last_line.text):
        before = text[: last_line.start]
        is_whole_value = before.count("[") <= before.count("]") and before.count("{") <= before.count("}")
        if is_whole_value and not _lists_shapes(before, dialect):
            yield last_line.text


def says_nothing_is_there(text: str) -> bool:
    """Whether the first or the last sentence denies that the target is in the image, and nothing takes that back."""
    said = sentences(plain(text[:4000]).lower())
    if not said or inability(re.sub(r"(?i)can(?:not|'t) (?=see|find)", "", text[:4000])):
        return False
    for sentence in (said[0], said[-1]):
        sentence = re.sub(r"^\W*(?:i'm |i am )?sorry,? (?:but )?", "", sentence)
        if any(absences(sentence, frozenset())) or _IS_ABSENT.search(sentence):
            return not _GOES_ON_TO_PLACE_IT.search(sentence) and not re.search(r"\d+, ?\d", text)
    return False


def _as_asked(items: list[Item], asked: Asked) -> list[Item]:
    """Two bare pairs are two points where the model was asked to point or to count."""
    if asked.task != "counting" and not re.search(r"\bpoint (?:to|at|out)\b|\bpoints\b|\bclick", asked.question, re.I):
        return items
    split: list[Item] = []
    for item in items:
        if item.may_be_points:
            split += [replace(item, numbers=item.numbers[:2]), replace(item, numbers=item.numbers[2:])]
        else:
            split.append(item)
    return split
