"""Which of a model's `benchmarks` and `on` tables speak of one benchmark. What names a parent names its subsets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from groundscore.project.units import selected
from groundscore.schemas.settings import Defaults, ModelKeys, ModelSettings


@dataclass(frozen=True)
class BenchmarkNames:
    # The benchmark, then its parent and so on, each with the name of its entry in the project file.
    entries: Mapping[str, str]

    def depth(self, glob: str) -> int | None:
        """0 if the glob names the benchmark, 1 if its parent, and so on. Of several, the one furthest up counts."""
        names = enumerate(self.entries.items())
        return max((depth for depth, (name, entry) in names if glob == entry or selected(name, [glob])), default=None)

    def is_among(self, globs: Sequence[str]) -> bool:
        return any(self.depth(glob) is not None for glob in globs)

    def overrides(self, entry: Defaults) -> list[ModelKeys]:
        """The entry's `on` tables that apply. A subset has its parent's, and then its own."""
        depths = {glob: depth for glob in entry.on if (depth := self.depth(glob)) is not None}
        return [entry.on[glob] for glob in sorted(depths, key=lambda glob: -depths[glob])]

    def has_figures_of_a_parent(self, lineage: Sequence[ModelSettings]) -> bool:
        """Whether the published figures that a model ends up with are meant for more samples than a subset has."""
        if len(self.entries) == 1:
            return False
        globs = next((entry.benchmarks for entry in reversed(lineage) if entry.benchmarks), ["*"])
        are_own = False
        for entry in lineage:
            if entry.figures:
                are_own = not any(map(self.depth, globs))
            own = [keys for glob, keys in entry.on.items() if self.depth(glob) == 0]
            for keys in self.overrides(entry):
                if keys.figures:
                    are_own = keys in own
        return not are_own
