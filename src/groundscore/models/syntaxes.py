"""The ways that replies spell boxes and points. Numbers come back as written, in the dialect's own order."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Item:
    numbers: tuple[float, ...]  # Two for a point, four for a box.
    label: str | None = None
    score: float | None = None
    mask: str | None = None  # Base64 of a picture that covers the box.
    named_axes: bool = False  # The reply named its axes, so the numbers are x first whatever the dialect.


Syntax = Callable[[str], list[Item]]

_N = r"-?(?:\d{1,12}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,3})?"
_CELL = rf"""\s{{0,40}}(?:["']?[A-Za-z]\w{{0,11}}["']? ?[=:] ?)?["']?({_N})["']?(?: ?px)?"""
_COMMA = r"(?:\s{0,40}[,;，]|(?= ))"
_CLOSE = r",?\s{0,40}[\])]"
_QUAD = re.compile(rf"[\[(]{_COMMA.join([_CELL] * 4)}{_CLOSE}")
_PAIR = re.compile(rf"[\[(]{_COMMA.join([_CELL] * 2)}{_CLOSE}")
_NAMED = re.compile(
    rf"""(?<![\w-])["']?(x|y|left|right|top|bottom|width|height|w|h)[_ -]?(?:[0-2]|min|max)?"""
    rf"""["'*]{{0,2}} ?[=:][ *]{{0,3}}["']?({_N})""",
    re.IGNORECASE,
)
_AXES = {"x": "x", "left": "x", "right": "x", "y": "y", "top": "y", "bottom": "y"}
_BOX_KEYS = r"bbox_2d|box_2d|bbox|box|boxes|bboxes|bounding_box|coordinates"
_POINT_KEYS = r"point_2d|point|points|center|position"


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, re.findall(_N, text)))


def _field(name: str, text: str) -> str | None:
    found = re.search(rf"""["']?\b(?:{name})["']?\s*:\s*(?:"([^"]*)"|'([^']*)'|({_N}))""", text)
    return found and next(group for group in found.groups() if group is not None)


def _named(text: str) -> list[Item]:
    """Values such as x1=50 or "top": 20, with or without brackets."""
    values: dict[str, list[float]] = {"x": [], "y": [], "w": [], "h": []}
    for name, number in _NAMED.findall(text):
        values[_AXES.get(name.lower(), name.lower()[0])].append(float(number))
    xs, ys, widths, heights = values.values()
    if len(xs) != len(ys):
        return []
    if len(xs) == len(widths) == len(heights):
        return [Item((x, y, x + w, y + h), named_axes=True) for x, y, w, h in zip(xs, ys, widths, heights, strict=True)]
    return [replace(item, named_axes=True) for item in _paired(list(zip(xs, ys, strict=True)))]


def _paired(points: list[tuple[float, ...]]) -> list[Item]:
    """Corner pairs two by two; an odd number of pairs can only be points."""
    if len(points) % 2:
        return [Item(point) for point in points]
    return [Item(first + second) for first, second in zip(points[::2], points[1::2], strict=True)]


def _bracketed(text: str) -> list[Item]:
    found = list(_QUAD.finditer(text)) or list(_PAIR.finditer(text))
    if found and all(len(_NAMED.findall(match[0])) == len(match.groups()) for match in found):
        return _named(" ".join(match[0] for match in found))
    groups = [tuple(map(float, match.groups())) for match in found]
    return _paired(groups) if groups and len(groups[0]) == 2 else [Item(numbers) for numbers in groups]


def _objects(text: str) -> Iterator[Item]:
    """Each complete JSON object on its own, so trailing commas and a cut-off end do no harm."""
    for found in re.finditer(r"\{[^{}]*\}", text):
        body, score = found[0], _field("score|confidence", found[0])
        items: list[Item] = []
        for keys, size in ((_BOX_KEYS, 4), (_POINT_KEYS, 2)):
            value = re.search(rf"""\b(?:{keys})["']?\s*:\s*["']?([\[(][-+\d\s.,eE"'\[\]()]*)""", body)
            numbers = _numbers(value[1]) if value and not items else ()
            if numbers and len(numbers) % size == 0:
                items = [Item(numbers[at : at + size]) for at in range(0, len(numbers), size)]
        for item in items or _named(body):
            yield replace(
                item,
                label=_field("label|name|category|class", body),
                score=float(score) if score and re.fullmatch(_N, score) else None,
                mask=_field("mask", body),
            )


def _referred(text: str) -> list[Item]:
    """Boxes that follow the name of their object in a `ref` tag."""
    pieces = re.split(r"<\|?(?:object_ref_start|ref)\|?>([^<>]{0,500})<\|?(?:object_ref_end|/ref)\|?>", text)
    labels = [None, *(label.strip() for label in pieces[1::2])]
    return [
        replace(item, label=label)
        for label, piece in zip(labels, pieces[::2], strict=True)
        for item in _tagged(piece) or _bracketed(piece)
    ]


def _tagged(text: str) -> list[Item]:
    """<bbox>x1 y1 x2 y2</bbox> and <point>x y</point>."""
    for tag, size in (("b?box", 4), ("point", 2)):
        found = (_numbers(inner) for inner in re.findall(rf"<{tag}>([^<>]{{0,200}})</{tag}>", text))
        if items := [Item(numbers) for numbers in found if len(numbers) == size]:
            return items
    return []


def _bare(text: str) -> list[Item]:
    """What is left when a server strips the tags: numbers with nothing but commas or spaces between them."""
    runs = [_numbers(run) for run in re.findall(rf"(?<![\w.\[(,-]){_N}(?:(?:, ?| ){_N})+", text)]
    if sum(map(text.count, "[(")) > sum(
        map(text.count, "])")
    ):  # A bracket that never closed, whose last number may be cut short.
        return []
    if len(runs) == 1 and len(runs[0]) == 2 and not re.search("[a-z]{2}", text, re.IGNORECASE):
        return [Item(runs[0])]
    return [Item(run[at : at + 4]) for run in runs if len(run) % 4 == 0 for at in range(0, len(run), 4)]


def general(text: str) -> list[Item]:
    """JSON, else tags or brackets, else named or bare numbers. Prose that repeats a box states it once."""
    return list(_objects(text)) or list(dict.fromkeys(_referred(text) or _named(text) or _bare(text)))


def paligemma(text: str) -> list[Item]:
    found = re.findall(r"((?:<loc\d{4}>\s?){4})(?:<seg\d{3}>)*([^<;]*)", text)
    return [Item(_numbers(tokens), label.strip() or None) for tokens, label in found]


def florence(text: str) -> list[Item]:
    pieces = re.split(r"((?:<loc_\d{1,4}>\s?)+)", text)
    items = []
    for before, tokens in zip(pieces[::2], pieces[1::2], strict=False):
        numbers, label = _numbers(tokens), before.rpartition(">")[2].strip() or None
        items += [Item(numbers[at : at + 4], label) for at in range(0, len(numbers) - 3, 4)]
    return items


def molmo(text: str) -> list[Item]:
    points = re.findall(rf"""\bx\d*=["']\s*({_N})["']\s+y\d*=["']\s*({_N})["']""", text)
    return [Item((float(x), float(y))) for x, y in points]
