"""A page of the list of samples, and one sample in full, as the viewer takes them."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import urlencode

from groundscore.core.errors import GroundscoreError, InputError, excerpt, plural
from groundscore.core.threads import in_order
from groundscore.explorer import subgroups
from groundscore.explorer.results import OpenResults
from groundscore.explorer.searches import Query, Search
from groundscore.reports.viewer import photos
from groundscore.reports.viewer.samples import SampleView, Verdict
from groundscore.reports.viewer.sizes import IN_FULL, IN_LIST, Sizes, clip
from groundscore.reports.viewer.videos import FrameView, frame_chart
from groundscore.schemas.names import OK, REFINING_STEPS
from groundscore.scoring.concepts import as_counted
from groundscore.scoring.protocols import protocol_of
from groundscore.scoring.task_kinds import TASKS
from groundscore.store.sample_rows import Row
from groundscore.store.sql.database import literal

PAGE = 24
MOST_MODELS = 24
_MOST_TAGS_ON_A_CARD = 6


def page_of_samples(results: OpenResults, search: Search, page: int) -> dict[str, Any]:
    """`page` counts from 1. Past the end, it gives the last."""
    query = Query(results, search)
    total = results.remembered(query.count())[0]["count"]
    page = max(1, min(page, -(-total // PAGE)))
    start = (page - 1) * PAGE
    # The samples on either side let the large view step on to the next page.
    first = max(0, start - 1)
    ids = [row["sample_id"] for row in results.query(f"{query.ids()} LIMIT {start + PAGE + 1 - first} OFFSET {first}")]
    before = ids.pop(0) if start and ids else None
    after = ids.pop() if len(ids) > PAGE else None
    samples = list(_samples(results, search.benchmark, ids, search.models, IN_LIST))
    for sample in samples:
        del sample["tags"][_MOST_TAGS_ON_A_CARD:]
    place = {"total": total, "page": page, "start": start, "before": before, "after": after}
    return place | {"samples": samples, "sql": query.ids()}


def one_sample(results: OpenResults, benchmark: str, sample_id: str, models: list[str]) -> dict[str, Any]:
    _check_models(results, benchmark, models)
    (sample,) = _samples(results, benchmark, [sample_id], models, IN_FULL)
    calls = results.query(f"FROM calls WHERE {_rows_of(benchmark, [sample_id], models)} ORDER BY position")
    for answer in sample["answers"]:
        own = [call for call in calls if call["model"] == answer["model"]]
        answer["calls"] = list(map(_described_call, own))
        if thoughts := [call["reasoning"] for call in own if call["reasoning"] and call["step"] not in REFINING_STEPS]:
            answer["reasoning"] = clip(thoughts[-1], IN_FULL.characters)
    return sample


def one_frame(results: OpenResults, benchmark: str, sample_id: str, models: list[str], frame: int) -> dict[str, Any]:
    """What takes the place of a video's shapes and photo in `one_sample`, to show another frame."""
    _check_models(results, benchmark, models)
    truth, predictions = _stored_rows(results, benchmark, models, sample_id)
    if not truth["frames"]:
        raise InputError(f"the sample {excerpt(sample_id)} is no video.")
    view = FrameView(truth, protocol_of(results.head.benchmarks[benchmark].info), IN_FULL, frame)
    scores = {row["model"]: row for row in results.remembered(_scores_query(benchmark, models, [truth]))}
    answers = [
        view.predicted_shapes(as_counted(TASKS.get(truth["task"]), prediction)[0], scores[model])
        if prediction and scores.get(model, {}).get("status") == OK
        else {}
        for model, prediction in zip(models, predictions, strict=True)
    ]
    link = _photo_link(benchmark, truth, "image", frame, is_small=False) if truth["frames"][frame] else None
    return {"video": view.video(), "photo": link, "truth": view.true_shapes(), "answers": answers}


def _check_models(results: OpenResults, benchmark: str, models: list[str]) -> None:
    results.check_models(benchmark, models)
    if len(models) > MOST_MODELS:
        raise InputError(f"at most {MOST_MODELS} models can be shown at once.")


def photo(
    results: OpenResults, benchmark: str, sample_id: str, name: str, frame: int | None, *, is_small: bool
) -> bytes:
    """A photo is asked for by its sample and never by its path, and only its decoded pixels leave the server."""
    results.models(benchmark)
    named = photos.photos_of(results.rows.known_truth(benchmark, sample_id), results.media, frame)
    if name not in named:
        raise InputError(f"the sample {excerpt(sample_id)} has no {excerpt(name)}.")
    return photos.as_jpeg(named[name].load(), (IN_LIST if is_small else IN_FULL).side)


