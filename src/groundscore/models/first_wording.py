"""A reply's text as the first release cut it. Never change this.

Follow-up prompts quote this text, and the first release's judge was asked about it. Both are part of the keys of
calls that users have paid for.
"""

import re
from typing import NamedTuple

_THOUGHT_OPENS = re.compile(r"<think(?:ing)?>|◁think▷", re.IGNORECASE)
_THOUGHT_CLOSES = re.compile(r"</think(?:ing)?>|◁/think▷", re.IGNORECASE)
_END_TOKENS = re.compile(r"<\|(?:im_end|endoftext|eot_id|end)\|>|</s>|<eos>|<end_of_(?:utterance|turn)>")
_ANSWER_TAGS = (("<answer>", "</answer>"), ("<|begin_of_box|>", "<|end_of_box|>"))


class Answer(NamedTuple):
    text: str
    is_boxed: bool


def after_thoughts(reply: str) -> str:
    """Empty if the thinking never ends."""
    kept: list[str] = []
    *closed, last = _THOUGHT_CLOSES.split(reply)
    for piece in closed:
        before, *thought = _THOUGHT_OPENS.split(piece, maxsplit=1)
        kept = [*kept, before] if thought else []
    return "" if _THOUGHT_OPENS.search(last) else _END_TOKENS.sub("", " ".join([*kept, last])).strip()


def answer(reply: str) -> Answer:
    """The last box, within the last answer tag, within all that follows the thoughts."""
    text = after_thoughts(reply)
    for opening, closing in _ANSWER_TAGS:
        *before, last = re.split(re.escape(opening), text, flags=re.IGNORECASE)
        if before:
            text = re.split(re.escape(closing), last, flags=re.IGNORECASE)[0]
    start, depth = text.rfind("\\boxed{"), 0
    for brace in re.finditer(r"[{}]", text[start:]) if start >= 0 else ():
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            boxed = text[start + len("\\boxed{") : start + brace.start()]
            return Answer(re.sub(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}", r"\1", boxed).strip(), is_boxed=True)
    return Answer(text.strip(), is_boxed=False)
