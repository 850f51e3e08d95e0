"""Messages and progress, on standard error."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

from groundscore.core.errors import printable
from groundscore.pipeline.progress import Progress

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

    from groundscore.pipeline.outcome import RunOutcome

_LOG_EVERY_S = 30.0


def say(message: str, label: str = "", colour: str = "0") -> None:
    message = printable(message)
    if label and sys.stderr.isatty() and "NO_COLOR" not in os.environ:
        label = f"\x1b[{colour}m{label}\x1b[0m"
    print(f"{label} {message}" if label else message, file=sys.stderr, flush=True)


def error(message: str) -> None:
    say(message, "error:", "1;31")


def warn(messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        say(message, "warning:", "1;33")


def report_problems(outcome: "RunOutcome") -> None:
    warn(outcome.warnings)
    for failure in outcome.failures:
        if os.environ.get("GROUNDSCORE_DEBUG"):
            traceback.print_exception(failure)
        error(str(failure))


class _ConsoleProgress(Progress):
    def note(self, message: str) -> None:
        say(message)

    def hint(self, message: str) -> bool:
        say(message, "hint:", "1;36")
        return True


class _LogProgress(_ConsoleProgress):
    """For a log file: a line when a step ends, and now and then while it lasts."""

    @contextmanager
    def step(self, label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        began = last = time.monotonic()
        done = 0

        def advance(count: int) -> None:
            nonlocal done, last
            done += count
            if total and time.monotonic() - last > _LOG_EVERY_S:
                last = time.monotonic()
                say(f"{label}: {done:,} of {total:,}")

        yield advance
        say(f"{label}: {time.monotonic() - began:.1f} s")


class _TerminalProgress(_ConsoleProgress):
    """For a terminal: a bar for each step while it lasts."""

    def __init__(self, bars: "Bars") -> None:
        self._bars = bars

    @contextmanager
    def step(self, label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        task = self._bars.add_task(label, total=total)
        try:
            yield lambda count: self._bars.advance(task, count)
        finally:
            self._bars.remove_task(task)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Show progress. What a predictor prints meanwhile goes to standard error, so standard output has only results."""
    if not sys.stderr.isatty():
        with redirect_stdout(sys.stderr):
            yield _LogProgress()
        return
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = (label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars, redirect_stdout(sys.stderr):
        yield _TerminalProgress(bars)
