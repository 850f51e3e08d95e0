"""MeViS and ReVOS: a file of expressions and a file of tracks. A sample is one expression of one video."""

import re
from collections.abc import Iterator
from typing import Any

from groundscore.core.errors import InputError, excerpt
from groundscore.files import paths
from groundscore.files.rows import Places, Rows
from groundscore.sources.base import Origin, Source
from groundscore.sources.documents import Record

_EXPRESSIONS = re.compile(r"meta_expressions(?:_(?P<split>.+?)_?)?\.json")
_MASKS = "mask_dict.json"
_TYPES = {0: "referring", 1: "reasoning"}
_UNSCORED_TYPE = 2


def _files_by_split(origin: Origin) -> dict[str, str]:
    """MeViS has a folder for each split, and ReVOS a file."""
    if origin.files.is_file(origin.path):
        folder, names = paths.parent(origin.path), [paths.name(origin.path)]
    else:
        folder, names = origin.path, origin.files.list(origin.path)
    matches = filter(None, map(_EXPRESSIONS.fullmatch, names))
    if found := {match["split"] or paths.name(folder): f"{folder}/{match[0]}" for match in matches}:
        return found
    inner = {
        name[:-1]: f"{folder}/{name}meta_expressions.json" for name in ("train/", "valid/", "valid_u/") if name in names
    }
    return {split: file for split, file in inner.items() if origin.files.is_file(file)}


def _has_types(origin: Origin) -> bool:
    """Whether its first expression has a type, as ReVOS's do. If the file is damaged, reading it will say so."""
    files = _files_by_split(origin)
    try:
        # The last is a validation split, which is the smallest to read.
        document = origin.json(files.get(origin.split or "") or files[max(files)])
        return "type_id" in next(one for video in document["videos"].values() for one in video["expressions"].values())
    except (InputError, KeyError, TypeError, AttributeError, StopIteration):
        return False


class Mevis(Source):
    """MeViS: a sample is one expression about the motion in one video."""

    protocol = "mevis"
    has_splits = True
    _usual_split = "valid_u"

    def recognises(self, origin: Origin) -> bool:
        return bool(_files_by_split(origin)) and not _has_types(origin)

    def read(self, origin: Origin) -> Iterator[Rows]:
        files = _files_by_split(origin)
        if not files and not origin.files.is_file(origin.path):
            raise InputError(f"{paths.shown(origin.path)} has no meta_expressions.json. Name the folder that holds it.")
        file = files[origin.choose_split(files, self._usual_split)] if files else origin.path
        masks_file = f"{paths.parent(file)}/{_MASKS}"
        if not origin.files.is_file(masks_file):
            raise InputError(
                f"{paths.shown(masks_file)} does not exist, so this split has no truth to score against. "
                "MeViS publishes masks for valid_u, but not for valid."
            )
        masks = Record(origin.json(masks_file), masks_file)
        count = 0
        for name, video in Record(origin.json(file), file).need("videos", dict).items():
            samples = []
            for id_, sample in self._samples(origin, name, Record(video, file, f"video {name}"), masks):
                if sample is None:
                    origin._unscored.append((id_, None, None, count))
                else:
                    samples.append(sample)
                    count += not origin._excludes(id_)
            places = Places(file, "expression", [f"{one['id']} and its masks in {_MASKS}" for one in samples])
            yield Rows.from_records(samples, places, paths.parent(file))

    def _samples(
        self, origin: Origin, name: str, video: Record, masks: Record
    ) -> Iterator[tuple[str, dict[str, Any] | None]]:
        """Each expression's id, with its sample if it is one."""
        folder = "" if origin.images else "JPEGImages/"
        expressions = video.need("expressions", dict)
        size = _size_of(expressions, masks)
        for number, value in expressions.items():
            id_ = f"{name}/{number}"
            if origin._excludes(id_):
                yield id_, {"id": id_}
                continue
            expression = Record(value, video.file, f"expression {id_}")
            if (tags := self._tags(expression)) is None:
                yield id_, None
                continue
            objects, frames = dict.fromkeys(expression.names("anno_id")), video.names("frames")
            sample = {
                "id": id_,
                "task": "video",
                "cluster": name,
                "video": name,
                "prompt": expression.need("exp", str),
                "frames": [f"{folder}{name}/{frame}.jpg" for frame in frames],
                # The authors' scorer looks up one mask for each frame, and so passes over any further ones.
                "tracks": [{"label": one, "masks": _track(one, expression, masks)[: len(frames)]} for one in objects],
            }
            yield id_, sample | size | tags

    def _tags(self, expression: Record) -> dict[str, str] | None:
        """None for an expression that is no sample."""
        return {}


def _track(annotation: str, expression: Record, masks: Record) -> Any:
    if annotation not in masks.value:
        raise expression.error(f"its annotation {annotation} is not in {_MASKS}")
    return masks.need(annotation, list)


def _size_of(expressions: dict[str, Any], masks: Record) -> dict[str, Any]:
    """The size of a video's first mask. An expression that describes nothing has none of its own."""
    for expression in expressions.values():
        annotations = expression.get("anno_id") if isinstance(expression, dict) else None
        for annotation in annotations if isinstance(annotations, list) else []:
            track = masks.value.get(str(annotation))
            for mask in track if isinstance(track, list) else []:
                size = mask.get("size") if isinstance(mask, dict) else None
                if isinstance(size, list) and list(map(type, size)) == [int, int]:
                    return {"height": size[0], "width": size[1]}
    return {}


class Revos(Mevis):
    """ReVOS: a sample is one referring or reasoning expression about one video."""

    protocol = "revos"
    _usual_split = "valid"

    def recognises(self, origin: Origin) -> bool:
        return bool(_files_by_split(origin)) and _has_types(origin)

    def _tags(self, expression: Record) -> dict[str, str] | None:
        number = expression.need("type_id", int)
        if number not in (*_TYPES, _UNSCORED_TYPE):
            raise expression.error(f"its type_id is {excerpt(number)}, and not 0, 1 or 2")
        return None if number == _UNSCORED_TYPE else {"type": _TYPES[number]}
