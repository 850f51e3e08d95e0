"""The gallery's samples: photos, truth and each model's predictions, read for the chosen rows only."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from groundscore.core.errors import GroundscoreError, plural
from groundscore.core.threads import in_order
from groundscore.models.requests import Photo
from groundscore.project.stored_results import StoredResults
from groundscore.reports.html import drawings
from groundscore.reports.html.chart_data import Subgroups
from groundscore.reports.html.content import Gallery, clip
from groundscore.schemas import tables
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_metrics
from groundscore.scoring.sample_scores import sample_scores


class _PhotoKey(NamedTuple):
    """Samples with the same key share one photo in the page."""

    ref: str
    size_wh: tuple[int, int] | None
    stored_frame: bool


class _Thumbnail(NamedTuple):
    data_uri: str
    size_wh: tuple[int, int]  # Of the photo itself.


def gallery_of(
    stored: StoredResults,
    benchmark: Benchmark,
    models: Sequence[str],
    rows: list[int],
    subgroups: Subgroups,
    *,
    images: bool,
) -> Gallery:
    """The gallery of these rows of the benchmark. Without `images` it holds no photos."""
    subset = _subset(stored, benchmark, rows)
    truths = subset.samples.to_pylist()
    gallery = Gallery(models=[clip(model) for model in models])
    photos = {}
    if images:
        photos = _add_photos(gallery, stored, truths)
    else:
        gallery.notes.append("Photos are left out, so shapes are drawn on a blank canvas.")
    for truth in truths:
        key = _photo_key(truth)
        place, photo_wh = photos.get(key, (None, None))
        layout: dict[str, Any] = {"photo": place, "size": key.size_wh or photo_wh, "groups": [], "answers": []}
        gallery.samples.append(drawings.sample(truth) | layout)
    _add_subgroups(gallery, subgroups, rows)

    metrics = chosen_metrics(benchmark)
    is_share = {metric.name: metric.is_share for metric in metrics}
    for model in models:
        scores = sample_scores(stored.result(benchmark, model, metrics), rows).to_dicts()
        unit = stored.unit(subset, model)
        drawn = {}
        for places, batch in unit.predictions.batches(unit.counted):
            for at, prediction in zip(places.tolist(), batch.to_pylist(), strict=True):
                drawn[at] = drawings.prediction(prediction, truths[at])
                if prediction["width"] and not gallery.samples[at]["size"]:
                    gallery.samples[at]["size"] = (prediction["width"], prediction["height"])
        for at, sample in enumerate(gallery.samples):
            score = drawings.score(**scores[at], is_share=is_share.get(scores[at]["measure"], True))
            sample["answers"].append(drawn.get(at, {}) | score)
    return gallery


def _subset(stored: StoredResults, benchmark: Benchmark, rows: list[int]) -> Benchmark:
    """The benchmark of these sorted rows, with their masks. One file is in memory at a time."""
    wanted = np.array(rows)
    parts = []
    start = 0
    for file in stored.head.benchmarks[benchmark.name].samples:
        table = stored.store.read_as(file, tables.SAMPLES)
        parts.append(table.take(wanted[(wanted >= start) & (wanted < start + len(table))] - start))
        start += len(table)
    return Benchmark(benchmark.name, benchmark.info, pa.concat_tables(parts), benchmark.tags[rows])


def _photo_key(truth: dict[str, Any]) -> _PhotoKey:
    size_wh = (truth["width"], truth["height"]) if truth["width"] else None
    return _PhotoKey(truth["image_ref"] or "", size_wh, bool(truth["stored_frame"]))


def _add_photos(
    gallery: Gallery, stored: StoredResults, truths: list[dict[str, Any]]
) -> dict[_PhotoKey, tuple[int, tuple[int, int]]]:
    """Add each readable photo to the gallery once. Returns each one's place there, and its size."""

    def read(key: _PhotoKey) -> _Thumbnail | Exception:
        try:
            image = Photo(key.ref, stored.media, key.size_wh, key.stored_frame).load()
        except (GroundscoreError, OSError) as error:
            return error
        size_wh = image.size  # Before it is shrunk.
        return _Thumbnail(drawings.thumbnail(image), size_wh)

    keys = list(dict.fromkeys(_photo_key(truth) for truth in truths if truth["image_ref"]))
    added, errors = {}, []
    for key, thumbnail in zip(keys, in_order(read, keys, ahead=2), strict=True):
        if isinstance(thumbnail, _Thumbnail):
            added[key] = len(gallery.photos), thumbnail.size_wh
            gallery.photos.append(thumbnail.data_uri)
        else:
            errors.append(str(thumbnail))
    if errors:
        # The cause names local paths, so it goes to the terminal and not into a page that is passed around.
        absent = f"{plural(len(errors), 'photo')} could not be read, so shapes are drawn on a blank canvas."
        gallery.notes.append(absent)
        gallery.warning = f"{absent} The first: {errors[0]}"
    return added


def _add_subgroups(gallery: Gallery, subgroups: Subgroups, rows: list[int]) -> None:
    """Give the gallery's filter each subgroup that has a sample in it, and each sample its subgroups."""
    uncovered = 0
    for grouping in subgroups.groupings:
        numbers = grouping.numbers[rows]
        for number, label in grouping.shown.items():
            members = np.flatnonzero(numbers == number)
            if not len(members):
                uncovered += 1
                continue
            for at in members:
                gallery.samples[at]["groups"].append(len(gallery.groups))
            gallery.groups.append((clip(grouping.name), clip(label)))
    if uncovered:
        gallery.notes.append(f"There was no room for a sample of {plural(uncovered, 'subgroup')}. Raise --samples.")
