"""The score stage: compare a unit's predictions with the truth, and commit both. It calls no model.

A prediction file that needs no refining is read here, since one pass over it is far quicker than two.
"""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from groundscore.core.threads import in_order
from groundscore.files.inputs import InputStamps
from groundscore.files.media import Media
from groundscore.pipeline.nodes import Ended, Node, StoredDraft
from groundscore.pipeline.run_state import Run
from groundscore.pipeline.stages.ingest import stored_statistics
from groundscore.pipeline.stages.stale_scores import StaleScores
from groundscore.pipeline.stages.unit_predictions import UnitPredictions
from groundscore.predictions.parsed import Parsed
from groundscore.predictions.streams import Tally
from groundscore.project import rewording, selection, setting_digests
from groundscore.project.fingerprints import PREDICTION_READER, REPLY_READER, fingerprints
from groundscore.schemas.names import INCOMPLETE
from groundscore.scoring.batches import score_batch
from groundscore.scoring.published import published_warnings
from groundscore.store.leases import holding
from groundscore.store.manifest import Manifest, Reading, UnitRecord
from groundscore.store.parts import Batches, write_parts
from groundscore.store.small_files import merged_predictions, merged_scores
from groundscore.store.store import DamagedFile
from groundscore.store.stored_units import StoredUnit


def score_unit(run: Run, node: Node, drafts: list[StoredDraft], media: Media) -> Ended:
    unit = node.unit
    assert unit is not None
    with holding(run.store, "score", unit.benchmark, unit.model, on_wait=lambda: run.note_waiting(node)):
        head = run.store.head()
        current = head.unit(unit.benchmark, unit.model)
        if unit.benchmark not in head.benchmarks or (current != node.previous and not run.survey.why_unit(unit, head)):
            return Ended()  # Another run has dropped it, or done it.
        scoring = _Scoring(run, node, current, media)
        record, ended = scoring.published_figures() if unit.is_published else scoring.score(drafts)

        def put(manifest: Manifest) -> None:
            if unit.benchmark in manifest.benchmarks:
                manifest.units.setdefault(unit.benchmark, {})[unit.model] = record

        run.store.commit(put)
    return ended


