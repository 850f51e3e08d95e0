"""Trying a changed `exclude` or `tags` file on the stored samples, so that no note breaks the next run."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
import polars as pl

from groundscore.core.errors import InputError
from groundscore.files.inputs import Files
from groundscore.project.project import Project
from groundscore.schemas.benchmark_info import BenchmarkInfo
from groundscore.schemas.names import is_own_metric
from groundscore.schemas.settings import BenchmarkSettings
from groundscore.scoring.benchmark import DESCRIBING_COLUMNS, Benchmark
from groundscore.scoring.choosing import chosen_groupings, chosen_metrics
from groundscore.sources.amendments import read_amendments
from groundscore.sources.subsets import chosen_samples
from groundscore.store.store import DamagedFile, Store
from groundscore.store.stored_benchmarks import load_benchmark


def check_next_run(project: Project, key: str, trials: Mapping[str, str]) -> None:
    """`trials` holds, for some benchmarks, the file that would stand under `key`."""
    for root in dict.fromkeys(project.ancestry(name)[-1] for name in trials):
        family = [name for name in project.parents_first() if project.ancestry(name)[-1] == root]
        stored = _stored_root(project, family)
        if stored is None:
            continue
        for name, problem in _problems(project, family, stored, key, trials).items():
            # What is broken already is no reason to lose a note.
            if name not in _problems(project, family, stored, key, {}):
                raise InputError(f"with this note, the next run would fail for {name}: {problem}")


class _StoredRoot(NamedTuple):
    """A family's first benchmark, as the store has it."""

    info: BenchmarkInfo
    samples: pl.DataFrame  # With the truth's own tags. They have the describing columns only if those are needed.


def _stored_root(project: Project, family: list[str]) -> _StoredRoot | None:
    """None if it has never been read."""
    store = Store(project.store_url)
    record = store.head().benchmarks.get(family[0])
    if record is None or record.parent:
        return None
    with suppress(DamagedFile):
        entries = [project.benchmarks[name] for name in family]
        if any(entry.where or _choices_may_use_tags(entry) for entry in entries):
            frame = load_benchmark(store, family[0], record, project.root, masks=False).frame
        else:
            frame = pl.DataFrame(store.read_table(record.tags))
        return _StoredRoot(record.info, frame.drop(record.further_tags))
    return None


def _choices_may_use_tags(settings: BenchmarkSettings) -> bool:
    return bool(settings.by) or any(map(is_own_metric, settings.metrics))


def _try_choices(project: Project, name: str, info: BenchmarkInfo, frame: pl.DataFrame) -> None:
    """Bins, and a metric of the project's, may need a tag to stay a number."""
    options = project.benchmarks[name].options()
    benchmark = Benchmark(
        name=name,
        info=msgspec.structs.replace(info, metrics=list(options.metrics), by=list(options.by)),
        samples=frame.select(DESCRIBING_COLUMNS).to_arrow(),
        tags=frame.drop(DESCRIBING_COLUMNS[1:]),
        folder=project.root,
    )
    chosen_metrics(benchmark)
    chosen_groupings(benchmark)


def _problems(
    project: Project, family: list[str], stored: _StoredRoot, key: str, trials: Mapping[str, str]
) -> dict[str, InputError]:
    frames: dict[str | None, pl.DataFrame] = {None: stored.samples}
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
            if _choices_may_use_tags(settings):
                _try_choices(project, name, stored.info, frames[name])
        except InputError as error:
            problems[name] = error
    return problems
