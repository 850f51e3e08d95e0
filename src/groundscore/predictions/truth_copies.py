"""Result files often carry a copy of the truth, under the very names that we read predictions from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Ints
from groundscore.core.errors import BadValue, InputError
from groundscore.files.cells.cell_reader import as_array, parse_literal
from groundscore.files.cells.fields import Fields
from groundscore.files.rows import Column, cells, filled
from groundscore.schemas.options import Option
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.words import answers

# The words that a column's name may have for each field that a copy of the truth could fill.
_NOUNS = {
    "answer": {"answer", "answers", "ans", "choice", "option", "letter", "text"},
    "count": {"count", "counts", "cnt", "num", "number", "answer"},
    "boxes": {"box", "boxes", "bbox", "bboxes"},
    "mask": {"mask", "masks", "segmentation", "seg", "segm", "rle"},
    "polygons": {"polygon", "polygons"},
    "points": {"point", "points", "click"},
    "density": {"density"},
}
_SAYS_PREDICTION = {
    "pred",
    "preds",
    "predict",
    "predicted",
    "prediction",
    "predictions",
    "estimate",
    "estimated",
    "est",
}
_MAY_SAY_PREDICTION = {
    "output", "outputs", "result", "results", "response", "responses", "resps", "reply", "completion", "generation",
    "generated", "model", "extracted", "parsed", "guess", "hypothesis", "pr", "dt", "det", "et", "llm", "vlm", "text",
}  # fmt: skip
_FILLERS = {"raw", "final", "full", "filtered", "gpt", "xyxy", "xywh", "d", "map", "str", "content"}
_ALONE_ENOUGH = {"count": _NOUNS["count"] | {"total", "n", "objects"}, "points": {"point", "xy", "coordinate"}}
_VERDICTS = ("correct", "incorrect", "wrong", "pass", "fail", "success", "ok")
# A column is taken for a copy if at least this share of its rows equal the truth.
COPIED_SHARE = 0.9
_ROUNDING = 0.51  # A copy may have been rounded to whole pixels.


@dataclass(frozen=True, kw_only=True)
class RivalColumn:
    """A column that is read as the prediction, beside an unread one that may be the real prediction."""

    field: str
    column: str
    other_field: str
    other_column: str
    is_certain: bool  # The names alone make it likely. Otherwise it takes the column's values.

    def error(self, where: str, map_option: Option) -> InputError:
        return InputError(
            f'{where} has both "{self.column}" and "{self.other_column}", and result files often copy the truth beside '
            "the prediction. Name the model's own column: "
            f"{map_option.with_entry(self.other_field, self.other_column)}, "
            f"or {map_option.with_entry(self.field, self.column)}."
        )


def find_rival(fields: Fields, mapping: Mapping[str, str]) -> RivalColumn | None:
    """The unread column that most likely holds the real prediction. A field that the user mapped is not in doubt."""
    read = {field: fields.source(field) or "" for field in _NOUNS if field in fields and field not in mapping}
    others = fields.unused(in_part=True)
    if "reply" in fields and "reply" not in mapping:
        others[fields.source("reply") or ""] = fields.get("reply")
    has_chosen = any(mapping.get(field) for field in _NOUNS)
    rivals = []
    for other, values in others.items():
        words = _words_of(other)
        nouns = words - _SAYS_PREDICTION - _MAY_SAY_PREDICTION - _FILLERS
        named_for = [field for field, known in _NOUNS.items() if nouns and nouns <= known]
        is_about_answers = words & (_SAYS_PREDICTION | _MAY_SAY_PREDICTION) and (named_for or not nouns)
        if not is_about_answers or words == {"model"} or _holds_no_answers(values):
            continue
        for field, column in read.items():
            if field in named_for or not has_chosen:
                is_certain = bool(words & _SAYS_PREDICTION) and (field in named_for or not nouns)
                other_field = field if field in named_for else next(iter(named_for), field)
                if not nouns and field in ("boxes", "points", "mask", "polygons"):
                    other_field = _field_of_numbers(values) or other_field
                is_text = other_field == "answer" or (not nouns and not words & _SAYS_PREDICTION)
                rival = RivalColumn(
                    field=field,
                    column=column,
                    other_field="reply" if is_text else other_field,
                    other_column=other,
                    is_certain=is_certain,
                )
                rivals.append(rival)
    return max(rivals, key=lambda rival: rival.is_certain, default=None)


def _words_of(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"^pred(?:icted)?(?=box|bbox|mask|point|count|ans)", "pred_", name)))


def _field_of_numbers(column: Column) -> str | None:
    """Whether its first cells are single numbers or pairs, as the name of the field that takes them."""
    try:
        values = (parse_literal(cell) for cell in cells(column[:100]))
        sizes = {as_array(value, "numbers").size for value in values if value is not None} - {0}
    except BadValue:
        return None
    return {1: "count", 2: "points"}.get(sizes.pop()) if len(sizes) == 1 else None


def likely_column(fields: Fields, field: str) -> str | None:
    """An unread column whose name and cells suggest that it holds the model's `count` or `points`."""
    for name, column in fields.unused().items():
        words = _words_of(name)
        says_so = words & _SAYS_PREDICTION or (words and words <= _ALONE_ENOUGH[field]) or "click" in words
        if says_so and not words & {"norm", "normalized", "normalised"} and _field_of_numbers(column) == field:
            return name
    return None


