"""One benchmark from its raw files into the store."""

import time
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.hashing import digest_bytes
from groundscore.core.row_keys import row_keys, set_digest
from groundscore.core.threads import in_order, written_in_order
from groundscore.files.media import Media, stored_path
from groundscore.pipeline.nodes import Ended, Node, StoredDraft
from groundscore.pipeline.refiners.extracting import has_worded_tasks
from groundscore.pipeline.refiners.judging import open_questions
from groundscore.pipeline.refiners.segmenting import has_masks
from groundscore.pipeline.run_state import Run
from groundscore.pipeline.stages.benchmark_reading import ReadBenchmark, read_benchmark, unreadable_parent
from groundscore.project import rewording
from groundscore.project.failures import blaming_the_file
from groundscore.project.fingerprints import TRUTH_READER, fingerprints
from groundscore.project.project import Project
from groundscore.project.setting_digests import benchmark_origin, benchmark_settings
from groundscore.schemas.names import is_own_metric
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_metrics, default_metric_names, needed_statistics
from groundscore.scoring.metrics import registered_name
from groundscore.scoring.protocols import rules_digest
from groundscore.scoring.statistic import STATISTICS, Statistic
from groundscore.scoring.task_kinds import TASKS
from groundscore.sources.loading import ingest
from groundscore.store import stored_benchmarks
from groundscore.store.manifest import DAMAGED, BenchmarkRecord, DataFile, Manifest
from groundscore.store.sql.sql_schema import sql_types
from groundscore.store.store import DamagedFile, Store

_BYTES_PER_FILE = 64 * 2**20
_MANY_MASK_BYTES = 32 * 2**20


def stored_statistics(benchmark: Benchmark) -> list[Statistic]:
    return needed_statistics(chosen_metrics(benchmark))


def statistic_fingerprints(benchmark: Benchmark) -> dict[str, str]:
    return {statistic.name: statistic.fingerprint for statistic in stored_statistics(benchmark)}


def rules_of(benchmark: Benchmark) -> str:
    # Statistics ask a task kind how it is answered. The built-in kinds' first versions leave no trace.
    kinds = (kind for kind in benchmark.tasks.values() if kind.version != 1 or not TASKS.is_built_in(kind.name))
    # This stands in for a new version of AP's statistics, which would change COCO's signatures too.
    of_lvis = ["without detections of no area"] if benchmark.info.follows_lvis else []
    return rules_digest(benchmark.info, *([kind.name, kind.version, kind.answer] for kind in kinds), *of_lvis)


def _components(benchmark: Benchmark) -> list[str]:
    """All whose change could alter the samples, the statistics that are wanted, or the published figures."""
    metrics = (
        name.strip().partition("@")[0] if is_own_metric(name) else registered_name(name)
        for name in default_metric_names(benchmark)
    )
    registered = (one.name for one in stored_statistics(benchmark) if one.name in STATISTICS)
    return [
        TRUTH_READER,
        f"format:{benchmark.info.format}",
        f"protocol:{benchmark.info.protocol}",
        *(f"task:{name}" for name in benchmark.tasks),
        *(f"statistic:{name}" for name in registered),
        *(f"metric:{name}" for name in metrics),
    ]


def content_digest(benchmark: Benchmark) -> str:
    both = pa.record_batch({name: benchmark.column(name) for name in ("truth_key", "input_key")})
    return set_digest(row_keys(both, both.schema.names))


def _described(benchmark: Benchmark) -> pl.DataFrame:
    """All of a sample that its keys leave out, as text."""
    own = pl.DataFrame(
        {f"\0{name}": benchmark.column(name) for name in ("cluster", "image", "target_count", "density")}
    )
    return benchmark.tags.hstack(own).cast(pl.String)


def _tag_digest(benchmark: Benchmark) -> str:
    return digest_bytes(_described(benchmark).write_csv().encode())


def as_stored(project: Project, store: Store, name: str, previous: BenchmarkRecord | None) -> Benchmark | None:
    try:
        return stored_benchmarks.load_benchmark(store, name, previous, project.root, masks=False) if previous else None
    except DamagedFile:
        return None


def count_changed(benchmark: Benchmark, old: Benchmark | None) -> int:
    """Samples that are new, or differ in their truth, inputs or tags."""
    if old is None:
        return len(benchmark)
    sides = [
        _described(side).hstack(pl.DataFrame({f"\0{name}": side.column(name) for name in ("truth_key", "input_key")}))
        for side in (benchmark, old)
    ]
    both = pl.concat(sides, how="diagonal")
    return len(both[: len(benchmark)].join(both[len(benchmark) :], on=both.columns, how="anti", nulls_equal=True))


def _store_embedded(project: Project, store: Store, reading: ReadBenchmark) -> None:
    """A second pass, so that a benchmark with a bad last row leaves nothing behind."""
    wanted = reading.embedded - {f"stored:{name}" for name in store.blobs.names("media")} if reading.embedded else set()

    def keep(ref: str, data: bytes) -> None:
        try:
            wanted.remove(ref)
        except KeyError:
            return
        store.blobs.put(stored_path(ref), data)

    if wanted:
        store.create()
        settings = project.benchmarks[reading.benchmark.name]
        options = replace(settings.options(), format=reading.benchmark.info.format)
        ingest(reading.benchmark.name, settings.path, options, reading.media, [], on_embedded=keep)


