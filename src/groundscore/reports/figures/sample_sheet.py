"""The layout of `show`: a row for each sample, and a column for the image, the truth and each model.

A video is turned the other way, as papers have it: a column for each frame, and a row for the truth and each model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from groundscore.core.errors import InputError
from groundscore.reports.figures import captions, sample_panels, video_panels
from groundscore.reports.figures.captions import Caption
from groundscore.reports.figures.lettering import SMALL_PT, TEXT_PT, line_height
from groundscore.reports.figures.paper import FAINT_INK, INK, PaperFigure
from groundscore.reports.figures.sample_panels import SamplePanels
from groundscore.reports.figures.samples import Sample, Shapes
from groundscore.reports.figures.video_panels import FramePanels
from groundscore.schemas.names import OK

_GAP, _ROW_GAP = 0.03, 0.06
_NARROWEST_PANEL = 0.4
_TALLEST_PANEL = 1.5  # Times its width.
_TALLEST_ROW = 1.8
_MOST_PROMPT_LINES = 6
_MOST_EXTRAS = 2  # Of exemplars, and of further images.
_NAMES_WIDTH = 0.62  # Beside a video's rows.


@dataclass(frozen=True)
class _Cell:
    size_wh: tuple[float, float] | None = None  # Of its picture. Without one, it is a card with words.
    draw: Callable[[Axes], object] | None = None
    card: str = ""
    below: str = ""


def extra_columns(samples: Sequence[Sample]) -> tuple[int, int, int]:
    """How many columns come before the truth: of exemplars, of the image, and of further images."""
    has_image = any(
        one.image is not None or one.input_boxes is not None or one.input_points is not None for one in samples
    )
    exemplars, further = (
        max((len(getattr(one, name)) for one in samples), default=0) for name in ("exemplars", "images")
    )
    return min(exemplars, _MOST_EXTRAS), int(has_image), min(further, _MOST_EXTRAS)


class SampleSheet:
    """Places are in inches from the top left corner, since the height is known only once all rows are drawn."""

    def __init__(
        self, figure: PaperFigure, samples: Sequence[Sample], names: Sequence[str], frames: Mapping[str, list[int]]
    ) -> None:
        """`names` are the models' headings. `frames` has those to draw of each video, by its id."""
        self._figure, self._lettering, self._names, self._frames = figure, figure.lettering, names, frames
        self._samples = [sample for sample in samples if sample.id not in frames]
        self._videos = [sample for sample in samples if sample.id in frames]
        self._exemplars, self._images, self._further = extra_columns(self._samples)
        self._headings = [
            *["Exemplar"] * self._exemplars,
            *["Image"] * self._images,
            *(f"Image {number + 2}" for number in range(self._further)),
            "Ground truth",
            *names,
        ]
        self._width = figure.get_figwidth()
        self._panel = (self._width - _GAP * (len(self._headings) - 1)) / len(self._headings)
        if self._samples and self._panel < _NARROWEST_PANEL:
            raise InputError(
                f"{len(self._headings)} columns do not fit in {self._width:g} inches. "
                "Name fewer models with --model, or give a larger --width."
            )
        self._top = 0.0
        self._texts: list[tuple[float, float, str, dict[str, Any]]] = []
        self._pictures: list[tuple[tuple[float, float, float, float], _Cell]] = []

    def draw(self, is_share: Mapping[str, bool], *, with_ids: bool) -> None:
        rule = self._add_headings() if self._samples else None
        for sample in self._samples:
            self._add_question(sample, with_id=with_ids)
            self._add_cells(self._cells(sample, is_share))
        for sample in self._videos:
            self._add_question(sample, with_id=with_ids)
            self._add_video(sample, is_share)
        self._top -= _ROW_GAP
        notes = f"{captions.key(self._samples)} {video_panels.key(self._videos)}".strip()
        if key := self._lettering.wrap(notes, self._width, SMALL_PT):
            self._add_text(0.01, self._top + 0.02, key, SMALL_PT, color=FAINT_INK)
            self._top += 0.02 + _height([key], SMALL_PT)
        height = self._top + 0.02
        self._place(height)
        if rule is not None:
            self._figure.add_artist(Line2D([0, 1], [1 - rule / height] * 2, color=INK, linewidth=0.4))

    def _add_headings(self) -> float:
        """Returns the place of the rule below them."""
        headings = [self._lettering.wrap(heading, self._panel) for heading in self._headings]
        self._top = _height(headings, TEXT_PT) + 0.01
        for column, heading in enumerate(headings):
            self._add_text(self._middle(column), self._top - _height([heading], TEXT_PT), heading, ha="center")
        self._top += 0.04
        return self._top - 0.03

    def _add_text(self, x: float, top: float, text: str, size_pt: float = TEXT_PT, **style: Any) -> None:
        """Line by line, so that neighbouring texts share their baselines."""
        for number, line in enumerate(text.splitlines()):
            self._texts.append((x, top + (number + 0.75) * line_height(size_pt), line, {"size": size_pt, **style}))

    def _middle(self, column: int) -> float:
        return column * (self._panel + _GAP) + self._panel / 2

    def _add_question(self, sample: Sample, *, with_id: bool) -> None:
        lines, room = captions.question(sample), self._width - 0.02
        if not lines:
            lines = [f"id {sample.id}"]
        elif with_id:
            name = self._lettering.wrap(f"id {sample.id}", self._width / 3, SMALL_PT, most_lines=1)
            room -= self._lettering.width(name, SMALL_PT) + 0.1
            self._add_text(self._width - 0.01, self._top + 0.012, name, SMALL_PT, color=FAINT_INK, ha="right")
        # A detection's prompt is the list of all classes.
        most_lines = 1 if sample.task == "detection" else _MOST_PROMPT_LINES
        text = "\n".join(self._lettering.wrap(line, room, most_lines=most_lines) for line in lines)
        self._add_text(0.01, self._top, text)
        self._top += _height([text], TEXT_PT) + 0.01

    def _cells(self, sample: Sample, is_share: Mapping[str, bool]) -> list[_Cell]:
        size_wh = sample_panels.canvas_size(sample)
        panels = size_wh and SamplePanels(sample, size_wh, self._lettering, self._panel)

        def answer(shapes: Shapes, caption: Caption) -> _Cell:
            if panels and (captions.has_shapes(shapes) or not caption.said):
                below = "\n".join(filter(None, caption))
                return _Cell(size_wh, partial(panels.draw_shapes, shapes=shapes), below=below)
            return _Cell(card=caption.said or "–", below=caption.below)

        cells = []
        for at in range(self._exemplars):
            cells.append(_exemplar_cell(sample, at, is_last=at == self._exemplars - 1))
        if self._images:
            cells.append(_Cell(size_wh, panels.draw_image) if panels else _Cell())
        for at in range(self._further):
            cells.append(_further_cell(sample, at, is_last=at == self._further - 1))
        cells.append(answer(sample.truth, captions.truth_caption(sample)))
        for prediction in sample.predictions.values():
            caption = captions.prediction_caption(sample, prediction, is_share)
            if prediction.status in (OK, "unjudged"):
                cells.append(answer(prediction, caption))
            else:  # Not the bare photo, which would look like the answer "nothing there".
                cells.append(_Cell(card=f"[{prediction.status}]", below=caption.below))
        return cells

    def _add_cells(self, cells: list[_Cell]) -> None:
        cards = [self._lettering.wrap(cell.card, self._panel - 0.06, most_lines=5) for cell in cells]
        sizes = [cell.size_wh for cell in cells[self._exemplars :] if cell.size_wh]
        shape = min(_TALLEST_PANEL, sizes[0][1] / sizes[0][0]) if sizes else 0
        height = max(min(shape * self._panel, _TALLEST_ROW), _height(cards, TEXT_PT) + 0.08 if any(cards) else 0, 0.15)
        belows = []
        for column, (cell, card) in enumerate(zip(cells, cards, strict=True)):
            middle = self._middle(column)
            if cell.size_wh:
                scale = min(self._panel / cell.size_wh[0], height / cell.size_wh[1])
                wide, high = scale * cell.size_wh[0], scale * cell.size_wh[1]
                self._pictures.append(((middle - wide / 2, self._top + (height - high) / 2, wide, high), cell))
            elif card:
                self._pictures.append(((middle - self._panel / 2, self._top, self._panel, height), cell))
                self._add_text(middle, self._top + (height - _height([card], TEXT_PT)) / 2, card, ha="center")
            lines = (self._lettering.wrap(line, self._panel, SMALL_PT) for line in cell.below.split("\n"))
            belows.append("\n".join(lines))
            self._add_text(middle, self._top + height + 0.015, belows[-1], SMALL_PT, ha="center")
        self._top += height + _height(belows, SMALL_PT) + _ROW_GAP

    def _add_video(self, sample: Sample, is_share: Mapping[str, bool]) -> None:
        frames, columns = self._frames[sample.id], max(map(len, self._frames.values()))
        room = (self._width - _NAMES_WIDTH) / columns - _GAP
        if room < _NARROWEST_PANEL:
            raise InputError(
                f"{columns} frames do not fit in {self._width:g} inches. Draw fewer, or give a larger --width."
            )
        panels = [FramePanels(sample, frame) for frame in frames]
        size_wh = panels[0].size_wh
        scale = min(room / size_wh[0], _TALLEST_ROW / size_wh[1])
        wide, high = scale * size_wh[0], scale * size_wh[1]
        lefts = [_NAMES_WIDTH + _GAP + column * (wide + _GAP) for column in range(len(frames))]

        def add_line(texts: list[str], **style: Any) -> None:
            for left, text in zip(lefts, texts, strict=True):
                self._add_text(left + wide / 2, self._top, text, SMALL_PT, ha="center", **style)
            self._top += _height(texts, SMALL_PT)

        def add_row(name: str, below_name: str, shapes: Shapes, status: str = OK) -> None:
            name = self._lettering.wrap(name, _NAMES_WIDTH, most_lines=3)
            below_name = self._lettering.wrap(below_name, _NAMES_WIDTH, SMALL_PT)
            words_height = _height([name], TEXT_PT) + _height([below_name], SMALL_PT)
            height = max(high if status == OK else 0.15, words_height)
            top = self._top + (height - words_height) / 2
            self._add_text(0.01, top, name)
            self._add_text(0.01, top + _height([name], TEXT_PT), below_name, SMALL_PT)
            if status == OK:
                for left, panel in zip(lefts, panels, strict=True):
                    cell = _Cell(size_wh, partial(panel.draw, shapes=shapes))
                    self._pictures.append(((left, self._top, wide, high), cell))
            else:  # Not the bare frames, which would look like the answer "nothing there".
                length = lefts[-1] + wide - lefts[0]
                self._pictures.append(((lefts[0], self._top, length, height), _Cell()))
                middle = self._top + (height - line_height(TEXT_PT)) / 2
                self._add_text(lefts[0] + length / 2, middle, f"[{status}]", ha="center")
            self._top += height + 0.015

        add_line([f"frame {frame}" for frame in frames], color=FAINT_INK)
        add_row("Ground truth", "" if sample.truth.has_target else "no target", sample.truth)
        for name, prediction in zip(self._names, sample.predictions.values(), strict=True):
            self._top += 0.015
            add_row(
                name, captions.prediction_caption(sample, prediction, is_share).below, prediction, prediction.status
            )
            add_line([panel.score(prediction) for panel in panels])
        self._top += _ROW_GAP

    def _place(self, height: float) -> None:
        figure, width = self._figure, self._width
        figure.set_size_inches(width, height)
        for (left, top, wide, high), cell in self._pictures:
            place = (left / width, 1 - (top + high) / height, wide / width, high / height)
            if cell.draw:
                cell.draw(figure.add_axes(place))
            else:
                figure.add_artist(Rectangle(place[:2], *place[2:], facecolor="#f1f1f1", linewidth=0, zorder=0))
        for x, y, text, style in self._texts:
            figure.text(x / width, 1 - y / height, text, **style)


def _height(texts: Sequence[str], size_pt: float) -> float:
    return max(len(text.splitlines()) for text in texts) * line_height(size_pt)


def _exemplar_cell(sample: Sample, at: int, *, is_last: bool) -> _Cell:
    if at >= len(sample.exemplars):
        return _Cell()
    exemplar = sample.exemplars[at]
    below = captions.left_out(len(sample.exemplars) - at - 1, "more exemplar") if is_last else ""
    size_wh = exemplar.encoded.width, exemplar.encoded.height
    return _Cell(size_wh, partial(sample_panels.draw_exemplar, exemplar=exemplar), below=below)


def _further_cell(sample: Sample, at: int, *, is_last: bool) -> _Cell:
    if at >= len(sample.images):
        return _Cell()
    image = sample.images[at]
    below = captions.left_out(len(sample.images) - at - 1, "more image") if is_last else ""
    size_wh = (4, 3) if image is None else (image.shape[1], image.shape[0])
    return _Cell(size_wh, partial(sample_panels.draw_further_image, image=image), below=below)
