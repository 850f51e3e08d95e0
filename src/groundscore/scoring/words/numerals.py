"""Numbers as text spells them: in digits, in English words or in Chinese characters."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TO_19 = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_ENGLISH_VALUES = {word: n for n, word in enumerate(_TO_19)} | {word: 20 + 10 * n for n, word in enumerate(_TENS)}
_ENGLISH_FACTORS = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6}
_CHINESE_DIGITS = {character: n for n, character in enumerate("零一二三四五六七八九")} | {"〇": 0, "两": 2, "兩": 2}
_CHINESE_FACTORS = {"十": 10, "百": 100, "千": 1000, "万": 10_000, "萬": 10_000}
# Chinese puts one of these between a number and its noun. Without it, 一 and 三 are mostly parts of other words.
MEASURE_WORDS = (
    "个個只隻条條张張辆輛件本位人名头頭匹棵朵座台把支根块塊颗顆粒架艘盏瓶杯种種次家栋间部枚顶幅扇株枝项层年天"
)

_TO_99 = rf"(?:(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(_TO_19[1:10])}))?|{'|'.join(reversed(_TO_19))})"
_TO_999 = rf"(?:half a dozen|(?:{_TO_99}|a)[ -](?:dozen|hundred(?:(?: and)?[ -]{_TO_99})?)|{_TO_99})"
_IN_WORDS = rf"(?:{_TO_999}|a) million|(?:{_TO_999}|a) thousand(?:(?:,| and)? {_TO_999})?|{_TO_999}"
_IN_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d{1,15})(?:\.\d{1,15})?"
_CHINESE = f"[{''.join(_CHINESE_DIGITS)}{''.join(_CHINESE_FACTORS)}]"
# It is compiled on first use, since that takes a fiftieth of a second.
_NUMERAL = (
    rf"(?<![a-z0-9_])(?<!\d\.)(?:(?P<digits>{_IN_DIGITS})(?: ?(?P<factor>dozen|hundred|thousand|million|[万萬]))?"
    rf"|(?P<words>{_IN_WORDS}))(?![a-z0-9]|\.\d)"
    rf"|(?<!{_CHINESE})(?P<chinese>{_CHINESE}{{1,16}}+)(?=[{MEASURE_WORDS}]|\W|$)"
)


class Numeral(NamedTuple):
    value: float
    start: int
    end: int


def find_numerals(text: str) -> Iterator[Numeral]:
    """The numbers in lower-case text, without their signs. Those inside a word, as in "3d" or "2nd", are left out."""
    for found in re.finditer(_NUMERAL, text):
        value: float | None
        if found["digits"]:
            value = float(found["digits"].replace(",", ""))
            value *= (_ENGLISH_FACTORS | _CHINESE_FACTORS)[found["factor"]] if found["factor"] else 1
        elif found["words"]:
            value = _from_english(found["words"])
        else:
            value = _from_chinese(found["chinese"])
        if value is not None:
            yield Numeral(value, found.start(), found.end())


def in_digits(text: str) -> str:
    """Lower-case text with its number words written as digits. Digits stay as they are spelt."""
    pieces, end = [], 0
    for numeral in find_numerals(text):
        if not text[numeral.start].isdecimal():
            pieces += [text[end : numeral.start], f"{numeral.value:.0f}"]
            end = numeral.end
    return "".join([*pieces, text[end:]])


def _from_english(words: str) -> int:
    if words == "half a dozen":
        return 6
    total = group = 0
    for word in re.findall(r"\w+", words):
        if word in ("thousand", "million"):
            total, group = total + group * _ENGLISH_FACTORS[word], 0
        elif word in _ENGLISH_FACTORS:
            group *= _ENGLISH_FACTORS[word]
        elif word != "and":
            group += 1 if word == "a" else _ENGLISH_VALUES[word]
    return total + group


def _from_chinese(characters: str) -> int | None:
    """None for what is no single number, such as 三四, "three or four"."""
    total = group = digit = 0
    unit = 1  # What a last digit counts: 一百五 is short for 一百五十.
    for character in characters:
        if character in _CHINESE_DIGITS:
            if digit:
                return None
            digit = _CHINESE_DIGITS[character]
            unit = unit if digit else 1
            continue
        factor = _CHINESE_FACTORS[character]
        if factor == 10_000:
            total, group = (group + digit) * factor, 0
        elif digit or factor == 10:
            group += (digit or 1) * factor
        else:
            return None
        digit, unit = 0, factor // 10
    return total + group + digit * unit
