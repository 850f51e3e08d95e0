"""Digests of settings. They cover what changes a result, and leave out names, URLs and the project's folder."""

from typing import Any

from groundscore.core.hashing import digest
from groundscore.files.inputs import Files
from groundscore.project.project import Project
from groundscore.project.units import Unit
from groundscore.schemas.benchmark_info import BenchmarkInfo
from groundscore.schemas.settings import OPERATIONAL_KEYS
from groundscore.store.manifest import BenchmarkRecord


def portable(project: Project, location: str | None) -> str | None:
    """The location from the project's folder, if it lies inside."""
    files = Files(project.root)
    return location and files.portable(files.absolute(location))


def _benchmark_values(project: Project, name: str) -> dict[str, Any]:
    settings = project.benchmarks[name]
    places = {"path": portable(project, settings.path), "images": portable(project, settings.images)}
    places |= {key: portable(project, path) for key in ("exclude", "tags") if (path := getattr(settings, key))}
    return settings.model_dump(exclude_defaults=True, exclude={"display"}) | places


def benchmark_settings(project: Project, name: str) -> str:
    return digest(_benchmark_values(project, name))


def benchmark_origin(project: Project, name: str) -> str:
    settings = project.benchmarks[name]
    if settings.parent is not None:
        return digest(benchmark_origin(project, settings.parent), settings.where, portable(project, settings.exclude))
    return digest(portable(project, settings.path), settings.split)


def has_origin_of(project: Project, name: str, record: BenchmarkRecord) -> bool:
    """Whether an entry of the project names the files that a stored benchmark was read from."""
    if record.origin:
        return record.origin == benchmark_origin(project, name)
    # Format 1 has only the digest of all settings, with two version numbers.
    return record.settings == digest(_benchmark_values(project, name), int(record.components["reader:truth"]), 1)


def _assistants_values(project: Project) -> list[dict[str, Any] | None]:
    """A project without an extractor keeps the digests that it had before there was one."""
    values = {
        role: settings.model_dump(exclude_defaults=True, exclude=OPERATIONAL_KEYS)
        for role, settings in project.assistants.items()
    }
    return [values.get("judge"), values["extractor"]] if project.extractor else [values.get("judge")]


def unit_settings(project: Project, unit: Unit) -> str:
    # Another `python` may have another source for the model's module, which only a look at it can tell.
    settings = unit.settings.model_dump(exclude_defaults=True, exclude=OPERATIONAL_KEYS - {"python"})
    settings["path"] = portable(project, unit.settings.path)
    return digest(settings, unit.from_inbox, *_assistants_values(project))


def reading_settings(project: Project, unit: Unit, info: BenchmarkInfo) -> str:
    """All settings that go into a unit's predictions before they are refined, the benchmark's among them."""
    left_out = {*OPERATIONAL_KEYS, "tags", *(["segmenter"] if unit.uses_a_segmenter else [])}
    settings = unit.settings.model_dump(exclude_defaults=True, exclude=left_out)
    of_benchmark: list[Any] = [info.format, info.protocol_fields.get("rasteriser"), info.categories]
    of_benchmark += info.reading_rules.items()
    return digest(settings | {"path": portable(project, unit.settings.path)}, of_benchmark)


def made_from(project: Project, unit: Unit, benchmark: BenchmarkRecord) -> str:
    parts = [reading_settings(project, unit, benchmark.info), benchmark.content]
    if unit.settings.python is not None:
        parts.append(unit.settings.python)
    return digest(*parts)


def refined_by(project: Project, unit: Unit) -> str:
    segmenter = unit.settings.model_dump(include={"segmenter"}, exclude_defaults=True).get("segmenter")
    return digest(segmenter, *_assistants_values(project))
