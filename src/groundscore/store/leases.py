"""Expiring leases, which stop two runs paying for the same work. Commits are safe without them.

A lease is a folder of numbered files, and the highest number holds it. Taking it over means creating the
next number exclusively, so of several contenders exactly one wins.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec
import psutil

from groundscore.schemas.hashing import digest
from groundscore.store.commits import Store

LIFETIME_S = 60.0
_POLL_S = 0.2


class _Holder(msgspec.Struct):
    machine: str
    pid: int
    started: float
    expires: float


def _machine() -> str:
    """Equal for two processes only if their process ids mean the same, which containers may not."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot:
            return f"{socket.gethostname()} {boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _started(pid: int) -> float | None:
    """Seconds from boot to the start of a live process."""
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else float(process.create_time() - psutil.boot_time())
    except psutil.NoSuchProcess:
        return None


def _still_holds(holder: _Holder) -> bool:
    if holder.expires < time.time():
        return False
    if holder.machine != _machine():
        return True
    started = _started(holder.pid)
    return started is not None and abs(started - holder.started) < 2


class Lease:
    def __init__(self, store: Store, *name: str) -> None:
        self._store = store
        self._folder = f"leases/{digest(*name)}"
        self._number = 0
        self._released = threading.Event()

    def _numbers(self) -> list[int]:
        return [int(name) for name in self._store.blobs.names(self._folder) if name.isdigit()]

    def _write(self, lifetime_s: float, *, exclusive: bool = False) -> None:
        holder = _Holder(_machine(), os.getpid(), _started(os.getpid()) or 0.0, time.time() + lifetime_s)
        self._store.blobs.put(f"{self._folder}/{self._number}", msgspec.json.encode(holder), exclusive=exclusive)

    def try_acquire(self) -> bool:
        self._store.create()
        earlier = self._numbers()
        latest = max(earlier, default=0)
        with suppress(FileNotFoundError, msgspec.DecodeError):
            if _still_holds(msgspec.json.decode(self._store.blobs.get(f"{self._folder}/{latest}"), type=_Holder)):
                return False
        self._number = latest + 1
        try:
            self._write(LIFETIME_S, exclusive=True)
        except FileExistsError:
            return False
        # A slow contender can create a number that others have already passed and cleared away.
        if self.is_lost():
            return False
        for number in earlier:
            self._store.blobs.delete(f"{self._folder}/{number}")
        self._renewer = threading.Thread(target=self._renew, daemon=True)
        self._renewer.start()
        return True

    def is_lost(self) -> bool:
        return max(self._numbers(), default=0) != self._number

    def _renew(self) -> None:
        while not self._released.wait(LIFETIME_S / 4):
            with suppress(OSError):
                self._write(LIFETIME_S)

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        try:
            self._write(-LIFETIME_S)
        except OSError:
            # A full disk must not keep the next run waiting.
            with suppress(OSError):
                self._store.blobs.delete(f"{self._folder}/{self._number}")


@contextmanager
def holding(store: Store, *name: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[Lease]:
    """Wait for the lease, and hold it for the block."""
    lease = Lease(store, *name)
    if not lease.try_acquire():
        on_wait()
        while not lease.try_acquire():
            time.sleep(_POLL_S)
    try:
        yield lease
    finally:
        lease.release()
