"""The names under which a paper shows benchmarks and models."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `score` has no project, and need not load its settings.
    from groundscore.project.project import Project


def entry_and_split(project: "Project", name: str) -> tuple[str, str]:
    """The benchmark's section in the project file, and its split if that section lists several."""
    entry = project.entry_of(name) if name in project.benchmarks else name
    return entry, name.removeprefix(entry).removeprefix("_")


def benchmark_display(project: "Project", name: str) -> str:
    """An entry with several splits gives "RefCOCO testA" for `refcoco_testA`."""
    settings = project.benchmarks.get(name)
    if settings is None or not settings.display:
        return name
    return f"{settings.display} {entry_and_split(project, name)[1]}".strip()


def model_display(project: "Project", model: str) -> str:
    """A variant does not inherit the name, since two rows would then look alike. `lisa/4000` takes that of `lisa`."""
    first, slash, rest = model.partition("/")
    for name, suffix in ((model, ""), (first, slash + rest)):
        entry = project.settings.models.get(name)
        if entry is not None and entry.display:
            return entry.display + suffix
    return model


@dataclass(frozen=True)
class DisplayNames:
    """Without a project, everything keeps its real name."""

    project: "Project | None" = None
    # For the row of a chosen checkpoint, the name of its model. The step is said apart.
    families: Mapping[str, str] = field(default_factory=dict)

    def model(self, name: str) -> str:
        if self.project is None:
            return name
        entry = self.project.settings.models.get(name)
        return model_display(self.project, name if entry and entry.display else self.families.get(name, name))

    def benchmark(self, name: str) -> str:
        return benchmark_display(self.project, name) if self.project else name

    def benchmark_and_split(self, name: str) -> tuple[str, str]:
        """For a header in which "RefCOCO" stands over its splits."""
        if self.project is None or name not in self.project.benchmarks:
            return name, ""
        entry, split = entry_and_split(self.project, name)
        return self.project.benchmarks[name].display or entry, split


REAL_NAMES = DisplayNames()
