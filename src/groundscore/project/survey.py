"""What is stale, and why. It compares digests, fingerprints and file stamps alone, so an idle run is quick."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from groundscore.core.errors import InputError, first_few, unknown
from groundscore.core.ordering import natural_key
from groundscore.files import paths
from groundscore.files.inputs import Files, InputStamps, Seen
from groundscore.files.s3_listings import sharing_listings
from groundscore.project import kept_formats
from groundscore.project.departures import Departures, find_departures, find_renames
from groundscore.project.failures import Failure, Subject, read_failures
from groundscore.project.fingerprints import FingerprintCheck
from groundscore.project.project import Project
from groundscore.project.setting_digests import benchmark_settings, made_from, unit_settings
from groundscore.project.shared_files import stored_copy, with_its_file
from groundscore.project.units import Unit, check_globs, has_file, selected
from groundscore.project.unmatched_entries import unmatched_entries
from groundscore.schemas.names import MISSES, UNSCORED
from groundscore.store import integrity
from groundscore.store.journal import Journal, Totals, all_totals
from groundscore.store.manifest import DAMAGED, DataFile, Manifest, UnitRecord
from groundscore.store.store import DamagedFile, Store

_MOST_FILES_REMEMBERED = 300_000
_SEEN_HOLDS_S = 10.0


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Which part of a project a run covers."""

    models: Sequence[str] = ()
    benchmarks: Sequence[str] = ()
    limit: int | None = None
    redo: Sequence[str] = ()
    quiet_s: float = 0.0  # A prediction file must have been left alone for this long.
    scheduled: bool = False  # It refreshes the report.

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise InputError("--limit must be at least 1.")
        for status in self.redo:
            if status not in ("ok", *MISSES, *UNSCORED):
                raise unknown("status", status, ("ok", *MISSES, "unjudged"), where="--redo")


