"""Predictions for videos as their authors save them: a folder of masks for each sample, or Sa2VA's nested JSON."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from groundscore.core.errors import InputError, excerpt
from groundscore.files import paths
from groundscore.files.encodings import Decoder
from groundscore.files.formats import text
from groundscore.files.inputs import Files
from groundscore.files.mask_patterns import MASK_SUFFIXES
from groundscore.files.rows import Places, Rows
from groundscore.predictions.mask_files import rows_of_mask_files
from groundscore.scoring.benchmark import Benchmark

_KEY = rb'\s*"(?:[^"\\]|\\.)*"\s*:\s*\{'
# Any videos without results, then a video's name, an expression's id, and that expression's object.
_NESTED = re.compile(rb'\s*\{(?:%s\s*\}\s*,)*%s%s\s*"(?!size"|counts")' % (_KEY, _KEY, _KEY))
_EXPRESSIONS_PER_BATCH = 8


def read_video_files(files: Files, location: str, benchmark: Benchmark, decoder: Decoder) -> Iterator[Rows] | None:
    """A row for each sample that the location has; None if it holds ordinary rows."""
    if files.is_folder(location):
        names = [name for name in files.list(location, deep=True) if paths.suffix(name) in MASK_SUFFIXES]
        return _folder_rows(location, names, benchmark) if names else None
    is_json = files.is_file(location) and ".json" in paths.name(location).lower()
    if is_json and _NESTED.match(text.start_of(files, location, decoder)):
        return _nested_rows(location, text.read_json(files, location, decoder))
    return None


def _folder_rows(location: str, names: list[str], benchmark: Benchmark) -> Iterator[Rows]:
    """Each video is a batch, for one thread to decode. Where there are images too, the other files are their masks."""
    folders = dict.fromkeys(paths.parent(name) for name in names if "/" in name)
    if any(kind.answer != "tracks" for kind in benchmark.tasks.values()):
        is_video = benchmark.answered_with("tracks", np.arange(len(benchmark)))
        videos = {*benchmark.column("sample_id").filter(is_video).to_pylist(), *benchmark.left_out["sample_id"]}
        folders = dict.fromkeys(folder for folder in folders if folder in videos)
        yield from rows_of_mask_files(location, [name for name in names if name.rpartition("/")[0] not in folders])
    elif not folders:
        raise InputError(
            f"{paths.shown(location)} holds the masks of one video at most. "
            f"Name the folder that has a folder for each sample, such as {benchmark.column('sample_id')[0]}/."
        )
    for folder in folders:
        # Without the dot, a name that starts with ~ would be taken for a home folder.
        yield Rows({"id": [folder], "tracks": [f"./{folder}"]}, Places(location, "folder", [folder]), location)


def _nested_rows(location: str, document: dict[str, Any]) -> Iterator[Rows]:
    def records() -> Iterator[dict[str, Any]]:
        for video, expressions in document.items():
            for expression, found in _members(expressions, location, f"video {video}").items():
                id_ = f"{video}/{expression}"
                if "prediction_masks" not in _members(found, location, f"expression {id_}"):
                    raise InputError(
                        f'{paths.shown(location)}, expression {id_}: it has no "prediction_masks". '
                        "Give a list with an RLE for each frame under that key."
                    )
                yield {"id": id_, "tracks": found["prediction_masks"]}

    remaining = records()
    while batch := list(islice(remaining, _EXPRESSIONS_PER_BATCH)):
        yield Rows.from_records(
            batch, Places(location, "expression", [one["id"] for one in batch]), paths.parent(location)
        )


def _members(value: Any, location: str, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(
            f"{paths.shown(location)}, {place}: {excerpt(value)} is not an object. "
            "Nest the results by video, and then by expression."
        )
    return value
