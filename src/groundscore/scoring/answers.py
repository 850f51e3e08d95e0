"""Whether two pieces of text are the same answer."""

import re
import unicodedata
from collections.abc import Sequence

from groundscore.schemas.errors import BadValue, excerpt

_PREFIX = re.compile(r"^(?:(?:so|thus|therefore),? )?(?:the |my )?(?:final |correct )?answer(?: is\b:?|[*_]* ?:)")
_ARTICLE = re.compile(r"^(?:an?|the) (?=\S)")
_WRAPPERS = ("**", "__", "``", '""', "''", "“”", "‘’")
_SENTENCE_END = " .,;:!?。、…"
_YES_OR_NO = re.compile(r"(?<![\w-])(yes|no)(?![\w]|-\w)")


def _trim(text: str) -> str:
    for _ in range(4):
        text = text.rstrip(_SENTENCE_END).lstrip(" ¿¡")
        if len(text) < 3 or text[0] + text[-1] not in _WRAPPERS:
            break
        text = text[1:-1]
    return text


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def fold(text: str) -> str:
    """Fold case and width, and drop an "answer is" prefix, a leading article and sentence punctuation."""
    plain = _plain(text)
    bare = _trim(_PREFIX.sub("", _trim(plain).replace("**answer:**", "answer:")))
    return _ARTICLE.sub("", bare) or plain


def yes_or_no(text: str) -> str | None:
    """The first of the two whole words."""
    found = _YES_OR_NO.search(_plain(text))
    return found[1] if found else None


def matches(answer: str, accepted: Sequence[str]) -> bool:
    folded = {fold(truth) for truth in accepted}
    return fold(answer) in folded or (folded <= {"yes", "no"} and yes_or_no(answer) in folded)


def is_open(accepted: Sequence[str]) -> bool:
    """Whether a differently worded answer could still be right."""
    return not {fold(truth) for truth in accepted} <= {"yes", "no"}


def letter(number: int) -> str:
    return chr(ord("A") + number)


def options_named(text: str, choices: Sequence[str]) -> set[str]:
    """The letters of the options that `text` names as a whole: by letter, or by their words."""
    folded = fold(text)
    by_words = {letter(number) for number, choice in enumerate(choices) if _plain(choice) == _plain(text)}
    by_words = by_words or {letter(number) for number, choice in enumerate(choices) if fold(choice) == folded}
    return by_words | ({folded.strip("()[]").upper()} & set(map(letter, range(len(choices)))))


def true_choice(answer: str, choices: Sequence[str]) -> str:
    named = options_named(answer, choices)
    if len(named) != 1:
        problem = f"fits the options {' and '.join(sorted(named))}" if named else "is no option's letter or text"
        raise BadValue(f"the answer {excerpt(answer)} {problem}")
    return named.pop()