@dataclass
class Survey:
    project: Project
    store: Store
    scope: Scope
    head: Manifest
    fingerprints: FingerprintCheck
    units: list[Unit] = field(default_factory=list)
    stale_benchmarks: dict[str, str] = field(default_factory=dict)  # name -> why
    stale_units: dict[tuple[str, str], str] = field(default_factory=dict)
    departures: Departures = field(default_factory=Departures)
    # Files that were touched but are the same, with their new stamps.
    restamped: dict[DataFile, InputStamps] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # Too slight for every run to repeat, so only `check` says them.
    ignored: list[str] = field(default_factory=list)  # Files in the inbox that are not read.
    absent: dict[Subject, InputError] = field(default_factory=dict)  # Units whose prediction file was never there.
    recorded: dict[Subject, Failure] = field(default_factory=dict)  # The failures of earlier runs.
    left_alone: set[Subject] = field(default_factory=set)  # Those that a scheduled run does not try again.
    # While the survey is taken, one listing serves for all journals. Later ones must be fresh.
    journal_totals: dict[str, Totals] | None = None
    # Input files are looked at once in a run. A later change shows to the next run, since the old stamps stay.
    _changes: dict[DataFile, str | None] = field(default_factory=dict)
    _unchanged: set[str] = field(default_factory=set)  # By digest, as models that see the same images share it.
    _seen: Seen = field(default_factory=Seen)
    _began: float = field(default_factory=time.monotonic)

    @property
    def just_seen(self) -> Seen:
        """Nothing once the run has gone on for a while, since files that were being written may be ready by then."""
        return self._seen if time.monotonic() - self._began < _SEEN_HOLDS_S else Seen()

    @property
    def failures(self) -> list[InputError]:
        return [error for subject, error in self.absent.items() if subject not in self.left_alone]

    @property
    def has_work(self) -> bool:
        return bool(self.stale_benchmarks or self.stale_units)

    @property
    def found_all_current(self) -> bool:
        """Whether it looked at the whole project, and found nothing stale."""
        return not (self.has_work or self.left_alone or self.scope.benchmarks or self.scope.models)

    def _file_change(self, file: DataFile) -> str | None:
        """Says which of the input files that `file` lists has changed. Their digests are remembered on the way."""
        if file not in self._changes:
            try:
                self._changes[file] = self._look_for_change(file)
            except (DamagedFile, InputError) as error:
                return str(error)
        return self._changes[file]

    def _look_for_change(self, file: DataFile) -> str | None:
        stamps, files = self.store.read_stamps(file), Files(self.project.root)
        if file.digest in self._unchanged:
            return None
        change = files.first_change(stamps)
        if len(self._seen.files) < _MOST_FILES_REMEMBERED:
            files.note_in(self._seen)
        if change:
            return change
        if files.stamps == stamps:
            self._unchanged.add(file.digest)
        else:
            self.restamped[file] = files.stamps
        return None

    def why_benchmark(self, name: str, head: Manifest) -> str | None:
        """Why it must be read again; None if it need not."""
        record = head.benchmarks.get(name)
        if record is None:
            return "it is new"
        if record.settings == DAMAGED:
            return "its stored files were damaged"
        if change := self.fingerprints.first_change(record.components):
            return change
        if record.settings != benchmark_settings(self.project, name):
            return "its settings changed"
        parent = self.project.benchmarks[name].parent
        if parent and (self.why_benchmark(parent, head) or head.benchmarks[parent].version != record.parent_version):
            return f"{parent} changed"
        return self._file_change(record.stamps)

    def why_unit(self, unit: Unit, head: Manifest) -> str | None:
        """Why some of its rows may have to be made again; None if none need."""
        record, benchmark = head.unit(unit.benchmark, unit.model), head.benchmarks.get(unit.benchmark)
        if record is None or benchmark is None:
            return "it is new"
        # Whatever else is stale, this spares hashing the model's unchanged weights again.
        file_change = self._file_change(record.stamps)
        if change := self.fingerprints.first_change(record.components):
            return change
        if record.settings != unit_settings(self.project, unit):
            return "its settings changed"
        if record.content != benchmark.content:
            return "the benchmark's samples changed"
        if record.rules != benchmark.rules:
            return "the protocol changed"
        if not benchmark.statistics.items() <= record.statistics.items():
            return "it lacks a statistic"
        if file_change or record.unfinished:
            return file_change or record.unfinished
        if self.scope.redo:
            return f"--redo {', '.join(self.scope.redo)}"
        if self.journal_changed(record):
            return "some of its model's replies were replaced or lost"
        return None

    def journal_changed(self, record: UnitRecord) -> bool:
        """Replies that were only added are to other samples, or to those that the unit still waits for anyway."""
        if record.journal is None:
            return False
        if self.journal_totals is None:
            totals = Journal(self.store, record.journal).totals()
        else:
            totals = self.journal_totals.get(record.journal, Totals.of())
        return totals.rows < record.journal_rows or totals.redone != record.journal_redone

    def needs_predictions(self, unit: Unit, head: Manifest) -> bool:
        """Whether a stale unit's file or model must be looked at again. Otherwise its stored predictions serve."""
        record = head.unit(unit.benchmark, unit.model)
        if record is None or record.made_from != made_from(self.project, unit, head.benchmarks[unit.benchmark]):
            return True
        if self.scope.redo or record.has_unanswered or record.is_only_copy or self.journal_changed(record):
            return True
        return bool(self._file_change(record.stamps) or self.fingerprints.first_change(record.components))

    def stale_subjects(self) -> set[Subject]:
        return {*self.stale_units, *((name, None) for name in self.stale_benchmarks)}

    def is_left_alone(self, benchmark: str, model: str | None) -> bool:
        """A subset waits with its parent."""
        names = self.project.ancestry(benchmark) if benchmark in self.project.benchmarks else [benchmark]
        return any((name, None) in self.left_alone for name in names) or (benchmark, model) in self.left_alone

    def out_of_date(self, apart_from: Collection[Subject], *, with_unfinished: bool = False) -> list[str]:
        """What has changed since it was stored, and why. A benchmark that is set apart takes its units with it."""
        stale = [f"{name} ({why})" for name, why in self.stale_benchmarks.items() if (name, None) not in apart_from]
        for (name, model), why in self.stale_units.items():
            record = self.head.unit(name, model)
            is_apart = (name, model) in apart_from or (name, None) in apart_from
            if not is_apart and (with_unfinished or record is None or why != record.unfinished):
                stale.append(f"{model} on {name} ({why})")
        return stale


def _kept_units(project: Project, head: Manifest, units: list[Unit]) -> list[Unit]:
    """The inbox's models whose files have vanished. They keep their results until `forget`."""
    if project.inbox is None:
        return []
    present = {(unit.benchmark, unit.model) for unit in units}
    kept = []
    for benchmark in project.benchmarks:
        stored = (pair for name in project.ancestry(benchmark) for pair in head.units.get(name, {}).items())
        for model in dict.fromkeys(model for model, record in stored if record.from_inbox):
            if (benchmark, model) not in present:
                kept.append(project.inbox_unit(benchmark, model, project.inbox.captures_of(model)))
    return sorted((unit for unit in kept if unit is not None), key=lambda unit: natural_key(unit.model))


