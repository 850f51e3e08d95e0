"""Geometry in tags, brackets and prose. `general` is the syntax of most dialects."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from groundscore.predictions.replies.geometry.items import (
    UNCLEAR,
    UNREADABLE_MASK,
    Item,
    Numbers,
    from_xywh,
    in_runs,
    numbers_in,
)
from groundscore.predictions.replies.geometry.json_syntax import from_json
from groundscore.predictions.replies.loose_json import NUMBER

_CELL = rf"""\s{{0,40}}(?:["']?[A-Za-z]\w{{0,11}}["']? ?[=:] ?)?["']?{NUMBER}["']?(?: ?px)?"""
_LIST = re.compile(rf"[\[(]({_CELL}(?:(?:\s{{0,40}}[,;，]|(?= )){_CELL})++),?\s{{0,40}}[\])]")
_KEY = re.compile(r"""["']?[A-Za-z]\w*["']? ?[=:]""")
_NAMED = re.compile(
    r"""(?<![\w-])["']?(?P<axis>x|y|left|right|top|bottom|width|height|w|h)[_ -]?(?P<suffix>\d{1,5}|min|max)?"""
    rf"""["'*]{{0,2}} ?[=:][ *]{{0,3}}["']?(?P<number>{NUMBER})""",
    re.IGNORECASE,
)
_AXES = {"left": "x", "right": "x", "top": "y", "bottom": "y", "width": "w", "height": "h"}
_REFERENCE = re.compile(r"<\|?(?:object_ref_start|ref)\|?>([^<>]{0,500})<\|?(?:object_ref_end|/ref)\|?>")
_TAGGED = re.compile(
    r"<\|?(?P<tag>b?box|points?|poly(?:gon)?)(?:_start)?\|?>(?P<inner>[^<>]*+)(?=<)"
    r"|<points? (?P<attributes>[^<>]*+)>(?:(?P<name>[^<>]{0,200})</point)?"
)
_MASK_TOKEN = re.compile(r"<\|?(?:mask|seg|start_of_mask|mt_start)[\w|]{0,12}>", re.IGNORECASE)

_SAYS_CORNERS = re.compile(
    r"corner|(?:top|upper|bottom|lower)[ _-]?(?:left|right)\W{0,6}[(\[x]|左上|右下", re.IGNORECASE
)
_SAYS_BOX = re.compile(r"box|rectangle|框", re.IGNORECASE)
_SAYS_POINT = re.compile(r"\bpoint|\bcent(?:er|re)|\bclick|点", re.IGNORECASE)
_SAYS_POLYGON = re.compile(r"polygon|vertices|contour|多边形", re.IGNORECASE)
_SAYS_SIZE = re.compile(r"(?:size|dimensions?|resolution|shape|colou?r|rgba?|range)\b[^.\n\d\])]{0,20}$", re.IGNORECASE)
_SAYS_NOT = re.compile(
    r"(?:\bnot|n't|rather than|instead of|e\.g\.,?|for example,?)(?: (?:at|in|be|the|one))* \W{0,3}$", re.IGNORECASE
)
_SAYS_XYWH = re.compile(r"[\[(]x\w{0,4}, ?y\w{0,4}, ?w(?:idth)?, ?h(?:eight)?[\])]|\bxywh format", re.IGNORECASE)
_RANGE = r"(?: ?[=:]| from) ?([\d]{1,9}(?:\.\d{1,9})?) ?(?:-|–|to) ?([\d]{1,9}(?:\.\d{1,9})?)"
_RANGES = re.compile(rf"\bx{_RANGE}[^\d\n]{{1,12}}y{_RANGE}", re.IGNORECASE)
_WIDE_BRACKETS = str.maketrans("【】（）", "[]()")
_SIDE_BY_SIDE = re.compile(r"(?<=\d); ?(?=(?:[\d.]{1,20}, ?){3}[\d.]{1,20}[;\]])")  # [1,2,3,4;5,6,7,8]
_CLICK_TAG = re.compile(
    rf"<\|?click\|?>\s{{0,9}}({NUMBER})[,\s]{{1,9}}({NUMBER})\s{{0,9}}<\|?/click\|?>", re.IGNORECASE
)
# As in pyautogui.click(10, 20, clicks=2), whose further numbers are no coordinates.
_CLICK_SETTINGS = re.compile(
    r"(click\([^()]{1,60}?),\s?(?:clicks|interval|button|duration) ?=[^()]{1,80}\)", re.IGNORECASE
)
_BARE_RUN = re.compile(rf"(?<![\d.\[(,-])(?<![\d,] ){NUMBER}(?:(?:, ?| ){NUMBER})++")


class _NumberList(NamedTuple):
    """A list of numbers, and where the text has it."""

    numbers: Numbers
    start: int
    end: int
    named_axes: bool = False


def general(text: str) -> list[Item]:
    """JSON, else tags, else brackets, else named or bare numbers. Prose that repeats a box states it once."""
    text = _SIDE_BY_SIDE.sub("], [", text.translate(_WIDE_BRACKETS))
    text = _CLICK_SETTINGS.sub(_without_settings, _CLICK_TAG.sub(r"click(\1, \2)", text))
    items = from_json(text) or list(dict.fromkeys(_referred(text) or _ranges(text) or _named(text) or _bare(text)))
    if _SAYS_XYWH.search(text):
        items = [replace(item, numbers=from_xywh(item.numbers)) if _is_a_bare_box(item) else item for item in items]
    if _MASK_TOKEN.search(text):
        return [replace(item, mask=item.mask or UNREADABLE_MASK) if len(item.numbers) == 4 else item for item in items]
    return items


def _without_settings(call: re.Match[str]) -> str:
    """Named coordinates may also follow the settings, and are then found by their names."""
    return f"{call[1]})" if len(numbers_in(call[1])) == 2 else call[0]


def _is_a_bare_box(item: Item) -> bool:
    return len(item.numbers) == 4 and not item.named_axes


def _ranges(text: str) -> list[Item]:
    """Boxes written as ranges, as in x: 100-500, y: 200-600."""
    return [Item(tuple(map(float, (x0, y0, x1, y1))), named_axes=True) for x0, x1, y0, y1 in _RANGES.findall(text)]


def corner_pairs(text: str) -> list[Item]:
    """For models that write every box as two pairs."""
    return [replace(item, may_be_points=False) for item in general(f"{text}\ncorners")]


def _referred(text: str) -> list[Item]:
    """Shapes that follow the name of their object in a `ref` tag."""
    pieces = _REFERENCE.split(text)
    labels = [None, *(label.strip() for label in pieces[1::2])]
    says_corners = _SAYS_CORNERS.search(text) is not None
    return [
        item if item == UNCLEAR else replace(item, label=label or item.label)
        for label, piece in zip(labels, pieces[::2], strict=True)
        for item in _tagged(piece) or _bracketed(piece, says_corners)
    ]


def _tagged(text: str) -> list[Item]:
    """<bbox>x1 y1 x2 y2</bbox>, <point>x y</point>, <polygon>...</polygon> and <points x1=".." y1=".." ...>."""
    items: list[Item] = []
    for found in _TAGGED.finditer(text):
        if found["attributes"]:
            attributes = re.sub(r"""\balt=(?:"[^"]*"|'[^']*')""", "", found["attributes"])
            numbers = tuple(float(one["number"]) for one in _NAMED.finditer(attributes)) or numbers_in(attributes)
            tag = "point"
        else:
            numbers, tag = numbers_in(_KEY.sub("", found["inner"])), found["tag"]
        size = 4 if tag.endswith("box") else 2
        if len(numbers) % size or (tag.startswith("poly") and len(numbers) < 6):
            items.append(UNCLEAR)
        elif tag.startswith("poly"):
            items.append(Item((), polygons=(numbers,)))
        else:
            items += [Item(run, named_axes=bool(found["attributes"])) for run in in_runs(numbers, size)]
    return items


def _lists(text: str) -> list[_NumberList]:
    """The bracketed lists of numbers, but for sizes and those that the text rejects."""
    found = []
    for match in _LIST.finditer(text):
        before = text[max(0, match.start() - 40) : match.start()]
        if _SAYS_SIZE.search(before) or _SAYS_NOT.search(before):
            continue
        numbers = numbers_in(_KEY.sub("", match[1]))
        named = _named(match[1]) if len(_NAMED.findall(match[1])) == len(numbers) else []
        if len(named) == 1:
            found.append(_NumberList(named[0].numbers, *match.span(), named_axes=True))
        else:
            found.append(_NumberList(numbers, *match.span()))
    return found


def _bracketed(text: str, says_corners: bool) -> list[Item]:
    """The shapes that lists of numbers in brackets make."""
    lists = _lists(text)
    pairs = [found for found in lists if len(found.numbers) == 2]
    items: list[Item] = []
    label, end = None, 0
    for found in lists:
        # A server that strips the tags leaves the label hard against its list: cat[[1, 2, 3, 4], [5, 6, 7, 8]]
        between = text[end : found.start]
        if re.search(r"\w", between):
            glued = re.search(r"(?:^|[\n,;.:])\W*([^\n,;.:\[\]<>]{0,99}\w)\[$", between[-200:])
            label = glued[1] if glued else None
        end = found.end
        if len(found.numbers) == 4:
            items.append(Item(found.numbers, label, named_axes=found.named_axes))
        elif len(found.numbers) >= 6 and len(found.numbers) % 2 == 0 and _SAYS_POLYGON.search(text):
            items.append(Item((), polygons=(found.numbers,)))
        elif len(found.numbers) > 2:
            items.append(UNCLEAR)
    if all(item == UNCLEAR for item in items):
        return items + _from_pairs(text, pairs, says_corners)
    # Beside a box, a pair is mostly one of its corners again, unless the text calls it a point.
    called = [pair for pair in pairs if _is_called_a_point(text, pair)]
    return items + [Item(pair.numbers, named_axes=pair.named_axes) for pair in called]


def _is_called_a_point(text: str, pair: _NumberList) -> bool:
    before = re.split(r"[\])\n]", text[max(0, pair.start - 60) : pair.start])[-1]
    return bool(_SAYS_POINT.search(before)) and not _SAYS_CORNERS.search(f"{before}(")


def _from_pairs(text: str, pairs: list[_NumberList], says_corners: bool) -> list[Item]:
    """Pairs are points, unless the text makes corners or a polygon of them."""
    points = [Item(pair.numbers, named_axes=pair.named_axes) for pair in pairs]
    if len(pairs) > 2 and _SAYS_POLYGON.search(text):
        return [Item((), polygons=(tuple(number for pair in pairs for number in pair.numbers),))]
    if says_corners:
        corners = [point for point, pair in zip(points, pairs, strict=True) if not _is_called_a_point(text, pair)]
        if corners and len(corners) % 2 == 0:
            return _from_corners(corners) + [point for point in points if point not in corners]
    if not pairs or len(pairs) % 2 or (_SAYS_POINT.search(text) and not _SAYS_BOX.search(text)):
        return points
    links = [text[first.end : second.start] for first, second in pairwise(pairs)]
    are_joined = [re.fullmatch(r"\s*(?:,|to|-)\s*", link) is not None for link in links]
    is_two_by_two = are_joined == [at % 2 == 0 for at in range(len(links))]
    boxes = _joined(points)
    runs_down_and_right = all(box.numbers[0] < box.numbers[2] and box.numbers[1] < box.numbers[3] for box in boxes)
    if _SAYS_BOX.search(text) and (is_two_by_two or len(pairs) == 2):
        return boxes
    return [replace(box, may_be_points=True) for box in boxes] if is_two_by_two and runs_down_and_right else points


def _joined(corners: list[Item]) -> list[Item]:
    """A box from each two corners."""
    return [
        replace(first, numbers=first.numbers + second.numbers)
        for first, second in zip(corners[::2], corners[1::2], strict=True)
    ]


def _from_corners(corners: list[Item]) -> list[Item]:
    """Two corners make a box, and so do all four of one rectangle."""
    xs, ys = ({corner.numbers[axis] for corner in corners} for axis in (0, 1))
    if len(set(corners)) == 4 and len(xs) == len(ys) == 2:
        return [replace(corners[0], numbers=(min(xs), min(ys), max(xs), max(ys)))]
    return _joined(corners)


def _named(text: str) -> list[Item]:
    """Values such as x1=50 or top: 20."""
    values: dict[str, list[float]] = {"x": [], "y": [], "w": [], "h": []}
    suffixes = set()
    for found in _NAMED.finditer(text):
        axis = found["axis"].lower()
        values[_AXES.get(axis, axis)].append(float(found["number"]))
        suffixes.add((found["suffix"] or "").lower() if axis in "xy" else "edge")
    xs, ys, widths, heights = values.values()
    if len(xs) != len(ys):
        return []
    if len(xs) == len(widths) == len(heights):
        return [Item((x, y, x + w, y + h), named_axes=True) for x, y, w, h in zip(xs, ys, widths, heights, strict=True)]
    points = [Item(point, named_axes=True) for point in zip(xs, ys, strict=True)]
    if len(points) % 2:
        return points
    if suffixes & {"min", "max", "edge"} or _SAYS_CORNERS.search(text):
        return _joined(points)
    is_numbered_as_corners = suffixes in ({"1", "2"}, {"0", "1"})
    return _joined(points) if is_numbered_as_corners and not _SAYS_POINT.search(text) else points


def _bare(text: str) -> list[Item]:
    """Shapes in numbers with only commas or spaces between, which is what is left when a server strips the tags."""
    if sum(map(text.count, "[(")) > sum(map(text.count, "])")):
        return []  # A bracket never closed, so its last number may be cut short.
    items: list[Item] = []
    has_words = re.search("[a-z]{2}", text, re.IGNORECASE) is not None
    for found in _BARE_RUN.finditer(text):
        numbers, before = numbers_in(found[0]), text[max(0, found.start() - 60) : found.start()]
        is_announced = re.search(r"(?:^|\n|[:={]|\b(?:box|coordinates)(?: is| are)?)[\s*`$]*$", before) is not None
        ends_line = re.compile(r"[ .*`$}]*(?:\n|$|<)").match(text, found.end()) is not None
        is_a_point = len(numbers) == 2 and not has_words
        if is_a_point or (len(numbers) == 4 and (is_announced or (ends_line and "," not in found[0]))):
            items.append(Item(numbers))
        elif len(numbers) % 4 == 0 and ends_line and not re.search(r", ?[\d.]+,", found[0]):
            items += map(Item, in_runs(numbers, 4))
        elif len(numbers) > 2 and is_announced:
            items.append(UNCLEAR)
    return items
