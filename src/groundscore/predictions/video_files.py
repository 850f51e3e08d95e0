"""Predictions for videos as their authors save them: a folder of masks for each sample, or Sa2VA's nested JSON."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from groundscore.core.errors import InputError, excerpt, first_few
from groundscore.files import paths
from groundscore.files.encodings import Decoder
from groundscore.files.formats import readers, text
from groundscore.files.inputs import Files
from groundscore.files.mask_patterns import MASK_SUFFIXES
from groundscore.files.rows import Places, Rows
from groundscore.predictions.mask_files import rows_of_mask_files
from groundscore.predictions.prediction_rows import PredictionReader
from groundscore.scoring.benchmark import Benchmark

_KEY = rb'\s*"(?:[^"\\]|\\.)*"\s*:\s*\{'
# Any videos without results, then a video's name, an expression's id, and that expression's object.
_NESTED = re.compile(rb'\s*\{(?:%s\s*\}\s*,)*%s%s\s*"(?!size"|counts")' % (_KEY, _KEY, _KEY))
_EXPRESSIONS_PER_BATCH = 8


def read_video_files(files: Files, location: str, reader: PredictionReader, decoder: Decoder) -> Iterator[Rows] | None:
    """A row for each sample that the location has; None if it holds ordinary rows."""
    if files.is_folder(location):
        if names := [name for name in files.list(location, deep=True) if paths.suffix(name) in MASK_SUFFIXES]:
            return _folder_rows(location, names, reader.benchmark)
    elif ".json" not in paths.name(location).lower():
        return None
    shards = [file for file in readers.shards(files, location) if files.is_file(file)]
    if any(
        ".json" in paths.name(file).lower() and _NESTED.match(text.start_of(files, file, decoder)) for file in shards
    ):
        each = (_nested_rows(file, text.read_json(files, file, decoder), reader) for file in shards)
        return chain.from_iterable(each)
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


def _nested_rows(location: str, document: Any, reader: PredictionReader) -> Iterator[Rows]:
    truth = _TrueExpressions(reader.benchmark)
    reworded: list[str] = []

    def records() -> Iterator[dict[str, Any]]:
        for video, expressions in _members(document, location, "the document").items():
            for expression, found in _members(expressions, location, f"video {video}").items():
                id_ = f"{video}/{expression}"
                if "prediction_masks" not in _members(found, location, f"expression {id_}"):
                    raise InputError(
                        f'{paths.shown(location)}, expression {id_}: it has no "prediction_masks". '
                        "Give a list with an RLE for each frame under that key."
                    )
                if truth.contradicts(id_, found.get("exp")):
                    reworded.append(id_)
                yield {"id": id_, "tracks": truth.in_order(video, found.get("frames"), found["prediction_masks"])}

    remaining = records()
    while batch := list(islice(remaining, _EXPRESSIONS_PER_BATCH)):
        yield Rows.from_records(
            batch, Places(location, "expression", [one["id"] for one in batch]), paths.parent(location)
        )
    if reworded:
        reader.warnings.append(
            f'{paths.shown(location)}: the "exp" of {first_few(reworded)} is not the truth\'s expression of that id. '
            "Check that the model ran on this version and split of the benchmark."
        )


class _TrueExpressions:
    """What Sa2VA's entries repeat of the truth: their text, and the names of their frames."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._prompts = dict(benchmark.frame.select("sample_id", "prompt").iter_rows())
        videos = benchmark.frame["video"].to_list() if "video" in benchmark.tag_names else []
        self._row_of_video = {video: row for row, video in enumerate(videos)}

    def contradicts(self, id_: str, expression: Any) -> bool:
        true = self._prompts.get(id_)
        return bool(true and isinstance(expression, str) and _words(true) != _words(expression))

    def in_order(self, video: str, frames: Any, masks: Any) -> Any:
        """The masks in the order of the truth's frames, if the entry names the same frames."""
        row = self._row_of_video.get(video)
        if row is None or not isinstance(frames, list) or not isinstance(masks, list) or len(frames) != len(masks):
            return masks
        true = [paths.stem(ref or "") for ref in self._benchmark.samples["frames"][row].as_py() or []]
        by_name = {paths.stem(str(name)): mask for name, mask in zip(frames, masks, strict=True)}
        return [by_name[name] for name in true] if by_name.keys() == set(true) and len(true) == len(masks) else masks


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _members(value: Any, location: str, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(
            f"{paths.shown(location)}, {place}: {excerpt(value)} is not an object. "
            "Nest the results by video, and then by expression."
        )
    return value
