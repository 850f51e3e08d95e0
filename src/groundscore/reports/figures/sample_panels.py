"""What each panel of a sample shows: the shapes that its task is scored by."""

from itertools import cycle, islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from groundscore.core.arrays import Floats
from groundscore.geometry.masks import Masks
from groundscore.reports.figures.captions import has_unscored_points, points_at_a_mask, points_at_nothing
from groundscore.reports.figures.lettering import SMALL_PT, Lettering
from groundscore.reports.figures.overlays import Canvas
from groundscore.reports.figures.samples import Exemplar, Pixels, Prediction, Sample, Shapes, Truth
from groundscore.scoring.task_kinds import TASKS

# Okabe and Ito's colours, but for black, which a photo would swallow.
TRUTH_COLOUR, PREDICTION_COLOUR = "#56b4e9", "#e69f00"
INSTANCE_COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00")
_MOST_LABELS = 8
_NARROWEST_WITH_LABELS = 1.2


def canvas_size(sample: Sample) -> tuple[float, float] | None:
    """Width and height. Where neither the truth nor a photo gives them, the shapes do. None if nothing does."""
    if sample.width and sample.height:
        return sample.width, sample.height
    everything = [sample.truth, *sample.predictions.values()]
    for shapes in everything:
        if size_hw := shapes.size_hw or (shapes.density is not None and shapes.density.shape):
            return size_hw[1], size_hw[0]
    corners = [one.reshape(-1, 2) for shapes in everything for one in (shapes.boxes, shapes.points) if one is not None]
    if not sum(map(len, corners)):
        return None
    width, height = np.maximum(1.05 * np.concatenate(corners).max(axis=0), 1e-6)
    return float(width), float(height)


def draw_exemplar(axes: Axes, exemplar: Exemplar) -> None:
    canvas = backed(axes, (exemplar.encoded.width, exemplar.encoded.height), exemplar.image)
    if exemplar.image is not None:
        canvas.dim()
    canvas.masks([exemplar.encoded], [TRUTH_COLOUR])


def draw_further_image(axes: Axes, image: Pixels | None) -> None:
    backed(axes, (4, 3) if image is None else (image.shape[1], image.shape[0]), image)


def backed(axes: Axes, size_wh: tuple[float, float], image: Pixels | None) -> Canvas:
    canvas = Canvas(axes, size_wh)
    if image is None:
        canvas.blank()
    else:
        canvas.photo(image)
    return canvas


