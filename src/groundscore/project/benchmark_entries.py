"""From the project file's entries to its benchmarks: one for each split, and subsets with what they inherit."""

from collections.abc import Mapping
from typing import Any

from groundscore.core.errors import InputError, unknown
from groundscore.schemas.names import SQL_TABLES, view_name
from groundscore.schemas.settings import BenchmarkSettings

# All other keys say how the files are read and scored, which is the parent's business.
_KEYS_OF_A_SUBSET = {"parent", "where", "exclude", "tags", "metrics", "by", "display"}
_NOT_INHERITED = ("where", "exclude", "tags", "display")

Benchmarks = dict[str, BenchmarkSettings]


def expand_benchmarks(entries: Mapping[str, BenchmarkSettings], shown: str) -> tuple[Benchmarks, dict[str, str]]:
    """The benchmarks by name, and the name of each one's entry. `shown` names the project file."""
    for entry, settings in entries.items():
        _check_keys(settings, f"{shown}: [benchmarks.{entry}]")
    benchmarks: Benchmarks = {}
    entry_of: dict[str, str] = {}
    views = dict.fromkeys(SQL_TABLES, "one of groundscore's tables")
    for entry in entries:
        for name, settings in _benchmarks_of([entry], entries, shown).items():
            view = view_name(name).lower()
            if view in views or not view:
                raise InputError(
                    f'{shown}: the benchmark "{name}" would get the SQL name "{view}", which is that of '
                    f"{views.get(view, 'nothing')}. Rename it."
                )
            views[view] = f'the benchmark "{name}"'
            benchmarks[name], entry_of[name] = _with_split_in_paths(settings, f"{shown}: [benchmarks.{entry}]"), entry
    return benchmarks, entry_of


def _check_keys(settings: BenchmarkSettings, where: str) -> None:
    for key in ("exclude", "tags", "where"):
        if (value := getattr(settings, key)) is not None and not value.strip():
            raise InputError(f"{where}: `{key}` is empty. Fill it in, or remove it.")
    if settings.parent is not None:
        if stray := sorted(settings.model_fields_set - _KEYS_OF_A_SUBSET):
            raise InputError(f"{where}: a subset takes its `{stray[0]}` from {settings.parent}. Remove it here.")
    elif settings.where is not None:
        raise InputError(f"{where}: `where` chooses among the samples of another benchmark. Name that with `from`.")
    elif "path" not in settings.model_fields_set:
        raise InputError(f"{where} needs `path`.")


def _benchmarks_of(chain: list[str], entries: Mapping[str, BenchmarkSettings], shown: str) -> Benchmarks:
    """Those that the last entry of `chain` makes. The earlier entries are the subsets that led to it."""
    entry, settings = chain[-1], entries[chain[-1]]
    if settings.parent is None:
        split_of_name: dict[str, Any] = {entry: settings.split or None}
        if settings.split and isinstance(settings.split, list):
            split_of_name = {f"{entry}_{split}": split for split in settings.split}
        return {name: settings.model_copy(update={"split": split}) for name, split in split_of_name.items()}

    parents = _parents(settings.parent, chain, entries, shown)
    own = {key: getattr(settings, key) for key in (*settings.model_fields_set, *_NOT_INHERITED)}
    # A subset of an entry with several splits has the same splits.
    return {
        entry + name.removeprefix(settings.parent): parent.model_copy(update=own | {"parent": name})
        for name, parent in parents.items()
    }


def _parents(named: str, chain: list[str], entries: Mapping[str, BenchmarkSettings], shown: str) -> Benchmarks:
    """What `from` names: all benchmarks of an entry, or one split such as `refcoco_val`."""
    if named in chain:
        circle = chain[chain.index(named) :]
        what = f"{', '.join(circle)} are subsets of each other" if len(circle) > 1 else f"{named} is a subset of itself"
        raise InputError(f"{shown}: {what}. Break the circle.")
    if named in entries:
        return _benchmarks_of([*chain, named], entries, shown)
    for entry in entries:
        if named.startswith(f"{entry}_") and entry not in chain:
            splits = _benchmarks_of([*chain, entry], entries, shown)
            if named in splits:
                return {named: splits[named]}
    known = [entry for entry in entries if entry not in chain]
    for entry, settings in entries.items():
        if isinstance(settings.split, list):
            known += [f"{entry}_{split}" for split in settings.split]
    raise unknown("benchmark", named, known, where=f"{shown}: benchmarks.{chain[-1]}.from")


def _with_split_in_paths(settings: BenchmarkSettings, where: str) -> BenchmarkSettings:
    filled = {}
    for key in ("exclude", "tags"):
        if "{split}" in (path := getattr(settings, key) or ""):
            if not isinstance(settings.split, str):
                raise InputError(f"{where}: its `{key}` holds {{split}}, but it has no `split`. Name the file in full.")
            filled[key] = path.replace("{split}", settings.split)
    return settings.model_copy(update=filled)
