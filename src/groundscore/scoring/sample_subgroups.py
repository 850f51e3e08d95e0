"""Finding a subgroup that a paper names among those that a benchmark's samples have."""

from collections.abc import Collection, Mapping, Sequence

from groundscore.core.errors import unknown
from groundscore.scoring.aggregate import number_groups, subgroup_name
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.bins import is_edge

Subgroup = Mapping[str, str | None]
# A paper has words of its own, such as "person" for "people", which are further off than a typo.
_LIKENESS = 0.4


class SampleSubgroups:
    """`groupings` are those of the table at hand, if there is one. Only they say how a number is binned."""

    def __init__(self, benchmark: Benchmark, groupings: Sequence[tuple[str, ...]] = ()) -> None:
        self._benchmark = benchmark
        self._groupings = {frozenset(tags): tags for tags in groupings}
        self._found: dict[tuple[str, ...], list[dict[str, str | None]]] = {}

    def as_samples_spell(self, group: Subgroup) -> dict[str, str | None]:
        """The one subgroup that differs from `group` at most in the case of its values. Otherwise `group` itself."""
        if not group or self._unknown_tags(group):
            return dict(group)
        name = subgroup_name(dict(group)).lower()
        alike = [one for one in self._of_tags(group) if subgroup_name(one).lower() == name]
        return alike[0] if len(alike) == 1 else dict(group)

    def problem(self, group: Subgroup) -> str | None:
        """Why no sample is in this subgroup, with the nearest that has some. None if one is, or may be."""
        if not group:
            return None
        if tags := self._unknown_tags(group):
            return str(unknown("tag", tags[0], self._benchmark.tag_names))
        if group in self._of_tags(group) or self._may_name_a_bin(group):
            return None
        # The values alone, since the tags that all share would make any two look near.
        return str(unknown(",".join(group), _values(group), map(_values, self._of_tags(group)), likeness=_LIKENESS))

    def _unknown_tags(self, group: Subgroup) -> list[str]:
        return [tag for tag in group if tag not in self._benchmark.frame.columns]

    def _may_name_a_bin(self, group: Subgroup) -> bool:
        """Such as "width=under 640", which another table may well have."""
        if frozenset(group) in self._groupings:
            return False
        frame = self._benchmark.frame
        return any(frame[tag].dtype.is_numeric() and not is_edge(value or "") for tag, value in group.items())

    def _of_tags(self, tags: Collection[str]) -> list[dict[str, str | None]]:
        """The samples' subgroups, with their tags in this order."""
        key = tuple(tags)
        if key not in self._found:
            groups = number_groups(self._benchmark.frame, self._groupings.get(frozenset(key), key))[1]
            self._found[key] = [{tag: group[tag] for tag in key} for group in groups]
        return self._found[key]


def _values(group: Subgroup) -> str:
    return ",".join(value or "" for value in group.values())
