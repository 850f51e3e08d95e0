"""One worker process, from its start to its end. `inside/serving.py` is the other side.

The two talk over a socket in a private folder, so nothing that a model prints or reads can get in the way.
"""

import itertools
import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

from groundscore.core.stopping import check_stopped
from groundscore.models.worker.errors import WorkerLost
from groundscore.models.worker.inside.serving import GREETING
from groundscore.models.worker.interpreter import Interpreter

_POLL_S = 0.1
_ENDING_S = 10.0  # For an idle worker's exit handlers.
_INTERRUPTED_S = 3.0  # The same for one that is interrupted in a call.
_SETTLING_S = 0.5
_LONGEST_TEMPORARY_FOLDER = 60  # A socket's whole path may have about 100 bytes.
# Its input ends when groundscore does, even by `kill -9`. A thread in the worker could not do this job, since a model
# that is stuck in C code lets no thread run.
_GUARD = 'read line; kill -9 "-$1"; rm "$2/socket"; rmdir "$2"'


class WorkerProcess:
    def __init__(self, interpreter: Interpreter, respond: Callable[[Any, Connection], None]) -> None:
        """`respond` answers what the worker asks on a connection of its own."""
        self._respond = respond
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[tuple[str, Any]]] = {}
        self._outgoing: queue.SimpleQueue[tuple[int, str, Any] | None] = queue.SimpleQueue()
        self._reader: threading.Thread | None = None
        self._ended = threading.Event()
        with ExitStack() as stack:
            is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER
            folder = tempfile.mkdtemp(prefix="groundscore-", dir=None if is_short else "/tmp")
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            self._address = f"{folder}/socket"
            self._listener = Listener(self._address, backlog=1024)
            stack.callback(self._close_listener)
            self._process = interpreter.start("serve", self._address)
            guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, "groundscore-guard", str(self._process.pid), folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.enter_context(guard)
            stack.callback(guard.kill)
            self._resources = stack.pop_all()
        self._acceptor = _in_a_thread(self._accept)
        _in_a_thread(self._await_its_end)

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    def ask(self, job: str, details: Any, timeout: float | None = None) -> tuple[str, Any]:
        """The outcome of a job and its details. Several threads may ask at once."""
        number = next(self._numbers)
        reply = self._waiting[number] = queue.SimpleQueue()
        self._outgoing.put((number, job, details))
        began = time.monotonic()
        while True:
            # Looked at first, since a reply that was sent before the end still counts.
            had_ended = self._ended.is_set()
            with suppress(queue.Empty):
                return reply.get(timeout=0 if had_ended else _POLL_S)
            if had_ended:
                raise WorkerLost(_how_it_ended(self._process.returncode))
            check_stopped()
            if timeout is not None and time.monotonic() - began > timeout and not self.has_ended:
                raise WorkerLost(f"gave no answer within its `timeout` of {timeout:g} s")

    def end(self) -> None:
        """Let it run its exit handlers, and kill it if that takes too long."""
        try:
            self._outgoing.put(None)
            is_busy = bool(self._waiting)
            if is_busy:
                self._process.send_signal(signal.SIGINT)
            self._ended.wait(_INTERRUPTED_S if is_busy else _ENDING_S)
        finally:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        # Its memory is free only then. A process that is stuck in a driver may never end, though.
        self._ended.wait(_ENDING_S)

    def _accept(self) -> None:
        with suppress(OSError):
            while not self.has_ended:
                thread = _in_a_thread(self._serve, self._listener.accept())
                self._reader = self._reader or thread  # The first connection is the worker's own.

    def _serve(self, connection: Connection) -> None:
        with suppress(EOFError, OSError), connection:
            first = connection.recv()
            if first != GREETING:
                self._respond(first, connection)
                return
            writer = _in_a_thread(self._write, connection)
            with suppress(EOFError, OSError):
                while True:
                    number, outcome, details = connection.recv()
                    self._waiting.pop(number).put((outcome, details))
            self._outgoing.put(None)
            writer.join()

    def _write(self, connection: Connection) -> None:
        """In a thread of its own, so that a worker which has stopped reading cannot hold up a caller."""
        with suppress(OSError):
            for message in iter(self._outgoing.get, None):
                connection.send(message)
            connection.send(None)

    def _await_its_end(self) -> None:
        """It watches the process rather than the connection, which the worker's children may keep open."""
        status = self._process.wait()
        try:
            with self._resources:
                _end_group(self._process.pid)
                with suppress(OSError):
                    Client(self._address).close()  # Nothing else wakes a thread that waits for a connection.
                self._acceptor.join(_SETTLING_S)
                if self._reader is not None:
                    self._reader.join(_SETTLING_S)
            if status in (-signal.SIGTERM, -signal.SIGHUP):
                # A scheduler signals every process of a job. Ours is then about to stop, and must blame no sample.
                time.sleep(_SETTLING_S)
        finally:
            self._ended.set()

    def _close_listener(self) -> None:
        with suppress(FileNotFoundError):  # Some systems clear out old temporary files.
            self._listener.close()


def _in_a_thread(work: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _end_group(group: int) -> None:
    """End whatever a worker has left running. The pause lets `multiprocessing` free its shared memory."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        deadline = time.monotonic() + _SETTLING_S
        while time.monotonic() < deadline:
            time.sleep(0.01)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)


def _how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed by SIGKILL, which the system sends when memory runs out"
    names = {number.value: number.name for number in signal.Signals}
    return f"crashed with {names.get(-status, f'signal {-status}')} ({signal.strsignal(-status)})"
