"""Starting the explorer's server, on loopback alone."""

import os
import socket
from collections.abc import Callable

import uvicorn

from groundscore.core.errors import InputError
from groundscore.explorer.app import make_app
from groundscore.project.project import Project

_HOST, _USUAL_PORT = "127.0.0.1", 8750


def listen(port: int | None) -> socket.socket:
    """Without a port, the usual one if it is free, so that bookmarks keep working."""
    try:
        listening = socket.create_server((_HOST, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        reason = os.strerror(error.errno or 0).lower()
        raise InputError(f"port {port} cannot be used ({reason}). Choose another, or leave out --port.") from error
    # Its connections inherit this. Otherwise the body of each answer waits 40 ms behind its headers.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def make_server(project: Project) -> uvicorn.Server:
    # Its access log would fill the terminal with the page's polling.
    return uvicorn.Server(
        uvicorn.Config(
            make_app(project),
            log_config=None,
            access_log=False,
            proxy_headers=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=2,
        )
    )


def serve(project: Project, port: int | None, announce: Callable[[str], None]) -> None:
    """Until it is interrupted. `announce` hears the address once the port is open."""
    server = make_server(project)
    with listen(port) as listening:
        announce(f"http://{_HOST}:{listening.getsockname()[1]}/")
        server.run([listening])
