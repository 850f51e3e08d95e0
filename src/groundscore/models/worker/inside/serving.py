"""The worker's loop: load the model, then answer calls until groundscore says to end.

It receives `(number, job, details)` and sends `(number, outcome, details)`. `worker/process.py` is the other side.
"""

from __future__ import annotations

import faulthandler
import importlib.util
import os
import re
import sys
import threading
import traceback
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Client
from typing import Any

from . import calling, imports, requests, tracks, values

GREETING = "worker"
_FOLDER = os.path.dirname(os.path.realpath(__file__))
# After such an error, every later use of the GPU fails until the process ends. Running out of its memory is not one.
_GPU_FAULT = re.compile(r"(CUDA|HIP) error|CUDA_ERROR_|cudaError|CUBLAS_STATUS_|CUDNN_STATUS_|device-side assert")


def _described(error: BaseException) -> str:
    """The exception and the last line outside the worker's own code that it passed, in one line."""
    text = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(("<frozen", _FOLDER)):
            return f"{text} ({os.path.basename(frame.filename)}, line {frame.lineno})"
    return text


def _imported(name: str, file: str, source: bytes | None) -> Any:
    """`source` is that of a module beside the project file, which comes before any other module of its name."""
    if source is None:
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(source, file, "exec", dont_inherit=True), vars(sys.modules[name]))
    return sys.modules[name]


class _Server:
    def __init__(self, address: str) -> None:
        self._address, self._connection = address, Client(address)
        self._sending = threading.Lock()

    def run(self) -> None:
        self._connection.send(GREETING)
        for number, job, details in iter(self._connection.recv, None):
            if job == "load":
                self._send(number, *self._load(**details))
            elif job == "call":
                # In the thread that loaded the model, so that what it set there, such as `no_grad`, holds.
                self._answer(number, details)
            else:
                threading.Thread(target=self._answer, args=(number, details), daemon=True).start()

    def _send(self, number: int, outcome: str, details: Any) -> None:
        with self._sending, suppress(OSError):  # groundscore has gone, and the loop is about to end.
            self._connection.send((number, outcome, details))

    def _load(
        self,
        *,
        project: str,
        module: str,
        file: str,
        source: bytes | None,
        attribute: str,
        args: dict[str, Any],
        other_sources: list[str],
        takes_batches: bool,
    ) -> tuple[str, str]:
        imports.take_search_path()
        sys.path.insert(0, project)
        sys.meta_path.insert(0, imports.SourceFinder(project, other_sources))
        os.environ[imports.PROJECT_VARIABLE] = project
        self._takes_batches = takes_batches
        try:
            found = _imported(module, file, source)
            for name in attribute.split("."):
                found = getattr(found, name, None)
        except (Exception, SystemExit) as error:
            return "import failed", _described(error)
        if not callable(found):
            return "absent", ""
        try:
            self._predict = calling.with_args(found, args)
        except (Exception, SystemExit) as error:
            return "setup failed", _described(error)
        return "loaded", ""

    def _answer(self, number: int, sent: list[dict[str, Any]]) -> None:
        try:
            batch = [requests.unpacked(request, self._address) for request in sent]
            returned = self._predict(batch) if self._takes_batches else [self._predict(batch[0])]
            compact = partial(requests.compact, self._address)
            answers = [
                values.packed(tracks.compacted(answer, len(request["frames"]), request["track_fields"], compact))
                for answer, request in zip(calling.one_each(returned, len(sent)), sent)
            ]
        except requests.InputUnavailable as error:
            # A DataLoader puts its worker's traceback before the message.
            self._send(number, "unavailable", str(error).rpartition("InputUnavailable: ")[2].strip())
        except requests.LibraryMissing as error:
            self._send(number, "library missing", str(error))
        except KeyboardInterrupt:
            self._send(number, "interrupted", None)
        except BaseException as error:
            self._send(number, "spoilt" if _GPU_FAULT.search(traceback.format_exc()) else "failed", _described(error))
        else:
            errors = [str(answer.get("error")) for answer in answers if isinstance(answer, dict)]
            self._send(number, "answered, but spoilt" if any(map(_GPU_FAULT.search, errors)) else "answered", answers)


def serve(address: str) -> None:
    faulthandler.enable()  # A crash then prints the line of Python at which it happened.
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        _Server(address).run()
