"""`gc`: merge small files, and remove what no recent commit lists. It is safe beside a running job."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from groundscore.schemas import tables
from groundscore.store import decoded_cache
from groundscore.store.blobs import Entry
from groundscore.store.journal import Journal, media_named_in
from groundscore.store.leases import holding, oldest_run
from groundscore.store.log.commit_log import commit_path
from groundscore.store.manifest import Manifest, UnitRecord
from groundscore.store.parts import Batches, write_parts
from groundscore.store.snapshot import Snapshot
from groundscore.store.sql.publishing import publish
from groundscore.store.sql.run_log import swap_log
from groundscore.store.store import Store
from groundscore.store.stored_benchmarks import referenced_media
from groundscore.store.stored_units import read_scores

_SMALL_PART_BYTES = 2**20


@dataclass(frozen=True)
class Chore:
    action: str  # "merge" or "remove"
    what: str
    files: int
    bytes: int


def _is_fragmented(parts: Sequence[tuple[int, int]], samples: int) -> bool:
    """`parts` holds the rows and the bytes of each."""
    has_replaced_rows = sum(rows for rows, _ in parts) > samples
    return has_replaced_rows or sum(size < _SMALL_PART_BYTES for _, size in parts) > 1


def _needs_merging(record: UnitRecord, samples: int) -> bool:
    predictions = [(part.rows, part.values.size + part.masks.size) for part in record.predictions]
    # A part of scores goes with far more bytes of predictions, so its own size says little.
    has_replaced_scores = sum(part.rows for part in record.scores) > samples
    return has_replaced_scores or (not record.keeps_every_prediction and _is_fragmented(predictions, samples))


def _merge_unit(snapshot: Snapshot, name: str, model: str) -> None:
    """Write each sample's last prediction and score again, in as few parts as may be."""
    store, before = snapshot.store, snapshot.head.units[name][model]
    unit = snapshot.unit(snapshot.benchmark(name), model)
    keys = {column: unit.predictions.latest.column(column) for column in tables.PREDICTION_KEYS.names}

    def predictions() -> Iterator[Batches]:
        for rows, batch in unit.predictions.batches():
            for column, values in keys.items():
                batch = batch.append_column(column, values.take(rows))
            yield batch, None

    def scores() -> Iterator[Batches]:
        live = [read_scores(store, part).take(places) for part, places, _ in unit.scores.live_parts()]
        if live:
            yield from ((None, batch) for batch in pa.concat_tables(live, promote_options="default").to_batches())

    merged: dict[str, Any] = {"scores": write_parts(store, scores())[1]}
    # Merging leaves out the rows of samples that have left the benchmark, which may yet come back.
    if not before.keeps_every_prediction:
        merged["predictions"] = write_parts(store, predictions())[0]

    def swap(manifest: Manifest) -> None:
        # If a run replaced them meanwhile, its parts stand and the merged ones become garbage.
        now = manifest.unit(name, model)
        if now is not None and (now.predictions, now.scores) == (before.predictions, before.scores):
            manifest.units[name][model] = replace(now, **merged)

    store.commit(swap)


def merge(store: Store, folder: str, *, apply: bool) -> Iterator[Chore]:
    """`folder` is the project's."""
    snapshot = Snapshot(store, folder)
    head = snapshot.head
    for name, model, record in head.all_units():
        # Until a unit has caught up with its benchmark, undoing the change makes all of its rows count again.
        is_current = record.content == head.benchmarks[name].content
        if is_current and _needs_merging(record, head.benchmarks[name].size):
            parts = [file for file in record.files() if file != record.stamps]
            yield Chore("merge", f"results of {model} on {name}", len(parts), sum(file.size for file in parts))
            if apply:
                _merge_unit(snapshot, name, model)
    for log, what in (("runs", "the log of runs"), ("history", "the history of metrics")):
        if len(files := getattr(head, log)) > 1:
            yield Chore("merge", what, len(files), sum(file.size for file in files))
            if apply:
                merged = pa.concat_tables(map(store.read_table, files), promote_options="permissive")
                store.commit(partial(swap_log, log, files, [store.write_table(log, merged)]))
    for name in store.blobs.names("journal"):
        if len(small := (journal := Journal(store, name)).small_segments()) > 1:
            yield Chore("merge", f"replies in journal/{name}", len(small), 0)
            if apply:
                journal.compact()
    # Earlier commits can be removed only once a whole one stands after them.
    newest = store.head().number
    if (first := store.log.at(newest).first_read) < newest:
        yield Chore("merge", "the log of commits", newest - first + 1, 0)
        if apply:
            store.commit(lambda _: None, whole=True)
            store.log.save_head()
    if apply and store.head().version != head.version:
        publish(store, folder, None)


