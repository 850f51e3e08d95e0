"""From the arguments that several commands share to what they name."""

import os
from typing import TYPE_CHECKING

from groundscore.cli import console

if TYPE_CHECKING:
    from groundscore.project.stored_results import StoredResults


def use_one_blas_thread() -> None:
    """BLAS's idle threads would spin on the cores that ours need. It holds only if NumPy is not loaded yet."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def all_globs(name: str | None, globs: list[str] | None) -> list[str]:
    """A benchmark may be named by position, by `--benchmark`, or by both."""
    named = [name] if name else []
    return named + (globs or [])


def open_results(
    config: str, name: str | None, globs: list[str] | None, *, prefer: str = ""
) -> tuple["StoredResults", str]:
    """A project's results and the one benchmark that the command is about."""
    from groundscore.project.project import Project
    from groundscore.project.stored_results import StoredResults

    stored = StoredResults(Project(config))
    chosen = stored.one_benchmark(all_globs(name, globs), prefer)
    console.warn(stored.staleness_warnings([chosen], []))
    return stored, chosen
