"""Which of the shapes in a reply are its answer."""

import re
from collections.abc import Iterator
from dataclasses import replace

from groundscore.predictions.replies.context import ReplyContext
from groundscore.predictions.replies.declining import inability
from groundscore.predictions.replies.geometry.dialects import Dialect
from groundscore.predictions.replies.geometry.items import Item
from groundscore.predictions.replies.markup import plain, sentences
from groundscore.predictions.replies.spans import Kind, Span, find_spans
from groundscore.predictions.replies.values.absence import absences
from groundscore.predictions.replies.values.words import Question, content_words, words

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
# A shape or its label, or one sentence that announces it. A thought opens otherwise.
_STARTS_WITH_A_SHAPE = re.compile(
    r"```|\W*(?:\w[\w -]{0,60}\w)?[\[{<(]|[\d\s]{4}|[^\n\[{(]{0,200}:\s*(?:```|[\[{<-])"
    r"|The (?:bounding box|coordinates)[^\n]{0,200} (?:is|are) "
)
_NOTHING_BUT_SHAPES = re.compile(r"[*`$]{0,3}[\[{(<].*[\[{\]})>][*`$.,]{0,4}|[\[{]")
_NEXT_CLAUSE = re.compile(r",? (?:and|while|but|whereas) (?=the |an? )")
_PLACES_A_THING = re.compile(
    r"(?:there is |the |an? )(?!.*\b(?:box|coordinates|corner|cent(?:er|re)|point|it)\b)", re.I
)
_LONGEST_PROSE = 2_000
_SENTENCE = re.compile(r"[A-Za-z].*[.!?]")


def find_items(text: str, dialect: Dialect, context: ReplyContext, *, may_be_thought: bool) -> list[Item] | None:
    """The shapes that the text answers with; none for "nothing there", and None if it states no geometry."""
    for part in _final_parts(text, dialect, may_be_thought):
        if items := dialect.syntax(part):
            if not context.task_kind.wants_every_object:
                items = _of_the_target(part, items, dialect, context)
            # A box of four zeros is a usual way to say "not found".
            return _with_pairs_as_points([item for item in items if item.numbers != (0, 0, 0, 0)], context)
        if _EMPTY_VALUE.search(part) or (
            not context.wants_count and not may_be_thought and says_nothing_is_there(part)
        ):
            return []
    return None


def _final_parts(text: str, dialect: Dialect, may_be_thought: bool) -> Iterator[str]:
    """The parts of the text that may hold the answer, the likeliest first."""
    for span in reversed(find_spans(text)):
        if span.kind is Kind.LABELLED:
            yield from _stated(span, dialect)
            return
        if span.kind is Kind.BOXED:
            rest = text[span.end :]
            yield _without_shapes_in_sentences(rest, dialect) if _has_lines_of_shapes(rest, dialect) else span.text
        elif span.kind in (Kind.STATED, Kind.CONCLUSION, Kind.CORRECTION) and not may_be_thought:
            if dialect.syntax(span.onward) and not _adds_to_a_list(span.text):
                yield from _stated(span, dialect)
            elif span.kind is not Kind.CONCLUSION and says_nothing_is_there(span.text):
                yield span.text
    if not may_be_thought or _STARTS_WITH_A_SHAPE.match(text):
        yield _without_shapes_in_sentences(text, dialect)


def _stated(span: Span, dialect: Dialect) -> Iterator[str]:
    """What follows the cue. Shapes in later sentences of prose only explain those in the first."""
    rest = span.source[span.end :]
    first = span.text
    is_finished = not first.endswith((",", ":")) and sum(map(first.count, "[{(")) <= sum(map(first.count, "]})"))
    if is_finished and dialect.syntax(first) and not _lists_shapes(rest, dialect) and not _adds_to_a_list(rest):
        yield first
    yield span.onward


def _lists_shapes(text: str, dialect: Dialect) -> bool:
    """Whether a line of the text is an item with a shape: one that has a bullet, or no full stop."""
    return any(
        (line.rstrip(" ,*`\r").endswith(("]", ")", "}", ">")) or re.match(r" *(?:[-*]|\d+[.)]) ", line))
        and dialect.syntax(line)
        for line in text.split("\n", 200)
    )


def _adds_to_a_list(text: str) -> bool:
    """Whether the text names one more object, as in "Actually there is also a cup at ..."."""
    return re.search(r"\b(?:also|another|one more|second|other one)\b", text[:200]) is not None


def _without_sentences(text: str) -> str:
    return "\n".join(line for line in text.split("\n") if not _SENTENCE.fullmatch(line.strip()))


def _has_lines_of_shapes(text: str, dialect: Dialect) -> bool:
    has_own_lines = "```" in text or any(_NOTHING_BUT_SHAPES.fullmatch(line.strip()) for line in text.split("\n"))
    return has_own_lines and bool(dialect.syntax(_without_sentences(text)))


def _without_shapes_in_sentences(text: str, dialect: Dialect) -> str:
    """Drop the sentences of a reply that sets shapes on lines of their own, since shapes in those are only working."""
    rest = _without_sentences(text)
    return rest if rest != text and _has_lines_of_shapes(text, dialect) else text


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


def _of_the_target(text: str, items: list[Item], dialect: Dialect, context: ReplyContext) -> list[Item]:
    """The items in the clauses about what was asked for, since prose may place other things beside it."""
    target = Question(context.question).subject - {"locate", "find", "detect", "segment", "point"}
    if not target or len(text) > _LONGEST_PROSE or not _SENTENCE.fullmatch(text) or _adds_to_a_list(text):
        return items
    clauses = [clause for sentence in sentences(text) for clause in _NEXT_CLAUSE.split(sentence)]
    about = [clause for clause in clauses if target <= content_words(words(clause))]
    others = [
        clause for clause in clauses if _PLACES_A_THING.match(clause) and not target & content_words(words(clause))
    ]
    if not about or not others:
        return items
    own = dialect.syntax(" ".join(clause for clause in clauses if clause not in others))
    return own if own or says_nothing_is_there(about[0]) else items


def _with_pairs_as_points(items: list[Item], context: ReplyContext) -> list[Item]:
    """Split each box of two bare pairs into two points, if the model was asked to point or to count."""
    if context.task_kind.is_one_click:  # It takes one point, so two are a box, whatever the instruction's words.
        return items
    if not context.wants_count and not re.search(r"\bpoint (?:to|at|out)\b|\bpoints\b|\bclick", context.question, re.I):
        return items
    split: list[Item] = []
    for item in items:
        if item.may_be_points:
            split += [replace(item, numbers=item.numbers[:2]), replace(item, numbers=item.numbers[2:])]
        else:
            split.append(item)
    return split
