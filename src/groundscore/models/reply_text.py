"""Counts, choices and open answers in a model's text. No parser sees the truth, and none guesses."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from groundscore.scoring import answers


class NoAnswer(Exception):
    """The reply gave none. `status` says why: unparsed, truncated or refused."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail


class Final(NamedTuple):
    text: str  # The answer: what the model set apart as such, else all that follows its thoughts.
    rest: str  # All that follows its thoughts.
    is_whole: bool  # False if the server cut the reply off outside a closed answer tag.


_THOUGHT_OPENS = re.compile(r"<think(?:ing)?>|◁think▷", re.IGNORECASE)
_THOUGHT_CLOSES = re.compile(r"</think(?:ing)?>|◁/think▷", re.IGNORECASE)
_END_TOKENS = re.compile(r"<\|(?:im_end|endoftext|eot_id|end)\|>|</s>|<eos>|<end_of_(?:utterance|turn)>")
_ANSWER_TAGS = (("<answer>", "</answer>"), ("<|begin_of_box|>", "<|end_of_box|>"))
_REFUSAL = re.compile(
    r"\bI(?:'m| am)? (?:really |simply )?(?:can(?:'t| ?not)|(?:un|not )able|won't"
    r"|(?:don't|do not) know|have no (?:idea|way))"
    r"|\bI(?:'m| am) (?:sorry|not sure)|^\W*(?:sorry|not sure|no idea|unable to|cannot tell|can't tell)\b"
    r"|\b(?:impossible|not possible) to (?:tell|say|count|determine)",
    re.IGNORECASE,
)


def _without_thoughts(reply: str) -> str:
    kept: list[str] = []
    *closed, last = _THOUGHT_CLOSES.split(reply)
    for piece in closed:
        before, *thought = _THOUGHT_OPENS.split(piece, maxsplit=1)
        # A lone closing tag ends a thought that the prompt opened.
        kept = [*kept, before] if thought else []
    if _THOUGHT_OPENS.search(last):
        raise NoAnswer("truncated", "its thinking never ends")
    return " ".join([*kept, last])


def _boxed(text: str) -> str | None:
    start, depth = text.rfind("\\boxed{"), 0
    for brace in re.finditer(r"[{}]", text[start:]) if start >= 0 else ():
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return re.sub(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}", r"\1", text[start + 7 : start + brace.start()])
    return None


def final_text(reply: str, *, cut_off: bool = False) -> Final:
    text = rest = _END_TOKENS.sub("", _without_thoughts(reply)).strip()
    closed = False
    for opening, closing in _ANSWER_TAGS:
        if (tag := next(reversed(list(re.finditer(re.escape(opening), text, re.IGNORECASE))), None)) is not None:
            text, *after = re.split(re.escape(closing), text[tag.end() :], maxsplit=1, flags=re.IGNORECASE)
            closed |= bool(after)
    if (boxed := _boxed(text)) is not None:
        text, closed = boxed, True
    return Final(text.strip(), rest, closed or not cut_off)


def no_answer(final: Final, wanted: str) -> NoAnswer:
    if not final.is_whole:
        return NoAnswer("truncated", "it was cut off at the token limit")
    if _REFUSAL.search(_tidy(final.text)):
        return NoAnswer("refused", "it declines to answer")
    return NoAnswer("unparsed", f"it holds no {wanted}" if final.text else "the reply is empty")


def _tidy(text: str) -> str:
    return re.sub(r"[*`$]|__", "", unicodedata.normalize("NFKC", text).replace("’", "'"))


_SMALL = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES = {word: n for n, word in enumerate(_SMALL)} | {word: 20 + 10 * n for n, word in enumerate(_TENS)} | {"a": 1}
_FACTORS = {"dozen": 12, "hundred": 100, "thousand": 1000}
_TO_99 = rf"(?:(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(_SMALL[1:10])}))?|{'|'.join(reversed(_SMALL))})"
_TO_999 = rf"(?:(?:{_TO_99}|a) (?:dozen|hundred(?:(?: and)? {_TO_99})?)|{_TO_99})"
_NUMBER = re.compile(
    r"(?<![a-z0-9.])(?:"
    r"(?P<digits>-?(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d{1,15})?)"
    rf"|(?P<words>(?:{_TO_999}|a) thousand(?:(?: and)? {_TO_999})?|{_TO_999}|a(?= single\b))"
    r"|(?P<none>none|no(?= (?!doubt|idea|way|more|less|fewer|other|further|additional|longer|clue)[a-z])"
    r"|(?:not|n't|aren't|isn't|don't|can't|cannot)(?: see| find| contain| show)? any)"
    r")(?![a-z0-9]|\.\d)"
)
_PRONOUN_BEFORE = re.compile(r"\b(?:the|no|each|every|which|this|that|any|another) $")
_TOTAL_BEFORE = re.compile(
    r"(?:\b(?:answer|total|count|altogether|in all|overall|sum)\b[^.\n\d]{0,60}?|(?:=|答案[:是]?) ?)$"
)
_TOTAL_AFTER = re.compile(r"[^.,;\n\d]{0,40}?\b(?:in total|total|altogether|in all)\b(?! ?(?:of|is|:|,))")


def _from_words(words: str) -> int:
    total = group = 0
    for word in re.split(r"[ -]", words):
        if word == "thousand":
            total, group = group * 1000, 0
        elif word in _FACTORS:
            group *= _FACTORS[word]
        else:
            group += _VALUES.get(word, 0)
    return total + group


