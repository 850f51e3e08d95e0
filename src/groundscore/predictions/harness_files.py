"""The result files of lmms-eval and VLMEvalKit. Each holds both the truth and the model's replies."""

import re
import string
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from groundscore.core.errors import BadValue, InputError
from groundscore.files import key_paths, paths
from groundscore.files.cells.cell_reader import CellReader, as_coordinates, is_blank
from groundscore.files.cells.fields import Fields
from groundscore.files.rows import Column, Rows, cells
from groundscore.predictions.prediction_rows import ANSWER_FIELDS, PREDICTION_NAMES, PredictionReader
from groundscore.schemas.options import Option, TruthOptions

LMMS_REPLY = "filtered_resps"
_LMMS_TRUTH = ("target", "doc")
_TRUTH_FIELDS = ("answer", "count", "boxes", "points", "mask", "polygons")
_LISTED_OPTION = re.compile(r"^[ \t]*\(?([A-Z])[.):][ \t]*(\S.*)$", re.MULTILINE)
# VLMEvalKit writes this, and perhaps a cause, in place of the reply.
_FAILED = "Failed to obtain answer"
_LONGEST_EXCEL_CELL = 32_767
_ROWS_TO_LOOK_AT = 20


def is_lmms_log(rows: Rows) -> bool:
    return "doc_id" in rows.columns and LMMS_REPLY in rows.columns


def _is_vlmevalkit_sheet(rows: Rows) -> bool:
    names = rows.columns.keys()
    return {"index", "question", "prediction"} <= names and names.isdisjoint(("mask", "masks", "boxes", "points"))


def _with_columns(rows: Rows, columns: Mapping[str, Column]) -> Rows:
    return replace(rows, columns={**rows.columns, **columns})


def _entries(option: Option, entries: Mapping[str, str]) -> str:
    if option.in_project:
        pairs = ", ".join(f'{field} = "{column}"' for field, column in entries.items())
        return f"{option.key} = {{ {pairs} }}"
    return " ".join(option.with_entry(*entry) for entry in entries.items())


def _holds_unit_boxes(column: Column | None) -> bool:
    """Whether the first cells are boxes in fractions of the image, as both harnesses write those of RefCOCO."""
    try:
        boxes = [as_coordinates(cell, 4) for cell in cells([] if column is None else column[:_ROWS_TO_LOOK_AT])]
    except BadValue:
        return False
    are_fractions = all(box is not None and len(box) == 1 and box.max() <= 1.5 for box in boxes)
    return are_fractions and any(box is not None and (box % 1).any() for box in boxes)


def _advice(rows: Rows, *, in_project: bool, as_truth: bool) -> InputError:
    """The error that gives all the options with which the file is read."""
    is_log = is_lmms_log(rows)
    truth_column = "target" if is_log else "answer"
    ids = {"id": "doc_id"} if is_log else {}
    has_boxes = _holds_unit_boxes(rows.columns.get(truth_column))
    separator = " and " if in_project else " "
    replies = _entries(Option("map", in_project), ids | {"reply": LMMS_REPLY if is_log else "prediction"})
    if has_boxes:
        replies += separator + Option("dialect", in_project).set_to("unit")
    message = f"{paths.shown(rows.places.file)} is {'a log of lmms-eval' if is_log else 'a sheet of VLMEvalKit'}, "
    message += "which holds the truth beside the replies."
    if as_truth:
        truth = _entries(Option("truth_map", in_project), ids | {"boxes" if has_boxes else "answer": truth_column})
        if has_boxes:
            truth += separator + Option("truth_boxes", in_project).set_to("xyxy/1")
        message += f"\nRead it as the truth with: {truth}"
    message += f"\nRead it as the predictions with: {replies}"
    if has_boxes:
        message += "\nName another dialect if the model's coordinates do not run from 0 to 1."
    return InputError(message)


def lmms_replies(column: Column) -> list[Any]:
    """The replies without their lists. Versions differ in how many they put around a single one."""
    replies = []
    for cell in cells(column):
        while isinstance(cell, list | np.ndarray) and len(cell) == 1:
            cell = cell[0]
        replies.append(cell)
    return replies


def as_predictions(rows: Rows, reader: PredictionReader) -> Rows:
    """A harness's rows with their replies as plain text. They are refused until the map names the model's column."""
    is_log = is_lmms_log(rows)
    if not is_log and "prediction" not in rows.columns:
        return rows
    answers = [reader.mapping.get(field) for field in (*ANSWER_FIELDS, *reader.own_fields) if field != "error"]
    sources = [source for source in answers if source]
    is_chosen = bool(sources) or bool(rows.columns.keys() & set(PREDICTION_NAMES["reply"]))
    if not is_log:
        if not is_chosen and _is_vlmevalkit_sheet(rows):
            raise _advice(rows, in_project=reader.options.in_project, as_truth=False)
        return _with_failures(rows, reader) if "prediction" in sources else rows
    reads_the_truth = any(name in _LMMS_TRUTH for source in sources for name in key_paths.columns_named(source))
    if not is_chosen or reads_the_truth or "id" not in Fields(rows, PREDICTION_NAMES, reader.mapping):
        raise _advice(rows, in_project=reader.options.in_project, as_truth=False)
    for source in sources:
        if found := re.fullmatch(rf"({LMMS_REPLY}|resps)(\.0)*", source):
            replies = lmms_replies(rows.columns[LMMS_REPLY])
            if found[1] == "resps" and "resps" in rows.columns:  # It is left out where no filter changed the reply.
                raw = lmms_replies(rows.columns["resps"])
                replies = [filtered if one is None else one for one, filtered in zip(raw, replies, strict=True)]
            _refuse_several(replies, rows, source, reader.map_option)
            # A path that is written for one version's lists also serves where there is only the text.
            if not any(isinstance(reply, list) for reply in replies):
                rows = _with_columns(rows, {source: replies})
    return rows