def _recent(store: Store, is_old: Callable[[str], bool]) -> tuple[list[Manifest], set[str]]:
    """Manifests that between them hold every record since the last old commit, and the commits that they need."""
    numbers = store.log.numbers()
    last_old = max((number for number in numbers if is_old(commit_path(number))), default=0)
    state = store.log.at(last_old)
    manifests = [state.manifest]
    for number in numbers:
        if number > last_old:
            manifests.append(Manifest())
            store.log.read(number).apply(manifests[-1])
    return [*manifests, store.head()], {commit_path(number) for number in numbers if number >= state.first_read}


def _journals_in_use(store: Store, manifests: list[Manifest]) -> set[str]:
    records = [record for manifest in manifests for _, _, record in manifest.all_units()]
    used = {record.journal for record in records if record.journal}
    for file in {part.values for record in records for part in record.predictions if store.has_file(part.values.path)}:
        for calls in store.read_table(file, ["calls"])["calls"].chunks:
            used.update(calls.flatten().field("journal").unique().to_pylist())
    return used


def _unused_journals(store: Store, manifests: list[Manifest], wanted: Collection[str], cutoff: float) -> set[str]:
    """By their replies' own times, since merging writes a journal's files anew."""
    unused = set(store.blobs.names("journal")) - _journals_in_use(store, manifests) - set(wanted)
    return {name for name in unused if all(reply.at < cutoff for reply in Journal(store, name).all_replies())}


def _media_in_replies(store: Store, journals: set[str]) -> set[str]:
    found: set[str] = set()
    for journal in (Journal(store, name) for name in journals):
        for reply in journal.all_replies():
            found |= media_named_in(reply)
    return found


def remove(
    store: Store, *, apply: bool, grace_s: float, caches: bool, wanted_replies: Collection[str] | None = None
) -> Iterator[Chore]:
    """Nothing goes that was written, or still current, within the grace period or since a live run began.

    Replies go only if `wanted_replies` is given. It names the journals that the project's models could use.
    """
    # A run that starts now waits for this lease, so it cannot pick up a file as it is removed.
    with holding(store, "gc"):
        running = oldest_run(store)
        cutoff = min(time.time() - grace_s, running or float("inf"))
        entries = store.blobs.entries()
        old = {entry.path: entry for entry in entries if entry.modified < cutoff}
        kept, listed = _recent(store, old.__contains__)
        listed |= {file.path for manifest in kept for file in manifest.files()}

        def unlisted(folder: str) -> list[Entry]:
            return [entry for path, entry in old.items() if path.startswith(f"{folder}/") and path not in listed]

        garbage = {
            "old commits": unlisted("commits"),
            "replaced data": unlisted("data"),
            "scratch files": unlisted("scratch"),
        }
        garbage["SAM's image embeddings"] = [entry for entry in entries if caches and entry.path.startswith("cache/")]
        in_use = set() if caches else decoded_cache.paths_in_use(kept[-1])
        decoded = [entry for entry in entries if entry.path.startswith(f"{decoded_cache.FOLDER}/")]
        garbage["decoded input files"] = [e for e in decoded if e.path not in in_use and (caches or e.path in old)]
        journals = set(store.blobs.names("journal"))
        # A running job may be about to use any reply or image that is already there.
        if running is None:
            unused = set() if wanted_replies is None else _unused_journals(store, kept, wanted_replies, cutoff)
            for name in sorted(unused):
                journal = Journal(store, name)
                if rows := journal.totals().rows:
                    own = [entry for entry in entries if entry.path.startswith(f"journal/{name}/")]
                    yield Chore("remove", f"{rows:,} replies that no model uses", len(own), sum(e.size for e in own))
                    if apply:
                        journal.drop(journal.segments())
            if unlisted("media"):
                records = {record.content: record for manifest in kept for record in manifest.benchmarks.values()}
                listed |= _media_in_replies(store, journals - unused).union(
                    *(referenced_media(store, r) for r in records.values())
                )
                garbage["images that nothing refers to"] = unlisted("media")
        for what, found in garbage.items():
            if found:
                yield Chore("remove", what, len(found), sum(entry.size for entry in found))
            if apply:
                for entry in found:
                    store.blobs.delete(entry.path)
