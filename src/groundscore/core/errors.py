"""The errors that users see, and helpers that word them."""

import difflib
import importlib.util
import re
from collections.abc import Iterable, Sequence

from groundscore.core.ordering import natural_key


class GroundscoreError(Exception):
    """Work failed for a reason that the message states in full, so no traceback is needed."""


class InputError(GroundscoreError):
    """A file, a setting or an argument is wrong. The message names the place, the cause and the remedy."""


class InputUnavailable(InputError):
    """An image that one sample needs cannot be read. That is no failure of the model, so the sample stays pending."""


class BadValue(ValueError):
    """One value is unusable. Whoever knows its row turns this into an `InputError` or an `invalid` status."""


class GroundscoreWarning(UserWarning):
    """The result stands, but something about the input deserves a look."""


def unknown(kind: str, name: str, known: Iterable[str], *, where: str = "", likeness: float = 0.6) -> InputError:
    """The error for a name that is not among `known`. It lists them, and suggests the nearest of that likeness."""
    choices = sorted(known, key=natural_key)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=likeness)
    hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
    listing = f" Choose from: {first_few(choices, 40)}." if choices else " There are none to choose from."
    return InputError(f'{where + ": " if where else ""}unknown {kind} "{name}".{hint}{listing}')


def first_few(items: Sequence[str], most: int = 5, *, total: int | None = None) -> str:
    """The first items, comma-separated, and how many are left out of `total`."""
    shown = items[:most]
    rest = (len(items) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest > 0 else "")


def excerpt(value: object, most: int = 60) -> str:
    """A value as a message may quote it: on one line, and short."""
    text = repr(value[: most + 1] if isinstance(value, str | bytes | list) else value)
    return text if len(text) <= most else text[:most] + "..."


def printable(message: str) -> str:
    """Messages quote users' and models' text, which must not drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", message)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """A rough length of time, in the largest unit of which it has a few."""
    for unit, length_s in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length_s:
            return f"{round(seconds / length_s, 1):g} {unit}"
    return plural(max(1, round(seconds)), "second")


def require_extra(extra: str, *modules: str, feature: str) -> None:
    """Refuse, with the command that mends it, when an optional dependency is absent."""
    if any(importlib.util.find_spec(module) is None for module in modules):
        raise InputError(
            f'{feature} needs the "{extra}" extra. In a clone of groundscore, run: pip install ".[{extra}]"'
        )
