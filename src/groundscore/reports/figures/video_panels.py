"""Which frames of a video `show` draws, and what each of their panels holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from groundscore.core.errors import InputError, first_few, plural
from groundscore.reports.figures.sample_panels import INSTANCE_COLOURS, PREDICTION_COLOUR, TRUTH_COLOUR, backed
from groundscore.reports.figures.samples import Prediction, Sample, Shapes, Truth

USUAL_FRAMES = 5
_NO_OBJECT_COLOUR = "#ffffff"


@dataclass(frozen=True)
class FrameChoice:
    numbers: Sequence[int] = ()  # From 0. Negative ones count from the end.
    count: int | None = None

    @classmethod
    def named(cls, texts: Sequence[str], count: int | None) -> "FrameChoice":
        """Each text holds numbers with commas between them."""
        words = ",".join(texts).replace(",", " ").split()
        try:
            numbers = list(map(int, words))
        except ValueError:
            raise InputError(f"--frames takes whole numbers, as in 0,20,-1, and not {first_few(words)}.") from None
        return cls(numbers, count)

    def __post_init__(self) -> None:
        if self.numbers and self.count is not None:
            raise InputError("--frames names the frames, and --frame-count has them chosen. Give only one of the two.")
        if self.count is not None and self.count < 1:
            raise InputError(f"--frame-count must be 1 or more, not {self.count}.")

    def __bool__(self) -> bool:
        return bool(self.numbers) or self.count is not None

    def of(self, sample: Sample, counted: range, warnings: list[str]) -> list[int]:
        """Unless they are named, they are evenly spaced among the frames that count."""
        length = len(sample.frames)
        if not self.numbers:
            count = min(self.count or USUAL_FRAMES, len(counted))
            places = np.linspace(0, len(counted) - 1, count).round() if count > 1 else [len(counted) // 2]
            return [counted[int(place)] for place in places]
        lacking = [str(number) for number in self.numbers if not -length <= number < length]
        problem = f'"{sample.id}" has {plural(length, "frame")}, counted from 0, and so no frame {first_few(lacking)}.'
        if len(lacking) == len(self.numbers):
            raise InputError(f"{problem} Change --frames.")
        if lacking:
            warnings.append(problem)
        return [number % length for number in self.numbers if -length <= number < length]


class FramePanels:
    """The panels of one frame. They share its photo."""

    def __init__(self, sample: Sample, frame: int) -> None:
        self._sample, self._frame, self._photo = sample, frame, sample.frames[frame]
        size_hw = self._photo.shape[:2] if self._photo is not None else (3, 4)
        self.size_wh = (sample.width or size_hw[1], sample.height or size_hw[0])

    def draw(self, axes: Axes, shapes: Shapes) -> None:
        canvas = backed(axes, self.size_wh, self._photo)
        if self._photo is not None:
            canvas.dim()
        masks = [track.encoded[self._frame] for track in shapes.tracks or ()]
        colours = [colour for colour, mask in zip(self._colours(shapes), masks, strict=True) if mask]
        canvas.masks([mask for mask in masks if mask], colours)
        ignored = self._sample.truth.ignore_frames
        if ignored is not None and (region := ignored.encoded[self._frame]):
            canvas.hatched(region)

    def _colours(self, shapes: Shapes) -> list[str]:
        """An object and the track that answers it have the same. Tracks that are scored as one have one colour."""
        tracks, objects = shapes.tracks or [], self._sample.truth.tracks or []
        own = TRUTH_COLOUR if isinstance(shapes, Truth) else PREDICTION_COLOUR
        if not has_object_colours(self._sample):
            of_objects = [own] * len(objects)
        else:
            of_objects = [INSTANCE_COLOURS[place % len(INSTANCE_COLOURS)] for place in range(len(objects))]
        if not isinstance(shapes, Prediction):
            return of_objects
        if shapes.answering is None:
            return [own] * len(tracks)
        by_track = {id(track): colour for track, colour in zip(shapes.answering, of_objects, strict=True)}
        return [by_track.get(id(track), _NO_OBJECT_COLOUR) for track in tracks]

    def score(self, prediction: Prediction) -> str:
        if prediction.frame_j is None:
            return ""
        j = float(prediction.frame_j[:, self._frame].mean())
        return "not scored" if np.isnan(j) else f"J {100 * j:.1f}%"


def has_object_colours(sample: Sample) -> bool:
    are_matched = [prediction.answering is not None for prediction in sample.predictions.values()]
    return len(sample.truth.tracks or ()) > 1 and (any(are_matched) or not are_matched)


def key(videos: Sequence[Sample]) -> str:
    notes = []
    if any(has_object_colours(sample) and sample.predictions for sample in videos):
        notes.append("A track has the colour of the object that it answers.")
    if any(map(_has_spare_track, (prediction for sample in videos for prediction in sample.predictions.values()))):
        notes.append("White: it answers no object.")
    if any(sample.truth.ignore_frames is not None for sample in videos):
        notes.append("Hatched: not scored.")
    return " ".join(notes)


def _has_spare_track(prediction: Prediction) -> bool:
    answering = prediction.answering
    return answering is not None and len(prediction.tracks or ()) > sum(track is not None for track in answering)
