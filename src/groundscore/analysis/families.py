"""Which stored models are one model at several values of a tag, such as its checkpoints or its seeds."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from groundscore.core.errors import InputError, first_few
from groundscore.core.ordering import NUMBER, natural_key

_SEPARATORS = "-_./= "


@dataclass(frozen=True)
class Member:
    """A stored model."""

    model: str
    tags: Mapping[str, str]
    # For one from the inbox, the captures that its name is made of.
    captures: Sequence[str] = ()


@dataclass(frozen=True)
class Family:
    """Stored models that differ only in the `varying` tags. One that has none of them is a family of its own."""

    name: str  # No other family or stored model has it.
    varying: tuple[str, ...]
    members: list[Member]  # In the order of those tags' values.


def find_families(members: Sequence[Member], tags: Sequence[str]) -> list[Family]:
    """Group the models whose other tags are equal, and whose names are equal apart from the values of `tags`.

    Where names do not hold those values, the other tags alone decide. Raises `InputError` rather than guess.
    The families come in the order of their first members.
    """
    families = []
    alike: dict[tuple[tuple[str, ...], frozenset[tuple[str, str]]], list[Member]] = {}
    for member in members:
        varying = tuple(tag for tag in tags if tag in member.tags)
        if varying:
            others = frozenset((tag, value) for tag, value in member.tags.items() if tag not in varying)
            alike.setdefault((varying, others), []).append(member)
        else:
            families.append(Family(member.model, (), [member]))
    for (varying, others), group in alike.items():
        for name, relatives in _by_name(group, varying, dict(others)).items():
            families.append(Family(name, varying, _in_order(relatives, varying)))
    places = {member.model: place for place, member in enumerate(members)}
    families.sort(key=lambda family: min(places[member.model] for member in family.members))
    return _with_distinct_names(families)


def _by_name(group: list[Member], varying: Sequence[str], others: Mapping[str, str]) -> dict[str, list[Member]]:
    """Tell apart the models among these, whose other tags are all equal."""
    stems = _shared_stems(group, varying)
    if None not in stems:
        by_stem: dict[str, list[Member]] = {}
        for stem, member in zip(stems, group, strict=True):
            by_stem.setdefault(stem or "", []).append(member)
        return by_stem
    if len(group) == 1:
        return {group[0].model: group}
    if not others or len(set(stems) - {None}) > 1:
        raise _unclear(group, f"their names and tags do not show which differ only in {' and '.join(varying)}")
    return {", ".join(f"{tag}={others[tag]}" for tag in sorted(others)): group}


def _in_order(members: list[Member], varying: Sequence[str]) -> list[Member]:
    by_values: dict[tuple[str, ...], Member] = {}
    for member in members:
        first = by_values.setdefault(tuple(member.tags[tag] for tag in varying), member)
        if first is not member:
            raise _unclear([first, member], f"they seem to be one model, but have the same {' and '.join(varying)}")
    return [by_values[values] for values in sorted(by_values, key=lambda values: list(map(natural_key, values)))]


def _unclear(members: list[Member], why: str) -> InputError:
    return InputError(
        f"{first_few([member.model for member in members])}: {why}. "
        'Give the entries of each model a tag of their own, as in tags = { family = "lisa" }, and run.'
    )


def _shared_stems(group: list[Member], varying: Sequence[str]) -> list[str | None]:
    """Each one's stem. "lisa-2-sam2" has two for the seed 2, and gets the one that its siblings have too."""
    candidates = [_stems(member, varying) for member in group]
    uses = Counter(stem for stems in candidates for stem in stems)
    chosen = []
    for member, stems in zip(group, candidates, strict=True):
        shared = [stem for stem in stems if uses[stem] > 1]
        if len(shared) > 1:
            raise _unclear([member], f"its name fits both {shared[0]} and {shared[1]}")
        chosen.append(next(iter(shared or stems), None))
    return chosen


def _stems(member: Member, varying: Sequence[str]) -> list[str]:
    """What the name may be without the values of these tags; nothing if it does not hold them."""
    stems = [member.model]
    parts = member.model.split("/")
    # They do not fit if the inbox's pattern has changed since the model was stored.
    captures = member.captures if len(member.captures) == len(parts) else ()
    if captures:
        stems = ["/".join(part for capture, part in zip(captures, parts, strict=True) if capture not in varying)]
    for tag in varying:
        if tag not in captures:
            stems = [shorter for stem in stems for shorter in _without_value(stem, tag, member.tags[tag])]
    return list(dict.fromkeys(stems))


def _without_value(name: str, tag: str, value: str) -> list[str]:
    """For the seed 1, "lisa" from "lisa-1", "lisa_seed01" or "lisa-s1". One for each place that may hold it."""
    if NUMBER.fullmatch(value):
        # As a part of a name, "_-1" holds 1 as well as -1.
        found = [match for match in NUMBER.finditer(name) if abs(Decimal(match[0])) == abs(Decimal(value))]
    else:
        found = list(re.finditer(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", name))
    label = re.compile(rf"(?<![a-z])({re.escape(tag)}[-_=]?|{re.escape(tag[:1])})$", re.IGNORECASE)
    # Of the two in "seed2-sam2", the one that the tag's name announces.
    announced = [match for match in found if label.search(name[: match.start()])]
    return [
        (label.sub("", name[: match.start()]).rstrip(_SEPARATORS) + name[match.end() :]).strip(_SEPARATORS)
        for match in reversed(announced or found)
    ]


def _with_distinct_names(families: list[Family]) -> list[Family]:
    """A family whose name is empty or taken is named after its members."""
    uses = Counter(family.name for family in families)
    owners = {member.model: family for family in families for member in family.members}
    named = []
    for family in families:
        is_free = family.name and uses[family.name] == 1 and owners.get(family.name, family) is family
        named.append(family if is_free else replace(family, name=" + ".join(one.model for one in family.members)))
    return named