class _Scoring:
    """Makes a unit's new record."""

    def __init__(self, run: Run, node: Node, current: UnitRecord | None, media: Media) -> None:
        assert node.unit is not None and node.samples is not None
        self._run, self._node, self._current, self._media = run, node, current, media
        self._unit, self._samples, self._benchmark = node.unit, node.samples, run.benchmark_of(node)

    def score(self, drafts: list[StoredDraft]) -> tuple[UnitRecord, Ended]:
        store, benchmark, statistics = self._run.store, self._benchmark, stored_statistics(self._benchmark)
        predictions = UnitPredictions(self._run, self._node, benchmark, self._media, drafts)
        stored = StoredUnit(store, benchmark, self._samples.rules, self._current, statistics, predictions.stored)
        stale = StaleScores(benchmark, predictions, stored)

        def changes(advance: Callable[[int], None]) -> Iterator[tuple[pa.RecordBatch | None, Parsed | None]]:
            for batch in predictions:
                # What a file says is stored even where its score waits or is skipped, since the file may not last.
                to_store, to_score = predictions.to_store(batch), list(stale.among(batch))
                yield to_store, to_score.pop() if to_score else None
                yield from ((None, parsed) for parsed in to_score)
                advance(len(batch.rows))

        def scored(change: tuple[pa.RecordBatch | None, Parsed | None]) -> Batches:
            to_store, parsed = change
            if parsed is None:
                return to_store, None
            scores = score_batch(benchmark, parsed.rows, parsed.predictions, statistics, self._media, parsed.extents)
            scores = scores.append_column("prediction_key", parsed.keys)
            return to_store, scores.append_column("truth_key", benchmark.take("truth_key", parsed.rows))

        with self._run.watcher.step(self._node.name, len(benchmark)) as advance:
            try:
                written, scores = write_parts(store, in_order(scored, changes(advance)))
            finally:  # A half-written file may well fail to parse, which is then no fault of its own.
                predictions.require_quiet_file()

        draft = predictions.draft_after(written)
        components = fingerprints(self._components(draft), self._run.project.root)
        wording, answered = self._answered_wording(draft.stamps), draft.answered
        skipped: pa.Array = benchmark.column("task").filter(~predictions.asked)
        record = self._record(
            stamps=store.write_stamps(draft.stamps),
            components=components,
            predictions=merged_predictions(store, draft.parts),
            is_only_copy=draft.kept is not None,
            reading=self._reading(predictions, draft, components),
            holds_left_out=draft.holds_left_out,
            journal=answered.journal if answered else None,
            journal_rows=answered.rows if answered else 0,
            journal_redone=answered.redone if answered else 0,
            has_unanswered=bool(answered and (answered.unanswered or answered.retryable)),
            written_off=max(0, stale.tally.statuses["error"] - answered.retryable) if answered else 0,
            answered=wording,
            scores=merged_scores(store, stored.scores.parts_that_remain(stale.replaced) + scores),
            statistics={statistic.name: statistic.fingerprint for statistic in statistics},
            unfinished=_unfinished(stale.tally, draft),
            signature_fields=stale.tally.signature_fields | draft.signature_fields,
            about=stale.tally.about | self._about(draft, wording, sorted(skipped.unique().to_pylist())),
        )
        warnings = selection.asking_warnings(benchmark, self._unit) + predictions.warnings
        warnings += stale.tally.warnings(self._unit.label)
        return record, Ended(
            saved=True,
            scored=int(stale.scored.sum()),
            warnings=warnings,
            has_failed_calls=bool(answered and answered.retryable),
        )

    def published_figures(self) -> tuple[UnitRecord, Ended]:
        about: dict[str, Any] = {"citation": self._unit.settings.citation, "figures": self._unit.settings.figures}
        # Reading the figures refuses those that no table could show.
        warnings = published_warnings(self._benchmark, self._unit.model, about)
        stamps = self._run.store.write_stamps(InputStamps())
        record = self._record(stamps=stamps, components={}, statistics=self._samples.statistics, about=about)
        return record, Ended(saved=True, warnings=warnings)

    def _record(self, **details: Any) -> UnitRecord:
        project, unit, tags = self._run.project, self._unit, self._unit.settings.tags
        return UnitRecord(
            kind=unit.kind,
            tags={name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in tags.items()},
            from_inbox=unit.from_inbox,
            settings=setting_digests.unit_settings(project, unit),
            made_from=setting_digests.made_from(project, unit, self._samples),
            refined_by=setting_digests.refined_by(project, unit),
            content=self._samples.content,
            rules=self._samples.rules,
            **details,
        )

    def _components(self, draft: StoredDraft) -> list[str]:
        """All that the unit's predictions came through. What they are scored with is in `rules` and `statistics`."""
        unit = self._unit
        used = [PREDICTION_READER, f"backend:{unit.kind}", *(f"task:{name}" for name in self._benchmark.tasks)]
        if unit.reads_a_file:  # The layout reads its authors' own format of predictions.
            used.append(f"format:{self._benchmark.info.format}")
        if draft.has_text:
            used.append(REPLY_READER)
        if unit.settings.dialect and (draft.has_text or unit.talks):
            used.append(f"dialect:{unit.settings.dialect}")
        return used + draft.refiners

    def _reading(self, predictions: UnitPredictions, draft: StoredDraft, components: dict[str, str]) -> Reading | None:
        if not self._unit.reads_a_file:
            return None
        if draft.kept is not None:
            return draft.kept.reading
        return replace(predictions.reading(), components=components, modified=draft.stamps.last_modified() or 0.0)

    def _about(self, draft: StoredDraft, wording: rewording.Wording, skipped_tasks: list[str]) -> dict[str, Any]:
        """What tables and warnings say of the model."""
        settings = self._unit.settings
        about: dict[str, Any] = {"skipped_tasks": skipped_tasks}
        if self._unit.talks:
            about |= {"strategy": settings.strategy, "rounds": settings.strategy_rounds() or None}
        if rewording.predates(wording, self._samples):
            about["predates_questions"] = True
        if draft.kept is not None and draft.kept.waiting:
            about["needs_its_file"] = {"rows": draft.kept.waiting, "causes": draft.kept.causes}
        return about

    def _answered_wording(self, stamps: InputStamps) -> rewording.Wording:
        # A model is asked again when its question changes, and no file can predate a change that never came.
        never_reworded = not self._samples.reworded_at and not (self._current and self._current.answered[1])
        if self._unit.calls_a_model or never_reworded:
            return self._samples.info.questions, self._samples.reworded_at
        current = self._current
        try:
            earlier = (current.answered, self._run.store.read_stamps(current.stamps)) if current else None
        except DamagedFile:
            earlier = None
        return rewording.answered_wording(self._samples, stamps, earlier)


def _unfinished(tally: Tally, draft: StoredDraft) -> str | None:
    """What a later run may finish even if nothing changes. Rows that wait for a file are not among that."""
    counts = {status: tally.statuses[status] for status in INCOMPLETE}
    counts["pending"] -= draft.kept.waiting if draft.kept else 0
    counts["to try again"] = draft.answered.retryable if draft.answered else 0
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or None
