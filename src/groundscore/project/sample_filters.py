"""Which of a benchmark's samples a table or an analysis covers."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SampleFilter:
    """The options `--where` and `--answered-by`. Without either, it keeps every sample and is false."""

    where: str | None = None
    answered_by: str | None = None

    def __bool__(self) -> bool:
        return bool(self.where or self.answered_by)

    @property
    def caption(self) -> str:
        """What follows "24 samples" in a title."""
        return f"where {self.where}" if self.where else ""


ALL_SAMPLES = SampleFilter()
