"""Trying a changed `exclude` or `tags` file on the stored samples, so that no note breaks the next run."""

from collections.abc import Mapping
from contextlib import suppress

import polars as pl

from groundscore.core.errors import InputError
from groundscore.files.inputs import Files
from groundscore.project.project import Project
from groundscore.sources.amendments import read_amendments
from groundscore.sources.subsets import chosen_samples
from groundscore.store.store import DamagedFile, Store
from groundscore.store.stored_benchmarks import load_benchmark


def check_next_run(project: Project, key: str, trials: Mapping[str, str]) -> None:
    """`trials` holds, for some benchmarks, the file that would stand under `key`."""
    for root in dict.fromkeys(project.ancestry(name)[-1] for name in trials):
        family = [name for name in project.parents_first() if project.ancestry(name)[-1] == root]
        samples = _stored_samples(project, family)
        if samples is None:
            continue
        for name, problem in _problems(project, family, samples, key, trials).items():
            # What is broken already is no reason to lose a note.
            if name not in _problems(project, family, samples, key, {}):
                raise InputError(f"with this note, the next run would fail for {name}: {problem}")


def _stored_samples(project: Project, family: list[str]) -> pl.DataFrame | None:
    """Those of the family's first benchmark, with the truth's own tags. None if it has never been read."""
    store = Store(project.store_url)
    record = store.head().benchmarks.get(family[0])
    if record is None or record.parent:
        return None
    with suppress(DamagedFile):
        if any(project.benchmarks[name].where for name in family):
            frame = load_benchmark(store, family[0], record, project.root, masks=False).frame
        else:
            frame = pl.DataFrame(store.read_table(record.tags))
        return frame.drop(record.further_tags)
    return None


def _problems(
    project: Project, family: list[str], samples: pl.DataFrame, key: str, trials: Mapping[str, str]
) -> dict[str, InputError]:
    frames: dict[str | None, pl.DataFrame] = {None: samples}
    problems = {}
    for name in family:
        settings = project.benchmarks[name]
        if settings.parent not in frames:
            continue
        if name in trials:
            settings = settings.model_copy(update={key: trials[name]})
        try:
            amendments = read_amendments(Files(project.root), settings.options(), [])
            frame = amendments.joined_to(frames[settings.parent], settings.parent or name)
            frames[name] = frame.filter(chosen_samples(frame, settings.parent or name, settings.where, amendments)[1])
        except InputError as error:
            problems[name] = error
    return problems
