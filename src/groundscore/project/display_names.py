"""The names under which a paper shows benchmarks and models."""

from groundscore.project.project import Project


def benchmark_display(project: Project, name: str) -> str:
    """An entry with several splits gives "RefCOCO testA" for `refcoco_testA`."""
    settings = project.benchmarks.get(name)
    if settings is None or not settings.display:
        return name
    return settings.display if name in project.settings.benchmarks else f"{settings.display} {settings.split}"


def model_display(project: Project, model: str) -> str:
    """A variant does not inherit the name, since two rows would then look alike. `lisa/4000` takes that of `lisa`."""
    first, slash, rest = model.partition("/")
    for name, suffix in ((model, ""), (first, slash + rest)):
        entry = project.settings.models.get(name)
        if entry is not None and entry.display:
            return entry.display + suffix
    return model
