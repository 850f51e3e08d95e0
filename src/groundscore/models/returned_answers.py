"""What Python code returns for a request, as a reply that the journal can keep."""

import difflib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from groundscore.core import tensors
from groundscore.core.errors import BadValue, excerpt
from groundscore.files import key_paths
from groundscore.files.cells.track_cells import compact_label_map
from groundscore.files.media import Media
from groundscore.files.rows import column_name
from groundscore.geometry import array_files, mask_arrays, rle
from groundscore.geometry.mask_arrays import NeedsThreshold
from groundscore.models.calls import RETURNED, failure
from groundscore.models.reply import Reply
from groundscore.models.requests import Request
from groundscore.models.worker.answers import as_plain
from groundscore.models.worker.errors import CallFailed
from groundscore.models.worker.usage import USAGE_READERS
from groundscore.predictions.prediction_rows import PREDICTION_NAMES
from groundscore.predictions.track_rows import TRACK_FIELD_OF_NAME
from groundscore.scoring.task_kinds import TASKS

_ANSWERS = {
    "mask", "masks", "segmentation", "polygons", "boxes", "box", "bbox", "points", "count", "answer", "density",
    "reply", "response", "generated_text",
}  # fmt: skip
_READ = {name for names in PREDICTION_NAMES.values() for name in names}
_MOST_WARNINGS = 20
_BYTES_WORTH_A_WARNING = 10**9


def in_order_of(requests: Sequence[Request], answers: list[Any]) -> list[Any]:
    """Code that sorts its batch may return it in another order. Where answers name their samples, that counts."""
    ids = [request.id for request in requests]
    named = [str(answer.get("id")) if isinstance(answer, Mapping) else None for answer in answers]
    if all(name == own or name not in ids for name, own in zip(named, ids, strict=True)):
        return answers
    if set(named) != set(ids):
        raise CallFailed("the ids of a batch's answers are not those of its requests")
    return [answers[named.index(own)] for own in ids]


