"""A run from start to end. Heavy libraries are imported only once the survey has found work for them."""

from collections.abc import Collection
from contextlib import suppress

from groundscore.core import faults
from groundscore.core.stopping import ignoring_sigterm
from groundscore.pipeline import graph, housekeeping
from groundscore.pipeline.ledger import Ledger
from groundscore.pipeline.nodes import STAGES, Ended, Node, Stage
from groundscore.pipeline.outcome import RunOutcome, labelled
from groundscore.pipeline.perform import perform
from groundscore.pipeline.progress import Progress
from groundscore.pipeline.publishing_pace import PublishingPace
from groundscore.pipeline.run_state import Run
from groundscore.pipeline.saved_tables import refresh_saved_tables
from groundscore.pipeline.scheduled_report import report_is_behind
from groundscore.pipeline.walk import Perform, Walk
from groundscore.project.survey import Survey
from groundscore.project.units import Unit


def run_direct(survey: Survey, watcher: Progress, stages: Collection[Stage] = STAGES) -> RunOutcome:
    run = Run(survey, watcher)
    return Evaluation(run, lambda node, drafts: perform(run, node, drafts), stages).complete()


class Evaluation:
    """Brings the store up to date. `perform` does one node's work: by itself, as a Prefect task, or on a cluster."""

    def __init__(self, run: Run, perform: Perform, stages: Collection[Stage] = STAGES, *, workers: int = 0) -> None:
        self._run, self._stages, self._workers = run, stages, workers
        self._survey, self._store, self._outcome = run.survey, run.store, run.outcome
        self._ledger = Ledger(run)
        self._walk = Walk(perform, self._on_end, workers=workers)

    def _unfold(self) -> None:
        """The graph. Which units are stale, and how many calls they need, shows only once the benchmarks are read."""
        walk = self._walk
        if "ingest" in self._stages:
            walk.finish(*graph.ingest_nodes(self._survey))
        walk.add(self._predict_refine_and_score())
        self._publish_as_they_end()
        walk.finish(*self._after_a_redo())
        self._ledger.add(walk.ended())

        published = []
        if self._needs_publishing():
            published = [graph.store_node("publish", after=self._all_to_publish())]
            walk.finish(*published)
        if self._needs_reporting():
            walk.finish(graph.store_node("report", after=published))

    def complete(self) -> RunOutcome:
        try:
            self._begin()
            try:
                self._walk.drive(self._unfold)
            except BaseException as error:
                with ignoring_sigterm():
                    self._record_interruption(error)
                raise
            self._ledger.add(self._walk.ended())
            self._ledger.close()
            housekeeping.after_a_run(self._survey)
            # It is no node, since it is also due when nothing else is, and must not start Prefect then.
            if "report" in self._stages and not self._run.halted.is_set():
                refresh_saved_tables(self._survey, self._outcome)
        finally:
            self._run.close()
        return self._outcome

    def _begin(self) -> None:
        if self._survey.has_work and self._store.exists:
            self._store.create()  # A store that cannot be written safely is refused here, once.
            self._run.presence.announce()
        self._outcome.saved = housekeeping.before_a_run(self._survey)
        self._ledger.open()

    def _predict_refine_and_score(self) -> list[Node]:
        if "predict" not in self._stages and "score" not in self._stages:
            return []
        ingests = {node.label: (node, ended) for node, ended in self._walk.ended()}
        failed = [name for name, (_, ended) in ingests.items() if ended.problems]
        head = self._store.head()

        def nodes_of(unit: Unit, *, may_call: bool) -> list[Node]:
            after = [ingests[unit.benchmark][0]] if unit.benchmark in ingests else []
            nodes = graph.unit_nodes(self._survey, head, unit, after=after, workers=self._workers, may_call=may_call)
            return nodes if "score" in self._stages else [node for node in nodes if node.stage == "predict"]

        # A run that only scores still reads the replies that are stored.
        may_call = "predict" in self._stages
        plans = [(unit, nodes_of(unit, may_call=may_call)) for unit in graph.stale_units(self._survey, head, failed)]
        remote = [node for _, nodes in plans for node in nodes if node.stage == "predict" and node.is_remote]
        if may_call and remote and not self._is_within_budget(remote):
            plans = [(unit, nodes_of(unit, may_call=False) if unit.is_remote else nodes) for unit, nodes in plans]
        return [node for _, nodes in plans for node in nodes]

    def _after_a_redo(self) -> list[Node]:
        """A reply that was asked for again may be shared by other samples and variants, which then read it too."""
        if not self._run.scope.redo or "score" not in self._stages:
            return []
        head, nodes = self._store.head(), []
        scored = {node.label for node, ended in self._walk.ended() if ended.saved}
        for unit in self._survey.units:
            record = head.unit(unit.benchmark, unit.model)
            if unit.label in scored and record and self._survey.journal_changed(record):
                nodes += graph.unit_nodes(self._survey, head, unit, may_call=False)
        return nodes

    def _is_within_budget(self, remote: list[Node]) -> bool:
        """With too many calls, no remote model is asked, and the rest of the run goes on."""
        from groundscore.pipeline.call_limit import refusal

        for unit in (node.unit for node in remote):
            if unit and self._run.budget.limits_cost and unit.settings.price is None:
                self._outcome.warnings.append(f"{unit.model} has no `price`, so max_cost does not count its calls.")
        if refused := refusal(self._run, remote):
            self._outcome.failures.append(refused)
        return refused is None

    def _publish_as_they_end(self) -> None:
        """Go on until all units have ended. The last of them are left to the publishing that records the run."""
        scores: list[Node] = []
        publishing: Node | None = None
        pace = PublishingPace()
        while self._walk.is_busy:
            if scores and publishing is None and pace.is_due():
                publishing, scores = graph.store_node("publish", scores, is_interim=True), []
                self._walk.add([publishing])
                pace.note_start()
            if (latest := self._walk.advance()) is None:
                continue
            node, ended = latest
            if node is publishing:
                publishing = None
                pace.note_end()
            elif ended.saved:
                scores.append(node)
                pace.note_score()

    def _all_to_publish(self) -> list[Node]:
        """Every score, any ingest that no score follows, and each earlier publishing."""
        saved = [node for node, ended in self._walk.ended() if ended.saved or node.stage == "publish"]
        scored = {node.benchmark for node in saved if node.stage == "score"}
        return [node for node in saved if node.stage != "ingest" or node.benchmark not in scored]

    def _needs_publishing(self) -> bool:
        has_results = bool(self._store.head().number)
        return has_results and (housekeeping.database_is_behind(self._store) or self._outcome.is_worth_recording)

    def _needs_reporting(self) -> bool:
        if "report" not in self._stages or self._run.halted.is_set():
            return False
        return self._outcome.saved or (self._run.scope.scheduled and report_is_behind(self._run.project, self._store))

    def _on_end(self, node: Node, ended: Ended) -> None:
        if ended.saved and node.stage == "ingest":
            # The store may be new, and made by a worker.
            with suppress(OSError):
                self._store.create()
                self._run.presence.announce()
        self._ledger.note(node, ended)
        if any(map(faults.is_full_disk, ended.problems)) and not self._run.halted.is_set():
            self._run.halted.set()
            self._walk.skip(lambda later: later.subject is not None)
        if ended.model_is_down and node.unit and node.is_remote:
            reach = node.unit.reach
            self._walk.skip(lambda later: later.stage == "predict" and bool(later.unit and later.unit.reach == reach))

    def _record_interruption(self, error: BaseException) -> None:
        """`status` and `runs` show the run, though `results.duckdb` is left for the next one to publish."""
        self._ledger.add(self._walk.ended())
        self._ledger.close()
        failure = labelled("", error) if isinstance(error, Exception) else self._ledger.stopped()
        self._outcome.failures.append(failure)
        with suppress(Exception):  # The first fault is the one to report.
            if self._store.head().number:
                from groundscore.pipeline.stages.publish import record_unpublished

                record_unpublished(self._run)
        if not isinstance(error, Exception):
            with suppress(OSError):  # The terminal may be what went away.
                self._run.watcher.note(f"{str(failure)[0].upper()}{str(failure)[1:]}")
