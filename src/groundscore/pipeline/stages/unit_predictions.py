"""A unit's predictions as they reach a stage, and which of them that stage has to store."""

from collections.abc import Iterator
from typing import get_args

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from groundscore.core import arrays
from groundscore.core.arrays import Bools
from groundscore.core.row_keys import same
from groundscore.files.inputs import InputStamps
from groundscore.files.media import Media
from groundscore.pipeline.nodes import ROLES, Answered, Kept, Node, Step, StoredDraft
from groundscore.pipeline.refiners.steps import unrefined
from groundscore.pipeline.run_state import Run
from groundscore.pipeline.stages.kept_predictions import KeptPredictions, question_keys, reading_of
from groundscore.pipeline.stages.left_out_predictions import LeftOutPredictions
from groundscore.predictions import streams
from groundscore.predictions.parsed import Parsed
from groundscore.project import selection
from groundscore.project.failures import StillChanging, blaming_the_file
from groundscore.project.fingerprints import REPLY_READER, source_digest
from groundscore.project.setting_digests import portable
from groundscore.project.shared_files import stored_copy
from groundscore.project.units import has_file
from groundscore.schemas import tables
from groundscore.schemas.names import WITHOUT_PREDICTION
from groundscore.scoring.benchmark import Benchmark
from groundscore.sources.loading import read_prediction_file
from groundscore.store.decoded_cache import DecodedCache
from groundscore.store.manifest import PredictionPart, Reading, UnitRecord
from groundscore.store.store import Store
from groundscore.store.stored_units import StoredPredictions


def is_placeholder(parsed: Parsed) -> Bools:
    return arrays.among(parsed.predictions["status"], WITHOUT_PREDICTION)


def with_keys(parsed: Parsed, input_keys: pa.Array, question_keys: pa.Array) -> pa.RecordBatch:
    columns = [*parsed.predictions.columns, parsed.keys, input_keys, question_keys]
    return pa.RecordBatch.from_arrays(columns, schema=tables.STORED_PREDICTIONS)


def _draft_for(store: Store, node: Node, drafts: list[StoredDraft], current: UnitRecord | None) -> StoredDraft:
    """What the earlier stages of this run made of the unit, or else what an earlier run did."""
    if drafts:
        return _joined(drafts, node.previous)
    if node.reads_file:
        return StoredDraft(parts=current.predictions if current else [], stamps=InputStamps())
    record = node.previous
    assert record is not None
    draft = StoredDraft(
        parts=record.predictions,
        stamps=store.read_stamps(record.stamps),
        answered=Answered(record.journal, record.journal_rows, record.journal_redone) if record.journal else None,
    )
    if node.stage != "score" or not node.steps:
        return draft
    # It stays refined as it was.
    refiners = [name for name in record.components if name.startswith("backend:")]
    of_steps = {name: value for name, value in record.signature_fields.items() if name in ROLES.values()}
    return replace(draft, refiners=refiners, signature_fields=of_steps)


def _joined(shards: list[StoredDraft], previous: UnitRecord | None) -> StoredDraft:
    """Each shard's parts are those of `previous` that it still needs, and then its own."""
    if len(shards) == 1:
        return shards[0]
    earlier = previous.predictions if previous else []
    needed = {part for shard in shards for part in shard.parts}
    parts = [part for part in earlier if part in needed]
    parts += [part for shard in shards for part in shard.parts if part not in earlier]
    stamps = InputStamps()
    for shard in shards:
        stamps.add(shard.stamps)
    states = [shard.answered for shard in shards if shard.answered]
    answered = Answered(
        states[0].journal,
        rows=min(state.rows for state in states),
        redone=min(state.redone for state in states),
        retryable=sum(state.retryable for state in states),
        unanswered=sum(state.unanswered for state in states),
    )
    return StoredDraft(parts=parts, stamps=stamps, answered=answered)


