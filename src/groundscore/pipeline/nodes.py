"""A node of a run's graph, and what it leaves when it ends. Both are plain data, which can travel to a worker."""

from typing import Literal, get_args

import msgspec

from groundscore.core import faults
from groundscore.core.errors import GroundscoreError
from groundscore.files.inputs import InputStamps
from groundscore.project.failures import Subject
from groundscore.project.units import Unit
from groundscore.store.journal import RepliesLost
from groundscore.store.manifest import BenchmarkRecord, PredictionPart, Reading, UnitRecord

Stage = Literal["ingest", "predict", "refine", "score", "publish", "report"]
Step = Literal["extract", "segment", "judge"]  # In the order in which they refine a prediction.
ROLES: dict[Step, str] = {"extract": "extractor", "segment": "segmenter", "judge": "judge"}
STAGES: tuple[Stage, ...] = get_args(Stage)

# A queue's nodes run one at a time. Each remote model has a queue of its own beside these.
COMPUTING = "computing"  # Ingesting and scoring, each of which uses every core.
LOCAL_MODELS = "local models"  # Only one is loaded at a time.
PUBLISHING = "publishing"


class Node(msgspec.Struct, frozen=True, eq=False, kw_only=True):
    """One stage's work on one benchmark, on one unit, or on the whole store."""

    stage: Stage
    queue: str
    after: "tuple[Node, ...]" = ()
    benchmark: str | None = None
    unit: Unit | None = None
    step: Step | None = None  # Which part of refining.
    shard: tuple[int, int] = (0, 1)  # Its place from 0, and the number of shards.

    # The records as they were when it was planned, so that all of a unit's stages work on the same.
    samples: BenchmarkRecord | None = None
    previous: UnitRecord | None = None
    steps: tuple[Step, ...] = ()  # All that refine its unit, in this run or an earlier one.
    reads_file: bool = False  # Its predictions come from the unit's file, and not from the store.
    may_call: bool = True
    is_interim: bool = False  # A publishing while the run goes on. Only the last one records the run.

    @property
    def label(self) -> str:
        """What it works on."""
        return self.unit.label if self.unit else self.benchmark or ""

    @property
    def name(self) -> str:
        name = f"{self.stage} {self.label}".strip()
        if self.step:
            return f"{name} ({self.step})"
        if self.shard[1] > 1:
            return f"{name} ({self.shard[0] + 1} of {self.shard[1]})"
        return f"{name} so far" if self.is_interim else name

    @property
    def subject(self) -> Subject | None:
        return None if self.benchmark is None else (self.benchmark, self.unit.model if self.unit else None)

    @property
    def is_remote(self) -> bool:
        return self.queue not in (COMPUTING, LOCAL_MODELS, PUBLISHING)

    def __repr__(self) -> str:
        return f"Node({self.name!r})"


class Kept(msgspec.Struct, frozen=True):
    """What is known of stored predictions whose file is gone."""

    reading: Reading
    waiting: int  # How many rows need the file.
    causes: list[str]


class Answered(msgspec.Struct, frozen=True):
    """The state of a model's journal when its predictions were made."""

    journal: str
    rows: int
    redone: int
    retryable: int = 0  # Samples whose failed call a later run may make again.
    unanswered: int = 0


class StoredDraft(msgspec.Struct, frozen=True, kw_only=True):
    """A unit's predictions as one stage hands them to the next. They are stored, and committed with their scores."""

    parts: list[PredictionPart]
    stamps: InputStamps  # The files that they depend on.
    answered: Answered | None = None
    kept: Kept | None = None
    pending: list[int] = []  # The samples whose stored row must not be scored yet.
    has_text: bool = False
    holds_left_out: bool = False  # It has rows from a file for samples that are left out.
    refiners: list[str] = []  # The backends that refined them, as components.
    signature_fields: dict[str, str] = {}


class Ended(msgspec.Struct, kw_only=True):
    """What a node did. It may have problems and still hand on predictions, as when some of a model's calls fail."""

    draft: StoredDraft | None = None
    saved: bool = False  # Whether it committed anything.
    ingested: int = 0
    predicted: int = 0
    scored: int = 0
    calls: int = 0
    cost: float = 0.0
    warnings: list[str] = []
    table_warnings: dict[Subject, list[str]] = {}  # A later publishing's replace an earlier one's.
    problems: list[GroundscoreError] = []
    broken_files: InputStamps | None = None  # What was read, if a file was at fault.
    model_is_down: bool = False  # The same fault would stop its model on other benchmarks.
    is_still_failing: bool = False  # Its model was stopped again, which an earlier node's problem explains.
    has_failed_calls: bool = False  # Some of its samples wait for another attempt, perhaps since an earlier run.
    was_stopped: bool = False

    @property
    def deserves_another_try(self) -> bool:
        # Replies are given up only after the same waits, and their loss must be told.
        is_final = any(isinstance(error, RepliesLost) or faults.is_full_disk(error) for error in self.problems)
        return not is_final and any(map(faults.is_passing, self.problems))
