"""How a run tells whoever watches it what it is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Says nothing. The command line and the flows override it."""

    def note(self, message: str) -> None:
        pass

    def hint(self, message: str) -> bool:
        """Give advice on using the command line. Returns whether anybody was shown it."""
        return False

    @contextmanager
    def step(self, label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes the number of samples just finished."""
        yield lambda count: None
