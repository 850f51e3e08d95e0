"""Reading one of a project's benchmarks, from its files or from its parent. Nothing is written."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from groundscore.core.errors import InputError
from groundscore.files.inputs import Files
from groundscore.files.media import Media
from groundscore.pipeline.stages import upgrades
from groundscore.project import kept_formats
from groundscore.project.fingerprints import source_digest
from groundscore.project.project import Project
from groundscore.project.setting_digests import has_origin_of
from groundscore.project.survey import Survey
from groundscore.schemas.options import TruthOptions
from groundscore.scoring.benchmark import Benchmark
from groundscore.sources.amendments import NotElsewhere, read_amendments
from groundscore.sources.loading import ingest, recognised_format
from groundscore.sources.subsets import subset_of
from groundscore.store.decoded_cache import DecodedCache
from groundscore.store.manifest import Manifest
from groundscore.store.store import DamagedFile, Store
from groundscore.store.stored_benchmarks import load_benchmark, stored_ids


@dataclass
class ReadBenchmark:
    """A benchmark that was read and validated, before anything is written."""

    benchmark: Benchmark
    media: Media
    embedded: set[str]
    warnings: list[str]
    choices_unread: bool = False
    recognised_format: str = ""  # As in `BenchmarkRecord`.
    decoded_cache: DecodedCache | None = None  # For whoever stores the benchmark to save.


def read_benchmark(survey: Survey, name: str, head: Manifest, files: Files | None = None) -> ReadBenchmark:
    """`files` notes what is read, even if that then fails."""
    project = survey.project
    settings, files = project.benchmarks[name], files or Files(project.root)
    options, not_elsewhere = settings.options(), partial(_not_elsewhere, project, survey.store, head, name)
    if settings.parent is not None:
        warnings: list[str] = []
        amendments = read_amendments(files, options, warnings)
        subset = subset_of(_current(survey, settings.parent, head), name, settings.where, options, amendments)
        return ReadBenchmark(subset, Media(files), set(), [*warnings, *amendments.warnings(subset, not_elsewhere)])

    decoded_cache = DecodedCache(survey.store, files, name, None, seen=survey.just_seen.files, code=source_digest)

    def read(options: TruthOptions) -> ReadBenchmark:
        reading = _read(name, settings.path, options, files, not_elsewhere, decoded_cache)
        columns = reading.benchmark.info.implied_choices
        if columns and upgrades.keeps_choices_unread(project, name, head.benchmarks.get(name)):
            options = replace(options, truth_map={**options.truth_map, "choices": ""})
            reading = _read(name, settings.path, options, files, not_elsewhere, decoded_cache)
            reading.warnings.append(upgrades.unread_choices_warning(name, columns))
            reading.choices_unread = True
        return reading

    previous = head.benchmarks.get(name)
    if options.format or previous is None:
        return read(options)
    stored = previous.info.format
    if kept_formats.must_keep_format(name, head):
        recognised = recognised_format(settings.path, options, files)
        if recognised != stored and (kept := _in_stored_format(survey, name, head, recognised, read)):
            return kept
    reading = read(options)
    if reading.benchmark.info.format != stored:
        reading.warnings.append(kept_formats.switched_format_warning(name, stored, reading.benchmark.info.format))
    return reading


def _in_stored_format(
    survey: Survey, name: str, head: Manifest, recognised: str, read: Callable[[TruthOptions], ReadBenchmark]
) -> ReadBenchmark | None:
    """None if its entry now names other files, which have none of the stored samples."""
    previous = head.benchmarks[name]
    has_its_files = has_origin_of(survey.project, name, previous)
    warning = kept_formats.kept_format_warning(name, previous.info.format, recognised)
    try:
        reading = read(replace(survey.project.benchmarks[name].options(), format=previous.info.format))
    except InputError as error:
        if has_its_files:
            raise InputError(f"{error}\n{warning}") from error
        return None
    with suppress(DamagedFile):
        if not has_its_files and (reading.benchmark.rows_of(stored_ids(survey.store, previous)) < 0).all():
            return None
    reading.warnings.append(warning)
    reading.recognised_format = recognised
    return reading


def unreadable_parent(parent: str) -> InputError:
    return InputError(f"it is a subset of {parent}, which could not be read. Mend that first.")


def _read(
    name: str, path: str, options: TruthOptions, files: Files, not_elsewhere: NotElsewhere, decoded_cache: DecodedCache
) -> ReadBenchmark:
    media, embedded, warnings = Media(files), set[str](), list[str]()
    media.decoded = decoded_cache.files
    benchmark = ingest(
        name,
        path,
        options,
        media,
        warnings,
        on_embedded=lambda ref, _: embedded.add(ref),
        for_models=True,
        not_elsewhere=not_elsewhere,
    )
    return ReadBenchmark(benchmark, media, embedded, warnings, decoded_cache=decoded_cache)


def _current(survey: Survey, name: str, head: Manifest) -> Benchmark:
    """A run has stored a parent by now, but `plan` and `check` store nothing."""
    if survey.why_benchmark(name, head):
        return read_benchmark(survey, name, head).benchmark
    return load_benchmark(survey.store, name, head.benchmarks[name], survey.project.root)


def _not_elsewhere(project: Project, store: Store, head: Manifest, name: str, file: str, ids: pl.Series) -> pl.Series:
    """Several splits may share a file of ids. Of those that are new, the last one to be read can tell."""
    for other in project.benchmarks:
        if other != name and file in project.note_files(other) and name not in project.ancestry(other):
            try:
                known = stored_ids(store, head.benchmarks[other])
            except (KeyError, DamagedFile):
                return ids.clear()
            ids = ids.filter(~ids.is_in(known.implode()))
    return ids
