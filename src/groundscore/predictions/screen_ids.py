"""Finding the sample of each row in a result file of a screen benchmark. Many such files have no ids."""

import posixpath
import unicodedata
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from groundscore.core.arrays import Floats
from groundscore.core.errors import BadValue, InputError, plural
from groundscore.files.cells.cell_reader import CellReader, as_coordinates
from groundscore.files.rows import PROMPT_NAMES, Rows, cells
from groundscore.predictions.prediction_rows import PredictionReader

IMAGE_NAMES = ("img_path", "img_filename", "image_path", "image", "file_name")
_PROMPT_NAMES = ("prompt_to_evaluate", "instruction", *PROMPT_NAMES, "text")
_ROUNDING_PX = 1.0


class _Sample(NamedTuple):
    id: str
    image: str  # Its base name.
    prompt: str
    box: list[float] | None  # None where it has no single box, or is left out.


class SampleFinder:
    """Serves one file. A row is known by its id, or else by its image's base name, its instruction and its box.

    An id may be a mere counter that happens to be one of the truth's, so it gives way where the rest contradicts it.
    """

    def __init__(self, reader: PredictionReader) -> None:
        self._reader = reader
        self._uses = Counter[str]()
        self._boxes = self._copies = 0  # Of the rows whose `bbox` could be compared with the truth.
        self._reworded = 0
        self._checked = self._contradicted = 0  # Of the rows with a known id and more to know them by.
        self._rejoined = 0  # Those of the contradicted ones that were matched without their id.

    @cached_property
    def _by_id(self) -> dict[str, _Sample]:
        benchmark = self._reader.benchmark
        columns = (benchmark.column(name).to_pylist() for name in ("sample_id", "boxes", "target_polygon"))
        boxes = {id_: own[0] for id_, own, outline in zip(*columns, strict=True) if len(own or ()) == 1 and not outline}
        return {
            id_: _Sample(id_, _base_name(image or ""), _plain(prompt), boxes.get(id_))
            for id_, image, prompt in benchmark.with_left_out().iter_rows()
        }

    @cached_property
    def _by_image(self) -> dict[str, list[_Sample]]:
        samples: dict[str, list[_Sample]] = {}
        for sample in self._by_id.values():
            samples.setdefault(sample.image, []).append(sample)
        return samples

    @cached_property
    def _prompts(self) -> set[str]:
        return {sample.prompt for sample in self._by_id.values()}

    @cached_property
    def _rounded_boxes(self) -> set[tuple[float, ...]]:
        boxes = (sample.box for sample in self._by_id.values() if sample.box)
        return {tuple(spelling) for box in boxes for spelling in _spellings(box).round().tolist()}

    def with_ids(self, rows: Rows, *, is_bbox_true: bool) -> Rows:
        reader, fields = CellReader(rows), self._reader.fields_of(rows)
        ids = reader.names(fields.get("id"), "id").to_pylist()
        images = [_base_name(image or "") for image in _first_of(reader, IMAGE_NAMES)]
        prompts = list(map(_plain, _first_of(reader, _PROMPT_NAMES)))
        boxes = [_box(cell) for cell in cells(rows.columns.get("bbox", [None] * len(rows)))]
        true_boxes = boxes if is_bbox_true else [None] * len(rows)
        is_wrong = [self._check_id(*row) for row in zip(ids, images, prompts, true_boxes, strict=True)]
        may_join = "id" not in self._reader.mapping and any(images)
        are_counters = 2 * self._contradicted > self._checked
        for row, (image, prompt, box) in enumerate(zip(images, prompts, boxes, strict=True)):
            is_known = ids[row] in self._by_id
            if may_join and image and not is_known:
                ids[row] = self._find(image, prompt, box, rows.places[row]) or ids[row] or f"{image}: {prompt}"
            elif may_join and image and image in self._by_image and (is_wrong[row] or are_counters):
                ids[row] = self._find(image, prompt, box, rows.places[row]) or f"{image}: {prompt}"
                self._rejoined += is_wrong[row]
            if sample := self._by_id.get(ids[row]):
                self._compare(sample, prompt if _has_bare_instructions(rows) else "", true_boxes[row])
        return replace(rows, columns=rows.columns | {"id": ids}) if may_join else rows

    def _check_id(self, id_: str | None, image: str, prompt: str, box: list[float] | None) -> bool:
        """Whether the row has another sample's image, instruction or box. What no sample has says nothing."""
        sample = self._by_id.get(id_ or "")
        if sample is None:
            return False
        agreements = []
        if image and sample.image and image in self._by_image:
            agreements.append(image == sample.image)
        if prompt and sample.prompt and prompt in self._prompts:
            agreements.append(prompt == sample.prompt)
        if box and sample.box and tuple(np.round(box).tolist()) in self._rounded_boxes:
            agreements.append(_is_copy(box, sample.box))
        self._checked += bool(agreements)
        self._contradicted += not all(agreements)
        return not all(agreements)

    def _find(self, image: str, prompt: str, box: list[float] | None, place: str) -> str | None:
        on_image = self._by_image.get(image, [])
        asked = [sample for sample in on_image if sample.prompt == prompt]
        # Where the instruction is in another language or wording, the box alone may still tell.
        candidates = [sample for sample in asked or on_image if _is_copy(box, sample.box)]
        if not candidates and box is not None and len(asked) > 1:
            candidates = [sample for sample in asked if sample.box is None]
        if not candidates:
            candidates = on_image if not prompt and box is None else asked
        if len({(sample.prompt, str(sample.box)) for sample in candidates}) > 1:
            raise InputError(
                f"{place}: it has no id of the benchmark, and could answer {candidates[0].id} or {candidates[1].id}. "
                "Give each row its `id`, or its `instruction` and `bbox` as the truth has them."
            )
        if not candidates:
            return None
        # A benchmark may ask the very same thing twice. Its rows then answer those samples in turn.
        chosen = min(candidates, key=lambda sample: self._uses[sample.id])
        self._uses[chosen.id] += 1
        return chosen.id

    def _compare(self, sample: _Sample, prompt: str, box: list[float] | None) -> None:
        self._reworded += bool(prompt and sample.prompt and prompt != sample.prompt)
        if box is not None and sample.box is not None and max(box) > 1:
            self._boxes += 1
            self._copies += _is_copy(box, sample.box)

    def refuse_wrong_ids(self, file: str) -> None:
        if 2 * (wrong := self._contradicted - self._rejoined) > self._checked:
            raise InputError(
                f"{file}: in {wrong:,} of {plural(self._checked, 'row')} the image, the instruction or the box is that "
                "of another sample than the id's. Give the truth's ids, or give each row its image and instruction and "
                f"leave `id` out of {self._reader.map_option}."
            )

    def warnings(self, file: str) -> list[str]:
        warnings = []
        if self._rejoined:
            warnings.append(
                f"{file}: in {plural(self._rejoined, 'row')} the id is another sample's, so the image, the instruction "
                "and the box were used to find the right one."
            )
        if wrong := self._contradicted - self._rejoined:
            warnings.append(
                f"{file}: in {plural(wrong, 'row')} the image, the instruction or the box is that of another sample "
                "than the id's. They are scored by their id. Check that the ids are the truth's."
            )
        if self._reworded:
            warnings.append(
                f"{file}: in {plural(self._reworded, 'row')} the instruction is not the truth's. Check that the model "
                "ran on this version of the benchmark, in this language and wording."
            )
        if 0 < (differing := self._boxes - self._copies) < self._copies:
            warnings.append(
                f'{file}: its "bbox" copies the truth, but differs from it in {plural(differing, "row")}. '
                "Check that the model ran on this version of the benchmark."
            )
        return warnings


