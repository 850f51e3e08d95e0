"""Raw replies and worded answers in prediction rows, turned into the fields that they state."""

from typing import TYPE_CHECKING, Any

import numpy as np

from groundscore.schemas import arrays
from groundscore.schemas.arrays import Ints
from groundscore.schemas.errors import BadValue, InputError
from groundscore.schemas.options import ReadingOptions
from groundscore.scoring.benchmark import Benchmark
from groundscore.sources import shapes
from groundscore.sources.cells import CellReader, as_text
from groundscore.sources.rows import Fields

if TYPE_CHECKING:
    from groundscore.sources.predictions import Draft


def read_replies(
    reader: CellReader, fields: Fields, draft: "Draft", benchmark: Benchmark, samples: Ints, options: ReadingOptions
) -> None:
    """A reply is parsed when its row has no other answer to its task."""
    if options.dialect:
        from groundscore.models.dialects import DIALECTS

        DIALECTS.get(options.dialect)
    tasks, columns = benchmark.take("task", samples), draft.columns
    is_question, is_counting = arrays.among(tasks, ["qa"]), arrays.among(tasks, ["counting"])
    has_choices = arrays.present(benchmark.take("choices", samples))

    # A count can answer a question, and words can state a count or name a choice.
    numeric = np.flatnonzero(is_question & draft.has("stated_count") & ~draft.has("answer"))
    counts = map(as_text, columns["stated_count"].take(numeric).to_pylist())
    columns["answer"] = arrays.replace(columns["answer"], numeric, list(counts))
    worded = draft.has("answer") & ((is_counting & ~draft.has("stated_count")) | (is_question & has_choices))
    otherwise = np.where(
        is_question, draft.has("answer"), draft.has("masks", "boxes", "points", "count", "imported_union")
    )
    reasons = reader.texts(fields.get("finish_reason"), "finish_reason")
    rows = np.flatnonzero(worded | (~otherwise & (draft.has("reply") | arrays.present(reasons))))
    if not len(rows):
        return
    # Compiling the parser's patterns takes longer than scoring a small file of masks.
    from groundscore.models.replies import Asked, parse_reply
    from groundscore.models.reply_text import NoAnswer

    sent = np.column_stack(
        [arrays.floats(reader.numbers(fields.get(name), name)) for name in ("sent_width", "sent_height")]
    )
    known = zip(
        *(benchmark.take(name, samples[rows]).to_pylist() for name in ("task", "choices", "width", "height")),
        strict=True,
    )
    parsed: dict[str, dict[int, Any]] = {}
    for row, (task, choices, width, height) in zip(rows.tolist(), known, strict=True):
        if row in draft.misses or row in reader.faults:
            continue
        text = columns["answer" if worded[row] else "reply"][row].as_py() or ""
        try:
            if not np.isnan(sent[row]).all() and not (sent[row] >= 1).all():
                raise BadValue("`sent_width` and `sent_height` must both be positive")
            seen = None if np.isnan(sent[row, 0]) else (float(sent[row, 0]), float(sent[row, 1]))
            asked = Asked(task, choices, (width, height) if width else None, seen)
            for name, value in parse_reply(text, reasons[row].as_py(), asked, options).items():
                parsed.setdefault(name, {})[row] = value
        except NoAnswer as no_answer:
            draft.miss(row, no_answer.status, no_answer.detail)
        except BadValue as error:
            reader.faults.add(row, f"reply: {error}")
        except InputError as error:
            raise InputError(f"{reader.rows.places[row]}: {error}") from error
    size_hw = np.array([benchmark.heights[samples], benchmark.widths[samples]])
    for name, values in parsed.items():
        columns[name] = arrays.replace(columns[name], list(values), list(values.values()))
        if name == "masks":
            draft.extents[list(values)] = -1
        if name in ("boxes", "points"):
            shapes.check_range(reader, columns[name], "reply", size_hw)
