"""Which samples a model is asked: those of its tasks, and with `--limit` a seeded sample of clusters."""

import numpy as np
import polars as pl
import xxhash

from groundscore.core import arrays
from groundscore.core.arrays import Bools
from groundscore.core.errors import plural
from groundscore.models.advice import setting_advice
from groundscore.models.backends.kinds import backend_class
from groundscore.project.units import Unit
from groundscore.schemas.settings import ModelSettings
from groundscore.scoring.benchmark import Benchmark


def of_its_tasks(benchmark: Benchmark, settings: ModelSettings) -> Bools:
    tasks = _its_tasks(benchmark, settings)
    if len(tasks) == len(benchmark.tasks):
        return np.ones(len(benchmark), bool)
    return arrays.among(benchmark.column("task"), tasks)


def _its_tasks(benchmark: Benchmark, settings: ModelSettings) -> list[str]:
    """Those that it is set to answer, and can."""
    videos = _video_tasks(benchmark, settings)
    unable = videos if videos and not backend_class(settings.kind).answers_videos else []
    return [task for task in benchmark.tasks if (task in settings.tasks or not settings.tasks) and task not in unable]


def _video_tasks(benchmark: Benchmark, settings: ModelSettings) -> list[str]:
    videos = (task for task, kind in benchmark.tasks.items() if kind.answer == "tracks")
    return [task for task in videos if task in settings.tasks or not settings.tasks]


def within_limit(benchmark: Benchmark, limit: int | None) -> Bools:
    """Whole clusters, at least one, with at most `limit` samples. A larger limit includes a smaller one's."""
    if limit is None or limit >= len(benchmark):
        return np.ones(len(benchmark), bool)
    sizes = benchmark.frame.group_by("cluster").len()
    ranks = pl.Series([xxhash.xxh3_64_intdigest(name.encode()) for name in sizes["cluster"]], dtype=pl.UInt64)
    drawn = sizes.sort(ranks, "cluster").filter((pl.col("len").cum_sum() <= limit) | (pl.int_range(pl.len()) == 0))
    return benchmark.frame["cluster"].is_in(drawn["cluster"].implode()).to_numpy()


def asking_warnings(benchmark: Benchmark, unit: Unit) -> list[str]:
    """What would give a model a wrong score or none, and can be told before it is asked."""
    if not unit.talks:
        return _video_warnings(benchmark, unit)
    tasks = _its_tasks(benchmark, unit.settings)
    advice = [f"{unit.label}: {warning}" for warning in setting_advice(unit.settings, tasks)]
    return advice + _blindness_warnings(benchmark, unit) + _video_warnings(benchmark, unit)


def _video_warnings(benchmark: Benchmark, unit: Unit) -> list[str]:
    tasks = _video_tasks(benchmark, unit.settings)
    if not tasks or (unit.backend.answers_videos and not unit.uses_a_segmenter):
        return []
    if unit.backend.answers_videos:
        return [f"{unit.label}: its `segmenter` makes no tracks, and so is not used for videos."]
    count = int(arrays.among(benchmark.column("task"), tasks).sum())
    return [
        f'{unit.label}: a model of the kind "{unit.kind}" cannot answer a video, so it skips '
        f'{plural(count, "sample")}. Videos need the kind "python", or prediction files. '
        "To leave them out quietly, give the model `benchmarks` or `tasks`."
    ]


def _blindness_warnings(benchmark: Benchmark, unit: Unit) -> list[str]:
    """A vision-language model still answers a question that comes without its image."""
    shown = [arrays.present(benchmark.column(name)) for name in ("image_ref", "images", "exemplars")]
    count = int((of_its_tasks(benchmark, unit.settings) & ~np.logical_or.reduce(shown)).sum())
    if not count:
        return []
    return [
        f"{unit.label}: the model sees no image for {plural(count, 'sample')}, only the prompt. "
        'Give the truth an `image` column, or name it with truth_map = { image = "COLUMN" }.'
    ]
