"""Finding the sample of each row in a result file of a screen benchmark. Many such files have no ids."""

import posixpath
import unicodedata
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from groundscore.core.errors import BadValue, InputError, plural
from groundscore.files.cells.cell_reader import CellReader, as_coordinates
from groundscore.files.rows import PROMPT_NAMES, Rows, cells
from groundscore.predictions.prediction_rows import PredictionReader

_IMAGE_NAMES = ("img_path", "img_filename", "image_path", "image", "file_name")
_PROMPT_NAMES = ("prompt_to_evaluate", "instruction", *PROMPT_NAMES, "text")
_ROUNDING_PX = 1.0
_COPIED_SHARE = 0.9


class _Sample(NamedTuple):
    id: str
    prompt: str
    box: list[float] | None  # None where it has no single box, or is left out.


class SampleFinder:
    """Serves one file. A row is known by its id, or else by its image's base name, its instruction and its box."""

    def __init__(self, reader: PredictionReader) -> None:
        self._reader = reader
        self._uses = Counter[str]()
        self._boxes = self._copies = 0  # Of the rows whose `bbox` could be compared with the truth.
        self._reworded = 0

    @cached_property
    def _by_id(self) -> dict[str, _Sample]:
        benchmark = self._reader.benchmark
        columns = (benchmark.column(name).to_pylist() for name in ("sample_id", "boxes", "target_polygon"))
        boxes = {id_: own[0] for id_, own, outline in zip(*columns, strict=True) if len(own or ()) == 1 and not outline}
        described = benchmark.with_left_out().select("sample_id", "prompt").iter_rows()
        return {id_: _Sample(id_, _plain(prompt), boxes.get(id_)) for id_, prompt in described}

    @cached_property
    def _by_image(self) -> dict[str, list[_Sample]]:
        samples: dict[str, list[_Sample]] = {}
        for id_, image in self._reader.benchmark.with_left_out().select("sample_id", "image").iter_rows():
            samples.setdefault(_base_name(image or ""), []).append(self._by_id[id_])
        return samples

    def with_ids(self, rows: Rows) -> Rows:
        reader, fields = CellReader(rows), self._reader.fields_of(rows)
        ids = reader.names(fields.get("id"), "id").to_pylist()
        images, prompts = (_first_of(reader, names) for names in (_IMAGE_NAMES, _PROMPT_NAMES))
        boxes = [_box(cell) for cell in cells(rows.columns.get("bbox", [None] * len(rows)))]
        may_join = "id" not in self._reader.mapping and any(images)
        for row, (image, prompt, box) in enumerate(zip(images, map(_plain, prompts), boxes, strict=True)):
            if may_join and image and ids[row] not in self._by_id:
                found = self._find(_base_name(image), prompt, box, rows.places[row])
                ids[row] = found or ids[row] or f"{_base_name(image)}: {prompt}"
            if sample := self._by_id.get(ids[row]):
                self._compare(sample, prompt if _has_bare_instructions(rows) else "", box)
        return replace(rows, columns=rows.columns | {"id": ids}) if may_join else rows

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

    def has_only_copies(self) -> bool:
        """Whether nearly every `bbox` so far is its sample's true box."""
        return self._copies > 0 and self._copies >= _COPIED_SHARE * self._boxes

    def warnings(self, file: str) -> list[str]:
        warnings = []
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


def _is_copy(box: list[float] | None, true: list[float] | None) -> bool:
    """Scripts copy the box as the truth has it, which is xyxy in some and xywh in others."""
    if box is None or true is None:
        return False
    spellings = np.array([true, [true[0], true[1], true[2] - true[0], true[3] - true[1]]])
    return bool((np.abs(spellings - box) < _ROUNDING_PX).all(axis=1).any())
