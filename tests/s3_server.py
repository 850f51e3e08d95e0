"""An S3 server on loopback: SeaweedFS if `weed` is on PATH, and else moto."""

import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import unquote

# One request at a time, because moto's conditional writes are not atomic across threads.
_MOTO = """
import sys
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
make_server("127.0.0.1", int(sys.argv[1]), create_backend_app("s3")).serve_forever()
"""


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _command(folder, port, *spare):
    if not shutil.which("weed"):
        return [sys.executable, "-c", _MOTO, str(port)]
    names = (
        "s3.port.grpc",
        *(f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")),
    )
    return [
        *("weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-s3.port={port}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=50", "-s3.port.iceberg=0"),
        *(f"-{name}={number}" for name, number in zip(names, spare, strict=True)),
    ]


def _point_clients_at(port, monkeypatch):
    import s3fs

    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()


@contextmanager
def counting(monkeypatch):
    """Yields a file system with a bucket `lab`, and the list of requests so far. It is moto, within this process."""
    import s3fs
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import WSGIRequestHandler, make_server

    requests = []

    class Noting(WSGIRequestHandler):
        def log_request(self, *_):
            requests.append(f"{self.command} {unquote(self.path)}")

    server = make_server("127.0.0.1", 0, create_backend_app("s3"), request_handler=Noting)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    _point_clients_at(server.port, monkeypatch)
    try:
        system = s3fs.S3FileSystem(use_listings_cache=False)
        system.makedirs("lab", exist_ok=True)
        yield system, requests
    finally:
        server.shutdown()
        s3fs.S3FileSystem.clear_instance_cache()


@contextmanager
def running(folder, monkeypatch):
    """Yields a file system with an empty bucket `lab`. The environment points every client at it."""
    import s3fs

    ports = free_ports(8)
    _point_clients_at(ports[0], monkeypatch)
    with subprocess.Popen(_command(folder, *ports), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            system, deadline = s3fs.S3FileSystem(use_listings_cache=False), time.monotonic() + 120
            while True:
                try:
                    system.makedirs("lab", exist_ok=True)
                    system.pipe_file("lab/ready", b"1")
                    break
                except Exception:
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise
                    time.sleep(0.3)
            yield system
        finally:
            server.kill()
