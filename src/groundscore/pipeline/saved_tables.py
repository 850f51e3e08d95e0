"""Keeping the files of the project's `[tables]` up to date. While they are, no heavy library is imported."""

import os
from contextlib import suppress

import msgspec

from groundscore.core.errors import GroundscoreError, InputError, first_few
from groundscore.core.hashing import digest, digest_bytes
from groundscore.files import paths
from groundscore.files.inputs import Files, InputStamps
from groundscore.pipeline import table_files
from groundscore.pipeline.outcome import RunOutcome, labelled
from groundscore.project.fingerprints import source_digest
from groundscore.project.survey import Scope, Survey, take_survey
from groundscore.store.manifest import Manifest

_RECORDS = "saved-tables.json"
# Several checkouts may share a store, and each has the file as of its own last run.
_VERSIONS_REMEMBERED = 20


class _Made(msgspec.Struct, kw_only=True):
    """What a table was last made from, and what came of it."""

    key: str
    benchmarks: list[str]  # Those whose results it shows.
    trusted: list[tuple[str, str]] = []  # The benchmark and the model of each result that it presents as final.
    inputs: InputStamps  # Its files of ids and of metrics.
    contents: dict[str, str]  # The digest of what each of its files should hold.


class _Records(msgspec.Struct):
    tables: dict[str, _Made] = {}
    written: dict[str, list[str]] = {}  # For each file, the digests of what was written there.


def refresh_saved_tables(survey: Survey, outcome: RunOutcome) -> None:
    """`survey` is the one that the run began with.

    A table that cannot be made, or would show a result that is out of date, is a warning. It leaves its files and all
    other tables alone.
    """
    tables = survey.project.settings.tables
    if not tables or not (head := survey.store.head()).benchmarks:
        return
    refresh = _Refresh(survey, head, outcome)
    for name in tables:
        try:
            refresh.table(name)
        except Exception as error:
            outcome.warnings.append(str(labelled(f"[tables.{name}] is not refreshed", error)))
    outcome.warnings = list(dict.fromkeys(outcome.warnings))
    with suppress(OSError):  # Without the records, the next run only makes the tables again.
        refresh.save_records()


