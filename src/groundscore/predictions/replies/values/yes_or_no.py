"""The yes or the no that a span states."""

import re

from groundscore.predictions.replies.deciding import Readings
from groundscore.predictions.replies.declining import inability
from groundscore.predictions.replies.markup import plain, sentences
from groundscore.predictions.replies.spans import Kind, Span
from groundscore.predictions.replies.values.wording import Question, content_words, words

_WORDS = {"yes": "yes", "true": "yes", "是的": "yes", "是": "yes", "对": "yes", "有": "yes"} | dict.fromkeys(
    ("no", "false", "不是", "不", "否", "没有"), "no"
)
_ENDS = r"(?=\s*(?:[,.!;:()\"'—–。]|- |$)| (?:because|since|as|it|there|the|this|that|they|he|she|i)\b)"
_OPENS_WITH = re.compile(rf"\W*({'|'.join(_WORDS)}){_ENDS}", re.MULTILINE)
# The word as an answer, and not as in "has no collar" or "yes or no".
_INTERJECTION = re.compile(
    rf"(?:^|[,.;:!—–(\"'] ?|\b(?:so|is|be|say|therefore|thus|then) )(yes|no){_ENDS}", re.MULTILINE
)
_EITHER = re.compile(r"[\"']?\b(?:yes[\"']? ?(?:or|and|/) ?[\"']?no|no or yes)\b")
_NEGATIONS = frozenset({"not", "n't", "no", "never", "neither", "none", "cannot"})
_HEDGES = frozenset({"if", "whether", "may", "might", "determine", "check", "unclear", "unless", "?"})
_CLAUSE_END = re.compile(r"[,;:] (?=but|as|because|since|while|which|although|with|and|it|so)| (?:but|because|since) ")


def read_yes_or_no(span: Span, question: Question) -> Readings[str]:
    text = _EITHER.sub(" ", plain(span.text).lower())
    if span.kind is Kind.CLOSING:
        word = text.strip(" .!。\"'")
        return {_WORDS[word]} if word in _WORDS else set()
    if opening := _OPENS_WITH.match(text):
        return {_WORDS[opening[1]]}
    if span.kind is Kind.OPENING:
        return set()
    if said := set(_INTERJECTION.findall(text)):
        return said
    return set() if inability(text) else _restated(text, question)


def _restated(text: str, question: Question) -> Readings[str]:
    """A reply may answer "Is it red?" with "It is not red". The clause must have every word that matters."""
    if not question.subject or _NEGATIONS & set(words(question.asking)):
        # Without the question, only "there is no ..." is plain.
        is_denial = re.match(r"there(?: is| are|'s) no (?!doubt|way|question)[^,;.]*\W*$", text)
        return {"no"} if is_denial else set()
    readings: Readings[str] = set()
    for sentence in sentences(text):
        for clause in map(words, _CLAUSE_END.split(sentence)):
            if question.subject <= content_words(clause) and not _HEDGES & set(clause):
                negations = sum(word in _NEGATIONS for word in clause)
                if negations == 1:
                    readings.add("no")
                elif negations == 0 and _in_the_same_order(clause, question):
                    readings.add("yes")
        if readings:
            break
    return readings


def _in_the_same_order(clause: list[str], question: Question) -> bool:
    """ "The dog is larger than the cat" has all the words of "Is the cat larger than the dog?", and says no."""
    asked = [word for token in words(question.asking) for word in content_words([token])]
    said = iter(word for token in clause for word in content_words([token]))
    return all(word in said for word in asked)
