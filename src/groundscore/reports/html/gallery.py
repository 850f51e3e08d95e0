"""The gallery's samples: photos, truth and each model's predictions, read for the chosen rows only."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from groundscore.core.errors import GroundscoreError, plural
from groundscore.core.threads import in_order
from groundscore.models.requests import Photo
from groundscore.project.stored_results import StoredResults
from groundscore.reports.html.chart_data import Subgroups
from groundscore.reports.html.content import Gallery
from groundscore.reports.html.picks import Picker
from groundscore.reports.viewer.photos import as_jpeg, data_uri, photos_of
from groundscore.reports.viewer.samples import SampleView, Verdict
from groundscore.reports.viewer.sizes import IN_REPORT, clip
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_metrics
from groundscore.scoring.sample_scores import sample_scores
from groundscore.store.sample_rows import Row, SampleRows
from groundscore.store.stored_units import StoredPredictions


class _Thumbnail(NamedTuple):
    data_uri: str
    size_wh: tuple[int, int]  # Of the photo itself.


def gallery_of(
    stored: StoredResults,
    benchmark: Benchmark,
    models: Sequence[str],
    picker: Picker,
    subgroups: Subgroups,
    *,
    images: bool,
) -> Gallery:
    """The gallery of the samples that `picker` chooses. Without `images` it holds no photos."""
    rows, reader = picker.rows(), SampleRows(stored.store, stored.head)
    ids = benchmark.tags["sample_id"][rows].to_list()
    truths = [reader.known_truth(benchmark.name, sample_id) for sample_id in ids]
    scored = {model: _scores(stored, benchmark, model, rows) for model in models}
    record = stored.head.benchmarks[benchmark.name]
    views = [
        SampleView(truth, record, stored.media, IN_REPORT, [scored[model][place][0] for model in models])
        for place, truth in enumerate(truths)
    ]
    gallery = Gallery(models=list(models), samples=[view.sample() for view in views], left_out=picker.left_out(rows))
    if images:
        _add_photos(gallery, stored, truths)
    else:
        gallery.notes.append("Photos are left out, so shapes are drawn on a blank canvas.")
    _add_subgroups(gallery, subgroups, rows)
    for model in models:
        predictions = _predictions(stored, benchmark, model, rows)
        for row, sample, view, (scores, verdict) in zip(rows, gallery.samples, views, scored[model], strict=True):
            sample["answers"].append(view.answer(model, scores, verdict, predictions.get(row)))
    return gallery


def _predictions(stored: StoredResults, benchmark: Benchmark, model: str, rows: list[int]) -> dict[int, Row]:
    """The model's latest stored answers to these rows. Each part is read once, and not once for each of its rows."""
    wanted = np.zeros(len(benchmark), bool)
    wanted[rows] = True
    parts = StoredPredictions(stored.store, benchmark, stored.head.units[benchmark.name][model].predictions)
    found: dict[int, Row] = {}
    for places, batch in parts.batches(wanted):
        found.update(zip(places.tolist(), batch.to_pylist(), strict=True))
    return found


def _scores(stored: StoredResults, benchmark: Benchmark, model: str, rows: list[int]) -> list[tuple[Row, Verdict]]:
    """These rows of the model as the table `scores` has them."""
    result = stored.result(benchmark, model, chosen_metrics(benchmark))
    scores = result.frame.select("status", *result.statistic_columns)[rows].to_dicts()
    verdicts = map(Verdict, sample_scores(result)["merit"][rows], stored.error_kinds(result)[rows])
    return list(zip(scores, verdicts, strict=True))


def _wanted_photos(
    gallery: Gallery, stored: StoredResults, truths: list[Row]
) -> Iterator[tuple[dict[str, Any], Photo]]:
    """Each sample and further picture that has a photo, with that photo."""
    for sample, truth in zip(gallery.samples, truths, strict=True):
        photos = photos_of(truth, stored.media, sample.get("video", {}).get("frame"))
        if "image" in photos:
            yield sample, photos["image"]
        yield from ((picture, photos[picture["title"]]) for picture in sample["pictures"])


def _add_photos(gallery: Gallery, stored: StoredResults, truths: list[Row]) -> None:
    """Add each readable photo to the gallery once, and give each sample its place there."""

    def read(photo: Photo) -> _Thumbnail | Exception:
        try:
            image = photo.load()
        except (GroundscoreError, OSError) as error:
            return error
        size_wh = image.size  # Before it is shrunk.
        return _Thumbnail(data_uri(as_jpeg(image, IN_REPORT.side, is_kept=True), "jpeg"), size_wh)

    users: dict[Photo, list[dict[str, Any]]] = {}
    for user, photo in _wanted_photos(gallery, stored, truths):
        users.setdefault(photo, []).append(user)
    errors = []
    for photo, thumbnail in zip(users, in_order(read, users, ahead=2), strict=True):
        if not isinstance(thumbnail, _Thumbnail):
            errors.append(str(thumbnail))
            continue
        for user in users[photo]:
            user |= {"photo": len(gallery.photos), "size": thumbnail.size_wh}
        gallery.photos.append(thumbnail.data_uri)
    if errors:
        # The cause names local paths, so it goes to the terminal and not into a page that is passed around.
        absent = f"{plural(len(errors), 'photo')} could not be read, so shapes are drawn on a blank canvas."
        gallery.notes.append(absent)
        gallery.warning = f"{absent} The first: {errors[0]}"


def _add_subgroups(gallery: Gallery, subgroups: Subgroups, rows: list[int]) -> None:
    """Give the gallery's menu every subgroup, and each sample its places in that menu."""
    for sample in gallery.samples:
        sample["groups"] = []
    for grouping in subgroups.groupings:
        for number, label in grouping.shown.items():
            for sample, own in zip(gallery.samples, grouping.numbers[rows].tolist(), strict=True):
                if own == number:
                    sample["groups"].append(len(gallery.groups))
            gallery.groups.append((clip(grouping.name), clip(label)))