def stated_numbers(text: str) -> tuple[list[float], list[float]]:
    """All numbers in the text, and those that it calls a total or its answer."""
    text = _tidy(text).lower()
    item = re.compile(r"^ {0,8}\d{1,3}[.)] (?=\S)", re.MULTILINE)
    text = item.sub("", text) if len(item.findall(text)) > 1 else text
    numbers, totals, answered, end = list[float](), list[float](), list[float](), 0
    for found in _NUMBER.finditer(text):
        before, after = text[max(end, found.start() - 80) : found.start()], text[found.end() : found.end() + 60]
        end = found.end()
        if found[0] == "one" and (_PRONOUN_BEFORE.search(before) or after.startswith(" of ")):
            continue
        number = float(found["digits"].replace(",", "")) if found["digits"] else _from_words(found["words"] or "")
        numbers.append(number)
        # Part of a sum or a range is neither the total nor the answer.
        if re.match(r" ?(?:[-–+×]|(?:or|to|plus) ) ?\d", after) or re.fullmatch(r" ?(?:[-–+×]|or|to|plus) ?", before):
            continue
        cue = _TOTAL_BEFORE.search(before)
        is_count_verb = cue is not None and re.search(r"\b(?:i|we|me|to|can|let's) $", before[: cue.start()])
        if cue and not is_count_verb and not re.search(r"\bnot $", before):
            (answered if "answer" in cue[0] else totals).append(number)
        elif _TOTAL_AFTER.match(after):
            totals.append(number)
    return numbers, answered or totals


def read_count(final: Final) -> int:
    numbers, totals = stated_numbers(final.text)
    refuses = not any(numbers) and _REFUSAL.search(_tidy(final.text)) and not re.search(r"\b0\b|\bany\b", final.text)
    chosen = set(totals[-1:] or (numbers if final.is_whole else ()))
    if len(chosen) == 1 and not refuses and (count := chosen.pop()) >= 0 and count == int(count):
        return int(count)
    if len(set(numbers)) > 1 and final.is_whole:
        raise NoAnswer("unparsed", "it holds several numbers, and calls none the total")
    raise no_answer(final, "count")


_CHOICE_CUE = re.compile(
    r"(?:\banswer(?: is| would be| should be| must be|\s?:)|\b(?:option|choice) is"
    r"|\bI (?:choose|pick|select)|答案[:是]):?\s*",
    re.IGNORECASE,
)
# "A" before a word is the article, and "I" the pronoun.
_LETTER = re.compile(
    r"(?:(?i:option|choice) )?(?:[(\[]([A-Za-z])[)\]]|([A-Za-z])(?=[):,;\n]|\.(?!\w)|\s*$)|([B-HJ-Z])(?=\s)"
    r"|([AI])(?= (?:because|since|as|is|and not|but|-)\b))"
)
_NEGATION = re.compile(r"\b(?:not|no|neither|nor|never|cannot|unclear|incorrect|wrong)\b|n't", re.IGNORECASE)


def _leading_choice(text: str, choices: Sequence[str]) -> str | None:
    for whole in (text, text.partition("\n")[0], re.split(r"[.,;] ", text)[0]):
        named = answers.options_named(whole, choices)
        if len(named) == 1 and not re.match(r"\W*(?:(?:or|and) )?\(?[A-Z]\)?(?:[.,]|$)", text[len(whole) :]):
            return named.pop()
    found = _LETTER.match(text)
    if found is None or re.match(
        r"(?:,| ?/| or| and) ?\(?[A-Z]\b(?! [a-z])| is (?:not|wrong|incorrect)", text[found.end() :]
    ):
        return None
    letter = next(filter(None, found.groups())).upper()
    return letter if letter in map(answers.letter, range(len(choices))) else None


def read_choice(final: Final, choices: Sequence[str]) -> str:
    """The chosen option's letter."""
    if len(named := answers.options_named(final.text, choices)) == 1 and final.is_whole:
        return named.pop()
    text = _tidy(final.text).strip()
    stated = [text[cue.end() : cue.end() + 500] for cue in _CHOICE_CUE.finditer(text)][-20:]
    lists_options = len(re.findall(r"^\W{0,4}[A-Z][.):] ", text, re.MULTILINE)) > 1
    for start in [*reversed(stated), *([] if lists_options or stated else [text[:500]])]:
        if (letter := _leading_choice(start, choices)) is not None:
            return letter
    if final.is_whole and not _NEGATION.search(text) and not _REFUSAL.search(text):
        folded = answers.fold(text)
        mentioned = {
            answers.letter(number)
            for number, choice in enumerate(choices)
            if re.search(rf"(?<![\w-]){re.escape(answers.fold(choice))}(?![\w#+-])", folded)
        }
        mentioned |= {"".join(found) for found in re.findall(r"\b(?i:option|choice) ([A-Z])\b|\(([A-Z])\)", text)}
        if len(mentioned) == 1 and mentioned <= set(map(answers.letter, range(len(choices)))):
            return mentioned.pop()
    raise no_answer(final, "single choice")


def read_open(final: Final) -> str:
    text = _tidy(final.text)
    opens_with_verdict = re.match(r"\W*(?:yes|no)\s*(?:[,.!;:—-]|$)", text, re.IGNORECASE)
    if not final.text or (not opens_with_verdict and (not final.is_whole or _REFUSAL.search(text[:80]))):
        raise no_answer(final, "answer")
    return final.text
