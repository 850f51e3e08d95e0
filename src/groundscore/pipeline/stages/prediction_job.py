"""One model before one benchmark: which samples' scripts must run, and which calls those would make."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays, row_keys
from groundscore.core.arrays import Bools, Ints
from groundscore.core.hashing import digest
from groundscore.core.stopping import check_stopped
from groundscore.files.media import Media
from groundscore.models.answerers import Answerer, answerer_for
from groundscore.models.calls import Freshness, Outcome, Script, replay
from groundscore.models.requests import content_of, requests
from groundscore.pipeline.nodes import Node, Step
from groundscore.pipeline.run_state import Run
from groundscore.project import selection
from groundscore.project.fingerprints import PREDICTION_READER, REPLY_READER, fingerprints
from groundscore.project.setting_digests import reading_settings
from groundscore.schemas import tables
from groundscore.schemas.names import WITHOUT_PREDICTION
from groundscore.scoring.benchmark import Benchmark
from groundscore.store.journal import Journal
from groundscore.store.store import DamagedFile
from groundscore.store.stored_units import StoredPredictions, StoredUnit

_NAMING_IMAGES = ("image_ref", "images", "exemplars", "frames")


def lease_name(node: Node, media: Media) -> tuple[str, ...]:
    """By identity rather than by name, since variants of a model share their calls, as do a benchmark's subsets."""
    assert node.unit is not None
    return "calls", node.unit.whole_benchmark, answerer_for(node.unit.settings, media).backend.identity


@dataclass
class NeededCalls:
    samples: int = 0  # Those that need a call of their own.
    calls: int = 0  # At most.
    unanswered: list[int] = field(default_factory=list)  # Those, and the ones that another model's calls will answer.