class AnswerReader:
    """Reads one model's answers, and collects what its author should hear of them."""

    def __init__(self, mapping: Mapping[str, str], media: Media) -> None:
        """`mapping` is the model's `map`."""
        self._mapping, self._media = mapping, media
        self._kept_bytes = 0
        self._field_of = {column: field for field, column in mapping.items()}
        self._mapped = {column_name(name) for source in mapping.values() for name in key_paths.columns_named(source)}
        self._warnings: dict[str, str] = {}  # By key, so that each gets one.
        # The keys of an answer for a video that hold its masks, each with the field that it is read as.
        self.track_fields = {
            column_name(name): field
            for field in ("tracks", "label_maps")
            for name in key_paths.columns_named(mapping.get(field) or "")
            if name
        }
        for name, field in TRACK_FIELD_OF_NAME.items():
            self.track_fields.setdefault(name, field)

    def warnings(self) -> list[str]:
        return list(self._warnings.values())[:_MOST_WARNINGS]

    def reply(self, answer: Any, task: str) -> Reply:
        """The prediction fields as JSON, with masks as RLE."""
        answer = {"reply": answer} if isinstance(answer, str) else answer
        is_video = TASKS.get(task).answer == "tracks"
        if not isinstance(answer, Mapping):
            return _no_answer(answer, is_video=is_video)
        own = {*TASKS.get(task).own_fields, *self._mapped, *(self.track_fields if is_video else ())}
        self.note_unknown_keys(answer, _READ | own)
        if answer.get("error"):
            reply = failure(str(answer["error"]))
        elif not (_ANSWERS | own) & {str(name).lower() for name in answer}:
            reply = _no_answer(answer, is_video=is_video)
        else:
            fields = {name: value for name, value in answer.items() if name not in USAGE_READERS or name in own}
            reply = self._stored(fields)
        return self.with_usage(reply, {name: value for name, value in answer.items() if name not in own})

    def compact(self, field: str, array: Any) -> Any:
        """One frame's mask or label map, as JSON values. Logits go to the store at once, and are not held."""
        compact = compact_label_map(array) if field == "label_maps" else self._storable_masks(array)
        self._media.save()
        return compact

    def with_usage(self, reply: Reply, answer: Mapping[Any, Any]) -> Reply:
        """A bad value is left out rather than fail the sample, since the answer beside it may be paid for."""
        for name, read in USAGE_READERS.items():
            if answer.get(name) is not None:
                try:
                    setattr(reply, name, read(answer[name]))
                except BadValue as error:
                    uncounted = "" if name in ("reasoning", "extra") else " The budget does not count it."
                    self._warnings.setdefault(name, f"a `{name}` that it returned is left out: {error}.{uncounted}")
        return reply

    def note_unknown_keys(self, answer: Mapping[Any, Any], known: set[str]) -> None:
        for key in map(str, answer):
            if key in USAGE_READERS or column_name(key) in known or key in self._warnings:
                continue
            nearest = difflib.get_close_matches(key.lower(), sorted({*known, *USAGE_READERS}), n=1, cutoff=0.7)
            advice = f'Did you mean "{nearest[0]}"? Otherwise put' if nearest else "Put"
            self._warnings[key] = (
                f"it returned the key {excerpt(key)}, which is not read. {advice} it in `extra` to have it in SQL."
            )

    def _stored(self, fields: Mapping[Any, Any]) -> Reply:
        try:
            for field in ("mask", "density"):
                source = self._mapping.get(field) or ""
                for path in key_paths.joined_parts(source) if source and source not in fields else ():
                    fields = self._storable_at(path, field, fields)
            storable = {name: self._storable(self._field_of.get(name, str(name)), fields[name]) for name in fields}
            text = json.dumps(storable, default=as_plain)
        except (TypeError, ValueError, RuntimeError) as error:
            return failure(f"its answer cannot be stored: {error}")
        self._media.save()
        return Reply(reply=text, finish_reason=RETURNED)

    def _storable_at(self, path: str, field: str, value: Any) -> Any:
        """The value with the arrays at a map's path stored as that field's. As JSON they could pass for polygons."""
        if not path:
            return self._storable(field, value)
        if isinstance(value, Mapping):
            keys, rest = key_paths.first_key(path, value)
            return {**value, **{key: self._storable_at(rest, field, value[key]) for key in keys}}
        index, rest = key_paths.first_index(path)
        if index is not None and (isinstance(value, list | tuple) or tensors.is_array(value)):
            # All of its items, so that another index needs no new call.
            items = tensors.to_numpy(value) if tensors.is_array(value) else value
            return [self._storable_at(rest, field, item) for item in items]
        return value

    def _storable(self, field: str, value: Any) -> Any:
        if field == "density" and value is not None and not isinstance(value, str):
            return self._media.hold(array_files.to_npy(_as_density(value)))
        return self._storable_masks(value) if field in ("mask", "masks", "segmentation") else value

    def _storable_masks(self, value: Any) -> Any:
        """Arrays as COCO RLE where that loses nothing. Any other way to give a mask is left as it is."""
        if isinstance(value, list | tuple) and any(map(tensors.is_array, value)):
            stored = [self._storable_masks(item) for item in value]
            return [mask for item in stored for mask in (item if isinstance(item, list) else [item])]
        if not tensors.is_array(value):
            return value
        dense = tensors.to_numpy(value)
        with suppress(NeedsThreshold):
            masks = plain_masks(dense)
            return masks[0] if mask_arrays.is_one_mask(dense) else masks
        return self._kept(dense)

    def _kept(self, dense: Any) -> str:
        """The ref of logits or probabilities. They are kept whole, so that another threshold needs no new call."""
        mask_arrays.planes(dense)  # Refuses what can be no mask.
        data = array_files.to_npz(dense)
        self._kept_bytes += len(data)
        if self._kept_bytes > _BYTES_WORTH_A_WARNING:
            self._warnings["mask"] = (
                f"the arrays that it returned take {self._kept_bytes / 1e9:.1f} GB in the store. To keep that small, "
                "return logits at the model's own resolution and set `resize`, or return booleans."
            )
        return self._media.hold(data)


def _no_answer(answer: Any, *, is_video: bool) -> Reply:
    keys = "tracks or label_maps" if is_video else "mask, boxes, points, count, answer or reply"
    return failure(f"returned {excerpt(answer)}, not a dict with {keys}")


def _as_density(value: Any) -> Any:
    return tensors.to_numpy(value) if tensors.is_array(value) else np.asarray(value)


def plain_masks(dense: Any) -> list[dict[str, Any]]:
    """The COCO RLE of each instance in an array that needs no threshold."""
    return [rle.to_coco(rle.from_dense(mask_arrays.plain_foreground(plane))) for plane in mask_arrays.planes(dense)]