class SamplePanels:
    """The panels that have one sample's photo. Each is `width` inches wide."""

    def __init__(self, sample: Sample, size_wh: tuple[float, float], lettering: Lettering, width: float) -> None:
        self._sample, self._size_wh, self._lettering, self._width = sample, size_wh, lettering, width

    def draw_image(self, axes: Axes) -> None:
        """The photo, with the boxes and points that the models were given."""
        sample = self._sample
        canvas = backed(axes, self._size_wh, sample.image)
        for box in _rows(sample.input_boxes):
            canvas.given_box(box)
        if sample.input_points is not None:
            canvas.points(sample.input_points, "white", "*")

    def draw_shapes(self, axes: Axes, shapes: Shapes) -> None:
        """Several instances get a colour each."""
        canvas = backed(axes, self._size_wh, self._sample.image)
        own = TRUTH_COLOUR if isinstance(shapes, Truth) else PREDICTION_COLOUR
        masks, boxes = list(shapes.encoded or ()), self._boxes(shapes)
        count = max(len(masks), len(boxes))
        colours = [own] if count == 1 else list(islice(cycle(INSTANCE_COLOURS), count))
        crowds = {at for at, is_crowd in enumerate(shapes.crowd or ()) if is_crowd} if isinstance(shapes, Truth) else ()
        if shapes.density is not None:
            canvas.density(shapes.density, self._densest())
        elif self._sample.image is not None and self._is_dimmed():
            canvas.dim()

        target = self._sample.truth.encoded_union if points_at_a_mask(self._sample, shapes) else None
        if target is not None:
            canvas.masks([target], [TRUTH_COLOUR])
        counted = [at for at in range(len(masks)) if at not in crowds]
        canvas.masks([masks[at] for at in counted], [colours[at] for at in counted])
        for region in [*(mask for at, mask in enumerate(masks) if at in crowds), self._sample.truth.encoded_ignore]:
            if region is not None:
                canvas.hatched(region)

        # In segmentation, a box that comes without a mask is scored as if it were filled.
        is_filled = self._sample.task == "segmentation" and not masks
        for at, box in enumerate(boxes):
            fill = to_rgba(colours[at], 0.4) if is_filled else "none"
            hatch = "//////" if at in crowds and not masks else None
            width_pt = 1.0 if len(boxes) <= 3 else 0.6
            canvas.box(box, colours[at], width_pt=width_pt, facecolor=fill, hatch=hatch, label="box")
        if self._sample.task == "grounding" and not self._is_scored_by_mask_alone(shapes):
            self._draw_scored_boxes(canvas, shapes, own)
        if TASKS.get(self._sample.task).is_one_click:
            self._draw_click_target(canvas)
        if points_at_nothing(self._sample, shapes):
            return
        if isinstance(shapes, Prediction) and shapes.measure == "point" and boxes and not _rows(shapes.points):
            canvas.points(boxes[0].reshape(1, 2, 2).mean(axis=1), own)
        if shapes.points is not None and len(shapes.points):
            scored = 1 if has_unscored_points(shapes) else len(shapes.points)
            canvas.points(shapes.points[:scored], own)
            if scored < len(shapes.points):
                canvas.points(shapes.points[scored:], own, "X")
        self._draw_labels(canvas, shapes, colours)

    def _is_scored_by_mask_alone(self, shapes: Shapes) -> bool:
        """As points are. For the truth, it must hold of every model."""
        answers = list(self._sample.predictions.values()) if isinstance(shapes, Truth) else [shapes]
        return bool(answers) and all(points_at_a_mask(self._sample, answer) for answer in answers)

    def _is_dimmed(self) -> bool:
        """One box stands out by itself. All of a row's panels are alike in this."""
        everything = [self._sample.truth, *self._sample.predictions.values()]
        return self._sample.task != "grounding" or any(shapes.encoded for shapes in everything)

    def _boxes(self, shapes: Shapes) -> list[Floats]:
        """Beside a mask, boxes are drawn only where they are scored. Elsewhere they may be a segmenter's prompts."""
        if TASKS.get(self._sample.task).is_one_click and isinstance(shapes, Truth):
            return []  # It is drawn in every panel.
        if self._sample.task == "detection":
            return _instance_boxes(shapes)
        return _rows(shapes.boxes) if self._sample.task == "grounding" or not shapes.encoded else []

    def _draw_scored_boxes(self, canvas: Canvas, shapes: Shapes, colour: str) -> None:
        """Grounding compares the box around all of a prediction with that around all of the truth."""
        own, true = _enclosing_box(shapes), _enclosing_box(self._sample.truth)
        if own is not None and len(_rows(shapes.boxes)) != 1:
            canvas.box(own, colour, label="scored box")
        if true is not None and not isinstance(shapes, Truth):
            canvas.true_box(true)

    def _draw_click_target(self, canvas: Canvas) -> None:
        truth = self._sample.truth
        boxes = [box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2) for box in _rows(truth.boxes)]
        for corners in boxes if truth.target_polygon is None else [truth.target_polygon]:
            canvas.outline(corners, TRUTH_COLOUR)
            canvas.ring(corners, TRUTH_COLOUR)

    def _draw_labels(self, canvas: Canvas, shapes: Shapes, colours: list[str]) -> None:
        """Only where classes must be told apart, and there is room."""
        boxes = _instance_boxes(shapes)
        has_room = self._width >= _NARROWEST_WITH_LABELS and len(boxes) <= _MOST_LABELS
        everything = [self._sample.truth, *self._sample.predictions.values()]
        if not has_room or len({label for one in everything for label in one.labels or () if label}) < 2:
            return
        for box, label, colour in zip(boxes, shapes.labels or (), colours, strict=False):
            if text := self._lettering.wrap(label or "", 0.6 * self._width, SMALL_PT, most_lines=1):
                share = self._lettering.width(text, SMALL_PT) / self._width
                x = max(0, min(box[0], (0.99 - share) * self._size_wh[0]))
                plate = {"facecolor": colour, "linewidth": 0, "pad": 0.4, "alpha": 0.9}
                canvas.axes.text(x, max(0, box[1]), text, size=SMALL_PT, va="top", bbox=plate, clip_on=True, zorder=5)

    def _densest(self) -> float:
        """One scale for all of a sample's maps, whatever their resolutions."""
        maps = [one.density for one in (self._sample.truth, *self._sample.predictions.values())]
        peak = max(float(one.max()) * one.size for one in maps if one is not None)
        return max(0, peak) / (self._size_wh[0] * self._size_wh[1])


def _rows(shapes: Floats | None) -> list[Floats]:
    return [] if shapes is None else list(shapes)


def _instance_boxes(shapes: Shapes) -> list[Floats]:
    """Its own, else those around its masks. An empty mask has zeros."""
    if _rows(shapes.boxes) or not shapes.encoded:
        return _rows(shapes.boxes)
    return list(Masks.of(list(shapes.encoded)).measure()[1].astype(float))


def _enclosing_box(shapes: Shapes) -> Floats | None:
    boxes = np.array([box for box in _instance_boxes(shapes) if box.any()])
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)]) if len(boxes) else None
