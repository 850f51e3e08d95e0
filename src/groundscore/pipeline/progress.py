"""How a run tells whoever watches it what it is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Says nothing. The command line and the flows override it."""

    def note(self, message: str) -> None:
        pass

    @contextmanager
    def step(self, label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes the number of samples just finished."""
        yield lambda count: None


# Tasks receive only what can be pickled. Those that run in this process find their step's bar here.
_listeners: dict[str, Callable[[int], None]] = {}


@contextmanager
def listening(label: str, advance: Callable[[int], None]) -> Iterator[None]:
    _listeners[label] = advance
    try:
        yield
    finally:
        _listeners.pop(label, None)


def advance(label: str, count: int = 1) -> bool:
    """Whether anyone in this process was listening."""
    listener = _listeners.get(label)
    if listener is not None:
        listener(count)
    return listener is not None
