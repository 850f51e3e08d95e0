"""Reading a benchmark back from a commit."""

import threading
import weakref

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core.threads import in_order
from groundscore.files.media import STORED, stored_path
from groundscore.schemas import tables
from groundscore.scoring.benchmark import LEFT_OUT, Benchmark
from groundscore.scoring.spool import Spool
from groundscore.store.manifest import BenchmarkRecord
from groundscore.store.store import Store

_MASK_COLUMNS = ("mask", "instances", "ignore", "exemplars", "tracks", "ignore_frames", "annotators", "outlines")

# Tasks that run side by side share a benchmark, and a process keeps the one that it last loaded for the next task.
_lock = threading.Lock()
_in_use = weakref.WeakValueDictionary[tuple[str, str, str], Benchmark]()
_last: list[Benchmark] = []


def remember(store: Store, record: BenchmarkRecord, benchmark: Benchmark) -> None:
    _in_use[store.url, benchmark.name, record.version] = benchmark
    _last[:] = [benchmark]


def release() -> None:
    _in_use.clear()
    _last.clear()


def load_benchmark(store: Store, name: str, record: BenchmarkRecord, folder: str, *, masks: bool = True) -> Benchmark:
    """`folder` is the project's. Without `masks`, the columns that hold them are left out."""
    with _lock:
        if (benchmark := _in_use.get((store.url, name, record.version))) is not None:
            return benchmark
        schema = pa.schema([field for field in tables.SAMPLES if masks or field.name not in _MASK_COLUMNS])
        loaded, spool = in_order(lambda file: store.read_as(file, schema), record.samples), Spool()
        batches = (batch for table in loaded for batch in table.to_batches())
        samples = pa.Table.from_batches(spool.collect(batches) if masks else batches)
        tags = pl.DataFrame(store.read_table(record.tags)).rechunk()
        benchmark = Benchmark(
            name, record.info, samples, tags, spool, folder, _left_out(store, record), tuple(record.further_tags)
        )
        if masks:
            remember(store, record, benchmark)
        return benchmark


def _left_out(store: Store, record: BenchmarkRecord) -> pl.DataFrame:
    return pl.DataFrame(store.read_table(record.left_out) if record.left_out else None, schema=LEFT_OUT).rechunk()


def stored_ids(store: Store, record: BenchmarkRecord) -> pl.Series:
    """Those of its samples, and of the ones that it leaves out."""
    own = pl.DataFrame(store.read_table(record.tags, ["sample_id"]))
    return pl.concat([own["sample_id"], _left_out(store, record)["sample_id"]])


def referenced_media(store: Store, record: BenchmarkRecord) -> set[str]:
    """The paths of the embedded images that a benchmark's samples use."""
    refs: set[str | None] = set()
    for file in record.samples:
        table = store.read_as(file, tables.only(tables.SAMPLES, ["image_ref", "images", "frames", "exemplars"]))
        named = (
            table["image_ref"],
            pc.list_flatten(table["images"]),
            pc.list_flatten(table["frames"]),
            pc.struct_field(pc.list_flatten(table["exemplars"]), "image"),
        )
        refs.update(ref for column in named for ref in column.unique().to_pylist())
    return {stored_path(ref) for ref in refs if ref and ref.startswith(STORED)}
