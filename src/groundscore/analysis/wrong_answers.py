"""A model's wrong answers in a form that can be compared, and when two of them are the same."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.geometry import boxes, matching
from groundscore.geometry.masks import Masks
from groundscore.scoring import error_kinds
from groundscore.scoring.concepts import LEAST_SCORE
from groundscore.scoring.error_shapes import joined_masks
from groundscore.scoring.pairs import Pairs
from groundscore.scoring.pointing import first_points
from groundscore.scoring.spool import Spool
from groundscore.scoring.statistics.boxes_and_points import predicted_box
from groundscore.scoring.statistics.matched_instances import box_pairs
from groundscore.scoring.words import answers

# What an answer is compared as. Agreement on an earlier one is less likely by chance, and so more telling.
FORMS = ("mask", "box", "detection", "tracks", "point", "answer", "count", "nothing")
MASK, BOX, DETECTION, TRACKS, POINT, ANSWER, COUNT, NOTHING, NO_FORM = range(len(FORMS) + 1)
FORM_OF_MEASURE = {
    "IoU": MASK, "box IoU": BOX, "box F1 at 0.5": DETECTION, "mask F1 at 0.5": DETECTION, "point": POINT,
    "answer": ANSWER, "count error": COUNT, "concept F1": DETECTION, "concept box F1": DETECTION,
    "J&F": TRACKS,
}  # fmt: skip

SAME_IOU = 0.75
_NEAR_SHARE_OF_DIAGONAL, _NEAR_PX_WITHOUT_A_SIZE = 0.02, 10.0


@dataclass(frozen=True, kw_only=True)
class WrongAnswers:
    rows: Ints  # The samples.
    form: Ints
    text: npt.NDArray[np.object_]  # The answer, the count or the detection's label; else empty.
    box: Floats  # (n, 4): around the shape. A point is a box without area.
    area: Floats
    reach: Floats  # How far from a point another may lie.
    is_elsewhere: Bools  # A region that is off the target, so that a point in it means the same wrong object.
    tracks: npt.NDArray[np.object_]  # For a video, the `Masks` of all its frames; else None.
    masks: Masks

    def __getitem__(self, places: Ints | Bools) -> "WrongAnswers":
        return replace(self, **{one.name: getattr(self, one.name)[places] for one in fields(self)})

    def followed_by(self, other: "WrongAnswers") -> "WrongAnswers":
        names = (one.name for one in fields(self) if one.name != "masks")
        columns = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names}
        return WrongAnswers(**columns, masks=joined_masks(self.masks, other.masks))

    def same_as(self, other: "WrongAnswers") -> Bools:
        """Row for row."""
        same_text = self.text == other.text
        same: Bools = (self.form == other.form) & np.isin(self.form, (ANSWER, COUNT, NOTHING)) & same_text
        are_masks = (self.form == MASK) & (other.form == MASK)
        are_regions = (self.form <= DETECTION) & (other.form <= DETECTION)
        same |= are_regions & ~are_masks & same_text & (boxes.iou(self.box, other.box) >= SAME_IOU)

        # Masks share no more than the smaller one or their boxes do, so most pairs need no decoding.
        most_shared = np.minimum(boxes.intersection(self.box, other.box), np.minimum(self.area, other.area))
        close = are_masks & (most_shared >= SAME_IOU * np.maximum(self.area, other.area))
        shared, union = self.masks[close].overlap(other.masks[close])
        same[close] = (union > 0) & (shared >= SAME_IOU * union)

        for row in np.flatnonzero((self.form == TRACKS) & (other.form == TRACKS)).tolist():
            if len(self.tracks[row]) == len(other.tracks[row]):
                shared, union = self.tracks[row].overlap(other.tracks[row])
                same[row] = 0 < SAME_IOU * union.sum() <= shared.sum()

        distance = np.hypot(*(self.box[:, :2] - other.box[:, :2]).T)
        same |= (self.form == POINT) & (other.form == POINT) & (distance <= self.reach)
        return same | self._points_into(other) | other._points_into(self)

    def _points_into(self, other: "WrongAnswers") -> Bools:
        inside = ((other.box[:, :2] <= self.box[:, :2]) & (self.box[:, :2] <= other.box[:, 2:])).all(axis=1)
        points_into: Bools = (self.form == POINT) & other.is_elsewhere & inside
        return points_into

    def describe(self, place: int) -> str:
        form, text = self.form[place], str(self.text[place])
        corners = [round(number) for number in self.box[place].tolist()]
        if form == POINT:
            return str(corners[:2])
        return f"{text} {corners}".strip() if form <= DETECTION else text


def read_wrong_answers(batches: Iterable[Pairs], forms: Ints, kinds: Ints) -> WrongAnswers:
    """`forms` and `kinds` have a value for every sample. The masks go to a temporary file once they are many."""
    parts: list[dict[str, Any]] = []

    def masks_of_batches() -> Iterable[pa.RecordBatch]:
        for pairs in batches:
            parts.append(_columns(pairs, forms[pairs.rows], kinds[pairs.rows]))
            is_mask = parts[-1]["form"] == MASK
            yield pa.record_batch({"mask": arrays.keep(pairs.predicted_mask.to_arrow(), is_mask)})

    stored = pa.chunked_array([batch["mask"] for batch in Spool().collect(masks_of_batches())])
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    masks = Masks.from_arrow(stored, columns.pop("heights"), columns.pop("widths"))
    found = WrongAnswers(**columns, masks=masks)
    return found[found.form != NO_FORM]


def _columns(pairs: Pairs, form: Ints, kinds: Ints) -> dict[str, Any]:
    box, text = predicted_box(pairs), np.full(len(pairs), "", object)
    is_filled_box = (form == MASK) & ~pairs.gives("masks")
    form[is_filled_box] = BOX
    # The right box around a thin object fails as a mask, but says nothing against the label.
    form[is_filled_box & (boxes.iou(box, pairs.true_box[0]) >= error_kinds.RIGHT_IOU)] = NO_FORM
    form[(form == BOX) & (boxes.area(box) == 0)] = NO_FORM  # Such as a model that brings only pixel counts.
    box[form == MASK] = pairs.predicted_extent[1][form == MASK]
    box[form == POINT] = np.tile(first_points(pairs), 2)[form == POINT]

    counts = np.floor(arrays.floats(pairs.predictions["count"]) + 0.5)
    form[(form == COUNT) & (counts == np.floor(arrays.floats(pairs.truth("true_count")) + 0.5))] = NO_FORM
    text[form == COUNT] = [f"{count:.0f}" for count in counts[form == COUNT]]
    for row in np.flatnonzero(form == ANSWER).tolist():
        text[row] = _plain_answer(pairs.predictions["answer"][row].as_py(), pairs.truth("choices")[row].as_py())
    if (form == DETECTION).any():
        for row, predicted, true in box_pairs(pairs):
            if form[row] == DETECTION:
                form[row], text[row], box[row] = _surest_false_detection(pairs, row, predicted, true)

    tracks = np.full(len(pairs), None, object)
    for row in np.flatnonzero(form == TRACKS).tolist():
        tracks[row], text[row] = _video_masks(pairs, row)

    diagonal = np.hypot(pairs.benchmark.heights[pairs.rows], pairs.benchmark.widths[pairs.rows])
    return {
        "rows": pairs.rows,
        "form": form,
        "text": text,
        "box": box,
        "area": pairs.predicted_extent[0].astype(float),
        "reach": np.where(diagonal > 0, _NEAR_SHARE_OF_DIAGONAL * diagonal, _NEAR_PX_WITHOUT_A_SIZE),
        "is_elsewhere": (form <= BOX) & np.isin(kinds, (error_kinds.WRONG_OBJECT, error_kinds.FALSE_PRESENCE)),
        "tracks": tracks,
        "heights": pairs.size_hw[0],
        "widths": pairs.size_hw[1],
    }


def _video_masks(pairs: Pairs, row: int) -> tuple[Masks, str]:
    """The masks of all frames, track by track unless the protocol unites them. And where they are largest, in words."""
    tracks = pairs.predicted_tracks(row)
    united = tracks.united()
    areas, around = united.measure()
    frame = int(areas.argmax())
    is_united = pairs.benchmark.protocol.track_matching == "united"
    return united if is_united else tracks.masks, f"{around[frame].astype(int).tolist()} in frame {frame}"


def _plain_answer(answer: str, choices: list[str] | None) -> str:
    """An option goes by its letter, however the model named it."""
    letters = answers.by_letter(answer, choices) or answers.by_text(answer, choices) if choices else []
    return letters[0] if letters else answers.fold(answer)


def _surest_false_detection(pairs: Pairs, row: int, predicted: Floats, true: Floats) -> tuple[int, str, Floats]:
    """The form, label and box of the best-scored detection that fits no true object of its label."""
    scores = pairs.predictions["scores"][row].as_py() or [1.0] * len(predicted)
    given, labels = pairs.predictions["labels"][row].as_py(), pairs.truth("labels")[row].as_py()
    fits = matching.box_ious(predicted, true) >= error_kinds.RIGHT_IOU
    names = [""] * len(predicted)
    if given and labels and (len(given), len(labels)) == fits.shape:
        names, true_names = ([(label or "").strip().casefold() for label in side] for side in (given, labels))
        fits &= np.array(names, object)[:, None] == np.array(true_names, object)[None]
    false = np.flatnonzero(~fits.any(axis=1)).tolist()
    if not false or len(scores) != len(predicted):
        return NO_FORM, "", np.zeros(4)
    surest = max(false, key=scores.__getitem__)
    if scores[surest] < LEAST_SCORE and pairs.benchmark.tasks[pairs.truth("task")[row].as_py()].drops_unsure_instances:
        return NO_FORM, "", np.zeros(4)
    return DETECTION, names[surest], predicted[surest]
