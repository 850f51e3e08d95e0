"""Raw replies and worded answers in prediction rows, turned into the fields that they state."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.errors import BadValue, InputError
from groundscore.files.cells import shapes
from groundscore.files.cells.cell_reader import CellReader, as_text, is_text
from groundscore.files.cells.fields import Fields
from groundscore.files.rows import Column
from groundscore.predictions.draft import Draft
from groundscore.predictions.replies.context import ReplyContext
from groundscore.predictions.replies.geometry.shape_warnings import ShapeWarnings
from groundscore.schemas import tables
from groundscore.schemas.options import ReadingOptions
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.words import answers


class ReplyReader:
    """Reads one model's replies, batch by batch. A reply is read when its row has no other answer to its task."""

    def __init__(self, benchmark: Benchmark, options: ReadingOptions) -> None:
        self._benchmark, self._options, self.shape_warnings = benchmark, options, ShapeWarnings()
        self._scale = None
        if options.dialect:
            from groundscore.predictions.replies.geometry.dialects import DIALECTS

            self._scale = DIALECTS.get(options.dialect).scale

    def warnings(self, source: str) -> list[str]:
        return self.shape_warnings.warnings(source, self._options.dialect, self._scale, self._options.option("dialect"))

    def read(self, reader: CellReader, fields: Fields, draft: Draft, samples: Ints) -> None:
        """Add to the draft what the batch's replies state. A reply that states nothing makes its row a miss."""
        if not any(name in fields for name in ("reply", "answer", "count", "finish_reason")):
            return
        columns = draft.columns
        is_question = self._benchmark.answered_with("words", samples)
        # A count can answer a question.
        numeric = np.flatnonzero(is_question & draft.has("stated_count") & ~draft.has("answer"))
        counts = map(as_text, columns["stated_count"].take(numeric).to_pylist())
        columns["answer"] = arrays.replace(columns["answer"], numeric, list(counts))

        worded = self._answers_to_read(draft, samples, is_question)
        reasons = reader.texts(fields.get("finish_reason"), "finish_reason")
        has_reply = draft.has("reply") | arrays.present(reasons)
        is_video = self._benchmark.answered_with("tracks", samples)
        for row in np.flatnonzero(is_video & has_reply & ~draft.has("tracks")).tolist():
            if row not in draft.misses and row not in reader.faults:
                draft.miss(row, "unparsed", "a reply cannot answer a video. Give `tracks` or `label_maps`")
        rows = np.flatnonzero(worded | (has_reply & ~is_video & ~self._has_answer(draft, samples, is_question)))
        if not len(rows):
            return
        # Compiling the reader's patterns takes longer than scoring a small file of masks.
        from groundscore.predictions.replies.declining import NoAnswer
        from groundscore.predictions.replies.reading import read_reply

        sent = _sent_sizes(reader, fields, rows)
        stated: dict[str, dict[int, Any]] = {}  # By field, then by row.
        for row, context in zip(rows.tolist(), reply_contexts(self._benchmark, samples[rows], sent), strict=True):
            if row in draft.misses or row in reader.faults:
                continue
            text = columns["answer" if worded[row] else "reply"][row].as_py() or ""
            try:
                for name, value in read_reply(
                    text, reasons[row].as_py(), context, self._options, self.shape_warnings
                ).items():
                    stated.setdefault(name, {})[row] = value
            except NoAnswer as no_answer:
                draft.miss(row, no_answer.status, no_answer.detail)
            except BadValue as error:
                reader.faults.add(row, f"reply: {error}")
            except InputError as error:
                raise InputError(f"{reader.rows.places[row]}: {error}") from error
        self._add_stated(reader, draft, samples, stated)

    def _has_answer(self, draft: Draft, samples: Ints, is_question: Bools) -> Bools:
        """Which rows already hold the kind of answer that their task takes."""
        return np.select(
            [self._benchmark.answered_with("own", samples), is_question],
            [draft.has("own_fields"), draft.has("answer")],
            default=draft.has("masks", "boxes", "points", "count", "imported_union"),
        )

    def _add_stated(self, reader: CellReader, draft: Draft, samples: Ints, stated: dict[str, dict[int, Any]]) -> None:
        columns = draft.columns
        size_hw = np.array([self._benchmark.heights[samples], self._benchmark.widths[samples]])
        for name, values in stated.items():
            columns[name] = arrays.replace(columns[name], list(values), list(values.values()))
            if name == "masks":
                draft.extents = None
                drawn = [row for row, masks in values.items() if masks]
                columns["mask_form"] = arrays.replace(columns["mask_form"], drawn, ["polygons"] * len(drawn))
            if name in ("boxes", "points"):
                shapes.check_range(reader, columns[name], "reply", size_hw)

    def _answers_to_read(self, draft: Draft, samples: Ints, is_question: Bools) -> Bools:
        """The rows whose `answer` is read like a reply, since it must come down to a count, a choice, a yes or a no."""
        is_counting = self._benchmark.answered_with("count", samples)
        is_closed = arrays.present(self._benchmark.take("choices", samples))
        free = np.flatnonzero(is_question & ~is_closed & draft.has("answer"))
        accepted = self._benchmark.take("answers", samples[free]).to_pylist()
        is_closed[free] = [not answers.is_open(truths or ()) for truths in accepted]
        worded: Bools = draft.has("answer") & ((is_counting & ~draft.has("stated_count")) | (is_question & is_closed))
        return worded


def read_replies(reader: CellReader, column: Column | None) -> pa.Array:
    """Each row's text, which may stand in a chat message."""
    if column is None or is_text(column):
        return reader.texts(column, "reply")
    return reader.column(column, "reply", lambda cell: as_text(said_in(cell)), tables.TEXT)


def said_in(cell: Any) -> Any:
    """The text of the assistant's message, or of a conversation that ends in one. Any other cell is left as it is."""
    last = cell[-1] if isinstance(cell, list) and cell else cell
    if not isinstance(last, dict) or last.get("role") != "assistant" or "content" not in last:
        return cell
    content = last["content"]
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        return "".join(str(part.get("text") or "") for part in content if part.get("type") == "text")
    return content


def reply_contexts(benchmark: Benchmark, samples: Ints, sent: Floats | None = None) -> Iterator[ReplyContext]:
    """`sent` (samples, 2) holds the size at which the model saw each image, where that is known."""
    sizes = [(0, 0)] * len(samples) if sent is None else sent.tolist()
    names = ("task", "prompt", "choices", "answers", "width", "height")
    known = zip(*(benchmark.take(name, samples).to_pylist() for name in names), sizes, strict=True)
    for task, prompt, choices, accepted, width, height, (sent_width, sent_height) in known:
        yield ReplyContext(
            task=task,
            question=prompt or "",
            choices=choices,
            answer_kind="words" if choices else answers.kind_of(accepted or ()),
            size_wh=(width, height) if width else None,
            seen_wh=(sent_width, sent_height) if sent_width >= 1 else None,
            rasteriser=benchmark.protocol.rasteriser,
        )


def _sent_sizes(reader: CellReader, fields: Fields, rows: Ints) -> Floats:
    """(rows, 2): the size at which the model saw each image, or NaN."""
    sides = [arrays.floats(reader.numbers(fields.get(name), name))[rows] for name in ("sent_width", "sent_height")]
    sent = np.column_stack(sides)
    for row in rows[~np.isnan(sent).all(axis=1) & ~(sent >= 1).all(axis=1)]:
        reader.faults.add(row, "reply: `sent_width` and `sent_height` must both be positive")
    return sent
