"""Reading what `--columns` says, as in `refcoco:ciou,lensbench[domain=aerial]:giou+ciou`."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from groundscore.core.errors import InputError

_FORM = "Write BENCHMARK:METRIC, BENCHMARK:METRIC+METRIC or BENCHMARK[TAG=VALUE]:METRIC"
# A quote counts only at the start of a value, so that `label=men's shoe` needs none.
_QUOTED = r"""=\s*(?:"[^"]*"|'[^']*')"""
_IN_BRACKETS = rf"(?:{_QUOTED}|[^\[\]])*+"
_COLUMN = re.compile(rf"(?:\[{_IN_BRACKETS}\]|[^,])+")
_AFTER_THE_NAME = re.compile(rf"\s*(?:\[(?P<tags>{_IN_BRACKETS})\])?\s*(?::(?P<metrics>[^\[\]]*))?")
_TAG = re.compile(rf"(?:{_QUOTED}|[^,])+")


@dataclass(frozen=True, kw_only=True)
class ColumnSpec:
    """One item of `--columns`, which may stand for several columns."""

    text: str  # As it was given.
    benchmark: str  # A name, an entry with several splits, or a glob.
    tags: dict[str, str | None]  # Each tag's value, or None for a column for each of its values.
    metrics: list[str]  # If there are none, the benchmark's headline metrics.


def parse_columns(given: Iterable[str], benchmarks: Collection[str]) -> list[ColumnSpec]:
    """`benchmarks` are the known names, which may themselves hold a colon or a bracket."""
    texts = []
    for item in given:
        texts += [item] if item in benchmarks else [text.strip() for text in _COLUMN.findall(item) if text.strip()]
    if not texts:
        raise InputError(f"no column is named. {_FORM}.")
    return [_parse(text, benchmarks) for text in texts]


def _parse(text: str, benchmarks: Collection[str]) -> ColumnSpec:
    fitting = [name for name in benchmarks if text.startswith(name) and _AFTER_THE_NAME.fullmatch(text, len(name))]
    name = max(fitting, key=len, default=re.split(r"[\[:]", text)[0])
    rest = _AFTER_THE_NAME.fullmatch(text, len(name))
    if rest is None or not name:
        raise InputError(f'the column "{text}" cannot be read. {_FORM}.')
    metrics = [] if rest["metrics"] is None else [metric.strip() for metric in rest["metrics"].split("+")]
    if not all(metrics):
        raise InputError(f'the column "{text}" lacks the name of a metric. {_FORM}.')
    tags = {} if rest["tags"] is None else _tags(rest["tags"], text)
    return ColumnSpec(text=text, benchmark=name.strip(), tags=tags, metrics=metrics)


def _tags(inside: str, column: str) -> dict[str, str | None]:
    tags: dict[str, str | None] = {}
    for item in _TAG.findall(inside) or [""]:
        tag, equals, value = (part.strip() for part in item.partition("="))
        if not tag:
            raise InputError(f'the column "{column}" lacks the name of a tag. {_FORM}.')
        if tag.lower() in map(str.lower, tags):
            raise InputError(
                f'the column "{column}" names {tag} twice. Give each value a column of its own, '
                f"or write [{tag}] for all of them."
            )
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        tags[tag] = (value[1:-1] if is_quoted else value) if equals else None
    return tags
