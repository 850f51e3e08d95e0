"""The stored predictions of a file that is gone, and which of them cannot be trusted without it.

A row waits for the file, as `pending`, once something has changed that went into reading it. Its stored prediction is
left as it is, so undoing the change brings it back. An upgrade of groundscore alone makes rows wait only if it
reads the benchmark in another format.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from groundscore.core import arrays, row_keys
from groundscore.core.arrays import Bools, Ints
from groundscore.core.errors import plural
from groundscore.core.hashing import digest
from groundscore.files.media import Media
from groundscore.pipeline.refiners.steps import unrefined
from groundscore.pipeline.stages import upgrades
from groundscore.predictions.parsed import Parsed
from groundscore.predictions.streams import unanswered
from groundscore.project.fingerprints import REPLY_READER, fingerprint, is_built_in
from groundscore.project.units import Unit
from groundscore.schemas import tables
from groundscore.schemas.names import WITHOUT_PREDICTION
from groundscore.schemas.options import ReadingOptions
from groundscore.scoring.benchmark import Benchmark
from groundscore.store.manifest import Reading
from groundscore.store.stored_units import StoredPredictions

_FOR_REPLIES = ("dialect", "max_pixels", "min_pixels", "max_edge", "max_tiles")
# The step in a row's `mask_form` that each of these decides.
_FOR_MASKS = {
    "rasteriser": "polygons",
    "polygons": "polygons",
    "threshold": "pixels",
    "resize": "resized",
    "frame": "resized",
}


def reading_of(path: str | None, options: ReadingOptions, benchmark: Benchmark) -> Reading:
    """The record of a file that was read just now."""
    return Reading(
        path=path,
        options=options.declared(),
        rasteriser=benchmark.protocol.rasteriser,
        categories=digest(benchmark.info.categories),
        rules=benchmark.info.reading_rules,
        knows_mask_forms=True,
    )


def question_keys(benchmark: Benchmark, rows: Ints, predictions: pa.RecordBatch) -> pa.Array:
    """For each prediction in words or for a video, a key over what of its sample went into reading it."""
    keys = arrays.nulls(len(rows), tables.KEY)
    has_text = arrays.present(predictions["reply"]) | arrays.present(predictions["answer"])
    if has_text.any():
        asked = pa.record_batch({name: benchmark.take(name, rows) for name in ("task", "choices")})
        keys = arrays.keep(row_keys.row_keys(asked, asked.schema.names), has_text)
    has_tracks = arrays.present(predictions["tracks"]) | arrays.among(predictions["status"], ["invalid"])
    if (is_video := has_tracks & benchmark.answered_with("tracks", rows)).any():
        keys = pc.if_else(is_video, _video_keys(benchmark, rows), keys)
    return keys


def _video_keys(benchmark: Benchmark, rows: Ints) -> pa.Array:
    """Tracks were checked against the video's length and objects."""
    columns = {"frames": pa.array(arrays.lengths(benchmark.take("frames", rows)))}
    if benchmark.protocol.track_matching == "by-label":
        columns["labels"] = benchmark.take("labels", rows)
    return row_keys.row_keys(pa.record_batch(columns), columns)


