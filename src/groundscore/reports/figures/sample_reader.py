"""Reading chosen samples from a project's store, with their photos and each model's score."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core.arrays import Floats
from groundscore.core.errors import BadValue, GroundscoreError, InputError, first_few, plural
from groundscore.geometry import density, rle
from groundscore.geometry.masks import Mask
from groundscore.models.requests import Photo
from groundscore.project.stored_results import StoredResults
from groundscore.reports.figures.samples import Exemplar, Pixels, Prediction, Sample, Truth, coordinates, shape_fields
from groundscore.reports.figures.video_samples import PerFrame, Track
from groundscore.schemas.names import OK, WITHOUT_PREDICTION
from groundscore.scoring.choosing import chosen_metrics
from groundscore.scoring.concepts import as_counted
from groundscore.scoring.sample_scores import sample_scores
from groundscore.scoring.task_kinds import TASKS
from groundscore.store.sample_rows import SampleRows

_OF_FRAMES = ("frame_j", "frame_f", "answering_tracks")


class SampleReader:
    """For one benchmark, and the models that match some globs, in the order of those."""

    def __init__(self, stored: StoredResults, benchmarks: Sequence[str], globs: Sequence[str]) -> None:
        name = stored.one_benchmark(benchmarks)
        self.stored, self.benchmark = stored, stored.benchmark(name)
        self.metrics = chosen_metrics(self.benchmark)
        self.models = _models(stored, name, globs)
        self._rows = SampleRows(stored.store, stored.head)
        self._pixels: dict[tuple[object, ...], Pixels | None] = {}
        self._unread_photos: dict[str, str] = {}  # By ref, the cause.
        self._unread_maps: list[str] = []

    def rows_of(self, ids: Sequence[str]) -> list[int]:
        rows = self.benchmark.rows_of(pa.array(ids, pa.string())).tolist()
        if left_out := list(compress(ids, self.benchmark.is_left_out(pa.array(ids, pa.string())))):
            raise InputError(
                f"{self.benchmark.name} leaves out {first_few(left_out)}, by `exclude` or `where`. Name other samples."
            )
        if absent := [f'"{one}"' for one, row in zip(ids, rows, strict=True) if row < 0]:
            examples = first_few(self.benchmark.tags["sample_id"][:3].to_list(), total=len(self.benchmark))
            raise InputError(f"{self.benchmark.name} has no sample {first_few(absent)}. Its ids are {examples}.")
        return list(rows)

    def scores(self, model: str, rows: list[int] | None = None) -> pl.DataFrame:
        return sample_scores(self.stored.result(self.benchmark, model, self.metrics), rows)

    def read(self, rows: list[int]) -> list[Sample]:
        scores = {model: self._scores_with_frames(model, rows) for model in self.models}
        return [self._sample(row, {model: scores[model][at] for model in scores}) for at, row in enumerate(rows)]

    def _scores_with_frames(self, model: str, rows: list[int]) -> list[dict[str, Any]]:
        result = self.stored.result(self.benchmark, model, self.metrics)
        of_frames = [result.frame[name][rows] for name in _OF_FRAMES if name in result.statistic_columns]
        return sample_scores(result, rows).with_columns(of_frames).to_dicts()

    def warnings(self, *, instead: str) -> list[str]:
        """`instead` says what stands in for a photo that could not be read."""
        found = self.stored.staleness_warnings([self.benchmark.name], self.models)
        if photos := list(self._unread_photos.values()):
            found.append(f"{plural(len(photos), 'photo')} could not be read, so {instead}. The first: {photos[0]}")
        if maps := self._unread_maps:
            found.append(f"{plural(len(maps), 'density map')} could not be read. The first: {maps[0]}")
        return found

    def _sample(self, row: int, scores: Mapping[str, Mapping[str, Any]]) -> Sample:
        tags = self.benchmark.tags.row(row, named=True)
        sample_id = tags.pop("sample_id")
        truth = self._rows.truth(self.benchmark.name, sample_id)
        assert truth is not None
        size_wh = (truth["width"], truth["height"]) if truth["width"] else None
        image = None
        if truth["image_ref"]:
            image = self._photo(truth["image_ref"], size_wh, stored_frame=bool(truth["stored_frame"]))
        if size_wh is None and image is not None:
            size_wh = (image.shape[1], image.shape[0])
        size_hw = (size_wh[1], size_wh[0]) if size_wh else None
        exemplars = [
            Exemplar(
                image=self._photo(one["image"], (one["width"], one["height"])),
                encoded=Mask(one["height"], one["width"], one["mask"]),
            )
            for one in truth["exemplars"] or []
        ]
        return Sample(
            id=sample_id,
            **{name: truth[name] for name in ("task", "prompt", "label", "choices")},
            tags=tags,
            width=size_wh[0] if size_wh else None,
            height=size_wh[1] if size_wh else None,
            image=image,
            images=[self._photo(ref, None) for ref in truth["images"] or []],
            frames=self._frames(truth["frames"] or [], size_wh),
            exemplars=exemplars,
            input_boxes=coordinates(truth["input_boxes"], 4),
            input_points=coordinates(truth["input_points"], 2),
            truth=self._truth(truth, size_hw),
            predictions={model: self._prediction(model, truth, one, size_hw) for model, one in scores.items()},
        )

    def _truth(self, row: Mapping[str, Any], size_hw: tuple[int, int] | None) -> Truth:
        masks = row["instances"] or (None if row["mask"] is None else [row["mask"]])
        if row["instances"] and size_hw and self.benchmark.protocol.instance_canvas == "square":
            side = size_hw[1]
            masks = [rle.resize(Mask(side, side, counts), *size_hw).counts for counts in row["instances"]]
        return Truth(
            **shape_fields(row, masks, size_hw),
            encoded_union=Mask(*size_hw, row["mask"]) if row["mask"] and size_hw else None,
            count=row["true_count"],
            density=self._density(row["density"]),
            answers=row["answers"],
            crowd=row["crowd"],
            objects_of_others=tuple(
                max(len(shapes or ()) for shapes in one.values()) for one in row["annotators"] or ()
            ),
            has_target=row["has_target"],
            target_polygon=coordinates(row["target_polygon"], 2),
            ignore_frames=Track(row["ignore_frames"], size_hw) if row["ignore_frames"] and size_hw else None,
            encoded_ignore=Mask(*size_hw, row["ignore"]) if row["ignore"] and size_hw else None,
        )

    def _prediction(
        self, model: str, truth: Mapping[str, Any], score: Mapping[str, Any], size_hw: tuple[int, int] | None
    ) -> Prediction:
        scored = {"status": score["status"], "measure": score["measure"], "score": score["value"]}
        is_answered = score["status"] not in WITHOUT_PREDICTION
        row = self._rows.prediction(self.benchmark.name, model, truth["sample_id"]) if is_answered else None
        if row is None:
            return Prediction(**scored)
        texts = {"reply": row["reply"], "detail": row["detail"]}
        if score["status"] not in (OK, "unjudged"):
            return Prediction(**scored, **texts)
        row, _ = as_counted(TASKS.get(truth["task"]), row)
        shapes = shape_fields(row, row["masks"], (row["height"], row["width"]) if row["width"] else size_hw)
        return Prediction(
            **scored,
            **texts,
            **shapes,
            **_frame_fields(score, shapes["tracks"] or []),
            count=row["count"],
            density=self._density(row["density"]),
            answer=row["answer"],
            is_imported=row["imported_union"] is not None,
            confidences=None if row["scores"] is None else np.array(row["scores"], float),
        )

    def _photo(self, ref: str, size_wh: tuple[int, int] | None, *, stored_frame: bool = False) -> Pixels | None:
        key = (ref, size_wh, stored_frame)
        if key not in self._pixels:
            self._pixels[key] = self._load(Photo(ref, self.stored.media, size_wh, stored_frame))
        return self._pixels[key]

    def _frames(self, refs: list[str | None], size_wh: tuple[int, int] | None) -> PerFrame[Pixels | None]:
        def load(frame: int) -> Pixels | None:
            ref = refs[frame]
            return self._load(Photo(ref, self.stored.media, size_wh)) if ref else None

        return PerFrame(len(refs), load)

    def _load(self, photo: Photo) -> Pixels | None:
        try:
            return np.array(photo.load())
        except (GroundscoreError, OSError) as error:
            self._unread_photos.setdefault(photo.ref, str(error))
            return None

    def _density(self, ref: str | None) -> Floats | None:
        try:
            return density.decode(self.stored.media.read(ref)) if ref else None
        except (GroundscoreError, OSError, BadValue) as error:
            self._unread_maps.append(str(error))
            return None


def _frame_fields(score: Mapping[str, Any], tracks: list[Track]) -> dict[str, Any]:
    """The fields of `Prediction` that a video's statistics give."""
    fields: dict[str, Any] = {name: np.array(score[name], float) for name in ("frame_j", "frame_f") if score.get(name)}
    if (numbers := score.get("answering_tracks")) is not None:
        fields["answering"] = [tracks[number - 1] if number else None for number in numbers]
    return fields


def _models(stored: StoredResults, benchmark: str, globs: Sequence[str]) -> list[str]:
    if not globs:
        return stored.scored_models(benchmark)
    models = []
    for glob in globs:
        if not (found := stored.scored_models(benchmark, [glob])):
            why = "has only published figures" if stored.model_names(benchmark, [glob]) else "has no results"
            others = first_few(stored.scored_models(benchmark), 30) or "none"
            raise InputError(f"{glob} {why} on {benchmark}. These have predictions there: {others}.")
        models += found
    return list(dict.fromkeys(models))
