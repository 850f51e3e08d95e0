"""Keeping a model loaded in a worker: starting another after a crash, and telling which call was at fault."""

import atexit
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Protocol

from groundscore.core.errors import BadValue, GroundscoreError, InputError, InputUnavailable
from groundscore.files.media import Media
from groundscore.files.user_code import describe_exception
from groundscore.models.requests import Request
from groundscore.models.worker import answers, inputs
from groundscore.models.worker.errors import CallFailed, WorkerLost
from groundscore.models.worker.interpreter import Interpreter
from groundscore.models.worker.process import WorkerProcess

Load = Callable[[WorkerProcess], None]


class TrackKeeper(Protocol):
    """What `inside/tracks.py` needs. `AnswerReader` is the real one."""

    track_fields: dict[str, str]

    def compact(self, field: str, array: Any) -> Any: ...


class _Turns:
    """Calls run side by side, except those that must have the worker to themselves. These go first."""

    def __init__(self) -> None:
        self._door, self._changed = threading.Lock(), threading.Condition()
        self._running = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._door, self._changed:
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._door:
            with self._changed:
                self._changed.wait_for(lambda: not self._running)
            yield


class Supervisor:
    """One model's worker, whichever process that is by now. It outlasts the backends that use it."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._worker: WorkerProcess | None = None
        self._is_usable = False
        self._load_error: Exception | None = None
        self._turns, self._starting = _Turns(), threading.Lock()
        self._users, self._is_unloaded = 0, False
        atexit.register(self._end)

    def attach(self, load: Load, media: Media, reader: TrackKeeper) -> None:
        """Have the model loaded until `detach`. `load` is called for each new worker."""
        self._load, self._media, self._reader, self._load_error = load, media, reader, None
        self._users += 1
        try:
            self._loaded_worker()
        except BaseException:
            self.detach()
            raise

    def detach(self) -> None:
        self._users -= 1
        if self._is_unloaded:
            self.unload()

    def unload(self) -> None:
        """End the worker, though not under another run of this process that still uses it."""
        self._is_unloaded = True
        if not self._users:
            atexit.unregister(self._end)
            self._end()

    def distrust(self) -> None:
        """The next call gets a new worker."""
        self._is_usable = False

    def _end(self) -> None:
        if self._worker is not None:
            self._worker.end()

    def _require_users(self) -> None:
        """A stopped run gives up on its calls in flight. They must neither start a worker nor blame a sample."""
        if not self._users:
            raise GroundscoreError("the model was stopped.")

    def _loaded_worker(self) -> WorkerProcess:
        with self._starting:
            self._require_users()
            if self._load_error is not None:  # Each of the calls in flight would try in vain.
                raise self._load_error
            if self._worker is not None and self._is_usable and not self._worker.has_ended:
                return self._worker
            if self._worker is not None:
                self._worker.kill()
            self._is_usable = False
            worker = self._worker = WorkerProcess(self._interpreter, self._respond)
            try:
                self._load(worker)
            except Exception as error:
                self._load_error = error
                worker.end()
                raise
            self._is_usable = True
            return worker

    def _respond(self, asked: Any, connection: Connection) -> None:
        """During a call, a worker fetches pixels, and hands in a video's masks one by one."""
        if asked[0] != "compact":
            inputs.send_pixels(asked, self._media, connection)
            return
        try:
            outcome = "compact", self._reader.compact(asked[1], answers.unpacked(asked[2]))
        except Exception as error:
            outcome = "failed", str(error) if isinstance(error, BadValue) else describe_exception(error)
        connection.send(outcome)

    def answers(self, requests: Sequence[Request], *, timeout: float | None, is_concurrent: bool) -> list[Any]:
        """One answer for each request. A crash or a hang is held only against a call that had the worker to itself."""
        sent = [inputs.packed(request, self._reader.track_fields) for request in requests]
        ask = partial(self._ask, sent, timeout, is_concurrent)
        if is_concurrent:
            try:
                with self._turns.shared():
                    return ask(is_alone=False)
            except WorkerLost:
                pass
        try:
            with self._turns.alone():
                return ask(is_alone=True)
        except WorkerLost as lost:
            self._require_users()
            raise CallFailed(f"the model's process {lost}") from None

    def _ask(self, sent: list[Any], timeout: float | None, is_concurrent: bool, *, is_alone: bool) -> list[Any]:
        worker = self._loaded_worker()
        try:
            outcome, details = worker.ask("call in a thread" if is_concurrent else "call", sent, timeout)
        except WorkerLost:
            self._give_up_on(worker, is_alone)
            raise
        if outcome in ("spoilt", "answered, but spoilt"):
            self._give_up_on(worker, is_alone)
            if not is_alone:
                raise WorkerLost("had a fault of the GPU")
        if outcome in ("answered", "answered, but spoilt"):
            return [answers.unpacked(answer) for answer in details]
        if outcome == "unavailable":
            raise InputUnavailable(details)
        if outcome == "library missing":
            python = self._interpreter.executable()
            raise InputError(f"the model's environment needs NumPy and Pillow: {details}. Install them for {python}.")
        if outcome == "interrupted":
            self._require_users()
            raise KeyboardInterrupt
        raise CallFailed(details)

    def _give_up_on(self, worker: WorkerProcess, is_alone: bool) -> None:
        """Other calls in it may be paid for, so it lives on while they finish."""
        if worker is self._worker:
            self._is_usable = False
        if is_alone:
            worker.kill()
