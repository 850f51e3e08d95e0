"""Starts and stops the process of `server_process.py`. It imports no Prefect, so that both can import it at once."""

import errno
import json
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from groundscore.core.errors import GroundscoreError, InputError

_START_TIMEOUT_S = 180.0
_STOP_TIMEOUT_S = 10.0
_SETTINGS = {
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    # The memo imports every Prefect integration, and would tell the user's own server that blocks were registered.
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
    "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "20",
}


class ServerProcess:
    """It loads Prefect at once, but leaves Prefect's database alone until it is told to `serve`."""

    def __init__(
        self, *, temporary: bool, host: str = "127.0.0.1", port: int = 0, settings: dict[str, str] | None = None
    ) -> None:
        self._host, self._port = host, port
        self._was_told_to_serve = False
        arguments = [host, str(port), "temporary" if temporary else "standing"]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "groundscore.flows.server_process", *arguments],
            env=os.environ | _SETTINGS | {"PREFECT_SERVER_UI_ENABLED": str(not temporary)} | (settings or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("GROUNDSCORE_DEBUG") else subprocess.PIPE,
            errors="replace",
        )
        self._last_line = deque(["no answer"], maxlen=1)
        self._log_reader = threading.Thread(target=self._keep_last_line, daemon=True)
        self._log_reader.start()

    def _keep_last_line(self) -> None:
        """Only the end of the server's log is ever quoted, so no more of it is kept."""
        for line in self._process.stderr or ():
            if line.strip():
                self._last_line.append(line.strip())

    def _send_line(self) -> None:
        """The first line tells it to serve, and the second to stop."""
        assert self._process.stdin is not None
        with suppress(OSError):
            os.write(self._process.stdin.fileno(), b"\n")

    def serve(self) -> None:
        self._was_told_to_serve = True
        self._send_line()

    def wait_until_ready(self) -> str:
        """Returns the API's URL once it answers."""
        import httpx

        assert self._process.stdout is not None
        answer = json.loads(self._process.stdout.readline() or "{}")
        if "problem" in answer:
            raise self._cannot_listen(answer)
        deadline = time.monotonic() + _START_TIMEOUT_S
        with httpx.Client(trust_env=False) as client:
            # It listens from its start, so a request simply waits until it is served, or fails when the server dies.
            while answer and self._process.poll() is None and (left_s := deadline - time.monotonic()) > 0:
                with suppress(httpx.HTTPError):
                    if client.get(f"{answer['api_url']}/health", timeout=left_s).status_code == 200:
                        return str(answer["api_url"])
                time.sleep(0.05)
        self._log_reader.join(1)
        raise GroundscoreError(
            f"Prefect's server did not start ({self._last_line[0]}). "
            "`groundscore run --direct` does the same work without it."
        )

    def _cannot_listen(self, answer: dict[str, Any]) -> InputError:
        if answer["errno"] == errno.EADDRINUSE:
            return InputError(
                f"port {self._port} is taken on {self._host}. "
                "Choose another with --port, or set PREFECT_API_URL to use what is there."
            )
        remedy = "Give --host one of this machine's addresses, or 0.0.0.0 for all of them."
        if answer["errno"] == errno.EACCES:
            remedy = "Choose another port with --port."
        return InputError(f'cannot listen on "{self._host}", port {self._port} ({answer["problem"]}). {remedy}')

    def close(self) -> None:
        """Stop it. One that has served gets time to write the last of its history. Closing twice does no harm."""
        with self._process:
            try:
                if self._was_told_to_serve and self._process.poll() is None:
                    # Closing its input is not enough while a fork of this process holds that open.
                    self._send_line()
                    with suppress(subprocess.TimeoutExpired):
                        self._process.wait(_STOP_TIMEOUT_S)
            finally:
                self._process.kill()
                self._log_reader.join(1)


@contextmanager
def server_started_early() -> Iterator[ServerProcess | None]:
    """Start a temporary server's process before this one imports Prefect, since each takes seconds to do that.

    Only Prefect can say whether its profiles or files name an API. If they do, the process is dropped unused.
    """
    if "prefect" in sys.modules or os.environ.get("PREFECT_API_URL"):
        yield None
        return
    with closing(ServerProcess(temporary=True)) as server:
        yield server