def _holds_no_answers(column: Column) -> bool:
    """Whether it is empty, or says of each row only whether that was right."""
    first = cells(column[:100])
    is_verdicts = all(str(cell).lower() in _VERDICTS for cell in first)
    return is_verdicts or not filled(column).any()


class CopyCheck:
    """Counts, over a file's batches, how many of the rows beside a rival column are the truth itself."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._rival: RivalColumn | None = None
        self._compared = self._copied = 0

    def add(self, rival: RivalColumn, samples: Ints, predictions: pa.RecordBatch) -> None:
        self._rival = self._rival or rival
        compared, differs = np.zeros((2, len(samples)), bool)
        for name, truth in (("boxes", "boxes"), ("points", "points"), ("masks", "mask"), ("answer", "answers")):
            true = self._benchmark.take(truth, samples)
            both = arrays.present(true) & arrays.present(predictions[name])
            compared |= both
            differs[both] |= ~_same(name, predictions[name].filter(both), true.filter(both))
        true_count, count = arrays.floats(self._benchmark.take("count", samples)), arrays.floats(predictions["count"])
        counted = ~compared & ~np.isnan(true_count) & ~np.isnan(count)
        points, boxes = predictions["points"], self._benchmark.take("boxes", samples)
        pointed = ~compared & ~counted & (arrays.lengths(points) == 1) & (arrays.lengths(boxes) == 1)
        centres = arrays.coordinates(boxes.filter(pointed)).reshape(-1, 2, 2).mean(axis=1)
        are_centres = (np.abs(arrays.coordinates(points.filter(pointed)) - centres) <= _ROUNDING).all(axis=1)
        self._compared += int((compared | counted | pointed).sum())
        self._copied += int((compared & ~differs).sum() + (counted & (count == true_count)).sum() + are_centres.sum())

    def refuse_a_copy(self, shown: str, map_option: Option) -> None:
        if self._rival and self._copied and self._copied >= COPIED_SHARE * self._compared:
            raise self._rival.error(shown, map_option)


def _same(name: str, predicted: pa.Array, true: pa.Array) -> Bools:
    """Row by row, whether the prediction in the field `name` is the truth itself."""
    pairs = zip(predicted.to_pylist(), true.to_pylist(), strict=True)
    if name == "answer":
        return np.array([answers.matches(said, accepted) for said, accepted in pairs], bool)
    if name == "masks":
        return np.array([masks == [mask] for masks, mask in pairs], bool)
    return np.array([len(one) == len(other) and np.allclose(one, other, atol=_ROUNDING) for one, other in pairs], bool)
