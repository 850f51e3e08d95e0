"""The journal: every reply of one model, written as it arrives and ahead of any commit.

It is a folder of write-once Parquet segments named `<rows>-<cost in billionths>-<redone>-<digest>.parquet`, so that a
listing gives its size and cost. Of several replies under one key, the latest attempt counts. `<redone>` counts those
that replace a reply which was final, and is left out if there are none.
"""

import os
import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import NamedTuple

from groundscore.core import faults
from groundscore.core.errors import GroundscoreError
from groundscore.core.hashing import digest_bytes
from groundscore.files import paths
from groundscore.models.reply import Reply
from groundscore.models.servers.first_release import mended
from groundscore.store.store import Store

_BILLION = 10**9
_FLUSH_EVERY_S = 1.0
_LAST_FLUSH_PAUSE_S = 0.2
_SMALL_SEGMENT_ROWS = 5_000
_ROOM_BYTES = 2**20
# The first release wrote a negative cost where a server reported negative tokens.
_SEGMENT = re.compile(r"(\d+)-(-?\d+)(?:-(\d+))?-\w+\.parquet")
# While segments are being merged, a listing shows their replies twice.
_merging = threading.Lock()


class RepliesLost(GroundscoreError):
    """Calls were made whose replies could not be saved."""


class Totals(NamedTuple):
    """What the names of some segments say."""

    rows: int
    cost: int  # In billionths.
    redone: int

    @classmethod
    def of(cls, *names: str) -> "Totals":
        found = [match.groups("0") for name in names if (match := _SEGMENT.fullmatch(name))]
        return cls(*(sum(max(0, int(numbers[place])) for numbers in found) for place in range(3)))


