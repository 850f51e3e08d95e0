"""`max_calls`, which is checked before the first call of a run."""

from collections.abc import Sequence
from contextlib import suppress

from groundscore.core.errors import GroundscoreError, InputError
from groundscore.files.inputs import Files
from groundscore.files.media import Media
from groundscore.models.strategies import STRATEGIES
from groundscore.pipeline.nodes import Node
from groundscore.pipeline.run_state import Run
from groundscore.pipeline.stages.prediction_job import PredictionJob


def refusal(run: Run, nodes: Sequence[Node]) -> InputError | None:
    """Why these nodes, which predict with remote models, must make no call; None if they may."""
    if run.budget.refusal(sum(map(_most_calls, nodes))) is None:
        return None
    # Only now is it worth starting each outdated sample's script, to see which calls the journal lacks.
    planned, calls = set[str](), 0
    files = Files(run.project.root)
    files.stamps.files |= run.survey.just_seen.files  # For a count, no image need be looked at a second time.
    for node in nodes:
        with suppress(GroundscoreError, OSError):  # Its own turn reports that.
            job = PredictionJob(run, node, run.benchmark_of(node), Media(files, run.store))
            calls += job.needed_calls(planned).calls
    return run.budget.refusal(calls)


def _most_calls(node: Node) -> int:
    assert node.unit is not None and node.samples is not None
    settings = node.unit.settings
    return node.samples.size * STRATEGIES[settings.strategy].most_calls(settings.strategy_rounds())