def survey_for_a_run(project: Project, scope: Scope) -> Survey:
    """As `take_survey`, after setting aside whatever is damaged."""
    store, warnings = Store(project.store_url), []
    if store.exists and integrity.seems_damaged(store):
        from groundscore.store.repair import repair

        warnings = repair(store)
    survey = take_survey(project, scope, store)
    survey.warnings += warnings
    return survey


@sharing_listings()
def take_survey(project: Project, scope: Scope, store: Store | None = None) -> Survey:
    store = store or Store(project.store_url)
    head = store.head()
    survey = Survey(project, store, scope, head, FingerprintCheck(store, project.root), warnings=list(project.warnings))
    renamed = find_renames(project, store, head)
    for old, new in renamed.items():
        head.rename_benchmark(old, new)
    if not project.benchmarks and not head.benchmarks:
        raise InputError(f"{project.shown} names no benchmark. Add one: a [benchmarks.NAME] section with a `path`.")
    everything = project.units()
    everything += _kept_units(project, head, everything)
    everything = [with_its_file(project, head, unit) for unit in everything]
    check_globs("benchmark", scope.benchmarks, [*project.benchmarks, *head.benchmarks])
    check_globs("model", scope.models, [*(unit.model for unit in everything), *(m for _, m, _ in head.all_units())])

    def in_scope(benchmark: str, model: str) -> bool:
        return selected(benchmark, scope.benchmarks) and selected(model, scope.models)

    survey.units = _with_answers(survey, [unit for unit in everything if in_scope(unit.benchmark, unit.model)])
    used = {unit.benchmark for unit in survey.units}
    chosen = [
        one for one in project.benchmarks if selected(one, scope.benchmarks) and (one in used or not scope.models)
    ]
    wanted = {name for one in chosen for name in project.ancestry(one)}  # A subset is made from its parent's samples.
    for name in project.parents_first():
        if name in wanted and (why := survey.why_benchmark(name, head)):
            survey.stale_benchmarks[name] = why
        elif name in wanted:
            survey.warnings += kept_formats.standing_warnings(name, head.benchmarks[name])
    if any(record.journal for _, _, record in head.all_units()):
        survey.journal_totals = all_totals(store)
    for unit in survey.units:
        if why := survey.why_unit(unit, head):
            survey.stale_units[unit.benchmark, unit.model] = why
    survey.journal_totals = None

    survey.departures = find_departures(
        project, store, head, everything, benchmarks=scope.benchmarks, models=scope.models
    )
    survey.departures.renamed = renamed
    survey.warnings += survey.departures.warnings
    survey.ignored = project.ignored_files()
    if survey.ignored:
        names = first_few(list(project.benchmarks), 20)
        survey.warnings.append(
            f"{first_few(survey.ignored)}: in the inbox, but not read. It takes {project.settings.inbox}, for {names}. "
            "Rename such files, or change `inbox`."
        )
    for entry in unmatched_entries(project, everything):
        if entry.nearest:
            survey.warnings.append(entry.warning)
        else:
            survey.doubts.append(entry.warning)
    survey.recorded = read_failures(store) if store.exists else {}
    return survey


def _with_answers(survey: Survey, units: list[Unit]) -> list[Unit]:
    """Without the units that have neither a prediction file nor stored results."""
    files = Files(survey.project.root)
    absent = [unit for unit in units if unit.reads_a_file and not has_file(files, unit)]
    lacking = {(unit.benchmark, unit.model, unit.settings.path) for unit in absent}
    unusable = []
    for unit in absent:
        file = paths.shown(files.absolute(unit.settings.path or ""))
        is_stored = stored_copy(survey.project, survey.head, unit) is not None
        if (survey.project.benchmarks[unit.benchmark].parent, unit.model, unit.settings.path) in lacking:
            if not is_stored:  # What there is to say is said of its parent.
                unusable.append(unit)
            continue
        if is_stored:
            survey.warnings.append(
                f"{file} is gone, so {unit.label} keeps its stored predictions. "
                f"To drop them: groundscore forget {unit.model} --benchmark {unit.benchmark}"
            )
            continue
        unusable.append(unit)
        if any(other.model == unit.model and other not in absent for other in units):
            survey.warnings.append(f"{file} does not exist, so {unit.model} is not scored on {unit.benchmark}.")
        else:
            error = InputError(f"{unit.label}: {file} does not exist. Check its `path`.")
            survey.absent[unit.benchmark, unit.model] = error
    return [unit for unit in units if unit not in unusable]
