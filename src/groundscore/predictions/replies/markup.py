"""Text without its LaTeX and Markdown, and the sentences that it falls into."""

import re
import unicodedata
from collections.abc import Iterator

_SYMBOLS = {
    "times": "×", "cdot": "×", "div": "÷", "approx": "≈", "le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "gt": ">",
    "lt": "<", "pi": "π", "sqrt": "√", "circ": "°", "degree": "°", "angle": "∠", "quad": " ", "qquad": " ",
    "rightarrow": "→", "Rightarrow": "→", "to": "→", "therefore": "∴",
}  # fmt: skip
_STYLES = r"text\w*|math\w*|boxed|fbox|mbox|operatorname|left|right|displaystyle|bf|rm|boldsymbol|underline"
_SENTENCE_BREAK = re.compile(r"\n|[。！？；]|[.!?][*\"'”)]{0,3}[ \t]+")
# A full stop after one of these ends no sentence: an option's letter or an item's number, or a short form.
_BEFORE_A_MERE_DOT = re.compile(
    r"(?:^\W{0,4}\d{1,3}|(?:^|[\s(*:])[A-Z]|\b(?:Mrs?|Ms|Dr|St|Mt|Fig|vs|approx|e\.g|i\.e))$"
)
_OPENS_A_SENTENCE = re.compile(
    r"(?:The(?:re(?:fore)?)?|Th(?:is|at|us)|It|So|Hence|However|But|Wait|Actually|On|In|If|I|We|Because|Final)\b"
)


def plain(text: str) -> str:
    """What a person would read if the text were rendered."""
    text = unicodedata.normalize("NFKC", text).replace("’", "'").replace("−", "-").replace("{,}", ",")
    if "\\" in text:
        text = _without_latex(text)
    text = re.sub(r"(?<=[\d)])(?: \* |\*)(?=[\d(])", " × ", text)
    text = re.sub(r"^[ \t]{0,16}\*{1,2} ", "- ", text, flags=re.MULTILINE)
    text = re.sub(r"```\w*(?=\n)|[*`${}]|(?<!\w)_+|_++(?!\w)|^#{1,6} |</?(?:b|i|em|strong|u|p)>", "", text, flags=re.M)
    return re.sub(r"[ \t]+", " ", text).strip()


def _without_latex(text: str) -> str:
    text = re.sub(r"\\[dt]?frac\s?\{([^\n]{1,40}?)\}\s?\{([^\n]{1,40}?)\}", r"\1/\2", text)
    text = re.sub(rf"\\(?:begin|end)\{{\w+\*?\}}|\\(?:{_STYLES})(?![a-zA-Z])|\\[()\[\]!]|\^(?=\{{?\\circ)", "", text)
    text = re.sub(r"\\[,;: \\]", " ", text).replace("\\%", "%")
    return re.sub(r"\\([a-zA-Z]+)", lambda found: _SYMBOLS.get(found[1], found[1]), text)


def sentence_bounds(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence or line that is not blank."""
    start = 0
    for found in _SENTENCE_BREAK.finditer(text):
        before = text[max(start, found.start() - 12) : found.start()]
        is_mere_dot = found[0][0] == "." and _BEFORE_A_MERE_DOT.search(before)
        if is_mere_dot and not (before[-1].isupper() and _OPENS_A_SENTENCE.match(text, found.end())):
            continue
        if text[start : found.end()].strip():
            yield start, found.end()
        start = found.end()
    if text[start:].strip():
        yield start, len(text)


def sentences(text: str) -> list[str]:
    return [text[start:end].strip() for start, end in sentence_bounds(text)]
