"""Boxes that a result file copies from the benchmark, and that would stand in for the model's click or count.

They are known by their values, whatever their column is called and however they are scaled.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.errors import InputError
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields
from groundscore.files.rows import Column, Rows
from groundscore.geometry.boxes import BoxFormat
from groundscore.predictions import saved_rows
from groundscore.predictions.prediction_rows import PREDICTION_NAMES, PredictionReader
from groundscore.predictions.truth_copies import COPIED_SHARE, likely_column
from groundscore.scoring.benchmark import Benchmark

_ROWS_TO_DECIDE_ON, _MOST_ROWS_HELD = 1000, 2**14
_ENOUGH_COPIES = 10  # Among many points, a model may give a few boxes that happen to be exact.
_MOST_EXEMPLARS = 6  # Under `shot`, a copy may hold those that the model was not given too.
_USUAL_FORMATS = [BoxFormat(order, scale) for order in ("xyxy", "xywh") for scale in (None, 1.0, 1000.0)]


@dataclass
class _Tally:
    """Of the rows so far whose samples have boxes that could be copied."""

    rows: int = 0
    with_boxes: int = 0
    copies: int = 0

    def reaches(self, share: float) -> bool:
        return self.copies > 0 and self.copies >= max(share * self.with_boxes, min(_ENOUGH_COPIES, self.rows / 2))


def without_copied_boxes(batches: Iterator[Rows], reader: PredictionReader, shown: str) -> Iterator[Rows]:
    """A column of copies is dropped where the file has another answer, and else the file is refused."""
    benchmark = reader.benchmark
    if reader.mapping.get("boxes") == "":
        return batches
    if benchmark.protocol.clicks or (reader.mapping.get("points") and "boxes" not in reader.mapping):
        return _CopiedBoxes(reader, shown, of_exemplars=False).filter(batches)
    counts = any(kind.answer == "count" for kind in benchmark.tasks.values())
    if counts and benchmark.samples["input_boxes"].null_count < len(benchmark):
        return _CopiedBoxes(reader, shown, of_exemplars=True).filter(batches)
    return batches


class _CopiedBoxes:
    def __init__(self, reader: PredictionReader, shown: str, *, of_exemplars: bool) -> None:
        self._reader, self._shown, self._of_exemplars = reader, shown, of_exemplars
        self._original = "the exemplars that the model was given" if of_exemplars else "the truth"
        self._wanted = "count" if of_exemplars else "points"
        declared = [BoxFormat.parse(reader.options.boxes)] if reader.options.boxes else []
        self._formats = [*declared, *_USUAL_FORMATS]
        self._tallies: dict[str, _Tally] = {}  # By column.
        self._dropped: set[str] = set()

    def filter(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        """Rows with boxes are held back until there are enough of them to tell."""
        held: list[Rows] = []
        for rows in batches:
            held.append(rows)
            for name, column in self._box_columns(rows).items():
                self._count(self._tallies.setdefault(name, _Tally()), column, rows)
            are_enough = all(tally.rows >= _ROWS_TO_DECIDE_ON for tally in self._tallies.values())
            if are_enough or sum(map(len, held)) >= _MOST_ROWS_HELD:
                yield from map(self._without_copies, held)
                held = []
        yield from map(self._without_copies, held)
        self._warn()

    def _box_columns(self, rows: Rows) -> dict[str, Column]:
        """Each one that may be read as boxes, since a row that lacks one name falls back on the next."""
        if saved_rows.are_saved(rows, self._reader.options):
            return {}
        each = (Fields(rows, {"boxes": (name,)}, self._reader.mapping) for name in PREDICTION_NAMES["boxes"])
        return {fields.source("boxes") or "": fields.get("boxes") for fields in each if "boxes" in fields}

    def _count(self, tally: _Tally, column: Column, rows: Rows) -> None:
        benchmark, cell_reader = self._reader.benchmark, CellReader(rows)
        samples = benchmark.rows_of(cell_reader.names(self._reader.fields_of(rows).get("id"), "id"))
        known = np.flatnonzero(samples >= 0)
        given, samples = cell_reader.coordinates(column, "boxes", 4).take(known), samples[known]
        first, counts = _first_boxes(given)
        original, original_counts = self._originals(samples)
        is_copy = _are_alike(first, original, self._formats, benchmark, samples)
        if self._of_exemplars:  # A counter may well find an exemplar first, and then more.
            is_copy &= counts <= np.maximum(original_counts, _MOST_EXEMPLARS if "shot" in benchmark.info.options else 0)
        tally.rows += int((original_counts > 0).sum())
        tally.with_boxes += int(((original_counts > 0) & (counts > 0)).sum())
        tally.copies += int(is_copy.sum())

    def _originals(self, samples: Ints) -> tuple[Floats, Ints]:
        """The first box that each row could have copied, and how many there are."""
        benchmark = self._reader.benchmark
        lists = benchmark.take("input_boxes" if self._of_exemplars else "boxes", samples)
        if self._of_exemplars:
            lists = arrays.keep(lists, benchmark.answered_with("count", samples))
        first, counts = _first_boxes(lists)
        if not self._of_exemplars:
            by_mask = (counts == 0) & benchmark.mask_boxes[samples].any(axis=1)
            first[by_mask], counts = benchmark.mask_boxes[samples[by_mask]], np.where(by_mask, 1, counts)
        return first, counts

    def _without_copies(self, rows: Rows) -> Rows:
        names = self._box_columns(rows).keys()
        copied = [name for name in names if self._tallies[name].reaches(COPIED_SHARE)]
        if not copied:
            return rows
        reader, fields = self._reader, self._reader.fields_of(rows)
        others = ("points", "mask", "reply", *(("count", "density", "answer") if self._of_exemplars else ()))
        has_another = len(copied) < len(names) or any(field in fields for field in others)
        if "boxes" in reader.mapping or reader.own_box_column or not has_another:
            entry = reader.map_option.with_entry(self._wanted, likely_column(fields, self._wanted) or "COLUMN")
            raise InputError(
                f'{self._shown}: its "{reader.own_box_column or copied[0]}" is a copy of {self._original}. '
                f"Name the model's own column: {entry}."
            )
        self._dropped.update(copied)
        return replace(rows, columns={name: column for name, column in rows.columns.items() if name not in copied})

    def _warn(self) -> None:
        for name, tally in self._tallies.items():
            if name in self._dropped:
                if self._wanted in self._reader.mapping:  # The user has named the answer, so this is no news.
                    continue
                self._reader.warnings.append(
                    f'{self._shown}: its "{name}" is a copy of {self._original}, and is not read.'
                )
            elif tally.copies >= _ENOUGH_COPIES and tally.reaches(0.5):
                self._reader.warnings.append(
                    f'{self._shown}: its "{name}" is scored, yet equals {self._original} in {tally.copies:,} of '
                    f"{tally.with_boxes:,} rows. If it is a copy from another version of the benchmark, remove it."
                )


def _first_boxes(lists: pa.Array) -> tuple[Floats, Ints]:
    """Each row's first box (n, 4), or NaN; and how many it has."""
    corners, counts = arrays.coordinates(lists), arrays.lengths(lists)
    first = np.full((len(counts), 4), np.nan)
    first[counts > 0] = corners[arrays.offsets(counts)[:-1][counts > 0]]
    return first, counts


def _are_alike(given: Floats, original: Floats, formats: list[BoxFormat], benchmark: Benchmark, samples: Ints) -> Bools:
    """In any of the formats. A copy may have been rounded: to a pixel, or if scaled to a thousandth of the image."""
    widths, heights = benchmark.widths[samples], benchmark.heights[samples]
    thousandth = np.maximum(np.column_stack([widths, heights, widths, heights]) / 1000, 1)
    alike = np.zeros(len(given), bool)
    for one in formats:
        alike |= (np.abs(one.to_xyxy(given, widths, heights) - original) < (thousandth if one.scale else 1)).all(axis=1)
    return alike