def _has_bare_instructions(rows: Rows) -> bool:
    """A column with another name may hold the whole prompt that was made from the instruction."""
    return bool(rows.columns.keys() & {"prompt_to_evaluate", "instruction"})


def _first_of(reader: CellReader, names: tuple[str, ...]) -> list[str | None]:
    column = next((reader.rows.columns[name] for name in names if name in reader.rows.columns), None)
    texts: list[str | None] = reader.names(column, names[0]).to_pylist()
    return texts


def _base_name(path: str) -> str:
    return posixpath.basename(unicodedata.normalize("NFC", path).replace("\\", "/"))


def _plain(prompt: str | None) -> str:
    return " ".join(unicodedata.normalize("NFC", prompt or "").split())


def _box(cell: Any) -> list[float] | None:
    try:
        boxes = as_coordinates(cell, 4)
    except BadValue:
        return None
    return boxes[0].tolist() if boxes is not None and len(boxes) == 1 else None


def _spellings(box: list[float]) -> Floats:
    """Scripts copy the box as the truth has it, which is xyxy in some and xywh in others."""
    return np.array([box, [box[0], box[1], box[2] - box[0], box[3] - box[1]]])


def _is_copy(box: list[float] | None, true: list[float] | None) -> bool:
    if box is None or true is None:
        return False
    return bool((np.abs(_spellings(true) - box) < _ROUNDING_PX).all(axis=1).any())