def _write_samples(store: Store, benchmark: Benchmark) -> list[DataFile]:
    # Every run that scores reads all true masks again, and a disk delivers them sooner than zstd unpacks them.
    # They take twice the room, but only once for all models.
    has_many_masks = benchmark.samples["mask"].nbytes > max(_MANY_MASK_BYTES, benchmark.samples.nbytes // 3)
    codecs = {"mask": "none"} if has_many_masks else None

    def write(bounds: tuple[int, int]) -> DataFile:
        file = store.write_table("samples", benchmark.samples[slice(*bounds)], codecs)
        benchmark.spool.release()
        return file

    files = -(-benchmark.samples.nbytes // _BYTES_PER_FILE)
    return written_in_order(write, pairwise(arrays.offsets(np.full(files, -(-len(benchmark) // files)))))


def ingest_benchmark(run: Run, node: Node, _drafts: list[StoredDraft], media: Media) -> Ended:
    project, store, name = run.project, run.store, node.label
    head = store.head()
    if not run.survey.why_benchmark(name, head):  # Another run has done it since the survey.
        return Ended()
    parent = project.benchmarks[name].parent
    if parent is not None and run.survey.why_benchmark(parent, head):
        raise unreadable_parent(parent)
    with run.watcher.step(node.name):
        with blaming_the_file():
            reading = read_benchmark(run.survey, name, head, media.files)
        record, changed = _stored(run, reading, head)

    def put(manifest: Manifest) -> None:
        manifest.benchmarks[name] = record

    store.commit(put)
    return Ended(saved=True, ingested=changed, warnings=reading.warnings)


def _stored(run: Run, reading: ReadBenchmark, head: Manifest) -> tuple[BenchmarkRecord, int]:
    """Write the benchmark's files. Returns its record, and the number of samples that changed."""
    project, store, benchmark, name = run.project, run.store, reading.benchmark, reading.benchmark.name
    before = head.benchmarks.get(name)
    previous = None if before and before.settings == DAMAGED else before
    old = as_stored(project, store, name, previous)
    changed = count_changed(benchmark, old)
    reworded_at = before.reworded_at if before else 0.0
    if changed and old is not None and rewording.is_reworded(benchmark, old):
        # A file that was put back may bring an old time with it.
        modified = reading.media.files.stamps.last_modified() or 0.0
        reworded_at = modified if modified > reworded_at else time.time()
    del old
    _store_embedded(project, store, reading)
    record = record_without_files(project, reading)
    if previous and not changed and (previous.content, previous.tag_content) == (record.content, record.tag_content):
        samples, tags = previous.samples, previous.tags
    else:
        samples = _write_samples(store, benchmark)
        tags = store.write_table("tags", benchmark.tags.to_arrow())
    if reading.decoded_cache:
        reading.decoded_cache.save()
    stamps = store.write_stamps(reading.media.files.stamps)
    record = msgspec.structs.replace(record, samples=samples, tags=tags, stamps=stamps, reworded_at=reworded_at)
    if len(benchmark.left_out):
        record = msgspec.structs.replace(record, left_out=store.write_table("tags", benchmark.left_out.to_arrow()))
    if record.parent:
        parent = head.benchmarks[record.parent]
        record = msgspec.structs.replace(record, parent_version=parent.version, reworded_at=parent.reworded_at)
    stored_benchmarks.remember(store, record, benchmark)
    return record, changed


def record_without_files(project: Project, reading: ReadBenchmark) -> BenchmarkRecord:
    """All that a record says of a benchmark, which is enough to plan its units."""
    benchmark, no_file = reading.benchmark, DataFile("", "", 0)
    content, tag_content = in_order(lambda digest_of: digest_of(benchmark), (content_digest, _tag_digest))
    return BenchmarkRecord(
        info=benchmark.info,
        settings=benchmark_settings(project, benchmark.name),
        origin=benchmark_origin(project, benchmark.name),
        content=content,
        tag_content=tag_content,
        rules=rules_of(benchmark),
        statistics=statistic_fingerprints(benchmark),
        added_columns=sql_types(one for one in stored_statistics(benchmark) if not STATISTICS.is_built_in(one.name)),
        size=len(benchmark),
        samples=[],
        tags=no_file,
        further_tags=list(benchmark.further_tags),
        parent=project.benchmarks[benchmark.name].parent or "",
        stamps=no_file,
        components=fingerprints(_components(benchmark), project.root),
        has_masks=has_masks(benchmark),
        has_open_questions=bool(open_questions(benchmark).any()),
        has_worded_tasks=has_worded_tasks(benchmark),
        choices_unread=reading.choices_unread,
        recognised_format=reading.recognised_format,
    )
