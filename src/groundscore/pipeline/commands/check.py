"""`check`: what is wrong or doubtful in a project, before anything is spent. It only advises."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Bools
from groundscore.core.errors import BadValue, GroundscoreError, first_few, plural, require_extra
from groundscore.core.threads import in_order
from groundscore.files.inputs import Files
from groundscore.files.media import STORED, Media
from groundscore.geometry import images
from groundscore.geometry.boxes import ORDERS
from groundscore.models.answerers import answerer_for
from groundscore.models.assistants.extractor import Extractor
from groundscore.models.assistants.judge import Judge
from groundscore.models.backends.kinds import segmenter_of
from groundscore.models.requests import requests
from groundscore.pipeline.commands.check_tables import TableCheck
from groundscore.pipeline.stages.benchmark_reading import read_benchmark, unreadable_parent
from groundscore.predictions.parsed import Parsed
from groundscore.predictions.replies.geometry.dialects import DIALECTS
from groundscore.predictions.streams import Tally, with_missing
from groundscore.project.selection import asking_warnings, of_its_tasks
from groundscore.project.survey import Survey
from groundscore.project.units import Unit, has_file, selected
from groundscore.schemas.options import ReadingOptions
from groundscore.scoring.batches import score_batch
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.published import published_warnings
from groundscore.scoring.statistics.boxes_and_points import BOX, POINT
from groundscore.sources.loading import read_prediction_file
from groundscore.store.repair import find_damage
from groundscore.store.store import Store

_BOX_FORMATS = [order + scale for order in ORDERS for scale in ("", "/1", "/1000")]
# Another convention is worth naming if it gains this much mean IoU, and scores half as high again.
_FAR_BETTER = 0.15
_OUTSIDE_SHARE = 0.05


@dataclass(frozen=True)
class Finding:
    level: str  # "error" stops a run, "warning" does not, and "damaged" is about the store.
    where: str
    finding: str


def _ids(benchmark: Benchmark, rows: Bools) -> str:
    return first_few(benchmark.take("sample_id", np.flatnonzero(rows)[:5]).to_pylist(), total=int(rows.sum()))


def _image_advice(benchmark: Benchmark, files: Files) -> Iterator[str]:
    sized: set[tuple[str, int | None, int | None]] = set()
    sized.update(zip(*(benchmark.column(name).to_pylist() for name in ("image_ref", "width", "height")), strict=True))
    sized.update((e["image"], e["width"], e["height"]) for e in benchmark.column("exemplars").flatten().to_pylist())
    sized.update((ref, None, None) for ref in benchmark.column("images").flatten().to_pylist())
    for row in np.flatnonzero(arrays.present(benchmark.column("frames"))).tolist():
        size_wh = int(benchmark.widths[row]) or None, int(benchmark.heights[row]) or None
        sized.update((ref, *size_wh) for ref in benchmark.column("frames")[row].as_py())

    def problem(image: tuple[str, int | None, int | None]) -> tuple[str, str] | None:
        ref, size = image[0], image[1:]
        if ref.startswith(("http://", "https://")):
            return None
        if not files.is_file(files.absolute(ref)):
            return "absent (prediction files need none; for models, set `images`)", ref
        try:
            with files.open(files.absolute(ref), header_only=True) as file:
                displayed, stored = images.sizes_wh(file)
        except BadValue:
            return "unreadable", ref
        if size[0] is None or size == displayed:
            return None
        if size == stored:
            return "rotated by EXIF, while the truth fits the stored frame, which models will be shown", ref
        return (
            "of another size than the truth states",
            f"{ref} ({displayed[0]} x {displayed[1]}, not {size[0]} x {size[1]})",
        )

    found: dict[str, list[str]] = {}
    on_disk = sorted((image for image in sized if image[0] and not image[0].startswith(STORED)), key=str)
    for kind, name in filter(None, in_order(problem, on_disk, ahead=16)):
        found.setdefault(kind, []).append(name)
    yield from (f"{plural(len(names), 'image')} {kind}: {first_few(names, 3)}" for kind, names in found.items())


def _truth_advice(benchmark: Benchmark) -> Iterator[str]:
    boxes, count = benchmark.column("boxes"), benchmark.column("count")
    counts = arrays.lengths(boxes)
    if (differing := arrays.present(boxes) & arrays.present(count) & (arrays.floats(count) != counts)).any():
        yield f"`count` disagrees with the number of boxes in {_ids(benchmark, differing)}"
    owner, corners = arrays.owners(counts), arrays.coordinates(boxes)
    size = np.column_stack([benchmark.widths, benchmark.heights])[owner]
    beyond = ((corners[:, 2:] > size * (1 + _OUTSIDE_SHARE)) | (corners[:, :2] < -size * _OUTSIDE_SHARE)) & (size > 0)
    if (outside := np.bincount(owner[beyond.any(axis=1)], minlength=len(benchmark)) > 0).any():
        yield f"boxes lie outside the image in {_ids(benchmark, outside)}. Check `truth_boxes`"


def _fit(benchmark: Benchmark, path: str, options: ReadingOptions, media: Media) -> float:
    """How well the start of a file matches the truth when it is read this way."""
    try:
        for parsed in islice(read_prediction_file(benchmark, path, options, media, []), 1):
            scores = score_batch(benchmark, parsed.rows, parsed.predictions, [BOX, POINT], media)
            return max(pc.mean(scores[name]).as_py() or 0.0 for name in ("box_iou", "point_hit"))
    except GroundscoreError:
        pass
    return 0.0


def _convention_advice(
    benchmark: Benchmark, path: str, options: ReadingOptions, media: Media, key: str, values: Sequence[str]
) -> Iterator[str]:
    own = _fit(benchmark, path, options, media)
    others: list[dict[str, Any]] = [{key: value} for value in values if own < 1 - _FAR_BETTER]
    fits = {other[key]: _fit(benchmark, path, replace(options, **other), media) for other in others}
    best = max(fits, key=fits.__getitem__, default=None)
    if best is not None and fits[best] > max(own + _FAR_BETTER, 1.5 * own):
        yield (
            f'its coordinates look like {key} = "{best}", which would fit the truth {fits[best]:.2f} rather than '
            f"{own:.2f}. Set that only if it is what the model writes"
        )


def _file_advice(benchmark: Benchmark, unit: Unit, media: Media) -> Iterator[str]:
    path, options = media.files.absolute(unit.settings.path or ""), unit.settings.reading()
    warnings, tally, differing, has_boxes = list[str](), Tally(), np.zeros(len(benchmark), bool), False
    has_replies = False
    stream: Iterator[Parsed] = with_missing(benchmark, read_prediction_file(benchmark, path, options, media, warnings))
    for parsed in stream:
        tally.add(parsed)
        boxes = arrays.lengths(parsed.predictions["boxes"])
        differing[parsed.rows] = (boxes > 0) & (arrays.floats(parsed.predictions["count"]) != boxes)
        has_replies |= bool(arrays.present(parsed.predictions["reply"]).any())
        has_boxes |= bool(boxes.any()) or bool(tally.statuses["invalid"])
    yield from warnings
    yield from (warning.partition(": ")[2] for warning in tally.warnings("model"))
    if (differing := differing & arrays.present(benchmark.column("count"))).any():
        yield f"`count` disagrees with the number of boxes in {_ids(benchmark, differing)}"
    if has_replies and options.dialect:
        yield from _convention_advice(benchmark, path, options, media, "dialect", DIALECTS.names())
    elif has_boxes:
        yield from _convention_advice(benchmark, path, options, media, "boxes", _BOX_FORMATS)


def _check_benchmark(survey: Survey, name: str, units: list[Unit], tables: TableCheck) -> Iterator[Finding]:
    reading = read_benchmark(survey, name, survey.head)
    benchmark, media, warnings = reading.benchmark, reading.media, reading.warnings
    tables.look_at(benchmark)
    parent = survey.project.benchmarks[name].parent
    if parent is not None and selected(parent, survey.scope.benchmarks):  # Nothing is said twice.
        checked = {unit.model: unit.settings for unit in survey.units if unit.benchmark == parent}
        units = [unit for unit in units if unit.is_published or checked.get(unit.model) != unit.settings]
    else:
        warnings += [*_image_advice(benchmark, media.files), *_truth_advice(benchmark)]
    yield from (Finding("warning", name, advice) for advice in warnings if advice not in survey.warnings)
    for unit in units:
        try:
            for warning in asking_warnings(benchmark, unit):
                yield Finding("warning", unit.label, warning.removeprefix(f"{unit.label}: "))
            if unit.uses_a_segmenter and unit.settings.segmenter_settings().callable:
                segmenter_of(unit.settings, media).check()
            elif unit.settings.segmenter:
                require_extra("local", "torch", "transformers", feature="`segmenter`")
            if unit.calls_a_model:
                answerer = answerer_for(unit.settings, media)
                answerer.backend.check()
                for request in requests(benchmark, np.flatnonzero(of_its_tasks(benchmark, unit.settings))[:100], media):
                    next(answerer.script(request))
            elif unit.is_published:
                about = {"citation": unit.settings.citation, "figures": unit.settings.figures}
                for warning in published_warnings(benchmark, unit.model, about):
                    yield Finding("warning", unit.label, warning.removeprefix(f"{unit.label}: "))
            elif unit.reads_a_file and has_file(media.files, unit):
                yield from (Finding("warning", unit.label, advice) for advice in _file_advice(benchmark, unit, media))
        except GroundscoreError as error:
            yield Finding("error", unit.label, str(error))


def check_store(store: Store) -> Iterator[Finding]:
    damaged = find_damage(store, store.head()) if store.exists else {}
    for path, problem in damaged.items():
        yield Finding("damaged", "store", f"{path} {problem}. `groundscore run` rebuilds what can be derived")
    if damaged:
        store.flag_damage()


def check_project(survey: Survey) -> Iterator[Finding]:
    yield from (Finding("warning", "project", warning) for warning in (*survey.warnings, *survey.doubts))
    yield from (Finding("error", "project", str(failure)) for failure in survey.failures)
    try:
        survey.project.settings.require_extras()
    except GroundscoreError as error:
        yield Finding("error", "project", str(error))
    for assistant in (Judge, Extractor):
        try:
            if settings := survey.project.assistants.get(assistant.role):
                assistant(settings, Media(Files(survey.project.root), survey.store)).check()
        except GroundscoreError as error:
            yield Finding("error", assistant.role, str(error))
    unreadable, tables = set(), TableCheck(survey)
    for name in (name for name in survey.project.parents_first() if selected(name, survey.scope.benchmarks)):
        try:
            if (parent := survey.project.benchmarks[name].parent or "") in unreadable:
                raise unreadable_parent(parent)
            yield from _check_benchmark(survey, name, [u for u in survey.units if u.benchmark == name], tables)
        except GroundscoreError as error:
            unreadable.add(name)
            yield Finding("error", name, str(error))
    # A table that cannot be made does not stop a run.
    yield from (Finding("warning", f"[tables.{table}]", problem) for table, problem in tables.problems)