class PredictionJob:
    def __init__(self, run: Run, node: Node, benchmark: Benchmark, media: Media) -> None:
        assert node.unit is not None
        self._run, self._node = run, node
        self.unit, self.benchmark, self.media = node.unit, benchmark, media
        if node.previous and node.shard[1] > 1:  # So that a worker need not hash unchanged weights and images again.
            with suppress(DamagedFile):
                media.files.remember(run.store.read_stamps(node.previous.stamps))
        self.answerer: Answerer = answerer_for(self.unit.settings, media)
        self.identity = self.answerer.backend.identity
        self.within_limit = selection.within_limit(benchmark, run.scope.limit)

    @cached_property
    def journal(self) -> Journal:
        return self._run.journal(self.identity)

    @cached_property
    def stored(self) -> StoredPredictions:
        previous = self._node.previous
        return StoredPredictions(self._run.store, self.benchmark, previous.predictions if previous else [])

    @cached_property
    def _rows(self) -> Ints:
        """This shard's samples. Those of one image stay together, since a model may reuse its work on it."""
        clusters = arrays.ints(self.benchmark.column("cluster").dictionary_encode().indices)
        place, shards = self._node.shard
        return np.array_split(np.argsort(clusters, kind="stable"), shards)[place]

    @property
    def own_rows(self) -> Bools:
        return np.isin(np.arange(len(self.benchmark)), self._rows)

    @cached_property
    def _asked(self) -> Ints:
        return self._rows[selection.of_its_tasks(self.benchmark, self.unit.settings)[self._rows]]

    @cached_property
    def _asking_keys(self) -> pa.Array:
        """For each sample, a key over all that goes into its prediction but the replies."""
        # A reply is read knowing what kind of answer the truth is. The input's key names images, but opens none.
        columns = {name: self.benchmark.column(name) for name in ("input_key", "truth_key")}
        batch = pa.record_batch(columns | {name: self._contents(name) for name in _NAMING_IMAGES})
        used = [PREDICTION_READER, REPLY_READER, f"backend:{self.unit.kind}"]
        used += [f"task:{name}" for name in self.benchmark.tasks]
        if self.unit.settings.dialect:
            used.append(f"dialect:{self.unit.settings.dialect}")
        project = self._run.project
        settings = reading_settings(project, self.unit, self.benchmark.info)
        salt = digest(self.identity, settings, fingerprints(used, project.root))
        return row_keys.row_keys(batch, batch.schema.names, salt)

    def _contents(self, name: str) -> pa.Array:
        """For each sample that is asked, the contents of the images that this column names."""
        refs = self.benchmark.column(name)
        is_asked = np.zeros(len(refs), bool)
        is_asked[self._asked] = True
        refs = arrays.keep(refs, is_asked)
        given = arrays.present(refs)
        counts = given.astype(np.int64) if name == "image_ref" else arrays.lengths(refs)
        refs = refs.drop_null() if name == "image_ref" else refs.flatten()
        encoded = (pc.struct_field(refs, "image") if name == "exemplars" else refs).dictionary_encode()
        contents = []
        for ref in encoded.dictionary.to_pylist():
            check_stopped()
            contents.append(content_of(ref, self.media) if ref else None)
        return arrays.nest(pa.array(contents, tables.TEXT).take(encoded.indices), counts, given)

    @cached_property
    def _redone(self) -> Bools:
        """The samples that `--redo` asks again. An unjudged one is asked of the judge alone."""
        statuses = [status for status in self._run.scope.redo if status != "unjudged"]
        if not statuses or not self._node.may_call:
            return np.zeros(len(self.benchmark), bool)
        return arrays.among(StoredUnit(self._run.store, self.benchmark, "", self._node.previous).statuses, statuses)

    def question_keys(self, rows: Ints, calls: pa.Array) -> pa.Array:
        """For these samples' predictions, a key over all that went into them. `calls` is their column of that name.

        A stored prediction is current exactly if its stored key is this one. A reply is known by when it arrived,
        which is another time for one that was asked for again.
        """
        made = calls.flatten()
        is_own = ~arrays.among(made.field("step"), get_args(Step))
        counts = np.bincount(arrays.owners(arrays.lengths(calls))[is_own], minlength=len(calls))
        replies = (self.journal.get(key) for key in made.field("key").filter(is_own).to_pylist())
        times = pa.array([reply.at if reply else 0.0 for reply in replies], pa.float64())
        arrivals = arrays.nest(times, counts, np.ones(len(calls), bool))
        both = {"asking": self._asking_keys.take(rows), "arrivals": arrivals}
        return row_keys.row_keys(pa.record_batch(both), both)

    @cached_property
    def outdated(self) -> Ints:
        """The samples whose prediction is absent or not current, or whose calls are to be made again."""
        rows, statuses = self._asked, self.stored.latest.column("status")
        places = self.stored.latest.places[rows]
        calls = arrays.whole(self.stored.columns(["calls"])["calls"].take(arrays.where(places >= 0, places)))
        is_outdated = ~row_keys.same(self.stored.question_keys.take(rows), self.question_keys(rows, calls))
        is_outdated |= arrays.among(statuses, WITHOUT_PREDICTION)[rows] | self._redone[rows]
        for place in np.flatnonzero(~is_outdated & arrays.among(statuses, ["error"])[rows]):
            replies = (self.journal.get(call["key"]) for call in calls[place].as_py() or [])
            is_outdated[place] = any(reply and reply.retries_left for reply in replies)
        return rows[is_outdated]

    def scripts(self, rows: Ints) -> Iterator[tuple[Script[Mapping[str, Any]], Freshness]]:
        """For a run that makes calls. A failed call that may be tried again counts as not made."""
        for row, request in zip(rows, requests(self.benchmark, rows, self.media), strict=True):
            yield self.answerer.script(request), Freshness(self._run.started, bool(self._redone[row]))

    def replayed(self, rows: Ints) -> list[Outcome[Mapping[str, Any]]]:
        """How far each script gets on the stored replies alone."""
        return [replay(script, self.journal) for script, _ in self.scripts(rows)]

    def needed_calls(self, planned: set[str]) -> NeededCalls:
        """`planned` collects calls across models, so that a shared one is counted once."""
        rows = self.outdated[self.within_limit[self.outdated]]
        needed, first_calls, scripts = NeededCalls(), set[str](), set[str]()
        ids, settings = (
            self.benchmark.tags["sample_id"],
            reading_settings(self._run.project, self.unit, self.benchmark.info),
        )
        for row, (script, freshness) in zip(rows, self.scripts(rows), strict=True):
            check_stopped()
            outcome = replay(script, self.journal, freshness)
            if outcome.waiting is None:
                continue
            key = outcome.waiting.key
            left = max(1, self.answerer.calls_per_sample - len(outcome.steps)) - (1 if key in planned else 0)
            # A subset's script is its parent's, so all of its later calls are planned too.
            whole_script = f"{key} {settings} {self.unit.whole_benchmark} {ids[int(row)]}"
            if whole_script in planned:
                left = 0
            scripts.add(whole_script)
            needed.samples += 1 if left else 0
            needed.calls += 0 if key in first_calls else left
            needed.unanswered.append(int(row))
            first_calls.add(key)
        planned |= first_calls | scripts
        return needed
