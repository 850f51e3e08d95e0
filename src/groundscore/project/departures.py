"""What has left the project: benchmarks and units to drop, and the stored predictions that must not go with them.

Where a prediction file is gone, the store holds the only copy of its rows. Those follow a benchmark to a new name, and
outlast its entry until `forget`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from groundscore.core.errors import first_few
from groundscore.files.inputs import Files
from groundscore.project.project import Project
from groundscore.project.setting_digests import has_origin_of
from groundscore.project.shared_files import shares_with_its_parent
from groundscore.project.units import Unit, names_something, selected
from groundscore.store.manifest import Manifest, UnitRecord
from groundscore.store.store import DamagedFile, Store


@dataclass
class Departures:
    renamed: dict[str, str] = field(default_factory=dict)  # A benchmark's stored name -> its new one.
    benchmarks: list[str] = field(default_factory=list)
    units: list[tuple[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.renamed or self.benchmarks or self.units)

    def apply(self, manifest: Manifest) -> None:
        for old, new in self.renamed.items():
            manifest.rename_benchmark(old, new)
        for name in self.benchmarks:
            manifest.benchmarks.pop(name, None)
            manifest.units.pop(name, None)
        for benchmark, model in self.units:
            manifest.units.get(benchmark, {}).pop(model, None)


def find_renames(project: Project, store: Store, head: Manifest) -> dict[str, str]:
    """The benchmarks with irreplaceable predictions that have left the project, and whose files a new one names."""
    renamed: dict[str, str] = {}
    for old, record in head.benchmarks.items():
        if old in project.benchmarks:
            continue
        if any(_is_only_copy(project, store, unit) for unit in head.units.get(old, {}).values()):
            unused = (name for name in project.benchmarks if name not in (*head.benchmarks, *renamed.values()))
            if new := next((name for name in unused if has_origin_of(project, name, record)), None):
                renamed[old] = new
    return renamed


def find_departures(
    project: Project,
    store: Store,
    head: Manifest,
    units: list[Unit],
    *,
    benchmarks: Sequence[str],
    models: Sequence[str],
) -> Departures:
    """`units` are all of the project's. Only the `benchmarks` and `models` that these globs name are dropped."""
    departures, configured = Departures(), {(unit.benchmark, unit.model) for unit in units}
    for name in (name for name in head.benchmarks if selected(name, benchmarks)):
        held = []
        for model, record in head.units.get(name, {}).items():
            if (name, model) in configured:
                continue
            is_only_copy = _is_only_copy(project, store, record) and not shares_with_its_parent(head, name, model)
            is_in_project = (
                project.settings.inbox is not None if record.from_inbox else model in project.settings.models
            )
            if is_only_copy and is_in_project and name not in project.benchmarks:
                held.append(model)
            elif selected(model, models) or name not in project.benchmarks:
                departures.units.append((name, model))
                if is_only_copy:
                    departures.warnings.append(
                        f"{model} on {name} has left the project, so its stored predictions are dropped. "
                        "Their file is gone too."
                    )
        if held:
            departures.warnings.append(
                f"{name} has left the project, but stays in the store for the predictions of {first_few(held)}, whose "
                "files are gone. To use them, bring back its name. "
                f"To drop them: groundscore forget '*' --benchmark {name}"
            )
        elif name not in project.benchmarks:
            departures.benchmarks.append(name)
    return departures


def _is_only_copy(project: Project, store: Store, record: UnitRecord) -> bool:
    """Whether a unit's predictions came from a file that is gone."""
    if record.reading is None:
        return False
    files = Files(project.root)
    if record.reading.path is not None:
        return not names_something(files, files.absolute(record.reading.path))
    # Format 1 recorded only the files that were read, and none once the file was gone.
    try:
        read = store.read_stamps(record.stamps).contents()
    except DamagedFile:
        return True
    return not read or not all(files.is_file(files.absolute(path)) for path in read)
