"""Which prediction file a subset reads, and whose stored rows it takes once that file is gone."""

from dataclasses import replace

from groundscore.files.inputs import Files
from groundscore.project.project import Project
from groundscore.project.setting_digests import portable
from groundscore.project.units import Unit, names_something
from groundscore.store.manifest import Manifest, UnitRecord


def with_its_file(project: Project, head: Manifest, unit: Unit) -> Unit:
    """A file that is gone, but whose rows are stored, still comes before the file of a benchmark further up."""
    files = Files(project.root)
    for path in unit.possible_paths:
        candidate = replace(unit, settings=unit.settings.model_copy(update={"path": path}))
        if names_something(files, files.absolute(path)) or _records_of_its_file(project, head, candidate):
            return candidate
    return unit


def _records_of_its_file(project: Project, head: Manifest, unit: Unit) -> list[UnitRecord]:
    """Those of the unit's model that were read from its file, from the benchmark with the most samples down."""
    path = portable(project, unit.settings.path)
    records = (head.unit(name, unit.model) for name in reversed(project.ancestry(unit.benchmark)))
    return [record for record in records if record and record.reading and record.reading.path == path]


def stored_copy(project: Project, head: Manifest, unit: Unit) -> UnitRecord | None:
    """The record that stands in for the unit's file: a parent's, which has more rows, unless its own fits better."""

    def fit(record: UnitRecord) -> tuple[bool, float]:
        assert record.reading is not None
        return record.reading.options == unit.settings.reading().declared(), record.reading.modified

    best = max(_records_of_its_file(project, head, unit), key=fit, default=None)
    return best or head.unit(unit.benchmark, unit.model)


def shares_with_its_parent(head: Manifest, benchmark: str, model: str) -> bool:
    """Whether a stored unit's predictions came from the same file, or the same replies, as its parent's."""
    samples = head.benchmarks.get(benchmark)
    own, parents = head.unit(benchmark, model), head.unit(samples.parent, model) if samples else None
    if own is None or parents is None:
        return False
    if own.reading and parents.reading:
        return own.reading.path == parents.reading.path
    return own.journal is not None and own.journal == parents.journal
