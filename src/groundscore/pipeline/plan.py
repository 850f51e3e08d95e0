"""`plan`: what `run` would do and why. It goes through the same nodes and code, and writes and calls nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from groundscore.core.errors import GroundscoreError
from groundscore.files.inputs import Files, InputStamps
from groundscore.files.media import Media
from groundscore.models.backends.backend import Backend
from groundscore.models.calling.charges import price_warnings
from groundscore.models.calling.estimates import Estimate, estimate
from groundscore.pipeline import graph
from groundscore.pipeline.nodes import ROLES, Node, StoredDraft
from groundscore.pipeline.outcome import RunOutcome, labelled
from groundscore.pipeline.progress import Progress
from groundscore.pipeline.run_state import Run
from groundscore.pipeline.stages import ingest
from groundscore.pipeline.stages.benchmark_reading import read_benchmark, unreadable_parent
from groundscore.pipeline.stages.outcomes import OutcomeReader
from groundscore.pipeline.stages.prediction_job import PredictionJob
from groundscore.pipeline.stages.refine import Refining
from groundscore.pipeline.stages.stale_scores import StaleScores
from groundscore.pipeline.stages.unit_predictions import UnitPredictions
from groundscore.predictions.parsed import Parsed
from groundscore.predictions.streams import in_slices
from groundscore.project.selection import asking_warnings
from groundscore.project.survey import Survey
from groundscore.project.units import Unit
from groundscore.scoring.benchmark import Benchmark
from groundscore.store.journal import Journal
from groundscore.store.manifest import Manifest
from groundscore.store.stored_benchmarks import load_benchmark
from groundscore.store.stored_units import StoredUnit


@dataclass
class Step:
    benchmark: str
    model: str | None
    why: str
    ingest: int = 0
    predict: int = 0
    calls: int = 0
    score: int = 0
    stages: str = ""
    estimate: Estimate = field(default_factory=Estimate)


class Planner:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._store, self._run = survey, survey.store, Run(survey, Progress())
        self._planned_calls: set[str] = set()
        self._unreadable: set[str] = set()
        self._metered_calls = 0
        self._by_queue: dict[str, Estimate] = {}
        self.outcome = RunOutcome(warnings=list(survey.warnings), failures=list(survey.failures))
        departures = survey.departures
        self.steps = [
            Step(new, None, f"it was called {old}: keep its results") for old, new in departures.renamed.items()
        ]
        self.steps += [Step(name, None, "it left the project: drop it") for name in departures.benchmarks]
        self.steps += [Step(name, model, "it left the project: drop it") for name, model in departures.units]
        try:
            for name in survey.project.parents_first():
                try:
                    self._plan_benchmark(name)
                except GroundscoreError as error:
                    self._unreadable.add(name)
                    self.outcome.failures.append(labelled(name, error))
        finally:
            self._run.close()
        self.outcome.ingested = sum(step.ingest for step in self.steps)
        self.outcome.predicted = sum(step.predict for step in self.steps)
        self.outcome.scored = sum(step.score for step in self.steps)
        self.outcome.calls = sum(step.calls for step in self.steps)
        self.estimate = Estimate(sum((step.estimate for step in self.steps), Estimate()).cost, self._seconds())
        self.outcome.warnings += self._run.budget.forecast(self._metered_calls, self._known_cost())
        self.outcome.warnings = list(dict.fromkeys(self.outcome.warnings))

    def _known_cost(self) -> float:
        return sum(step.estimate.cost or 0.0 for step in self.steps)

    def _seconds(self) -> float | None:
        """Queues work side by side, so the longest one decides."""
        of_queues = [estimate.seconds for estimate in self._by_queue.values()]
        return None if None in of_queues else max(filter(None, of_queues), default=0.0)

    def _add_calls(self, step: Step, node: Node, backend: Backend, journal: Journal, calls: int) -> None:
        if not calls:
            return
        expected = estimate(backend, calls, journal.latest())
        step.calls += calls
        step.estimate += expected
        self._by_queue[node.queue] = self._by_queue.get(node.queue, Estimate()) + expected
        self._metered_calls += calls if backend.is_metered else 0
        called = f"the {ROLES[node.step]}" if node.step else step.model
        warnings = price_warnings(backend, self._run.budget)
        try:
            backend.check()
        except GroundscoreError as error:
            warnings.append(f"it cannot be asked: {error}")
        self.outcome.warnings += [f"{called}: {warning}" for warning in warnings]

    def _plan_benchmark(self, name: str) -> None:
        survey, head, benchmark = self._survey, self._survey.head.copy(), None
        if name in survey.stale_benchmarks:
            if (parent := survey.project.benchmarks[name].parent or "") in self._unreadable:
                raise unreadable_parent(parent)
            record = head.benchmarks.get(name)
            reading = read_benchmark(survey, name, head)
            benchmark = reading.benchmark
            self.outcome.warnings += reading.warnings
            changed = ingest.count_changed(benchmark, ingest.as_stored(survey.project, self._store, name, record))
            self.steps.append(Step(name, None, survey.stale_benchmarks[name], ingest=changed, stages="ingest"))
            head.benchmarks[name] = ingest.record_without_files(survey.project, reading)
        others = set(survey.project.benchmarks) - {name}
        for unit in graph.stale_units(survey, head, others):
            benchmark = benchmark or load_benchmark(self._store, name, head.benchmarks[name], survey.project.root)
            try:
                self.steps.append(self._plan_unit(unit, benchmark, head))
            except GroundscoreError as error:
                self.outcome.failures.append(labelled(unit.label, error))

    def _plan_unit(self, unit: Unit, benchmark: Benchmark, head: Manifest) -> Step:
        """Its stages are joined into one stream, since none may store what it hands on."""
        nodes, media = graph.unit_nodes(self._survey, head, unit), Media(Files(self._run.project.root), self._store)
        stages = ", ".join(dict.fromkeys(node.stage for node in nodes))
        step = Step(unit.benchmark, unit.model, self._survey.why_unit(unit, head) or "", stages=stages)
        if unit.is_published:
            return step
        first, previous = nodes[0], nodes[0].previous
        stored_so_far = StoredDraft(parts=previous.predictions if previous else [], stamps=InputStamps())
        drafts = [stored_so_far] if first.stage == "predict" else []
        predictions = UnitPredictions(self._run, first, benchmark, media, drafts)
        waiting = np.zeros(len(benchmark), bool)  # Their scores change once their calls are made.
        stream: Iterable[Parsed] = predictions
        if first.stage == "predict":
            job = PredictionJob(self._run, first, benchmark, media)
            needed = job.needed_calls(self._planned_calls)
            step.predict = needed.samples
            self._add_calls(step, first, job.answerer.backend, job.journal, needed.calls)
            waiting[needed.unanswered] = True
            stream = self._with_replies(job, stream)
        steps = {
            node: Refining(self._run, node, benchmark, media, predictions, only_counts=True)
            for node in nodes
            if node.step
        }
        for refining in steps.values():
            stream = refining.refined(stream)
        rules, statistics = head.benchmarks[unit.benchmark].rules, ingest.stored_statistics(benchmark)
        stored = StoredUnit(self._store, benchmark, rules, previous, statistics, predictions.stored)
        stale = StaleScores(benchmark, predictions, stored)
        for batch in stream:
            list(stale.among(batch))
        for node, refining in steps.items():
            calls = len(refining.calls_waiting - self._planned_calls)
            self._add_calls(step, node, refining.refiner.backend, refining.journal, calls)
            self._planned_calls |= refining.calls_waiting
            waiting |= refining.waiting
        step.score = int((stale.scored | waiting).sum())
        self.outcome.warnings += asking_warnings(benchmark, unit) + predictions.warnings
        return step

    def _with_replies(self, job: PredictionJob, stored: Iterable[Parsed]) -> Iterator[Parsed]:
        """The stored predictions, with the outdated ones read from the journal."""
        outdated, reader = job.outdated, OutcomeReader(job)
        is_current = ~np.isin(np.arange(len(job.benchmark)), outdated)
        for parsed in stored:
            yield parsed.take(np.flatnonzero(is_current[parsed.rows]))
        for rows in in_slices(outdated, 2_000):
            yield from reader.read(rows, job.replayed(rows))
        self.outcome.warnings += reader.warnings()
