"""The manifest: the current files of each benchmark and each unit, and what they were made from."""

from collections.abc import Iterator
from typing import Any

import msgspec

from groundscore.core.hashing import digest
from groundscore.schemas.benchmark_info import BenchmarkInfo

# In place of the digest of a benchmark's settings: its stored files cannot be reused.
DAMAGED = "damaged"


class DataFile(msgspec.Struct, frozen=True):
    path: str
    digest: str
    size: int
    written_ns: int = 0  # A local file's modification time, which shows cheaply whether it was disturbed.


class BenchmarkRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    info: BenchmarkInfo
    size: int
    samples: list[DataFile]
    tags: DataFile
    left_out: DataFile | None = None  # The samples that are excluded, or that a subset lacks.
    further_tags: list[str] = []  # The tags that were joined from a file of the user's.
    parent: str = ""  # The benchmark that it is a subset of,
    parent_version: str = ""  # and that one's `version` at the time.

    settings: str  # The digest of its project entry.
    origin: str = ""  # The digest of its path and split, by which it is known under a new name.
    stamps: DataFile  # The files that were read for it.
    components: dict[str, str]  # The fingerprint of each component that it uses.

    content: str  # The digest of its samples' ids, truth and inputs.
    tag_content: str  # The digest of their order, tags and clusters.
    rules: str  # The digest of all that can change a score, but for the samples and the statistics.
    statistics: dict[str, str]  # The fingerprint of each statistic that its units should have.
    added_columns: dict[str, str] = {}  # The SQL type of each column of those that are not built in.

    # Whether a segmenter, a judge and an extractor could have anything to do. Format 1 does not say.
    has_masks: bool = True
    has_open_questions: bool = True
    has_worded_tasks: bool = True

    choices_unread: bool = False  # Its `implied_choices` are left as tags, as the first release left them.
    recognised_format: str = ""  # What its files fit, if it keeps its stored format so that no model is asked again.
    reworded_at: float = 0.0  # When its files last changed the question of a sample that was there before.

    @property
    def version(self) -> str:
        """Changes whenever a published table would."""
        info = msgspec.to_builtins(self.info)
        parts = [self.content, self.tag_content, info, self.rules, self.statistics, self.components]
        if self.left_out is not None:
            parts.append(self.left_out.digest)
        return digest(*parts)

    def sample_files(self) -> list[DataFile]:
        return [*self.samples, self.tags, *([self.left_out] if self.left_out else [])]


class PredictionPart(msgspec.Struct, frozen=True, omit_defaults=True):
    """Some of a unit's predictions. A sample's row in a later part replaces earlier ones."""

    rows: int
    values: DataFile
    masks: DataFile  # Row for row with `values`, but apart, so that tables need not read them.
    keys: DataFile | None = None  # Where the rows' keys are, if not among `values`.

    def files(self) -> list[DataFile]:
        return [self.values, self.masks, *([self.keys] if self.keys else [])]


class ScorePart(msgspec.Struct, frozen=True):
    """Some of a unit's scores. Each row names the prediction and the truth that it compares by their keys."""

    rows: int
    file: DataFile


