"""A Prefect server in a process of its own. It stops when its parent does, however that ends.

Its standard output is one line of JSON: its API's URL, or why it cannot listen. Its log goes to standard error.
A first line on its standard input tells it to serve, and a second one to stop.
"""

import gc
import json
import os
import signal
import socket
import sys
import threading
import time
import traceback

_SHUTDOWN_S = 2.0
# A server that listens on every address is reached on loopback.
_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _listen(host: str, port: int) -> socket.socket:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    # IPv4 first, where a name such as localhost has both.
    family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    listener = socket.socket(family)
    # This frees the port for a restart at once. On Windows it would share a port that is in use.
    if sys.platform != "win32":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(address)
    listener.listen()
    return listener


def _api_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = _REACHED_AT.get(host, host)
    return f"http://[{host}]:{port}/api" if ":" in host else f"http://{host}:{port}/api"


def _serve(listener: socket.socket, temporary: bool, may_serve: threading.Event, stopping: threading.Event) -> None:
    try:
        # What these imports make lives as long as the process, so searching it for garbage only slows the start.
        gc.disable()
        import uvicorn
        from prefect.server.api.server import create_app

        gc.freeze()
        gc.enable()
        may_serve.wait()
        config = uvicorn.Config(create_app(ephemeral=temporary, final=True), log_level="warning", lifespan="on")
        server = uvicorn.Server(config)

        def stop_when_asked() -> None:
            stopping.wait()
            server.should_exit = True

        threading.Thread(target=stop_when_asked, daemon=True).start()
        server.run(sockets=[listener])
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _await_input(may_serve: threading.Event, stopping: threading.Event) -> None:
    if os.read(sys.stdin.fileno(), 1):
        may_serve.set()
        os.read(sys.stdin.fileno(), 1)
    stopping.set()


def main(host: str, port: int, temporary: bool) -> None:
    # Ctrl-C, SLURM and systemd signal every process, and the server must outlive the flow to record its end.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    parent = os.getppid()
    try:
        listener = _listen(host, port)
    except OSError as error:
        print(json.dumps({"errno": error.errno, "problem": error.strerror}))
        return
    except UnicodeError:
        print(json.dumps({"errno": None, "problem": "Not a host name"}))
        return
    os.environ["PREFECT_API_URL"] = _api_url(listener)
    print(json.dumps({"api_url": _api_url(listener)}), flush=True)
    sys.stdout = sys.stderr

    may_serve, stopping = threading.Event(), threading.Event()
    threading.Thread(target=_await_input, args=(may_serve, stopping), daemon=True).start()
    threading.Thread(target=_serve, args=(listener, temporary, may_serve, stopping), daemon=True).start()
    # A fork of the parent, such as a data loader's worker, can hold the input open after the parent is killed.
    while not stopping.wait(1):
        if os.getppid() != parent:
            stopping.set()
    time.sleep(_SHUTDOWN_S)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), temporary=sys.argv[3] == "temporary")
