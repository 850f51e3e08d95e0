"""The Prefect API that flows use: the configured one, or else a server of our own."""

import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from importlib import import_module
from typing import Any

import httpx
from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, get_current_settings, temporary_settings

from groundscore.core.errors import GroundscoreError, InputError
from groundscore.flows.proxies import bypass_proxy, check_proxy_settings, is_loopback
from groundscore.flows.server_control import ServerProcess
from groundscore.pipeline.progress import Progress
from groundscore.tasks import stage_tasks

_HISTORY_TIMEOUT_S = 30.0
_IDS_PER_QUERY = 200
# What nearly every run imports before it ends. Prefect encodes a flow's parameters with FastAPI.
_NEEDED_BY_A_RUN = (
    "prefect.flow_engine",
    "prefect.task_engine",
    "fastapi.encoders",
    "groundscore.pipeline.stages.score",
    "groundscore.pipeline.stages.publish",
    "duckdb",
)
_HOW_TO_AVOID_THE_WAIT = (
    "Each run that has work waits for a temporary Prefect server. To avoid that, add --direct, or keep "
    "`prefect server start` running and set PREFECT_API_URL=http://127.0.0.1:4200/api. This is said only once."
)


def _ui_settings() -> dict[str, str]:
    settings, chosen = get_current_settings(), {}
    # Relative, so that the UI works at whatever address a browser reached it, such as a mapped port or a tunnel.
    if "api_url" not in settings.server.ui.model_fields_set:
        chosen["PREFECT_SERVER_UI_API_URL"] = "/api"
    # By default Prefect unpacks its UI into its own package, which a container's or a service's user cannot write to.
    if not settings.server.ui.static_directory:
        chosen["PREFECT_SERVER_UI_STATIC_DIRECTORY"] = str(settings.home / "groundscore-ui")
    return chosen


def _start_serving(server: ServerProcess, *, import_meanwhile: Iterable[str] = ()) -> str:
    """Returns the API's URL once it answers."""
    check_proxy_settings()
    settings = get_current_settings()
    password = settings.server.api.auth_string
    if password is not None and not password.get_secret_value():
        raise InputError(
            "PREFECT_SERVER_API_AUTH_STRING is empty, which lets nobody in. Unset it, or give user:password."
        )
    settings.home.mkdir(parents=True, exist_ok=True)
    # Servers that start together would race to migrate the same database.
    with FileLock(settings.home / "groundscore-server.lock"):
        server.serve()
        for module in import_meanwhile:
            import_module(module)
        api_url = server.wait_until_ready()
    bypass_proxy(httpx.URL(api_url).host)
    return api_url


@contextmanager
def own_server(*, temporary: bool, port: int = 0, host: str = "127.0.0.1") -> Iterator[str]:
    """Start a server on Prefect's usual database, so that its history outlives it. Yields its API's URL."""
    with closing(ServerProcess(temporary=temporary, host=host, port=port, settings=_ui_settings())) as server:
        yield _start_serving(server)


def using_own_server(api_url: str) -> AbstractContextManager[object]:
    """Point Prefect's clients at a server of our own, with its password if it has one."""
    updates: dict[Any, str] = {PREFECT_API_URL: api_url}
    if password := get_current_settings().server.api.auth_string:
        updates[PREFECT_API_AUTH_STRING] = password.get_secret_value()
    return temporary_settings(updates)


def await_task_states() -> None:
    """Task states travel as events, and a server or worker that stops at once would lose the last of them."""
    deadline, waiting = time.monotonic() + _HISTORY_TIMEOUT_S, stage_tasks.started_runs
    with get_client(sync_client=True) as client, suppress(httpx.HTTPError):
        while waiting and time.monotonic() < deadline:
            asked = TaskRunFilter(id=TaskRunFilterId(any_=list(waiting)[:_IDS_PER_QUERY]))
            runs = client.read_task_runs(task_run_filter=asked)
            ended = {run.id for run in runs if run.state and run.state.is_final()}
            waiting -= ended
            time.sleep(0 if ended else 0.1)
    waiting.clear()


def _await_history() -> None:
    EventsWorker.drain_all(timeout=_HISTORY_TIMEOUT_S)
    APILogWorker.drain_all(timeout=_HISTORY_TIMEOUT_S)
    await_task_states()


def configured_api() -> str | None:
    """The URL of the API that the user configured, once it has answered."""
    api_url = get_current_settings().api.url
    if api_url:
        check_proxy_settings()
        host = httpx.URL(api_url).host
        # `prefect server start --host 0.0.0.0` suggests that address to its clients.
        if is_loopback(host) or host == "0.0.0.0":
            bypass_proxy(host)
        with get_client(sync_client=True) as client:
            problem = client.api_healthcheck()
        if problem is not None:
            raise GroundscoreError(
                f"the Prefect API at {httpx.URL(api_url).copy_with(userinfo=b'')} does not answer. "
                "Start it, unset PREFECT_API_URL, or use `groundscore run --direct`."
            )
    return api_url


def _say_once_how_to_avoid_the_wait(watcher: Progress) -> None:
    was_said = get_current_settings().home / "groundscore-hint-shown"
    with suppress(OSError):
        if not was_said.exists() and watcher.hint(_HOW_TO_AVOID_THE_WAIT):
            was_said.touch()


@contextmanager
def prefect_api(watcher: Progress, started_early: ServerProcess | None = None) -> Iterator[None]:
    """Make sure that flows have an API: the configured one, or else a temporary server."""
    if started_early and get_current_settings().api.url:
        started_early.close()
    if configured_api():
        yield
        return
    stage_tasks.started_runs.clear()
    with ExitStack() as stack:
        server = stack.enter_context(closing(started_early or ServerProcess(temporary=True)))
        with watcher.step("start a temporary Prefect server"):
            api_url = _start_serving(server, import_meanwhile=_NEEDED_BY_A_RUN)
        _say_once_how_to_avoid_the_wait(watcher)
        stack.enter_context(using_own_server(api_url))
        stack.callback(_await_history)
        yield
