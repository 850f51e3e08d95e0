"""What a benchmark lacks of the samples in its files, which the reader of a table must be told."""

from collections.abc import Sequence
from dataclasses import dataclass

from groundscore.core.errors import plural
from groundscore.project.display_names import DisplayNames
from groundscore.scoring.benchmark import Benchmark


@dataclass(frozen=True, kw_only=True)
class LackingSamples:
    whole: str  # The benchmark that has the files. For any but a subset, that is itself.
    kept: int
    total: int
    excluded: int
    published_for_more: Sequence[str] = ()  # The models whose published figures include samples that it lacks.

    @classmethod
    def of(cls, benchmark: Benchmark) -> "LackingSamples | None":
        """None if it has all samples."""
        if benchmark.whole_size == len(benchmark):
            return None
        total, excluded = benchmark.whole_size, int(benchmark.info.options.get("excluded", 0))
        return cls(whole=benchmark.name, kept=len(benchmark), total=total, excluded=excluded)

    def note(self, benchmark: str, names: DisplayNames) -> str:
        """As in "RefCOCO: without 1 of its 60 samples"."""
        name, whole = names.benchmark(benchmark), names.benchmark(self.whole)
        samples = f"of its {plural(self.total, 'sample')}"
        if benchmark == self.whole:
            return f"{name}: without {self.total - self.kept:,} {samples}"
        if self.kept + self.excluded == self.total:
            return f"{name}: {whole} without {self.excluded:,} {samples}"
        after = f", after excluding {self.excluded:,}" if self.excluded else ""
        return f"{name}: a subset of {whole}, with {self.kept:,} {samples}{after}"
