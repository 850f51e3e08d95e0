"""How to read a truth and how to read predictions. `score` and the project file both come down to these."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import Any

from groundscore.core.errors import InputError, excerpt, unknown


@dataclass(frozen=True)
class Option:
    """An option as a message should name it: as a flag of `score`, or as a key of the project file."""

    key: str
    in_project: bool = False

    def __str__(self) -> str:
        return f"`{self.key}`" if self.in_project else "--" + self.key.replace("_", "-")

    def set_to(self, value: str | float) -> str:
        """As in `--boxes xywh`, or `boxes = "xywh"`."""
        return f"{self.key} = {_toml(value)}" if self.in_project else f"{self} {value}"

    def with_entry(self, name: str, value: str) -> str:
        """As in `--map id=name`, or `map = { id = "name" }`."""
        return f"{self.key} = {{ {name} = {_toml(value)} }}" if self.in_project else f"{self} {name}={value}"


def _toml(value: str | float) -> str:
    return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True, kw_only=True)
class _Options:
    # Where the options were given. It changes how messages spell them, and never what is read.
    in_project: bool = field(default=False, compare=False)

    def option(self, key: str) -> Option:
        """One of these options, for a message that tells the user to give it."""
        return Option(key, self.in_project)


@dataclass(frozen=True, kw_only=True)
class TruthOptions(_Options):
    format: str | None = None
    protocol: str | None = None
    set: Mapping[str, Any] = field(default_factory=dict)
    split: str | None = None
    images: str | None = None
    metrics: Sequence[str] = ()
    by: Sequence[str] = ()
    truth_map: Mapping[str, str] = field(default_factory=dict)
    truth_boxes: str | None = None
    truth_threshold: float | None = None
    truth_encoding: str | None = None
    truth_rows: str | None = None
    exclude: str | None = None  # A file of the ids to leave out.
    tags: str | None = None  # A file of further tags.

    def __post_init__(self) -> None:
        _check_threshold(self.truth_threshold, self.option("truth_threshold"))
        _check_encoding(self.truth_encoding, self.option("truth_encoding"))


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(_Options):
    map: Mapping[str, str] = field(default_factory=dict)
    boxes: str | None = None
    dialect: str | None = None
    resize: str | None = None
    frame: str | None = None
    threshold: float | None = None
    encoding: str | None = None
    rows: str | None = None
    max_pixels: int | None = None
    min_pixels: int | None = None
    max_edge: int | None = None
    max_tiles: int | None = None

    def __post_init__(self) -> None:
        _check_choice(self.resize, ("nearest", "bilinear"), self.option("resize"))
        _check_choice(self.frame, ("stretch", "pad-end", "pad-centre"), self.option("frame"))
        _check_threshold(self.threshold, self.option("threshold"))
        if self.min_pixels and self.max_pixels and self.min_pixels > self.max_pixels:
            raise InputError(f"min_pixels ({self.min_pixels}) is above max_pixels ({self.max_pixels}). Swap them.")
        _check_encoding(self.encoding, self.option("encoding"))

    def declared(self) -> dict[str, Any]:
        """The options that were given. They are part of the keys of stored rows."""
        given = {name: value for name, value in asdict(self).items() if value not in (None, {})}
        del given["in_project"]
        return given


def _check_choice(given: str | None, choices: Sequence[str], option: Option) -> None:
    if given is not None and given not in choices:
        raise unknown("value", str(given), choices, where=str(option))


def _check_threshold(given: object, option: Option) -> None:
    if given is not None and not (isinstance(given, Real) and math.isfinite(given)):
        raise InputError(f"{option}: {excerpt(given)} is not a finite number.")


def _check_encoding(name: str | None, option: Option) -> None:
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise InputError(f'{option}: unknown encoding "{name}". Use a name such as gbk, shift_jis or cp1251.') from None


def as_names(value: str | Sequence[str] | None) -> list[str]:
    """Names from a list, from comma-separated text, or from a list of such text."""
    items = [value] if isinstance(value, str) else value or []
    return [name.strip() for item in items for name in str(item).split(",") if name.strip()]


def as_pairs(value: Mapping[str, Any] | str | Sequence[str] | None) -> dict[str, Any]:
    """A mapping from itself, or from NAME=VALUE text."""
    if isinstance(value, Mapping):
        return dict(value)
    pairs = {}
    for item in [value] if isinstance(value, str) else value or []:
        name, equals, given = str(item).partition("=")
        if not equals or not name.strip():
            raise InputError(f'"{item}" should have the form NAME=VALUE.')
        pairs[name.strip()] = given.strip()
    return pairs


def split_options(*, in_project: bool = False, **given: Any) -> tuple[TruthOptions, ReadingOptions]:
    """Sort the options of `score` into those on the truth and those on the predictions."""
    given |= {name: as_pairs(given[name]) for name in ("set", "map", "truth_map")}
    given |= {name: as_names(given[name]) for name in ("metrics", "by")}
    for name in ("images", "exclude", "tags"):
        if not isinstance(given.get(name), str | os.PathLike | None):
            raise InputError(f"`{name}` should be a path, and not {excerpt(given[name])}.")
        if given.get(name):
            given[name] = os.fspath(given[name])
    on_truth = {name: given.pop(name) for name in TruthOptions.__dataclass_fields__ if name in given}
    for limit in ("max_pixels", "min_pixels", "max_edge", "max_tiles"):
        if (most := on_truth["set"].pop(limit, None)) is not None:
            if not str(most).isdecimal() or int(most) < 1:
                raise InputError(f"{limit}={most} should be a positive whole number.")
            given[limit] = int(most)
    return TruthOptions(**on_truth, in_project=in_project), ReadingOptions(**given, in_project=in_project)