class _Refresh:
    def __init__(self, survey: Survey, head: Manifest, outcome: RunOutcome) -> None:
        self._project, self._store, self._head, self._outcome = survey.project, survey.store, head, outcome
        self._is_all_current = survey.found_all_current
        self._stored = self._store.get_file(_RECORDS) or b""
        self._records = _Records()
        with suppress(msgspec.DecodeError):
            self._records = msgspec.json.decode(self._stored, type=_Records)
        self._owners: dict[str, str] = {}

    def save_records(self) -> None:
        if (encoded := msgspec.json.encode(self._records)) != self._stored:
            self._store.put_file(_RECORDS, encoded)

    def table(self, name: str) -> None:
        files = table_files.table_files(self._project, name)
        for file in files:
            if (owner := self._owners.setdefault(os.path.realpath(file), name)) != name:
                raise InputError(f"{paths.shown(file)} is the file of [tables.{owner}]. Give it another `to`.")
        made = self._records.tables.get(name)
        is_current = made is not None and made.key == self._key(name, made.benchmarks)
        if made and is_current and Files(self._project.root).first_change(made.inputs) is None:
            self._require_current(made.trusted)
            behind = [file for file in files if not self._holds(file, made.contents.get(self._portable(file)))]
            files_to_write = [file for file in behind if self._may_replace(file)]
            if not files_to_write:
                return
        self._make(name, files)

    def _require_current(self, results: list[tuple[str, str]]) -> None:
        """A run of part of the project, or one that failed in part, leaves old results beside new ones."""
        if self._is_all_current or not results:
            return
        benchmarks, models = {benchmark for benchmark, _ in results}, {model for _, model in results}
        survey = take_survey(self._project, Scope(benchmarks=list(benchmarks), models=list(models)), self._store)
        not_shown = survey.stale_subjects() - {*results, *((benchmark, None) for benchmark in benchmarks)}
        if stale := survey.out_of_date(not_shown):
            raise GroundscoreError(
                f"it would show results that are out of date: {first_few(stale, 3)}. Run the whole project, and mend "
                "what fails or leave it out of the table."
            )

    def _key(self, name: str, benchmarks: list[str]) -> str:
        """The digest of all that can change the table, apart from the files that it reads."""
        settings, head = self._project.settings, self._head
        table = settings.tables[name]
        # A checkpoint is chosen among the models of all benchmarks.
        used = list(head.benchmarks) if table.best or table.mean_over else benchmarks
        results = {
            benchmark: [record.version, {model: unit.version for model, unit in head.units.get(benchmark, {}).items()}]
            for benchmark, record in head.benchmarks.items()
            if benchmark in used
        }
        return digest(
            table.model_dump(),
            results,
            sorted(head.benchmarks),
            [(benchmark, entry.display) for benchmark, entry in self._project.benchmarks.items()],
            [(model, entry.display) for model, entry in settings.models.items()],
            source_digest(),
        )

    def _portable(self, file: str) -> str:
        return os.path.relpath(file, self._project.root).replace(os.sep, "/")

    def _holds(self, file: str, wanted: str | None) -> bool:
        content = table_files.read_table_file(file)
        return content is not None and digest_bytes(content) == wanted

    def _may_replace(self, file: str) -> bool:
        """If not, it says so."""
        written_before = self._records.written.get(self._portable(file), [])
        if table_files.is_replaceable(table_files.read_table_file(file), table_files.output_of(file), written_before):
            return True
        self._outcome.warnings.append(
            f"{paths.shown(file)} is not refreshed, since groundscore did not write it, or it was edited since. "
            "Move it away, or give the table another `to`."
        )
        return False

    def _make(self, name: str, files: list[str]) -> None:
        from groundscore.reports.paper.main_table import main_table
        from groundscore.reports.render import render_main_table

        # Before they are read, so that a file that changes meanwhile is read again by the next run.
        inputs = self._input_stamps(name)
        table, boards = main_table(self._project, self._project.settings.tables[name], name)
        contents = {}
        for file in files:
            output = table_files.output_of(file)
            contents[file] = table_files.file_content(render_main_table(table, output, for_a_file=True), output)
        benchmarks = [board.benchmark for board in table.boards]
        # Recorded even if it is not written, so that the next run need not make it to find that out.
        self._records.tables[name] = _Made(
            key=self._key(name, benchmarks),
            benchmarks=benchmarks,
            trusted=table.trusted,
            inputs=inputs,
            contents={self._portable(file): digest_bytes(content) for file, content in contents.items()},
        )
        self._require_current(table.trusted)
        for file, content in contents.items():
            self._write(file, content, boards.warnings)

    def _write(self, file: str, content: bytes, warnings: list[str]) -> None:
        """The table's warnings are given only if the file changes."""
        portable, wanted = self._portable(file), digest_bytes(content)
        if not self._holds(file, wanted):
            if not self._may_replace(file):
                return
            table_files.write_table_file(file, content)
            self._outcome.tables.append(file)
            self._outcome.warnings += warnings
        earlier = [one for one in self._records.written.get(portable, []) if one != wanted]
        self._records.written[portable] = [*earlier, wanted][-_VERSIONS_REMEMBERED:]

    def _input_stamps(self, name: str) -> InputStamps:
        """Of the files of ids and of metrics that the table names."""
        from groundscore.files.user_code import UserCode
        from groundscore.project.listed_samples import without_files
        from groundscore.reports.paper.column_specs import parse_columns
        from groundscore.schemas.names import is_own_metric

        table, files = self._project.settings.tables[name], Files(self._project.root)
        specs = parse_columns([*table.columns, *filter(None, [table.on])], self._head.benchmarks)
        # Making the table says what is wrong with any of them.
        for metric in (metric for spec in specs for metric in spec.metrics if is_own_metric(metric)):
            with suppress(GroundscoreError):
                UserCode(metric.partition("@")[0], files, setting="metrics").source_digest()
        with suppress(GroundscoreError):
            for location in without_files(table.where or "true", (), self._project.root).files.values():
                files.digest(location)
        return files.stamps
