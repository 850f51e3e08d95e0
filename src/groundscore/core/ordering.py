"""The order of names and tags that hold numbers: step 500 comes before step 1500, and 5e-5 before 1e-4."""

import re
from decimal import Decimal

# A hyphen after a word is no minus, as in "checkpoint-500", and the "e" of a digest such as "3e5f" is no exponent.
NUMBER = re.compile(r"((?:(?<![^/=_])-)?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3}(?![0-9a-zA-Z]))?)")


def natural_key(text: str) -> tuple[list[str | Decimal], str]:
    """A sort key that compares the numbers within texts by their values, and all else by its characters."""
    *pairs, last = NUMBER.split(text)
    pieces: list[str | Decimal] = []
    for word, number in zip(pairs[::2], pairs[1::2], strict=True):
        # The 0 keeps a digit's place among other characters, so that "sam/b" still comes before "sam2".
        pieces += [f"{word}0", Decimal(number)]
    return [*pieces, last], text