def _rows_of(benchmark: str, ids: list[str], models: list[str]) -> str:
    listed_ids, listed_models = (", ".join(map(literal, names)) for names in (ids, models))
    return f"benchmark = {literal(benchmark)} AND model IN ({listed_models}) AND sample_id IN ({listed_ids})"


def _numbers(truths: list[Row]) -> str:
    """By their numbers, DuckDB finds the samples without reading every id."""
    return f"sample_number IN ({', '.join(str(truth['sample_number']) for truth in truths)})"


def _scores_query(benchmark: str, models: list[str], truths: list[Row]) -> str:
    of_models = f"benchmark = {literal(benchmark)} AND model IN ({', '.join(map(literal, models))})"
    return f"FROM scores WHERE {of_models} AND {_numbers(truths)}"


def _stored_rows(
    results: OpenResults, benchmark: str, models: list[str], sample_id: str
) -> tuple[Row, list[Row | None]]:
    """The truth, and each model's prediction."""
    truth = results.rows.known_truth(benchmark, sample_id)
    return truth, [results.rows.prediction(benchmark, model, sample_id) for model in models]


def _samples(
    results: OpenResults, benchmark: str, ids: list[str], models: list[str], sizes: Sizes
) -> Iterator[dict[str, Any]]:
    if not ids:
        return
    stored = list(in_order(partial(_stored_rows, results, benchmark, models), ids, ahead=len(ids)))
    truths = [truth for truth, _ in stored]
    scores = results.query(_scores_query(benchmark, models, truths))
    by_sample = {(row["sample_id"], row["model"]): row for row in scores}
    described = results.query(f"FROM {subgroups.samples_table(benchmark)} WHERE {_numbers(truths)}")
    by_number, tags = {row["sample_number"]: row for row in described}, subgroups.tag_names(results, benchmark)
    for truth, predictions in stored:
        sample_id, values = truth["sample_id"], by_number.get(truth["sample_number"], {})
        if any((sample_id, model) not in by_sample for model in models):
            raise GroundscoreError("a run is changing these results. They will show as soon as it has ended.")
        of_models = [by_sample[sample_id, model] for model in models]
        view = SampleView(truth, results.head.benchmarks[benchmark], results.media, sizes, of_models)
        sample = view.sample()
        sample["tags"] = [(tag, _tag_text(values[tag])) for tag in tags if values.get(tag) is not None]
        _add_photos(benchmark, sample, truth, view.frame, is_small=sizes is IN_LIST)
        for model, own, prediction in zip(models, of_models, predictions, strict=True):
            verdict = Verdict(own[results.score_column], own[results.kind_column])
            sample["answers"].append(view.answer(model, own, verdict, prediction))
            if sizes is IN_FULL and own["status"] == OK and (chart := frame_chart(own)):
                sample["answers"][-1]["chart"] = chart
        yield sample


def _tag_text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else clip(subgroups.as_text(value))


def _photo_link(benchmark: str, truth: Row, name: str, frame: int | None, *, is_small: bool) -> str:
    asked = {"benchmark": benchmark, "id": truth["sample_id"], "name": name, "small": "1" if is_small else ""}
    if frame is not None:
        asked["frame"] = frame
    return f"api/photo?{urlencode(asked | {'key': truth['input_key'].hex()[:8]})}"


def _add_photos(benchmark: str, sample: dict[str, Any], truth: Row, frame: int | None, *, is_small: bool) -> None:
    for picture in sample["pictures"]:
        picture["photo"] = _photo_link(benchmark, truth, picture["title"], None, is_small=is_small)
    if truth["image_ref"] if frame is None else truth["frames"][frame]:
        sample["photo"] = _photo_link(benchmark, truth, "image", frame, is_small=is_small)
    if truth["image"] and frame is None and not is_small:
        sample["tags"].append(("image", clip(truth["image"])))


def _described_call(call: Row) -> dict[str, Any]:
    facts = []
    if call["sent_width"]:
        facts.append(f"image sent at {call['sent_width']} × {call['sent_height']}")
    for column, words in (("input_tokens", "in"), ("output_tokens", "out")):
        if call[column] is not None:
            facts.append(f"{plural(call[column], 'token')} {words}")
    if call["seconds"] is not None:
        facts.append(f"{call['seconds']:.3g} s")
    if call["cost"]:
        facts.append(f"cost {call['cost']:.3g}")
    facts.append("failed" if call["error"] else call["finish_reason"] or "done")
    texts = {
        name: clip(call[name], IN_FULL.characters) for name in ("prompt", "reasoning", "reply", "error") if call[name]
    }
    return {"step": call["step"], "facts": facts} | texts
