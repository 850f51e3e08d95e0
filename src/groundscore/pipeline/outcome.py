"""What a run did, or would do."""

import time
import uuid
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from groundscore.core.errors import GroundscoreError, InputError
from groundscore.store.journal import RepliesLost

if TYPE_CHECKING:
    from groundscore.reports.leaderboard import Board


def _new_run_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:6]}"


def labelled(label: str, error: BaseException) -> GroundscoreError:
    """Any error as one of ours, which starts with what it is about."""
    kind = next((kind for kind in (InputError, RepliesLost) if isinstance(error, kind)), GroundscoreError)
    message = str(error) if isinstance(error, GroundscoreError) else f"{type(error).__name__}: {error}"
    failure = kind(f"{label}: {message}" if label else message)
    failure.__cause__ = error
    return failure


@dataclass
class RunOutcome:
    run_id: str = field(default_factory=_new_run_id)
    started: float = field(default_factory=time.time)
    executor: str = "direct"
    ingested: int = 0
    predicted: int = 0
    scored: int = 0
    calls: int = 0
    cost: float = 0.0
    saved: bool = False  # Whether anything was committed.
    warnings: list[str] = field(default_factory=list)
    failures: list[GroundscoreError] = field(default_factory=list)
    headlines: "list[Board] | None" = None  # Set by the report stage.
    report: str | None = None  # The path of the report, if one was written.
    tables: list[str] = field(default_factory=list)  # The files of saved tables that were written.

    def counts(self) -> dict[str, int]:
        return {"ingested": self.ingested, "predicted": self.predicted, "scored": self.scored}

    @property
    def is_worth_recording(self) -> bool:
        return bool(self.saved or self.calls or self.failures)

    def summary(self) -> str:
        if not self.saved and not self.calls:
            if self.tables:
                return "Nothing else was done." if self.failures else "Everything else is up to date."
            return "Nothing was done." if self.failures else "Everything is up to date."
        cost = f", at a cost of {self.cost:.4g}" if self.cost else ""
        return f"Ingested {self.ingested:,}, predicted {self.predicted:,}, scored {self.scored:,}{cost}."

    @property
    def exit_status(self) -> int:
        """2 if bad input is all that happened; 1 if some work failed and the rest is saved."""
        if not self.failures:
            return 0
        return 2 if not self.saved and all(isinstance(failure, InputError) for failure in self.failures) else 1
