"""The result files of ScreenSpot's scripts, and of the many that were made from them, for OSWorld-G too.

A row has the model's click in `pred` and its reply in `raw_response`. Its `bbox` is a copy of the truth.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from groundscore.core.errors import BadValue, InputError, plural
from groundscore.files import key_paths, paths
from groundscore.files.cells.cell_reader import as_array, is_blank, parse_literal, with_pairs
from groundscore.files.rows import Column, Rows, cells
from groundscore.predictions import saved_rows
from groundscore.predictions.prediction_rows import ANSWER_FIELDS, PREDICTION_NAMES, PredictionReader
from groundscore.predictions.reply_cells import said_in
from groundscore.predictions.screen_ids import SampleFinder

_THEIR_ANSWERS = {"pred", "raw_response"}
_OWN_SHAPES = {name for field in ("points", "boxes") for name in PREDICTION_NAMES[field]} - {"bbox"}
_REPLIES = ("raw_response", *PREDICTION_NAMES["reply"])


def as_predictions(batches: Iterator[Rows], reader: PredictionReader) -> Iterator[Rows]:
    """Our rows from theirs."""
    finder, clicks, file = SampleFinder(reader), _Clicks(), ""
    sources = [source for field, source in reader.mapping.items() if source and field in set(ANSWER_FIELDS) - {"error"}]
    is_bbox_mapped = any("bbox" in key_paths.columns_named(source) for source in sources)
    for rows in batches:
        if not len(rows) or saved_rows.are_saved(rows, reader.options):
            yield rows
            continue
        file = paths.shown(rows.places.file)
        _refuse_negative_rows(rows)
        # In their format it is the truth even where it is of another version. Elsewhere its values decide.
        is_bbox_true = bool(rows.columns.keys() & _THEIR_ANSWERS) and not is_bbox_mapped
        rows = _changed(finder.with_ids(rows, is_bbox_true=is_bbox_true), {}, without={"bbox"} if is_bbox_true else ())
        if sources:
            yield _with_replies_as_text(rows, reader.mapping.get("reply") or "")
        else:
            yield _with_their_answers(rows, clicks, reader)
    finder.refuse_wrong_ids(file)
    reader.warnings += [*finder.warnings(file), *clicks.warnings(file, reader)]


def _refuse_negative_rows(rows: Rows) -> None:
    """ScreenSpot-Pro's script can ask for things that are absent, with instructions that were never published."""
    for row, kind in enumerate(cells(rows.columns.get("gt_type", []))):
        if kind == "negative":
            raise InputError(
                f'{rows.places[row]}: its gt_type is "negative", and the truth has no such samples. '
                "Keep only the positive rows."
            )


class _Clicks:
    """Reads the cells of `pred`, and notices if they are fractions of the screen."""

    def __init__(self) -> None:
        self._largest = 0.0
        self._empty_lists = 0

    def read(self, cell: Any) -> tuple[Any, Any]:
        """The cell as a point or as a box. It is neither where the authors' parser found nothing."""
        try:
            value = with_pairs(parse_literal(cell))
            numbers = np.zeros(0) if value is None else as_array(value, "a point")
        except BadValue:
            return cell, None  # The reader of points says what is wrong with it.
        self._largest = max(self._largest, numbers[np.isfinite(numbers)].max(initial=0))
        self._empty_lists += value is not None and not numbers.size
        if numbers.shape == (4,):
            return None, value
        return (value if numbers.size else None), None

    def warnings(self, file: str, reader: PredictionReader) -> Iterator[str]:
        option = reader.map_option
        if 0 < self._largest <= 1.5:
            remedy = f"{option.with_entry('reply', 'pred')} {reader.options.option('dialect').set_to('unit')}"
            yield f'{file}: "pred" is read as pixels, yet all lie within about 1. If they are fractions, use {remedy}.'
        if self._empty_lists and not reader.benchmark.frame["has_target"].all():
            yield (
                f'{file}: its "pred" is [] in {plural(self._empty_lists, "row")}, which is read as no answer. '
                f'If that means "nothing there", use {option.with_entry("points", "pred")}.'
            )


def _with_their_answers(rows: Rows, clicks: _Clicks, reader: PredictionReader) -> Rows:
    """The answer is `pred`, and only a file without that column has its replies read."""
    if rows.columns.keys() & _OWN_SHAPES or not rows.columns.keys() & _THEIR_ANSWERS:
        return rows
    source = next((name for name in _REPLIES if name in rows.columns), None)
    replies = list(map(_as_text, cells(rows.columns[source]))) if source else [None] * len(rows)
    if "pred" not in rows.columns:
        return _changed(rows, {"reply": replies}, without=set(_REPLIES))
    points, boxes = zip(*map(clicks.read, cells(rows.columns["pred"])), strict=True)
    reader.own_box_column = "pred"
    # A reply is kept to be shown. Beside no click it would be read, and could turn the authors' miss into a hit.
    has_click = [point is not None or box is not None for point, box in zip(points, boxes, strict=True)]
    shown = [reply if is_kept else None for reply, is_kept in zip(replies, has_click, strict=True)]
    answers = {"points": list(points), "boxes": list(boxes), "reply": shown}
    # A null point may mean "nothing there", whereas a row that names only a null reply is unparsed in any protocol.
    changed = _changed(rows, answers, without={*_REPLIES, "pred"})
    return replace(
        changed, names_in=lambda row: [name for name in changed.columns if has_click[row] or name == "reply"]
    )


def _with_replies_as_text(rows: Rows, source: str) -> Rows:
    if source not in rows.columns:
        return rows
    return _changed(rows, {source: list(map(_as_text, cells(rows.columns[source])))})


def _as_text(cell: Any) -> Any:
    """A reply that was saved as a list or an object. Of several texts, the last is the model's final word."""
    cell = said_in(cell)
    if isinstance(cell, list | tuple) and cell and all(isinstance(item, str) for item in cell):
        return cell[-1]
    if isinstance(cell, list | tuple | dict):
        return json.dumps(cell, ensure_ascii=False, default=str) if cell else ""
    return "" if is_blank(cell) else cell


def _changed(rows: Rows, added: dict[str, Column], *, without: Collection[str] = ()) -> Rows:
    kept = {name: column for name, column in rows.columns.items() if name not in without}
    names_in = rows.names_in
    return replace(rows, columns=kept | added, names_in=names_in and (lambda row: [*names_in(row), *added]))
