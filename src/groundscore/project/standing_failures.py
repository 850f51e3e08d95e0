"""Which recorded failures still stand: those of stale work, where nothing has changed that may have mended them."""

from functools import cache
from typing import Any

from groundscore.core.hashing import digest
from groundscore.project.failures import Failure, Subject
from groundscore.project.fingerprints import source_digest
from groundscore.project.setting_digests import benchmark_settings, unit_settings
from groundscore.project.survey import Survey
from groundscore.project.units import Unit
from groundscore.schemas.names import is_own_metric
from groundscore.store.manifest import BenchmarkRecord


@cache
def _software() -> str:
    """A file that could not be read may only have lacked a plug-in, an extra or an upgrade."""
    from importlib.metadata import distributions

    return digest(source_digest(), sorted({f"{package.name} {package.version}" for package in distributions()}))


def conditions(survey: Survey, name: str, unit: Unit | None, samples: BenchmarkRecord | None) -> str:
    """The digest of all but the input files that could turn a failure into a success."""
    project, entry = survey.project, survey.project.benchmarks[name]
    if unit is None:
        settings: Any = benchmark_settings(project, name)
        if entry.parent is not None:
            parent = survey.store.head().benchmarks.get(entry.parent)
            settings = [settings, parent and parent.version]
        named = [f"format:{entry.format}", f"protocol:{entry.protocol}"]
        named += [f"metric:{one.strip().partition('@')[0]}" for one in entry.metrics if is_own_metric(one)]
    else:
        settings = [unit_settings(project, unit), samples and [samples.content, samples.rules]]
        named = [f"dialect:{unit.settings.dialect}", f"format:{samples and samples.info.format}"]
    return digest(_software(), settings, [survey.fingerprints.current(component) for component in named])


def standing_failures(survey: Survey) -> dict[Subject, Failure]:
    units: dict[Subject, Unit] = {(unit.benchmark, unit.model): unit for unit in survey.units}
    stale = survey.stale_subjects()
    standing = {}
    for subject, failure in survey.recorded.items():
        if subject in survey.absent:
            if failure.messages == [str(survey.absent[subject])]:
                standing[subject] = failure
        elif subject in stale:
            name = failure.benchmark
            now = conditions(survey, name, units.get(subject), survey.head.benchmarks.get(name))
            if failure.still_holds(now, survey.project.root):
                standing[subject] = failure
    return standing


def leave_broken_files_alone(survey: Survey) -> None:
    """For a scheduled run. One run has failed for each; all later ones failing too would hide what else goes wrong."""
    broken = {subject: one for subject, one in standing_failures(survey).items() if one.broken_files is not None}
    for (name, model), failure in broken.items():
        is_read_again = name in survey.stale_benchmarks and (name, None) not in broken
        if model is not None and is_read_again and (name, model) not in survey.absent:
            continue  # The file may fit the new samples.
        parent = survey.project.benchmarks[name].parent
        if model is None and parent in survey.stale_benchmarks and (parent, None) not in broken:
            continue  # The condition may fit the parent's new samples.
        survey.left_alone.add((name, model))
        survey.warnings.append(f"left alone until it changes: {failure.describe()}")
    for name, model in list(survey.stale_units):
        if survey.is_left_alone(name, model):
            del survey.stale_units[name, model]
    for name in list(survey.stale_benchmarks):
        if survey.is_left_alone(name, None):
            del survey.stale_benchmarks[name]