def _refuse_several(replies: list[Any], rows: Rows, source: str, map_option: Option) -> None:
    row = next((row for row, reply in enumerate(replies) if isinstance(reply, list) and reply), None)
    if row is not None and "." not in source:
        raise InputError(
            f'{rows.places[row]}: "{source}" holds {len(replies[row])} results, not one reply. If they are replies, '
            f"choose one, as in {map_option.with_entry('reply', f'{source}.0')}. Log-likelihoods cannot be scored."
        )


def _with_failures(rows: Rows, reader: PredictionReader) -> Rows:
    """VLMEvalKit's failed calls as errors, and the replies that filled an Excel cell as cut off."""
    replies = cells(rows.columns["prediction"])
    # A workbook stores a carriage return as an escape, which openpyxl leaves in.
    if any(isinstance(cell, str) and "_x000D_" in cell for cell in replies):
        replies = [cell.replace("_x000D_", "\r") if isinstance(cell, str) else cell for cell in replies]
        rows = _with_columns(rows, {"prediction": replies})
    texts = [cell if isinstance(cell, str) else "" for cell in replies]
    marked = {
        "error": [text if text.startswith(_FAILED) else None for text in texts],
        "finish_reason": ["length" if len(text) == _LONGEST_EXCEL_CELL else None for text in texts],
    }
    fields = Fields(rows, PREDICTION_NAMES, reader.mapping)
    for field, marks in marked.items():
        if any(marks) and (name := reader.mapping.get(field, fields.source(field) or field)):
            own = cells(fields.get(field)) if field in fields else [None] * len(rows)
            rows = _with_columns(rows, {name: [mark or cell for mark, cell in zip(marks, own, strict=True)]})
    return rows


def as_truth(rows: Rows, mapping: Mapping[str, str], options: TruthOptions, warnings: list[str]) -> Rows:
    """A harness's rows with what it leaves implicit. They are refused where they would be misread without a map."""
    is_log = is_lmms_log(rows)
    if not is_log and not _is_vlmevalkit_sheet(rows):
        return rows
    is_chosen = any(mapping.get(field) for field in _TRUTH_FIELDS)
    if is_log:
        is_refused = not is_chosen or "id" not in Fields(rows, PREDICTION_NAMES, mapping)
    else:
        is_refused = not is_chosen and _holds_unit_boxes(rows.columns.get("answer"))
    boxes = rows.columns.get(mapping.get("boxes") or "")
    if is_refused or (not options.truth_boxes and _holds_unit_boxes(boxes)):
        raise _advice(rows, in_project=options.in_project, as_truth=True)
    named = {*rows.columns, *mapping}
    if "/" in (options.truth_boxes or "") and not named & {"width", "height", "image", "image_path"}:
        # The overlap of boxes is the same at any size, and at this one a reply in pixels cannot pass unnoticed.
        rows = _with_columns(rows, dict.fromkeys(("width", "height"), pa.repeat(1, len(rows))))
    if is_log and mapping.get("answer") and "choices" not in named:
        rows = _with_columns(rows, {"choices": _options_in_prompts(rows, mapping["answer"], options, warnings)})
    return rows


def _options_in_prompts(rows: Rows, answer: str, options: TruthOptions, warnings: list[str]) -> list[list[str] | None]:
    """The options of the questions whose answer is a letter. A log has them only as lines of its prompt."""
    prompt = "input" if "input" in rows.columns else "arguments.0.0"
    fields = Fields(rows, {"prompt": (), "answer": ()}, {"prompt": prompt, "answer": answer})
    reader = CellReader(rows)
    prompts, letters = (reader.names(fields.get(name), name).to_pylist() for name in ("prompt", "answer"))
    choices: list[list[str] | None] = []
    bare_letters = 0
    for text, letter in zip(prompts, letters, strict=True):
        is_letter = not is_blank(letter) and re.fullmatch("[A-Z]", letter) is not None
        listed = _last_options(text or "") if is_letter else []
        is_listed = len(listed) > 1 and letter in string.ascii_uppercase[: len(listed)]
        choices.append(listed if is_listed else None)
        bare_letters += is_letter and not is_listed
    if 2 * bare_letters > len(rows):
        remedy = options.option("truth_map").with_entry("choices", "COLUMN")
        warnings.append(
            f"{paths.shown(rows.places.file)}: its answers are letters, but its prompts list no options, so only a "
            f"bare letter is right. Name the options with {remedy}."
        )
    return choices


def _last_options(prompt: str) -> list[str]:
    """The last run of lines lettered from A. Earlier ones belong to worked examples."""
    options: list[str] = []
    for letter, text in _LISTED_OPTION.findall(prompt):
        if letter == "A":
            options = []
        if ord(letter) - ord("A") == len(options):
            options.append(text.strip())
    return options