class UnitPredictions:
    """Iterating gives a row for every sample, from the unit's file or from the store.

    `warnings`, `pending` and `draft_after` are complete only after that.
    """

    def __init__(self, run: Run, node: Node, benchmark: Benchmark, media: Media, drafts: list[StoredDraft]) -> None:
        """`drafts` are what the nodes before this one handed on."""
        assert node.unit is not None
        # The newest record, since its rows are the only copy if the file turns out to be gone.
        head = run.store.head()
        current = head.unit(node.unit.benchmark, node.unit.model) or node.previous
        seen = run.survey.just_seen
        is_gone = node.reads_file and not has_file(media.files, node.unit)
        if is_gone:
            current = stored_copy(run.project, head, node.unit) or current
        draft = _draft_for(run.store, node, drafts, current)
        self._run, self._node, self._unit, self._benchmark, self._media = run, node, node.unit, benchmark, media
        self._draft, self._current = draft, current
        self.stored = StoredPredictions(run.store, benchmark, draft.parts)
        self.warnings: list[str] = []
        self.pending = np.zeros(len(benchmark), bool)
        self.pending[draft.pending] = True
        self._replaced = np.zeros(len(benchmark), bool)
        self._has_text = draft.has_text

        self._decoded_cache = DecodedCache(
            run.store, media.files, benchmark.name, node.unit.model, seen=seen.files, code=source_digest
        )
        media.decoded = self._decoded_cache.files
        media.files.use_listings_of(seen)

        self._kept: KeptPredictions | None = None
        if is_gone:
            reading = current.reading if current and current.reading else Reading()
            self._kept = KeptPredictions(self._unit, benchmark, self.stored, reading, media)
        self.is_only_copy = self._kept is not None or draft.kept is not None
        self.asked = selection.of_its_tasks(benchmark, self._unit.settings)
        # Nothing is asked for predictions whose file is gone, so `--limit` has nothing to save there.
        self.within_limit = selection.within_limit(benchmark, None if self.is_only_copy else run.scope.limit)

    def __iter__(self) -> Iterator[Parsed]:
        for parsed in self._from_its_file() if self._node.reads_file else self._from_the_store():
            self._has_text |= any(arrays.present(parsed.predictions[name]).any() for name in ("reply", "answer"))
            yield parsed

    def _from_its_file(self) -> Iterator[Parsed]:
        if self._kept is not None:
            yield from map(self._without_dropped_steps, streams.with_missing(self._benchmark, self._kept))
            self.warnings += self._kept.warnings
            self.pending |= self._kept.waiting
            self._has_text |= REPLY_READER in self._kept.reading.components
            return
        path, options = self._media.files.absolute(self._unit.settings.path or ""), self._unit.settings.reading()
        with blaming_the_file():
            read = read_prediction_file(self._benchmark, path, options, self._media, self.warnings)
            yield from streams.with_missing(self._benchmark, read)

    def _from_the_store(self) -> Iterator[Parsed]:
        usable = self.stored.current & ~self.pending
        for rows, predictions in self.stored.batches(usable):
            for places in streams.in_slices(np.arange(len(rows))):
                batch = predictions.slice(places[0], len(places))
                yield self._without_dropped_steps(Parsed(rows[places], batch, self.stored.keys.take(rows[places])))
        yield from streams.unanswered(self._benchmark, np.flatnonzero(~usable), "pending")

    def _without_dropped_steps(self, parsed: Parsed) -> Parsed:
        """What an extractor, a segmenter or a judge added goes when the project no longer has it."""
        predictions = parsed.predictions
        for step in get_args(Step):
            if step not in self._node.steps:
                predictions = unrefined(predictions, step)
        return self.with_changes(parsed, predictions)

    def with_changes(self, parsed: Parsed, predictions: pa.RecordBatch) -> Parsed:
        if predictions is parsed.predictions:
            return parsed
        return Parsed.of(parsed.rows, predictions, options=self._unit.settings.reading())

    def to_store(self, parsed: Parsed) -> pa.RecordBatch | None:
        """The rows that differ from the stored ones, which may be the only copy, so no placeholder replaces them."""
        rows, stored = parsed.rows, self.stored
        inputs, questions = stored.input_keys.take(rows), stored.question_keys.take(rows)
        is_stored = same(stored.keys.take(rows), parsed.keys)
        if self._node.reads_file:
            asked = question_keys(self._benchmark, rows, parsed.predictions)
            is_stored &= same(questions, asked) & ~arrays.present(inputs)
            inputs, questions = arrays.nulls(len(rows), tables.KEY), asked
        is_stored |= is_placeholder(parsed)
        if is_stored.all():
            return None
        self._replaced[rows[~is_stored]] = True
        keyed = with_keys(parsed, inputs, questions)
        return keyed.filter(~is_stored) if is_stored.any() else keyed

    def reading(self) -> Reading:
        """How the unit's file is read now."""
        path = portable(self._run.project, self._unit.settings.path)
        return reading_of(path, self._unit.settings.reading(), self._benchmark)

    def require_quiet_file(self) -> None:
        quiet_s = self._run.scope.quiet_s
        if quiet_s and self._node.reads_file and (change := self._media.files.still_changing(quiet_s)):
            raise StillChanging(f"{change} while it was read.")

    def draft_after(self, written: list[PredictionPart]) -> StoredDraft:
        """The draft with the parts that this stage wrote, and the files that it read."""
        self._decoded_cache.save()
        stamps, kept = InputStamps(), self._draft.kept
        stamps.add(self._draft.stamps)
        stamps.add(self._media.files.stamps)
        if self._kept is not None:
            kept = Kept(self._kept.reading, int((self._kept.waiting & self.asked).sum()), sorted(self._kept.causes))
        keep_strays, holds_left_out = self.is_only_copy, False
        if self._unit.reads_a_file and len(self._benchmark.left_out) and not self.is_only_copy:
            left_out = LeftOutPredictions(self._run.store, self._benchmark, self.stored)
            keep_strays, holds_left_out = True, bool(left_out)
            if left_out and self._node.reads_file:
                if unchanged := left_out.unchanged_files(self._current, self.reading(), self._run.project.root):
                    stamps.add(unchanged)  # Such as their mask files, which this run did not open.
                else:
                    keep_strays, holds_left_out, written = False, False, written + left_out.withdrawn()
        return replace(
            self._draft,
            parts=self.stored.latest.parts_that_remain(self._replaced, keep_strays=keep_strays) + written,
            holds_left_out=holds_left_out,
            stamps=stamps,
            kept=kept,
            pending=np.flatnonzero(self.pending).tolist(),
            has_text=self._has_text,
        )