class Reading(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a prediction file was last read. Once it is gone, its stored rows count only as long as this holds."""

    path: str | None = None
    # These three are None where format 1 does not show them.
    options: dict[str, Any] | None = None
    rasteriser: str | None = None
    categories: str | None = None  # The digest of the benchmark's classes by id.
    rules: dict[str, Any] = {}  # The benchmark's `reading_rules`.
    components: dict[str, str] = {}
    knows_mask_forms: bool = False  # Format 1 has no column `mask_form`.
    modified: float = 0.0  # When the file was last written, if that is known.


class UnitRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The results of one model on one benchmark."""

    kind: str
    tags: dict[str, str] = {}
    from_inbox: bool = False
    settings: str  # The digest of the model's settings for this benchmark.
    stamps: DataFile  # The files that were read for it.
    components: dict[str, str]  # The fingerprint of each component that its predictions came through.

    predictions: list[PredictionPart] = []
    content: str  # The benchmark's `content` when they were made.
    reading: Reading | None = None  # For predictions from a file.
    is_only_copy: bool = False  # That file was gone, so no prediction may be dropped, even of a sample that has left.
    holds_left_out: bool = False  # It has rows from that file for samples that are left out, which may come back.
    journal: str | None = None  # For predictions from calls.
    journal_rows: int = 0  # That journal's totals when they were made.
    journal_redone: int = 0
    has_unanswered: bool = False  # Some sample waits for a call, or for another attempt at one.
    written_off: int = 0  # Samples whose call failed, and which only `--redo` asks again.
    # Digests that say whether a stage must run again, given the same files and components. Empty if it must.
    made_from: str = ""
    refined_by: str = ""
    # The benchmark's `questions` and `reworded_at` when the prediction file was last new.
    answered: tuple[str, float] = ("", 0.0)

    scores: list[ScorePart] = []
    rules: str  # The benchmark's `rules` when they were computed.
    statistics: dict[str, str]  # The fingerprint of each statistic that they hold.

    unfinished: str | None = None  # Why the next run has work to do even if nothing changes.
    signature_fields: dict[str, str] = {}  # Additions to the signature, such as the judge.
    about: dict[str, Any] = {}  # What tables say of the model: its strategy, or a published model's figures.

    @property
    def is_published(self) -> bool:
        """It has a paper's figures, and no samples."""
        return "figures" in self.about

    @property
    def keeps_every_prediction(self) -> bool:
        return self.is_only_copy or self.holds_left_out

    def files(self) -> list[DataFile]:
        of_predictions = (file for part in self.predictions for file in part.files())
        return list(dict.fromkeys([self.stamps, *of_predictions, *(part.file for part in self.scores)]))

    @property
    def version(self) -> str:
        """Changes whenever its rows in `results.duckdb` should."""
        parts = [[part.values.digest for part in self.predictions], [part.file.digest for part in self.scores]]
        return digest(self.kind, self.tags, self.rules, self.statistics, self.signature_fields, self.about, parts)


class Manifest(msgspec.Struct):
    number: int = 0  # Of the last commit that it includes.
    benchmarks: dict[str, BenchmarkRecord] = {}
    units: dict[str, dict[str, UnitRecord]] = {}  # benchmark -> model -> record
    runs: list[DataFile] = []
    history: list[DataFile] = []

    def copy(self) -> "Manifest":
        """One that can be changed freely. Records are frozen, so they are shared."""
        units = {benchmark: dict(models) for benchmark, models in self.units.items()}
        return Manifest(self.number, dict(self.benchmarks), units, list(self.runs), list(self.history))

    def unit(self, benchmark: str, model: str) -> UnitRecord | None:
        return self.units.get(benchmark, {}).get(model)

    def all_units(self) -> Iterator[tuple[str, str, UnitRecord]]:
        for benchmark, models in self.units.items():
            for model, record in models.items():
                yield benchmark, model, record

    def rename_benchmark(self, old: str, new: str) -> None:
        if old in self.benchmarks and new not in self.benchmarks:
            self.benchmarks[new] = self.benchmarks.pop(old)
            self.units[new] = self.units.pop(old, {})

    def files(self) -> Iterator[DataFile]:
        for record in self.benchmarks.values():
            yield from (*record.sample_files(), record.stamps)
        for _, _, unit in self.all_units():
            yield from unit.files()
        yield from (*self.runs, *self.history)

    @property
    def version(self) -> str:
        """Changes whenever `results.duckdb` should."""
        benchmarks = {name: record.version for name, record in self.benchmarks.items()}
        units = sorted((benchmark, model, record.version) for benchmark, model, record in self.all_units())
        return digest(benchmarks, units, [file.digest for file in (*self.runs, *self.history)])
