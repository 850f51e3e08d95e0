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
from groundscore.schemas.names import REFINING_STEPS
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
    results.check_models(benchmark, models)
    if len(models) > MOST_MODELS:
        raise InputError(f"at most {MOST_MODELS} models can be shown at once.")
    (sample,) = _samples(results, benchmark, [sample_id], models, IN_FULL)
    calls = results.query(f"FROM calls WHERE {_rows_of(benchmark, [sample_id], models)} ORDER BY position")
    for answer in sample["answers"]:
        own = [call for call in calls if call["model"] == answer["model"]]
        answer["calls"] = list(map(_described_call, own))
        if thoughts := [call["reasoning"] for call in own if call["reasoning"] and call["step"] not in REFINING_STEPS]:
            answer["reasoning"] = clip(thoughts[-1], IN_FULL.characters)
    return sample


def photo(results: OpenResults, benchmark: str, sample_id: str, name: str, *, is_small: bool) -> bytes:
    """A photo is asked for by its sample and never by its path, and only its decoded pixels leave the server."""
    results.models(benchmark)
    named = photos.photos_of(results.rows.known_truth(benchmark, sample_id), results.media)
    if name not in named:
        raise InputError(f"the sample {excerpt(sample_id)} has no {excerpt(name)}.")
    return photos.as_jpeg(named[name].load(), (IN_LIST if is_small else IN_FULL).side)


def _rows_of(benchmark: str, ids: list[str], models: list[str]) -> str:
    listed_ids, listed_models = (", ".join(map(literal, names)) for names in (ids, models))
    return f"benchmark = {literal(benchmark)} AND model IN ({listed_models}) AND sample_id IN ({listed_ids})"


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
    # By their numbers, DuckDB finds the samples without reading every id.
    numbers = ", ".join(str(truth["sample_number"]) for truth, _ in stored)
    of_models = f"benchmark = {literal(benchmark)} AND model IN ({', '.join(map(literal, models))})"
    scores = results.query(f"FROM scores WHERE {of_models} AND sample_number IN ({numbers})")
    by_sample = {(row["sample_id"], row["model"]): row for row in scores}
    described = results.query(f"FROM {subgroups.samples_table(benchmark)} WHERE sample_number IN ({numbers})")
    by_number, tags = {row["sample_number"]: row for row in described}, subgroups.tag_names(results, benchmark)
    for truth, predictions in stored:
        sample_id, values = truth["sample_id"], by_number.get(truth["sample_number"], {})
        view = SampleView(truth, results.head.benchmarks[benchmark], results.media, sizes)
        sample = view.sample()
        sample["tags"] = [(tag, _tag_text(values[tag])) for tag in tags if values.get(tag) is not None]
        _add_photos(results, benchmark, sample, truth, is_small=sizes is IN_LIST)
        for model, prediction in zip(models, predictions, strict=True):
            if (own := by_sample.get((sample_id, model))) is None:
                raise GroundscoreError("a run is changing these results. They will show as soon as it has ended.")
            verdict = Verdict(own[results.score_column], own[results.kind_column])
            sample["answers"].append(view.answer(model, own, verdict, prediction))
        yield sample


def _tag_text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else clip(subgroups.as_text(value))


def _add_photos(results: OpenResults, benchmark: str, sample: dict[str, Any], truth: Row, *, is_small: bool) -> None:
    def link(name: str) -> str:
        asked = {"benchmark": benchmark, "id": truth["sample_id"], "name": name, "small": "1" if is_small else ""}
        return f"api/photo?{urlencode(asked | {'key': truth['input_key'].hex()[:8]})}"

    for picture in sample["pictures"]:
        picture["photo"] = link(picture["title"])
    if truth["image_ref"]:
        sample["photo"] = link("image")
    if truth["image"] and not is_small:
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
