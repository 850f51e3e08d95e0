"""Entries without a `kind` that match no model of the inbox, so that their settings apply to nothing."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass

from groundscore.project.project import Project
from groundscore.project.units import Unit

# Nearer than for an error's suggestion, since the model's files may simply not have come yet.
_NEAR = 0.75


@dataclass(frozen=True)
class UnmatchedEntry:
    name: str
    nearest: str | None  # A model of the inbox that has no entry, and a name much like this one.

    @property
    def warning(self) -> str:
        hint = f'Did you mean "{self.nearest}"?' if self.nearest else "That is fine if its files are yet to come."
        return f"[models.{self.name}] has no `kind` and matches no model in the inbox, so it has no effect. {hint}"


def unmatched_entries(project: Project, units: Collection[Unit]) -> list[UnmatchedEntry]:
    """None while the inbox is empty. An entry that another inherits from is in use."""
    settings = project.settings
    models = {unit.model for unit in units if unit.from_inbox}
    parents = {entry.parent for entry in (*settings.models.values(), settings.judge, settings.extractor) if entry}
    names = [name for name in project.inbox_entries() if name not in parents and not _matches(name, models)]
    if not names or not models or project.inbox is None:
        return []
    # A model has no unit if its entry leaves out the benchmarks that it has files for.
    models.update(model for benchmark in project.benchmarks for model in project.inbox.models_on(benchmark))
    return [
        UnmatchedEntry(name, _nearest(name, models, settings.models)) for name in names if not _matches(name, models)
    ]


def _matches(name: str, models: Collection[str]) -> bool:
    """`lisa` is for `lisa/0/500`, and so are `lisa/0` and `lisa/500`, which name rows that are made of it."""
    first, *rest = name.split("/")
    return any(parts[0] == first and set(rest) <= set(parts[1:]) for parts in (model.split("/") for model in models))


def _nearest(name: str, models: Collection[str], entries: Collection[str]) -> str | None:
    """Among names of as many parts. A model with an entry of its own was not meant."""
    shortened = {"/".join(model.split("/")[: name.count("/") + 1]) for model in models}
    by_lower_case = {one.lower(): one for one in sorted(shortened) if one not in entries}
    near = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=_NEAR)
    return by_lower_case[near[0]] if near else None
