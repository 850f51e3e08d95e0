"""`export`: a benchmark's requests without their truth, for models that run elsewhere."""

import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import InputError, unknown
from groundscore.files import paths
from groundscore.files.inputs import Files
from groundscore.files.media import STORED, Media
from groundscore.geometry import rle
from groundscore.models.requests import Exemplar, Photo, requests
from groundscore.pipeline.evaluation import run_direct
from groundscore.pipeline.progress import Progress
from groundscore.project.project import Project
from groundscore.project.stored_results import StoredResults
from groundscore.project.survey import Scope, take_survey
from groundscore.scoring.benchmark import Benchmark
from groundscore.store.stored_benchmarks import load_benchmark

_SUFFIXES = {b"\x89P": ".png", b"\xff\xd8": ".jpg", b"RI": ".webp", b"GI": ".gif", b"BM": ".bmp"}


def current_benchmark(project: Project, name: str) -> tuple[Benchmark, Media]:
    """The benchmark as its files are now. It is ingested first if the store's copy is stale."""
    survey = take_survey(project, Scope(benchmarks=[name]))
    if name in survey.stale_benchmarks:
        outcome = run_direct(survey, Progress(), ["ingest", "publish"])
        if failures := outcome.failures[len(survey.failures) :]:
            raise failures[0]
    store = survey.store
    return load_benchmark(store, name, store.head().benchmarks[name], project.root), Media(Files(project.root), store)


def shard_rows(benchmark: Benchmark, shard: str | None) -> Ints:
    """Shard i of n, counted from 1. The samples of one image stay together."""
    if shard is None:
        return np.arange(len(benchmark))
    parts = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip())
    if parts is None or not 1 <= int(parts[1]) <= int(parts[2]):
        raise InputError(f'--shard "{shard}" should be i/n with i from 1 to n, as in 1/4.')
    clusters = arrays.ints(benchmark.column("cluster").dictionary_encode().indices)
    return np.flatnonzero(clusters % int(parts[2]) == int(parts[1]) - 1)


def export_requests(benchmark: Benchmark, rows: Ints, media: Media, image_folder: str) -> Iterator[dict[str, Any]]:
    """Images are named by absolute path. Embedded ones are written to `image_folder` first."""
    written: dict[str, str] = {}

    def place(photo: Photo) -> str:
        if not photo.ref.startswith(STORED):
            return media.files.absolute(photo.ref)
        if photo.ref not in written:
            data = media.read(photo.ref)
            written[photo.ref] = paths.resolve(photo.ref[len(STORED) :] + _SUFFIXES.get(data[:2], ""), image_folder)
            os.makedirs(image_folder, exist_ok=True)
            with open(written[photo.ref], "wb") as file:
                file.write(data)
        return written[photo.ref]

    def described(exemplar: Exemplar) -> dict[str, Any]:
        label = {"label": exemplar.label} if exemplar.label else {}
        return {"image": place(exemplar._photo), "mask": rle.to_coco(exemplar._mask)} | label

    plain = ("id", "task", "prompt", "choices", "label", "width", "height", "input_points", "input_boxes")
    for request in requests(benchmark, rows, media):
        row = {name: getattr(request, name) for name in plain} | {
            "image": request._photo and place(request._photo),
            "images": [place(photo) for photo in request._further],
            "exemplars": list(map(described, request.exemplars)),
            "frames": [place(photo) if photo.ref else None for photo in request._frames],
        }
        yield {name: value for name, value in row.items() if value not in (None, [])}


def challenge_submission(project: Project, name: str, model: str) -> tuple[list[dict[str, Any]], list[str]]:
    """LENS's format: each question with its `result`, which is text or a box's two corners."""
    stored = StoredResults(project)
    benchmark = stored.benchmark(stored.one_benchmark([name]))
    if model not in stored.scored_models(name):
        raise unknown("model", model, stored.scored_models(name), where=name)
    predictions = stored.unit(benchmark, model).prediction_frame(["boxes", "count", "answer"])
    rows = []
    for sample, prediction in zip(
        benchmark.frame.iter_rows(named=True), predictions.iter_rows(named=True), strict=True
    ):
        corners = np.reshape(prediction["boxes"] or [], (-1, 2, 2))
        result: Any = prediction["answer"] or ""
        if sample["task"] == "counting" and prediction["count"] is not None:
            result = f"{prediction['count']:g}"
        elif sample["task"] == "detection" or (sample["task"] == "grounding" and not len(corners)):
            result = corners.tolist()
        elif sample["task"] == "grounding":
            result = [corners[:, 0].min(axis=0).tolist(), corners[:, 1].max(axis=0).tolist()]
        path = sample.get("challenge_path") or (sample["image"] or "").replace("/", "\\")
        rows.append({"image_path": path, "question": sample["prompt"], "result": result})
    warnings = stored.staleness_warnings([name], [model])
    if left_out := len(benchmark.left_out):
        warnings.append(f"{name} leaves out {left_out:,} of the challenge's questions, so the submission lacks them.")
    if blank := int((~predictions["status"].is_in(["ok", "unjudged"])).sum()):
        warnings.append(f"{model} has no answer to {blank:,} of the questions. Their results are empty.")
    return rows, warnings