class KeptPredictions:
    """Iterating gives every stored prediction that still holds, and a `pending` row for each of the others."""

    def __init__(
        self, unit: Unit, benchmark: Benchmark, stored: StoredPredictions, reading: Reading, media: Media
    ) -> None:
        self._unit, self._benchmark, self._stored, self._media = unit, benchmark, stored, media
        self._options = unit.settings.reading()
        self.reading = reading
        self.waiting = np.zeros(len(benchmark), bool)
        self.causes: set[str] = set()  # What changed, as far as it makes some row wait.
        self.warnings: list[str] = []
        if reading.options is None and self._has_its_first_options():
            self.reading = replace(reading, options=self._options.declared())
        self._changed = self._changed_settings()
        self._plug_ins, self._upgraded = self._changed_components()

    def _has_its_first_options(self) -> bool:
        """Format 1 did not record a file's options, but they went into the key of each row that was read from it."""
        for rows, predictions in self._stored.batches(self._stored.current):
            were_read = ~arrays.among(predictions["status"], ["missing", *WITHOUT_PREDICTION])
            # The keys of worded answers were made in two ways.
            ways = (predictions, Parsed.with_worded_mark(predictions))
            keys = (row_keys.same(Parsed.keys_of(way, self._options), self._stored.keys.take(rows)) for way in ways)
            if not np.logical_or(*keys)[were_read].all():
                return False
        return True

    def _has_another_format(self) -> bool:
        """The format decides which of a file's columns are the answer, and which are copies of the truth."""
        now = self._benchmark.info.format
        if recorded := [name for name in self.reading.components if name.startswith("format:")]:
            return f"format:{now}" not in recorded
        return upgrades.is_unknown_to_the_first_release(now)

    def _changed_settings(self) -> set[str]:
        before, now = self.reading.options, self._options.declared()
        if self._has_another_format():
            return {"format"}
        if before is None:
            return {"a reading option"}
        before, now = before | self.reading.rules, now | self._benchmark.info.reading_rules
        changed = {name for name in {*before, *now} if before.get(name) != now.get(name)}
        if self.reading.rasteriser != self._benchmark.protocol.rasteriser:
            changed.add("rasteriser")
        if self._benchmark.info.categories and self.reading.categories != digest(self._benchmark.info.categories):
            changed.add("categories")
        return changed

    def _changed_components(self) -> tuple[set[str], set[str]]:
        """Those that read its replies and are no longer the same: of plug-ins, and of groundscore itself."""
        in_use = {REPLY_READER, f"dialect:{self._options.dialect}", *(f"task:{name}" for name in self._benchmark.tasks)}
        folder, stored = self._media.files.absolute("."), self.reading.components
        changed = {name for name in in_use & stored.keys() if fingerprint(name, folder) != stored[name]}
        upgraded = set(filter(is_built_in, changed))
        return changed - upgraded, upgraded

    def __iter__(self) -> Iterator[Parsed]:
        left_as_read = 0
        for rows, predictions in self._stored.batches():
            predictions = unrefined(unrefined(predictions, "segment"), "extract")
            waits = self._waits(rows, predictions)
            self.waiting[rows[waits]] = True
            yield from unanswered(self._benchmark, rows[waits], "pending")
            # A sample that the file left out gets its `missing` row from the caller, as it did before.
            kept = np.flatnonzero(~waits & ~_was_left_out(predictions))
            rows, predictions = rows[kept], predictions.take(kept)
            if len(rows) and self._upgraded:
                predictions, left = upgrades.read_again(self._benchmark, rows, predictions, self._options, self._media)
                left_as_read += int(left.sum())
            if len(rows):
                yield Parsed.of(rows, predictions, options=self._options)
        # The file may well have had rows for samples that the benchmark has gained since.
        never_read = np.flatnonzero(self._stored.latest.places < 0)
        self.waiting[never_read] = True
        yield from unanswered(self._benchmark, never_read, "pending")
        if left_as_read:
            self.warnings.append(
                f"{self._unit.label}: the geometry of {plural(left_as_read, 'row')} with a reply stays as an earlier "
                "release read it. To have it read again, bring back the prediction file."
            )

    def _waits(self, rows: Ints, predictions: pa.RecordBatch) -> Bools:
        """The rows that need the file. Those that were pending or skipped while it was there were never read."""
        waits = arrays.among(predictions["status"], WITHOUT_PREDICTION)
        for cause, affected in self._affected(rows, predictions):
            if affected.any():
                self.causes.add(cause)
                waits |= affected
        return waits

    def _affected(self, rows: Ints, predictions: pa.RecordBatch) -> Iterator[tuple[str, Bools]]:
        """Each change, with the rows into whose reading it went."""
        benchmark, is_invalid = self._benchmark, arrays.among(predictions["status"], ["invalid"])
        has_reply = arrays.present(predictions["reply"])
        may_state_shapes = benchmark.answered_with("shapes", rows) | benchmark.answered_with("count", rows)
        for name in self._changed:
            if name in _FOR_MASKS:
                yield name, is_invalid | self._took_step(predictions, _FOR_MASKS[name])
            elif name in _FOR_REPLIES:
                yield name, has_reply & may_state_shapes
            elif name == "boxes":
                yield name, is_invalid | (arrays.lengths(predictions["boxes"]) > 0)
            elif name == "categories":
                yield "the classes", is_invalid | (arrays.lengths(predictions["labels"]) > 0)
            elif name in ("most_tracks", "skips_end_frames"):  # Users know them only as part of a protocol.
                yield "the protocol", np.ones(len(rows), bool)
            else:  # Such as `map`, which also decides which rows were found at all.
                yield name, np.ones(len(rows), bool)
        for kind, _, name in (component.partition(":") for component in self._plug_ins):
            of_task = arrays.among(benchmark.take("task", rows), [name])
            yield f"the {kind} {name}", of_task if kind == "task" else has_reply & may_state_shapes

        height, width = arrays.ints(predictions["height"]), arrays.ints(predictions["width"])
        is_resized = (height != benchmark.heights[rows]) | (width != benchmark.widths[rows])
        yield "the image's size", is_resized & (height > 0) & (benchmark.heights[rows] > 0)
        asked = self._stored.question_keys.take(rows)
        is_reworded = ~row_keys.same(asked, question_keys(benchmark, rows, predictions))
        is_video = benchmark.answered_with("tracks", rows)
        yield "the task or the choices", is_reworded & arrays.present(asked) & ~is_video
        yield "the video or its protocol", is_reworded & arrays.present(asked) & is_video

    def _took_step(self, predictions: pa.RecordBatch, step: str) -> Bools:
        """The rows whose masks took this step, or for all that is known may have."""
        if not self.reading.knows_mask_forms:
            return arrays.lengths(predictions["masks"]) > 0
        return arrays.bools(pc.match_substring(predictions["mask_form"], step))


def _was_left_out(predictions: pa.RecordBatch) -> Bools:
    return arrays.among(predictions["status"], ["missing"]) & ~arrays.present(predictions["detail"])
