"""The optional stages between parsing and scoring. Their calls are cached like replies."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from groundscore.models.calls import Backend, Caller, Freshness, Outcome, Script, Spending, replay
from groundscore.models.requests import requests
from groundscore.models.segmenter import Segmenter
from groundscore.pipeline.project import Unit
from groundscore.schemas import arrays
from groundscore.schemas.arrays import Ints
from groundscore.scoring.benchmark import Benchmark
from groundscore.sources.prediction_files import Parsed
from groundscore.sources.predictions import ANSWER_COLUMNS
from groundscore.store.journal import Journal
from groundscore.store.media import Media

T = TypeVar("T")


class Refiner:
    """With `spending` it makes the calls that the journal lacks. Without, it only counts them."""

    def __init__(self, unit: Unit, benchmark: Benchmark, media: Media, since: float, spending: Spending | None) -> None:
        self._unit, self._benchmark, self._media, self._since = unit, benchmark, media, since
        self._spending = spending
        self._journals: dict[str, Journal] = {}
        self.waiting = np.zeros(len(benchmark), bool)
        self.calls_waiting: set[str] = set()
        self._segmenter = None
        if unit.settings.segmenter and unit.kind != "one-shot":
            self._segmenter = Segmenter(unit.settings, media)

    def refine(self, parsed: Parsed, *, may_call: bool) -> Parsed:
        predictions = self._segment(parsed.rows, parsed.predictions, may_call)
        if predictions is parsed.predictions:
            return parsed
        return Parsed.of(parsed.rows, predictions, self._unit.settings.reading())

    def _drive(self, backend: Backend, samples: Ints, scripts: Sequence[Script[T]], may_call: bool) -> list[Outcome[T]]:
        if backend.identity not in self._journals:
            self._journals[backend.identity] = Journal(self._media.store, backend.identity).refresh()
        journal, freshness = self._journals[backend.identity], Freshness(self._since if may_call else 0.0)
        if may_call and self._spending is not None:
            return Caller(backend, journal, self._spending).run((script, freshness) for script in scripts)
        outcomes = [replay(script, journal, freshness) for script in scripts]
        for sample, outcome in zip(samples, outcomes, strict=True):
            if may_call and outcome.waiting:
                self.waiting[sample] = True
                self.calls_waiting.add(outcome.waiting.key)
        return outcomes

    def _segment(self, samples: Ints, predictions: pa.RecordBatch, may_call: bool) -> pa.RecordBatch:
        """Only where the benchmark has masks to compare with."""
        if self._segmenter is None:
            return predictions
        masks, boxes, points = (arrays.lengths(predictions[name]) for name in ("masks", "boxes", "points"))
        rows = np.flatnonzero(
            (masks == 0) & (boxes + points > 0) & arrays.present(self._benchmark.take("mask_px", samples))
        )
        if not len(rows):
            return predictions
        images = arrays.ints(self._benchmark.take("cluster", samples[rows]).dictionary_encode().indices)
        rows = rows[np.argsort(images, kind="stable")]
        given = predictions.select(["boxes", "points"]).take(rows).to_pylist()
        scripts = [
            self._segmenter.masks(request, shapes["boxes"], shapes["points"], "segment")
            for request, shapes in zip(requests(self._benchmark, samples[rows], self._media), given, strict=True)
        ]
        outcomes = self._drive(self._segmenter, samples[rows], scripts, may_call)
        done = np.array([outcome.value is not None for outcome in outcomes])
        predictions = _updated(
            predictions,
            rows,
            outcomes,
            self._segmenter,
            masks=lambda outcome: [mask["counts"].encode() for mask in outcome.value or []],
            mask_source=lambda _: "segmenter",
            status=lambda outcome: "pending" if outcome.value is None else "ok",
        )
        kept = ~np.isin(np.arange(len(predictions)), rows[~done])
        return arrays.with_columns(
            predictions, **{name: arrays.keep(predictions[name], kept) for name in ANSWER_COLUMNS}
        )


def _updated(
    predictions: pa.RecordBatch,
    rows: Ints,
    outcomes: list[Outcome[T]],
    backend: Backend,
    **columns: Callable[[Outcome[T]], Any],
) -> pa.RecordBatch:
    """The predictions with new values at `rows`, and with the stage's calls added to theirs."""
    values = {name: list(map(value_of, outcomes)) for name, value_of in columns.items()}
    values["calls"] = [
        [*(earlier or []), *({"journal": backend.identity, "key": key, "step": step} for key, step in outcome.steps)]
        or None
        for earlier, outcome in zip(predictions["calls"].take(rows).to_pylist(), outcomes, strict=True)
    ]
    return arrays.with_columns(
        predictions, **{name: arrays.replace(predictions[name], rows, new) for name, new in values.items()}
    )
