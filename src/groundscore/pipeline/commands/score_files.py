"""`score`: the ingest, parse, score and aggregate stages on files, with no project, store or keys."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from groundscore.core.errors import InputError
from groundscore.core.threads import in_order
from groundscore.files import mask_patterns, paths, patterns
from groundscore.files.formats import hub_datasets, readers
from groundscore.files.formats.readers import Data
from groundscore.files.inputs import Files
from groundscore.files.media import Media
from groundscore.predictions.parsed import Parsed
from groundscore.predictions.streams import Tally, with_missing
from groundscore.reports.boards import Boards
from groundscore.schemas.options import ReadingOptions, TruthOptions
from groundscore.scoring.batches import score_batch
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_metrics, needed_statistics
from groundscore.scoring.dataframes import to_frame
from groundscore.scoring.metrics import Ranked
from groundscore.scoring.results import Result, make_result
from groundscore.scoring.statistic import Statistic
from groundscore.scoring.statistics.mask_overlap import MASK
from groundscore.sources.loading import ingest, read_prediction_file

_FEW_SAMPLES = 50_000


def _short_name(location: str) -> str:
    name = paths.name(location) if os.path.isdir(location) else paths.stem(location)
    if patterns.is_glob(name) and not os.path.exists(location):
        name = re.split(r"[*?\[]", name)[0].rstrip("-_. ")
    if mask_patterns.is_mask_pattern(paths.name(location)):
        name = re.sub(r"[-_.|]*\{\w+\}", "", name).strip("-_.| ")
    return name or _short_name(paths.parent(location))


def name_models(predictions: readers.Data) -> dict[str, readers.Data]:
    """Each model is named after its file or folder, and after the folders above where names would repeat."""
    if isinstance(predictions, Mapping) and not hub_datasets.is_dataset_dict(predictions):
        return {str(name): paths.resolve(d) if readers.is_location(d) else d for name, d in predictions.items()}
    is_several = isinstance(predictions, list | tuple) and predictions and not isinstance(predictions[0], Mapping)
    given = list(predictions) if is_several else [predictions]
    locations = list(dict.fromkeys(paths.resolve(data) for data in given if readers.is_location(data)))
    stand_ins = {_stand_in(location, locations): location for location in locations}
    names = _distinct_names(list(stand_ins))
    frames = [data for data in given if not readers.is_location(data)]
    numbered = {"predictions" if len(given) == 1 else f"model{at + 1}": data for at, data in enumerate(frames)}
    return {name: stand_ins[stand_in] for stand_in, name in names.items()} | numbered


def _stand_in(location: str, locations: list[str]) -> str:
    """What a model is named after. For a pattern of mask files that is its folder, unless another model shares it."""
    if not mask_patterns.is_mask_pattern(location):
        return location
    folder, rest = mask_patterns.split(location)
    folders = [mask_patterns.split(one)[0] if mask_patterns.is_mask_pattern(one) else one for one in locations]
    return folder if folder and folders.count(folder) == 1 else f"{folder}/{rest.replace('/', '|')}"


def _distinct_names(locations: list[str]) -> dict[str, str]:
    names = {location: _short_name(location) for location in locations}
    while repeated := {name for name, count in Counter(names.values()).items() if count > 1}:
        for location, name in list(names.items()):
            if name in repeated:
                twins = [
                    other for other in locations if other != location and _short_name(other) == _short_name(location)
                ]
                beside = any(paths.parent(other) == paths.parent(location) for other in twins)
                parts = location.split("/")[-name.count("/") - (1 if beside and "." not in name else 2) :]
                names[location] = "/".join([*parts[:-1], parts[-1] if beside else _short_name(location)])
    return names


def read_truth(
    truth: readers.Data, options: TruthOptions, media: Media, warnings: list[str], *, clusters: bool
) -> Benchmark:
    """`clusters` says that it matters which samples share an image, which embedded ones show only by their bytes."""
    benchmark = ingest("truth", truth, options, media, warnings, on_embedded=(lambda *_: None) if clusters else None)
    name = benchmark.info.format
    if name == "samples":
        name = _short_name(paths.resolve(truth)) if readers.is_location(truth) else "truth"
    # Only a store needs the keys, which take 32 bytes a sample.
    return replace(benchmark, name=name, samples=benchmark.samples.drop_columns(["truth_key", "input_key"]))


def new_media() -> Media:
    return Media(Files())


def _statistics_shown(benchmark: Benchmark) -> list[Statistic]:
    """Nothing is stored, so AP and AR can do without uniting each image's detections, which takes longer than they."""
    metrics = chosen_metrics(benchmark)
    statistics = needed_statistics(metrics)
    if all(isinstance(metric.formula(benchmark.protocol), Ranked) for metric in metrics):
        return [statistic for statistic in statistics if statistic is not MASK]
    return statistics


def score_models(
    benchmark: Benchmark,
    models: Mapping[str, readers.Data],
    options: ReadingOptions,
    media: Media,
    warnings: list[str],
) -> Iterator[Result]:
    """A few small models at a time, or one large, so that memory does not grow with their number."""
    if not models:
        raise InputError("there are no predictions to score. Name at least one file.")
    statistics = _statistics_shown(benchmark)

    def score(parsed: Parsed) -> tuple[Parsed, pa.RecordBatch]:
        return parsed, score_batch(benchmark, parsed.rows, parsed.predictions, statistics, media, parsed.extents)

    def score_model(model: str) -> tuple[Result, list[str]]:
        tally, batches, said = Tally(), [], list[str]()
        places, done = np.empty(len(benchmark), np.int64), 0
        stream = with_missing(benchmark, read_prediction_file(benchmark, models[model], options, media, said))
        for parsed, scores in in_order(score, stream):
            tally.add(parsed)
            places[parsed.rows] = np.arange(done, done + len(scores))
            done += len(scores)
            batches.append(scores.drop_columns("sample_id"))
        pa.default_memory_pool().release_unused()  # The file's buffers.
        frame = to_frame(pa.Table.from_batches(batches), places)
        batches.clear()
        pa.default_memory_pool().release_unused()  # The batches' memory, before polars asks for more of its own.
        result = make_result(
            benchmark, model, frame, statistics, signature_fields=tally.signature_fields, about=tally.about
        )
        return result, said + tally.warnings(model)

    # A small file has too few batches to keep the cores busy alone.
    is_small = len(benchmark) <= _FEW_SAMPLES and len(models) > 1
    for result, said in in_order(score_model, models) if is_small else map(score_model, models):
        warnings += said
        yield result
        del result


def score_files(
    truth: Data, predictions: Data, truth_options: TruthOptions, reading: ReadingOptions, files: Files, *, ci: bool
) -> Boards:
    boards, media = Boards(ci=ci), Media(files)
    by_image = any(name.strip().lower() == "cluster" for spec in truth_options.by for name in spec.split("+"))
    benchmark = read_truth(truth, truth_options, media, boards.warnings, clusters=ci or by_image)
    results = score_models(benchmark, name_models(predictions), reading, media, boards.warnings)
    boards.add(benchmark, results, chosen_metrics(benchmark), ())
    return boards
