"""A commit of format 1 as a manifest of today. Its data files are used as they are, so migrating rewrites none."""

from dataclasses import replace
from itertools import chain, product
from typing import Any

import msgspec

from groundscore.core.errors import GroundscoreError
from groundscore.core.hashing import digest
from groundscore.schemas.benchmark_info import BenchmarkInfo
from groundscore.scoring.protocols import Protocol, protocol_of, rules_digest, scoring_rules, stored_fields
from groundscore.store.manifest import (
    BenchmarkRecord,
    DataFile,
    Manifest,
    PredictionPart,
    Reading,
    ScorePart,
    UnitRecord,
)

# The statistics of format 1, each with its bit in the column `answers_with` and the fingerprint that it had.
STATISTICS = {
    "mask": (1, "2c2196d8cd4b"),
    "box": (2, "1d8452afb341"),
    "point": (4, "9f2bcf99fdfc"),
    "presence": (8, "053c0ffc258d"),
    "count": (16, "893386ea3211"),
    "correct": (32, "5ccd6f3e0dee"),
    "density": (64, "e07ed6df710e"),
    "boundary": (128, "a3de1a272450"),
    "matched_mask": (256, "9e1e4ce0a322"),
    "matched_box": (512, "c3a123abb145"),
    "box_ap": (1024, "9577b8521813"),
    "mask_ap": (2048, "717945b0486c"),
}


class _Benchmark(msgspec.Struct):
    facts: BenchmarkInfo
    settings: str
    content: str
    tag_content: str
    rules: str
    families: list[str]
    size: int
    samples: list[DataFile]
    tags: DataFile
    seen: DataFile
    reader: int = 1
    choices_unread: bool = False
    reworded_at: float = 0.0


class _Part(msgspec.Struct):
    predictions: DataFile
    masks: DataFile
    scores: DataFile  # It also holds the predictions' keys.
    rows: int


class _Unit(msgspec.Struct):
    kind: str
    tags: dict[str, str]
    from_inbox: bool
    settings: str
    content: str
    rules: str
    parts: list[_Part]
    seen: DataFile
    unfinished: str | None = None
    journal: str | None = None
    journal_rows: int = 0
    marks: dict[str, str] = {}
    about: dict[str, Any] = {}
    parser: int = 1
    answered: tuple[str, float] = ("", 0.0)


class _Manifest(msgspec.Struct):
    number: int = 0
    benchmarks: dict[str, _Benchmark] = {}
    units: dict[str, dict[str, _Unit]] = {}
    runs: list[DataFile] = []
    history: list[DataFile] = []


def upgraded(encoded: msgspec.Raw) -> Manifest:
    old = msgspec.json.decode(encoded, type=_Manifest)
    benchmarks = {name: _benchmark(record) for name, record in old.benchmarks.items()}
    units = {
        name: {model: _unit(record, old.benchmarks[name], benchmarks[name]) for model, record in models.items()}
        for name, models in old.units.items()
        if name in benchmarks
    }
    return Manifest(old.number, benchmarks, units, old.runs, old.history)


def _benchmark(old: _Benchmark) -> BenchmarkRecord:
    info, rules = old.facts, old.rules
    if protocol := _protocol_behind(old, old.rules):
        info = msgspec.structs.replace(info, protocol_fields=stored_fields(protocol))
        rules = rules_digest(info)
    return BenchmarkRecord(
        info=info,
        size=old.size,
        samples=old.samples,
        tags=old.tags,
        settings=old.settings,
        stamps=old.seen,
        components={"reader:truth": str(old.reader)},
        content=old.content,
        tag_content=old.tag_content,
        rules=rules,
        statistics={name: STATISTICS[name][1] for name in old.families},
        choices_unread=old.choices_unread,
        reworded_at=old.reworded_at,
    )


def _protocol_behind(old: _Benchmark, rules: str) -> Protocol | None:
    """Format 1 kept only a protocol's name and a digest of its rules, which a plug-in may have changed since.

    This is today's protocol, or one of its likely earlier forms, if that gives the digest.
    """
    try:
        today = protocol_of(old.facts)
    except GroundscoreError:
        return None
    choices = product(("coco", "pillow", "opencv"), (0.0, 1.0), (">=", ">"), (today.version, *range(1, 10)))
    earlier = (replace(today, rasteriser=r, empty=empty, hit=hit, version=v) for r, empty, hit, v in choices)
    rest = (old.facts.format, old.facts.categories, old.families, 1)
    return next((one for one in chain([today], earlier) if digest(scoring_rules(one), *rest) == rules), None)


def _unit(old: _Unit, old_benchmark: _Benchmark, benchmark: BenchmarkRecord) -> UnitRecord:
    components = {"reader:predictions": str(old.parser), "reader:replies": str(old.parser)}
    # A protocol that has changed since must not be shown with the scores of the old one.
    has_its_rules = old.rules == old_benchmark.rules and bool(benchmark.info.protocol_fields)
    read_with = components | {f"format:{old_benchmark.facts.format}": ""}
    reading = Reading(components=read_with)
    if protocol := _protocol_behind(old_benchmark, old.rules):
        categories = digest(benchmark.info.categories)
        reading = Reading(rasteriser=protocol.rasteriser, categories=categories, components=read_with)
    return UnitRecord(
        kind=old.kind,
        tags=old.tags,
        from_inbox=old.from_inbox,
        settings=old.settings,
        stamps=old.seen,
        components=components,
        predictions=[PredictionPart(part.rows, part.predictions, part.masks, keys=part.scores) for part in old.parts],
        content=old.content,
        reading=reading if old.kind == "files" else None,
        journal=old.journal,
        journal_rows=old.journal_rows,
        answered=old.answered,
        scores=[ScorePart(part.rows, part.scores) for part in old.parts],
        rules=benchmark.rules if has_its_rules else "",
        statistics=benchmark.statistics,
        unfinished=old.unfinished,
        signature_fields=old.marks,
        about=old.about,
    )
