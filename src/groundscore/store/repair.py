"""Naming what is damaged in a store, and setting it aside so that the run which follows derives it again."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
from msgspec.structs import replace

from groundscore.core import arrays
from groundscore.core.errors import first_few
from groundscore.models.calls import server_failure
from groundscore.schemas import tables
from groundscore.store import integrity
from groundscore.store.journal import Journal, media_named_in
from groundscore.store.log.commit_log import DamagedCommit, commit_path
from groundscore.store.manifest import DAMAGED, Manifest, PredictionPart
from groundscore.store.parts import write_parts
from groundscore.store.sql import database
from groundscore.store.store import SUSPECT, DamagedFile, Store
from groundscore.store.stored_benchmarks import referenced_media


def find_damage(store: Store, head: Manifest) -> dict[str, str]:
    """Every damaged file, with what is wrong. It reads the whole store."""
    damaged = integrity.verify(store, ((file.path, file.digest) for file in head.files()))
    # A segment that is gone was merged into another meanwhile.
    damaged |= {
        path: why for path, why in integrity.verify(store, integrity.self_named(store)).items() if why != "is missing"
    }
    held = {f"media/{name}" for name in store.blobs.names("media")}
    for record in head.benchmarks.values():
        with suppress(DamagedFile):
            damaged |= dict.fromkeys(sorted(referenced_media(store, record) - held), "is missing")
    for journal in _journals_of_python_models(store, head):
        named = set[str]().union(*map(media_named_in, journal.latest()))
        damaged |= dict.fromkeys(sorted(named - held), "is missing")
    damaged |= dict.fromkeys(store.log.damaged(), "fails its checksum")
    if head.number:
        # `head.json` hides a lost commit, so the log is read without it.
        with suppress(DamagedCommit, FileNotFoundError):
            damaged |= dict.fromkeys(map(commit_path, store.log.at(head.number).missing), "is missing")
    if head.number and (problem := database.problem(store)):
        damaged[database.FILE] = problem
    return damaged


def _journals_of_python_models(store: Store, head: Manifest) -> Iterator[Journal]:
    names = {unit.journal for _, _, unit in head.all_units() if unit.journal and unit.kind == "python"}
    return (Journal(store, name).refresh() for name in sorted(names))


def _withdraw_replies(store: Store, damaged: dict[str, str]) -> set[str]:
    """Have the calls made again whose arrays are lost. Returns the journals that had any."""
    names = set()
    for journal in _journals_of_python_models(store, store.head()):
        for reply in journal.latest():
            if not media_named_in(reply).isdisjoint(damaged):
                journal.add(reply.key, server_failure("the array that it returned was lost from the store"))
                names.add(journal.name)
        journal.flush()
    return names


def _salvaged(store: Store, parts: list[PredictionPart], damaged: dict[str, str]) -> list[PredictionPart]:
    """A damaged part is replaced by pending rows, so that no older prediction shows through."""
    salvaged: list[PredictionPart] = []
    for part in parts:
        sound = [file for file in part.files() if file.path not in damaged]
        if sound == part.files():
            salvaged.append(part)
        elif sound == [part.values, part.masks]:  # Only its keys are lost, and the next run computes them again.
            salvaged.append(replace(part, keys=None))
        elif sound:
            ids = arrays.whole(store.read_table(sound[0], ["sample_id"])["sample_id"])
            blank = {"sample_id": ids, "status": pa.repeat("pending", len(ids))}
            salvaged += write_parts(store, [(tables.assemble(tables.STORED_PREDICTIONS, len(ids), blank), None)])[0]
        else:  # Nothing says which samples it replaced, so no earlier part can be trusted.
            salvaged = []
    return salvaged


def repair(store: Store) -> list[str]:
    """Returns warnings that say what was found, and what cannot be derived again."""
    damaged = find_damage(store, store.head())
    lost_media = any(path.startswith("media/") for path in damaged)
    lost_replies = {path.split("/")[1] for path in damaged if path.startswith("journal/")}
    if lost_media:
        lost_replies |= _withdraw_replies(store, damaged)

    def set_aside(manifest: Manifest) -> None:
        for name, record in manifest.benchmarks.items():
            if lost_media or any(file.path in damaged for file in record.sample_files()):
                manifest.benchmarks[name] = replace(record, settings=DAMAGED)
        for benchmark, model, unit in manifest.all_units():
            predictions = _salvaged(store, unit.predictions, damaged)
            # An older score that shows through names its own prediction and truth, so it cannot mislead.
            scores = [part for part in unit.scores if part.file.path not in damaged]
            if (predictions, scores) != (unit.predictions, unit.scores):
                unit = replace(unit, predictions=predictions, scores=scores)
            elif unit.journal not in lost_replies:
                continue
            manifest.units[benchmark][model] = replace(unit, made_from="", unfinished="its stored files were damaged")
        manifest.runs = [file for file in manifest.runs if file.path not in damaged]
        manifest.history = [file for file in manifest.history if file.path not in damaged]

    store.commit(set_aside, whole=any(path.startswith("commits/") for path in damaged))
    for path in damaged:
        if path.startswith("journal/"):
            _, journal, segment = path.split("/")
            Journal(store, journal).drop([segment])
        elif path.startswith(("media/", "commits/")):
            store.blobs.delete(path)
    if database.FILE in damaged:
        database.disown(store)
    store.stamp_copies.drop()
    store.blobs.delete(SUSPECT)
    if not damaged:
        return []
    warnings = [f"the store had damaged files, which are being rebuilt: {first_few(list(damaged), 3)}"]
    if lost_replies:
        warnings.append("some stored replies were among them, so those calls are made again.")
    if any(path.startswith(("data/runs/", "data/history/")) for path in damaged):
        warnings.append("some rows of `runs` or `metric_history` were among them, and cannot be rebuilt.")
    return warnings