class Journal:
    def __init__(self, store: Store, name: str) -> None:
        self.name = name
        self._store = store
        self._folder = f"journal/{name}"
        self._replies: dict[str, Reply] = {}
        self._loaded: set[str] = set()
        self._unsaved: list[Reply] = []
        self._unsaved_redone = 0
        self._lock = threading.RLock()

    def segments(self) -> list[str]:
        return [name for name in self._store.blobs.names(self._folder) if _SEGMENT.fullmatch(name)]

    def totals(self) -> Totals:
        """From the listing alone. The cost is that of every attempt, those that were later replaced included."""
        with _merging:
            return Totals.of(*self.segments())

    def read_segment(self, name: str) -> list[Reply] | None:
        """None if it is damaged: its calls then count as never made."""
        import polars as pl

        from groundscore.schemas.tables import REPLIES
        from groundscore.store import parquet

        data = self._store.blobs.get(f"{self._folder}/{name}")
        if not name.endswith(f"-{digest_bytes(data)}.parquet"):
            return None
        # By columns and through polars, this is many times as fast as Arrow's rows.
        frame = pl.DataFrame(parquet.decode_as(data, REPLIES))
        return list(map(Reply, *(frame[field].to_list() for field in Reply.__struct_fields__)))

    def _unread(self, read: set[str]) -> Iterator[Reply]:
        # A segment that vanishes was merged into a new one, which the next listing shows.
        while names := [name for name in self.segments() if name not in read]:
            for name in names:
                read.add(name)
                try:
                    yield from self.read_segment(name) or []
                except FileNotFoundError:
                    continue

    def all_replies(self) -> Iterator[Reply]:
        return self._unread(set())

    def refresh(self) -> "Journal":
        """Load what was written since the last call."""
        with self._lock:
            for reply in self._unread(self._loaded):
                known = self._replies.get(reply.key)
                if known is None or (reply.attempt, reply.at) > (known.attempt, known.at):
                    self._replies[reply.key] = mended(reply)
        return self

    def get(self, key: str) -> Reply | None:
        return self._replies.get(key)

    def latest(self) -> list[Reply]:
        with self._lock:
            return list(self._replies.values())

    def add(self, key: str, reply: Reply) -> None:
        with self._lock:
            earlier = self._replies.get(key)
            reply.key, reply.at, reply.attempt = key, time.time(), earlier.attempt + 1 if earlier else 1
            self._replies[key] = reply
            self._unsaved.append(reply)
            if earlier and not earlier.retries_left:
                self._unsaved_redone += 1

    def flush(self) -> None:
        with self._lock:
            replies, self._unsaved = self._unsaved, []
            redone, self._unsaved_redone = self._unsaved_redone, 0
        try:
            if replies:
                self._loaded.add(self._write(replies, redone=redone))
        except BaseException:
            with self._lock:
                self._unsaved += replies
                self._unsaved_redone += redone
            raise

    def require_room(self) -> None:
        """Try a write, which also shows a quota. Else each run on a nearly full disk would pay for calls in vain."""
        if not paths.is_url(self._store.url):
            probe = f"scratch/{uuid.uuid4().hex}.probe"
            self._store.put_file(probe, os.urandom(_ROOM_BYTES))
            self._store.blobs.delete(probe)

    @contextmanager
    def recording(self) -> Iterator[threading.Event]:
        """Save replies every second, and once more however the block ends.

        The event is set when saving fails, so that the caller stops paying for replies that cannot be kept.
        """
        done, failed = threading.Event(), threading.Event()
        problems: list[Exception] = []

        def keep_saving() -> None:
            while not done.wait(_FLUSH_EVERY_S):
                try:
                    self.flush()
                except Exception as error:
                    problems.append(error)
                    failed.set()

        saver = threading.Thread(target=keep_saving, daemon=True)
        saver.start()
        try:
            yield failed
        finally:
            done.set()
            saver.join()
            self._flush_or_forget()
        if problems:
            raise GroundscoreError(
                f"the store could not be written for a while ({problems[0]}), so calls were stopped. Run again."
            ) from problems[0]

    def _flush_or_forget(self) -> None:
        """Replies are paid for, so saving is tried again. Those that cannot be saved must not be scored either."""
        for attempt, delay_s in enumerate([*faults.RETRY_DELAYS_S, None]):
            try:
                self.flush()
                return
            except Exception as error:
                if delay_s is None or (attempt and not faults.is_passing(error)):
                    raise self._forget(error) from error
                time.sleep(delay_s if attempt else min(delay_s, _LAST_FLUSH_PAUSE_S))

    def _forget(self, error: Exception) -> RepliesLost:
        with self._lock:
            lost, cost = len(self._unsaved), sum(reply.cost or 0.0 for reply in self._unsaved)
            self._replies, self._loaded, self._unsaved, self._unsaved_redone = {}, set(), [], 0
        replies = "1 reply was" if lost == 1 else f"{lost:,} replies were"
        paid = f" They cost {cost:.4g}." if cost else ""
        return RepliesLost(
            f"the store could not be written ({error}), so calls were stopped. {replies} lost, which the next run "
            f"asks for again.{paid}"
        )

    def _write(self, replies: list[Reply], *, dropped_cost: int = 0, redone: int = 0) -> str:
        import pyarrow as pa

        from groundscore.schemas.tables import REPLIES
        from groundscore.store import parquet

        columns = {field: list(map(attrgetter(field), replies)) for field in REPLIES.names}
        data = parquet.encode(pa.table(columns, REPLIES))
        cost = dropped_cost + sum(round(max(0.0, reply.cost or 0.0) * _BILLION) for reply in replies)
        counts = f"{len(replies)}-{cost}-{redone}" if redone else f"{len(replies)}-{cost}"
        name = f"{counts}-{digest_bytes(data)}.parquet"
        self._store.create()
        self._store.blobs.put(f"{self._folder}/{name}", data)
        return name

    def drop(self, names: list[str]) -> None:
        """Remove segments. An empty one keeps their cost, which still counts against the budget."""
        names = list({*names, *(name for name in self.segments() if not Totals.of(name).rows)})
        cost = Totals.of(*set(names) & set(self.segments())).cost
        kept = self._write([], dropped_cost=cost) if cost else None
        for name in set(names) - {kept}:
            self._store.blobs.delete(f"{self._folder}/{name}")

    def small_segments(self) -> list[str]:
        return [name for name in self.segments() if 0 < Totals.of(name).rows < _SMALL_SEGMENT_ROWS]

    def compact(self) -> None:
        """Merge small segments. The merged one is written first, so this is safe beside readers and writers."""
        waiting = self.small_segments()
        while len(waiting) > 1:
            merged: dict[tuple[str, float], Reply] = {}
            sources = []
            while waiting and len(merged) < _SMALL_SEGMENT_ROWS:
                name = waiting.pop()
                try:
                    replies = self.read_segment(name)
                except FileNotFoundError:
                    continue
                if replies is not None:
                    merged.update(((reply.key, reply.at), reply) for reply in replies)
                    sources.append(name)
            if len(sources) > 1:
                replies = sorted(merged.values(), key=lambda reply: (reply.at, reply.key))
                with _merging:
                    kept = self._write(replies, redone=Totals.of(*sources).redone)
                    for name in set(sources) - {kept}:
                        self._store.blobs.delete(f"{self._folder}/{name}")


def media_named_in(reply: Reply) -> set[str]:
    """The paths of the logits and density maps that a Python model returned."""
    return {f"media/{name}" for name in re.findall(r'"stored:([0-9a-f]{32})"', reply.reply or "")}


def all_totals(store: Store) -> dict[str, Totals]:
    """Those of each journal, from one listing."""
    segments: dict[str, list[str]] = {}
    with _merging:
        for path in store.blobs.names_below("journal"):
            journal, _, name = path.partition("/")
            segments.setdefault(journal, []).append(name)
    return {journal: Totals.of(*names) for journal, names in segments.items()}


def lifetime_cost(store: Store) -> float:
    return sum(totals.cost for totals in all_totals(store).values()) / _BILLION
