"""The words of a row of samples: what was asked, what is true, and what each model said and scored."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from groundscore.core.errors import first_few, plural
from groundscore.geometry import rle
from groundscore.reports.figures.samples import Prediction, Sample, Shapes, Truth
from groundscore.schemas.names import MISSES, OK
from groundscore.scoring.statistics.several_points import OF_ALL_POINTS
from groundscore.scoring.task_kinds import TASKS
from groundscore.scoring.words import answers

_VERDICTS = {"answer": ("✗ wrong", "✓ right"), "point": ("✗ outside", "✓ inside"), "point set": ("✗ wrong", "✓ right")}
_SHORT_MEASURES = {
    "box F1 at 0.5": "box F1",
    "mask F1 at 0.5": "mask F1",
    "points inside": "inside",
    "concept F1": "F1",
    "concept box F1": "box F1",
}


class Caption(NamedTuple):
    said: str = ""  # An answer or a count. It fills the panel where there is nothing to draw.
    below: str = ""  # The score, and remarks on the picture.


def question(sample: Sample) -> list[str]:
    """The prompt, and then any lettered choices. Each starts a line."""
    asked = sample.prompt or sample.label
    lines = [f"“{asked.strip()}”"] if asked else []
    if sample.choices:
        lines.append(" ".join(_option(answers.letter(at), sample.choices) for at in range(len(sample.choices))))
    return lines


def truth_caption(sample: Sample) -> Caption:
    truth, form = sample.truth, TASKS.get(sample.task).answer
    said = _own_fields(truth)
    if form == "count" and truth.count is not None:
        said.insert(0, f"count {_number(truth.count)}")
    elif truth.answers:
        said.insert(0, first_few([_answer(one, sample) for one in dict.fromkeys(truth.answers)], 3))
    below = ["no target"] if truth.has_target is False and form == "shapes" else []
    if form == "shapes" and truth.count and any(one.measure == "point set" for one in sample.predictions.values()):
        below.append(plural(int(truth.count), "point"))
    if any(count != _object_count(truth) for count in truth.objects_of_others):
        below.append(f"others mark {first_few(list(map(str, truth.objects_of_others)))}")
    return Caption(", ".join(said), ", ".join(below))


def _object_count(truth: Truth) -> int:
    if not truth.has_target:
        return 0
    return max((len(shapes) for shapes in (truth.encoded, truth.boxes, truth.tracks) if shapes is not None), default=0)


def key(samples: Sequence[Sample]) -> str:
    """The meaning of what is drawn besides each panel's own shapes."""
    notes = []
    grounded = (one for one in samples if one.task == "grounding" and has_shapes(one.truth))
    if any(not points_at_a_mask(one, answer) for one in grounded for answer in one.predictions.values()):
        notes.append("Dashed: the true box.")
    if any(points_at_a_mask(one, answer) for one in samples for answer in one.predictions.values()):
        notes.append("Blue: the mask that the points must lie in.")
    if any(TASKS.get(one.task).is_one_click and has_shapes(one.truth) for one in samples):
        notes.append("Blue: the target, ringed where it is small.")
    if any(one.truth.encoded_ignore is not None or any(one.truth.crowd or ()) for one in samples):
        notes.append("Hatched: not scored.")
    if any(one.truth.objects_of_others for one in samples):
        notes.append("The truth shown is the first annotator's, and a score is against the best.")
    if any(one.input_boxes is not None or one.input_points is not None for one in samples):
        notes.append("White in the image: given to the models.")
    if any(has_unscored_points(answer) for one in samples for answer in one.predictions.values()):
        notes.append("A dot is scored, and crosses are not.")
    return " ".join(notes)


def points_at_a_mask(sample: Sample, shapes: Shapes) -> bool:
    is_pointing = isinstance(shapes, Prediction) and shapes.measure in ("point", *OF_ALL_POINTS)
    return is_pointing and bool(sample.truth.has_target) and sample.truth.encoded_union is not None


def has_unscored_points(shapes: Shapes) -> bool:
    """Of several points that should hit a target, only the first counts."""
    is_pointing = isinstance(shapes, Prediction) and shapes.measure == "point"
    return is_pointing and shapes.points is not None and len(shapes.points) > 1


def prediction_caption(sample: Sample, prediction: Prediction, is_share: Mapping[str, bool]) -> Caption:
    """`is_share` is for the measures that are a plug-in's metrics."""
    if prediction.status in MISSES:
        return Caption(below="✗ miss")
    form, said = TASKS.get(sample.task).answer, _own_fields(prediction)
    if form == "count" and prediction.count is not None:
        said.insert(0, f"count {_number(prediction.count)}")
    elif prediction.answer is not None and form != "shapes":
        said.insert(0, _answer(prediction.answer, sample))
    if prediction.status == OK and points_at_nothing(sample, prediction):
        return Caption(", ".join(said), "✓ nothing found" if prediction.score else "✗ nothing found")
    below = [_score(prediction, is_share)] if prediction.status == OK else []
    if prediction.measure in OF_ALL_POINTS and prediction.points is not None and len(prediction.points):
        below.append(plural(len(prediction.points), "point"))
    if prediction.status == "unjudged":
        below.append("unjudged")
    if prediction.status == OK and form == "shapes" and not has_shapes(prediction):
        below.append("imported" if prediction.is_imported else "nothing found")
    return Caption(", ".join(said), ", ".join(filter(None, below)))


def points_at_nothing(sample: Sample, prediction: Shapes) -> bool:
    """Whether a model that is scored by its point says "nothing there". Without a target, only that is a hit."""
    if not isinstance(prediction, Prediction) or prediction.measure != "point":
        return False
    if not has_shapes(prediction) or (sample.truth.has_target is False and prediction.score):
        return True
    points = prediction.points
    is_click = TASKS.get(sample.task).is_one_click
    return is_click and points is not None and len(points) > 0 and bool((points[0] < 0).all())


def left_out(count: int, noun: str) -> str:
    return f"{plural(count, noun)} not shown" if count > 0 else ""


def has_shapes(shapes: Shapes) -> bool:
    has_pixels = any(len(rle.to_edges(mask)) for mask in shapes.encoded or ())
    lists = (shapes.boxes, shapes.points, shapes.density)
    return has_pixels or any(one is not None and len(one) > 0 for one in lists)


def _score(prediction: Prediction, is_share: Mapping[str, bool]) -> str:
    measure, value = prediction.measure, prediction.score
    if measure is None or value is None:
        return ""
    if measure in _VERDICTS:
        return _VERDICTS[measure][bool(value)]
    if measure == "count error":
        return f"off by {'+' if value > 0 else '−'}{_number(abs(value))}" if value else "✓ exact"
    name = _SHORT_MEASURES.get(measure, measure)
    return f"{name} {100 * value:.1f}%" if is_share.get(measure, True) else f"{name} {value:.4g}"


def _number(value: float) -> str:
    """A count from a density map is no whole number."""
    return f"{value:,.0f}" if value.is_integer() else f"{value:,.2f}".rstrip("0").removesuffix(".")


def _option(letter: str, choices: list[str]) -> str:
    return f"({letter}) {choices[ord(letter) - ord('A')]}"


def _answer(text: str, sample: Sample) -> str:
    """A choice is written with both its letter and its words."""
    letters = sample.choices and (answers.by_letter(text, sample.choices) or answers.by_text(text, sample.choices))
    return _option(letters[0], sample.choices or []) if letters and len(letters) == 1 else text


def _own_fields(shapes: Shapes) -> list[str]:
    return [f"{name} {json.dumps(value, ensure_ascii=False)}" for name, value in shapes.fields.items()]
