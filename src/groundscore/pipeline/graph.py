"""The plan as a graph: a node for each stage that is stale, and none for any other.

ingest(b) ─▶ predict(b, m) ─▶ refine(b, m) ─▶ score(b, m) ─▶ publish ─▶ report
    └─────── prediction files ───────▶┘
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from groundscore.core.hashing import digest
from groundscore.models.backends.kinds import backend_class
from groundscore.pipeline.nodes import COMPUTING, LOCAL_MODELS, PUBLISHING, Node, Stage, Step
from groundscore.project.setting_digests import refined_by
from groundscore.project.survey import Survey
from groundscore.project.units import Unit
from groundscore.schemas.settings import ModelSettings
from groundscore.store.manifest import BenchmarkRecord, Manifest

_SHARDS_PER_WORKER = 2


def ingest_nodes(survey: Survey) -> list[Node]:
    """A subset comes after its parent, whose stored samples it is made from."""
    nodes: dict[str, Node] = {}
    for name in survey.stale_benchmarks:
        parent = nodes.get(survey.project.benchmarks[name].parent or "")
        nodes[name] = Node(stage="ingest", queue=COMPUTING, benchmark=name, after=(parent,) if parent else ())
    return list(nodes.values())


def stale_units(survey: Survey, head: Manifest, left_out: Collection[str]) -> list[Unit]:
    """By benchmark, since a process keeps one in memory. `left_out` names benchmarks.

    A subset comes after its parent, so that it finds their replies in the journal.
    """
    units = []
    for unit in survey.units:
        name = unit.benchmark
        if name not in head.benchmarks or name in left_out or survey.is_left_alone(name, unit.model):
            continue
        may_be_stale = name in survey.stale_benchmarks or (name, unit.model) in survey.stale_units
        if may_be_stale and survey.why_unit(unit, head):
            units.append(unit)
    return sorted(units, key=lambda unit: survey.project.ancestry(unit.benchmark)[::-1])


def unit_nodes(
    survey: Survey,
    head: Manifest,
    unit: Unit,
    *,
    after: Sequence[Node] = (),
    workers: int = 0,
    may_call: bool = True,
) -> list[Node]:
    """A stale unit's way to its scores, from the first stage that is stale. `workers` is the size of a cluster."""
    samples, previous = head.benchmarks[unit.benchmark], head.unit(unit.benchmark, unit.model)
    steps = _steps(survey, unit, samples)
    score = Node(
        stage="score",
        queue=COMPUTING,
        benchmark=unit.benchmark,
        unit=unit,
        samples=samples,
        previous=previous,
        steps=tuple(steps),
    )
    needs_predictions = not unit.is_published and survey.needs_predictions(unit, head)
    is_refined = previous and not previous.unfinished and previous.refined_by == refined_by(survey.project, unit)

    levels: list[list[Node]] = []  # Each waits for the one before it.
    if needs_predictions and unit.calls_a_model:
        predict = replace(score, stage="predict", queue=_queue_of(unit.settings), may_call=may_call)
        # A remote model is limited by its server, so only a local one gains from more workers.
        shards = min(samples.size, _SHARDS_PER_WORKER * workers) if workers > 1 and not predict.is_remote else 1
        levels.append([replace(predict, shard=(place, shards)) for place in range(shards)])
    if needs_predictions or not is_refined:
        levels += [[replace(score, stage="refine", step=step, queue=queue)] for step, queue in steps.items()]
    levels.append([score])
    if needs_predictions and unit.reads_a_file:
        levels[0] = [replace(node, reads_file=True) for node in levels[0]]
    return _linked(levels, after)


def _linked(levels: list[list[Node]], after: Sequence[Node]) -> list[Node]:
    nodes: list[Node] = []
    for level in levels:
        after = [replace(node, after=tuple(after)) for node in level]
        nodes += after
    return nodes


def store_node(stage: Stage, after: Iterable[Node], *, is_interim: bool = False) -> Node:
    """Publishing or reporting, which are of the whole store."""
    return Node(stage=stage, queue=PUBLISHING, after=tuple(after), is_interim=is_interim)


def _steps(survey: Survey, unit: Unit, samples: BenchmarkRecord) -> Mapping[Step, str]:
    """The steps that refine a unit's predictions, each with its queue."""
    steps: dict[Step, str] = {}
    if survey.project.extractor is not None and samples.has_worded_tasks and not unit.is_published:
        steps["extract"] = _queue_of(survey.project.extractor)
    if unit.uses_a_segmenter and samples.has_masks:
        steps["segment"] = LOCAL_MODELS
    if survey.project.judge is not None and samples.has_open_questions and not unit.is_published:
        steps["judge"] = _queue_of(survey.project.judge)
    return steps


def _queue_of(settings: ModelSettings) -> str:
    """Entries that name one remote model share its replies and its server's limits, so they take turns."""
    if not backend_class(settings.kind).is_metered:
        return LOCAL_MODELS
    return digest(settings.kind, settings.model, settings.version, settings.args)
